"""How far two people's labels agree, and one set of labels from both."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rcrnn_jax.config import reading_settings
from rcrnn_jax.data.labels import find_none, label_key, spellings
from rcrnn_jax.data.marks import DRAWN_FOR
from rcrnn_jax.data.sheets import Sheet, match, read_sheet
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Table


@dataclass(frozen=True, eq=False)
class Agreement:
    posts: int  # that both labelled
    kappa: float
    staged_posts: int  # that both gave a class other than none
    staged_kappa: float
    labels: pd.DataFrame  # every post; `label` is blank while the two disagree and nobody has settled it

    @property
    def disagreements(self) -> pd.DataFrame:
        return self.labels[self.labels["label"] == ""]


def cohen_kappa(pairs: Sequence[tuple[str, str]]) -> float:
    """NaN where chance alone gives full agreement."""
    first, second = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    chance = sum(count * second[label] for label, count in first.items())
    most = len(pairs) ** 2 - chance
    return (len(pairs) * sum(one == other for one, other in pairs) - chance) / most if most else math.nan


def agree(
    first: Source, second: Source, settled: Source | None = None, overrides: Mapping[str, Any] | None = None
) -> Agreement:
    """`settled` is the sheet of disagreements, with its `label` column filled in."""
    settings = reading_settings(overrides)
    one, other = read_sheet(first, settings), read_sheet(second, settings)
    found = match(one, other)
    only_other = _rows(other, "second_label").iloc[found.unmatched].assign(first_label="")
    rows = pd.concat(
        [_rows(one, "first_label").assign(second_label=found.take(other.cells("label"))), only_other]
    )
    rows = rows.fillna("")
    left_out = set(map(label_key, settings.leave_out))
    for column in ("first_label", "second_label"):
        rows[column] = ["" if label_key(label) in left_out else label for label in rows[column]]
    rows = rows[(rows["first_label"] != "") | (rows["second_label"] != "")].drop_duplicates()

    names = spellings([*rows["first_label"], *rows["second_label"]])
    keys = [
        (label_key(a), label_key(b)) for a, b in zip(rows["first_label"], rows["second_label"], strict=True)
    ]
    if not (both := [pair for pair in keys if all(pair)]):
        raise UserError(f"{one.table.name} and {other.table.name} have no labelled post in common.")
    none = find_none(names, settings.none_label)
    staged = [pair for pair in both if none not in pair]
    rows["label"] = ["" if a and b and a != b else names[a or b] for a, b in keys]
    if settled is not None:
        ours = reading_settings({"data.keep_labels": list(names.values())})
        sheet, posts = read_sheet(settled, ours), Table(rows, "the two sheets")
        decided = match(Sheet(posts, ours, dict.fromkeys(("id", "text"))), sheet).take(sheet.cells("label"))
        rows["label"] = [new or old for new, old in zip(decided, rows["label"], strict=True)]
    order = [
        name
        for name in ("id", "user", "text", "first_label", "second_label", "label", "split", DRAWN_FOR)
        if name in rows
    ]
    return Agreement(
        len(both), cohen_kappa(both), len(staged), cohen_kappa(staged), rows[order].reset_index(drop=True)
    )


def _rows(sheet: Sheet, label: str) -> pd.DataFrame:
    columns = {label if role == "label" else role: sheet.cells(role) for role in sheet.columns}
    if DRAWN_FOR in sheet.table.frame:
        columns[DRAWN_FOR] = sheet.table.strings(DRAWN_FOR)
    return pd.DataFrame(columns, dtype=object)
