"""A deep belief network on the presence of words."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array
from ml_collections import ConfigDict

from rcrnn_jax.errors import UserError
from rcrnn_jax.models.packed import Packed
from rcrnn_jax.models.parts import Encoder
from rcrnn_jax.models.products import dense
from rcrnn_jax.text.words import Encoded


class Belief(Encoder):
    """Layers of sigmoid units. The word table is the first one's weights, and a post names each word once."""

    layers: int = 3

    bag: ClassVar[bool] = True
    further_keys: ClassVar[tuple[str, ...]] = ("encoder.rate", "encoder.pretraining")

    @classmethod
    def fields_for(cls, config: ConfigDict, classes: int, saved: Mapping[str, Any] | None) -> dict[str, Any]:
        if config.vectors.source != "random":
            raise UserError("The belief encoder learns its own word table. Set vectors.source=random.")
        return {}

    @nn.nowrap
    def initial_weights(self, config: ConfigDict, posts: Encoded, words: int) -> dict[str, Any]:
        # SciPy is slow to import, and tagging needs none of it.
        from rcrnn_jax.models.rbm import belief_weights

        return belief_weights(posts, words, config)

    @nn.compact
    def per_post(self, features: Array, posts: Packed) -> Array:
        width = features.shape[1]
        units = nn.sigmoid(
            posts.sum(posts.at_positions(features)) + self.param("bias", nn.initializers.zeros, (width,))
        )
        for index in range(1, self.layers):
            units = nn.sigmoid(dense(width, self.dtype, name=f"layer_{index}")(units).astype(jnp.float32))
        return units
