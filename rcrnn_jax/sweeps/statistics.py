"""Uncertainty from both the seeds and the test users.

A mean over seeds varies with the seeds that were drawn and with the users who were. The first variance
is the sample's, the second a bootstrap over users; their sum gets a t distribution with Satterthwaite's
degrees of freedom. What seeds and users cause jointly is in both parts, which errs on the wide side.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from rcrnn_jax import metrics
from rcrnn_jax.data.labels import UNLABELLED, Classes

LEVEL = 0.05
RESAMPLES = 1000
_MAX_CLUSTERS = 5000  # more users are drawn in fixed bundles, which bounds the memory


class UserBootstrap:
    """One set of redraws of a split's users, so that runs scored on it are paired."""

    def __init__(
        self, labels: np.ndarray, users: np.ndarray, classes: Classes, resamples: int = RESAMPLES
    ) -> None:
        gold, self._names = classes.number(labels)
        self._scored = gold != UNLABELLED
        self._gold = gold[self._scored]
        self._cluster = np.unique(users[self._scored], return_inverse=True)[1] % _MAX_CLUSTERS
        self.users = int(self._cluster.max()) + 1
        draws = np.random.default_rng(0).multinomial(
            self.users, np.full(self.users, 1 / self.users), resamples
        )
        self._times = np.vstack([np.ones(self.users), draws]).astype(np.float32)
        self._support, self._classes = self._count(self._gold), classes

    def _count(self, classes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        size = len(self._names)
        by_user = np.bincount(self._cluster * size + classes, weights, self.users * size).reshape(-1, size)
        return (self._times @ by_user.astype(np.float32)).astype(float)

    def macro_f1(self, predicted: np.ndarray) -> np.ndarray:
        """The score on the split as it is, then on each redraw."""
        predicted = predicted[self._scored]
        right = self._count(self._gold, predicted == self._gold)
        return metrics.macro_f1(right, self._support, self._count(predicted), self._classes)


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # the standard error; NaN where one seed or one user leaves it unknown
    freedom: float

    @property
    def interval(self) -> tuple[float, float]:
        reach = self.error and self.error * stats.t.ppf(1 - LEVEL / 2, self.freedom)
        return self.value - reach, self.value + reach

    @property
    def p(self) -> float:
        """Of a value this far from 0, if the true one is 0."""
        if self.error == 0:
            return float(self.value == 0)
        return float(2 * stats.t.sf(abs(self.value) / self.error, self.freedom))


@dataclass(frozen=True)
class Sample:
    """A cell's runs, a row each, as `UserBootstrap.macro_f1` scores them."""

    scores: np.ndarray
    seeded: bool = True  # False: every seed gives this same run

    def seed_variance(self) -> list[tuple[float, int]]:
        runs = len(self.scores)
        return (
            [(self.scores[:, 0].var(ddof=1) / runs if runs > 1 else math.nan, runs - 1)]
            if self.seeded
            else []
        )


def estimate(users: int, sample: Sample, minus: Sample | None = None) -> Estimate:
    """A cell's mean score, or its difference from another's on the same users."""
    means, parts = sample.scores.mean(0), sample.seed_variance()
    if minus:
        means, parts = means - minus.scores.mean(0), parts + minus.seed_variance()
    parts.append((means[1:].var(ddof=1) * users / (users - 1) if users > 1 else math.nan, users - 1))
    variance = sum(part for part, _ in parts)
    if not variance > 1e-18:
        return Estimate(float(means[0]), variance if math.isnan(variance) else 0.0, math.nan)
    return Estimate(float(means[0]), math.sqrt(variance), variance**2 / sum(v**2 / n for v, n in parts))


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Adjusted so that, at any level, the chance of even one false finding is at most that level."""
    p = np.array(p_values, float)
    order = np.argsort(p)  # an unknown value comes last, and stays unknown
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return p
