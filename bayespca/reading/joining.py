"""Making one curve of the histories in several files."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayespca._utils.checks import format_list
from bayespca._utils.findings import Finding
from bayespca._utils.spelling import option
from bayespca.reading.conventions import BASES, GOVERNMENT, PROPERTIES, UNKNOWN, Convention, by_words
from bayespca.reading.hints import Hints
from bayespca.reading.labels import clean
from bayespca.reading.selection import OPTIONS, UNUSUAL, check_alike, names_unknown_series, shared
from bayespca.reading.table import YieldTable, unstack_yields


def choose(tables: list[YieldTable], hints: Hints) -> tuple[list[YieldTable], Convention, list[Finding]]:
    """The tables that make one curve, what that curve is, and notes on what was left out, assumed or overruled."""
    tables = _told_apart_by_name(tables)
    kept = _wanted(tables, hints)
    notes = [
        Finding(f"Left out {table.name}: it is another series.", "left_out") for table in tables if table not in kept
    ]
    # Where the user's columns come from different markets or instruments, they know it.
    properties = list(OPTIONS) if hints.columns else PROPERTIES
    check_alike([(table.name, table.convention) for table in kept], properties, option("series"))
    if not hints.columns:
        _check_no_strangers(kept)
    found = shared([table.convention for table in kept])
    for name, spelt in OPTIONS.items():
        value, stated = getattr(found, name), getattr(hints.stated, name)
        silent = format_list(table.name for table in kept if getattr(table.convention, name) == UNKNOWN)
        if UNKNOWN not in (value, stated) and value != stated:
            text = f"Taken as {stated}, as {option(spelt)} states, though the data seem to be {value}."
            notes.append(Finding(text, "convention"))
        elif stated == UNKNOWN and silent and value in UNUSUAL:
            raise ValueError(
                f"some of the files hold {value} rates, and nothing says that these do: {silent}. If they do, set "
                f"{option(spelt, value)}."
            )
    if unlabelled := [table.name for table in kept if table.convention.kind == UNKNOWN != found.kind]:
        text = f"Taken to be the same series as the other files: {format_list(unlabelled)}."
        notes.append(Finding(text, "convention"))
    return kept, replace(found, **hints.stated.known()), notes


def _told_apart_by_name(tables: list[YieldTable]) -> list[YieldTable]:
    """Files' names count only where they differ: "real_data.csv" alone need not hold real yields."""
    named = [by_words([table.file]) for table in tables]
    differing = [name for name in PROPERTIES if len({getattr(convention, name) for convention in named}) > 1]
    return [
        replace(table, convention=table.convention.filled_from(Convention(**{n: getattr(words, n) for n in differing})))
        for table, words in zip(tables, named, strict=True)
    ]


def _wanted(tables: list[YieldTable], hints: Hints) -> list[YieldTable]:
    """Drop the tables that are known not to be what the user asks for, unless that leaves none."""
    wanted = hints.stated
    for basis in set(map(clean, hints.series)) & set(BASES):
        wanted = wanted.filled_from(Convention(basis=basis))
    for name, value in wanted.known().items():
        tables = [table for table in tables if getattr(table.convention, name) in (value, UNKNOWN)] or tables
    # Swap curves are nominal too, but beside a government's real curve the word means the government's.
    if wanted.basis == "nominal" and any(table.convention.instrument == GOVERNMENT for table in tables):
        tables = [table for table in tables if table.convention.instrument in (GOVERNMENT, UNKNOWN)]
    return tables


def _check_no_strangers(tables: list[YieldTable]) -> None:
    """Refuse files of one series each whose names or codes show that they do not belong together."""
    subjects = {table.subject: table.name for table in tables if table.subject and not table.is_publishers}
    if len(subjects) > 1:
        raise ValueError(
            f"these files' names differ in more than the maturity: {format_list(subjects.values())}. Pick one curve "
            f"with {option('series')}, or name its files alike."
        )
    if any(table.is_publishers for table in tables):
        for table in tables:
            coded = all(" " not in label and names_unknown_series(label) for label in table.maturity_by_label)
            if coded and not table.is_publishers:
                raise ValueError(
                    f"{table.name} holds {format_list(table.maturity_by_label)}, which is no series of the other "
                    f"files' curve. Leave it out, or name every label with {option('columns')}."
                )


def join(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join the tables into one frame, in order of date and maturity."""
    curves = pd.concat(frames) if len(frames) > 1 else frames[0]
    if curves.index.has_duplicates:
        curves = unstack_yields(pd.concat([frame.stack() for frame in frames]))
    curves = curves.sort_index().sort_index(axis=1).rename_axis(index="date", columns="maturity")
    _check_one_scale(curves)
    return curves


def _check_one_scale(curves: pd.DataFrame) -> None:
    """Refuse a whole curve that is a hundred times the one before or after it: the unit changed on the way."""
    sizes = np.abs(curves.to_numpy())
    larger, smaller = np.maximum(sizes[1:], sizes[:-1]), np.minimum(sizes[1:], sizes[:-1])
    # Near zero, ratios mean nothing. Short rates alone have truly fallen that far.
    telling = larger > 0.5
    hundredfold = telling & (larger > 40 * smaller) & (larger < 250 * smaller)
    changed = (hundredfold == telling).all(axis=1) & (hundredfold.sum(axis=1) > 1)
    changed &= hundredfold[:, curves.columns >= 2].any(axis=1)
    if changed.any():
        row = int(changed.argmax())
        column = int(np.flatnonzero(hundredfold[row])[-1])
        raise ValueError(
            f"the whole curve changes its units on {curves.index[row + 1]:%Y-%m-%d}: at {curves.columns[column]:g} "
            f"years, from {curves.iat[row, column]:g} to {curves.iat[row + 1, column]:g}. Put all rows in one unit."
        )
