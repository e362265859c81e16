"""The posts that a funnel counts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rcrnn_jax.analyst.sample import passed_over, read_labels
from rcrnn_jax.config import flatten, reading_settings
from rcrnn_jax.console import log
from rcrnn_jax.data.cells import read_cells, retweets
from rcrnn_jax.data.labels import known_key, label_key, spellings
from rcrnn_jax.data.loader import open_table
from rcrnn_jax.data.marks import PRODUCT
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.data.summary import describe, note_missed_user
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Table

ANY_PRODUCT = "(any)"
PURCHASE_STAGES = {"A": "Awareness", "I": "Interest", "D": "Desire", "B": "Bought"}


@dataclass(frozen=True, eq=False)
class Tagged:
    posts: pd.DataFrame  # each once and in its timeline's order, without retweets or context
    stages: list[str]
    unhappy: str | None
    shown: list[str]  # the stages and the unhappy class, which are the first classes
    classes: int  # the model's, and one for any other label
    retweets: int
    as_of: pd.Timestamp  # the time of the newest post; NaT without times

    @property
    def is_corrected(self) -> bool:
        """If so, a post has a `label`, -1 if unknown, and may be `sampled` or `passed_over`."""
        return "sampled" in self.posts

    @cached_property
    def mentions(self) -> pd.DataFrame:
        """A row for each product of each post."""
        return self.posts.assign(product=self.posts["product"].map(_products)).explode(
            "product", ignore_index=True
        )


def _products(cell: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, cell.split(";"))))) or [ANY_PRODUCT]


def read_tagged(
    data: Source,
    sample: Source | None,
    stages: Sequence[str] | None,
    unhappy: str | None,
    overrides: Mapping[str, Any] | None,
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
    stages, unhappy = _classes(names, stages, unhappy)
    shown = [*stages, *filter(None, [unhappy])]
    place = {key: index for index, key in enumerate(dict.fromkeys([*map(label_key, shown), *names]))}

    def numbers(labels: Sequence[str] | np.ndarray) -> np.ndarray:
        of = {label: place.get(label_key(label), len(place)) if label else -1 for label in set(labels)}
        return np.array([of[label] for label in labels], int)

    products = table.strings(PRODUCT) if PRODUCT in table.frame else ""
    texts = {"user": cells.user, "product": products, "id": cells.id, "text": cells.text}
    times = pd.to_datetime(cells.time, unit="s", errors="coerce").round("ms")
    posts = pd.DataFrame(texts, dtype=object).assign(time=times, tag=numbers(tags))
    posts = posts.iloc[arrange(cells, np.inf).posts.row]
    posts = posts[posts["tag"] >= 0].sort_values("time", kind="stable", na_position="first")
    own = posts[~retweets(posts["text"].tolist())]
    if own.empty:
        raise UserError(f"{table.name} has no tagged post other than retweets.")
    if sample is not None:
        commonest = Counter(filter(None, tags)).most_common(1)[0][0]
        labels, sampled = read_labels(table, sample, settings, names, commonest)
        own = own.assign(label=numbers(labels)[own.index], sampled=sampled[own.index])
        own = own.assign(passed_over=_passed_over(own, table, np.array(cells.split, object)))
    return Tagged(own, stages, unhappy, shown, len(place) + 1, len(posts) - len(own), times.max())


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


def _classes(
    names: dict[str, str], stages: Sequence[str] | None, unhappy: str | None
) -> tuple[list[str], str | None]:
    if stages is None:
        stages = [name for pair in PURCHASE_STAGES.items() for name in pair if label_key(name) in names]
    if not stages:
        raise UserError(
            f"No class is a stage. Name them in order with --stages, from: {', '.join(names.values())}."
        )
    if unhappy is None:
        unhappy = next((name for name in ("u", "unhappiness", "unhappy") if name in names), "")
    chosen = list(dict.fromkeys(names[known_key(stage, names, "--stages")] for stage in stages))
    flag = names[known_key(unhappy, names, "--unhappy")] if unhappy else None
    return chosen, None if flag in chosen else flag
