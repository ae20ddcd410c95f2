"""Finding the history in a grid of cells: where its dates are, and whether it is wide or long."""

import re
from dataclasses import replace

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca._utils.spelling import option
from bayespca.reading.cells import is_gap, is_number, label_text, to_number
from bayespca.reading.dates import possible_dates
from bayespca.reading.hints import Hints
from bayespca.reading.labels import clean
from bayespca.reading.long import read_long
from bayespca.reading.refusals import NoHistory, OtherSeries
from bayespca.reading.selection import Setting
from bayespca.reading.sources import Grid
from bayespca.reading.table import DatedTable, YieldTable
from bayespca.reading.wide import read_quotes, read_wide
from bayespca.reading.words import DATE_NAME

ONE_DATE = "Curves for one date, with countries or scenarios across as EIOPA publishes them, have no changes to model."

_DATE_NAME = re.compile(DATE_NAME)


def find_history(grid: Grid, setting: Setting, hints: Hints, *, is_whole_file: bool) -> YieldTable:
    """Read the one history in a grid. A file's name can give the maturity only if the grid is all of it."""
    found, across = _date_column(grid.cells), False
    transposed = _date_column(grid.cells[:20].T)
    if transposed and transposed[2] > (found[2] if found else 1):
        grid, found, across = Grid(grid.cells.T, epoch=grid.epoch), transposed, True
    if found is None or found[2] == 1:
        grid = _with_date_parts_joined(grid)
        found = _date_column(grid.cells)
    if found is None:
        numbered = (line for line in grid.cells[-200:][::-1] if any(map(is_number, line[:20])))
        if (line := next(numbered, None)) is None:
            raise NoHistory("it is empty, or has a header and no numbers.")
        raise NoHistory(
            f"it is not a history, as it has no dates down a column or along a row: its last row of numbers starts "
            f"{next(filter(None, map(label_text, line)))[:30]!r}. Write dates as YYYY-MM-DD. {ONE_DATE}"
        )
    table = DatedTable(grid, found[0], found[1], hints)
    history = read_wide(table, setting) or read_long(table, setting)
    if history is None and is_whole_file and not hints.columns:
        history = read_quotes(table, setting)
    if history is None:
        header = format_list(filter(None, map(label_text, table.cells[table.header[-1]])))
        if hints.columns:
            raise OtherSeries(f"it has none of the labels in {option('columns')}; the header reads: {header}.")
        raise NoHistory(
            f"no label names a maturity; the header reads: {header}. Label maturities like 3M or 10Y, or give each "
            f"label's maturity in years with {option('columns')}."
        )
    if across:
        history.layout += ", dates across"
    if all(map(is_gap, history.cells.flat)):
        raise NoHistory("it has dates and maturities but no yields.")
    return history


def _date_column(cells: Array) -> tuple[int, bool, int] | None:
    """The column with most dates in a sample of rows, whether they may be serial numbers, and how many differ."""
    sample = np.vstack([cells[:: len(cells) // 8 + 1], cells[-6:]])
    best, best_score = None, (0, 0)
    for column in [*range(20), cells.shape[1] - 1] if cells.shape[1] > 40 else range(cells.shape[1]):
        # Five-digit numbers are days only under a name that says so, or in a first column that has no name.
        named = any(isinstance(cell, str) and _DATE_NAME.search(cell.lower()) for cell in cells[:30, column])
        named = named or (column == 0 and is_gap(cells[0, 0]))
        dated = [cell for cell in sample[:, column] if not is_gap(cell) and possible_dates(cell, named)]
        # Of two date columns, the one that varies holds the observations and the other the day of the download.
        score = (len(set(dated)), len(dated))
        if score > best_score:
            best, best_score = (column, named, score[0]), score
    return best


def _with_date_parts_joined(grid: Grid) -> Grid:
    """Columns named year, month and day as one column of dates. A year alone means its end."""
    for row, line in enumerate(grid.cells[:30]):
        names = [clean(cell) for cell in line[:20]]
        if "year" not in names:
            continue
        parts = [names.index(name) for name in ("year", "month", "day") if name in names]
        cells = grid.cells.copy()
        for line in cells[row + 1 :]:
            numbers = [to_number(cell) for cell in line[parts]]
            if 1000 < numbers[0] < np.inf:
                fields = [
                    f"{n:.0f}" if np.isfinite(n) else label_text(cell)
                    for n, cell in zip(numbers, line[parts], strict=True)
                ]
                line[parts] = ["-".join(fields if len(fields) > 1 else [*fields, "12"]), *[""] * len(parts[1:])]
        cells[row, parts] = ["date", *[""] * len(parts[1:])]
        return replace(grid, cells=cells)
    return grid
