"""Fitting a model's thresholds and confidence to posts whose classes have other shares than its labels had.

The posts of a class are taken to look alike in both. Shares follow from the calibrated probabilities by EM
(Saerens et al. 2002), and thresholds are those that would be best if the new probabilities were right.
"""

from dataclasses import replace

import numpy as np

from rcrnn_jax.data.labels import Classes
from rcrnn_jax.evaluation import metrics
from rcrnn_jax.methods.base import probabilities
from rcrnn_jax.methods.calibration import Calibration, precision_thresholds

_ROUNDS = 300
# A weak model's small errors would add up to large ones in the shares among the classes of interest, so each
# round pulls those towards their old proportions. Without a none class, they are all there is to find.
_PULL_BESIDE_NONE, _PULL = 0.7, 0.05
_SHARE_ERROR = 0.35  # of an estimate, times the root of the number of labels that calibrated the model
_STRENGTHS = np.linspace(0, 1.5, 31)  # of the shift that would keep the likeliest class in front
_ESTIMATE_AS_LABELS = 150  # what the estimate counts as, beside a labelled sample
_STANDARD_ERRORS = 3.0
_LEAST_FACTOR = 1.5  # of a class's odds, for a shift to matter


def estimate_shares(calibrated: np.ndarray, expected: np.ndarray, labels: int, has_none: bool) -> np.ndarray:
    """`calibrated` are the new posts' probabilities under the `expected` shares of that many `labels`."""
    shares, own = expected, slice(None, -1 if has_none else None)
    for _ in range(_ROUNDS):
        weighted = calibrated * (shares / expected)
        counts = (weighted / weighted.sum(1, keepdims=True)).sum(0) + 1 / len(expected)
        old = counts[own].sum() * expected[own] / expected[own].sum()
        counts[own] += (_PULL_BESIDE_NONE if has_none else _PULL) * (old - counts[own])
        shares = counts / counts.sum()
    if not has_none:
        return shares
    # An estimate near 0 may be that much too low, and would leave no post with a tag.
    rest = min(np.hypot(1 - shares[-1], _SHARE_ERROR / np.sqrt(labels)), max(1 - shares[-1], 0.5))
    return np.append(shares[:-1] * rest / (1 - shares[-1]), 1 - rest)


def with_sample(shares: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """`gold` are the class indexes of a random sample."""
    counts = np.bincount(gold, minlength=len(shares)) + _ESTIMATE_AS_LABELS * shares
    return counts / counts.sum()


def seems_shifted(calibrated: np.ndarray, expected: np.ndarray, labels: int) -> bool:
    """Whether the mean probabilities are further from `expected` than chance would put them.

    On the `labels` that the model was calibrated with, the two were equal.
    """
    variance = np.maximum(calibrated.var(0), 0.1 * expected * (1 - expected))
    noise = np.sqrt(variance * (1 / labels + 1 / len(calibrated)))
    return bool((abs(calibrated.mean(0) - expected) > _STANDARD_ERRORS * noise).any())


def are_far(shares: np.ndarray, expected: np.ndarray) -> bool:
    factors = shares / (1 - shares) * (1 - expected) / expected
    return bool((abs(np.log(factors)) > np.log(_LEAST_FACTOR)).any())


def refit(
    logits: np.ndarray, calibration: Calibration, shares: np.ndarray, classes: Classes, measure: str
) -> tuple[np.ndarray, Calibration]:
    """Offsets for the model's logits, and the calibration of the logits with those offsets."""
    bias = calibration.bias.astype(float)
    for _ in range(_ROUNDS):  # until the posts' mean probabilities are the shares
        calibrated = probabilities(calibration.factor * logits + bias)
        bias = bias + np.log(shares / (calibrated.mean(0) + 1e-12))
    change = (bias - calibration.bias) / max(float(calibration.factor), 1e-3)

    def expected_score(strength: float) -> float:
        tagged = np.eye(len(shares))[(logits + strength * change).argmax(1)]
        counts = (tagged * calibrated).sum(0), calibrated.sum(0), tagged.sum(0)
        return float(
            metrics.from_counts("macro_f1" if measure == "average_precision" else measure, *counts, classes)
        )

    # One number is chosen, since an offset a class would trust the probabilities too far.
    offsets = max(_STRENGTHS, key=expected_score) * (change - change[-1])
    thresholds = np.array([precision_thresholds(each, each) for each in calibrated.T])
    if np.isfinite(calibration.thresholds).any():  # it promises no more than held-out labels have shown
        thresholds = np.maximum(thresholds, calibration.thresholds)
    return offsets, replace(calibration, bias=bias - calibration.factor * offsets, thresholds=thresholds)
