"""Value at risk and expected shortfall by full revaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.display import Displayed, Section, rounded
from bayespca._utils.findings import Finding, Severity
from bayespca.classical.axes import component_names
from bayespca.forecast.forecast import Batch
from bayespca.panel.base import Base
from bayespca.risk.by_curve import COLUMNS, by_curve
from bayespca.risk.tail import Revaluation, Tail

MEASURES = ["value_at_risk", "expected_shortfall"]


@dataclass(frozen=True, eq=False, repr=False)
class ValueAtRisk(Displayed):
    """A portfolio's tail loss. Losses are positive.

    Attributes
    ----------
    table
        For each measure: the predictive `estimate`, which includes parameter uncertainty; `lower` and `upper`, the
        interval for the figure that known parameters would give; and the estimate's `monte_carlo_error`.
    contributions
        Of each component and the residual to each measure. They add up to it.
    curve
        The `base` and `stressed` yields in percent and the `move_bp` that loses the value at risk.
    by_curve
        In a model of several curves: each one's `share` of the value at risk, its value at risk `alone`, and the
        `diversification`, which is the sum of those alone less the whole. The columns are those of `table`.
    present_value
        On the base curve; NaN for key rates.
    """

    level: float
    present_value: float
    table: pd.DataFrame
    contributions: pd.DataFrame
    curve: pd.DataFrame
    by_curve: pd.DataFrame | None
    notes: tuple[str, ...]

    @property
    def value_at_risk(self) -> float:
        return float(self.table.at["value_at_risk", "estimate"])

    @property
    def expected_shortfall(self) -> float:
        return float(self.table.at["expected_shortfall", "estimate"])

    @property
    def monte_carlo_error(self) -> float:
        """The Monte Carlo error of the value at risk."""
        return float(self.table.at["value_at_risk", "monte_carlo_error"])

    def __float__(self) -> float:
        return self.value_at_risk

    def sections(self) -> list[Section]:
        value = [f"The present value is {self.present_value:,.2f}."] if np.isfinite(self.present_value) else []
        error, lines = self.monte_carlo_error, [*value, *self.notes]
        if self.table["lower"].isna().all():
            lines.append("The interval is n/a, since this model takes its parameters as known.")
        table = rounded(self.table, error).rename(index=lambda name: name.replace("_", " "))
        return [
            Section(f"Loss at {100 * self.level:g}%", lines, table),
            Section("Value at risk by curve", table=None if self.by_curve is None else rounded(self.by_curve, error)),
            Section("Contributions", table=rounded(self.contributions, error)),
        ]


def value_at_risk(tail: Tail, base: Base, ci_prob: float, notes: Sequence[str]) -> ValueAtRisk:
    """See `RiskModel.value_at_risk`."""
    valuer, forecast = tail.valuer, tail.valuer.forecast
    table = np.column_stack([tail.estimate, *tail.interval(ci_prob), tail.errors])
    contributions = {
        name: _contributions(valuer, rows, total)
        for name, rows, total in zip(MEASURES, (tail.near, tail.beyond), tail.estimate, strict=True)
    }
    if not forecast.tails.has_exponential_mean and valuer.book.loses_without_limit_as_rates_rise:
        table[1], contributions[MEASURES[1]] = [np.inf, np.nan, np.nan, np.nan], contributions[MEASURES[1]] * np.nan
        text = (
            "The expected shortfall is infinite: the exponential of a Student-t change has no mean. Its other "
            "figures are n/a."
        )
        notes = (*notes, Finding(text, "infinite_shortfall", Severity.WARNING))
    if base.columns.is_joint:
        notes = (*notes, "All amounts are taken to be in one currency. Exchange rates are not modelled.")
    move = forecast.moves(valuer.base, _change_behind(valuer, tail.near.changes, tail.estimate[0]))
    return ValueAtRisk(
        tail.level,
        valuer.book.value,
        pd.DataFrame(table, pd.Index(MEASURES, name="measure"), COLUMNS),
        pd.DataFrame(contributions).rename_axis("source"),
        base.labelled(pd.DataFrame({"base": base.series, "stressed": base.series + move, "move_bp": 100 * move})),
        by_curve(tail, ci_prob) if base.columns.is_joint else None,
        tuple(notes),
    )


def _contributions(valuer: Revaluation, rows: Batch, total: float) -> pd.Series:
    """Each part of a change, times the loss's mean gradient on the way there, so that the parts add up to the loss."""
    forecast, k = valuer.forecast, valuer.forecast.covariances.k
    nodes, weights = np.polynomial.legendre.leggauss(3)
    components = forecast.covariances.loadings[rows.draws, :, :k].mT * rows.scores[..., None]
    components *= forecast.by_column(rows.states)[:, None]
    directions = [components, (rows.changes - components.sum(axis=1))[:, None]]
    if np.any(forecast.mean):
        directions.append(np.broadcast_to(forecast.mean, directions[1].shape))
    changes, along = rows.changes + forecast.mean, np.concatenate(directions, axis=1)
    slopes = np.array([valuer.slopes((node + 1) / 2 * changes, along).mean(axis=0) for node in nodes])
    found = weights / 2 @ slopes
    parts, fixed = pd.Series(found[: k + 1], [*component_names(k), "residual"]), found[k + 1 :].sum()
    if parts.sum():
        parts *= (total - fixed) / parts.sum()
    if np.any(forecast.mean):
        parts["mean"] = fixed
    return parts


def _change_behind(valuer: Revaluation, near: Array, loss: float) -> Array:
    """The average scenario near the value at risk, stretched to lose exactly that."""
    from scipy.optimize import brentq

    def miss(stretch: float, change: Array) -> float:
        return float(valuer.loss(stretch * change[None])[0] - loss)

    # A book that loses on moves either way has no typical direction, so one scenario stands for it.
    for change in (near.mean(axis=0), near[len(near) // 2]):
        if miss(0.7, change) * miss(1.4, change) < 0:
            return brentq(miss, 0.7, 1.4, (change,)) * change
    return change
