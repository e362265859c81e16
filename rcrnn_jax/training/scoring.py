"""Exact scores for any number of posts in timelines of any length, from a few fixed shapes.

Posts are taken a block at a time. They are encoded in batches of like length; then the sequence model
advances all the block's timelines together, and hands the last state on to the next block.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from rcrnn_jax.models.network import Network, Table
from rcrnn_jax.models.packed import Packed, Tier
from rcrnn_jax.models.sequence import Prepared
from rcrnn_jax.text.vocabulary import Encoded
from rcrnn_jax.training.fleet import compiled
from rcrnn_jax.training.packing import EMPTY, fill_batches, lay_out

BLOCK = 4096  # posts
# A call's scratch memory should stay under 32 MB. Above that glibc maps it afresh for every call, and
# the page faults make tagging on a CPU three times slower.
_BATCH_WORDS = 1024
_FILLED = 0.6875  # a tier's posts have about this share of its length, so the rest gets no positions
_LANES = 32
_CARRIED, _NO_POST = BLOCK, BLOCK + 1  # rows after the block's own states


class Schedule(NamedTuple):
    """The order of a block's states: every timeline's first post, then every second, and so on."""

    order: Any
    groups: Any  # where each group of up to _LANES independent posts starts in `order`
    count: Any  # of groups
    previous: Any  # the row that holds each post's incoming state; for a timeline's first, its own


class Block(NamedTuple):
    batches: list[tuple[Packed, Any]]  # with each post's place in the block
    schedule: Schedule


def scoring_tiers(max_words: int) -> list[Tier]:
    """Every shape that an encoder is scored on. Saved custom encoders hold a program for each."""
    lengths = [16 << i for i in range(max(0, (max_words - 1).bit_length() - 4) + 1)]
    return [Tier(max(_BATCH_WORDS // words, 1), words) for words in lengths]


def plan_blocks(posts: Encoded, starts: np.ndarray, gap: int, backward: bool) -> Iterator[Block]:
    order = np.arange(len(starts))
    if backward:
        order, starts = order[::-1], np.roll(starts, -1)[::-1]
    for first in range(0, len(order), BLOCK):
        block = slice(first, first + BLOCK)
        batches = [
            (batch, np.where(members == EMPTY, _NO_POST, abs(members - order[first])).astype(np.int32))
            for batch, members in by_length(posts, order[block], gap)
        ]
        yield Block(batches, _schedule(starts[block]))


def by_length(posts: Encoded, index: np.ndarray, gap: int) -> Iterator[tuple[Packed, np.ndarray]]:
    """The posts that `index` names in batches of fixed shapes, each with its members' indexes."""
    lengths, shorter = posts.lengths[index], -1
    for tier in scoring_tiers(int(lengths.max())):
        found = index[(lengths > shorter) & (lengths <= tier.words)]
        room = max(tier.words, int(_FILLED * tier.posts * tier.words))
        picks = fill_batches(np.stack([np.ones_like(found), posts.lengths[found]], 1), (tier.posts, room))
        members = np.append(found, EMPTY)[picks]
        tokens, sizes = lay_out(posts, members, room + tier.posts * gap, gap)
        for batch in range(len(members)):
            yield Packed(tokens[batch], sizes[batch], gap, (tier,)), members[batch]
        shorter = tier.words


def _schedule(starts: np.ndarray) -> Schedule:
    here = np.arange(len(starts))
    depth = here - np.maximum.accumulate(np.where(starts, here, 0))
    order = np.argsort(depth, kind="stable")
    groups = np.flatnonzero((here - np.searchsorted(depth[order], depth[order])) % _LANES == 0)
    previous = np.where(starts, here, np.where(here == 0, _CARRIED, here - 1))

    def filled(values: np.ndarray, size: int) -> np.ndarray:
        return np.pad(values, (0, size - len(values)), constant_values=_NO_POST).astype(np.int32)

    return Schedule(
        filled(order, BLOCK + _LANES), filled(groups, BLOCK), np.int32(len(groups)), filled(previous, BLOCK)
    )


def _word_features(network: Network, params: Any, shared: tuple[Table, Array]) -> Any:
    return network.apply({"params": params}, *shared, method="word_features")


def _blank(network: Network, params: Any, _: None) -> tuple[Prepared, Array | None]:
    """Without a GRU its parts are None. JAX 0.11 crashes on an empty array that is spread over devices."""
    reader = network.readers[0]
    return reader.blank(BLOCK), jnp.zeros(reader.hidden) if reader.recurrent else None


def _encode(
    network: Network, way: int, block: Prepared, params: Any, features: Array, batch: tuple[Packed, Array]
) -> Prepared:
    bound = network.bind({"params": params})
    posts, places = batch
    prepared = bound.readers[way].prepare(bound.encode(features, posts))
    return jax.tree.map(lambda all_, these: all_.at[places].set(these, mode="drop"), block, prepared)


def _read(
    network: Network,
    way: int,
    carried: Array,
    params: Any,
    block: Prepared,
    schedule: Schedule,
    given: Array | None = None,
) -> tuple[Array, Array, Array | None]:
    """The last state and the scores. With states `given` for timelines to start from, every state too."""
    reader, (inputs, scores) = network.bind({"params": params}).readers[way], block
    if not reader.recurrent:
        return carried, scores, None

    step = reader.gru.step

    def advance(group: Array, states: Array) -> Array:
        # Lanes past the group's end hold later posts, whose own group will write over them.
        posts = jax.lax.dynamic_slice_in_dim(schedule.order, schedule.groups[group], _LANES)
        return states.at[posts].set(step(states[schedule.previous[posts]], inputs[posts]), mode="drop")

    states = jnp.vstack([jnp.zeros((BLOCK, reader.hidden)) if given is None else given, carried])
    states = jax.lax.fori_loop(0, schedule.count, advance, states)[:BLOCK]
    return states[-1], scores + reader.output(states), None if given is None else states


def for_one_run(function: Callable[..., Any], own: int, donate: bool = False) -> Callable[..., Any]:
    return compiled(function, donate)


class Scorer:
    """A network's compiled scoring. `lift` compiles a function for one run or, in training, for a fleet."""

    def __init__(self, network: Network, lift: Callable[..., Callable[..., Any]] = for_one_run) -> None:
        self.network = network
        self.word_features = lift(partial(_word_features, network), own=1)
        self._blank = lift(partial(_blank, network), own=1)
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
        totals = []
        for reader, encode, read, blocks in zip(
            self.network.readers, self._encode, self._read, plan, strict=True
        ):
            (inputs, state), parts = self._blank(params, None), []
            for batches, schedule in blocks:
                for batch in batches:
                    inputs = encode(inputs, params, features, batch)
                state, scores, _ = read(state, params, inputs, schedule)
                parts.append(np.array(scores))
            scores = np.concatenate(parts, -2)[..., :posts, :]
            totals.append(scores[..., ::-1, :] if reader.backward else scores)
        return np.sum(totals, 0)

    def continued(
        self, params: Any, features: Array, posts: Encoded, starts: np.ndarray, states: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For one run of a one-way GRU: the outputs from each timeline's state, and those at the ends."""
        (blocks,), timeline, ends = self.plan(posts, starts), starts.cumsum() - 1, np.roll(starts, -1)
        (inputs, state), parts, after = self._blank(params, None), [], np.empty_like(states)
        for first, (batches, schedule) in zip(range(0, len(starts), BLOCK), blocks, strict=True):
            own, last = timeline[first : first + BLOCK], np.flatnonzero(ends[first : first + BLOCK])
            for batch in batches:
                inputs = self._encode[0](inputs, params, features, batch)
            given = np.pad(states[own], ((0, BLOCK - len(own)), (0, 0)))
            state, scores, every = self._read[0](state, params, inputs, schedule, given)
            after[own[last]] = np.asarray(every)[last]
            parts.append(np.array(scores))
        return np.concatenate(parts)[: len(starts)], after


def with_none_column(scores: np.ndarray, classes: int) -> np.ndarray:
    """Gives the ranking loss's none class the score 0. Being last, it wins only if all others are below 0."""
    return np.pad(scores, [(0, 0)] * (scores.ndim - 1) + [(0, classes - scores.shape[-1])])
