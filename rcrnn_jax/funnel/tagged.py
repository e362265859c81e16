"""The posts that a funnel counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.corpora import open_table
from rcrnn_jax.curation.labels import Sheet, match, read_sheet
from rcrnn_jax.data.cells import read_cells, retweets
from rcrnn_jax.data.labels import known_key, label_key, spellings
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.errors import UserError
from rcrnn_jax.funnel.counts import Correction
from rcrnn_jax.metrics import confusion
from rcrnn_jax.tables.columns import PRODUCT, SUGGESTED, TRAINING
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Table

ANY_PRODUCT = "(any)"
PURCHASE_STAGES = {"A": "Awareness", "I": "Interest", "D": "Desire", "B": "Bought"}


@dataclass(frozen=True, eq=False)
class Tagged:
    posts: pd.DataFrame  # each once and in its timeline's order, without retweets or context
    stages: list[str]
    unhappy: str | None
    classes: list[str]  # the stages, the unhappy class, and then "" for all others
    retweets: int
    as_of: pd.Timestamp  # the time of the newest post; NaT without times
    correction: Correction | None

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
    settings: ConfigDict,
) -> Tagged:
    table = open_table(data, settings)
    if "predicted" not in table.frame:
        raise UserError(f"{table.name} has no column 'predicted'. Tag it with `rcrnn predict` first.")
    cells, tags = (
        read_cells(table, settings, ("text",), dates=True),
        list(map(str.strip, table.strings("predicted"))),
    )
    names = spellings(
        [*tags, *(str(c).removeprefix("score_") for c in table.frame if str(c).startswith("score_"))]
    )
    stages, unhappy = _classes(names, stages, unhappy)
    classes = [*stages, *filter(None, [unhappy]), ""]
    place = {label_key(name): index for index, name in enumerate(classes[:-1])}

    def numbers(labels: Sequence[str]) -> np.ndarray:
        of = {label: place.get(label_key(label), len(place)) if label else -1 for label in set(labels)}
        return np.array([of[label] for label in labels], int)

    products = table.strings(PRODUCT) if PRODUCT in table.frame else ""
    texts = {"user": cells.user, "product": products, "id": cells.id, "text": cells.text}
    times, ordered = (
        pd.to_datetime(cells.time, unit="s", errors="coerce").round("ms"),
        arrange(cells, np.inf).posts,
    )
    posts = pd.DataFrame(texts, dtype=object).assign(time=times, tag=numbers(tags)).iloc[ordered.row]
    # The model errs less on the posts that it was fitted to, so they are strata of their own.
    posts["stratum"] = posts["tag"] + len(classes) * np.isin(ordered.split, ("train", "dev"))
    posts = posts[posts["tag"] >= 0].sort_values("time", kind="stable", na_position="first")
    own = posts[~retweets(posts["text"].tolist())]
    if own.empty:
        raise UserError(f"{table.name} has no tagged post other than retweets.")
    correction = None
    if sample is not None:
        gold, unseen = (
            numbers(_sample_labels(table, sample, settings))[own.index],
            own["stratum"] < len(classes),
        )
        if not (gold[unseen | (not unseen.any())] >= 0).any():
            raise UserError(
                "No post of the sample is among the tagged posts outside their train and dev splits."
            )
        correction = Correction(
            confusion(gold, own["stratum"].to_numpy(), 2 * len(classes))[: len(classes)].T
        )
    return Tagged(own, stages, unhappy, classes, len(posts) - len(own), times.max(), correction)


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


def _sample_labels(table: Table, sample: Source, settings: ConfigDict) -> list[str]:
    sheet = read_sheet(sample, settings)
    if (training := sheet.table.drawn_for(TRAINING) | sheet.table.drawn_for(SUGGESTED)).all():
        raise UserError(
            f"{sheet.table.name} was drawn for training, and a model errs too seldom on posts that it has "
            "learned. Label the sheet from `rcrnn prepare --counting_sheet` instead."
        )
    return match(Sheet.of(table, settings.columns), sheet, training).take(sheet.cells("label"))
