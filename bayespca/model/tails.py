"""The law of a change beyond its covariance: Normal, or a Normal whose scale is itself random.

Every law keeps the variance as it is. To add one, subclass `NormalTails` and return it from a fit's `tails_law`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit, gammaincinv, ndtr, ndtri, stdtrit

from bayespca._utils.arrays import Array

_RAREST = 1e-7
_FACTOR_NODES = 130


def student_scales(df: Array, rng: np.random.Generator) -> Array:
    """Random factors that turn standard Normals into Student-t variables of unit variance."""
    return np.sqrt((df - 2) / rng.chisquare(df))


def _student_scale(df: Array | float) -> Array:
    """The scale that gives a Student-t unit variance."""
    return np.sqrt(1 - 2 / df)


def student_quantile(df: Array | float, level: Array | float) -> Array:
    return stdtrit(df, level) * _student_scale(df)


@dataclass(frozen=True)
class NormalTails:
    """Each draw's changes are Normal."""

    # Whether one factor scales the whole change, so that every position has the same law but for its size.
    is_common: ClassVar[bool] = True
    has_exponential_mean: ClassVar[bool] = True

    def select(self, draws: Array | slice) -> "NormalTails":
        return self

    def scales(self, draws: Array, rng: np.random.Generator) -> tuple[Array | float, Array | float]:
        """Random factors for one change from each of some draws: on the scores (row, k), and on the residual."""
        return 1.0, 1.0

    def common_factor(self) -> tuple[Array, Array]:
        """The values of a common factor, and their probabilities."""
        return np.ones(1), np.ones(1)

    def quantile(self, level: Array | float) -> Array:
        """The quantile of a residual of unit variance; and of any position, if the factor is common."""
        return ndtri(level)

    def score_quantiles(self, level: float) -> Array:
        """The quantile of scores of unit variance, in a form that broadcasts to (draw, k)."""
        return self.quantile(level)

    def from_normal(self, draw: int, scores: Array, residual: Array) -> tuple[Array, Array]:
        """Scores (row, k) and a residual with this law, at the same percentiles as standard Normal ones."""
        return scores, residual

    def score_log_densities(self, scores: Array) -> Array:
        """The log densities of scores (draw, row, k) of unit variance."""
        return -(scores**2 + np.log(2 * np.pi)) / 2


@dataclass(frozen=True)
class StudentScores(NormalTails):
    """Each component's score is an independent Student-t, with degrees of freedom `df` (draw, k)."""

    df: Array

    is_common: ClassVar[bool] = False
    has_exponential_mean: ClassVar[bool] = False

    def select(self, draws: Array | slice) -> "StudentScores":
        return StudentScores(self.df[draws])

    def scales(self, draws: Array, rng: np.random.Generator) -> tuple[Array, float]:
        return student_scales(self.df[draws], rng), 1.0

    def score_quantiles(self, level: float) -> Array:
        return student_quantile(self.df, level)

    def from_normal(self, draw: int, scores: Array, residual: Array) -> tuple[Array, Array]:
        return student_quantile(self.df[draw], ndtr(scores)), residual

    def score_log_densities(self, scores: Array) -> Array:
        from scipy import stats

        return stats.t.logpdf(scores, self.df[:, None], scale=_student_scale(self.df[:, None]))


@dataclass(frozen=True)
class StudentCurve(NormalTails):
    """A multivariate Student-t: one surprise in volatility scales the whole change.

    The surprise stops at its one-in-ten-million point. Without a stop, the exponential of a change would have no mean.
    """

    df: float

    def _factors(self, probabilities: Array) -> Array:
        return np.sqrt((self.df - 2) / (2 * gammaincinv(self.df / 2, probabilities)))

    def scales(self, draws: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        factors = np.minimum(student_scales(np.full((len(draws), 1), self.df), rng), self._factors(np.array(_RAREST)))
        return factors, factors

    def common_factor(self) -> tuple[Array, Array]:
        grid = expit(np.linspace(np.log(_RAREST), 10, 2 * _FACTOR_NODES + 1))
        return self._factors(grid[1::2]), np.diff([0, *grid[2:-1:2], 1])

    def quantile(self, level: Array | float) -> Array:
        return student_quantile(self.df, level)

    def from_normal(self, draw: int, scores: Array, residual: Array) -> tuple[Array, Array]:
        normal, student = self._percentiles
        return np.interp(scores, normal, student), np.interp(residual, normal, student)

    @cached_property
    def _percentiles(self) -> tuple[Array, Array]:
        normal = np.linspace(-6, 6, 1_201)
        return normal, student_quantile(self.df, ndtr(normal))
