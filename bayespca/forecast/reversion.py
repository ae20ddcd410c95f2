"""Where a curve is expected to go in a year: its shape reverts, and its level wanders."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_number
from bayespca.panel.columns import Curve, about_curve
from bayespca.panel.histories import for_each
from bayespca.panel.horizon import horizon_years, month_ends, periods_of
from bayespca.panel.levels import Levels
from bayespca.panel.panel import Panel
from bayespca.panel.transforms import LevelScale, MixedTransform, Transform
from bayespca.reading.frames import one_curve

_LEVEL_YEARS = (2, 5, 10)
# Curves whose levels' changes correlate this closely share one level.
_CLOSE = 0.95


@dataclass(frozen=True, kw_only=True, eq=False)
class Reversion:
    """How a curve reverts along a path. Its level is the mean of the yields nearest 2, 5 and 10 years.

    Parameters
    ----------
    shape : float, default 0.35
        The share of its gap to the mean shape that the curve closes each year.
    level : float, default 0
        The same for the level, which by default wanders. Above 0, it reverts to its mean over the history.
    target : float, pandas.Series or dict, optional
        A long-run level or curve of your own, in percent, in place of history's. It needs a `level` above 0. A curve,
        by maturity in years, sets the long-run shape too. For several curves, a dictionary of those by name.

    Examples
    --------
    >>> import bayespca as bp
    >>> reversion = bp.Reversion(level=0.05, target=3.5)
    """

    shape: float = 0.35
    level: float = 0.0
    target: float | pd.Series | Mapping[str, float | pd.Series] | None = None

    def __post_init__(self) -> None:
        for name in ("shape", "level"):
            if not 0 <= check_number(name, speed := getattr(self, name)) <= 1:
                raise ValueError(f"{name} is the share of a gap that closes in a year, from 0 to 1, not {speed!r}.")
        if self.target is not None and not self.level:
            raise ValueError("A target pulls only a level that reverts. Set level too, such as level=0.05.")

    def __str__(self) -> str:
        goal = "its mean" if self.target is None else "the target given"
        level = f"closes {self.level:.0%} of its gap to {goal}" if self.level else "wanders"
        return f"Each year the shape closes {self.shape:.0%} of its gap to the long-run one, and the level {level}."


@dataclass(frozen=True, eq=False)
class Dynamics:
    """A year's step in x, the yields on the model's own scale, about their long-run values."""

    reversion: Reversion
    scale: Transform | MixedTransform | LevelScale
    # How much x one unit of the panel's changes is.
    unit: Array | float
    # (column, level): what makes each level, and which columns follow it.
    weights: Array
    members: Array
    long_run: Array

    @classmethod
    def of(cls, panel: Panel, reversion: Reversion, covariance: Array) -> "Dynamics":
        """`covariance`, of the panel's changes, tells which curves are close."""
        if not isinstance(reversion, Reversion):
            raise ValueError(f"reversion must be a bp.Reversion, not {reversion!r}.")
        if horizon_years(str(panel.horizon)) != 1:
            raise ValueError(f"Reversion takes yearly steps, and this model is of {panel.horizon} changes. Use 12M.")
        scale, unit = panel.transform, getattr(panel.transform, "unit", 1.0)
        scale = replace(scale, unit=1.0) if isinstance(scale, LevelScale) else scale
        weights = np.zeros((len(panel.columns), len(panel.curves)))
        for number, curve in enumerate(panel.curves):
            keys = curve.nearest(*_LEVEL_YEARS)
            weights[keys, number] = 1 / len(keys)
        leaders = _leaders(panel, weights.T @ covariance @ weights)
        members = np.eye(len(leaders))[leaders][panel.columns.curve_numbers]
        dynamics = cls(reversion, scale, unit, weights, members, np.zeros(len(weights)))
        dynamics = replace(dynamics, long_run=dynamics._historical_mean(panel))
        return replace(dynamics, long_run=dynamics._with_targets(panel))

    def x(self, yields: Array) -> Array:
        return self.scale.change(np.ones(len(self.long_run)), yields)

    def yields(self, x: Array) -> Array:
        return 1 + self.scale.move(np.ones(len(self.long_run)), x)

    def step(self, x: Array, changes: Array) -> Array:
        """A year on, with these surprises. Fitted changes include the reversion, so a surprise is a little smaller."""
        shape, level = self.reversion.shape, self.reversion.level
        surprises = self._scaled(changes * self.unit, np.sqrt(1 - shape / 2), np.sqrt(1 - level / 2))
        return x + self._scaled(self.long_run - x, shape, level) + surprises

    def expected_change(self, base: Array) -> Array:
        """The first year's expected change from a base curve, in the units of the panel's changes."""
        return self._scaled(self.long_run - self.x(base), self.reversion.shape, self.reversion.level) / self.unit

    def _scaled(self, x: Array, on_shape: float, on_level: float) -> Array:
        return on_shape * x + (x @ self.weights) @ ((on_level - on_shape) * self.members.T)

    def _historical_mean(self, panel: Panel) -> Array:
        """The mean level, plus each maturity's mean shape over its own months."""
        if len(panel.levels) < len(panel.curves):
            raise ValueError("This panel was saved without its curves. Make it again with bp.changes.")
        histories = [_monthly(curve, levels) for curve, levels in zip(panel.curves, panel.levels, strict=True)]
        seen = self.x(pd.concat(histories, axis=1).to_numpy())
        # A level goes on while one of its maturities is missing.
        filled = (history.interpolate("index", axis=1, limit_direction="both") for history in histories)
        whole = self.x(pd.concat(filled, axis=1).to_numpy())
        levels = np.column_stack([whole[:, weights > 0].mean(axis=1) for weights in self.weights.T])[
            :, self.members.argmax(axis=1)
        ]
        shape = self._scaled(np.nanmean(seen - levels, axis=0), 1, 0)
        return shape + np.nanmean(levels, axis=0)

    def _with_targets(self, panel: Panel) -> Array:
        names, found = [curve.name for curve in panel.curves], self.long_run.copy()
        if panel.columns.is_joint and not isinstance(self.reversion.target, Mapping | None):
            raise ValueError("The model has several curves, so give target as a dictionary by name of curve.")
        targets = for_each("target", self.reversion.target, names)
        given = [number for number, name in enumerate(names) if targets[name] is not None]
        # Leaders come first, since each takes its followers along.
        for number in sorted(given, key=lambda number: not self.members[:, number].any()):
            curve, yields = panel.curves[number], self.yields(found)
            with about_curve(curve.name):
                yields[curve.span] = _on_curve(targets[curve.name], curve)
            wanted, moved = self.x(yields), self.members[:, number] > 0
            moved[curve.span] = True
            found[moved] += (wanted - found) @ self.weights[:, number]
            if isinstance(targets[curve.name], pd.Series):
                found[curve.span] = wanted[curve.span]
        return found


def _on_curve(target: Any, curve: Curve) -> Array:
    if isinstance(target, pd.Series):
        given = one_curve(target, "target")
        yields = np.interp(curve.maturities, given.index, given)
    else:
        yields = np.full(len(curve.maturities), check_number("target, unless a Series by maturity,", target))
    curve.transform.check(pd.DataFrame([yields], columns=curve.maturities))
    return yields


def _monthly(curve: Curve, levels: Levels) -> pd.DataFrame:
    starts = levels.row_dates()[0]
    yields = levels.yields.loc[starts[~np.isnat(starts)].min() : levels.last_date, curve.maturities]
    yields = yields.iloc[month_ends(yields.index)]
    return yields.set_axis(periods_of(yields.index, "monthly"))


def _leaders(panel: Panel, covariance: Array) -> Array:
    """The curve whose level each follows: itself, or a longer one so close that their basis is part of the shape."""
    correlations = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    lengths = [np.isfinite(panel.values[:, curve.span]).any(axis=1).sum() for curve in panel.curves]
    leaders, order = np.arange(len(lengths)), np.argsort(np.negative(lengths), kind="stable")
    for place, follower in enumerate(order):
        alike = (one for one in order[:place] if panel.curves[one].transform == panel.curves[follower].transform)
        close = (one for one in alike if correlations[one, follower] > _CLOSE)
        leaders[follower] = leaders[next(close, follower)]
    return leaders
