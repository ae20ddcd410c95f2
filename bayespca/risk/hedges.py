"""Hedges, with the uncertainty that the posterior leaves in them."""

from dataclasses import dataclass
from typing import NamedTuple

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
from bayespca.panel.columns import Curve
from bayespca.posterior.estimate import ClassicalEstimate, Estimate
from bayespca.risk.portfolios import CashFlows, KeyRates, Leg, Portfolio, Sum

_COLUMNS = ["classical", *STATISTICS]


@dataclass(frozen=True, eq=False, repr=False)
class Hedge(Displayed, Sum):
    """A first-order hedge, and a portfolio: `book + hedge` is the hedged book.

    It holds the median `notionals`, or for a book of key rates alone the median `ratios`.

    Attributes
    ----------
    notionals
        The zero-coupon bonds to buy, or to sell if negative: the amount that each pays at its maturity. They are NaN on
        forward rates or a curve of unknown kind, which price no bond.
    ratios
        The same hedge in key rates: the change in value to add for a rise of one basis point at each maturity.
    deviation
        The standard deviation of the first-order loss, before and after the median hedge. That after is raised by
        m / (m - p), since p instruments fitted to m independent rows look too good on those rows. So is the first-order
        part of the hedged book's loss in the model's scenarios, but not under named or historical moves.
    """

    notionals: pd.DataFrame
    ratios: pd.DataFrame
    deviation: pd.DataFrame

    __eq__, __hash__, __str__ = object.__eq__, object.__hash__, Displayed.__repr__

    def sections(self) -> list[Section]:
        return [
            Section(
                "Zero-coupon notionals to buy", table=None if self.notionals["median"].isna().any() else self.notionals
            ),
            Section("Sensitivities to add, for a rise of one basis point", table=self.ratios),
            Section("Standard deviation of the loss", table=self.deviation),
        ]


class _Solution(NamedTuple):
    """How much of some instruments to hold, and the gradients of the loss before and after."""

    instruments: list[Leg]
    amounts: pd.DataFrame
    unhedged: Array
    hedged: Array
    factor: float


def hedge(
    forecast: Forecast, fit: Estimate, portfolio: Portfolio, base: Base, columns: list[int], method: str, ci_prob: float
) -> Hedge:
    """See `RiskModel.hedge`."""
    check_choice("method", method, ("variance", "components"))
    k, index = forecast.covariances.k, base.columns.index[columns]
    if not columns or len(set(columns)) < len(columns):
        raise ValueError("instruments must be one or more different maturities.")
    if method == "components" and len(columns) > k:
        raise ValueError(f"Each instrument cancels one component, and there are {k}. Use fewer, or method='variance'.")
    slope = forecast.slopes(base.yields)
    classical = None
    if fit.panel.complete_rows is not None:
        pca = ClassicalEstimate(classical_pca(fit.panel, n_components=k), Classical(n_components=k))
        classical = pca.covariances("observed"), fit.panel.transform.slope(base.yields)

    def solved(instruments: list[Leg]) -> _Solution:
        gradients = np.array([held.on(base).exposure(len(slope)) for held in (portfolio, *instruments)])
        amounts = _amounts(forecast.covariances, gradients * slope, method)
        median = np.median(amounts, axis=0)
        hedged = gradients[0] + median @ gradients[1:]
        # A perfect hedge leaves only rounding, which would be reported as risk.
        hedged[np.abs(hedged) < 1e-6 * np.abs(gradients[0]).max()] = 0
        factor = _out_of_sample_factor(forecast, fit, hedged * slope, len(instruments))
        # The amounts' errors are in proportion to what the hedge leaves, which the rows understate by this root.
        amounts = median + np.sqrt(factor) * (amounts - median)
        reference = np.nan if classical is None else _amounts(classical[0], gradients * classical[1], method)[0]
        table = pd.DataFrame(summary_with_reference(reference, amounts, ci_prob), index, _COLUMNS)
        return _Solution(instruments, table, gradients[0], hedged, factor)

    places = [(base.columns.curve_of(column), float(base.columns.maturities[column])) for column in columns]
    held = solved([KeyRates({years: 1}, curve=curve.name) for curve, years in places])
    ratios, notionals = held.amounts, held.amounts * np.nan
    if all(curve.type.kind != "forward" and base.of(curve).type.kind in ("zero", "par") for curve, _ in places):
        bonds = solved([_zero_coupon_bond(years, curve, portfolio, base) for curve, years in places])
        notionals = bonds.amounts
        if any(isinstance(leg, CashFlows) for leg in portfolio.legs):
            held = bonds

    before_and_after = np.array([held.unhedged, held.factor * held.hedged]) * slope
    deviation = summarise(forecast.covariances.standard_deviations(before_and_after), ci_prob)
    errors = tuple(
        KeyRates(tuple(zip(curve.maturities, error, strict=True)), curve=curve.name)
        for curve in base.columns.curves
        if (error := (1 - held.factor) * held.hedged[curve.span] / 100).any()
    )
    legs = tuple(leg.scaled(amount) for leg, amount in zip(held.instruments, held.amounts["median"], strict=True))
    return Hedge(legs, notionals, ratios, pd.DataFrame(deviation, ["unhedged", "hedged"], STATISTICS), errors=errors)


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
    """It reads the curve as the portfolio does, but is a market's bond: it has no spread and no regulatory curve."""
    like = (leg for leg in portfolio.legs if isinstance(leg, CashFlows) and base.columns.curve(leg.curve) is curve)
    conventions = next((leg.conventions for leg in like), Conventions())
    return CashFlows(
        {years: 1}, compounding=conventions.compounding, interpolation=conventions.between.method, curve=curve.name
    )


def _amounts(draws: Covariances, exposures: Array, method: str) -> Array:
    """(draw, instrument), from the exposures of the book and then of each instrument."""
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
