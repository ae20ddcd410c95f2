"""One curve's part of a panel, on the calendar of all its curves."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca._utils.findings import Finding
from bayespca.panel.columns import Curve, about_curve, as_years
from bayespca.panel.histories import CurveHistory
from bayespca.panel.horizon import Pairs
from bayespca.panel.levels import Levels
from bayespca.panel.selection import (
    TOO_FEW_ROWS,
    asked_for,
    best_start,
    complete_block,
    complete_but_for_holes,
    has_enough_rows,
)
from bayespca.panel.transforms import Transform

_MAX_AVERAGING_BIAS = 0.02
_MIN_MATURITIES = 3

type MaturityChoice = Iterable[float] | str | None


@dataclass(frozen=True, eq=False)
class CurveChanges:
    """`curve_dates` has the curve's date for each of the panel's `dates`, or NaT."""

    history: CurveHistory
    curve_dates: pd.DatetimeIndex
    dates: pd.DatetimeIndex
    pairs: Pairs
    transform: Transform
    maturities: MaturityChoice
    notes: list[str] = field(default_factory=list)

    @cached_property
    def _window(self) -> pd.DataFrame:
        return self.history.yields.reindex(self.curve_dates).set_axis(self.dates)

    @cached_property
    def _rows(self) -> Array:
        """The rows at both ends of which the curve was running."""
        running = self.curve_dates.notna()
        return np.flatnonzero(running[self.pairs.starts] & running[self.pairs.ends])

    @cached_property
    def _curve_pairs(self) -> Pairs:
        return replace(self.pairs, starts=self.pairs.starts[self._rows], ends=self.pairs.ends[self._rows])

    @cached_property
    def _seen(self) -> Array:
        present = self._window.notna().to_numpy()
        return present[self._curve_pairs.starts] & present[self._curve_pairs.ends]

    @cached_property
    def _complete_from(self) -> Array:
        return complete_but_for_holes(self._seen, self._window, self._curve_pairs)

    @cached_property
    def _asked_for(self) -> Array:
        assert self.maturities is not None
        with about_curve(self.history.name):
            return asked_for(self.maturities, self._window.columns, self._seen, self.notes)

    def with_enough_rows(self) -> "CurveChanges":
        """Keeping those of its maturities, or of all, that have enough rows."""
        columns, kept = self._window.columns, has_enough_rows(self._seen, self._curve_pairs)
        wanted = np.ones(len(columns), bool)
        if self.maturities is not None and not isinstance(self.maturities, str):
            wanted = columns.isin(as_years(self.maturities))
        text = f"Maturities with too few rows are left out: {format_list(columns[wanted & ~kept])}."
        notes: list[str] = [Finding(text, TOO_FEW_ROWS)] if (wanted & ~kept).any() else []
        return replace(self, maturities=list(columns[wanted & kept]), notes=notes)

    def best_start(self, has_others: bool) -> int:
        """The first row to use: that which keeps most cells or, as shared history is scarcer, the earliest."""
        if self.maturities is not None:
            return int(self._rows[self._seen[:, self._asked_for].any(axis=1).argmax()]) if has_others else 0
        firsts = np.sort(self._complete_from[self._complete_from < len(self._rows)])
        if has_others and len(firsts):
            return int(self._rows[firsts[:_MIN_MATURITIES][-1]])
        return int(self._rows[best_start(self._complete_from, len(self._rows))])

    def select(self, first: int, horizon: str) -> tuple[Array, Array]:
        """The rows, from the `first` on, and the columns that it has."""
        notes, first = self.notes, int(np.searchsorted(self._rows, first))
        with about_curve(self.history.name):
            if self.history.type.averaged:
                notes.append(_check_averages(self._curve_pairs, horizon))
            if self.maturities is None:
                rows, columns = complete_block(self._seen, self._complete_from, self._window, first, notes)
                return self._rows[rows], columns
        rows = first + np.flatnonzero(self._seen[first:, self._asked_for].any(axis=1))
        if empty := len(self._rows) - first - len(rows):
            notes.append(f"{empty} changes are left out, as none of the maturities asked for has one.")
        return self._rows[rows], self._asked_for

    def take(self, rows: Array, columns: Array, start: int) -> tuple[Curve, Levels, Array, Array]:
        """The curve and its levels, with the yields at the start and the end of each row."""
        history, starts, ends = self.history, self.pairs.starts[rows], self.pairs.ends[rows]
        if not self.transform.is_linear:
            with about_curve(history.name):
                self.transform.check(self._window.iloc[np.union1d(starts, ends), columns])
        yields, dates = (
            self._window.to_numpy()[:, columns],
            self.curve_dates.where(self.curve_dates.notna(), self.dates),
        )
        return (
            Curve(self._window.columns[columns].to_numpy(), history.type, self.transform, history.name, start),
            Levels(
                history.yields, f"{self.curve_dates.max():%Y-%m-%d}", dates[starts].to_numpy(), dates[ends].to_numpy()
            ),
            yields[starts],
            yields[ends],
        )


def _check_averages(pairs: Pairs, horizon: str) -> str:
    """The change between averages of a random walk h periods apart has the variance of h - 1/3 periods."""
    shortfall = 1 - np.sqrt(1 - 1 / (3 * np.median(pairs.ends - pairs.starts)))
    text = (
        f"These yields are averages over each period, so changes over {horizon} understate volatility by "
        f"{shortfall:.1%}."
    )
    if shortfall > _MAX_AVERAGING_BIAS:
        raise ValueError(f"{text} Use end-of-period yields, such as FRED's DGS series, or a longer horizon.")
    return text
