"""Losses, a value a post. An unlabelled post has the label -1 and the loss 0."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int


def ranking(
    scores: Float[Array, "posts outputs"],
    labels: Int[Array, " posts"],
    gamma: ArrayLike,
    margin_positive: ArrayLike,
    margin_negative: ArrayLike,
) -> Float[Array, " posts"]:
    """softplus(γ (m⁺ - s_gold)) + softplus(γ (m⁻ + s_rival)), after dos Santos et al. 2015.

    The rival is the best class other than gold. The none class has no score: its label is the number
    of outputs, and it gives the second term alone. With one output, a positive post has no rival.
    """
    gold = labels[:, None] == jnp.arange(scores.shape[1])
    positive = jax.nn.softplus(gamma * (margin_positive - jnp.where(gold, scores, 0).sum(1)))
    negative = jax.nn.softplus(gamma * (margin_negative + jnp.where(gold, -1e30, scores).max(1)))
    return jnp.where(
        labels >= 0, jnp.where(gold.any(1), positive, 0) + jnp.where(gold.all(1), 0, negative), 0
    )


def cross_entropy(
    scores: Float[Array, "posts classes"], labels: Int[Array, " posts"]
) -> Float[Array, " posts"]:
    return of_gold(-jax.nn.log_softmax(scores), labels)


def soft_cross_entropy(
    scores: Float[Array, "posts classes"], targets: Float[Array, "posts classes"]
) -> Float[Array, " posts"]:
    """A row of targets adds up to its post's weight."""
    return -(targets * jax.nn.log_softmax(scores)).sum(1)


def of_gold(costs: Float[Array, "posts classes"], labels: Int[Array, " posts"]) -> Float[Array, " posts"]:
    return jnp.where(labels[:, None] == jnp.arange(costs.shape[1]), costs, 0).sum(1)
