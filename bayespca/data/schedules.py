"""Reading a portfolio's file: one column of years and one of amounts."""

import re
from pathlib import Path

import numpy as np

from bayespca.checks import Array
from bayespca.data.cells import is_gap, is_number, to_numbers
from bayespca.data.labels import clean, parse_maturity
from bayespca.data.sources import documents, read_bytes

_GROUPED = re.compile(r"[-(\u2212]?[1-9]\d{0,2}([.,])\d{3}[-)]?")


def read_schedule(path: Path) -> list[list[float]]:
    """Pairs of years and amount, from a CSV file or a workbook with one sheet."""
    try:
        found, _ = documents(path.name, read_bytes(path), is_key=is_number)
        sheets = [load for document in found for load in document.sheets.values()]
        if len(sheets) != 1:
            raise ValueError(f"it has {len(sheets)} sheets. Keep only the one with the portfolio.")
        return _pairs(sheets[0]().whole()).tolist()
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _pairs(cells: Array) -> Array:
    filled = ~np.vectorize(is_gap, otypes=[bool])(cells)
    lines = np.flatnonzero(filled.any(axis=1))
    first = next((line for line in lines if filled[line].sum() > 1 and any(map(is_number, cells[line]))), None)
    if first is None:
        raise ValueError("it holds no years and amounts.")
    header, lines = lines[lines < first], lines[lines >= first]
    columns = np.flatnonzero(filled[lines].any(axis=0))
    names = [clean(" ".join(map(str, cells[header[-2:], column]))) for column in columns]
    timed = [bool(re.search(r"year|time|term|maturit|tenor", name)) for name in names]
    if len(columns) != 2 or sum(timed) != 1 or re.search(r"month|day|week|quarter", names[timed.index(True)]):
        raise ValueError("it needs two columns under a header: one of years, such as 'years', and one of amounts.")
    body = cells[np.ix_(lines, columns if timed[0] else columns[::-1])]
    body[:, 0] = [parse_maturity(cell) or cell for cell in body[:, 0]]
    values, _ = to_numbers(body, lambda row, _: f"row {lines[row] + 1}")
    if np.isnan(values).any():
        raise ValueError(f"row {lines[np.isnan(values).any(axis=1)][0] + 1} lacks its years or its amount.")
    marked = [cell.strip() for cell in body[:, 1] if isinstance(cell, str) and re.search("[.,]", cell)]
    if marked and all(map(_GROUPED.fullmatch, marked)):
        raise ValueError(f"{marked[0]!r} could be in thousands or have decimals. Save it without thousands separators.")
    return values
