"""The years from a valuation date to later dates."""

import calendar
import datetime as dt
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca._utils.spelling import option

DAYS_A_YEAR = 365.25
_DAY, _MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")


def years_from(valuation_date: dt.date | str, dates: ArrayLike | Sequence[dt.date]) -> Array:
    """The time to each date, in years: whole months as twelfths, and the remaining days over 365.25.

    A month is whole on the same day of a later month or, from a month's last day, on a later month's last. So
    anniversaries and month-ends are exact. Dates before the valuation date are refused.
    """
    start = as_date(valuation_date)
    days = np.asarray(dates, dtype="datetime64[D]")
    if np.isnat(days).any():
        raise ValueError("A date is missing.")
    if (past := days < np.datetime64(start)).any():
        raise ValueError(f"these dates lie before {option('valuation_date')}, {start}: {format_list(days[past])}.")

    def day_in(months: Array, day: int) -> Array:
        """That day of each month, or the last of one that is too short."""
        return np.minimum(months + (day - 1) * _DAY, (months + _MONTH) - _DAY)

    months = days.astype("datetime64[M]")
    months = np.where(days < day_in(months, start.day), months - _MONTH, months)
    from_month_end = start.day == calendar.monthrange(start.year, start.month)[1]
    remaining = (days - day_in(months, 31 if from_month_end else start.day)).astype(int)
    return (months - np.datetime64(start, "M")).astype(int) / 12 + np.maximum(remaining, 0) / DAYS_A_YEAR


def as_date(when: dt.date | str, name: str = "valuation_date") -> dt.date:
    try:
        date = dt.datetime.fromisoformat(when) if isinstance(when, str) else when
        return dt.date(date.year, date.month, date.day)
    except (AttributeError, TypeError, ValueError):
        raise ValueError(f"{option(name, when)} is not a date. Write it like '2026-12-31'.") from None
