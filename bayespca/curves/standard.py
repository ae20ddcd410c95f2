"""A regulator's shocks on a curve."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_choice, warn
from bayespca.curves.bootstrap import Bootstrap
from bayespca.curves.compounding import from_continuous, to_continuous
from bayespca.curves.discount import Conventions, DiscountCurve
from bayespca.curves.extrapolation import ForwardConvergence, SmithWilson
from bayespca.curves.rules import RULES, Rules
from bayespca.curves.types import CurveType
from bayespca.reading.frames import one_curve

# No market quotes beyond the first, and the second is the euro's first smoothing point.
_LONGEST_MARKET_RATE, _USUALLY_LIQUID = 60, 20
_LIQUID_POINTS = (10, 15, 20, 25, 30, 40, 50)
_BASIS_POINT = 1e-4

type Nominal = tuple[pd.Series, CurveType] | None


def _annual_rates(base: pd.Series, curve: CurveType, conventions: Conventions, times: Array) -> Array:
    return DiscountCurve(base, curve, conventions, times).zero_rates("annual")


def _annual_base(rates: Array, times: Array) -> tuple[pd.Series, CurveType]:
    return pd.Series(100 * rates, times), CurveType("zero", compounding="annual")


def published_extrapolation(base: pd.Series, curve: CurveType, conventions: Conventions) -> SmithWilson | None:
    """Find a regulator's extrapolation: the first that reproduces the curve's long end within a basis point."""
    if base.index[-1] <= _LONGEST_MARKET_RATE or np.ptp(base) < 100 * _BASIS_POINT:
        return None
    times = base.index.to_numpy()
    rates = _annual_rates(base, curve, replace(conventions, extrapolation=None), times)
    logs, late = times * np.log1p(rates), np.searchsorted(times, 2 / 3 * times[-1], side="right") - 1
    # Ultimate forward rates are set in steps of 5 bp.
    ufr = round(2_000 * np.expm1((logs[-1] - logs[late]) / (times[-1] - times[late]))) / 20
    for point in _LIQUID_POINTS:
        try:
            method = SmithWilson(ufr, point)
            found = _annual_rates(*_annual_base(rates, times), Conventions(extrapolation=method), times)
        except ValueError:
            continue
        if np.abs(found - rates).max() < _BASIS_POINT:
            return method
    return None


@dataclass(frozen=True, eq=False)
class Shocked:
    """A base curve under some rules. A real curve moves by as much as the `nominal` one does."""

    base: pd.Series
    type: CurveType
    conventions: Conventions
    rules: Rules
    nominal: Nominal = None

    def rates(self, times: Array, must_find_liquid_part: bool = True) -> Array:
        """Annual zero rates at ascending times: today's, and then each scenario's."""
        method = self._convergence(times[-1], must_find_liquid_part) if self.rules.ufr_shifts else None
        conventions = replace(self.conventions, extrapolation=method or self.conventions.extrapolation)
        today = _annual_rates(self.base, self.type, conventions, times)
        shocked = self._shocked(today, times)
        if method and (beyond := times > method.first_smoothing_point).any():
            shocked[:, beyond] = self._extrapolated(method, conventions, times[beyond])
        return np.vstack([today, shocked if self.nominal else np.maximum(shocked, self.rules.floor(today, times))])

    def _shocked(self, rates: Array, times: Array) -> Array:
        if self.nominal is None:
            return self.rules.shocked(rates, times, self.type.currency)
        theirs = _annual_rates(*self.nominal, Conventions(extrapolation="flat"), times)
        shocked = self.rules.shocked(theirs, times, self.nominal[1].currency)
        return rates + np.maximum(shocked, self.rules.floor(theirs, times)) - theirs

    def _convergence(self, longest: float, must_find: bool) -> ForwardConvergence | None:
        """The extrapolation that the rules use. None if the curve is a market's, and so is liquid throughout."""
        method = self.conventions.regulatory or published_extrapolation(self.base, self.type, self.conventions)
        if isinstance(method, SmithWilson):
            return ForwardConvergence(method.ufr, method.last_liquid)
        if isinstance(method, ForwardConvergence):
            return method
        if must_find and self.base.index[-1] > _LONGEST_MARKET_RATE and longest > _USUALLY_LIQUID:
            raise ValueError(
                f"Under {self.rules.title} only the curve's liquid part is shocked, and nothing says where that "
                "ends. Give the cash flows extrapolation=bp.ForwardConvergence(ufr, first_smoothing_point)."
            )
        return None

    def _extrapolated(self, method: ForwardConvergence, conventions: Conventions, times: Array) -> Array:
        """Extrapolate from the shocked market rates at the liquid points."""
        weights = method.liquid_points(self.base.index.to_numpy())
        points = np.array(sorted({*weights, method.first_smoothing_point} - {0.0}))
        market = replace(conventions, interpolation=conventions.between.method, extrapolation="flat")
        found = []
        shocked = self._shocked(_annual_rates(self.base, self.type, market, points), points)
        for rates, shift in zip(shocked, self.rules.ufr_shifts or (), strict=True):
            shifted = replace(
                method, ufr=method.ufr + shift, weights={years: weights.get(years, 0) for years in points}
            )
            found.append(_annual_rates(*_annual_base(rates, points), Conventions(extrapolation=shifted), times))
        return np.array(found)


def shocked_yields(
    base: pd.Series, curve: CurveType, conventions: Conventions, rules: Rules, nominal: Nominal = None
) -> Array:
    """Shocked yields (scenario, maturity) in percent, of the base's kind and at its maturities."""
    maturities, compounding = base.index.to_numpy(), conventions.compounding_of(curve)
    today, *shocked = Shocked(base, curve, conventions, rules, nominal).rates(maturities, must_find_liquid_part=False)
    # The rules may extrapolate even today's curve in their own way.
    rates = to_continuous(_annual_rates(base, curve, conventions, maturities) + (shocked - today), "annual")
    if curve.kind == "par":
        return 100 * Bootstrap(maturities, compounding, conventions.between.method).par_yields(rates)
    return 100 * from_continuous(rates, compounding)


def standard_shocks(
    base: pd.Series, rules: str = "solvency_ii", *, currency: str | None = None, floor: str | None = None
) -> pd.DataFrame:
    """Work out a regulator's shocks on a curve: Solvency II's two, or Basel's six.

    Parameters
    ----------
    base : pandas.Series
        Yields in percent by maturity in years. They are zero rates, compounded annually for Solvency II and
        continuously for Basel, unless `attrs` say otherwise, as those of a row of `read_curves` do.
    rules : {"solvency_ii", "solvency_ii_2027", "solvency_uk", "basel_2016", "basel_2026"}, default "solvency_ii"
        The EU's until 29 January 2027 or from the 30th, the UK's, or Basel's. Only the first were read in the original.
        Under the second, a regulator's Smith-Wilson curve has its liquid part shocked, and is extrapolated again.
    currency : str, optional
        Such as "GBP", which sets the sizes of Basel's shocks. By default the base's own.
    floor : {"eu"}, optional
        For Basel's shocks: the EU's floor, from -1.5% at once to zero at 50 years.

    Returns
    -------
    pandas.DataFrame
        Each named move by maturity, in basis points of the base's own kind of yield.

    Examples
    --------
    >>> import pandas as pd
    >>> import bayespca as bp
    >>> bp.standard_shocks(pd.Series({1: 4.0, 10: 4.0})).round().values.tolist()
    [[280.0, 168.0], [-300.0, -124.0]]
    """
    check_choice("rules", rules, RULES)
    yields, curve = one_curve(base, "base"), CurveType.of(base)
    chosen, curve = RULES[rules].with_floor(floor), replace(curve, currency=currency or curve.currency)
    if yields.abs().max() < 0.1 and yields.any():
        warn(f"The base curve peaks at {yields.abs().max():.3g}. Is it in percent?")
    conventions = Conventions(chosen.compounding if curve.compounding == "unknown" and curve.kind != "par" else None)
    moves = 100 * (shocked_yields(yields, curve, conventions, chosen) - yields.to_numpy())
    table = pd.DataFrame(moves, pd.Index(chosen.scenarios, name="move"), yields.index)
    table.attrs = {"kind": curve.kind}
    return table
