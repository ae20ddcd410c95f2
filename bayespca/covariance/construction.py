"""From a fit's draws and rows to draws of the covariance that risk uses. `docs/risk.md` states the method.

The model gives the covariance of the leading scores. All else is drawn around what the rows show, tier by tier.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayespca._utils.arrays import Array, blocks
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
_ROUNDING, _NEGLIGIBLE = 1e-13, 1e-9


def risk_covariance(
    model: Covariances, sources: Sequence[Source], rng: np.random.Generator, fitted: Sequence[Source] = ()
) -> Covariances:
    """Draw the covariance that risk uses, once for each of the model's draws.

    `sources` are the panel's rows and any other histories. The model is of those, or of the first tier's if `fitted`.
    """
    rows = Rows(sources)
    tiers = rows.tiers()
    width = sum(min(len(tier.columns), _FREE_AXES) for tier in tiers)
    count = min(len(model) // _DRAWS_PER_SHAPE, _SHAPE_CELLS // (len(rows.curves) * width))
    count = min(max(count, _MIN_SHAPES), len(model))
    draws, estimate = _first_tier(model, fitted, rows, tiers, count, rng)
    reference, links = estimate[:, : model.k], []
    for number, tier in enumerate(tiers[1:], 1):
        links.append(link := _link(rows, tier, overlapping(tier, tiers[:number]), estimate))
        start, estimate = estimate.shape[1], _widened(estimate, link.specific_count)
        link.fill(estimate, start, *link.split(link.free))
    draws = _with_later_tiers(draws, links, rng)
    for block in blocks(len(draws), draws.loadings[0].size):
        draws.loadings[block] @= principal_rotation(draws.loadings[block], reference)
    return draws


def _without_rounding(rest: Array, root: Array) -> Array:
    """Most axes of a wide, fitted curve have too little variance to change the last digit of a covariance."""
    return rest[:, np.linalg.norm(rest, axis=0) > _NEGLIGIBLE * np.linalg.norm(root, axis=1).max()]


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
    rest = _without_rounding(rest, leading)
    # The error of the regression on the scores adds kept / worth to the variance, which leaves each direction with
    # the ChiSquare(worth) law that it would have alone.
    shapes = free @ _inverse_wishart_roots(free.shape[1], worth, worth + kept, count, rng)
    sizes = np.sqrt(worth / rng.chisquare(worth + kept, (len(model), 1)))
    which = rng.permutation(len(model)) % count
    residual = Covariances(np.empty((len(model), size, 0)), 0, sizes, rest, shapes, which)
    errors = residual.simulate(np.repeat(np.arange(len(model)), kept), rng).reshape(len(model), kept, size).mT
    # In place, since these are among the largest arrays of a run.
    errors /= np.sqrt(worth)
    errors += leading
    loadings = np.empty((len(model), size, k))
    np.matmul(errors, scores, out=loadings[..., :kept])
    loadings[..., kept:] = shapes[which, :, : k - kept]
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
    """A later tier is `betas` times its `anchors` plus a spread.

    The spread's root is `free` on the earlier scores and its own leading axes, and `rest` on its other axes.
    """

    columns: Array
    anchors: Array
    betas: Array
    free: Array
    rest: Array
    # The earlier columns' standardised scores, as directions among the columns of their root.
    scores: Array
    worth: float

    @property
    def specific_count(self) -> int:
        return self.free.shape[1] - len(self.scores)

    def split(self, spreads: Array) -> tuple[Array, Array]:
        """Roots like `free`, as their parts on the earlier columns' root and on the tier's own axes."""
        on_scores, on_specific = np.split(spreads, [len(self.scores)], axis=-1)
        return on_scores @ self.scores, on_specific

    def fill(self, root: Array, start: int, on_earlier: Array | float, on_specific: Array) -> None:
        """Write the tier's rows into a root, in which its own axes begin at column `start`."""
        root[..., self.columns, :start] = self.betas[:, None] * root[..., self.anchors, :start] + on_earlier
        root[..., self.columns, start : start + on_specific.shape[-1]] = on_specific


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
    free, rest = np.split(root, [count + _FREE_AXES], axis=1)
    return _Link(tier.columns, earlier[anchors], betas, free, _without_rounding(rest, late.T), scores[:count], worth)


def _widened(root: Array, count: int) -> Array:
    wider = np.zeros((*root.shape[:-1], root.shape[-1] + count))
    wider[..., : root.shape[-1]] = root
    return wider


def _with_later_tiers(first: Covariances, links: list[_Link], rng: np.random.Generator) -> Covariances:
    """The first tier's loadings are overwritten."""
    assert first.shapes is not None and first.rest is not None
    if not links:
        return first
    k, shapes_start, rest_start = first.k, first.shapes.shape[2], first.rest.shape[1]
    shapes = _widened(first.shapes, sum(link.specific_count for link in links))
    rest = _widened(first.rest, sum(link.rest.shape[1] for link in links))
    for link in links:
        roots = _inverse_wishart_roots(link.free.shape[1], link.worth, link.worth, len(shapes), rng)
        on_earlier, on_specific = link.split(link.free @ roots)
        link.fill(first.loadings, k, on_earlier[first.which, :, :k], np.empty(0))
        link.fill(shapes, shapes_start, on_earlier[..., k:], on_specific)
        link.fill(rest, rest_start, 0, link.rest)
        shapes_start, rest_start = shapes_start + link.specific_count, rest_start + link.rest.shape[1]
    return replace(first, shapes=shapes, rest=rest)
