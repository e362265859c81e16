"""The GRU of Cho et al. 2014, over lanes of packed sequences.

    r, z = sigmoid(x + h U);   c = tanh(x + (r h) U);   h' = z h + (1 - z) c

x is the input, already projected to three parts and with their bias. The reset gate acts before the
recurrent matrix, where Flax's and cuDNN's cells apply it after.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from rcrnn_jax.models import kernels
from rcrnn_jax.models.packed import unrolled

Matrices = tuple[Float[Array, "hidden 2*hidden"], Float[Array, "hidden hidden"]]  # for the gates, for c
Products = Sequence[Callable[[Array], Array]]  # by the recurrent matrices of r, z and c
_UNROLLED_STEPS = 16  # more take long to compile


class GRU(nn.Module):
    """The recurrent weights. Callers project the inputs beforehand, in one product for all steps."""

    hidden: int
    backward: bool = False
    dtype: Any = jnp.float32  # in bfloat16 a GPU takes all steps in one kernel; the state stays float32

    def setup(self) -> None:
        init, size = nn.initializers.lecun_normal(), self.hidden
        self.matrices = (
            self.param("gates", init, (size, 2 * size)),
            self.param("candidate", init, (size, size)),
        )
        self.bias = self.param("bias", nn.initializers.zeros, (3 * size,))

    def step(self, state: Float[Array, "lanes hidden"], inputs: Float[Array, "lanes 3*hidden"]) -> Array:
        return _step(_products(self.matrices), state, False, *jnp.split(inputs + self.bias, 3, -1))[0]

    def __call__(
        self, inputs: Float[Array, "lanes steps 3*hidden"], starts: Bool[Array, "lanes steps"]
    ) -> Float[Array, "lanes steps hidden"]:
        """Every state. `starts` marks the first step of each sequence in a lane, and all padding."""
        resets = jnp.roll(starts, -1, 1) if self.backward else starts
        inputs = inputs.swapaxes(0, 1).astype(jnp.float32) + self.bias
        fused = self.hidden <= kernels.WIDEST_STATE and kernels.usable(self.dtype)
        return _scan(self.backward, fused, self.matrices, inputs, resets.T[..., None]).swapaxes(0, 1)


def _squares(matrices: Matrices) -> list[Array]:
    return [*jnp.split(matrices[0], 2, 1), matrices[1]]


def _products(matrices: Matrices) -> Products:
    """XLA finds that the two gates share one product."""
    size = len(matrices[1])
    return (
        lambda h: (h @ matrices[0])[..., :size],
        lambda h: (h @ matrices[0])[..., size:],
        lambda h: h @ matrices[1],
    )


def _gates(
    products: Products, state: Array, x_r: Array, x_z: Array, x_c: Array
) -> tuple[Array, Array, Array]:
    reset = jax.nn.sigmoid(x_r + products[0](state))
    update = jax.nn.sigmoid(x_z + products[1](state))
    return reset, update, jnp.tanh(x_c + products[2](reset * state))


def _step(products: Products, state: Array, starts: Any, *inputs: Array) -> tuple[Array, list[Array]]:
    state = jnp.where(starts, 0, state)
    _, update, candidate = _gates(products, state, *inputs)
    state = update * state + (1 - update) * candidate
    return state, [state]


def _step_back(transposed: Products, carried: Array, starts: Array, *now: Array) -> tuple[Array, list[Array]]:
    """From a state's gradient to that of the state before it, and those of the three inputs."""
    own, h, r, z, c = now
    total = carried + own
    d_c = total * (1 - z) * (1 - c * c)
    d_rh = transposed[2](d_c)
    d_r, d_z = d_rh * h * r * (1 - r), total * (h - c) * z * (1 - z)
    earlier = total * z + d_rh * r + transposed[0](d_r) + transposed[1](d_z)
    return jnp.where(starts, 0, earlier), [d_r, d_z, d_c]


def _loop(step: Callable[..., Any], inputs: Sequence[Array], resets: Array, reverse: bool) -> list[Array]:
    return jax.lax.scan(
        lambda carried, now: step(carried, *now),
        jnp.zeros_like(inputs[0][0]),
        (resets, *inputs),
        reverse=reverse,
        unroll=unrolled(len(resets), _UNROLLED_STEPS),
    )[1]


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _scan(backward: bool, fused: bool, matrices: Matrices, inputs: Array, resets: Array) -> Array:
    parts = jnp.split(inputs, 3, -1)
    if fused:
        return kernels.scan(_step, _squares(matrices), parts, resets, 1, backward)[0]
    return _loop(partial(_step, _products(matrices)), parts, resets, backward)[0]


def _scan_forward(backward: bool, fused: bool, *arguments: Any) -> tuple[Array, tuple]:
    states = _scan(backward, fused, *arguments)
    return states, (*arguments, states)


def _scan_backward(
    backward: bool, fused: bool, saved: tuple, gradients: Array
) -> tuple[Matrices, Array, None]:
    """Only the state's gradient needs the loop. Autodiff would add up the weights' inside it as well."""
    matrices, inputs, resets, states = saved
    before = jnp.where(resets, 0, jnp.roll(states, -1 if backward else 1, 0))
    r, z, c = _gates(_products(matrices), before, *jnp.split(inputs, 3, -1))
    transposed, now = [square.T for square in _squares(matrices)], (gradients, before, r, z, c)
    if fused:
        d_r, d_z, d_c = kernels.scan(_step_back, transposed, now, resets, 3, not backward)
    else:
        products = [partial(lambda matrix, values: values @ matrix, each) for each in transposed]
        d_r, d_z, d_c = _loop(partial(_step_back, products), now, resets, not backward)
    d_matrices = (
        jnp.einsum("slh,slg->hg", before, jnp.concatenate([d_r, d_z], -1)),
        jnp.einsum("slh,slg->hg", r * before, d_c),
    )
    return d_matrices, jnp.concatenate([d_r, d_z, d_c], -1), None


_scan.defvjp(_scan_forward, _scan_backward)
