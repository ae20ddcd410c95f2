"""Which rows and maturities a panel keeps."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca._utils.findings import Finding, Severity
from bayespca._utils.spelling import option
from bayespca.panel.columns import find_maturities
from bayespca.panel.horizon import Pairs
from bayespca.panel.overlap import variance_inflation

MOSTLY_LEFT_OUT, TOO_FEW_ROWS = "mostly_left_out", "too_few_rows"

_MIN_FEW_ROWS, _FEW_ROWS_SHARE = 6, 0.05
_MIN_INDEPENDENT_ROWS = 5


def complete_from(seen: Array) -> Array:
    """For each column, the first row from which it has no gap; the row count if its last row is a gap."""
    return np.where(seen.all(axis=0), 0, len(seen) - seen[::-1].argmin(axis=0))


def complete_but_for_holes(seen: Array, window: pd.DataFrame, pairs: Pairs) -> Array:
    return complete_from(seen | _holes(seen, window, pairs))


def best_start(firsts: Array, rows: int) -> int:
    """The one that keeps the most cells, of columns that are complete from their `firsts` on."""
    candidates = np.unique(firsts)
    cells = (rows - candidates) * (firsts <= candidates[:, None]).sum(axis=1)
    return int(candidates[cells.argmax()]) if cells.any() else 0


def complete_block(
    seen: Array, firsts: Array, window: pd.DataFrame, first: int, notes: list[str]
) -> tuple[Array, Array]:
    """The rows from the `first` on, and the columns that are complete in them."""
    cells = (len(seen) - first) * (firsts <= first).sum()
    remedy = f"pass {option('maturities', 'all')} or a list of those you want, and fit will model the gaps"
    if not cells:
        raise ValueError(f"No maturity is complete {format_span(window.index)}. Change start or end, or {remedy}.")
    if (firsts > first).any():
        gappy = format_list(window.columns[firsts > first])
        notes.append(f"Maturities with gaps are left out: {gappy}. To keep them, {remedy}.")
    if 2 * cells < seen.sum():
        text = f"Keeping only complete maturities leaves out over half of the changes. To keep them, {remedy}."
        notes.append(Finding(text, MOSTLY_LEFT_OUT, Severity.WARNING))
    columns = np.flatnonzero(firsts <= first)
    rows = first + np.flatnonzero(seen[first:, columns].any(axis=1))
    if (lacking := ~seen[first:, columns]).any():
        names = format_list(window.columns[columns[lacking.any(axis=0)]])
        notes.append(f"{lacking.sum()} changes are missing, at {names} years. They are modelled as gaps.")
    return rows, columns


def asked_for(maturities: Iterable[float] | str, available: pd.Index, seen: Array, notes: list[str]) -> Array:
    is_noted = any(getattr(note, "kind", None) == TOO_FEW_ROWS for note in notes)
    if isinstance(maturities, str) and maturities == "all":
        columns, reason = np.flatnonzero(seen.any(axis=0)), "they have no change in the window"
    elif isinstance(maturities, str) or not isinstance(maturities, Iterable):
        raise ValueError(f"maturities={maturities!r} is unknown: give a list of years, or 'all'.")
    else:
        columns, reason = (
            np.unique(find_maturities(list(maturities), available.to_numpy())).astype(int),
            "not asked for",
        )
        if len(empty := columns[~seen[:, columns].any(axis=0)]):
            raise ValueError(
                f"These maturities are empty in the window: {format_list(available[empty])}. Leave them out."
            )
    if len(columns) < len(available) and not is_noted:
        notes.append(f"Maturities left out ({reason}): {format_list(available.delete(columns))}.")
    return columns


def has_enough_rows(seen: Array, pairs: Pairs) -> Array:
    """The columns that three components could be fitted to. If there are none, all that have a change."""
    spans = np.column_stack([pairs.clock[pairs.starts], pairs.clock[pairs.ends]]).astype(float)
    enough = seen.sum(axis=0) >= _MIN_INDEPENDENT_ROWS * variance_inflation(spans)[1] - 1e-9
    return enough if enough.any() else seen.any(axis=0)


def format_span(dates: pd.DatetimeIndex) -> str:
    return f"from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}"


def _holes(seen: Array, window: pd.DataFrame, pairs: Pairs) -> Array:
    """The changes that a few blank cells cost. They are modelled as gaps, and rule out no maturity or start.

    Where a curve's length comes and goes, a date on which it ends short is no such accident.
    """
    few = min(max(_MIN_FEW_ROWS, _FEW_ROWS_SHARE * len(seen)), len(seen) / 5)
    blank = window.isna().to_numpy()
    published = np.logical_or.accumulate(~blank) & np.logical_or.accumulate(~blank[::-1])[::-1]
    erratic = blank & published & ((blank & published).mean(axis=0) > _FEW_ROWS_SHARE)
    ends_short = np.zeros(blank.shape, bool)
    for inward in (slice(None), slice(None, None, -1)):
        ends_short[:, inward] |= np.logical_and.accumulate(blank[:, inward], axis=1) & np.logical_or.accumulate(
            erratic[:, inward], axis=1
        )
    holes = ~seen & ~ends_short[pairs.starts] & ~ends_short[pairs.ends]
    for column in np.flatnonzero(holes.any(axis=0)):
        missing = np.flatnonzero(~seen[:, column])
        for run in np.split(missing, 1 + np.flatnonzero(np.diff(missing) > 1)):
            if len(run) > few:
                holes[run, column] = False
    return holes & (holes.sum(axis=0) <= few)
