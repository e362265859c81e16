"""Scores for posts, and for a table's rows."""

import itertools

import numpy as np

from rcrnn_jax.data.cells import Cells
from rcrnn_jax.data.posts import Posts, arrange
from rcrnn_jax.methods.base import Model
from rcrnn_jax.parallel import in_parallel
from rcrnn_jax.tagging.instalments import Instalment
from rcrnn_jax.tagging.state import State

_PART = 40_000  # posts; more than a streamed block, which has a thread already


def score_posts(model: Model, posts: Posts) -> np.ndarray:
    """Many posts are scored in parts of whole timelines, a part a thread."""
    if len(posts) <= _PART:
        return model.scores(posts)
    firsts = np.flatnonzero(posts.starts)
    cuts = [*firsts[np.unique(firsts // _PART, return_index=True)[1]], len(posts)]
    return np.concatenate(list(in_parallel(model.scores, (posts[a:b] for a, b in itertools.pairwise(cuts)))))


def score_some(model: Model, posts: Posts, index: np.ndarray) -> np.ndarray:
    """The scores of the posts that `index` names. Others are read only where they are context."""
    read = np.zeros(len(posts), bool)
    read[index] = True
    if model.reads_context:
        read = np.isin(posts.timeline, posts.timeline[read])
    return score_posts(model, posts[read])[read.cumsum()[index] - 1]


def score_rows(model: Model, cells: Cells, gap_days: float, state: State | None) -> np.ndarray:
    arranged = arrange(cells, gap_days)
    if state is None:
        return score_posts(model, arranged.posts)[arranged.post_of_row]
    return Instalment(state, arranged.posts, cells, gap_days).scores(model)[arranged.post_of_row]
