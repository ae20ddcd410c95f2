"""A portfolio's value along paths of the curve, as its cash flows fall due."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.arrays import Array
from bayespca._utils.display import Displayed, Section, format_cell, rounded
from bayespca._utils.parallel import map_on_threads
from bayespca.curves.discount import Conventions
from bayespca.panel.base import Base
from bayespca.risk.discounting import discounted
from bayespca.risk.legs import CashFlows
from bayespca.risk.portfolios import Portfolio

LEVELS = (0.005, 0.05, 0.25, 0.5, 0.75, 0.95, 0.995)


@dataclass(frozen=True, eq=False, repr=False)
class Projection(Displayed):
    """A portfolio's value at each year's end: that of the cash flows to come, plus the cash that the others became.

    Attributes
    ----------
    values
        (scenario, year), from today's in year 0.
    cash
        The part of those that is cash. It is negative where payments were borrowed.
    """

    values: xr.DataArray
    cash: xr.DataArray
    threshold: float
    notes: tuple[str, ...]

    @property
    def quantiles(self) -> pd.DataFrame:
        """The quantiles of the value, by year and level."""
        return self.values.quantile(LEVELS, "scenario").T.to_pandas()

    @property
    def chance_below(self) -> pd.Series:
        """By year, the chance that the value has been below the `threshold` today or at any year's end so far."""
        is_below = self.values.values < self.threshold - 1e-9 * np.abs(self.cash.values).max()
        return pd.Series(np.logical_or.accumulate(is_below, axis=1).mean(axis=0), self.values.indexes["year"])

    @property
    def probability(self) -> float:
        """The chance of ever being below the `threshold`."""
        return float(self.chance_below.iloc[-1])

    def sections(self) -> list[Section]:
        table = rounded(self.quantiles, float(self.values[:, -1].std()) / 100).rename(columns=lambda p: f"{100 * p:g}%")
        table[f"% ever below {format_cell(self.threshold)}"] = (100 * self.chance_below).round(1)
        return [Section("Projected value", self.notes, table)]


def check_projectable(portfolio: Portfolio, base: Base) -> list[CashFlows]:
    portfolio.on(base)
    if len(legs := [leg for leg in portfolio.legs if isinstance(leg, CashFlows)]) < len(portfolio.legs):
        raise ValueError("Key rates have no value and never fall due, so they cannot be projected. Give cash flows.")
    return legs


def project(legs: list[CashFlows], base: Base, paths: xr.DataArray, threshold: float) -> Projection:
    """See `RiskModel.project`."""
    cash, to_come = np.sum([_projected(leg, base, paths.values) for leg in legs], axis=0)
    values = xr.DataArray(cash + to_come, {"year": paths["year"]}, ("scenario", "year"))
    notes = (f"{len(paths):,} paths from {base}. {paths.attrs['reversion']} Cash earns the one-year rate.",)
    return Projection(values, values.copy(data=cash), threshold, notes)


def _projected(leg: CashFlows, base: Base, paths: Array) -> tuple[Array, Array]:
    """Cash earns the one-year rate, and what falls due within a year the forward rate to its end."""
    curve = base.columns.curve(leg.curve)
    (times, amounts), start = leg.schedule, base.of(curve)
    # Every flow comes to be due before the curve's first maturity.
    ageing = replace(leg.conventions, extrapolation=leg.extrapolation or "short_end")
    market = Conventions(leg.compounding, ageing.between.method, "flat")

    def value(year: int, terms: Array, due: Array, conventions: Conventions, spread: float = 0) -> Array:
        if not len(terms):
            return np.zeros(len(paths))
        holding = discounted(curve.maturities, start, conventions, spread, terms, due)
        return holding.value - holding.loss(paths[:, year, curve.span] - start.modelled)

    def at(year: int) -> tuple[Array, Array, Array]:
        terms = (times - year).round(9)
        later, soon = terms > 0, (terms > 0) & (terms <= 1)
        return (
            value(year, terms[later], amounts[later], ageing, leg.spread),
            value(year, terms[soon], amounts[soon], market),
            value(year, np.ones(1), np.ones(1), market),
        )

    to_come, falling_due, discounts = np.stack(map_on_threads(at, range(paths.shape[1])), axis=2)
    cash = np.full(to_come.shape, amounts[times == 0].sum())
    for year in range(paths.shape[1] - 1):
        cash[:, year + 1] = (cash[:, year] + falling_due[:, year]) / discounts[:, year]
    return cash, to_come
