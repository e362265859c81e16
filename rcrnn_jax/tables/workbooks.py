"""Excel's workbooks."""

import io
import itertools
import math
import re
import tempfile
import traceback
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.columns import candidates
from rcrnn_jax.tables.headers import HEAD_ROWS, find_header, header_score, lacks_header, numbered
from rcrnn_jax.tables.table import Reading, Table, cell_text, is_missing

Rows = list[tuple[int, list[str]]]
_CORNER = re.compile(rb'dimension ref="(?:[A-Z]+\d+:)?([A-Z]{1,3})(\d{1,7})"')
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 2**20, 2**14, 2**15 - 1
_EXACT, _SHOWN_WHOLE = 2**53, 10**15  # whole numbers that a cell holds, and that Excel shows


def read(reading: Reading) -> Iterator[Table]:
    """Every sheet that has the best-known header or starts with a text column; or else the first."""
    options = reading.options
    sheets = {name: rows for name, rows in _sheets(reading) if rows}
    scores = {
        name: max(header_score(row, options.columns) for _, row in rows[:HEAD_ROWS])
        * (options.header is not False)
        for name, rows in sheets.items()
    }
    best = max(scores.values(), default=0)
    with_text = [name for name, rows in sheets.items() if candidates(rows[0][1], options.columns, "text")]
    chosen = [name for name in sheets if scores[name] == best or (scores[name] and name in with_text)]
    chosen = chosen[: None if best else 1]
    if len(chosen) > 1:
        log.info(f"{reading.name}: the sheets {', '.join(chosen)} are read as one table.")
    tabular = (name for name, rows in sheets.items() if any(len(row) > 1 for _, row in rows) or scores[name])
    if others := [name for name in tabular if name not in chosen]:
        log.info(f"{reading.name}: the sheets {', '.join(others)} are not read, as their headers differ.")
    for name in chosen:
        header, body = _header_and_body(sheets[name], reading)
        to_frame = partial(pd.DataFrame, columns=header, dtype=object)
        yield from reading.chunks(body, f"sheet '{name}', row", to_frame)
        if not body:
            yield Table(to_frame([]), reading.name)


def _header_and_body(rows: Rows, reading: Reading) -> tuple[list[str], Rows]:
    width = max(len(row) for _, row in rows)
    rows = [(number, row + [""] * (width - len(row))) for number, row in rows]
    if lacks_header(rows[0][1], reading.options):
        return numbered(width), rows
    first, by_number = rows[0][0], dict(rows[:HEAD_ROWS])
    head = [by_number.get(number, []) for number in range(first, first + HEAD_ROWS)]
    at = find_header(head, reading.options, reading.name, first=first)
    return head[at], [(number, row) for number, row in rows if number > first + at and row != head[at]]


def _sheets(reading: Reading) -> Iterator[tuple[str, Rows]]:
    """Calamine is quick, but holds the whole rectangle around a sheet's cells. openpyxl streams the cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if _is_sparse(reading.file):
            import openpyxl

            for page in openpyxl.load_workbook(reading.file, read_only=True, data_only=True):
                page.reset_dimensions()
                yield page.title, _filled_rows(page.iter_rows(values_only=True))
            return
        book = CalamineWorkbook.from_filelike(reading.file)
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            rows = sheet.to_python(skip_empty_area=False)
            for (top, left), (bottom, _) in (
                sheet.merged_cell_ranges or ()
            ):  # such a cell holds for all its rows
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
            yield name, _filled_rows(rows)
    except (CalamineError, SyntaxError, KeyError, ValueError, NotImplementedError, RuntimeError) as error:
        raise UserError(f"{reading.name} is not a whole workbook ({error}). Save it again.") from error


def _is_sparse(file: IO[bytes]) -> bool:
    """Whether a sheet of an .xlsx file spans more cells than it has bytes, as with a stray cell far down."""
    sparse = False
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as packed:
        for entry in (each for each in packed.infolist() if each.filename.startswith("xl/worksheets/")):
            if entry.file_size and (corner := _CORNER.search(packed.open(entry).read(4096))):
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
                sparse |= width * int(corner[2]) > entry.file_size
    file.seek(0)
    return sparse


def _filled_rows(rows: Iterable[Sequence[Any]]) -> Rows:
    """Numbered, and without the blank cells at their ends."""
    found = []
    for number, row in enumerate(rows, 1):
        cells = list(map(_text, row))
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            found.append((number, cells))
    return found


def _text(cell: Any) -> str:
    """A number with more digits than a cell holds is written as rounded, which is what it is."""
    if type(cell) in (int, float) and math.isfinite(cell) and cell == int(cell):
        return str(int(cell)) if abs(cell) < _EXACT else f"{cell:.14E}"
    return cell_text(cell)


def write(
    header: Sequence[str], frames: Iterable[pd.DataFrame], file: IO[bytes], notes: Mapping[str, str]
) -> None:
    """Text is always a string cell, so nothing runs and no id is rounded. Each note gets a sheet."""
    import xlsxwriter

    if len(header) > _MOST_COLUMNS:
        raise UserError(f"A workbook holds {_MOST_COLUMNS:,} columns at most. Write CSV or Parquet.")
    packed = io.BytesIO()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            book = xlsxwriter.Workbook(
                packed, {"constant_memory": True, "use_zip64": True, "tmpdir": scratch}
            )
            with book:
                _fill(book, header, frames, notes)
    except xlsxwriter.exceptions.FileCreateError as error:
        cause = error.args[0]
        traceback.clear_frames(cause.__traceback__)  # they hold a zip file, which would complain at exit
        raise cause from None
    file.write(packed.getbuffer())


def _fill(book: Any, header: Sequence[str], frames: Iterable[pd.DataFrame], notes: Mapping[str, str]) -> None:
    sheet, wrapped = book.add_worksheet("Posts"), book.add_format({"text_wrap": True, "num_format": "@"})
    sheet.freeze_panes(1, 0)
    for column, name in enumerate(header):
        sheet.set_column(column, column, 90 if name == "text" else 21, wrapped if name == "text" else None)
    rows = (zip(*(frame[name].tolist() for name in frame), strict=True) for frame in frames)
    for number, row in enumerate(itertools.chain([header], itertools.chain.from_iterable(rows))):
        if number == _MOST_ROWS:
            raise UserError(f"A workbook holds {_MOST_ROWS - 1:,} rows at most. Write CSV or Parquet.")
        for column, cell in enumerate(row):
            if type(cell) in (int, float) and abs(cell) < _SHOWN_WHOLE:
                sheet.write_number(number, column, cell)
            elif not is_missing(cell) and (text := cell_text(cell)):
                if len(text := text.encode(errors="backslashreplace").decode()) > _LONGEST_CELL:
                    raise UserError(f"Row {number} has a cell too long for a workbook. Write CSV or Parquet.")
                _write_text(sheet, number, column, text)
    for name, note in notes.items():
        page = book.add_worksheet(name)
        page.set_column(0, 0, 160, wrapped)
        for number, line in enumerate(note.splitlines()):
            _write_text(page, number, 0, line)


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
