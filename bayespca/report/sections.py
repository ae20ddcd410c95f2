"""The report's sections that no single result owns: stresses, the backtest, limits, the data and the method."""

import numpy as np
import pandas as pd

from bayespca._utils.arrays import evenly_spaced
from bayespca._utils.checks import format_list
from bayespca._utils.display import Section, format_money, format_moves
from bayespca._utils.findings import Finding, Severity
from bayespca.curves.rules import RULES
from bayespca.model.models import Latent
from bayespca.model.volatility import Conditional
from bayespca.report.findings import choices_that_matter, exceeded_stresses
from bayespca.risk.stresses import implausible
from bayespca.runs.capital import rules_that_apply
from bayespca.runs.figures import Figures
from bayespca.studies.backtest_result import Backtest


def stress_section(results: Figures) -> Section:
    panel, columns = results.risk.panel, results.risk.panel.columns.key_columns()
    up, down = (table[columns] for table in results.stresses["by_maturity"].values)
    names = ["classical up", "up", "up lower", "up upper", "classical down", "down"]
    table = pd.DataFrame(np.hstack([up, down[:, :2]]).round(), pd.Index(panel.labels, name="maturity")[columns], names)
    stressed = results.stresses["stressed"].values
    table[["base %", "after up %", "after down %"]] = np.column_stack([results.start.yields, *stressed])[columns].round(
        2
    )
    lines = [
        *implausible(results.risk.forecast.panel, results.start, stressed),
        *exceeded_stresses(results),
        *results.start.notes,
        *results.risk.notes,
        "Up and down include parameter uncertainty; lower and upper are the 90% interval for the stress that known "
        "parameters would give.",
    ]
    if panel.has_gaps:
        lines.append("Each classical stress rests on that maturity's own history.")
    return Section(f"Each maturity alone (bp): {results.model_name}", lines, table)


def shape_section(results: Figures) -> Section:
    columns = results.risk.panel.columns
    table = results.shape_stresses.iloc[:, columns.key_columns()].round()
    lines = ["Each component is moved alone, to its own quantile. component_stresses_wide_bp.csv has every maturity."]
    if columns.is_joint:
        table = table.set_axis([" ".join(name) for name in table.index]).T.rename_axis("maturity")
    if table.isna().any(axis=None):
        lines.append("A figure is n/a where a curve has too few maturities for that component.")
    return Section("Level, slope and curvature (bp)", lines, table)


def volatility_section(results: Figures) -> Section:
    columns, tables = results.risk.panel.columns, {}
    for column in columns.nearest(2, 10, 30):
        by_model = results.volatility_stresses.iloc[column :: len(columns)]
        tables[columns.labels[column]] = by_model.droplevel(columns.index.names)
    table = pd.concat(tables, names=["maturity"]).round({"up_bp": 0, "down_bp": 0, "up_percent": 2, "down_percent": 2})
    table.columns = ["up (bp)", "down (bp)", "after up %", "after down %"]
    lines = [
        *results.volatility_models.notes,
        "The constant model weighs all of history alike. The conditional one starts from today's level of yields, and "
        "from the latest state of volatility or from its long-run law. It has forecast better on most markets.",
    ]
    return Section("Constant and conditional volatility", lines, table)


def sensitivity_section(results: Figures) -> Section:
    if (found := results.sensitivity) is None:
        return Section("")
    table = pd.DataFrame(index=found.index)
    for name in (name for name in found if name == "up" or name.startswith("up ")):
        moves = zip(found[name], found[f"down{name[2:]}"], strict=True)
        table[name[3:] or found.attrs["label"]] = [format_moves(*both) for both in moves]
    for number, (name, capital) in enumerate(results.capital.items()):
        figures = found[f"value_at_risk {name}" if number else "value_at_risk"]
        table[f"capital: {name}"] = [format_money(figure, capital.loss.monte_carlo_error) for figure in figures]
    if found["note"].any():
        table["note"] = found["note"].str.replace(r"^(Refused: .*?\.) .*", r"\1", regex=True).replace("", "none")
    lines = ["Stresses up / down in bp, with one choice changed at a time.", *choices_that_matter(results)]
    if (count := found.attrs["refitted_maturities"]) < len(results.risk.panel.columns):
        lines.append(f"The refits have {count} of the maturities, and are scaled to the whole baseline.")
    if found.isna().any(axis=None):
        lines.append(
            "Figures are n/a where the choice was refused, as the note says, or its window lacks the maturity."
        )
    return Section("What moves the answer", lines, table)


def partial_moves_section(results: Figures) -> Section:
    columns, rows = results.risk.panel.columns, {}
    for name, table in results.partial_moves.items():
        figures = table.iloc[results.headline_columns].to_numpy()
        rows[name] = [f"{median:+z.0f} ({lower:z.0f} to {upper:z.0f})" for median, lower, upper in figures]
    labels = pd.Index(np.array(columns.labels)[results.headline_columns], name="maturity")
    title = "The rest of the curve, given your moves (bp, with 90% intervals)"
    return Section(title, table=pd.DataFrame(rows, labels) if rows else None)


def paths_section(results: Figures) -> Section:
    assert results.paths is not None
    paths, columns = results.paths, results.risk.panel.columns
    shown, years = columns.nearest(*((10,) if columns.is_joint else (2, 10, 30))), paths["year"].values
    years = years[evenly_spaced(len(years), 11)]
    figures = np.quantile(paths.values[..., shown][:, years], [0.5, 0.05, 0.95], axis=0).T
    table = pd.DataFrame(
        {
            columns.labels[column]: [
                f"{median:z.2f} ({lower:z.2f} to {upper:z.2f})" for median, lower, upper in by_year
            ]
            for column, by_year in zip(shown, figures, strict=True)
        },
        pd.Index(years, name="year"),
    )
    lines = [f"{len(paths):,} paths. {paths.attrs['reversion']}"]
    if lacking := [name for name in results.capital if name not in results.projections]:
        lines.append(f"Key rates never fall due, so there is no projection of {format_list(lacking)}.")
    return Section("Median yields in percent, with 90% intervals", lines, table)


def backtest_sections(record: Backtest, results: Figures) -> list[Section]:
    """The backtest of the model that gives the capital, beside classical PCA."""
    lines = [record.settings[0], "Views are left out, since they rest on what is known today."][
        : 1 + bool(results.spec.views)
    ]
    if len(record.failures):
        text = f"The backtest's fits failed at {record.failures['date'].nunique()} dates: see backtest_failures.csv."
        lines.append(Finding(text, "backtest", Severity.WARNING))
    summary, name = record.summary(), results.forecast_fit.settings.name
    if name not in record.forecasts["model"].to_numpy():
        return [Section("How the forecast would have done", lines)]
    scores = summary.xs(name, level="model")
    breaches = record.breaches.query("model == @name").groupby("position")["date"]
    table = pd.DataFrame(
        {
            "losses or rises beyond it": scores["above"],
            "gains or falls beyond it": scores["below"],
            "from forecasts made in": breaches.agg(lambda dates: format_list(dates.dt.year.unique(), 4)),
            "% inside the 90% interval": (100 * scores["covered_90"]).round(),
            "error in the tails, over classical PCA's": scores["tail_pinball_ratio"].round(2),
        },
        scores.index,
    ).fillna({"from forecasts made in": "none"})
    if table.isna().any(axis=None):
        lines.append("The error is n/a where classical PCA made no forecast.")
    return [Section("How the forecast would have done", lines, table), record.result_sections()[0]]


def limits_section(results: Figures) -> Section:
    coverage, labels = results.coverage()["years"].to_numpy(), results.risk.panel.labels
    shortest = len(coverage) - 1 - coverage[::-1].argmin()
    history = f"The forecast rests on {coverage.max():.0f} years of history"
    if coverage.min() < coverage.max() - 1:
        history += f", and at {labels[shortest]} on {coverage.min():.0f}"
    lines = [
        f"{history}. So few years cannot confirm a {100 * results.spec.risk.level:g}% figure: its size rests on the "
        "shape assumed for the tails.",
        "Intervals cover the uncertainty of the parameters, and not that of the choice of model or of window.",
        "For capital the curve moves at once. Nothing ages or accrues, and no one trades meanwhile.",
        "Exchange rates, credit spreads and options are not modelled. Amounts are taken to be in one currency.",
    ]
    if isinstance(results.forecast_fit.settings.volatility, Conditional):
        lines.insert(
            1, "Conditional volatility is lowest after quiet years at low yields, and so did not foresee 2022."
        )
    if results.capital and (
        copied := set(rules_that_apply(results.spec, results.risk, results.start)) - {"solvency_ii"}
    ):
        lines.append(f"We have {RULES[copied.pop()].title} from second-hand copies. Check them before you sign.")
    return Section("What these figures do not cover", lines)


def coverage_section(results: Figures) -> Section:
    """Neighbouring maturities with one and the same history share a line."""
    columns, table, rows = results.risk.panel.columns, results.coverage().round({"years": 1, "independent_rows": 1}), {}
    for curve in columns.curves:
        histories = table.iloc[curve.span]
        for run in np.split(np.array(curve.columns), np.flatnonzero((histories != histories.shift()).any(axis=1))[1:]):
            rows[" to ".join(dict.fromkeys(columns.labels[column] for column in run[[0, -1]]))] = run[0]
    return Section(
        "The data behind each maturity", table=table.iloc[list(rows.values())].set_axis(pd.Index(rows, name="maturity"))
    )


def method_section(results: Figures) -> Section:
    settings, panel = results.forecast_fit.settings, results.risk.panel
    lines = [
        f"The data are {panel.columns.transform} changes in yields over {panel.horizon}, less their mean. Changes "
        f"that overlap are weighted down, so that {len(panel.values):,} of them count as {panel.effective_rows:.0f} "
        "independent ones."
    ]
    if isinstance(settings, Latent):
        lines.append(
            f"Each change is modelled as {settings.k} components plus noise: Normal, with covariance W W' + sigma^2 I. "
            "Classical PCA gives one covariance. Here it is sampled from the posterior of W and sigma, so every "
            "figure has an interval, and views can enter as priors."
        )
    else:
        lines.append(
            f"The {settings.k} classical components are held fixed, and the law of each one's scores is sampled."
        )
    if results.has_two_models:
        lines.append(
            "The components describe history, with one covariance for all times. Stresses and capital are a forecast, "
            "from a second fit."
        )
    if panel.has_gaps:
        lines.append("A maturity that starts late follows the nearest earlier one, by their spread since it began.")
    if isinstance(settings.volatility, Conditional):
        lines.append(
            "For the forecast, each change is rescaled to today's level of yields and today's state of volatility. The "
            "next one is Student-t, and yields can rise further than they can fall."
        )
    lines.append(
        "A stress is a quantile of the forecast, averaged over the posterior, so it includes parameter uncertainty."
    )
    if results.capital:
        lines.append(
            f"Capital is the {100 * results.spec.risk.level:g}% point of the loss in {results.spec.risk.scenarios:,} "
            "scenarios, each revalued in full. Beyond the modelled maturities the base curve moves as the last of them "
            "does, unless a regulatory extrapolation takes over."
        )
    return Section("Method", lines)
