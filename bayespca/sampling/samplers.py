"""Samplers for each model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bayespca._utils.arrays import Array, sum_of_squares
from bayespca._utils.parallel import in_blocks
from bayespca._utils.progress import progress
from bayespca.model.evidence import Evidence
from bayespca.model.models import BoltOn
from bayespca.model.priors import ARD_SHAPE
from bayespca.model.problem import Problem
from bayespca.panel.panel import Panel
from bayespca.sampling.bolt_on import ScoreLaw
from bayespca.sampling.custom_prior import CustomPriorTarget
from bayespca.sampling.gibbs import sample_rotations
from bayespca.sampling.latent import LatentTarget, is_diagonal_in_eigenbasis
from bayespca.sampling.nuts import sample_density
from bayespca.sampling.runs import (
    DIRECT,
    GIBBS,
    NUTS,
    NUTS_IN_EIGENBASIS,
    NUTS_ON_FREE_W,
    NUTS_WITH_ROTATION,
    Attempt,
    Dims,
    Draws,
    Run,
    statistics_without_nuts,
)

# The widest panels on which a Gibbs sweep is affordable: with von Mises angles, and under the general density.
_MAX_GIBBS_COLUMNS, _MAX_GENERAL_GIBBS_COLUMNS = 120, 20


class Sampler(Protocol):
    @property
    def attempts(self) -> tuple[Attempt, ...]: ...
    @property
    def dims(self) -> Dims: ...
    def sample(self, run: Run) -> tuple[Draws, Draws]:
        """The variables, not yet identified, and the statistics (chain, draw)."""


@dataclass(frozen=True)
class LatentSampler:
    """For a prior that has a compiled form."""

    problem: Problem

    @property
    def dims(self) -> Dims:
        return {"sigma": self.problem.noise.dims(self.problem.panel.columns)}

    @cached_property
    def attempts(self) -> tuple[Attempt, ...]:
        problem = self.problem
        if not problem.prior.is_rotation_invariant:
            return NUTS_ON_FREE_W
        is_plain = is_diagonal_in_eigenbasis(problem)
        if problem.size > (_MAX_GIBBS_COLUMNS if is_plain else _MAX_GENERAL_GIBBS_COLUMNS):
            return (NUTS_IN_EIGENBASIS, *NUTS[1:]) if is_plain else NUTS
        # NUTS's coordinates have no scale for a component that could point anywhere.
        if is_plain and problem.evidence.supported(problem.k) < problem.k:
            return GIBBS
        # Most misses come from chance or a tight view, which smaller steps mend far sooner than Gibbs sampling does.
        return (NUTS_IN_EIGENBASIS, NUTS[1], *GIBBS) if is_plain else (*NUTS[:2], *GIBBS[:2], NUTS[-1])

    @cached_property
    def _target(self) -> LatentTarget:
        return LatentTarget.of(self.problem)

    def _run(self, run: Run) -> tuple[Callable[[slice], tuple[Array, Array]], Draws]:
        """A function that gives some draws' W and sigma, and the statistics."""
        if run.attempt.sampler == "gibbs":
            W, sigma, statistics = sample_rotations(self.problem, self._target.natural, run)
            return lambda draws: (W[draws], sigma[draws]), statistics
        positions, statistics = sample_density(self._target.density, run)
        return lambda draws: self._target.parameters(positions[draws]), statistics

    def sample(self, run: Run) -> tuple[Draws, Draws]:
        problem, rng = self.problem, np.random.default_rng([run.seed, 1])
        parameters, statistics = self._run(run)
        count = run.draws * run.chains
        # One rotation of W stood for all. Drawing one makes these the draws of build_model's own W.
        rotations = None if problem.prior.prunes_components else random_rotations(count, problem.k, rng)

        def variables(draws: slice) -> Draws:
            W, sigma = parameters(draws)
            return {"W": W if rotations is None else W @ rotations[draws], "sigma": sigma}

        found = in_blocks(variables, count, problem.size * problem.k)
        if problem.prior.prunes_components:
            squares = problem.w_scale**2 + sum_of_squares(found["W"].mT) / 2
            found["ard_variance"] = squares / rng.gamma(ARD_SHAPE + problem.size / 2, size=squares.shape)
        return found, statistics


class CustomPriorSampler:
    """For a prior that PyMC has to compile."""

    def __init__(self, problem: Problem) -> None:
        from bayespca.model.custom_prior import CompiledPrior

        with progress("Compiling the prior"):
            self.problem, self.prior = problem, CompiledPrior(problem)
        self.target = CustomPriorTarget.of(problem, self.prior.function, self.prior.start, self.prior.has_free_W)
        self.dims = self.prior.dims | {"sigma": problem.noise.dims(problem.panel.columns)}
        self.attempts = (NUTS_WITH_ROTATION, *NUTS_ON_FREE_W) if self.target.in_chart else NUTS_ON_FREE_W

    def sample(self, run: Run) -> tuple[Draws, Draws]:
        target, adaptation = self.target, "diag"
        if run.attempt is not NUTS_WITH_ROTATION:
            target, adaptation = target.without_chart() if target.in_chart else target, "low_rank"
        positions, statistics = sample_density(target.density, run, adaptation)
        return self.prior.variables(target.values(positions)), statistics


class ScoreSampler:
    """For the bolt-on track."""

    attempts = DIRECT

    def __init__(self, model: BoltOn, panel: Panel, evidence: Evidence) -> None:
        self.dims: Dims = {}
        scores = panel.values @ evidence.axes[:, : model.k] * np.sqrt(len(panel.values) / panel.divisor)
        scale = model.prior.scale_for(evidence.eigenvalues)
        self.laws = [
            ScoreLaw(column, evidence.rows, model.is_student, scale, model.prior.df_mean) for column in scores.T
        ]

    def sample(self, run: Run) -> tuple[Draws, Draws]:
        rng = np.random.default_rng(run.seed)
        drawn = [law.draw(run.chains * run.draws, rng) for law in self.laws]
        found = {name: np.column_stack([draws[name] for draws in drawn]) for name in drawn[0]}
        statistics = statistics_without_nuts(found.pop("lp").sum(axis=1).reshape(run.chains, run.draws))
        return found, statistics


def random_rotations(count: int, k: int, rng: np.random.Generator) -> Array:
    """Uniformly distributed orthogonal matrices, by Gram-Schmidt on all of them at once."""
    columns = rng.standard_normal((k, k, count))
    for j, column in enumerate(columns):
        for earlier in [*columns[:j]] * 2:
            column -= earlier * (earlier * column).sum(axis=0)
        column /= np.sqrt((column**2).sum(axis=0))
    return np.ascontiguousarray(columns.T)
