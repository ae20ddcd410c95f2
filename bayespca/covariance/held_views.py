"""Making views hold in the covariance that risk uses.

The sampler applies a view to W W' + sigma^2 I. The observed residual can move that figure, most of all at a maturity
that is mostly missing. So the figure's posterior is worked out afresh, from the adjusted draws without views, and each
draw is moved the least way that gives it that posterior. Figures are log volatilities and Fisher's z of correlations.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayespca._utils.arrays import Array
from bayespca.covariance.factored import Covariances
from bayespca.model.views import Constraint
from bayespca.panel.completion import is_well_observed
from bayespca.panel.panel import Panel

type Pair = tuple[int, int]

_MAX_STEPS = 50


def viewed_pairs(constraints: Sequence[Constraint], panel: Panel) -> list[Pair]:
    """The entries that views bear on. A late maturity brings the nearest well observed one, which must not be dragged
    along further than the posterior says."""
    pairs = [(min(view.first, view.second), max(view.first, view.second)) for view in constraints]
    core = is_well_observed(~np.isnan(panel.values))
    for column in sorted({column for pair in pairs for column in pair if not core[column]}):
        if (anchor := panel.columns.nearest_among(column, core)) is not None:
            pairs.append((anchor, anchor))
    return list(dict.fromkeys(pairs))


def figures_of(draws: Covariances, pairs: list[Pair]) -> Array:
    columns, local = _localised(pairs, np.ones(draws.size, bool))
    return _figures(draws.dense(columns), local)


def _localised(pairs: list[Pair], first: Array) -> tuple[list[int], list[Pair]]:
    """The columns that the pairs name, those of a mask `first`, and the pairs as positions among them."""
    columns = sorted({column for pair in pairs for column in pair}, key=lambda column: (not first[column], column))
    return columns, [(columns.index(i), columns.index(j)) for i, j in pairs]


def _figures(matrices: Array, pairs: list[Pair]) -> Array:
    sds = np.sqrt(matrices.diagonal(0, 1, 2))
    return np.column_stack(
        [np.log(sds[:, i]) if i == j else np.arctanh(matrices[:, i, j] / (sds[:, i] * sds[:, j])) for i, j in pairs]
    )


def _normal_posterior(alone: Array, pairs: list[Pair], constraints: Sequence[Constraint]) -> tuple[Array, Array]:
    """The mode and covariance of figures that are Normal, as fitted to draws without views, times the views."""
    from scipy.optimize import least_squares

    centre = alone.mean(axis=0)
    whitener = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(alone.T))))

    def misses(figures: Array) -> Array:
        found = list(whitener @ (figures - centre))
        for first, second, value, sd in constraints:
            figure = figures[pairs.index((min(first, second), max(first, second)))]
            found.append(((np.exp(figure) if first == second else np.tanh(figure)) - value) / sd)
        return np.array(found)

    solution = least_squares(misses, centre)
    return solution.x, np.linalg.inv(solution.jac.T @ solution.jac)


def _power(matrix: Array, exponent: float) -> Array:
    values, axes = np.linalg.eigh(matrix)
    return axes * values**exponent @ axes.T


def holding_views(
    adjusted: Covariances,
    own: Covariances,
    own_alone: Array,
    adjusted_alone: Array,
    constraints: Sequence[Constraint],
    panel: Panel,
) -> Covariances:
    """`own_alone` and `adjusted_alone` are the `figures_of` the two kinds of draw in a fit without the views."""
    pairs = viewed_pairs(constraints, panel)
    centre, covariance = _normal_posterior(adjusted_alone, pairs, constraints)
    # The sampler has the model's own posterior exactly, which shows by how much the Normal approximation errs.
    centre += figures_of(own, pairs).mean(axis=0) - _normal_posterior(own_alone, pairs, constraints)[0]
    figures = figures_of(adjusted, pairs)
    # The linear map between two Normal laws that moves the draws least.
    root = _power(np.atleast_2d(np.cov(figures.T)), 0.5)
    stretch = np.linalg.solve(root, np.linalg.solve(root, _power(root @ covariance @ root, 0.5)).T)
    return _moved(
        adjusted, pairs, centre + (figures - figures.mean(axis=0)) @ stretch, is_well_observed(~np.isnan(panel.values))
    )


def _moved(draws: Covariances, pairs: list[Pair], targets: Array, core: Array) -> Covariances:
    """Give the viewed maturities the target figures. The others keep their regression on them.

    What a view says of a late maturity beyond that says nothing of the well observed ones, the `core`.
    """
    assert draws.shapes is not None
    columns, local = _localised(pairs, core)
    # The part of the residual that the viewed maturities see becomes loadings, which each draw can change by itself.
    seen = np.linalg.qr(draws.shapes[:, columns].mT)[0]
    part = draws.shapes @ seen
    loadings = np.concatenate([draws.loadings, draws.noise[:, :, None] * draws.of_each_draw(part)], axis=2)
    viewed = loadings[:, columns]
    before = np.linalg.cholesky(viewed @ viewed.mT)
    white = np.linalg.solve(before, viewed)
    # With the core first, triangular roots keep the late maturities out of its regression.
    coefficients = white @ loadings.mT
    coefficients[np.ix_(range(len(draws)), ~core[columns], core)] = 0
    after = _nearest_roots(before, local, targets)
    loadings += np.linalg.solve(before.mT, coefficients).mT @ (np.linalg.cholesky(after @ after.mT) @ white - viewed)
    return replace(draws, loadings=loadings, shapes=draws.shapes - part @ seen.mT)


def _nearest_roots(roots: Array, pairs: list[Pair], targets: Array) -> Array:
    """Roots of matrices with the target figures, by Newton's steps that are the shortest relative to each matrix."""
    for _ in range(_MAX_STEPS):
        misses = targets - _figures(roots @ roots.mT, pairs)
        if np.abs(misses).max() < 1e-6:
            break
        units = roots / np.linalg.norm(roots, axis=2, keepdims=True)
        outer = units[:, :, None, :, None] * units[:, None, :, None, :]
        gradients = []
        for i, j in pairs:
            if i == j:
                gradients.append(outer[:, i, i] / 2)
                continue
            correlation = np.vecdot(units[:, i], units[:, j])[:, None, None]
            slope = outer[:, i, j] + outer[:, j, i] - correlation * (outer[:, i, i] + outer[:, j, j])
            gradients.append(slope / (2 * (1 - correlation**2)))
        flat = np.stack(gradients, axis=1).reshape(len(roots), len(pairs), -1)
        step = np.vecmat(np.linalg.solve(flat @ flat.mT, misses[..., None])[..., 0], flat).reshape(roots.shape)
        values, axes = np.linalg.eigh(step)
        values /= np.maximum(np.abs(values).max(axis=1, keepdims=True), 1)
        roots = roots @ (axes * np.exp(values / 2)[:, None]) @ axes.mT
    return roots
