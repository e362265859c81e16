"""Posts laid end to end, and padded views of them for the code that needs one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int

Features = Any  # an array, or a tree of arrays, with a row a token


def unrolled(steps: int, limit: int) -> bool:
    """Whether to write a loop out. Each turn costs an accelerator several launches, and a CPU little."""
    return jax.default_backend() != "cpu" and steps <= limit


def rows(array: Array, index: Array) -> Array:
    """`array[index]` for indexes known to be valid, which spares the checks."""
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


class Tier(NamedTuple):
    """Room for `posts` posts of up to `words` words."""

    posts: int
    words: int


@struct.dataclass
class Packed:
    """Each post's words, then `gap` positions of token 0; then the next post.

    Work that needs a rectangle is done once a tier, longest posts first. So a long post costs its own
    length, and does not stretch the posts beside it.
    """

    tokens: Int[Array, " positions"]
    lengths: Int[Array, " posts"]
    gap: int = struct.field(pytree_node=False)
    tiers: tuple[Tier, ...] = struct.field(pytree_node=False)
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

    def by_tier(self, function: Callable[[Array, Array, int], Array]) -> Array:
        """Calls `function(starts, lengths, words)` on each tier, and joins its rows in the posts' order."""
        if len(self.tiers) == 1:
            return function(self.starts, self.lengths, self.tiers[0].words)
        order = jnp.argsort(-self.lengths)
        starts, lengths = jnp.take(self.starts, order), jnp.take(self.lengths, order)
        parts, first = [], 0
        for posts, words in self.tiers:
            parts.append(function(starts[first : first + posts], lengths[first : first + posts], words))
            first += posts
        place = jnp.zeros_like(order).at[order].set(jnp.arange(len(order)), unique_indices=True)
        return jnp.concatenate(parts).at[place].get(mode="promise_in_bounds", unique_indices=True)

    def map_padded(
        self, function: Callable[[Any, Bool[Array, "posts words"]], Array], features: Features
    ) -> Array:
        """Applies `function(words, mask)`, where each array of `features` has become [posts, words, dim]."""

        def padded(starts: Array, lengths: Array, words: int) -> Array:
            mask = jnp.arange(words) < lengths[:, None]
            index = jnp.minimum(starts[:, None] + jnp.arange(words), len(self.tokens) - 1)
            index = index if self.direct else rows(self.tokens, index)
            return function(
                jax.tree.map(lambda x: jnp.where(mask[..., None], rows(x, index), 0), features), mask
            )

        return self.by_tier(padded)
