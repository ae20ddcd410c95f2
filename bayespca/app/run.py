"""A specification and curves in, every result out: what `bayespca run` and `bayespca backtest` compute."""

import datetime as dt
import os
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bayespca._utils.checks import format_list, resolve_seed, warn
from bayespca._utils.display import Section
from bayespca._utils.findings import Finding
from bayespca._utils.progress import shows_progress
from bayespca._utils.provenance import fingerprint, library_versions
from bayespca.app.explain import RunLike, SavedRun, analysis_of_change
from bayespca.fitting.fits import announced
from bayespca.fitting.steps import estimate
from bayespca.model.models import BoltOn
from bayespca.panel.changes import with_warnings
from bayespca.panel.columns import about_curve
from bayespca.panel.histories import Curves, by_name, tidied
from bayespca.reading.frames import within
from bayespca.reading.read import example_curves
from bayespca.report import summary
from bayespca.report.chapters import chapters_of, findings_in, write_results
from bayespca.risk.building import risk_model, risk_model_of
from bayespca.risk.hedges import named_instruments
from bayespca.risk.legs import KeyRates
from bayespca.risk.moves import losses_under
from bayespca.risk.portfolios import Sum
from bayespca.risk.projection import check_projectable, project
from bayespca.runs.capital import Capital
from bayespca.runs.figures import Figures
from bayespca.runs.spec import Spec, SpecLike, read_spec
from bayespca.runs.spec_tables import DataTable
from bayespca.studies.backtest import backtest
from bayespca.studies.backtest_result import Backtest
from bayespca.studies.sensitivity import Question, followed, sensitivity_table
from bayespca.studies.volatility_models import VolatilityModels
from bayespca.writing.pages import Chapters


class Results(Figures):
    """The results of `run`. `spec` has the seed and the data's fingerprint, and repeats them exactly."""

    @shows_progress("Writing the report")
    def write(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the report, the workbook, the posterior, the specification and the tables.

        Parameters
        ----------
        folder : str or pathlib.Path
            It is created if need be.
        overwrite : bool, default False
            Whether to replace an earlier result in it.

        Returns
        -------
        pathlib.Path
            The report's path.

        Examples
        --------
        >>> import bayespca as bp
        >>> bp.run({"risk": {"sensitivity": False}}).write("results", overwrite=True).name
        'report.html'
        """
        return write_results(self, lambda: self._chapters, Path(folder).expanduser(), overwrite)

    @cached_property
    def _chapters(self) -> Chapters:
        return chapters_of(self)

    @property
    def findings(self) -> list[Finding]:
        return findings_in(self._chapters, self)

    def sections(self) -> list[Section]:
        """The report's first screen."""
        opening = Section(self.spec.title, [summary.verdict(self)])
        return [opening, *summary.first_screen(self, self.findings)]


@shows_progress("Running")
def run(
    spec: SpecLike = None,
    curves: Curves | None = None,
    *,
    previous: RunLike | None = None,
    backtest: bool = False,
    executor: Executor | None = None,
    progressbar: bool = True,
) -> Results:
    """Fit, compare, stress and revalue, as a specification says.

    Parameters
    ----------
    spec : str, pathlib.Path or dict, optional
        A TOML file, the name of a shipped one such as "textbook", or a dictionary of the same tables. By default the
        shipped "default".
    curves : pandas.DataFrame or dict, optional
        As for `changes`. By default those in the specification's files, or else the example.
    previous : Results, str or pathlib.Path, optional
        An earlier run or its folder, for an analysis of the change in capital since then.
    backtest : bool, default False
        Whether to add the backtest that the specification describes.
    executor : concurrent.futures.Executor, optional
        Where to run the refits of the sensitivity table and the backtest. By default on two threads.
    progressbar : bool, default True
        Whether to show progress, in a terminal or a notebook, once the work has taken a second.

    Returns
    -------
    Results
        With `fit`, which describes history; `risk`, the forecast; and `stresses`,
        `volatility_stresses`, `losses`, `hedges`, `sensitivity`, `paths`, `projections`, `change`,
        `backtest` and `write(folder)`.

    Examples
    --------
    >>> import bayespca as bp
    >>> results = bp.run({"risk": {"sensitivity": False}, "portfolios": [{"name": "bond", "cash_flows": [[5, 100]]}]})
    >>> results.losses["bond"].value_at_risk > 0
    True
    """
    spec = read_spec(spec)
    earlier = None if previous is None else SavedRun.of(previous)
    if earlier and not (spec.portfolios and earlier.spec.portfolios):
        raise ValueError("An analysis of change needs [[portfolios]] in this run and in the previous one.")
    curves = _curves(spec, curves)
    spec = spec.changed(
        data={"fingerprint": _fingerprint(curves)}, sampler={"random_seed": resolve_seed(spec.sampler.random_seed)}
    )
    spec = spec.model_copy(update={"saved_by": library_versions()["bayespca"]})
    data = spec.forecast_options
    panel = with_warnings(data.panel(curves)).with_overlap(spec.model.overlap)
    model = spec.build_forecast_model(spec.build_views(curves, panel))
    base, level, books = spec.build_base(panel), spec.risk.level, spec.build_portfolios()
    # Before any sampling, so that a portfolio that does not fit the curve is refused at once.
    for book in spec.portfolios:
        try:
            books[book.name].on(base)
            if instruments := named_instruments(book.build_instruments()):
                Sum(tuple(leg for one in instruments.values() for leg in one.legs)).on(base)
            elif book.hedge_with is not None:
                panel.columns.find(book.hedge_with)
            if spec.risk.moves:
                losses_under(books[book.name], base, spec.risk.moves, spec.risk.moves_kind)
        except ValueError as error:
            raise ValueError(f"Portfolio {book.name!r}: {error}") from None

    result = forecast = announced(estimate(model, panel))
    if spec.has_two_models:
        result = announced(
            estimate(spec.build_model(), spec.change_options.panel(curves).with_overlap(spec.model.overlap))
        )
    posterior, options = forecast.estimate, spec.build_risk_options(panel)
    risk, classical, scenarios, table = risk_model_of(posterior, options), None, None, None
    if spec.scenarios.format:
        wanted, grid = spec.scenarios, spec.scenarios.build_extrapolation()
        count = wanted.count or (None if wanted.drivers else spec.risk.scenarios)
        scenarios = risk.scenario_table(
            base, n=count, drivers=wanted.drivers, maturities=wanted.maturities, extrapolation=grid
        )
    if books and result.panel.complete_rows is not None:
        mean = spec.build_risk_options(result.panel).mean
        classical = risk_model(result.classical, mean=mean, random_seed=risk.random_seed)
    completed = {name: risk.given(moves, base) for name, moves in (spec.risk.partial_moves or {}).items()}
    capital = {book.name: Capital.of(spec, book, risk, classical, base, completed) for book in spec.portfolios}
    both = VolatilityModels.around(posterior, spec.build_conditional(), result.estimate)
    if spec.risk.sensitivity:
        question = Question(followed(panel.columns), books, base, level, spec.risk.scenarios, options)
        table = sensitivity_table(curves, data, model, posterior, question, executor, both.fits)
    by_model = both.stresses(options, base, level)
    # Nothing more needs the constant model's draws, which are large.
    both = replace(both, constant=None)
    stresses = risk.stresses(base, level=level)
    results = Results(
        spec, dt.date.today(), result, risk, base, stresses, capital, table, both, by_model, scenarios, completed
    )
    if years := spec.paths.years:
        paths = risk.paths(years, base, n=spec.paths.count or 10_000, reversion=spec.paths.build_reversion())
        projections = {
            book.name: project(check_projectable(books[book.name], base), base, paths, book.threshold or 0.0)
            for book in spec.portfolios
            if not any(isinstance(leg, KeyRates) for leg in books[book.name].legs)
        }
        results = replace(results, paths=paths, projections=projections)
    return replace(
        results,
        change=analysis_of_change(earlier, results) if earlier else None,
        backtest=_whole(_backtest(spec, curves, executor=executor)) if backtest else None,
    )


def _whole(record: Backtest) -> Backtest:
    """A backtest returns what it has when it is interrupted, but a run must stop."""
    if record.unfinished:
        raise KeyboardInterrupt
    return record


def run_backtest(spec: Spec, **running: Any) -> Backtest:
    """The backtest of a specification's data, model and portfolios."""
    if spec.views or spec.risk.mean != "zero" or spec.risk.state not in ("latest", "long_run"):
        warn("The backtest leaves out views, any mean change and any dated state: they rest on what is known today.")
    return _backtest(spec, _curves(spec, None), **running)


def _backtest(spec: Spec, curves: dict[str | None, pd.DataFrame], **running: Any) -> Backtest:
    data, model = spec.change_options, spec.build_model()
    curves = {name: frame[within(frame.index, None, data.end)] for name, frame in curves.items()}
    options: dict[str, Any] = (
        vars(data)
        | vars(model)
        | {"history_start": data.start, "volatility": spec.build_conditional(), "overlap": spec.model.overlap}
    )
    options = {
        name: value
        for name, value in options.items()
        if name not in ("start", "end", "views", "chains", "waits_for_rows")
    }
    options |= {"track": spec.model.track, "whole_history": spec.has_two_models}
    # The state of a later date would be hindsight.
    options["state"] = "long_run" if spec.risk.state == "long_run" else "latest"
    if isinstance(model, BoltOn):
        options["scores_prior"] = options.pop("prior")
    if spec.sampler.random_seed is None:
        del options["random_seed"]
    books = spec.build_portfolios()
    options |= spec.backtest.given() | running
    return backtest(curves, portfolio=books or None, level=spec.risk.level, residual=spec.risk.residual, **options)


def _curves(spec: Spec, given: Curves | None) -> dict[str | None, pd.DataFrame]:
    sources = spec.sources
    is_example = given is None and not any(source.files for source in sources.values())
    if given is None:
        curves = {name: _read(name, source, is_example) for name, source in sources.items()}
    else:
        curves = by_name(given)
        if spec.curves and set(curves) != set(sources):
            raise ValueError(f"The specification is for the curves {format_list(sources)}. Give a dictionary of those.")
    for name, frame in curves.items():
        stated = sources.get(name, spec.data).given("kind", "basis", "compounding", "averaged", "currency")
        if isinstance(frame, pd.DataFrame) and stated:
            curves[name] = frame.copy()
            curves[name].attrs |= stated
    if spec.data.fingerprint not in (None, _fingerprint(curves)):
        if is_example:
            raise ValueError("This specification was saved from a run on other curves than the example. Give them too.")
        warn("These are not the curves that the specification was saved with, so the numbers will differ.")
    return curves


def _read(name: str | None, source: DataTable, is_example: bool) -> pd.DataFrame:
    with about_curve(name):
        if is_example and name in (None, "nominal", "real"):
            return example_curves(name or "nominal")
        if not source.files:
            raise ValueError("It has no files. Give it some, or give files that hold all the curves.")
        return source.read()


def _fingerprint(curves: dict[str | None, pd.DataFrame]) -> str:
    names, tables = sorted(curves, key=str), tidied(curves)
    return fingerprint(*(tables[name] for name in names), context=" ".join(filter(None, names)))
