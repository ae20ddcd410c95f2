"""From par yields to zero rates, and back."""

import numpy as np

from bayespca._utils.arrays import Array
from bayespca.curves.compounding import PAYMENTS_PER_YEAR
from bayespca.curves.interpolation import Interpolation

# The zero rate where par yields are too steep for any positive discount factor. Later payments are then worth nothing,
# as they nearly are just short of that.
WORTHLESS = 5.0
_MAX_STEPS = 50
# A continuous coupon is paid in the middle of each quarter, which errs by under a hundredth of a basis point.
_CONTINUOUS_PERIOD = 0.25


class Bootstrap:
    """Finds the continuous zero rates, at the same maturities, on which each maturity's bond is worth par.

    Coupons are counted back from maturity, and a short first one is paid pro rata. Between maturities the zero rates
    are interpolated, and before the first they are flat. Rates are (curve, maturity), in decimals.
    """

    def __init__(self, maturities: Array, compounding: str, interpolation: str) -> None:
        maturities = maturities.round(9)
        coupons = [_coupons(maturity, compounding) for maturity in maturities]
        self.times = np.unique(np.concatenate([maturities, *(times for times, _ in coupons)]))
        self._redemptions = np.searchsorted(self.times, maturities)
        self._accruals = np.zeros((len(maturities), len(self.times)))
        for row, (times, periods) in zip(self._accruals, coupons, strict=True):
            row[np.searchsorted(self.times, times)] = periods
        self._exponents = Interpolation(interpolation, "flat").exact_weights(maturities, self.times) * self.times

    def par_yields(self, zero_rates: Array) -> Array:
        factors = np.exp(-zero_rates @ self._exponents)
        return (1 - factors[:, self._redemptions]) / (factors @ self._accruals.T)

    def zero_rates(self, par_yields: Array) -> Array:
        """Solve one maturity after another. Where the coupons so far are worth par, the rate is `WORTHLESS`."""
        kind, coupons = par_yields.dtype, np.ascontiguousarray(par_yields.T)
        exponents, accruals = self._exponents.astype(kind), self._accruals.astype(kind)
        rates, factors, first = np.empty_like(coupons), np.empty((len(self.times), len(par_yields)), kind), 0
        with np.errstate(all="ignore"):
            for j, (coupon, last) in enumerate(zip(coupons, self._redemptions, strict=True)):
                new = slice(first, last + 1)
                left = np.maximum(1 - coupon * (accruals[j, :first] @ factors[:first]), 0)
                # If nothing were paid between the last maturity and this one.
                rates[j] = np.minimum(np.log((1 + coupon * accruals[j, last]) / left) / exponents[j, last], WORTHLESS)
                known = exponents[j - 1, new, None] * rates[j - 1] if j and first < last else 0
                if accruals[j, first:last].any():
                    guess = coupon + (rates[j - 1] - coupons[j - 1] if j else 0)
                    rates[j] = _solve(coupon, left, accruals[j, new], known, exponents[j, new], guess, rates[j])
                np.exp(-known - exponents[j, new, None] * rates[j], out=factors[new])
                first = last + 1
        return rates.T


def _solve(
    coupon: Array, left: Array, accruals: Array, known: Array | int, slopes: Array, rate: Array, bound: Array
) -> Array:
    """Newton's method for the rate at which the later payments are worth what is `left` of par."""
    # Each step doubles the digits that are right. Positive coupons keep the rate above the bound.
    tolerance, lowest = np.sqrt(np.finfo(rate.dtype).eps) / 10, np.where(coupon > 0, bound, -np.inf)
    weights = np.array([accruals, accruals * slopes])
    for _ in range(_MAX_STEPS):
        factors = np.exp(-known - slopes[:, None] * rate)
        value, fall = coupon * (weights @ factors)
        step = (value + factors[-1] - left) / (fall + slopes[-1] * factors[-1])
        rate, before = np.fmin(np.fmax(rate + step, lowest), WORTHLESS), rate
        if not (np.abs(rate - before) > tolerance).any():
            break
    return rate


def _coupons(maturity: float, compounding: str) -> tuple[Array, Array]:
    """Their times, and the years for which each accrues."""
    payments = PAYMENTS_PER_YEAR[compounding]
    period = _CONTINUOUS_PERIOD if payments is None else 1 / payments
    ends = maturity - period * np.arange(np.ceil(maturity / period - 1e-9))
    periods = np.minimum(ends, period)
    if payments is None:
        return (ends - periods / 2).round(9), periods
    return ends.round(9), periods
