"""The funnel's tables."""

import numpy as np
import pandas as pd

from rcrnn_jax.analyst.counts import Tallies, corrected, count
from rcrnn_jax.analyst.tagged import Tagged

FEWEST_SAMPLED = 30  # labels that a group needs before its estimate is its own
_PAIR = ["user", "product"]


def _of_users(tagged: Tagged) -> pd.DataFrame:
    """The mentions with a stage or unhappiness and a user, oldest first."""
    mentions = tagged.mentions
    mentions = mentions[(mentions["user"] != "") & (mentions["tag"] < len(tagged.shown))]
    return mentions.assign(stage=np.array(tagged.shown, object)[mentions["tag"]])


def latest_stages(tagged: Tagged, expiry_days: float) -> pd.DataFrame:
    """A row for each user and product, newest first. Unhappiness is a flag, and replaces no stage."""
    mentions = _of_users(tagged)
    staged, unhappy = (
        part.drop_duplicates(_PAIR, keep="last").set_index(_PAIR)
        for part in (
            mentions[mentions["stage"] != tagged.unhappy],
            mentions[mentions["stage"] == tagged.unhappy],
        )
    )
    pairs = staged.index.union(unhappy.index, sort=False)
    staged, unhappy = staged.reindex(pairs), unhappy.reindex(pairs)
    expires = staged["time"] + pd.Timedelta(days=expiry_days)
    columns = {
        "stage": staged["stage"].fillna(""),
        "date": staged["time"].dt.date,
        "expires": expires.dt.date,
        "current": staged["stage"].notna() & ~(expires < tagged.as_of),
        "unhappy": unhappy["stage"].notna(),
        "unhappy_date": unhappy["time"].dt.date,
        **{name: staged[name].fillna(unhappy[name]) for name in ("id", "text")},
    }
    newest = pd.concat([staged["time"], unhappy["time"]], axis=1).max(axis=1)
    return pd.DataFrame(columns).loc[newest.sort_values(ascending=False, kind="stable").index].reset_index()


def moves(tagged: Tagged) -> pd.DataFrame:
    """Changes of stage for one user and product. Days count from the first post at the earlier stage."""
    mentions = _of_users(tagged)
    mentions = mentions[mentions["tag"] < len(tagged.stages)]
    entries = mentions[mentions["tag"] != mentions.groupby(_PAIR)["tag"].shift()]
    before = entries.groupby(_PAIR)[["tag", "time"]].shift()
    steps = pd.DataFrame(
        {
            "from": before["tag"],
            "to": entries["tag"],
            "days": (entries["time"] - before["time"]) / pd.Timedelta(days=1),
        }
    )
    rows = [
        (tagged.stages[int(origin)], tagged.stages[int(target)], len(days), *days.quantile([0.5, 0.25, 0.75]))
        for (origin, target), days in steps.groupby(["from", "to"])["days"]
    ]
    return pd.DataFrame(
        rows, columns=["from", "to", "moves", "median_days", "lower_quartile", "upper_quartile"]
    )


def post_counts(tagged: Tagged, by: str) -> pd.DataFrame:
    """Posts a class, in all or by `product` or `period`: as tagged and, with a sample, corrected."""
    posts = tagged.mentions if by == "product" else tagged.posts
    if by == "period":
        posts = posts[posts["time"].notna()]
        periods = _periods(posts["time"])
        every = pd.period_range(periods.min(), periods.max()) if len(posts) else pd.PeriodIndex([], freq="D")
        groups, names = every.get_indexer(periods), every.start_time.date
    else:
        groups, names = pd.factorize(
            posts["product"] if by == "product" else np.full(len(posts), "all"), sort=True
        )
    shape = len(names), tagged.classes
    figures = {"raw": count(groups, posts["tag"].to_numpy(), shape)}
    if tagged.is_corrected:
        figures |= _corrected(posts, groups, shape)
    index = pd.MultiIndex.from_product([names, tagged.shown], names=["group", "class"])
    columns = {
        name: np.broadcast_to(values, shape)[:, : len(tagged.shown)].ravel()
        for name, values in figures.items()
    }
    return pd.DataFrame(columns, index).round(1).reset_index()


def _corrected(posts: pd.DataFrame, groups: np.ndarray, shape: tuple[int, int]) -> dict[str, np.ndarray]:
    """Posts with a label from outside the sample count by it. Those that it passed over form groups apart."""
    tags, labels, sampled = (posts[name].to_numpy() for name in ("tag", "label", "sampled"))
    known = (labels >= 0) & ~sampled
    apart = groups + shape[0] * posts["passed_over"].to_numpy()
    tallies = Tallies.of(apart[~known], tags[~known], labels[~known], (2 * shape[0], shape[1]))
    certain = count(groups[known], labels[known], shape)
    estimate, low, high = (certain + np.add(*np.split(each, 2)) for each in corrected(tallies))
    size, open_ = (np.bincount(groups[which], minlength=shape[0])[:, None] for which in (sampled, labels < 0))
    too_small = (size < FEWEST_SAMPLED) & (open_ > 0)
    return {"corrected": estimate, "low": low, "high": high, "sampled": size, "sample_too_small": too_small}


def _periods(times: pd.Series) -> pd.Series:
    days = (times.max() - times.min()) / pd.Timedelta(days=1) if times.notna().any() else 0
    return times.dt.to_period("D" if days <= 45 else "W" if days <= 200 else "M" if days <= 3000 else "Y")
