"""Sequence models: from the vectors of a timeline's posts to a state a post."""

from typing import ClassVar

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array

from rcrnn_jax.models.gru import GRU
from rcrnn_jax.models.parts import Recurrent, Rows, SequenceModel
from rcrnn_jax.models.products import dense


class Linear(SequenceModel):
    """No hidden layer: the output layer reads the post's vector."""

    reads_context: ClassVar[bool] = False
    has_weights: ClassVar[bool] = False

    def __call__(self, vectors: Array, mask: Array) -> Array:
        return vectors


class FeedForward(SequenceModel):
    hidden: int = 100

    reads_context: ClassVar[bool] = False

    @nn.compact
    def __call__(self, vectors: Array, mask: Array) -> Array:
        return jnp.tanh(dense(self.hidden, self.dtype, name="inputs_0")(vectors).astype(jnp.float32))


class TimelineGRU(Recurrent):
    """The paper's GRU over a user's posts."""

    def setup(self) -> None:
        self.inputs = [dense(3 * self.hidden, self.dtype, use_bias=False) for _ in self.directions]
        self.grus = [GRU(self.hidden, direction == "backward", self.dtype) for direction in self.directions]

    def project(self, vectors: Array) -> list[Array]:
        return [inputs(vectors) for inputs in self.inputs]

    def step(self, direction: int, state: Array, projected: Array) -> Array:
        return self.grus[direction].step(state, projected)

    def packed(self, vectors: Array, rows: Rows) -> Array:
        states = [gru(x, rows.starts) for gru, x in zip(self.grus, self.project(vectors), strict=True)]
        return jnp.concatenate(states, -1)


class BidirectionalGRU(TimelineGRU):
    directions: ClassVar[tuple[str, ...]] = ("forward", "backward")


SEQUENCE_MODELS: dict[str, type[SequenceModel]] = {
    "linear": Linear,
    "feed_forward": FeedForward,
    "gru": TimelineGRU,
    "bigru": BidirectionalGRU,
}
