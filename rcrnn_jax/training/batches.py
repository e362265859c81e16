"""Timelines into rows, rows into steps, steps into arrays."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.data.posts import cut_windows
from rcrnn_jax.models.blocks import Timelines
from rcrnn_jax.models.network import Batch, Network
from rcrnn_jax.models.packed import Packed
from rcrnn_jax.models.packing import EMPTY, fill_batches, lay_out, lay_out_on_device
from rcrnn_jax.models.parts import Recurrent, Rows
from rcrnn_jax.text.words import Encoded
from rcrnn_jax.training.layout import Layout, derive_layout, round_up


def fill_rows(starts: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Post indexes as [rows, slots]: the windows that hold a label, by best fit from the longest down."""
    firsts = np.flatnonzero(starts)
    sizes = np.diff(firsts, append=len(starts))
    useful = np.random.default_rng(0).permutation(np.flatnonzero(np.add.reduceat(labelled, firsts)))
    useful = useful[np.argsort(-sizes[useful], kind="stable")]
    slots = sizes[useful[0]].item()
    rows: list[list[int]] = []
    with_capacity: list[list[list[int]]] = [[] for _ in range(slots + 1)]
    for first, size in zip(firsts[useful].tolist(), sizes[useful].tolist(), strict=True):
        row = next((fitting.pop() for fitting in with_capacity[size:] if fitting), None)
        if row is None:
            rows.append(row := [])
        row.extend(range(first, first + size))
        with_capacity[slots - len(row)].append(row)
    return np.array([row + [EMPTY] * (slots - len(row)) for row in rows], np.int32)


class PostArrays(NamedTuple):
    """What batches are made from. Each array's last entry, which EMPTY reaches, stands for no post."""

    ids: Any
    offsets: Any
    lengths: Any
    starts: Any
    labels: Any
    soft_targets: Any
    inputs: Any

    @staticmethod
    def of(
        words: Encoded, starts: np.ndarray, labels: np.ndarray, *vectors: np.ndarray | None
    ) -> "PostArrays":
        def padded(array: Any, dtype: type, filler: int = 0) -> Any:
            """To a power of two, so that tables of like size share a compiled program."""
            more = [(0, (1 << len(array).bit_length()) - len(array))] + [(0, 0)] * (array.ndim - 1)
            return np.pad(array.astype(dtype), more, constant_values=filler)

        return PostArrays(
            padded(words.ids, np.int32),
            padded(words.offsets, np.int32),
            padded(words.lengths, np.int32),
            padded(starts, bool, True),
            padded(labels, np.int32, UNLABELLED),
            *jax.tree.map(lambda each: padded(each, np.float32), vectors),
        )


def make_batches(layout: Layout, gap: int, arrays: PostArrays, steps: Any) -> Batch:
    """The arrays for [steps, rows, slots] post indexes, with a token a position. In NumPy, or traced."""
    positions = max(layout.words + layout.rows * layout.slots * gap, 1)
    index = steps.reshape(len(steps), -1)
    lay = lay_out if isinstance(steps, np.ndarray) else jax.vmap(lay_out_on_device, (None, 0, None, None))
    posts = Packed(*lay(arrays, index, positions, gap), gap, layout.buckets)
    rows = Rows(arrays.starts[steps], steps != EMPTY, layout.timelines)
    soft_targets, inputs = jax.tree.map(lambda each: each[steps], (arrays.soft_targets, arrays.inputs))
    return Batch(None, posts, rows, arrays.labels[steps], soft_targets, inputs)


class TrainingSet:
    """The training posts in rows. Runs share it, and each walks the rows in its own order."""

    def __init__(
        self,
        posts: Timelines,
        labels: np.ndarray,
        network: Network,
        batch_posts: int,
        window: int,
        min_steps: int = 1,
        soft_targets: np.ndarray | None = None,
    ) -> None:
        encoder, sequence, starts = network.encoder, network.sequence, cut_windows(posts.starts, window)
        self.gap = encoder.gap
        self.learned = (labels != UNLABELLED) | encoder.semi_supervised  # the posts that have a loss
        rows = fill_rows(starts, self.learned)
        self.lengths = np.where(rows == EMPTY, 0, posts.words.lengths[rows])
        self._timelines = (starts[rows] & (rows != EMPTY)).sum(1)
        padded = sequence.reads_context and not isinstance(sequence, Recurrent)
        batch_posts = min(batch_posts, rows.size // min_steps)
        self.layout = derive_layout(
            self.lengths, self._timelines if padded else None, batch_posts, encoder.attends
        )
        self.costs = self.layout.costs(self.lengths, self._timelines)
        self._rows = np.pad(rows, ((0, 1), (0, 0)), constant_values=EMPTY)
        self.arrays = PostArrays.of(posts.words, starts, labels, soft_targets, posts.inputs)

    def take_shapes_of(self, other: "TrainingSet") -> None:
        """If each row fits them. Both then share their compiled programs."""
        costs = other.layout.costs(self.lengths, self._timelines)
        same_rows = self.layout.slots == other.layout.slots and self.lengths.max() <= other.lengths.max()
        if same_rows and (costs <= other.layout.limits).all():
            self.layout, self.costs, self.word_capacity = other.layout, costs, other.word_capacity

    def plan(self, seed: int, epoch: int) -> np.ndarray:
        """An epoch as post indexes, [steps, rows, slots]. A step takes shuffled rows while they fit."""
        order = np.random.default_rng([seed, epoch]).permutation(len(self.costs))
        return self._rows[np.append(order, EMPTY)[fill_batches(self.costs[order], self.layout.limits)]]

    def batches(self, steps: np.ndarray, layout: Layout) -> Batch:
        return make_batches(layout, self.gap, self.arrays, steps)

    @cached_property
    def word_capacity(self) -> int:
        """Enough for the distinct words of nearly every step."""
        ids = self.batches(self.plan(0, 0)[:200], self.layout).posts.tokens
        counts = [len(np.unique(step)) + 1 for step in ids]
        return round_up(np.median(counts) * 1.04 + 2 * (max(counts) - np.median(counts)), 64)


def share_words(batch: Batch, capacity: int) -> Batch:
    """Lists each step's distinct words, so that each is projected once.

    If any step has more than `capacity`, the batch comes back as it is: slower, and as exact.
    """
    ids = np.asarray(batch.posts.tokens)
    steps = ids.reshape(-1, ids.shape[-1])
    words: Any = np.zeros((len(steps), capacity), np.int32)
    tokens: Any = np.zeros_like(steps)
    place = np.zeros(ids.max() + 1, np.int32)
    for i, step in enumerate(steps):
        distinct = np.unique(step[step > 0])
        if len(distinct) >= capacity:
            return batch
        words[i, 1 : 1 + len(distinct)] = distinct
        place[distinct] = np.arange(1, 1 + len(distinct))
        tokens[i] = place[step]
    posts = replace(batch.posts, tokens=tokens.reshape(ids.shape))
    return replace(batch, words=words.reshape(*ids.shape[:-1], capacity), posts=posts)
