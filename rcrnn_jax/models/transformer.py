"""A BERT, RoBERTa, XLM-R or ModernBERT encoder on packed posts. Only attention ever sees padding."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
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
            return {"architecture": Architecture.of(saved["transformer"])}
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
        return self.layer_means(features, posts, 1)[:, 0]

    def layer_means(self, features: Array, posts: Packed, last: int) -> Float[Array, "posts last dim"]:
        used = jnp.arange(len(posts.tokens)) < posts.lengths.sum()
        layers = self.states(features, posts)[-last:]
        return jnp.stack([posts.mean(jnp.where(used[:, None], each, 0)) for each in layers], 1)

    @nn.compact
    def states(self, features: Array, posts: Packed) -> list[Float[Array, "positions dim"]]:
        """Before the first layer, and after each."""
        sizes, words = self.architecture, posts.at_positions(features)
        if sizes.rotary:
            states = [nn.LayerNorm(sizes.epsilon, use_bias=False, name="norm")(words)]
            for index in range(sizes.layers):
                states.append(
                    _ModernLayer(sizes, self.dtype, index, name=f"layer_{index}")(states[-1], posts)
                )
            return list(map(nn.LayerNorm(sizes.epsilon, use_bias=False, name="final_norm"), states))
        table = self.param("positions", nn.initializers.zeros, (sizes.positions, words.shape[1]))
        placed = words + rows(table, jnp.minimum(posts.places, sizes.positions - 1))
        states = [nn.LayerNorm(sizes.epsilon, name="norm")(placed)]
        for index in range(sizes.layers):
            states.append(_Layer(sizes, self.dtype, name=f"layer_{index}")(states[-1], posts))
        return states


class _Layer(nn.Module):
    sizes: Architecture
    dtype: Any

    biased: ClassVar[bool] = True

    @nn.compact
    def __call__(self, states: Float[Array, "positions dim"], posts: Packed) -> Array:
        dim, epsilon = states.shape[1], self.sizes.epsilon
        attend = partial(_attend, self.sizes.heads, None)
        mixed = posts.within_posts(attend, self._dense("query_key_value", 3 * dim, states))
        states = nn.LayerNorm(epsilon, name="attention_norm")(states + self._dense("attention", dim, mixed))
        inner = _gelu(self._dense("inner", self.sizes.inner, states))
        return nn.LayerNorm(epsilon, name="output_norm")(states + self._dense("output", dim, inner))

    def _dense(self, name: str, size: int, inputs: Array) -> Array:
        kernel = self.param(f"{name}_kernel", nn.initializers.zeros, (inputs.shape[1], size))
        outputs = product(self.dtype, inputs, kernel)
        return (
            outputs + self.param(f"{name}_bias", nn.initializers.zeros, (size,)) if self.biased else outputs
        )


class _ModernLayer(_Layer):
    """Warner et al. 2024: norms before each step, rotary positions, a gated feed-forward step, no biases."""

    index: int

    biased: ClassVar[bool] = False

    @nn.compact
    def __call__(self, states: Float[Array, "positions dim"], posts: Packed) -> Array:
        dim, norm = states.shape[1], partial(nn.LayerNorm, self.sizes.epsilon, use_bias=False)
        normed = norm(name="attention_norm")(states) if self.index else states
        attend = partial(_attend, self.sizes.heads, self.sizes.rotary[self.index])
        mixed = posts.within_posts(attend, self._dense("query_key_value", 3 * dim, normed))
        states += self._dense("attention", dim, mixed)
        inner = self._dense("inner", 2 * self.sizes.inner, norm(name="inner_norm")(states))
        values, gates = jnp.split(inner, 2, -1)
        return states + self._dense("output", dim, _gelu(values) * gates)


def _attend(
    heads: int,
    rotary: tuple[float, int] | None,
    words: Float[Array, "posts words 3*dim"],
    mask: Bool[Array, "posts words"],
) -> Array:
    query, key, value = words.reshape(*mask.shape, 3, heads, -1).transpose(2, 0, 3, 1, 4)
    visible = mask[:, None, None]
    if rotary:
        (base, reach), places = rotary, np.arange(mask.shape[1])
        query, key = _rotated(query, base), _rotated(key, base)
        visible &= abs(places[:, None] - places) <= reach
    affinity = jnp.einsum("phqd,phkd->phqk", query, key) / math.sqrt(query.shape[-1])
    weights = jax.nn.softmax(jnp.where(visible, affinity, -1e30))
    return jnp.einsum("phqk,phkd->pqhd", weights, value).reshape(*mask.shape, -1)


def _rotated(vectors: Float[Array, "*heads words size"], base: float) -> Array:
    """Turns each pair of entries by an angle that grows with the word's place (Su et al. 2021)."""
    words, size = vectors.shape[-2:]
    angles = np.arange(words)[:, None] * base ** -(np.arange(0, size, 2) / size)
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    first, second = jnp.split(vectors, 2, -1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def _gelu(x: Array) -> Array:
    return 0.5 * x * (1 + jax.lax.erf(x / math.sqrt(2)))
