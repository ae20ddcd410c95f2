"""Which of a wide table's header cells speak of one column, and which of the whole table."""

from collections.abc import Sequence
from itertools import pairwise

from bayespca.reading.cells import label_text
from bayespca.reading.conventions import Convention, by_words
from bayespca.reading.labels import clean, series_maturity
from bayespca.reading.selection import CURVE_KEY, Series
from bayespca.reading.table import DatedTable


def describe_columns(
    table: DatedTable, label_row: int, labels: Sequence[str], years: Sequence[float | None]
) -> tuple[list[Series], list[str]]:
    """A series for each of the table's other columns, and the titles."""
    texts: list[list[str]] = [[label] for label in labels]
    keys: list[list[str]] = [[] for _ in labels]
    codes = [label_text(cell) for cell in table.cells[table.header[-1], table.others]]
    titles: list[str] = []
    for row in table.header:
        stub = label_text(table.cells[row, table.date_column])
        cells = [label_text(cell) for cell in table.cells[row, table.others]]
        if row in table.glossary:
            texts[codes.index(stub)] += cells
            continue
        if row < label_row:
            cells = _spread(cells, years)
        filled = sum(bool(cell) for cell, maturity in zip(cells, years, strict=True) if maturity)
        # Above a blank row, a few cells are a preamble's and only happen to stand over some columns.
        set_apart = not set(range(row, label_row)) <= set(table.header)
        if filled < sum(map(bool, years)) and row != label_row and (filled < 2 or set_apart):
            titles += filter(None, [stub, *cells])
            continue
        if row == label_row:
            titles.append(stub)
        for index, cell in enumerate(cells):
            texts[index].append(cell)
            if cell and row != label_row and CURVE_KEY.fullmatch(clean(stub)) and not series_maturity(cell):
                keys[index].append(cell)
    series = [
        Series(column, label, maturity, list(dict.fromkeys(filter(None, words))), " ".join(key))
        for column, label, maturity, words, key in zip(table.others, labels, years, texts, keys, strict=True)
    ]
    return series, list(filter(None, titles))


def _spread(cells: list[str], years: Sequence[float | None]) -> list[str]:
    """Headings such as "Nominal" and "Real" repeated over their groups of columns, as merged cells show them."""
    columns = [index for index, maturity in enumerate(years) if maturity]
    headed = [index for index in columns if cells[index]]
    if len(headed) < 2 or headed[0] != columns[0]:
        return cells
    restarts = {after for before, after in pairwise(columns) if (years[after] or 0) <= (years[before] or 0)}
    if not (set(headed[1:]) <= restarts or all(by_words([cells[index]]) != Convention() for index in headed)):
        return cells
    spread = list(cells)
    for before, after in pairwise(columns):
        spread[after] = spread[after] or spread[before]
    return spread
