"""A row's scale: the one place where changes are rescaled to today's volatility, and back.

A conditional row is the change in the level transform x, over the state s at its start, times the latest state and
the latest slope of yields in x. So the rows, and the covariance fitted to them, are in percentage points as of today.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca.model.evidence import Source, sources_of
from bayespca.model.states import States
from bayespca.model.tails import NormalTails, StudentCurve
from bayespca.model.views import Conditions, Constraint, Figure, History, View, figures_among
from bayespca.model.volatility import Conditional, VolatilityModel
from bayespca.panel.panel import Panel
from bayespca.panel.transforms import LevelScale
from bayespca.reading.frames import When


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
    def figures(self) -> list[Figure]:
        return figures_among(self.views)

    @cached_property
    def constraints(self) -> list[Constraint]:
        """The figures as the sampler takes them."""
        return [view.constraint(Conditions.latest(self.rows, self.tails)) for view in self.figures]

    @property
    def sources(self) -> list[Source]:
        return sources_of(self.rows, self.histories)

    def record(self) -> dict[str, Array]:
        """What shaped the draws besides the rows. It travels with them, as PyMC's constant data."""
        record = {"row_weight": np.array(self.rows.effective_rows / len(self.rows.values))}
        if self.views:
            record["views"] = np.append(self.constraints, [view.rows(self.rows) for view in self.histories])
        return record

    def of_curve(self, panel: Panel, number: int) -> "Scaling":
        """The scaling of one of several curves, whose rows are `panel`."""
        return Scaling(panel)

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

    def unscaled(self, changes: Array, rows: Array | slice = slice(None)) -> Array:
        """Changes (..., row, column) of some rows on this scale, as the panel's own."""
        return changes

    def describe(self) -> list[str]:
        return []


def _log_jacobian(panel: Panel, log_derivatives: Array | float) -> Array:
    """Each row's log Jacobian, given the log derivative of each rescaled cell in the panel's change."""
    if not (transform := panel.transform).is_linear:
        starts = panel.starting_curves()
        log_derivatives = log_derivatives - np.log(transform.slope(starts + transform.move(starts, panel.changes)))
    return np.where(np.isnan(panel.values), 0, log_derivatives).sum(axis=1)


def _at(states: Sequence[pd.Series], dates: Sequence[Array]) -> Array:
    """Each curve's last known state at its own dates, (date, curve). Before the first it is the usual one."""
    positions = (state.index.searchsorted(when, side="right") - 1 for state, when in zip(states, dates, strict=True))
    return np.column_stack([state.to_numpy()[np.maximum(at, 0)] for state, at in zip(states, positions, strict=True)])


@dataclass(frozen=True, eq=False, kw_only=True)
class ConditionalScaling(Scaling):
    panel: Panel
    settings: Conditional
    states_model: States
    # Each curve's state s through time.
    paths: list[pd.Series]
    level: LevelScale

    @classmethod
    def of(cls, panel: Panel, settings: Conditional, k: int, views: Sequence[View] = ()) -> "ConditionalScaling":
        panel.columns.require_yields("Conditional volatility")
        states, paths = States.fitted(panel, settings, k)
        scaling = cls._along(panel, settings, states, paths)
        return replace(scaling, views=[scaling._rescaled(view, k) for view in views])

    def of_curve(self, panel: Panel, number: int) -> "ConditionalScaling":
        return self._along(panel, self.settings, self.states_model, self.paths[number : number + 1])

    @classmethod
    def _along(
        cls, panel: Panel, settings: Conditional, states: States, paths: list[pd.Series]
    ) -> "ConditionalScaling":
        level = settings.level_transform(panel.columns)
        latest = panel.base().yields
        level = replace(level, unit=level.raw.slope(latest) / level.slope(latest))
        scaling = cls(
            panel,
            tails=StudentCurve(settings.df_for(str(panel.horizon))),
            panel=panel,
            settings=settings,
            states_model=states,
            paths=paths,
            level=level,
        )
        return replace(scaling, rows=replace(panel.with_changes(scaling._scaled(panel, paths)[0]), level_scale=level))

    @property
    def _latest(self) -> Array:
        return np.array([path.iloc[-1] for path in self.paths])

    def _relative_states(self, panel: Panel, paths: list[pd.Series]) -> Array:
        """The state at each row's start, divided by the latest."""
        starts = [levels.row_dates()[0] for levels in panel.levels]
        return (_at(paths, starts) / self._latest)[:, panel.columns.curve_numbers]

    @cached_property
    def _row_starts(self) -> tuple[Array, Array]:
        """The yields and the relative states."""
        return self.panel.starting_curves(), self._relative_states(self.panel, self.paths)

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
        factors[columns[columns >= 0]] = (self._per_unit_of_x() / theirs._per_unit_of_x()[columns])[columns >= 0]
        return replace(view, panel=theirs.rows.with_changes(theirs.rows.changes * factors))

    def _per_unit_of_x(self) -> Array:
        return self._latest[self.panel.columns.curve_numbers] / self.level.unit

    def scaled(self, panel: Panel) -> tuple[Array, Array]:
        return self._scaled(panel, self.states_model.paths(panel))

    def log_jacobian(self) -> Array:
        return _log_jacobian(self.panel, self._scaled(self.panel, self.paths)[1])

    def unscaled(self, changes: Array, rows: Array | slice = slice(None)) -> Array:
        starts, states = (part[rows] for part in self._row_starts)
        moves = self.level.move(starts, changes * states)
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
        starts, states = self._row_starts
        return states * self.level.slope(starts) / self.level.raw.slope(starts)

    def describe(self) -> list[str]:
        ratios = 1 / np.sqrt((self.states("long_run") ** 2).mean(axis=0))
        names = ["" if curve.name is None else f" for {curve.name}" for curve in self.panel.curves]
        states = format_list(f"{ratio:.2f}{name}" for ratio, name in zip(ratios, names, strict=True))
        return [
            f"Volatility is conditional, and figures are as of {self.panel.base().date:%Y-%m-%d}. As a multiple of its "
            f"long-run value, the state is then {states}."
        ]


def scale(panel: Panel, volatility: VolatilityModel, k: int, views: Sequence[View] = ()) -> Scaling:
    """Rescale a panel using only its own rows, so that nothing later or held out can leak in."""
    if isinstance(volatility, Conditional):
        return ConditionalScaling.of(panel, volatility, k, views)
    return Scaling(panel, views)
