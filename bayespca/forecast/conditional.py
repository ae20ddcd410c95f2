"""The law of the whole change, given its value at some columns."""

import numpy as np
from scipy.special import ndtr, ndtri

from bayespca._utils.arrays import Array, sum_of_squares
from bayespca.forecast.forecast import Forecast

_CANDIDATES, _TERMS, _HALVINGS = 40_000, 1_000, 16
# Fewer candidates than this cannot stand for a posterior.
_MIN_EFFECTIVE = 50


def conditional_quantiles(forecast: Forecast, columns: list[int], values: Array, levels: Array) -> Array:
    """Quantiles (level, column) of the changes less their mean, given their values at some columns.

    A change is Normal once its posterior draw, its state and its surprise in volatility are known. So those are drawn,
    and weighted by how likely they make the values. The answer is the mixture of their Normal conditional laws.
    """
    covariances, rng = forecast.covariances, np.random.default_rng([forecast.seed, 2])
    draws = np.arange(_CANDIDATES) % len(covariances)
    on_scores, on_residual = (np.ones((_CANDIDATES, 1)) * scale for scale in forecast.tails.scales(draws, rng))
    # Each covariance is the draw's own times the residual's factor, plus this much more of each component.
    factor, extra = on_residual[..., None] ** 2, (on_scores**2 - on_residual**2)[:, None]
    states = forecast.states[rng.integers(len(forecast.states), size=_CANDIDATES)]
    states = np.broadcast_to(forecast.by_column(states), (_CANDIDATES, covariances.size))

    loadings = covariances.loadings[:, columns, : covariances.k][draws]
    given = factor * covariances.dense(columns)[draws] + (extra * loadings) @ loadings.mT
    if np.linalg.cond(given[0]) > 1e12:
        raise ValueError("These maturities move together too exactly to be given apart. Use fewer, further apart.")
    roots, targets = np.linalg.cholesky(given), values / states[:, columns]
    scores = np.linalg.solve(roots, targets[..., None])[..., 0]
    log_weights = -sum_of_squares(scores) / 2 - np.log(np.einsum("dii->di", roots) * states[:, columns]).sum(axis=1)
    weights = np.exp(log_weights - log_weights.max())
    if weights.sum() ** 2 / (weights**2).sum() < _MIN_EFFECTIVE:
        raise ValueError("These moves are too unlikely together for the model to say what goes with them.")
    kept = np.searchsorted(weights.cumsum(), weights.sum() * (np.arange(_TERMS) + 0.5) / _TERMS)

    some = covariances[draws[kept]]
    leading = some.loadings[..., : some.k]
    cross = factor[kept] * some.times(np.eye(some.size)[:, columns]) + (extra[kept] * leading) @ loadings[kept].mT
    on_given = cross @ np.linalg.inv(roots[kept]).mT
    variances = factor[kept, 0] * some.standard_deviations() ** 2 + (extra[kept] * leading**2).sum(axis=2)
    sds = np.sqrt(np.maximum(variances - sum_of_squares(on_given), 1e-30))
    found = _mixture_quantiles(states[kept] * np.matvec(on_given, scores[kept]), states[kept] * sds, levels)
    found[:, columns] = values
    return found


def _mixture_quantiles(means: Array, sds: Array, levels: Array) -> Array:
    """Quantiles of equally likely Normals (term, column), by bisection between the terms' quantiles."""
    by_term = means + ndtri(levels)[:, None, None] * sds
    low, high = by_term.min(axis=1), by_term.max(axis=1)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_below = ndtr((middle[:, None] - means) / sds).mean(axis=1) < levels[:, None]
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return (low + high) / 2
