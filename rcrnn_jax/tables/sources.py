"""Which files a name stands for."""

import json
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import format_of
from rcrnn_jax.tables.table import Table

PathName: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = (
    PathName | Table | pd.DataFrame | Sequence[os.PathLike[str]] | Sequence[Mapping[str, Any]] | Sequence[str]
)
File: TypeAlias = Path | zipfile.Path

DELIMITED, WORKBOOKS = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm", ".xls", ".ods")
FORMATS = (*DELIMITED, *WORKBOOKS, ".jsonl", ".ndjson", ".json", ".js", ".parquet")
_ARCHIVED_TWEETS = re.compile(r"tweets?(-part\d+)?\.js")


def paths_in(source: Source | None) -> list[Path]:
    """Empty for data in memory. In a list, strings are posts and only `Path`s are files."""
    named = [source] if isinstance(source, str | os.PathLike) else []
    if isinstance(source, list | tuple) and all(isinstance(each, os.PathLike) for each in source):
        named = list(source)
    return [Path(name).expanduser() for name in named]


def files_in(path: Path) -> list[File]:
    """The file, or the tables in a folder or zip file. Of an X archive, its tweets alone."""
    if not path.exists():
        raise UserError(f"There is no file {path}. Check the path.")
    if path.is_file() and path.suffix.lower() != ".zip":
        if format_of(path) not in FORMATS:
            raise UserError(
                f"{path}: the format is not known. Save the table as .csv, .xlsx, .jsonl or .parquet."
            )
        return [path]
    if path.is_file() and not zipfile.is_zipfile(path):
        raise UserError(f"{path} is not a whole zip file. Download it again.")
    every = list(_walk(path if path.is_dir() else zipfile.Path(path)))
    if archived := [file for file in every if _ARCHIVED_TWEETS.fullmatch(file.name)]:
        log.info(f"{path} is an X archive: only its tweets are read.")
        return archived
    tables = [file for file in every if format_of(file) in FORMATS and format_of(file) != ".js"]
    if not tables:
        raise UserError(f"{path} holds no table. Give a folder with .csv, .xlsx, .jsonl or .parquet files.")
    if len(tables) < len(every):
        log.info(f"{len(every) - len(tables):,} files in {path} are no tables, and are not read.")
    return tables


def _walk(folder: File) -> Iterator[File]:
    entries: list[File] = list(folder.iterdir())
    for entry in sorted(entries, key=lambda entry: entry.name):
        if not entry.name.startswith((".", "~$", "__MACOSX")):
            yield from _walk(entry) if entry.is_dir() else [entry]


def archive_owner(file: Any) -> str:
    """The name in the archive's account.js or, without that, a name that its parts share."""
    account = file.parent / "account.js"
    if account.exists() and (found := re.search(rb'"username"\s*:\s*("\w+")', account.read_bytes())):
        return json.loads(found[1])
    folder = file.absolute().parent if isinstance(file, Path) else file.parent
    return f"{folder.name}/" + re.sub(r"(-part\d+)?\..*", "", file.name)
