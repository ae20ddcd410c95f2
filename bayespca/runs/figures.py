"""All that a run computes."""

import datetime as dt
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.display import Displayed
from bayespca.classical.axes import component_names
from bayespca.fitting.result import Fit
from bayespca.panel.base import Base
from bayespca.panel.horizon import horizon_years
from bayespca.posterior.across_curves import SHAPES
from bayespca.risk.hedges import Hedge
from bayespca.risk.model import RiskModel
from bayespca.risk.projection import Projection
from bayespca.risk.stresses import curve_component_stresses
from bayespca.risk.value_at_risk import ValueAtRisk
from bayespca.runs.capital import Capital, rules_in_force
from bayespca.runs.spec import Spec
from bayespca.studies.backtest_result import Backtest
from bayespca.studies.change import AnalysisOfChange
from bayespca.studies.volatility_models import VolatilityModels


@dataclass(frozen=True, eq=False, repr=False)
class Figures(Displayed):
    """All that a run computes. `fit` describes history, and `risk` is the forecast. They may be one model."""

    spec: Spec
    date: dt.date
    fit: Fit
    risk: RiskModel
    start: Base
    stresses: xr.Dataset
    capital: dict[str, Capital]
    sensitivity: pd.DataFrame | None
    volatility_models: VolatilityModels
    volatility_stresses: pd.DataFrame
    scenarios: pd.DataFrame | None
    partial_moves: dict[str, pd.DataFrame]
    paths: xr.DataArray | None = None
    projections: dict[str, Projection] = field(default_factory=dict)
    change: AnalysisOfChange | None = None
    backtest: Backtest | None = None

    @property
    def has_two_models(self) -> bool:
        return self.spec.has_two_models

    @property
    def forecast_fit(self) -> Fit:
        assert isinstance(self.risk.fit, Fit)
        return self.risk.fit

    @property
    def passed(self) -> bool:
        """Whether every fit behind the figures passed its diagnostics."""
        return self.fit.diagnose().ok and self.forecast_fit.diagnose().ok

    @property
    def model_name(self) -> str:
        """The forecast's name, as a column's heading."""
        name, state = self.forecast_fit.settings.volatility.name, str(self.spec.risk.state)
        return name if name == "constant" else f"{name}, {state.replace('_', ' ')}"

    @property
    def headline_columns(self) -> list[int]:
        """The few columns that the first screen shows, from each curve's short end to its longest maturity."""
        curves = self.risk.panel.curves
        middle = (2, 5, 10, 20) if len(curves) == 1 else (10,)
        return [column for curve in curves for column in sorted({*curve.nearest(1, *middle), curve.columns[-1]})]

    @cached_property
    def views(self) -> pd.DataFrame | None:
        """The table of views, as they hold in the forecast."""
        if not self.forecast_fit.settings.views:
            return None
        return self.forecast_fit.estimate.forecast_view_table(self.risk.forecast, self.risk.residual, self.start.yields)

    @property
    def base(self) -> pd.Series:
        return self.start.series

    @property
    def losses(self) -> dict[str, ValueAtRisk]:
        return {name: capital.loss for name, capital in self.capital.items()}

    @property
    def hedges(self) -> dict[str, Hedge]:
        return {name: capital.hedge for name, capital in self.capital.items()}

    @property
    def rules(self) -> str:
        """The name of the standard formula that is set beside the capital."""
        return rules_in_force(self.spec, self.risk, self.start)

    @cached_property
    def tails(self) -> pd.DataFrame:
        return self.forecast_fit.tails()

    @cached_property
    def shape_stresses(self) -> pd.DataFrame:
        """Stresses in basis points, by (component, direction) and column. Several curves each have their own."""
        columns, moves = self.risk.panel.columns, self.stresses["by_component"].values[..., 1]
        if columns.is_joint and self.risk.forecast.tails.is_common:
            moves = np.full((2, len(SHAPES), len(columns)), np.nan)
            for curve in columns.curves:
                found = curve_component_stresses(self.risk.forecast, curve, self.start, self.spec.risk.level)
                moves[:, : found.shape[1], curve.span] = found
        names = component_names(moves.shape[1])
        if not columns.is_joint or self.risk.forecast.tails.is_common:
            names[: len(SHAPES)] = SHAPES[: len(names)]
        index = pd.MultiIndex.from_product([names, ["up", "down"]], names=["component", "direction"])
        return pd.DataFrame(moves.swapaxes(0, 1).reshape(len(index), -1), index, columns.labels)

    def capital_table(self) -> pd.DataFrame:
        rows = {}
        for name, capital in self.capital.items():
            figures = capital.loss.table.loc["value_at_risk"]
            standard, hedged_standard = capital.standard_formula(self.rules)
            rows[name] = {
                "present_value": capital.loss.present_value,
                "capital": figures["estimate"],
                **figures.drop("estimate"),
                "classical": capital.classical.value_at_risk if capital.classical else np.nan,
                "standard_formula": standard,
                "hedged": capital.hedged.value_at_risk,
                "hedged_monte_carlo_error": capital.hedged.monte_carlo_error,
                "hedged_standard_formula": hedged_standard,
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("portfolio")

    def loss_table(self) -> pd.DataFrame:
        tables = {}
        for name, capital in self.capital.items():
            classical = capital.classical.table["estimate"] if capital.classical else np.nan
            tables[name] = capital.loss.table.assign(classical=classical).rename(
                index=lambda text: text.replace("_", " ")
            )
        return pd.concat(tables, names=["portfolio"])

    def coverage(self) -> pd.DataFrame:
        """The history behind each column."""
        panel = self.risk.panel
        seen, dates = ~np.isnan(panel.values), panel.data["date"].values
        rows = seen.sum(axis=0)
        figures = {
            "first_change_ends": dates[seen.argmax(axis=0)],
            "last_change_ends": dates[::-1][seen[::-1].argmax(axis=0)],
            "years": (rows - 1) / panel.rows_per_year + horizon_years(str(panel.horizon)),
            "independent_rows": panel.independent_rows(rows),
        }
        return pd.DataFrame(figures, panel.columns.index)
