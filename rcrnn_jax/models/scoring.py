"""A network's scores for any number of posts in timelines of any length, from a few fixed shapes.

Posts are taken a block at a time, and encoded in batches of like length. A recurrent sequence model then
advances all the block's timelines together, and hands its state on to the next block. Any other is called on
padded timelines.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from rcrnn_jax.models import blocks
from rcrnn_jax.models.blocks import BLOCK, LANES, SMALL_BLOCK, Block, Plan, Schedule, Stack, Timelines
from rcrnn_jax.models.network import Embeddings, Inputs, Network, Options, with_inputs
from rcrnn_jax.models.packed import Packed, WordFeatures
from rcrnn_jax.models.parts import Recurrent
from rcrnn_jax.models.products import compiled


class Weights(NamedTuple):
    """What sets one run's network apart."""

    params: Any
    options: Options

    def bind(self, network: Network) -> Network:
        return network.with_options(self.options).bind({"params": self.params})


class Prepared(NamedTuple):
    """A row a post, from the work that needs no order."""

    for_sequence: Any
    scores: Array  # the part that does not pass through the sequence model


def _word_features(network: Network, weights: Weights, shared: tuple[Embeddings, Array]) -> WordFeatures:
    return weights.bind(network).word_features(*shared)


def _post_vectors(network: Network, weights: Weights, features: WordFeatures, posts: Packed) -> Array:
    return weights.bind(network).encode(features, posts)


def _prepare(network: Network, features: WordFeatures, posts: Packed, inputs: Inputs) -> Prepared:
    vectors, sequence = with_inputs(network.encode(features, posts), inputs), network.sequence
    if not sequence.reads_context:
        return Prepared(None, network.read(vectors[:, None], jnp.ones((len(vectors), 1), bool))[:, 0])
    projected = sequence.project(vectors) if isinstance(sequence, Recurrent) else vectors
    return Prepared(projected, network.direct_scores(vectors))


def _blank(
    network: Network, size: int, input_size: int, weights: Weights, features: WordFeatures, _: None
) -> Any:
    """An empty block, and an empty state for each direction."""
    bucket, gap, sequence = blocks.scoring_buckets(1, SMALL_BLOCK)[0], network.encoder.gap, network.sequence
    post = Packed(jnp.zeros(bucket.words + gap, int), jnp.zeros(1, int), gap, (bucket,))
    inputs = jnp.zeros((1, input_size)) if input_size else None
    row = jax.eval_shape(
        lambda weights, features: _prepare(weights.bind(network), features, post, inputs), weights, features
    )
    states = (
        [jnp.zeros(sequence.hidden) for _ in sequence.directions] if isinstance(sequence, Recurrent) else []
    )
    return jax.tree.map(lambda x: jnp.zeros((size, *x.shape[1:])), row), states


def _encode(
    network: Network, block: Prepared, weights: Weights, features: WordFeatures, stack: Stack
) -> Prepared:
    def add(batch: Array, block: Prepared) -> Prepared:
        posts, inputs, places = jax.tree.map(lambda x: x[batch], stack[:3])
        prepared = _prepare(weights.bind(network), features, posts, inputs)
        return jax.tree.map(lambda all_, these: all_.at[places].set(these, mode="drop"), block, prepared)

    return jax.lax.fori_loop(0, stack.count, add, block)


def _stream(
    network: Network,
    carried: list[Array],
    weights: Weights,
    block: Prepared,
    schedules: list[Schedule],
    given: Array | None = None,
) -> tuple[list[Array], Array, Array | None]:
    """Each direction's last state, and the scores. With states `given` to start from, every state too."""
    bound, size = weights.bind(network), len(block.scores)
    sequence = bound.sequence

    def advance(direction: int, group: Array, states: Array) -> Array:
        # Lanes past the group's end hold later posts, whose own group will write over them.
        schedule, projected = schedules[direction], block.for_sequence[direction]
        posts = jax.lax.dynamic_slice_in_dim(schedule.order, schedule.groups[group], min(LANES, size))
        stepped = weights.bind(network).sequence.step(
            direction, states[schedule.previous[posts]], projected[posts]
        )
        return states.at[posts].set(stepped, mode="drop")

    first = jnp.zeros((size, sequence.hidden)) if given is None else given
    states = [
        jax.lax.fori_loop(0, schedule.count, partial(advance, direction), jnp.vstack([first, state]))[:size]
        for direction, (schedule, state) in enumerate(zip(schedules, carried, strict=True))
    ]
    lasts = [each[0 if d == "backward" else -1] for d, each in zip(sequence.directions, states, strict=True)]
    return (
        lasts,
        bound.classify(jnp.concatenate(states, 1), block.scores),
        None if given is None else states[0],
    )


def _read_windows(network: Network, scores: Array, weights: Weights, block: Prepared, places: Array) -> Array:
    bound, mask = weights.bind(network), places < len(scores)
    vectors, direct = jax.tree.map(lambda x: x.at[places].get(mode="fill", fill_value=0), block)
    found = bound.classify(bound.sequence(vectors, mask.at[:, 0].set(True)), direct)
    return scores.at[places].set(found, mode="drop")


def _single(network: Network, weights: Weights, features: WordFeatures, stack: Stack) -> Array:
    """Every stage for one post, in one program: a call costs as much as that post's work."""
    bound, (posts, inputs) = weights.bind(network), jax.tree.map(lambda x: x[0], stack[:2])
    return bound.read(with_inputs(bound.encode(features, posts), inputs)[None], jnp.ones((1, 1), bool))[0]


def for_one_run(function: Callable[..., Any], own: int, donate: bool = False) -> Callable[..., Any]:
    return compiled(function, donate)


class Scorer:
    """A network's compiled scoring. `lift` compiles a function for one run or, in training, for a mesh."""

    def __init__(
        self, network: Network, input_size: int, max_posts: int, lift: Callable[..., Any] = for_one_run
    ) -> None:
        self.network, self._max_posts = network, max_posts

        def program(function: Callable[..., Any], *fixed: int, **options: Any) -> Callable[..., Any]:
            def traced(*arguments: Any) -> Any:
                with network.precision():
                    return function(network, *fixed, *arguments)

            traced.__name__ = function.__name__
            return lift(traced, **options)

        self.word_features = program(_word_features, own=1)
        self.post_vectors = program(_post_vectors, own=2)
        self._blank = {size: program(_blank, size, input_size, own=2) for size in (SMALL_BLOCK, BLOCK)}
        self._single = program(_single, own=2)
        self._encode = program(_encode, own=3, donate=True)
        self._stream = program(_stream, own=3)
        self._read_windows = program(_read_windows, own=3)

    @property
    def directions(self) -> tuple[str, ...]:
        """Of a recurrent sequence model; otherwise none."""
        return self.network.sequence.directions if isinstance(self.network.sequence, Recurrent) else ()

    def plan(self, posts: Timelines) -> Plan:
        if self.network.sequence.reads_context and not self.directions:
            return blocks.plan_windows(posts, self.network.encoder.gap, self._max_posts)
        return blocks.plan_streams(posts, self.network.encoder.gap, self.directions)

    def __call__(self, weights: Weights, features: WordFeatures, plan: Plan) -> np.ndarray:
        """[..., posts, outputs]. `features` are `word_features` of the words that the plan's ids refer to."""
        if sum(map(len, plan.kept)) == SMALL_BLOCK:
            return np.array(self._single(weights, features, *next(iter(plan.blocks)).stacks))
        prepared, states = self._blank[BLOCK](weights, features, None)
        every, parts = list(plan.blocks) if "backward" in self.directions else plan.blocks, []
        from_later: list[Any] = []  # for each block but the last, the states that come back into it
        for block in every[:0:-1] if "backward" in self.directions else ():  # type: ignore[index]
            prepared = self._encoded(prepared, weights, features, block)
            from_later.append(
                self._stream(from_later[-1] if from_later else states, weights, prepared, block.schedules)[0]
            )
        for block, kept in zip(every, plan.kept, strict=True):
            prepared = self._encoded(prepared, weights, features, block)
            scores = prepared.scores
            if block.schedules:
                later = from_later.pop() if from_later else states
                carried = [(later if d == "backward" else states)[at] for at, d in enumerate(self.directions)]
                states, scores, _ = self._stream(carried, weights, prepared, block.schedules)
            for places in block.windows:
                scores = self._read_windows(scores, weights, prepared, places)
            parts.append(np.asarray(scores)[..., kept, :])
        return np.concatenate(parts, -2)

    def continued(
        self, weights: Weights, features: WordFeatures, posts: Timelines, states: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For one run of a forward stream: the outputs from each timeline's state, and those at the ends."""
        timeline, ends = posts.starts.cumsum() - 1, np.roll(posts.starts, -1)
        size, after, parts = blocks.block_size(len(timeline)), np.empty_like(states), []
        prepared, carried = self._blank[size](weights, features, None)
        for first, block in zip(range(0, len(timeline), size), self.plan(posts).blocks, strict=True):
            own, last = timeline[first : first + size], np.flatnonzero(ends[first : first + size])
            prepared = self._encoded(prepared, weights, features, block)
            given = np.pad(states[own], ((0, size - len(own)), (0, 0)))
            carried, scores, every = self._stream(carried, weights, prepared, block.schedules, given)
            after[own[last]] = np.asarray(every)[last]
            parts.append(np.array(scores))
        return np.concatenate(parts)[: len(timeline)], after

    def _encoded(
        self, prepared: Prepared, weights: Weights, features: WordFeatures, block: Block
    ) -> Prepared:
        """Written over the last block's rows."""
        for stack in block.stacks:
            prepared = self._encode(prepared, weights, features, stack)
        return prepared


scorer_of = lru_cache(8)(Scorer)  # for one run; models of one network share its programs


def with_none_column(scores: np.ndarray, classes: int) -> np.ndarray:
    """A none class without an output gets the score 0. Being last, it wins only if all are below 0."""
    return np.pad(scores, [(0, 0)] * (scores.ndim - 1) + [(0, classes - scores.shape[-1])])
