"""Losses on logits, a value a post, for any leading axes. The label -1 marks a post with the loss 0."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from rcrnn_jax.models.parts import Loss


def ranking(
    scores: Float[Array, "*posts outputs"],
    labels: Int[Array, "*posts"],
    gamma: ArrayLike = 2.0,
    margin_positive: ArrayLike = 2.5,
    margin_negative: ArrayLike = 0.5,
) -> Float[Array, "*posts"]:
    """softplus(γ (m⁺ - s_gold)) + softplus(γ (m⁻ + s_rival)), after dos Santos et al. 2015.

    The rival is the best class other than gold. The none class has no score: its label is the number
    of outputs, and it gives the second term alone. With one output, a positive post has no rival.
    """
    gold = _one_hot(scores, labels)
    positive = jax.nn.softplus(gamma * (margin_positive - jnp.where(gold, scores, 0).sum(-1)))
    negative = jax.nn.softplus(gamma * (margin_negative + jnp.where(gold, -1e30, scores).max(-1)))
    total = jnp.where(gold.any(-1), positive, 0) + jnp.where(gold.all(-1), 0, negative)
    return jnp.where(labels > scores.shape[-1], jnp.nan, jnp.where(labels >= 0, total, 0))


def cross_entropy(
    scores: Float[Array, "*posts classes"], labels: Int[Array, "*posts"]
) -> Float[Array, "*posts"]:
    """-log softmax(s)_gold. A label past the classes gives NaN."""
    return jnp.where(labels >= scores.shape[-1], jnp.nan, of_gold(-jax.nn.log_softmax(scores), labels))


def soft_cross_entropy(
    scores: Float[Array, "*posts classes"], targets: Float[Array, "*posts classes"]
) -> Float[Array, "*posts"]:
    """-Σ t log softmax(s). A post's targets add up to its weight."""
    if targets.shape != scores.shape:
        raise ValueError(f"Scores of shape {scores.shape} need targets of that shape, not {targets.shape}.")
    return -(targets * jax.nn.log_softmax(scores)).sum(-1)


def of_gold(costs: Float[Array, "*posts classes"], labels: Int[Array, "*posts"]) -> Float[Array, "*posts"]:
    return jnp.where(_one_hot(costs, labels), costs, 0).sum(-1)


def _one_hot(scores: Array, labels: Array) -> Array:
    if labels.shape != scores.shape[:-1] or not jnp.issubdtype(labels.dtype, jnp.integer):
        raise ValueError(
            f"Scores of shape {scores.shape} need integer labels of shape {scores.shape[:-1]}, "
            f"not {labels.dtype} ones of shape {labels.shape}."
        )
    return labels[..., None] == jnp.arange(scores.shape[-1])


LOSSES = {
    "ranking": Loss(ranking, none_has_score=False),
    "cross_entropy": Loss(cross_entropy, soft=soft_cross_entropy),
}
