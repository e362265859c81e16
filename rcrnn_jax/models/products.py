"""Matrix products of narrow operands, summed in float32, whose gradients are as fast on a CPU."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array


def dense(features: int, dtype: Any, **options: Any) -> nn.Dense:
    """A layer that multiplies in `dtype`. On a CPU its result is float32, in which other work is faster."""
    if jax.default_backend() != "cpu" or jnp.dtype(dtype) == jnp.float32:
        return nn.Dense(features, dtype=dtype, **options)
    return nn.Dense(features, dot_general=lambda x, kernel, *_, **__: product(dtype, x, kernel), **options)


def _multiply(dtype: Any, left: Array, right: Array) -> Array:
    return jnp.dot(left.astype(dtype), right.astype(dtype), preferred_element_type=jnp.float32)


def _transposed(matrix: Array) -> Array:
    """On a CPU, by way of three axes. XLA merges a plain transpose into the product, which is then slow."""
    if jax.default_backend() != "cpu" or matrix.dtype != jnp.bfloat16:
        return matrix.T
    height, width = matrix.shape
    return matrix.reshape(height, -1, math.gcd(width, 32)).transpose(1, 2, 0).reshape(width, height)


product = jax.custom_vjp(_multiply, nondiff_argnums=(0,))
product.defvjp(
    lambda dtype, x, kernel: (_multiply(dtype, x, kernel), (x.astype(dtype), kernel.astype(dtype))),
    lambda dtype, saved, g: (
        _multiply(dtype, g, _transposed(saved[1])),
        _multiply(dtype, _transposed(saved[0]), g),
    ),
)
