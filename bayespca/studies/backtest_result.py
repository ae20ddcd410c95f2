"""A backtest's forecasts, their summary and their report."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from bayespca._utils.checks import CI_PROB
from bayespca._utils.display import Displayed, Section
from bayespca._utils.findings import Finding, Severity, serious
from bayespca._utils.intervals import interval_probabilities, standard_error_of_mean
from bayespca._utils.progress import shows_progress
from bayespca._utils.provenance import format_versions, library_versions
from bayespca.panel.horizon import horizon_years
from bayespca.writing.folders import REPORT, staged
from bayespca.writing.spreadsheets import write_csv

_PINBALL = ["pinball", "tail_pinball"]


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Displayed):
    """Forecasts set against what happened.

    Attributes
    ----------
    forecasts
        For each date, model and position: the `lower` and `upper` quantiles, the `outcome`, the `percentile` of the
        forecast at which it fell, and the `log_score`. Yields and spreads are in basis points, portfolios are losses.
    pinball
        For the same: the mean `pinball` loss of the quantiles from 5% to 95%, and that of the two in the tails.
    failures
        Each date and model whose fit was refused or failed its diagnostics, and why.
    overlap
        Forecasts per horizon.
    unfinished
        The number of dates that an interruption left undone.
    """

    forecasts: pd.DataFrame
    pinball: pd.DataFrame
    failures: pd.DataFrame
    level: float
    horizon: str
    overlap: float
    unfinished: int
    settings: tuple[str, ...]
    portfolios: tuple[str, ...]

    @property
    def breaches(self) -> pd.DataFrame:
        """Each outcome beyond a quantile, with its `limit` and `direction`: loss or gain, or else rise or fall."""
        table = self.forecasts
        table = table[(table["outcome"] > table["upper"]) | (table["outcome"] < table["lower"])]
        above, is_portfolio = table["outcome"] > table["upper"], table["position"].isin(self.portfolios)
        direction = np.where(is_portfolio, np.where(above, "loss", "gain"), np.where(above, "rise", "fall"))
        found = table[["date", "model", "position", "outcome"]].assign(
            limit=table["upper"].where(above, table["lower"]), direction=direction
        )
        return found.reset_index(drop=True)

    def _breach_section(self) -> Section:
        breaches = self.breaches
        if breaches.empty:
            return Section("Breaches", ["No outcome lay beyond any model's quantiles."])
        # Forecasts less than a horizon apart that are breached the same way belong to one episode.
        keys, reach = (
            ["position", "model", "direction"],
            pd.Timedelta(days=366 * max(horizon_years(self.horizon), 1 / 11)),
        )
        breaches["episode"] = breaches.groupby(keys)["date"].transform(lambda dates: (dates.diff() > reach).cumsum())
        breaches["times the limit"] = (breaches["outcome"] / breaches["limit"]).round(2)
        summaries = {
            "first": ("date", "min"),
            "last": ("date", "max"),
            "forecasts": ("date", "size"),
            "worst, times the limit": ("times the limit", "max"),
        }
        table = breaches.groupby([*keys, "episode"]).agg(**summaries).droplevel("episode")
        return Section("Breaches", ["Each episode, by the dates of its forecasts. breaches.csv has every one."], table)

    def summary(self, *, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Summarise exceedances, calibration and scores, with errors that allow for overlap.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability inside the interval for the rate of exceedances.

        Returns
        -------
        pandas.DataFrame
            By (position, model). `rate` is the share of outcomes beyond either quantile, to set against 2 (1 - level),
            with a Clopper-Pearson interval on the number of independent horizons. `covered_90` is the share inside
            the central 90%. `gain` is the mean log score less the classical one, on the dates that both have.
            `pinball_ratio` and `tail_pinball_ratio` are mean pinball losses over the classical ones, so lower is
            better.

        Examples
        --------
        >>> import bayespca as bp
        >>> record = bp.backtest(bp.example_curves(), start=2015, every=12, positions=[10], progressbar=False)
        >>> int(record.summary().at[("10Y", "latent"), "forecasts"])
        4
        """
        low, high = interval_probabilities(ci_prob)
        rows = {}
        for position, forecasts in self.forecasts.merge(self.pinball).groupby("position", sort=False):
            classical = forecasts[forecasts["model"] == "classical"].set_index("date")
            scores = forecasts.pivot(index="date", columns="model", values="log_score")
            for model, scored in forecasts.groupby("model", sort=False):
                above, below = (scored["outcome"] > scored["upper"]).sum(), (scored["outcome"] < scored["lower"]).sum()
                rate, independent = (above + below) / len(scored), len(scored) / self.overlap
                beyond = rate * independent
                gain = (scores[model] - scores.get("classical", np.nan)).dropna().to_numpy()
                shared = scored[scored["date"].isin(classical.index)].set_index("date")
                ratios = shared[_PINBALL].mean() / classical.loc[shared.index, _PINBALL].mean()
                rows[position, model] = {
                    "forecasts": len(scored),
                    "above": above,
                    "below": below,
                    "rate": rate,
                    "rate_lower": betaincinv(beyond, independent - beyond + 1, low) if rate else 0.0,
                    "rate_upper": betaincinv(beyond + 1, independent - beyond, high) if rate < 1 else 1.0,
                    "covered_90": scored["percentile"].between(0.05, 0.95).mean(),
                    "log_score": scored["log_score"].mean(),
                    "gain": gain.mean() if len(gain) else np.nan,
                    "gain_se": standard_error_of_mean(gain, self.overlap) if len(gain) else np.nan,
                    **scored[_PINBALL].mean(),
                    **ratios.add_suffix("_ratio"),
                }
        return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows, names=["position", "model"]))

    def description_section(self) -> Section:
        lines = list(self.settings)
        if self.unfinished:
            lines.insert(
                0, Finding(f"INTERRUPTED: {self.unfinished} dates were not reached.", "interrupted", Severity.WARNING)
            )
        return Section("Backtest", lines)

    def result_sections(self) -> list[Section]:
        dates, chance, sections = self.forecasts["date"].nunique(), 1 - self.level, []
        if dates:
            independent, table = max(dates / self.overlap, 1), self.summary()
            limits = [
                f"{dates} forecasts over {self.horizon} amount to about {independent:.0f} independent ones. A correct "
                f"model would see no 1-in-{1 / chance:.0f} loss in them with chance {self.level**independent:.0%}, and "
                f"seeing none only shows that the true chance is below {1 - 0.05 ** (1 / independent):.1%}.",
                f"So this record can expose a model that is far too narrow, and compare models in the body of the "
                f"distribution{', but it cannot confirm the tail' if independent * chance < 5 else ''}. Overlapping "
                "exceedances come in runs: one bad year can count many times.",
            ]
            shares = (100 * table[["rate", "rate_lower", "rate_upper", "covered_90"]]).round(2)
            shares.columns = ["% beyond", "lower", "upper", "% inside 90%"]
            expected = (
                f"A correct model has {200 * chance:.3g}% of outcomes beyond its two quantiles. For a portfolio, "
                "above is a loss and below a gain."
            )
            pinball = "Pinball losses are ratios to the classical model's, so lower is better."
            gain = "Gain is over the classical model. One under twice its standard error is no evidence."
            sections += [
                Section("What this can show", limits),
                Section("Exceedances", [expected], table[["forecasts", "above", "below"]].join(shares)),
                Section(
                    "Scores",
                    [gain, pinball],
                    table[["pinball_ratio", "tail_pinball_ratio", "log_score", "gain", "gain_se"]].round(3),
                ),
                self._breach_section(),
            ]
        return sections

    def sections(self) -> list[Section]:
        failed = [f"{row.date:%Y-%m-%d}, {row.model}: {row.reason}" for row in self.failures.head(10).itertuples()]
        if len(self.failures) > len(failed):
            failed.append(f"And {len(self.failures) - len(failed)} more, listed in the failures table.")
        return [self.description_section(), *self.result_sections(), Section("Failed fits", failed or ["None."])]

    @shows_progress("Writing the report")
    def write(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write `report.html` and the tables as CSV.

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
        >>> record = bp.backtest(bp.example_curves(), start=2015, every=12, positions=[10], progressbar=False)
        >>> record.write("backtest", overwrite=True).name
        'report.html'
        """
        folder = Path(folder).expanduser()
        with staged(folder, "backtest", overwrite) as stage:
            (stage / REPORT).write_text(self._page(), encoding="utf-8")
            write_csv(self.summary(), stage / "summary.csv")
            for name in ("forecasts", "pinball", "breaches", "failures"):
                write_csv(getattr(self, name).set_index("date"), stage / f"{name}.csv")
        return folder / REPORT

    def _page(self) -> str:
        from bayespca import plots
        from bayespca.writing.pages import Chapters, Picture, render

        chapters: Chapters = {"Results": [*self.result_sections()]}
        if len(self.forecasts):
            chapters["Pictures"] = [
                Picture(
                    partial(plots.exceedances, self), "Outcomes by forecast date: yields in bp, portfolios as losses."
                ),
                Picture(
                    partial(plots.calibration, self), "Calibration. A steep middle means forecasts that were too wide."
                ),
            ]
        status = "Every fit passed its diagnostics."
        if len(self.failures):
            status = f"Fits failed at {self.failures['date'].nunique()} dates, listed below."
            chapters["Failed fits"] = [Section("Dates and reasons", table=self.failures.set_index("date"))]
        if self.unfinished:
            status = f"Interrupted with {self.unfinished} dates to go. {status}"
        chapters["Settings"] = [self.description_section(), Section("Versions", [format_versions(library_versions())])]
        ok = not (self.unfinished or len(self.failures))
        opening = [Section("", [self.settings[0], *serious(self.findings)])]
        return render("Backtest of yield curve models", ok, status, opening, chapters)
