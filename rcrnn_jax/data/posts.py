"""From a table's rows to posts in timelines."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.cells import Cells
from rcrnn_jax.data.hashing import name_hashes
from rcrnn_jax.data.labels import label_key
from rcrnn_jax.data.times import DAY
from rcrnn_jax.tables.sources import SPLIT_NAMES

_LONGEST_WINDOW = 64
_UNCUT_SHARE = 0.9  # of the labelled posts
# Where a post stands in its timeline. A gap is in seconds, and NaN if unknown. A speaker is a hash, or 0.
CONTEXT = np.dtype(
    [
        ("position", "i8"),
        ("gap", "f8"),
        ("speaker", "u8"),
        ("previous_speaker", "u8"),
        ("first_speaker", "u8"),
    ]
)


@dataclass(frozen=True, eq=False)
class Posts:
    """Arrays with an entry a post. A timeline's posts lie together, oldest first."""

    text: np.ndarray
    timeline: np.ndarray
    user: np.ndarray  # '' for a post that stands alone
    label: np.ndarray  # as written; '' for an unlabelled post
    split: np.ndarray
    row: np.ndarray  # in the table
    id: np.ndarray
    context: np.ndarray  # of the type CONTEXT
    features: np.ndarray  # [posts, columns of data.features], as written

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, which: np.ndarray | slice) -> "Posts":
        return Posts(*(getattr(self, field.name)[which] for field in fields(self)))

    @staticmethod
    def joined(parts: Sequence["Posts"]) -> "Posts":
        """End to end, with timelines and rows numbered afresh."""
        arrays = {
            field.name: np.concatenate([getattr(part, field.name) for part in parts])
            for field in fields(Posts)
        }
        timeline = np.concatenate([part.starts for part in parts]).cumsum()
        return Posts(**arrays | {"timeline": timeline, "row": np.arange(len(timeline))})

    @property
    def starts(self) -> np.ndarray:
        """Whether each post is the first of its timeline."""
        return np.diff(self.timeline, prepend=-1) != 0

    @property
    def user_numbers(self) -> np.ndarray:
        """A post that stands alone counts as a user."""
        return pd.factorize(np.where(self.user == "", self.timeline, self.user))[0]

    def inputs(self, settings: ConfigDict) -> list[Any]:
        """What config.data has a model read beside the text, for a fingerprint."""
        return [self.context] * bool(settings.context) + [self.features.tolist()] * bool(settings.features)


def ranges(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges that begin at `firsts`, end to end."""
    return np.repeat(firsts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def cut_windows(starts: np.ndarray, window: int) -> np.ndarray:
    """Where windows start, with each timeline cut into the fewest equal parts of up to `window` posts."""
    firsts = np.flatnonzero(starts)
    sizes = np.diff(firsts, append=len(starts))
    size = np.repeat(sizes, sizes)
    part = (np.arange(len(starts)) - np.repeat(firsts, sizes)) * -(-size // window) // size
    return starts | (np.diff(part, prepend=0) != 0)


def fitted_window(starts: np.ndarray, labelled: np.ndarray, min_steps: int) -> int:
    """Long enough for most labelled posts' timelines.

    It is shorter where labels are sparse, since a window's other posts cost time too, and where they are too
    few for `min_steps` windows.
    """
    timeline = starts.cumsum() - 1
    sizes = np.bincount(timeline)
    density = labelled.sum() / sizes[np.unique(timeline[labelled])].sum()
    wanted = np.quantile(sizes[timeline[labelled]], _UNCUT_SHARE)
    return int(min(wanted, _LONGEST_WINDOW * density, labelled.sum() / min_steps))


@dataclass(frozen=True)
class Arranged:
    posts: Posts
    post_of_row: np.ndarray  # rows that repeat one post share it


def arrange(cells: Cells, gap_days: float) -> Arranged:
    """Orders the rows into timelines."""
    text, ids, user, split, timed = cells.text, cells.id, cells.user, cells.split, cells.timed
    time = cells.time if timed else np.zeros(len(cells))
    original, label = _merge_repeats(cells)
    owner = _codes(user)
    named = _array(user) != ""
    if untimed := (named & np.isnan(time)).sum():
        log.info(f"{untimed:,} posts have no time, so each stands alone.")
    owner = np.where(named & ~np.isnan(time), owner, len(text) + np.arange(len(text)))

    order = np.flatnonzero(original == np.arange(len(text)))
    order = order[np.lexsort((time[order], owner[order]))]
    if timed:
        _settle_ties(order, owner, time, ids, text)
    splits = _fill_splits([split[row] for row in order], owner[order])
    part = _codes(splits)
    by_split = np.lexsort((part, owner[order]))  # a split is a wall: no context crosses it
    order, part, splits = order[by_split], part[by_split], splits[by_split]
    ends = (np.diff(owner[order]) != 0) | (np.diff(part) != 0) | (np.diff(time[order]) > gap_days * DAY)

    timeline = np.r_[0, ends.cumsum()][: len(order)]
    speaker = (
        np.zeros(len(order), np.uint64)
        if cells.speaker is None
        else name_hashes(_array(cells.speaker)[order])
    )
    context = timeline_context(timeline, cells.time[order], speaker)
    features = np.array(cells.features, object).reshape(len(cells.features), len(cells)).T[order]
    texts, users, labels, post_ids = (_array(each)[order] for each in (text, user, label, ids))
    posts = Posts(texts, timeline, users, labels, splits, order, post_ids, context, features)
    place = np.empty(len(text), int)
    place[order] = np.arange(len(order))
    return Arranged(posts, place[original])


def timeline_context(timeline: np.ndarray, time: np.ndarray, speaker: np.ndarray) -> np.ndarray:
    context, first = np.zeros(len(timeline), CONTEXT), np.searchsorted(timeline, timeline)
    context["position"] = np.arange(len(timeline)) - first
    later = np.flatnonzero(context["position"])
    context["gap"], context["speaker"], context["first_speaker"] = np.nan, speaker, speaker[first]
    context["gap"][later] = time[later] - time[later - 1]
    context["previous_speaker"][later] = speaker[later - 1]
    return context


def _array(strings: Sequence[str]) -> np.ndarray:
    return np.array(strings, dtype=object)


def _codes(strings: Sequence[str] | np.ndarray) -> np.ndarray:
    rank = {string: i for i, string in enumerate(sorted(set(strings)))}
    return np.fromiter(map(rank.__getitem__, strings), int, len(strings))


def _merge_repeats(cells: Cells) -> tuple[np.ndarray, list[str]]:
    """The row that stands for each row. Of the rows with one id, user and text, a labelled one does.

    Rows of different splits are different posts, since each split's file may count its ids from 1.
    """
    ids, labels, original = cells.id, cells.label, np.arange(len(cells))
    if not any(ids) or len(set(ids)) == len(ids):
        return original, labels
    posts = list(zip(ids, cells.user, cells.text, strict=True))
    some_split = {post: split for post, split in zip(posts, cells.split, strict=True) if split}
    copies: dict[tuple[str, ...], list[int]] = {}
    for row, post in enumerate(posts):
        if post[0]:
            copies.setdefault((*post, split_name(cells.split[row] or some_split.get(post, ""))), []).append(
                row
            )
    labels, conflicts = list(labels), []
    for rows in (rows for rows in copies.values() if len(rows) > 1):
        original[rows] = kept = next((row for row in rows if labels[row]), rows[0])
        if len({label_key(labels[row]) for row in rows} - {""}) > 1:
            labels[kept] = ""
            conflicts.append(kept)
    if repeats := (original != np.arange(len(ids))).sum():
        log.info(f"{repeats:,} rows repeat another's id and text; each post counts once.")
    if conflicts:
        log.info(
            f"{len(conflicts):,} repeated posts have labels that disagree, and count as unlabelled "
            f"(the first: {cells.where(conflicts[0])})."
        )
    return original, labels


def _settle_ties(
    order: np.ndarray, owner: np.ndarray, time: np.ndarray, ids: list[str], texts: list[str]
) -> None:
    """Sorts a user's posts of one instant by id, then text, so that the rows' order never matters."""
    same = (np.diff(owner[order]) == 0) & (np.diff(time[order]) == 0)
    tied = np.r_[same, False] | np.r_[False, same]
    order[tied] = sorted(order[tied], key=lambda r: (owner[r], time[r], len(ids[r]), ids[r], texts[r]))


def split_name(cell: str) -> str:
    return SPLIT_NAMES.get(cell.casefold(), cell.casefold())


def _fill_splits(cells: list[str], owner: np.ndarray) -> np.ndarray:
    """Standard split names. A blank takes that of the user's next post with one, or else of the last."""
    name = {cell: split_name(cell) for cell in set(cells)}
    splits = _array([name[cell] for cell in cells])
    if "" in name and len(name) > 1:
        given = pd.Series(np.where(splits == "", np.nan, np.arange(len(splits))))
        source = given.groupby(owner).bfill().groupby(owner).ffill().dropna()
        splits[source.index] = splits[source.astype(int)]
    return splits
