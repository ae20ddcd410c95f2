"""The yields behind a panel's changes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca.panel.horizon import month_ends, parse_horizon

_DAYS_PER_MONTH = 365.25 / 12


@dataclass(frozen=True, eq=False)
class Levels:
    """One curve's yields in percent, at every date and maturity given, and the dates that each row runs between."""

    yields: pd.DataFrame
    # The last date of the window, as YYYY-MM-DD.
    last_date: str
    # Fits saved in format 1 kept the latest curve alone, and have no row dates.
    starts: Array | None = None
    ends: Array | None = None

    def select(self, rows: Array) -> "Levels":
        if self.starts is None or self.ends is None:
            return self
        return replace(self, starts=self.starts[rows], ends=self.ends[rows])

    def row_dates(self) -> tuple[Array, Array]:
        if self.starts is None or self.ends is None:
            raise ValueError("This panel was saved without its curves. Make it again with bp.changes.")
        return self.starts, self.ends

    def starting_curves(self, maturities: Array) -> Array:
        """Where a change is missing its start may be too. A neighbour's yield then gives the level well enough."""
        curves = self.yields[maturities].reindex(self.row_dates()[0])
        if curves.isna().any(axis=None):
            curves = curves.ffill(axis=1).bfill(axis=1).bfill().ffill()
        return curves.to_numpy()

    def steps(self, maturities: Array, horizon: str) -> "Steps":
        """The shortest changes inside the rows: between month-ends for a horizon in months, else between dates."""
        starts, ends = (dates[~np.isnat(dates)] for dates in self.row_dates())
        yields, monthly = self.yields.loc[starts.min() : self.last_date, maturities], parse_horizon(horizon)[1] == "M"
        if monthly:
            yields = yields.iloc[month_ends(yields.index)]
        else:
            yields = yields[yields.index.isin(np.union1d(starts, ends)) | (yields.index > ends.max())]
        dates = yields.index.to_numpy()
        days = np.diff(dates) / np.timedelta64(1, "D")
        lengths = np.round(days / _DAYS_PER_MONTH) if monthly else np.ones(len(days))
        begun, finished = np.searchsorted(np.sort(starts), dates[1:]), np.searchsorted(np.sort(ends), dates[1:])
        return Steps(yields, lengths, begun > finished, _DAYS_PER_MONTH if monthly else float(np.median(days)))


@dataclass(frozen=True, eq=False)
class Steps:
    """Curves at successive dates, with each step's length and whether a row of the panel spans it."""

    yields: pd.DataFrame
    lengths: Array
    in_rows: Array
    # The usual number of days in a step of length 1.
    days: float

    @property
    def are_months(self) -> bool:
        return self.days == _DAYS_PER_MONTH

    def changes(self, change: Callable[[Array, Array], Array]) -> Array:
        """The steps' changes, scaled to a length of 1. NaN for the stump of a month."""
        levels = self.yields.to_numpy()
        return change(levels[:-1], levels[1:]) / np.sqrt(np.where(self.lengths, self.lengths, np.nan))[:, None]
