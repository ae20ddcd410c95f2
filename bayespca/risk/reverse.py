"""The likeliest move that costs a stated amount."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_integer, check_number
from bayespca._utils.display import Displayed, Section, format_cell
from bayespca.classical.axes import component_names
from bayespca.forecast.forecast import MAX_SCENARIOS, Batch, Forecast
from bayespca.panel.base import Base
from bayespca.panel.horizon import horizon_years
from bayespca.risk.portfolios import Portfolio
from bayespca.risk.tail import Revaluation

# In standard deviations, from the base curve to beyond anything that could happen.
_DISTANCES = np.append(0, np.geomspace(0.25, 32, 22))
_MAX_TURNS, _SHOWN_MATURITIES = 30, 12


@dataclass(frozen=True, eq=False, repr=False)
class ReverseStress(Displayed):
    """The likeliest move that costs `loss`.

    Attributes
    ----------
    move
        In basis points by maturity, as `revalue` takes it.
    return_period
        The mean years between losses so large, from any move.
    components
        How many standard deviations each component moves, and how far the residual does.
    """

    loss: float
    move: pd.Series
    return_period: float
    components: pd.Series

    def sections(self) -> list[Section]:
        line = f"A loss of {format_cell(self.loss)} or more comes once in {format_years(self.return_period)} years."
        shown = np.unique(np.linspace(0, len(self.move) - 1, _SHOWN_MATURITIES).round().astype(int))
        return [
            Section("Reverse stress", [line], self.move.iloc[shown].round().to_frame("move (bp)")),
            Section("Its components", table=self.components.round(2).to_frame("standard deviations")),
        ]


def format_years(years: float) -> str:
    return "over a million" if years > 1e6 else f"{float(f'{years:.2g}'):,g}"


def reverse(forecast: Forecast, portfolio: Portfolio, base: Base, loss: float, count: int) -> ReverseStress:
    """See `RiskModel.reverse`."""
    loss, forecast = check_number("loss", loss, above=0), forecast.on(base.yields)
    valuer, k = Revaluation(forecast, portfolio.on(base), base.yields), forecast.covariances.k
    scores = _Search(valuer, loss).nearest()
    change = forecast.root @ scores
    chance = _chance(
        Revaluation.of(forecast, portfolio, base), change, loss, check_integer("n", count, 1, MAX_SCENARIOS)
    )
    return ReverseStress(
        loss,
        base.labelled(pd.Series(100 * forecast.moves(base.yields, change), base.columns.index, name="reverse stress")),
        horizon_years(str(forecast.panel.horizon)) / chance if chance else np.inf,
        pd.Series(
            [*scores[:k], np.linalg.norm(scores[k:])], pd.Index([*component_names(k), "residual"], name="component")
        ),
    )


@dataclass(frozen=True)
class _Search:
    """Search standardised scores for the nearest to zero that costs the loss. There the gradient points outward."""

    valuer: Revaluation
    loss: float

    def nearest(self) -> Array:
        size, k = len(self.valuer.base), self.valuer.forecast.covariances.k
        if self._losses(np.zeros((1, size)))[0] >= self.loss:
            raise ValueError("The mean change alone costs that much.")
        # A hedged book can lose on a move either way, where its gradient today says nothing.
        steepest = self._steepest(np.zeros(size))
        rays = [steepest, -steepest, *np.eye(size)[:k], *-np.eye(size)[:k]]
        rank, scores = min(map(self._along, rays), key=lambda found: found[0])
        for _ in range(_MAX_TURNS):
            ray, turn = _unit(scores), self._steepest(scores) - _unit(scores)
            tries = (self._along(_unit(ray + share * turn)) for share in (1, 0.3, 0.1))
            if np.linalg.norm(turn) < 1e-3 or not (better := next((one for one in tries if one[0] < rank), None)):
                break
            rank, scores = better
        if np.isinf(rank[0]):
            raise ValueError(
                f"A loss of {format_cell(self.loss)} cannot happen. The most found, within {_DISTANCES[-1]:g} standard "
                f"deviations, is {format_cell(float(-rank[1]))}."
            )
        return scores

    def _losses(self, scores: Array) -> Array:
        return self.valuer.loss(scores @ self.valuer.forecast.root.T)

    def _steepest(self, scores: Array) -> Array:
        forecast = self.valuer.forecast
        return _unit(self.valuer.gradient((forecast.root @ scores + forecast.mean)[None])[0] @ forecast.root)

    def _along(self, ray: Array) -> tuple[tuple[float, float], Array]:
        """The first scores on a ray that cost the loss, or else the costliest; ranked by distance and then by gain."""
        from scipy.optimize import brentq

        losses = self._within_reach(_DISTANCES[:, None] * ray)
        if not (first := int((losses >= self.loss).argmax())):
            return (np.inf, -losses.max()), _DISTANCES[losses.argmax()] * ray
        distance = brentq(
            lambda d: self._losses(d * ray[None])[0] - self.loss, *_DISTANCES[first - 1 : first + 1], xtol=1e-9
        )
        return (distance, -self.loss), distance * ray

    def _within_reach(self, scores: Array) -> Array:
        """The losses at the first of some scores. Far enough out, rates are so low that cash flows have no value."""
        try:
            return self._losses(scores)
        except ValueError:
            if len(scores) == 1:
                raise
            return self._within_reach(scores[:-1])


def _unit(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector) or 1)


def _chance(valuer: Revaluation, change: Array, loss: float, count: int) -> float:
    """Exactly for the loss's tangent at the change, times the ratio of the scenarios beyond the two."""
    weights = valuer.gradient((change + valuer.forecast.mean)[None])
    reach = weights @ change

    def beyond(batch: Batch) -> tuple[Any, Any]:
        return (valuer.loss(batch.changes, rough=True) >= loss).sum(), (batch.changes @ weights[0] >= reach).sum()

    in_full, by_tangent = np.sum(valuer.forecast.each_batch(count, beyond), axis=0)
    return float(valuer.forecast.cdf(-reach, weights)[0] * (in_full + 1) / (by_tangent + 1))
