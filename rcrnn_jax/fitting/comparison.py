"""How sure a run's score is, and whether it beats the strong SVM."""

import math
from typing import Any

import numpy as np

from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.data.labels import Classes
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.fitting.jobs import strong_svm
from rcrnn_jax.methods.base import Fit
from rcrnn_jax.statistics import Estimate, Sample, UserBootstrap, estimate


def compare(fit: Fit, dataset: Dataset) -> dict[str, Any]:
    """On test, or else on dev. The intervals are for this one model: they cover the users, not the seeds."""
    split = "test" if "test" in fit.scores else "dev"
    posts = dataset.splits[split]
    bootstrap = UserBootstrap(posts.label, posts.user_numbers, dataset.classes)
    ours, svm = (
        Sample(bootstrap.macro_f1(each.scores[split].argmax(1))[None], seeded=False)
        for each in (fit, strong_svm(dataset))
    )
    return {
        "folds": dataset.folds.count if dataset.folds and split == "dev" else 0,
        "model": _figures(estimate(bootstrap.users, ours), 0),
        "strong_svm": _figures(estimate(bootstrap.users, svm), 0),
        "difference": _figures(estimate(bootstrap.users, ours, svm), -100),
    }


def with_interval(posts: Posts, tags: np.ndarray, classes: Classes) -> dict[str, Any]:
    bootstrap = UserBootstrap(posts.label, posts.user_numbers, classes)
    return _figures(estimate(bootstrap.users, Sample(bootstrap.macro_f1(tags)[None], seeded=False)), 0)


def _figures(score: Estimate, lowest: float) -> dict[str, Any]:
    low, high = score.interval
    return {
        "macro_f1": score.value,
        "interval": None if math.isnan(low) else [max(low, lowest), min(high, 100)],
    }
