"""What was read, how it was understood, and where its gaps lie."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.checks import format_list
from bayespca._utils.display import Displayed, Section
from bayespca._utils.progress import shows_progress
from bayespca._utils.spelling import option
from bayespca.panel.changes import changes
from bayespca.panel.horizon import month_ends
from bayespca.panel.selection import complete_from
from bayespca.reading.conventions import UNKNOWN, in_words
from bayespca.reading.histories import Source
from bayespca.reading.labels import format_maturity
from bayespca.reading.read import read_curves
from bayespca.reading.refusals import NoHistory
from bayespca.risk.legs import CashFlows
from bayespca.risk.portfolios import Portfolio
from bayespca.runs.spec import SpecLike, read_spec


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Displayed):
    """The curves read, with tables of their coverage, and any portfolios. Without curves, the first three are None.

    Attributes
    ----------
    coverage
        For each maturity: its first and last date, its count of values, and the gaps between them.
    windows
        For each start at which more maturities become complete at month-ends: which, and how many cells they make.
    """

    curves: pd.DataFrame | None = None
    coverage: pd.DataFrame | None = None
    windows: pd.DataFrame | None = None
    portfolios: dict[str, Portfolio] = field(default_factory=dict)

    def sections(self) -> list[Section]:
        books = [Section(f"Portfolio: {name}", book.contents()) for name, book in self.portfolios.items()]
        return [*self._curve_sections(), *books]

    def _curve_sections(self) -> list[Section]:
        if (curves := self.curves) is None or self.coverage is None:
            return []
        files = [
            f"{source['name']}: {source['layout']} layout, {source['rows']} dates from {source['first']} to "
            f"{source['last']}, in {source['units']}. Maturities in years: {source['labels']}."
            for source in curves.attrs["sources"]
        ]
        files.append(f"In all: {len(curves)} dates, {curves.shape[1]} maturities, {curves.count().sum():,} yields.")
        files.append(_what_they_are(curves.attrs))
        try:
            default = changes(curves).describe()
        except ValueError as error:
            default = [str(error)]
        # Maturities with one and the same coverage share a line.
        runs = (self.coverage != self.coverage.shift()).any(axis=1).cumsum().to_numpy()
        groups = [group for _, group in self.coverage.groupby(runs)]
        coverage = pd.DataFrame([group.iloc[0] for group in groups], [_range(group.index) for group in groups])
        return [
            Section("What was read", files),
            Section("Left out or out of line", curves.attrs["notes"]),
            Section("Coverage", table=coverage.rename_axis("maturity")),
            Section("Windows complete at month-ends, up to the last date", table=self.windows),
            Section("The default panel", default),
        ]


@shows_progress("Reading curves")
def inspect(*paths: Source, model: SpecLike = None, **options: Any) -> Inspection:
    """Read curves or cash flows, and show how they were understood and where their gaps lie.

    Parameters
    ----------
    *paths : str, pathlib.Path or pandas.DataFrame
        CSV, text, Excel, Parquet or zip files, folders of them, or tables; wide or long. Or one file of cash flows
        whose times are terms, or one specification.
    model : str, pathlib.Path or dict, optional
        A specification, as for `run`. Its portfolios are read, and its files of curves unless there are `paths`.
    **options
        Those of `read_curves`.

    Returns
    -------
    Inspection
        With the `curves`, each maturity's `coverage`, and the `windows` in which maturities are complete; and the
        `portfolios`, by name.

    Examples
    --------
    >>> import bayespca as bp
    >>> int(bp.inspect(bp.example_curves()).coverage.at[10.0, "values"])
    456
    """
    if len(paths) == 1 and not isinstance(paths[0], pd.DataFrame) and str(paths[0]).lower().endswith(".toml"):
        return inspect(model=paths[0])
    if model is not None:
        spec = read_spec(model)
        found = Inspection()
        if paths or (spec.data.files and not spec.curves):
            found = _of_curves(read_curves(*paths, **options) if paths else spec.data.read())
        return replace(found, portfolios=spec.build_portfolios())
    try:
        return _of_curves(read_curves(*paths, **options))
    except NoHistory as refusal:
        if len(paths) > 1 or isinstance(path := paths[0], pd.DataFrame):
            raise
        try:
            flows = CashFlows.from_file(path, sheet=options.get("sheet"), encoding=options.get("encoding"))
        except ValueError as error:
            raise ValueError(f"{refusal} Nor can it be read as cash flows without a specification: {error}") from None
        return Inspection(portfolios={Path(path).name: flows})


def _of_curves(curves: pd.DataFrame) -> Inspection:
    days = np.datetime_as_string(curves.index.to_numpy(), "D")
    coverage = {}
    for maturity, seen in zip(curves.columns, curves.notna().to_numpy().T, strict=True):
        rows = np.flatnonzero(seen)
        breaks = np.flatnonzero(np.diff(rows) > 1)
        gaps = format_list((f"{days[rows[i] + 1]} to {days[rows[i + 1] - 1]}" for i in breaks), 3)
        coverage[maturity] = {"first": days[rows[0]], "last": days[rows[-1]], "values": len(rows), "gaps": gaps}

    ends = month_ends(curves.index)
    firsts = complete_from(curves.notna().to_numpy()[ends])
    windows = {}
    for first in np.unique(firsts[firsts < len(ends)]):
        complete, months = curves.columns[firsts <= first], len(ends) - first
        windows[days[ends[first]]] = (months, len(complete), _range(complete), months * len(complete))
    return Inspection(
        curves,
        pd.DataFrame.from_dict(coverage, orient="index").rename_axis("maturity"),
        pd.DataFrame(
            list(windows.values()), pd.Index(windows, name="start"), ["months", "maturities", "range", "cells"]
        ),
    )


def _what_they_are(attrs: dict[Any, Any]) -> str:
    sentence = f"They are {in_words(attrs['kind'], attrs['basis'], attrs['compounding'], attrs['averaged'])}."
    if attrs["currency"] != UNKNOWN:
        sentence += f" Their currency is {attrs['currency']}."
    if unknown := [option(name) for name in ("kind", "basis", "compounding") if attrs[name] == UNKNOWN]:
        sentence += f" Unknown unless you state them: {format_list(unknown)}."
    return sentence


def _range(maturities: pd.Index) -> str:
    return " to ".join(dict.fromkeys(format_maturity(float(years)) for years in maturities[[0, -1]]))
