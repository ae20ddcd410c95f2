"""The validation report of a run: what goes on its page and in its folder."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from bayespca import plots
from bayespca._utils.display import Section
from bayespca._utils.findings import Finding
from bayespca._utils.parallel import one_blas_thread
from bayespca.fitting.result import Fit
from bayespca.fitting.sections import (
    components_section,
    description_section,
    eigenvalue_section,
    shown_residual,
    spread_section,
    views_section,
    volatility_section,
)
from bayespca.forecast.tail_check import tail_section
from bayespca.plots.choices import view_intervals
from bayespca.plots.risk import stress_curves
from bayespca.report import portfolio_sections, sections, summary
from bayespca.report.findings import as_reported, said_once
from bayespca.report.tables import path_table, provenance, result_tables
from bayespca.runs.figures import Figures
from bayespca.writing.folders import REPORT, staged
from bayespca.writing.pages import APPENDIX, Chapters, Item, Picture, render, sections_in
from bayespca.writing.spreadsheets import write_csv, write_workbook

_MAX_SPEC_LINES = 150


def write_results(results: Figures, get_chapters: Callable[[], Chapters], folder: Path, overwrite: bool) -> Path:
    with staged(folder, "run", overwrite) as stage, one_blas_thread():
        # First, because each file is built in memory, and the chapters leave large draws there too.
        results.fit.save(stage / "posterior.nc")
        if results.has_two_models:
            results.forecast_fit.save(stage / "forecast.nc")
        (stage / "specification.toml").write_text(results.spec.toml(), encoding="utf-8")
        opening = summary.first_screen(results, findings_in(get_chapters(), results))
        chapters = said_once(get_chapters(), results)
        page = render(results.spec.title, results.passed, summary.verdict(results), opening, chapters)
        (stage / REPORT).write_text(page, encoding="utf-8")
        tables = result_tables(results)
        for name, table in tables.items():
            write_csv(table, stage / f"{name}.csv")
        if results.scenarios is not None:
            _write_table(results.scenarios, stage / f"scenarios.{results.spec.scenarios.format}")
        if results.spec.paths.format and results.paths is not None:
            _write_table(path_table(results), stage / f"paths.{results.spec.paths.format}")
        units = "Intervals are 90% and equal-tailed. Loadings and covariances are in percentage points, or in logs."
        about = [Section(results.spec.title, [summary.verdict(results), units]), *opening, *sections_in(chapters)]
        write_workbook([Section(section.title, section.lines) for section in about], tables, stage / "report.xlsx")
    return folder / REPORT


def _write_table(table: pd.DataFrame, path: Path) -> None:
    if path.suffix == ".csv":
        write_csv(table, path)
    else:
        table.to_parquet(path)


def findings_in(chapters: Chapters, results: Figures) -> list[Finding]:
    lines = (as_reported(line, results) for section in sections_in(chapters) for line in section.lines)
    return list(dict.fromkeys(line for line in lines if isinstance(line, Finding)))


def chapters_of(results: Figures) -> Chapters:
    """The body is for a committee, and the appendices for a statistician. No picture is drawn until the page is."""
    return _body(results) | {f"{APPENDIX}: {name}": items for name, items in _appendices(results).items()}


def _body(results: Figures) -> Chapters:
    shown = shown_residual(results.fit.estimate, results.risk.residual)
    caption = "Loadings: the curve's move for one standard deviation of each component."
    chapters: Chapters = {
        "Components": [Picture(partial(plots.loadings, results.fit, residual=shown), caption)],
        "Stresses": [
            sections.stress_section(results),
            Picture(partial(stress_curves, results.stresses, results.risk.panel), "Up and down stresses."),
            sections.partial_moves_section(results),
        ],
        "Portfolios": _portfolios(results),
    }
    if results.paths is not None:
        chapters["The years ahead"] = _years_ahead(results)
    if change := results.change:
        picture = Picture(partial(plots.waterfall, change), "From the previous run's capital to this one's.")
        chapters["Change since the previous run"] = [*change.sections(), picture]
    if results.backtest:
        chapters["Backtest"] = [*sections.backtest_sections(results.backtest, results)]
    if results.sensitivity is not None:
        chapters["Sensitivity"] = [sections.sensitivity_section(results)]
    chapters["Judgement"] = [views_section(results.forecast_fit.estimate, results.views)]
    chapters["Limits"] = [sections.limits_section(results)]
    return chapters


def _appendices(results: Figures) -> Chapters:
    fit, shown = results.fit, shown_residual(results.fit.estimate, results.risk.residual)
    chapters: Chapters = {
        "beside classical PCA": [
            eigenvalue_section(fit.estimate, shown),
            Picture(partial(plots.eigenvalues, fit, residual=shown), "The posterior of each eigenvalue."),
            components_section(fit.estimate),
            volatility_section(fit.estimate, shown),
            Picture(partial(plots.covariance, fit, residual=shown), "Covariances of the changes."),
            Picture(partial(plots.scores, fit), "Scores through time."),
        ],
        "the forecast": _forecast(results),
        "portfolios": [section for name in results.capital for section in portfolio_sections.appendix(name, results)],
    }
    if fit.panel.columns.is_joint:
        picture = Picture(partial(plots.component_correlations, fit), "Correlations of the curves' own components.")
        chapters["between curves"] = [*fit.curve_sections(), picture]
    if (record := results.backtest) and len(record.forecasts):
        picture = Picture(partial(plots.exceedances, record), "Outcomes by forecast date, under every model.")
        chapters["backtest"] = [*record.result_sections()[1:], picture, record.description_section()]
    chapters["checks"] = [
        *_of_each_fit(results, lambda each: each.diagnose().sections()[0]),
        spread_section(fit.estimate),
    ]
    if any(curve.adjacent(2) for curve in fit.panel.curves):
        caption = "Adjacent spreads and butterflies, observed and modelled, with 90% bands."
        chapters["checks"].append(Picture(partial(plots.butterflies, fit), caption))
    chapters["checks"].append(tail_section(results.tails))
    chapters["method and data"] = _method_and_data(results)
    return chapters


def _of_each_fit(results: Figures, section_of: Callable[[Fit], Section]) -> list[Section]:
    if not results.has_two_models:
        return [section_of(results.fit)]
    found = {"history": section_of(results.fit), "the forecast": section_of(results.forecast_fit)}
    return [replace(section, title=f"{section.title}: {job}") for job, section in found.items()]


def _forecast(results: Figures) -> list[Item]:
    items: list[Item] = [sections.shape_section(results), sections.volatility_section(results)]
    if conditional := results.volatility_models.conditional:
        caption = "Conditional volatility against the changes that followed."
        items.append(Picture(partial(plots.volatility, Fit(conditional)), caption))
    if results.sensitivity is not None:
        items.append(Picture(partial(plots.sensitivity, results.sensitivity), "One choice changed at a time."))
    if results.views is not None:
        items.append(Picture(partial(view_intervals, results.views), "Each view, the data alone and the posterior."))
    return items


def _years_ahead(results: Figures) -> list[Item]:
    assert results.paths is not None
    items: list[Item] = [
        sections.paths_section(results),
        Picture(partial(plots.paths, results.paths), "Yields by year."),
    ]
    for name, projection in results.projections.items():
        section = replace(
            projection.sections()[0], title=f"{name}: projected value", lines=["Cash earns the one-year rate."]
        )
        items += [section, Picture(partial(plots.projection, projection), f"{name}: its value by year.")]
    return items


def _portfolios(results: Figures) -> list[Item]:
    items: list[Item] = []
    for name, loss in results.losses.items():
        picture = Picture(partial(plots.loss_curve, loss), f"{name}: the curve behind the loss, and its sources.")
        items += [*portfolio_sections.overview(name, results), picture, *portfolio_sections.details(name, results)]
    return items


def _method_and_data(results: Figures) -> list[Item]:
    spec = results.spec.toml().splitlines()
    if len(spec) > _MAX_SPEC_LINES:
        spec[_MAX_SPEC_LINES:] = ["..."]
    scenarios = []
    if (table := results.scenarios) is not None:
        scenarios.append(
            f"scenarios.{results.spec.scenarios.format} has {len(table):,} scenarios of {table.attrs['yields']}, in "
            "percent."
        )
    return [
        sections.method_section(results),
        *_of_each_fit(results, lambda fit: description_section(fit.estimate)),
        sections.coverage_section(results),
        *_of_each_fit(results, lambda fit: fit.panel.notes_section()),
        *provenance(results),
        Section("Scenarios", scenarios),
        Section("Specification", ["It is saved whole as specification.toml, which repeats these numbers."]),
        "\n".join(spec),
    ]
