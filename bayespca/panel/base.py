"""The base curve that stresses and scenarios move."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca._utils.findings import Finding, Severity, announce
from bayespca.curves.types import CurveType
from bayespca.panel.columns import Columns, Curve, about_curve
from bayespca.panel.histories import for_each
from bayespca.panel.horizon import MONTH_SLACK_DAYS
from bayespca.panel.levels import Levels
from bayespca.panel.selection import format_span
from bayespca.reading.frames import When, one_curve, within

# One base in percent and another in decimals differ by more than this.
_OTHER_UNITS = 40


@dataclass(frozen=True, eq=False)
class BaseCurve:
    """One curve's yields in percent: `whole` at every maturity that it has, and `modelled` at the panel's."""

    whole: pd.Series
    modelled: Array
    type: CurveType
    date: pd.Timestamp | None
    notes: tuple[Finding, ...]
    # Whether it is the end of the window, because no base was given.
    is_default: bool = False


@dataclass(frozen=True, eq=False)
class Base:
    """A base for each of a panel's curves."""

    curves: tuple[BaseCurve, ...]
    columns: Columns

    @property
    def yields(self) -> Array:
        return np.concatenate([curve.modelled for curve in self.curves])

    @property
    def date(self) -> pd.Timestamp | None:
        dates = [curve.date for curve in self.curves if curve.date is not None]
        return max(dates) if len(dates) == len(self.curves) else None

    @property
    def series(self) -> pd.Series:
        series = pd.Series(self.yields, self.columns.index, name=self.date)
        if not self.columns.is_joint:
            series.attrs = asdict(self.curves[0].type)
        return series

    @property
    def notes(self) -> list[Finding]:
        if not self.columns.is_joint:
            return list(self.curves[0].notes)
        pairs = list(zip(self.columns.curves, self.curves, strict=True))
        notes = [note.reworded(f"{curve.name}: {note}") for curve, base in pairs for note in base.notes]
        dates = {curve.name: base.date for curve, base in pairs if base.date is not None}
        if dates and (max(dates.values()) - min(dates.values())).days > MONTH_SLACK_DAYS:
            listed = format_list(f"{date:%Y-%m-%d} for {name}" for name, date in dates.items())
            notes.append(Finding(f"The base curves are of different dates: {listed}.", "base", Severity.WARNING))
        return notes

    def labelled[Moves: (pd.Series, pd.DataFrame)](self, moves: Moves) -> Moves:
        """Record in the moves' `attrs` whether they are of par yields."""
        moves.attrs = {"kind": "par"} if any(curve.type.kind == "par" for curve in self.curves) else {}
        return moves

    def as_chosen(self) -> "Base":
        return replace(self, curves=tuple(replace(curve, is_default=False) for curve in self.curves))

    def of(self, curve: Curve) -> BaseCurve:
        return self.curves[self.columns.curves.index(curve)]

    def __str__(self) -> str:
        curves = "the base curves" if self.columns.is_joint else "the base curve"
        return f"{curves} given" if self.date is None else f"{curves} of {self.date:%Y-%m-%d}"


type BaseLike = Base | pd.Series | When | Mapping[str, pd.Series | When]


def base_of(columns: Columns, levels: Sequence[Levels], base: BaseLike) -> Base:
    """Make a base from a Series, a date, or None for the end of the window; or from those by name of curve."""
    if isinstance(base, Base):
        # It may come from another panel of the same curves.
        others = (
            base.of(base.columns.curve(curve.name if base.columns.is_joint else None)) for curve in columns.curves
        )
        return Base(
            tuple(
                replace(
                    _completed(curve, given.whole, given.type, given.date, given.notes), is_default=given.is_default
                )
                for curve, given in zip(columns.curves, others, strict=True)
            ),
            columns,
        )
    columns.require_yields("A base curve")
    if isinstance(base, pd.Series) and base.index.nlevels == 2:
        base = {name: base[name].rename(base.name) for name in base.index.unique(0)}
    if isinstance(base, pd.Series) and columns.is_joint:
        raise ValueError("The model has several curves, so give base as a date, or as a dictionary by name of curve.")
    given, curves = for_each("base", base, [curve.name for curve in columns.curves]), []
    for curve, history in zip_longest(columns.curves, levels):
        choice = given[curve.name]
        with about_curve(columns.name_in_results(curve)):
            curves.append(
                _given(curve, history, choice) if isinstance(choice, pd.Series) else _dated(curve, history, choice)
            )
    return Base(tuple(curves), columns)


def _dated(curve: Curve, history: Levels | None, when: When) -> BaseCurve:
    if history is None:
        raise ValueError("This panel has no curves of its own, so a base curve must be given.")
    yields = history.yields
    period = within(yields.index, when, history.last_date if when is None else when, "base")
    rows = np.flatnonzero(period & yields[curve.maturities].notna().any(axis=1))
    if not len(rows):
        raise ValueError(f"There is no curve for the base date {when}. They run {format_span(yields.index)}.")
    row, carried = yields.iloc[rows[-1]].copy(), []
    present = row.dropna().index
    for years in curve.maturities[(curve.maturities < present[0]) | (curve.maturities > present[-1])]:
        edge = present[0] if years < present[0] else present[-1]
        spreads = (yields[years] - yields[edge])[: row.name].dropna()
        row[years] = row[edge] + (spreads.iloc[-1] if len(spreads) else 0)
        carried.append(years)
    text = f"The base curve lacks {format_list(carried)} years, where it keeps its last spread to the nearest maturity."
    found = _completed(curve, row.dropna(), curve.type, row.name, (Finding(text, "base"),) if carried else ())
    return replace(found, is_default=when is None)


def _given(curve: Curve, history: Levels | None, base: pd.Series) -> BaseCurve:
    whole = one_curve(base, "base, unless a date,")
    if whole.index[-1] < curve.maturities[-1]:
        absent = curve.maturities[~np.isin(curve.maturities, whole.index)]
        raise ValueError(f"The base curve has no yield at {format_list(absent)} years, and ends before the model does.")
    notes = []
    if history is not None and whole.any():
        sizes = whole.abs().max(), history.yields[: history.last_date].iloc[-1].abs().max()
        if max(sizes) > _OTHER_UNITS * min(sizes) > 0:
            text = f"The base curve peaks at {sizes[0]:.3g} and the latest one at {sizes[1]:.3g}. Is it in percent?"
            notes.append(Finding(text, "units", Severity.WARNING))
    announce(notes)
    stated, date = CurveType.of(base), base.name if isinstance(base.name, pd.Timestamp) else None
    # A base for par yields is as often a regulator's zero rates, so its kind stays unknown.
    if stated.kind == "unknown" and curve.type.kind != "par":
        compounding = curve.type.compounding if stated.compounding == "unknown" else stated.compounding
        stated = replace(stated, kind=curve.type.kind, compounding=compounding, averaged=curve.type.averaged)
    inherited: dict[str, Any] = {name: getattr(curve.type, name) for name in ("basis", "currency")}
    stated = replace(stated, **{name: value for name, value in inherited.items() if getattr(stated, name) == "unknown"})
    if stated.kind not in (curve.type.kind, "unknown") and curve.type.kind != "unknown":
        notes.append(
            Finding(f"Changes of {curve.type.kind} yields are applied to a base of {stated.kind} yields.", "base")
        )
    return _completed(curve, whole, stated, date, tuple(notes))


def _completed(
    curve: Curve, whole: pd.Series, curve_type: CurveType, date: pd.Timestamp | None, notes: tuple[Finding, ...]
) -> BaseCurve:
    modelled = np.interp(curve.maturities, whole.index, whole)
    absent = curve.maturities[~np.isin(curve.maturities, whole.index)]
    text = f"The base curve has no yield at {format_list(absent)} years, so it is interpolated there."
    if len(absent):
        notes = (*(note for note in notes if note.kind != "interpolated_base"), Finding(text, "interpolated_base"))
    if (shorter := curve.maturities < whole.index[0]).any():
        whole = pd.concat([pd.Series(modelled[shorter], curve.maturities[shorter]), whole])
    curve.transform.check(pd.DataFrame([modelled], [date], curve.maturities))
    return BaseCurve(whole.rename_axis("maturity"), modelled, curve_type, date, notes)
