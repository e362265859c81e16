"""The one reader: any source as a table, whole or in chunks of bounded size."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import format_of, open_bytes
from rcrnn_jax.tables import delimited, json_files, sources, workbooks
from rcrnn_jax.tables.columns import USUAL_NAMES, ColumnNames, candidates
from rcrnn_jax.tables.sources import File, Source
from rcrnn_jax.tables.table import CHUNK_ROWS, Origin, Reading, Table, joined, strings

_TEXT_ALONE = pd.Index(["text"], object)
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read_table(source: Source, chosen: ColumnNames, skip_bad_rows: bool = False) -> Table:
    """`chosen` are the columns that the user has named, which helps to find a header."""
    first, *others = read_chunks(source, chosen, skip_bad_rows)
    return joined([first, *others], first.name) if others else first


def read_chunks(source: Source, chosen: ColumnNames, skip_bad_rows: bool = False) -> Iterator[Table]:
    """At least one table with rows. A column that has a role keeps the name that it first had."""
    if not (paths := sources.paths_in(source)):
        yield _checked(_in_memory(source))
        return
    files = list({str(file): file for path in paths for file in sources.files_in(path)}.values())
    name = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    names: dict[str, object] = {}
    has_text: dict[bool, str] = {}
    for file in files:
        chunk = None
        for chunk in map(_checked, _read_file(file, chosen, skip_bad_rows)):
            roles = {role: candidates(list(chunk.frame), chosen, role) for role in USUAL_NAMES}
            has_text.setdefault(bool(roles["text"]), chunk.name)
            if len(has_text) > 1:
                raise UserError(
                    f"{has_text[True]} has a text column, and {has_text[False]} has none. Add it there."
                )
            renamed = {
                found[0]: names.setdefault(role, found[0]) for role, found in roles.items() if len(found) == 1
            }
            yield replace(chunk, frame=chunk.frame.rename(columns=renamed), name=name)
        if chunk is None and len(files) > 1:
            log.info(f"No posts in this file: {file}.")
    if not has_text:
        raise UserError(f"No posts in this file: {name} has no rows of posts.")


def _in_memory(source: Source) -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return Table(source, "The data")
    rows = list(source) if np.iterable(source) and not isinstance(source, Mapping) else [None]  # type: ignore[arg-type]
    if not all(isinstance(row, str | Mapping) for row in rows):
        raise UserError("Give the data as a path, a DataFrame, or a list of dicts, strings or `Path`s.")
    if all(isinstance(row, str) for row in rows):
        return Table(
            pd.DataFrame(np.array(rows, object)[:, None], columns=_TEXT_ALONE, dtype=object), "The data"
        )
    records = [{"text": row} if isinstance(row, str) else row for row in rows]
    return Table(pd.DataFrame(records, dtype=object), "The data")


def _checked(table: Table) -> Table:
    if not len(table.frame):
        raise UserError(f"{table.name} has no rows.")
    if not (header := table.frame.columns).is_unique:
        raise UserError(f"{table.name} has two columns named '{header[header.duplicated()][0]}'. Rename one.")
    return table


def _read_file(file: File, chosen: ColumnNames, skip_bad_rows: bool) -> Iterator[Table]:
    kind = format_of(file)
    try:
        with open_bytes(file) as stream:
            reading = Reading(stream, str(file), chosen, skip_bad_rows)
            if kind in sources.DELIMITED + sources.WORKBOOKS:
                yield from map(
                    _without_margins, (delimited if kind in sources.DELIMITED else workbooks).read(reading)
                )
            elif kind == ".parquet":
                yield from _read_parquet(reading)
            else:
                yield from json_files.read(reading, cache(partial(sources.archive_owner, file)))
    except UnicodeError as error:
        raise UserError(f"{file} mixes encodings, or is no text ({error}). Save it as UTF-8.") from error
    except _DAMAGE as error:
        raise UserError(f"{file} cannot be read: {error}") from error
    if reading.skipped:
        log.info(f"{file}: {reading.skipped:,} bad rows were skipped.")


def _without_margins(table: Table) -> Table:
    """Drops the columns that have neither a name nor a value."""
    frame = table.frame
    used = [
        index
        for index, name in enumerate(frame.columns)
        if name.strip() or any(strings(frame.iloc[:, index]))
    ]
    return replace(table, frame=frame.iloc[:, used])


def _read_parquet(reading: Reading) -> Iterator[Table]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    done = 0
    try:
        for batch in pq.ParquetFile(reading.file).iter_batches(CHUNK_ROWS):
            frame = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
            yield Table(frame, reading.name, [Origin(reading.name, "row", done + 1 + np.arange(len(frame)))])
            done += len(frame)
    except pa.ArrowException as error:
        raise UserError(f"{reading.name} is not a whole Parquet file: {error}") from error
