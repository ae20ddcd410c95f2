"""A file of named moves, and one of drivers."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca.reading import headings
from bayespca.reading.cells import Percentage, label_text, written_units
from bayespca.reading.labels import clean, parse_bare, parse_maturity, snap_to_month
from bayespca.reading.small_tables import Column, PathLike, Reading, SmallTable, opened, table_of
from bayespca.reading.units import stated_units

# In percent. A larger figure is more likely a share of the rate, as in Solvency II's tables.
_LARGEST_MOVE = 10
_UNIT = re.compile(r"(?i)\s*[(\[](?:in )?(?:%|percent|bps?)[)\]]$")


def split_label(label: object) -> tuple[str | None, float] | None:
    """The curve, if any, and the years of a label such as 10, "10Y" or "real 10Y"."""
    if bare := parse_bare(label):
        return None, snap_to_month(bare)
    parts = re.fullmatch(r"(?s)(?:(.*?)\s+)??(\d\S*(?:\s+[^\W\d]+)?|\S*)", _UNIT.sub("", str(label).strip()))
    return (parts[1], years) if parts and (years := parse_maturity(parts[2])) else None


def read_moves(path: PathLike, **options: Any) -> pd.DataFrame:
    """Moves in basis points, by name and (curve, maturity). The file has the names down or across."""
    with opened(path, reading := Reading(**options)) as grid:
        table = table_of(grid, reading)
        stub = _stub(table)
        others = [one for one in table.columns if one is not stub and one.has_figures]
        columns = [one for one in others if split_label(one.name) or not headings.is_harmless(one.name, one.values)]
        table.account_for(stub, *columns)
        across, down = [one.name for one in columns], list(map(label_text, stub.cells))
        # Maturities with units beat bare numbers, which could as well be the years of past events.
        ranks = [all(map(split_label, labels)) * (1 + (not all(map(parse_bare, labels)))) for labels in (across, down)]
        if not columns or not any(ranks) or ranks == [2, 2]:
            raise ValueError("it needs maturities such as 10Y either along its header or down its first column.")
        is_turned = ranks[1] > ranks[0] or (ranks[1] == ranks[0] and headings.subject(stub.name) == "time")
        names, labels = (across, down) if is_turned else (down, across)
        heading = stub.name if is_turned or headings.subject(stub.name) == "time" else "maturity"
        years = table.years(heading, np.array([label if parse_bare(label) else 0 for label in labels], object))
        keys = [
            (None, snap_to_month(bare)) if bare else split_label(text) for text, bare in zip(labels, years, strict=True)
        ]

        values = _basis_points(table, stub, columns)
        moves = pd.DataFrame(values.T if is_turned else values, names, pd.Index(keys, tupleize_cols=False))
        is_total = [headings.is_total(name) and np.allclose(2 * move, moves.sum()) for name, move in moves.iterrows()]
        return moves[~np.array(is_total)]


def _stub(table: SmallTable) -> Column:
    """The column of maturities, or else of the moves' names."""
    others = [one for one in table.columns if one.values and not split_label(one.name)]
    if not others:
        raise ValueError("it needs a column of the moves' names, or of maturities.")
    return min(others, key=lambda one: (headings.subject(one.name) != "time", headings.is_note(one.name, one.values)))


def _basis_points(table: SmallTable, stub: Column, columns: list[Column]) -> Array:
    """The moves in basis points. Only a row's or a column's label can say that it is in percentage points."""
    values = np.column_stack([table.amounts(one, is_money=False) for one in columns])
    cells = np.column_stack([one.cells for one in columns])
    by_column = np.array([stated_units([one.name]) == {"percent"} for one in columns])
    by_row = np.array([stated_units([cell]) == {"percent"} for cell in stub.cells])
    in_percent, marks = by_column | by_row[:, None], written_units(cells)
    has_percent = "percent" in marks or stated_units([table.titles, stub.name]) - {"basis_points"}
    if any(isinstance(cell, Percentage) for cell in cells.flat) or (has_percent and not in_percent.all()):
        raise ValueError("its moves are in percent, which may be points or shares of a rate. Give basis points.")
    in_percent &= ~marks.get("basis_points", np.zeros(cells.shape, bool))
    if (np.abs(values[in_percent]) > _LARGEST_MOVE).any():
        raise ValueError("its moves in percent seem to be shares of the rate. Give them in basis points.")
    return np.where(in_percent, 100 * values, values)


def read_drivers(path: PathLike) -> pd.DataFrame:
    """The columns headed PC1, PC2 and so on, by the file's own `scenario` numbers if it has them."""
    with opened(path, Reading()) as grid:
        table = table_of(grid, Reading())
        drivers = {one.name: table.rates(one) for one in table.columns if re.fullmatch(r"pc ?\d+", clean(one.name))}
        if not drivers:
            raise ValueError("it needs columns headed PC1, PC2 and so on.")
        for column in table.columns:
            if re.fullmatch(r"scenario(?: id| no| number)?", headings.words(column.name)):
                labels = pd.Index(map(label_text, column.cells), name="scenario")
                return pd.DataFrame(drivers, labels.astype(int) if labels.str.isdigit().all() else labels)
        return pd.DataFrame(drivers)
