"""Encoders: from a post's word vectors to one vector."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from rcrnn_jax.models.autoencoder import Autoencoder
from rcrnn_jax.models.belief import Belief
from rcrnn_jax.models.gru import GRU
from rcrnn_jax.models.packed import Packed
from rcrnn_jax.models.parts import Encoder
from rcrnn_jax.models.pooling import k_max
from rcrnn_jax.models.products import dense
from rcrnn_jax.models.transformer import Transformer


class Average(Encoder):
    """The mean of the word vectors; zero for a post without a known word."""

    def per_post(self, features: Array, posts: Packed) -> Array:
        return posts.mean(posts.at_positions(features).astype(jnp.float32))


class CNN(Encoder):
    """A wide convolution for each width, k-max pooling in word order, a bias, then tanh."""

    filters: int = 300
    widths: tuple[int, ...] = (3,)
    pool: int = 3

    explains: ClassVar[bool] = True

    @property
    def gap(self) -> int:
        return max(self.widths) - 1

    def setup(self) -> None:
        def tap(width: int) -> nn.Dense:  # its fan-in is a window's, not one word's
            init = nn.initializers.variance_scaling(1 / width, "fan_in", "truncated_normal")
            return dense(self.filters, self.dtype, use_bias=False, kernel_init=init)

        self.taps = [[tap(width) for _ in range(width)] for width in self.widths]
        self.bias = self.param("bias", nn.initializers.zeros, (len(self.widths) * self.filters,))

    def per_word(self, vectors: Array) -> list[list[Array]]:
        """For each width and each place in its window, what a word there adds to the filters."""
        return [[tap(vectors) for tap in taps] for taps in self.taps]

    def per_post(self, features: list[list[Array]], posts: Packed) -> Array:
        pooled = [k_max(_convolve(taps, posts), posts, self.pool, len(taps) - 1) for taps in features]
        values = jnp.concatenate(pooled, -1).astype(jnp.float32)
        return jnp.tanh(values + self.bias).reshape(len(values), -1)


def _convolve(taps: list[Array], posts: Packed) -> Float[Array, "positions filters"]:
    """The window that ends at each position. The gap before a post pads it on the left."""
    parts = [posts.at_positions(tap, len(taps) - 1 - i) for i, tap in enumerate(taps)]
    return sum(parts[1:], parts[0])


class GRUAttention(Encoder):
    """A bidirectional GRU over the words, whose states x are summed with weights softmax(V x)."""

    hidden: int = 100

    def setup(self) -> None:
        self.inputs = [dense(3 * self.hidden, self.dtype, use_bias=False) for _ in range(2)]
        self.grus = [GRU(self.hidden, backward, self.dtype) for backward in (False, True)]
        self.attention = self.param("attention", nn.initializers.lecun_normal(), (2 * self.hidden, 1))

    def per_word(self, vectors: Array) -> list[Array]:
        return [inputs(vectors) for inputs in self.inputs]

    def per_post(self, features: list[Array], posts: Packed) -> Array:
        return posts.map_padded(self._attend, features)

    def _attend(self, words: list[Array], mask: Array) -> Array:
        starts = (~mask).at[:, 0].set(True)
        states = jnp.concatenate([gru(x, starts) for gru, x in zip(self.grus, words, strict=True)], -1)
        weights = jax.nn.softmax(jnp.where(mask, (states @ self.attention)[..., 0], -1e30))
        return jnp.einsum("pw,pwh->ph", jnp.where(mask, weights, 0), states)


ENCODERS: dict[str, type[Encoder]] = {
    "average": Average,
    "cnn": CNN,
    "gru_attention": GRUAttention,
    "transformer": Transformer,
    "autoencoder": Autoencoder,
    "belief": Belief,
}
