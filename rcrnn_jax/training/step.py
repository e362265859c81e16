"""What one run does on a device: start, take a step, take a chunk of steps. Pure, so it can be vmapped."""

import json
import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Bool
from ml_collections import ConfigDict

from rcrnn_jax.data.labels import class_weights
from rcrnn_jax.models.losses import of_gold
from rcrnn_jax.models.network import Batch, Embeddings, Network, Options
from rcrnn_jax.models.parts import Loss

# Runs that differ only in these, or in their parts' numeric options, share one compiled program.
TRACED_KEYS = (
    "seed",
    "encoder.rate",
    "loss.class_weights",
    "train.learning_rate",
    "train.l2",
    "train.clip",
    "train.dropout",
    "train.word_dropout",
)
_SMALL_ENCODER = 1e7  # weights; encoder.rate holds for this size, and falls with the root of a larger one
_WARM_UP = 0.1  # of a linear schedule's steps
_UP_THEN_DOWN = optax.join_schedules(
    [optax.linear_schedule(0, 1, _WARM_UP), optax.linear_schedule(1, 0, 1 - _WARM_UP)], [_WARM_UP]
)
Settings = dict[str, Any]


def traced_settings(
    config: ConfigDict, class_counts: np.ndarray, has_none: bool, steps: int, options: Options
) -> Settings:
    """`steps` are those of an epoch."""
    settings: Settings = {key: np.float32(config[key]) for key in TRACED_KEYS}
    weights = class_weights(class_counts, has_none, config.loss.class_weights)
    return settings | {
        "seed": np.int32(config.seed),
        "loss.class_weights": weights.astype(np.float32),
        "last_step": np.float32(steps * config.train.epochs if config.train.schedule == "linear" else 0),
        "options": jax.tree.map(np.float32, options),
    }


def rate_share(step: Array, last_step: Array) -> Array:
    """How much of the learning rate a step gets. Without a last step, all of it."""
    done = (step.astype(jnp.float32) + 0.5) / jnp.maximum(last_step, 1)
    return jnp.where(last_step > 0, _UP_THEN_DOWN(done), 1)


@struct.dataclass
class Tally:
    """Of the epoch so far."""

    loss: Array  # summed over the posts
    gradient_norm: Array  # with L2 and before clipping, summed over the steps
    largest_norm: Array
    steps: Array
    # A run stops at the first step that is not finite, and so keeps the weights that led to it.
    failed: Array
    finite_gradients: Bool[Array, " arrays"]  # at that step

    @staticmethod
    def empty(params: Any) -> "Tally":
        zero, arrays = jnp.float32(0), len(jax.tree.leaves(params))
        return Tally(zero, zero, zero, zero, jnp.bool(False), jnp.ones(arrays, bool))


@struct.dataclass
class TrainState:
    """All that a run holds on its device."""

    settings: Settings
    params: Any
    best_params: Any
    optimizer: Any
    step: Array
    tally: Any


@dataclass(frozen=True)
class Learner:
    """The part of training that is compiled in."""

    network: Network
    loss: Loss
    loss_options: str  # as JSON; the traced ones outrank them
    optimizer: str
    dropout: bool  # whether any run has some; random numbers are not free
    shard_axis: str | None = None  # the devices that share each step

    def start(self, settings: Settings, table: Embeddings, batch: Batch, initial: Any = None) -> TrainState:
        """`initial` are weights that take the place of random ones."""
        network = self.network.with_options(settings["options"])
        params = network.init(jax.random.key(settings["seed"]), table, batch, method="packed")["params"]
        params = {**params, **(initial or {})}
        optimizer = self._optimizer(settings, params).init(params)
        return TrainState(settings, params, params, optimizer, jnp.int32(0), Tally.empty(params))

    def chunk(self, state: TrainState, batches: Batch, table: Embeddings, count: Array) -> TrainState:
        """The first `count` of a fixed number of steps."""

        def step(index: Array, state: TrainState) -> TrainState:
            return self.step(state, jax.tree.map(lambda x: x[index], batches), table)

        return jax.lax.fori_loop(0, count, step, state)

    def step(self, state: TrainState, batch: Batch, table: Embeddings) -> TrainState:
        """Descends the mean loss of the posts that have one, plus L2. A batch without any changes nothing."""
        with self.network.precision():
            loss, gradients = jax.value_and_grad(self.summed_loss)(state.params, state, batch, table)
        counted = batch.labels.ravel() >= 0
        if self.network.encoder.semi_supervised:
            counted |= batch.posts.lengths > 0
        posts = counted.sum().astype(jnp.float32)
        if self.shard_axis:
            loss, gradients, posts = jax.lax.psum((loss, gradients, posts), self.shard_axis)
        gradients = jax.tree.map(lambda gradient: gradient / jnp.maximum(posts, 1), gradients)
        l2 = optax.add_decayed_weights(2 * state.settings["train.l2"], jax.tree.map(_is_matrix, state.params))
        gradients, _ = l2.update(gradients, l2.init(state.params), state.params)
        descent = self._optimizer(state.settings, state.params)
        updates, optimizer = descent.update(gradients, state.optimizer, state.params)

        # Clipping needs the same sums, so they cost nothing.
        squares = jnp.stack([optax.tree.norm(each, squared=True) for each in jax.tree.leaves(gradients)])
        norm, tally, counts = jnp.sqrt(squares.sum()), state.tally, (posts > 0) & ~state.tally.failed
        failed = ~jnp.isfinite(loss + norm)
        added = (
            tally.loss + loss,
            tally.gradient_norm + norm,
            jnp.maximum(tally.largest_norm, norm),
            tally.steps + 1,
        )
        tally = optax.tree.where(counts, Tally(*added, failed, jnp.isfinite(squares)), tally)
        after = optax.apply_updates(state.params, updates), optimizer, state.step + 1
        params, optimizer, step = optax.tree.where(
            counts & ~failed, after, (state.params, state.optimizer, state.step)
        )
        return replace(state, params=params, optimizer=optimizer, step=step, tally=tally)

    def summed_loss(self, params: Any, state: TrainState, batch: Batch, table: Embeddings) -> Array:
        settings, labels = state.settings, batch.labels.ravel()
        key = jax.random.fold_in(jax.random.key(settings["seed"]), state.step + 1)
        if self.shard_axis:
            key = jax.random.fold_in(key, jax.lax.axis_index(self.shard_axis))
        dropout = settings["train.dropout"] if self.dropout else None
        if self.dropout:
            tokens = batch.posts.tokens
            kept = jax.random.uniform(key, tokens.shape) >= settings["train.word_dropout"]
            batch = replace(batch, posts=replace(batch.posts, tokens=jnp.where(kept, tokens, 0)))
        scores, sown = self.network.with_options(settings["options"]).apply(
            {"params": params},
            table,
            batch,
            dropout,
            method="packed",
            rngs={"dropout": key},
            mutable="losses",
        )
        if batch.soft_targets is not None and self.loss.soft:
            each = self.loss.soft(scores, batch.soft_targets.reshape(scores.shape))
        else:
            each = self.loss(
                scores, labels, **(json.loads(self.loss_options) | settings["options"].get("loss", {}))
            )
        weights = jnp.take(settings["loss.class_weights"], labels)
        if not self.network.encoder.semi_supervised:
            return (each * weights).sum()
        (any_post,), (by_label,) = (sown["losses"]["encoder"][name] for name in ("any_post", "by_label"))
        return ((each + of_gold(by_label, labels)) * weights + any_post).sum()

    def _optimizer(self, settings: Settings, params: Any) -> optax.GradientTransformation:
        rate = settings["train.learning_rate"]
        descents = {"adadelta": optax.adadelta(rate, rho=0.95, eps=1e-6), "adam": optax.adam(rate)}
        encoder_share = 1.0
        if self.network.encoder.pretrained:
            encoder_share = settings["encoder.rate"] * math.sqrt(_SMALL_ENCODER / optax.tree.size(params))
        return optax.chain(
            optax.clip_by_global_norm(settings["train.clip"]),
            descents[self.optimizer],
            optax.scale_by_schedule(lambda step: rate_share(step, settings["last_step"])),
            optax.partition(
                {"encoder": optax.scale(encoder_share), "others": optax.identity()},
                {name: "encoder" if name == "encoder" else "others" for name in params},
            ),
        )


def _is_matrix(weights: Array) -> bool:
    return weights.ndim > 1


def end_epoch(state: TrainState, improved: Array) -> TrainState:
    best = optax.tree.where(improved, state.params, state.best_params)
    return replace(state, best_params=best, tally=Tally.empty(state.params))


def checked_tally(state: TrainState) -> Tally:
    """It fails too if a weight is not finite: pooling can hide such a weight from the loss."""
    finite = jnp.stack([jnp.isfinite(weights).all() for weights in jax.tree.leaves(state.params)]).all()
    return replace(state.tally, failed=state.tally.failed | ~finite)
