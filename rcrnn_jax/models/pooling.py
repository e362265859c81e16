"""k-max pooling over packed posts, exact and without a sort."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rcrnn_jax.models.packed import Packed, unrolled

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


def _best_positions(
    maps: Array, starts: Array, sizes: Array, span: int, k: int
) -> Int[Array, "posts k filters"]:
    def insert(offset: Array, best: list[Pick]) -> list[Pick]:
        value = jnp.where((offset < sizes)[:, None], maps.at[starts + offset].get(mode="clip"), -jnp.inf)
        new = moving = (value, (starts + offset)[:, None])
        ranked = []
        for held in best:  # from the largest down: the new value takes its rank, and the rest move down one
            beaten = value > held[0]
            ranked.append(_either(beaten, moving, held))
            moving = _either(beaten, held, new)
        return ranked

    shape = (len(starts), maps.shape[1])
    empty = (jnp.full(shape, -jnp.inf, maps.dtype), jnp.full(shape, _NOWHERE))
    unroll = unrolled(span, 64) or 2  # on a CPU, more is slower both to compile and to run
    picks = [at for _, at in jax.lax.fori_loop(0, span, insert, [empty] * k, unroll=unroll)]
    for last in range(k - 1, 0, -1):  # back into word order
        for i in range(last):
            picks[i : i + 2] = jnp.minimum(picks[i], picks[i + 1]), jnp.maximum(picks[i], picks[i + 1])
    return jnp.stack(picks, 1)


def _forward(maps: Array, posts: Packed, k: int, extra: int) -> tuple[Array, tuple[Array, Array]]:
    picks = posts.by_bucket(
        lambda starts, lengths, words: _best_positions(maps, starts, lengths + extra, words + extra, k)
    )
    values = jnp.take_along_axis(maps[None], picks, 1, mode="clip")
    return jnp.where(picks == _NOWHERE, 0, values), (picks, posts.owners)


def _backward(k: int, _: int, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, None]:
    """Each position asks its post whether it was picked: a gather, where autodiff would scatter."""
    picks, owners = saved
    here = jnp.arange(len(owners))[:, None]
    shares = [jnp.where(picks[owners, i] == here, gradient[owners, i], 0) for i in range(k)]
    return sum(shares[1:], shares[0]), None


k_max.defvjp(_forward, _backward)
