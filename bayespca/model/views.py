"""Judgement in the user's own units, for `fit(panel, views=[...])`.

A view on a figure multiplies the prior by a Normal density around the stated value, and `give_or_take` is that
density's standard deviation. Figures refer to changes over the panel's horizon. The sampler takes them at the latest
curve and state, and a risk model at its own. Under a log transform, a correlation is that of the log changes.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_number, format_list
from bayespca._utils.findings import Finding, Severity
from bayespca.model.tails import NormalTails
from bayespca.panel.columns import named
from bayespca.panel.panel import Panel
from bayespca.reading.labels import format_maturity

# The two-sided 5% and 0.1% points of a Normal.
_NOTED_CONFLICT, _REFUSED_CONFLICT = 1.96, 3.29
_IRRECONCILABLE = "irreconcilable_views"
# Decimals and basis points are each a hundred times from percentage points.
_OTHER_UNITS = 10
# A move's variance is taken as far into its tails as 100,000 scenarios reach. Beyond that, the exponential of a
# fat-tailed change would be ruled by moves that no one will see.
_RAREST, _NODES = 5e-6, 100


class Constraint(NamedTuple):
    """A view in the model's units: on a column's volatility if `first == second`, and else on their correlation."""

    first: int
    second: int
    value: float
    sd: float

    def figure(self, pair: Array) -> Array:
        """The viewed figure in each covariance (draw, 2, 2) of the two columns."""
        sds = np.sqrt(pair[:, [0, 1], [0, 1]])
        return sds[:, 0] if self.first == self.second else pair[:, 0, 1] / sds.prod(axis=1)

    def log_density(self, pair: Array) -> Array:
        return -(((self.figure(pair) - self.value) / self.sd) ** 2) / 2


def _column(panel: Panel, curve: str | None, maturity: float) -> int:
    return panel.columns.curve(curve, "A view").find([maturity])[0]


def _label(curve: str | None, maturity: float) -> str:
    return named(curve, format_maturity(float(maturity)))


@dataclass(frozen=True, eq=False)
class Conditions:
    """What turns a column's standard deviation into moves of its yield: the transform, the base, and the next
    change's `quantiles(levels, column)` for a standard deviation of 1."""

    panel: Panel
    base: Array
    quantiles: Callable[[Array, int], Array]

    @classmethod
    def latest(cls, panel: Panel, tails: NormalTails) -> "Conditions":
        return cls(panel, latest_yields(panel), lambda levels, _: tails.quantile(levels))

    def moves(self, column: int, changes: Array) -> Array:
        """Turn changes in one column into moves in basis points."""
        alone = np.multiply.outer(changes, np.arange(len(self.base)) == column)
        return 100 * self.panel.transform.move(self.base, alone)[..., column]

    def volatility(self, column: int) -> Callable[[Array], Array]:
        """The move's standard deviation in basis points, as a function of the column's."""
        if self.panel.transform.is_linear:
            return lambda sds: 100 * sds
        edges = expit(np.linspace(logit(_RAREST), -logit(_RAREST), 2 * _NODES + 1))
        standard, chances = self.quantiles(edges[1::2], column), np.diff([0, *edges[2:-1:2], 1])

        def at(sds: Array) -> Array:
            moves = self.moves(column, np.multiply.outer(sds, standard))
            return np.sqrt(moves**2 @ chances - (moves @ chances) ** 2)

        def interpolated(sds: Array) -> Array:
            nodes = np.geomspace(sds.min(), sds.max(), min(sds.size, 40))
            return np.exp(np.interp(np.log(sds), np.log(nodes), np.log(at(nodes))))

        return interpolated


def latest_yields(panel: Panel) -> Array:
    """Absolute changes are the same on any curve, and a table of them has none."""
    return np.zeros(len(panel.columns)) if panel.transform.is_linear else panel.base().yields


def _set_default_sd(view: "Volatility | Stress | Correlation", default: float) -> None:
    sd = default if view.give_or_take is None else view.give_or_take
    object.__setattr__(view, "give_or_take", check_number("give_or_take", sd, above=0))


@dataclass(frozen=True)
class Volatility:
    """A view on the standard deviation of the change at one maturity, over the panel's horizon.

    Parameters
    ----------
    maturity : float
        In years.
    bp : float
        The standard deviation, in basis points.
    give_or_take : float, optional
        The view's own standard deviation, in basis points. By default a tenth of `bp`.
    curve : str, optional
        The curve's name, in a model of several.
    rationale : str, optional
        Why the view is held, for the report.

    Examples
    --------
    >>> import bayespca as bp
    >>> bp.views.Volatility(10, 150).give_or_take
    15.0
    """

    maturity: float
    bp: float
    _: KW_ONLY
    give_or_take: float | None = None
    curve: str | None = None
    rationale: str | None = None

    def __post_init__(self) -> None:
        check_number("maturity", self.maturity, above=0)
        _set_default_sd(self, check_number("bp", self.bp, above=0) / 10)

    def __str__(self) -> str:
        return f"{_label(self.curve, self.maturity)} volatility (bp)"

    @property
    def value(self) -> float:
        return self.bp

    def constraint(self, conditions: Conditions) -> Constraint:
        column = _column(conditions.panel, self.curve, self.maturity)
        volatility, sd = conditions.volatility(column), 1e-4
        # Newton's method in logs, in steps too short to overflow.
        for _ in range(100):
            here, further = volatility(sd * np.array([1, 1 + 1e-4]))
            elasticity = np.log(further / here) / np.log1p(1e-4)
            sd *= np.exp(step := min(np.log(self.bp / here) / elasticity, 1))
            if abs(step) < 1e-9:
                break
        return Constraint(column, column, float(sd), float((self.give_or_take or 0) / self.bp * sd / elasticity))

    def from_model(self, conditions: Conditions, sds: Array) -> Array:
        return conditions.volatility(_column(conditions.panel, self.curve, self.maturity))(sds)


@dataclass(frozen=True)
class Stress:
    """A view on the move at one maturity that is exceeded with probability 1 - `level`.

    Parameters
    ----------
    maturity : float
        In years.
    bp : float
        The move in basis points: positive for a rise, negative for a fall.
    give_or_take : float, optional
        The view's own standard deviation, in basis points. By default a tenth of the move.
    level : float, default 0.995
        The confidence level: 0.995 is 1 in 200.
    curve : str, optional
        The curve's name, in a model of several.
    rationale : str, optional
        Why the view is held, for the report.

    Examples
    --------
    >>> import bayespca as bp
    >>> print(bp.views.Stress(10, -200))
    10Y 1-in-200 fall (bp)
    """

    maturity: float
    bp: float
    _: KW_ONLY
    give_or_take: float | None = None
    level: float = 0.995
    curve: str | None = None
    rationale: str | None = None

    def __post_init__(self) -> None:
        check_number("maturity", self.maturity, above=0)
        check_number("level", self.level, above=0.5, below=1)
        _set_default_sd(self, check_number("The size of bp", abs(check_number("bp", self.bp)), above=0) / 10)

    def __str__(self) -> str:
        direction = "rise" if self.bp > 0 else "fall"
        return f"{_label(self.curve, self.maturity)} 1-in-{1 / (1 - self.level):.0f} {direction} (bp)"

    @property
    def value(self) -> float:
        return self.bp

    def _standard_quantile(self, conditions: Conditions, column: int) -> float:
        return float(np.sign(self.bp) * conditions.quantiles(np.array([self.level]), column)[0])

    def constraint(self, conditions: Conditions) -> Constraint:
        panel, base = conditions.panel, conditions.base
        column = _column(panel, self.curve, self.maturity)
        quantile = self._standard_quantile(conditions, column)
        stressed = base.copy()
        stressed[column] += self.bp / 100
        if (slope := float(panel.transform.slope(stressed)[column])) <= 0:
            transform = panel.columns.curve_of(column).transform
            raise ValueError(
                f"A move of {self.bp:g} bp from {base[column]:.3g}% is impossible under {transform} changes."
            )
        sd = float(panel.transform.change(base, stressed)[column]) / quantile
        return Constraint(column, column, sd, (self.give_or_take or 0) / 100 / slope / abs(quantile))

    def from_model(self, conditions: Conditions, sds: Array) -> Array:
        column = _column(conditions.panel, self.curve, self.maturity)
        return conditions.moves(column, self._standard_quantile(conditions, column) * sds)


@dataclass(frozen=True)
class Correlation:
    """A view on the correlation between the changes at two maturities.

    Parameters
    ----------
    maturity, other : float
        In years.
    value : float
        The correlation.
    give_or_take : float, optional
        The view's own standard deviation. By default 0.05.
    curve : str, optional
        The curve's name, in a model of several.
    other_curve : str, optional
        The curve of `other`, if it is not the same.
    rationale : str, optional
        Why the view is held, for the report.

    Examples
    --------
    >>> import bayespca as bp
    >>> print(bp.views.Correlation(2, 10, 0.7))
    2Y, 10Y correlation
    """

    maturity: float
    other: float
    value: float
    _: KW_ONLY
    give_or_take: float | None = None
    curve: str | None = None
    other_curve: str | None = None
    rationale: str | None = None

    def __post_init__(self) -> None:
        same = check_number("maturity", self.maturity, above=0) == check_number("other", self.other, above=0)
        if same and self.other_curve in (None, self.curve):
            raise ValueError(f"A correlation needs two different maturities, not {self.maturity:g} twice.")
        check_number("A correlation", self.value, above=-1, below=1)
        _set_default_sd(self, 0.05)

    def __str__(self) -> str:
        return f"{_label(self.curve, self.maturity)}, {_label(self.other_curve or self.curve, self.other)} correlation"

    def constraint(self, conditions: Conditions) -> Constraint:
        panel = conditions.panel
        first, second = (
            _column(panel, self.curve, self.maturity),
            _column(panel, self.other_curve or self.curve, self.other),
        )
        if first == second:
            raise ValueError(f"A correlation needs two different maturities, not {panel.labels[first]} twice.")
        return Constraint(first, second, self.value, self.give_or_take or 0)

    def from_model(self, conditions: Conditions, correlation: Array) -> Array:
        return correlation


@dataclass(frozen=True)
class History:
    """Another period or market, whose covariance counts as some more years of the fitted data.

    Parameters
    ----------
    panel : Panel
        From `changes`, with the fitted panel's horizon, transform and maturities.
    years : float
        The number of years of the fitted data that it is worth.
    name : str, default "other history"
        For tables and reports.
    rationale : str, optional
        Why the view is held, for the report.

    Examples
    --------
    >>> import bayespca as bp
    >>> print(bp.views.History(bp.changes(bp.example_curves(), end=1989), 5, name="the 1980s"))
    the 1980s, worth 5 years
    """

    panel: Panel
    years: float
    _: KW_ONLY
    name: str = "other history"
    rationale: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.panel, Panel):
            raise ValueError("History takes a panel: make one from the other curves with bp.changes.")
        check_number("years", self.years, above=0)

    def __str__(self) -> str:
        return f"{self.name}, worth {self.years:g} years"

    def rows(self, panel: Panel) -> float:
        """The number of independent rows that it is worth beside `panel`."""
        if panel.data["date"].dtype.kind != "M":
            raise ValueError(f"The view {self.name!r} is worth some years of data, so the changes need dates.")
        return self.years * panel.rows_per_year * panel.effective_rows / len(panel.values)

    def values(self, panel: Panel) -> Array:
        """The history's rows at the fitted maturities; NaN at any that it lacks."""
        columns = self.columns(panel)
        return np.where(columns < 0, np.nan, self.panel.values[:, columns])

    def rows_beside(self, panel: Panel) -> Array:
        """Those rows, scaled so that their mean square is the history's second moment."""
        return self.values(panel) * np.sqrt(len(self.panel.values) / self.panel.divisor)

    def columns(self, panel: Panel) -> Array:
        """Where the fitted maturities stand in this history; -1 for one that it lacks."""
        panel.require_like(self.panel, f"The view {self.name!r}")
        found: list[int] = []
        for curve in panel.columns.curves:
            theirs = self.panel.columns.curve(curve.name if self.panel.columns.is_joint else None)
            places = pd.Index(theirs.maturities).get_indexer(curve.maturities)
            found += np.where(places < 0, -1, theirs.start + places).tolist()
        return np.array(found)

    def check_covers(self, panel: Panel) -> None:
        """A likelihood needs every column. Only a forecast's late tiers, which are not sampled, can do without."""
        if (lacking := self.columns(panel) < 0).any():
            names = format_list(np.array(panel.labels)[lacking])
            raise ValueError(f"The view {self.name!r} must have all the panel's maturities, and lacks {names}.")


type Figure = Volatility | Stress | Correlation
type View = Figure | History


def figures_among(views: Sequence[View]) -> list[Figure]:
    return [view for view in views if not isinstance(view, History)]


def check_units(constraints: Sequence[Constraint], panel: Panel) -> None:
    """Views are in basis points, and a table of changes does not say what it is in."""
    for first, second, value, _ in constraints if panel.columns.is_bare else ():
        observed = np.nanstd(panel.values[:, first])
        if first == second and not observed / _OTHER_UNITS < value < observed * _OTHER_UNITS:
            raise ValueError(
                f"A view puts the standard deviation at {panel.labels[first]} at {value:.3g} percentage points, and "
                f"the changes there have {observed:.3g}. Give the changes in percentage points: 0.25 for 25 bp."
            )


def irreconcilable(figures: Sequence[Figure], constraints: Sequence[Constraint]) -> list[Finding]:
    return [finding for finding in conflicts(figures, constraints) if finding.kind == _IRRECONCILABLE]


def check_reconcilable(figures: Sequence[Figure], constraints: Sequence[Constraint]) -> None:
    """Refuse irreconcilable views in a new fit. A fit that 0.1.0 saved may hold such views, and still opens."""
    if found := irreconcilable(figures, constraints):
        raise ValueError(found[0])


def conflicts(figures: Sequence[Figure], constraints: Sequence[Constraint]) -> list[Finding]:
    """Warn of views on one figure that are 2 standard deviations apart. Beyond 3.3 they are irreconcilable."""
    found = []
    for (one, first), (other, second) in combinations(zip(figures, constraints, strict=True), 2):
        if {first.first, first.second} != {second.first, second.second}:
            continue
        distance = abs(first.value - second.value) / np.hypot(first.sd, second.sd)
        text = (
            f"The views on {one}, {one.value:g}, and on {other}, {other.value:g}, conflict: they imply values of one "
            f"figure that are {distance:.1f} standard deviations apart."
        )
        if distance > _REFUSED_CONFLICT:
            remedy = "No fit can meet both. Drop one, or widen give_or_take."
            found.append(Finding(f"{text} {remedy}", _IRRECONCILABLE, Severity.WARNING))
        elif distance > _NOTED_CONFLICT:
            found.append(Finding(f"{text} The posterior lies between them.", "conflicting_views", Severity.WARNING))
    return found
