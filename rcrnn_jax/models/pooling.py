"""k-max pooling over packed posts, exact and without a sort."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rcrnn_jax.models import kernels
from rcrnn_jax.models.packed import Packed

_NOWHERE = 2**30
Pick = tuple[Array, Array]  # a value and its position


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def k_max(
    maps: Float[Array, "positions filters"], posts: Packed, k: int, extra: int
) -> Float[Array, "posts k filters"]:
    """Each filter's k largest values in a post, in word order: 4, 1, 9, 6 gives 4, 9, 6.

    A post owns its length plus `extra` positions. The earlier of equal values wins, and a post with
    fewer than k positions is filled up with zeros.
    """
    if k > 1:
        return _forward(maps, posts, k, extra)[0]
    # Only the gradient needs to know where a single value lies.
    return posts.by_bucket(
        lambda starts, lengths, words: _largest(maps, starts, lengths + extra, words + extra)
    )


def _largest(maps: Array, starts: Array, sizes: Array, span: int) -> Float[Array, "posts 1 filters"]:
    values = maps.at[starts[:, None] + jnp.minimum(jnp.arange(span), sizes[:, None] - 1)].get(mode="clip")
    return jnp.where(sizes[:, None, None] > 0, values.max(1, keepdims=True), 0)


def _either(condition: Array, one: Pick, other: Pick) -> Pick:
    return jnp.where(condition, one[0], other[0]), jnp.where(condition, one[1], other[1])


def _nothing(k: int, dtype: Any, shape: tuple[int, ...]) -> list[Pick]:
    return [(jnp.full(shape, -jnp.inf, dtype), jnp.full(shape, _NOWHERE, jnp.int32))] * k


def _insert(best: list[Pick], value: Array, position: Array) -> list[Pick]:
    """From the largest down: the new value takes its rank, and the rest move down one."""
    new = moving = (value, position)
    ranked = []
    for held in best:
        beaten = value > held[0]
        ranked.append(_either(beaten, moving, held))
        moving = _either(beaten, held, new)
    return ranked


def _in_word_order(picks: list[Pick]) -> tuple[list[Array], list[Array]]:
    """Their values, and their positions."""
    picks = list(picks)
    for last in range(len(picks) - 1, 0, -1):
        for i in range(last):
            earlier = picks[i][1] < picks[i + 1][1]
            picks[i : i + 2] = _either(earlier, *picks[i : i + 2]), _either(earlier, picks[i + 1], picks[i])
    return [value for value, _ in picks], [position for _, position in picks]


def _by_insertion(maps: Array, starts: Array, sizes: Array, span: int, k: int) -> list[Pick]:
    def turn(offset: Array, best: list[Pick]) -> list[Pick]:
        value = jnp.where((offset < sizes)[:, None], maps.at[starts + offset].get(mode="clip"), -jnp.inf)
        return _insert(best, value, (starts + offset)[:, None])

    empty = _nothing(k, maps.dtype, (len(starts), maps.shape[1]))
    return jax.lax.fori_loop(0, span, turn, empty, unroll=2)  # more is slower both to compile and to run


def _by_reductions(maps: Array, starts: Array, sizes: Array, span: int, k: int) -> list[Pick]:
    """For an accelerator, where a loop is slow to run and, written out, slow to compile."""
    offsets, picks = jnp.arange(span)[:, None], []
    values = maps.at[starts[:, None] + offsets.T].get(mode="clip")
    values = jnp.where(offsets < sizes[:, None, None], values, -jnp.inf)
    for rank in range(k):
        best = values.argmax(1)
        picks.append((values.max(1), jnp.where((rank < sizes)[:, None], starts[:, None] + best, _NOWHERE)))
        values = jnp.where(offsets == best[:, None], -jnp.inf, values)
    return picks


def _forward(maps: Array, posts: Packed, k: int, extra: int) -> tuple[Array, tuple[Array, Packed]]:
    def positions(starts: Array, lengths: Array, words: int) -> Int[Array, "posts k filters"]:
        find = _by_insertion if jax.default_backend() == "cpu" else _by_reductions
        return jnp.stack(_in_word_order(find(maps, starts, lengths + extra, words + extra, k))[1], 1)

    if kernels.usable(maps.dtype):
        shape, begin = (len(posts.lengths), k, maps.shape[1]), partial(_nothing, k, jnp.float32)
        outputs = [jax.ShapeDtypeStruct(shape, dtype) for dtype in (maps.dtype, jnp.int32)]
        spans = posts.starts, posts.lengths + extra
        values, picks = kernels.reduce_posts(_insert, begin, _in_word_order, maps, *spans, outputs)
    else:
        picks = posts.by_bucket(positions)
        values = jnp.take_along_axis(maps[None], picks, 1, mode="clip")
    return jnp.where(picks == _NOWHERE, 0, values), (picks, posts)


def _share(position: Array, picks: Sequence[Array], gradients: Sequence[Array]) -> Array:
    shares = [jnp.where(pick == position, each, 0) for pick, each in zip(picks, gradients, strict=True)]
    return sum(shares[1:], shares[0])


def _backward(k: int, _: int, saved: tuple[Array, Packed], gradient: Array) -> tuple[Array, None]:
    """Each position asks its post whether it was picked: a gather, where autodiff would scatter."""
    picks, posts = saved
    positions, owners = len(posts.tokens), posts.owners
    if kernels.usable(gradient.dtype):
        output = jax.ShapeDtypeStruct((positions, gradient.shape[2]), gradient.dtype)
        return kernels.spread_posts(_share, (picks, gradient), posts.starts, output), None
    of_owner = ([each[owners, i] for i in range(k)] for each in (picks, gradient))
    return _share(jnp.arange(positions)[:, None], *of_owner), None


k_max.defvjp(_forward, _backward)
