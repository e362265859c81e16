"""Times as exports write them, turned into seconds."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from rcrnn_jax.errors import UserError

DAY = 86_400
_EXCEL_EPOCH = -25_569 * DAY
_ISO = r"\d{4}-|(?:19|20)\d{6}(?:T|$)"
_NUMERIC_DATE = re.compile(r"(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})\b(.*)", re.DOTALL)
# Nothing is guessed: a time needs a year, and a zone's name other than UTC can mean several offsets.
_HAS_YEAR = r"\d{4}|\d[ -][A-Za-z]{3}[ -]\d\d"
_ZONE_NAME = r"\b(?!UTC|GMT|SAT|OCT|SEPT|AUGUST)[A-Z]{2,4}T\b"


def witnesses(cells: Sequence[str]) -> list[str]:
    """The few cells that settle how all are read: the largest number, and dates that show their order."""
    texts = pd.Series([cell.strip() for cell in cells if cell[4:5] != "-"], dtype=object)
    dates = [date for text in texts if (date := _NUMERIC_DATE.fullmatch(text))]
    found = [max(dates, key=lambda date: int(date[part]))[0] for part in (1, 2) if dates]
    values = _values(texts[~texts.str.match(_ISO).astype(bool)])
    return found + ([texts[values.abs().idxmax()]] if len(values) else [])


def parse_times(
    cells: list[str], date_order: str, where: Callable[[int], str], beside: Sequence[str] = ()
) -> np.ndarray:
    """Seconds since 1970, NaN for a blank. A time without a zone counts as UTC.

    For a part of a column, `beside` are the whole column's witnesses.
    """
    texts = pd.Series([cell.strip() for cell in (*cells, *beside)], dtype=object)
    seconds = pd.Series(np.nan, texts.index)
    parsers: tuple[Callable[[pd.Series], pd.Series], ...] = (
        lambda rest: _with_format(rest[rest.str.match(_ISO)], "ISO8601"),
        _numbers,
        lambda rest: _with_format(rest[rest.str.match("[A-Z]")], "%a %b %d %H:%M:%S %z %Y"),
        lambda rest: _spelled_out(_year_first(rest, date_order, where)),
    )
    for parser in parsers:
        rest = texts[seconds.isna() & (texts != "")]
        if rest.empty:
            break
        seconds = seconds.fillna(parser(rest))
    for row in texts.index[seconds.isna() & (texts != "") & (texts.index < len(cells))]:
        raise UserError(
            f"{where(row)}: '{texts[row][:40]}' cannot be read as a time. Write it like 2024-03-04 15:30 "
            "+01:00, or keep the rows' order with --config.data.columns.time=''."
        )
    return seconds.to_numpy()[: len(cells)]


def _with_format(texts: pd.Series, pattern: str) -> pd.Series:
    times = pd.to_datetime(texts, format=pattern, utc=True, errors="coerce")
    return (times - pd.Timestamp("1970-01-01", tz="UTC")).dt.total_seconds()


def _spelled_out(texts: pd.Series) -> pd.Series:
    return _with_format(texts[texts.str.contains(_HAS_YEAR) & ~texts.str.contains(_ZONE_NAME)], "mixed")


def _values(texts: pd.Series) -> pd.Series:
    rounded = texts.str.fullmatch(r"\d[.,]\d{1,5}E\+\d+").astype(bool)  # by a spreadsheet: the order is lost
    values = pd.to_numeric(texts[~rounded].str.replace(",", "."), errors="coerce").astype(float)
    return values[np.isfinite(values)]


def _numbers(texts: pd.Series) -> pd.Series:
    """Excel's days, or seconds, milli-, micro- or nanoseconds since 1970, told apart by their size."""
    values = _values(texts)
    if (largest := values.abs().max()) < 1e5:
        return (values * DAY + _EXCEL_EPOCH).round(3)
    return values / 1000 ** sum(largest > limit for limit in (1e11, 1e14, 1e17))


def _year_first(texts: pd.Series, date_order: str, where: Callable[[int], str]) -> pd.Series:
    """Rewrites dates such as 03/04/2024, all in the one order that the column allows."""
    dates = {row: match for row, text in texts.items() if (match := _NUMERIC_DATE.fullmatch(text))}
    if date_order == "auto":
        first, second = (any(int(date[part]) > 12 for date in dates.values()) for part in (1, 2))
        unclear = [row for row, date in dates.items() if int(date[1]) != int(date[2])]
        if first == second and unclear:
            raise UserError(
                f"{where(unclear[0])}: the dates, such as '{texts[unclear[0]]}', do not show whether the day "
                "or the month is first. Set --config.data.date_order=day_first or month_first."
            )
        date_order = "day_first" if first else "month_first"
    texts = texts.copy()
    for row, date in dates.items():
        day, month = (date[1], date[2]) if date_order == "day_first" else (date[2], date[1])
        year = date[3] if len(date[3]) == 4 else f"20{date[3]}"
        texts[row] = f"{year}-{month:0>2}-{day:0>2}{date[4]}" if int(month) <= 12 else ""
    return texts
