"""The law of the next change of the curve, which every risk figure and score is read from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayespca._utils.arrays import Array, evenly_spaced, sum_of_squares
from bayespca._utils.findings import announce
from bayespca._utils.parallel import map_on_threads
from bayespca.classical.axes import aligned, principal_axes
from bayespca.covariance.densities import normal_log_densities
from bayespca.covariance.factored import Covariances
from bayespca.covariance.views import conditioned
from bayespca.forecast.mixtures import NormalMixture
from bayespca.forecast.reversion import Dynamics, Reversion
from bayespca.model.tails import NormalTails
from bayespca.model.views import Conditions, Constraint, Figure, irreconcilable
from bayespca.panel.panel import Panel

MAX_SCENARIOS = 10_000_000

_BATCH = 5_000
_MIXTURE_TERMS = 40_000
_MAX_JOINT_STATES = 100


class HeldViews:
    """Views on figures, and the `draws` to condition on them. `before` are draws that were made without them."""

    def __init__(self, figures: Sequence[Figure], draws: Covariances, before: Covariances) -> None:
        self.figures, self._draws, self._before = figures, draws, before
        self._found: dict[tuple[Constraint, ...], Covariances] = {}

    def under(self, conditions: Conditions) -> Covariances:
        constraints = tuple(view.constraint(conditions) for view in self.figures)
        if (found := self._found.get(constraints)) is None:
            announce(irreconcilable(self.figures, constraints))
            found = conditioned(self._draws, self._before, constraints, ~np.isnan(conditions.panel.values))
            # The draws are large, so only the last few are kept.
            self._found = dict([*self._found.items(), (constraints, found)][-3:])
        return found


class Batch(NamedTuple):
    """Simulated changes on the panel's scale and without the mean, with the draw, scores and state behind each."""

    numbers: Array
    draws: Array
    changes: Array
    scores: Array
    states: Array


@dataclass(frozen=True)
class Forecast:
    """A change is `mean` plus a draw with one of the `covariances`, each as likely as any other, and these `tails`.
    Each curve's part is then multiplied by its entry in one of the equally likely `states` (state, curve). Any `views`
    hold on the latest curve, until `on` gives another.

    `quantile`, `cdf` and `logpdf` are of linear positions in the changes less their mean. `weights` is (position, N),
    or None for each column alone.
    """

    panel: Panel
    covariances: Covariances
    tails: NormalTails = field(default_factory=NormalTails)
    states: Array = field(default_factory=lambda: np.ones((1, 1)))
    mean: Array | float = 0.0
    seed: int = 0
    # Standard Normals (scenario, component) that take the place of the first components' own.
    drivers: Array | None = None
    views: HeldViews | None = None
    # From a base curve to the mean, where that depends on it.
    drift: Callable[[Array], Array] | None = None

    def conditions(self, base: Array) -> Conditions:
        def quantiles(levels: Array, column: int) -> Array:
            curve = self.panel.columns.curve_numbers[column] if self.states.shape[1] > 1 else 0
            return self._state_factor.quantiles(levels)[:, curve]

        return Conditions(self.panel, base, quantiles)

    def on(self, base: Array) -> "Forecast":
        """The forecast from a base curve. Its mean is that curve's, and its views hold there."""
        found = self if self.drift is None else replace(self, mean=self.drift(base))
        return found if self.views is None else replace(found, covariances=self.views.under(self.conditions(base)))

    def dynamics(self, reversion: Reversion) -> Dynamics:
        return Dynamics.of(self.panel, reversion, self.covariances.thinned(100).mean())

    def thinned(self, maximum: int) -> "Forecast":
        kept = evenly_spaced(len(self.covariances), maximum)
        return replace(self, covariances=self.covariances[kept], tails=self.tails.select(kept))

    def by_column(self, by_curve: Array) -> Array:
        """Repeat values by curve so that they broadcast along the columns."""
        return by_curve if by_curve.shape[-1] == 1 else by_curve[..., self.panel.columns.curve_numbers]

    def draw_changes(self, draws: Array, rng: np.random.Generator, drivers: Array | None = None) -> tuple[Array, Array]:
        """One change (row, N) at the latest state from each of some draws, and its components' scores (row, k)."""
        scores = rng.standard_normal((len(draws), self.covariances.k))
        if drivers is not None:
            scores[:, : drivers.shape[1]] = drivers
        on_scores, on_residual = self.tails.scales(draws, rng)
        scores *= on_scores
        return self.covariances.simulate(draws, rng, scores, on_residual), scores

    def each_batch[Result](self, count: int, function: Callable[[Batch], Result]) -> list[Result]:
        """Apply a function to `count` scenarios, a batch at a time on each core.

        The scenarios are the same at every call and on any number of cores, and use every draw equally often.
        """
        order = np.random.default_rng(self.seed).permutation(len(self.covariances))

        def work(start: int) -> Result:
            numbers = np.arange(start, min(start + _BATCH, count))
            draws, rng = order[numbers % len(order)], np.random.default_rng([self.seed, 1, start])
            changes, scores = self.draw_changes(draws, rng, None if self.drivers is None else self.drivers[numbers])
            states = self.states[rng.integers(len(self.states), size=len(draws))]
            if (self.states != 1).any():
                changes *= self.by_column(states)
            return function(Batch(numbers, draws, changes, scores, states))

        return map_on_threads(work, range(0, count, _BATCH))

    def moves(self, base: Array, changes: Array) -> Array:
        """The percentage points by which changes, with the mean added, move a base curve."""
        return self.panel.transform.move(base, changes + self.mean if np.any(self.mean) else changes)

    def slopes(self, base: Array) -> Array:
        """The percentage points by which a small change moves a base curve, at the typical state."""
        return self.panel.transform.slope(base) * self.by_column(np.sqrt((self.states**2).mean(axis=0)))

    @cached_property
    def root(self) -> Array:
        """A root of the changes' covariance, whose columns are one standard deviation of each principal component."""
        states, k = self.by_column(self.states), self.covariances.k
        variances, axes = principal_axes(self.covariances.mean() * (states.T @ states / len(states)))
        axes[:, :k] = aligned(axes[:, :k], self.covariances.loadings[..., :k].mean(axis=0))
        return axes * np.sqrt(np.maximum(variances, 0))

    def simulate(self, base: Array, count: int) -> Array:
        """Moves (scenario, N) of a base curve, in percentage points."""
        moves = np.empty((count, len(base)))

        def keep(batch: Batch) -> None:
            moves[batch.numbers] = self.moves(base, batch.changes)

        self.each_batch(count, keep)
        return moves

    def mixture(self, weights: Array | None) -> NormalMixture:
        """The law of positions, for when more than one figure is wanted of it."""
        if (curves := self._curve_of_each(weights)) is not None:
            factors = NormalMixture(self._state_factor.sds[:, curves], self._state_factor.probabilities[:, curves])
            return NormalMixture.of(self._standard_deviations(weights)).times(factors)
        assert weights is not None
        # A position across curves changes its shape with their states.
        states = self.by_column(self.states[evenly_spaced(len(self.states), _MAX_JOINT_STATES)])
        scaled = (states[:, None] * weights).reshape(-1, weights.shape[1])
        sds = self.thinned(_MIXTURE_TERMS // len(states))._standard_deviations(scaled)
        return NormalMixture.of(sds.reshape(-1, len(weights))).times(self._common_factor)

    def _curve_of_each(self, weights: Array | None) -> Array | None:
        """Whose state each position follows; None if some position follows several."""
        if self.states.shape[1] == 1:
            return np.zeros(1, int)
        numbers = self.panel.columns.curve_numbers
        if weights is None:
            return numbers
        curves = numbers[np.abs(weights).argmax(axis=1)]
        return None if weights[numbers != curves[:, None]].any() else curves

    @cached_property
    def _state_factor(self) -> NormalMixture:
        """Each curve's state times the common factor."""
        return NormalMixture.of(self.states).times(self._common_factor)

    @cached_property
    def _common_factor(self) -> NormalMixture:
        sds, probabilities = self.tails.common_factor()
        return NormalMixture.of(sds[:, None], probabilities[:, None])

    def _standard_deviations(self, weights: Array | None) -> Array:
        """Standard deviations (term, position) of equally likely Normals, at the latest state and with no factor."""
        if self.tails.is_common:
            return self.covariances.standard_deviations(weights)
        exposures, residual = self.covariances.exposures(weights)
        draws, rng, variances = np.arange(len(exposures)), np.random.default_rng(self.seed), []
        for _ in range(max(_MIXTURE_TERMS // len(draws), 1)):
            on_scores, on_residual = self.tails.scales(draws, rng)
            variances.append(sum_of_squares(exposures * np.expand_dims(on_scores, 1)) + residual * on_residual**2)
        return np.sqrt(np.concatenate(variances))

    def state_factors(self, level: float) -> Array:
        """How many times larger each column's quantile is than at the latest state, for known parameters."""
        return self.by_column(self._state_factor.quantile(level) / self._common_factor.quantile(level))

    def quantile(self, level: float, weights: Array | None = None) -> Array:
        return self.mixture(weights).quantile(level)

    def cdf(self, values: Array, weights: Array | None = None) -> Array:
        return self.mixture(weights).cdf(values)

    def logpdf(self, values: Array, weights: Array | None = None) -> Array:
        return self.mixture(weights).logpdf(values)

    def score_quantiles(self, level: float) -> Array:
        """The quantile (draw, k) of each component's score, at unit variance."""
        return np.broadcast_to(self.tails.score_quantiles(level), (len(self.covariances), self.covariances.k))

    def draw_quantiles(self, level: float, weights: Array | None = None) -> Array:
        """Each draw's own quantile of positions, (draw, position).

        A sum of independent Student-t scores has no closed form, so their quantiles are added in quadrature, which is
        exact when one of them dominates.
        """
        factors = self.state_factors(level)
        exposures, residual = self.covariances.exposures(None if weights is None else weights * factors)
        components = sum_of_squares(exposures * self.score_quantiles(level)[:, None])
        quantiles = np.sqrt(components + residual * self.tails.quantile(level) ** 2)
        return quantiles * factors if weights is None else quantiles

    def row_log_densities(self, values: Array, rng: np.random.Generator) -> Array:
        """At the latest state, the log density of each row's observed entries; minus infinity if they are singular."""
        covariances = self.covariances
        on_scores, on_residual = self.tails.scales(np.arange(len(covariances)), rng)
        shapes = [] if covariances.shapes is None else [covariances.shapes[covariances.which]]
        loadings = np.concatenate([covariances.loadings, *shapes], axis=2)
        loadings.T[: covariances.k] *= np.transpose(np.atleast_2d(on_scores))[:, None]
        loadings.T[covariances.k :] *= np.ravel(on_residual)
        covariances = replace(covariances, loadings=loadings, noise=covariances.noise * on_residual, shapes=None)
        return np.logaddexp.reduce(normal_log_densities(covariances, values)) - np.log(len(covariances))
