"""Uncertainty from both the seeds and the test users.

A mean over seeds varies with the seeds that were drawn and with the users who were. The first variance
is the sample's, the second a bootstrap over users. Each is scaled by its own t quantile before they are
added (Banerjee's interval). Satterthwaite's single t gives narrower intervals, but with few seeds it finds
differences that are not there more often than its level allows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import optimize, sparse, special

from rcrnn_jax.data.labels import UNLABELLED, Classes
from rcrnn_jax.evaluation import metrics

LEVEL = 0.05
RESAMPLES = 1000
_SMALLEST_P = 1e-12
_MAX_CLUSTERS = 5000  # more users are drawn in fixed bundles, which bounds the memory


class UserBootstrap:
    """One set of redraws of a split's users, so that runs scored on it are paired.

    Each result has a row for the split as it is, then one for each redraw.
    """

    def __init__(self, labels: np.ndarray, users: np.ndarray, resamples: int = RESAMPLES) -> None:
        self._scored = labels != ""
        self._labels = labels[self._scored]
        self._cluster = np.unique(users[self._scored], return_inverse=True)[1] % _MAX_CLUSTERS
        self.users = int(self._cluster.max()) + 1
        draws = np.random.default_rng(0).multinomial(
            self.users, np.full(self.users, 1 / self.users), resamples
        )
        self._times = np.vstack([np.ones(self.users), draws]).astype(np.float32).T.copy()
        self.number = cache(lambda classes: classes.number(self._labels))

    def _tally(self, posts: np.ndarray, bins: np.ndarray, size: int) -> np.ndarray:
        cells = np.ones(posts.sum(), np.float32), (bins[posts], self._cluster[posts])
        return (sparse.csr_matrix(cells, (size, self.users)) @ self._times).T.astype(float)

    def _counts(self, scores: np.ndarray, classes: Classes) -> list[np.ndarray]:
        """The right, gold and predicted posts of each class."""
        (gold, names), tags = self.number(classes), scores[self._scored].argmax(1)
        labelled = gold != UNLABELLED
        kinds = (tags == gold, gold), (labelled, gold), (labelled, tags)
        cells = [(bins * self.users + self._cluster)[posts] for posts, bins in kinds]
        by_user = np.stack([np.bincount(each, minlength=len(names) * self.users) for each in cells])
        totals = by_user.reshape(-1, self.users).astype(np.float32) @ self._times
        return np.split(totals.T.astype(float), 3, 1)

    def score(self, measure: str, scores: np.ndarray, classes: Classes) -> np.ndarray:
        right, support, predicted = self._counts(scores, classes)
        if measure != "average_precision":
            return metrics.from_counts(measure, right, support, predicted, classes)
        shares = metrics.class_shares(measure, support, classes)
        return (shares * self.average_precisions(scores, classes)).sum(1)

    def f1s(self, scores: np.ndarray, classes: Classes) -> np.ndarray:
        return metrics.f1(*self._counts(scores, classes))

    def average_precisions(self, scores: np.ndarray, classes: Classes) -> np.ndarray:
        gold, names = self.number(classes)
        return metrics.average_precisions(scores[self._scored], gold, len(names), self._tally)


@dataclass(frozen=True)
class Estimate:
    value: float
    variances: Sequence[tuple[float, int]]  # each with its degrees of freedom; NaN for one seed or user

    def _reach(self, level: float) -> float:
        return math.sqrt(sum(variance * special.stdtrit(n, level / 2) ** 2 for variance, n in self.variances))

    @property
    def interval(self) -> tuple[float, float]:
        return self.value - self._reach(LEVEL), self.value + self._reach(LEVEL)

    @property
    def p(self) -> float:
        """The level at which the interval just reaches 0."""
        if math.isnan(self._reach(LEVEL)):
            return math.nan
        if (size := abs(self.value)) < 1e-9:
            return 1.0
        if self._reach(_SMALLEST_P) <= size:
            return _SMALLEST_P
        return math.exp(optimize.brentq(lambda x: self._reach(math.exp(x)) - size, math.log(_SMALLEST_P), 0))


@dataclass(frozen=True)
class Sample:
    """A cell's runs, a row each, as `UserBootstrap.score` scores them."""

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
    return Estimate(float(means[0]), parts)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Adjusted so that, at any level, the chance of even one false finding is at most that level."""
    p = np.array(p_values, float)
    order = np.argsort(p)  # an unknown value comes last, and stays unknown
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return p


def share_interval(hits: Any, size: Any) -> list[np.ndarray]:
    """A share with Wilson's bounds. NaN for a size of 0."""
    z, size = special.ndtri(1 - LEVEL / 2), np.where(size, size, np.nan)
    centre = (hits + z**2 / 2) / (size + z**2)
    reach = z * np.sqrt(hits * (size - hits) / size + z**2 / 4) / (size + z**2)
    return [hits / size, np.maximum(centre - reach, 0), centre + reach]
