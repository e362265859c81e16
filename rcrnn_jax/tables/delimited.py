"""CSV and TSV as spreadsheets and scripts save them."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator

from rcrnn_jax.tables.columns import TITLE_ROWS, ColumnNames, header_score
from rcrnn_jax.tables.decoding import open_text
from rcrnn_jax.tables.table import Reading, Table

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"  # a table of one column keeps its commas
_LONGEST_CELL = 2**24
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
RISKY_STARTS = frozenset("'=+-@\t\r")
_NUMBER = re.compile(r"[+-]?\d+\.?\d*(?:[eE][+-]?\d+)?")
# Every table of posts that we write has one of these columns.
_OUR_COLUMNS = {
    "predicted",
    "mentions_product",
    "dropped_because",
    "drawn_for",
    "first_label",
    "replab_tweet",
}


def guard(cell: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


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
            if not cells or (width > 1 and (cells == header or not any(map(str.strip, cells)))):
                continue  # blank, or the header again, as in files joined end to end
            if len(cells) != width and (len(cells) < width or any(map(str.strip, cells[width:]))):
                way_out = (
                    "Put a post that holds the separator or a line break in double quotes and double its own"
                )
                reading.bad_row(number, f": {len(cells)} cells under a header of {width}. {way_out}")
            else:  # the garbage collector passes over tuples of text
                yield number, tuple(map(unguard, cells[:width]) if ours else cells[:width])

    yield from reading.chunks(rows(), "line", list(map(unguard, header)) if ours else header)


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
    lines, again, taken = iter(lines), deque[str](), list[str]()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, strict=True):
                yield before + 1, cells
                before += len(taken)
                taken.clear()
            return
        except csv.Error:
            cells = taken[0].rstrip("\r\n").split(separator)
            yield (before := before + 1), [re.sub(r'^"([^"]*)"$', r"\1", cell) for cell in cells]
            again.extendleft(reversed(taken[1:]))
            taken.clear()
