"""Stresses, losses and backtests."""

from itertools import cycle
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy.special import ndtri

from bayespca._utils.checks import CI_PROB
from bayespca._utils.display import format_money
from bayespca.panel.base import BaseLike
from bayespca.panel.columns import Columns, named
from bayespca.panel.panel import Panel
from bayespca.plots import style
from bayespca.plots.style import BLUE, CLASSICAL, DARK, MODEL_COLOURS, ORANGE
from bayespca.risk.model import RiskModel
from bayespca.risk.value_at_risk import ValueAtRisk


@style.takes(RiskModel, "bp.risk_model")
def stresses(risk: RiskModel, base: BaseLike = None, *, level: float = 0.995, ci_prob: float = CI_PROB) -> Figure:
    """Plot the up and down stress of each maturity alone and of each component, beside the classical ones.

    Parameters
    ----------
    risk : RiskModel
        From `bp.risk_model`.
    base : pandas.Series, str or datetime.date, optional
        Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
    level : float, default 0.995
        The confidence level: 0.995 is 1 in 200.
    ci_prob : float, default 0.9
        The probability inside each equal-tailed interval.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> risk = bp.risk_model(bp.fit(bp.changes(bp.example_curves()), random_seed=1))
    >>> figure = bp.plots.stresses(risk)
    """
    return stress_curves(risk.stresses(base, level=level, ci_prob=ci_prob), risk.panel)


def stress_curves(found: xr.Dataset, panel: Panel) -> Figure:
    curves, pictures, level, ci_prob = panel.curves, {}, found.attrs["level"], found.attrs["ci_prob"]
    for curve in curves:
        title = "each maturity alone" if len(curves) == 1 else f"{curve.name}: each maturity alone"
        pictures[title] = curve, found["by_maturity"].values[:, curve.span]
    if len(curves) == 1:
        pictures |= {
            name: (curves[0], found["by_component"].sel(component=name).values) for name in found["component"].values
        }
    figure, axes = style.panels(len(pictures), across=2, height=2.6)
    for ax, (title, (curve, both)) in zip(axes, pictures.items(), strict=True):
        x = style.along_curve(ax, Columns((curve,)))
        for direction, colour, table in zip(("up", "down"), (ORANGE, BLUE), both, strict=True):
            style.band(ax, x, table, colour, f"{direction}: predictive, with {ci_prob:.0%} interval")
            # With gaps A's entries rest on different rows, so its components mean little.
            if title not in found["component"] or not panel.has_gaps:
                ax.plot(x, table[:, 0], label="classical", **CLASSICAL)
        ax.set(title=style.plain(title), ylabel=f"{100 * level:g}% move (bp)")
    return style.legend(figure)


@style.takes(ValueAtRisk, "value_at_risk")
def loss_curve(loss: ValueAtRisk) -> Figure:
    """Plot the curve behind a value at risk, and what each component contributes to it.

    Parameters
    ----------
    loss : ValueAtRisk
        From `value_at_risk`.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> risk = bp.risk_model(bp.fit(bp.changes(bp.example_curves()), random_seed=1))
    >>> figure = bp.plots.loss_curve(risk.value_at_risk({10: -100}))
    """
    figure, (curves, parts) = style.panels(2, height=2.8, width_ratios=[3, 2])
    by_curve = {None: loss.curve} if loss.by_curve is None else dict(list(loss.curve.groupby("curve", sort=False)))
    for (name, yields), line in zip(by_curve.items(), cycle(["-", "--", ":", "-."])):
        years, name = yields.index.get_level_values("maturity"), None if name is None else style.plain(name)
        curves.plot(years, yields["base"], line, color=DARK, label=named(name, "base curve"))
        curves.plot(
            years,
            yields["stressed"],
            line,
            color=ORANGE,
            label=f"{name or 'the'} curve behind the {100 * loss.level:g}% loss",
        )
    curves.set(xlabel="maturity (years)", ylabel="yield (%)")
    shares = loss.contributions["value_at_risk"] if loss.by_curve is None else loss.by_curve.loc["share", "estimate"]
    parts.barh([style.plain(name) for name in shares.index], shares, color=BLUE)
    parts.set_xlabel("contribution to the value at risk")
    parts.xaxis.set_major_formatter("{x:,.10g}")
    parts.locator_params(axis="x", nbins=4)
    parts.invert_yaxis()
    return style.legend(figure)


@runtime_checkable
class BacktestLike(Protocol):
    """What the plots read of a result of `bp.backtest`."""

    @property
    def forecasts(self) -> pd.DataFrame: ...
    @property
    def breaches(self) -> pd.DataFrame: ...
    @property
    def level(self) -> float: ...
    @property
    def overlap(self) -> float: ...


def _by_position(backtest: BacktestLike) -> list[tuple[str, pd.DataFrame]]:
    if backtest.forecasts.empty:
        raise ValueError("The backtest has no forecasts to plot: see its failures.")
    return [(style.plain(name), rows) for name, rows in backtest.forecasts.groupby("position", sort=False)]


@style.takes(BacktestLike, "bp.backtest")
def calibration(backtest: BacktestLike) -> Figure:
    """Plot how often outcomes fell below each percentile of their forecast.

    A correct model follows the diagonal.

    Parameters
    ----------
    backtest : Backtest
        From `bp.backtest`.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> record = bp.backtest(bp.example_curves(), start=2015, every=12, positions=[10], progressbar=False)
    >>> figure = bp.plots.calibration(record)
    """
    positions = _by_position(backtest)
    figure, axes = style.panels(len(positions), height=2.9)
    grid = np.linspace(0, 1, 101)
    for ax, (name, rows) in zip(axes, positions, strict=True):
        independent = max(rows["date"].nunique() / backtest.overlap, 1)
        reach = ndtri((1 + CI_PROB) / 2) * np.sqrt(grid * (1 - grid) / independent)
        label = f"{CI_PROB:.0%} range for a correct model"
        ax.fill_between(grid, grid - reach, grid + reach, color="0.88", linewidth=0, label=label)
        for model, forecasts in rows.groupby("model", sort=False):
            ax.ecdf(forecasts["percentile"], color=MODEL_COLOURS[model], linewidth=1.1, label=model.replace("_", "-"))
        ax.set(title=name, xlabel="forecast percentile", ylabel="share of outcomes below", xlim=(0, 1), ylim=(0, 1))
    return style.legend(figure)


@style.takes(BacktestLike, "bp.backtest")
def exceedances(backtest: BacktestLike) -> Figure:
    """Plot each position's outcomes between each model's quantiles, with the breaches of any model marked.

    Parameters
    ----------
    backtest : Backtest
        From `bp.backtest`.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> record = bp.backtest(bp.example_curves(), start=2015, every=12, positions=[10], progressbar=False)
    >>> figure = bp.plots.exceedances(record)
    """
    positions = _by_position(backtest)
    figure, axes = style.panels(len(positions), across=2, height=2.3)
    breaches = backtest.breaches
    for ax, (name, rows) in zip(axes, positions, strict=True):
        for model, forecasts in rows.groupby("model", sort=False):
            label = f"{model.replace('_', '-')} {100 * backtest.level:g}%"
            ax.plot(
                forecasts["date"],
                forecasts[["lower", "upper"]],
                color=MODEL_COLOURS[model],
                linewidth=1,
                label=[label] * 2,
            )
        outcomes = rows.drop_duplicates("date")
        ax.plot(outcomes["date"], outcomes["outcome"], ".", color="0.45", markersize=2.5, label="outcome")
        hits = breaches[breaches["position"] == rows["position"].iloc[0]].drop_duplicates(["date", "direction"])
        for directions, marker, colour in ((("loss", "rise"), "^", ORANGE), (("gain", "fall"), "v", "#56B4E9")):
            if len(hit := hits[hits["direction"].isin(directions)]):
                ax.plot(
                    hit["date"],
                    hit["outcome"],
                    marker,
                    color=colour,
                    markersize=4,
                    label=f"breach: {' or '.join(directions)}",
                )
        ax.set_title(name)
        ax.yaxis.set_major_formatter("{x:,.10g}")
        ax.tick_params(axis="x", labelrotation=30)
    return style.legend(figure)


@runtime_checkable
class ChangeLike(Protocol):
    """What the plots read of a result of `bp.analysis_of_change`."""

    @property
    def table(self) -> pd.DataFrame: ...


@style.takes(ChangeLike, "bp.analysis_of_change")
def waterfall(analysis: ChangeLike) -> Figure:
    """Plot the walk from the earlier capital to the later, with two Monte Carlo errors either side of each step.

    Parameters
    ----------
    analysis : AnalysisOfChange
        From `bp.analysis_of_change`.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each portfolio.

    Examples
    --------
    >>> import bayespca as bp
    >>> spec = {"portfolios": [{"name": "bond", "cash_flows": [[10, 100]]}], "risk": {"sensitivity": False}}
    >>> runs = [bp.run(spec | {"data": {"end": year}}) for year in (2018, 2019)]
    >>> figure = bp.plots.waterfall(bp.analysis_of_change(*runs))
    """
    if "change" not in analysis.table:
        raise ValueError(f"plots.waterfall takes a result of bp.analysis_of_change, not a {type(analysis).__name__}.")
    names = analysis.table.index.unique("portfolio")
    figure, axes = style.panels(len(names), across=1, height=3.0)
    for ax, name in zip(axes, names, strict=True):
        table = analysis.table.loc[name]
        x, is_total, errors = np.arange(len(table)), table["change"].isna(), table["monte_carlo_error"]
        heights, tops = table["change"].fillna(table["capital"]), table["capital"]
        ax.bar(
            x,
            heights,
            0.6,
            bottom=tops - heights,
            color=np.where(is_total, "0.45", np.where(heights > 0, ORANGE, BLUE)),
        )
        ax.hlines(tops[:-1], x[:-1] - 0.3, x[1:] + 0.3, color="0.45", linewidth=0.8)
        ax.vlines(x, tops - 2 * errors, tops + 2 * errors, color=DARK, linewidth=1.5, label="two Monte Carlo errors")
        for place, height, highest, total in zip(
            x, heights, np.maximum(tops + 2 * errors, tops - heights), is_total, strict=True
        ):
            text = format_money(height, errors.max() / 3)
            sign = "+" if height > 0 and not total and text.strip("0.") else ""
            ax.annotate(sign + text, (place, highest), xytext=(0, 3), textcoords="offset points", ha="center")
        ax.set_xticks(x, [step.replace(", ", ",\n") for step in table.index])
        ax.set(title=style.plain(name), ylabel="capital", ylim=(None, 1.15 * (tops + 2 * errors).max() or 1))
        ax.yaxis.set_major_formatter("{x:,.10g}")
        ax.grid(False, axis="x")
    return style.legend(figure)
