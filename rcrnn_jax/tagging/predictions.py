"""From scores to the columns that `predict` adds: the tag, the confidence in it, and the reason for it."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from rcrnn_jax.data.cells import Notes, read_role
from rcrnn_jax.data.labels import Classes, known_key, label_key, typed
from rcrnn_jax.data.marks import LEARNED, MARKED, unmarked
from rcrnn_jax.data.seen import Seen
from rcrnn_jax.errors import UserError
from rcrnn_jax.methods.base import Model
from rcrnn_jax.methods.calibration import Calibration
from rcrnn_jax.tables.table import TEXT, Table, strings
from rcrnn_jax.tagging.explanations import explain

Precision: TypeAlias = Mapping[str, float] | float | None  # by class, or for every class of interest
_SAMPLED = 3000  # posts, for their classes' shares


class Predictor:
    def __init__(
        self,
        model: Model,
        classes: Classes,
        calibration: Calibration,
        seen: Seen,
        precision: Precision = None,
        explains: bool = False,
        label_type: str = "str",
        probabilities: bool = False,
    ) -> None:
        if explains and not model.explains:
            raise UserError(
                "Only a CNN or `few` can explain its tags. Use those, or teach a CNN with `rcrnn distill`."
            )
        self._model, self.classes, self._calibration, self._explains = model, classes, calibration, explains
        self._seen, self._values = seen, typed(classes.names, label_type)
        self._thresholds = _thresholds(precision, classes, calibration)
        self._wants_probabilities = probabilities
        self._sampled: list[
            tuple[int, np.ndarray, list[str]]
        ] = []  # a table's size, some scores, their texts

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        return self._calibration.probabilities(self._model.logits(scores))

    @property
    def tagged_posts(self) -> int:
        return sum(size for size, *_ in self._sampled)

    def sample(self) -> np.ndarray:
        """The calibrated probabilities of a fair sample of the tagged posts that are new to the model."""
        scores = np.vstack([own for _, own, _ in self._sampled])
        texts = [text for *_, own in self._sampled for text in own]
        new = ~self._seen.has_learned(texts) & np.array([bool(text.strip()) for text in texts])
        return self._probabilities(scores[new])

    def _add_to_sample(self, scores: np.ndarray, texts: pd.Series, rows: np.ndarray) -> None:
        drawn = np.random.default_rng(0).permutation(rows)[:_SAMPLED]
        self._sampled.append((len(rows), scores[drawn], strings(texts.iloc[drawn])))
        total = sum(size for size, *_ in self._sampled)
        for index, (size, own, their_texts) in enumerate(self._sampled):
            share = math.ceil(_SAMPLED * size / total)
            self._sampled[index] = size, own[:share], their_texts[:share]

    def _has_probabilities(self, header: Sequence[object]) -> bool:
        """Those of an earlier tagging must not stay beside new tags."""
        earlier = "predicted" in header and any(
            f"probability_{name}" in header for name in self.classes.names
        )
        return self._wants_probabilities or earlier

    def decide(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each post's class, and the probability that it is right.

        A class with a wanted precision takes the posts that reach its threshold, and no others.
        """
        probabilities, tags = self._probabilities(scores), scores.argmax(1)
        if not (free := np.isnan(self._thresholds)).all():
            reached = probabilities >= self._thresholds
            tags = np.where(
                reached.any(1), (probabilities * reached).argmax(1), np.where(free, scores, -np.inf).argmax(1)
            )
        return tags, probabilities[np.arange(len(tags)), tags].astype(np.float32)

    def columns(self, header: Sequence[object]) -> list[str]:
        """Those that it adds to a table. They replace an earlier tagging's, and no column of the user's."""

        def unused(name: str) -> str:
            taken = f"predicted_{name}" in header or (name in header and "predicted" not in header)
            return f"predicted_{name}" if taken else name

        extras = map(unused, ("confidence", "explanation")[: 1 + self._explains])
        kinds = ("score", "probability")[: 1 + self._has_probabilities(header)]
        learned = [LEARNED] * (MARKED in header)
        return [
            "predicted",
            *extras,
            *learned,
            *(f"{kind}_{name}" for kind in kinds for name in self.classes.names),
        ]

    def header(self, header: Sequence[object]) -> list[object]:
        added = self.columns(header)
        return [*(name for name in header if name not in added), *added]

    def add_to(self, table: Table, scores: np.ndarray, columns: Mapping[str, object]) -> pd.DataFrame:
        """A post that `prepare` left unmarked was context, and gets blanks."""
        frame, (tags, confidence) = table.frame, self.decide(scores)
        tagged = np.ones(len(tags), bool)
        if MARKED in frame:
            tagged = ~np.array(unmarked(frame[MARKED].tolist()), bool)
            confidence[~tagged] = np.nan
            scores = np.where(tagged[:, None], scores, np.nan)
        if len(own := np.flatnonzero(tagged)) > 1:
            self._add_to_sample(scores, table.column(columns["text"]), own)
        if self._has_probabilities(list(frame)):
            scores = np.hstack([scores, self._probabilities(scores)], dtype=np.float32)
        extras: list[Any] = [confidence]
        if self._explains:
            rows = np.flatnonzero(tagged & (tags < len(self.classes.of_interest)))
            phrases = np.full(len(tags), "", object)
            phrases[rows] = explain(
                self._model, strings(table.column(columns["text"]).iloc[rows]), tags[rows]
            )
            extras.append(pd.Series(phrases, frame.index, object))  # Arrow would refuse half an emoji
        if MARKED in frame:
            learned, labels = np.zeros_like(tagged), tags.copy()
            shown = Table(frame[tagged], table.name)
            cells = (read_role(shown, columns, role, None, Notes()) for role in ("id", "user", "text"))
            learned[tagged], labels[tagged] = self._seen.learned_labels(*cells)
            extras.append(self._named(np.where(labels < 0, tags, labels), learned))
        predicted = self._named(tags, tagged if MARKED in frame else None)
        added = self.columns(header := list(frame))
        kept = [name for name in header if name not in added]
        values = *(frame[name].copy() for name in kept), predicted, *extras, *scores.T
        result = pd.DataFrame(dict(enumerate(values)), frame.index, copy=False)
        result.columns = _as_index(*kept, *added).view()
        return result

    def _named(self, tags: np.ndarray, shown: np.ndarray | None) -> Any:
        """The classes, in the type that the labels had, and blank where they are not `shown`."""
        if isinstance(self._values[0], str):
            names = np.array([*self._values, ""], object)
            return pd.array(names[tags if shown is None else np.where(shown, tags, -1)], TEXT)
        if shown is None:
            return np.array(self._values)[tags]
        return pd.array(self._values).take(np.where(shown, tags, -1), allow_fill=True)


@lru_cache(16, typed=True)  # pandas takes longer over the names than over a post's row
def _as_index(*names: object) -> pd.Index:
    return pd.Index(names)


def _thresholds(precision: Precision, classes: Classes, calibration: Calibration) -> np.ndarray:
    """The probability from which each class is given; NaN for one without a wanted precision."""
    thresholds, names = np.full(len(classes.names), np.nan), {label_key(name): name for name in classes.names}
    if precision is None:
        return thresholds
    if not isinstance(precision, Mapping):
        precision = dict.fromkeys(classes.of_interest, precision)
    for label, wanted in precision.items():
        name, percent = names[known_key(str(label), names, "The wanted precision")], _percent(wanted)
        index = classes.names.index(name)
        thresholds[index] = calibration.threshold(index, percent)
        if math.isinf(thresholds[index]):
            best = calibration.highest_precision(index)
            raise UserError(
                f"A precision of {percent:g}% cannot be reached for '{name}': the held-out posts vouch for "
                f"{best}% at most. Ask for less, or label more posts and train again."
            )
    if not np.isnan(thresholds).any():
        raise UserError("Leave one class without a wanted precision, to take the posts that reach none.")
    return thresholds


def _percent(wanted: Any) -> float:
    """80, '80%' and 0.8 are the same."""
    try:
        number = float(str(wanted).removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 < number <= 100:
        raise UserError(f"The wanted precision is '{wanted}', but must be a percentage, such as 80.")
    return 100 * number if number <= 1 and not str(wanted).endswith("%") else number
