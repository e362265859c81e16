"""RepLab's files: tab-separated, with every field in double quotes."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import open_bytes, staged
from rcrnn_jax.tables.columns import plain
from rcrnn_jax.tables.decoding import decode, split_lines
from rcrnn_jax.tables.reading import read_table
from rcrnn_jax.tables.records import records
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Table

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
DIMENSIONS = (
    "Products & Services",
    "Innovation",
    "Workplace",
    "Citizenship",
    "Governance",
    "Leadership",
    "Performance",
)
UNDEFINED = "Undefined"
KEY = ["entity_id", "tweet_id"]
_LABEL_COLUMNS = ("dimension", "dimensions", "label", "polarity")


def _letters(label: str) -> str:
    return re.sub(r"\W|_|\band\b", "", label.casefold())


_SPELLINGS = {_letters(name): name for name in (*DIMENSIONS, UNDEFINED)}


def files_in(paths: Paths) -> Iterator[Path]:
    """Each file that is named, and those in each folder."""
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        found = sorted(p for p in path.glob("[!.]*") if p.is_file()) if path.is_dir() else [path]
        if not (found and found[0].is_file()):
            raise UserError(f"There is no file at {path}. Check the path.")
        yield from found


def _read(path: Path) -> pd.DataFrame:
    """Columns are named by line 1 if that has `tweet_id`; otherwise they are entity, tweet and label."""
    with open_bytes(path) as file:  # the columns that are used are ASCII, whatever the others' encoding
        lines = list(split_lines(decode(file, str(path), "utf-8-sig"), str(path), 2**24)) or [""]
    first = [plain(cell.strip().strip('"')) for cell in lines[0].split("\t")]
    header = first if "tweet_id" in first else [*KEY, "label"]
    if len(first) == 3 and first[1].isdecimal():
        log.info(f"{path}: line 1 is skipped, as RepLab's scorer skips it, though it looks like a tweet's.")
    rows = []
    for number, cells in records(lines[1:], 1, "\t"):
        if not any(cells := [cell.strip() for cell in cells]):
            continue
        if len(cells) != len(header) or not cells[header.index("tweet_id")].isdecimal():
            raise UserError(
                f"{path}, line {number}: expected {', '.join(header)}, separated by tabs and with the "
                "tweet's id in full. Give the file as RepLab distributes it."
            )
        rows.append(cells)
    return pd.DataFrame(rows, columns=header, dtype=object)


def read_labels(paths: Paths) -> pd.DataFrame:
    """`entity_id, tweet_id, label` from gold files, runs or `labeled` files, for the labelled tweets."""
    parts = []
    for path in files_in(paths):
        frame = _read(path)
        column = next((name for name in _LABEL_COLUMNS if name in frame), None)
        if column is None or "entity_id" not in frame:
            raise UserError(
                f"{path} needs entity_id and one of: {', '.join(_LABEL_COLUMNS)}. Give a label file."
            )
        labels = frame[column].map(lambda label: _SPELLINGS.get(_letters(label), label.upper()))
        parts.append(frame[KEY].assign(label=labels)[labels != ""])
    labels = pd.concat(parts).drop_duplicates()
    for entity, tweet in labels.loc[labels.duplicated(KEY), KEY].itertuples(index=False):
        raise UserError(f"Tweet {tweet} has two different labels for {entity}. Keep one.")
    return labels.reset_index(drop=True)


def read_languages(paths: Paths) -> dict[str, str]:
    """Each tweet's language, from `tweet_info` files."""
    languages: dict[str, str] = {}
    for path in files_in(paths):
        if "language" not in (frame := _read(path)):
            raise UserError(f"{path} has no language column. Give a tweet_info file.")
        languages |= zip(frame["tweet_id"], frame["language"], strict=True)
    return languages


def _column(table: Table, name: str, way_out: str) -> list[str]:
    if name not in table.frame:
        raise UserError(f"{table.name} has no column '{name}'. {way_out}.")
    return table.strings(name)


def write_run(tagged: Source, path: str | os.PathLike[str], split: str = "test") -> int:
    """Writes a run file for one split of a joined table that `predict` has tagged. Returns its tweets."""
    table, joined = read_table(tagged), "Give a table from `rcrnn replab join`"
    columns = (_column(table, name, joined) for name in ("entity", "replab_tweet"))
    rows = zip(*columns, _column(table, "predicted", "Tag it with `rcrnn predict` first"), strict=True)
    splits = _column(table, "split", joined)
    if not (chosen := [row for row, own in zip(rows, splits, strict=True) if split in (own, "all")]):
        raise UserError(f"{table.name} has no rows in the split '{split}'. Choose with --split.")
    with staged(Path(path)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerows([[*KEY, "label"], *chosen])
    return len(chosen)
