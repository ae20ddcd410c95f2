"""Curves year by year, each path with one posterior draw."""

import numpy as np

from bayespca._utils.arrays import Array, check_memory
from bayespca._utils.checks import check_integer
from bayespca._utils.parallel import map_on_threads
from bayespca.forecast.forecast import MAX_SCENARIOS, Forecast
from bayespca.forecast.reversion import Reversion

_MAX_YEARS, MAX_WANDERING_YEARS = 100, 10
_BATCH = 2_500


def simulate_paths(
    forecast: Forecast, later_states: Array, reversion: Reversion, base: Array, years: int, count: int
) -> Array:
    """Yields (path, year, column), from the base in year 0. Years after the first have one of the `later_states`."""
    years, count = check_integer("years", years, 1, _MAX_YEARS), check_integer("n", count, 1, MAX_SCENARIOS)
    dynamics = forecast.dynamics(reversion)
    if years > MAX_WANDERING_YEARS and not reversion.level:
        raise ValueError(
            f"Past {MAX_WANDERING_YEARS} years a level that wanders goes anywhere. Have it revert, as with "
            "reversion=bp.Reversion(level=0.05)."
        )
    check_memory(count * (years + 1) * len(base), "The paths", "Ask for fewer.")
    # A mean that comes of reversion is already in the steps.
    mean, forecast = 0.0 if forecast.drift else forecast.mean, forecast.on(base)
    order = np.random.default_rng(forecast.seed).permutation(len(forecast.covariances))
    paths = np.empty((count, years + 1, len(base)))
    paths[:, 0] = base

    def fill(start: int) -> None:
        rows, rng = slice(start, min(start + _BATCH, count)), np.random.default_rng([forecast.seed, 3, start])
        draws, x = order[np.arange(rows.start, rows.stop) % len(order)], dynamics.x(base)
        for year in range(1, years + 1):
            states = forecast.states if year == 1 else later_states
            changes = forecast.draw_changes(draws, rng)[0]
            changes *= forecast.by_column(states[rng.integers(len(states), size=len(draws))])
            x = dynamics.step(x, changes) + mean * dynamics.unit
            paths[rows, year] = dynamics.yields(x)

    map_on_threads(fill, range(0, count, _BATCH))
    return paths
