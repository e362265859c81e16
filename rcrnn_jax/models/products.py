"""What makes a CPU fast: wide vectors, and matrix products of narrow operands that are summed in float32."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array


def compiled(function: Callable[..., Any], donate: bool = False, **options: Any) -> Callable[..., Any]:
    """`jax.jit`, free to use AVX-512 where the CPU has it. `donate` gives up the first argument's memory."""
    wide = {"xla_cpu_prefer_vector_width": 512} if jax.default_backend() == "cpu" else None
    return jax.jit(function, donate_argnums=(0,) if donate else (), compiler_options=wide, **options)


def dense(features: int, dtype: Any, **options: Any) -> nn.Dense:
    """A layer that multiplies in `dtype`. On a CPU its result is float32, in which other work is faster."""
    if jax.default_backend() != "cpu" or jnp.dtype(dtype) == jnp.float32:
        return nn.Dense(features, dtype=dtype, **options)
    return nn.Dense(features, dot_general=partial(_product_of_rows, dtype), **options)


def multiply(dtype: Any, x: Array, kernel: Array) -> Array:
    """The same for a kernel that is at hand."""
    if jax.default_backend() != "cpu" or jnp.dtype(dtype) == jnp.float32:
        return x.astype(dtype) @ kernel.astype(dtype)
    return product(dtype, x, kernel)


def _product_of_rows(dtype: Any, x: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    return product(dtype, x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], -1)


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
