"""Loops as single GPU kernels, in Pallas. XLA launches several kernels for each turn of a loop.

They hold no arithmetic of their own: callers hand them the step that the plain loop takes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

WIDEST_STATE = 128  # a kernel keeps the recurrent matrices in registers
_LANES = 16  # a program's sequences, and the least that a product on tensor cores takes
_COLUMNS = 128  # a program's filters
_UNROLL = 4  # positions whose loads are in flight together


def usable(dtype: Any) -> bool:
    """They are for bfloat16 training, on NVIDIA GPUs that have it. Nothing that is saved holds one."""
    return jnp.dtype(dtype) == jnp.bfloat16 and _has_ampere_or_later()


def _has_ampere_or_later() -> bool:
    capability = str(getattr(jax.local_devices()[0], "compute_capability", ""))
    return capability.replace(".", "").isdecimal() and float(capability) >= 8


def _interpreted() -> bool:
    return jax.local_devices()[0].platform == "cpu"


def _call(kernel: Callable[..., None], outputs: Any, grid: tuple[int, ...], warps: int) -> Any:
    """`kernel` is given the program's place in the grid, then all references. A CPU interprets it."""
    from jax.experimental import pallas  # slow to import
    from jax.experimental.pallas import triton

    def program(*references: Any) -> None:
        kernel(*map(pallas.program_id, range(len(grid))), *references)

    return pallas.pallas_call(
        program,
        outputs,
        grid=grid,
        compiler_params=triton.CompilerParams(num_warps=warps, num_stages=1),
        interpret=_interpreted(),
    )


def _load(reference: Any, index: tuple[Any, ...], mask: Array, other: float = 0) -> Array:
    from jax.experimental.pallas import triton

    return triton.load(reference.at[index], mask=mask, other=other)


def _store(reference: Any, index: tuple[Any, ...], mask: Array, values: Array) -> None:
    from jax.experimental.pallas import triton

    triton.store(reference.at[index], values.astype(reference.dtype), mask=mask)


def scan(
    step: Callable[..., tuple[Array, Sequence[Array]]],
    matrices: Sequence[Float[Array, "hidden hidden"]],
    inputs: Sequence[Float[Array, "steps lanes hidden"]],
    flags: Bool[Array, "steps lanes 1"],
    outputs: int,
    reverse: bool,
) -> list[Float[Array, "steps lanes hidden"]]:
    """Scans `step(products, carried, flag, *inputs) -> (carried, outputs)` from a zero state.

    `products` has a function for each matrix, which multiplies by it in bfloat16.
    """
    steps, lanes, hidden = inputs[0].shape
    width = max(16, 1 << (hidden - 1).bit_length())

    def kernel(block: Array, matrix_refs: Any, input_refs: Any, flag_ref: Any, *output_refs: Any) -> None:
        own, rows = block * _LANES + jnp.arange(_LANES)[:, None], jnp.arange(width)[:, None]
        columns = jnp.arange(width)[None]
        loaded = [_load(each, (rows, columns), (rows < hidden) & (columns < hidden)) for each in matrix_refs]
        products = [partial(_product, matrix.astype(jnp.bfloat16)) for matrix in loaded]
        inside = (own < lanes) & (columns < hidden)

        def turn(count: Array, carried: Array) -> Array:
            now = steps - 1 - count if reverse else count
            flag = _load(flag_ref, (now, own, 0 * own), own < lanes) != 0
            values = [_load(each, (now, own, columns), inside) for each in input_refs]
            carried, results = step(products, carried, flag, *values)
            for reference, result in zip(output_refs, results, strict=True):
                _store(reference, (now, own, columns), inside, result)
            return carried

        jax.lax.fori_loop(0, steps, turn, jnp.zeros((_LANES, width), jnp.float32))

    shapes = [jax.ShapeDtypeStruct(inputs[0].shape, jnp.float32)] * outputs
    call = _call(kernel, shapes, (-(-lanes // _LANES),), warps=max(1, width // 16))
    return call(list(matrices), list(inputs), flags.astype(jnp.int32))


def _product(matrix: Array, values: Array) -> Array:
    return jnp.dot(values.astype(matrix.dtype), matrix, precision="default", preferred_element_type="float32")


def reduce_posts(
    step: Callable[[Any, Array, Array], Any],
    begin: Callable[[tuple[int, ...]], Any],
    finish: Callable[[Any], Sequence[Sequence[Array]]],
    maps: Float[Array, "positions filters"],
    starts: Int[Array, " posts"],
    sizes: Int[Array, " posts"],
    outputs: Sequence[jax.ShapeDtypeStruct],
) -> list[Array]:
    """Folds `step(held, values, position)` over each post's own positions. Past its end, values are -inf.

    `finish` gives the rows of each of the `outputs`, which are [posts, rows, filters].
    """
    filters = maps.shape[1]

    def kernel(post: Array, block: Array, maps: Any, starts: Any, sizes: Any, *output_refs: Any) -> None:
        columns, start, size = block * _COLUMNS + jnp.arange(_COLUMNS), starts[post], sizes[post]

        def turn(count: Array, held: Any) -> Any:
            for offset in (count * _UNROLL + each for each in range(_UNROLL)):
                values = _load(
                    maps, (start + offset, columns), (columns < filters) & (offset < size), -jnp.inf
                )
                held = step(held, values.astype(jnp.float32), start + offset)
            return held

        held = jax.lax.fori_loop(0, jax.lax.div(size + _UNROLL - 1, _UNROLL), turn, begin((_COLUMNS,)))
        for reference, rows in zip(output_refs, finish(held), strict=True):
            for index, row in enumerate(rows):
                _store(reference, (post, index, columns), columns < filters, row)

    return _call(kernel, list(outputs), (len(starts), -(-filters // _COLUMNS)), warps=1)(maps, starts, sizes)


def spread_posts(
    value_at: Callable[..., Array],
    per_post: Sequence[Array],
    starts: Int[Array, " posts"],
    output: jax.ShapeDtypeStruct,
) -> Float[Array, "positions filters"]:
    """Gives each position `value_at(position, *rows)`, from its post's rows of the [posts, rows, filters]."""
    positions, filters = output.shape

    def kernel(post: Array, block: Array, per_post: Any, bounds: Any, result: Any) -> None:
        columns = block * _COLUMNS + jnp.arange(_COLUMNS)
        inside = columns < filters
        rows = [[_load(each, (post, i, columns), inside) for i in range(each.shape[1])] for each in per_post]

        def turn(position: Array, _: None) -> None:
            _store(result, (position, columns), inside, value_at(position, *rows))

        jax.lax.fori_loop(bounds[post], bounds[post + 1], turn, None)

    bounds = jnp.minimum(jnp.append(starts, positions), positions)
    return _call(kernel, output, (len(starts), -(-filters // _COLUMNS)), warps=1)(list(per_post), bounds)
