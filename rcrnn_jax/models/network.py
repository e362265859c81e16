"""The whole network: word table, encoder, sequence model, output layer."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from rcrnn_jax.models.encoders import CNN
from rcrnn_jax.models.packed import Packed, WordFeatures, rows
from rcrnn_jax.models.parts import Rows
from rcrnn_jax.models.sequence import TimelineGRU

Embeddings = Float[Array, "vocabulary dim"] | None  # frozen word vectors; None if the network trains its own
Inputs = Float[Array, "*posts inputs"] | None  # what it reads of a post beside the text
Options = Mapping[str, Mapping[str, Any]]  # by part: the options whose values differ from run to run


@struct.dataclass
class Batch:
    """Timelines packed into rows of post slots. The slots, row by row, are the posts of `posts`."""

    words: Int[Array, " tokens"] | None  # each token's word id, 0 first. None: the tokens are word ids.
    posts: Packed
    rows: Rows
    labels: Int[Array, "rows slots"]
    soft_targets: Float[Array, "rows slots classes"] | None = None  # to learn in place of the labels
    inputs: Inputs = None


class Network(nn.Module):
    """Call it on padded arrays. Training and tagging run the same stages on packed posts."""

    outputs: int
    encoder: Any = CNN()
    sequence: Any = TimelineGRU()
    output_bias: bool = True
    direct: bool = False  # a post's vector also feeds its scores, past the sequence model
    table_shape: tuple[int, int] | None = None  # of a word table that it trains
    exact: bool = False  # training and scoring keep float32 products in float32, which accelerators do not
    fingerprint: str = ""  # of users' code in its parts, so that an edit never finds an old compiled program

    def setup(self) -> None:
        if self.table_shape:
            self.table = self.param("table", nn.initializers.normal(0.1), self.table_shape)
        self.output = nn.Dense(self.outputs, self.output_bias)
        if self.direct:
            self.shortcut = nn.Dense(self.outputs, use_bias=False)

    def __call__(
        self,
        words: Int[Array, "timelines posts words"] | Float[Array, "timelines posts words dim"],
        mask: Bool[Array, "timelines posts words"],
        inputs: Inputs = None,
        post_mask: Bool[Array, "timelines posts"] | None = None,
    ) -> Float[Array, "timelines posts outputs"]:
        """`words` are ids if it has a table, and vectors if not. A timeline is padded at its end.

        Without a `post_mask`, a timeline ends with its last post that has a word.
        """
        if mask.ndim != 3 or words.shape[: 3 if self.table_shape is None else None] != mask.shape:
            raise ValueError(f"Words {words.shape} and mask {mask.shape} must be [timelines, posts, words].")
        words = self.table[words] if self.table_shape else words
        flat = mask.reshape(-1, mask.shape[2])
        vectors = self.encoder(words.reshape(*flat.shape, -1), flat).reshape(*mask.shape[:2], -1)
        if post_mask is None:
            post_mask = jnp.flip(jnp.flip(mask.any(2), 1).cumsum(1), 1) > 0
        return self.read(with_inputs(vectors, inputs), post_mask)

    def read(
        self, vectors: Float[Array, "timelines posts size"], mask: Bool[Array, "timelines posts"]
    ) -> Array:
        return self.classify(self.sequence(vectors, mask), self.direct_scores(vectors))

    def packed(self, table: Embeddings, batch: Batch, dropout: ArrayLike | None = None) -> Array:
        """A training batch's scores, [posts, outputs]."""
        if batch.words is None:
            posts = replace(batch.posts, direct=True)
            vectors = self.encoder.per_position(self._word_vectors(table, posts.tokens), posts)
        else:
            vectors = self.encode(self.word_features(table, batch.words), batch.posts)
        vectors = self._drop(vectors, dropout)
        vectors = with_inputs(vectors, batch.inputs)
        states = self.sequence.packed(vectors.reshape(*batch.labels.shape, -1), batch.rows)
        return self.classify(states.reshape(len(vectors), -1), self.direct_scores(vectors))

    def word_features(self, table: Embeddings, words: Int[Array, " tokens"]) -> WordFeatures:
        return self.encoder.per_word(self._word_vectors(table, words))

    def _word_vectors(self, table: Embeddings, words: Int[Array, " tokens"]) -> Float[Array, "tokens dim"]:
        if table is None:
            return jnp.where(words[:, None] > 0, rows(self.table, words), 0)
        return rows(table, words)

    def encode(self, features: WordFeatures, posts: Packed) -> Float[Array, "posts size"]:
        return self.encoder.per_post(features, posts)

    def direct_scores(self, vectors: Float[Array, "*posts size"]) -> Float[Array, "*posts outputs"]:
        return self.shortcut(vectors) if self.direct else jnp.zeros((*vectors.shape[:-1], self.outputs))

    def classify(self, states: Float[Array, "*posts state"], direct_scores: Array) -> Array:
        return self.output(states) + direct_scores

    @nn.nowrap
    def precision(self) -> AbstractContextManager[Any]:
        """What its programs are traced under."""
        return jax.default_matmul_precision("highest") if self.exact else nullcontext()

    @nn.nowrap
    def with_options(self, options: Options) -> "Network":
        parts = (name for name in ("encoder", "sequence") if options.get(name))
        return self.clone(**{name: getattr(self, name).with_options(options[name]) for name in parts})

    def _drop(self, values: Array, rate: ArrayLike | None) -> Array:
        """Dropout whose rate may be traced, so that runs with different rates can share a program."""
        if rate is None:
            return values
        kept = jax.random.uniform(self.make_rng("dropout"), values.shape) >= rate
        return jnp.where(kept, values / (1 - rate), 0)


class RCRNN(Network):
    """The paper's network, for the ranking loss. `outputs` counts the classes other than none."""

    output_bias: bool = False


def with_inputs(vectors: Float[Array, "*posts size"], inputs: Inputs) -> Array:
    if inputs is None:
        return vectors
    return jnp.concatenate([vectors, inputs.reshape(*vectors.shape[:-1], -1).astype(vectors.dtype)], -1)
