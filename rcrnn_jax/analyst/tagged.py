"""The posts that a report counts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rcrnn_jax.analyst.dates import periods_of, stray
from rcrnn_jax.analyst.sample import passed_over, read_labels
from rcrnn_jax.config import flatten, reading_settings
from rcrnn_jax.console import log
from rcrnn_jax.data.cells import Cells, read_cells, retweets
from rcrnn_jax.data.labels import NONE_NAMES, find_none, known_key, label_key, spellings
from rcrnn_jax.data.loader import open_table
from rcrnn_jax.data.marks import PRODUCT
from rcrnn_jax.data.posts import split_name
from rcrnn_jax.data.summary import describe, note_missed_user
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.columns import find_named, listed
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Table

ANY_PRODUCT, _BLANK = "(any)", "(blank)"
_JOINER = "\0"
_UNHAPPY = ("u", "unhappiness", "unhappy")
PURCHASE_STAGES = {"A": "Awareness", "I": "Interest", "D": "Desire", "B": "Bought"}


@dataclass(frozen=True, eq=False)
class Tagged:
    """A post has its model's `tag`, and a `class`, which is its label if it has one."""

    posts: pd.DataFrame  # each once and in its timeline's order, without retweets or context
    stages: list[str]  # none: there is no funnel
    unhappy: str | None
    shown: list[str]  # the first classes: the stages, the unhappy class, then any others but none
    classes: int  # the model's, and one for any other label
    by: str  # the column of the posts' `group`
    periods: pd.PeriodIndex
    retweets: int
    stray_dates: int
    disagreements: pd.DataFrame  # the rows of posts that were tagged in several ways
    as_of: pd.Timestamp  # the time of the newest post; NaT without times

    @property
    def is_corrected(self) -> bool:
        """If so, a post may be `sampled` or `passed_over`. Its `label` is -1 if unknown."""
        return "sampled" in self.posts

    @property
    def has_groups(self) -> bool:
        return self.mentions["group"].nunique() > 1

    @cached_property
    def mentions(self) -> pd.DataFrame:
        """A row for each group of each post."""
        if self.by != PRODUCT:
            each = self.posts.assign(group=self.posts["group"].str.split(_JOINER)).explode(
                "group", ignore_index=True
            )
            return each.assign(group=each["group"].str.strip().replace("", _BLANK))
        return by_product(self.posts).assign(group=lambda own: own["product"])


def by_product(posts: pd.DataFrame) -> pd.DataFrame:
    return posts.assign(product=posts["product"].map(_products)).explode("product", ignore_index=True)


def _products(cell: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, cell.split(";"))))) or [ANY_PRODUCT]


@dataclass(frozen=True)
class Wishes:
    """What a report is asked for. None leaves the choice to the table."""

    stages: Sequence[str] | None = None
    unhappy: str | None = None
    by: str | None = None
    period: str | None = None
    expiry_days: float = 61


def read_tagged(
    data: Source, sample: Source | None, wishes: Wishes, overrides: Mapping[str, Any] | None
) -> Tagged:
    overrides = flatten(overrides or {})
    table = open_table(data, reading_settings(overrides))
    if "predicted" not in table.frame:
        raise UserError(f"{table.name} has no column 'predicted'. Tag it with `rcrnn predict` first.")
    tags = list(map(str.strip, table.strings("predicted")))
    scored = (
        str(column).removeprefix("score_") for column in table.frame if str(column).startswith("score_")
    )
    names = spellings([*tags, *scored])
    settings = reading_settings({"data.keep_labels": list(names)} | overrides)
    cells = read_cells(table, reading_settings(overrides | {"data.columns.label": ""}), ("text",), dates=True)
    describe(table, cells)
    note_missed_user(table, cells, settings)
    stages, unhappy = _stages(names, wishes)
    none = find_none(names, settings.none_label)
    shown = list(
        dict.fromkeys(
            [*stages, *filter(None, [unhappy]), *sorted(n for key, n in names.items() if key != none)]
        )
    )
    if not shown:
        raise UserError(f"{table.name} has no tag of a class of interest, so there is nothing to count.")
    place = {key: index for index, key in enumerate(dict.fromkeys([*map(label_key, shown), *names]))}

    def numbers(labels: Sequence[str] | np.ndarray) -> np.ndarray:
        of = {label: place.get(label_key(label), len(place)) if label else -1 for label in set(labels)}
        return np.array([of[label] for label in labels], int)

    commonest = Counter(filter(None, tags)).most_common(1)
    labels, sampled = read_labels(table, sample, settings, names, commonest[0][0] if commonest else None)
    by, groups = _groups(table, wishes.by)
    groups = cells.user if by == cells.columns.get("user") else groups
    misdated = stray(cells.time, wishes.expiry_days)
    if misdated.any():
        first = cells.where(int(misdated.argmax()))
        log.info(
            f"{misdated.sum():,} dates lie far from all others, and count as unknown (the first: {first})."
        )
    times = pd.to_datetime(np.where(misdated, np.nan, cells.time), unit="s").round("ms")
    products = table.strings(PRODUCT) if PRODUCT in table.frame else ""
    texts = {"user": cells.user, "product": products, "group": groups, "id": cells.id, "text": cells.text}
    posts = pd.DataFrame(texts, dtype=object).assign(
        time=times, tag=numbers(tags), confidence=_confidence(table)
    )
    posts = posts.assign(label=numbers(labels), **({} if sample is None else {"sampled": sampled}))
    posts, disagreements = _each_once(posts[posts["tag"] >= 0], cells, tags)
    posts = posts.sort_values("time", kind="stable", na_position="first")
    own = posts[~retweets(posts["text"].tolist())]
    if own.empty:
        raise UserError(f"{table.name} has no tagged post other than retweets.")
    known = own["label"] >= 0
    own = own.assign(
        **{"class": own["label"].where(known, own["tag"])}, confidence=own["confidence"].mask(known, 1)
    )
    if known.any():
        log.info(
            f"{known.sum():,} posts count by their labels, which overrule "
            f"{(own['class'] != own['tag']).sum():,} tags."
        )
    if sample is not None:
        own = own.assign(passed_over=_passed_over(own, table, np.array(cells.split, object)))
    periods, left_out = periods_of(own["time"], wishes.period), (len(posts) - len(own), int(misdated.sum()))
    return Tagged(
        own, stages, unhappy, shown, len(place) + 1, by, periods, *left_out, disagreements, times.max()
    )


def _groups(table: Table, name: str | None) -> tuple[str, list[str] | str]:
    if name is None:
        return PRODUCT, ""
    if (column := find_named(list(table.frame), name)) is None:
        raise UserError(
            f"{table.name} has no column '{name}' to count by. It has {listed(list(table.frame))}."
        )
    return str(column) + " (column)" * (column in ("all", "period")), table.strings(column)


def _confidence(table: Table) -> Any:
    for column in ("predicted_confidence", "confidence"):
        if column in table.frame:
            return pd.to_numeric(np.array(table.strings(column), object), errors="coerce")
    return np.nan


def _each_once(rows: pd.DataFrame, cells: Cells, tags: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Of a post's rows, the one with a label or else the surest tag; and the rows whose tags disagree."""
    splits = np.array(list(map(split_name, cells.split)), object)[rows.index]
    # Without an id or a time, two rows that read alike may be two posts.
    when = rows["time"].astype("int64").where(rows["time"].notna(), rows.index.to_series())
    ids = rows["id"]
    if 0 < (ids == "").sum() < len(ids):  # one file may have the ids that another lacks
        ids = ids.mask(
            ids == "", ids.replace("", None).groupby([rows["user"], rows["text"], when]).transform("first")
        )
    keys = rows.assign(id=ids.fillna(""), split=splits).assign(when=lambda own: when.mask(own["id"] != "", 0))
    post = keys.groupby(["id", "user", "text", "when", "split"], sort=False).ngroup()
    repeated, rows = rows[post.duplicated(keep=False)].assign(post=post), rows.copy()
    for column, joiner in (("product", ";"), ("group", _JOINER)):  # a post counts for each that its rows name
        several = repeated[repeated.groupby("post")[column].transform("nunique") > 1]
        rows.loc[several.index, column] = several.groupby("post")[column].transform(
            lambda own, joiner=joiner: joiner.join(sorted(set(own) - {""}))
        )
    ranked = repeated.sort_values(
        ["label", "confidence", "tag"], ascending=[False, False, True], kind="stable"
    )
    if len(extra := ranked.index[ranked["post"].duplicated()]):
        log.info(f"{len(extra):,} rows repeat another's post; each post counts once.")
    differing = ranked[ranked.groupby("post")["tag"].transform("nunique") > 1].sort_values(
        "post", kind="stable"
    )
    if len(differing):
        log.info(
            f"{differing['post'].nunique():,} posts are tagged in more than one way, as by two models. The "
            "surest tag counts, and disagreements.csv lists them."
        )
    shown = differing[["id", "user", "text", "confidence"]].assign(
        predicted=[tags[row] for row in differing.index], source=list(map(cells.where, differing.index))
    )
    return rows.drop(extra).sort_values(["time", "id", "text"] if cells.timed else [], kind="stable"), shown


def _passed_over(posts: pd.DataFrame, table: Table, splits: np.ndarray) -> pd.Series:
    drawn_from = posts[posts["sampled"] | (posts["label"] < 0)]
    if drawn_from.empty:
        return pd.Series(False, posts.index)
    if not drawn_from["sampled"].any():
        raise UserError(
            "No post of the sample is among the tagged posts that the model has not learned. Label the sheet "
            "from `rcrnn prepare --counting_sheet`, drawn from these posts."
        )
    files = pd.factorize(np.array([origin.name for origin in table.origins], object))[0]
    files = np.repeat(files, [len(origin.numbers) for origin in table.origins])
    parts = (part[drawn_from.index] for part in (splits, files) if len(part))
    outside = passed_over(drawn_from["sampled"].to_numpy(), drawn_from["time"], *parts)
    if outside.any():
        log.info(
            f"The sample passed over {outside.sum():,} posts, so the intervals leave their classes open."
        )
    return pd.Series(outside, drawn_from.index).reindex(posts.index, fill_value=False)


def _stages(names: dict[str, str], wishes: Wishes) -> tuple[list[str], str | None]:
    """One class that is named like a stage makes no funnel among others that are not."""
    stages, unhappy = wishes.stages, wishes.unhappy
    if stages is None:
        stages = [name for pair in PURCHASE_STAGES.items() for name in pair if label_key(name) in names]
        others = names.keys() - map(label_key, [*stages, *_UNHAPPY, *NONE_NAMES])
        if others and len(set(stages) - {"A"}) < 2:
            stages = []
    if not stages:
        return [], None
    if unhappy is None:
        unhappy = next((name for name in _UNHAPPY if name in names), "")
    chosen = list(dict.fromkeys(names[known_key(stage, names, "--stages")] for stage in stages))
    flag = names[known_key(unhappy, names, "--unhappy")] if unhappy else None
    return chosen, None if flag in chosen else flag
