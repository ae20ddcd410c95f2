"""The histories in one argument of `read_curves`: a file, an archive, a folder or a DataFrame."""

import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.checks import format_list
from bayespca._utils.spelling import option
from bayespca.reading.conventions import AVERAGES, BANK_OF_ENGLAND_SHEET, UNKNOWN, Convention, by_words
from bayespca.reading.hints import Hints, check_convention
from bayespca.reading.layout import ONE_DATE, find_history
from bayespca.reading.refusals import NoHistory, OtherSeries, naming
from bayespca.reading.selection import Setting, as_stated
from bayespca.reading.sources import Document, documents, files_in, frame_document, read_bytes
from bayespca.reading.table import YieldTable

type Source = str | os.PathLike[str] | pd.DataFrame

_FRED_DAILY = re.compile(r"d(?:gs|fii)\d+(?:mo)?", re.IGNORECASE)


def histories(
    source: Source, sheet: str | None, encoding: str | None, hints: Hints
) -> tuple[list[YieldTable], list[str]]:
    """The histories, and a note on each part that holds none."""
    if isinstance(source, pd.DataFrame):
        return [_history(frame_document("DataFrame", source), None, hints)], []
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"read_curves takes paths and DataFrames, not {type(source).__name__}. Unpack a list with *.")
    path = Path(source).expanduser()
    with naming(str(source)):
        files, others = files_in(path) if os.path.isdir(path) else ([path], [])
    tables, refusals = [], []
    for file in files:
        with naming(str(source if file == path else file)):
            content = read_bytes(file)
            found, members = documents(file.name, content, encoding=encoding)
        others += members
        sha256 = hashlib.sha256(content).hexdigest()
        for document in found:
            try:
                tables.append(replace(_history(document, sheet, hints), sha256=sha256))
            except NoHistory as error:
                refusals.append(error)
    if not tables:
        raise next((error for error in refusals if isinstance(error, OtherSeries)), refusals[-1])
    notes = [f"{path.name}: left out as no table: {format_list(others)}."] if others else []
    return tables, notes + [f"Left out {error}" for error in refusals]


def _history(document: Document, sheet: str | None, hints: Hints) -> YieldTable:
    """The one history in a document."""
    if document.was_read_before:
        hints = replace(hints, maturity_unit=hints.maturity_unit or "years")
    found, refusals = {}, []
    for candidate in _candidate_sheets(document, sheet, hints):
        try:
            found[candidate] = _sheet_history(document, candidate, hints)
        except NoHistory as error:
            refusals.append(error)
    if not found:
        if other_series := [error for error in refusals if isinstance(error, OtherSeries)]:
            raise other_series[0]
        if len(refusals) == 1:
            raise refusals[0]
        raise NoHistory(
            f"{document.name}: none of its {len(refusals)} sheets is a history, with dates one way and maturities the "
            f"other. {ONE_DATE} To see what one sheet lacks, name it with {option('sheet')}."
        )
    chosen = as_stated(list(found), lambda name: found[name].convention, hints.stated)
    if len(chosen) > 1:
        raise ValueError(
            f"{document.name} has curves on sheets {format_list(map(repr, chosen))}. Pick one with {option('sheet')}."
        )
    history = found[chosen[0]]
    if others := [repr(other) for other in document.sheets if other not in chosen]:
        history.notes.append(f"other sheets were not used: {format_list(others)}.")
    return history


def _candidate_sheets(document: Document, sheet: str | None, hints: Hints) -> list[str]:
    names = list(document.sheets)
    if sheet is not None and names != [""]:
        candidates = [name for name in names if name.strip().casefold() == str(sheet).strip().casefold()]
        if not candidates:
            raise ValueError(f"{document.name} has no sheet {sheet!r}, only: {format_list(map(repr, names), 20)}.")
        return candidates
    # The Bank of England's workbooks hold the spot and the forward curve, and the short end of each.
    wants_spot = "forward" not in (hints.stated.kind, by_words(hints.series).kind)
    matches = filter(None, map(BANK_OF_ENGLAND_SHEET.search, names))
    return [match.string for match in matches if match["whole"] and bool(match["spot"]) == wants_spot] or names


def _sheet_history(document: Document, sheet: str, hints: Hints) -> YieldTable:
    name = f"{document.name}, sheet {sheet!r}" if sheet else document.name
    with naming(name):
        grid = document.sheets[sheet]()
        recorded = _recorded(document.attrs)
    with naming(name, grid.advice):
        history = find_history(
            grid, Setting(document.short_name, sheet), hints, is_whole_file=len(document.sheets) == 1
        )
    if recorded.sampling == UNKNOWN and _is_aggregated_by_fred(history):
        recorded = replace(recorded, sampling=hints.stated.sampling).filled_from(Convention(sampling=AVERAGES))
        if hints.stated.sampling == UNKNOWN:
            history.notes.append(
                "these daily series are dated by week or month, so they are taken for FRED's averages. If they were "
                f"downloaded as end of period, set {option('averaged', False)}."
            )
    return replace(
        history,
        convention=recorded.filled_from(history.convention),
        name=name,
        file=document.short_name,
        advice=grid.advice,
        may_show_percent=document.may_show_percent,
        was_read_before=document.was_read_before,
    )


def _is_aggregated_by_fred(history: YieldTable) -> bool:
    """FRED keeps a daily series' code when it lowers the frequency, by default by averaging."""
    dates = history.dates.unique()
    is_periodic = len(dates) > 2 and bool(
        (dates.day == 1).all() or set(np.diff(dates.sort_values()).astype("m8[D]").astype(int)) in ({7}, {14})
    )
    return is_periodic and all(map(_FRED_DAILY.fullmatch, history.maturity_by_label))


def _recorded(attrs: dict[Any, Any]) -> Convention:
    """What a frame's attrs say that it is."""
    stated = check_convention(*(attrs.get(name) for name in ("kind", "basis", "compounding", "averaged")))
    sources = attrs.get("sources")
    first = sources[0] if isinstance(sources, list) and sources and isinstance(sources[0], dict) else {}
    return replace(stated, instrument=first.get("instrument", UNKNOWN), market=first.get("market", UNKNOWN))
