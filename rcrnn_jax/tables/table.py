"""A table's cells, with the place that each row came from."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rcrnn_jax.errors import UserError
from rcrnn_jax.tables import nested
from rcrnn_jax.tables.arrow import from_arrow
from rcrnn_jax.tables.columns import ColumnNames, listed, path_root
from rcrnn_jax.tables.decoding import UNDECODED, decode, split_lines, undecoded

CHUNK_ROWS, CHUNK_BYTES = 2**15, 2**24
_LONGEST_LINE = 2**24
TEXT = pd.StringDtype("pyarrow", np.nan)


@dataclass(frozen=True, eq=False)
class Origin:
    """Consecutive rows of one file."""

    name: str
    unit: str  # line or row
    numbers: np.ndarray


@dataclass(frozen=True, eq=False)
class Table:
    frame: pd.DataFrame
    name: str
    origins: Sequence[Origin] = ()  # empty: rows are counted from 1

    def where(self, row: int) -> str:
        for origin in self.origins:
            if row < len(origin.numbers):
                return f"{origin.name}, {origin.unit} {origin.numbers[row]}"
            row -= len(origin.numbers)
        return f"{self.name}, row {row + 1}"

    def strings(self, column: object) -> list[str]:
        """A column as text, with '' for missing values."""
        return strings(self.column(column))

    def column(self, name: object) -> pd.Series:
        """By its name in the header, or by a path into its nested values."""
        if name in self.frame or not (start := path_root(list(self.frame), str(name))):
            return self.frame[name]
        root, steps = start
        cells = self.frame[root].tolist()
        found = [nested.follow(cell, steps) for cell in cells]
        if cells and all(value is nested.ABSENT for value in found):
            known = dict.fromkeys(path for cell in cells[:20] for path in nested.paths(cell, str(root)))
            raise UserError(f"No row of {self.name} has the path '{name}'. Take one of: {listed([*known])}.")
        return pd.Series(
            [None if value is nested.ABSENT else value for value in found], self.frame.index, object
        )


def is_text(column: pd.Series) -> bool:
    """Whether Arrow holds it as text."""
    return isinstance(column.dtype, pd.StringDtype) and column.dtype.storage == "pyarrow"


def strings(column: pd.Series) -> list[str]:
    if is_text(column):
        return from_arrow(pa.array(column).fill_null(""))
    return [cell if type(cell) is str else cell_text(cell) for cell in column.tolist()]


def joined(tables: Sequence[Table], name: str) -> Table:
    """One under the other, with all their columns. Where those differ, no number may become a float."""
    frames = [table.frame for table in tables]
    if any(not frame.dtypes.equals(frames[0].dtypes) for frame in frames):
        frames = [frame.astype(object) for frame in frames]
    return Table(
        pd.concat(frames, ignore_index=True), name, [each for table in tables for each in table.origins]
    )


def is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if is_missing(value) else str(value)


@dataclass(frozen=True)
class Options:
    """What the user has said about the files."""

    columns: ColumnNames = field(default_factory=dict)
    header: bool | None = None  # None: the row that has known names
    encoding: str | None = None
    skip_bad_rows: bool = False
    further: Sequence[str] = ()  # columns without a role that are wanted too
    ids_suffice: bool = False  # as in a sheet of labels, where a file with ids needs no text

    @staticmethod
    def of(settings: Any) -> "Options":
        """From config.data."""
        return Options(
            settings.columns.to_dict(),
            settings.header,
            settings.encoding,
            settings.skip_bad_rows,
            settings.features,
        )


@dataclass
class Reading:
    """One open file, and what its format's reader needs beside it."""

    file: IO[bytes]
    name: str
    options: Options
    skipped: int = 0
    damaged: bool = False  # whether some bytes so far were no text

    def text(self) -> Iterator[str]:
        for block in decode(self.file, self.name, self.options.encoding):
            self.damaged |= UNDECODED in block
            yield block

    def lines(self) -> Iterator[str]:
        return split_lines(self.text(), self.name, _LONGEST_LINE)

    def bad_row(self, message: str) -> None:
        if not self.options.skip_bad_rows:
            raise UserError(f"{message}, or leave such rows out with --skip_bad_rows.")
        self.skipped += 1

    def is_whole(self, line: int, *texts: str) -> bool:
        """A row with bytes that are no text is a bad row."""
        if any(UNDECODED in text for text in texts):
            self.bad_row(undecoded(self.name, line))
            return False
        return True

    def chunks(
        self, rows: Iterable[tuple[int, Any]], unit: str, to_frame: Callable[[list[Any]], pd.DataFrame]
    ) -> Iterator[Table]:
        """Numbered rows as tables of bounded size."""
        rows = iter(rows)
        while chunk := list(itertools.islice(rows, 256)):
            end = self.file.tell() + CHUNK_BYTES
            while (
                len(chunk) < CHUNK_ROWS
                and self.file.tell() < end
                and (more := list(itertools.islice(rows, 256)))
            ):
                chunk += more
            origin = Origin(self.name, unit, np.array([number for number, _ in chunk]))
            yield Table(to_frame([row for _, row in chunk]), self.name, [origin])
