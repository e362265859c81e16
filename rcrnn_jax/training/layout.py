"""The fixed shape of a training step, derived from the data."""

import itertools
from dataclasses import dataclass

import numpy as np

from rcrnn_jax.models.packed import Tier

_TIER_LENGTHS = np.array([8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024])
_SAMPLED_STEPS = 200
_FITTING_SHARE = 0.95  # of random steps under each limit; the others give up a row to the next step
_FITTING_SHARE_TIGHT = 0.25  # for a transformer's words: an unused position costs more than a short step
_TIER_OVERHEAD = 12  # what a tier's loop over its words costs, as a number of posts
_TIER_OVERHEAD_ATTENTION = 2


@dataclass(frozen=True)
class Layout:
    rows: int
    slots: int  # posts in a row
    words: int  # of all the step's posts
    tiers: tuple[Tier, ...]

    @property
    def limits(self) -> np.ndarray:
        """The most that a step's rows may add up to, in each of `costs`."""
        return np.array([self.rows, self.words, *np.cumsum([tier.posts for tier in self.tiers[:-1]])], int)

    def costs(self, lengths: np.ndarray) -> np.ndarray:
        """For each row of post lengths: 1, its words, and its posts too long for each tier but the first."""
        too_long = [(lengths > tier.words).sum(1) for tier in self.tiers[1:]]
        return np.stack([np.ones(len(lengths), int), lengths.sum(1), *too_long], 1)

    def shard(self, lengths: np.ndarray, shards: int) -> "Layout":
        """The shape that holds any one device's share of any step."""
        rows = -(-self.rows // shards)
        _, words, *longer = np.minimum(self.limits, np.sort(self.costs(lengths), 0)[-rows:].sum(0))
        tiers = _tiers([tier.words for tier in self.tiers], longer, rows * self.slots)
        return Layout(rows, self.slots, int(words), tiers)


def derive_layout(lengths: np.ndarray, batch_posts: int, attends: bool = False) -> Layout:
    """`lengths` has the words of each post, as [rows, slots]. Any one row fits a step alone."""
    slots = lengths.shape[1]
    rows = min(max(1, round(batch_posts / slots)), len(lengths))
    sample = np.random.default_rng(0).integers(len(lengths), size=(_SAMPLED_STEPS, rows))

    def room(per_row: np.ndarray, share: float = _FITTING_SHARE) -> int:
        return int(max(np.quantile(per_row[sample].sum(1), share, method="higher"), per_row.max()))

    longest = round_up(lengths.max(), 8)
    longer = {int(n): room((lengths > n).sum(1)) for n in _TIER_LENGTHS[longest > _TIER_LENGTHS][::-1]}
    options = (
        _tiers([longest, *cuts], [longer[n] for n in cuts], rows * slots)
        for count in range(4)
        for cuts in itertools.combinations(longer, count)
    )
    overhead, power = (_TIER_OVERHEAD_ATTENTION, 2) if attends else (_TIER_OVERHEAD, 1)
    tiers = min(options, key=lambda tiers: sum((posts + overhead) * words**power for posts, words in tiers))
    words = room(lengths.sum(1), _FITTING_SHARE_TIGHT if attends else _FITTING_SHARE)
    return Layout(rows, slots, round_up(words, 32), tiers)


def _tiers(lengths: list[int], longer: list[int], posts: int) -> tuple[Tier, ...]:
    sizes = np.diff([0, *longer, posts])
    return tuple(Tier(int(size), words) for size, words in zip(sizes, lengths, strict=True) if size)


def round_up(number: float, multiple: int) -> int:
    return int(max(1, -(-number // multiple))) * multiple
