"""Exact scores for any number of posts in timelines of any length, from a few fixed shapes.

Posts are taken a block at a time. They are encoded in batches of like length; then the sequence model
advances all the block's timelines together, and hands the last state on to the next block.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from rcrnn_jax.models.network import Network, Table
from rcrnn_jax.models.sequence import Prepared
from rcrnn_jax.text.words import Encoded
from rcrnn_jax.training.blocks import (
    BLOCK,
    LANES,
    SMALL_BLOCK,
    Block,
    Schedule,
    Stack,
    block_size,
    plan_blocks,
)
from rcrnn_jax.training.fleet import compiled


def _word_features(network: Network, params: Any, shared: tuple[Table, Array]) -> Any:
    return network.apply({"params": params}, *shared, method="word_features")


def _blank(network: Network, size: int, params: Any, _: None) -> tuple[Prepared, Array | None]:
    """Without a GRU its parts are None. JAX 0.11 crashes on an empty array that is spread over devices."""
    reader = network.readers[0]
    return reader.blank(size), jnp.zeros(reader.hidden) if reader.recurrent else None


def _encode(
    network: Network, way: int, block: Prepared, params: Any, features: Array, stack: Stack
) -> Prepared:
    def add(batch: Array, block: Prepared) -> Prepared:
        posts, places = jax.tree.map(lambda x: x[batch], (stack.posts, stack.places))
        bound = network.bind({"params": params})
        prepared = bound.readers[way].prepare(bound.encode(features, posts))
        return jax.tree.map(lambda all_, these: all_.at[places].set(these, mode="drop"), block, prepared)

    return jax.lax.fori_loop(0, stack.count, add, block)


def _read(
    network: Network,
    way: int,
    carried: Any,
    params: Any,
    block: Prepared,
    schedule: Schedule,
    given: Array | None = None,
) -> tuple[Array, Array, Array | None]:
    """The last state and the scores. With states `given` for timelines to start from, every state too."""
    reader, (inputs, scores) = network.bind({"params": params}).readers[way], block
    if not reader.recurrent:
        return carried, scores, None

    step, size = reader.gru.step, len(scores)

    def advance(group: Array, states: Array) -> Array:
        # Lanes past the group's end hold later posts, whose own group will write over them.
        posts = jax.lax.dynamic_slice_in_dim(schedule.order, schedule.groups[group], min(LANES, size))
        return states.at[posts].set(step(states[schedule.previous[posts]], inputs[posts]), mode="drop")

    states = jnp.vstack([jnp.zeros((size, reader.hidden)) if given is None else given, carried])
    states = jax.lax.fori_loop(0, schedule.count, advance, states)[:size]
    return states[-1], scores + reader.output(states), None if given is None else states


def _single(network: Network, params: Any, features: Array, block: Block) -> Array:
    """Every stage for one post, in one program: a call costs as much as that post's work."""
    (inputs, state), (stack,) = _blank(network, SMALL_BLOCK, params, None), block.stacks
    prepared = [_encode(network, way, inputs, params, features, stack) for way in range(len(network.readers))]
    scores = [
        _read(network, way, state, params, each, block.schedule)[1] for way, each in enumerate(prepared)
    ]
    return sum(scores[1:], scores[0])


def for_one_run(function: Callable[..., Any], own: int, donate: bool = False) -> Callable[..., Any]:
    return compiled(function, donate)


class Scorer:
    """A network's compiled scoring. `lift` compiles a function for one run or, in training, for a fleet."""

    def __init__(self, network: Network, lift: Callable[..., Callable[..., Any]] = for_one_run) -> None:
        self.network = network
        self.word_features = lift(partial(_word_features, network), own=1)
        self._blank = {size: lift(partial(_blank, network, size), own=1) for size in (SMALL_BLOCK, BLOCK)}
        self._single = lift(partial(_single, network), own=2)
        ways = range(len(network.readers))
        self._encode = [lift(partial(_encode, network, way), own=3, donate=True) for way in ways]
        self._read = [lift(partial(_read, network, way), own=3) for way in ways]

    def plan(self, posts: Encoded, starts: np.ndarray) -> list[Iterator[Block]]:
        return [
            plan_blocks(posts, starts, self.network.encoder.gap, r.backward) for r in self.network.readers
        ]

    def __call__(
        self, params: Any, features: Array, plan: Sequence[Iterable[Block]], posts: int
    ) -> np.ndarray:
        """[..., posts, outputs]. `features` are `word_features` of the words that the plan's ids refer to."""
        if posts == SMALL_BLOCK:
            return np.array(self._single(params, features, *plan[0]))
        totals = []
        for reader, encode, read, blocks in zip(
            self.network.readers, self._encode, self._read, plan, strict=True
        ):
            (inputs, state), parts = self._blank[BLOCK](params, None), []
            for stacks, schedule in blocks:
                for stack in stacks:
                    inputs = encode(inputs, params, features, stack)
                state, scores, _ = read(state, params, inputs, schedule)
                parts.append(np.array(scores))
            scores = np.concatenate(parts, -2)[..., :posts, :]
            totals.append(scores[..., ::-1, :] if reader.backward else scores)
        return sum(totals[1:], totals[0])

    def continued(
        self, params: Any, features: Array, posts: Encoded, starts: np.ndarray, states: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For one run of a one-way GRU: the outputs from each timeline's state, and those at the ends."""
        (blocks,), timeline, ends = self.plan(posts, starts), starts.cumsum() - 1, np.roll(starts, -1)
        size, after = block_size(len(starts)), np.empty_like(states)
        (inputs, state), parts = self._blank[size](params, None), []
        for first, (stacks, schedule) in zip(range(0, len(starts), size), blocks, strict=True):
            own, last = timeline[first : first + size], np.flatnonzero(ends[first : first + size])
            for stack in stacks:
                inputs = self._encode[0](inputs, params, features, stack)
            given = np.pad(states[own], ((0, size - len(own)), (0, 0)))
            state, scores, every = self._read[0](state, params, inputs, schedule, given)
            after[own[last]] = np.asarray(every)[last]
            parts.append(np.array(scores))
        return np.concatenate(parts)[: len(starts)], after


scorer_of = lru_cache(8)(Scorer)  # for one run; models of one network share its programs


def with_none_column(scores: np.ndarray, classes: int) -> np.ndarray:
    """Gives the ranking loss's none class the score 0. Being last, it wins only if all others are below 0."""
    return np.pad(scores, [(0, 0)] * (scores.ndim - 1) + [(0, classes - scores.shape[-1])])
