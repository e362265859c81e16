"""A group of runs on their devices: seat one, train all for an epoch, score dev, read one back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from rcrnn_jax.models.network import Batch, Network
from rcrnn_jax.models.transformer import Transformer
from rcrnn_jax.text.words import Encoded
from rcrnn_jax.training.blocks import BLOCK
from rcrnn_jax.training.fleet import AXIS, Fleet
from rcrnn_jax.training.packing import EMPTY, TrainingSet, share_words
from rcrnn_jax.training.scoring import Scorer
from rcrnn_jax.training.step import Learner, Settings, Slot, checked_loss, end_epoch

CHUNK = 32  # steps a call
_WORD_MULTIPLE = 512  # of dev's distinct words, so that folds share a shape


@dataclass(frozen=True)
class Workload:
    """What the runs of a group share."""

    learner: Learner
    scoring_network: Network  # the learner's, in the precision of tagging
    table: np.ndarray | None
    train: TrainingSet
    dev: tuple[Encoded, np.ndarray] | None  # the posts, and where their timelines start

    def example(self) -> Batch:
        """An empty batch of a step's shape."""
        layout = self.train.layout
        empty = self.train.batches(np.full((1, layout.rows, layout.slots), EMPTY), layout)
        return jax.tree.map(lambda x: jax.numpy.asarray(x[0]), empty)

    def run_bytes(self, settings: Settings) -> int:
        """An estimate of a run's device memory, from the shapes of what it keeps."""
        batch, network = self.example(), self.scoring_network

        def kept(table: Any) -> Any:
            slot = self.learner.start(settings, table, batch)
            residuals = jax.vjp(
                lambda params: self.learner.summed_loss(params, slot, batch, table), slot.params
            )[1]
            words = np.zeros(BLOCK + (len(np.unique(self.dev[0].ids)) if self.dev else 0), np.int32)
            features = network.apply({"params": slot.params}, table, words, method="word_features")
            return [slot, residuals] * 3, features, [batch] * 2 * CHUNK

        return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(jax.eval_shape(kept, self.table)))


class Programs:
    """What a group compiles."""

    def __init__(self, fleet: Fleet, learner: Learner, scoring_network: Network) -> None:
        self.start = fleet.pmap(learner.start)
        self.chunk = fleet.lift(learner.chunk, own=2, donate=True)
        self.end_epoch = fleet.lift(end_epoch, own=2, donate=True)
        self.losses = fleet.lift(checked_loss, own=1)
        self.put, self.take = fleet.pmap(_put, donate=True), fleet.pmap(_take)
        self.repeat = fleet.pmap(partial(_repeat, fleet.slots))
        self.scorer = Scorer(scoring_network, fleet.lift)


_programs = lru_cache(8)(Programs)  # folds, and later calls, trace nothing again


class Group:
    def __init__(self, work: Workload, fleet: Fleet, settings: Settings) -> None:
        """`settings` are any run's; they fill the seats until each is taken."""
        self.fleet, self.train = fleet, work.train
        learner, self._layout = work.learner, work.train.layout
        if fleet.sharded:
            learner = replace(learner, shard_axis=AXIS)
            self._layout = self._layout.shard(work.train.lengths, len(fleet.devices))
        # Projecting each distinct word once halves a CPU's work; on an accelerator the scatter costs more.
        projects = fleet.devices[0].platform == "cpu" and not isinstance(learner.network.encoder, Transformer)
        self._word_room = work.train.word_room if projects else None
        self._table, self._example = fleet.share((work.table, work.example()))
        self._run = _programs(fleet, learner, work.scoring_network)
        self.slots, self._dev_posts = self._run.repeat(self._fresh(settings)), 0
        if work.dev:
            posts, starts = work.dev
            words, ids = np.unique(np.pad(posts.ids, (1, 0)), return_inverse=True)
            plan = self._run.scorer.plan(Encoded(ids[1:], posts.lengths), starts)
            words = np.pad(words, (0, -len(words) % _WORD_MULTIPLE))
            self._dev_words, self._dev_plan = fleet.share((words, [list(blocks) for blocks in plan]))
            self._dev_posts = len(starts)

    def _fresh(self, settings: Settings, pretrained: Any = None) -> Slot:
        return self._run.start(
            self.fleet.share(settings), self._table, self._example, self.fleet.share(pretrained)
        )

    def start(self, seat: int, settings: Settings, pretrained: Any = None) -> None:
        self.slots = self._run.put(self.slots, self._fresh(settings, pretrained), self.fleet.address(seat))

    def restore(self, seat: int, slot: Slot) -> None:
        self.slots = self._run.put(self.slots, self.fleet.share(slot), self.fleet.address(seat))

    def read(self, seat: int, part: Callable[[Slot], Any] = lambda slot: slot) -> Any:
        """A run's slot, or a part of it, as NumPy arrays."""
        address = self.fleet.address(seat)
        return jax.tree.map(
            lambda x: np.array(x)[address.argmin(), ...], self._run.take(part(self.slots), address)
        )

    def train_epoch(self, plans: Mapping[int, np.ndarray], advance: Callable[[int], Any]) -> np.ndarray:
        """Takes each seat that has a plan through it, and returns the summed losses.

        The other seats stay as they are. `advance` is told of progress, in percent.
        """
        counts = np.array([len(plans.get(seat, ())) for seat in range(self.fleet.seats)])
        longest = int(counts.max())
        for first in range(0, longest, CHUNK):
            batches = self._batches({seat: plan[first : first + CHUNK] for seat, plan in plans.items()})
            count = self.fleet.spread(np.clip(counts - first, 0, CHUNK).astype(np.int32)).max(1)
            self.slots.step.block_until_ready()  # the last chunk ran while this one was packed
            self.slots = self._run.chunk(self.slots, batches, self._table, count)
            advance(100 * min(first + CHUNK, longest) // longest - 100 * first // longest)
        return self.fleet.gather(self._run.losses(self.slots))

    def dev_scores(self) -> np.ndarray:
        """[seats, posts, outputs]; empty without a dev split."""
        if not self._dev_posts:
            return np.zeros((self.fleet.seats, 0, 0))
        features = self._run.scorer.word_features(self.slots.params, (self._table, self._dev_words))
        return self.fleet.gather(
            self._run.scorer(self.slots.params, features, self._dev_plan, self._dev_posts)
        )

    def end_epoch(self, improved: Sequence[bool]) -> None:
        self.slots = self._run.end_epoch(self.slots, self.fleet.spread(improved))

    def _batches(self, chunks: Mapping[int, np.ndarray]) -> Batch:
        devices, layout = len(self.fleet.devices), self._layout
        shards = devices if self.fleet.sharded else 1
        steps = np.full((self.fleet.seats, CHUNK, shards * layout.rows, layout.slots), EMPTY, np.int32)
        for seat, chunk in chunks.items():
            steps[seat, : len(chunk), : chunk.shape[1]] = chunk
        # A seat at a time, which keeps the intermediate arrays in the CPU's cache.
        parts = [self.train.batches(seat, layout) for shard in np.split(steps, shards, 2) for seat in shard]
        batches = jax.tree.map(lambda *x: np.stack(x).reshape(devices, -1, *x[0].shape), *parts)
        return share_words(batches, self._word_room) if self._word_room else batches


def _repeat(count: int, slot: Slot) -> Slot:
    return jax.tree.map(lambda x: jax.lax.broadcast(x, (count,)), slot)


def _put(slots: Slot, slot: Slot, index: jax.Array) -> Slot:
    return jax.tree.map(lambda all_, one: all_.at[index].set(one, mode="drop"), slots, slot)


def _take(slots: Any, index: jax.Array) -> Any:
    return jax.tree.map(lambda x: x[index], slots)
