"""The two kinds of portfolio on one curve: cash flows and key rates."""

import copy
import datetime as dt
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_number, format_list
from bayespca._utils.findings import Finding, Severity
from bayespca._utils.options import check_known, names_of
from bayespca._utils.spelling import option
from bayespca.curves.discount import Conventions, check_discounts
from bayespca.curves.extrapolation import Extrapolation, Regulatory
from bayespca.curves.interpolation import Interpolation
from bayespca.panel.base import BaseCurve
from bayespca.panel.columns import Curve
from bayespca.panel.horizon import MONTH_SLACK_DAYS
from bayespca.reading.schedules import MAX_CASH_FLOWS, read_schedule
from bayespca.reading.small_tables import Reading
from bayespca.reading.terms import as_date, years_from
from bayespca.risk.books import Discounted, Holding, Linear
from bayespca.risk.discounting import discounted
from bayespca.risk.portfolios import Leg, Portfolio

_MAX_SPREAD, _MAX_YEARS = 25, 1_000
_MAX_DAYS_FROM_BASE = 31

type Schedule = Mapping[Any, float] | pd.Series | tuple[tuple[float, float], ...]


def _pairs(name: str, schedule: Any, valuation_date: dt.date | str | None = None) -> tuple[tuple[float, float], ...]:
    if hasattr(schedule, "__len__") and len(schedule) > MAX_CASH_FLOWS:
        raise ValueError(f"{len(schedule):,} {name} are past the limit of {MAX_CASH_FLOWS:,}. Add up those of a day.")
    malformed = f"The {name} must be a Series or dictionary from years to amounts, all numbers."
    try:
        items = [
            (when, float(amount))
            for when, amount in (schedule.items() if isinstance(schedule, Mapping | pd.Series) else schedule)
        ]
    except (TypeError, ValueError):
        raise ValueError(malformed) from None
    times = [when for when, _ in items]
    if items and all(map(_is_date, times)):
        if valuation_date is None:
            raise ValueError(f"The {name} have dates. Set valuation_date, or give times in years.")
        days = [when.end_time if isinstance(when, pd.Period) else pd.Timestamp(when) for when in times]
        times = years_from(valuation_date, [day.date() for day in days]).tolist()
    try:
        pairs = tuple((float(years), amount) for years, (_, amount) in zip(times, items, strict=True))
    except (TypeError, ValueError):
        raise ValueError(malformed) from None
    if bad := [years for years, amount in pairs if not (0 <= years < np.inf and np.isfinite(amount))]:
        raise ValueError(f"The {name} at {format_list(bad)} years are missing, infinite or in the past.")
    if far := [years for years, _ in pairs if years >= _MAX_YEARS]:
        raise ValueError(
            f"The {name} lie {format_list(far)} years ahead. For calendar years, give dates and a valuation_date."
        )
    if not any(amount for _, amount in pairs):
        raise ValueError(f"There are no {name} that depend on the curve.")
    return pairs


def _is_date(when: object) -> bool:
    is_written = isinstance(when, str) and bool(re.fullmatch(r"\d{4}-\d\d-\d\d", when))
    return is_written or (isinstance(when, dt.date | np.datetime64 | pd.Period) and not pd.isna(when))


def _scaled[Kind: "Leg"](leg: Kind, schedule: str, factor: float) -> Kind:
    """A copy. Empty portfolios are refused, but multiplying by zero is allowed."""
    scaled = copy.copy(leg)
    object.__setattr__(scaled, schedule, tuple((years, factor * amount) for years, amount in getattr(leg, schedule)))
    if leg.source and factor != 1:
        object.__setattr__(scaled, "source", f"{leg.source.rstrip('.')}, times {factor:.6g}.")
    return scaled


@dataclass(frozen=True)
class CashFlows(Leg):
    """Cash flows, discounted on a curve as its kind and compounding require.

    Par yields are bootstrapped in every scenario. The base curve is used whole, and beyond the modelled maturities it
    moves as the last of them does. Portfolios add with `+` and scale with `*`.

    Parameters
    ----------
    amounts : dict or pandas.Series
        Amounts by time in years, or by date: positive if received, negative if paid. That at time 0 is cash.
    compounding : {"continuous", "annual", "semiannual"}, optional
        Of the curve's yields. By default the curve's own; where that is unknown, continuous, or for par yields
        semiannual.
    interpolation : {"linear", "flat_forward"}, optional
        Linear in the zero rate, or in time times rate. By default linear, but flat forwards under `ForwardConvergence`.
    extrapolation : {"flat", "flat_forward", "short_end"}, SmithWilson or ForwardConvergence, optional
        Beyond the base curve, hold the last rate or the last forward rate; or extrapolate each scenario as regulation
        does. By default such cash flows are refused. "short_end" only holds the first rate before the curve begins.
    spread : float, default 0
        In percent. It is added to each zero rate, in the curve's compounding, after any bootstrap and extrapolation.
    curve : str, optional
        The curve that discounts them, in a model of several.
    valuation_date : str or datetime.date, optional
        The date from which dated amounts are counted.
    index_linked : bool, default False
        Whether the amounts are in today's money and grow with inflation, so that a nominal curve must refuse them.
    source : str, optional
        Where they came from, for results to state. `from_file` says which columns it used.

    Examples
    --------
    >>> import bayespca as bp
    >>> liability = bp.CashFlows({5: -100, 30: -20}, extrapolation="flat", spread=0.9)
    >>> book = liability + 2 * bp.CashFlows({"2030-06-30": 50}, valuation_date="2026-12-31")
    """

    amounts: Schedule
    _: KW_ONLY
    compounding: str | None = None
    interpolation: str | None = None
    extrapolation: Extrapolation = None
    spread: float = 0
    curve: str | None = None
    valuation_date: dt.date | str | None = None
    index_linked: bool = False
    source: str | None = field(default=None, compare=False, repr=False)
    conventions: Conventions = field(init=False, repr=False)

    nouns = ("cash flow", "cash flows")

    def __post_init__(self) -> None:
        check_number("spread, in percent,", self.spread, above=-_MAX_SPREAD, below=_MAX_SPREAD)
        object.__setattr__(self, "conventions", Conventions(self.compounding, self.interpolation, self.extrapolation))
        if self.valuation_date is not None:
            object.__setattr__(self, "valuation_date", as_date(self.valuation_date))
        object.__setattr__(self, "amounts", _pairs("cash flows", self.amounts, self.valuation_date))

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        amounts: str | Sequence[str] | None = None,
        times: str | None = None,
        time_unit: str | None = None,
        ignore: str | Sequence[str] = (),
        decimal: str | None = None,
        dayfirst: bool | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        **options: Any,
    ) -> "CashFlows":
        """Read cash flows from a CSV file or a workbook.

        A column or a row that could change their meaning is refused, and the message names the option that settles it.

        Parameters
        ----------
        path : str or pathlib.Path
            It has a column of terms, dates or calendar years, and one or more of amounts.
        amounts : str or list of str, optional
            The column of amounts, or those to add up, where there are several.
        times : str, optional
            The column of times, where its heading does not show it or there are several.
        time_unit : {"years", "quarters", "months", "weeks", "business_days", "days"}, optional
            Of times that are bare numbers. A year has 252 business days, or 365 days.
        ignore : list of str, optional
            Columns that make no difference.
        decimal : {".", ","}, optional
            The decimal mark, where "1,200" could be read either way.
        dayfirst : bool, optional
            Whether 07/12/2027 is in December, where no date settles it.
        sheet : str, optional
            Of a workbook with several.
        encoding : str, optional
            Of a text file that is not UTF-8.
        **options
            Any others of `CashFlows`. Dates and calendar years need `valuation_date`.

        Returns
        -------
        CashFlows
            With times in years.

        Examples
        --------
        >>> import pathlib
        >>> import bayespca as bp
        >>> _ = pathlib.Path("flows.csv").write_text("date,claims,costs\\n2027-06-30,-90,-10")
        >>> bp.CashFlows.from_file("flows.csv", amounts=["claims", "costs"], valuation_date="2026-12-31").amounts
        ((0.5, -100.0),)
        """
        check_known(options, cash_flow_options() | names_of(Reading))
        pairs: Any = read_schedule(
            path,
            amounts=amounts,
            valuation_date=options.get("valuation_date"),
            times=times,
            time_unit=time_unit,
            ignore=ignore,
            decimal=decimal,
            dayfirst=dayfirst,
            sheet=sheet,
            encoding=encoding,
        )
        return cls(pairs, **{"source": pairs.source} | options)

    @property
    def schedule(self) -> Array:
        return np.array(self.amounts).T

    def describe(self, base: BaseCurve) -> list[str]:
        if self.is_cash:
            return []
        spread = f", plus a spread of {self.spread:g}%" if self.spread else ""
        start = f", timed from {self.valuation_date}" if self.valuation_date else ""
        lines = [f"Cash flows{self._where}{start}: {self.conventions.describe(base.type)}{spread}."]
        if self._days_from(base) > MONTH_SLACK_DAYS:
            text = (
                f"The cash flows' valuation date is {self.valuation_date}, but the base curve is of "
                f"{base.date:%Y-%m-%d}. Check the valuation date, and the end of the window or the base's date."
            )
            lines.append(Finding(text, "valuation_date", Severity.WARNING))
        return lines

    @property
    def is_cash(self) -> bool:
        return not self.schedule[0].any()

    def _days_from(self, base: BaseCurve) -> int:
        return abs(pd.Timestamp(self.valuation_date) - base.date).days if self.valuation_date and base.date else 0

    def scaled(self, factor: float) -> "CashFlows":
        return _scaled(self, "amounts", factor)

    def holding(self, curve: Curve, base: BaseCurve) -> Holding:
        if self.is_cash:
            return Discounted(np.zeros(1), np.zeros((len(curve.maturities), 1)), None, self.schedule[1].sum())
        check_discounts(curve.type)
        if self.index_linked and base.type.basis in ("nominal", "inflation"):
            raise ValueError(
                f"Index-linked cash flows need a real curve, and this is {base.type}. Name one with curve."
            )
        if base.type.kind == "unknown":
            remedy = f"State {option('kind')} when reading the curves, or set their attrs['kind']."
            if curve.type.kind == "par":
                remedy = "Say what the base is, as in base.attrs = {'kind': 'zero', 'compounding': 'annual'}."
            raise ValueError(
                f"The curve's kind is unknown, and zero rates and par yields discount cash flows differently. {remedy}"
            )
        if base.is_default and self._days_from(base) > _MAX_DAYS_FROM_BASE:
            raise ValueError(
                f"The cash flows' valuation date is {self.valuation_date}, but the curves end on {base.date:%Y-%m-%d}. "
                "Use the curves of that date, or choose the curve to value them on with base (base_date under [risk])."
            )
        return discounted(curve.maturities, base, self.conventions, self.spread, *self.schedule)


@dataclass(frozen=True)
class KeyRates(Leg):
    """A linear position, given by its key-rate sensitivities.

    Parameters
    ----------
    sensitivities : dict or pandas.Series
        The change in value for a rise of one basis point, by maturity in years: negative for a bond that is held.
    interpolation : {"linear", "flat_forward"}, default "linear"
        As for `CashFlows`.
    extrapolation : {"flat", "flat_forward"}, optional
        As for `CashFlows`.
    curve : str, optional
        The curve that they are measured on, in a model of several.
    source : str, optional
        Where they came from, for results to state.

    Examples
    --------
    >>> import bayespca as bp
    >>> butterfly = bp.KeyRates({2: 1_000, 5: -2_000, 10: 1_000})
    """

    sensitivities: Schedule
    _: KW_ONLY
    interpolation: str = "linear"
    extrapolation: str | None = None
    curve: str | None = None
    source: str | None = field(default=None, compare=False, repr=False)
    rates: Interpolation = field(init=False, repr=False)

    nouns = ("key-rate sensitivity", "key-rate sensitivities")

    def __post_init__(self) -> None:
        if isinstance(self.extrapolation, Regulatory):
            raise ValueError("Key rates have no curve to extrapolate. Use CashFlows, or extrapolation='flat'.")
        object.__setattr__(self, "rates", Interpolation(self.interpolation, self.extrapolation))
        object.__setattr__(self, "sensitivities", _pairs("key-rate sensitivities", self.sensitivities))

    @property
    def schedule(self) -> Array:
        return np.array(self.sensitivities).T

    def describe(self, base: BaseCurve) -> list[str]:
        return [f"Key rates{self._where}: {self.rates}."]

    def scaled(self, factor: float) -> "KeyRates":
        return _scaled(self, "sensitivities", factor)

    def holding(self, curve: Curve, base: BaseCurve) -> Holding:
        times, sensitivities = self.schedule
        if not times.all():
            raise ValueError("A key rate needs a maturity above zero.")
        return Linear(-100 * self.rates.weights(curve.maturities, times) @ sensitivities)


def cash_flow_options() -> set[str]:
    return names_of(CashFlows) - {"amounts", "conventions"}


def as_portfolio(portfolio: Portfolio | Schedule, **conventions: Any) -> Portfolio:
    """A portfolio as it is, or cash flows from a Series or dictionary with the conventions given."""
    check_known(conventions, cash_flow_options())
    if not isinstance(portfolio, Portfolio):
        return CashFlows(portfolio, **conventions)
    if conventions:
        raise ValueError(f"Set {format_list(conventions)} on the {type(portfolio).__name__} itself.")
    return portfolio
