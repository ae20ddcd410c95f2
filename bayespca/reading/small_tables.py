"""The strict reader of cash flows, moves, base curves and drivers: what it cannot account for, it refuses."""

import datetime as dt
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_choice, format_list
from bayespca._utils.spelling import option
from bayespca.reading import headings
from bayespca.reading.cells import (
    UNCALCULATED,
    UNDECODED,
    Percentage,
    is_gap,
    is_number,
    label_text,
    to_number,
    to_numbers,
    written_units,
)
from bayespca.reading.dates import possible_dates
from bayespca.reading.labels import PER_YEAR, clean, parse_maturity
from bayespca.reading.refusals import naming
from bayespca.reading.sources import Grid, only_grid
from bayespca.reading.units import TO_PERCENT

type PathLike = str | os.PathLike[str]

# By decimal mark. Only the first fits "1,200.50", only the second "1.200,50", and both fit "1,200".
_WRITTEN = {
    mark: re.compile(rf"[-+(]*(?:[1-9]\d{{0,2}}(?:[{group}' \u2019]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:e[-+]?\d+)?[-)]?")
    for mark, group in (".,", ",.")
}
_CURRENCY = re.compile(r"[a-z]{0,2}\$|[£€¥₹]|(?<![a-z])(?:eur|usd|gbp|chf|jpy|cad|aud|sek|nok|dkk|pln|kr|zł)(?![a-z])")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What the user has said about a file. `CashFlows.from_file` describes each option."""

    times: str | None = None
    time_unit: str | None = None
    ignore: str | Sequence[str] = ()
    decimal: str | None = None
    dayfirst: bool | None = None
    sheet: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        check_choice("time_unit", self.time_unit, (None, *PER_YEAR))
        if self.dayfirst not in (None, True, False):
            raise ValueError(f"dayfirst must be True, False or None, not {self.dayfirst!r}.")
        check_choice("decimal", self.decimal, (None, *_WRITTEN))


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: Array
    # Each cell's row in the file, from 1.
    rows: Array

    def place(self, index: int) -> str:
        return f"row {self.rows[index]}, column {self.name!r},"

    @cached_property
    def values(self) -> set[str]:
        return {clean(cell) for cell in set(self.cells) if not is_gap(cell)}

    def factors_to_percent(self) -> Array:
        """The factor to percent of each cell that has a unit, written or as a format. NaN for bare numbers."""
        factors = np.where([isinstance(cell, Percentage) for cell in self.cells], TO_PERCENT["decimal"], np.nan)
        for unit, marked in written_units(self.cells).items():
            factors[marked] = TO_PERCENT[unit]
        return factors

    @property
    def has_figures(self) -> bool:
        return any(map(is_entry, self.cells))


@dataclass(frozen=True, eq=False)
class SmallTable:
    """`titles` is all the text around the columns, and `ignored` names those that the user set aside."""

    columns: list[Column]
    titles: str
    ignored: list[str]
    reading: Reading
    epoch: dt.date

    def named(self, key: str, names: str | Sequence[str]) -> list[Column]:
        """The columns that an option names."""
        wanted = list(map(clean, names if isinstance(names, list | tuple) else [names]))
        found = [column for name in dict.fromkeys(wanted) for column in self.columns if clean(column.name) == name]
        if sorted(clean(column.name) for column in found) != sorted(wanted):
            raise ValueError(f"{option(key, names)} must name its columns once each. It has: {names_of(self.columns)}.")
        return found

    def account_for(self, *used: Column) -> None:
        """Refuse any other column, unless it cannot change what these mean."""
        if others := [
            one for one in self.columns if one not in used and not headings.is_harmless(one.name, one.values)
        ]:
            example = format_list(map(repr, sorted(others[0].values)), 3)
            raise ValueError(
                f"column {others[0].name!r}, which holds {example}, is not understood and could change what the rest "
                f"means. If it does not, set {option('ignore', [one.name for one in others])}."
            )

    def years(self, name: str, cells: Array) -> Array:
        """Terms under a heading. One with a unit of its own, such as 6M, keeps it."""
        stated = np.array([parse_maturity(cell) or np.nan for cell in cells])
        bare = np.where(np.isnan(stated), list(map(to_number, cells)), 0)
        if not np.isfinite(bare).all():
            raise ValueError(f"{name!r} holds {cells[~np.isfinite(bare)][0]!r}, which is no time.")
        unit = self.reading.time_unit or (headings.time_unit(name, self.titles, bare.max()) if bare.any() else "years")
        return np.where(np.isnan(stated), bare / PER_YEAR[unit], stated)

    def amounts(self, column: Column, is_money: bool = True) -> Array:
        """Numbers that may have a currency, a unit and thousands separators. Every cell needs one."""
        if len(symbols := {found for cell in column.values for found in _CURRENCY.findall(cell)}) > 1:
            raise ValueError(f"column {column.name!r} mixes {format_list(sorted(symbols))}. Give each its own file.")
        texts = {cell: _bare(cell) for cell in set(column.cells) if isinstance(cell, str) and _is_figure(cell)}
        readings = {
            mark: {cell: re.sub(rf"[^-+()\de{mark}]", "", text).replace(",", ".") for cell, text in texts.items()}
            for mark in _marks(*texts.values())
            if self.reading.decimal in (None, mark)
        }
        if len(readings) == 2 and readings["."] != readings[","]:
            elsewhere = {
                marks[0] for one in self.columns for cell in one.values if len(marks := _marks(_bare(cell))) == 1
            }
            # Pounds, dollars and yen are grouped by commas, and basis points never by full stops.
            by_symbol = {"."} if (symbols & set("£$¥") if "," in "".join(texts) else not is_money) else set()
            readings = {mark: readings[mark] for mark in elsewhere | by_symbol if len(elsewhere | by_symbol) == 1}
        if not readings:
            example = next((cell for cell in column.cells if re.search("[.,]", texts.get(cell, ""))), "an amount")
            raise ValueError(
                f"{example!r} could be in thousands or have decimals. Check {option('decimal')}: '.' or ','."
            )
        plain = next(iter(readings.values()))
        return self.rates(replace(column, cells=np.array([plain.get(cell, cell) for cell in column.cells], object)))

    def rates(self, column: Column) -> Array:
        """Numbers that are too small to be grouped in thousands."""
        if np.isnan(values := to_numbers(column.cells, column.place)).any():
            raise ValueError(f"{column.place(int(np.isnan(values).argmax()))} is empty. Every cell needs a number.")
        return values


def names_of(columns: Sequence[Column]) -> str:
    return format_list((repr(column.name) for column in columns), 60)


@contextmanager
def opened(path: PathLike, reading: Reading, max_rows: int | None = None) -> Iterator[Grid]:
    """A file's cells. Any refusal meanwhile names the file."""
    grid = only_grid(Path(path).expanduser(), _is_figure, reading.sheet, reading.encoding)
    with naming(str(path), grid.advice):
        if max_rows and (rows := (grid.cells != "").sum(axis=0).max()) > max_rows + 100:
            raise ValueError(f"its {rows:,} rows are past the limit of {max_rows:,}. Add up those of a day.")
        yield grid


def table_of(grid: Grid, reading: Reading) -> SmallTable:
    cells = grid.cells
    filled, entries = (np.vectorize(test, otypes=[bool])(cells) for test in (label_text, is_entry))
    if not entries.any():
        raise ValueError("it holds no figures.")
    # A title may hold one figure, such as a date, but a row of data has as many as most rows do.
    counts, with_entries = entries.sum(axis=1), np.flatnonzero(entries.any(axis=1))
    first = int(np.argmax(counts >= min(np.median(counts[with_entries]), 2)))
    # The header reaches over the figures, though its corner may be empty. That of moves holds maturities.
    width = (entries[with_entries].mean(axis=0) > 0.5).sum()
    wide = np.flatnonzero(
        filled.sum(axis=1) + (filled.any(axis=1) & ~filled[:, filled[first].argmax()]) >= max(width, 2)
    )
    above = [row for row in wide if row < first and not entries[row].any()]
    header = max(above, key=lambda row: (filled[row].sum(), row)) if above else first
    rows = np.flatnonzero((filled.any(axis=1) & (cells != cells[header]).any(axis=1))[: with_entries[-1] + 1])
    rows = rows[rows >= min(with_entries[with_entries > header], default=len(cells))]
    if not len(rows):
        raise ValueError("it needs a header, and rows of numbers under it.")
    if len(text := rows[counts[rows] == 0]):
        raise ValueError(f"row {text[0] + 1}, {cells[text[0], filled[text[0]]][0]!r}, splits the table. Remove it.")
    if grid.widths is not None and (spilt := filled[rows, grid.widths[header] :].any(axis=1)).any():
        raise ValueError(f"row {rows[spilt][0] + 1} has more cells than the header. Check for commas in amounts.")
    around = np.setdiff1d(np.arange(len(cells)), [header, *rows])
    around = around[(cells[around] != cells[header]).any(axis=1)]
    columns = [
        Column(label_text(cells[header, number]), cells[rows, number], rows + 1)
        for number in np.flatnonzero(filled[[header, *rows]].any(axis=0))
    ]
    table = SmallTable(columns, "\n".join(map(label_text, cells[around][filled[around]])), [], reading, grid.epoch)
    ignored = table.named("ignore", reading.ignore)
    return replace(table, columns=[one for one in columns if one not in ignored], ignored=[one.name for one in ignored])


def _bare(cell: object) -> str:
    """A cell without its currency or unit. Excel's accounting format writes zero as a currency and a dash."""
    text, currencies = _CURRENCY.subn("", clean(cell).replace("\u2212", "-"))
    text = re.sub(r"(?<=[-+(]) +| *(?:%|bps?)$", "", text.strip())
    return "0" if currencies and text == "-" else text


def _marks(*texts: str) -> list[str]:
    return [mark for mark, pattern in _WRITTEN.items() if all(map(pattern.fullmatch, texts))]


def _is_figure(cell: object) -> bool:
    return bool(re.fullmatch(r"[-+(]*[.,]?\d[-+\d.,' \u2019e)]*", _bare(cell)))


def is_entry(cell: object) -> bool:
    """Whether a cell is meant for a time or a number. One that is faulty counts, so that it is refused by name."""
    if is_number(cell) or cell == UNCALCULATED or re.fullmatch(rf"[-+( {UNDECODED}]*[.,]?\d\S*( \S+)?", _bare(cell)):
        return True
    return _is_figure(cell) or bool(possible_dates(cell))
