"""Whether more labels are likely to help, from the held-out scores of models with fewer."""

from dataclasses import replace
from typing import Any

import numpy as np

from rcrnn_jax.data.copies import copy_keys
from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.data.hashing import lottery
from rcrnn_jax.data.splits import groups
from rcrnn_jax.errors import UserError
from rcrnn_jax.evaluation.statistics import Sample, UserBootstrap, estimate
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method
from rcrnn_jax.methods.fitting import fit_jobs

_PARTS = 4
_WORTHWHILE = 1.0  # points for a doubling of the labels


def learning_curve(method: Method, fit: Fit) -> dict[str, Any] | None:
    """Dev's score with each quarter of the labels, each half, and all. None if a quarter is too few."""
    dataset, config = method.dataset, fit.job.config
    train, dev = dataset.splits["train"], dataset.splits["dev"]
    labelled = np.flatnonzero(train.label != "")
    names, group = np.unique(groups(train[labelled], copy_keys(train.text[labelled])), return_inverse=True)
    quarter = lottery(names, config.data.seed).argsort()[group] % _PARTS
    bootstrap = UserBootstrap(dev.label, dev.user_numbers)

    def score(kept: np.ndarray) -> np.ndarray:
        label = train.label.copy()
        label[labelled[~kept]] = ""
        splits = {"train": replace(train, label=label), "dev": dev}
        fewer: Dataset = replace(dataset, splits=splits, parent=dataset, _memo={})
        (found,) = fit_jobs(type(method)(config, fewer), [Job(config)], Hardware())
        return bootstrap.score(config.measure, found.scores["dev"], dataset.classes)

    try:
        quarters = np.mean([score(quarter == part) for part in range(_PARTS)], 0)
        halves = np.mean([score(quarter % 2 == part) for part in range(2)], 0)
    except UserError:  # a quarter has one class alone
        return None
    whole = bootstrap.score(config.measure, fit.scores["dev"], dataset.classes)
    gain = estimate(bootstrap.users, Sample((whole - quarters)[None] / 2, seeded=False))
    low, high = gain.interval
    return {
        "labels": [round(len(labelled) / 4), round(len(labelled) / 2), len(labelled)],
        "scores": [float(each[0]) for each in (quarters, halves, whole)],
        "gain_per_doubling": gain.value,
        "more_labels": "help" if low > 0 else "help little" if high < _WORTHWHILE else "may help",
    }
