"""Posts into the arrays of `Packed`."""

from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np

from rcrnn_jax.data.posts import ranges
from rcrnn_jax.models.packed import Packed

EMPTY = -1  # in place of a post's or a row's index


def lay_out(posts: Any, index: np.ndarray, positions: int, gap: int) -> tuple[Any, Any]:
    """The word ids [batches, positions] and lengths [batches, posts] of the posts that `index` names.

    `posts` has `ids`, `offsets` and `lengths`.
    """
    lengths = np.where(index == EMPTY, 0, posts.lengths[index])
    targets = (lengths + gap).cumsum(1) - (lengths + gap) + positions * np.arange(len(index))[:, None]
    sizes, ids = lengths.ravel(), np.zeros(len(index) * positions, np.int32)
    ids[ranges(targets.ravel(), sizes)] = posts.ids[ranges(posts.offsets[index].ravel(), sizes)]
    return ids.reshape(-1, positions), lengths.astype(np.int32)


def lay_out_on_device(posts: Any, index: Any, positions: int, gap: int) -> tuple[Any, Any]:
    """The same for one batch. Each position looks for its word, since no shape may follow from the data."""
    lengths = jnp.where(index == EMPTY, 0, posts.lengths[index])
    blank = Packed(jnp.zeros(positions, jnp.int32), lengths, gap, ())
    ids = posts.ids.at[posts.offsets[index][blank.owners] + blank.places].get(mode="clip")
    return jnp.where(blank.places < lengths[blank.owners], ids, 0), lengths


def fill_batches(costs: np.ndarray, limits: Iterable[int]) -> np.ndarray:
    """Indexes as [batches, limits[0]]: items in order, while each column of `costs` keeps its limit."""
    totals, limits = np.vstack([0 * costs[:1], costs]).cumsum(0).T, list(limits)
    reaches = [np.searchsorted(t, t + limit, "right") - 1 for t, limit in zip(totals, limits, strict=True)]
    reach, cuts = np.min(reaches, 0).tolist(), [0]
    while cuts[-1] < len(costs):
        cuts.append(reach[cuts[-1]])
    picks = np.array(cuts[:-1], int)[:, None] + np.arange(limits[0])
    return np.where(picks < np.array(cuts[1:])[:, None], picks, EMPTY)
