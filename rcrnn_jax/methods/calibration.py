"""From any model's scores to the probability that a tag is right, fitted on held-out posts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.files import read_arrays, write_arrays
from rcrnn_jax.methods.base import probabilities

_BIAS_PENALTY = 0.05  # keeps the fit finite for a class without posts
_FEWEST_POSTS = 10  # that may vouch for a precision
_PRIOR_POSTS = 30  # how many labels the calibrated probabilities count as, in the estimate of a precision
_CAUTION = 0.5  # standard errors off that estimate, since the lowest threshold that passes is a lucky one
_USUAL_FACTOR = 1.2  # for logits of spread 1, as calibration finds it on models with few labels
_PERCENTS = np.arange(101)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Probabilities are softmax(factor logits + bias)."""

    factor: np.ndarray
    bias: np.ndarray
    thresholds: np.ndarray  # [classes, percent]: the least probability that keeps that precision, or infinity

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return probabilities(self.factor * logits + self.bias)

    def threshold(self, index: int, percent: float) -> float:
        return float(self.thresholds[index, math.ceil(round(percent, 6))])

    def highest_precision(self, index: int) -> int:
        """In percent; 0 if there were too few posts to tell."""
        return int(_PERCENTS[np.isfinite(self.thresholds[index])].max(initial=0))

    def save(self, folder: Path) -> None:
        write_arrays(
            folder / "calibration.safetensors",
            {"factor": self.factor, "bias": self.bias, "floors": self.thresholds},
        )

    @staticmethod
    def load(folder: Path) -> "Calibration":
        saved = read_arrays(folder / "calibration.safetensors")
        return Calibration(saved["factor"], saved["bias"], saved["floors"])


def calibrate(logits: np.ndarray, gold: np.ndarray) -> Calibration:
    """A label that the model lacks has no say in the probabilities, and counts against every precision."""
    logits, gold = logits[gold != UNLABELLED].astype(float), gold[gold != UNLABELLED]
    size = logits.shape[1]
    labels, spread = gold[:, None] == np.arange(size), np.median(logits.std(1)) or 1
    doubt = 1 / (len(gold) + 2)  # as in Platt's scaling: a few posts, all right, prove no certainty
    factor, bias = fit_softmax(logits[gold < size] / spread, (1 - doubt) * labels[gold < size] + doubt / size)
    calibrated = probabilities(factor / spread * logits + bias)
    return Calibration(
        np.array(factor / spread), bias, np.array(list(map(precision_thresholds, calibrated.T, labels.T)))
    )


def precision_thresholds(probabilities: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each percent of precision, the least probability of one class that keeps it."""
    order, taken = np.argsort(-probabilities), np.arange(1, len(probabilities) + 1)
    probabilities = probabilities[order]
    share = (right[order].cumsum() + _PRIOR_POSTS * probabilities.cumsum() / taken) / (taken + _PRIOR_POSTS)
    precision = 100 * (share - _CAUTION * np.sqrt((share * (1 - share)).clip(0) / taken))
    usable = (taken >= _FEWEST_POSTS) & (np.diff(probabilities, append=-1) < 0)  # ties cannot be parted
    best_from_here = np.maximum.accumulate(np.where(usable, precision, -1)[::-1])[::-1]
    return np.append(np.inf, probabilities)[np.searchsorted(-best_from_here, -_PERCENTS, "right")]


def fit_softmax(scores: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """The one factor a and the biases b with which softmax(a scores + b) is nearest to the targets."""
    from scipy import optimize, special  # slow to import, and tagging needs neither

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        logs, bias = special.log_softmax(x[0] * scores + x[1:], 1), x[1:]
        excess = np.exp(logs) - targets
        slope = np.append((excess * scores).sum(), excess.sum(0) + 2 * _BIAS_PENALTY * bias)
        return _BIAS_PENALTY * bias @ bias - (logs * targets).sum(), slope

    x = optimize.minimize(loss, np.append(1, np.zeros(scores.shape[1])), jac=True, method="L-BFGS-B").x
    return x[0], x[1:]


def posterior_mean(values: np.ndarray, logits: Sequence[np.ndarray], gold: np.ndarray) -> float:
    """Of `values`, given the logits that each leads to on held-out posts. With few posts, near their mean.

    It rests on the log loss after calibration, which few posts measure far better than they do F1.
    """
    losses, labels = np.zeros(len(values)), gold[:, None] == np.arange(logits[0].shape[1])
    for index, each in enumerate(logits if len(gold) else ()):
        factor, bias = fit_softmax(each.astype(float), labels)
        losses[index] = -np.log(probabilities(factor * each + bias)[labels] + 1e-12).sum()
    return float(probabilities(-losses[None])[0] @ values)


def uncalibrated(logits: np.ndarray) -> Calibration:
    """For a model without held-out labels, from its logits on any posts. It vouches for no precision."""
    size = logits.shape[1]
    factor = _USUAL_FACTOR / (np.median(logits.std(1)) or 1)
    return Calibration(np.array(factor), np.zeros(size), np.full((size, len(_PERCENTS)), np.inf))
