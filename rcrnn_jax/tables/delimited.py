"""CSV and TSV as spreadsheets and scripts save them, plain lines, and fastText's lines."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rcrnn_jax.files import format_of
from rcrnn_jax.tables.columns import is_number
from rcrnn_jax.tables.decoding import UNDECODED
from rcrnn_jax.tables.headers import HEAD_ROWS, filled, find_header, header_score, lacks_header, numbered
from rcrnn_jax.tables.records import records
from rcrnn_jax.tables.table import TEXT, Reading, Table

_SEPARATORS = ",\t;|"
_BLANKS = _SEPARATORS + ' "\r\n'  # all that an empty row may hold
_NO_SEPARATOR = "\x1f"  # a table of one column keeps its commas
_LONGEST_HEADER = 2**19
_FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"^[+-]?\d+\.?\d*(?:[eE][+-]?\d+)?$"
_WAY_OUT = "Put a post that holds the separator or a line break in double quotes and double its own"
_FASTTEXT_LABEL = "__label__"
_FASTTEXT_WORD = re.compile(rf"(?<!\S){_FASTTEXT_LABEL}(\S*)")
_TWARC_COLUMNS = {"conversation_id", "author_id", "text"}
# Every table of posts that we write has one of these columns.
_OUR_COLUMNS = {
    "predicted",
    "mentions_product",
    "dropped_because",
    "drawn_for",
    "first_label",
    "replab_tweet",
}


def guard(cells: pa.Array) -> pa.Array:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not (risky := pc.match_substring_regex(cells, f"^{_FORMULA}")).true_count:
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(risky, pc.binary_replace_slice(cells, 0, 0, "'"), cells)


def unguard(cells: pa.Array) -> pa.Array:
    return pc.if_else(
        pc.match_substring_regex(cells, f"^'{_FORMULA}"), pc.binary_replace_slice(cells, 0, 1, ""), cells
    )


def read(reading: Reading) -> Iterator[Table]:
    lines = reading.lines()
    blank, first = next(((at, line) for at, line in enumerate(lines) if line.strip(_BLANKS)), (0, ""))
    if not first:
        return
    head = [first, *itertools.islice(lines, HEAD_ROWS - 1)]
    lines = itertools.chain(head, lines)
    if first.startswith(_FASTTEXT_LABEL):
        yield from _read_fasttext(enumerate(lines, blank + 1), reading)
    elif all(lacks_header(_cells(first[:_LONGEST_HEADER], each), reading.options) for each in _SEPARATORS):
        yield from _read_headerless(head, lines, blank, reading)
    else:
        title, separator = _find_header(head, blank, reading)
        header = next(records(head[title:], 0, separator))[1]
        reading.is_whole(blank + title + 1, *header)
        below = [cells for _, cells in records(head[title + 1 :], 0, separator)][:-1] or [[]]
        row_names = [""] * all(
            len(row) == len(header) + 1 and row[0].isdecimal() and row[-1] for row in below
        )
        ours = not _OUR_COLUMNS.isdisjoint(header)
        lines = itertools.islice(lines, title, None)
        found = records(lines, blank + title, separator, 0 if ours else len(row_names + header))
        names = row_names + [
            name.replace(UNDECODED, "?") for name in next(found)[1]
        ]  # R leaves the first unnamed
        yield from _tables(found, names, reading, ours)


def _find_header(head: list[str], before: int, reading: Reading) -> tuple[int, str]:
    """The header's index, and the separator under which some line has the most known names."""
    split = {
        each: [_cells(line[:_LONGEST_HEADER], each) for line in head] for each in _NO_SEPARATOR + _SEPARATORS
    }
    merits = {
        separator: max(
            (header_score(row, reading.options.columns), -at, len(row)) for at, row in enumerate(rows)
        )
        for separator, rows in split.items()
    }
    separator = max(merits, key=merits.__getitem__)
    if not merits[separator][0]:
        reading.is_whole(before + 1, head[0])
        separator = _common_separator(head, 0.8)[0]
    return find_header(
        split[separator], reading.options, reading.name, before + 1, _is_txt(reading)
    ), separator


def _is_txt(reading: Reading) -> bool:
    return format_of(Path(reading.name)) == ".txt"


def _cells(line: str, separator: str) -> list[str]:
    return next(records([line], 0, separator))[1]


def _common_separator(lines: list[str], share: float) -> tuple[str, int]:
    """The one that parts at least this share of the rows into the same number of cells, and that number."""
    best = (0.0, _NO_SEPARATOR, 1)
    for separator in "\t;|,":  # posts hold commas most often, so those come last
        widths = Counter(len(cells) for _, cells in records(lines, 0, separator) if filled(cells))
        width, count = max(widths.items(), key=lambda item: item[1], default=(1, 0))
        if width > 1 and share <= count / widths.total() > best[0]:
            best = count / widths.total(), separator, width
    return best[1:]


def _read_headerless(head: list[str], lines: Iterator[str], before: int, reading: Reading) -> Iterator[Table]:
    """A .txt file has a post a line, unless a column is asked for. For the first, commas part nothing."""
    numbers = [int(name) for name in reading.options.columns.values() if name and is_number(name)]
    several = max(numbers, default=0) > 1
    separator, width = _common_separator(head, 0.5 if several else 0.8)
    if _is_txt(reading) and not several and (not numbers or separator in (",", _NO_SEPARATOR)):
        posts = ((at, [line.rstrip("\r\n")]) for at, line in enumerate(lines, before + 1) if line.strip())
        return _tables(posts, numbered(1), reading)
    return _tables(records(lines, before, separator, width), numbered(width), reading)


def _read_fasttext(lines: Iterator[tuple[int, str]], reading: Reading) -> Iterator[Table]:
    def rows() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in lines:
            if line.strip() and reading.is_whole(number, line):
                labels = _FASTTEXT_WORD.findall(line)
                text = _FASTTEXT_WORD.sub("", line).strip()
                yield number, {"label": labels if len(labels) > 1 else "".join(labels), "text": text}

    return reading.chunks(rows(), "line", partial(pd.DataFrame, dtype=object))


def _tables(
    found: Iterator[tuple[int, list[str]]], header: list[str], reading: Reading, guarded: bool = False
) -> Iterator[Table]:
    """The records under a header. At least one table, so that a header alone gives its columns."""
    width = len(header)
    from_twarc = _TWARC_COLUMNS.issubset(header) and any(name.startswith("author.") for name in header)

    def rows() -> Iterator[tuple[int, tuple[str, ...]]]:
        for number, cells in found:
            if reading.damaged and not reading.is_whole(number, *cells):
                continue
            if len(cells) != width or not cells[0].strip() or cells[-1] == header[-1]:
                again = cells and [cells[0].strip('\ufeff"'), *cells[1:]] == header
                if not cells or (width > 1 and (again or not filled(cells))):
                    continue  # blank, or the header again, as in files joined end to end
                if len(cells) < width or filled(cells[width:]):
                    place = f"{reading.name}, line {number}"
                    reading.bad_row(f"{place}: {len(cells)} cells under a header of {width}. {_WAY_OUT}")
                    continue
                del cells[width:]
            yield number, tuple(cells)  # the garbage collector passes over tuples of text

    def to_frame(rows: list[tuple[str, ...]]) -> pd.DataFrame:
        cells = pa.array([header, *rows], pa.list_(pa.large_string())).flatten()
        cells = unguard(cells) if guarded else cells
        columns = [cells.take(np.arange(width + i, len(cells), width)) for i in range(width)]
        if from_twarc and not guarded:  # it writes a line break as a backslash and an n
            columns[header.index("text")] = pc.replace_substring(columns[header.index("text")], "\\n", "\n")
        frame = pd.DataFrame({i: pd.array(column, TEXT) for i, column in enumerate(columns)})
        return frame.set_axis(cells[:width].to_pylist(), axis=1)

    tables = reading.chunks(rows(), "line", to_frame)
    yield next(tables, None) or Table(to_frame([]), reading.name)
    yield from tables
