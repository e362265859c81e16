"""Reading and writing tables. Every cell stays as it was given."""

import csv
import io
import json
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import pandas as pd

from rcrnn_jax.data import delimited
from rcrnn_jax.data.columns import ColumnNames
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import format_of, open_bytes, staged

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Sequence[Mapping[str, Any]] | Sequence[str]
BUILT_IN_CORPUS = Path(__file__).with_name("starter.csv")
_WRITABLE = (".csv", ".tsv", ".jsonl", ".parquet")


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    name: str
    lines: Sequence[int] | None = None  # where each row starts in a text file

    def where(self, row: int) -> str:
        return f"{self.name}, " + (f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}")

    def strings(self, column: object) -> list[str]:
        """A column as text, with '' for missing values."""
        return [cell_text(value) for value in self.frame[column].tolist()]


def is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if is_missing(value) else str(value)


def read_table(source: Source, chosen: ColumnNames) -> Table:
    """`chosen` helps to find the header of a CSV file."""
    if isinstance(source, str | os.PathLike):
        table = _read_file(Path(source), chosen)
    elif isinstance(source, pd.DataFrame):
        table = Table(source, "The data")
    else:
        rows = [] if isinstance(source, Mapping) else list(source)
        if isinstance(source, Mapping) or not all(isinstance(row, str | Mapping) for row in rows):
            raise UserError("Give the data as a path, a DataFrame, a list of dicts or a list of strings.")
        records = [{"text": row} if isinstance(row, str) else row for row in rows]
        table = Table(pd.DataFrame(records, dtype=object), "The data")
    if not len(table.frame):
        raise UserError(f"{table.name} has no rows.")
    if repeated := table.frame.columns[table.frame.columns.duplicated()].tolist():
        raise UserError(f"{table.name} has two columns named '{repeated[0]}'. Rename one.")
    return table


def _read_file(path: Path, chosen: ColumnNames) -> Table:
    readers = {".jsonl": _read_jsonl, ".ndjson": _read_jsonl, ".parquet": _read_parquet}
    readers |= dict.fromkeys((".csv", ".tsv", ".txt"), _read_delimited)
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    if format_of(path) not in readers:
        raise UserError(f"{path}: the format is not known. Save the table as {', '.join(_WRITABLE)}.")
    try:
        with open_bytes(path) as file:
            return readers[format_of(path)](file, str(path), chosen)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be read: {error}") from error


def decode(file: IO[bytes]) -> str:
    from bs4 import UnicodeDammit

    return UnicodeDammit(file.read(), user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def _read_delimited(file: IO[bytes], name: str, chosen: ColumnNames) -> Table:
    header, rows, lines = delimited.parse(decode(file), chosen, name)
    frame = pd.DataFrame(rows, columns=header, dtype=object)
    used = [i for i, column in enumerate(header) if column.strip() or frame.iloc[:, i].any()]
    return Table(frame.iloc[:, used], name, lines)


def _read_jsonl(file: IO[bytes], name: str, chosen: ColumnNames) -> Table:
    rows, lines = [], []
    for number, line in enumerate(decode(file).split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise UserError(f"{name}, line {number} is not one whole JSON object. Mend or delete that line.")
        rows.append(row)
        lines.append(number)
    return Table(pd.DataFrame(rows, dtype=object), name, lines)


def _read_parquet(file: IO[bytes], name: str, chosen: ColumnNames) -> Table:
    import pyarrow.parquet as pq

    try:
        return Table(pq.read_table(file).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True), name)
    except ValueError as error:
        raise UserError(f"{name} is not a whole Parquet file: {error}") from error


def check_output(path: Path, source: Source | None, formats: Sequence[str] = _WRITABLE) -> None:
    """Refuses a bad name before any work is spent."""
    if format_of(path) not in formats or path.is_dir():
        raise UserError(f"{path}: give a file name that ends in {', '.join(formats)}.")
    if (
        isinstance(source, str | os.PathLike)
        and Path(source).exists()
        and path.exists()
        and path.samefile(source)
    ):
        raise UserError(f"{path} is the input. Give the output another name.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    with staged(path) as draft, open_bytes(draft, "wb") as file:
        write_stream(frame, file, format_of(path))


def write_stream(frame: pd.DataFrame, file: IO[bytes], extension: str) -> None:
    if extension == ".parquet":
        return _write_parquet(frame, file)
    names, columns = list(map(str, frame.columns)), [frame[name] for name in frame.columns]
    # Half of an emoji, as a cut-off post may end in, has no UTF-8. It is written as JSON escapes it.
    text = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
    if extension == ".jsonl":
        for row in zip(*(column.tolist() for column in columns), strict=True):
            record = {name: None if is_missing(cell) else cell for name, cell in zip(names, row, strict=True)}
            text.write(json.dumps(record, ensure_ascii=False, default=str) + "\n")
    else:
        writer = csv.writer(text, delimiter="\t" if extension == ".tsv" else ",")
        writer.writerow(map(delimited.guard, names))
        writer.writerows(zip(*map(_cells, columns), strict=True))
    text.detach()
    return None


def _cells(column: pd.Series) -> Iterable[str]:
    if column.dtype == "float32":  # scores: Arrow finds their shortest exact form, and quickly
        import pyarrow as pa

        return pa.array(column, from_pandas=True).cast(pa.string()).fill_null("").to_pylist()
    return map(delimited.guard, map(cell_text, column.tolist()))


def _write_parquet(frame: pd.DataFrame, file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def column(values: pd.Series) -> pa.Array:
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError):  # values of mixed types become text
            texts = (
                None if is_missing(v) else cell_text(v).encode(errors="backslashreplace") for v in values
            )
            return pa.array(texts, pa.string())

    pq.write_table(pa.table({str(name): column(frame[name]) for name in frame.columns}), file)
