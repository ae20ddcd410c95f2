"""The panel of demeaned changes that every model takes."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_number, format_list, warn
from bayespca._utils.display import Displayed, Section
from bayespca._utils.findings import Finding
from bayespca.panel.base import Base, BaseLike, base_of
from bayespca.panel.columns import Columns, Curve, named
from bayespca.panel.gaps import chained_means, filled_from_neighbours, joint_moments
from bayespca.panel.horizon import parse_horizon
from bayespca.panel.levels import Levels
from bayespca.panel.overlap import estimate_overlap, regular_spans, variance_inflation
from bayespca.panel.transforms import LevelScale, MixedTransform, Transform
from bayespca.reading.frames import numeric
from bayespca.reading.labels import format_maturity

MAX_ROWS = 200_000
MAX_MATURITIES = 1_000
MAX_CELLS = 20_000_000

_MIN_COMPLETE_SHARE = 0.8
# A short history says too little about clustering for that to cut its rows below this.
_MIN_CLUSTERED_ROWS = 20

type PanelLike = Panel | pd.DataFrame | xr.DataArray | Array


@dataclass(frozen=True, eq=False, repr=False)
class Panel(Displayed):
    """Demeaned yield changes, with all that is needed to count their overlap and turn them back into yields.

    `changes` makes one.

    Attributes
    ----------
    data : xarray.DataArray (date, maturity)
        The demeaned changes, in percentage points or in logs. NaN marks a gap. With several curves, here and in every
        result, `maturity` gives way to `column`, labelled like "real 10Y", with the coordinates `curve` and `maturity`.
    mean : xarray.DataArray (maturity)
        The mean that was subtracted.
    notes : tuple of str
        All that was left out, and why.
    horizon : str or None
        Such as "12M". None for a bare matrix.

    Examples
    --------
    >>> import bayespca as bp
    >>> panel = bp.changes(bp.example_curves())
    >>> panel.overlap, round(panel.effective_rows)
    (12.0, 55)
    """

    data: xr.DataArray
    mean: xr.DataArray
    # Each row's start and end, in steps: from the dates, or estimated for a bare matrix.
    spans: Array
    given_overlap: float | None = None
    notes: tuple[Finding, ...] = ()
    horizon: str | None = None
    curves: tuple[Curve, ...] = ()
    levels: tuple[Levels, ...] = ()
    # The date of the earliest curve used, as YYYY-MM-DD.
    first_curve: str | None = None
    sources: tuple[dict[str, Any], ...] = ()
    # Of rows that the conditional model has rescaled. Such a panel is never saved.
    level_scale: LevelScale | None = None
    # How many times fewer independent rows there are, because volatility clusters.
    clustering: float = 1.0
    # Whether a late maturity's mean is a neighbour's plus their mean spread. A likelihood with gaps needs a joint one.
    has_chained_means: bool = False

    @classmethod
    def demean(cls, changes: Array, dates: pd.Index, columns: Columns, **details: Any) -> Self:
        centred, mean = demeaned(changes, dates, columns, details.get("has_chained_means", False))
        return cls(
            xr.DataArray(centred, {"date": dates.to_numpy(), **columns.coords()}, ("date", columns.dim), "changes"),
            xr.DataArray(mean, columns.coords(), columns.dim, "mean"),
            **details,
        )

    @property
    def values(self) -> Array:
        return self.data.values

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.curves) if self.curves else Columns.bare(self.data["maturity"].values)

    @property
    def maturities(self) -> Array:
        """Each column's maturity in years."""
        return self.columns.maturities

    @property
    def labels(self) -> list[str]:
        return self.columns.labels

    @property
    def transform(self) -> Transform | MixedTransform | LevelScale:
        """The way between these changes and yields."""
        return self.level_scale or self.columns.transform

    @property
    def latest(self) -> pd.Series | None:
        """The curve at the end of the window, in percent: the default base for stresses."""
        return self.base().series if self.levels else None

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values).any())

    @cached_property
    def _variance_inflation(self) -> tuple[float, float]:
        given = self.given_overlap
        return variance_inflation(self.spans if given is None else regular_spans(len(self.spans), given))

    @property
    def overlap(self) -> float:
        """The horizon divided by the sampling interval: 12 for annual changes observed monthly."""
        return round(self._variance_inflation[0], 9)

    @property
    def effective_rows(self) -> float:
        """The number of independent rows that would say as much about the covariance."""
        return float(self.independent_rows(len(self.values)))

    def independent_rows(self, rows: Any) -> Any:
        """What some number of the rows is worth. An overlap that is given stands for all their dependence."""
        count = rows / self.rows_per_independent_row
        if self.given_overlap:
            return count
        return np.maximum(count / self.clustering, np.minimum(count, _MIN_CLUSTERED_ROWS))

    @property
    def rows_per_independent_row(self) -> float:
        """How many rows are worth one independent row, from overlap alone."""
        return self._variance_inflation[1]

    @property
    def divisor(self) -> float:
        """The divisor of second moments. Demeaning overlapping rows takes about overlap / n of the variance."""
        return len(self.values) - self.overlap + 1

    @property
    def rows_per_year(self) -> float:
        days = np.diff(self.data["date"].values) / np.timedelta64(1, "D")
        return float(365.25 / days[days <= max(1.5 * np.median(days), 7)].mean())

    @cached_property
    def _expected_moments(self) -> dict[int, Array]:
        return {}

    def second_moment(self, k: int) -> Array:
        """The likelihood's S. With gaps, its expectation at the best fit of k components."""
        if not self.has_gaps:
            return self.values.T @ self.values / self.divisor
        if k not in self._expected_moments:
            self._expected_moments[k] = joint_moments(self.values, k)[1] * len(self.values) / self.divisor
        return self._expected_moments[k]

    def without_gaps(self, what: str) -> "Panel":
        if self.complete_rows is None:
            raise ValueError(
                f"{what} needs a panel without gaps, or with gaps in few rows. Choose complete maturities or a later "
                "start, or use bp.fit, which models gaps."
            )
        return self.complete_rows

    @cached_property
    def complete_rows(self) -> "Panel | None":
        """For methods that take no gaps: the rows without any, or None if that would lose more than a few."""
        if not self.has_gaps:
            return self
        complete = np.flatnonzero(~np.isnan(self.values).any(axis=1))
        if len(complete) < _MIN_COMPLETE_SHARE * len(self.values):
            return None
        text = f"This method takes no gaps, so it leaves out the {len(self.values) - len(complete)} rows that have one."
        return replace(self.select(complete), notes=(*self.notes, Finding(text, "left_out")))

    @property
    def unit(self) -> tuple[str, float]:
        """The unit in which standard deviations are shown, and how many of it make one of the data's."""
        if self.columns.is_bare:
            return "", 1.0
        units = {"bp" if curve.transform.is_linear else "%" for curve in self.curves}
        return "bp, or % for log changes" if len(units) > 1 else units.pop(), 100.0

    def in_units(self, name: str) -> str:
        return f"{name} ({self.unit[0]})" if self.unit[0] else name

    def with_overlap(self, overlap: float | None) -> Self:
        if overlap is None:
            return self
        rows = len(self.values)
        if check_number("overlap", overlap, above=0, below=max(rows, 2)) < 1:
            raise ValueError(f"overlap is the horizon divided by the sampling interval, at least 1, not {overlap!r}.")
        return replace(self, given_overlap=float(overlap))

    def select(self, rows: Array) -> "Panel":
        """Some of the rows, demeaned afresh."""
        levels = tuple(curve.select(rows) for curve in self.levels)
        return replace(self, data=self.data[rows], spans=self.spans[rows], levels=levels).with_changes(
            self.changes[rows]
        )

    def of_curve(self, curve: Curve) -> "Panel":
        """One curve alone, on the rows that have it."""
        rows = np.flatnonzero(~np.isnan(self.values[:, curve.span]).all(axis=1))
        alone, levels = replace(curve, start=0), self.levels[self.curves.index(curve)].select(rows)
        return Panel.demean(
            self.changes[rows, curve.span],
            self.data["date"].to_index()[rows],
            Columns((alone,)),
            spans=self.spans[rows],
            given_overlap=self.given_overlap,
            clustering=self.clustering,
            has_chained_means=self.has_chained_means,
            horizon=self.horizon,
            curves=(alone,),
            levels=(levels,),
            first_curve=str(np.datetime_as_string(levels.row_dates()[0][0], "D")),
        )

    def filled(self, rows: Array, columns: Array) -> "Panel":
        """Some rows and columns as a panel of their own, with their few blank cells filled from their neighbours."""
        numbers, curves = self.columns.curve_numbers[columns], []
        for number in np.unique(numbers).tolist():
            places = np.flatnonzero(numbers == number)
            curves.append(
                replace(self.curves[number], maturities=self.maturities[columns[places]], start=int(places[0]))
            )
        return Panel.demean(
            filled_from_neighbours(self.changes[np.ix_(rows, columns)], numbers)[0],
            self.data["date"].to_index()[rows],
            Columns(tuple(curves)),
            spans=self.spans[rows],
            given_overlap=self.given_overlap,
            clustering=self.clustering,
            horizon=self.horizon,
            curves=tuple(curves),
        )

    def with_changes(self, changes: Array) -> "Panel":
        """This panel with other changes, which are demeaned."""
        centred, mean = demeaned(changes, self.data["date"].to_index(), self.columns, self.has_chained_means)
        return replace(self, data=self.data.copy(data=centred), mean=self.mean.copy(data=mean))

    @property
    def changes(self) -> Array:
        """The changes as they happened, with their mean."""
        return self.values + self.mean.values

    def starting_curves(self) -> Array:
        """The yields (row, column) from which each change starts."""
        parts = [
            levels.starting_curves(curve.maturities) for curve, levels in zip(self.curves, self.levels, strict=True)
        ]
        return np.hstack(parts)

    def require_like(self, other: "Panel", what: str) -> None:
        """Refuse changes of other curves, or over another horizon or on another scale."""
        if other.columns.is_joint != self.columns.is_joint and not (
            self.curves and self.curves[0].name and other.columns.is_joint
        ):
            raise ValueError(
                f"{what} has {len(other.curves)} curves, but the panel has {len(self.curves)}. Give it the same."
            )
        if self.columns.is_bare and not other.transform.is_linear:
            raise ValueError(f"{what} has {other.transform} changes, but a matrix is taken to hold absolute ones.")
        for curve in self.curves:
            theirs = other.columns.curve(curve.name if other.columns.is_joint else None).transform
            if (parse_horizon(other.horizon), theirs) != (parse_horizon(self.horizon), curve.transform):
                raise ValueError(
                    f"{what} has {theirs} changes over {other.horizon}, but the panel has {curve.transform} changes "
                    f"over {self.horizon}. Make both alike."
                )

    def base(self, base: BaseLike = None) -> Base:
        return self._default_base if base is None else base_of(self.columns, self.levels, base)

    @cached_property
    def _default_base(self) -> Base:
        return base_of(self.columns, self.levels, None)

    def describe(self) -> list[str]:
        """What the panel holds and what its rows are worth, in sentences."""
        rows, columns = self.values.shape
        what = f"{rows} rows by {columns} columns of a bare matrix"
        if not self.columns.is_bare:
            dates = np.datetime_as_string(self.data["date"].values[[0, -1]], "D")
            where = " and ".join(
                f"{len(curve.maturities)} {named(self.columns.name_in_results(curve), 'maturities')} from "
                f"{format_maturity(curve.maturities[0])} to {format_maturity(curve.maturities[-1])}"
                for curve in self.curves
            )
            what = (
                f"{rows} {self.columns.transform} changes over {self.horizon}, ending {dates[0]} to {dates[1]}, at "
                f"{where}"
            )
        if self.has_gaps:
            missing = np.isnan(self.values)
            what += f", with {f'{missing.mean():.0%}' if missing.mean() > 0.01 else missing.sum()} of the cells missing"
        basis = "estimated from the rows" if self.columns.is_bare else "from the dates"
        if self.given_overlap:
            basis = "as asked"
        clusters = " and volatility clusters" if self.clustering > 1 and not self.given_overlap else ""
        types = [curve.describe() for curve in self.curves]
        return [
            f"{what}.",
            *types,
            f"Overlap is {self.overlap:.3g} ({basis}){clusters}, so they count as {self.effective_rows:.1f} "
            "independent rows.",
        ]

    def notes_section(self) -> Section:
        return Section("Notes on the data", self.notes)

    def sections(self) -> list[Section]:
        return [Section("Data", self.describe()), self.notes_section()]


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_MATURITIES or rows * columns > MAX_CELLS:
        raise ValueError(
            f"{rows:,} rows by {columns:,} maturities is past the limit of {MAX_ROWS:,} rows, {MAX_MATURITIES:,} "
            f"maturities or {MAX_CELLS:,} cells. Narrow the window or the maturities."
        )


def demeaned(values: Array, dates: pd.Index, columns: Columns, chained: bool) -> tuple[Array, Array]:
    check_size(*values.shape)
    _check_cells(values, dates, np.array(columns.labels) if columns.is_joint else columns.maturities)
    if not np.isnan(values).any():
        mean = values.mean(axis=0)
    elif chained:
        mean = np.concatenate([chained_means(values[:, curve.span]) for curve in columns.curves])
    else:
        mean = joint_moments(values, min(3, values.shape[1] - 1))[0]
    centred = np.ascontiguousarray(values - mean)
    centred.flags.writeable = False
    return centred, mean


def _check_cells(values: Array, dates: pd.Index, labels: Array) -> None:
    if len(values) < 2 or not values.shape[1]:
        raise ValueError(f"There are too few rows or columns: {len(values)} by {values.shape[1]}.")
    missing = np.isnan(values)
    if missing.all(axis=0).any():
        raise ValueError(f"These columns are empty: {format_list(labels[missing.all(axis=0)])}. Leave them out.")
    if missing.all(axis=1).any():
        raise ValueError(f"These rows are empty: {format_list(dates[missing.all(axis=1)])}. Leave them out.")
    high, low = np.fmax.reduce(values), np.fmin.reduce(values)
    if (constant := high - low <= 1e-12 * np.abs(high)).any():
        raise ValueError(f"These columns are constant: {format_list(labels[constant])}. Leave them out.")


def _storable(labels: pd.Index) -> pd.Index:
    """Labels that a netCDF file can hold."""
    if isinstance(labels, pd.PeriodIndex):
        return labels.to_timestamp()
    if isinstance(labels, pd.DatetimeIndex):
        return labels.tz_localize(None)
    return labels if labels.dtype.kind in "fiu" else pd.Index([str(label) for label in labels], dtype=object)


def as_panel(data: PanelLike, overlap: float | None = None) -> Panel:
    """A panel from a panel or a bare matrix, with its overlap as given, else as known, else as estimated."""
    if isinstance(data, Panel):
        return data.with_overlap(overlap)
    if isinstance(data, str | os.PathLike | xr.Dataset | xr.DataTree):
        raise ValueError(
            f"Expected a panel, not a {type(data).__name__}. Make one with bp.changes(bp.read_curves(path))."
        )
    if np.ndim(data) != 2:
        raise ValueError(f"Expected a panel or a matrix of rows by maturities, not {np.ndim(data)}-D data.")
    check_size(*np.shape(data))
    if isinstance(data, xr.DataArray):
        data = (data.T if data.dims[0] == "maturity" else data).to_pandas()
    frame = pd.DataFrame(data)
    frame = numeric(frame.set_axis(_storable(frame.index)).set_axis(_storable(frame.columns), axis=1))
    if frame.columns.has_duplicates:
        raise ValueError(f"These column labels are repeated: {format_list(frame.columns[frame.columns.duplicated()])}.")
    if isinstance(frame.index, pd.DatetimeIndex):
        if frame.index.has_duplicates:
            raise ValueError(f"There are two rows for {frame.index[frame.index.duplicated()][0]:%Y-%m-%d}.")
        # Overlap shows only between neighbours in time.
        frame = frame.sort_index()
    panel = Panel.demean(
        frame.to_numpy(), frame.index, Columns.bare(frame.columns.to_numpy()), spans=regular_spans(len(frame), 1)
    )
    estimate, wanders = estimate_overlap(panel.values)
    if wanders or (len(frame) >= 20 and np.nanmin(frame) > 0):
        warn("The matrix looks like yield levels, not changes. To difference it, pass bp.changes(curves) instead.")
    return replace(panel, spans=regular_spans(len(frame), estimate)).with_overlap(overlap)
