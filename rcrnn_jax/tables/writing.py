"""Writing tables, whole or not at all."""

import io
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rcrnn_jax.console import printable
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import format_of, local_path, staged, unpacked
from rcrnn_jax.parallel import in_parallel
from rcrnn_jax.tables import delimited, workbooks
from rcrnn_jax.tables.sources import FORMATS, Source, paths_in
from rcrnn_jax.tables.table import cell_text, is_missing, is_text

WRITABLE = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
_ROWS_AT_ONCE = 16_384
Chunks = Callable[[], Iterable[pd.DataFrame]]  # frames with the same columns; Parquet asks for them twice


def check_output(path: Path, *inputs: Source | None, formats: Sequence[str] = WRITABLE) -> None:
    """Refuses a bad name before any work is spent."""
    local_path(path)
    if format_of(path) not in formats or path.is_dir():
        raise UserError(f"{path}: give a file name that ends in {', '.join(formats)}.")
    for given in (each for source in inputs for each in paths_in(source) if each.exists()):
        if path.exists() and path.samefile(given):
            raise UserError(f"{path} is the input. Give the output another name.")
        if path.resolve().is_relative_to(given.resolve()) and format_of(path) in FORMATS:
            raise UserError(f"{path} lies in the folder that is the input. Write it somewhere else.")


@contextmanager
def creating(path: Path) -> Iterator[IO[bytes]]:
    with staged(path) as draft, draft.open("wb") as raw, unpacked(raw, path.name, "wb") as file:
        yield file


class _Terminal(io.RawIOBase):
    def write(self, data: Any) -> int:
        sys.stdout.write(printable(bytes(data).decode().replace("\r\n", "\n")))
        return len(data)


def standard_output() -> Any:
    """For bytes. A pipe gets them as they are, and a terminal gets no control characters."""
    return _Terminal() if sys.stdout.isatty() else sys.stdout.buffer


def write_table(
    frame: pd.DataFrame, path: str | os.PathLike[str], notes: Mapping[str, str] | None = None
) -> None:
    """`notes` are further sheets for a workbook."""
    with creating(Path(path)) as file:
        write_chunks(list(frame.columns), lambda: [frame], file, format_of(Path(path)), notes)


def write_chunks(
    header: Sequence[object],
    chunks: Chunks,
    file: IO[bytes],
    extension: str,
    notes: Mapping[str, str] | None = None,
) -> None:
    names = list(map(str, header))
    if extension == ".parquet":
        return _write_parquet(names, chunks, file)
    if extension == ".xlsx":
        return workbooks.write(names, chunks(), file, notes or {})
    file.writelines(
        _json_lines(names, chunks()) if extension == ".jsonl" else _delimited(names, chunks(), extension)
    )
    return file.flush()


def _encoded(text: str) -> bytes:
    """Half of an emoji, as a cut-off post may end in, has no UTF-8. It is written as JSON escapes it."""
    return text.encode(errors="backslashreplace")


def _json_lines(names: list[str], frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    for frame in frames:
        for row in zip(*(frame[name].tolist() for name in frame), strict=True):
            record = dict(zip(names, map(_for_json, row), strict=True))
            yield _encoded(json.dumps(record, ensure_ascii=False, default=str) + "\n")


def _for_json(cell: Any) -> Any:
    """JSON has neither NaN nor infinity. The first is missing, and the second becomes text."""
    if type(cell) is str:
        return cell
    if isinstance(cell, dict):
        return {key: _for_json(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple | np.ndarray):
        return list(map(_for_json, cell))
    if isinstance(cell, np.generic):
        return _for_json(cell.item())
    if isinstance(cell, float) and math.isinf(cell):
        return str(cell)
    return None if is_missing(cell) else cell


def _delimited(names: list[str], frames: Iterable[pd.DataFrame], extension: str) -> Iterator[bytes]:
    """Arrow joins the cells, several times as fast as `csv`. Its own writer would quote every text."""
    separator = "\t" if extension == ".tsv" else ","

    special = f'[{separator}"\r\n]' + "|^$" * (len(names) == 1)

    def cells(column: pd.Series) -> pa.Array:
        if column.dtype == "float32":  # scores, in their shortest exact form
            return pa.array(column.to_numpy(), from_pandas=True).cast(pa.large_string()).fill_null("")
        plain = delimited.guard(_texts(column).fill_null(""))
        if not (to_quote := pc.match_substring_regex(plain, special)).true_count:
            return plain
        return pc.if_else(to_quote, _join('"', pc.replace_substring(plain, '"', '""'), '"', ""), plain)

    def lines(frame: pd.DataFrame) -> bytes:
        rows = _join(*(cells(column) for _, column in frame.items()), separator)
        return b"\r\n".join([*rows.cast(pa.large_binary()).to_numpy(zero_copy_only=False), b""])

    parts = (
        f.iloc[first : first + _ROWS_AT_ONCE] for f in frames for first in range(0, len(f), _ROWS_AT_ONCE)
    )
    yield lines(pd.DataFrame([names], dtype=object))
    yield from in_parallel(lines, parts)


def _join(*parts: Any) -> pa.Array:
    """The last part goes between the others."""
    return pc.binary_join_element_wise(
        *(pa.scalar(p, pa.large_string()) if type(p) is str else p for p in parts)
    )


def _texts(column: pd.Series) -> pa.Array:
    if is_text(column):
        return pa.chunked_array(pa.array(column)).combine_chunks()
    texts = (None if is_missing(cell) else _encoded(cell_text(cell)) for cell in column.tolist())
    return pa.array(texts, pa.large_string())


def _write_parquet(names: list[str], chunks: Chunks, file: IO[bytes]) -> None:
    """A column whose values have no one type in Parquet becomes text."""
    import pyarrow.parquet as pq

    def type_of(values: pd.Series) -> Any:
        try:
            kind = pa.string() if is_text(values) else pa.array(values, from_pandas=True).type
            if pa.types.is_nested(kind):  # Parquet has no type for some of these, such as an empty object
                pq.ParquetWriter(io.BytesIO(), pa.schema({"trial": kind})).close()
            return kind
        except (pa.ArrowException, OverflowError, UnicodeError):
            return pa.string()

    def array(values: pd.Series, kind: Any) -> Any:
        return _texts(values).cast(kind) if kind == pa.string() else pa.array(values, kind, from_pandas=True)

    seen = [
        set(kinds) - {pa.null()}
        for kinds in zip(*([type_of(f[n]) for n in f] for f in chunks()), strict=True)
    ]
    kinds = [each.pop() if len(each) == 1 else pa.string() for each in seen]
    with pq.ParquetWriter(file, pa.schema(zip(names, kinds, strict=True))) as writer:
        for frame in chunks():
            writer.write(
                pa.table([array(frame[n], kind) for n, kind in zip(frame, kinds, strict=True)], names)
            )
