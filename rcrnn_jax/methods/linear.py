"""scikit-learn's linear classifiers."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict
from scipy import sparse

from rcrnn_jax.console import log
from rcrnn_jax.data.labels import Classes, class_weights
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import file_digest, read_arrays, read_json, write_arrays, write_json, write_once
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method, Model, probabilities
from rcrnn_jax.methods.features import FeatureFitter, Featurizer, Fitted, splitter, units
from rcrnn_jax.text.entities import EntityTagger
from rcrnn_jax.text.ngrams import WordSplitter

_MAX_ITERATIONS = 5000
_BLOCK = 2**16  # posts whose words are held at once in tagging


@dataclass(eq=False)
class LinearModel(Model):
    config: ConfigDict
    tagger: EntityTagger | None
    features: list[Featurizer]
    kernels: list[np.ndarray]  # one for each of the features
    bias: np.ndarray

    @property
    def probabilistic(self) -> bool:
        return self.config.linear.classifier in ("logistic", "naive_bayes")

    @cached_property
    def _split(self) -> WordSplitter:
        return splitter(self.config, self.tagger)

    def scores(self, posts: Posts | np.ndarray) -> np.ndarray:
        parts = (posts[first : first + _BLOCK] for first in range(0, len(posts), _BLOCK))
        blocks = map(self._split, parts if len(posts) > _BLOCK else [posts])
        own = list(zip(self.features, self.kernels, strict=True))
        return np.concatenate(
            [self._as_scores(f.times(kernel, words) for f, kernel in own) for words in blocks]
        )

    def score_features(self, matrices: Sequence[Any]) -> np.ndarray:
        return self._as_scores(x @ kernel for x, kernel in zip(matrices, self.kernels, strict=True))

    def _as_scores(self, products: Iterable[np.ndarray]) -> np.ndarray:
        """Decision values, or probabilities from the classifiers that have them."""
        scores = sum(products, self.bias)
        if scores.shape[1] == 1:  # of two classes, scikit-learn scores the second alone
            scores = np.hstack([0 * scores if self.probabilistic else -scores, scores])
        return (probabilities(scores) if self.probabilistic else scores).astype(np.float32)

    @property
    def parameter_count(self) -> int:
        return sum(weights.size for weights in (*self.kernels, self.bias))

    def save(self, folder: Path, shared: Path | None) -> None:
        arrays = {"bias": self.bias}
        for each, kernel in zip(self.features, self.kernels, strict=True):
            parts = {"hashes": each.known.to_numpy(), "rarity": each.idf, "kernel": kernel}
            arrays |= {f"{each.unit}/{name}": array for name, array in parts.items()}
        write_arrays(folder / "weights.safetensors", arrays)
        if self.tagger:
            write_once((shared or folder) / (name := f"tagger-{self.tagger.fingerprint}"), self.tagger.save)
            write_json(folder / "linear.json", {"tagger": name})

    @classmethod
    def load(cls, folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> "LinearModel":
        saved, tagger = read_arrays(folder / "weights.safetensors"), None
        if config.linear.entities != "off":
            tagger = EntityTagger((shared or folder) / read_json(folder / "linear.json")["tagger"])
        features = [
            Featurizer(unit, config, pd.Index(saved[f"{unit}/hashes"]), saved[f"{unit}/rarity"])
            for unit in units(config)
        ]
        return cls(
            config, tagger, features, [saved[f"{each.unit}/kernel"] for each in features], saved["bias"]
        )


class LinearMethod(Method):
    varying_keys = ("seed", "linear.classifier", "linear.c", "linear.balanced", "loss.class_weights")

    @staticmethod
    def uses(key: str, config: ConfigDict) -> bool:
        indexes, settings = config.indexing.compose != "off", config.linear
        conditions = {
            "seed": indexes or settings.classifier == "passive_aggressive",  # the others have one optimum
            "linear.tagger": settings.entities != "off",
            "indexing.compose": True,
        }
        conditions |= dict.fromkeys(("indexing.dim", "indexing.background", "vectors.keep"), indexes)
        conditions |= dict.fromkeys(
            ("linear.weighting", "linear.min_df"), settings.ngrams + settings.characters > 0
        )
        return conditions.get(
            key, key.startswith("linear.") or key in ("loss.class_weights", "text.link", "text.mention")
        )

    @cached_property
    def _fitter(self) -> FeatureFitter:
        return FeatureFitter(self.config, self.dataset)

    def fingerprints(self, config: ConfigDict) -> dict[str, str]:
        return self._fingerprints

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        inputs = {"entity tagger": tagger.fingerprint} if (tagger := self._fitter.tagger) else {}
        if "vectors" in units(self.config) and (name := self.config.indexing.background):
            if not (path := Path(name).expanduser()).is_file():
                raise UserError(
                    f"indexing.background names '{name}', but there is no such file. Check the path."
                )
            inputs["background text"] = file_digest(path)[:16]
        return inputs

    def fit(self, jobs: Sequence[Job], hardware: Hardware) -> Iterator[Fit]:
        fitter, used = self._fitter, units(self.config)
        ngrams = [fitter.ngrams(unit) for unit in used if unit != "vectors"]

        @lru_cache(1)
        def prepared(seed: int | None) -> tuple[list[Fitted], Any]:
            parts = ngrams if seed is None else [*ngrams, fitter.vectors(seed)]
            if not any(part.train.nnz for part in parts):
                raise UserError("The training posts share no words. Check the text column and linear.min_df.")
            return parts, sparse.hstack([part.train for part in parts], "csr", np.float64)

        for job in sorted(jobs, key=lambda job: job.config.seed):
            parts, train = prepared(job.config.seed if "vectors" in used else None)
            kernel, bias = self._solve(job, train)
            own = np.split(kernel, np.cumsum([part.train.shape[1] for part in parts[:-1]], dtype=int))
            kernels = [part.fold_in(weights) for part, weights in zip(parts, own, strict=True)]
            model = LinearModel(job.config, fitter.tagger, [part.features for part in parts], kernels, bias)
            scores = {
                name: model.score_features([p.held_out[name] for p in parts])
                for name in self.dataset.held_out
            }
            yield Fit(job, model, scores)

    def _solve(self, job: Job, train: Any) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.exceptions import ConvergenceWarning

        config, counts = job.config, self.dataset.class_counts
        weights = class_weights(counts, self.dataset.classes.has_none, config.loss.class_weights)
        if config.linear.balanced:
            weights /= np.average(weights, weights=counts)
        labels, fitted = self.dataset.targets["train"][self._fitter.labelled], _classifier(config, weights)
        if config.linear.classifier == "naive_bayes":
            fitted.fit(train, labels, weights[labels])
            kernel, bias = fitted.feature_log_prob_, fitted.class_log_prior_
            kernel = kernel - kernel.mean(0)  # the same probabilities, with less to round
        else:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                warnings.filterwarnings("ignore", "'C' was deprecated")  # its successor needs Python 3.12
                fitted.fit(train, labels)
            if fitted.n_iter_ is not None and np.max(fitted.n_iter_) >= _MAX_ITERATIONS:
                log.info(f"The solver for {job.name} stopped short of the optimum. A lower linear.c helps.")
            kernel, bias = np.atleast_2d(fitted.coef_), np.atleast_1d(fitted.intercept_)
        return np.ascontiguousarray(kernel.T, np.float32), bias.astype(np.float32)


def _classifier(config: ConfigDict, weights: np.ndarray) -> Any:
    from sklearn import linear_model, naive_bayes, svm

    c, common = config.linear.c, {"class_weight": dict(enumerate(weights)), "max_iter": _MAX_ITERATIONS}
    match config.linear.classifier:
        case "svm":
            return svm.LinearSVC(C=c, random_state=0, **common)
        case "logistic":
            return linear_model.LogisticRegression(C=c, **common)
        case "ridge":
            return linear_model.RidgeClassifier(1 / c, **common)
        case "passive_aggressive":
            rule = {"loss": "hinge", "penalty": None, "learning_rate": "pa1", "eta0": c}
            return linear_model.SGDClassifier(random_state=config.seed, **rule, **common)
        case "naive_bayes":
            return naive_bayes.MultinomialNB(alpha=1 / c)
    raise ValueError(f"There is no classifier '{config.linear.classifier}'.")
