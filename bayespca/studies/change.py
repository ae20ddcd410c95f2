"""A walk from one capital figure to another, one change at a time, on the same random numbers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bayespca import plots
from bayespca._utils.arrays import Array
from bayespca._utils.display import Displayed, Section, rounded
from bayespca._utils.findings import serious
from bayespca._utils.progress import shows_progress
from bayespca.forecast.forecast import Forecast
from bayespca.panel.base import Base
from bayespca.risk.portfolios import Portfolio
from bayespca.risk.tail import Tail
from bayespca.writing.folders import REPORT, staged
from bayespca.writing.pages import Chapters, Picture, render
from bayespca.writing.spreadsheets import write_csv

_SECTIONS = 10


@dataclass(frozen=True, eq=False)
class Stage:
    """The capital after a step. A portfolio of None is not held."""

    step: str
    forecast: Forecast | None
    base: Base
    portfolio: Portfolio | None
    level: float
    count: int

    def capital(self) -> tuple[float, Array]:
        """The value at risk, and that of each tenth of the draws, whose spread gives the Monte Carlo error."""
        if self.portfolio is None:
            return 0.0, np.zeros(_SECTIONS)
        if self.forecast is None:
            raise ValueError("There is no fit to value it on.")
        tail = Tail.of(self.forecast, self.portfolio, self.forecast.panel.base(self.base), self.level, self.count)
        return float(tail.estimate[0]), tail.by_section(_SECTIONS)


def walk(stages: Sequence[Stage]) -> tuple[pd.DataFrame, list[str]]:
    """A stage between the first and the last that cannot be valued is taken together with the next."""

    def error(sections: Array) -> float:
        return float(sections.std(ddof=1) / np.sqrt(_SECTIONS))

    capital, sections = stages[0].capital()
    rows, notes, steps = {"earlier": (capital, capital, error(sections))}, [], []
    for stage in stages[1:]:
        steps.append(stage.step)
        try:
            after, later_sections = stage.capital()
        except ValueError as reason:
            if stage is stages[-1]:
                raise
            notes.append(f"The step {stage.step!r} cannot be taken alone, so it is shown with the next. {reason}")
            continue
        rows[", ".join(steps)] = (after - capital, after, error(later_sections - sections))
        capital, sections, steps = after, later_sections, []
    rows["later"] = (capital, capital, error(sections))
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="step"), ["change", "capital", "monte_carlo_error"])
    table.loc[["earlier", "later"], "change"] = np.nan
    return table, notes


@dataclass(frozen=True, eq=False, repr=False)
class AnalysisOfChange(Displayed):
    """Why capital differs between two runs.

    Attributes
    ----------
    table
        By (portfolio, step): the `change`, the `capital` after it, and the change's `monte_carlo_error`. The rows
        "earlier" and "later" have no change, and the error of their capital.
    """

    table: pd.DataFrame
    notes: tuple[str, ...]

    def sections(self) -> list[Section]:
        sections = [Section("Analysis of change", self.notes)]
        for name in self.table.index.unique("portfolio"):
            steps = self.table.loc[name]
            errors = steps["monte_carlo_error"]
            shown = pd.DataFrame({"amount": steps["change"].fillna(steps["capital"]), "monte_carlo_error": errors})
            sections.append(Section(name, table=rounded(shown, errors.max() / 3)))
        return sections

    @shows_progress("Writing the report")
    def write(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write a page with the waterfall, and the table as CSV.

        Parameters
        ----------
        folder : str or pathlib.Path
            It is made if need be.
        overwrite : bool, default False
            Whether to replace an earlier analysis in it.

        Returns
        -------
        pathlib.Path
            The page's path.

        Examples
        --------
        >>> import bayespca as bp
        >>> run = bp.run({"portfolios": [{"name": "bond", "cash_flows": [[10, 100]]}], "risk": {"sensitivity": False}})
        >>> bp.analysis_of_change(run, run).write("change").name
        'report.html'
        """
        folder, (about, *walks) = Path(folder).expanduser(), self.sections()
        chapters: Chapters = {"The walk": [Picture(partial(plots.waterfall, self), "Capital, step by step."), *walks]}
        is_sound = not serious(self.notes)
        verdict = "Each walk adds up from the earlier capital to the later." if is_sound else "Read the findings first."
        with staged(folder, "comparison", overwrite) as stage:
            (stage / REPORT).write_text(
                render(about.title, is_sound, verdict, [Section("", about.lines)], chapters), encoding="utf-8"
            )
            write_csv(self.table, stage / "analysis_of_change.csv")
        return folder / REPORT
