"""The Normal law of single rows under draws of a covariance."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayespca._utils.arrays import Array, blocks, sum_of_squares
from bayespca._utils.parallel import map_on_threads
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
    found = np.empty((len(draws), len(values)))
    for observed, rows in patterns(values):
        seen = values[np.ix_(rows, observed)]
        parts = (draws[block] for block in blocks(len(draws), 4 * max(seen.size, draws.loadings[0].size)))
        found[:, rows] = np.vstack(map_on_threads(partial(_row_log_densities, observed, seen), list(parts)))
    return found


def _row_log_densities(observed: Array, seen: Array, draws: Covariances) -> Array:
    loadings, noise = draws.loadings[:, observed], np.broadcast_to(draws.noise, (len(draws), draws.size))[:, observed]
    gain, spread = score_gain(loadings, noise)
    scores = seen @ gain
    residual = scores @ loadings.mT
    residual -= seen
    distances = np.matvec(np.square(residual, out=residual), noise**-2) + sum_of_squares(scores)
    log_det = np.log(2 * np.pi * noise**2).sum(axis=1) - np.linalg.slogdet(spread)[1]
    return -(log_det[:, None] + distances) / 2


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
