"""Timelines into rows, rows into steps, steps into arrays. All on the host, in NumPy."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.data.posts import ranges
from rcrnn_jax.models.encoders import Encoder
from rcrnn_jax.models.network import Batch
from rcrnn_jax.models.packed import Packed
from rcrnn_jax.models.transformer import Transformer
from rcrnn_jax.text.words import Encoded
from rcrnn_jax.training.layout import Layout, derive_layout, round_up

EMPTY = -1  # in place of a post's or a row's index


def lay_out(posts: Encoded, index: np.ndarray, positions: int, gap: int) -> tuple[Any, Any]:
    """The word ids [batches, positions] and lengths [batches, posts] of the posts that `index` names."""
    lengths = np.where(index == EMPTY, 0, posts.lengths[index])
    targets = (lengths + gap).cumsum(1) - (lengths + gap) + positions * np.arange(len(index))[:, None]
    sizes, ids = lengths.ravel(), np.zeros(len(index) * positions, np.int32)
    ids[ranges(targets.ravel(), sizes)] = posts.ids[ranges(posts.offsets[index].ravel(), sizes)]
    return ids.reshape(-1, positions), lengths.astype(np.int32)


def cut_windows(starts: np.ndarray, window: int) -> np.ndarray:
    """Where windows start, with each timeline cut into the fewest equal parts of up to `window` posts."""
    firsts = np.flatnonzero(starts)
    sizes = np.diff(firsts, append=len(starts))
    size = np.repeat(sizes, sizes)
    part = (np.arange(len(starts)) - np.repeat(firsts, sizes)) * -(-size // window) // size
    return starts | (np.diff(part, prepend=0) != 0)


def fill_rows(starts: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Post indexes as [rows, slots]: the windows that hold a label, by best fit from the longest down."""
    firsts = np.flatnonzero(starts)
    sizes = np.diff(firsts, append=len(starts))
    useful = np.random.default_rng(0).permutation(np.flatnonzero(np.add.reduceat(labelled, firsts)))
    useful = useful[np.argsort(-sizes[useful], kind="stable")]
    slots = sizes[useful[0]].item()
    rows: list[list[int]] = []
    with_room: list[list[list[int]]] = [[] for _ in range(slots + 1)]
    for first, size in zip(firsts[useful].tolist(), sizes[useful].tolist(), strict=True):
        row = next((fitting.pop() for fitting in with_room[size:] if fitting), None)
        if row is None:
            rows.append(row := [])
        row.extend(range(first, first + size))
        with_room[slots - len(row)].append(row)
    return np.array([row + [EMPTY] * (slots - len(row)) for row in rows], np.int32)


def fill_batches(costs: np.ndarray, limits: Iterable[int]) -> np.ndarray:
    """Indexes as [batches, limits[0]]: items in order, while each column of `costs` keeps its limit."""
    totals, limits = np.vstack([0 * costs[:1], costs]).cumsum(0).T, list(limits)
    reaches = [np.searchsorted(t, t + limit, "right") - 1 for t, limit in zip(totals, limits, strict=True)]
    reach, cuts = np.min(reaches, 0).tolist(), [0]
    while cuts[-1] < len(costs):
        cuts.append(reach[cuts[-1]])
    picks = np.array(cuts[:-1], int)[:, None] + np.arange(limits[0])
    return np.where(picks < np.array(cuts[1:])[:, None], picks, EMPTY)


class TrainingSet:
    """The training posts in rows. Runs share it, and each walks the rows in its own order."""

    def __init__(
        self,
        posts: Encoded,
        starts: np.ndarray,
        labels: np.ndarray,
        encoder: Encoder,
        batch_posts: int,
        window: int,
        min_steps: int = 1,
        taught: np.ndarray | None = None,
    ) -> None:
        starts = cut_windows(starts, window)
        self.posts, self.gap = posts, encoder.gap
        self.learned = (labels != UNLABELLED) | encoder.semi_supervised  # the posts that have a loss
        rows = fill_rows(starts, self.learned)
        self.lengths = np.where(rows == EMPTY, 0, posts.lengths[rows])
        self.layout = derive_layout(
            self.lengths, min(batch_posts, rows.size // min_steps), isinstance(encoder, Transformer)
        )
        self._costs = self.layout.costs(self.lengths)
        # One more entry in each, which the index EMPTY reaches.
        self._rows = np.pad(rows, ((0, 1), (0, 0)), constant_values=EMPTY)
        self._starts = np.pad(starts, (0, 1), constant_values=True)
        self._labels = np.pad(labels.astype(np.int32), (0, 1), constant_values=UNLABELLED)
        self._taught = None if taught is None else np.pad(taught.astype(np.float32), ((0, 1), (0, 0)))

    def take_shapes_of(self, other: "TrainingSet") -> None:
        """If each row fits them. Both then share their compiled programs."""
        costs = other.layout.costs(self.lengths)
        same_rows = self.layout.slots == other.layout.slots and self.lengths.max() <= other.lengths.max()
        if same_rows and (costs <= other.layout.limits).all():
            self.layout, self._costs, self.word_room = other.layout, costs, other.word_room

    def plan(self, seed: int, epoch: int) -> np.ndarray:
        """An epoch as post indexes, [steps, rows, slots]. A step takes shuffled rows while they fit."""
        order = np.random.default_rng([seed, epoch]).permutation(len(self._costs))
        return self._rows[np.append(order, EMPTY)[fill_batches(self._costs[order], self.layout.limits)]]

    def batches(self, steps: np.ndarray, layout: Layout) -> Batch:
        """The arrays for [steps, rows, slots] post indexes, with a token a position."""
        positions = layout.words + layout.rows * layout.slots * self.gap
        ids, lengths = lay_out(self.posts, steps.reshape(len(steps), -1), max(positions, 1), self.gap)
        posts, taught = Packed(ids, lengths, self.gap, layout.tiers), self._taught
        return Batch(
            None, posts, self._starts[steps], self._labels[steps], None if taught is None else taught[steps]
        )

    @cached_property
    def word_room(self) -> int:
        """Room for the distinct words of nearly every step."""
        ids = self.batches(self.plan(0, 0)[:200], self.layout).posts.tokens
        counts = [len(np.unique(step)) + 1 for step in ids]
        return round_up(np.median(counts) * 1.04 + 2 * (max(counts) - np.median(counts)), 64)


def share_words(batch: Batch, room: int) -> Batch:
    """Lists each step's distinct words, so that each is projected once.

    If any step has more than `room`, the batch comes back as it is: slower, and as exact.
    """
    ids = np.asarray(batch.posts.tokens)
    steps = ids.reshape(-1, ids.shape[-1])
    words: Any = np.zeros((len(steps), room), np.int32)
    tokens: Any = np.zeros_like(steps)
    place = np.zeros(ids.max() + 1, np.int32)
    for i, step in enumerate(steps):
        distinct = np.unique(step[step > 0])
        if len(distinct) >= room:
            return batch
        words[i, 1 : 1 + len(distinct)] = distinct
        place[distinct] = np.arange(1, 1 + len(distinct))
        tokens[i] = place[step]
    posts = replace(batch.posts, tokens=tokens.reshape(ids.shape))
    return replace(batch, words=words.reshape(*ids.shape[:-1], room), posts=posts)
