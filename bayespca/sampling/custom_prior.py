"""The density under a prior that PyMC has compiled, joined to the cached likelihood.

Such a prior may care how W is rotated, so all of W is sampled. Where W is one of its free variables, it is sampled as
W = U [I; B] M, with U the eigenvectors of S and M any k x k matrix. Rotation then moves M alone, and B is close to
independent Normal, where W itself would lie on a thin, curved ring.
"""

from dataclasses import dataclass, replace
from typing import Any

import numba
import numpy as np

from bayespca._utils.arrays import Array
from bayespca.model.problem import Problem
from bayespca.sampling.compiled import Density, Pointer, as_matrix, evaluate, finish, matrix
from bayespca.sampling.latent import large_sample_scales, reflection_onto
from bayespca.sampling.natural import NaturalDensity
from bayespca.sampling.terms import add_low_rank, add_product, clear, cross, invert
from bayespca.sampling.whitening import find_mode


def density(count: int, position: Pointer, gradient: Pointer, out: Pointer, table: Pointer) -> int:
    """Inputs: (k, N, noise count, whether W is in the chart); the prior; the likelihood; the coordinates' centre and
    scale; the two factors of the reflection that stands for U.

    The prior is called as a density is. It takes the values and then the slopes, and gives the gradient and the point.
    """
    settings, frame = matrix(table, 0), matrix(table, 3)
    k, size, in_chart, dim = int(settings[0, 0]), int(settings[0, 1]), settings[0, 3] > 0, frame.shape[1]
    width, rest = k * size + int(settings[0, 2]), size - k
    lines, wide, small = np.empty((3, 1, dim + width)), np.empty((4, k, size)), np.empty((4, k, k))
    given, found, result = lines[0], lines[1], lines[2]
    chart, V, slope_V, slope_chart = wide[0], wide[1], wide[2], wide[3]
    M, gram, inverse, slope_M = small[0], small[1], small[2], small[3]
    clear(given)
    for i in range(dim):
        given[0, i] = frame[0, i] + frame[1, i] * position[i]

    value = 0.0
    if in_chart:
        # Each row of the values holds a column of M and then one of B. `chart` is [I; B] transposed.
        for j in range(k):
            for i in range(size):
                chart[j, i] = given[0, j * size + i] if i >= k else 1.0 * (i == j)
            for i in range(k):
                M[j, i] = given[0, j * size + i]
        cross(M, M, gram)
        value = 0.5 * rest * invert(gram, 0.0, inverse)
        clear(V)
        add_product(1.0, M, chart, V)
        add_low_rank(V, matrix(table, 4), matrix(table, 5), as_matrix(given, k, size))

    point, slopes = found[:, dim:], given[:, dim:]
    evaluate(matrix(table, 1), given, found, result)
    value += evaluate(matrix(table, 2), point, slopes, result)
    value += evaluate(matrix(table, 1), given, found, result)

    if in_chart:
        add_low_rank(as_matrix(found, k, size), matrix(table, 5), matrix(table, 4), slope_V)
        cross(slope_V, chart, slope_M)
        add_product(1.0 * rest, inverse, M, slope_M)
        for j in range(k):
            for i in range(k):
                gram[j, i] = M[i, j]
        clear(slope_chart)
        add_product(1.0, gram, slope_V, slope_chart)
        for j in range(k):
            for i in range(size):
                found[0, j * size + i] = slope_chart[j, i] if i >= k else slope_M[j, i]
    for i in range(dim):
        gradient[i] = frame[1, i] * found[0, i]
    return finish(value, gradient, dim, out)


def as_density(function: Any, count: int, free_rows: int, k: int, size: int, noises: int) -> Density:
    """`CompiledPrior.function` of `count` values, behind the signature of a density."""
    free, others, cells = free_rows * size, count - free_rows * size, k * size

    def prior(_: int, position: Pointer, gradient: Pointer, out: Pointer, table: Pointer) -> int:
        given = numba.carray(position, count + cells + noises)
        value, W, log_sigma, slope_W, slopes = function(
            as_matrix(given, free_rows, size),
            given[free:count],
            as_matrix(given[count:], k, size),
            given[count + cells :],
        )
        for j in range(k):
            for i in range(size):
                gradient[count + j * size + i] = W[j, i]
                if j < free_rows:
                    gradient[j * size + i] = slope_W[j, i]
        for i in range(others):
            gradient[free + i] = slopes[i]
        for i in range(noises):
            gradient[count + cells + i] = log_sigma[i]
        out[0] = value.item()
        return 0

    return Density.uncached(prior, count)


@dataclass(frozen=True)
class CustomPriorTarget:
    problem: Problem
    prior: Density
    likelihood: Density
    reflection: tuple[Array, Array]
    in_chart: bool
    centre: Array
    scale: Array

    @classmethod
    def of(cls, problem: Problem, function: Any, start: Array, has_free_W: bool) -> "CustomPriorTarget":
        k, size, count = problem.k, problem.size, len(start)
        prior = as_density(function, count, k if has_free_W else 0, k, size, problem.noise_count)
        reflection = reflection_onto(problem.evidence.axes[:, :k])
        target = cls(problem, prior, NaturalDensity.of(problem).density, reflection, False, start, np.ones(count))
        return target._in_chart() if has_free_W else target

    def _in_chart(self) -> "CustomPriorTarget":
        problem, k = self.problem, self.problem.k
        signal, tilt = large_sample_scales(problem, k)
        scale = np.tile(tilt[:, None], problem.size)
        scale[:, :k] = np.sqrt(signal / problem.evidence.rows)
        rng, found = np.random.default_rng(0), []
        # A prior that is not blind to rotation may have a mode for each way of signing the columns.
        for signs in [np.ones(k), *(1 - 2 * np.eye(k)), *rng.choice([-1.0, 1.0], (k, k))]:
            centre = np.append(
                np.eye(k, problem.size) * (signs * np.sqrt(signal))[:, None], self.centre[k * problem.size :]
            )
            target = replace(
                self, in_chart=True, centre=centre, scale=np.append(scale, np.full(len(centre) - scale.size, 0.1))
            )
            mode = find_mode(density := target.density, np.zeros(len(centre)), iterations=100)
            found.append((density(mode)[0], replace(target, centre=centre + target.scale * mode)))
        return max(found, key=lambda item: item[0])[1]

    @property
    def density(self) -> Density:
        settings = (self.problem.k, self.problem.size, self.problem.noise_count, self.in_chart)
        inputs = (settings, self.prior, self.likelihood, (self.centre, self.scale), *self.reflection)
        return Density.bind(density, len(self.centre), *inputs)

    def without_chart(self) -> "CustomPriorTarget":
        return replace(
            self,
            in_chart=False,
            centre=self.values(np.zeros((1, len(self.centre))))[0],
            scale=np.full(len(self.centre), 0.1),
        )

    def values(self, positions: Array) -> Array:
        """The prior's own, (draw, value)."""
        values, k, size = self.centre + self.scale * positions, self.problem.k, self.problem.size
        if self.in_chart:
            M, B = np.split(values[:, : k * size].reshape(-1, k, size), [k], axis=2)
            V, (inward, outward) = np.concatenate([M, M @ B], axis=2), self.reflection
            values[:, : k * size] = (V + V @ inward.T @ outward).reshape(len(values), -1)
        return values
