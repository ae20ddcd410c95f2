"""Cash flows on a base curve. The base is used whole, and a move is carried beyond the maturities that have one."""

import numpy as np

from bayespca._utils.arrays import Array
from bayespca.curves.compounding import PAYMENTS_PER_YEAR
from bayespca.curves.discount import Conventions, DiscountCurve
from bayespca.panel.base import BaseCurve
from bayespca.risk.books import Discounted, Repriced


def merged(times: Array, amounts: Array) -> tuple[Array, Array, float]:
    """Ascending times above zero with all that is due at each, and what is due at once."""
    later, which = np.unique(times[times > 0], return_inverse=True)
    return later, np.bincount(which, amounts[times > 0]), float(amounts[times == 0].sum())


def discounted(
    moved: Array, base: BaseCurve, conventions: Conventions, spread: float, times: Array, amounts: Array
) -> Discounted | Repriced:
    """`moved` has the maturities that moves are given at. `spread` is in percent."""
    later, due, cash = merged(times, amounts)
    curve = DiscountCurve(base.whole, base.type, conventions, later)
    if not conventions.is_plain(base.type):
        return Repriced(curve, conventions.carrying.weights(moved, curve.maturities), due, spread / 100, cash)
    rates, payments = curve.zero_rates(curve.compounding) + spread / 100, PAYMENTS_PER_YEAR[curve.compounding]
    weights = conventions.carrying.weights(moved, later) / 100
    if payments is None:
        return Discounted(due * np.exp(-later * rates), -weights * later, None, cash)
    return Discounted(
        due * (1 + rates / payments) ** (-payments * later), weights / (payments + rates), -payments * later, cash
    )
