"""The stretch of time that a report is about."""

import time

import numpy as np
import pandas as pd

from rcrnn_jax.data.times import DAY
from rcrnn_jax.errors import UserError

PERIODS = {"day": "D", "week": "W", "month": "M", "year": "Y"}
_YEAR = 365.25 * DAY
_FEWEST_POSTS, _STRAY_SHARE = 10, 0.005


def stray(times: np.ndarray, silence_days: float) -> np.ndarray:
    """Dates that must be mistakes: a few in the future, or a few that a long silence parts from the rest."""
    found = (abs(times) > 200 * _YEAR) | ((times == 0) & (times > _YEAR).any())  # 0 is many programs' blank
    known = np.sort(times[~found & ~np.isnan(times)])
    if len(known) and np.median(known) <= (tomorrow := time.time() + DAY):
        found |= times > tomorrow
        known = known[known <= tomorrow]
    if len(known) >= _FEWEST_POSTS:
        few, silence = max(1, int(_STRAY_SHARE * len(known))), silence_days * DAY
        early, late = known[: few + 1], known[-few - 1 :]
        # Timelines reach back thinly, so an early post must lie further off.
        found |= times < early[1:][np.diff(early) > max(silence, late[0] - early[-1])].max(initial=-np.inf)
        found |= times > late[:-1][np.diff(late) > max(silence, 2 * np.diff(known[few:-few]).max())].min(
            initial=np.inf
        )
    return found


def periods_of(times: pd.Series, period: str | None) -> pd.PeriodIndex:
    """Every period from the first post to the last. Unless it is named, its length follows from theirs."""
    if period not in (None, *PERIODS):
        raise UserError(f"The period is '{period}', but must be one of: {', '.join(PERIODS)}.")
    if times.isna().all():
        if period:
            raise UserError(
                f"No post has a time, so there is no {period}. Name one with --config.data.columns.time=NAME."
            )
        return pd.PeriodIndex([], freq="D")
    days = (times.quantile(1 - _STRAY_SHARE) - times.quantile(_STRAY_SHARE)) / pd.Timedelta(days=1)
    period = period or (
        "day" if days <= 45 else "week" if days <= 200 else "month" if days <= 3000 else "year"
    )
    return pd.period_range(times.min(), times.max(), freq=PERIODS[period])
