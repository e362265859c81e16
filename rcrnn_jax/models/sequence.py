"""Sequence models: from the vectors of a timeline's posts to class scores.

A sequence model is one or two readers whose scores add up. So the bidirectional GRU, whose output
layer is linear in its two states, can be scored one direction at a time in bounded memory.
"""

from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from rcrnn_jax.models.gru import Cell, new_gru_cell


class Reader(nn.Module):
    """With `hidden` units, a feed-forward layer; without, a linear map from a post's vector to its scores."""

    outputs: int
    hidden: int = 0
    output_bias: bool = True
    backward: bool = False
    dtype: Any = jnp.float32

    def setup(self) -> None:
        self.inputs = nn.Dense(self.hidden, dtype=self.dtype) if self.hidden else None
        self.output = nn.Dense(self.outputs, self.output_bias)

    @property
    def cell(self) -> Cell | None:
        """How the state moves from post to post; None when posts are read alone."""
        return None

    def prepare(self, vectors: Float[Array, "posts size"]) -> Float[Array, "posts inputs"]:
        """The work that needs no order: the cell's inputs or, without a cell, the states themselves."""
        return jnp.tanh(self.inputs(vectors).astype(jnp.float32)) if self.inputs else vectors

    def scores(self, states: Float[Array, "posts state"]) -> Float[Array, "posts outputs"]:
        return self.output(states)


class GRUReader(Reader):
    def setup(self) -> None:
        self.inputs = nn.Dense(3 * self.hidden, use_bias=False, dtype=self.dtype)
        self.gru = new_gru_cell(self, "recurrent", self.hidden)
        self.output = nn.Dense(self.outputs, self.output_bias)

    @property
    def cell(self) -> Cell:
        return self.gru

    def prepare(self, vectors: Array) -> Array:
        assert self.inputs is not None
        return self.inputs(vectors)


def build_readers(name: str, hidden: int, outputs: int, output_bias: bool, dtype: Any) -> tuple[Reader, ...]:
    if name in ("linear", "feed_forward"):
        return (Reader(outputs, hidden if name == "feed_forward" else 0, output_bias, dtype=dtype),)
    forward = GRUReader(outputs, hidden, output_bias, dtype=dtype)
    return (forward, GRUReader(outputs, hidden, False, True, dtype)) if name == "bigru" else (forward,)
