"""What the student learns from: posts and noised copies of them, scored by the teacher a part at a time.

A part follows from the pool and the parts before it, and is stored under a hash of its posts and the
teacher. So a run that is started again finds its scores, and no text is written down.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rcrnn_jax.console import log, progress_bar
from rcrnn_jax.data.posts import Posts, ranges
from rcrnn_jax.files import digest, read_arrays, write_arrays
from rcrnn_jax.methods.base import probabilities
from rcrnn_jax.tagging.tagger import Tagger

PART = 2048  # posts
_MOST_POSTS, _MOST_TIMES = 400_000, 40  # in all, and as a multiple of the pool
_LEARNED_SHARE = 0.25  # of the copies, at least, are of posts that the teacher had a label for
_DROPPED = _REPLACED = 0.1  # of a copy's words
_SPLICED = 0.5  # of the copies end as another post does


@dataclass(frozen=True, eq=False)
class TeacherLogits:
    posts: Posts
    logits: np.ndarray  # the teacher's, at the temperature that calibrates them
    seconds: float


def teach(
    teacher: Tagger, pool: Posts, learned: np.ndarray, folder: Path, minutes: float
) -> list[TeacherLogits]:
    """All the parts that `folder` holds, and new ones until they have taken `minutes` together."""
    parts, wanted, count, seconds = list[TeacherLogits](), min(_MOST_POSTS, _MOST_TIMES * len(pool)), 0, 0.0
    originals, new = list[np.ndarray](), 0
    with progress_bar(desc="The teacher's scores", total=wanted, unit=" posts") as bar:
        for posts, original in _parts(pool, learned, originals):
            read = posts.text.tolist(), posts.starts, *posts.inputs(teacher.config.data)
            path = folder / f"{digest(teacher.fingerprint, *read)}.safetensors"
            if count >= wanted or (parts and seconds >= 60 * minutes and not path.exists()):
                break
            if not path.exists():
                began, new = time.perf_counter(), new + len(posts)
                logits = teacher.model.logits(teacher.model.scores(posts)) * abs(teacher.calibration.factor)
                write_arrays(
                    path, {"logits": logits.astype(np.float32), "seconds": time.perf_counter() - began}
                )
            saved = read_arrays(path)
            parts.append(TeacherLogits(posts, saved["logits"], saved["seconds"].item()))
            originals += [probabilities(saved["logits"])] * original
            count, seconds = count + len(posts), seconds + parts[-1].seconds
            bar.update(len(posts))
    copies, stored = count - sum(map(len, originals)), f"; {count - new:,} were stored" * (count > new)
    log.info(
        f"The teacher scored {count:,} posts, {copies:,} of them noised copies, in {seconds:.0f} s{stored}."
    )
    return parts


def _parts(pool: Posts, learned: np.ndarray, scored: list[np.ndarray]) -> Iterator[tuple[Posts, bool]]:
    """The pool's own posts and copies in turn, then copies alone. `scored` gains each part of the former."""
    firsts, done, rng = np.flatnonzero(np.append(pool.starts, True)), 0, np.random.default_rng(0)
    while True:
        if done < len(pool):
            start, done = done, int(firsts[np.searchsorted(firsts, min(done + PART, len(pool)))])
            yield pool[start:done], True
            odds = _odds(np.concatenate(scored), learned[:done])
        yield noised(pool[:done], odds, rng), False


def _odds(scores: np.ndarray, learned: np.ndarray) -> np.ndarray:
    """Of being copied. Likely members of a rare class are copied more, by the root of its rarity."""
    odds = (scores / np.sqrt(scores.mean(0, dtype=float) + 1e-9)).sum(1)
    own = odds * learned if learned.any() else odds
    return (1 - _LEARNED_SHARE) * odds / odds.sum() + _LEARNED_SHARE * own / own.sum()


def noised(posts: Posts, odds: np.ndarray, rng: np.random.Generator) -> Posts:
    """About a part's worth of timelines, with words dropped and replaced, and posts spliced with others."""
    firsts = np.flatnonzero(posts.starts)
    sizes = np.diff(firsts, append=len(posts))
    own = np.add.reduceat(odds, firsts) / sizes
    drawn = rng.choice(len(firsts), PART, p=own / own.sum())
    drawn = drawn[: 1 + np.searchsorted(sizes[drawn].cumsum(), PART)]
    copies = posts[ranges(firsts[drawn], sizes[drawn])]
    others = [text.split() for text in rng.choice(posts.text, len(copies), p=odds)]
    stock, texts = [word for words in others for word in words] or [""], []
    for words, other in zip(map(str.split, copies.text), others, strict=True):
        if rng.random() < _SPLICED:
            words = words[: rng.integers(len(words) + 1)] + other[rng.integers(len(other) + 1) :] or words
        fates = zip(
            words, rng.random(len(words)).tolist(), rng.integers(len(stock), size=len(words)), strict=True
        )
        texts.append(
            " ".join(
                stock[new] if fate < _REPLACED else old for old, fate, new in fates if fate < 1 - _DROPPED
            )
        )
    return replace(
        copies, text=np.array(texts, object), timeline=np.repeat(np.arange(len(drawn)), sizes[drawn])
    )
