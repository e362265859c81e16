"""The whole network: word table, tweet encoder, sequence model."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int
from ml_collections import ConfigDict

from rcrnn_jax.data.labels import Classes
from rcrnn_jax.models import custom
from rcrnn_jax.models.autoencoder import Autoencoder
from rcrnn_jax.models.belief import Belief
from rcrnn_jax.models.encoders import CNN, Average, Encoder, GRUAttention
from rcrnn_jax.models.packed import Features, Packed, rows
from rcrnn_jax.models.sequence import Reader, build_readers

Table = Float[Array, "vocabulary dim"] | None  # frozen word vectors; None when the network trains its own


@struct.dataclass
class Batch:
    """Timelines packed into rows of post slots. The slots, row by row, are the posts of `posts`."""

    words: Int[Array, " tokens"] | None  # each token's word id, 0 first. None: the tokens are word ids.
    posts: Packed
    starts: Bool[Array, "rows slots"]  # the first post of a timeline, or an empty slot
    labels: Int[Array, "rows slots"]
    taught: Float[Array, "rows slots classes"] | None = None  # distributions to learn, in place of the labels


class Network(nn.Module):
    encoder: Encoder
    readers: tuple[Reader, ...]
    table_shape: tuple[int, int] | None = None  # of a table that it trains

    def setup(self) -> None:
        if self.table_shape:
            self.table = self.param("table", nn.initializers.normal(0.1), self.table_shape)

    def __call__(
        self, table: Table, batch: Batch, dropout: ArrayLike | None = None
    ) -> Float[Array, "posts outputs"]:
        """A training batch's scores. Tagging calls the stages below one by one."""
        words, posts = batch.words, batch.posts
        if words is None:
            words, posts = posts.tokens, replace(posts, direct=True)
        vectors = self._drop(self.encode(self.word_features(table, words), posts), dropout)
        scores = [reader(vectors, batch.starts) for reader in self.readers]
        return sum(scores[1:], scores[0])

    def word_features(self, table: Table, words: Int[Array, " tokens"]) -> Features:
        vectors = (
            jnp.where(words[:, None] > 0, rows(self.table, words), 0) if table is None else rows(table, words)
        )
        return self.encoder.per_word(vectors)

    def encode(self, features: Features, posts: Packed) -> Float[Array, "posts size"]:
        return self.encoder.per_post(features, posts)

    def _drop(self, values: Array, rate: ArrayLike | None) -> Array:
        """Dropout whose rate may be traced, so that runs with different rates can share a program."""
        if rate is None:
            return values
        kept = jax.random.uniform(self.make_rng("dropout"), values.shape) >= rate
        return jnp.where(kept, values / (1 - rate), 0)


def build_encoder(settings: ConfigDict, dtype: Any, classes: int = 2) -> Encoder:
    """`settings` is config.encoder."""
    match settings.name:
        case "average":
            return Average(dtype)
        case "cnn":
            return CNN(dtype, settings.filters, settings.widths, settings.pool)
        case "gru_attention":
            return GRUAttention(dtype, settings.hidden)
        case "autoencoder":
            return Autoencoder(dtype, classes, settings.reconstruction)
        case "belief":
            return Belief(dtype, settings.layers)
        case name:
            return custom.Custom(dtype, custom.find_class(name), settings.options)


def build_network(
    config: ConfigDict, classes: Classes, words: int, dtype: Any = jnp.float32, encoder: Encoder | None = None
) -> Network:
    """Under the ranking loss the none class has no output, and the output layer no bias."""
    ranks = config.loss.name == "ranking"
    outputs = len(classes.names) - (ranks and classes.has_none)
    return Network(
        encoder or build_encoder(config.encoder, dtype, len(classes.names)),
        build_readers(config.sequence, outputs, not ranks, dtype),
        (words, config.vectors.dim) if config.vectors.source == "random" else None,
    )
