"""The GRU of Cho et al. 2014, over lanes of packed sequences.

    r, z = sigmoid(x + h U);   c = tanh(x + (r h) U);   h' = z h + (1 - z) c

x is the input, already projected to three parts and with their bias. The reset gate acts before the
recurrent matrix, where Flax's and cuDNN's cells apply it after.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from rcrnn_jax.models.packed import unrolled

Matrices = tuple[Float[Array, "hidden 2*hidden"], Float[Array, "hidden hidden"]]  # for the gates, for c
_UNROLLED_STEPS = 16  # more take long to compile


class GRU(nn.Module):
    """The recurrent weights. Callers project the inputs beforehand, in one product for all steps."""

    hidden: int
    backward: bool = False

    def setup(self) -> None:
        init, size = nn.initializers.lecun_normal(), self.hidden
        self.matrices = (
            self.param("gates", init, (size, 2 * size)),
            self.param("candidate", init, (size, size)),
        )
        self.bias = self.param("bias", nn.initializers.zeros, (3 * size,))

    def step(self, state: Float[Array, "lanes hidden"], inputs: Float[Array, "lanes 3*hidden"]) -> Array:
        return _step(self.matrices, state, inputs + self.bias)

    def __call__(
        self, inputs: Float[Array, "lanes steps 3*hidden"], starts: Bool[Array, "lanes steps"]
    ) -> Float[Array, "lanes steps hidden"]:
        """Every state. `starts` marks the first step of each sequence in a lane, and all padding."""
        resets = jnp.roll(starts, -1, 1) if self.backward else starts
        inputs = inputs.swapaxes(0, 1).astype(jnp.float32) + self.bias
        return _scan(self.backward, self.matrices, inputs, resets.T[..., None]).swapaxes(0, 1)


def _gates(matrices: Matrices, state: Array, inputs: Array) -> tuple[Array, Array, Array]:
    cut = 2 * state.shape[-1]
    reset, update = jnp.split(jax.nn.sigmoid(inputs[..., :cut] + state @ matrices[0]), 2, -1)
    return reset, update, jnp.tanh(inputs[..., cut:] + (reset * state) @ matrices[1])


def _step(matrices: Matrices, state: Array, inputs: Array) -> Array:
    _, update, candidate = _gates(matrices, state, inputs)
    return update * state + (1 - update) * candidate


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _scan(backward: bool, matrices: Matrices, inputs: Array, resets: Array) -> Array:
    def step(state: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        state = _step(matrices, jnp.where(now[1], 0, state), now[0])
        return state, state

    start = jnp.zeros((inputs.shape[1], len(matrices[1])), inputs.dtype)
    return jax.lax.scan(
        step, start, (inputs, resets), reverse=backward, unroll=unrolled(len(inputs), _UNROLLED_STEPS)
    )[1]


def _scan_forward(backward: bool, *arguments: Array) -> tuple[Array, tuple]:
    states = _scan(backward, *arguments)
    return states, (*arguments, states)


def _scan_backward(backward: bool, saved: tuple, state_gradients: Array) -> tuple[Matrices, Array, None]:
    """Only the state's gradient needs the loop. Autodiff would add up the weights' inside it as well."""
    matrices, inputs, resets, states = saved
    before = jnp.where(resets, 0, jnp.roll(states, -1 if backward else 1, 0))
    r, z, c = _gates(matrices, before, inputs)
    to_gates, to_candidate = matrices[0].T, matrices[1].T

    def step(carried: Array, now: Any) -> tuple[Array, Any]:
        own, h, r, z, c, reset = now
        total = carried + own
        d_candidate = total * (1 - z) * (1 - c * c)
        d_rh = d_candidate @ to_candidate
        d_gates = jnp.concatenate([d_rh * h * r * (1 - r), total * (h - c) * z * (1 - z)], -1)
        return jnp.where(reset, 0, total * z + d_rh * r + d_gates @ to_gates), (d_gates, d_candidate)

    steps = (state_gradients, before, r, z, c, resets)
    _, (d_gates, d_candidate) = jax.lax.scan(
        step,
        jnp.zeros_like(states[0]),
        steps,
        reverse=not backward,
        unroll=unrolled(len(inputs), _UNROLLED_STEPS),
    )
    d_matrices = (
        jnp.einsum("slh,slg->hg", before, d_gates),
        jnp.einsum("slh,slg->hg", r * before, d_candidate),
    )
    return d_matrices, jnp.concatenate([d_gates, d_candidate], -1), None


_scan.defvjp(_scan_forward, _scan_backward)
