"""Reading yield curves from files as their publishers issue them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayespca._utils.checks import check_choice, format_list
from bayespca._utils.findings import Finding, Severity, announce, as_findings
from bayespca._utils.progress import shows_progress
from bayespca._utils.spelling import option
from bayespca.reading.cells import label_text
from bayespca.reading.conventions import AVERAGES, UNKNOWN, Convention, check_currency, currency_of
from bayespca.reading.hints import Hints, check_columns, check_convention, check_series
from bayespca.reading.histories import Source, histories
from bayespca.reading.joining import choose, join
from bayespca.reading.labels import PER_YEAR, clean
from bayespca.reading.outliers import find_outliers
from bayespca.reading.refusals import OtherSeries, naming
from bayespca.reading.simulated import simulated_real_curves
from bayespca.reading.sources import check_encoding
from bayespca.reading.table import YieldTable
from bayespca.reading.units import TO_PERCENT, in_percent

EXAMPLE = Path(__file__).parent / "example" / "us_treasury.csv"


@shows_progress("Reading curves")
def read_curves(
    *paths: Source,
    units: str | None = None,
    maturity_unit: str | None = None,
    sheet: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    columns: Mapping[str, float] | None = None,
    series: str | Sequence[str] | None = None,
    kind: str | None = None,
    basis: str | None = None,
    compounding: str | None = None,
    averaged: bool | None = None,
    currency: str | None = None,
) -> pd.DataFrame:
    """Read a history of yield curves, and join several by date and maturity.

    The options are needed only where a file is ambiguous, and the error then names the one to set. The last five
    state what the curve is. They overrule what the file seems to say, and all but the last pick one of several curves.

    Parameters
    ----------
    *paths : str, pathlib.Path or pandas.DataFrame
        CSV, text, Excel, Parquet or zip files, folders of them, or tables; wide or long.
    units : {"percent", "decimal", "basis_points"}, optional
        The unit of the yields.
    maturity_unit : {"years", "quarters", "months", "weeks", "business_days", "days"}, optional
        The unit of maturities that are bare numbers.
    sheet : str, optional
        The sheet's name, where a workbook holds several histories.
    dayfirst : bool, optional
        Whether 01/02/2020 is the first of February.
    encoding : str, optional
        The encoding of text files that are not UTF-8, such as "cp1252" or "cp932".
    columns : mapping of str to float, optional
        Each label's maturity in years, such as `{"EUSA10 Index": 10}`. Only these columns, or in a long table the rows
        with these labels, are kept.
    series : str or list of str, optional
        Text that marks the columns, rows, sheet or file to keep, where there are several curves. An exact match wins,
        a title picks its whole table, and a list picks what all of its items mark.
    kind : {"zero", "par", "forward"}, optional
        The kind of rate.
    basis : {"nominal", "real", "inflation"}, optional
        What the rates are measured in.
    compounding : {"continuous", "annual", "semiannual"}, optional
        How the rates compound or, for par yields, how often the coupon is paid.
    averaged : bool, optional
        Whether each value is an average over a period, such as a month.
    currency : str, optional
        Such as "GBP". By default the publisher's.

    Returns
    -------
    pandas.DataFrame
        Yields in percent, with dates down and maturities in years across, both ascending, and NaN for a gap.
        `attrs["notes"]` lists what was left out or looks wrong, and `attrs["sources"]` how each file was understood.
        `attrs` also has "kind", "basis", "compounding" and "currency", each "unknown" where neither file nor user
        says, and "averaged".

    Examples
    --------
    >>> import bayespca as bp
    >>> bp.example_curves().to_csv("yields.csv")
    >>> bp.read_curves("yields.csv").shape
    (456, 8)
    """
    check_choice("units", units, (None, *TO_PERCENT))
    check_choice("maturity_unit", maturity_unit, (None, *PER_YEAR))
    if dayfirst not in (None, True, False):
        raise ValueError(f"dayfirst must be True, False or None, not {dayfirst!r}.")
    if not paths:
        raise ValueError("read_curves needs at least one file. For the example, call example_curves().")
    check_encoding(encoding)
    stated = check_convention(kind, basis, compounding, averaged)
    hints = Hints(maturity_unit, dayfirst, check_series(series), check_columns(columns), stated)
    tables, notes = _all_histories(paths, sheet, encoding, hints)
    _check_all_found(columns or {}, tables)
    tables, convention, remarks = choose(tables, hints)

    frames, sources = [], []
    for table in tables:
        frame, unit = _yields(table, units)
        frames.append(frame)
        sources.append(_description(table, frame, unit, convention))
        notes += [f"{table.name}: {note}" for note in table.notes]
        if empty := [label for label, years in table.maturity_by_label.items() if years not in frame.columns]:
            notes.append(f"{table.name}: left out as empty: {format_list(empty)}.")
    with naming(format_list(table.name for table in tables)):
        curves = join(frames)
    outliers = [Finding(f"Check the data: {text}", "outlier", Severity.WARNING) for text in find_outliers(curves)]
    announce(outliers)
    curves.attrs = {
        "notes": [*as_findings(notes, "left_out"), *remarks, *outliers],
        "sources": sources,
        "kind": convention.kind,
        "basis": convention.basis,
        "compounding": convention.compounding,
        "averaged": convention.sampling == AVERAGES,
        "currency": check_currency(currency or _recorded_currency(paths) or currency_of(convention.market)),
    }
    return curves


def example_curves(basis: str = "nominal") -> pd.DataFrame:
    """Load US Treasury month-end par yields from 1982 to 2019, at eight maturities from 3 months to 10 years.

    The figures come from the US Treasury by way of pyesg (MIT licence); see the NOTICE beside the file.

    Parameters
    ----------
    basis : {"nominal", "real"}, default "nominal"
        "real" gives a simulated zero curve from 2 to 10 years on the same dates, to try a model of two curves with.

    Returns
    -------
    pandas.DataFrame
        Yields in percent, as `read_curves` gives them.

    Examples
    --------
    >>> import bayespca as bp
    >>> bp.example_curves().shape
    (456, 8)
    """
    check_choice("basis", basis, ("nominal", "real"))
    nominal = read_curves(EXAMPLE, kind="par", basis="nominal", compounding="semiannual", currency="USD")
    return nominal if basis == "nominal" else simulated_real_curves(nominal)


def _all_histories(
    paths: Sequence[Source], sheet: str | None, encoding: str | None, hints: Hints
) -> tuple[list[YieldTable], list[str]]:
    """Every argument must hold a history, though not every one the series that is asked for."""
    tables, notes, refusals = [], [], []
    for path in paths:
        try:
            found, skipped = histories(path, sheet, encoding, hints)
        except OtherSeries as error:
            refusals.append(error)
        else:
            tables += found
            notes += skipped
    if not tables:
        raise refusals[0]
    return tables, notes + [f"Left out {error}" for error in refusals]


def _recorded_currency(paths: Sequence[Source]) -> str | None:
    """The currency of any tables that were read before."""
    found = {path.attrs.get("currency", UNKNOWN) for path in paths if isinstance(path, pd.DataFrame)} - {UNKNOWN}
    if len(found) > 1:
        raise ValueError(f"These tables are in different currencies: {format_list(sorted(found))}. Read them apart.")
    return next(iter(found), None)


def _check_all_found(columns: Mapping[str, float], tables: list[YieldTable]) -> None:
    found = {clean(label) for table in tables for label in table.maturity_by_label}
    if missing := [label for label in columns if clean(label_text(label)) not in found]:
        raise ValueError(f"{option('columns')} names labels that were not found: {format_list(map(repr, missing))}.")


def _yields(table: YieldTable, units: str | None) -> tuple[pd.DataFrame, str]:
    """A table's yields in percent, and a phrase on their unit in the file."""
    with naming(table.name, table.advice):
        numbers = table.numbers()
    with naming(table.name):
        values, unit = in_percent(table, numbers, units)
        return table.laid_out(values), unit


def _description(table: YieldTable, yields: pd.DataFrame, units: str, convention: Convention) -> dict[str, Any]:
    dates = yields.index
    return {
        "name": table.name,
        "sha256": table.sha256,
        "layout": table.layout,
        "units": units,
        "largest": float(yields.abs().max(axis=None)),
        "rows": len(dates),
        "first": f"{dates.min():%Y-%m-%d}",
        "last": f"{dates.max():%Y-%m-%d}",
        "labels": format_list(f"{label[-40:]!r} = {years:.4g}" for label, years in table.maturity_by_label.items()),
        "instrument": convention.instrument,
        "market": convention.market,
    }
