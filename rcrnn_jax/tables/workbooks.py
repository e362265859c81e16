"""Excel's workbooks."""

import io
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import IO, Any

import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.columns import TITLE_ROWS, header_score
from rcrnn_jax.tables.table import Reading, Table, cell_text, is_missing

_MOST_ROWS, _LONGEST_CELL = 2**20, 2**15 - 1
_EXACT, _SHOWN_WHOLE = 2**53, 10**15  # whole numbers that a cell holds, and that Excel shows


def read(reading: Reading) -> Iterator[Table]:
    """Every sheet that has the best-known header; failing any, the first sheet."""
    from python_calamine import CalamineError, CalamineWorkbook

    def header_row(rows: list[list[Any]]) -> tuple[int, int]:
        """Its score, and its index negated."""
        filled = (
            (index, row) for index, row in enumerate(rows[:TITLE_ROWS]) if any(cell != "" for cell in row)
        )
        return max(((header_score(row, reading.chosen), -index) for index, row in filled), default=(-1, 0))

    try:
        book = CalamineWorkbook.from_filelike(reading.file)
        found = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheets = [sheet.to_python(skip_empty_area=False) for sheet in found]
    except CalamineError as error:
        raise UserError(f"{reading.name} is not a whole workbook ({error}). Save it again.") from error
    names, best = book.sheet_names, max((header_row(rows)[0] for rows in sheets), default=-1)
    chosen = [
        (name, rows) for name, rows in zip(names, sheets, strict=True) if header_row(rows)[0] == best >= 0
    ]
    if len(chosen := chosen if best > 0 else chosen[:1]) > 1:
        log.info(f"{reading.name}: the sheets {', '.join(name for name, _ in chosen)} are read as one table.")
    for name, rows in chosen:
        first = -header_row(rows)[1]
        header, *body = (tuple(map(_text, row)) for row in rows[first:])
        kept = (
            (n, row) for n, row in enumerate(body, first + 2) if row != header and any(map(str.strip, row))
        )
        yield from reading.chunks(
            kept, f"sheet '{name}', row", partial(pd.DataFrame, columns=header, dtype=object)
        )


def _text(cell: Any) -> str:
    """A number with more digits than a cell holds is written as rounded, which is what it is."""
    if type(cell) in (int, float) and math.isfinite(cell) and cell == int(cell):
        return str(int(cell)) if abs(cell) < _EXACT else f"{cell:.14E}"
    return cell if isinstance(cell, str) else str(cell)


def write(
    header: Sequence[str], frames: Iterable[pd.DataFrame], file: IO[bytes], notes: Mapping[str, str]
) -> None:
    """Text is always a string cell, so nothing runs and no id is rounded. Each note gets a sheet."""
    import xlsxwriter

    try:
        with xlsxwriter.Workbook(
            packed := io.BytesIO(), {"constant_memory": True, "use_zip64": True}
        ) as book:
            _fill(book, header, frames, notes)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise OSError(str(error)) from error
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
