"""A portfolio's key rates, and the rest of the curve when part of it moves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.checks import check_choice
from bayespca._utils.intervals import interval_probabilities
from bayespca.classical.axes import component_names
from bayespca.forecast.conditional import conditional_quantiles
from bayespca.forecast.forecast import Forecast
from bayespca.panel.base import Base
from bayespca.risk.moves import stated_moves
from bayespca.risk.portfolios import Portfolio


def key_rates(forecast: Forecast, portfolio: Portfolio, base: Base, by: str) -> pd.Series:
    """See `RiskModel.key_rates`."""
    check_choice("by", by, ("maturity", "component"))
    gains = 0 - portfolio.on(base).exposure(len(base.yields))
    if by == "maturity":
        return pd.Series(gains / 100, base.columns.index, name="key_rate")
    k = forecast.covariances.k
    figures = gains * forecast.panel.transform.slope(base.yields) @ forecast.on(base.yields).root[:, :k]
    return pd.Series(figures, pd.Index(component_names(k), name="component"), name="key_rate")


def given(forecast: Forecast, moves: Mapping[Any, Any] | pd.Series, base: Base, ci_prob: float) -> pd.DataFrame:
    """See `RiskModel.given`."""
    if not isinstance(moves, Mapping | pd.Series):
        raise ValueError(f"moves must be a dictionary of basis points by maturity, such as {{10: 100}}, not {moves!r}.")
    keys, points = stated_moves(moves)
    columns = [base.columns.curve(name, f"The move at {years:g} years").find([years])[0] for name, years in keys]
    if len(set(columns)) < len(columns):
        raise ValueError("Two of the moves are of one maturity.")
    forecast, transform, moved = forecast.on(base.yields), forecast.panel.transform, base.yields.copy()
    moved[columns] += points / 100
    if (transform.slope(moved) <= 0).any():
        raise ValueError("These moves take a yield through the floor of its transform, which the model rules out.")
    changes = transform.change(base.yields, moved) - forecast.mean
    levels = np.array([0.5, *interval_probabilities(ci_prob)])
    found = conditional_quantiles(forecast, columns, changes[columns], levels)
    table = pd.DataFrame(100 * forecast.moves(base.yields, found).T, base.columns.index, ["median", "lower", "upper"])
    return base.labelled(table)
