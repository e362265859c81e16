"""The fixed shapes of scoring, and posts cut into them. All on the host, in NumPy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rcrnn_jax.data.posts import ranges
from rcrnn_jax.models.packed import Bucket, Packed
from rcrnn_jax.models.packing import EMPTY, fill_batches, lay_out
from rcrnn_jax.text.words import Encoded

BLOCK, SMALL_BLOCK = 4096, 1  # posts; the small one spares a single post the work of a whole block
LANES = 32
# A call's scratch memory should stay under 32 MB. Above that glibc maps it afresh for every call, and
# the page faults make tagging on a CPU three times slower.
_BATCH_WORDS, _BATCH_POSTS = 1024, 1024
_FILLED = 0.6875  # a bucket's posts have about this share of its length, so the rest gets no positions
_STACK = 16  # batches a call


class Timelines(NamedTuple):
    """Posts as a network reads them."""

    words: Encoded
    starts: np.ndarray  # whether each post is the first of its timeline
    inputs: np.ndarray | None = None  # [posts, inputs]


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
    inputs: Any
    places: Any  # each post's, in the block
    count: Any  # of the batches that are used


class Block(NamedTuple):
    stacks: list[Stack]
    schedules: Sequence[Schedule] = ()  # for a recurrent model, one a direction
    windows: Sequence[Any] = ()  # for any other that reads context: batches of [timelines, posts] places


class Plan(NamedTuple):
    blocks: Iterable[Block]
    kept: list[np.ndarray]  # for each block, the places whose scores count. Together they are all the posts.


def block_size(posts: int) -> int:
    return SMALL_BLOCK if posts <= SMALL_BLOCK else BLOCK


def scoring_buckets(max_words: int, size: int) -> list[Bucket]:
    """The shapes of an encoder in blocks of this size. A saved custom encoder has a program for each."""
    lengths = [16 << i for i in range(max(0, (max_words - 1).bit_length() - 4) + 1)]
    return [Bucket(min(max(_BATCH_WORDS // words, 1), size), words) for words in lengths]


def window_shapes(max_posts: int) -> list[tuple[int, int]]:
    """The [timelines, posts] that a sequence model without a streaming form is called with."""
    lengths = [*(4**power for power in range(7) if 4**power < max_posts), max_posts]
    return [(max(_BATCH_POSTS // length, 1), length) for length in lengths]


def plan_streams(posts: Timelines, gap: int, directions: Sequence[str]) -> Plan:
    """Blocks of consecutive posts. A timeline may run on from one into the next."""
    size, order = block_size(len(posts.starts)), np.arange(len(posts.starts))
    parts, ends = np.split(order, order[size::size]), np.roll(posts.starts, -1)

    def block(index: np.ndarray) -> Block:
        schedules = [
            _schedule((ends if d == "backward" else posts.starts)[index], size, d) for d in directions
        ]
        return Block(_stacks(posts, index, gap), schedules)

    return Plan(map(block, parts), [np.arange(len(part)) for part in parts])


def plan_windows(posts: Timelines, gap: int, max_posts: int) -> Plan:
    """Blocks of whole timelines. One of over `max_posts` is read in windows that overlap by half."""
    firsts, sizes, skipped, counted = _windows(posts.starts, max_posts)
    batches = fill_batches(np.stack([np.ones_like(sizes), sizes], 1), (BLOCK, BLOCK))
    members = [batch[batch != EMPTY] for batch in batches]

    def block(windows: np.ndarray) -> Block:
        lengths, tables, shorter = sizes[windows], [], 0
        for count, length in window_shapes(max_posts):
            own = (lengths > shorter) & (lengths <= length)
            places = (lengths.cumsum() - lengths)[own, None] + np.arange(length)
            places = np.where(np.arange(length) < lengths[own, None], places, BLOCK + 1).astype(np.int32)
            places = np.pad(places, ((0, -len(places) % count), (0, 0)), constant_values=BLOCK + 1)
            tables += list(places.reshape(-1, count, length))
            shorter = length
        return Block(_stacks(posts, ranges(firsts[windows], lengths), gap), windows=tables)

    kept = [ranges(sizes[each].cumsum() - sizes[each] + skipped[each], counted[each]) for each in members]
    return Plan(map(block, members), kept)


def _windows(starts: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each window's first post and size, and how many of its posts are skipped before those that count.

    A post counts in the window that has it nearest to its middle.
    """
    firsts, stride = np.flatnonzero(starts), max(length // 2, 1)
    sizes = np.diff(firsts, append=len(starts))
    counts = 1 + -(-np.maximum(sizes - length, 0) // stride)
    first, total, number = np.repeat(firsts, counts), np.repeat(sizes, counts), ranges(0 * counts, counts)
    begin = np.minimum(number * stride, np.maximum(total - length, 0))
    own = first + np.where(number > 0, number * stride + (length - stride) // 2, 0)
    return first + begin, np.minimum(total, length), own - first - begin, np.diff(own, append=len(starts))


def _stacks(posts: Timelines, index: np.ndarray, gap: int) -> list[Stack]:
    size, stacks = block_size(len(posts.starts)), []
    depth = _STACK if size == BLOCK else 1
    for batches, picks in by_length(posts.words, index, gap, depth):
        places = np.where(picks == EMPTY, size + 1, picks).astype(np.int32)
        for own in (slice(at, at + depth) for at in range(0, len(picks), depth)):
            packed = Packed(batches.tokens[own], batches.lengths[own], gap, batches.buckets)
            inputs = None if posts.inputs is None else posts.inputs[index[picks[own]]]
            stacks.append(Stack(packed, inputs, places[own], (picks[own, 0] != EMPTY).sum(dtype=np.int32)))
    return stacks


def by_length(posts: Encoded, index: np.ndarray, gap: int, multiple: int = 1) -> Iterator[tuple[Packed, Any]]:
    """For each bucket, some `multiple` of batches of the posts that `index` names, and their places in it."""
    lengths, shorter = posts.lengths[index], -1
    for bucket in scoring_buckets(int(lengths.max()), block_size(len(posts.lengths))):
        found, shorter = np.flatnonzero((lengths > shorter) & (lengths <= bucket.words)), bucket.words
        if len(found):
            capacity = max(bucket.words, int(_FILLED * bucket.posts * bucket.words))
            batches = fill_batches(
                np.stack([np.ones_like(found), lengths[found]], 1), (bucket.posts, capacity)
            )
            picks = np.full((len(batches) + -len(batches) % multiple, bucket.posts), EMPTY)
            picks[: len(batches)] = np.append(found, EMPTY)[batches]
            arrays = lay_out(posts, np.append(index, EMPTY)[picks], capacity + bucket.posts * gap, gap)
            yield Packed(*arrays, gap, (bucket,)), picks


def in_batches(function: Callable[[Packed], Any], posts: Encoded, gap: int) -> np.ndarray:
    """The rows that `function` gives each batch, in the posts' order."""
    parts, places = [], []
    for batches, picks in by_length(posts, np.arange(len(posts.lengths)), gap):
        for tokens, lengths, own in zip(batches.tokens, batches.lengths, picks, strict=True):
            parts.append(
                np.asarray(function(Packed(tokens, lengths, gap, batches.buckets)), np.float32)[own != EMPTY]
            )
            places.append(own[own != EMPTY])
    return np.concatenate(parts)[np.concatenate(places).argsort()]


def _schedule(firsts: np.ndarray, size: int, direction: str) -> Schedule:
    """`firsts` marks the posts at which this direction begins a timeline."""
    step, here = -1 if direction == "backward" else 1, np.arange(len(firsts))
    depth = (here - np.maximum.accumulate(np.where(firsts[::step], here, 0)))[::step]
    order = np.argsort(depth, kind="stable")
    groups = np.flatnonzero((here - np.searchsorted(depth[order], depth[order])) % LANES == 0)
    previous = np.where(firsts, here, np.where(depth == 0, size, here - step))

    def filled(values: np.ndarray, length: int) -> np.ndarray:
        return np.concatenate([values, np.full(length - len(values), size + 1)], dtype=np.int32)

    lanes = min(LANES, size)
    return Schedule(
        filled(order, size + lanes), filled(groups, size), np.int32(len(groups)), filled(previous, size)
    )
