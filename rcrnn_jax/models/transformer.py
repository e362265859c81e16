"""A BERT, RoBERTa or XLM-R encoder on packed posts. Only attention ever sees padding."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float
from ml_collections import ConfigDict

from rcrnn_jax.models.packed import Packed, rows
from rcrnn_jax.models.parts import Encoder
from rcrnn_jax.models.pretrained import Architecture, read_architecture, read_layers
from rcrnn_jax.models.products import product
from rcrnn_jax.text.words import Encoded


class Transformer(Encoder):
    """The mean of a post's last states. The word table lies outside it, and stays frozen."""

    architecture: Architecture = Architecture(0, 0, 0, 0, 0)

    further_keys: ClassVar[tuple[str, ...]] = ("encoder.rate",)
    derived_fields: ClassVar[tuple[str, ...]] = ("architecture",)
    tags_in_float32: ClassVar[bool] = False
    framed: ClassVar[bool] = True
    attends: ClassVar[bool] = True
    pretrained: ClassVar[bool] = True

    @classmethod
    def fields_for(cls, config: ConfigDict, classes: int, saved: Mapping[str, Any] | None) -> dict[str, Any]:
        if saved:
            return {"architecture": Architecture(**saved["transformer"])}
        return {"architecture": read_architecture(config.vectors.source, config.text.max_words)}

    @nn.nowrap
    def details(self) -> dict[str, Any]:
        return {"transformer": vars(self.architecture)}

    @nn.nowrap
    def initial_weights(self, config: ConfigDict, posts: Encoded, words: int) -> dict[str, Any]:
        return {"encoder": read_layers(config.vectors.source, self.architecture)}

    @nn.nowrap
    def for_tagging(self, params: Any) -> Any:
        return jax.tree.map_with_path(
            lambda path, array: array.astype(self.dtype) if path[-1].key.endswith("_kernel") else array,
            params,
        )

    def per_post(self, features: Array, posts: Packed) -> Array:
        used = jnp.arange(len(posts.tokens)) < posts.lengths.sum()
        return posts.mean(jnp.where(used[:, None], self.states(features, posts), 0))

    @nn.compact
    def states(self, features: Array, posts: Packed) -> Float[Array, "positions dim"]:
        sizes, words = self.architecture, posts.at_positions(features)
        table = self.param("positions", nn.initializers.zeros, (sizes.positions, words.shape[1]))
        states = nn.LayerNorm(sizes.epsilon, name="norm")(
            words + rows(table, jnp.minimum(posts.places, sizes.positions - 1))
        )
        for index in range(sizes.layers):
            states = _Layer(sizes, self.dtype, name=f"layer_{index}")(states, posts)
        return states


class _Layer(nn.Module):
    sizes: Architecture
    dtype: Any

    @nn.compact
    def __call__(self, states: Float[Array, "positions dim"], posts: Packed) -> Array:
        dim, epsilon = states.shape[1], self.sizes.epsilon
        mixed = posts.within_posts(self._attend, self._dense("query_key_value", 3 * dim, states))
        states = nn.LayerNorm(epsilon, name="attention_norm")(states + self._dense("attention", dim, mixed))
        inner = _gelu(self._dense("inner", self.sizes.inner, states))
        return nn.LayerNorm(epsilon, name="output_norm")(states + self._dense("output", dim, inner))

    def _dense(self, name: str, size: int, inputs: Array) -> Array:
        kernel = self.param(f"{name}_kernel", nn.initializers.zeros, (inputs.shape[1], size))
        bias = self.param(f"{name}_bias", nn.initializers.zeros, (size,))
        return product(self.dtype, inputs, kernel) + bias

    def _attend(self, words: Float[Array, "posts words 3*dim"], mask: Bool[Array, "posts words"]) -> Array:
        query, key, value = words.reshape(*mask.shape, 3, self.sizes.heads, -1).transpose(2, 0, 3, 1, 4)
        affinity = jnp.einsum("phqd,phkd->phqk", query, key) / math.sqrt(query.shape[-1])
        weights = jax.nn.softmax(jnp.where(mask[:, None, None], affinity, -1e30))
        return jnp.einsum("phqk,phkd->pqhd", weights, value).reshape(*mask.shape, -1)


def _gelu(x: Array) -> Array:
    return 0.5 * x * (1 + jax.lax.erf(x / math.sqrt(2)))
