"""Each curve's state of volatility through time."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca.classical.axes import principal_axes
from bayespca.model.volatility import Conditional
from bayespca.panel.columns import Columns
from bayespca.panel.gaps import filled_from_neighbours, is_well_observed
from bayespca.panel.horizon import periods_of
from bayespca.panel.levels import Steps
from bayespca.panel.panel import Panel

_MIN_STEPS = 24


@dataclass(frozen=True, eq=False)
class _Filter:
    """One curve's state: a moving average of the squared scores of its steps, on their own leading axes."""

    columns: Array
    # To scores whose squares average one.
    whitener: Array
    decay: float

    @classmethod
    def of(cls, steps: Steps, changes: Array, k: int, decay: float) -> "_Filter":
        columns = is_well_observed(~np.isnan(changes[steps.in_rows]))
        complete = _without_holes(changes[steps.in_rows][:, columns])
        complete = complete[~np.isnan(complete).any(axis=1)]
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
        """The variance at each date. A step that no row spans, as when rows are held out, counts as a usual one."""
        squares = ((_without_holes(changes[:, self.columns]) @ self.whitener) ** 2).mean(axis=1)
        found = [1.0]
        for square, kept in zip(
            np.where(steps.in_rows, squares, 1).tolist(), (self.decay**steps.lengths).tolist(), strict=True
        ):
            found.append(found[-1] if math.isnan(square) else kept * found[-1] + (1 - kept) * square)
        return pd.Series(found, steps.yields.index)


def _without_holes(changes: Array) -> Array:
    """Fill scattered blanks, so that one blank cell does not cost the state a whole step."""
    return filled_from_neighbours(changes, np.zeros(changes.shape[1], int))[0]


class _Link(NamedTuple):
    """A curve takes a `share` of its log state from a `leader`'s, once that is moved by `offset` to the same mean."""

    follower: int
    leader: int
    share: float
    offset: float


@dataclass(frozen=True, eq=False)
class States:
    """What was learnt from one panel, and gives the states of any panel of the same curves."""

    settings: Conditional
    filters: list[_Filter]
    links: list[_Link]

    @classmethod
    def fitted(cls, panel: Panel, settings: Conditional, k: int) -> tuple["States", list[pd.Series]]:
        """Learn the states from a panel, and return them with that panel's paths.

        Left alone, two close curves' states would drift apart and pass for a basis between them. So each curve follows
        the longer one that explains most of the changes in its level, as far as that one explains them.
        """
        steps = _steps(panel, settings)
        states = cls(
            settings,
            [
                _Filter.of(curve_steps, changes, k, settings.decay_for(curve_steps.days))
                for curve_steps, changes in steps
            ],
            [],
        )
        paths = states._paths(panel, steps)
        if not (settings.shared_state and panel.columns.is_joint):
            return states, paths
        levels = pd.DataFrame({number: _level_changes(*step) for number, step in enumerate(steps)})
        explained = levels.corr(min_periods=_MIN_STEPS).fillna(0) ** 2
        order = sorted(
            levels, key=lambda i: (-levels[i].count(), panel.levels[i].yields.index[0], panel.curves[i].name)
        )
        for place, follower in enumerate(order[1:], 1):
            leader = int(explained.loc[order[:place], follower].idxmax())
            offset = float(_log_ratio(paths, steps, leader, follower).mean())
            states.links.append(link := _Link(follower, leader, explained.at[leader, follower], offset))
            paths[follower] = _followed(paths, steps, link)
        return states, paths

    def paths(self, panel: Panel) -> list[pd.Series]:
        return self._paths(panel, _steps(panel, self.settings))

    def _paths(self, panel: Panel, steps: list[tuple[Steps, Array]]) -> list[pd.Series]:
        power = self.settings.power_for(str(panel.horizon))
        paths = [state.variances(*step) ** power for state, step in zip(self.filters, steps, strict=True)]
        for link in self.links:
            paths[link.follower] = _followed(paths, steps, link)
        return paths


def _steps(panel: Panel, settings: Conditional) -> list[tuple[Steps, Array]]:
    """Each curve's steps, with their changes in the level transform."""
    found = []
    for curve, levels in zip(panel.curves, panel.levels, strict=True):
        steps = levels.steps(curve.maturities, str(panel.horizon))
        found.append((steps, steps.changes(settings.level_transform(Columns((curve,))).change)))
    return found


def _periods(steps: Steps) -> Array:
    """Two curves' month-ends may fall on different days."""
    return periods_of(steps.yields.index, "monthly" if steps.are_months else "daily")


def _level_changes(steps: Steps, changes: Array) -> pd.Series:
    table = pd.DataFrame(changes, _periods(steps)[1:])[steps.in_rows]
    return table.loc[:, is_well_observed(table.notna().to_numpy())].mean(axis=1)


def _log_ratio(paths: list[pd.Series], steps: list[tuple[Steps, Array]], leader: int, follower: int) -> pd.Series:
    """The log of the leader's state over the follower's, at the follower's dates; NaN if the leader has none."""
    theirs = paths[leader].set_axis(_periods(steps[leader][0])).reindex(_periods(steps[follower][0]))
    return np.log(theirs.to_numpy() / paths[follower])


def _followed(paths: list[pd.Series], steps: list[tuple[Steps, Array]], link: _Link) -> pd.Series:
    ratio = _log_ratio(paths, steps, link.leader, link.follower) - link.offset
    return paths[link.follower] * np.exp(link.share * ratio.fillna(0))
