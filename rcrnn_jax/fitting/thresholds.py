"""A threshold a class: the offsets to the scores that give the best macro F1 on held-out posts.

F1 is smoothed by a softmax in place of the argmax, so that no single post decides. A penalty pulls each
class's offset towards one that all share, and that one towards 0; the fewer posts, the harder.
"""

import numpy as np
from scipy import optimize

from rcrnn_jax import metrics
from rcrnn_jax.data.labels import UNLABELLED, Classes
from rcrnn_jax.methods.base import probabilities

_SOFTNESS = 0.2  # the softmax's temperature, in standard deviations of a post's scores
_SHRINKAGE = 1.0


def tune_offsets(scores: np.ndarray, gold: np.ndarray, classes: Classes) -> np.ndarray:
    """The none class's offset is 0."""
    size, labelled = len(classes.names), gold != UNLABELLED
    scores, right = scores[labelled].astype(float), gold[labelled, None] == np.arange(size)
    support, free = right.sum(0), np.arange(size) < size - classes.has_none
    over = metrics.of_interest(support, classes)
    if not (over.any() and (spread := np.median(scores.std(1))) > 0):
        return np.zeros(size)
    share = over / over.sum()
    penalty = _SHRINKAGE * np.append(1 / over.sum() / np.maximum(support, 1), 1 / support[over].sum())

    def offsets(own_and_common: np.ndarray) -> np.ndarray:
        return free * (own_and_common[:-1] + own_and_common[-1])

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        chosen = probabilities((scores / spread + offsets(x)) / _SOFTNESS)
        total = support + chosen.sum(0) + 1e-9
        f1 = 2 * (chosen * right).sum(0) / total
        gain = chosen * (2 * right - f1) * (share / total)
        slope = free * (gain.sum(0) - gain.sum(1) @ chosen) / _SOFTNESS
        return penalty @ x**2 - share @ f1, 2 * penalty * x - np.append(slope, slope.sum())

    return spread * offsets(optimize.minimize(loss, np.zeros(size + 1), jac=True, method="L-BFGS-B").x)
