"""Cho's GRU, and a scan that runs any cell along lanes of packed sequences."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float

Cell = Callable[[Array, Array], Array]  # (state, inputs) -> state


def gru_cell(recurrent: Float[Array, "hidden 3*hidden"], bias: Float[Array, " 3*hidden"]) -> Cell:
    """The cell of Cho et al. 2014, for inputs that are already projected to (r, z, candidate).

        r, z = sigmoid(x + h U + b);   h' = z h + (1 - z) tanh(x + (r h) U + b)

    The reset gate acts before the recurrent matrix; Flax's and cuDNN's cells apply it after.
    """
    cut = 2 * len(recurrent)
    gate_matrix, candidate_matrix = recurrent[:, :cut], recurrent[:, cut:]

    def cell(state: Array, inputs: Array) -> Array:
        inputs = inputs.astype(jnp.float32) + bias
        reset, update = jnp.split(jax.nn.sigmoid(inputs[..., :cut] + state @ gate_matrix), 2, -1)
        candidate = jnp.tanh(inputs[..., cut:] + (reset * state) @ candidate_matrix)
        return update * state + (1 - update) * candidate

    return cell


def new_gru_cell(module: nn.Module, name: str, hidden: int) -> Cell:
    """A cell whose weights belong to `module`."""
    recurrent = module.param(f"{name}_kernel", nn.initializers.lecun_normal(), (hidden, 3 * hidden))
    return gru_cell(recurrent, module.param(f"{name}_bias", nn.initializers.zeros, (3 * hidden,)))


def scan_lanes(
    cell: Cell,
    size: int,
    inputs: Float[Array, "lanes steps dim"],
    starts: Bool[Array, "lanes steps"],
    backward: bool = False,
    unroll: bool = False,
) -> Float[Array, "lanes steps size"]:
    """The state at each step. `starts` marks the first step of each sequence in a lane, and all padding."""
    resets = jnp.roll(starts, -1, 1) if backward else starts

    def step(state: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        state = cell(jnp.where(now[1][:, None], 0, state), now[0])
        return state, state

    steps = (inputs.swapaxes(0, 1), resets.T)
    _, states = jax.lax.scan(step, jnp.zeros((len(inputs), size)), steps, reverse=backward, unroll=unroll)
    return states.swapaxes(0, 1)
