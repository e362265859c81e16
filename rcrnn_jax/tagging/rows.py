"""Scores for a table's rows, and the columns that show them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rcrnn_jax.data.cells import Cells
from rcrnn_jax.data.labels import Classes
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.methods.base import Model
from rcrnn_jax.tables.columns import MARKED, unmarked
from rcrnn_jax.tagging.state import State


def score_rows(model: Model, cells: Cells, gap_days: float, state: State | None) -> np.ndarray:
    arranged = arrange(cells, gap_days)
    scores = (
        model.scores(arranged.posts)
        if state is None
        else state.advance(model, arranged.posts, cells, gap_days)
    )
    return scores[arranged.post_of_row]


def added_columns(classes: Classes) -> list[str]:
    return ["predicted", *(f"score_{name}" for name in classes.names)]


def tagged_header(header: Sequence[object], classes: Classes) -> list[object]:
    added = added_columns(classes)
    return [*(name for name in header if name not in added), *added]


def with_predictions(frame: pd.DataFrame, scores: np.ndarray, classes: Classes) -> pd.DataFrame:
    """A post that `prepare` left unmarked was context, and gets blanks."""
    predicted = np.array(classes.names, dtype=object)[scores.argmax(1)]
    if MARKED in frame:
        context = np.array(unmarked(frame[MARKED].tolist()), bool)
        predicted, scores = np.where(context, "", predicted), np.where(context[:, None], np.nan, scores)
    added = pd.DataFrame(dict(zip(added_columns(classes), (predicted, *scores.T), strict=True)), frame.index)
    return pd.concat([frame.drop(columns=added.columns, errors="ignore"), added], axis=1)
