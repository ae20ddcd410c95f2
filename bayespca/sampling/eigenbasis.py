"""The density for a complete panel, flat noise and the Neutral or Normal prior, in O(N k^2) operations.

In the eigenbasis of S, with W = U [I; B] L and eigenvalues D1 (the first k) and D2 (the rest), write

    E = B'B,   F = B' D2 B,   J = (L L')^-1,   K = (I + E + s^2 J)^-1.

Then log L = -(m/2) [(N - k) log s^2 + log|L L'| - log|K| + f / s^2], where

    f = tr D2 + tr(K ((E + s^2 J) D1 - F))

is the variance that W leaves, in a form that does not cancel when it is tiny.
"""

import math

import numba
import numpy as np

from bayespca.sampling.compiled import Pointer, finish, matrix
from bayespca.sampling.terms import (
    cross,
    flat_noise_prior,
    invert,
    multiply,
    pack_chart,
    size_prior,
    unpack_chart,
)


def density(count: int, position: Pointer, gradient: Pointer, out: Pointer, table: Pointer) -> int:
    """Inputs: (k, rows, prior, w_scale, sigma_scale); the eigenvalues; the coordinates' centre and scale."""
    settings, eigenvalues, frame = matrix(table, 0), matrix(table, 1), matrix(table, 2)
    k, rows, size, dim = int(settings[0, 0]), settings[0, 1], eigenvalues.shape[1], frame.shape[1]
    rest = size - k
    small, wide = np.empty((13, k, k)), np.empty((3, k, rest))
    L, P, F, J, K, Z = small[0], small[1], small[2], small[3], small[4], small[5]
    PL, gram, slope_gram, slope_L, first, second, third = (
        small[6], small[7], small[8], small[9], small[10], small[11], small[12],
    )  # fmt: skip
    B, DB, slope_B = wide[0], wide[1], wide[2]

    # The gradient's memory holds the chart's coordinates until they have been read.
    theta = numba.carray(gradient, (1, dim))
    for i in range(dim):
        theta[0, i] = frame[0, i] + frame[1, i] * position[i]
    value = unpack_chart(theta, size, B, L)
    log_sigma = theta[0, dim - 1]
    variance = math.exp(2.0 * log_sigma)

    left = 0.0
    for i in range(rest):
        left += eigenvalues[0, k + i]
    for j in range(k):
        for i in range(rest):
            DB[j, i] = eigenvalues[0, k + i] * B[j, i]
    cross(B, B, P)
    cross(DB, B, F)
    cross(L, L, first)
    log_det = invert(first, 0.0, J)
    for i in range(k):
        for j in range(k):
            first[i, j] = P[i, j] + variance * J[i, j]
    log_det += invert(first, 1.0, K)
    for i in range(k):
        for j in range(k):
            left += K[i, j] * (first[i, j] * eigenvalues[0, i] - F[i, j])
        P[i, i] += 1.0
        F[i, i] += eigenvalues[0, i]
    value -= 0.5 * rows * (2.0 * rest * log_sigma + log_det + left / variance)

    # Z = -m (K + K (D1 + F) K / s^2) is twice the derivative of log L in K^-1.
    multiply(K, F, first)
    multiply(first, K, Z)
    slope_sigma = rows * (left / variance - rest)
    for i in range(k):
        for j in range(k):
            Z[i, j] = -rows * (K[i, j] + Z[i, j] / variance)
            slope_sigma += variance * Z[i, j] * J[i, j]
    multiply(J, Z, first)
    for i in range(k):
        for j in range(k):
            first[i, j] *= -variance
        first[i, i] -= rows
    multiply(J, L, second)
    multiply(first, second, slope_L)

    multiply(P, L, PL)
    for i in range(k):
        for j in range(k):
            first[i, j] = L[j, i]
    multiply(first, PL, gram)
    value += size_prior(gram, int(settings[0, 2]), settings[0, 3], size, slope_gram, second)
    multiply(PL, slope_gram, first)
    multiply(L, slope_gram, second)
    cross(second, L, third)
    for i in range(k):
        for at in range(rest):
            slope_B[i, at] = 0.0
        for j in range(k):
            slope_L[i, j] += 2.0 * first[i, j]
            along_B, along_DB = Z[i, j] + 2.0 * third[i, j], rows * K[i, j] / variance
            for at in range(rest):
                slope_B[i, at] += along_B * B[j, at] + along_DB * DB[j, at]

    prior, slope_prior = flat_noise_prior(log_sigma, settings[0, 4])
    pack_chart(slope_B, slope_L, L, size, theta)
    theta[0, dim - 1] = slope_sigma + slope_prior
    for i in range(dim):
        theta[0, i] *= frame[1, i]
    return finish(value + prior, gradient, dim, out)
