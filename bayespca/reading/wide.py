"""Tables with one column for each maturity."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayespca._utils.checks import format_list
from bayespca.reading import labels as lb
from bayespca.reading.cells import check_legible, is_gap, is_number, label_text
from bayespca.reading.dates import possible_dates
from bayespca.reading.header import describe_columns
from bayespca.reading.long import label_column
from bayespca.reading.refusals import NoHistory
from bayespca.reading.selection import Series, Setting, matching, one_curve, shared
from bayespca.reading.table import DatedTable, YieldTable
from bayespca.reading.units import stated_units

_METADATA = re.compile(
    r"multipl|decimal|dezimal|scal(?:e|ing)|dimension|precision|\b(?:units?|einheit|id|code|count)\b"
)
_PROSE = re.compile(r"(?:(?:foot)?notes?|comments?|remarks?|frequency|release|sources?|last updated|date range):?")
# A quote's columns, best first. Sites that list bonds among shares call the yield its price.
_QUOTE_NAMES = [re.compile(name) for name in (r"yield|rendite", r"close|last|schluss|zuletzt", r"price|value|rate")]


class _Labels(NamedTuple):
    """A header row, and the maturity that it gives each of the table's other columns."""

    row: int
    texts: list[str]
    years: list[float | None]

    @property
    def distinct(self) -> int:
        return len(set(filter(None, self.years)))


def read_wide(table: DatedTable, setting: Setting) -> YieldTable | None:
    """The history, if the header labels columns with maturities."""
    found = _named_by_user(table) if table.hints.columns else _labels(table)
    return None if found is None else _read(table, found, setting)


def read_quotes(table: DatedTable, setting: Setting) -> YieldTable | None:
    """The history of one maturity, if the file's name gives it and one column holds the yields."""
    name = setting.file.rpartition("/")[2]
    years = lb.series_maturity(name)
    row, sample = table.header[-1], table.body[:: len(table.body) // 50 + 1]
    names = {
        column: lb.clean(label_text(table.cells[row, column]))
        for column in table.others
        if any(map(is_number, sample[:, column]))
    }
    choices = [[column for column in names if quote.fullmatch(names[column])] for quote in _QUOTE_NAMES]
    choices.append([column for column in names if len(names) == 1 and not lb.is_no_yield(names[column])])
    columns = next(filter(None, choices), [])
    if years is None or len(columns) != 1:
        return None
    labels = [name if column in columns else label_text(table.cells[row, column]) for column in table.others]
    found = _Labels(row, labels, [years if column in columns else None for column in table.others])
    return replace(_read(table, found, setting), layout="one-maturity", subject=lb.without_maturity(setting.file))


def _read(table: DatedTable, found: _Labels, setting: Setting) -> YieldTable:
    everything, titles = describe_columns(table, *found)
    setting = replace(setting, titles=titles)
    # Columns without a maturity take part, so that asking for one of them does not give some other.
    picked = matching(everything, setting, table.hints.series)
    if not table.hints.columns:
        check_legible(one.label for one in picked if not one.years)
    if not any(one.years for one in picked):
        raise NoHistory(f"no label of that series names a maturity: {format_list(one.label for one in picked)}.")
    used = one_curve([one for one in picked if one.years], setting, table.hints)
    columns = [one.position for one in used]
    _check_one_calendar(table, columns)
    table.check_other_rows(found.row, columns)

    header = table.cells[table.header]
    unused = _unused(table, [one for one in everything if one.position not in columns])
    # A unit above a column that was left out says nothing about the yields, unless that row is a title.
    title_rows = header[(header[:, columns] == "").all(axis=1)]
    units = stated_units(header[:, columns].ravel())
    units = units or stated_units([*title_rows.ravel(), *np.delete(header, list(unused), axis=1).ravel()])
    if unused:
        table.notes.append(f"columns left out as no maturity of this curve: {format_list(unused.values())}.")
    cells = table.without_holidays(table.body[:, columns], table.dates)
    return YieldTable(
        cells=cells,
        dates=table.dates,
        maturities=np.array([one.years for one in used]),
        labels=np.array([one.label for one in used], dtype=object),
        layout="wide",
        stated_units=units,
        convention=shared([one.convention for one in used]),
        is_publishers=any(one.is_publishers for one in used),
        notes=table.notes,
    )


def _unused(table: DatedTable, series: list[Series]) -> dict[int, str]:
    """A name for each column that is left out and is not blank."""
    return {
        one.position: one.label or next(iter(one.texts), f"column {one.position + 1}")
        for one in series
        if one.label or not all(map(is_gap, pd.unique(table.body[:, one.position])))
    }


def _header_rows(table: DatedTable) -> dict[int, list[str]]:
    rows, is_prose = [], False
    for row in table.header:
        # Prose names periods that are no maturity. It may run on over rows without a stub.
        stub = lb.clean(label_text(table.cells[row, table.date_column]))
        is_prose = bool(_PROSE.fullmatch(stub)) or (is_prose and not stub and row - 1 in table.header)
        if row not in table.glossary and (not is_prose or row == table.header[-1]):
            rows.append(row)
    rows = rows[-30:]
    return {row: [label_text(cell) for cell in table.cells[row, table.others]] for row in rows}


def _named_by_user(table: DatedTable) -> _Labels | None:
    """The header row with most of the labels that the user gave."""
    candidates = [
        _Labels(row, texts, [table.hints.columns.get(lb.clean(label)) for label in texts])
        for row, texts in _header_rows(table).items()
    ]
    best = max(candidates, key=lambda labels: (labels.distinct, labels.row))
    return best if best.distinct else None


def _labels(table: DatedTable) -> _Labels | None:
    """The header row that names most maturities."""
    rows = _header_rows(table)

    def stated(rows: dict[int, list[str]]) -> _Labels:
        return _best([_Labels(row, texts, list(map(lb.series_maturity, texts))) for row, texts in rows.items()])

    best = stated(rows)
    if best.distinct < 2 and len(rows) > 1:
        # A label may be split over two rows: "10" above "Yr".
        split = stated(
            {b: [f"{x} {y}".strip() for x, y in zip(rows[a], rows[b], strict=True)] for a, b in pairwise(rows)}
        )
        best = split if split.distinct > 1 else best
    if best.distinct > 1:
        return best
    # Of bare numbers take the first row: any below it is data whose date could not be read.
    for row, texts in rows.items():
        corner = label_text(table.cells[row, table.date_column])
        present = list(filter(None, map(lb.parse_bare, texts)))
        # Maturities repeat only under a heading for each of several curves.
        may_repeat = row > table.header[0] and (len(set(present)) > 1 or bool(table.hints.series))
        if (len(set(present)) < len(present) and not may_repeat) or _METADATA.search(lb.clean(corner)):
            continue
        if len(present) > best.distinct and 2 * len(present) >= sum(map(bool, texts)):
            # The corner cell is the nearest caption, unless it is the date column's own name.
            context = [] if corner.lower() in ("year", "month") else [corner]
            context += [text for cell in table.cells[table.header].ravel() if (text := label_text(cell)) != corner]
            return _Labels(row, texts, lb.bare_maturities(texts, context, table.hints.maturity_unit))
    return best if best.distinct and label_column(table) is None else None


def _best(candidates: list[_Labels]) -> _Labels:
    """The row with most maturities, then fewest repeats, then nearest the data; provided no equal one disagrees."""
    best = max(candidates, key=lambda labels: (labels.distinct, labels.years.count(None), labels.row))
    for rival in candidates:
        for index, (ours, theirs) in enumerate(zip(best.years, rival.years, strict=True)):
            if rival.distinct == best.distinct > 1 and ours and theirs and abs(ours / theirs - 1) > 0.01:
                raise ValueError(
                    f"one column is labelled both {rival.texts[index]!r} and {best.texts[index]!r}, which are "
                    "different maturities. Remove the header row that is wrong."
                )
    return best


def _check_one_calendar(table: DatedTable, columns: list[int]) -> None:
    """Terminals export a column of dates for each series, and one missing day then shifts the rest."""
    first = table.cells[table.first]
    dated = [
        column
        for column in range(max(columns))
        if column not in columns and possible_dates(first[column], serials=True)
    ]
    if dated and min(dated) < min(columns) < max(dated):
        cells = table.cells[table.first :, dated]
        differ = (cells != cells[:, :1]).any(axis=1)
        if differ.any():
            raise ValueError(
                f"its series have their own columns of dates, which differ in row {table.first + differ.argmax() + 1}. "
                "Line them up on one column of dates, or give each series its own file."
            )
