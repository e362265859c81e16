"""CSV and TSV as spreadsheets and scripts save them."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rcrnn_jax.tables.columns import TITLE_ROWS, ColumnNames, header_score
from rcrnn_jax.tables.decoding import open_text
from rcrnn_jax.tables.table import TEXT, Reading, Table

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"  # a table of one column keeps its commas
_LONGEST_CELL = 2**24
_FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"^[+-]?\d+\.?\d*(?:[eE][+-]?\d+)?$"
_WAY_OUT = "Put a post that holds the separator or a line break in double quotes and double its own"
_BATCH = 256  # records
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
    lines = open_text(reading.file)
    head = list(itertools.islice(lines, TITLE_ROWS))
    if not head:
        return
    first, separator = _find_header(head, reading.chosen)
    found = records(itertools.chain(head[first:], lines), first, separator)
    _, header = next(found)
    width, ours = len(header), not _OUR_COLUMNS.isdisjoint(header)

    def rows() -> Iterator[tuple[int, tuple[str, ...]]]:
        for number, cells in found:
            if len(cells) != width or not cells[0].strip() or cells == header:
                if not cells or (width > 1 and (cells == header or not any(map(str.strip, cells)))):
                    continue  # blank, or the header again, as in files joined end to end
                if len(cells) < width or any(map(str.strip, cells[width:])):
                    reading.bad_row(number, f": {len(cells)} cells under a header of {width}. {_WAY_OUT}")
                    continue
                del cells[width:]
            yield number, tuple(cells)  # the garbage collector passes over tuples of text

    def to_frame(rows: list[tuple[str, ...]]) -> pd.DataFrame:
        cells = pa.array([header, *rows], pa.list_(pa.large_string())).flatten()
        cells = unguard(cells) if ours else cells
        columns = [pd.array(cells.take(np.arange(width + i, len(cells), width)), TEXT) for i in range(width)]
        return pd.DataFrame(dict(enumerate(columns))).set_axis(cells[:width].to_pylist(), axis=1)

    yield from reading.chunks(rows(), "line", to_frame)


def _find_header(lines: list[str], chosen: ColumnNames) -> tuple[int, str]:
    """The line and separator that show the most known column names; failing that, the first line."""
    candidates = [
        (index, separator, next(records([line], 0, separator))[1])
        for index, line in enumerate(lines)
        for separator in _NO_SEPARATOR + _SEPARATORS
    ]
    index, separator, _ = max(
        candidates, key=lambda c: (header_score(c[2], chosen), bool(c[2]), -c[0], len(c[2]))
    )
    return index, separator


def records(lines: Iterable[str], before: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the number of its first line when `before` lines precede these.

    It is strict CSV, except that a line with a stray quote or a bare CR is one record, taken literally.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    while True:
        ahead, lines = itertools.tee(lines)
        reader, rows, ends, stray = csv.reader(ahead, delimiter=separator, strict=True), [], [before], False
        try:
            for cells in itertools.islice(reader, _BATCH):
                rows.append(cells)
                ends.append(before + reader.line_num)
        except csv.Error:
            stray = True
        if not (taken := list(itertools.islice(lines, ends[-1] - before + stray))):
            return
        if stray:
            rows.append([re.sub(r'^"([^"]*)"$', r"\1", c) for c in taken[-1].rstrip("\r\n").split(separator)])
        yield from zip([end + 1 for end in ends], rows, strict=False)
        before += len(taken)
