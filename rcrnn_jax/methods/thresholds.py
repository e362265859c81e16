"""A threshold a class: the offsets to the scores that are best for the measure on held-out posts.

Three things keep a few posts from deciding. A softmax takes the place of the argmax. Each label is mixed
with the post's calibrated probabilities. And a penalty pulls each class's offset towards one that all
share, and that one towards 0: the fewer posts, the harder.
"""

import numpy as np
from scipy import optimize, special

from rcrnn_jax.data.labels import UNLABELLED, Classes
from rcrnn_jax.evaluation import metrics
from rcrnn_jax.methods.calibration import fit_softmax

_SOFTNESS = 0.1  # the softmax's temperature, in standard deviations of a post's scores
_CALIBRATED_SHARE = 0.7


def tune_offsets(
    scores: np.ndarray, gold: np.ndarray, classes: Classes, measure: str = "macro_f1"
) -> np.ndarray:
    """The none class's offset is 0. Average precision has no threshold, so there tags follow macro F1."""
    size, known = len(classes.names), (gold != UNLABELLED) & (gold < len(classes.names))
    scores, labels = scores[known].astype(float), gold[known, None] == np.arange(size)
    counts, free = labels.sum(0), np.arange(size) < size - classes.has_none
    share = metrics.class_shares(measure, counts, classes)
    over = share * counts > 0
    if not (over.any() and (spread := np.median(scores.std(1))) > 0):
        return np.zeros(size)
    scores = (scores - scores.mean(1, keepdims=True)) / spread
    factor, bias = fit_softmax(scores, labels)
    right = _CALIBRATED_SHARE * special.softmax(factor * scores + bias, 1) + (1 - _CALIBRATED_SHARE) * labels
    support = right.sum(0)
    # The measure is a weighted sum of the F1 of pools: a class each, or one of all that count.
    pools, weights = (share[None], np.ones(1)) if metrics.is_pooled(measure) else (np.eye(size), share)
    penalty = np.append(1 / over.sum() / np.maximum(counts, 1), 1 / counts[over].sum())

    def offsets(own_and_common: np.ndarray) -> np.ndarray:
        return free * (own_and_common[:-1] + own_and_common[-1])

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        chosen = special.softmax((scores + offsets(x)) / _SOFTNESS, 1)
        total = pools @ (support + chosen.sum(0)) + 1e-9
        f1 = 2 * pools @ (chosen * right).sum(0) / total
        gain = chosen * (2 * right * ((weights / total) @ pools) - (weights * f1 / total) @ pools)
        slope = free * (gain.sum(0) - gain.sum(1) @ chosen) / _SOFTNESS
        return penalty @ x**2 - weights @ f1, 2 * penalty * x - np.append(slope, slope.sum())

    return spread * offsets(optimize.minimize(loss, np.zeros(size + 1), jac=True, method="L-BFGS-B").x)
