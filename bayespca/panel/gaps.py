"""Moments of a matrix with gaps. Nothing here changes the data that the likelihood sees."""

from collections import defaultdict

import numpy as np

from bayespca._utils.arrays import Array

# With fewer rows than this for each, a blank takes its neighbours' mean.
_ROWS_PER_NEIGHBOUR = 3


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
    n = len(values)
    observed = ~np.isnan(values)
    centre = np.nanmean(values, axis=0)
    scale = np.nanstd(values - centre)
    data = np.where(observed, values - centre, 0) / scale
    groups = patterns(values)
    masks = np.array([mask for mask, _ in groups])
    counts = np.array([len(rows) for _, rows in groups])
    which = np.empty(n, int)
    for index, (_, rows) in enumerate(groups):
        which[rows] = index

    def step(state: Array) -> tuple[Array, float]:
        """One EM step from the mean (first row) and covariance (the rest), and the likelihood it started from."""
        eigenvalues, vectors = np.linalg.eigh(state[1:])
        split = len(eigenvalues) - rank
        noise = max(eigenvalues[:split].mean(), 1e-12)
        W = vectors[:, split:] * np.sqrt(np.maximum(eigenvalues[split:] - noise, 0))
        spread = np.linalg.inv((W.T * masks[:, None, :]) @ W / noise + np.eye(rank))
        seen = (data - state[0]) * observed
        scores = (spread[which] @ (seen @ W / noise)[:, :, None])[:, :, 0]
        fitted = scores @ W.T
        deviance = ((seen - fitted * observed) ** 2).sum() / noise + (scores**2).sum() + observed.sum() * np.log(noise)
        filled = np.where(observed, seen, fitted)
        unseen = W * ~masks[:, :, None]
        doubt = np.tensordot(unseen @ spread * counts[:, None, None], unseen, axes=([0, 2], [0, 2]))
        shift = filled.mean(axis=0)
        covariance = (filled.T @ filled + doubt + np.diag(noise * (counts @ ~masks))) / n - np.outer(shift, shift)
        return np.vstack([state[0] + shift, covariance]), counts @ np.linalg.slogdet(spread)[1] - deviance

    state = np.vstack([np.zeros(len(centre)), data.T @ data / n])
    for _ in range(200):
        once, _ = step(state)
        twice, plain = step(once)
        move, bend = once - state, twice - 2 * once + state
        if np.abs(move).max() < 1e-7:
            break
        # Plain EM needs a thousand steps when most of the long end is missing; SQUAREM leaps along its path.
        leap = max(np.linalg.norm(move) / max(np.linalg.norm(bend), 1e-300), 1)
        leapt, likelihood = step(state + 2 * leap * move + leap**2 * bend)
        state = leapt if likelihood >= plain else twice
    return centre + scale * twice[0], scale**2 * twice[1:]
