"""The cells of a table that have a role, checked and parsed, in the rows' order."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.data.times import parse_times
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.columns import find_columns
from rcrnn_jax.tables.table import Table

MAX_CHARACTERS = 100_000
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d\d|\d{16}\.0")
_RETWEET = re.compile(r"\W{0,3}RT:? ?@\w", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Cells:
    """A role that the table lacks is blank throughout."""

    text: list[str]
    id: list[str]
    user: list[str]
    label: list[str]
    split: list[str]
    time: np.ndarray  # seconds; NaN for a blank
    timed: bool  # False: no post has a time, and the rows' order holds
    where: Callable[[int], str] = str

    def __len__(self) -> int:
        return len(self.text)


def read_cells(
    table: Table,
    settings: ConfigDict,
    required: Sequence[str],
    witnesses: Sequence[str] = (),
    dates: bool = False,
) -> Cells:
    """`settings` is config.data. Times are parsed if they order timelines, or if `dates` are wanted."""
    columns = find_columns(list(table.frame.columns), settings.columns, required, table.name)
    blank = [""] * len(table.frame)
    text = table.strings(columns["text"]) if "text" in columns else blank
    ids, user, label, split = (
        list(map(str.strip, table.strings(columns[role]))) if role in columns else blank
        for role in ("id", "user", "label", "split")
    )
    if len(longest := max(text, key=len)) > MAX_CHARACTERS:
        raise UserError(
            f"{table.where(text.index(longest))}: the post has {len(longest):,} characters; the limit is "
            f"{MAX_CHARACTERS:,}. Shorten it, or look for a quote that was never closed."
        )
    refuse_rounded(user, "user", table.where, "Export the table again with that column as text")
    time = np.full(len(text), np.nan)
    if "time" in columns and ("user" in columns or dates):
        time = parse_times(table.strings(columns["time"]), settings.date_order, table.where, witnesses)
    return Cells(text, ids, user, label, split, time, not np.isnan(time).all(), table.where)


def refuse_rounded(cells: list[str], role: str, where: Callable[[int], str], way_out: str) -> None:
    for cell in filter(_ROUNDED.fullmatch, cells):
        raise UserError(
            f"{where(cells.index(cell))}: the {role} '{cell}' is a rounded number, so different {role}s "
            f"would merge. {way_out}."
        )


def retweets(texts: Sequence[str]) -> np.ndarray:
    return np.array([bool(_RETWEET.match(text)) for text in texts], bool)
