"""What the draws say about single rows: their scores and their missing entries."""

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.intervals import STATISTICS, summarise
from bayespca.covariance.densities import given_rows
from bayespca.covariance.factored import Covariances
from bayespca.model.scaling import Scaling

MAX_DRAWS = 1_000


def _draw_scores(mean: Array, spread: Array, rng: np.random.Generator) -> Array:
    return mean + rng.standard_normal(mean.shape) @ np.linalg.cholesky(spread).mT


def score_summaries(draws: Covariances, values: Array, ci_prob: float, rng: np.random.Generator) -> Array:
    """`STATISTICS` of each row's latent scores, (row, k, 4), in the rotation of the loadings given."""
    found = np.empty((len(values), draws.k, len(STATISTICS)))
    for rows, _, mean, spread in given_rows(draws, values, draws.k):
        found[rows] = summarise(_draw_scores(mean, spread, rng), ci_prob)
        found[rows, :, 0] = mean.mean(axis=0)
    return found


def missing_summaries(draws: Covariances, scaling: Scaling, ci_prob: float, rng: np.random.Generator) -> Array:
    """`STATISTICS` of the posterior predictive of each missing change, (cell, 4), row by row."""
    values = scaling.rows.values
    found, gappy = np.empty((*values.shape, len(STATISTICS))), np.flatnonzero(np.isnan(values).any(axis=1))
    for rows, observed, mean, spread in given_rows(draws, values[gappy], draws.size) if len(gappy) else ():
        changes = _draw_scores(mean, spread, rng) @ draws.loadings.mT + scaling.rows.mean.values
        changes += draws.noise[:, None] * rng.standard_normal(changes.shape)
        found[np.ix_(gappy[rows], ~observed)] = summarise(
            scaling.unscaled(changes, gappy[rows])[..., ~observed], ci_prob
        )
    return found[np.isnan(values)]


def expected_signal(draws: Covariances, values: Array) -> Array:
    """The posterior mean of W z for each row."""
    signal = np.empty(values.shape)
    for rows, _, mean, _ in given_rows(draws, values, draws.k):
        signal[rows] = np.tensordot(mean, draws.loadings, axes=([0, 2], [0, 2])) / len(draws)
    return signal
