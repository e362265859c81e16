"""Times as exports write them, turned into seconds."""

import re
import time
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from rcrnn_jax.errors import UserError

DAY = 86_400
_EXCEL_EPOCH = -25_569 * DAY
_YEAR_1989, _YEAR_2200 = 6e8, 7.26e9  # in seconds
_ISO = r"\d{4}-|(?:19|20)\d{6}(?:T|$)"
_COMPACT = r"^((?:19|20)\d\d[01]\d[0-3]\d)[ _-]?([012]\d)([0-5]\d)?([0-5]\d)?(?:\.?(\d{3})|\.0)?$"
_NUMERIC_DATE = re.compile(r"(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})\b(.*)", re.DOTALL)
_HAS_YEAR = r"\d{4}|\d[ -][A-Za-z]{3}[ -]\d\d"
# Hours ahead of UTC. A name that several zones use, such as CST or IST, is refused.
_ZONES = {
    "UTC": 0,
    "GMT": 0,
    "UT": 0,
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
}
_ZONES |= {"MEZ": 1, "MESZ": 2, "SAST": 2, "MSK": 3, "HKT": 8, "SGT": 8, "AWST": 8, "JST": 9, "KST": 9}
_ZONES |= {"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "HST": -10, "AKST": -9, "AKDT": -8}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONE = re.compile(rf"(?<![a-z])({'|'.join(_ZONES)})(?: ?([+-])(\d\d?):?(\d\d)?)?\b", re.IGNORECASE)
_ZONE_IN_WORDS = re.compile(r"(?<=[+-]\d\d\d\d) (?:\([^()]*\)|[A-Z]{2,5})$")  # as JavaScript and Go add it
_UNKNOWN_ZONE = (
    r"(?i)\d:\d\d.*\b(?!(?:am|pm|z|t|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\b)[a-z]{1,5}\b"
)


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
        _compact,
        _subtitles,
        _numbers,
        lambda rest: _with_format(rest[rest.str.match("[A-Z]")], "%a %b %d %H:%M:%S %z %Y"),
        lambda rest: _spelled_out(_year_first(rest, date_order, where).map(_with_offset)),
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


def _compact(texts: pd.Series) -> pd.Series:
    """Such as 20240304153000. Ten digits are seconds since 1970, unless those would lie in the future."""
    parts = texts[texts.str.startswith(("19", "20"))].str.extract(_COMPACT).dropna(subset=0)
    parts = parts[parts[2].notna() | ((parts[0] + parts[1]).astype(float) > time.time() + DAY)].fillna("00")
    return _with_format(parts[0] + "T" + parts[1] + parts[2] + parts[3] + "." + parts[4], "ISO8601")


def _subtitles(texts: pd.Series) -> pd.Series:
    """The time since a recording began, as in 00:16:16,059."""
    parts = (
        texts[texts.str.contains(",")].str.extract(r"^(\d+):(\d\d):(\d\d),(\d{1,3})$").dropna().astype(float)
    )
    return parts @ np.array([3600, 60, 1, 1e-3])


def _with_offset(text: str) -> str:
    """Writes a zone as its offset. Left to pandas, UTC+8 would lie west of Greenwich."""

    def offset(zone: re.Match[str]) -> str:
        name, sign, hours, minutes = zone.groups()
        return f" {sign}{hours:0>2}{minutes or '00'}" if sign else f" {_ZONES[name.upper()]:+03}00"

    return _ZONE.sub(offset, _ZONE_IN_WORDS.sub("", text))


def _spelled_out(texts: pd.Series) -> pd.Series:
    """Nothing is guessed: a time needs a year, and a zone must be known."""
    return _with_format(texts[texts.str.contains(_HAS_YEAR) & ~texts.str.contains(_UNKNOWN_ZONE)], "mixed")


def _values(texts: pd.Series) -> pd.Series:
    rounded = texts.str.fullmatch(r"\d[.,]\d{1,5}E\+\d+").astype(bool)  # by a spreadsheet: the order is lost
    values = pd.to_numeric(texts[~rounded].str.replace(",", "."), errors="coerce").astype(float)
    return values[np.isfinite(values)]


def _numbers(texts: pd.Series) -> pd.Series:
    """Excel's days, or seconds, milli-, micro- or nanoseconds since 1970, told apart by their size.

    Numbers that are all too small for dates only give an order, and so share one unit.
    """
    values = _values(texts)
    sizes = values.abs()
    if sizes.max() < _YEAR_1989:
        sizes[:] = sizes.max()
    seconds = values / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], sizes)
    seconds = seconds.where(sizes >= 1e5, (values * DAY + _EXCEL_EPOCH).round(3))
    return seconds[seconds < _YEAR_2200]


def _may_be_year_first(dates: list[re.Match[str]]) -> bool:
    """As for 24-07-30, where the first part varies less than the last, or the last would be a future year."""
    if not all(
        len(date[1]) == len(date[3]) == 2 and int(date[2]) <= 12 and int(date[3]) <= 31 for date in dates
    ):
        return False
    firsts, lasts = ({int(date[part]) for date in dates} for part in (1, 3))
    return len(firsts) < len(lasts) or max(lasts, default=0) > time.gmtime().tm_year % 100


def _year_first(texts: pd.Series, date_order: str, where: Callable[[int], str]) -> pd.Series:
    """Rewrites dates such as 03/04/2024, all in the one order that the column allows."""
    dates = {row: match for row, text in texts.items() if (match := _NUMERIC_DATE.fullmatch(text))}
    if date_order == "auto" and _may_be_year_first(list(dates.values())):
        raise UserError(
            f"{where(min(dates))}: the dates, such as '{texts[min(dates)]}', may have the year first. Say "
            "which it is with --config.data.date_order=year_first, --config.data.date_order=day_first or "
            "month_first."
        )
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
        year = date[3]
        if date_order == "year_first":
            year, month, day = date[1], date[2], date[3]
        century = "" if len(year) == 4 else "19" if year >= "69" else "20"  # as POSIX has it
        texts[row] = f"{century}{year}-{month:0>2}-{day:0>2}{date[4]}" if int(month) <= 12 else ""
    return texts
