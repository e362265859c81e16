"""The cells of a table that have a role, checked and parsed, in the rows' order."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.data.label_cells import MISSING, clean_labels
from rcrnn_jax.data.times import parse_times
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables import nested
from rcrnn_jax.tables.columns import find_columns, find_named, listed, plain
from rcrnn_jax.tables.table import Table, cell_text, is_text, strings

MAX_CHARACTERS = 100_000
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d\d|\d{16}\.0")
_SQL_ARRAY = re.compile(r"\{[^{}\r\n]*\}")
_WHOLE_FLOAT = re.compile(r"-?\d{1,15}\.0")  # as pandas writes whole numbers beside a blank
_TRUTH = {"true": "1", "false": "0"}
_CLOCK = re.compile(r"\d\d?:\d\d.*|")
_RETWEET = re.compile(r"\W{0,3}RT:? ?@\w", re.IGNORECASE)
# These count as blank in any role but the text and the label.
_NO_VALUE = MISSING | {"N/A", "None", "NaT", "[deleted]", "[removed]", "handle.invalid"}
Notes = Counter[str]  # how many rows each remark is true of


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
    speaker: list[str] | None = None  # None: it is not read
    features: Sequence[list[str]] = ()  # a column each
    where: Callable[[int], str] = str
    columns: Mapping[str, object] = field(default_factory=dict)  # by role
    notes: Notes = field(default_factory=Counter)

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
    if not ("user" in columns or dates):
        columns.pop("time", None)
    if "speaker" not in settings.context:
        columns.pop("speaker", None)
    further = _input_columns(table, columns, settings)
    notes = Notes()
    text, ids, user, label, split = (
        read_role(table, columns, role, settings, notes) for role in ("text", "id", "user", "label", "split")
    )
    if len(longest := max(text, key=len, default="")) > MAX_CHARACTERS:
        raise UserError(
            f"{table.where(text.index(longest))}: the post has {len(longest):,} characters; the limit is "
            f"{MAX_CHARACTERS:,}. Shorten it, or look for a quote that was never closed."
        )
    refuse_rounded(user, "user", table.where, "Export the table again with that column as text")
    notes["have no text"] += text.count("")
    notes["have no user, and stand alone"] += user.count("") * ("user" in columns)
    time = np.full(len(text), np.nan)
    if "time" in columns:
        written = _written_times(table, columns["time"], settings, notes)
        time = parse_times(written, settings.date_order, table.where, witnesses)
    speaker = read_role(table, columns, "speaker", settings, notes) if "speaker" in columns else None
    features = [read_role(table, {"feature": column}, "feature", settings, notes) for column in further]
    features = [[_TRUTH.get(cell.lower(), cell) for cell in column] for column in features]
    timed = not np.isnan(time).all()
    return Cells(text, ids, user, label, split, time, timed, speaker, features, table.where, columns, notes)


def _written_times(table: Table, column: object, settings: ConfigDict, notes: Notes) -> list[str]:
    """A column `date` is joined to a column `time` that holds the times of day."""
    written = read_role(table, {"time": column}, "time", settings, notes)
    if plain(column) != "date" or (clock := find_named(list(table.frame), "time")) is None:
        return written
    hours = read_role(table, {"time": clock}, "time", settings, notes)
    if all(map(_CLOCK.fullmatch, hours)) and not any(":" in day for day in written):
        return [day and f"{day} {hour}" for day, hour in zip(written, hours, strict=True)]
    if settings.columns.time is None:
        raise UserError(
            f"{table.name}: '{column}' and '{clock}' could each be the time column. Choose with "
            "--config.data.columns.time=NAME."
        )
    return written


def _input_columns(table: Table, columns: Mapping[str, object], settings: ConfigDict) -> list[object]:
    """The columns of data.features. Where there are timelines, those for data.context must be there too."""
    header = list(table.frame)
    for needed, role in (("speaker", "speaker"), ("gap", "time")):
        if (
            needed in settings.context
            and "user" in columns
            and role not in columns
            and settings.columns[role] is None
        ):
            raise UserError(
                f"{table.name} has no {role} column, but the model reads each post's {needed}. It has "
                f"{listed(header)}. Name it with --config.data.columns.{role}=NAME, or do without by "
                f"--config.data.columns.{role}=''."
            )
    found = [find_named(header, name) for name in settings.features]
    for name, column in zip(settings.features, found, strict=True):
        if column is None:
            raise UserError(
                f"{table.name} has no column '{name}', which the model reads as a feature. It has "
                f"{listed(header)}. Add the column, whose cells may be blank."
            )
        for role in (role for role in ("label", "time", "split", "text") if columns.get(role) == column):
            instead = " For the time since the last post, set data.context=gap." * (role == "time")
            raise UserError(
                f"data.features names '{name}', which is the {role} column. Take it out.{instead}"
            )
    return found


def read_role(
    table: Table, columns: Mapping[str, object], role: str, settings: Any, notes: Notes
) -> list[str]:
    """A role's cells as text, blank where they have no value. Only labels need `settings`."""
    if role not in columns:
        return [""] * len(table.frame)
    column = table.column(columns[role])
    cells: list[Any] = strings(column) if is_text(column) else column.tolist()
    several: dict[int, list[str]] = {}
    for row in _not_plain(cells, role, is_text(column)):
        value = cells[row] if role == "text" and type(cells[row]) is str else nested.parsed(cells[row])
        if role == "label" and isinstance(value, str) and _SQL_ARRAY.fullmatch(value):
            value = next(csv.reader([value[1:-1]]))
        while isinstance(value, list) and len(value) < 2:
            value = value[0] if value else None
        if (
            role == "label"
            and isinstance(value, list)
            and not any(isinstance(v, Mapping | list) for v in value)
        ):
            several[row], value = list(map(cell_text, value)), ""
        if isinstance(value, Mapping | list) or (role == "user" and _is_written_object(value)):
            if value:
                raise UserError(_not_one_value(table.where(row), role, columns[role], cells[row]))
            value = ""
        cells[row] = cell_text(value)
    if role == "text":
        return cells
    cells = list(map(str.strip, cells))
    if role == "label":
        return clean_labels(cells, several, settings, table.where, notes)
    if role != "time" and ".0" in "".join(cells):
        cells = [cell[:-2] if _WHOLE_FLOAT.fullmatch(cell) else cell for cell in cells]
    for word in _NO_VALUE.intersection(cells):
        notes[f"have the {role} '{word}', which counts as blank"] += cells.count(word)
        cells = ["" if cell == word else cell for cell in cells]
    return cells


def _not_plain(cells: list[Any], role: str, all_text: bool) -> list[int]:
    """The rows whose cell is no string, or may be a list or object that was saved as one."""
    if all_text and (role == "text" or not any(map("".join(cells).__contains__, "[{"))):
        return []
    if role == "text":
        return [row for row, cell in enumerate(cells) if type(cell) is not str]
    return [row for row, cell in enumerate(cells) if type(cell) is not str or (cell and cell[0] in "[{")]


def _is_written_object(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("{'", '{"')) and value.endswith("}")


def _not_one_value(place: str, role: str, column: object, cell: Any) -> str:
    paths = [path for path in nested.paths(cell, str(column)) if path != str(column)]
    choice = f"Choose one of its paths with --config.data.columns.{role}=PATH: {listed(paths)}"
    other = f"Name another column with --config.data.columns.{role}=NAME"
    return f"{place}: the {role} column '{column}' holds a list or an object. {choice if paths else other}."


def refuse_rounded(cells: list[str], role: str, where: Callable[[int], str], way_out: str) -> None:
    for cell in filter(_ROUNDED.fullmatch, cells):
        raise UserError(
            f"{where(cells.index(cell))}: the {role} '{cell}' is a rounded number, so different {role}s "
            f"would merge. {way_out}."
        )


def retweets(texts: Sequence[str]) -> np.ndarray:
    return np.array([bool(_RETWEET.match(text)) for text in texts], bool)
