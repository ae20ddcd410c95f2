"""The latent model's density in W and log sigma, with gaps, diagonal noise, views and any built-in prior.

W is held transposed, k x N, so that inner loops run along the maturities, and in whichever orthonormal basis leaves the
fewest dense N x N products. Each term adds its derivatives in W and in each maturity's log sigma.
"""

import math
from dataclasses import dataclass

import numba
import numpy as np

from bayespca._utils.arrays import Array, sum_of_squares
from bayespca.model.evidence import Evidence
from bayespca.model.noise import NOISE_SHAPE
from bayespca.model.problem import Problem
from bayespca.sampling.compiled import Density, Pointer, finish, helper, matrix
from bayespca.sampling.terms import (
    CUSTOM,
    KERNELS,
    RELEVANCE,
    SMOOTH,
    add_product,
    clear,
    cross,
    flat_noise_prior,
    invert,
    size_prior,
)

# Roots whose sum of squares is this share of the noise variance still count as misfit, but no longer pull on W. That
# changes the log density by less than about half this share: on Liu and Wu's curves, by 0.00001.
_NEGLIGIBLE = 0.01


@helper
def _times_symmetric(rows: Array, symmetric: Array, out: Array) -> None:
    """out = rows symmetric, where a matrix of one row stands for a diagonal one."""
    if symmetric.shape[0] > 1:
        cross(rows, symmetric, out)
        return
    for j in range(rows.shape[0]):
        for i in range(rows.shape[1]):
            out[j, i] = rows[j, i] * symmetric[0, i]


@helper
def _add_through_root(rows: Array, root: Array, out: Array) -> None:
    """out += rows root' root. Taking four of the root's rows at once halves the time."""
    for at in range(0, root.shape[0], 4):
        for j in range(rows.shape[0]):
            a = b = c = d = 0.0
            for i in range(rows.shape[1]):
                a += rows[j, i] * root[at, i]
                b += rows[j, i] * root[at + 1, i]
                c += rows[j, i] * root[at + 2, i]
                d += rows[j, i] * root[at + 3, i]
            for i in range(rows.shape[1]):
                out[j, i] += a * root[at, i] + b * root[at + 1, i] + c * root[at + 2, i] + d * root[at + 3, i]


@helper
def _likelihood(W: Array, noise: Array, blocks: Array, roots: Array, remainder: Array, slope_W: Array) -> float:
    """`noise` has rows for log sigma, sigma^2 and the derivative. A block is its mask, count and number of roots.

    A complete panel has only its k leading roots, whose misfit would cancel if it were taken as a difference. The sum
    of the outer products of the others is the `remainder`: whole, or its diagonal and then any rows of a root.
    """
    k, size = W.shape
    small, wide, lines = np.empty((3, k, k)), np.empty((3, k, size)), np.empty((1, 3, size))
    inner, spread, scores = small[0], small[1], small[2]
    weighted, gain, pull = wide[0], wide[1], wide[2]
    line = lines[0]
    value, start = 0.0, 0
    for block in range(blocks.shape[0]):
        count, stop = blocks[block, size], start + int(blocks[block, size + 1])
        for i in range(size):
            line[0, i] = blocks[block, i] / noise[1, i]
            line[2, i] = 0.0
            value -= count * blocks[block, i] * noise[0, i]
        for j in range(k):
            for i in range(size):
                weighted[j, i] = line[0, i] * W[j, i]
        cross(weighted, W, inner)
        value -= 0.5 * count * invert(inner, 1.0, spread)
        clear(gain)
        clear(pull)
        add_product(1.0, spread, weighted, gain)
        if remainder.shape[0]:
            if 1 < remainder.shape[0] < size:
                _add_through_root(gain, remainder[1:], pull)
            else:
                _times_symmetric(gain, remainder, pull)
            cross(pull, gain, inner)
            for i in range(size):
                line[2, i] = remainder[i if remainder.shape[0] == size else 0, i]
            for j in range(k):
                value -= 0.5 * inner[j, j]
                for i in range(size):
                    line[2, i] -= W[j, i] * pull[j, i]
            add_product(-1.0, inner, W, pull)
            for j in range(k):
                for i in range(size):
                    line[2, i] -= W[j, i] * pull[j, i]
        for row in range(start, stop):
            for j in range(k):
                score = 0.0
                for i in range(size):
                    score += gain[j, i] * roots[row, i]
                scores[0, j] = score
                value -= 0.5 * score * score
            for i in range(size):
                line[1, i] = roots[row, i]
            for j in range(k):
                score = scores[0, j]
                for i in range(size):
                    line[1, i] -= score * W[j, i]
            for j in range(k):
                score = scores[0, j]
                for i in range(size):
                    pull[j, i] += score * line[1, i]
            for i in range(size):
                line[2, i] += line[1, i] * line[1, i]
        for i in range(size):
            misfit = line[0, i] * line[2, i]
            value -= 0.5 * misfit
            noise[2, i] += misfit - count * blocks[block, i]
        for j in range(k):
            for i in range(size):
                slope_W[j, i] += line[0, i] * pull[j, i] - count * gain[j, i]
                noise[2, i] += count * W[j, i] * gain[j, i]
        start = stop
    return value


@helper
def _views(W: Array, noise: Array, views: Array, vectors: Array, slope_W: Array) -> float:
    """A view is its two columns, value and standard deviation, the noise's share, and the residual's four entries.

    `vectors` has two rows for each view: those of the basis at the view's two maturities.
    """
    ends = np.empty((2, W.shape[0], vectors.shape[0]))
    rows, slope_rows = ends[0], ends[1]
    cross(W, vectors, rows)
    value = 0.0
    for view in range(views.shape[0]):
        a, b = int(views[view, 0]), int(views[view, 1])
        noise_a, noise_b = views[view, 4] * noise[1, a], views[view, 4] * noise[1, b]
        variance_a, shared, variance_b = noise_a + views[view, 5], views[view, 6], noise_b + views[view, 8]
        for j in range(W.shape[0]):
            variance_a += rows[j, 2 * view] * rows[j, 2 * view]
            variance_b += rows[j, 2 * view + 1] * rows[j, 2 * view + 1]
            shared += rows[j, 2 * view] * rows[j, 2 * view + 1]
        product = math.sqrt(variance_a * variance_b)
        figure = math.sqrt(variance_a) if a == b else shared / product
        miss = (figure - views[view, 2]) / views[view, 3]
        value -= 0.5 * miss * miss
        pull = -miss / views[view, 3]
        # Twice the derivatives in the two variances, and the derivative in the covariance.
        along_a = pull / figure if a == b else -pull * figure / variance_a
        along_b = 0.0 if a == b else -pull * figure / variance_b
        across = 0.0 if a == b else pull / product
        for j in range(W.shape[0]):
            slope_rows[j, 2 * view] = along_a * rows[j, 2 * view] + across * rows[j, 2 * view + 1]
            slope_rows[j, 2 * view + 1] = along_b * rows[j, 2 * view + 1] + across * rows[j, 2 * view]
        noise[2, a] += along_a * noise_a
        noise[2, b] += along_b * noise_b
    add_product(1.0, slope_rows, vectors, slope_W)
    return value


@helper
def _invariant_prior(W: Array, kind: int, scale: float, roughness: Array, slope_W: Array) -> float:
    k, size = W.shape
    small, wide = np.empty((3, k, k)), np.empty((1, k, size))
    gram, slope, spare, rough = small[0], small[1], small[2], wide[0]
    cross(W, W, gram)
    value = size_prior(gram, kind, scale, size, slope, spare)
    add_product(2.0, slope, W, slope_W)
    if kind == SMOOTH:
        value += 0.5 * size * invert(gram, 0.0, slope)
        add_product(1.0 * size, slope, W, slope_W)
        _times_symmetric(W, roughness, rough)
        cross(rough, W, gram)
        value -= 0.5 * size * invert(gram, 0.0, slope)
        add_product(-1.0 * size, slope, rough, slope_W)
    return value


def density(count: int, position: Pointer, gradient: Pointer, out: Pointer, table: Pointer) -> int:
    """The position is W and then log sigma. ARD's prior on W is left to the chart, and a user's to their function.

    Inputs: (k, N, noise count, prior, w_scale, sigma_scale, noise shape); blocks; roots; remainder; views; their
    vectors; the inverse of the Smooth prior's correlation.
    """
    settings = matrix(table, 0)
    k, size, noises, kind = int(settings[0, 0]), int(settings[0, 1]), int(settings[0, 2]), int(settings[0, 3])
    w_scale, sigma_scale, noise_shape = settings[0, 4], settings[0, 5], settings[0, 6]
    W, slope_W = numba.carray(position, (k, size)), numba.carray(gradient, (k, size))
    noise, first = np.empty((1, 3, size))[0], k * size
    for i in range(size):
        noise[0, i] = position[first + (i if i < noises else 0)]
        noise[1, i] = math.exp(2.0 * noise[0, i]) if i < noises else noise[1, 0]
        noise[2, i] = 0.0

    clear(slope_W)
    value = _likelihood(W, noise, matrix(table, 1), matrix(table, 2), matrix(table, 3), slope_W)
    value += _views(W, noise, matrix(table, 4), matrix(table, 5), slope_W)
    if kind < RELEVANCE:
        value += _invariant_prior(W, kind, w_scale, matrix(table, 6), slope_W)
    if noises == 1:
        prior, total = (0.0, 0.0) if kind == CUSTOM else flat_noise_prior(noise[0, 0], sigma_scale)
        for i in range(size):
            total += noise[2, i]
        value += prior
        gradient[first] = total
    else:
        for i in range(size):
            gradient[first + i] = noise[2, i]
            if kind != CUSTOM:
                ratio = sigma_scale * sigma_scale / noise[1, i]
                value -= 2.0 * noise_shape * noise[0, i] + ratio
                gradient[first + i] += 2.0 * (ratio - noise_shape)
    return finish(value, gradient, first + noises, out)


def _remainder(roots: Array, evidence: Evidence) -> Array:
    """Wide panels are of fitted curves, whose last eigenvalues are rounding. A short root is then much the cheaper."""
    size = roots.shape[1]
    noise = evidence.noise_variance(size - len(roots))
    needed = 4 * math.ceil((np.cumsum(sum_of_squares(roots)[::-1]) > _NEGLIGIBLE * noise).sum() / 4)
    if not 0 < needed < min(size // 3, len(roots)):
        return roots.T @ roots
    return np.vstack([sum_of_squares(roots.T), roots[:needed]])


def _shortened(root: Array, problem: Problem) -> Array:
    """Drop the negligible rows of a block's root, if that is a third of them. Diagonal noise could be as small."""
    _, lengths, axes = np.linalg.svd(root, full_matrices=False)
    allowed = _NEGLIGIBLE * problem.evidence.noise_variance(problem.k) / len(problem.evidence.blocks)
    needed = int((np.cumsum(lengths[::-1] ** 2) > allowed).sum())
    if problem.noise_count > 1 or 3 * needed > 2 * len(root):
        return root
    return lengths[:needed, None] * axes[:needed]


@dataclass(frozen=True)
class NaturalDensity:
    """A problem's density, with the `basis` (N, N) in whose coordinates it takes W."""

    density: Density
    basis: Array

    @classmethod
    def of(cls, problem: Problem) -> "NaturalDensity":
        evidence, k, size = problem.evidence, problem.k, problem.size
        correlation, basis = problem.prior.correlation(problem.panel.columns), np.eye(size)
        roughness = remainder = None
        # Gaps and diagonal noise belong to single maturities, as may a user's prior. The basis is then their own.
        can_rotate = evidence.is_complete and problem.noise_count == 1 and problem.prior.kernel is not None
        if can_rotate and correlation is None:
            basis, remainder = evidence.axes, np.append(np.zeros(k), evidence.rows * evidence.eigenvalues[k:])
        elif can_rotate and correlation is not None:
            variances, basis = (part[..., ::-1] for part in np.linalg.eigh(correlation))
            roughness = 1 / variances
        elif correlation is not None:
            roughness = np.linalg.inv(correlation)

        if evidence.is_complete:
            roots = (np.sqrt(evidence.rows * evidence.eigenvalues) * evidence.axes).T @ basis
            remainder = _remainder(roots[k:], evidence) if remainder is None else remainder
            blocks, roots = [(*np.ones(size), evidence.rows, k)], roots[:k]
        else:
            kept = [_shortened(block.root, problem) for block in evidence.blocks]
            blocks = [
                (*block.observed, block.rows, len(root)) for block, root in zip(evidence.blocks, kept, strict=True)
            ]
            roots = np.vstack(kept)
        views = [(*view, problem.view_noise, *problem.view_residual(view).ravel()) for view in problem.constraints]
        viewed = [column for view in problem.constraints for column in (view.first, view.second)]
        prior = (KERNELS[problem.prior.kernel], problem.w_scale, problem.sigma_scale, NOISE_SHAPE)
        settings = (k, size, problem.noise_count, *prior)
        inputs = (settings, blocks, roots, remainder, views or None, basis[viewed], roughness)
        return cls(Density.bind(density, k * size + problem.noise_count, *inputs), basis)
