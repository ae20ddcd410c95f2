"""Draws of a covariance, held as factors so that nothing N x N is formed unless it is asked for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bayespca._utils.arrays import Array, blocks, evenly_spaced, sum_of_squares
from bayespca._utils.parallel import map_on_threads
from bayespca.classical.axes import principal_axes

_DENSE_UP_TO = 40
_MAX_STEPS = 20


@dataclass(frozen=True)
class Covariances:
    """For each draw, the covariance of x = loadings z + shape u + noise * (rest e), for standard Normal z, u and e.

    Attributes
    ----------
    loadings : (draw, N, columns)
        The first k columns are the components; any others belong to the residual.
    noise : (draw, 1), or (draw, N) if there is no `rest`
    rest : (N, q), or None for the identity
    shapes : (shape, N, r), optional
        The part of the residual whose shape is uncertain. `which` (draw,) has each draw's.
    """

    loadings: Array
    k: int
    noise: Array
    rest: Array | None = None
    shapes: Array | None = None
    which: Array | None = None

    def __len__(self) -> int:
        return len(self.loadings)

    def __getitem__(self, draws: Array | slice) -> "Covariances":
        found = replace(self, loadings=self.loadings[draws], noise=self.noise[draws])
        if self.shapes is None or self.which is None:
            return found
        shapes, which = _in_use(self.shapes, self.which[draws])
        return replace(found, shapes=shapes, which=which)

    @property
    def size(self) -> int:
        return self.loadings.shape[1]

    def block(self, columns: slice, k: int) -> "Covariances":
        """Some columns' part of each matrix, turned so that the first k loadings are close to its own components."""
        loadings, shapes, rest = self.loadings[:, columns], self.shapes, self.rest
        if shapes is not None:
            largest, shapes = np.split(_largest_first(shapes[:, columns]), [k], axis=2)
            loadings = np.concatenate([loadings, largest[self.which]], axis=2)
        loadings = _largest_first(loadings)
        loadings = np.pad(loadings, ((0, 0), (0, 0), (0, max(k - loadings.shape[2], 0))))
        noise = self.noise[:, columns] if self.noise.shape[1] > 1 else self.noise
        return Covariances(loadings, k, noise, None if rest is None else rest[columns], shapes, self.which)

    def thinned(self, maximum: int) -> "Covariances":
        return self if len(self) <= maximum else self[evenly_spaced(len(self), maximum)]

    def exposures(self, weights: Array | None) -> tuple[Array, Array]:
        """For positions (position, N), or each maturity alone: the loading on each component (draw, position, k) and
        the residual's variance (draw, position)."""
        exposures = self.loadings if weights is None else weights @ self.loadings
        residual = self._residual_variances(weights) + sum_of_squares(exposures[..., self.k :])
        return exposures[..., : self.k], residual

    def _residual_variances(self, weights: Array | csr_array | None) -> Array:
        if self.rest is not None:
            variances = self.noise**2 * sum_of_squares(self.rest if weights is None else weights @ self.rest)
        else:
            variances = np.broadcast_to(self.noise**2, (len(self), self.size))
            variances = variances if weights is None else variances @ weights.T**2
        return variances if self.shapes is None else variances + _variances(self.shapes, weights)[self.which]

    @cached_property
    def _volatilities(self) -> Array:
        volatilities = np.sqrt(sum_of_squares(self.loadings) + self._residual_variances(None))
        volatilities.flags.writeable = False
        return volatilities

    def standard_deviations(self, weights: Array | None = None) -> Array:
        """The standard deviation (draw, position) of positions, or of each maturity."""
        if weights is None:
            return self._volatilities
        # The many spreads and butterflies of a wide panel have a few legs each.
        is_sparse = len(weights) > _DENSE_UP_TO and np.count_nonzero(weights) * _DENSE_UP_TO < weights.size
        legs = csr_array(weights) if is_sparse else weights
        return np.sqrt(_variances(self.loadings, legs) + self._residual_variances(legs))

    def dense(self, columns: Array | list[int] | slice = slice(None)) -> Array:
        """The matrices (draw, N, N), or their part for some columns."""
        loadings = self.loadings[:, columns]
        matrices = loadings @ loadings.mT
        if self.rest is None:
            diagonal = np.arange(loadings.shape[1])
            matrices[:, diagonal, diagonal] += np.broadcast_to(self.noise, (len(self), self.size))[:, columns] ** 2
            return matrices
        rest = self.rest[columns] @ self.rest[columns].T
        for block in blocks(len(self), rest.size):
            part = self[block]
            matrices[block] += part.noise[:, :, None] ** 2 * rest
            if part.shapes is not None:
                matrices[block] += (part.shapes[:, columns] @ part.shapes[:, columns].mT)[part.which]
        return matrices

    def mean(self) -> Array:
        """The mean of the matrices."""
        noise = np.sqrt((self.noise**2).mean(axis=0))
        roots = [
            np.hstack(list(self.loadings)) / np.sqrt(len(self)),
            noise * (np.eye(self.size) if self.rest is None else self.rest),
        ]
        if self.shapes is not None and self.which is not None:
            shares = np.bincount(self.which, minlength=len(self.shapes)) / len(self)
            roots.append(np.hstack(list(self.shapes * np.sqrt(shares)[:, None, None])))
        return sum((root @ root.T for root in roots), np.zeros((self.size, self.size)))

    def times(self, vectors: Array) -> Array:
        """C v for each draw, with vectors (N, q) or (draw, N, q)."""
        result = self.loadings @ (self.loadings.mT @ vectors)
        if self.rest is None:
            return result + self.noise[:, :, None] ** 2 * vectors
        rows = np.ascontiguousarray(vectors.mT)
        result += (
            self.noise[:, :, None] ** 2 * (rows.reshape(-1, self.size) @ self.rest @ self.rest.T).reshape(rows.shape).mT
        )
        if self.shapes is None or self.which is None:
            return result
        if vectors.ndim == 2:
            return result + (self.shapes @ (self.shapes.mT @ vectors))[self.which]
        return result + _each_times(_each_times(rows, self.shapes, self.which), self.shapes.mT, self.which).mT

    def leading(self) -> tuple[Array, Array]:
        """The k largest eigenvalues (draw, k) and their unit eigenvectors (draw, N, k), with arbitrary signs."""
        values, vectors = np.empty((len(self), self.k)), np.empty((len(self), self.size, self.k))
        # Draws that share a shape are worked on together.
        order = np.arange(len(self)) if self.which is None else np.argsort(self.which)

        start = self._starting_axes() if self.size > _DENSE_UP_TO else None

        def fill(block: slice) -> None:
            values[order[block]], vectors[order[block]] = self[order[block]]._leading(start)

        map_on_threads(fill, blocks(len(self), self.size * min(self.size, _DENSE_UP_TO)))
        return values, vectors

    def _starting_axes(self) -> Array:
        """One draw's leading axes. Keeping all above a tenth of the k-th makes each iteration gain a digit."""
        variances, axes = principal_axes(self[:1].dense()[0])
        return axes[:, : max(self.k + 5, (variances > variances[self.k - 1] / 10).sum())]

    def _leading(self, start: Array | None) -> tuple[Array, Array]:
        k = self.k
        if start is not None:
            is_diagonal = self.rest is None and self.loadings.shape[2] == k
            if found := (is_diagonal and self._above_the_noise()) or self._by_subspace_iteration(start):
                return found
        values, vectors = np.empty((len(self), k)), np.empty((len(self), self.size, k))
        for block in blocks(len(self), self.size**2):
            spectrum, axes = np.linalg.eigh(self[block].dense())
            values[block], vectors[block] = spectrum[:, : -k - 1 : -1], axes[:, :, : -k - 1 : -1]
        return values, vectors

    def _above_the_noise(self) -> tuple[Array, Array] | None:
        """An eigenvector of W W' + D is (l - D)^-1 W W' times itself. At most k eigenvalues l exceed all of D."""
        guess, noise = self.loadings, self.noise[:, :, None] ** 2
        for _ in range(_MAX_STEPS):
            values, vectors, _, is_converged = self._best_within(guess)
            if (values[:, -1] <= self.noise.max(axis=1) ** 2).any():
                return None
            if is_converged:
                return values, vectors
            guess = self.loadings @ (self.loadings.mT @ vectors) / (values[:, None] - noise)
        return None

    def _by_subspace_iteration(self, start: Array) -> tuple[Array, Array] | None:
        images = self.times(start)
        for _ in range(_MAX_STEPS):
            values, vectors, images, is_converged = self._best_within(images)
            if is_converged:
                return values, vectors
        return None

    def _best_within(self, span: Array) -> tuple[Array, Array, Array, bool]:
        """Return the best eigenvalues and eigenvectors within a span, `C @ basis`, and whether they have converged."""
        basis, last = np.linalg.qr(span)[0], slice(None, -self.k - 1, -1)
        images = self.times(basis)
        values, turn = np.linalg.eigh(basis.mT @ images)
        values, turn = values[:, last], np.ascontiguousarray(turn[:, :, last])
        vectors = basis @ turn
        errors = sum_of_squares((images @ turn - vectors * values[:, None]).mT)
        return values, vectors, images, bool((errors < (1e-5 * values) ** 2).all())

    def simulate(
        self, draws: Array, rng: np.random.Generator, scores: Array | None = None, on_residual: Array | float = 1.0
    ) -> Array:
        """One change (row, N) from each of some draws, with any given scores (row, k) and factors on the residual."""
        z = on_residual * rng.standard_normal((len(draws), self.loadings.shape[2] - self.k))
        z = z if scores is None else np.hstack([scores, z])
        changes = rng.standard_normal((len(draws), self.size if self.rest is None else self.rest.shape[1]))
        changes *= self.noise[draws] * on_residual
        if self.rest is not None:
            changes = changes @ self.rest.T
        if self.shapes is not None and self.which is not None:
            u = on_residual * rng.standard_normal((len(draws), self.shapes.shape[2]))
            changes += _each_times(u[:, None], self.shapes.mT, self.which[draws])[:, 0]
        for block in blocks(len(draws), 20 * self.loadings[0].size) if z.size else ():
            changes[block] += np.matvec(self.loadings[draws[block]], z[block])
        return changes

    @property
    def typical_noise(self) -> Array:
        return np.median(self.noise, axis=0) * np.ones(self.size)


def _largest_first(roots: Array) -> Array:
    """The same matrices' roots, with orthogonal columns in descending order and no more of them than rows."""
    return roots @ np.linalg.eigh(roots.mT @ roots)[1][..., ::-1][..., : roots.shape[1]]


def _variances(roots: Array, weights: Array | csr_array | None) -> Array:
    """The variance (root, position) of each position under each root."""
    if weights is None:
        return sum_of_squares(roots)
    if isinstance(weights, csr_array):

        def of_block(block: slice) -> Array:
            by_maturity = roots[block].swapaxes(0, 1)
            products = weights @ by_maturity.reshape(len(by_maturity), -1)
            return sum_of_squares(products.reshape(len(products), *by_maturity.shape[1:])).T

        return np.concatenate(map_on_threads(of_block, blocks(len(roots), max(4 * roots[0].size, 1))))
    cells = max(len(weights) * roots.shape[2], 1)
    return np.concatenate([sum_of_squares(weights @ roots[block]) for block in blocks(len(roots), cells)])


def _in_use(matrices: Array, which: Array) -> tuple[Array, Array]:
    used, positions = np.unique(which, return_inverse=True)
    return (matrices[used], positions) if 2 * len(used) < len(matrices) else (matrices, which)


def _each_times(rows: Array, matrices: Array, which: Array) -> Array:
    """rows[i] @ matrices[which[i]] for every i, with one product for each matrix."""
    matrices, which = _in_use(matrices, which)
    order = np.argsort(which, kind="stable")
    places = np.empty(len(which), int)
    places[order] = np.arange(len(which)) - np.searchsorted(which[order], which[order])
    grouped = np.zeros((len(matrices), places.max() + 1, *rows.shape[1:]))
    grouped[which, places] = rows
    products = grouped.reshape(len(matrices), grouped.shape[1] * rows.shape[1], rows.shape[2]) @ matrices
    return products.reshape(*grouped.shape[:3], matrices.shape[2])[which, places]
