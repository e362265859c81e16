"""The funnel's tables."""

import numpy as np
import pandas as pd

from rcrnn_jax.funnel.tagged import Tagged

_PAIR = ["user", "product"]


def _of_users(tagged: Tagged) -> pd.DataFrame:
    """The mentions with a stage or unhappiness and a user, oldest first."""
    mentions = tagged.mentions
    mentions = mentions[(mentions["user"] != "") & (mentions["tag"] < len(tagged.classes) - 1)]
    return mentions.assign(stage=np.array(tagged.classes, object)[mentions["tag"]])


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
    groups = (
        posts["product"]
        if by == "product"
        else _periods(posts["time"])
        if by == "period"
        else pd.Series("all", posts.index)
    )
    strata = posts.groupby([groups.rename("group"), "stratum"]).size().unstack(fill_value=0)
    strata = strata.reindex(columns=range(2 * len(tagged.classes)), fill_value=0)
    if by == "period" and len(strata):
        strata = strata.reindex(pd.period_range(strata.index.min(), strata.index.max()), fill_value=0)
        strata.index = strata.index.start_time.date
    sizes = strata.to_numpy(int)
    figures = {"raw": np.add(*np.split(sizes, 2, 1))}
    if tagged.correction:
        figures |= zip(("corrected", "low", "high"), tagged.correction(sizes), strict=True)
    index = pd.MultiIndex.from_product([strata.index, tagged.classes[:-1]], names=["group", "class"])
    return pd.DataFrame(
        {name: values[:, :-1].ravel().round(1) for name, values in figures.items()}, index
    ).reset_index()


def _periods(times: pd.Series) -> pd.Series:
    days = (times.max() - times.min()) / pd.Timedelta(days=1) if times.notna().any() else 0
    return times.dt.to_period("D" if days <= 45 else "W" if days <= 200 else "M" if days <= 3000 else "Y")
