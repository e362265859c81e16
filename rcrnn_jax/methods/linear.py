"""scikit-learn's linear classifiers on n-grams."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict
from safetensors.numpy import load_file
from scipy import sparse

from rcrnn_jax.console import log
from rcrnn_jax.data.labels import UNLABELLED, Classes, class_weights
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest, write_arrays
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method, Model, probabilities
from rcrnn_jax.methods.features import COUNTERS, NGrams
from rcrnn_jax.text.ngrams import WordSplitter
from rcrnn_jax.text.tokens import Cleaner

_MAX_ITERATIONS = 5000
_BLOCK = 8192  # posts whose features are held at once in tagging


def _units(config: ConfigDict) -> dict[str, int]:
    """The longest n-gram of each unit that the config uses."""
    longest = {"words": config.linear.ngrams, "characters": config.linear.characters}
    return {unit: size for unit, size in longest.items() if size}


def _splitter(config: ConfigDict) -> WordSplitter:
    return WordSplitter(Cleaner(config.text.link, config.text.mention))


@dataclass(eq=False)
class LinearModel(Model):
    config: ConfigDict
    features: list[NGrams]
    kernels: list[np.ndarray]  # one for each of the features
    bias: np.ndarray

    @property
    def probabilistic(self) -> bool:
        return self.config.linear.classifier == "logistic"

    @cached_property
    def _split(self) -> WordSplitter:
        return _splitter(self.config)

    def scores(self, posts: Posts) -> np.ndarray:
        blocks = (self._split(posts.text[first : first + _BLOCK]) for first in range(0, len(posts), _BLOCK))
        return np.concatenate([self.score_features([of(words) for of in self.features]) for words in blocks])

    def score_features(self, matrices: Sequence[Any]) -> np.ndarray:
        """Decision values, or probabilities from the classifiers that have them."""
        scores = sum((x @ kernel for x, kernel in zip(matrices, self.kernels, strict=True)), self.bias)
        if scores.shape[1] == 1:  # of two classes, scikit-learn scores the second alone
            scores = np.hstack([0 * scores if self.probabilistic else -scores, scores])
        return (probabilities(scores) if self.probabilistic else scores).astype(np.float32)

    @property
    def parameter_count(self) -> int:
        return sum(weights.size for weights in (*self.kernels, self.bias))

    def save(self, folder: Path, shared: Path | None) -> None:
        arrays = {"bias": self.bias}
        for each, kernel in zip(self.features, self.kernels, strict=True):
            parts = {"hashes": each.known.to_numpy(), "rarity": each.rarity, "kernel": kernel}
            arrays |= {f"{each.unit}/{name}": array for name, array in parts.items()}
        write_arrays(folder / "weights.safetensors", arrays)

    @classmethod
    def load(cls, folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> "LinearModel":
        saved, units = load_file(folder / "weights.safetensors"), _units(config)
        features = [
            NGrams(
                unit,
                size,
                config.linear.weighting,
                pd.Index(saved[f"{unit}/hashes"]),
                saved[f"{unit}/rarity"],
            )
            for unit, size in units.items()
        ]
        return cls(config, features, [saved[f"{unit}/kernel"] for unit in units], saved["bias"])


class LinearMethod(Method):
    """Each problem has one optimum, so the seed plays no part."""

    model = LinearModel
    varying_keys = ("linear.classifier", "linear.c", "linear.balanced", "loss.class_weights")

    @staticmethod
    def uses(key: str, config: ConfigDict) -> bool:
        return key.startswith("linear.") or key in ("loss.class_weights", "text.link", "text.mention")

    def _once(self, make: Callable[[], Any], *key: Any) -> Any:
        return self.dataset.whole.remember(digest(self.config.text.to_dict(), *key), make)

    def _features(self, unit: str, longest: int) -> tuple[NGrams, dict[str, Any]]:
        """Every post is counted once for all folds. An n-gram that this training set lacks is dropped."""
        everything, settings = self.dataset.posts, self.config.linear
        words = self._once(lambda: _splitter(self.config)(everything.text), "words")
        counts, hashes = self._once(lambda: COUNTERS[unit](words, longest), unit, longest)
        splits = self.held_out | {"train": self.dataset.splits["train"][self._labelled]}
        rows = {name: counts[np.searchsorted(everything.row, posts.row)] for name, posts in splits.items()}
        ngrams, kept = NGrams.fit(unit, longest, settings.weighting, settings.min_df, rows["train"], hashes)
        return ngrams, {name: ngrams.weigh(matrix[:, kept]) for name, matrix in rows.items()}

    @cached_property
    def _labelled(self) -> np.ndarray:
        return self.dataset.targets["train"] != UNLABELLED

    def fit(self, jobs: Sequence[Job], hardware: Hardware) -> Iterator[Fit]:
        features, matrices = zip(
            *(self._features(*unit) for unit in _units(self.config).items()), strict=True
        )
        train = sparse.hstack([each["train"] for each in matrices], "csr", np.float64)
        if not train.shape[1]:
            raise UserError("The training posts share no words. Check the text column and linear.min_df.")
        cuts = np.cumsum([each["train"].shape[1] for each in matrices[:-1]], dtype=int)
        for job in jobs:
            kernel, bias = self._solve(job, train)
            model = LinearModel(job.config, list(features), np.split(kernel, cuts), bias)
            scores = {name: model.score_features([each[name] for each in matrices]) for name in self.held_out}
            yield Fit(job, model, scores)

    def _solve(self, job: Job, train: Any) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression
        from sklearn.svm import LinearSVC

        config, dataset = job.config, self.dataset
        weights = class_weights(dataset.class_counts, dataset.classes.has_none, config.loss.class_weights)
        if config.linear.balanced:
            weights /= np.average(weights, weights=dataset.class_counts)
        kind = LogisticRegression if config.linear.classifier == "logistic" else LinearSVC
        fitted = kind(
            C=config.linear.c, class_weight=dict(enumerate(weights)), max_iter=_MAX_ITERATIONS, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "'C' was deprecated")  # its successor needs Python 3.12
            fitted.fit(train, dataset.targets["train"][self._labelled])
        if np.max(fitted.n_iter_) >= _MAX_ITERATIONS:
            log.info(f"The solver for {job.name} stopped short of the optimum. A lower linear.c helps.")
        return np.ascontiguousarray(fitted.coef_.T, np.float32), fitted.intercept_.astype(np.float32)
