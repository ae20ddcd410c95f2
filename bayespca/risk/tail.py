"""A book's worst scenarios, found by full revaluation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from bayespca._utils.arrays import Array, check_memory, evenly_spaced
from bayespca._utils.checks import check_integer, check_level
from bayespca._utils.intervals import interval_probabilities
from bayespca._utils.parallel import one_blas_thread
from bayespca.forecast.forecast import MAX_SCENARIOS, Batch, Forecast
from bayespca.panel.base import Base
from bayespca.risk.books import Book
from bayespca.risk.portfolios import Portfolio

_MAX_EXPLAINED = 500
_GRADIENTS = 16
_TRIAL_SCENARIOS = 5_000


@dataclass(frozen=True)
class Revaluation:
    forecast: Forecast
    book: Book
    base: Array

    @classmethod
    def of(cls, forecast: Forecast, portfolio: Portfolio, base: Base) -> "Revaluation":
        return cls(forecast.on(base.yields), portfolio.with_allowances().on(base), base.yields)

    def loss(self, changes: Array, rough: bool = False) -> Array:
        return self.book.loss(self.forecast.moves(self.base, changes), rough)

    def gradient(self, changes: Array) -> Array:
        """The gradient of the loss, at changes that include the mean."""
        transform = self.forecast.panel.transform
        moves = transform.move(self.base, changes)
        return self.book.gradient(moves) * transform.slope(self.base + moves)

    def slopes(self, changes: Array, directions: Array) -> Array:
        """The loss's slopes at each change, along that change's directions (scenario, direction, column)."""
        transform = self.forecast.panel.transform
        moves = transform.move(self.base, changes)
        return self.book.slopes(moves, directions * transform.slope(self.base + moves)[:, None])

    def every_loss(self, count: int) -> Array:
        """Each scenario's rough loss."""
        count = check_integer("n", count, 1, MAX_SCENARIOS)
        return np.concatenate(self.forecast.each_batch(count, lambda batch: self.loss(batch.changes, rough=True)))

    def worst(self, changes: Array, rough: Array, count: int) -> tuple[Array, Array]:
        """The positions and exact losses of the `count` worst scenarios, worst first, screened by rough losses."""
        picked = _largest(rough, 2 * count)
        exact = self.loss(changes[picked])
        order = np.argsort(-exact)[:count]
        if (
            len(picked) < len(rough)
            and exact[order[-1]] - rough[picked].min() < 2 * np.abs(exact - rough[picked]).max()
        ):
            return self.worst(changes, rough, len(rough))
        return picked[order], exact[order]


@dataclass(frozen=True)
class _Screened(Revaluation):
    """Gives a rough loss of minus infinity to the scenarios whose linear loss is under `floor`."""

    weights: Array
    floor: float

    @classmethod
    def around(cls, valuer: Revaluation, share: float) -> "_Screened":
        """Fit the screen to a trial. Its floor lies below the worst `share`, by the linear fit's largest error.

        So a book that is far from linear has every scenario revalued.
        """
        changes = np.concatenate(valuer.forecast.each_batch(_TRIAL_SCENARIOS, lambda batch: batch.changes))
        losses = valuer.loss(changes, rough=True)
        weights = np.linalg.lstsq(changes, losses - losses.mean(), rcond=1e-6)[0]
        floor = np.quantile(losses, max(1 - share, 0)) - (losses - changes @ weights).max()
        return cls(valuer.forecast, valuer.book, valuer.base, weights, floor)

    def loss(self, changes: Array, rough: bool = False) -> Array:
        if not rough:
            return super().loss(changes)
        losses, kept = np.full(len(changes), -np.inf), changes @ self.weights > self.floor
        if kept.any():
            losses[kept] = super().loss(changes[kept], rough=True)
        return losses


def _largest(values: Array, count: int) -> Array:
    return np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))


def _measures(losses: Array, tail: float) -> Array:
    """Value at risk and expected shortfall, from losses sorted worst first, of which `tail` lie beyond the level."""
    quantile = np.interp(tail - 0.5, np.arange(len(losses)), losses)
    return np.array([quantile, quantile + np.maximum(losses - quantile, 0).sum() / tail])


class Tail:
    """A book's worst scenarios. Each pair of figures is the value at risk and the expected shortfall."""

    def __init__(self, valuer: Revaluation, level: float, count: int) -> None:
        self.valuer, self.level, self.count = valuer, check_level(level), check_integer("n", count, 1, MAX_SCENARIOS)
        # How many scenarios lie beyond the level, which is not always a whole number.
        self.size = count * (1 - level)
        if self.size < 20 - 1e-6:
            raise ValueError(
                f"n={count:,} leaves {self.size:.0f} scenarios beyond {level:g}. Use n={20 / (1 - level):.0f} or more."
            )
        # Keeping what is at least half as bad as the level bounds the memory, and leaves enough for the intervals.
        share = max(ndtr(-ndtri(level) / 2), 2 * (1 - level))
        check_memory(int(count * len(valuer.base) * max(0.3, 2 * share)), "The tail", "Use fewer scenarios.")

        def screen(batch: Batch) -> list[Array]:
            rough = valuer.loss(batch.changes, rough=True)
            picked = _largest(rough, int(share * len(rough)) + 1)
            return [part[picked] for part in (*batch, rough)]

        *parts, self._rough = (
            np.concatenate(part) for part in zip(*valuer.forecast.each_batch(count, screen), strict=True)
        )
        self._bad = Batch(*parts)
        self._order, self._losses = valuer.worst(self._bad.changes, self._rough, int(1.5 * self.size))
        self.estimate = _measures(self._losses, self.size)

    @classmethod
    def of(cls, forecast: Forecast, portfolio: Portfolio, base: Base, level: float, count: int) -> "Tail":
        with one_blas_thread():
            return cls(Revaluation.of(forecast, portfolio, base), level, count)

    @property
    def errors(self) -> Array:
        """Monte Carlo errors. The count beyond a quantile is binomial, so its neighbours in order give its error."""
        count_sd, excess = np.sqrt(self.size * self.level), np.maximum(self._losses - self.estimate[0], 0)
        above, below = (_measures(self._losses, self.size + side * count_sd)[0] for side in (-2, 2))
        return np.array([(above - below) / 4, np.sqrt((excess**2).sum() - excess.sum() ** 2 / self.count) / self.size])

    def by_section(self, count: int) -> Array:
        """The rough value at risk under each of `count` equal sections of the draws."""
        sections = self._bad.draws * count // len(self.valuer.forecast.covariances)
        losses = (-np.sort(-self._rough[sections == number]) for number in range(count))
        return np.array([_measures(worst_first, self.size / count)[0] for worst_first in losses])

    @cached_property
    def near(self) -> Batch:
        """Scenarios on either side of the value at risk."""
        reach = int(min(self.size / 4, _MAX_EXPLAINED / 2))
        return self._scenarios(self._order[int(self.size) - reach : int(self.size) + reach])

    @property
    def beyond(self) -> Batch:
        return self._scenarios(self._order[evenly_spaced(int(self.size), _MAX_EXPLAINED)])

    def _scenarios(self, positions: Array) -> Batch:
        return Batch(*(part[positions] for part in self._bad))

    @cached_property
    def gradients(self) -> Array:
        """The loss's gradients in a few scenarios near the value at risk."""
        changes = self.near.changes[evenly_spaced(len(self.near.changes), _GRADIENTS)]
        return self.valuer.gradient(changes + self.valuer.forecast.mean)

    @cached_property
    def _sizes(self) -> Array:
        """The size of the moves that hurt this book, in each draw: its quantile along the gradients."""
        quantiles = self.valuer.forecast.draw_quantiles(self.level, self.gradients)
        return np.exp(np.log(np.maximum(quantiles, 1e-300)).mean(axis=1))

    def interval(self, ci_prob: float) -> Array:
        """The figures (end, measure) for known parameters, at each end of the posterior for the moves' size.

        Stretching every scenario from its own draw's size to a common one gives the losses under that size, without
        simulating each draw apart. That is exact for a linear position, and right to first order for any other.
        """
        valuer, bad = self.valuer, self._bad
        if len(valuer.forecast.covariances) == 1:
            return np.full((2, 2), np.nan)
        beyond_the_mean = self._rough - valuer.loss(np.zeros((1, len(valuer.base))))
        likely, ends = _largest(beyond_the_mean / self._sizes[bad.draws], int(6 * self.size)), []
        for size in np.quantile(self._sizes, interval_probabilities(ci_prob)):
            changes = bad.changes[likely] * (size / self._sizes[bad.draws[likely], None])
            losses = valuer.worst(changes, valuer.loss(changes, rough=True), int(self.size) + 2)[1]
            ends.append(_measures(losses, self.size))
        return np.array(ends)

    def draws(self, ci_prob: float) -> Array:
        """Each draw's own value at risk, on the line through the ends of the interval."""
        low, high = np.quantile(self._sizes, interval_probabilities(ci_prob))
        lower, upper = self.interval(ci_prob)[:, 0]
        return lower + (upper - lower) * (self._sizes - low) / max(high - low, 1e-300)


def screened_value_at_risk(forecast: Forecast, portfolio: Portfolio, base: Base, level: float, count: int) -> float:
    """The estimate alone, for tables of many. It passes over the scenarios that are clearly too mild to matter."""
    with one_blas_thread():
        valuer = _Screened.around(Revaluation.of(forecast, portfolio, base), 6 * (1 - check_level(level)))
        return float(Tail(valuer, level, count).estimate[0])
