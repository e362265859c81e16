"""Posts laid end to end, and padded views of them for the code that needs one."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int

WordFeatures = Any  # an array, or a tree of arrays, with a row a token
_ABSENT = -1  # in place of an index


def unrolled(steps: int, limit: int) -> bool:
    """Whether to write a loop out. Each turn costs an accelerator several launches, and a CPU little."""
    return jax.default_backend() != "cpu" and steps <= limit


def rows(array: Any, index: Array) -> Array:
    """`array[index]` for indexes known to be valid, which spares the checks."""
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


class Bucket(NamedTuple):
    """Room for `posts` posts of up to `words` words."""

    posts: int
    words: int


@struct.dataclass
class Packed:
    """Each post's words, then `gap` positions of token 0; then the next post.

    Work that needs a rectangle is done once a bucket, longest posts first. So a long post costs its own
    length, and does not stretch the posts beside it.
    """

    tokens: Int[Array, " positions"]
    lengths: Int[Array, " posts"]
    gap: int = struct.field(pytree_node=False)
    buckets: tuple[Bucket, ...] = struct.field(pytree_node=False)
    direct: bool = struct.field(pytree_node=False, default=False)  # features have a row a position

    def at_positions(self, features: Array, back: int = 0) -> Array:
        """For each position, the features of the token `back` positions earlier."""
        if self.direct:  # a slice, whose gradient needs no scatter
            return jnp.pad(features, ((back, 0), (0, 0)))[: len(features)]
        return rows(features, jnp.pad(self.tokens, (back, 0))[: len(self.tokens)])

    @property
    def starts(self) -> Int[Array, " posts"]:
        sizes = self.lengths + self.gap
        return sizes.cumsum() - sizes

    @property
    def owners(self) -> Int[Array, " positions"]:
        """The post that each position belongs to. The unused tail counts as the last post's."""
        return jnp.zeros_like(self.tokens).at[self.starts[1:]].add(1, mode="drop").cumsum()

    @property
    def places(self) -> Int[Array, " positions"]:
        """How far each position lies into its post."""
        return jnp.arange(len(self.tokens)) - rows(self.starts, self.owners)

    def sum(self, values: Array) -> Array:
        """Over each post's positions. `values` must be zero at the unused ones."""
        in_order = (
            jax.default_backend() == "cpu"
        )  # a GPU's kernel for sorted indexes takes a minute to compile
        return jax.ops.segment_sum(values, self.owners, len(self.lengths), indices_are_sorted=in_order)

    def mean(self, values: Array) -> Array:
        return self.sum(values) / jnp.maximum(self.lengths, 1)[:, None].astype(values.dtype)

    def _bucketed(self) -> tuple[list[tuple[Array, Array, int]], Int[Array, " posts"]]:
        """Each bucket's starts, lengths and words; and each post's row among those of all buckets."""
        order = jnp.argsort(-self.lengths) if len(self.buckets) > 1 else jnp.arange(len(self.lengths))
        cuts = list(itertools.accumulate(bucket.posts for bucket in self.buckets[:-1]))
        starts, lengths = (jnp.split(rows(each, order), cuts) for each in (self.starts, self.lengths))
        row = jnp.zeros_like(order).at[order].set(jnp.arange(len(order)), unique_indices=True)
        return list(zip(starts, lengths, (bucket.words for bucket in self.buckets), strict=True)), row

    def by_bucket(self, function: Callable[[Array, Array, int], Array]) -> Array:
        """Calls `function(starts, lengths, words)` on each bucket, and joins its rows in the posts' order."""
        if len(self.buckets) == 1:
            return function(self.starts, self.lengths, self.buckets[0].words)
        buckets, row = self._bucketed()
        results = jnp.concatenate([function(*bucket) for bucket in buckets])
        return results.at[row].get(mode="promise_in_bounds", unique_indices=True)

    def map_padded(
        self, function: Callable[[Any, Bool[Array, "posts words"]], Array], features: WordFeatures
    ) -> Array:
        """Applies `function(words, mask)`, where each array of `features` has become [posts, words, dim]."""

        def padded(starts: Array, lengths: Array, words: int) -> Array:
            mask = jnp.arange(words) < lengths[:, None]
            index = jnp.minimum(starts[:, None] + jnp.arange(words), len(self.tokens) - 1)
            index = index if self.direct else rows(self.tokens, index)
            return function(
                jax.tree.map(lambda x: jnp.where(mask[..., None], rows(x, index), 0), features), mask
            )

        return self.by_bucket(padded)

    def within_posts(
        self, function: Callable[[Array, Bool[Array, "posts words"]], Array], values: Array
    ) -> Array:
        """Like `map_padded`, but `values` and the result both have a row a position."""
        buckets, row = self._bucketed()
        masks = [jnp.arange(words) < lengths[:, None] for _, lengths, words in buckets]
        positions = [starts[:, None] + jnp.arange(words) for starts, _, words in buckets]
        sources = [jnp.where(m, p, _ABSENT).ravel() for m, p in zip(masks, positions, strict=True)]
        widths = np.repeat(
            [bucket.words for bucket in self.buckets], [bucket.posts for bucket in self.buckets]
        )
        cells = rows(rows(widths.cumsum() - widths, row), self.owners) + self.places
        cells = jnp.where(self.places < rows(self.lengths, self.owners), cells, _ABSENT)
        padded = _move(values, jnp.concatenate(sources), cells)
        cuts = list(itertools.accumulate(map(len, sources[:-1])))
        results = [
            function(words.reshape(*mask.shape, -1), mask).reshape(len(words), -1)
            for words, mask in zip(jnp.split(padded, cuts), masks, strict=True)
        ]
        return _move(jnp.concatenate(results), cells, jnp.concatenate(sources))


def _gather(values: Array, sources: Array, targets: Array | None = None) -> Array:
    return jnp.where(sources[:, None] == _ABSENT, 0, rows(values, jnp.maximum(sources, 0)))


# No row is used twice, so the gradient can be gathered from `targets`, where autodiff would scatter it.
_move = jax.custom_vjp(_gather)
_move.defvjp(
    lambda values, sources, targets: (_gather(values, sources), targets),
    lambda targets, gradient: (_gather(gradient, targets), None, None),
)
