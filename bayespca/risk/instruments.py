"""Bonds and swaps, which only make cash flows on one curve."""

import datetime as dt
import os
from typing import Any

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_integer, check_number
from bayespca._utils.options import check_known, names_of
from bayespca.curves.coupons import bond_flows, coupon_times
from bayespca.reading.listings import read_listing
from bayespca.reading.refusals import naming
from bayespca.reading.small_tables import Reading
from bayespca.reading.terms import as_date
from bayespca.risk.legs import CashFlows, cash_flow_options
from bayespca.risk.portfolios import Leg, Portfolio

type Maturity = float | dt.date | str


class Instrument(Portfolio):
    """Cash flows that are dealt in by their `notional`."""

    def __init__(self, notional: float, flows: dict[float, float], source: str, options: dict[str, Any]) -> None:
        self.notional, self.flows = notional, _cash_flows(flows, {"source": source} | options)

    @property
    def legs(self) -> tuple[Leg, ...]:
        return (self.flows,)

    def __repr__(self) -> str:
        return str(self.flows.source).rstrip(".")


class Bond(Instrument):
    """A fixed-coupon bond, as a portfolio. Its value includes accrued interest.

    Coupons are counted back from maturity, and the next is paid in full. Before the curve's first maturity its rate is
    held flat.

    Parameters
    ----------
    notional : float
        The amount repaid, before any index ratio: negative for a bond that is owed.
    coupon : float
        In percent a year.
    maturity : float, str or datetime.date
        In years, or a date if there is a `valuation_date`.
    frequency : int, default 2
        Coupons a year.
    index_ratio : float, optional
        For an index-linked bond: today's index over that at issue. Its `curve` must be a real one.
    **options
        Any of `CashFlows`, such as `curve`, `spread` and `valuation_date`.

    Examples
    --------
    >>> import bayespca as bp
    >>> bp.Bond(notional=100, coupon=4.0, maturity=1).flows.amounts
    ((0.5, 2.0), (1.0, 102.0))
    """

    def __init__(
        self,
        notional: float,
        coupon: float,
        maturity: Maturity,
        frequency: int = 2,
        *,
        index_ratio: float | None = None,
        **options: Any,
    ) -> None:
        notional, coupon = check_number("notional", notional), check_number("coupon, in percent,", coupon, -50, 50)
        ratio = 1 if index_ratio is None else check_number("index_ratio", index_ratio, above=0, below=100)
        flows = bond_flows(np.array([notional * ratio]), np.array([coupon]), *_terms(maturity, frequency, options))
        linked = "" if index_ratio is None else f", with an index ratio of {ratio:g}"
        source = f"a {coupon:g}% bond of {notional:,.12g} to {_in_words(maturity)}{linked}."
        super().__init__(notional, flows, source, {"index_linked": index_ratio is not None} | options)


class Swap(Instrument):
    """An interest rate swap, as a portfolio. Its floating leg is worth par, as it is on the day of a fixing.

    Fixed payments are counted back from maturity, and a short first period is paid pro rata.

    Parameters
    ----------
    notional : float
        Positive to receive the fixed rate, negative to pay it.
    fixed_rate : float
        In percent a year.
    maturity : float, str or datetime.date
        In years, or a date if there is a `valuation_date`.
    frequency : int, default 1
        Fixed payments a year.
    **options
        Any of `CashFlows`, such as `curve` and `valuation_date`.

    Examples
    --------
    >>> import bayespca as bp
    >>> bp.Swap(notional=100, fixed_rate=4.0, maturity=2).flows.amounts
    ((0.0, -100.0), (1.0, 4.0), (2.0, 104.0))
    """

    def __init__(
        self, notional: float, fixed_rate: float, maturity: Maturity, frequency: int = 1, **options: Any
    ) -> None:
        notional, rate = (
            check_number("notional", notional),
            check_number("fixed_rate, in percent,", fixed_rate, -50, 50),
        )
        times = np.sort(coupon_times(*_terms(maturity, frequency, options))[1])
        amounts = notional * rate / 100 * np.array([min(times[0], 1 / frequency), *[1 / frequency] * (len(times) - 1)])
        amounts[-1] += notional
        flows = {0.0: -notional} | dict(zip(times.tolist(), amounts.tolist(), strict=True))
        side = "receives" if notional > 0 else "pays"
        source = f"a swap of {abs(notional):,.12g} that {side} {rate:g}% to {_in_words(maturity)}."
        super().__init__(notional, flows, source, options)


def read_bonds(
    path: str | os.PathLike[str], *, frequency: int | None = None, units: str | None = None, **options: Any
) -> CashFlows:
    """Read a listing of bonds as one portfolio, each with the cash flows of a `Bond`.

    Parameters
    ----------
    path : str or pathlib.Path
        A CSV file or a workbook, with columns for the coupon, the maturity and the nominal. It may also have the
        frequency, the units held and the index ratio.
    frequency : int, optional
        Coupons a year, where the file does not say. By default 2.
    units : {"percent", "decimal", "basis_points"}, optional
        Of the coupons. By default percent, unless none reaches 0.25.
    **options
        Any of `CashFlows.from_file` but `amounts`. Dates need `valuation_date`.

    Returns
    -------
    CashFlows
        All that the bonds pay at each time.

    Examples
    --------
    >>> import pathlib
    >>> import bayespca as bp
    >>> _ = pathlib.Path("gilts.csv").write_text("name,coupon,maturity,nominal\\n4% 2027,4,2027-12-31,100")
    >>> bp.read_bonds("gilts.csv", valuation_date="2026-12-31").amounts
    ((0.5, 2.0), (1.0, 102.0))
    """
    check_known(options, cash_flow_options() | names_of(Reading) | {"frequency", "units"})
    reading = {name: options.pop(name) for name in names_of(Reading) & set(options)}
    start = _start(options)
    listing = read_listing(path, start, frequency, units, **reading)
    with naming(str(path)):
        flows = bond_flows(listing.notionals, listing.coupons, listing.maturities, listing.frequencies, start)
    return _cash_flows(flows, {"source": listing.source, "index_linked": listing.is_index_linked} | options)


def _cash_flows(flows: dict[float, float], options: dict[str, Any]) -> CashFlows:
    check_known(options, cash_flow_options())
    # The next coupon is often due before a curve's first maturity.
    options = options | {"extrapolation": options.get("extrapolation") or "short_end"}
    return CashFlows(flows, **options)


def _start(options: dict[str, Any]) -> dt.date | None:
    return None if options.get("valuation_date") is None else as_date(options["valuation_date"])


def _terms(maturity: Maturity, frequency: int, options: dict[str, Any]) -> tuple[Array, Array, dt.date | None]:
    """The terms in the form that `coupon_times` takes."""
    if isinstance(maturity, str | dt.date):
        maturities = np.array([as_date(maturity, "maturity")], "datetime64[D]")
    else:
        maturities = np.array([check_number("maturity, in years,", maturity)])
    return maturities, np.array([check_integer("frequency", frequency)]), _start(options)


def _in_words(maturity: Maturity) -> str:
    return str(as_date(maturity)) if isinstance(maturity, str | dt.date) else f"{maturity:g} years"
