"""Hedges, with the uncertainty that the posterior leaves in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_choice
from bayespca._utils.display import Displayed, Section
from bayespca._utils.intervals import STATISTICS, summarise, summary_with_reference
from bayespca.classical.pca import classical_pca
from bayespca.covariance.factored import Covariances
from bayespca.curves.discount import Conventions
from bayespca.forecast.forecast import Forecast
from bayespca.model.models import Classical
from bayespca.panel.base import Base
from bayespca.panel.columns import Curve, Maturities
from bayespca.posterior.estimate import ClassicalEstimate, Estimate
from bayespca.risk.instruments import Instrument
from bayespca.risk.legs import CashFlows, KeyRates
from bayespca.risk.portfolios import Portfolio, Sum

_COLUMNS = ["classical", *STATISTICS]

type Instruments = Maturities | Mapping[str, Portfolio]


@dataclass(frozen=True, eq=False, repr=False)
class Hedge(Displayed, Sum):
    """A first-order hedge, and a portfolio: `book + hedge` is the hedged book.

    It holds the median `notionals`, or for a book of key rates alone the median `ratios`.

    Attributes
    ----------
    notionals
        The zero-coupon bonds to buy, or to sell if negative: the amount that each pays at its maturity. They are NaN on
        forward rates or a curve of unknown kind, which price no bond. For named instruments: the notional of a bond
        or a swap, and how many of any other portfolio.
    ratios
        The same hedge in key rates: the change in value to add for a rise of one basis point at each maturity. For
        named instruments: what each adds for a parallel rise.
    deviation
        The standard deviation of the first-order loss, before and after the median hedge. That after is raised by
        m / (m - p), since p instruments fitted to m independent rows look too good on those rows. So is the first-order
        part of the hedged book's loss in the model's scenarios, but not under named or historical moves.
    """

    notionals: pd.DataFrame
    ratios: pd.DataFrame
    deviation: pd.DataFrame

    __eq__, __hash__, __str__ = object.__eq__, object.__hash__, Displayed.__repr__

    @property
    def title(self) -> str:
        return "Notionals to add" if self.notionals.index.name == "instrument" else "Zero-coupon notionals to buy"

    def sections(self) -> list[Section]:
        lines = ["Classical PCA takes no gaps, so its hedge is n/a."] if self.ratios["classical"].isna().any() else []
        return [
            Section(self.title, table=None if self.notionals["median"].isna().any() else self.notionals),
            Section("Sensitivities to add, for a rise of one basis point", lines, self.ratios),
            Section("Standard deviation of the loss", table=self.deviation),
        ]


class _Solution(NamedTuple):
    """How much of some instruments to hold, and the gradients of the loss before and after."""

    instruments: Sequence[Portfolio]
    amounts: pd.DataFrame
    unhedged: Array
    hedged: Array
    factor: float


def hedge(
    forecast: Forecast,
    fit: Estimate,
    portfolio: Portfolio,
    base: Base,
    instruments: Instruments | None,
    method: str,
    ci_prob: float,
) -> Hedge:
    """See `RiskModel.hedge`."""
    check_choice("method", method, ("variance", "components"))
    solver = _Solver(forecast, fit, portfolio, base, method, ci_prob)
    if named := named_instruments(instruments):
        held, notionals, ratios = _with_portfolios(solver, named)
    else:
        usual = [column for curve in portfolio.on(base).curves for column in curve.nearest(2, 5, 10)]
        held, notionals, ratios = _with_bonds(solver, usual if instruments is None else base.columns.find(instruments))
    before_and_after = np.array([held.unhedged, held.factor * held.hedged]) * forecast.slopes(base.yields)
    deviation = summarise(forecast.covariances.standard_deviations(before_and_after), ci_prob)
    errors = tuple(
        KeyRates(tuple(zip(curve.maturities, error, strict=True)), curve=curve.name)
        for curve in base.columns.curves
        if (error := (1 - held.factor) * held.hedged[curve.span] / 100).any()
    )
    amounts = zip(held.instruments, held.amounts["median"], strict=True)
    legs = tuple(leg.scaled(amount) for instrument, amount in amounts for leg in instrument.legs)
    return Hedge(legs, notionals, ratios, pd.DataFrame(deviation, ["unhedged", "hedged"], STATISTICS), errors=errors)


def named_instruments(instruments: Instruments | None) -> dict[str, Portfolio]:
    """Empty if they are maturities."""
    items = instruments.values() if isinstance(instruments, Mapping) else np.ravel(np.array(instruments, object))
    if not any(isinstance(item, Portfolio) for item in items):
        return {}
    if not isinstance(instruments, Mapping) or not all(isinstance(item, Portfolio) for item in items):
        raise ValueError("instruments must be maturities, or a dictionary of portfolios such as {'10Y swap': swap}.")
    return cast(dict[str, Portfolio], dict(instruments))


@dataclass(frozen=True)
class _Solver:
    forecast: Forecast
    fit: Estimate
    portfolio: Portfolio
    base: Base
    method: str
    ci_prob: float

    @cached_property
    def _classical(self) -> Covariances | None:
        if self.fit.panel.complete_rows is None:
            return None
        k = self.forecast.covariances.k
        pca = ClassicalEstimate(classical_pca(self.fit.panel, n_components=k), Classical(n_components=k))
        return pca.covariances("observed")

    def solve(self, instruments: Sequence[Portfolio], index: pd.Index) -> _Solution:
        k, slope = self.forecast.covariances.k, self.forecast.slopes(self.base.yields)
        if self.method == "components" and len(instruments) > k:
            raise ValueError(
                f"Each instrument cancels one component, and there are {k}. Use fewer, or method='variance'."
            )
        gradients = np.array([held.on(self.base).exposure(len(slope)) for held in (self.portfolio, *instruments)])
        if (is_idle := ~gradients[1:].any(axis=1)).any():
            raise ValueError(f"The instrument {index[is_idle][0]!r} does not depend on the curve.")
        amounts = _amounts(self.forecast.covariances, gradients * slope, self.method)
        median = np.median(amounts, axis=0)
        hedged = gradients[0] + median @ gradients[1:]
        # A perfect hedge leaves only rounding, which would be reported as risk.
        hedged[np.abs(hedged) < 1e-6 * np.abs(gradients[0]).max()] = 0
        factor = _out_of_sample_factor(self.forecast, self.fit, hedged * slope, len(instruments))
        # The amounts' errors are in proportion to what the hedge leaves, which the rows understate by this root.
        amounts = median + np.sqrt(factor) * (amounts - median)
        reference = np.nan
        if self._classical is not None:
            exposures = gradients * self.fit.panel.transform.slope(self.base.yields)
            reference = _amounts(self._classical, exposures, self.method)[0]
        table = pd.DataFrame(summary_with_reference(reference, amounts, self.ci_prob), index, _COLUMNS)
        return _Solution(instruments, table, gradients[0], hedged, factor)


def _with_bonds(solver: _Solver, columns: list[int]) -> tuple[_Solution, pd.DataFrame, pd.DataFrame]:
    """What is held, its notionals and its ratios. A book of key rates alone is hedged with key rates."""
    if len(set(columns)) < len(columns):
        raise ValueError("instruments must be one or more different maturities.")
    base, index = solver.base, solver.base.columns.index[columns]
    places = [(base.columns.curve_of(column), float(base.columns.maturities[column])) for column in columns]
    rates = solver.solve([KeyRates({years: 1}, curve=curve.name) for curve, years in places], index)
    if any(curve.type.kind == "forward" or base.of(curve).type.kind not in ("zero", "par") for curve, _ in places):
        return rates, rates.amounts * np.nan, rates.amounts
    bonds = solver.solve([_zero_coupon_bond(years, curve, solver.portfolio, base) for curve, years in places], index)
    has_cash_flows = any(isinstance(leg, CashFlows) for leg in solver.portfolio.legs)
    return bonds if has_cash_flows else rates, bonds.amounts, rates.amounts


def _with_portfolios(solver: _Solver, named: dict[str, Portfolio]) -> tuple[_Solution, pd.DataFrame, pd.DataFrame]:
    held = solver.solve(list(named.values()), pd.Index(list(named), name="instrument"))
    sizes = [one.notional if isinstance(one, Instrument) else 1 for one in named.values()]
    parallel = [-one.on(solver.base).exposure(len(held.hedged)).sum() / 100 for one in named.values()]
    return held, _times(held.amounts, sizes), _times(held.amounts, parallel)


def _times(amounts: pd.DataFrame, factors: list[float]) -> pd.DataFrame:
    table = amounts.mul(factors, axis=0)
    table[["lower", "upper"]] = np.sort(table[["lower", "upper"]], axis=1)
    return table


def _out_of_sample_factor(forecast: Forecast, fit: Estimate, hedged: Array, instruments: int) -> float:
    """A hedge looks better on the rows that it was fitted to than it will on the next. Classical PCA ignores that."""
    if isinstance(fit, ClassicalEstimate) or not hedged.any():
        return 1.0
    rows = fit.panel.effective_rows
    if fit.panel.has_gaps:
        # The draws show what the rows behind this position are worth: a log variance's variance is 2 / (m - 1).
        spread = np.log(forecast.covariances.standard_deviations(hedged[None]) ** 2).var()
        rows = min(rows, 1 + 2 / max(spread, 1e-12))
    if rows < instruments + 1:
        raise ValueError(
            f"The history behind this hedge is worth {rows:.1f} independent rows, which is too few to fit "
            f"{instruments} instruments. Use fewer, or a longer history."
        )
    return rows / (rows - instruments)


def _zero_coupon_bond(years: float, curve: Curve, portfolio: Portfolio, base: Base) -> CashFlows:
    """A market bond that reads the curve as the portfolio does, but with no spread and no regulatory curve."""
    like = (leg for leg in portfolio.legs if isinstance(leg, CashFlows) and base.columns.curve(leg.curve) is curve)
    conventions = next((leg.conventions for leg in like), Conventions())
    return CashFlows(
        {years: 1}, compounding=conventions.compounding, interpolation=conventions.between.method, curve=curve.name
    )


def _amounts(draws: Covariances, exposures: Array, method: str) -> Array:
    """The amounts (draw, instrument) to hold, from the exposures of the book and then of each instrument."""
    sizes = np.linalg.norm(exposures[1:], axis=1)
    book, instruments = exposures[0], exposures[1:] / sizes[:, None]
    if method == "components":
        loadings = draws.loadings[:, :, : len(instruments)]
        left, right = (instruments @ loadings).mT, book @ loadings
    else:
        moved = draws.times(instruments.T)
        left, right = instruments @ moved, book @ moved
    if np.median(np.linalg.cond(left[:: len(left) // 100 + 1])) > 1e13:
        raise ValueError("These instruments move together too exactly to be told apart. Use fewer, further apart.")
    return -np.linalg.solve(left, right[..., None])[..., 0] / sizes
