"""Values that were filled forward, and are no observations."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca._utils.findings import Finding, Severity
from bayespca.panel.horizon import MONTH_SLACK_DAYS, format_dates
from bayespca.reading.labels import format_maturity

_MIN_RUN_VALUES, _MIN_RUN_DAYS = 4, 28
# In percentage points: how far the nearest live maturity must range while a rate stands still. A rate that is pinned
# at the lower bound does stand still while its neighbours move a little.
_NEIGHBOUR_RANGE, _PINNED_NEIGHBOUR_RANGE, _LOWER_BOUND = 0.25, 1.0, 0.25


def without_stale_values(curves: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
    """Drop dates that have no curve of their own, and turn long frozen runs of one maturity into gaps."""
    notes = []
    if (stray := _stray_quotes(curves)).any():
        text = f"Dates with a stray quote, just after a whole curve, are left out: {format_dates(curves.index[stray])}."
        notes.append(Finding(text, "stray_quotes"))
        curves = curves[~stray]
    values = curves.to_numpy()
    present = ~np.isnan(values[1:])
    same = ((values[1:] == values[:-1]) == present).all(axis=1)
    # One or two yields can repeat by chance.
    repeated = np.append(False, same & ((present.sum(axis=1) > 2) | (curves.index[1:].day_of_week > 4)))
    if repeated.any():
        text = (
            "Dates that repeat the whole curve before them are no trading days, and are left out: "
            f"{format_dates(curves.index[repeated])}."
        )
        notes.append(
            Finding(text, "repeated_curves", Severity.WARNING if repeated[-_MIN_RUN_VALUES:].all() else Severity.NOTE)
        )
        curves = curves[~repeated]

    values, runs = curves.to_numpy(copy=True), []
    for column, rows in list(_frozen_runs(values, curves.index)):
        values[rows[1:], column] = np.nan
        first, last = curves.index[rows[[1, -1]]]
        runs.append(f"{format_maturity(float(curves.columns[column]))} from {first:%Y-%m-%d} to {last:%Y-%m-%d}")
    if runs:
        text = (
            "Yields that stand still while the curve moves were filled forward, and are taken as gaps: "
            f"{format_list(runs)}."
        )
        notes.append(Finding(text, "frozen_yields", Severity.WARNING))
    return pd.DataFrame(values, curves.index, curves.columns, copy=False), notes


def _stray_quotes(curves: pd.DataFrame) -> Array:
    """Dates with one or two yields, such as a Saturday's, that would take the place of a month's last whole curve."""
    counts = curves.count(axis=1)
    recent = counts.rolling(f"{MONTH_SLACK_DAYS}D").max().to_numpy(copy=True)
    recent[-1] = max(recent[-1], counts.iloc[-2:].max())
    return (counts.to_numpy() < 3) & (2 * counts.to_numpy() < recent)


def _frozen_runs(values: Array, dates: pd.DatetimeIndex) -> Iterator[tuple[int, Array]]:
    days = dates.to_numpy("datetime64[D]").astype(int)
    for column in np.flatnonzero((values[1:] == values[:-1]).any(axis=0)).tolist():
        rows = np.flatnonzero(~np.isnan(values[:, column]))
        starts = np.flatnonzero(np.diff(values[rows, column], prepend=np.nan) != 0)
        stops = np.append(starts[1:], len(rows))
        is_long = (stops - starts >= _MIN_RUN_VALUES) & (days[rows[stops - 1]] - days[rows[starts]] >= _MIN_RUN_DAYS)
        # A column that never moves is refused later, by name.
        for start, stop in zip(starts[is_long], stops[is_long], strict=True) if len(starts) > 1 else ():
            run = rows[start:stop]
            ranges = np.fmax.reduce(values[run]) - np.fmin.reduce(values[run])
            live = np.flatnonzero(ranges > 0)
            limit = _PINNED_NEIGHBOUR_RANGE if values[run[0], column] <= _LOWER_BOUND else _NEIGHBOUR_RANGE
            if len(live) and ranges[live[np.abs(live - column).argmin()]] > limit:
                yield column, run
