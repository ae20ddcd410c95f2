"""The Normal law of single rows under draws of a covariance."""

from collections.abc import Iterator

import numpy as np

from bayespca._utils.arrays import Array, blocks, sum_of_squares
from bayespca.classical.ppca import score_gain
from bayespca.covariance.factored import Covariances
from bayespca.panel.gaps import patterns


def given_rows(draws: Covariances, values: Array, width: int) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Batches of rows with one pattern of gaps: their positions, the pattern, and the scores' mean and covariance."""
    noise = np.broadcast_to(draws.noise, (len(draws), draws.size))
    for observed, group in patterns(values):
        gain, spread = score_gain(draws.loadings[:, observed], noise[:, observed])
        for rows in (group[block] for block in blocks(len(group), 2 * len(draws) * width)):
            yield rows, observed, values[np.ix_(rows, observed)] @ gain, spread


def normal_log_densities(draws: Covariances, values: Array) -> Array:
    """The Normal log density (draw, row) of each row's observed entries; minus infinity if a draw is singular."""
    if draws.rest is not None:
        return _dense_log_densities(draws, values)
    return np.vstack([_row_log_densities(draws[block], values) for block in blocks(len(draws), 4 * values.size)])


def _row_log_densities(draws: Covariances, values: Array) -> Array:
    found = np.empty((len(draws), len(values)))
    noise = np.broadcast_to(draws.noise, (len(draws), draws.size))
    for rows, observed, mean, spread in given_rows(draws, values, draws.size):
        residual = (values[np.ix_(rows, observed)] - mean @ draws.loadings[:, observed].mT) / noise[:, None, observed]
        log_det = np.log(2 * np.pi * noise[:, observed] ** 2).sum(axis=1) - np.linalg.slogdet(spread)[1]
        found[:, rows] = -(log_det[:, None] + sum_of_squares(residual) + sum_of_squares(mean)) / 2
    return found


def _dense_log_densities(draws: Covariances, values: Array) -> Array:
    found = np.full((len(draws), len(values)), -np.inf)
    for observed, rows in patterns(values):
        for index in range(len(draws)):
            variances, axes = np.linalg.eigh(draws[index : index + 1].dense(observed)[0])
            if variances[0] < 1e-13 * variances[-1]:
                return np.full(found.shape, -np.inf)
            distances = (values[np.ix_(rows, observed)] @ axes) ** 2 @ (1 / variances)
            found[index, rows] = -(np.log(2 * np.pi * variances).sum() + distances) / 2
    return found
