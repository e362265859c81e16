"""Writing the funnel: a page to read, and tables to act on."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rcrnn_jax.analyst import funnel as figures
from rcrnn_jax.analyst.tagged import PURCHASE_STAGES, Tagged, read_tagged
from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import local_path, write_text
from rcrnn_jax.pages import plots
from rcrnn_jax.pages.templating import Shown, fill
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import cell_text
from rcrnn_jax.tables.writing import check_output, write_table

_SHOWN_PRODUCTS, _SHOWN_USERS = 25, 50
_FILES = ("users.csv", "counts.csv", "moves.csv")
_MEANINGS = PURCHASE_STAGES | {"U": "Unhappiness"}


def report_funnel(
    data: Source,
    workdir: str | os.PathLike[str],
    labels: Source | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    stages: Sequence[str] | None = None,
    unhappy: str | None = None,
    expiry_days: float = 61,
) -> Path:
    """Writes into `workdir`/funnel, and returns the page. A random sample's `labels` correct the counts."""
    if not 0 < expiry_days <= 36_500:
        raise UserError("expiry_days must be above 0 and at most 36500.")
    folder = local_path(workdir) / "funnel"
    for name in _FILES:
        check_output(folder / name, data, labels)
    tagged = read_tagged(data, labels, stages, unhappy, overrides)
    users, moves = figures.latest_stages(tagged, expiry_days), figures.moves(tagged)
    counts = {by: figures.post_counts(tagged, by) for by in ("all", "product", "period")}
    every_count = pd.concat([part.assign(by=by)[["by", *part]] for by, part in counts.items()])
    for name, frame in zip(_FILES, (users, every_count, moves), strict=True):
        write_table(frame, folder / name)
    write_text(folder / "index.html", _page(tagged, users, counts, moves, expiry_days))
    log.info(f"Wrote index.html, {', '.join(_FILES)} in {folder}.")
    return folder / "index.html"


def _named(label: str) -> str:
    return f"{_MEANINGS[label]} ({label})" if label in _MEANINGS else label


def _page(
    tagged: Tagged, users: pd.DataFrame, counts: dict[str, pd.DataFrame], moves: pd.DataFrame, expiry: float
) -> str:
    kind, current = "corrected" if tagged.is_corrected else "raw", users[users["current"]]
    named = {by: part.assign(**{"class": part["class"].map(_named)}) for by, part in counts.items()}
    return fill(
        "funnel.html",
        posts=len(tagged.posts),
        retweets=tagged.retweets,
        as_of=None if pd.isna(tagged.as_of) else tagged.as_of.date(),
        expiry=expiry,
        sample=_sample(tagged, counts) if tagged.is_corrected else None,
        bars=plots.funnel(named["all"], kind, len(tagged.stages)),
        totals=_totals(tagged, counts["all"], users, expiry),
        curves=plots.over_time(named["period"], kind, len(tagged.stages)) if len(named["period"]) else None,
        products=_products(named["product"], kind),
        product_count=counts["product"]["group"].nunique(),
        moves=_moves(moves),
        users=_users(current.head(_SHOWN_USERS)),
        user_rows=len(users),
        current_rows=len(current),
    )


def _sample(tagged: Tagged, counts: dict[str, pd.DataFrame]) -> dict[str, Any]:
    posts = tagged.posts
    small = {by: part["group"][part["sample_too_small"]].nunique() for by, part in counts.items()}
    for by in (by for by in ("product", "period") if small[by]):
        log.info(
            f"{small[by]:,} of the {by}s have under {figures.FEWEST_SAMPLED} sampled posts: too few to "
            "check them."
        )
    return {
        "size": int(posts["sampled"].sum()),
        "known": int(((posts["label"] >= 0) & ~posts["sampled"]).sum()),
        "passed_over": int(posts["passed_over"].sum()),
        "small": small,
        "fewest": figures.FEWEST_SAMPLED,
    }


def _count(row: Mapping[str, Any]) -> str:
    return (
        f"{row['corrected']:,.0f} ({row['low']:,.0f} to {row['high']:,.0f})"
        if "low" in row
        else f"{row['raw']:,}"
    )


def _totals(tagged: Tagged, counts: pd.DataFrame, users: pd.DataFrame, expiry: float) -> Shown:
    lapsed = pd.to_datetime(users["unhappy_date"]) + pd.Timedelta(days=expiry + 1) <= tagged.as_of
    rows = []
    for row in counts.to_dict("records"):
        staged = users["current"] & (users["stage"] == row["class"])
        theirs = users["unhappy"] & ~lapsed if row["class"] == tagged.unhappy else staged
        corrected = [_count(row)] if tagged.is_corrected else []
        rows.append(
            [_named(row["class"]), *corrected, f"{row['raw']:,}", f"{users['user'][theirs].nunique():,}"]
        )
    header = ["Class", *["Posts, corrected (95%)"] * tagged.is_corrected, "Posts, raw", "Users now, raw"]
    return Shown("", header, rows, 1)


def _products(counts: pd.DataFrame, kind: str) -> Shown:
    largest = counts.groupby("group")["raw"].sum().nlargest(_SHOWN_PRODUCTS).index
    header, rows = ["Product", *counts["class"].unique(), *["Sampled"] * ("sampled" in counts)], []
    for name in largest:
        own = counts[counts["group"] == name].to_dict("records")
        sampled = [
            f"{row['sampled']:,}" + ", too few" * row["sample_too_small"] for row in own[:1] if "low" in row
        ]
        rows.append([name, *map(_count, own), *sampled])
    return Shown(f"Posts by product, {kind}", header, rows, 1)


def _moves(moves: pd.DataFrame) -> Shown:
    rows = [
        [
            _named(origin),
            _named(target),
            f"{count:,}",
            *(["–"] * 2 if math.isnan(median) else [f"{median:.1f}", f"{low:.1f} to {high:.1f}"]),
        ]
        for origin, target, count, median, low, high in moves.itertuples(index=False)
    ]
    return Shown("Moves between stages, raw", ["From", "To", "Moves", "Median days", "Middle half"], rows, 2)


def _users(users: pd.DataFrame) -> Shown:
    shown = users.assign(
        stage=users["stage"].map(_named), unhappy=users["unhappy"].map({True: "yes", False: ""})
    )
    columns = ["user", "product", "stage", "date", "expires", "unhappy", "text"]
    rows = [[cell_text(cell)[:300] for cell in row] for row in shown[columns].itertuples(index=False)]
    return Shown("Users at a stage now, raw", [name.title() for name in columns], rows, len(columns))
