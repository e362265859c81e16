"""The one reader: any source as a table, whole or in chunks of bounded size."""

import lzma
import shlex
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import format_of, open_bytes
from rcrnn_jax.tables import delimited, json_files, parquet, sources, workbooks
from rcrnn_jax.tables.columns import USUAL_NAMES, ColumnNames, candidates, likely
from rcrnn_jax.tables.decoding import UNDECODED, undecoded
from rcrnn_jax.tables.headers import UnknownHeader
from rcrnn_jax.tables.services import Accounts, posts_in
from rcrnn_jax.tables.services.archive import Archive
from rcrnn_jax.tables.sources import File, Part, Source
from rcrnn_jax.tables.table import Options, Reading, Table, joined, strings

_NO_OPTIONS = Options()
_TEXT_ALONE = pd.Index(["text"], object)
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read_table(source: Source, options: Options = _NO_OPTIONS, splits_by_name: bool = True) -> Table:
    first, *others = read_chunks(source, options, splits_by_name)
    return joined([first, *others], first.name) if others else first


def read_chunks(
    source: Source, options: Options = _NO_OPTIONS, splits_by_name: bool = True
) -> Iterator[Table]:
    """At least one table, which is empty only if all are. A column with a role keeps its first name."""
    if not isinstance(source, sources.Splits) and not sources.paths_in(source):
        yield _checked(_in_memory(source, options))
        return
    parts, name = (
        sources.parts_of(source, splits_by_name and options.columns.get("split") != ""),
        sources.name_of(source),
    )
    files = [part.content for part in parts if part.is_file]
    accounts = Accounts(find_handles=cache(partial(_all_handles, files, options)))
    names: dict[str, object] = {}
    having: dict[str, dict[bool, Part]] = {}
    empty, rows = Table(pd.DataFrame(columns=[options.columns.get("text") or "text"], dtype=object), name), 0
    for part in parts:
        before = rows
        with _naming_the_others(part, parts):
            for chunk in map(_checked, _read_part(part, options, accounts)):
                roles = {role: candidates(list(chunk.frame), options.columns, role) for role in USUAL_NAMES}
                if not (options.ids_suffice and roles["id"]):
                    _refuse_unlike(having, roles, list(chunk.frame), part, parts)
                renamed = {
                    found[0]: names.setdefault(role, found[0])
                    for role, found in roles.items()
                    if len(found) == 1 and found[0] in chunk.frame
                }
                frame = chunk.frame.rename(columns=renamed)
                if part.split:
                    frame = _with_split(frame, names.setdefault("split", "split"), part)
                chunk = replace(chunk, frame=frame, name=name)
                rows += len(frame)
                if len(frame):
                    yield chunk
                else:
                    empty = chunk
        if rows == before and len(parts) > 1:
            log.info(f"No posts in this file: {part}.")
    if not rows:
        yield empty


def _refuse_unlike(
    having: dict[str, dict[bool, Part]],
    roles: Mapping[str, list[object]],
    header: list[object],
    part: Part,
    parts: Sequence[Part],
) -> None:
    """`having` gains, for each role, a file that has it, and one that lacks it or may call it otherwise."""
    taken = {role: found[0] for role, found in roles.items() if found}
    for role in ("text", "user", "time"):
        if roles[role] or role == "text" or likely(header, taken, role):
            having.setdefault(role, {}).setdefault(bool(roles[role]), part)
        if len(found := having.get(role, {})) > 1 and (role == "text" or found[True] is not found[False]):
            way_out = (
                _without(found[False], parts)
                if role == "text"
                else (
                    "Give that column one name in all files, or do without it: "
                    f"--config.data.columns.{role}=''"
                )
            )
            raise UserError(
                f"{found[True]} has a {role} column, and {found[False]} has none by a usual name. {way_out}"
            )


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Of a text file that is no table."""
    with _opened(path, Options(encoding=encoding)) as reading:
        for number, line in enumerate(reading.lines(), 1):
            if reading.damaged and UNDECODED in line:
                raise UserError(f"{undecoded(str(path), number)}.")
            yield line


def _with_split(frame: pd.DataFrame, column: object, part: Part) -> pd.DataFrame:
    """A file's own split column outranks its name, and a flag outranks both."""
    own = strings(frame[column]) if column in frame and not part.flagged else [""] * len(frame)
    frame[column] = pd.Series([cell.strip() or part.split for cell in own], frame.index, object)
    return frame


@contextmanager
def _naming_the_others(part: Part, parts: Sequence[Part]) -> Iterator[None]:
    try:
        yield
    except UnknownHeader as error:
        raise UserError(f"{error} {_without(part, parts)}" if len(parts) > 1 else str(error)) from None


def _without(part: Part, parts: Sequence[Part]) -> str:
    others = [str(each) for each in parts if each is not part]
    if len(others) > 8 or any(isinstance(each.content, zipfile.Path) for each in parts):
        return "If it holds no posts, put the other files in a folder of their own, and give that."
    return f"If it holds no posts, give the others alone: --data {shlex.join(others)}"


def _in_memory(source: Source, options: Options) -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame | pd.Series) and any(source.index.names):
        _refuse_context_in_index(
            list(getattr(source, "columns", ())), list(source.index.names), options.columns
        )
    if isinstance(source, pd.DataFrame):
        return Table(source, "The data")
    if isinstance(source, pd.Series):
        if len(source) and all(isinstance(cell, Mapping) for cell in source):
            return Table(pd.DataFrame(source.tolist(), source.index, dtype=object), "The data")
        return Table(source.to_frame("text"), "The data")
    rows = list(source) if np.iterable(source) and not isinstance(source, Mapping) else [None]  # type: ignore[arg-type]
    if not all(isinstance(row, str | Mapping) for row in rows):
        raise UserError("Give the data as a path, a DataFrame, or a list of dicts, strings or `Path`s.")
    if all(isinstance(row, str) for row in rows):
        texts = np.array(rows, object)[:, None]
        return Table(pd.DataFrame(texts, columns=_TEXT_ALONE, dtype=object), "The data")
    records = [{"text": row} if isinstance(row, str) else row for row in rows]
    return Table(pd.DataFrame(records, dtype=object), "The data")


def _refuse_context_in_index(header: list[object], index: list[object], chosen: ColumnNames) -> None:
    for role in ("user", "time") if candidates([*header, *index], chosen, "user") else ():
        if not candidates(header, chosen, role) and candidates(index, chosen, role):
            raise UserError(
                f"The data's {role} is in its index, where it is not read. Call reset_index() first."
            )


def _checked(table: Table) -> Table:
    if not (header := table.frame.columns).is_unique:
        raise UserError(f"{table.name} has two columns named '{header[header.duplicated()][0]}'. Rename one.")
    return table


@contextmanager
def _opened(file: File, options: Options) -> Iterator[Reading]:
    try:
        with open_bytes(file) as stream:
            yield Reading(stream, str(file), options)
    except _DAMAGE as error:
        raise UserError(f"{file} cannot be read: {error}") from error


def _read_part(part: Part, options: Options, accounts: Accounts) -> Iterator[Table]:
    if not part.is_file:
        yield _in_memory(part.content, options)
        return
    kind = format_of(file := part.content)
    with _opened(file, options) as reading:
        if kind in sources.DELIMITED:
            tables: Iterator[Table] = map(_without_margins, delimited.read(reading))
        elif kind in sources.WORKBOOKS:
            tables = map(_without_margins, workbooks.read(reading))
        elif kind == ".parquet":
            tables = parquet.read(reading)
        else:
            tables = json_files.read(reading, replace(accounts, archive=Archive(file)))
        rows = 0
        for table in tables:
            rows += len(table.frame)
            yield table
    if reading.skipped and not rows:
        raise UserError(f"Every row of {file} is bad. Leave out --skip_bad_rows to see why.")
    if reading.skipped:
        log.info(f"{file}: {reading.skipped:,} bad rows were skipped.")


def _all_handles(files: Sequence[File], options: Options) -> dict[str, str]:
    """Each account's first handle. What is wrong with a file is left for its real reading to say."""
    accounts = Accounts()
    for file in (file for file in files if format_of(file) in sources.JSON):
        with suppress(UserError), _opened(file, replace(options, skip_bad_rows=True)) as reading:
            for _, value in json_files.values(reading):
                with suppress(Exception):
                    posts_in(value, accounts)
    return accounts.handles


def _without_margins(table: Table) -> Table:
    """Drops the columns that have neither a name nor a value. Several without a name get their numbers."""
    frame = table.frame
    used = [
        index
        for index, name in enumerate(frame.columns)
        if name.strip() or any(map(str.strip, strings(frame.iloc[:, index])))
    ]
    names = [frame.columns[index] for index in used]
    if sum(not name.strip() for name in names) > 1:
        names = [
            name if name.strip() else f"column {index + 1}" for name, index in zip(names, used, strict=True)
        ]
    return replace(table, frame=frame.iloc[:, used].set_axis(names, axis=1))
