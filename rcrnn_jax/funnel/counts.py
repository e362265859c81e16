"""Counts of classes, corrected for a model's errors by a random sample of labelled posts.

The posts with one tag are a stratum. The sample shows what share of each stratum truly is of each class, and
the corrected count is the sum over strata of size times share. An interval draws each share from its Jeffreys
posterior, and then the stratum's posts of that class from the share.
"""

from dataclasses import dataclass

import numpy as np

_DRAWS = 2000


@dataclass(frozen=True, eq=False)
class Correction:
    sample: np.ndarray  # counts as [strata, true classes]. A stratum's tag is its index modulo the classes.

    def __call__(self, tagged: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From counts [groups, strata]: each group's estimated posts of each class, and their 95% bounds."""
        (strata, classes), sampled = self.sample.shape, self.sample.sum(1, keepdims=True)
        as_tagged = np.eye(classes)[np.arange(strata) % classes]
        estimates = tagged @ np.where(sampled > 0, self.sample / np.maximum(sampled, 1), as_tagged)
        rng = np.random.default_rng(0)
        shares = rng.beta(self.sample + 0.5, sampled - self.sample + 0.5, (_DRAWS, strata, classes))
        low, high = np.empty((2, *estimates.shape))
        for group, sizes in enumerate(tagged):
            draws = rng.binomial(sizes[sizes > 0, None], shares[:, sizes > 0]).sum(1)
            low[group], high[group] = np.quantile(draws, [0.025, 0.975], axis=0)
        return estimates, np.minimum(low, estimates), np.maximum(high, estimates)
