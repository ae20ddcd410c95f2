"""Moments of a matrix with gaps. Nothing here changes the data that the likelihood sees."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from bayespca._utils.arrays import Array

# With fewer rows than this for each, a blank takes its neighbours' mean.
_ROWS_PER_NEIGHBOUR = 3
_MAX_LEAPS, _LEAST_NOISE = 200, 1e-12


def patterns(values: Array) -> list[tuple[Array, Array]]:
    """Each distinct pattern of gaps, as a mask of the columns observed and the rows that share it."""
    observed = ~np.isnan(values)
    if observed.all():
        return [(np.ones(values.shape[1], bool), np.arange(len(values)))]
    _, first, which = np.unique(np.packbits(observed, axis=1), axis=0, return_index=True, return_inverse=True)
    return [(observed[row], np.flatnonzero(which == index)) for index, row in enumerate(first)]


def is_well_observed(observed: Array) -> Array:
    """The columns that have nearly the longest history."""
    counts = observed.sum(axis=0)
    return counts >= 0.9 * counts.max()


def filled_from_neighbours(values: Array, curves: Array) -> tuple[Array, Array]:
    """Fill a few blank cells by regression on the two nearest columns on each side, within their own curve.

    Also returns rows whose outer products add up to the variance that those fitted values lack. A row in which a whole
    curve is blank stays so.
    """
    filled, unexplained = values.copy(), [np.empty((0, values.shape[1]))]
    runs: dict[tuple[tuple[int, ...], tuple[int, ...]], list[int]] = defaultdict(list)
    for observed, alike in patterns(values):
        for curve in np.unique(curves[~observed]):
            seen, lacking = (np.flatnonzero((curves == curve) & mask) for mask in (observed, ~observed))
            places = np.searchsorted(seen, lacking)
            for place in np.unique(places).tolist() if len(seen) else ():
                runs[tuple(lacking[places == place]), tuple(seen[max(place - 2, 0) : place + 2])] += alike.tolist()
    for (targets, neighbours), rows in runs.items():
        training = values[:, [*neighbours, *targets]]
        training = training[~np.isnan(training).any(axis=1)]
        if len(training) < _ROWS_PER_NEIGHBOUR * len(neighbours):
            filled[np.ix_(rows, targets)] = values[np.ix_(rows, neighbours)].mean(axis=1, keepdims=True)
            continue
        (x, y), (x_mean, y_mean) = (
            np.split(part, [len(neighbours)], axis=-1)
            for part in (training - training.mean(axis=0), training.mean(axis=0))
        )
        coefficients = np.linalg.lstsq(x, y)[0]
        filled[np.ix_(rows, targets)] = y_mean + (values[np.ix_(rows, neighbours)] - x_mean) @ coefficients
        root = np.linalg.qr(y - x @ coefficients, mode="r") * np.sqrt(len(rows) / len(training))
        unexplained.append(np.zeros((len(root), values.shape[1])))
        unexplained[-1][:, targets] = root
    return filled, np.vstack(unexplained)


def chained_means(values: Array) -> Array:
    """The means of one curve's columns. A late one's is the nearest longer one's plus their mean spread."""
    observed, means = ~np.isnan(values), np.full(values.shape[1], np.nan)
    ever_together = observed.T.astype(float) @ observed > 0
    for column in np.argsort(-observed.sum(axis=0), kind="stable").tolist():
        known = np.flatnonzero(~np.isnan(means) & ever_together[column])
        if len(known):
            nearest = known[np.abs(known - column).argmin()]
            means[column] = means[nearest] + np.nanmean(values[:, column] - values[:, nearest])
        else:
            means[column] = np.nanmean(values[:, column])
    return means


def joint_moments(values: Array, rank: int) -> tuple[Array, Array]:
    """The mean and the expected covariance (divisor n) at the maximum likelihood of a rank-`rank` model, by EM.

    Column means would each describe a different period, and the step between them would pass for variance.
    """
    n, size = values.shape
    observed = ~np.isnan(values)
    centre = np.nanmean(values, axis=0)
    scale = np.nanstd(values - centre)
    data = np.where(observed, values - centre, 0) / scale
    groups = patterns(values)
    masks = np.array([mask for mask, _ in groups], float)
    which = np.empty(n, int)
    for index, (_, rows) in enumerate(groups):
        which[rows] = index

    def infer(state: Array) -> tuple[Array, Array, Array, float]:
        """The fit's scores, their covariance in each row, its errors, and twice the log-likelihood."""
        mean, W, noise = state[:, 0], state[:, 1:-1], np.exp(state[0, -1])
        spread = np.linalg.inv((W.T * masks[:, None, :]) @ W / noise + np.eye(rank))
        seen = (data - mean) * observed
        scores = np.matvec(spread[which], seen @ W / noise)
        errors = seen - scores @ W.T * observed
        deviance = (errors**2).sum() / noise + (scores**2).sum() + observed.sum() * np.log(noise)
        return scores, spread[which], errors, np.linalg.slogdet(spread)[1][which].sum() - deviance

    def step(state: Array) -> tuple[Array, float]:
        """Regress each column on the scores, over its own rows. Also returns the likelihood that it started from."""
        scores, spread, _, likelihood = infer(state)
        regressors, doubt = np.column_stack([np.ones(n), scores]), np.pad(spread, ((0, 0), (1, 0), (1, 0)))
        products = regressors[:, :, None] * regressors[:, None] + doubt
        coefficients = np.linalg.solve(np.tensordot(observed.T, products, 1), (data.T @ regressors)[..., None])[..., 0]
        squares = ((data - regressors @ coefficients.T * observed) ** 2).sum()
        squares += np.einsum("ij,ijk,ik", coefficients, np.tensordot(observed.T, doubt, 1), coefficients)
        # Parameter expansion: giving the scores a mean of 0 and a variance of 1 again saves many steps.
        coefficients = coefficients @ np.linalg.cholesky(products.mean(axis=0))
        log_noise = np.log(max(squares / observed.sum(), _LEAST_NOISE))
        return np.column_stack([coefficients, np.full(size, log_noise)]), likelihood

    # A state has a row for each column: its mean, its loadings and the log of the noise's variance.
    variances, axes = np.linalg.eigh(data.T @ data / n)
    variances, split = np.maximum(variances, _LEAST_NOISE), size - rank
    start = [
        np.zeros(size),
        axes[:, split:] * np.sqrt(variances[split:]),
        np.full(size, np.log(variances[:split].mean())),
    ]
    state = _fixed_point(step, np.column_stack(start))

    W, noise, (scores, spread, errors, _) = state[:, 1:-1], np.exp(state[0, -1]), infer(state)
    filled = state[:, 0] + scores @ W.T + errors
    covariance = np.cov(filled.T, bias=True) + np.diag(noise * (~observed).mean(axis=0))
    for mask, rows in groups:
        covariance[np.ix_(~mask, ~mask)] += len(rows) / n * W[~mask] @ spread[rows[0]] @ W[~mask].T
    return centre + scale * filled.mean(axis=0), scale**2 * covariance


def _fixed_point(step: Callable[[Array], tuple[Array, float]], state: Array) -> Array:
    """Iterate an EM step, leaping along its path by SQUAREM wherever that raises the likelihood."""
    for _ in range(_MAX_LEAPS):
        once, _ = step(state)
        twice, plain = step(once)
        move, bend = once - state, twice - 2 * once + state
        if np.abs(move).max() < 1e-7:
            break
        leap = np.clip(np.linalg.norm(move) / max(np.linalg.norm(bend), 1e-300), 1, 1 / np.abs(move).max() + 1)
        leapt, likelihood = step(state + 2 * leap * move + leap**2 * bend)
        state = leapt if likelihood >= plain else twice
    return twice
