"""The risk model of a latent, bolt-on or classical result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import xarray as xr

from bayespca._utils.arrays import check_memory
from bayespca._utils.checks import (
    CI_PROB,
    check_integer,
    check_level,
    check_number,
)
from bayespca._utils.display import Displayed, Section
from bayespca._utils.findings import announce
from bayespca._utils.parallel import one_blas_thread
from bayespca._utils.progress import shows_progress
from bayespca.classical.pca import ClassicalPCA
from bayespca.curves.extrapolation import Extrapolation
from bayespca.fitting.result import Fit
from bayespca.forecast.forecast import Forecast
from bayespca.forecast.paths import simulate_paths
from bayespca.forecast.reversion import Reversion
from bayespca.forecast.tail_check import loss_tail_check
from bayespca.panel.base import BaseLike
from bayespca.panel.panel import Panel
from bayespca.posterior.estimate import ClassicalEstimate, Estimate
from bayespca.posterior.latent import Posterior
from bayespca.risk import questions
from bayespca.risk.hedges import Hedge, Instruments, hedge
from bayespca.risk.legs import Schedule, as_portfolio
from bayespca.risk.moves import Moves, losses_under
from bayespca.risk.portfolios import Portfolio
from bayespca.risk.projection import Projection, check_projectable, project
from bayespca.risk.ranking import ranked, worst_periods
from bayespca.risk.reach import beyond_the_model
from bayespca.risk.reverse import ReverseStress, reverse
from bayespca.risk.scenarios import Drivers, driven, scenario_table
from bayespca.risk.stresses import stresses
from bayespca.risk.tail import Revaluation, Tail
from bayespca.risk.value_at_risk import ValueAtRisk, value_at_risk


@dataclass(frozen=True, eq=False, repr=False)
class RiskModel(Displayed):
    """The forecast of the next change of the curve, and the risk figures that follow. `risk_model` makes one.

    Wherever a `base` is taken, it is a Series of yields in percent or a date, by default the end of the window.
    For several curves it is a date, or a dictionary of those by name.
    """

    forecast: Forecast
    estimate: Estimate
    residual: str
    notes: tuple[str, ...]

    @cached_property
    def fit(self) -> Fit | ClassicalPCA:
        """The result behind it."""
        if isinstance(self.estimate, ClassicalEstimate):
            return self.estimate.pca
        assert isinstance(self.estimate, Posterior)
        return Fit(self.estimate)

    @property
    def panel(self) -> Panel:
        return self.estimate.panel

    @property
    def random_seed(self) -> int:
        return self.forecast.seed

    @shows_progress("Drawing scenarios")
    def scenarios(self, base: BaseLike = None, *, n: int | None = None, drivers: Drivers | None = None) -> xr.DataArray:
        """Simulate curves one horizon ahead, with parameter uncertainty included.

        Parameters
        ----------
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        n : int, optional
            The number of scenarios. By default 100,000, or one for each row of `drivers`.
        drivers : pandas.DataFrame, numpy.ndarray, str or pathlib.Path, optional
            Your own standard Normals (scenario, component) for the first components, or a file with columns PC1, PC2
            and so on. All else that is random still comes from the seed.

        Returns
        -------
        xarray.DataArray (scenario, maturity)
            Yields in percent.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> risk.scenarios(n=1000).shape
        (1000, 8)
        """
        curve, columns = self.panel.base(base).series, self.panel.columns
        forecast, numbers = driven(self.forecast.on(curve.to_numpy()), drivers, n)
        check_memory(len(numbers) * len(curve), "The scenarios", "Ask for fewer.")
        yields = forecast.simulate(curve.to_numpy(), len(numbers))
        yields += curve.to_numpy()
        attrs = {"units": "percent", "residual": self.residual, "random_seed": self.forecast.seed}
        coords = columns.coords() | ({} if isinstance(numbers, pd.RangeIndex) else {"scenario": numbers})
        return xr.DataArray(yields, coords, ("scenario", columns.dim), "yield", attrs)

    @shows_progress("Drawing scenarios")
    def scenario_table(
        self,
        base: BaseLike = None,
        *,
        n: int | None = None,
        drivers: Drivers | None = None,
        maturities: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
        extrapolation: Extrapolation = None,
    ) -> pd.DataFrame:
        """Tabulate the same scenarios for another system, on any grid of maturities.

        Parameters
        ----------
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        n : int, optional
            The number of scenarios. By default 100,000, or one for each row of `drivers`.
        drivers : pandas.DataFrame, numpy.ndarray, str or pathlib.Path, optional
            Your own standard Normals (scenario, component) for the first components, or a file with columns PC1, PC2
            and so on. All else that is random still comes from the seed.
        maturities : sequence of float or dict, optional
            The grid in years, or one for each curve by name. By default the modelled maturities.
        extrapolation : str, SmithWilson or ForwardConvergence, optional
            As for `CashFlows`. Under a regulatory one the table has zero rates, and otherwise yields of the base's
            kind.

        Returns
        -------
        pandas.DataFrame
            For each scenario: `base_date`, `seed`, each component's score in standard deviations, and each yield in
            percent. `attrs["yields"]` says what the yields are.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> list(risk.scenario_table(n=10, maturities=[1, 30], extrapolation="flat").columns)
        ['base_date', 'seed', 'PC1', 'PC2', 'PC3', '1Y', '30Y']
        """
        start = self.panel.base(base)
        forecast, numbers = driven(self.forecast.on(start.yields), drivers, n)
        return scenario_table(forecast, start, numbers, maturities, extrapolation)

    @shows_progress("Drawing paths")
    def paths(
        self, years: int = 5, base: BaseLike = None, *, n: int = 10_000, reversion: Reversion | None = None
    ) -> xr.DataArray:
        """Simulate the curve year by year, from a model of twelve-month changes.

        A path keeps one posterior draw. Its first year has this model's state of volatility, and each later year one
        drawn from history.

        Parameters
        ----------
        years : int, default 5
            Up to 10, or up to 100 if the level reverts.
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        n : int, default 10000
            The number of paths.
        reversion : Reversion, optional
            By default the shape closes 0.35 of its gap each year, and the level wanders.

        Returns
        -------
        xarray.DataArray (scenario, year, maturity)
            Yields in percent. Year 0 is the base.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> risk.paths(years=5, n=1000).shape
        (1000, 6, 8)
        """
        reversion, columns = Reversion() if reversion is None else reversion, self.panel.columns
        later = self.estimate.scaling.states("long_run")
        yields = simulate_paths(self.forecast, later, reversion, self.panel.base(base).yields, years, n)
        attrs = {"units": "percent", "reversion": str(reversion), "random_seed": self.forecast.seed}
        coords = columns.coords() | {"year": range(years + 1)}
        return xr.DataArray(yields, coords, ("scenario", "year", columns.dim), "yield", attrs)

    @shows_progress("Projecting the portfolio")
    def project(
        self,
        portfolio: Portfolio | Schedule,
        years: int = 5,
        base: BaseLike = None,
        *,
        n: int = 10_000,
        reversion: Reversion | None = None,
        threshold: float = 0.0,
    ) -> Projection:
        """Value a portfolio along the same paths, as its cash flows fall due and earn the one-year rate.

        Parameters
        ----------
        portfolio : CashFlows, Bond, Swap, a sum of them, dict or pandas.Series
            A portfolio, or amounts by time in years.
        years : int, default 5
            Up to 10, or up to 100 if the level reverts.
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        n : int, default 10000
            The number of paths.
        reversion : Reversion, optional
            By default the shape closes 0.35 of its gap each year, and the level wanders.
        threshold : float, default 0
            The value that it should not fall below.

        Returns
        -------
        Projection
            With the `values` and the `cash` on each path, their `quantiles` by year, and the `probability` of ever
            being below the threshold at a year's end.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> round(risk.project({2: 100}, years=2).quantiles.at[2, 0.5], 9).item()
        100.0
        """
        start, threshold = self.panel.base(base), float(check_number("threshold", threshold))
        legs = check_projectable(as_portfolio(portfolio), start)
        return project(legs, start, self.paths(years, start, n=n, reversion=reversion), threshold)

    @shows_progress("Finding stresses")
    def stresses(self, base: BaseLike = None, *, level: float = 0.995, ci_prob: float = CI_PROB) -> xr.Dataset:
        """Find the moves, up and down, that are exceeded with probability 1 - `level`.

        Parameters
        ----------
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        level : float, default 0.995
            The confidence level: 0.995 is 1 in 200.
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.

        Returns
        -------
        xarray.Dataset
            In basis points: `by_maturity` (direction, maturity, statistic), for each maturity alone, and `by_component`
            (direction, component, maturity, statistic), the curve's move when one component is stressed, with no mean
            added. The statistics are the `classical` stress; the `predictive` one, which includes parameter
            uncertainty; and `lower` and `upper`, the interval for the stress that known parameters would give. `base`
            and `stressed` (direction, maturity) are yields in percent, and `attrs` has the `base_date` and `findings`.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> rise = risk.stresses()["by_maturity"].sel(direction="up", maturity=10)
        >>> round(rise.sel(statistic="classical").item())
        287
        """
        return stresses(self.forecast, self.estimate, self.panel.base(base), check_level(level), ci_prob)

    @shows_progress("Revaluing scenarios")
    def value_at_risk(
        self,
        cashflows: Portfolio | Schedule,
        base: BaseLike = None,
        *,
        level: float = 0.995,
        n: int = 100_000,
        ci_prob: float = CI_PROB,
        **conventions: Any,
    ) -> ValueAtRisk:
        """Find the loss that is exceeded with probability 1 - `level`, by revaluing a portfolio on each scenario.

        The curve moves at once: nothing ages or accrues.

        Parameters
        ----------
        cashflows : CashFlows, KeyRates, dict or pandas.Series
            A portfolio, or amounts by time in years.
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        level : float, default 0.995
            The confidence level: 0.995 is 1 in 200.
        n : int, default 100000
            The number of scenarios.
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.
        **conventions
            For bare amounts: the options of `CashFlows`.

        Returns
        -------
        ValueAtRisk
            With `value_at_risk`, `expected_shortfall`, their `table` of intervals, their `contributions`, the `curve`
            behind the loss, and the `present_value`. Losses are positive, in the currency of the amounts.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> loss = risk.value_at_risk(bp.CashFlows({5: -1e6, 10: -2e6}))
        >>> loss.expected_shortfall > loss.value_at_risk > 0
        True
        """
        portfolio, start = as_portfolio(cashflows, **conventions), self.panel.base(base)
        tail = Tail.of(self.forecast, portfolio, start, level, n)
        notes = [*portfolio.notes(start), *beyond_the_model(portfolio, start), f"{n:,} scenarios on {start}."]
        notes += [self.notes[0], *self.notes[2:], *start.notes]
        with one_blas_thread():
            return value_at_risk(tail, start, ci_prob, notes)

    @shows_progress("Finding the hedge")
    def hedge(
        self,
        cashflows: Portfolio | Schedule,
        base: BaseLike = None,
        *,
        instruments: Instruments | None = None,
        method: str = "variance",
        ci_prob: float = CI_PROB,
        **conventions: Any,
    ) -> Hedge:
        """Find the zero-coupon bonds, or the instruments that you name, that hedge a portfolio, to first order.

        Parameters
        ----------
        cashflows : CashFlows, KeyRates, dict or pandas.Series
            A portfolio, or amounts by time in years.
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        instruments : sequence of float or dict, optional
            The maturities to hedge at, in years. By default those nearest 2, 5 and 10 on each of the portfolio's
            curves. For several curves, like `{"nominal": [10], "real": [5, 10]}`. Or any portfolios by name, like
            `{"10Y swap": bp.Swap(100, 4.1, 10)}`.
        method : {"variance", "components"}, default "variance"
            Leave the least variance, or cancel one component for each instrument.
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.
        **conventions
            For bare amounts: the options of `CashFlows`.

        Returns
        -------
        Hedge
            A portfolio, to add to the one hedged. It has the `notionals`, the key-rate `ratios` to add for a
            rise of one basis point, and the standard `deviation` of the loss before and after. That after, and the
            hedged book's value at risk, allow for the hedge having been fitted to the same history.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> risk.hedge(bp.KeyRates({7: -100})).ratios.index.tolist()
        [2.0, 5.0, 10.0]
        """
        start = self.panel.base(base)
        portfolio = as_portfolio(cashflows, **conventions)
        return hedge(self.forecast.on(start.yields), self.estimate, portfolio, start, instruments, method, ci_prob)

    def key_rates(self, portfolio: Portfolio | Schedule, base: BaseLike = None, *, by: str = "maturity") -> pd.Series:
        """Find the change in a portfolio's value for a small move at each maturity, or of each component.

        Parameters
        ----------
        portfolio : CashFlows, KeyRates, a sum of them, dict or pandas.Series
            A portfolio, or amounts by time in years.
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        by : {"maturity", "component"}, default "maturity"
            For a rise of one basis point in each of the model's own yields, or of one standard deviation in each
            component. Both are to first order.

        Returns
        -------
        pandas.Series
            Negative where the portfolio loses, as `KeyRates` takes them.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> risk.key_rates(bp.KeyRates({6: -100})).loc[[5, 7]].tolist()
        [-50.0, -50.0]
        """
        return questions.key_rates(self.forecast, as_portfolio(portfolio), self.panel.base(base), by)

    def given(
        self, moves: Mapping[Any, Any] | pd.Series, base: BaseLike = None, *, ci_prob: float = CI_PROB
    ) -> pd.DataFrame:
        """Find how the rest of the curve moves, when some maturities move by stated amounts.

        Parameters
        ----------
        moves : dict or pandas.Series
            Basis points by modelled maturity. For several curves, like `{"real": {10: 50}}`.
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            By maturity, in basis points: the `median`, which is a move that `revalue` takes, and the `lower` and
            `upper` ends of the interval for what happens there. It includes parameter uncertainty.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> rest = risk.given({10: 100})
        >>> bool(rest.at[2, "lower"] < 100 < rest.at[2, "upper"])
        True
        """
        return questions.given(self.forecast, moves, self.panel.base(base), ci_prob)

    @shows_progress("Searching for the move")
    def reverse(
        self, portfolio: Portfolio | Schedule, loss: float, base: BaseLike = None, *, n: int = 100_000
    ) -> ReverseStress:
        """Find the likeliest move that costs a stated amount, by full revaluation.

        Parameters
        ----------
        portfolio : CashFlows, KeyRates, a sum of them, dict or pandas.Series
            A portfolio, or amounts by time in years.
        loss : float
            Above zero. One that cannot happen is refused.
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        n : int, default 100000
            The number of scenarios behind the return period.

        Returns
        -------
        ReverseStress
            With the `move` in basis points by maturity, its `components`, and the loss's `return_period` in years.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> round(risk.reverse(bp.KeyRates({10: -100}), loss=20_000).move[10])
        200
        """
        return reverse(self.forecast, as_portfolio(portfolio), self.panel.base(base), loss, n)

    @shows_progress("Revaluing scenarios")
    def revalue(
        self,
        portfolio: Portfolio | Schedule,
        moves: Moves,
        base: BaseLike = None,
        *,
        n: int = 100_000,
        kind: str | None = None,
        floor: str | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Find the loss under named moves, and how rare each is under the model.

        Parameters
        ----------
        portfolio : CashFlows, KeyRates, a sum of them, dict or pandas.Series
            A portfolio, or amounts by time in years.
        moves : pandas.DataFrame, dict, str or pathlib.Path
            In basis points, linear between their maturities and flat beyond. A table or a file has a row for each name
            and a column for each maturity. A dictionary has, by name, a parallel move or moves by maturity.
            The name of some rules of `standard_shocks`, such as "solvency_ii" or "basel_2026", stands for their shocks.
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        n : int, default 100000
            The number of scenarios that the losses are ranked among.
        kind : {"zero", "par"}, optional
            What moves, for cash flows on a par curve. By default the continuously compounded zero rates, unless the
            moves' `attrs` say "par", as those of this model's own results do.
        floor : {"eu"}, optional
            For Basel's shocks, as for `standard_shocks`.
        **reading
            For a file: `time_unit`, `ignore`, `decimal`, `sheet` and `encoding`, as for `CashFlows.from_file`.

        Returns
        -------
        pandas.DataFrame
            For each move: the `loss`; its `percentile`, from 0 to 1; and its `return_period`, the mean years between
            losses or gains so large, which is infinite if no scenario has one.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> risk.revalue(bp.KeyRates({10: -100}), {"parallel": 150, "twist": {2: -50, 10: 50}})["loss"].tolist()
        [15000.0, 5000.0]
        """
        portfolio, start = as_portfolio(portfolio), self.panel.base(base)
        announce(portfolio.notes(start))
        losses = losses_under(portfolio, start, moves, kind, floor, **reading)
        return ranked(losses.to_frame("loss"), Revaluation.of(self.forecast, portfolio, start), n)

    @shows_progress("Replaying history")
    def replay(
        self, portfolio: Portfolio | Schedule, base: BaseLike = None, *, count: int = 10, n: int = 100_000
    ) -> pd.DataFrame:
        """Find history's worst separate periods, by applying each change as it happened to the base curve.

        Parameters
        ----------
        portfolio : CashFlows, KeyRates, a sum of them, dict or pandas.Series
            A portfolio, or amounts by time in years.
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        count : int, default 10
            The most periods to list. No two overlap.
        n : int, default 100000
            The number of scenarios that the losses are ranked among.

        Returns
        -------
        pandas.DataFrame
            By the `end` of each period, worst first: its `start`, and the columns of `revalue`. In a panel with gaps,
            `has_gaps` marks a loss that rests partly on missing maturities, which move as their neighbours did.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> str(risk.replay(bp.KeyRates({10: -100})).index[0].date())
        '1984-05-31'
        """
        portfolio, start = as_portfolio(portfolio), self.panel.base(base)
        worst = worst_periods(self.panel, portfolio, start, check_integer("count", count))
        return ranked(worst, Revaluation.of(self.forecast, portfolio, start), n)

    @shows_progress("Checking the tails")
    def tails(
        self, portfolio: Portfolio | Schedule, base: BaseLike = None, *, ci_prob: float = CI_PROB
    ) -> pd.DataFrame:
        """Check the model's tails on a portfolio's first-order loss, as `Fit.tails` does on yields.

        Parameters
        ----------
        portfolio : CashFlows, KeyRates, a sum of them, dict or pandas.Series
            A portfolio, or amounts by time in years.
        base : pandas.Series, str or datetime.date, optional
            Yields in percent by maturity in years, or the date of one of the curves. By default the last in the window.
        ci_prob : float, default 0.9
            The probability inside each equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            For the largest loss, the largest gain and the kurtosis: the columns of `Fit.tails`.

        Examples
        --------
        >>> import bayespca as bp
        >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
        >>> list(risk.tails(bp.KeyRates({10: -100})).index)
        ['largest loss', 'largest gain', 'kurtosis']
        """
        start = self.panel.base(base)
        exposure = as_portfolio(portfolio).on(start).exposure(len(start.yields)) * self.forecast.panel.transform.slope(
            start.yields
        )
        return loss_tail_check(self.forecast.on(start.yields), exposure, ci_prob)

    def sections(self) -> list[Section]:
        return [Section("Risk model", [*self.notes, *self.panel.describe()])]
