"""What one run does on a device: start, take a step, take a chunk of steps. Pure, so it can be vmapped."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array
from ml_collections import ConfigDict

from rcrnn_jax.data.labels import class_weights
from rcrnn_jax.models import losses
from rcrnn_jax.models.network import Batch, Network, Table
from rcrnn_jax.models.transformer import Transformer

# Runs that differ only in these share one compiled program.
TRACED_KEYS = (
    "seed",
    "encoder.rate",
    "loss.gamma",
    "loss.margin_positive",
    "loss.margin_negative",
    "loss.class_weights",
    "train.learning_rate",
    "train.l2",
    "train.clip",
    "train.dropout",
    "train.word_dropout",
)
_SMALL_ENCODER = 1e7  # weights; encoder.rate holds for this size, and falls with the root of a larger one
_WARM_UP = 0.1  # of a linear schedule's steps
Settings = dict[str, Any]


def traced_settings(config: ConfigDict, class_counts: np.ndarray, has_none: bool, steps: int) -> Settings:
    """`steps` are those of an epoch."""
    settings: Settings = {key: np.float32(config[key]) for key in TRACED_KEYS}
    weights = class_weights(class_counts, has_none, config.loss.class_weights)
    return settings | {
        "seed": np.int32(config.seed),
        "loss.class_weights": weights.astype(np.float32),
        "last_step": np.float32(steps * config.train.epochs if config.train.schedule == "linear" else 0),
    }


def rate_share(step: Array, last_step: Array) -> Array:
    """How much of the learning rate a step gets: up, then down to 0. Without a last step, all of it."""
    done = (step.astype(jnp.float32) + 0.5) / jnp.maximum(last_step, 1)
    return jnp.where(last_step > 0, jnp.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)).clip(0), 1)


@struct.dataclass
class Slot:
    """All that a run holds on its device."""

    settings: Settings
    params: Any
    best_params: Any
    optimizer: Any
    step: Array
    epoch_loss: Array  # summed over the epoch's posts so far


@dataclass(frozen=True)
class Learner:
    """The part of training that is compiled in."""

    network: Network
    loss: str
    optimizer: str
    dropout: bool  # whether any run has some; random numbers are not free
    shard_axis: str | None = None  # the devices that share each step

    def start(self, settings: Settings, table: Table, batch: Batch, pretrained: Any = None) -> Slot:
        """`pretrained` are weights that take the place of random ones."""
        params = self.network.init(jax.random.key(settings["seed"]), table, batch)["params"]
        params = {**params, **(pretrained or {})}
        return Slot(
            settings, params, params, self._optimizer(settings).init(params), jnp.int32(0), jnp.float32(0)
        )

    def chunk(self, slot: Slot, batches: Batch, table: Table, count: Array) -> Slot:
        """The first `count` of a fixed number of steps."""
        return jax.lax.fori_loop(
            0, count, lambda i, slot: self.step(slot, jax.tree.map(lambda x: x[i], batches), table), slot
        )

    def step(self, slot: Slot, batch: Batch, table: Table) -> Slot:
        """Descends the mean loss of the posts that have one, plus L2. A batch without any changes nothing."""
        total, gradients = jax.value_and_grad(self.summed_loss)(slot.params, slot, batch, table)
        counted = batch.labels.ravel() >= 0
        if self.network.encoder.semi_supervised:
            counted |= batch.posts.lengths > 0
        posts = counted.sum().astype(jnp.float32)
        if self.shard_axis:
            total, gradients, posts = jax.lax.psum((total, gradients, posts), self.shard_axis)
        l2 = slot.settings["train.l2"]
        gradients = jax.tree.map(  # biases carry no penalty
            lambda g, w: g / jnp.maximum(posts, 1) + (2 * l2 * w if w.ndim > 1 else 0), gradients, slot.params
        )
        updates, optimizer = self._optimizer(slot.settings).update(gradients, slot.optimizer, slot.params)
        updates = optax.tree.scale(rate_share(slot.step, slot.settings["last_step"]), updates)
        if isinstance(self.network.encoder, Transformer):
            rate = slot.settings["encoder.rate"] * math.sqrt(_SMALL_ENCODER / optax.tree.size(slot.params))
            updates["encoder"] = optax.tree.scale(rate, updates["encoder"])
        after = (optax.apply_updates(slot.params, updates), optimizer, slot.step + 1)
        params, optimizer, step = optax.tree.where(posts > 0, after, (slot.params, slot.optimizer, slot.step))
        return replace(
            slot, params=params, optimizer=optimizer, step=step, epoch_loss=slot.epoch_loss + total
        )

    def summed_loss(self, params: Any, slot: Slot, batch: Batch, table: Table) -> Array:
        settings, labels = slot.settings, batch.labels.ravel()
        key = jax.random.fold_in(jax.random.key(settings["seed"]), slot.step + 1)
        if self.shard_axis:
            key = jax.random.fold_in(key, jax.lax.axis_index(self.shard_axis))
        dropout = settings["train.dropout"] if self.dropout else None
        if self.dropout:
            tokens = batch.posts.tokens
            kept = jax.random.uniform(key, tokens.shape) >= settings["train.word_dropout"]
            batch = replace(batch, posts=replace(batch.posts, tokens=jnp.where(kept, tokens, 0)))
        scores, sown = self.network.apply(
            {"params": params}, table, batch, dropout, rngs={"dropout": key}, mutable="losses"
        )
        if self.loss == "ranking":
            margins = settings["loss.margin_positive"], settings["loss.margin_negative"]
            each = losses.ranking(scores, labels, settings["loss.gamma"], *margins)
        elif batch.taught is not None:
            each = losses.soft_cross_entropy(scores, batch.taught.reshape(scores.shape))
        else:
            each = losses.cross_entropy(scores, labels)
        weights = jnp.take(settings["loss.class_weights"], labels)
        if not self.network.encoder.semi_supervised:
            return (each * weights).sum()
        (any_post,), (by_label,) = (sown["losses"]["encoder"][name] for name in ("any_post", "by_label"))
        return ((each + losses.of_gold(by_label, labels)) * weights + any_post).sum()

    def _optimizer(self, settings: Settings) -> optax.GradientTransformation:
        rate = settings["train.learning_rate"]
        descent = (
            optax.adadelta(rate, rho=0.95, eps=1e-6) if self.optimizer == "adadelta" else optax.adam(rate)
        )
        return optax.chain(optax.clip_by_global_norm(settings["train.clip"]), descent)


def end_epoch(slot: Slot, improved: Array) -> Slot:
    best = optax.tree.where(improved, slot.params, slot.best_params)
    return replace(slot, best_params=best, epoch_loss=jnp.float32(0))


def checked_loss(slot: Slot) -> Array:
    """The epoch's loss, or NaN if a weight is not finite: pooling can hide such a weight from the loss."""
    finite = jnp.stack([jnp.isfinite(weights).all() for weights in jax.tree.leaves(slot.params)]).all()
    return jnp.where(finite, slot.epoch_loss, jnp.nan)
