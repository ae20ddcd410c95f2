"""The noise that is added to W W', and its prior."""

from dataclasses import dataclass

import numpy as np

from bayespca._utils.arrays import Array
from bayespca.panel.columns import Columns

NOISE_SHAPE = 2.0


@dataclass(frozen=True)
class Isotropic:
    """One sigma, which is HalfNormal(scale)."""

    def dims(self, columns: Columns) -> tuple[str, ...]:
        return ()

    def count(self, columns: Columns) -> int:
        return 1

    def default_scale(self, typical: float, noise: float) -> float:
        return typical

    def define(self, columns: Columns, scale: float) -> None:
        import pymc as pm

        pm.HalfNormal("sigma", scale)

    def draw(self, columns: Columns, scale: float, count: int, rng: np.random.Generator) -> Array:
        return scale * np.abs(rng.standard_normal((count, 1)))

    def log_density(self, sigma: Array, scale: float) -> Array:
        return -((sigma[:, 0] / scale) ** 2) / 2


@dataclass(frozen=True)
class Diagonal:
    """A sigma for each column. Each variance is InverseGamma(2, scale^2), which keeps it off zero."""

    def dims(self, columns: Columns) -> tuple[str, ...]:
        return (columns.dim,)

    def count(self, columns: Columns) -> int:
        return len(columns)

    def default_scale(self, typical: float, noise: float) -> float:
        return noise

    def define(self, columns: Columns, scale: float) -> None:
        import pymc as pm

        variance = pm.InverseGamma.dist(NOISE_SHAPE, scale**2)
        pm.CustomDist(
            "sigma",
            dist=lambda size: pm.math.sqrt(pm.InverseGamma.dist(NOISE_SHAPE, scale**2, size=size)),
            logp=lambda sigma: pm.logp(variance, sigma**2) + pm.math.log(2 * sigma),
            dims=columns.dim,
            default_transform=pm.distributions.transforms.log,
            support_point=lambda *_: pm.math.constant(np.full(len(columns), scale)),
        )

    def draw(self, columns: Columns, scale: float, count: int, rng: np.random.Generator) -> Array:
        return scale / np.sqrt(rng.gamma(NOISE_SHAPE, size=(count, len(columns))))

    def log_density(self, sigma: Array, scale: float) -> Array:
        return -((2 * NOISE_SHAPE + 1) * np.log(sigma) + (scale / sigma) ** 2).sum(axis=1)


type Noise = Isotropic | Diagonal

NOISES: dict[str, Noise] = {"isotropic": Isotropic(), "diagonal": Diagonal()}
