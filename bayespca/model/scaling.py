"""A row's scale: the one place where changes are rescaled to today's volatility, and back.

A conditional row is the change in the level transform x, over the state s at its start, times the latest state and
the latest slope of yields in x. So the rows, and the covariance fitted to them, are in percentage points as of today.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca.classical.axes import principal_axes
from bayespca.model.tails import NormalTails, StudentCurve
from bayespca.model.views import Constraint, History, View, constraints_of
from bayespca.model.volatility import Conditional, VolatilityModel
from bayespca.panel.columns import Curve
from bayespca.panel.completion import is_well_observed
from bayespca.panel.levels import Steps
from bayespca.panel.panel import Panel
from bayespca.panel.transforms import LevelScale
from bayespca.reading.frames import When

_MIN_STEPS = 24


@dataclass(frozen=True, eq=False)
class Scaling:
    """The `rows` that the likelihood takes, the views beside them, and the forecast's tails. This one is constant."""

    rows: Panel
    views: Sequence[View] = ()
    tails: NormalTails = field(default_factory=NormalTails)

    @property
    def histories(self) -> list[History]:
        return [view for view in self.views if isinstance(view, History)]

    @property
    def constraints(self) -> list[Constraint]:
        return constraints_of(self.views, self.rows, self.tails)

    def states(self, state: When) -> Array:
        """Equally likely states (state, curve), as multiples of the latest: for "latest", "long_run" or a date."""
        if state not in ("latest", "long_run"):
            self.rows.base(state)
        return np.ones((1, len(self.rows.columns.curves)))

    def factors(self, date: When) -> Array:
        """Each column's volatility at a date, as a multiple of the latest."""
        return self.states(date)[0, self.rows.columns.curve_numbers]

    def history(self) -> Array:
        """Each column's volatility when each row began, as a multiple of the latest."""
        return np.ones(self.rows.values.shape)

    def scaled(self, panel: Panel) -> tuple[Array, Array]:
        """Any rows of the same curves on this scale, with the log derivative of each cell."""
        return panel.changes, np.zeros(panel.values.shape)

    def log_jacobian(self) -> Array:
        """What turns each row's log density on this scale into that of the yields' changes in percentage points."""
        return _log_jacobian(self.rows, 0)

    def unscaled(self, changes: Array) -> Array:
        """Changes (..., row, column) on this scale, as the panel's own."""
        return changes

    def describe(self) -> list[str]:
        return []


def _log_jacobian(panel: Panel, log_derivatives: Array | float) -> Array:
    """Of each row, given the log derivative of each rescaled cell in the panel's own change."""
    if not (transform := panel.transform).is_linear:
        starts = panel.starting_curves()
        log_derivatives = log_derivatives - np.log(transform.slope(starts + transform.move(starts, panel.changes)))
    return np.where(np.isnan(panel.values), 0, log_derivatives).sum(axis=1)


@dataclass(frozen=True, eq=False)
class _Filter:
    """One curve's state: a moving average of the squared scores of its steps, on their own leading axes."""

    columns: Array
    # To scores whose squares average one.
    whitener: Array
    decay: float

    @classmethod
    def of(cls, steps: Steps, changes: Array, k: int, decay: float) -> "_Filter":
        changes = changes[steps.in_rows]
        columns = is_well_observed(~np.isnan(changes))
        complete = changes[:, columns][~np.isnan(changes[:, columns]).any(axis=1)]
        if len(complete) < (needed := max(_MIN_STEPS, round(2 / (1 - decay)))):
            raise ValueError(
                f"The history is too short for a state of volatility: it has {len(complete)} steps of {steps.days:.0f} "
                f"days, and decay {decay:g} needs {needed}. Use a longer history, or constant volatility."
            )
        variances, axes = principal_axes(complete.T @ complete / len(complete))
        kept = min(k, int((variances > 1e-12 * variances[0]).sum()))
        sds = np.sqrt(variances[:kept])
        # From day to day the small components are mostly errors of quotation, so they count for less.
        weights = np.ones(kept) if steps.are_months else sds / sds.mean()
        return cls(columns, axes[:, :kept] * np.sqrt(weights) / sds, decay)

    def variances(self, steps: Steps, changes: Array) -> pd.Series:
        """At each date. A step that no row spans, as when rows are held out, counts as a usual one."""
        squares = ((changes[:, self.columns] @ self.whitener) ** 2).mean(axis=1)
        found = [1.0]
        for square, kept in zip(
            np.where(steps.in_rows, squares, 1).tolist(), (self.decay**steps.lengths).tolist(), strict=True
        ):
            found.append(found[-1] if math.isnan(square) else kept * found[-1] + (1 - kept) * square)
        return pd.Series(found, steps.yields.index)


def _steps(panel: Panel, settings: Conditional) -> list[tuple[Steps, Array]]:
    """Each curve's steps, with their changes in x."""
    found = []
    for curve, levels in zip(panel.curves, panel.levels, strict=True):
        steps = levels.steps(curve.maturities, str(panel.horizon))
        found.append((steps, steps.changes(LevelScale(curve.transform, _level_scales([curve], settings)).change)))
    return found


def _level_scales(curves: Sequence[Curve], settings: Conditional) -> Array:
    scales = [settings.level_scale if curve.transform.is_linear else np.inf for curve in curves]
    return np.repeat(scales, [len(curve.maturities) for curve in curves])


def _at(states: Sequence[pd.Series], dates: Sequence[Array]) -> Array:
    """Each curve's last known state at its own dates, (date, curve). Before the first it is the usual one."""
    positions = (state.index.searchsorted(when, side="right") - 1 for state, when in zip(states, dates, strict=True))
    return np.column_stack([state.to_numpy()[np.maximum(at, 0)] for state, at in zip(states, positions, strict=True)])


@dataclass(frozen=True, eq=False, kw_only=True)
class ConditionalScaling(Scaling):
    panel: Panel
    settings: Conditional
    filters: list[_Filter]
    # Each curve's state s through time.
    paths: list[pd.Series]
    level: LevelScale

    @classmethod
    def of(cls, panel: Panel, settings: Conditional, k: int, views: Sequence[View] = ()) -> "ConditionalScaling":
        panel.columns.require_yields("Conditional volatility")
        steps = _steps(panel, settings)
        filters = [_Filter.of(own, changes, k, settings.decay_for(own.days)) for own, changes in steps]
        level = LevelScale(panel.columns.transform, _level_scales(panel.curves, settings))
        latest = panel.base().yields
        level = replace(level, unit=level.raw.slope(latest) / level.slope(latest))
        paths = _paths(panel, settings, filters, steps)
        scaling = cls(
            panel,
            tails=StudentCurve(settings.df_for(str(panel.horizon))),
            panel=panel,
            settings=settings,
            filters=filters,
            paths=paths,
            level=level,
        )
        rows = replace(panel.with_changes(scaling._scaled(panel, paths)[0]), level_scale=level)
        return replace(scaling, rows=rows, views=[scaling._rescaled(view, k) for view in views])

    @property
    def _latest(self) -> Array:
        return np.array([path.iloc[-1] for path in self.paths])

    def _relative_states(self, panel: Panel, paths: list[pd.Series]) -> Array:
        """At each row's start, over the latest."""
        starts = [levels.row_dates()[0] for levels in panel.levels]
        return (_at(paths, starts) / self._latest)[:, panel.columns.curve_numbers]

    def _scaled(self, panel: Panel, paths: list[pd.Series]) -> tuple[Array, Array]:
        starts, states = panel.starting_curves(), self._relative_states(panel, paths)
        ends = starts + self.level.raw.move(starts, panel.changes)
        slopes = self.level.raw.slope(ends) / self.level.slope(ends)
        return self.level.change(starts, ends) / states, np.log(slopes / states)

    def _rescaled(self, view: View, k: int) -> View:
        """Another history is freed of its own level and state, and given ours."""
        if not isinstance(view, History):
            return view
        theirs, columns = ConditionalScaling.of(view.panel, self.settings, k), view.columns(self.panel)
        factors = np.ones(len(view.panel.columns))
        factors[columns] = self._per_unit_of_x() / theirs._per_unit_of_x()[columns]
        return replace(view, panel=theirs.rows.with_changes(theirs.rows.changes * factors))

    def _per_unit_of_x(self) -> Array:
        return self._latest[self.panel.columns.curve_numbers] / self.level.unit

    def scaled(self, panel: Panel) -> tuple[Array, Array]:
        return self._scaled(panel, _paths(panel, self.settings, self.filters, _steps(panel, self.settings)))

    def log_jacobian(self) -> Array:
        return _log_jacobian(self.panel, self._scaled(self.panel, self.paths)[1])

    def unscaled(self, changes: Array) -> Array:
        starts = self.panel.starting_curves()
        moves = self.level.move(starts, changes * self._relative_states(self.panel, self.paths))
        return self.level.raw.change(starts, starts + moves)

    def states(self, state: When) -> Array:
        if state == "latest":
            return np.ones((1, len(self.paths)))
        first, last = max(path.index[0] for path in self.paths), min(path.index[-1] for path in self.paths)
        dates = min(self.paths, key=len)[first:].index.to_numpy()
        if state != "long_run":
            date = self.panel.base(state).date
            assert date is not None
            if not first <= date <= max(last, pd.Timestamp(self.panel.levels[0].last_date)):
                raise ValueError(
                    f"There is no state for {state}: the fit runs from {first:%Y-%m-%d} to {last:%Y-%m-%d}."
                )
            dates = np.array([date.to_datetime64()])
        states = _at(self.paths, [dates] * len(self.paths)) / self._latest
        # In order of size, so that one random number picks a like state from two histories.
        return states[np.argsort(states.sum(axis=1))]

    def factors(self, date: When) -> Array:
        yields = self.panel.base(date).yields
        return super().factors(date) * self.level.slope(yields) / self.level.raw.slope(yields)

    def history(self) -> Array:
        starts = self.panel.starting_curves()
        return self._relative_states(self.panel, self.paths) * self.level.slope(starts) / self.level.raw.slope(starts)

    def describe(self) -> list[str]:
        ratios = 1 / np.sqrt((self.states("long_run") ** 2).mean(axis=0))
        names = ["" if curve.name is None else f" for {curve.name}" for curve in self.panel.curves]
        states = format_list(f"{ratio:.2f}{name}" for ratio, name in zip(ratios, names, strict=True))
        return [
            f"Volatility is conditional, and figures are as of {self.panel.base().date:%Y-%m-%d}. As a multiple of its "
            f"long-run value, the state is then {states}."
        ]


def _paths(
    panel: Panel, settings: Conditional, filters: list[_Filter], steps: list[tuple[Steps, Array]]
) -> list[pd.Series]:
    power = settings.power_for(str(panel.horizon))
    return [own.variances(*step) ** power for own, step in zip(filters, steps, strict=True)]


def scale(panel: Panel, volatility: VolatilityModel, k: int, views: Sequence[View] = ()) -> Scaling:
    """From the panel's own rows alone, so that nothing later or held out can leak in."""
    if isinstance(volatility, Conditional):
        return ConditionalScaling.of(panel, volatility, k, views)
    return Scaling(panel, views)
