"""From lines to cells, in files whose writers may or may not have quoted anything."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

_LONGEST_CELL = 2**24
_BATCH = 256  # records
Record = tuple[int, list[str]]  # the number of its first line, and its cells


def records(lines: Iterable[str], before: int, separator: str, width: int = 0) -> Iterator[Record]:
    """Strict CSV, except that a line with a stray quote or a bare CR is one record, taken literally.

    `before` lines precede these. Given the table's `width`, rows that two stray quotes enclose stay rows.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    while True:
        ahead, lines = itertools.tee(lines)
        reader = csv.reader(ahead, delimiter=separator, strict=True)
        rows, ends, stray = [], [0], False
        try:
            for cells in itertools.islice(reader, _BATCH):
                rows.append(cells)
                ends.append(reader.line_num)
        except csv.Error:
            stray = True
        if not (taken := list(itertools.islice(lines, ends[-1] + stray))):
            return
        if stray:
            rows.append(_literal(taken[-1], separator))
            ends.append(len(taken))
        if len(rows) == len(taken) or width < 2:
            yield from zip([before + end + 1 for end in ends], rows, strict=False)
        else:
            yield from _unmerged(rows, ends, taken, before, separator, width)
        before += len(taken)


def _literal(line: str, separator: str) -> list[str]:
    if '\\"' in line:  # Spark and R put a backslash before a quote within quotes
        with suppress(csv.Error):
            cells = next(csv.reader([line.replace('\\"', '""')], delimiter=separator, strict=True))
            if sum(cell.count('"') for cell in cells) == line.count('\\"'):
                return cells
    return [re.sub(r'^"([^"]*)"$', r"\1", cell) for cell in line.rstrip("\r\n").split(separator)]


def _unmerged(
    rows: list[list[str]], ends: list[int], lines: list[str], before: int, separator: str, width: int
) -> Iterator[Record]:
    """A record of several lines is taken apart if each of its lines is a row of the table."""
    spans = list(itertools.pairwise(ends))
    plain = [
        row for row, (start, end) in zip(rows, spans, strict=True) if end - start == 1 and len(row) == width
    ]
    for row, (start, end) in zip(rows, spans, strict=True):
        own = [at for at in range(start, end) if lines[at].strip()]
        if len(own) > 1 and all(lines[at].count(separator) == width - 1 for at in own):
            parts = [_literal(lines[at], separator) for at in own]
            # A post seldom holds a tab, but often a comma.
            if separator == "\t" or any(_fits(parts, plain, column) for column in range(width)):
                yield from zip([before + at + 1 for at in own], parts, strict=True)
                continue
        yield before + start + 1, row


def _fits(rows: Sequence[list[str]], others: Sequence[list[str]], column: int) -> bool:
    """Whether in this column the rows have the other rows' values, as labels do, or their form, as ids do."""
    cells, known = [row[column] for row in rows], {row[column] for row in others}
    if all(cell and cell in known for cell in cells):
        return True
    forms, known_forms = ({re.sub(r"\d+", "0", cell) for cell in each} for each in (cells, known))
    distinct = len(known) == len(others) and len(known | set(cells)) == len(known) + len(cells)
    return distinct and len(forms) == 1 and "0" in min(forms) and (len(known) < 2 or forms <= known_forms)
