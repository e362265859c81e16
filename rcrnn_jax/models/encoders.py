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
from rcrnn_jax.models.products import dense, multiply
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
        self.taps = [[_Tap(self.filters, width) for _ in range(width)] for width in self.widths]
        self.bias = self.param("bias", nn.initializers.zeros, (len(self.widths) * self.filters,))

    def per_word(self, vectors: Array) -> list[list[Array]]:
        """For each width and each place in its window, what a word there adds to the filters."""
        dim = vectors.shape[1]
        return [[multiply(self.dtype, vectors, tap(dim)) for tap in taps] for taps in self.taps]

    def per_post(self, features: list[list[Array]], posts: Packed) -> Array:
        return self._pool([_convolve(taps, posts) for taps in features], posts)

    def per_position(self, vectors: Array, posts: Packed) -> Array:
        """An accelerator takes each width in one product, of whole windows and aligned filters."""
        if jax.default_backend() == "cpu":
            return super().per_position(vectors, posts)
        vectors, maps = vectors.astype(self.dtype), []
        for taps in self.taps:
            windows = jnp.hstack([posts.at_positions(vectors, back) for back in reversed(range(len(taps)))])
            kernel = jnp.vstack([tap(vectors.shape[1]) for tap in taps])
            maps.append(multiply(self.dtype, windows, jnp.pad(kernel, ((0, 0), (0, -self.filters % 16)))))
        return self._pool(maps, posts)

    def _pool(self, maps: list[Array], posts: Packed) -> Array:
        pooled = [
            k_max(each, posts, self.pool, width - 1)[..., : self.filters]
            for each, width in zip(maps, self.widths, strict=True)
        ]
        values = jnp.concatenate(pooled, -1).astype(jnp.float32)
        return jnp.tanh(values + self.bias).reshape(len(values), -1)


class _Tap(nn.Module):
    """The weights for one place in a window. Their fan-in is the window's, not one word's."""

    filters: int
    width: int

    @nn.compact
    def __call__(self, dim: int) -> Float[Array, "dim filters"]:
        init = nn.initializers.variance_scaling(1 / self.width, "fan_in", "truncated_normal")
        return self.param("kernel", init, (dim, self.filters))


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
