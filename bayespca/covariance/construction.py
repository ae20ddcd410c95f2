"""From a fit's draws and rows to draws of the covariance that risk uses. `docs/risk.md` states the method.

The model gives the covariance of the leading scores. All else is drawn around what the rows show, tier by tier.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayespca._utils.arrays import Array
from bayespca.classical.axes import axes_of_rows, principal_axes, principal_rotation
from bayespca.classical.ppca import maximum_likelihood
from bayespca.covariance.factored import Covariances
from bayespca.covariance.tiers import Rows, Tier, overlapping
from bayespca.model.evidence import Source

# How many of a tier's residual axes have an uncertain shape. Beyond them only the size is uncertain.
_FREE_AXES = 24
# How many of the earlier columns' scores a later tier correlates with.
_SCORES = 8
# Draws share the shapes of the residual, so that those of a wide panel fit in memory.
_DRAWS_PER_SHAPE, _MIN_SHAPES, _SHAPE_CELLS = 4, 50, 8_000_000
_ROUNDING = 1e-13


def risk_covariance(
    model: Covariances, sources: Sequence[Source], rng: np.random.Generator, fitted: Sequence[Source] = ()
) -> Covariances:
    """One draw for each of the model's.

    `sources` are the panel's rows and any other histories. The model is of those, or of the first tier's if `fitted`.
    """
    rows = Rows(sources)
    tiers = rows.tiers()
    width = sum(min(len(tier.columns), _FREE_AXES) for tier in tiers)
    count = min(len(model) // _DRAWS_PER_SHAPE, _SHAPE_CELLS // (len(rows.curves) * width))
    count = min(max(count, _MIN_SHAPES), len(model))
    draws, estimate = _first_tier(model, fitted, rows, tiers, count, rng)
    reference = estimate[:, : model.k]
    for number, tier in enumerate(tiers[1:], 1):
        link = _link(rows, tier, overlapping(tier, tiers[:number]), estimate)
        draws, estimate = _attached(draws, estimate, link, rng)
    return replace(draws, loadings=draws.loadings @ principal_rotation(draws.loadings, reference))


def _first_tier(
    model: Covariances, fitted: Sequence[Source], rows: Rows, tiers: list[Tier], count: int, rng: np.random.Generator
) -> tuple[Covariances, Array]:
    """The draws, and the root (N, k + shapes' columns) that they centre on. Both are zero at the later columns."""
    tier, k, size = tiers[0], model.k, len(rows.curves)
    root, worth = rows.root(tier.rows, tier.columns)
    variances, vectors = axes_of_rows(root, rows.curves[tier.columns])
    rank = int((variances > _ROUNDING**2 * variances[0]).sum())
    axes = np.zeros((size, max(rank, k + 1)))
    axes[tier.columns, :rank] = vectors[:, :rank]
    lengths = np.pad(np.sqrt(variances[:rank]), (0, axes.shape[1] - rank))
    modelled = axes[tier.columns if fitted else slice(None), : min(k, rank)]
    scores = _standardised_scores(model, fitted or rows.sources, modelled, is_whole=bool(fitted) or len(tiers) == 1)

    kept = scores.shape[1]
    leading, free, rest = np.split(axes * lengths, [kept, k + _FREE_AXES], axis=1)
    # The error of the regression on the scores adds kept / worth to the variance, which leaves each direction with
    # the ChiSquare(worth) law that it would have alone.
    shapes = free @ _inverse_wishart_roots(free.shape[1], worth, worth + kept, count, rng)
    sizes = np.sqrt(worth / rng.chisquare(worth + kept, (len(model), 1)))
    which = rng.permutation(len(model)) % count
    residual = Covariances(np.empty((len(model), size, 0)), 0, sizes, rest, shapes, which)
    errors = residual.simulate(np.repeat(np.arange(len(model)), kept), rng).reshape(len(model), kept, size).mT
    loadings = np.concatenate([(leading + errors / np.sqrt(worth)) @ scores, shapes[which, :, : k - kept]], axis=2)
    shapes = np.ascontiguousarray(shapes[..., k - kept :])
    return Covariances(loadings, k, sizes, rest, shapes, which), np.hstack([leading, free])


def _standardised_scores(model: Covariances, sources: Sequence[Source], axes: Array, is_whole: bool) -> Array:
    """Roots (draw, j, j) of the model's covariance along the first j axes, as a multiple of its best fit's.

    With gaps or diagonal noise the best fit is a compromise. Each draw keeps only its departure from that, which holds
    the prior and the sampling error.
    """
    scale = model.typical_noise
    moment = sum(source.worth * source.second_moment(model.k, scale) for source in sources)
    moment /= sum(source.worth for source in sources) * np.outer(scale, scale)
    W, sigma = maximum_likelihood(*principal_axes(moment), model.k)
    signal, noise = W.T * scale @ axes, sigma * scale[:, None] * axes
    # A model that is busy with the later tiers may see an axis as noise, and then has no doubt about it to pass on.
    is_modelled = np.logical_and.accumulate((signal**2).sum(axis=0) > (noise**2).sum(axis=0))
    kept = axes.shape[1] if is_whole else int(is_modelled.sum())
    best = (signal.T @ signal + noise.T @ noise)[:kept, :kept]
    weights = axes[:, :kept] @ np.linalg.inv(np.linalg.cholesky(best)).T
    return np.linalg.cholesky(weights.T @ model.times(weights))


def _inverse_wishart_roots(size: int, rows: float, degrees: float, count: int, rng: np.random.Generator) -> Array:
    """Lower triangular roots (count, size, size) of matrices that are rows / ChiSquare(degrees) in every direction."""
    roots = np.zeros((count, size, size))
    for j in range(size):
        sd = np.sqrt(rows / rng.chisquare(degrees + j, count))
        coefficients = sd[:, None] * rng.standard_normal((count, j)) / np.sqrt(rows)
        roots[:, j, :j], roots[:, j, j] = np.vecmat(coefficients, roots[:, :j, :j]), sd
    return roots


class _Link(NamedTuple):
    """A later tier is `betas` times its `anchors` plus a spread, whose `root` is on the scores and its own axes."""

    columns: Array
    anchors: Array
    betas: Array
    root: Array
    # The earlier columns' standardised scores, as directions among the columns of their root.
    scores: Array
    worth: float


def _link(rows: Rows, tier: Tier, earlier: Array, estimate: Array) -> _Link:
    tier_rows = tier.rows & rows.with_every_curve(tier.columns)
    shared = tier_rows & rows.with_every_curve(earlier)
    # In the panel's order, so that each column has its neighbours beside it.
    columns = np.union1d(earlier, tier.columns)
    root, worth = rows.root(shared, columns)
    before, late = root[:, np.isin(columns, earlier)], root[:, np.isin(columns, tier.columns)]

    correlations = late.T @ before / np.linalg.norm(before, axis=0)
    anchors = np.abs(correlations).argmax(axis=1)
    betas = correlations[np.arange(len(anchors)), anchors] / np.linalg.norm(before[:, anchors], axis=0)
    panel = rows.sources[0].panel
    for number, column in enumerate(tier.columns.tolist()):
        if (nearest := panel.columns.nearest_among(column, earlier)) is not None:
            anchors[number], betas[number] = np.searchsorted(earlier, nearest), 1
    spreads = late - betas * before[:, anchors]

    weights, sizes, scores = np.linalg.svd(estimate[earlier], full_matrices=False)
    count = min(_SCORES, int((sizes > _ROUNDING * sizes[0]).sum()), len(root) - 2)
    standardised, triangle = np.linalg.qr(before @ weights[:, :count])
    standardised *= np.sign(np.diag(triangle))
    on_scores = spreads.T @ standardised
    variances, axes = axes_of_rows(spreads - standardised @ on_scores.T)
    root = np.hstack([on_scores, axes * np.sqrt(variances)])
    if (tier_rows != shared).any():
        # Rows that the earlier tiers lack say nothing of correlations, but still count towards volatilities.
        factors = np.linalg.norm(rows.root(tier_rows, tier.columns)[0], axis=0) / np.linalg.norm(late, axis=0)
        betas, root = factors * betas, factors[:, None] * root
    return _Link(tier.columns, earlier[anchors], betas, root, scores[:count], worth)


def _attached(draws: Covariances, estimate: Array, link: _Link, rng: np.random.Generator) -> tuple[Covariances, Array]:
    """The draws and their centre, with one more tier. Those given may be overwritten."""
    assert draws.shapes is not None and draws.rest is not None
    count, k = len(link.scores), draws.k
    free, rest = np.split(link.root, [count + _FREE_AXES], axis=1)
    spreads = free @ _inverse_wishart_roots(free.shape[1], link.worth, link.worth, len(draws.shapes), rng)
    shared, specific = spreads[..., :count] @ link.scores, spreads[..., count:]

    def extended(root: Array, on_earlier: Array | float, on_specific: Array) -> Array:
        width = root.shape[-1]
        added = np.zeros((*root.shape[:-1], on_specific.shape[-1]))
        found = np.concatenate([root, added], axis=-1) if added.size else root
        found[..., link.columns, :width] = link.betas[:, None] * root[..., link.anchors, :] + on_earlier
        found[..., link.columns, width:] = on_specific
        return found

    draws = replace(
        draws,
        loadings=extended(draws.loadings, shared[draws.which, :, :k], np.empty((len(draws), len(free), 0))),
        shapes=extended(draws.shapes, shared[..., k:], specific),
        rest=extended(draws.rest, 0, rest),
    )
    return draws, extended(estimate, free[:, :count] @ link.scores, free[:, count:])
