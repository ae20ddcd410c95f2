"""The first screen of a run: its verdict, stresses, capital and findings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayespca._utils.display import Section, format_cell, format_money, format_moves
from bayespca._utils.findings import Finding, Severity, serious
from bayespca.classical.axes import component_names
from bayespca.curves.rules import RULES
from bayespca.fitting.result import Fit
from bayespca.fitting.sections import shown_residual
from bayespca.posterior.compare import component_summaries
from bayespca.reading.labels import format_maturity
from bayespca.runs.figures import Figures


def verdict(results: Figures) -> str:
    return f"{_diagnosed(results)} Run on {results.date:%Y-%m-%d}."


def _diagnosed(results: Figures) -> str:
    if not results.has_two_models:
        if results.passed:
            return "The fit passed its diagnostics."
        return "The fit FAILED its diagnostics, so do not rely on these figures."
    fits = {"model of history": results.fit, "forecast": results.forecast_fit}
    if not (failed := [name for name, fit in fits.items() if not fit.diagnose().ok]):
        return "The model of history passed its diagnostics, and so did the forecast."
    rest = ", and so did the forecast" if len(failed) > 1 else ""
    return f"The {failed[0]} FAILED its diagnostics{rest}. Do not rely on these figures."


def _fitted(fit: Fit) -> str:
    panel = fit.panel
    last = np.datetime_as_string(panel.data["date"].values[-1], "D")
    ends = " and ".join(
        f"{panel.labels[c.columns[0]]} to {format_maturity(c.maturities[-1])}" for c in panel.curves[:3]
    )
    return (
        f"Fitted at {ends}{' and others' if len(panel.curves) > 3 else ''}, to "
        f"{panel.horizon} changes from {panel.first_curve} to {last}, worth {panel.effective_rows:.0f} "
        "independent ones."
    )


def _components(results: Figures) -> Section:
    fit = results.fit.estimate
    found = component_summaries(fit, shown_residual(fit, results.risk.residual))
    (classical, _, median, lower, upper), shares = found["eigenvalues"].T, 100 * found["explained_variance_ratio"]
    figures = {
        "posterior": median,
        "90% interval": [f"{format_cell(low)} to {format_cell(high)}" for low, high in zip(lower, upper, strict=True)],
        "classical PCA": classical,
        "posterior share %": shares[:, 2].round(1),
        "classical share %": shares[:, 0].round(1),
    }
    table = pd.DataFrame(figures, pd.Index(component_names(len(median)), name="component"))
    lines = [f"{results.fit.settings.description}.", _fitted(results.fit)]
    return Section("History: eigenvalues and shares of variance, beside classical PCA", lines, table)


def _stresses(results: Figures) -> Section:
    labels, found, name = results.risk.panel.labels, results.stresses, results.model_name
    moves, stressed, rows = found["by_maturity"].values, found["stressed"].values, {}
    for column in results.headline_columns:
        rows[labels[column]] = {
            "base %": round(results.start.yields[column], 2),
            name: format_moves(*moves[:, column, 1]),
            "90% interval of its rise": "{:.0f} to {:.0f}".format(*moves[0, column, 2:]),
            "its stressed %": "{:.2f} / {:.2f}".format(*stressed[:, column]),
        }
        for model, table in results.volatility_stresses.groupby("model", sort=False):
            if model not in (name, "constant"):
                rows[labels[column]][model] = format_moves(*table.iloc[column][["up_bp", "down_bp"]])
        rows[labels[column]]["classical PCA"] = format_moves(*moves[:, column, 0])
    title = (
        f"Forecast: {100 * results.spec.risk.level:g}% stresses over {results.risk.panel.horizon}, up / down in bp, on "
        f"{results.start}"
    )
    has_other_rows = results.has_two_models and _fitted(results.forecast_fit) != _fitted(results.fit)
    lines = [_fitted(results.forecast_fit)] if has_other_rows else []
    return Section(title, lines, pd.DataFrame.from_dict(rows, orient="index").rename_axis("maturity"))


def _capital(results: Figures) -> Section:
    if not results.capital:
        return Section("")
    table, rows = results.capital_table(), {}
    model, rules = results.model_name, RULES[results.rules].short_title
    for name, row in table.iterrows():
        error, hedged_error = row["monte_carlo_error"], row["hedged_monte_carlo_error"]
        rows[name] = {
            "currency": results.capital[str(name)].currency,
            "present value": format_money(row["present_value"], error),
            f"capital ({model})": format_money(row["capital"], error),
            "90% interval": f"{format_money(row['lower'], error)} to {format_money(row['upper'], error)}",
            "classical PCA": format_money(row["classical"], error),
            f"standard formula ({rules})": format_money(row["standard_formula"], error),
            "capital, hedged as proposed": format_money(row["hedged"], hedged_error or error),
        }
    lines = [f"The standard formula is that of {RULES[results.rules].with_floor(results.spec.risk.floor).title}."]
    reasons = {
        "present_value": "Key rates have no present value",
        "classical": "Classical PCA takes no gaps, so it lacks maturities that matter",
        "standard_formula": "The portfolio's chapter says why it has no standard formula",
    }
    lines += [f"{reason} (n/a)." for column, reason in reasons.items() if table[column].isna().any()]
    title = f"Capital: the {100 * results.spec.risk.level:g}% value at risk, rounded to its Monte Carlo error"
    return Section(title, [" ".join(lines)], pd.DataFrame.from_dict(rows, orient="index").rename_axis("portfolio"))


def _findings(findings: Sequence[Finding]) -> Section:
    notes = sum(finding.severity is Severity.NOTE for finding in findings)
    lines = serious(findings)
    return Section(
        "Findings",
        [
            *lines,
            f"{'There are' if lines else 'No failures or warnings. There are'} {notes} lesser notes in the report.",
        ],
    )


def first_screen(results: Figures, findings: Sequence[Finding]) -> list[Section]:
    """The sections that follow the verdict on the first screen."""
    return [_components(results), _stresses(results), _capital(results), _findings(findings)]
