"""Conditioning draws of a covariance on views.

The viewed figures, which are log volatilities and Fisher's z of correlations, are taken as jointly Normal before the
views. Each draw is then moved the least way that gives those figures their posterior.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayespca._utils.arrays import Array
from bayespca.covariance.factored import Covariances
from bayespca.covariance.tiers import KEPT_ROWS
from bayespca.model.views import Constraint
from bayespca.panel.gaps import is_well_observed

type Pair = tuple[int, int]

_MAX_STEPS, _TYPICAL_DRAWS = 50, 200


def conditioned(
    draws: Covariances, before: Covariances, constraints: Sequence[Constraint], observed: Array
) -> Covariances:
    """`before` are draws made without the views, and `observed` marks the panel's cells that are no gaps."""
    pairs = _viewed_pairs(before, constraints, is_well_observed(observed))
    centre, covariance = _normal_posterior(_figures_of(before, pairs), pairs, constraints)
    figures = _figures_of(draws, pairs)
    # The linear map between two Normal laws that moves the draws least.
    root = _power(np.atleast_2d(np.cov(figures.T)), 0.5)
    stretch = np.linalg.solve(root, np.linalg.solve(root, _power(root @ covariance @ root, 0.5)).T)
    return _moved(draws, pairs, centre + (figures - figures.mean(axis=0)) @ stretch, observed.sum(axis=0))


def _viewed_pairs(draws: Covariances, constraints: Sequence[Constraint], core: Array) -> list[Pair]:
    """The entries that views bear on, and for a late column the core one that it follows best.

    Part of what a view says of a late column is about its spread, so the core must not be dragged all the way along.
    """
    pairs = [(min(view.first, view.second), max(view.first, view.second)) for view in constraints]
    few = draws.thinned(_TYPICAL_DRAWS)
    for column in sorted({column for pair in pairs for column in pair if not core[column]}):
        likeness = (few.times(np.eye(few.size)[:, [column]])[..., 0] / few.standard_deviations()).mean(axis=0)
        anchor = int((core * np.abs(likeness)).argmax())
        pairs.append((anchor, anchor))
    return list(dict.fromkeys(pairs))


def _figures_of(draws: Covariances, pairs: list[Pair]) -> Array:
    columns, local = _localised(pairs, np.ones(draws.size))
    return _figures(draws.dense(columns), local)


def _localised(pairs: list[Pair], lengths: Array) -> tuple[list[int], list[Pair]]:
    """The columns that the pairs name, the longest history first, and the pairs as positions among them."""
    columns = sorted({column for pair in pairs for column in pair}, key=lambda column: (-lengths[column], column))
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


def _moved(draws: Covariances, pairs: list[Pair], targets: Array, lengths: Array) -> Covariances:
    """Give the viewed maturities the target figures. The others keep their regression on them.

    What a view says of a late maturity beyond that says nothing of those with much longer histories.
    """
    columns, local = _localised(pairs, lengths)
    draws = _with_loadings_alone(draws, columns)
    loadings = draws.loadings
    viewed = loadings[:, columns]
    before = np.linalg.cholesky(viewed @ viewed.mT)
    white = np.linalg.solve(before, viewed)
    # With the longest first, triangular roots keep the late maturities out of the others' regression.
    coefficients = white @ loadings.mT
    coefficients[:, lengths[columns, None] < KEPT_ROWS * lengths] = 0
    after = _nearest_roots(before, local, targets)
    loadings += np.linalg.solve(before.mT, coefficients).mT @ (np.linalg.cholesky(after @ after.mT) @ white - viewed)
    return replace(draws, loadings=loadings)


def _with_loadings_alone(draws: Covariances, columns: list[int]) -> Covariances:
    """The same matrices, in which some columns' residual has become loadings that each draw can change by itself."""

    def split(root: Array) -> tuple[Array, Array]:
        seen = np.linalg.qr(root[..., columns, :].mT)[0]
        return root @ seen, root - root @ seen @ seen.mT

    noise, rest, shapes, parts = draws.noise, draws.rest, draws.shapes, [draws.loadings]
    if rest is None:
        parts.append(noise[:, :, None] * np.eye(draws.size)[:, columns])
        noise = noise * ~np.isin(np.arange(draws.size), columns)
    else:
        part, rest = split(rest)
        parts.append(noise[:, :, None] * part)
    if shapes is not None:
        part, shapes = split(shapes)
        parts.append(part[draws.which])
    return replace(draws, loadings=np.concatenate(parts, axis=2), noise=noise, rest=rest, shapes=shapes)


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
