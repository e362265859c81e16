"""Made-up posts for timing: with the shape of the RCRNN paper's data (its Table 2), or like an export."""

import itertools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

VOCABULARY, DIM, FILTERS, WIDTH, POOL, HIDDEN = 20_000, 400, 300, 3, 3, 100
LABELS = "IDBUN"
TRAIN = ((496, 864, 721, 393, 14_241), 3_938)  # posts a label, timelines
DEV = ((74, 173, 129, 80, 1_915), 559)
TOKEN_DEV = ((1, 1, 1, 1, 4), 8)  # stands in for dev where the steps alone are timed


class Corpus(NamedTuple):
    posts: list[np.ndarray]  # word ids from 1
    labels: np.ndarray
    timelines: np.ndarray  # their lengths


def corpus(shape: tuple[tuple[int, ...], int] = TRAIN, seed: int = 0) -> Corpus:
    """Long-tailed timelines, posts of 18 ± 7 words, and words by Zipf's law."""
    (counts, timelines), rng = shape, np.random.default_rng(seed)
    activity = rng.lognormal(0, 1.3, timelines).clip(max=40)
    sizes = 1 + rng.multinomial(sum(counts) - timelines, activity / activity.sum())
    lengths = rng.normal(18, 7, sum(counts)).round().clip(2, 46).astype(int)
    odds = np.arange(1, VOCABULARY) ** -1.05
    words = 1 + rng.choice(VOCABULARY - 1, lengths.sum(), p=odds / odds.sum())
    labels = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    return Corpus(np.split(words, lengths.cumsum()[:-1]), labels, sizes)


def vectors() -> np.ndarray:
    table = np.random.default_rng(0).normal(0, 0.2, (VOCABULARY, DIM)).astype("<f4")
    table[0] = 0
    return table


def write_files(folder: Path, dev: tuple[tuple[int, ...], int]) -> tuple[Path, Path]:
    """The workload as a user would bring it: a CSV table and a word2vec file."""
    spelling = [f"w{word}" for word in range(VOCABULARY)]
    lines = ["user,text,label,split"]
    for split, (posts, labels, sizes) in {
        "train": corpus(),
        "dev": corpus(dev, 1),
        "test": corpus(dev, 2),
    }.items():
        for user, post, label in zip(np.repeat(np.arange(len(sizes)), sizes), posts, labels, strict=True):
            lines.append(f"{split}{user},{' '.join(spelling[word] for word in post)},{LABELS[label]},{split}")
    records = [f"{word} ".encode() + row.tobytes() for word, row in zip(spelling, vectors(), strict=True)][1:]
    (folder / "posts.csv").write_text("\n".join(lines))
    (folder / "vectors.bin").write_bytes(f"{len(records)} {DIM}\n".encode() + b"\n".join(records))
    return folder / "posts.csv", folder / "vectors.bin"


def export(table: str | Path, posts: int, users: int | None = None, joined: int = 1) -> pd.DataFrame:
    """Raw posts in random order, from a table's texts and labels.

    Each joins halves of two texts around a random hashtag, and every link and mention is a new one. So the
    vocabulary keeps growing. A post is `joined` such texts long.
    """
    source, rng = pd.read_csv(table).dropna(subset="text"), np.random.default_rng(0)
    words = source["text"].str.split().tolist()
    heads = np.array([" ".join(each[: len(each) // 2]) for each in words], object)
    tails = np.array([" ".join(each[len(each) // 2 :]) for each in words], object)
    rare = np.array([f" #{number:x} " for number in rng.zipf(1.1, posts * joined) % 2**32], object)
    drawn, names = rng.integers(len(words), size=len(rare)), (f"{n:x}" for n in itertools.count(2**32, 7919))
    texts = map(" ".join, (heads[drawn] + rare + rng.choice(tails, len(rare))).reshape(posts, joined))
    return pd.DataFrame(
        {
            "id": 10**17 + np.arange(posts),
            "user": rng.integers(users or posts // 20, size=posts),
            "time": np.datetime64("2024-01-01T00:00:00") + rng.integers(365 * 86_400, size=posts),
            "text": [re.sub(r"@user|http\S+", lambda found: found[0] + next(names), text) for text in texts],
            "label": source["label"].to_numpy()[drawn[::joined]],
        }
    )
