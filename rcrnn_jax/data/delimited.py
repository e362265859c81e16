"""CSV and TSV as spreadsheets and scripts save them."""

import csv
import re
from collections.abc import Iterator

from rcrnn_jax.data.columns import ColumnNames, header_score
from rcrnn_jax.errors import UserError

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"  # a table of one column keeps its commas
_TITLE_LINES = 30
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+\.?\d*(?:[eE][+-]?\d+)?")


def guard(cell: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def parse(text: str, chosen: ColumnNames, source: str) -> tuple[list[str], list[tuple[str, ...]], list[int]]:
    """The header, the rows, and the line on which each row starts."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    end = "\n" if "\n" in text else "\r"
    lines = [line + end for line in text.split(end)]
    first, separator = _find_header(lines, chosen)
    found = records(lines, first, separator)
    _, header = next(found)
    width = len(header)
    rows, numbers = [], []
    for number, cells in found:
        blank = not cells or (width > 1 and not any(map(str.strip, cells)))
        if blank or (width > 1 and cells == header):  # files joined end to end repeat their header
            continue
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise UserError(
                f"{source}, line {number}: {len(cells)} cells under a header of {width}. "
                "Put a post that holds the separator or a line break in double quotes, and double its own."
            )
        rows.append(tuple(cells[:width]))  # the garbage collector passes over tuples of text
        numbers.append(number)
    if "predicted" in header:  # our own output
        header, rows = list(map(unguard, header)), [tuple(map(unguard, row)) for row in rows]
    return header, rows, numbers


def _find_header(lines: list[str], chosen: ColumnNames) -> tuple[int, str]:
    """The line and separator that show the most known column names; failing that, the first line."""
    candidates = [
        (index, separator, next(records([line], 0, separator))[1])
        for index, line in enumerate(lines[:_TITLE_LINES])
        for separator in _NO_SEPARATOR + _SEPARATORS
    ]
    index, separator, _ = max(candidates, key=lambda c: (header_score(c[2], chosen), -c[0], len(c[2])))
    return index, separator


def records(lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Strict CSV, except that a line with a stray quote or a bare CR is one record, taken literally."""
    while start < len(lines):
        reader = csv.reader((lines[i] for i in range(start, len(lines))), delimiter=separator, strict=True)
        first = start
        try:
            for cells in reader:
                yield start + 1, cells
                start = first + reader.line_num
        except csv.Error:
            cells = lines[start].rstrip("\r\n").split(separator)
            yield start + 1, [re.sub(r'^"([^"]*)"$', r"\1", cell) for cell in cells]
            start += 1
