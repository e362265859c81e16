"""Restricted Boltzmann machines, and the greedy layer-wise pre-training of a deep belief network."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float
from ml_collections import ConfigDict
from scipy import sparse

from rcrnn_jax.console import log
from rcrnn_jax.text.words import Encoded

_BATCH, _CHUNK = 64, 8  # posts a step, steps a call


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


@jax.jit
def _descend(rbm: RBM, below: list[RBM], batches: Array, key: Array, rate: Array) -> tuple[RBM, Array]:
    def step(rbm: RBM, now: tuple[Array, Array]) -> tuple[RBM, Array]:
        change, error = contrastive_divergence(rbm, *now)
        return jax.tree.map(lambda weights, by: weights + rate * by, rbm, change), error

    for layer in below:
        batches = layer.up(batches)
    return jax.lax.scan(step, rbm, (batches, jax.random.split(key, len(batches))))


def train_rbms(presence: sparse.csr_matrix, config: ConfigDict) -> Iterator[tuple[RBM, list[float]]]:
    """Each layer's machine, trained on the activations of those below, with its error in each epoch."""
    rng, width, below = np.random.default_rng(config.seed), config.vectors.dim, list[RBM]()

    def chunks() -> Iterator[np.ndarray]:
        order = rng.permutation(presence.shape[0])
        for rows in np.resize(order, (-(-len(order) // (_CHUNK * _BATCH)), _CHUNK * _BATCH)):
            yield presence[rows].toarray().reshape(_CHUNK, _BATCH, -1)

    for _ in range(config.encoder.layers):
        sample: Any = next(chunks())
        for layer in below:
            sample = layer.up(sample)
        share = np.clip(np.mean(sample, (0, 1)), 1e-3, 1 - 1e-3)  # a visible unit starts at its own rate
        rate = config.encoder.rate / share.sum()  # the more units are on, the more a step moves their sum
        reach = 4 * np.sqrt(6 / (len(share) + width))  # Glorot's, for sigmoids
        kernel = rng.uniform(-reach, reach, (len(share), width)).astype(np.float32)
        rbm, errors = RBM(*map(jnp.asarray, (kernel, np.log(share / (1 - share)), np.zeros(width, "f4")))), []
        for _ in range(config.encoder.pretraining):
            epoch = []
            for batches in chunks():
                key = jax.random.key(rng.integers(2**31))
                rbm, error = _descend(rbm, below, batches, key, rate)
                epoch.append(np.asarray(error))
            errors.append(float(np.mean(epoch)))
        below.append(rbm)
        yield rbm, errors


def belief_weights(posts: Encoded, words: int, config: ConfigDict) -> dict[str, Any]:
    """The word table and the encoder's weights, from labelled and unlabelled posts alike."""
    cells = np.ones(len(posts.ids), np.float32), posts.ids, np.append(posts.offsets, len(posts.ids))
    machines = []
    for rbm, errors in train_rbms(sparse.csr_matrix(cells, (len(posts.lengths), words)), config):
        machines.append(jax.device_get(rbm))
        if errors:
            log.info(f"RBM {len(machines)}: reconstruction error {errors[0]:.4f}, then {errors[-1]:.4f}.")
    upper = {f"layer_{i}": {"kernel": m.kernel, "bias": m.hidden_bias} for i, m in enumerate(machines) if i}
    return {"table": machines[0].kernel, "encoder": {"bias": machines[0].hidden_bias, **upper}}
