"""`train` and a tagger as a scikit-learn estimator."""

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from rcrnn_jax.config import ConfigLike, flatten, get_config
from rcrnn_jax.data.labels import find_none, label_key
from rcrnn_jax.data.posts import Arranged, arrange
from rcrnn_jax.runs import train
from rcrnn_jax.tables.table import cell_text
from rcrnn_jax.tagging.rows import score_posts

_LABEL, _SPLIT = "rcrnn_label", "rcrnn_split"  # columns that no table of the user's has


class Classifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """X is texts, or a DataFrame with the columns that `train` reads, such as text, user and time.

    `config` and `settings` are as for `get_config`; with neither, `train` chooses the preset. `set_params`
    also takes any key with `__` for its dots, as in `train__epochs`. The fitted model is `tagger_`.
    """

    def __init__(
        self,
        config: ConfigLike = None,
        settings: Mapping[str, Any] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.config = config
        self.settings = settings
        self.random_state = random_state

    def set_params(self, **params: Any) -> Self:
        keys = {name.replace("__", "."): params.pop(name) for name in list(params) if "__" in name}
        super().set_params(**params)
        if keys:
            self.settings = flatten(self.settings or {}) | keys
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, True, False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """All posts are for training, of which `train` holds some out to tune thresholds and confidence."""
        frame, y = _frame(X), column_or_1d(y, warn=True)
        check_consistent_length(frame, y)
        check_classification_targets(y)
        classes, index = np.unique(y, return_inverse=True)
        settings = flatten(self.settings or {}) | (
            {} if self.random_state is None else {"seed": self.random_state}
        )
        names, none = _names(classes, get_config(self.config, settings).data.none_label)
        own = {"columns.label": _LABEL, "columns.split": _SPLIT, "keep_labels": names, "none_label": none}
        settings |= {f"data.{key}": value for key, value in own.items()}
        config = get_config(self.config, settings) if self.config else settings
        self.tagger_ = train(
            frame.assign(**{_LABEL: np.array(names, object)[index], _SPLIT: "train"}), config
        )
        self.classes_, self._columns = classes, self.tagger_.classes.number(np.array(names, object))[0]
        return self

    def _arranged(self, X: Any) -> Arranged:
        check_is_fitted(self)
        unused = {"data.columns.label": "", "data.columns.split": ""}
        _, cells, settings = self.tagger_.read(_frame(X), None, unused, ("text",))
        return arrange(cells, settings.gap_days)

    def _logits(self, X: Any) -> np.ndarray:
        arranged, model = self._arranged(X), self.tagger_.model
        return model.logits(score_posts(model, arranged.posts))[arranged.post_of_row].astype(float)

    def _by_class(self, values: np.ndarray, absent: float) -> np.ndarray:
        """In the order of `classes_`. A class is `absent` if all its posts were held out."""
        padded = np.pad(values, ((0, 0), (0, 1)), constant_values=absent)
        return padded[:, np.minimum(self._columns, values.shape[1])]

    def decision_function(self, X: Any) -> np.ndarray:
        """`predict` gives the class with the highest. Of two classes, the second's lead."""
        logits = self._by_class(self._logits(X), -1e9)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict(self, X: Any) -> np.ndarray:
        """With the thresholds that are best for the measure, so not always the likeliest class."""
        best = self._by_class(self._logits(X), -1e9).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        logits = self._logits(X)
        return self._by_class(self.tagger_.calibration.probabilities(logits), 0)

    def transform(self, X: Any) -> np.ndarray:
        """Each post's vector, from the encoder alone."""
        arranged = self._arranged(X)
        return self.tagger_.model.vectors(arranged.posts)[arranged.post_of_row]


def _frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        frame = X.reset_index(drop=True)
        return frame.set_axis(["text"], axis=1) if frame.shape[1] == 1 else frame
    texts = np.asarray(X, object)
    if texts.ndim == 0 or texts.size != len(texts) or not texts.size:
        raise ValueError(f"X has the shape {texts.shape}. Give a text a post, or a DataFrame.")
    if not all(isinstance(text, str) for text in texts.ravel()):
        raise ValueError("X has values that are no text. Give a text a post, or a DataFrame.")
    return pd.DataFrame({"text": texts.ravel()})


def _names(classes: np.ndarray, none_label: str | None) -> tuple[list[str], str]:
    """A name a class, and that of the none class. They are numbered if a table would read them otherwise."""
    names = list(map(cell_text, classes.tolist()))
    keys = list(map(label_key, names))
    none = find_none(dict(zip(keys, names, strict=True)), none_label)
    if len(set(keys)) < len(keys) or not all(re.fullmatch(r"-?\w+( \w+)*", name) for name in names):
        names = [f"class {index}" for index in range(len(names))]
    return names, "" if none is None else names[keys.index(none)]
