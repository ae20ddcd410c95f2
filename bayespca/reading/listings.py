"""A listing of bonds, read as strictly as a schedule."""

import datetime as dt
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_choice, format_count
from bayespca._utils.spelling import option
from bayespca.reading import headings
from bayespca.reading.cells import is_gap
from bayespca.reading.labels import clean
from bayespca.reading.schedules import dates_in, has_calendar_years, has_dates, without_totals
from bayespca.reading.small_tables import Column, PathLike, Reading, SmallTable, names_of, opened, table_of
from bayespca.reading.units import LOW_PERCENT, TO_PERCENT, stated_units

MAX_BONDS = 50_000

_ROLES = {
    "coupon": r"(?:annual )?(?:coupon|cpn)(?: rate)?(?: in)?(?: percent| pct)?",
    "maturity": r"(?:final )?(?:maturity|redemption|term|tenor)(?: date)?(?: in)?(?: years| months)?|years to maturity",
    "nominal": r"(?:nominal|notional|face|par|principal)(?: amount| value| held)?(?: gbp| eur| usd)?",
    "units": r"units|quantity|qty",
    "frequency": r"(?:coupon |payment )?(?:frequency|freq)|coupons (?:per|a) year",
    "index ratio": r"index(?:ation)? (?:ratio|factor)",
    "issue date": r"(?:first )?issue date|issued",
}
# What names a bond, or follows from its cash flows.
_DESCRIPTIVE = re.compile(
    r"(?:bond|gilt|security|stock)(?: name)?|issuer|cusip|sedol|ticker|rating|(?:clean |dirty )?price|market value"
    r"|accrued(?: interest)?|ytm|(?:modified )?duration"
)
_FREQUENCIES = {"annual": 1, "semiannual": 2, "semi-annual": 2, "quarterly": 4, "monthly": 12}


class Listing(NamedTuple):
    """Notionals include any units and index ratio. Coupons are in percent, and maturities are years or dates."""

    notionals: Array
    coupons: Array
    maturities: Array
    frequencies: Array
    is_index_linked: bool
    source: str


def read_listing(
    path: PathLike, start: dt.date | None, frequency: int | None, units: str | None, **options: Any
) -> Listing:
    """See `read_bonds`."""
    check_choice("units", units, (None, *TO_PERCENT))
    with opened(path, reading := Reading(**options), MAX_BONDS) as grid:
        table = table_of(grid, reading)
        found = _by_role(table)
        table, _ = without_totals(table, found["maturity"], table.amounts(found["nominal"]), finds_unnamed=False)
        found = _by_role(table)
        described = [one for one in table.columns if _DESCRIPTIVE.fullmatch(headings.words(one.name))]
        table.account_for(*found.values(), *described)
        factors = [table.amounts(found[role]) for role in ("nominal", "units") if role in found]
        ratios = table.rates(found["index ratio"]) if "index ratio" in found else np.ones(1)
        if (ratios == 1).any() and (ratios != 1).any():
            raise ValueError("some index ratios are 1, as for nominal bonds. Give each curve's bonds their own file.")
        if (
            start
            and "issue date" in found
            and (dates_in(table, found["issue date"], start, 0) > np.datetime64(start)).any()
        ):
            raise ValueError(f"some bonds are issued after {option('valuation_date')}, {start}. Remove them.")
        notionals, maturities = np.prod(factors, axis=0) * ratios, _maturities(table, found["maturity"], start)
        coupons, frequencies = _coupons(table, found["coupon"], units), np.full(len(notionals), frequency or 2)
        if "frequency" in found:
            frequencies = _frequencies(table, found["frequency"], frequency)
    paid = "" if "frequency" in found else f" and {format_count(frequencies[0], 'coupon', 'coupons')} a year"
    source = (
        f"{Path(path).name}: {format_count(len(notionals), 'bond', 'bonds')} with a notional of {notionals.sum():,.2f}"
        f"{paid}, from {names_of([one for role, one in found.items() if role != 'issue date'])}."
    )
    return Listing(notionals, coupons, maturities, frequencies, bool((ratios != 1).any()), source)


def _by_role(table: SmallTable) -> dict[str, Column]:
    found = {}
    for role, pattern in _ROLES.items():
        columns = [one for one in table.columns if re.fullmatch(pattern, headings.words(one.name))]
        if role == "maturity" and table.reading.times:
            columns = table.named("times", table.reading.times)
        if len(columns) > 1:
            raise ValueError(
                f"{names_of(columns)} could each be the {role}. Leave all but one out with {option('ignore')}."
            )
        if not columns and role in ("coupon", "maturity", "nominal"):
            raise ValueError(f"it needs a column headed {role!r}. It has: {names_of(table.columns)}.")
        if columns:
            found[role] = columns[0]
    return found


def _maturities(table: SmallTable, column: Column, start: dt.date | None) -> Array:
    if table.reading.time_unit or not (has_dates(column) or has_calendar_years(column)):
        return table.years(column.name, column.cells)
    if not has_dates(column):
        raise ValueError(f"column {column.name!r} holds calendar years. Coupons need the whole date of maturity.")
    if start is None:
        raise ValueError(f"column {column.name!r} holds dates. Set {option('valuation_date')}.")
    return dates_in(table, column, start)


def _coupons(table: SmallTable, column: Column, units: str | None) -> Array:
    values, factors = table.rates(column), column.factors_to_percent()
    largest = np.abs(values[np.isnan(factors)]).max(initial=0)
    # Gilts and JGBs have paid an eighth of a percent and less, so decimals are never inferred.
    if not units and (0 < largest < LOW_PERCENT and not stated_units([column.name])):
        raise ValueError(f"its coupons peak at {largest:g}. Set {option('units')} to 'percent' or 'decimal'.")
    coupons = values * np.where(np.isnan(factors), TO_PERCENT[units or "percent"], factors)
    if np.abs(coupons).max() > 50:
        raise ValueError(
            f"a coupon of {np.abs(coupons).max():g}% is not credible. Give rates, and check {option('units')}."
        )
    return coupons


def _frequencies(table: SmallTable, column: Column, given: int | None) -> Array:
    cells = [given if is_gap(cell) else _FREQUENCIES.get(clean(cell), cell) for cell in column.cells]
    found = table.rates(Column(column.name, np.array(cells, object), column.rows))
    if given and (found != given).any():
        raise ValueError(f"column {column.name!r} differs from {option('frequency', given)}. Leave out one of the two.")
    return found
