"""Posts laid end to end, and padded views of them for the code that needs one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int

Features = Any  # an array, or a tree of arrays, with a row a token


def rows(array: Array, index: Array) -> Array:
    """`array[index]` for indexes known to be valid, which spares the checks."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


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
            tokens = jnp.where(mask, self.tokens.at[starts[:, None] + jnp.arange(words)].get(mode="clip"), 0)
            return function(jax.tree.map(lambda each: rows(each, tokens), features), mask)

        return self.by_tier(padded)
