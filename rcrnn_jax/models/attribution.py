"""How much each token speaks for a class, by integrated gradients (Sundararajan et al. 2017).

The whole post fades in from nothing. That moves none of the positions that pooling picks, and pooling hands
the gradient to those alone. The gradient at the full post would miss the surest cues, where tanh is flat.
"""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rcrnn_jax.data.posts import ranges
from rcrnn_jax.models.blocks import Timelines, by_length
from rcrnn_jax.models.network import Inputs, Network, with_inputs
from rcrnn_jax.models.packed import Packed, WordFeatures, rows
from rcrnn_jax.models.scoring import Weights

_STAGES = 4


def attribute(
    network: Network,
    classes: int,
    weights: Weights,
    features: WordFeatures,
    posts: Timelines,
    tags: np.ndarray,
) -> np.ndarray:
    """A value for each of the posts' ids, for the lead of the post's tag. Each post is read alone."""
    words, evidence = posts.words, np.zeros(len(posts.words.ids), np.float32)
    for batches, members in by_length(words, np.arange(len(tags)), network.encoder.gap):
        values = []
        for ids, sizes, own in zip(batches.tokens, batches.lengths, members, strict=True):
            batch, inputs = (
                replace(batches, tokens=ids, lengths=sizes),
                None if posts.inputs is None else posts.inputs[own],
            )
            values.append(_of_batch(network, classes, weights, features, batch, inputs, tags[own]))
        places = ranges(words.offsets[members].ravel(), np.ravel(batches.lengths))
        evidence[places] = np.array(values)[batches.tokens > 0]
    return evidence


@partial(jax.jit, static_argnums=(0, 1))
def _of_batch(
    network: Network,
    classes: int,
    weights: Weights,
    features: WordFeatures,
    posts: Packed,
    inputs: Inputs,
    tags: Int[Array, " posts"],
) -> Float[Array, " positions"]:
    def lead(presence: Array) -> Array:
        bound = weights.bind(network)
        words = jax.tree.map(lambda table: rows(table, posts.tokens) * presence[:, None], features)
        vectors = with_inputs(bound.encode(words, replace(posts, direct=True)), inputs)
        scores = bound.read(vectors[:, None], jnp.ones((len(tags), 1), bool))[:, 0]
        scores = jnp.pad(scores, ((0, 0), (0, classes - scores.shape[1])))  # a none class without an output
        own = tags[:, None] == jnp.arange(classes)
        return scores.sum(where=own) - jax.nn.logsumexp(scores, 1, where=~own).sum()

    stages = (jnp.arange(_STAGES) + 0.5) / _STAGES
    return jax.lax.map(lambda stage: jax.grad(lead)(jnp.full(len(posts.tokens), stage)), stages).mean(0)
