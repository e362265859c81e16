"""The weight of the SVM's vote, chosen on held-out posts."""

import numpy as np

from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.methods.calibration import posterior_mean

_FACTORS = np.linspace(0, 2, 7)
_LEAST_FACTOR = 0.1  # a smaller vote is not worth the SVM's time in tagging
_IMPOSSIBLE = -60  # a fold gives a lower log probability to a class that it never saw


def vote_factor(logits: np.ndarray, vote: np.ndarray, gold: np.ndarray) -> float:
    """How much of `vote` to add to `logits`. It is a posterior mean, so with few posts it stays near 1."""
    posts = np.flatnonzero((gold != UNLABELLED) & (gold < logits.shape[1]))
    posts = posts[logits[posts, gold[posts]] > _IMPOSSIBLE]
    mixed = [(logits + each * vote)[posts] for each in _FACTORS]
    factor = round(posterior_mean(_FACTORS, mixed, gold[posts]), 2)
    return factor if factor >= _LEAST_FACTOR else 0.0
