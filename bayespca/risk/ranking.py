"""How rare a loss is under the model, and the worst that history would have brought."""

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca.panel.base import Base
from bayespca.panel.horizon import horizon_years
from bayespca.panel.panel import Panel
from bayespca.risk.portfolios import Portfolio
from bayespca.risk.tail import Revaluation


def ranks(losses: Array, simulated: Array, panel: Panel) -> dict[str, Array]:
    """Each loss's percentile, and the years between losses or gains so large: infinite if no scenario has one."""
    below = np.searchsorted(np.sort(simulated), losses) / len(simulated)
    chances = np.where(losses < 0, below, 1 - below)
    with np.errstate(divide="ignore"):
        return {"percentile": below, "return_period": horizon_years(str(panel.horizon)) / chances}


def ranked(table: pd.DataFrame, valuer: Revaluation, count: int) -> pd.DataFrame:
    return table.assign(**ranks(table["loss"].to_numpy(), valuer.every_loss(count), valuer.forecast.panel))


def worst_periods(panel: Panel, portfolio: Portfolio, base: Base, count: int) -> pd.DataFrame:
    """The worst row, then the worst that shares no step with it, and so on, by the date of its end."""
    book, changes = portfolio.on(base), panel.changes
    free = np.ones(len(changes), bool)
    for curve in book.curves:
        of_curve = changes[:, curve.span]
        free &= ~np.isnan(of_curve).all(axis=1)
        for row in np.flatnonzero(free & np.isnan(of_curve).any(axis=1)).tolist():
            seen = ~np.isnan(of_curve[row])
            of_curve[row] = np.interp(curve.maturities, curve.maturities[seen], of_curve[row, seen])
    losses = book.loss(panel.transform.move(base.yields, np.nan_to_num(changes)))
    rows: list[int] = []
    while free.any() and len(rows) < count:
        rows.append(row := int(np.where(free, losses, -np.inf).argmax()))
        free &= (panel.spans[:, 1] <= panel.spans[row, 0]) | (panel.spans[:, 0] >= panel.spans[row, 1])
    ends = pd.DatetimeIndex(panel.data["date"].values[rows], name="end")
    # Fits saved in format 1 lack the dates on which rows began.
    starts = panel.levels[0].starts if panel.levels else None
    table = pd.DataFrame({"start": pd.NaT if starts is None else starts[rows], "loss": losses[rows]}, ends)
    if panel.has_gaps:
        table["has_gaps"] = np.isnan(panel.values[rows][:, book.exposure(len(base.yields)) != 0]).any(axis=1)
    return table
