"""Compiled pieces that the latent densities share: k x k algebra, the triangular chart, and the priors."""

import math

import numpy as np

from bayespca._utils.arrays import Array
from bayespca.sampling.compiled import helper, routine

NEUTRAL, NORMAL, SMOOTH, RELEVANCE, CUSTOM = range(5)
KERNELS = {"neutral": NEUTRAL, "normal": NORMAL, "smooth": SMOOTH, "ard": RELEVANCE, None: CUSTOM}


@routine
def multiply(left: Array, right: Array, out: Array) -> None:
    for i in range(left.shape[0]):
        for j in range(right.shape[1]):
            total = 0.0
            for inner in range(right.shape[0]):
                total += left[i, inner] * right[inner, j]
            out[i, j] = total


@helper
def cross(left: Array, right: Array, out: Array) -> None:
    """out = left right'."""
    # In this order a large `right` is read from memory once.
    for j in range(right.shape[0]):
        for i in range(left.shape[0]):
            total = 0.0
            for inner in range(right.shape[1]):
                total += left[i, inner] * right[j, inner]
            out[i, j] = total


@routine
def add_product(factor: float, left: Array, right: Array, out: Array) -> None:
    """out += factor left right, for a wide `right`."""
    for inner in range(right.shape[0]):
        for i in range(left.shape[0]):
            weight = factor * left[i, inner]
            for j in range(right.shape[1]):
                out[i, j] += weight * right[inner, j]


@helper
def add_low_rank(rows: Array, inward: Array, outward: Array, out: Array) -> None:
    """out = rows + (rows inward') outward."""
    weights = np.empty((1, rows.shape[0], inward.shape[0]))[0]
    cross(rows, inward, weights)
    for j in range(rows.shape[0]):
        for i in range(rows.shape[1]):
            out[j, i] = rows[j, i]
    add_product(1.0, weights, outward, out)


@routine
def clear(out: Array) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = 0.0


@routine
def invert(matrix: Array, shift: float, out: Array) -> float:
    """out = (matrix + shift I)^-1 for a positive definite sum, by Gauss-Jordan. Returns the sum's log determinant."""
    k = matrix.shape[0]
    for i in range(k):
        for j in range(k):
            out[i, j] = matrix[i, j]
        out[i, i] += shift
    log_det = 0.0
    for pivot in range(k):
        log_det += math.log(out[pivot, pivot])
        reciprocal = 1.0 / out[pivot, pivot]
        out[pivot, pivot] = 1.0
        for j in range(k):
            out[pivot, j] *= reciprocal
        for i in range(k):
            if i != pivot:
                factor = out[i, pivot]
                out[i, pivot] = 0.0
                for j in range(k):
                    out[i, j] -= factor * out[pivot, j]
    return log_det


@routine
def size_prior(gram: Array, kind: int, scale: float, size: int, slope: Array, spare: Array) -> float:
    """The Normal or Neutral log prior of W from gram = W'W. Writes its derivative in gram to `slope`."""
    k = gram.shape[0]
    value = 0.0
    if kind == NORMAL:
        for i in range(k):
            for j in range(k):
                slope[i, j] = -0.5 / (scale * scale) if i == j else 0.0
            value += slope[i, i] * gram[i, i]
        return value
    value = 0.5 * (k - size) * invert(gram, 0.0, slope) - k * invert(gram, scale * scale, spare)
    for i in range(k):
        for j in range(k):
            slope[i, j] = 0.5 * (k - size) * slope[i, j] - k * spare[i, j]
    return value


@routine
def flat_noise_prior(log_sigma: float, scale: float) -> tuple[float, float]:
    """The HalfNormal log prior of log sigma, and its derivative."""
    squared = math.exp(2.0 * log_sigma) / (scale * scale)
    return log_sigma - 0.5 * squared, 1.0 - squared


@routine
def unpack_chart(theta: Array, size: int, B: Array, L: Array) -> float:
    """Fill B (held as k x (N - k)) and the lower triangular L of W = U [I; B] L. Returns the log Jacobian."""
    k, rest = B.shape
    for j in range(k):
        for i in range(rest):
            B[j, i] = theta[0, j * rest + i]
    at, log_jacobian = k * rest, 0.0
    for i in range(k):
        for j in range(k):
            L[i, j] = theta[0, at + j] if j < i else 0.0
        L[i, i] = math.exp(theta[0, at + i])
        log_jacobian += (size - i) * theta[0, at + i]
        at += i + 1
    return log_jacobian


@routine
def pack_chart(slope_B: Array, slope_L: Array, L: Array, size: int, slope: Array) -> None:
    """The gradient in the order that `unpack_chart` reads, the Jacobian's included."""
    k, rest = slope_B.shape
    for j in range(k):
        for i in range(rest):
            slope[0, j * rest + i] = slope_B[j, i]
    at = k * rest
    for i in range(k):
        for j in range(i):
            slope[0, at + j] = slope_L[i, j]
        slope[0, at + i] = slope_L[i, i] * L[i, i] + (size - i)
        at += i + 1
