"""Tweet encoders: from a post's word vectors to one vector."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from rcrnn_jax.models.gru import new_gru_cell, scan_lanes
from rcrnn_jax.models.packed import Packed
from rcrnn_jax.models.pooling import k_max


class Encoder(nn.Module):
    """Works in two stages, so that what depends on one word alone is computed once a distinct word."""

    dtype: Any = jnp.float32

    @property
    def gap(self) -> int:
        """How many empty positions it needs after each post."""
        return 0

    def per_word(self, vectors: Float[Array, "tokens dim"]) -> Float[Array, "tokens features"]:
        """Must map the zero vector, which is padding, to zero."""
        return vectors

    def per_post(
        self, features: Float[Array, "tokens features"], posts: Packed
    ) -> Float[Array, "posts size"]:
        raise NotImplementedError


class Average(Encoder):
    """The mean of the word vectors; zero for a post without a known word."""

    def per_post(self, features: Array, posts: Packed) -> Array:
        words = features[posts.tokens].astype(jnp.float32)
        sums = jax.ops.segment_sum(words, posts.owners, len(posts.lengths), indices_are_sorted=True)
        return sums / jnp.maximum(posts.lengths, 1)[:, None].astype(jnp.float32)


class CNN(Encoder):
    """A wide convolution for each width, k-max pooling in word order, a bias, then tanh."""

    filters: int = 300
    widths: tuple[int, ...] = (3,)
    pool: int = 3

    @property
    def gap(self) -> int:
        return max(self.widths) - 1

    def setup(self) -> None:
        taps = sum(self.widths)
        scale = len(self.widths) / taps  # the fan-in is a window's, not one word's
        init = nn.initializers.variance_scaling(scale, "fan_in", "truncated_normal")
        self.taps = nn.Dense(taps * self.filters, use_bias=False, dtype=self.dtype, kernel_init=init)
        self.bias = self.param("bias", nn.initializers.zeros, (len(self.widths) * self.filters,))

    def per_word(self, vectors: Array) -> Array:
        """What a word adds to each filter from each place in a window."""
        return self.taps(vectors)

    def per_post(self, features: Array, posts: Packed) -> Array:
        pooled, first = [], 0
        for width in self.widths:
            maps = _convolve(features, posts.tokens, first, width, self.filters)
            pooled.append(k_max(maps, posts, self.pool, width - 1))
            first += width
        values = jnp.concatenate(pooled, -1).astype(jnp.float32)
        return jnp.tanh(values + self.bias).reshape(len(values), -1)


def _convolve(features: Array, tokens: Array, first: int, width: int, filters: int) -> Array:
    """The window that ends at each position. The gap before a post pads it on the left."""
    taps = features.reshape(len(features), -1, filters)
    padded = jnp.pad(tokens, (width - 1, 0))
    parts = [
        taps.at[padded[i : i + len(tokens)], first + i].get(mode="promise_in_bounds") for i in range(width)
    ]
    return sum(parts[1:], parts[0])


class GRUAttention(Encoder):
    """A bidirectional GRU over the words, whose states x are summed with weights softmax(V x)."""

    hidden: int = 100

    def setup(self) -> None:
        self.inputs = nn.Dense(6 * self.hidden, use_bias=False, dtype=self.dtype)
        self.cells = [new_gru_cell(self, name, self.hidden) for name in ("forward", "backward")]
        self.attention = self.param("attention", nn.initializers.lecun_normal(), (2 * self.hidden, 1))

    def per_word(self, vectors: Array) -> Array:
        return self.inputs(vectors)

    def per_post(self, features: Array, posts: Packed) -> Array:
        return posts.map_padded(self._attend, features)

    def _attend(self, words: Array, mask: Array) -> Array:
        starts = (~mask).at[:, 0].set(True)
        ways = zip(self.cells, jnp.split(words, 2, -1), (False, True), strict=True)
        states = jnp.concatenate(
            [scan_lanes(cell, self.hidden, x, starts, back) for cell, x, back in ways], -1
        )
        weights = jax.nn.softmax(jnp.where(mask[..., None], states @ self.attention, -1e30), 1)
        return jnp.where(mask[..., None], weights * states, 0).sum(1)
