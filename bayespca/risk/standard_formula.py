"""A portfolio's loss in each scenario of a regulator's rules, applied to the zero rate of each cash flow."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca._utils.spelling import option
from bayespca.curves.compounding import with_spread
from bayespca.curves.discount import Conventions
from bayespca.curves.rules import Rules
from bayespca.curves.standard import Shocked, shocked_yields
from bayespca.panel.base import Base, BaseCurve
from bayespca.panel.columns import Curve
from bayespca.risk.discounting import merged
from bayespca.risk.legs import CashFlows
from bayespca.risk.portfolios import Leg, Portfolio


def standard_losses(portfolio: Portfolio, base: Base, rules: Rules) -> Array:
    """Inflation is not shocked, so a real curve moves as the nominal one of its currency does."""
    losses: dict[Curve, Array] = defaultdict(lambda: np.zeros(len(rules.scenarios)))
    for leg in portfolio.legs:
        curve = base.columns.curve(leg.curve)
        is_cash = isinstance(leg, CashFlows) and leg.is_cash
        if (start := base.of(curve)).type.basis != "inflation" and not is_cash:
            nominal = _nominal(base, curve) if start.type.basis == "real" else curve
            losses[nominal] += _losses(leg, curve, start, None if nominal is curve else base.of(nominal), rules)
    by_currency: dict[str, Array] = defaultdict(lambda: np.zeros(len(rules.scenarios)))
    for curve, loss in losses.items():
        by_currency[base.of(curve).type.currency] += loss
    if not len(table := np.array(list(losses.values()))):
        return np.zeros(len(rules.scenarios))
    if "unknown" in by_currency and ((table > 0).any(axis=0) & (table < 0).any(axis=0)).any():
        unknown = (repr(curve.name) for curve in losses if base.of(curve).type.currency == "unknown")
        raise ValueError(
            f"Gains offset losses only within a currency, and that of {format_list(unknown)} is unknown. State "
            f"{option('currency')} when reading the curves."
        )
    return rules.across_currencies(np.reshape(list(by_currency.values()), (-1, len(rules.scenarios))))


def _nominal(base: Base, real: Curve) -> Curve:
    """The first in its currency; or the only one, if nothing says that their currencies differ."""
    currency = base.of(real).type.currency
    nominal = {
        c: base.of(c).type.currency for c in base.columns.curves if base.of(c).type.basis not in ("real", "inflation")
    }
    matching = [curve for curve, theirs in nominal.items() if theirs == currency != "unknown"]
    possible = [curve for curve, theirs in nominal.items() if "unknown" in (theirs, currency)]
    if matching or len(possible) == 1:
        return (matching or possible)[0]
    remedy = f"State each curve's {option('currency')} when reading it" if possible else "Add one"
    raise ValueError(
        "The standard formula moves a real curve as it moves the nominal one of its currency, but the model has "
        f"{len(possible) or 'no'} nominal curves that could be. {remedy}."
    )


def _losses(leg: Leg, curve: Curve, base: BaseCurve, nominal: BaseCurve | None, rules: Rules) -> Array:
    follows = None if nominal is None else (nominal.whole, nominal.type)
    if not isinstance(leg, CashFlows):
        moves = shocked_yields(base.whole, base.type, Conventions(), rules, follows) - base.whole.to_numpy()
        return leg.holding(replace(curve, maturities=base.whole.index.to_numpy()), base).loss(moves)
    times, amounts, _ = merged(*leg.schedule)
    rates = Shocked(base.whole, base.type, leg.conventions, rules, follows).rates(times)
    factors = with_spread((1 + rates) ** -times, times, leg.spread / 100, leg.conventions.compounding_of(base.type))
    values = factors @ amounts
    return values[0] - values[1:]
