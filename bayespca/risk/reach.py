"""How much of a portfolio lies beyond the modelled maturities, and how to value it on a shorter curve."""

from dataclasses import replace

import numpy as np

from bayespca._utils.findings import Finding, Severity
from bayespca.curves.extrapolation import ForwardConvergence, SmithWilson
from bayespca.panel.base import Base
from bayespca.panel.columns import Curve
from bayespca.risk.legs import CashFlows, KeyRates
from bayespca.risk.portfolios import Leg, Portfolio, Sum

# A larger share than this heads the report.
_MUCH = 0.1


def share_beyond(portfolio: Portfolio, base: Base, curve: Curve, years: float) -> float:
    """The share of a curve's parallel sensitivity that lies beyond a maturity. Payments count as receipts do."""
    whole = later = 0.0
    for leg in (leg for leg in portfolio.legs if base.columns.curve(leg.curve) is curve):
        times, amounts = np.abs(leg.schedule)
        # Discounting at the nearest yield is close enough for a share.
        yields = np.interp(times, base.of(curve).whole.index, base.of(curve).whole)
        sizes = amounts * times * np.exp(-times * yields / 100) / 1e4 if isinstance(leg, CashFlows) else amounts
        whole, later = whole + sizes.sum(), later + sizes[times > years + 1e-6].sum()
    return later / whole if whole else 0.0


def beyond_the_model(portfolio: Portfolio, base: Base) -> list[Finding]:
    findings = []
    for curve in base.columns.curves:
        if (share := share_beyond(portfolio, base, curve, curve.maturities[-1])) < 0.005:
            continue
        legs = (leg for leg in portfolio.legs if base.columns.curve(leg.curve) is curve)
        is_regulatory = all(
            isinstance(leg, CashFlows) and leg.conventions.regulatory
            for leg in legs
            if leg.schedule[0].max() > curve.maturities[-1]
        )
        there = "the extrapolation sets the rates" if is_regulatory else "the curve is taken to move as that point does"
        text = (
            f"{share:.0%} of the sensitivity lies beyond the last modelled maturity, "
            f"{base.columns.labels[curve.columns[-1]]}, where {there}."
        )
        findings.append(
            Finding(
                text, "beyond_the_model", Severity.WARNING if share > _MUCH and not is_regulatory else Severity.NOTE
            )
        )
    return findings


def on_a_past_curve(portfolio: Portfolio, base: Base) -> Portfolio:
    """The same amounts at the same terms, on a curve that may end sooner than today's."""

    def shortened(leg: Leg) -> Leg:
        if isinstance(leg, KeyRates):
            return replace(leg, extrapolation=leg.extrapolation if leg.rates.reaches_beyond else "flat")
        assert isinstance(leg, CashFlows)
        method = leg.conventions.regulatory or leg.conventions.carrying.extrapolation
        end = base.of(base.columns.curve(leg.curve)).whole.index[-1]
        if isinstance(method, SmithWilson) and method.reach > end:
            method = replace(method, last_liquid=end)
        if isinstance(method, ForwardConvergence) and method.reach > end:
            method = replace(method, first_smoothing_point=min(method.first_smoothing_point, end), weights=None)
        return replace(leg, extrapolation=method, valuation_date=None)

    return Sum(tuple(shortened(leg) for leg in portfolio.legs if leg.schedule[1].any()))
