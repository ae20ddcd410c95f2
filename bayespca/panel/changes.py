"""From curves to a panel: the window, the maturities and the changes over a horizon."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.findings import Finding, announce, as_findings
from bayespca._utils.options import names_of
from bayespca.panel.calendar import Dates, joint_calendar, too_little_shared
from bayespca.panel.columns import Columns, about_curve
from bayespca.panel.curve_changes import CurveChanges, MaturityChoice
from bayespca.panel.dependence import check_independent
from bayespca.panel.histories import CurveHistory, Curves, by_name, for_each
from bayespca.panel.horizon import Pairs, format_dates, horizon_years, pair_dates, sampling_frequency
from bayespca.panel.overlap import clustering
from bayespca.panel.panel import Panel, check_size
from bayespca.panel.selection import MOSTLY_LEFT_OUT, format_span
from bayespca.panel.transforms import Transform
from bayespca.reading.frames import When


@dataclass(frozen=True)
class ChangeOptions:
    """The options of `changes`, for work that makes many panels."""

    horizon: str = "12M"
    transform: str | Mapping[str, str] = "absolute"
    shift: float | Mapping[str, float] | None = None
    maturities: MaturityChoice | Mapping[str, MaturityChoice] = None
    start: When = None
    end: When = None
    frequency: str | None = None
    # For a forecast: each curve's whole history, and by default every maturity that has enough rows.
    whole_history: bool = False
    # For a backtest: whether maturities that were asked for wait until they have enough rows.
    waits_for_rows: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.maturities, Iterator):
            # It would be used up by the first panel.
            object.__setattr__(self, "maturities", tuple(self.maturities))

    def transforms(self, names: list[str | None]) -> dict[str | None, Transform]:
        kinds, shifts = for_each("transform", self.transform, names, "absolute"), for_each("shift", self.shift, names)
        if not isinstance(self.shift, Mapping) and "shifted_log" in kinds.values():
            shifts = {name: self.shift if kinds[name] == "shifted_log" else None for name in names}
        found = {}
        for name in names:
            with about_curve(name):
                found[name] = Transform(kinds[name], shifts[name])
        return found

    def like(self, panel: Panel) -> "ChangeOptions":
        """These options, with the maturities that a panel has."""
        maturities: Any = {curve.name: list(curve.maturities) for curve in panel.curves}
        return replace(self, maturities=maturities)

    def calendar(self, dates: Dates) -> tuple[pd.DataFrame, list[Finding]]:
        """Each curve's own date, by the date of the panel."""
        if len(dates) == 1:
            ((name, days),) = dates.items()
            return pd.DataFrame({0: days}, days).set_axis(pd.Index([name], dtype=object), axis=1), []
        frequency = sampling_frequency(self.horizon, self.frequency)
        shared_start, shared_end = (when is None and not self.whole_history for when in (self.start, self.end))
        return joint_calendar(dates, frequency, shared_start=shared_start, shared_end=shared_end)

    def panel(self, curves: Curves) -> Panel:
        given = by_name(curves)
        transforms, wanted = self.transforms(list(given)), for_each("maturities", self.maturities, list(given))
        histories = [CurveHistory.of(name, frame, self.start, self.end) for name, frame in given.items()]
        dates = {history.name: history.dates for history in histories}
        calendar, left_out = self.calendar(dates)
        pairs = pair_dates(calendar.index, self.horizon, self.frequency)
        in_all = calendar.notna().all(axis=1).to_numpy()
        if len(given) > 1 and (in_all[pairs.starts] & in_all[pairs.ends]).sum() < 2:
            raise ValueError(f"{too_little_shared(dates)} That gives no two changes over {self.horizon}.")
        notes = [*left_out, *self._describe(pairs, calendar.index)]

        parts = [
            CurveChanges(
                history, pd.DatetimeIndex(days), calendar.index, pairs, transforms[history.name], wanted[history.name]
            )
            for history, days in zip(histories, calendar.to_numpy().T, strict=True)
        ]
        for number, part in enumerate(parts):
            if self.whole_history if part.maturities is None else self.waits_for_rows:
                parts[number] = part.with_enough_rows()
        is_chosen = self.start is None and not self.whole_history
        first = max(part.best_start(len(parts) > 1) for part in parts) if is_chosen else 0
        if first:
            reason = (
                "some curve has too few maturities there"
                if len(parts) > 1
                else "that start keeps the most complete cells"
            )
            notes.append(
                f"Curves before {calendar.index[pairs.starts[first]]:%Y-%m-%d} are left out ({first} changes), as "
                f"{reason}. To choose another, pass start."
            )
        chosen = [part.select(first, self.horizon) for part in parts]
        rows = np.unique(np.concatenate([rows for rows, _ in chosen]))
        sizes = [len(columns) for _, columns in chosen]
        check_size(len(rows), sum(sizes))
        found = [
            part.take(rows, columns, start)
            for part, (_, columns), start in zip(parts, chosen, np.cumsum([0, *sizes[:-1]]).tolist(), strict=True)
        ]
        panel_curves, levels, befores, afters = zip(*found, strict=True)
        columns, before, after = Columns(panel_curves), np.hstack(befores), np.hstack(afters)
        if columns.is_joint:
            check_independent(after - before, columns)
        starts, ends = pairs.starts[rows], pairs.ends[rows]
        panel = Panel.demean(
            columns.transform.change(before, after),
            calendar.index[ends],
            columns,
            has_chained_means=self.whole_history,
            spans=np.column_stack([pairs.clock[starts], pairs.clock[ends]]).astype(float),
            notes=(
                *(note for history in histories for note in history.about(history.notes)),
                *as_findings(notes, "left_out"),
                *(note for part in parts for note in part.history.about(part.notes)),
            ),
            horizon=self.horizon.strip().upper(),
            curves=panel_curves,
            levels=levels,
            first_curve=f"{calendar.index[starts[0]]:%Y-%m-%d}",
            sources=tuple(source for history in histories for source in history.sources),
        )
        if horizon_years(self.horizon) >= 1:
            return panel
        # From the yields' own changes, so that every model of them weighs its rows alike and can be compared.
        return replace(
            panel, clustering=clustering(after - before, panel.rows_per_independent_row, panel.rows_per_year)
        )

    def _describe(self, pairs: Pairs, dates: pd.DatetimeIndex) -> list[str]:
        if len(pairs.ends) < 2 < len(pairs.unpaired):
            raise ValueError(
                f"The curves' dates do not lie {self.horizon} apart. Choose a whole number of their steps."
            )
        if len(pairs.ends) < 2:
            raise ValueError(
                f"The curves run {format_span(dates)}, which is too short: that gives {len(pairs.ends)} changes over "
                f"{self.horizon}. Add earlier files or shorten the horizon."
            )
        notes = []
        if len(pairs.sampled) < len(dates):
            period = "week" if self.frequency == "weekly" else "month"
            notes.append(f"Of {len(dates)} dates, the last of each {period} is used; frequency='daily' uses them all.")
        if len(pairs.unpaired):
            notes.append(f"No curve lies {self.horizon} before these dates: {format_dates(dates[pairs.unpaired])}.")
        return notes


# Those that users give.
OPTIONS = names_of(ChangeOptions) - {"whole_history", "waits_for_rows"}


def with_warnings(panel: Panel) -> Panel:
    """Return the panel, after warning if it leaves out most of the changes."""
    announce(note for note in panel.notes if note.kind == MOSTLY_LEFT_OUT)
    return panel


def changes(
    curves: Curves,
    *,
    horizon: str = "12M",
    transform: str | Mapping[str, str] = "absolute",
    shift: float | Mapping[str, float] | None = None,
    maturities: MaturityChoice | Mapping[str, MaturityChoice] = None,
    start: When = None,
    end: When = None,
    frequency: str | None = None,
) -> Panel:
    """Take the demeaned changes of some curves over a calendar horizon.

    Several curves make one panel. `transform`, `shift` and `maturities` may then be dictionaries by name. The window
    is the one that they share, unless `start` or `end` reaches further: a curve that is absent there is then a gap.

    Parameters
    ----------
    curves : pandas.DataFrame, or dict of str to pandas.DataFrame
        Yields in percent by date and maturity in years, as `read_curves` gives them; or several such curves by name.
    horizon : str, default "12M"
        Such as "12M", "1Y", "1Q", "2W", "30D" or "10B" (days on which the market was open).
    transform : {"absolute", "log", "shifted_log"}, default "absolute"
        Whether to difference the yield, its logarithm, or the logarithm of the yield plus `shift`.
    shift : float, optional
        In percentage points, for "shifted_log".
    maturities : sequence of float or "all", optional
        In years. Any gaps in them stay gaps, and `fit` models what was observed. By default, those that are complete
        over the window but for a few blank cells.
    start, end : str, int or datetime.date, optional
        The first and last curves to use, such as "1990" or "1990-06-30". Without `start` or `maturities`, the start is
        the one that keeps the most cells; for several curves, the earliest at which each has three maturities.
    frequency : {"monthly", "weekly", "daily"}, optional
        How often the curves are sampled. By default month-ends for a horizon in months, and otherwise every date.

    Returns
    -------
    Panel
        The changes, with notes on all that was left out.

    Examples
    --------
    >>> import bayespca as bp
    >>> bp.changes(bp.example_curves(), start=2000, maturities=[2, 5, 10]).data.shape
    (228, 3)
    >>> both = {"nominal": bp.example_curves(), "real": bp.example_curves("real")}
    >>> bp.changes(both, maturities={"nominal": [2, 10], "real": [5, 10]}).labels
    ['nominal 2Y', 'nominal 10Y', 'real 5Y', 'real 10Y']
    """
    return with_warnings(ChangeOptions(horizon, transform, shift, maturities, start, end, frequency).panel(curves))
