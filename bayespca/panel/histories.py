"""The curves that a panel is made from: one history, or several by name."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.checks import format_list
from bayespca._utils.findings import Finding, as_findings
from bayespca.curves.types import CurveType
from bayespca.panel.columns import about_curve
from bayespca.panel.selection import format_span
from bayespca.panel.stale import without_stale_values
from bayespca.reading.conventions import UNKNOWN, by_words
from bayespca.reading.frames import When, tidy, within
from bayespca.reading.units import LOW_PERCENT

MAX_CURVES, _MAX_NAME_LENGTH = 20, 40

type Curves = pd.DataFrame | Mapping[Any, pd.DataFrame]


def by_name(curves: Curves) -> dict[str | None, pd.DataFrame]:
    """A table that stands alone has the name None."""
    if not isinstance(curves, Mapping):
        return {None: curves}
    if not 0 < len(curves) <= MAX_CURVES:
        raise ValueError(f"Give from 1 to {MAX_CURVES} curves, not {len(curves)}.")
    for name in curves:
        if not (isinstance(name, str) and 0 < len(name.strip()) <= _MAX_NAME_LENGTH) and list(curves) != [None]:
            raise ValueError(f"A curve's name must be text of 1 to {_MAX_NAME_LENGTH} characters, not {name!r}.")
    return dict(curves)


def for_each(option: str, value: Any, names: list[str | None], default: Any = None) -> dict[str | None, Any]:
    """An option that is the same for every curve, or a dictionary by name."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(names, value)
    if unknown := [name for name in value if name not in names]:
        known = "The curve has no name" if names == [None] else f"The curves are {format_list(map(repr, names))}"
        raise ValueError(f"{option} names a curve that is not there: {unknown[0]!r}. {known}.")
    return {name: value.get(name, default) for name in names}


def tidied(curves: Curves) -> dict[str | None, pd.DataFrame]:
    """Put each curve in the form that `read_curves` gives, with its conventions."""
    found = {}
    for name, given in by_name(curves).items():
        with about_curve(name):
            found[name] = tidy(given)
            found[name].attrs = vars(CurveType.of(given)).copy()
    return found


@dataclass(frozen=True, eq=False)
class CurveHistory:
    """One curve's `yields` without stale values, the `dates` of the window, and notes on what was left out."""

    name: str | None
    yields: pd.DataFrame
    dates: pd.DatetimeIndex
    type: CurveType
    notes: list[str]
    sources: tuple[dict[str, Any], ...]

    @classmethod
    def of(cls, name: str | None, curves: pd.DataFrame, start: When, end: When) -> "CurveHistory":
        with about_curve(name):
            yields = tidy(curves)
            notes, sources = list(curves.attrs.get("notes", ())), tuple(curves.attrs.get("sources", ()))
            if (known := within(yields.index, None, end)).any():
                # Later curves have no say in what was stale.
                fresh, stale = without_stale_values(yields[known])
                yields, notes = pd.concat([fresh, yields[~known]], sort=False), notes + stale
            window = yields[within(yields.index, start, end)]
            if window.empty:
                raise ValueError(f"No curve lies from {start} to {end}: they run {format_span(yields.index)}.")
            if outside := len(yields) - len(window):
                notes.append(f"{outside} dates lie outside the window asked for.")
            # A table keeps its attrs when it is divided by 100.
            as_read = max((source.get("largest", 0) for source in sources), default=np.inf)
            if np.nanmax(np.abs(yields.to_numpy())) < min(LOW_PERCENT, as_read / 99):
                raise ValueError(
                    "No yield reaches 0.25, so they may be decimals, and not percent. Say which with "
                    "bp.read_curves(curves, units='decimal') or units='percent'."
                )
            if (stated := CurveType.of(curves)).basis == UNKNOWN:
                # A curve that is called real must not be given a nominal one's lower bound or shocks.
                stated = replace(stated, basis=by_words([name or ""]).basis)
            return cls(name, yields, window.index, stated, notes, sources)

    def about(self, notes: list[str]) -> list[Finding]:
        """Notes on this curve, under its name."""
        found = as_findings(notes, "left_out")
        return found if self.name is None else [note.reworded(f"{self.name}: {note}") for note in found]
