"""The fixed shape of a training step, derived from the data."""

import itertools
from dataclasses import dataclass

import numpy as np

from rcrnn_jax.models.packed import Bucket

_BUCKET_LENGTHS = np.array([8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024])
_SAMPLED_STEPS = 200
_FITTING_SHARE = 0.95  # of random steps under each limit; the others give up a row to the next step
_FITTING_SHARE_TIGHT = 0.25  # for a transformer's words: an unused position costs more than a short step
_BUCKET_OVERHEAD = 12  # what a bucket's loop over its words costs, as a number of posts
_BUCKET_OVERHEAD_ATTENTION = 2


@dataclass(frozen=True)
class Layout:
    rows: int
    slots: int  # posts in a row
    timelines: int  # in all the step's rows
    words: int  # of all the step's posts
    buckets: tuple[Bucket, ...]

    @property
    def limits(self) -> np.ndarray:
        """The most that a step's rows may add up to, in each of `costs`."""
        longer = np.cumsum([bucket.posts for bucket in self.buckets[:-1]])
        return np.array([self.rows, self.timelines, self.words, *longer], int)

    def costs(self, lengths: np.ndarray, timelines: np.ndarray) -> np.ndarray:
        """For each row: 1, its timelines, its words, and its posts too long for each bucket but the first."""
        too_long = [(lengths > bucket.words).sum(1) for bucket in self.buckets[1:]]
        return np.stack([np.ones(len(lengths), int), timelines, lengths.sum(1), *too_long], 1)

    def shard(self, costs: np.ndarray, shards: int) -> "Layout":
        """The shape that holds any one device's share of any step."""
        rows = -(-self.rows // shards)
        _, timelines, words, *longer = np.minimum(self.limits, np.sort(costs, 0)[-rows:].sum(0))
        buckets = _buckets([bucket.words for bucket in self.buckets], longer, rows * self.slots)
        return Layout(rows, self.slots, int(timelines), int(words), buckets)


def derive_layout(
    lengths: np.ndarray, timelines: np.ndarray | None, batch_posts: int, attends: bool
) -> Layout:
    """`lengths` has the words of each post, as [rows, slots]. Any one row fits a step alone.

    Each row's number of `timelines` is given if each will take a padded row of its own.
    """
    slots = lengths.shape[1]
    rows = min(max(1, round(batch_posts / slots)), len(lengths))
    sample = np.random.default_rng(0).integers(len(lengths), size=(_SAMPLED_STEPS, rows))

    def capacity(per_row: np.ndarray, share: float = _FITTING_SHARE) -> int:
        return int(max(np.quantile(per_row[sample].sum(1), share, method="higher"), per_row.max()))

    longest = round_up(lengths.max(), 8)
    longer = {
        int(n): capacity((lengths > n).sum(1)) for n in _BUCKET_LENGTHS[longest > _BUCKET_LENGTHS][::-1]
    }
    options = (
        _buckets([longest, *cuts], [longer[n] for n in cuts], rows * slots)
        for count in range(4)
        for cuts in itertools.combinations(longer, count)
    )
    overhead, power = (_BUCKET_OVERHEAD_ATTENTION, 2) if attends else (_BUCKET_OVERHEAD, 1)
    buckets = min(
        options, key=lambda buckets: sum((posts + overhead) * words**power for posts, words in buckets)
    )
    words = capacity(lengths.sum(1), _FITTING_SHARE_TIGHT if attends else _FITTING_SHARE)
    most_timelines = rows * slots if timelines is None else capacity(timelines, 1)
    return Layout(rows, slots, most_timelines, round_up(words, 32), buckets)


def _buckets(lengths: list[int], longer: list[int], posts: int) -> tuple[Bucket, ...]:
    sizes = np.diff([0, *longer, posts])
    return tuple(Bucket(int(size), words) for size, words in zip(sizes, lengths, strict=True) if size)


def round_up(number: float, multiple: int) -> int:
    return int(max(1, -(-number // multiple))) * multiple
