"""Which files a name stands for, and which split each file is."""

import operator
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import format_of, local_path
from rcrnn_jax.tables.services.archive import TWEET_FILES
from rcrnn_jax.tables.table import Table

PathName: TypeAlias = str | os.PathLike[str]
Plain: TypeAlias = (
    PathName
    | Table
    | pd.DataFrame
    | pd.Series
    | Sequence[os.PathLike[str]]
    | Sequence[Mapping[str, Any]]
    | Sequence[str]
)
File: TypeAlias = Path | zipfile.Path

DELIMITED, WORKBOOKS = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json", ".js")
FORMATS = (*DELIMITED, *WORKBOOKS, *JSON, ".parquet")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation", "development"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@dataclass(frozen=True, eq=False)
class Splits:
    """Data whose dev and test posts were given apart."""

    data: Plain
    dev: Plain | None
    test: Plain | None


Source: TypeAlias = Plain | Splits


def with_splits(data: Source | None, dev: Plain | None, test: Plain | None) -> Source | None:
    if dev is None and test is None:
        return data
    if data is None or isinstance(data, Splits):
        raise UserError("--dev and --test need the training posts beside them. Give those with --data.")
    return Splits(data, dev, test)


@dataclass(frozen=True, eq=False)
class Part:
    """A file, or data in memory."""

    content: Any
    split: str = ""
    flagged: bool = False  # the user has said which split it is

    @property
    def is_file(self) -> bool:
        return isinstance(self.content, Path | zipfile.Path)

    def __str__(self) -> str:
        return str(self.content) if self.is_file else f"the {self.split} data"


def paths_in(source: Source | None) -> list[Path]:
    """Empty for data in memory. In a list, strings are posts and only `Path`s are files."""
    if isinstance(source, Splits):
        return [path for each in (source.data, source.dev, source.test) for path in paths_in(each)]
    named = [source] if isinstance(source, str | os.PathLike) else []
    if isinstance(source, list | tuple) and all(isinstance(each, os.PathLike) for each in source):
        named = list(source)
    return list(map(local_path, named))


def name_of(source: Source) -> str:
    paths = paths_in(source)
    return f"{paths[0] if paths else 'The data'}" + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def parts_of(source: Source, by_name: bool) -> list[Part]:
    """Each file once, with the split that a flag or, `by_name`, its name gives it."""

    def contents(plain: Plain | None) -> list[Any]:
        files = {str(file): file for path in paths_in(plain) for file in files_in(path)}
        return list(files.values()) or ([] if plain is None else [plain])

    given = source if isinstance(source, Splits) else Splits(source, None, None)
    flagged = [Part(each, name, True) for name in ("dev", "test") for each in contents(getattr(given, name))]
    if flagged and not by_name:
        raise UserError("--dev and --test give splits, and data.columns.split='' asks for none. Drop one.")
    taken = {os.path.realpath(str(part)) for part in flagged if part.is_file}
    rest = [
        each
        for each in contents(given.data)
        if not Part(each).is_file or os.path.realpath(str(each)) not in taken
    ]
    splits = _named_splits(rest) if by_name and len(rest) > 1 else [""] * len(rest)
    if flagged or (any(splits) and "train" not in splits):
        splits = [split or "train" for split in splits]
    parts = [*map(Part, rest, splits), *flagged]
    if any(part.split for part in parts):
        shown = (f"{Path(str(part)).name}: {part.split or 'none'}" for part in parts[:12])
        log.info(f"The files' splits are {', '.join(shown)}{', ...' * (len(parts) > 12)}.")
    return parts


def _named_splits(files: Sequence[File]) -> list[str]:
    """From the words in which the files' names differ, or else from their folders' names."""
    words = [Counter(map(str.lower, _NAME_WORD.findall(file.name))) for file in files]
    common = reduce(operator.and_, words)
    named = [{SPLIT_NAMES[word] for word in own - common if word in SPLIT_NAMES} for own in words]
    splits = [min(names) if len(names) == 1 else "" for names in named]
    folders = [SPLIT_NAMES.get(Path(str(file)).parent.name.lower(), "") for file in files]
    if len(set(splits)) > 1 and {"dev", "test"} & set(splits):
        return splits
    return folders if all(folders) and len(set(folders)) > 1 else [""] * len(files)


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
    if archived := [file for file in every if TWEET_FILES.fullmatch(file.name)]:
        log.info(f"{path} is an X archive: only its tweets are read.")
        return archived
    tables = [file for file in every if format_of(file) in FORMATS and format_of(file) != ".js"]
    if not tables:
        raise UserError(f"{path} holds no table. Give a folder with .csv, .xlsx, .jsonl or .parquet files.")
    if len(tables) < len(every):
        log.info(f"{len(every) - len(tables):,} files in {path} are no tables, and are not read.")
    return tables


def _in_natural_order(name: str) -> list[Any]:
    """So that page2 comes before page10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", name))]


def _walk(folder: File) -> Iterator[File]:
    entries: list[File] = list(folder.iterdir())
    for entry in sorted(entries, key=lambda entry: _in_natural_order(entry.name)):
        if not entry.name.startswith((".", "~$", "__MACOSX")):
            yield from _walk(entry) if entry.is_dir() else [entry]
