"""Draws of a covariance, held as factors so that nothing N x N is formed unless it is asked for."""

from collections.abc import Iterator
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
    """For each draw, the covariance of x = loadings z + noise * (shape e), for uncorrelated z and e of variance 1.

    Attributes
    ----------
    loadings : (draw, N, columns)
        The first k columns are the components; any others belong to the residual.
    noise : (draw, 1), or (draw, N) if there are no `shapes`
    shapes : (shape, N, r), or None for the identity
        With gaps there is one for each completion of the panel, and otherwise one for all draws.
    which : (draw,)
        Each draw's shape, if there are several.
    """

    loadings: Array
    k: int
    noise: Array
    shapes: Array | None = None
    which: Array | None = None

    def __len__(self) -> int:
        return len(self.loadings)

    def __getitem__(self, draws: Array | slice) -> "Covariances":
        which = None if self.which is None else self.which[draws]
        return replace(self, loadings=self.loadings[draws], noise=self.noise[draws], which=which)

    @property
    def size(self) -> int:
        return self.loadings.shape[1]

    @property
    def residual_size(self) -> int:
        return self.size if self.shapes is None else self.shapes.shape[2]

    def of_each_draw(self, by_shape: Array) -> Array:
        """Something worked out for each shape, in a form that broadcasts against the draws."""
        return by_shape if self.which is None else by_shape[self.which]

    def by_shape(self, draws: Array | slice = slice(None)) -> Iterator[tuple[Array, Array | slice]]:
        """Each shape, with the positions among some draws of those that have it."""
        assert self.shapes is not None
        if self.which is None:
            yield self.shapes[0], slice(None)
            return
        order = np.argsort(which := self.which[draws], kind="stable")
        used, starts = np.unique(which[order], return_index=True)
        for number, positions in zip(used, np.split(order, starts[1:]), strict=True):
            yield self.shapes[number], positions

    def block(self, columns: slice, k: int) -> "Covariances":
        """Some columns' part of each matrix, of which `leading` gives k components."""
        noise = self.noise[:, columns] if self.noise.shape[1] > 1 else self.noise
        shapes = None
        if self.shapes is not None:
            # A root with no more columns than it needs.
            shapes = np.linalg.qr(self.shapes[:, columns].mT, mode="r").mT
        return Covariances(self.loadings[:, columns], k, noise, shapes, self.which)

    def thinned(self, maximum: int) -> "Covariances":
        return self[evenly_spaced(len(self), maximum)]

    def exposures(self, weights: Array | None) -> tuple[Array, Array]:
        """For positions (position, N), or each maturity alone: the loading on each component (draw, position, k) and
        the residual's variance (draw, position)."""
        exposures = self.loadings if weights is None else weights @ self.loadings
        residual = self._residual_variances(weights) + sum_of_squares(exposures[..., self.k :])
        return exposures[..., : self.k], residual

    def _residual_variances(self, weights: Array | None) -> Array:
        if self.shapes is not None:
            return self.noise**2 * self.of_each_draw(
                sum_of_squares(self.shapes if weights is None else weights @ self.shapes)
            )
        variances = np.broadcast_to(self.noise**2, (len(self), self.size))
        return variances if weights is None else variances @ weights.T**2

    @cached_property
    def _volatilities(self) -> Array:
        volatilities = np.sqrt(sum_of_squares(self.loadings) + self._residual_variances(None))
        volatilities.flags.writeable = False
        return volatilities

    def standard_deviations(self, weights: Array | None = None) -> Array:
        """The standard deviation (draw, position) of positions, or of each maturity."""
        if weights is None:
            return self._volatilities
        if len(weights) > _DENSE_UP_TO and np.count_nonzero(weights) * _DENSE_UP_TO < weights.size:
            # The many spreads and butterflies of a wide panel have a few legs each.
            sparse = csr_array(weights)
            variances = sum(map_on_threads(lambda column: (sparse @ column) ** 2, list(self.loadings.T)))
            return np.sqrt(np.transpose(variances) + self._residual_variances(weights))
        cells = max(len(weights), 1) * self.loadings.shape[2]
        signal = [sum_of_squares(weights @ self.loadings[block]) for block in blocks(len(self), cells)]
        return np.sqrt(np.concatenate(signal) + self._residual_variances(weights))

    def dense(self, columns: Array | list[int] | slice = slice(None)) -> Array:
        """The matrices (draw, N, N), or their part for some columns."""
        loadings = self.loadings[:, columns]
        matrices = loadings @ loadings.mT
        if self.shapes is None:
            diagonal = np.arange(loadings.shape[1])
            matrices[:, diagonal, diagonal] += np.broadcast_to(self.noise, (len(self), self.size))[:, columns] ** 2
            return matrices
        for shape, positions in self.by_shape():
            residual, draws = shape[columns] @ shape[columns].T, np.arange(len(self))[positions]
            for block in blocks(len(draws), residual.size):
                matrices[draws[block]] += self.noise[draws[block], :, None] ** 2 * residual
        return matrices

    def mean(self) -> Array:
        """The posterior mean of the matrix."""
        columns = self.loadings.mT.reshape(-1, self.size)
        if self.shapes is None:
            residual = (self.noise**2).sum(axis=0) * np.eye(self.size)
        else:
            residual = np.zeros((self.size, self.size))
            for shape, draws in self.by_shape():
                residual += (self.noise[draws] ** 2).sum() * shape @ shape.T
        return (columns.T @ columns + residual) / len(self)

    def times(self, vectors: Array) -> Array:
        """C v for each draw, with vectors (N, q) or (draw, N, q)."""
        result = self.loadings @ (self.loadings.mT @ vectors)
        if self.shapes is None:
            return result + self.noise[:, :, None] ** 2 * vectors
        for shape, draws in self.by_shape():
            rows = np.ascontiguousarray(vectors.T if vectors.ndim == 2 else vectors[draws].mT)
            residual = (rows.reshape(-1, self.size) @ shape @ shape.T).reshape(rows.shape).mT
            result[draws] += self.noise[draws, :, None] ** 2 * residual
        return result

    def leading(self) -> tuple[Array, Array]:
        """The k largest eigenvalues (draw, k) and their unit eigenvectors (draw, N, k), with arbitrary signs."""
        cells = self.size * min(self.size, _DENSE_UP_TO)
        parts = map_on_threads(lambda block: self[block]._leading(), blocks(len(self), cells))
        return np.concatenate([values for values, _ in parts]), np.concatenate([vectors for _, vectors in parts])

    def _leading(self) -> tuple[Array, Array]:
        k = self.k
        if self.size > _DENSE_UP_TO:
            is_diagonal = self.shapes is None and self.loadings.shape[2] == k
            if found := (is_diagonal and self._above_the_noise()) or self._by_subspace_iteration():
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

    def _by_subspace_iteration(self) -> tuple[Array, Array] | None:
        # From one draw's axes, with spare vectors to speed it up.
        images = self.times(principal_axes(self[:1].dense()[0])[1][:, : self.k + 5])
        for _ in range(_MAX_STEPS):
            values, vectors, images, is_converged = self._best_within(images)
            if is_converged:
                return values, vectors
        return None

    def _best_within(self, span: Array) -> tuple[Array, Array, Array, bool]:
        """Rayleigh and Ritz's eigenvalues and eigenvectors; C times the span; and whether they are close enough."""
        basis, last = np.linalg.qr(span)[0], slice(None, -self.k - 1, -1)
        images = self.times(basis)
        values, turn = np.linalg.eigh(basis.mT @ images)
        values, turn = values[:, last], np.ascontiguousarray(turn[:, :, last])
        vectors = basis @ turn
        errors = sum_of_squares((images @ turn - vectors * values[:, None]).mT)
        return values, vectors, images, bool((errors < (1e-5 * values) ** 2).all())

    def combine(self, draws: Array, z: Array, e: Array, on_residual: Array | float = 1.0) -> Array:
        """The changes (row, N) that z and e give under each of some draws. `e` is overwritten."""
        e *= self.noise[draws] * on_residual
        changes = e
        if self.shapes is not None:
            changes = np.empty((len(draws), self.size))
            for shape, positions in self.by_shape(draws):
                changes[positions] = e[positions] @ shape.T
        for block in blocks(len(draws), 20 * self.loadings[0].size):
            changes[block] += np.matvec(self.loadings[draws[block]], z[block])
        return changes

    @property
    def typical_noise(self) -> Array:
        return np.median(self.noise, axis=0) * np.ones(self.size)
