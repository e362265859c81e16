"""How sure a run's score is, and whether it beats the strong SVM."""

import math
from typing import Any

import numpy as np

from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.data.labels import Classes
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.evaluation.statistics import Estimate, Sample, UserBootstrap, estimate
from rcrnn_jax.methods.base import Fit
from rcrnn_jax.methods.fitting import strong_svm


def compare(fit: Fit, dataset: Dataset) -> dict[str, Any]:
    """On test, or else on dev. The intervals are for this one model: they cover the users, not the seeds."""
    split, measure = "test" if "test" in fit.scores else "dev", fit.job.config.measure
    bootstrap = UserBootstrap(dataset.splits[split].label, dataset.splits[split].user_numbers)

    def sample(scored: Fit) -> Sample:
        return Sample(bootstrap.score(measure, scored.scores[split], dataset.classes)[None], seeded=False)

    ours = sample(fit)
    figures = {
        "measure": measure,
        "folds": dataset.folds.count if dataset.folds and split == "dev" else 0,
        "model": figures_of(measure, estimate(bootstrap.users, ours), 0),
    }
    if dataset.examples:  # the SVM cannot learn from them
        return figures
    svm = sample(strong_svm(dataset))
    return figures | {
        "strong_svm": figures_of(measure, estimate(bootstrap.users, svm), 0),
        "difference": figures_of(measure, estimate(bootstrap.users, ours, svm), -100),
    }


def with_interval(measure: str, posts: Posts, scores: np.ndarray, classes: Classes) -> dict[str, Any]:
    bootstrap = UserBootstrap(posts.label, posts.user_numbers)
    sample = Sample(bootstrap.score(measure, scores, classes)[None], seeded=False)
    return figures_of(measure, estimate(bootstrap.users, sample), 0)


def figures_of(measure: str, score: Estimate, lowest: float) -> dict[str, Any]:
    low, high = score.interval
    return {measure: score.value, "interval": None if math.isnan(low) else [max(low, lowest), min(high, 100)]}
