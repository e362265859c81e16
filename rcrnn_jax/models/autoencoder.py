"""The semi-supervised recursive autoencoder of Socher et al. 2011.

    p = unit(tanh([a; b] W + c));   [a'; b'] = p W' + c';   error = (m |a - a'|² + n |b - b'|²) / (m + n)

a and b are neighbouring nodes that span m and n words. The pair of least error is merged, until one is left.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float, Int
from ml_collections import ConfigDict

from rcrnn_jax.models.packed import Packed
from rcrnn_jax.models.parts import Encoder


class Weights(NamedTuple):
    encoder: Float[Array, "2*dim dim"]
    encoder_bias: Array
    decoder: Float[Array, "dim 2*dim"]
    decoder_bias: Array


class Merges(NamedTuple):
    """A node lives at the place of its first word, so a merge writes over its left child."""

    left: Int[Array, "steps posts"]
    right: Int[Array, "steps posts"]
    left_share: Float[Array, "steps posts"]  # of the words under the parent


def _parent(weights: Weights, children: Array) -> Array:
    raw = jnp.tanh(children @ weights.encoder + weights.encoder_bias)
    return raw * jax.lax.rsqrt((raw * raw).sum(-1, keepdims=True) + 1e-12)  # a finite gradient at zero


def _error(weights: Weights, children: Array, parent: Array, left_share: Array) -> Array:
    left, right = jnp.split((parent @ weights.decoder + weights.decoder_bias - children) ** 2, 2, -1)
    return left_share * left.sum(-1) + (1 - left_share) * right.sum(-1)


def greedy_merges(
    weights: Weights, words: Float[Array, "posts words dim"], lengths: Int[Array, " posts"]
) -> Merges:
    """All posts' trees at once. A merge changes two pairs' errors, and only those are computed anew."""
    posts, size = words.shape[:2]
    post, place = jnp.arange(posts)[:, None], jnp.broadcast_to(jnp.arange(size), (posts, size))

    def pairs(nodes: Array, ends: Array, left: Array) -> tuple[Array, Array, Array]:
        """Of the nodes at `left` with their right neighbours. `ends` holds the place after each node."""
        right = ends[post, left]
        inside = jnp.minimum(right, size - 1)
        children = jnp.concatenate([nodes[post, left], nodes[post, inside]], -1)
        return children, inside, (right - left) / jnp.maximum(ends[post, inside] - left, 1)

    def errors_at(nodes: Array, ends: Array, left: Array) -> Array:
        children, _, share = pairs(nodes, ends, left)
        error = _error(weights, children, _parent(weights, children), share)
        return jnp.where(ends[post, left] < lengths[:, None], error, jnp.inf)

    def merge(state: tuple[Array, Array, Array], _: None) -> tuple[Any, Merges]:
        nodes, ends, errors = state
        left = errors.argmin(1)[:, None]
        children, right, share = pairs(nodes, ends, left)
        before = (ends == left).argmax(1)[:, None]  # for the first node, itself
        nodes = nodes.at[post, left].set(_parent(weights, children))
        ends = jnp.where(place == right, size + 1, jnp.where(place == left, ends[post, right], ends))
        changed = jnp.concatenate([before, left], 1)
        errors = (
            jnp.where(place == right, jnp.inf, errors).at[post, changed].set(errors_at(nodes, ends, changed))
        )
        return (nodes, ends, errors), Merges(left[:, 0], right[:, 0], share[:, 0])

    return jax.lax.scan(merge, (words, place + 1, errors_at(words, place + 1, place)), length=size - 1)[1]


def grow(weights: Weights, words: Array, merges: Merges) -> tuple[Float[Array, "posts steps dim"], Array]:
    """Each merge's parent and reconstruction error. A post's steps past its own merges mean nothing."""
    post = jnp.arange(len(words))

    def merge(nodes: Array, step: Merges) -> tuple[Array, tuple[Array, Array]]:
        children = jnp.concatenate([nodes[post, step.left], nodes[post, step.right]], -1)
        parent = _parent(weights, children)
        return nodes.at[post, step.left].set(parent, unique_indices=True), (children, parent)

    children, parents = jax.lax.scan(merge, words, merges)[1]
    return parents.swapaxes(0, 1), _error(weights, children, parents, merges.left_share).T


class Autoencoder(Encoder):
    """A post's vector is its root, joined with the mean of all its nodes.

    The tree learns from its own losses alone: reconstruction, and a softmax over the labels at every node.
    """

    classes: int = 2
    reconstruction: float = 0.2  # its share of the loss

    derived_fields: ClassVar[tuple[str, ...]] = ("classes",)
    semi_supervised: ClassVar[bool] = True

    @classmethod
    def fields_for(cls, config: ConfigDict, classes: int, saved: Mapping[str, Any] | None) -> dict[str, Any]:
        return {"classes": classes}

    @nn.compact
    def per_post(self, features: Array, posts: Packed) -> Array:
        dim, glorot, zeros = features.shape[1], nn.initializers.glorot_uniform(), nn.initializers.zeros
        weights = Weights(
            self.param("encoder", glorot, (2 * dim, dim)),
            self.param("encoder_bias", zeros, (dim,)),
            self.param("decoder", glorot, (dim, 2 * dim)),
            self.param("decoder_bias", zeros, (2 * dim,)),
        )
        label = nn.Dense(self.classes, name="label")

        def trees(words: Array, mask: Bool[Array, "posts words"]) -> Array:
            lengths = mask.sum(1)
            merges = greedy_merges(*jax.lax.stop_gradient((weights, words)), lengths)
            parents, errors = grow(weights, words, merges)
            nodes, real = jnp.concatenate([words, parents], 1), jnp.concatenate([mask, mask[:, 1:]], 1)
            root = nodes[jnp.arange(len(words)), jnp.where(lengths > 1, mask.shape[1] + lengths - 2, 0)]
            mean = jnp.where(real[..., None], nodes, 0).sum(1) / jnp.maximum(real.sum(1), 1)[:, None]
            nll = jnp.where(real[..., None], -jax.nn.log_softmax(label(nodes)), 0).sum(1)
            return jnp.hstack([root, mean, jnp.where(mask[:, 1:], errors, 0).sum(1, keepdims=True), nll])

        vectors, error, nll = jnp.split(posts.map_padded(trees, features), [2 * dim, 2 * dim + 1], 1)
        self.sow("losses", "any_post", self.reconstruction * error[:, 0])
        self.sow("losses", "by_label", (1 - self.reconstruction) * nll)
        return jax.lax.stop_gradient(vectors)
