"""How much each token speaks for a class, by integrated gradients (Sundararajan et al. 2017).

The whole post fades in from nothing. That moves none of the positions that pooling picks, and pooling hands
the gradient to those alone. The gradient at the full post would miss the surest cues, where tanh is flat.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rcrnn_jax.data.posts import ranges
from rcrnn_jax.models.network import Network
from rcrnn_jax.models.packed import Features, Packed, rows
from rcrnn_jax.text.words import Encoded
from rcrnn_jax.training.blocks import by_length

_STAGES = 4


def attribute(
    network: Network, classes: int, params: Any, features: Features, posts: Encoded, tags: np.ndarray
) -> np.ndarray:
    """A value for each of the posts' ids, for the lead of the post's tag. Each post is read alone."""
    evidence, gap = np.zeros(len(posts.ids), np.float32), network.encoder.gap
    for batches, members in by_length(posts, np.arange(len(tags)), gap):
        values = [
            _of_batch(network, classes, params, features, replace(batches, tokens=ids, lengths=sizes), own)
            for ids, sizes, own in zip(batches.tokens, batches.lengths, tags[members], strict=True)
        ]
        places = ranges(posts.offsets[members].ravel(), np.ravel(batches.lengths))
        evidence[places] = np.array(values)[batches.tokens > 0]
    return evidence


@partial(jax.jit, static_argnums=(0, 1))
def _of_batch(
    network: Network, classes: int, params: Any, features: Features, posts: Packed, tags: Int[Array, " posts"]
) -> Float[Array, " positions"]:
    bound, alone = network.bind({"params": params}), jnp.ones((len(tags), 1), bool)

    def lead(presence: Array) -> Array:
        words = jax.tree.map(lambda table: rows(table, posts.tokens) * presence[:, None], features)
        vectors = bound.encode(words, replace(posts, direct=True))
        scores: Any = sum(reader(vectors, alone) for reader in bound.readers)
        scores = jnp.pad(scores, ((0, 0), (0, classes - scores.shape[1])))  # the ranking loss's none class
        own = tags[:, None] == jnp.arange(classes)
        return scores.sum(where=own) - jax.nn.logsumexp(scores, 1, where=~own).sum()

    stages = (jnp.arange(_STAGES) + 0.5) / _STAGES
    return jax.lax.map(lambda stage: jax.grad(lead)(jnp.full(len(posts.tokens), stage)), stages).mean(0)
