"""Classes' shares over time, and which of them are rising by more than chance."""

import numpy as np
import pandas as pd
from scipy import stats

from rcrnn_jax.analyst.tagged import Tagged
from rcrnn_jax.evaluation.statistics import LEVEL

_LEAST_FACTOR = 1.25  # a smaller rise is no news, however sure
_MOST_OF_A_USER = 3  # posts in one group and period, so that one user's thread is no trend
_LEAST_PERIOD = 0.03  # of the usual number of posts
_FEWEST_POSTS = 5  # of a class in a group, for it to be tested


def _dated(tagged: Tagged) -> pd.DataFrame:
    """Each dated post once for each of its groups, and once with the group '' for all."""
    posts = pd.concat([tagged.posts.assign(group=""), *[tagged.mentions] * tagged.has_groups])
    posts = posts[posts["time"].notna()]
    return posts.assign(period=tagged.periods.get_indexer(posts["time"].dt.to_period(tagged.periods.freq)))


def over_time(tagged: Tagged) -> pd.DataFrame:
    """A row for each group, period and class, where the group has posts in that period."""
    posts = _dated(tagged)
    classes = np.arange(len(tagged.shown))
    counts = posts.groupby(["group", "period", "class"]).size().unstack(fill_value=0)
    shown = counts.reindex(columns=classes, fill_value=0).stack().rename("raw").reset_index()
    shown["posts"] = counts.sum(axis=1).repeat(len(classes)).to_numpy()
    shown["period"] = tagged.periods.start_time.date[shown["period"].astype(int)]
    shown["class"] = np.array(tagged.shown, object)[shown["class"].astype(int)]
    return shown[shown["group"] != ""].assign(share=lambda own: (100 * own["raw"] / own["posts"]).round(2))


def rising(tagged: Tagged) -> pd.DataFrame:
    """The classes whose share of a group's posts is higher in the last 1, 2, 4... periods than before.

    Each is a one-sided Fisher test. With Bonferroni's correction for all of them, the chance of even one
    false alarm is at most LEVEL. The group '' is all posts.
    """
    posts, periods = _dated(tagged), tagged.periods
    if len(posts):  # a few posts after a long silence must not stand for "recently"
        sizes = np.bincount(posts["period"])
        first, last = np.flatnonzero(sizes >= _LEAST_PERIOD * np.median(sizes[posts["period"]]))[[0, -1]]
        posts, periods = (
            posts.assign(period=posts["period"].clip(first, last) - first),
            periods[first : last + 1],
        )
    count = len(periods)
    of_user = posts.groupby(["group", "period", "user"]).cumcount()
    posts = posts[(posts["user"] == "").to_numpy() | (of_user < _MOST_OF_A_USER).to_numpy()]
    group, names = pd.factorize(posts["group"], sort=True)
    cells, shape = group * tagged.classes + posts["class"].to_numpy(), (len(names), tagged.classes)
    total, tests = np.bincount(cells, minlength=np.prod(shape)).reshape(shape), []
    for window in (2**power for power in range(count.bit_length() - 1)):
        recent = np.bincount(cells[posts["period"] >= count - window], minlength=total.size).reshape(shape)
        sizes, recent_sizes = total.sum(1), recent.sum(1)
        testable = (total >= _FEWEST_POSTS) & ((recent_sizes > 0) & (recent_sizes < sizes))[:, None]
        groups, classes = np.nonzero(testable[:, : len(tagged.shown)])
        hits, all_hits, size, everyone = (
            recent[groups, classes],
            total[groups, classes],
            recent_sizes[groups],
            sizes[groups],
        )
        columns = {
            "group": names[groups],
            "class": np.array(tagged.shown, object)[classes],
            "since": periods[count - window].start_time.date(),
            "posts": hits,
            "share_before": 100 * (all_hits - hits) / (everyone - size),
            "share": 100 * hits / size,
            "p": _upper_tail(hits, everyone, all_hits, size),
        }
        tests.append(pd.DataFrame(columns))
    if not tests:
        return pd.DataFrame(columns=["group", "class", "since", "posts", "share_before", "share", "p"])
    found = pd.concat(tests)
    found["p"] *= len(found)
    found = found[(found["p"] <= LEVEL) & (found["share"] >= _LEAST_FACTOR * found["share_before"])]
    found = found.sort_values("p", kind="stable").drop_duplicates(["group", "class"])
    return found.round({"share_before": 2, "share": 2})


def _upper_tail(hits: np.ndarray, everyone: np.ndarray, all_hits: np.ndarray, size: np.ndarray) -> np.ndarray:
    """It is slow to compute, so a share that has not risen just gets 1."""
    tail, risen = np.ones(len(hits)), hits * everyone > all_hits * size
    tail[risen] = stats.hypergeom.sf(hits[risen] - 1, everyone[risen], all_hits[risen], size[risen])
    return tail
