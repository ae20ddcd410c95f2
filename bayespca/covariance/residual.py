"""The observed residual: what the components leave, as the data show it, in place of independent noise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayespca._utils.arrays import Array, blocks
from bayespca._utils.parallel import map_on_threads
from bayespca.classical.axes import mean_axes, principal_axes
from bayespca.classical.ppca import maximum_likelihood
from bayespca.covariance.factored import Covariances
from bayespca.model.evidence import weighted_sources
from bayespca.model.views import History
from bayespca.panel.completion import is_well_observed
from bayespca.panel.gaps import joint_moments
from bayespca.panel.panel import Panel

_FREE_AXES_PER_CURVE = 4


def with_observed_residual(
    own: Covariances, panel: Panel, histories: Sequence[History], rng: np.random.Generator
) -> Covariances:
    """Adjust the well observed maturities, then add the others by their regression in each completion of the panel."""
    sources = weighted_sources(panel, histories)
    rows = sum(worth for *_, worth in sources)
    count = max(len(source.second_moments) for source, *_ in sources)
    moments = np.zeros((count, own.size, own.size))
    for source, columns, worth in sources:
        moments += (
            worth
            / rows
            * source.second_moments[np.ix_(np.arange(count) % len(source.second_moments), columns, columns)]
        )

    well_observed = is_well_observed(~np.isnan(panel.values))
    if well_observed.all():
        return _sandwich(own, moments.mean(axis=0), rows, len(panel.curves), rng)
    core = np.flatnonzero(well_observed)
    second_moment = moments.mean(axis=0)[np.ix_(core, core)]
    adjusted = _sandwich(_recentred(own, core, second_moment, sources), second_moment, rows, len(panel.curves), rng)
    return _extended(adjusted, core, moments, own.k, rows, rng)


def _scaled_axes(draws: Covariances, second_moment: Array) -> tuple[Array, Array, Array]:
    """The scale that makes diagonal noise flat, and on it the second moment's axes and their lengths."""
    scale = draws.typical_noise
    eigenvalues, axes = principal_axes(second_moment / np.outer(scale, scale))
    # Rounding leaves the zero eigenvalues of a singular matrix on either side of zero.
    return scale, axes, np.sqrt(np.maximum(eigenvalues, 0))


def _sandwich(
    own: Covariances, second_moment: Array, rows: float, curves: int, rng: np.random.Generator
) -> Covariances:
    """T C T' for T = U diag(1, ..., 1, g sqrt(l_i) / sigma) U', with the eigenvalues l and axes U of the second moment.

    g^2 = (m - k) / ChiSquare(m - k) is drawn for each draw.

    For several curves, g is a matrix on the first `free` axes of the residual. The error in their many components
    would also inflate every residual by m / (m - k), so g^2 = m / ChiSquare(m + k), which leaves a fixed position
    with the interval that it would have alone.
    """
    k, kept = own.k, min(own.k, own.size)
    is_joint = curves > 1
    # Several curves' own slopes and curvatures lie partly in the residual, so its shape must be uncertain too.
    free = max(min(_FREE_AXES_PER_CURVE * curves, own.size - 1) - kept, 0) if is_joint else 0
    scale, axes, lengths = _scaled_axes(own, second_moment)
    sigma = np.sqrt(((own.noise / scale) ** 2).mean(axis=1))[:, None, None]
    leading, turning, rest = np.split(axes, [kept, kept + free], axis=1)
    turning_root, rest_root = turning * lengths[kept : kept + free], rest * lengths[kept + free :]
    g, turns = _residual_factors(len(own), rows + k if is_joint else rows - k, free, rng)
    if is_joint:
        g, turns = (factor * np.sqrt(rows / (rows + k)) for factor in (g, turns))
    stretch = (rest_root / scale[:, None]) @ (rest.T * scale)
    # Filled a column at a time, along which it is contiguous.
    columns = np.empty((len(own), k + kept + free, own.size))

    def fill(block: slice) -> None:
        given = own.loadings[block].mT.reshape(-1, own.size)
        across = (given @ stretch).reshape(-1, k, own.size)
        across *= g[block, :, None] / sigma[block]
        if free:
            columns[block, k + kept :] = turned = turns[block].mT @ (turning_root.T * scale)
            across += (given @ (turning / scale[:, None])).reshape(-1, k, free) / sigma[block] @ turned
        along = given @ (leading / scale[:, None]) @ (leading.T * scale)
        np.add(along.reshape(across.shape), across, out=columns[block, :k])
        np.multiply(sigma[block], leading.T * scale, out=columns[block, k : k + kept])

    map_on_threads(fill, blocks(len(own), 16 * own.size * k))
    return Covariances(columns.mT, k, g, (scale[:, None] * rest_root)[None])


def _residual_factors(count: int, rows: float, free: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws of g (count, 1), and of roots (count, free, free) of an inverse Wishart that is g^2 in every direction."""
    size = free + 1
    diagonal = np.sqrt(rng.chisquare(rows + np.arange(size)[::-1], (count, size)))
    if not free:
        return np.sqrt(rows) / diagonal, np.empty((count, 0, 0))
    # Bartlett's decomposition.
    bartlett = np.triu(rng.standard_normal((count, size, size)), 1) + diagonal[:, None] * np.eye(size)
    roots = np.sqrt(rows) * np.linalg.inv(bartlett)
    return np.linalg.norm(roots[:, :1], axis=2), roots[:, 1:, 1:]


def _recentred(
    own: Covariances, core: Array, second_moment: Array, sources: list[tuple[Panel, list[int], float]]
) -> Covariances:
    """The draws at the well observed maturities, moved so that they centre on those maturities' own components.

    The model's components are a compromise with the late maturities. Each draw keeps its departure from that
    compromise, which holds the prior, the views and the sampling error.
    """
    best_fit = np.zeros((own.size, own.size))
    for panel, columns, worth in sources:
        scale = own.typical_noise
        moment = joint_moments(panel.values[:, columns] / scale, own.k)[1] * len(panel.values) / panel.divisor
        W, sigma = maximum_likelihood(*principal_axes(moment), own.k)
        best_fit += worth / sum(rows for *_, rows in sources) * (W @ W.T + sigma**2 * np.eye(own.size))

    part = replace(
        own, loadings=own.loadings[:, core], noise=own.noise[:, core] if own.noise.shape[1] > 1 else own.noise
    )
    kept = min(own.k, len(core))
    scale, axes, lengths = _scaled_axes(part, second_moment)
    loadings = part.loadings / scale[:, None]
    source = mean_axes(loadings)[:, :kept]
    variances, turn = np.linalg.eigh(source.T @ best_fit[np.ix_(core, core)] @ source)
    source = source @ turn
    # The sandwich adds the noise back along the leading axes.
    target = axes[:, :kept] * np.sqrt(np.maximum(lengths[:kept] ** 2 - 1, 0))
    signal = np.sqrt(np.maximum(variances - 1, 1))
    left, _, right = np.linalg.svd(target.T @ source * signal)
    along = target @ left @ right / signal @ source.T
    across = axes[:, kept:] @ axes[:, kept:].T @ (np.eye(len(core)) - source @ source.T)
    return replace(part, loadings=scale[:, None] * ((along + across) @ loadings))


def _extended(
    adjusted: Covariances, core: Array, moments: Array, k: int, rows: float, rng: np.random.Generator
) -> Covariances:
    """Give each draw the other maturities, by their regression on the `core` in one completion after another."""
    assert adjusted.shapes is not None
    count, size, width = len(moments), moments.shape[1], adjusted.residual_size
    late, which = np.setdiff1d(np.arange(size), core), np.arange(len(adjusted)) % count
    across = moments[np.ix_(range(count), late, core)]
    regression = across @ np.linalg.pinv(moments[np.ix_(range(count), core, core)], rtol=1e-12, hermitian=True)
    variances, axes = np.linalg.eigh(moments[np.ix_(range(count), late, late)] - regression @ across.mT)
    roots = axes * np.sqrt(np.maximum(variances, 0))[:, None]

    shapes = np.zeros((count, size, width + len(late)))
    shapes[:, core, :width] = adjusted.shapes
    shapes[:, late] = np.concatenate([regression @ adjusted.shapes, roots], axis=2)
    loadings = np.empty((len(adjusted), size, adjusted.loadings.shape[2]))
    loadings[:, core] = adjusted.loadings
    for number in range(count):
        draws = slice(number, None, count)
        found = regression[number] @ adjusted.loadings[draws]
        # Even complete rows would leave this much error in the regression on the components.
        found[..., :k] += roots[number] @ rng.standard_normal((len(found), len(late), k)) / np.sqrt(rows)
        loadings[draws, late] = found
    return Covariances(loadings, k, adjusted.noise, shapes, which)
