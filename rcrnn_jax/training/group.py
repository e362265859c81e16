"""A group of runs on their devices: start one, train all for an epoch, score dev, read one back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from rcrnn_jax.models.blocks import BLOCK, Plan, Timelines
from rcrnn_jax.models.network import Batch, Network
from rcrnn_jax.models.packing import EMPTY
from rcrnn_jax.models.scoring import Scorer, Weights
from rcrnn_jax.text.words import Encoded
from rcrnn_jax.training.batches import TrainingSet, make_batches, share_words
from rcrnn_jax.training.layout import Layout
from rcrnn_jax.training.mesh import AXIS, DeviceMesh
from rcrnn_jax.training.step import Learner, Settings, Tally, TrainState, checked_tally, end_epoch

CHUNK = 32  # steps a call
_WORD_MULTIPLE = 512  # of dev's distinct words, so that folds share a shape


@dataclass(frozen=True)
class Workload:
    """What the runs of a group share."""

    learner: Learner
    scoring: tuple[Network, int, int]  # a Scorer's arguments: the network is in the precision of tagging
    table: np.ndarray | None
    train: TrainingSet
    dev: Timelines | None

    def example(self) -> Batch:
        """An empty batch of a step's shape."""
        layout = self.train.layout
        empty = self.train.batches(np.full((1, layout.rows, layout.slots), EMPTY), layout)
        return jax.tree.map(lambda x: jax.numpy.asarray(x[0]), empty)

    def run_bytes(self, settings: Settings) -> int:
        """An estimate of a run's device memory, from the shapes of what it keeps."""
        batch, learner = self.example(), self.learner

        def kept(table: Any) -> Any:
            state = learner.start(settings, table, batch)
            residuals = jax.vjp(
                lambda params: learner.summed_loss(params, state, batch, table), state.params
            )[1]
            words: Any = np.zeros(BLOCK + (len(np.unique(self.dev.words.ids)) if self.dev else 0), np.int32)
            features = Weights(state.params, {}).bind(self.scoring[0]).word_features(table, words)
            return [state, residuals] * 3, features, [batch] * 2 * CHUNK

        return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(jax.eval_shape(kept, self.table)))


class Programs:
    """What a group compiles."""

    def __init__(self, mesh: DeviceMesh, learner: Learner, scoring: tuple[Network, int, int]) -> None:
        self.start = mesh.pmap(learner.start)
        self.chunk = mesh.lift(learner.chunk, own=2, donate=True)
        self.end_epoch = mesh.lift(end_epoch, own=2, donate=True)
        self.tally = mesh.lift(checked_tally, own=1)
        self.put = mesh.pmap(_put, donate=True)
        self.take = mesh.pmap(_take)
        self.repeat = mesh.pmap(partial(_repeat, mesh.runs_per_device))
        self.scorer = Scorer(*scoring, mesh.lift)


_programs = lru_cache(8)(Programs)  # folds, and later calls, trace nothing again


@lru_cache(8)
def packer(mesh: DeviceMesh, layout: Layout, gap: int) -> Callable[..., Batch]:
    """Makes each run's batches on its accelerator, so that the host sends only the posts' indexes."""
    return mesh.lift(lambda steps, arrays: make_batches(layout, gap, arrays, steps), own=1)


class Group:
    """A run is known by its index on the mesh."""

    def __init__(self, work: Workload, mesh: DeviceMesh, settings: Settings) -> None:
        """`settings` are any run's; they fill the mesh until runs take their places."""
        self.mesh, self.train = mesh, work.train
        learner, self._layout = work.learner, work.train.layout
        if mesh.sharded:
            learner = replace(learner, shard_axis=AXIS)
            self._layout = self._layout.shard(work.train.costs, len(mesh.devices))
        # Projecting each distinct word once halves a CPU's work; on an accelerator the scatter costs more.
        on_cpu = jax.default_backend() == "cpu"
        projects = on_cpu and not learner.network.encoder.attends
        self._arrays = None if on_cpu else mesh.share(work.train.arrays)
        self._plans: dict[tuple[int, int], np.ndarray] = {}
        self._word_capacity = work.train.word_capacity if projects else None
        self._table, self._example = mesh.share((work.table, work.example()))
        self._run = _programs(mesh, learner, work.scoring)
        self.states = self._run.repeat(self._fresh(settings))
        self._dev_plan = None
        if work.dev:
            words, ids = np.unique(np.pad(work.dev.words.ids, (1, 0)), return_inverse=True)
            plan = self._run.scorer.plan(work.dev._replace(words=Encoded(ids[1:], work.dev.words.lengths)))
            self._dev_words = mesh.share(np.pad(words, (0, -len(words) % _WORD_MULTIPLE)))
            self._dev_plan = Plan(mesh.share(list(plan.blocks)), plan.kept)

    def _fresh(self, settings: Settings, initial: Any = None) -> TrainState:
        return self._run.start(
            self.mesh.share(settings), self._table, self._example, self.mesh.share(initial)
        )

    def start(self, index: int, settings: Settings, initial: Any = None) -> None:
        self.states = self._run.put(self.states, self._fresh(settings, initial), self.mesh.address(index))

    def restore(self, index: int, state: TrainState) -> None:
        self.states = self._run.put(self.states, self.mesh.share(state), self.mesh.address(index))

    def read(self, index: int, part: Callable[[TrainState], Any] = lambda state: state) -> Any:
        """A run's state, or a part of it, as NumPy arrays."""
        address = self.mesh.address(index)
        return jax.tree.map(
            lambda x: np.array(x)[address.argmin(), ...], self._run.take(part(self.states), address)
        )

    def train_epoch(self, epochs: Mapping[int, tuple[int, int]], advance: Callable[[int], Any]) -> Tally:
        """Takes runs through an epoch, given as their seed and its number, and returns all runs' tallies.

        The others stay as they are. `advance` is told of progress, in percent.
        """
        plans = {
            index: self._plans[key] if key in self._plans else self.train.plan(*key)
            for index, key in epochs.items()
        }
        counts = np.array([len(plans.get(index, ())) for index in range(self.mesh.capacity)])
        longest = int(counts.max())
        for first in range(0, longest, CHUNK):
            batches = self._batches({index: plan[first : first + CHUNK] for index, plan in plans.items()})
            count = self.mesh.spread(np.clip(counts - first, 0, CHUNK).astype(np.int32)).max(1)
            self.states.step.block_until_ready()  # the last chunk ran while this one was packed
            self.states = self._run.chunk(self.states, batches, self._table, count)
            advance(100 * min(first + CHUNK, longest) // longest - 100 * first // longest)
        tally = self._run.tally(self.states)
        # The host would only wait for the last chunk.
        self._plans = {
            (seed, epoch + 1): self.train.plan(seed, epoch + 1) for seed, epoch in set(epochs.values())
        }
        return jax.tree.map(self.mesh.gather, tally)

    def dev_scores(self) -> np.ndarray:
        """[runs, posts, outputs]; empty without a dev split."""
        if not self._dev_plan:
            return np.zeros((self.mesh.capacity, 0, 0))
        weights = Weights(self.states.params, self.states.settings["options"])
        features = self._run.scorer.word_features(weights, (self._table, self._dev_words))
        return self.mesh.gather(self._run.scorer(weights, features, self._dev_plan))

    def end_epoch(self, improved: Sequence[bool]) -> None:
        self.states = self._run.end_epoch(self.states, self.mesh.spread(improved))

    def _batches(self, chunks: Mapping[int, np.ndarray]) -> Batch:
        devices, layout = len(self.mesh.devices), self._layout
        shards = devices if self.mesh.sharded else 1
        steps = np.full((self.mesh.capacity, CHUNK, shards * layout.rows, layout.slots), EMPTY, np.int32)
        for index, chunk in chunks.items():
            steps[index, : len(chunk), : chunk.shape[1]] = chunk
        if self._arrays:
            own = np.stack(np.split(steps, shards, 2)).reshape(devices, -1, CHUNK, layout.rows, layout.slots)
            return packer(self.mesh, layout, self.train.gap)(own, self._arrays)
        # A run at a time, which keeps the intermediate arrays in the CPU's cache.
        parts = [self.train.batches(run, layout) for shard in np.split(steps, shards, 2) for run in shard]
        batches = jax.tree.map(lambda *x: np.stack(x).reshape(devices, -1, *x[0].shape), *parts)
        return share_words(batches, self._word_capacity) if self._word_capacity else batches


def _repeat(count: int, state: TrainState) -> TrainState:
    return jax.tree.map(lambda x: jax.lax.broadcast(x, (count,)), state)


def _put(states: TrainState, state: TrainState, index: jax.Array) -> TrainState:
    return jax.tree.map(lambda all_, one: all_.at[index].set(one, mode="drop"), states, state)


def _take(states: Any, index: jax.Array) -> Any:
    return jax.tree.map(lambda x: x[index], states)
