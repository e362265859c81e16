"""The posts of a distillation: those that may be taught, and those that measure the result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.config import READING_KEYS, changed
from rcrnn_jax.console import log
from rcrnn_jax.data.cells import Cells
from rcrnn_jax.data.dataset import Dataset, make_dataset
from rcrnn_jax.data.folds import can_fold
from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.data.marks import COUNTING, SUGGESTED, drawn_for
from rcrnn_jax.data.posts import Posts, arrange, cut_windows, fitted_window
from rcrnn_jax.data.seen import Seen, text_hashes
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest
from rcrnn_jax.run_folder import Sources
from rcrnn_jax.tables.table import Table
from rcrnn_jax.tagging.tagger import Tagger

_FEWEST_POSTS = 20
_EVALUATION_SHARE, _EVALUATION_POSTS = 0.1, 2000


@dataclass(frozen=True, eq=False)
class TransferSet:
    settings: ConfigDict  # config.data
    pool: Posts  # in short timelines; the teacher's labelled posts first, and otherwise in random order
    learned: np.ndarray  # which of them the teacher had a label for
    scored: dict[str, Posts]  # dev and test, if they have labels that the teacher has not learned
    evaluation_set: Posts  # test, or else dev, or else posts without labels that were kept out of the pool
    labelled: Dataset | None
    seen: Seen  # by the student

    @property
    def fingerprint(self) -> str:
        parts = self.pool, *self.scored.values()
        texts = [(posts.text.tolist(), posts.starts.tolist(), posts.label.tolist()) for posts in parts]
        return digest(texts, *(each for posts in parts for each in posts.inputs(self.settings)))


def gather(
    teacher: Tagger,
    given: Sources,
    original: Sources | None,
    overrides: Mapping[str, Any],
    student: ConfigDict,
) -> TransferSet:
    """The teacher's `original` table is read as well if the `given` one has no labels."""
    settings, posts, dataset = _read(teacher, given, overrides)
    if dataset is None and original:
        log.info("These posts have no labels, so the teacher's own table is read too.")
        as_trained = {
            key: value for key, value in changed(teacher.config).items() if key.startswith(READING_KEYS)
        }
        settings, own, dataset = _read(teacher, original, as_trained)
        posts = Posts.joined([own, posts[~np.isin(text_hashes(posts.text), text_hashes(own.text))]])
    held_out = dataset.withheld if dataset else {}
    scored = {
        name: new for name, each in held_out.items() if (new := _unlearned(each, teacher, name)).label.any()
    }

    posts = posts[~np.isin(posts.split, ("dev", "test"))]
    seen = teacher.seen | Seen.of(posts, np.full(len(posts), UNLABELLED), list(scored.values()))
    found = seen.find(posts)
    learned, withheld = found.learned, found.withheld
    if withheld.any():
        log.info(f"{withheld.sum():,} more posts share a text or user with dev or test, and are not taught.")
    posts, learned = posts[~withheld], learned[~withheld]
    if len(posts) < _FEWEST_POSTS:
        raise UserError(f"Only {len(posts)} posts lie outside dev and test. Give {_FEWEST_POSTS} or more.")

    window = student.train.window
    if "train.window" in student.adapt and teacher.model.reads_context and learned.any():
        window = max(window, fitted_window(posts.starts, learned, teacher.config.train.min_steps))
    timeline = cut_windows(posts.starts, window).cumsum() - 1
    draws = np.random.default_rng(0).random(timeline[-1] + 1)
    posts, evaluation_set = replace(posts, timeline=timeline), scored.get("test") or scored.get("dev")
    order = np.argsort((draws - (np.bincount(timeline, learned) > 0))[timeline], kind="stable")
    if evaluation_set is None:
        last = order[-int(min(_EVALUATION_SHARE * len(order), _EVALUATION_POSTS)) :]
        evaluation_set, order = (
            replace(posts[last], label=np.full(len(last), "", object)),
            order[: -len(last)],
        )
    return TransferSet(settings, posts[order], learned[order], scored, evaluation_set, dataset, seen)


def _read(
    teacher: Tagger, sources: Sources, overrides: Mapping[str, Any]
) -> tuple[ConfigDict, Posts, Dataset | None]:
    """The table is split as the teacher's was, but none of it is thinned."""
    table, cells, frozen = teacher.read(sources.data, sources.labels, overrides, ("text",))
    settings = ConfigDict(frozen)
    settings.keep_none = settings.max_none_share = 1.0
    settings.train_size = 0
    if not any(cells.label) or ("dev" not in teacher.metrics and not _can_train_on(table, cells, settings)):
        posts = arrange(cells, settings.gap_days).posts
        return settings, replace(posts, label=np.full(len(posts), "", object)), None
    dataset = make_dataset(table, cells, settings, may_fold=True)
    return settings, dataset.posts, dataset


def _can_train_on(table: Table, cells: Cells, settings: ConfigDict) -> bool:
    """Beside examples, a teacher may have had labels that are too few to split, or suggested ones alone."""
    posts = arrange(cells, settings.gap_days).posts
    drawn = drawn_for(table, SUGGESTED) | drawn_for(table, COUNTING)
    return can_fold(posts[~drawn[posts.row] & (posts.split != "test")])


def _unlearned(posts: Posts, teacher: Tagger, split: str) -> Posts:
    found = teacher.seen.find(posts)
    if (known := found.learned & ~found.withheld & (posts.label != "")).any():
        log.info(f"The teacher was trained on {known.sum():,} of the {split} posts, so they are not scored.")
    return replace(posts, label=np.where(known, "", posts.label))
