"""Sequence models: from the vectors of a timeline's posts to class scores.

A sequence model is one or two readers whose scores add up. So the bidirectional GRU, whose output
layer is linear in its two states, can be scored one direction at a time in bounded memory.
"""

from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from rcrnn_jax.models.gru import GRU


class Reader(nn.Module):
    """`hidden` units, recurrent or not, under an output layer. With none, the output layer alone."""

    outputs: int
    hidden: int = 0
    recurrent: bool = False
    backward: bool = False
    output_bias: bool = True
    dtype: Any = jnp.float32

    def setup(self) -> None:
        if self.recurrent:
            self.inputs = nn.Dense(3 * self.hidden, use_bias=False, dtype=self.dtype)
            self.gru = GRU(self.hidden, self.backward)
        elif self.hidden:
            self.inputs = nn.Dense(self.hidden, dtype=self.dtype)
        self.output = nn.Dense(self.outputs, self.output_bias)

    def __call__(
        self, vectors: Float[Array, "posts size"], starts: Bool[Array, "rows slots"]
    ) -> Float[Array, "posts outputs"]:
        prepared = self.prepare(vectors)
        if not self.recurrent:
            return prepared
        states = self.gru(prepared.reshape(*starts.shape, -1), starts)
        return self.output(states.reshape(len(vectors), -1))

    def prepare(self, vectors: Float[Array, "posts size"]) -> Float[Array, "posts width"]:
        """All the work that needs no order: the GRU's inputs or, without a GRU, the scores."""
        if self.recurrent:
            return self.inputs(vectors)
        return self.output(jnp.tanh(self.inputs(vectors).astype(jnp.float32)) if self.hidden else vectors)

    @property
    def width(self) -> int:
        return 3 * self.hidden if self.recurrent else self.outputs


def build_readers(name: str, hidden: int, outputs: int, output_bias: bool, dtype: Any) -> tuple[Reader, ...]:
    recurrent = name in ("gru", "bigru")
    first = Reader(
        outputs, 0 if name == "linear" else hidden, recurrent, output_bias=output_bias, dtype=dtype
    )
    return (first, first.clone(backward=True, output_bias=False)) if name == "bigru" else (first,)
