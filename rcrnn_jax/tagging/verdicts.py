"""From scores to the columns that `predict` adds: the tag, the confidence in it, and the reason for it."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from rcrnn_jax.data.labels import Classes, known_key, label_key
from rcrnn_jax.errors import UserError
from rcrnn_jax.fitting.calibration import Calibration
from rcrnn_jax.methods.base import Model
from rcrnn_jax.tables.columns import MARKED, unmarked
from rcrnn_jax.tables.table import TEXT, strings
from rcrnn_jax.tagging.explanations import explain

Precision: TypeAlias = Mapping[str, float] | float | None  # by class, or for every class of interest


class Verdicts:
    def __init__(
        self, model: Model, classes: Classes, calibration: Calibration, precision: Precision, explains: bool
    ) -> None:
        if explains and not model.explains:
            raise UserError("Only a CNN can explain its tags. Use `fast`, or teach one with `rcrnn distill`.")
        self._model, self.classes, self._calibration, self._explains = model, classes, calibration, explains
        self._floors = _floors(precision, classes, calibration)

    def decide(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each post's class, and the chance that it is right.

        A class with a wanted precision takes the posts that reach its floor, and no others.
        """
        chances, tags = self._calibration.chances(self._model.logits(scores)), scores.argmax(1)
        if not (free := np.isnan(self._floors)).all():
            reached = chances >= self._floors
            tags = np.where(
                reached.any(1), (chances * reached).argmax(1), np.where(free, scores, -np.inf).argmax(1)
            )
        return tags, chances[np.arange(len(tags)), tags].astype(np.float32)

    def columns(self, header: Sequence[object]) -> list[str]:
        """Those that it adds to a table. They replace an earlier tagging's, and no column of the user's."""

        def unused(name: str) -> str:
            taken = f"predicted_{name}" in header or (name in header and "predicted" not in header)
            return f"predicted_{name}" if taken else name

        extras = map(unused, ("confidence", "explanation")[: 1 + self._explains])
        return ["predicted", *extras, *(f"score_{name}" for name in self.classes.names)]

    def header(self, header: Sequence[object]) -> list[object]:
        added = self.columns(header)
        return [*(name for name in header if name not in added), *added]

    def add_to(self, frame: pd.DataFrame, scores: np.ndarray, text_column: object) -> pd.DataFrame:
        """A post that `prepare` left unmarked was context, and gets blanks."""
        tags, confidence = self.decide(scores)
        predicted = np.array(self.classes.names, dtype=object)[tags]
        if MARKED in frame:
            context = np.array(unmarked(frame[MARKED].tolist()), bool)
            predicted[context], confidence[context] = "", np.nan
            scores = np.where(context[:, None], np.nan, scores)
        extras: list[Any] = [confidence]
        if self._explains:
            rows = np.flatnonzero((predicted != "") & (predicted != self.classes.none))
            phrases = np.full(len(tags), "", object)
            phrases[rows] = explain(self._model, strings(frame[text_column].iloc[rows]), tags[rows])
            extras.append(pd.Series(phrases, frame.index, object))  # Arrow would refuse half an emoji
        added = self.columns(header := list(frame))
        kept = [name for name in header if name not in added]
        columns = *(frame[name].copy() for name in kept), pd.array(predicted, TEXT), *extras, *scores.T
        tagged = pd.DataFrame(dict(enumerate(columns)), frame.index, copy=False)
        tagged.columns = _as_index(*kept, *added).view()
        return tagged


@lru_cache(16, typed=True)  # pandas takes longer over the names than over a post's row
def _as_index(*names: object) -> pd.Index:
    return pd.Index(names)


def _floors(precision: Precision, classes: Classes, calibration: Calibration) -> np.ndarray:
    """The chance from which each class is given; NaN for one without a wanted precision."""
    floors, names = np.full(len(classes.names), np.nan), {label_key(name): name for name in classes.names}
    if precision is None:
        return floors
    if not isinstance(precision, Mapping):
        precision = dict.fromkeys(classes.of_interest, precision)
    for label, wanted in precision.items():
        name, percent = names[known_key(str(label), names, "The wanted precision")], _percent(wanted)
        index = classes.names.index(name)
        floors[index] = calibration.floor(index, percent)
        if math.isinf(floors[index]):
            best = calibration.highest_precision(index)
            raise UserError(
                f"A precision of {percent:g}% cannot be reached for '{name}': the held-out posts vouch for "
                f"{best}% at most. Ask for less, or label more posts and train again."
            )
    if not np.isnan(floors).any():
        raise UserError("Leave one class without a wanted precision, to take the posts that reach none.")
    return floors


def _percent(wanted: Any) -> float:
    """80, '80%' and 0.8 are the same."""
    try:
        number = float(str(wanted).removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 < number <= 100:
        raise UserError(f"The wanted precision is '{wanted}', but must be a percentage, such as 80.")
    return 100 * number if number <= 1 and not str(wanted).endswith("%") else number
