"""A deep belief network on the presence of words, and the restricted Boltzmann machines that start it off."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from rcrnn_jax.models.encoders import Encoder
from rcrnn_jax.models.packed import Packed
from rcrnn_jax.models.products import dense


class Belief(Encoder):
    """Layers of sigmoid units. The word table is the first one's weights, and a post names each word once."""

    layers: int = 3

    @nn.compact
    def per_post(self, features: Array, posts: Packed) -> Array:
        width = features.shape[1]
        units = nn.sigmoid(
            posts.sum(posts.at_positions(features)) + self.param("bias", nn.initializers.zeros, (width,))
        )
        for index in range(1, self.layers):
            units = nn.sigmoid(dense(width, self.dtype, name=f"layer_{index}")(units).astype(jnp.float32))
        return units


class RBM(NamedTuple):
    """Bernoulli units on both sides."""

    kernel: Float[Array, "visible hidden"]
    visible_bias: Float[Array, " visible"]
    hidden_bias: Float[Array, " hidden"]

    def up(self, visible: Array) -> Array:
        return nn.sigmoid(visible @ self.kernel + self.hidden_bias)

    def down(self, hidden: Array) -> Array:
        return nn.sigmoid(hidden @ self.kernel.T + self.visible_bias)


def contrastive_divergence(rbm: RBM, visible: Float[Array, "posts visible"], key: Array) -> tuple[RBM, Array]:
    """CD-1's mean step for each weight, and the mean squared distance of a post from its reconstruction."""
    first, second = jax.random.split(key)
    hidden = rbm.up(visible)
    reconstruction = rbm.down(jax.random.bernoulli(first, hidden).astype(hidden.dtype))
    dream = jax.random.bernoulli(second, reconstruction).astype(hidden.dtype)
    dreamt = rbm.up(dream)
    products = jnp.vstack([visible, dream]).T @ jnp.vstack([hidden, -dreamt]) / len(visible)
    step = RBM(products, (visible - dream).mean(0), (hidden - dreamt).mean(0))
    return step, ((visible - reconstruction) ** 2).sum(1).mean()
