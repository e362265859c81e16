"""Counts of classes in groups of posts, corrected for a model's errors by a random sample of labelled posts.

A class's count is its tagged posts, less the false alarms among them, plus the misses among the others.

Intervals assume nothing but the random draw. Each group's own sample bounds its share of false alarms and its
share of misses, and the two are added. This is prediction-powered inference (Angelopoulos et al. 2023) with
the tags as strata, and with Clopper and Pearson's bounds, since normal ones fail for rare classes.

Estimates need more help: from a few dozen labels, the unbiased one is worse than the raw count. So a
correction is trusted as far as it stands out from the noise in all classes and groups (empirical Bayes).
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

_TAIL, _TINY = 0.025, 1e-9
_SPREADS = np.geomspace(0.05, 2, 12)  # of a bias, as a share of the errors that it is the balance of
_EVEN_ODDS, _OWN_ODDS = _SPREADS**0, _SPREADS**2  # of each spread; groups are expected to differ
_SHIFT, _SHIFT_SPREAD = 0.4, 0.5  # what is expected of the prevalence shift, as a share of it


@dataclass(frozen=True, eq=False)
class Tallies:
    """Numbers of posts, each [groups, classes]."""

    tagged: np.ndarray  # with the class
    others: np.ndarray  # with any other
    sampled_tagged: np.ndarray
    sampled_others: np.ndarray
    false_alarms: np.ndarray  # among the sampled
    misses: np.ndarray

    @staticmethod
    def of(groups: np.ndarray, tags: np.ndarray, labels: np.ndarray, shape: tuple[int, int]) -> "Tallies":
        """From each post's group, tag and label, which is -1 outside the sample."""
        sampled, wrong = labels >= 0, (labels >= 0) & (labels != tags)
        tagged, checked = count(groups, tags, shape), count(groups[sampled], tags[sampled], shape)
        return Tallies(
            tagged,
            tagged.sum(1, keepdims=True) - tagged,
            checked,
            checked.sum(1, keepdims=True) - checked,
            count(groups[wrong], tags[wrong], shape),
            count(groups[wrong], labels[wrong], shape),
        )

    @property
    def total(self) -> "Tallies":
        return Tallies(*(each.sum(0, keepdims=True) for each in vars(self).values()))

    @property
    def posts(self) -> np.ndarray:
        return self.tagged + self.others

    @property
    def sampled(self) -> np.ndarray:
        return self.sampled_tagged + self.sampled_others


def count(groups: np.ndarray, classes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.bincount(groups * shape[1] + classes, minlength=shape[0] * shape[1]).reshape(shape)


def corrected(tallies: Tallies) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's estimated posts of each class, and their 95% bounds."""
    low, high = _interval(tallies)
    return (tallies.tagged + _bias(tallies)).clip(low, high), low, high


def _interval(t: Tallies) -> tuple[np.ndarray, np.ndarray]:
    """The two strata's distances to their bounds add as squares (Zou and Donner 2008)."""
    right = _unsampled(t.sampled_tagged - t.false_alarms, t.sampled_tagged, t.tagged)
    missed = _unsampled(t.misses, t.sampled_others, t.others)
    least = t.sampled_tagged - t.false_alarms + t.misses  # that the sample's labels allow
    most = least + t.posts - t.sampled
    unchecked = t.tagged * (t.sampled_tagged == 0) + t.others * (t.sampled_others == 0)
    centre = least + right[1] + missed[1]
    low = centre - np.hypot(right[1] - right[0], missed[1] - missed[0])
    high = centre + np.hypot(right[2] - right[1], missed[2] - missed[1]) + unchecked
    return np.floor(low + _TINY).clip(least, most), np.ceil(high - _TINY).clip(least, most)


def _unsampled(found: np.ndarray, sampled: np.ndarray, size: np.ndarray) -> np.ndarray:
    """How many of a sampled stratum's other posts are of the class: lower bound, estimate, upper bound."""
    rest, share = (size - sampled) * (sampled > 0), found / np.maximum(sampled, 1)
    worth = sampled * rest / np.maximum(size, 1)  # the fewer are left, the more they vary themselves
    hits, others = share * worth, (1 - share) * worth
    low = np.where(hits > 0, special.betaincinv(hits, others + 1, _TAIL), 0)
    high = np.where(others > 0, special.betaincinv(hits + 1, others, 1 - _TAIL), 1)
    return rest * np.array([np.minimum(low, share), share, np.maximum(high, share)])


def _bias(t: Tallies) -> np.ndarray:
    """How many more posts each group has of each class than are tagged with it."""
    total = t.total
    if not total.sampled.any():
        return np.zeros(t.tagged.shape)
    # Two labels' worth of the error rate of all classes steadies a rare class's own.
    typical = (total.false_alarms.sum() + 0.5) / (total.sampled[0, 0] + 1)
    alarm_rate = (total.false_alarms + 2 * typical) / (total.sampled_tagged + 2)
    miss_rate = (total.misses + 0.5) / (total.sampled_others + 1)
    alarms, misses = total.tagged * alarm_rate, total.others * miss_rate
    noise = alarms * (1 - alarm_rate) + misses * (1 - miss_rate)

    # The sample's balance of misses and false alarms, as if it held its fair share of tagged posts.
    share = t.sampled / np.maximum(t.posts, 1)
    surplus = t.sampled_tagged - share * t.tagged
    balance = t.misses - t.false_alarms + surplus * (alarm_rate + miss_rate)

    # A group's part of all errors lies between its part of the posts and its part of the tags.
    size = t.posts / total.posts
    part = (size + (t.tagged + size) / (total.tagged + 1)) / 2
    variance = share * part * noise + _TINY

    # Three biases in turn: the one that groups share, the one that follows prevalence, and a group's own.
    seen = (share * part).sum(0, keepdims=True)
    overall = _shrunk(balance.sum(0, keepdims=True), seen, seen * noise, alarms + misses)
    bias = part * overall
    shift = _prevalence_shift(t, size, alarms, total.tagged + overall)
    evidence = (share * shift * (balance - share * bias) / variance).sum() + _SHIFT / _SHIFT_SPREAD**2
    bias += shift * evidence / (((share * shift) ** 2 / variance).sum() + 1 / _SHIFT_SPREAD**2)
    own = _shrunk(balance - share * bias, share, variance, part * (alarms + misses), _OWN_ODDS)
    bias += own - part * own.sum(0)
    return balance + (1 - share) * bias


def _prevalence_shift(t: Tallies, size: np.ndarray, alarms: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Were error rates equal in all groups, tags would understate their differences by this much.

    That is Rogan and Gladen's 1978 correction, for the differences that chance does not explain.
    """
    total = t.total
    recall = (total.tagged - alarms) / np.maximum(truth, 1)
    false_alarm_rate = alarms / np.maximum(total.posts - truth, 1)
    excess = t.tagged - total.tagged * size
    by_chance = (total.tagged * size * (1 - size)).sum(0) / ((excess**2).sum(0) + _TINY)
    return (1 - by_chance).clip(0) * excess * (1 / (recall - false_alarm_rate).clip(0.3, 1) - 1)


def _shrunk(
    observed: np.ndarray,
    share: np.ndarray,
    variance: np.ndarray,
    errors: np.ndarray,
    odds: np.ndarray = _EVEN_ODDS,
) -> np.ndarray:
    """The posterior mean of biases, of each of which a share was observed with noise of this variance."""
    prior = (_SPREADS[:, None, None] * errors) ** 2
    spread = share**2 * prior + variance + _TINY
    fit = -0.5 * (np.log(spread) + observed**2 / spread).sum((1, 2))
    return np.tensordot(special.softmax(fit + np.log(odds)), share * prior / spread, 1) * observed
