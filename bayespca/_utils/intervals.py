"""Summaries of draws."""

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import CI_PROB, check_number

STATISTICS = ["mean", "median", "lower", "upper"]


def interval_probabilities(ci_prob: float) -> tuple[float, float]:
    """The probabilities at the ends of an equal-tailed interval."""
    tail = (1 - check_number("ci_prob", ci_prob, above=0, below=1)) / 2
    return tail, 1 - tail


def summarise(draws: Array, ci_prob: float = CI_PROB) -> Array:
    """`STATISTICS` over the first axis, which the result has last."""
    values = np.array(np.moveaxis(draws, 0, -1), order="C")
    # NumPy vectorises a sort, so this takes half the time of np.quantile.
    values.sort()
    places = np.array([0.5, *interval_probabilities(ci_prob)]) * (len(draws) - 1)
    below, above = values[..., np.floor(places).astype(int)], values[..., np.ceil(places).astype(int)]
    quantiles = below + places % 1 * (above - below)
    return np.concatenate([values.mean(axis=-1, keepdims=True), quantiles], axis=-1)


def summary_with_reference(classical: Array | float, draws: Array, ci_prob: float = CI_PROB) -> Array:
    """`summarise`, with the classical figure before the others."""
    summary = summarise(draws, ci_prob)
    return np.concatenate([np.broadcast_to(classical, summary.shape[:-1])[..., None], summary], axis=-1)


def standard_error_of_mean(series: Array, overlap: float) -> float:
    """The standard error of the mean of a series whose terms overlap, by Newey and West's estimator."""
    centred, reach = series - series.mean(), int(np.ceil(2 * (overlap - 1)))
    lags = np.arange(1, min(reach, len(series) - 1) + 1)
    total = centred @ centred + sum(2 * (1 - lag / (reach + 1)) * centred[lag:] @ centred[:-lag] for lag in lags)
    # Demeaning takes about one window's worth of the variance with it.
    return float(np.sqrt(total / len(series) / (len(series) - overlap))) if len(series) > 2 * overlap else np.nan
