"""The paper's baselines: a linear SVM and logistic regression on counts of word n-grams."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from safetensors.numpy import load_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from rcrnn_jax.console import log
from rcrnn_jax.data.labels import UNLABELLED, Classes, class_weights
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest, read_json, write_arrays, write_json, write_once
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method, Model, probabilities
from rcrnn_jax.text.tokens import Cleaner

_MAX_ITERATIONS = 5000


class NGrams:
    """Counts the lower-cased n-grams of cleaned posts. Without `known`, it has yet to be fitted."""

    def __init__(self, config: ConfigDict, known: list[str] | None = None) -> None:
        clean = Cleaner(config.text.link, config.text.mention)
        self.vectorizer = CountVectorizer(
            tokenizer=clean, token_pattern=None, ngram_range=(1, config.linear.ngrams), vocabulary=known
        )

    @cached_property
    def file_name(self) -> str:
        return f"ngrams-{digest(self.names())}.json"

    def names(self) -> list[str]:
        return self.vectorizer.get_feature_names_out().tolist()


@dataclass
class LinearModel(Model):
    ngrams: NGrams
    weights: dict[str, np.ndarray]
    logistic: bool

    def scores(self, posts: Posts) -> np.ndarray:
        return self.score_counts(self.ngrams.vectorizer.transform(posts.text))

    def score_counts(self, counts: Any) -> np.ndarray:
        """The SVM's decision values, or the regression's probabilities."""
        scores = counts @ self.weights["kernel"] + self.weights["bias"]
        if scores.shape[1] == 1:  # of two classes, scikit-learn scores the second alone
            scores = np.hstack([0 * scores if self.logistic else -scores, scores])
        return (probabilities(scores) if self.logistic else scores).astype(np.float32)

    @property
    def parameter_count(self) -> int:
        return sum(weights.size for weights in self.weights.values())

    def save(self, folder: Path, shared: Path | None) -> None:
        name = self.ngrams.file_name
        write_once((shared or folder) / name, lambda path: write_json(path, self.ngrams.names()))
        write_json(folder / "linear.json", {"ngrams": name})
        write_arrays(folder / "weights.safetensors", self.weights)

    @classmethod
    def load(cls, folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> "LinearModel":
        ngrams = NGrams(config, read_json((shared or folder) / read_json(folder / "linear.json")["ngrams"]))
        return cls(ngrams, load_file(folder / "weights.safetensors"), config.linear.classifier == "logistic")


class LinearMethod(Method):
    """Both problems have one optimum, so the seed plays no part."""

    model = LinearModel
    varying_keys = ("linear.classifier", "linear.c", "loss.class_weights")

    @staticmethod
    def uses(key: str, config: ConfigDict) -> bool:
        return key.startswith("linear.") or key in ("loss.class_weights", "text.link", "text.mention")

    def fit(self, jobs: Sequence[Job], hardware: Hardware) -> Iterator[Fit]:
        ngrams, labelled = NGrams(self.config), self.dataset.targets["train"] != UNLABELLED
        try:
            counts = ngrams.vectorizer.fit_transform(self.dataset.splits["train"].text[labelled])
        except ValueError as error:
            raise UserError("The training posts hold no words. Check the text column.") from error
        held_out = {name: ngrams.vectorizer.transform(posts.text) for name, posts in self.held_out.items()}
        for job in jobs:
            fitted = self._classifier(job.config)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                warnings.filterwarnings("ignore", "'C' was deprecated")  # its successor needs Python 3.12
                fitted.fit(counts, self.dataset.targets["train"][labelled])
            if np.max(fitted.n_iter_) >= _MAX_ITERATIONS:
                log.info(f"The solver for {job.name} stopped short of the optimum. A lower linear.c helps.")
            weights = {"kernel": fitted.coef_.T.astype("f4"), "bias": fitted.intercept_.astype("f4")}
            model = LinearModel(ngrams, weights, job.config.linear.classifier == "logistic")
            yield Fit(job, model, {name: model.score_counts(each) for name, each in held_out.items()})

    def _classifier(self, config: ConfigDict) -> Any:
        weights = class_weights(
            self.dataset.class_counts, self.dataset.classes.has_none, config.loss.class_weights
        )
        kind = LogisticRegression if config.linear.classifier == "logistic" else LinearSVC
        return kind(
            C=config.linear.c, class_weight=dict(enumerate(weights)), max_iter=_MAX_ITERATIONS, random_state=0
        )
