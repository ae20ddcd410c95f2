"""Mixtures of centred Normals: the forecast law of any linear position."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from bayespca._utils.arrays import Array, blocks

_MAX_TERMS = 200


def _merged(sds: Array, probabilities: Array, terms: int) -> tuple[Array, Array]:
    # A perfectly hedged position has no spread, and would divide by zero.
    sds = np.maximum(sds, 1e-150, order="C")
    if len(sds) <= terms:
        return sds, probabilities
    logs = np.log(sds)
    logs -= logs.min(axis=0)
    bins = (logs * (terms / (logs.max(axis=0) + 1e-9))).astype(int) * sds.shape[1] + np.arange(sds.shape[1])
    mass, variance = (
        np.bincount(bins.ravel(), weights.ravel(), terms * sds.shape[1]).reshape(terms, -1)
        for weights in (probabilities, probabilities * sds**2)
    )
    return np.where(mass > 0, np.sqrt(variance / np.maximum(mass, 1e-300)), sds.max(axis=0)), mass


@dataclass(frozen=True)
class NormalMixture:
    """For each position, Normals with standard deviations `sds` (term, position) and these `probabilities`."""

    sds: Array
    probabilities: Array

    @classmethod
    def of(cls, sds: Array, probabilities: Array | None = None, terms: int = _MAX_TERMS) -> "NormalMixture":
        """Make a mixture, by default of equally likely terms. Nearly equal ones merge, keeping their variance."""
        shares = np.broadcast_to(1 / len(sds) if probabilities is None else probabilities, sds.shape)
        parts = [_merged(sds[:, block], shares[:, block], terms) for block in blocks(sds.shape[1], 8 * len(sds))]
        return cls(np.hstack([part for part, _ in parts]), np.hstack([part for _, part in parts]))

    @property
    def _log_range(self) -> float:
        return float(np.log(self.sds.max(axis=0) / self.sds.min(axis=0)).max()) + 1e-9

    def times(self, other: "NormalMixture") -> "NormalMixture":
        """Multiply each standard deviation by an independent one of `other`, which may have one column."""
        # The product is merged again, so any finer detail than it will keep is wasted work.
        share = self._log_range / (self._log_range + other._log_range)
        merged = NormalMixture.of(self.sds, self.probabilities, math.ceil(share * _MAX_TERMS))
        sds, probabilities = merged.sds[:, None] * other.sds, merged.probabilities[:, None] * other.probabilities
        return NormalMixture.of(sds.reshape(-1, sds.shape[2]), probabilities.reshape(-1, sds.shape[2]))

    def cdf(self, values: Array) -> Array:
        return (self.probabilities * ndtr(values / self.sds)).sum(axis=0)

    def logpdf(self, values: Array) -> Array:
        with np.errstate(over="ignore", divide="ignore"):
            terms = np.log(self.probabilities / self.sds / np.sqrt(2 * np.pi)) - (values / self.sds) ** 2 / 2
        # SciPy's logsumexp would load ArviZ's lazy import of JAX, which two threads cannot safely do at once.
        return np.logaddexp.reduce(terms)

    def quantile(self, level: float) -> Array:
        return self.quantiles(np.array([level]))[0]

    def quantiles(self, levels: Array) -> Array:
        """The quantiles (level, position)."""
        upper, smallest = np.maximum(levels, 1 - levels)[:, None, None], self.sds.min(axis=0)
        # The distribution function is concave above zero, so Newton's steps rise to the answer from below.
        quantiles = ndtri(upper) * smallest
        for _ in range(200):
            standard = quantiles / self.sds
            density = (self.probabilities * np.exp(-(standard**2) / 2) / self.sds).sum(axis=1, keepdims=True)
            step = (
                (upper - (self.probabilities * ndtr(standard)).sum(axis=1, keepdims=True))
                * np.sqrt(2 * np.pi)
                / density
            )
            quantiles = quantiles + step
            if (np.abs(step) <= 1e-6 * (quantiles + smallest)).all():
                break
        return np.sign(levels - 0.5)[:, None] * quantiles[:, 0]
