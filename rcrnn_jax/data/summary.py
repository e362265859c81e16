"""Saying what was understood of a table, and stopping where a column that matters seems missed."""

import shlex
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.cells import Cells, Notes
from rcrnn_jax.data.times import DAY, parse_times
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.columns import describe_columns, likely
from rcrnn_jax.tables.table import Table

_TRIED_ROWS = 5000


def describe(table: Table, cells: Cells) -> None:
    describe_rows(table.name, len(cells), cells.columns, cells.notes)


def describe_rows(name: str, rows: int, columns: Mapping[str, object], notes: Notes) -> None:
    log.info(describe_columns(name, rows, columns))
    for remark, count in notes.items():
        if count:
            log.info(f"{count:,} rows {remark}.")


def note_missed_user(table: Table, cells: Cells, settings: ConfigDict) -> None:
    if column := _missed_user(table, cells, settings):
        log.info(
            f"Each post stands alone. If '{column}' groups posts into timelines, add {_flag('user', column)}"
        )


def refuse_missed_context(table: Table, cells: Cells, settings: ConfigDict, user: bool = True) -> None:
    """Where timelines matter, and there would otherwise be none, or they would be in the wrong order."""
    if user and (column := _missed_user(table, cells, settings)):
        raise UserError(
            f"{table.name} has no user column by a usual name, but each post is read with its user's "
            f"earlier ones. If '{column}' is the user, add {_flag('user', column)}. To take each post alone, "
            "add --config.data.columns.user=''."
        )
    if column := _missed_time(table, cells, settings):
        raise UserError(
            f"{table.name} has no time column by a usual name, and its users' rows are not in the order of "
            f"'{column}'. If that is the posts' time, add {_flag('time', column)}. To keep the rows' order, "
            "add --config.data.columns.time=''."
        )


def _flag(role: str, column: object) -> str:
    return shlex.quote(f"--config.data.columns.{role}={column}")


def _missed_user(table: Table, cells: Cells, settings: ConfigDict) -> object | None:
    if "user" in cells.columns or settings.columns.user is not None:
        return None
    return next(iter(likely(list(table.frame), cells.columns, "user")), None)


def _missed_time(table: Table, cells: Cells, settings: ConfigDict) -> object | None:
    """A column of dates that some user's rows run against."""
    if "user" not in cells.columns or "time" in cells.columns or settings.columns.time is not None:
        return None
    for column in likely(list(table.frame), cells.columns, "time"):
        users = pd.Series(cells.user, dtype=object)
        users = users[users.duplicated(keep=False) & (users != "")].sort_values(kind="stable")[:_TRIED_ROWS]
        written = np.array(table.strings(column), object)[users.index].tolist()
        backwards = []
        for order in ("day_first", "month_first"):
            with suppress(UserError):
                times = pd.Series(parse_times(written, order, str), users.index)
                steps = times[times > DAY].groupby(users).diff()
                backwards.append(np.any(steps < 0))
        if backwards and all(backwards):
            return column
    return None
