"""A portfolio's file: one column of times, and one or more of amounts."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_count, format_list
from bayespca._utils.spelling import option
from bayespca.reading import headings
from bayespca.reading.cells import is_gap, label_text, to_number, written_units
from bayespca.reading.dates import FIRST_YEAR, LAST_YEAR, AmbiguousDates, parse_dates, possible_dates
from bayespca.reading.small_tables import Column, PathLike, Reading, SmallTable, is_entry, names_of, opened, table_of
from bayespca.reading.terms import DAYS_A_YEAR, as_date, years_from

MAX_CASH_FLOWS = 50_000

_SHORTER_UNIT = re.compile("month|week|day|quarter")


class Pairs(list[list[float]]):
    """Years and amounts, with a sentence on how their file was read."""

    source: str


def read_schedule(
    path: PathLike,
    *,
    amounts: str | Sequence[str] | None = None,
    valuation_date: dt.date | str | None = None,
    **options: Any,
) -> Pairs:
    """See `CashFlows.from_file`."""
    start, reading = None if valuation_date is None else as_date(valuation_date), Reading(**options)
    with opened(path, reading, MAX_CASH_FLOWS) as grid:
        table = table_of(grid, reading)
        if re.search(r"(?=.*coupon)(?=.*(?:matur|redemption))", headings.words(names_of(table.columns))):
            raise ValueError("it lists bonds, whose coupons are no cash flows yet. Read it with bp.read_bonds.")
        clocks = [one for one in table.columns if headings.subject(one.name) == "time" or has_dates(one)]
        times = table.named("times", reading.times)[0] if reading.times else _time_column(clocks)
        paid, passed = _amount_columns(
            table, times, [one for one in table.columns if one not in (times, *clocks)], amounts
        )
        values = np.sum([table.amounts(_complete(column)) for column in paid], axis=0)
        table, kept = without_totals(table, times, values)
        (times,), clocks, paid, passed = (_same(table, some) for some in ([times], clocks, paid, passed))
        years = _years(table, _complete(times), start)
        agreeing = [one for one in clocks if one is times or _agrees(table, one, times, years, start)]
        table.account_for(times, *agreeing, *paid, *passed)
    pairs = Pairs(np.column_stack([years, values[kept]]).tolist())
    unused = [*(one.name for one in table.columns if one not in (times, *paid)), *table.ignored]
    left_out = [
        *map(repr, unused),
        *([f"{format_count((~kept).sum(), 'row', 'rows')} of totals"] if not kept.all() else []),
    ]
    pairs.source = f"{Path(path).name}: times from {times.name!r} and amounts from {names_of(paid)}"
    pairs.source += f", leaving out {format_list(left_out)}." if left_out else "."
    return pairs


def _same(table: SmallTable, columns: list[Column]) -> list[Column]:
    return [one for one in table.columns if one.name in {column.name for column in columns}]


def _complete(column: Column) -> Column:
    if gaps := [row for row, cell in zip(column.rows, column.cells, strict=True) if is_gap(cell)]:
        raise ValueError(f"row {gaps[0]} lacks its time or its amount, in column {column.name!r}.")
    return column


def _time_column(clocks: list[Column]) -> Column:
    """The column of terms, or else of dates, or else of calendar years. A column of one repeated value comes last."""
    if not clocks:
        raise ValueError(f"it needs a column of times, headed 'years' or 'date'. Or name it with {option('times')}.")
    return min(clocks, key=lambda one: (len(one.values) == 1, has_calendar_years(one), has_dates(one)))


def _amount_columns(
    table: SmallTable, times: Column, others: list[Column], amounts: str | Sequence[str] | None
) -> tuple[list[Column], list[Column]]:
    """The columns to add up, and those that this choice passes over."""
    found = [one for one in others if one.has_figures and not headings.is_harmless(one.name, one.values)]
    found = [one for one in found if not (one.name and headings.is_note(one.name, one.values))]
    chosen = found if amounts is None else table.named("amounts", amounts)
    if not chosen or times in chosen or (amounts is None and len(found) > 1):
        what = f"several columns of amounts: {names_of(found)}" if len(found) > 1 else "no plain column of amounts"
        raise ValueError(f"it has {what}. Choose with {option('amounts')}: one name, or a list of those to add up.")
    if marked := [one for one in chosen if written_units(one.cells)]:
        raise ValueError(f"column {marked[0].name!r} holds rates, not amounts.")
    # Where times repeat, a column of numbers may tell scenarios or directions apart.
    is_one_series = len(times.values) == len(times.cells)
    return chosen, [
        one
        for one in found
        if headings.subject(one.name) == "amount" or (is_one_series and not one.values <= {"1", "-1", "1.0", "-1.0"})
    ]


def without_totals(
    table: SmallTable, key: Column, amounts: Array, finds_unnamed: bool = True
) -> tuple[SmallTable, Array]:
    """Drop totals, and mark the rows kept. A total must sum the rows next to it, those of its key, or all."""
    keys, is_total = np.array(list(map(label_text, key.cells))), np.zeros(len(amounts), bool)
    for column in table.columns:
        if column is key or not column.has_figures:
            is_total |= [headings.is_total(label_text(cell)) for cell in column.cells]
    for row in np.flatnonzero(is_total):
        before, after = np.flatnonzero(is_total[:row]), row + 1 + np.flatnonzero(is_total[row + 1 :])
        blocks = (
            slice(max(before, default=0), row),
            slice(row, min(after, default=None)),
            keys == keys[row],
            slice(None),
        )
        if not any(np.isclose(amounts[row], (amounts * ~is_total)[block].sum(), 1e-4, 0.01) for block in blocks):
            raise ValueError(f"row {key.rows[row]} seems to be a total, but is not the sum of its rows. Remove it.")
    _, group, counts = np.unique(keys[~is_total], return_inverse=True, return_counts=True)
    is_sum = np.isclose(2 * amounts[~is_total], np.bincount(group, amounts[~is_total])[group]) & (counts[group] > 2)
    if (
        finds_unnamed
        and not is_total.any()
        and len(table.columns) > 2
        and 0 < len(set(group[is_sum])) == (counts > 2).sum()
    ):
        raise ValueError(
            f"row {key.rows[is_sum][0]} is the sum of the others of its time. Remove it, or call it Total."
        )
    columns = [replace(one, cells=one.cells[~is_total], rows=one.rows[~is_total]) for one in table.columns]
    return replace(table, columns=columns), ~is_total


def has_dates(column: Column) -> bool:
    """A plain number is a date only under a heading for times, and if all are too large to be years."""
    cells = [cell for cell in column.cells[:: len(column.cells) // 50 + 1] if is_entry(cell)]
    numbers = np.array(list(map(to_number, cells)))
    are_serials = headings.subject(column.name) == "time" and (numbers > LAST_YEAR).all()
    return any(possible_dates(cell, serials=True) for cell in cells if are_serials or np.isinf(to_number(cell)))


def has_calendar_years(column: Column) -> bool:
    is_shorter = _SHORTER_UNIT.search(headings.words(column.name))
    return not is_shorter and any(FIRST_YEAR <= to_number(cell) <= LAST_YEAR for cell in column.cells)


def _agrees(table: SmallTable, other: Column, times: Column, years: Array, start: dt.date | None) -> bool:
    """Whether a second column of times adds nothing to the first. If it says otherwise, the file is refused."""
    if table.reading.times or (has_dates(other) and len(other.values) == 1 < len(times.values)):
        return len(set(zip(times.cells, other.cells, strict=True))) == len(set(times.cells))
    if has_calendar_years(other) and _SHORTER_UNIT.search(headings.words(times.name)) and not has_dates(times):
        raise ValueError(f"its dates are split over {names_of([other, times])}. Write them as YYYY-MM-DD.")
    if start is None and (has_dates(other) or has_calendar_years(other)):
        # Nothing says when the terms begin, but the two must keep in step.
        days = dates_in(table, other, dt.date.today()).astype("datetime64[D]").astype(int)
        distance = np.ptp(days / DAYS_A_YEAR - years)
    else:
        distance = np.abs(_years(table, other, start) - years).max()
    if distance > (1 if has_calendar_years(other) and has_dates(times) else 1 / 13):
        raise ValueError(
            f"columns {names_of([times, other])} give different times. If the time is split over them, write it in "
            f"one. Otherwise choose with {option('times')}."
        )
    return True


def _years(table: SmallTable, column: Column, start: dt.date | None) -> Array:
    if table.reading.time_unit or not (has_dates(column) or has_calendar_years(column)):
        return table.years(column.name, column.cells)
    if start is None:
        raise ValueError(
            f"column {column.name!r} holds dates or calendar years, such as {label_text(column.cells[0])}. Set "
            f"{option('valuation_date')}, or if they are terms {option('time_unit')}."
        )
    return years_from(start, dates_in(table, column, start))


def dates_in(table: SmallTable, column: Column, start: dt.date, years_ahead: int = 89) -> Array:
    """A calendar year stands for its last day."""
    cells, what = column.cells, "date" if has_dates(column) else "calendar year"
    if what != "date":
        cells = np.array([f"{year:g}-12-31" if year >= FIRST_YEAR else "" for year in map(to_number, cells)], object)
    try:
        # Payments lie ahead, so a two-digit year does too, unless it has only just passed.
        dates = parse_dates(
            cells,
            dayfirst=table.reading.dayfirst,
            serials=True,
            epoch=table.epoch,
            latest_year=start.year + years_ahead,
        )
    except AmbiguousDates as error:
        raise ValueError(f"{error.doubt} Set dayfirst, or save the dates as YYYY-MM-DD.") from None
    if len(faulty := np.flatnonzero(np.isnat(dates))):
        raise ValueError(f"{column.place(faulty[0])} holds {column.cells[faulty[0]]!r}, which is not a {what}.")
    return dates
