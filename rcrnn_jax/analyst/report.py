"""Writing the report on tagged posts: a page to read, and tables to act on."""

import math
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rcrnn_jax.analyst import funnel, trends
from rcrnn_jax.analyst.findings import findings, named, period_name
from rcrnn_jax.analyst.shares import FEWEST_SAMPLED, post_counts
from rcrnn_jax.analyst.tagged import Tagged, Wishes, read_tagged
from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.evaluation.statistics import LEVEL
from rcrnn_jax.files import local_path, write_text
from rcrnn_jax.pages import plots
from rcrnn_jax.pages.templating import Shown, fill
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import cell_text
from rcrnn_jax.tables.writing import check_output, write_table

_SHOWN_GROUPS, _PLOTTED_GROUPS, _SHOWN_ROWS, _SHOWN_CLASSES = 25, 6, 50, 12
_TABLES = ("counts", "over_time", "rising", "users", "moves", "conversions", "disagreements")


def report_funnel(
    data: Source,
    workdir: str | os.PathLike[str],
    labels: Source | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    stages: Sequence[str] | None = None,
    unhappy: str | None = None,
    expiry_days: float = 61,
    by: str | None = None,
    period: str | None = None,
) -> Path:
    """Counts any classes `by` a column and by `period`, with a funnel where they are stages.

    It writes into `workdir`/funnel, and returns the page. A random sample's `labels` correct the counts.
    """
    if not 0 < expiry_days <= 36_500:
        raise UserError("expiry_days must be above 0 and at most 36500.")
    folder = local_path(workdir) / "funnel"
    for name in _TABLES:
        check_output(folder / f"{name}.csv", data, labels)
    tagged = read_tagged(data, labels, Wishes(stages, unhappy, by, period, expiry_days), overrides)
    counts = {each: post_counts(tagged, each) for each in ("all", tagged.by, "period")}
    tables = {
        "counts": pd.concat([part.assign(by=each)[["by", *part]] for each, part in counts.items()]),
        "rising": trends.rising(tagged),
    }
    if tagged.has_groups and len(tagged.periods):
        tables["over_time"] = trends.over_time(tagged)
    if tagged.stages:
        tables["users"] = funnel.latest_stages(tagged, expiry_days)
        tables |= {"moves": funnel.moves(tagged), "conversions": funnel.conversions(tagged)}
    if len(tagged.disagreements):
        tables["disagreements"] = tagged.disagreements
    page = _page(tagged, counts, tables, expiry_days)
    for name in _TABLES:
        if name in tables:
            write_table(tables[name], folder / f"{name}.csv")
        else:  # an earlier report's would pass for this one's
            (folder / f"{name}.csv").unlink(missing_ok=True)
    write_text(folder / "index.html", page)
    log.info(f"Wrote index.html, {', '.join(f'{name}.csv' for name in tables)} in {folder}.")
    return folder / "index.html"


def _page(
    tagged: Tagged, counts: dict[str, pd.DataFrame], tables: dict[str, pd.DataFrame], expiry: float
) -> str:
    kind, name = "corrected" if tagged.is_corrected else "raw", partial(named, tagged)
    totals = (
        counts["all"] if tagged.stages else counts["all"].sort_values(kind, ascending=False, kind="stable")
    )
    classes = totals["class"][:_SHOWN_CLASSES].tolist()

    def shown(part: pd.DataFrame) -> pd.DataFrame:
        """The classes that the page has room for, in its order and under its names."""
        part = part[part["class"].isin(classes)].sort_values(
            "class", key=lambda own: own.map(classes.index), kind="stable"
        )
        return part.assign(**{"class": part["class"].map(name)})

    groups, coloured = shown(counts[tagged.by]), len(tagged.stages) or len(classes)
    largest = groups.groupby("group")["raw"].sum().nlargest(_SHOWN_GROUPS).index
    shares = shown(tables.get("over_time", pd.DataFrame(columns=["group", "period", "class", "posts"])))
    periods = shares[shares["posts"] >= plots.FEWEST_POSTS].groupby("group")["period"].nunique()
    plotted = [group for group in largest if periods.get(group, 0) > 1][:_PLOTTED_GROUPS]
    times = tagged.posts["time"].dropna()
    return fill(
        "funnel.html",
        tagged=tagged,
        dates=(times.min().date(), times.max().date(), period_name(tagged)) if len(times) else None,
        findings=findings(tagged, counts, tables["rising"], tables.get("conversions", pd.DataFrame())),
        sample=_sample(tagged, counts) if tagged.is_corrected else None,
        bars=plots.funnel(shown(totals), kind, coloured),
        totals=_totals(tagged, totals, tables.get("users"), expiry),
        rises=_rises(tagged, tables["rising"]),
        level=f"{LEVEL:.0%}",
        curves=plots.over_time(shown(counts["period"]), kind, coloured) if len(times) else None,
        groups=_groups(tagged, groups, largest, kind) if tagged.has_groups or tagged.stages else None,
        group_count=groups["group"].nunique(),
        group_curves=plots.shares_over_time(shares, plotted, coloured) if plotted else None,
        funnel=_funnel(tagged, tables, expiry) if tagged.stages else None,
    )


def _funnel(tagged: Tagged, tables: dict[str, pd.DataFrame], expiry: float) -> dict[str, Any]:
    current = tables["users"][tables["users"]["current"]]
    return {
        "expiry": expiry,
        "conversions": _conversions(tagged, tables["conversions"]),
        "moves": _moves(tagged, tables["moves"]),
        "users": _users(tagged, current.head(_SHOWN_ROWS)),
        "user_rows": len(tables["users"]),
        "current_rows": len(current),
    }


def _sample(tagged: Tagged, counts: dict[str, pd.DataFrame]) -> dict[str, Any]:
    posts = tagged.posts
    small = {by: part["group"][part["sample_too_small"]].nunique() for by, part in counts.items()}
    for by in (by for by in (tagged.by, "period") if small[by]):
        log.info(
            f"{small[by]:,} of the {by}s have under {FEWEST_SAMPLED} sampled posts: too few to check them."
        )
    return {
        "size": int(posts["sampled"].sum()),
        "known": int(((posts["label"] >= 0) & ~posts["sampled"]).sum()),
        "passed_over": int(posts["passed_over"].sum()),
        "small": small,
        "fewest": FEWEST_SAMPLED,
    }


def _count(row: Mapping[str, Any]) -> str:
    return (
        f"{row['corrected']:,.0f} ({row['low']:,.0f} to {row['high']:,.0f})"
        if "low" in row
        else f"{row['raw']:,}"
    )


def _share(row: Mapping[str, Any]) -> str:
    return f"{row['share']:.1f}% ({row['share_low']:.1f} to {row['share_high']:.1f})"


def _totals(tagged: Tagged, counts: pd.DataFrame, users: pd.DataFrame | None, expiry: float) -> Shown:
    header = ["Class", *["Posts, corrected (95%)"] * tagged.is_corrected, "Posts, raw", "Share (95%)"]
    rows = [
        [named(tagged, row["class"]), *[_count(row)] * tagged.is_corrected, f"{row['raw']:,}", _share(row)]
        for row in counts.to_dict("records")
    ]
    if users is not None:
        header.append("Users now, raw")
        lapsed = pd.to_datetime(users["unhappy_date"]) + pd.Timedelta(days=expiry + 1) <= tagged.as_of
        for row, label in zip(rows, counts["class"], strict=True):
            staged = users["current"] & (users["stage"] == label)
            theirs = users["unhappy"] & ~lapsed if label == tagged.unhappy else staged
            row.append(
                f"{users['user'][theirs].nunique():,}" if label in (*tagged.stages, tagged.unhappy) else "–"
            )
    return Shown("", header, rows, 1)


def _rises(tagged: Tagged, rises: pd.DataFrame) -> Shown:
    rows = [
        [group or "(all)", named(tagged, label), str(since), f"{posts:,}", f"{before:.1f}%", f"{share:.1f}%"]
        for group, label, since, posts, before, share, _ in rises.head(_SHOWN_ROWS).itertuples(index=False)
    ]
    return Shown(
        "Rising", [tagged.by.capitalize(), "Class", "Since", "Posts", "Share before", "Share since"], rows, 3
    )


def _groups(tagged: Tagged, counts: pd.DataFrame, largest: pd.Index, kind: str) -> Shown:
    header = [tagged.by.capitalize(), "Posts", *counts["class"].unique(), *["Sampled"] * tagged.is_corrected]
    rows = []
    for name in largest:
        own = counts[counts["group"] == name].to_dict("records")
        sampled = [
            f"{row['sampled']:,}" + ", too few" * row["sample_too_small"] for row in own[:1] if "low" in row
        ]
        cells = (f"{_count(row)}\n{row['share']:.1f}%" for row in own)
        rows.append([name, f"{own[0]['posts']:,}", *cells, *sampled])
    return Shown(f"Posts by {tagged.by}, {kind}", header, rows, 1)


def _conversions(tagged: Tagged, conversions: pd.DataFrame) -> Shown:
    rows = [
        [
            named(tagged, origin),
            named(tagged, target),
            f"{users:,}",
            f"{converted:,}",
            f"{rate:.1f}% ({low:.1f} to {high:.1f})",
        ]
        for origin, target, users, converted, rate, low, high in conversions.itertuples(index=False)
        if users
    ]
    return Shown("Conversion, raw", ["From", "To", "Users", "Went on", "Rate (95%)"], rows, 2)


def _moves(tagged: Tagged, moves: pd.DataFrame) -> Shown:
    rows = [
        [
            named(tagged, origin),
            named(tagged, target),
            f"{count:,}",
            *(["–"] * 2 if math.isnan(median) else [f"{median:.1f}", f"{low:.1f} to {high:.1f}"]),
        ]
        for origin, target, count, median, low, high in moves.itertuples(index=False)
    ]
    return Shown("Moves between stages, raw", ["From", "To", "Moves", "Median days", "Middle half"], rows, 2)


def _users(tagged: Tagged, users: pd.DataFrame) -> Shown:
    shown = users.assign(
        stage=users["stage"].map(partial(named, tagged)),
        confidence=users["confidence"].map("{:.0%}".format, na_action="ignore"),
        unhappy=users["unhappy"].map({True: "yes", False: ""}),
    )
    columns = ["user", "product", "stage", "confidence", "date", "expires", "unhappy", "text"]
    rows = [[cell_text(cell)[:300] for cell in row] for row in shown[columns].itertuples(index=False)]
    return Shown("Users at a stage now, raw", [name.title() for name in columns], rows, len(columns))
