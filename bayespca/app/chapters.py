"""The sections of a run's report that no single result owns: stresses, portfolios, the data and the method."""

import numpy as np
import pandas as pd

from bayespca._utils.display import Section, format_money, format_moves, rounded
from bayespca._utils.findings import Finding
from bayespca.app.capital import Capital
from bayespca.app.findings import choices_that_matter, exceeded_capital, exceeded_stresses
from bayespca.app.results import Figures
from bayespca.curves.rules import RULES
from bayespca.forecast.tail_check import tail_section
from bayespca.model.models import Latent
from bayespca.model.volatility import Conditional
from bayespca.panel.horizon import horizon_years
from bayespca.risk.portfolios import KeyRates
from bayespca.risk.stresses import implausible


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
        own = results.volatility_stresses.iloc[column :: len(columns)]
        tables[columns.labels[column]] = own.droplevel(columns.index.names)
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
    if found.isna().any(axis=None):
        lines.append(
            "Figures are n/a where the choice was refused, as the note says, or its window lacks the maturity."
        )
    return Section("What moves the answer", lines, table)


def _three_figures(amount: float) -> float:
    return float(f"{amount:.3g}")


def _ranked(table: pd.DataFrame, capital: Capital, results: Figures) -> pd.DataFrame:
    """Losses with their rarity, as text."""
    shown, longest = (
        pd.DataFrame(index=table.index),
        results.spec.risk.scenarios * horizon_years(str(results.risk.panel.horizon)),
    )
    shown["loss"] = [format_money(loss, capital.loss.monte_carlo_error) for loss in table["loss"]]
    if "hedged_loss" in table:
        error = capital.hedged.monte_carlo_error or capital.loss.monte_carlo_error
        shown["loss, hedged"] = [format_money(loss, error) for loss in table["hedged_loss"]]
    shown["percentile"] = [f"{share:.2%}" for share in table["percentile"]]
    # Fewer than ten scenarios say little about how rare a loss is.
    shown["return period (years)"] = [
        f"over {longest / 10:,.0f}" if years > longest / 10 else f"{float(f'{years:.2g}'):,g}"
        for years in table["return_period"]
    ]
    return shown


def _about(name: str, line: str) -> str:
    """A warning moves to the first screen, where it needs its portfolio's name."""
    if isinstance(line, Finding) and line.kind in ("beyond_the_model", "valuation_date", "infinite_shortfall"):
        return line.reworded(f"{name}: {line}")
    return line


def portfolio_sections(name: str, results: Figures) -> list[Section]:
    capital, error = results.capital[name], results.capital[name].loss.monte_carlo_error
    measures, *sources = capital.loss.sections()
    table = rounded(results.loss_table().loc[name].dropna(axis=1, how="all"), error)
    hedge = capital.hedge
    lines = ["Medians with 90% intervals. It leaves the least variance, to first order, and is revalued in full."]
    held, what = (
        (hedge.ratios, "key rates to add")
        if isinstance(hedge.legs[0], KeyRates)
        else (hedge.notionals, "zero-coupon notionals to buy")
    )
    held = held.drop(columns="mean").dropna(axis=1, how="all").map(_three_figures)
    after = rounded(capital.hedged.table, capital.hedged.monte_carlo_error or error).rename(
        index=lambda text: text.replace("_", " ")
    )
    sections = [
        Section(
            f"{name}: {measures.title.lower()}, {results.model_name}",
            [*(_about(name, line) for line in measures.lines), *exceeded_capital(name, results), *capital.notes],
            table,
        ),
        *sources,
        Section(f"The hedge: {what}", lines, held),
        Section(
            "The loss after hedging",
            ["Figures are n/a where the expected shortfall is infinite."] if after.isna().any(axis=None) else [],
            after,
        ),
    ]
    if capital.moves is not None:
        titles = {name: rules.title.removeprefix("the ") for name, rules in RULES.items()} | {"own": "Your own"}
        lines = [
            "The EU's 2027 shocks and the UK's rules come from second-hand copies, and were not read in the original."
        ]
        table = _ranked(capital.moves, capital, results).rename(index=titles, level="source")
        sections.append(Section("Named moves, ranked under the model", lines, table))
    replay = _ranked(capital.replay, capital, results).rename_axis("period ending")
    if "has_gaps" in capital.replay:
        replay["changes"] = np.where(capital.replay["has_gaps"], "partly from neighbours", "all observed")
    sections.append(
        Section(
            "History's worst separate periods",
            ["Each change is applied to the base curve as it happened, whatever the level of yields was then."],
            replay,
        )
    )
    if capital.tails is not None:
        sections.append(
            tail_section(
                pd.concat({name: capital.tails.map(_three_figures)}, names=["position"]),
                "The tails of the first-order loss",
            )
        )
    return sections


def coverage_section(results: Figures) -> Section:
    """Neighbouring maturities with one and the same history share a line."""
    columns, table, rows = results.risk.panel.columns, results.coverage().round({"years": 1, "independent_rows": 1}), {}
    for curve in columns.curves:
        own = table.iloc[curve.span]
        for run in np.split(np.array(curve.columns), np.flatnonzero((own != own.shift()).any(axis=1))[1:]):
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
            "scenarios, each revalued in full. The curve moves at once: nothing ages or accrues. Beyond the modelled "
            "maturities the base curve moves as the last of them does, unless a regulatory extrapolation takes over."
        )
    return Section("Method", lines)
