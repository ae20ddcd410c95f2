"""When coupons fall due: counted back from maturity, for many bonds at once."""

import datetime as dt

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca.reading.terms import years_from

FREQUENCIES = (1, 2, 4, 12)
_DAY, _MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")


def coupon_times(maturities: Array, frequencies: Array, start: dt.date | None) -> tuple[Array, Array]:
    """The bond and the time in years of each coupon still to come, each bond's last first.

    Maturities are in years, or are dates. Dates step back by whole months, and a month's last day stays one.
    """
    if len(wrong := np.setdiff1d(frequencies, FREQUENCIES)):
        raise ValueError(f"frequency must be {format_list(FREQUENCIES)} coupons a year, not {wrong[0]:g}.")
    is_dated = maturities.dtype.kind == "M"
    if is_dated and start is None:
        raise ValueError("The maturity is a date. Set valuation_date, or give it in years.")
    years = years_from(start, maturities) if start and is_dated else maturities
    if not ((years > 0) & (years <= 200)).all():
        raise ValueError(
            f"A maturity must lie ahead, by at most 200 years, and not {years[(years <= 0) | (years > 200)][0]:g}."
        )
    counts = np.ceil(years * frequencies - 1e-9).astype(int) + is_dated
    bonds = np.repeat(np.arange(len(years)), counts)
    periods = np.arange(len(bonds)) - np.repeat(counts.cumsum() - counts, counts)
    if start is None or not is_dated:
        return bonds, (years[bonds] - periods / frequencies[bonds]).round(9)
    days, months = maturities.astype("datetime64[D]"), maturities.astype("datetime64[M]")
    into_month = np.where(days + _DAY == months + _MONTH, 30 * _DAY, days - months)
    months = months[bonds] - (12 * periods // frequencies[bonds]).astype(int) * _MONTH
    dates = np.minimum(months + into_month[bonds], (months + _MONTH) - _DAY)
    to_come = dates > np.datetime64(start)
    return bonds[to_come], years_from(start, dates[to_come])


def bond_flows(
    notionals: Array, coupons: Array, maturities: Array, frequencies: Array, start: dt.date | None
) -> dict[float, float]:
    """All that some bonds pay at each time. Coupons are in percent a year, and the next one is paid in full."""
    bonds, times = coupon_times(maturities, frequencies, start)
    is_last = np.diff(bonds, prepend=-1) > 0
    amounts = notionals[bonds] * (coupons[bonds] / 100 / frequencies[bonds] + is_last)
    distinct, which = np.unique(times[amounts != 0], return_inverse=True)
    return dict(zip(distinct.tolist(), np.bincount(which, amounts[amounts != 0]).tolist(), strict=True))
