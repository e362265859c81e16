"""The fixed shapes of scoring, and posts cut into them. All on the host, in NumPy."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rcrnn_jax.models.packed import Packed, Tier
from rcrnn_jax.text.words import Encoded
from rcrnn_jax.training.packing import EMPTY, fill_batches, lay_out

BLOCK, SMALL_BLOCK = 4096, 1  # posts; the small one spares a single post the work of a whole block
LANES = 32
# A call's scratch memory should stay under 32 MB. Above that glibc maps it afresh for every call, and
# the page faults make tagging on a CPU three times slower.
_BATCH_WORDS = 1024
_FILLED = 0.6875  # a tier's posts have about this share of its length, so the rest gets no positions
_STACK = 16  # batches a call


class Schedule(NamedTuple):
    """The order of a block's states: every timeline's first post, then every second, and so on.

    The row after the block's own holds the state that is carried in, and the next stands for no post.
    """

    order: Any
    groups: Any  # where each group of up to LANES independent posts starts in `order`
    count: Any  # of groups
    previous: Any  # the row that holds each post's incoming state; for a timeline's first, its own


class Stack(NamedTuple):
    """Batches of one shape, along a leading axis."""

    posts: Packed
    places: Any  # each post's, in the block
    count: Any  # of the batches that are used


class Block(NamedTuple):
    stacks: list[Stack]
    schedule: Schedule


def block_size(posts: int) -> int:
    return SMALL_BLOCK if posts <= SMALL_BLOCK else BLOCK


def scoring_tiers(max_words: int, size: int) -> list[Tier]:
    """The shapes of an encoder in blocks of this size. A saved custom encoder has a program for each."""
    lengths = [16 << i for i in range(max(0, (max_words - 1).bit_length() - 4) + 1)]
    return [Tier(min(max(_BATCH_WORDS // words, 1), size), words) for words in lengths]


def plan_blocks(posts: Encoded, starts: np.ndarray, gap: int, backward: bool) -> Iterator[Block]:
    order, size = np.arange(len(starts)), block_size(len(starts))
    depth = _STACK if size == BLOCK else 1
    if backward:
        order, starts = order[::-1], np.roll(starts, -1)[::-1]
    for first in range(0, len(order), size):
        stacks = []
        for batches, members in by_length(posts, order[first : first + size], gap, depth):
            places = np.where(members == EMPTY, size + 1, abs(members - order[first])).astype(np.int32)
            for at in range(0, len(members), depth):
                own = slice(at, at + depth)
                stack = Packed(batches.tokens[own], batches.lengths[own], gap, batches.tiers)
                stacks.append(Stack(stack, places[own], (members[own, 0] != EMPTY).sum(dtype=np.int32)))
        yield Block(stacks, _schedule(starts[first : first + size], size))


def by_length(posts: Encoded, index: np.ndarray, gap: int, multiple: int = 1) -> Iterator[tuple[Packed, Any]]:
    """For each tier, some `multiple` of batches with the posts that `index` names, and their indexes."""
    lengths, shorter = posts.lengths[index], -1
    for tier in scoring_tiers(int(lengths.max()), block_size(len(posts.lengths))):
        found, shorter = index[(lengths > shorter) & (lengths <= tier.words)], tier.words
        if len(found):
            room = max(tier.words, int(_FILLED * tier.posts * tier.words))
            picks = fill_batches(np.stack([np.ones_like(found), posts.lengths[found]], 1), (tier.posts, room))
            members = np.full((len(picks) + -len(picks) % multiple, tier.posts), EMPTY)
            members[: len(picks)] = np.append(found, EMPTY)[picks]
            yield Packed(*lay_out(posts, members, room + tier.posts * gap, gap), gap, (tier,)), members


def _schedule(starts: np.ndarray, size: int) -> Schedule:
    here = np.arange(len(starts))
    depth = here - np.maximum.accumulate(np.where(starts, here, 0))
    order = np.argsort(depth, kind="stable")
    groups = np.flatnonzero((here - np.searchsorted(depth[order], depth[order])) % LANES == 0)
    previous = np.where(starts, here, np.where(here == 0, size, here - 1))

    def filled(values: np.ndarray, length: int) -> np.ndarray:
        return np.concatenate([values, np.full(length - len(values), size + 1)], dtype=np.int32)

    lanes = min(LANES, size)
    return Schedule(
        filled(order, size + lanes), filled(groups, size), np.int32(len(groups)), filled(previous, size)
    )
