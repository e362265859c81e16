"""The funnel's tables."""

import itertools

import numpy as np
import pandas as pd

from rcrnn_jax.analyst.tagged import Tagged, by_product
from rcrnn_jax.evaluation.statistics import share_interval

_PAIR = ["user", "product"]


def _of_users(tagged: Tagged) -> pd.DataFrame:
    """The mentions with a stage or unhappiness and a user, oldest first."""
    posts = tagged.posts
    mentions = by_product(
        posts[(posts["user"] != "") & (posts["class"] < len(tagged.stages) + bool(tagged.unhappy))]
    )
    return mentions.assign(stage=np.array(tagged.shown, object)[mentions["class"]])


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
        **{name: staged[name].fillna(unhappy[name]) for name in ("id", "text", "confidence")},
    }
    newest = pd.concat([staged["time"], unhappy["time"]], axis=1).max(axis=1)
    return pd.DataFrame(columns).loc[newest.sort_values(ascending=False, kind="stable").index].reset_index()


def moves(tagged: Tagged) -> pd.DataFrame:
    """Changes of stage for one user and product. Days count from the first post at the earlier stage."""
    mentions = _of_users(tagged)
    mentions = mentions[mentions["class"] < len(tagged.stages)]
    entries = mentions[mentions["class"] != mentions.groupby(_PAIR)["class"].shift()]
    before = entries.groupby(_PAIR)[["class", "time"]].shift()
    steps = pd.DataFrame(
        {
            "from": before["class"],
            "to": entries["class"],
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


def conversions(tagged: Tagged) -> pd.DataFrame:
    """Of the users who were at a stage for a product, the percentage who later reached a further one."""
    mentions = _of_users(tagged).reset_index(drop=True).reset_index(names="order")
    order = mentions.groupby([*_PAIR, "class"])["order"]
    first, last = (
        each.unstack().reindex(columns=range(len(tagged.stages))) for each in (order.min(), order.max())
    )
    rows = []
    for origin, target in itertools.combinations(range(len(tagged.stages)), 2):
        users, converted = int(first[origin].notna().sum()), int((last[target] > first[origin]).sum())
        rates = np.round(100 * np.array(share_interval(converted, users)), 2)
        rows.append((tagged.stages[origin], tagged.stages[target], users, converted, *rates))
    return pd.DataFrame(rows, columns=["from", "to", "users", "converted", "rate", "low", "high"])
