"""Tables with one row for each date and maturity."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca._utils.spelling import option
from bayespca.reading import labels as lb
from bayespca.reading.cells import check_legible, is_gap, is_number, label_text
from bayespca.reading.conventions import by_words
from bayespca.reading.dates import possible_dates
from bayespca.reading.refusals import NoHistory
from bayespca.reading.selection import CURVE_KEY, Series, Setting, as_stated, matching, one_curve, shared
from bayespca.reading.table import DatedTable, YieldTable
from bayespca.reading.units import stated_units
from bayespca.reading.words import MATURITY_NAME, MONTH_WORDS, YEAR_WORDS

_MATURITY_NAME = re.compile(rf"{MATURITY_NAME}|^(?!year$|month$|jahr$|monat$)(?:{YEAR_WORDS}|{MONTH_WORDS})$")
_VALUE_NAME = re.compile(r"value|yield|rate|wert|rendite|spot|zero|värde|verdi|værdi|waarde|valeur|valor|taux")


def _name_row(table: DatedTable) -> int:
    """The fullest header row, which is neither a title nor a row of units."""
    return max(table.header, key=lambda row: sum(not is_gap(cell) for cell in table.cells[row]))


def column_names(table: DatedTable) -> list[str]:
    return [lb.clean(label_text(cell)) for cell in table.cells[_name_row(table)]]


def label_column(table: DatedTable) -> int | None:
    """The column that gives each row's maturity, if there is one."""
    names, scored = column_names(table), []
    for column in table.others:
        labels = pd.unique(table.body[:, column])[:2000]
        # Under a name such as "10-year maturity" stand yields.
        named = bool(_MATURITY_NAME.search(names[column])) and not lb.series_maturity(names[column])
        if table.hints.columns:
            if given := {lb.clean(label_text(label)) for label in labels} & set(table.hints.columns):
                scored.append((len(given), named, 0, column))
            continue
        stated = set(filter(None, map(lb.series_maturity, labels)))
        named = named and any(map(lb.parse_bare, labels))
        if stated or named:
            # Codes beat descriptions, which can mention a maturity without being a yield.
            scored.append((len(stated) > 1, named, -max(len(str(label)) for label in labels), column))
    return max(scored)[-1] if scored else None


def read_long(table: DatedTable, setting: Setting) -> YieldTable | None:
    """The history, if a column gives each row's maturity."""
    names, labelled = column_names(table), label_column(table)
    if labelled is None:
        return None
    rest = [column for column in table.others if column != labelled]
    sample = table.body[:: len(table.body) // 50 + 1]
    numeric = [column for column in rest if any(map(is_number, sample[:, column]))]
    valued, terms = _value_column(table, numeric)
    table.check_other_rows(_name_row(table), [valued])

    asked = set(map(lb.clean, terms))
    keys = [column for column in rest if column != valued and _is_key(table, column, column in numeric, asked)]
    groups, everything = _series(table, labelled, keys)
    titles = [label_text(cell) for row in table.header if row != _name_row(table) for cell in table.cells[row]]
    setting = replace(setting, titles=[*filter(None, titles), names[valued]])
    picked = _with_maturities(table, matching(everything, setting, terms), names[labelled])
    used = one_curve([one for one in picked if one.years], setting, table.hints)

    if other_rows := (~np.isin(groups, [one.position for one in picked])).sum():
        table.notes.append(f"{other_rows} rows of other series than {format_list(map(repr, terms))} were left out.")
    by_group = {one.position: one for one in used}
    if unused := dict.fromkeys(one.label or "(no label)" for one in picked if one.position not in by_group):
        table.notes.append(f"series left out as no maturity of this curve: {format_list(unused)}.")
    if ignored := [names[column] for column in rest if column != valued and names[column]]:
        table.notes.append(f"columns not used: {format_list(ignored)}.")

    keep = np.isin(groups, list(by_group))
    body, dates, groups = table.body[keep], table.dates[keep], groups[keep]
    years = np.array([by_group[one.position].years if one.position in by_group else None for one in everything], float)
    # Other columns' names say nothing about the yields' unit.
    unit_cells = [cell for column in rest if "unit" in names[column] for cell in pd.unique(body[:, column])]
    return YieldTable(
        cells=table.without_holidays(body[:, [valued]], dates)[:, 0],
        dates=dates,
        maturities=years[groups],
        labels=np.array([one.label for one in everything], dtype=object)[groups],
        layout="long",
        stated_units=stated_units([*setting.titles, *unit_cells]),
        convention=shared([one.convention for one in used]),
        is_publishers=any(one.is_publishers for one in used),
        notes=table.notes,
    )


def _value_column(table: DatedTable, numeric: list[int]) -> tuple[int, list[str]]:
    """The column of yields, and those terms of the series asked for that are left to pick rows."""
    names, columns, terms = column_names(table), numeric, []
    for term in table.hints.series:
        containing = [column for column in columns if lb.clean(term) in names[column]]
        # "EUR" picks the rows that have it, even if a column is named "amount_eur".
        if containing and not table.has_cell(term):
            columns = [column for column in containing if lb.clean(term) == names[column]] or containing
        else:
            terms.append(term)
    columns = as_stated(columns, lambda column: by_words([names[column]]), table.hints.stated)
    columns = [column for column in columns if _VALUE_NAME.search(names[column])] or columns
    if len(columns) != 1:
        raise ValueError(
            "it has a row for each maturity, but which column holds the yields is unclear: "
            f"{format_list(names[column] for column in columns) or 'none has numbers'}. "
            f"Pick one with {option('series')}."
        )
    return columns[0], terms


def _is_key(table: DatedTable, column: int, has_numbers: bool, asked: set[str]) -> bool:
    """Whether a column says which series a row belongs to. Numbers do only by their name, or if the user asks."""
    if CURVE_KEY.fullmatch(column_names(table)[column]):
        return True
    if has_numbers or possible_dates(table.body[0, column]):
        return bool(asked) and any(lb.clean(label_text(cell)) in asked for cell in pd.unique(table.body[:, column]))
    return True


def _series(table: DatedTable, labelled: int, keys: list[int]) -> tuple[Array, list[Series]]:
    """Each row's position among the series, and the series in order of appearance."""
    groups = np.zeros(len(table.body), int)
    for column in [labelled, *keys]:
        codes, values = pd.factorize(table.body[:, column], use_na_sentinel=False)
        groups = pd.factorize(groups * len(values) + codes)[0]
    names = column_names(table)
    curve_keys = [column for column in keys if CURVE_KEY.fullmatch(names[column])]
    series = []
    for position, row in enumerate(table.body[np.unique(groups, return_index=True)[1]]):
        texts = list(filter(None, map(label_text, row[[labelled, *keys]])))
        curve = " ".join(text for text in map(label_text, row[curve_keys]) if not lb.series_maturity(text))
        series.append(Series(position, label_text(row[labelled]), None, texts, curve))
    return groups, series


def _with_maturities(table: DatedTable, series: list[Series], caption: str) -> list[Series]:
    labels = list(dict.fromkeys(one.label for one in series))
    if table.hints.columns:
        years = [table.hints.columns.get(lb.clean(label)) for label in labels]
        if not any(years):
            raise NoHistory(f"that series has none of the labels in {option('columns')}.")
    else:
        years = list(map(lb.series_maturity, labels))
        check_legible(label for label, maturity in zip(labels, years, strict=True) if not maturity)
        if not any(years):
            years = lb.bare_maturities(labels, [caption], table.hints.maturity_unit)
    maturities = dict(zip(labels, years, strict=True))
    return [replace(one, years=maturities[one.label]) for one in series]
