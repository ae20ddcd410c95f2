"""Whether yields are in percent, decimals or basis points."""

import re
from collections.abc import Iterable

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca._utils.spelling import option
from bayespca.reading.cells import Percentage, written_units
from bayespca.reading.conventions import JAPAN
from bayespca.reading.labels import clean
from bayespca.reading.table import YieldTable

TO_PERCENT = {"percent": 1.0, "decimal": 100.0, "basis_points": 0.01}

# Below this, numbers said to be in percent would also be ordinary yields in decimals.
LOW_PERCENT = 0.25

_STATED = {
    "percent": re.compile(
        r"per ?cent(?!ile)|pro[zcs]ent|pour ?cent|por ?ci?ento|porcentaje|процент|パーセント"
        r"|(?<![\d.])(?<!\d )%|(?<![a-z])pct(?![a-z])"
    ),
    "basis_points": re.compile(
        r"(?<![\d.] )(?<![a-z\d])(?:basis[ _]?(?:points?|punkte|punten)|baspunkter|points de base|puntos básicos"
        r"|punti base|bps?)(?![a-z])"
    ),
    # Publishers also have a field named DECIMALS, for how many places they print.
    "decimal": re.compile(
        r"(?m)(?:^decimal$|(?:\bin|\bas|units?\W*|\() ?decimals?\b(?![ _](?:place|comma|point|sep)))"
    ),
}
_BANK_OF_CANADA = re.compile(r"zc\d+yr", re.IGNORECASE)


def stated_units(header: Iterable[object]) -> set[str]:
    """The units that a header's text names."""
    text = "\n".join(clean(cell) for cell in header if isinstance(cell, str) and cell)
    return {unit for unit, pattern in _STATED.items() if pattern.search(text)}


def in_percent(table: YieldTable, values: Array, units: str | None) -> tuple[Array, str]:
    """A table's numbers in percent, and a phrase on their unit and how it is known."""
    factors = np.full(values.shape, np.nan)
    reasons = []
    formatted = _formatted(table, values, units)
    if formatted.any():
        factors[formatted] = TO_PERCENT["decimal"]
        reasons.append("percent (as the cells show it)")
    written = written_units(table.cells)
    # The user's word is about the bare numbers, unless there are none.
    if units and sum(marked.sum() for marked in written.values()) == (~np.isnan(values)).sum():
        written = {}
    for unit, marked in written.items():
        factors[marked] = TO_PERCENT[unit]
        reasons.append(f"{unit} (stated in the file)")
    plain = np.where(np.isnan(factors), values, np.nan)
    if not np.isnan(plain).all():
        if units:
            unit, reason = units, "as asked"
        elif reasons:
            unit, reason = _beside_marked(table, plain, values * factors, list(written) or ["percent"]), "like the rest"
        else:
            unit, reason = _resolve(table, plain)
        factors[np.isnan(factors)] = TO_PERCENT[unit]
        if not any(known.startswith(unit) for known in reasons):
            reasons.append(f"{unit} ({reason})")
    return np.where(factors == 1, values, (values * factors).round(12)), " and ".join(reasons)


def _formatted(table: YieldTable, values: Array, units: str | None) -> Array:
    """Which cells are to be read as their percent format shows them: 0.03 as 3%."""
    formatted = np.frompyfunc(lambda cell: isinstance(cell, Percentage), 1, 1)(table.cells).astype(bool)
    if not formatted.any():
        return formatted
    largest = np.abs(values[formatted]).max()
    # The format may have been laid over numbers that were in percent already.
    titled = table.stated_units == {"percent"} and formatted.sum() == (~np.isnan(values)).sum()
    if largest < 1 and not (titled and _credible_in_percent(table, largest)):
        return formatted
    if units is None:
        raise _doubt(f"a cell that shows {100 * largest:g}% holds {largest:g}, which could be percent or decimals")
    return np.zeros(values.shape, bool)


def _beside_marked(table: YieldTable, plain: Array, marked: Array, marks: list[str]) -> str:
    """The unit of bare numbers, where other cells carry theirs."""
    largest, largest_marked = np.nanmax(np.abs(plain)), np.nanmax(np.abs(marked))
    if len(marks) > 1:
        raise _doubt(f"its cells speak of both {' and '.join(sorted(marks))}")
    if 0 < 20 * largest * TO_PERCENT[marks[0]] < largest_marked or largest * TO_PERCENT[marks[0]] > 40 > largest_marked:
        raise _doubt(
            f"some cells carry a unit and reach {largest_marked:g}%, while the largest without one is "
            f"{_largest(table, plain)}"
        )
    return marks[0]


def _resolve(table: YieldTable, values: Array) -> tuple[str, str]:
    """The unit of bare numbers and how it is known. Decimals are never inferred: whole curves have stayed below 1%."""
    largest, stated = np.nanmax(np.abs(values)), table.stated_units
    if table.may_show_percent and largest < 1:
        stated = stated - {"percent"}
    if len(stated) > 1:
        raise _doubt(f"it speaks of both {' and '.join(sorted(stated))}")
    if stated == {"decimal"} and largest >= 1:
        raise _doubt(f"it speaks of decimals, but holds {largest:g}")
    if stated == {"percent"} and not _credible_in_percent(table, largest):
        raise _doubt(f"it speaks of percent, but the largest yield, {_largest(table, values)}, looks like a decimal")
    if not stated and values.ndim == 2 and are_prices(values, table.maturities):
        raise _doubt(
            "its figures start near par and fall with maturity, like discount factors or prices and unlike yields"
        )
    if stated:
        return format_list(stated), "stated in the file"
    if 1 <= largest <= 40:
        return "percent", f"inferred from the largest yield, {largest:g}"
    if largest < 1 and all(map(_BANK_OF_CANADA.fullmatch, table.labels)):
        return "decimal", "the Bank of Canada's convention"
    # A frame keeps its attrs when it is divided by 100, so they vouch only for numbers too large to be decimals.
    if table.was_read_before and LOW_PERCENT <= largest < 1:
        return "percent", "as it was read before"
    meanings = "percent or decimals" if largest < 1 else "percent, basis points or a faulty value"
    raise _doubt(f"no unit is certain, and the largest yield, {_largest(table, values)}, could mean {meanings}")


def are_prices(values: Array, maturities: Array) -> bool:
    """Whether figures (date, maturity) look like those of zero-coupon bonds that pay 1 or 100."""
    shortest, longest = values[:, np.argmin(maturities)], values[:, np.argmax(maturities)]
    par = 100 if np.nanmax(values) > 40 else 1
    if np.isnan(shortest - longest).all() or np.nanmax(values) > 1.5 * par:
        return False
    is_near_par = np.nanmin(shortest) > 0.8 * par and np.nanmax(shortest) < 1.05 * par
    return bool(is_near_par and (par == 100 or np.nanmean(shortest - longest) > 0))


def _credible_in_percent(table: YieldTable, largest: float) -> bool:
    """Short rates have stayed near zero for a while, and a publisher's own heading is believed."""
    if largest >= LOW_PERCENT or table.is_publishers or table.convention == JAPAN:
        return True
    return bool(table.maturities.max() <= 2 and (table.dates.max() - table.dates.min()).days <= 366)


def _largest(table: YieldTable, values: Array) -> str:
    index = np.unravel_index(np.nanargmax(np.abs(values)), values.shape)
    return f"{values[index]:g} on {table.dates[index[0]]:%Y-%m-%d} at {table.maturities[index[-1]]:g} years"


def _doubt(doubt: str) -> ValueError:
    return ValueError(f"{doubt}. Set {option('units')} to 'percent', 'decimal' or 'basis_points'.")
