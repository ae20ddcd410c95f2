"""The sections of a run's report on one portfolio."""

import numpy as np
import pandas as pd

from bayespca._utils.display import Section, format_money, rounded
from bayespca._utils.findings import Finding
from bayespca.curves.interpolation import Interpolation
from bayespca.curves.rules import RULES
from bayespca.forecast.tail_check import tail_section
from bayespca.panel.horizon import horizon_years
from bayespca.report.findings import exceeded_capital
from bayespca.risk.legs import KeyRates
from bayespca.risk.reverse import format_years
from bayespca.runs.capital import Capital
from bayespca.runs.figures import Figures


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
        shown["with the proposed hedge"] = [format_money(loss, error) for loss in table["hedged_loss"]]
    shown["percentile"] = [f"{share:.2%}" for share in table["percentile"]]
    # Fewer than ten scenarios say little about how rare a loss is.
    shown["return period (years)"] = [
        f"over {longest / 10:,.0f}" if years > longest / 10 else format_years(years) for years in table["return_period"]
    ]
    return shown


def _about(name: str, line: str) -> str:
    """A warning moves to the first screen, where it needs its portfolio's name."""
    if isinstance(line, Finding) and line.kind in ("beyond_the_model", "valuation_date", "infinite_shortfall"):
        return line.reworded(f"{name}: {line}")
    return line


def overview(name: str, results: Figures) -> list[Section]:
    """What is held, and its capital."""
    capital, error = results.capital[name], results.capital[name].loss.monte_carlo_error
    sheet = pd.DataFrame(
        {
            "value": [format_money(value, error) for value in capital.balance_sheet["value"]],
            "change for a rise of 1 bp": capital.balance_sheet["change_for_1_bp"].map(_three_figures),
            "change under the move behind the capital": [
                format_money(change, error) for change in capital.balance_sheet["change_at_capital"]
            ],
        }
    ).rename_axis(None)
    contents = results.spec.build_portfolios()[name].contents()
    lines = [*contents, *(["Key rates have no value (n/a)."] if "key rates" in sheet.index else [])]
    currency = "a currency that is not stated" if capital.currency == "unknown" else capital.currency
    measures = capital.loss.sections()[0]
    remarks = [_about(name, line) for line in measures.lines if isinstance(line, Finding)]
    table = rounded(results.loss_table().loc[name].dropna(axis=1, how="all"), error)
    return [
        Section(f"{name}: assets and liabilities, in {currency}", lines, sheet),
        Section(
            f"{name}: {measures.title.lower()}, {results.model_name}",
            [*remarks, *exceeded_capital(name, results), *capital.notes],
            table,
        ),
    ]


def details(name: str, results: Figures) -> list[Section]:
    """Where the risk lies, and what would cause or cut it."""
    capital = results.capital[name]
    by_curve = capital.loss.sections()[1]
    return [
        _key_rates(capital, results),
        by_curve,
        _hedge(capital),
        _named_moves(capital, results),
        _reverse(capital, results),
        _worst_periods(capital, results),
    ]


def appendix(name: str, results: Figures) -> list[Section]:
    capital = results.capital[name]
    measures = capital.loss.sections()[0]
    after = rounded(capital.hedged.table, capital.hedged.monte_carlo_error or capital.loss.monte_carlo_error)
    blanks = ["Figures are n/a where the expected shortfall is infinite."] if after.isna().any(axis=None) else []
    components = rounded(capital.loss.contributions, capital.loss.monte_carlo_error).join(
        capital.component_key_rates.map(_three_figures).rename("key rate")
    )
    lines = ["A key rate is the change in value for a rise of one standard deviation. Other sources have none (n/a)."]
    sections = [
        Section(f"{name}: conventions", [line for line in measures.lines if not isinstance(line, Finding)]),
        Section(f"{name}: contributions and key rates, by component", lines, components),
        Section(f"{name}: the loss with the proposed hedge", blanks, after.rename(lambda text: text.replace("_", " "))),
    ]
    if capital.tails is not None:
        table = pd.concat({name: capital.tails.map(_three_figures)}, names=["position"])
        sections.append(tail_section(table, f"{name}: the tails of the first-order loss"))
    return sections


def _key_rates(capital: Capital, results: Figures) -> Section:
    columns = results.risk.panel.columns
    rows: dict[str, float] = {}
    for curve in columns.curves:
        if (key_rates := capital.key_rates.to_numpy()[curve.span]).any():
            keys = curve.key_columns()
            shares = Interpolation("linear", "flat").weights(columns.maturities[keys], curve.maturities)
            rows |= {
                columns.labels[key]: _three_figures(figure)
                for key, figure in zip(keys, shares @ key_rates, strict=True)
            }
    lines = ["The change in value for a rise of 1 bp, gathered at these maturities. key_rates.csv has every one."]
    table = pd.DataFrame(rows, ["key rate"])
    return Section("Key rates", lines, table.T.rename_axis("maturity") if columns.is_joint else table)


def _hedge(capital: Capital) -> Section:
    hedge = capital.hedge
    table, what = hedge.notionals, hedge.title.lower()
    if hedge.notionals.index.name != "instrument" and isinstance(hedge.legs[0], KeyRates):
        table, what = hedge.ratios, "key rates to add"
    after = format_money(
        capital.hedged.value_at_risk, capital.hedged.monte_carlo_error or capital.loss.monte_carlo_error
    )
    lines = [
        f"This hedge is not held. With it, capital would be {after}. It leaves the least variance, to first order, "
        "and is revalued in full. The ends are of 90% intervals."
    ]
    return Section(
        f"A proposed hedge: {what}", lines, table.drop(columns="mean").dropna(axis=1, how="all").map(_three_figures)
    )


def _named_moves(capital: Capital, results: Figures) -> Section:
    if capital.moves is None:
        return Section("")
    titles = {name: rules.title.removeprefix("the ") for name, rules in RULES.items()}
    titles |= {"own": "Your own", "partial": "Your own, completed by the model"}
    table = _ranked(capital.moves, capital, results).rename(index=titles, level="source")
    return Section(
        "Named moves, ranked under the model", ["A gain is negative, and has a gain's return period."], table
    )


def _reverse(capital: Capital, results: Figures) -> Section:
    labels, rows = results.risk.panel.labels, {}
    for found in capital.reverse:
        moves = {labels[column]: f"{found.move.iloc[column]:+z.0f}" for column in results.headline_columns}
        rows[f"{found.loss:,.12g}"] = moves | {"return period (years)": format_years(found.return_period)}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("loss") if rows else None
    return Section("The likeliest move that would cost so much (bp)", table=table)


def _worst_periods(capital: Capital, results: Figures) -> Section:
    table = _ranked(capital.replay, capital, results).rename_axis("period ending")
    if "has_gaps" in capital.replay:
        table["changes"] = np.where(capital.replay["has_gaps"], "partly from neighbours", "all observed")
    lines = ["Each change is applied to the base curve as it happened, whatever the level of yields was then."]
    return Section("History's worst separate periods", lines, table)
