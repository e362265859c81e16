"""Sheets of labels: drawing one from posts, and joining it to them again."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.cells import Cells, Notes, read_role, refuse_rounded
from rcrnn_jax.data.labels import label_key, label_type, typed
from rcrnn_jax.data.marks import COUNTING, DRAWN_FOR, REVIEW, SUGGESTED, drawn_for
from rcrnn_jax.data.summary import describe_rows
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.columns import ColumnNames, candidates, find_columns, is_number, present
from rcrnn_jax.tables.reading import read_table
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Options, Table, strings

_MANY_BLANKS = 10


class Sheet:
    """A table's cells that matter to a join."""

    def __init__(self, table: Table, settings: ConfigDict, chosen: ColumnNames, *required: str) -> None:
        roles = {
            role: name
            for role, name in present(chosen, list(table.frame)).items()
            if role not in ("time", "speaker")
        }
        self.table, self.notes = table, Notes()
        self.columns = find_columns(list(table.frame), roles, required, table.name)
        self.cells = cache(partial(read_role, table, self.columns, settings=settings, notes=self.notes))

    @staticmethod
    def of(table: Table, settings: ConfigDict) -> "Sheet":
        return Sheet(table, settings, settings.columns)


def sheet_of(cells: Cells, rows: np.ndarray, size: int, purpose: str) -> pd.DataFrame:
    """The first `size` of these posts, with a column to fill in."""
    refuse_rounded(cells.id, "id", cells.where, "Export the table again with that column as text")
    if size < 1 or not len(rows):
        raise UserError("The sheet would be empty: its size is below 1, or no post is left to label.")
    roles = ("id", "text") if any(cells.id) else ("user", "text") if any(cells.user) else ("text",)
    columns = {role: [getattr(cells, role)[row] for row in rows[:size]] for role in roles}
    return pd.DataFrame(columns | {"label": "", DRAWN_FOR: purpose}, dtype=object)


def read_sheet(source: Source, settings: ConfigDict) -> Sheet:
    """A column's number may have been meant for the posts, so the sheet's usual names outrank it."""
    table = read_table(source, replace(Options.of(settings), ids_suffice=True))
    chosen = {
        role: None if is_number(name) and candidates(list(table.frame), {}, role) else name
        for role, name in settings.columns.items()
    }
    sheet = Sheet(table, settings, chosen, "label")
    sheet.cells("label")
    describe_rows(table.name, len(table.frame), sheet.columns, sheet.notes)
    return sheet


@dataclass(frozen=True)
class Match:
    row: np.ndarray  # for each post, the row of the sheet that labels it, or -1
    unmatched: list[int]  # rows of the sheet

    def take(self, cells: list[str]) -> list[str]:
        return [cells[row] if row >= 0 else "" for row in self.row]


def match(posts: Sheet, sheet: Sheet) -> Match:
    """By id where both have one, and otherwise by a text that only one post has. Tells what did not match."""
    by_id = "id" in posts.columns and "id" in sheet.columns
    if not by_id and not ("text" in posts.columns and "text" in sheet.columns):
        raise UserError(f"{sheet.table.name} and {posts.table.name} share no id or text column to join by.")
    for side in (sheet, posts) if by_id else ():
        way_out = "Save that column as text, or join by text with --config.data.columns.id=''"
        refuse_rounded(side.cells("id"), "id", side.table.where, way_out)
    own, theirs = _identities(posts, by_id), _identities(sheet, by_id)
    wanted = {key for post_id, _, text in theirs for key in [("id", post_id) if post_id else ("text", text)]}
    rows_of: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for row, (post_id, _, text) in enumerate(own):
        for key in wanted.intersection((("id", post_id), ("text", text))):
            rows_of[key].append(row)

    labels, posts_ids = sheet.cells("label"), posts.cells("id")
    claims: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
    faults: defaultdict[str, list[int]] = defaultdict(list)
    for index, (post_id, user, text) in enumerate(theirs):
        if not labels[index]:
            continue
        found = rows_of["id", post_id] if post_id else rows_of["text", text] if text else []
        alike = [row for row in found if _alike(text, own[row][2])]
        alike = [row for row in alike if own[row][1] == user] or alike
        if not found:
            faults["match no post"].append(index)
        elif not alike:
            faults["have another text than the post with their id"].append(index)
        elif len({(posts_ids[row] or row, *own[row][1:]) for row in alike}) > 1:
            faults["match several posts"].append(index)
        else:
            claims[tuple(alike)].append(index)
    # A post that is on a random sheet stays in that sample, whichever other sheets have it.
    fairness = drawn_for(sheet.table, COUNTING).astype(int) - drawn_for(sheet.table, SUGGESTED)
    source = np.full(len(own), -1)
    reviewed = drawn_for(sheet.table, REVIEW)
    for rows, every in claims.items():
        indexes = [index for index in every if reviewed[index]] or every
        if len({label_key(labels[index]) for index in indexes}) > 1:
            faults["conflict with another row's label"] += indexes
        else:
            source[list(rows)] = max(indexes, key=fairness.__getitem__)
    _tell(sheet, faults, len(set(source) - {-1}))
    return Match(source, faults["match no post"])


def _identities(sheet: Sheet, by_id: bool) -> list[tuple[str, str, str]]:
    ids = sheet.cells("id") if by_id else [""] * len(sheet.table.frame)
    texts = (" ".join(text.lstrip("'").split()) for text in sheet.cells("text"))
    return list(zip(ids, sheet.cells("user"), texts, strict=True))


def _alike(one: str, other: str) -> bool:
    """Whether they begin alike. A spreadsheet may have lost a text's emoji and accents, or its end."""
    first, second = (re.sub(r"&\w+;|[^a-z0-9]", "", text.lower())[:30] for text in (one, other))
    return first.startswith(second) or second.startswith(first)


def _tell(sheet: Sheet, faults: dict[str, list[int]], used: int) -> None:
    log.info(f"{sheet.table.name}: {used:,} labels are joined to their posts.")
    for fault, rows in faults.items():
        places = "; ".join(map(sheet.table.where, sorted(rows)[:3])) + "; ..." * (len(rows) > 3)
        log.info(f"{len(rows):,} labelled rows {fault}, and are not used ({places}).")


def join_labels(table: Table, labels: Source, settings: ConfigDict) -> Table:
    """The posts, with the sheet's labels and splits in place of their own where it has some."""
    posts, sheet = Sheet.of(table, settings), read_sheet(labels, settings)
    found, frame = match(posts, sheet), table.frame.copy(deep=False)
    if (found.row < 0).all():
        raise UserError(
            f"No label of {sheet.table.name} was joined to a post of {table.name}. Check that the label "
            "column is filled in, and that no spreadsheet has rounded the ids."
        )
    for role in sheet.columns.keys() & {"label", "split"}:
        pairs = list(zip(found.take(sheet.cells(role)), posts.cells(role), strict=True))
        if changed := sum(bool(new and old) and label_key(new) != label_key(old) for new, old in pairs):
            log.info(f"For {changed:,} posts the sheet's {role} conflicts with the table's, and replaces it.")
        cells = [new or old for new, old in pairs]
        distinct = sorted(set(cells) - {""})
        values = dict(
            zip(distinct, typed(distinct, label_type(sheet.table.column(sheet.columns[role]))), strict=True)
        )
        column = pd.Series([values.get(cell, "") for cell in cells], frame.index, object)
        frame[posts.columns.get(role, sheet.columns[role])] = column
    for purpose in (SUGGESTED, COUNTING):
        if (drawn := drawn_for(sheet.table, purpose)).any():
            marks = np.array(strings(frame[DRAWN_FOR]) if DRAWN_FOR in frame else "", object)
            frame[DRAWN_FOR] = np.where((found.row >= 0) & drawn[found.row], purpose, marks)
    return replace(table, frame=frame)


def refuse_blank_class(labels: Sequence[str] | np.ndarray, usual: str | None, name: str) -> None:
    """Some leave a sheet's rows of the usual class blank. The others are then no random sample."""
    keys = list(map(label_key, labels))
    if usual and keys.count("") >= _MANY_BLANKS and label_key(usual) not in keys:
        raise UserError(
            f"{keys.count(''):,} posts of the sample in {name} have no label, and not one is labelled "
            f"'{usual}'. If a blank means '{usual}', write that in. If not, label more of the posts."
        )
