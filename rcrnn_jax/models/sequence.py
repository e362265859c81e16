"""Sequence models: from the vectors of a timeline's posts to class scores.

A sequence model is one or two readers whose scores add up. So the bidirectional GRU, whose output
layer is linear in its two states, can be scored one direction at a time in bounded memory.
"""

from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float
from ml_collections import ConfigDict

from rcrnn_jax.models.gru import GRU
from rcrnn_jax.models.products import dense

# The GRU's inputs if there is one, and the part of the scores that does not pass through it.
Prepared = tuple[Any, Float[Array, "posts outputs"]]


class Reader(nn.Module):
    """`hidden` units, recurrent or not, under an output layer. With none, the output layer alone."""

    outputs: int
    hidden: int = 0
    recurrent: bool = False
    backward: bool = False
    output_bias: bool = True
    dtype: Any = jnp.float32
    direct: bool = False  # a post's vector also feeds its scores, past the hidden units

    def setup(self) -> None:
        if self.recurrent:
            self.inputs = dense(3 * self.hidden, self.dtype, use_bias=False)
            self.gru = GRU(self.hidden, self.backward)
        elif self.hidden:
            self.inputs = dense(self.hidden, self.dtype)
        self.output = nn.Dense(self.outputs, self.output_bias)
        if self.direct:
            self.shortcut = nn.Dense(self.outputs, use_bias=False)

    def __call__(
        self, vectors: Float[Array, "posts size"], starts: Bool[Array, "rows slots"]
    ) -> Float[Array, "posts outputs"]:
        inputs, scores = self.prepare(vectors)
        if not self.recurrent:
            return scores
        states = self.gru(inputs.reshape(*starts.shape, -1), starts)
        return scores + self.output(states.reshape(len(vectors), -1))

    def prepare(self, vectors: Float[Array, "posts size"]) -> Prepared:
        """All the work that needs no order."""
        inputs, scores = self.blank(len(vectors))
        if self.recurrent:
            inputs = self.inputs(vectors)
        else:
            scores = self.output(jnp.tanh(self.inputs(vectors).astype("f4")) if self.hidden else vectors)
        return inputs, scores + self.shortcut(vectors) if self.direct else scores

    @nn.nowrap
    def blank(self, posts: int) -> Prepared:
        return jnp.zeros((posts, 3 * self.hidden)) if self.recurrent else None, jnp.zeros(
            (posts, self.outputs)
        )


def build_readers(settings: ConfigDict, outputs: int, output_bias: bool, dtype: Any) -> tuple[Reader, ...]:
    """`settings` is config.sequence."""
    hidden, recurrent = 0 if settings.name == "linear" else settings.hidden, settings.name in ("gru", "bigru")
    first = Reader(outputs, hidden, recurrent, False, output_bias, dtype, settings.direct and hidden > 0)
    second = first.clone(backward=True, output_bias=False, direct=False)
    return (first, second) if settings.name == "bigru" else (first,)
