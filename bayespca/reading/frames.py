"""Curves that users hold as DataFrames, and windows of dates."""

import datetime as dt
import re
from numbers import Integral

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca.reading.labels import label_in_years, snap_to_month
from bayespca.reading.table import merge_duplicates

type When = str | int | dt.date | None


def numeric(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame as floats, refusing text and infinities by name."""
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "fiu":
            column = frame.iloc[:, position]
            bad = column.notna() & ((dtype.kind in "Mmbc") | pd.to_numeric(column, errors="coerce").isna())
            if bad.any():
                raise ValueError(
                    f"Column {column.name!r} holds {column[bad].iloc[0]!r} at {column.index[bad][0]}, which is not a "
                    "number. Remove it, or let bp.read_curves interpret the table."
                )
    values = frame.to_numpy(dtype=float, na_value=np.nan)
    if np.isinf(values).any():
        row, position = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"Column {frame.columns[position]} is infinite at {frame.index[row]}.")
    return pd.DataFrame(values, frame.index, frame.columns, copy=False)


def tidy(curves: pd.DataFrame) -> pd.DataFrame:
    """Curves in the form that `read_curves` gives, from a frame that a user may have put together."""
    if not isinstance(curves, pd.DataFrame) or not isinstance(curves.index, pd.DatetimeIndex | pd.PeriodIndex):
        raise ValueError("curves must be a DataFrame indexed by date. bp.read_curves makes one from a file or a table.")
    dates = curves.index
    dates = dates.to_timestamp(how="end") if isinstance(dates, pd.PeriodIndex) else dates.tz_localize(None)
    if dates.hasnans:
        raise ValueError(f"Row {dates.isna().argmax() + 1} of the curves has no date.")
    years = [label_in_years(label) for label in curves.columns]
    if unknown := [label for label, maturity in zip(curves.columns, years, strict=True) if maturity is None]:
        raise ValueError(
            f"These columns are not maturities in years: {format_list(map(repr, unknown))}. Pass the table through "
            "bp.read_curves, which interprets labels."
        )
    values = numeric(curves).to_numpy()
    frame = merge_duplicates(pd.DataFrame(values, dates.normalize(), years, copy=False))
    frame = frame[~np.isnan(frame.to_numpy()).all(axis=1)].sort_index().sort_index(axis=1)
    if frame.empty:
        raise ValueError("The curves hold no yields.")
    return frame.rename_axis(index="date", columns="maturity")


def within(dates: pd.DatetimeIndex, start: When, end: When, name: str | None = None) -> Array:
    """Which dates lie in a window. A year or a month stands for all of its days. `name` is the option's, for errors."""
    inside = np.ones(len(dates), bool)
    if start is not None:
        inside &= dates >= _period(name or "start", start).start_time
    if end is not None:
        inside &= dates <= _period(name or "end", end).end_time
    return inside


def _period(name: str, when: When) -> pd.Period:
    if isinstance(when, dt.date | np.datetime64) and not pd.isna(when):
        return pd.Period(pd.Timestamp(when).date(), "D")
    if isinstance(when, str | Integral) and re.fullmatch(r"[12]\d{3}(-\d\d?){0,2}", str(when)):
        try:
            return pd.Period(str(when))
        except ValueError:
            pass
    raise ValueError(f"{name}={when!r} is not a date. Write it like '1990', '1990-06' or '1990-06-30'.")


def one_curve(curve: pd.Series, name: str) -> pd.Series:
    """Numbers by ascending maturity in years, without gaps."""
    index = curve.index if isinstance(curve, pd.Series) else None
    if index is None or not pd.api.types.is_numeric_dtype(index) or not index.is_unique or not (index > 0).all():
        raise ValueError(f"{name} must be a Series of yields in percent, indexed by maturity in years.")
    values = numeric(curve.to_frame()).iloc[:, 0].set_axis([snap_to_month(years) for years in index])
    if not values.notna().any():
        raise ValueError(f"{name} holds no yields.")
    return values.dropna().sort_index().rename_axis("maturity")
