"""Scores for a table's rows."""

import numpy as np

from rcrnn_jax.data.cells import Cells
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.methods.base import Model
from rcrnn_jax.tagging.state import State


def score_rows(model: Model, cells: Cells, gap_days: float, state: State | None) -> np.ndarray:
    arranged = arrange(cells, gap_days)
    scores = (
        model.scores(arranged.posts)
        if state is None
        else state.advance(model, arranged.posts, cells, gap_days)
    )
    return scores[arranged.post_of_row]
