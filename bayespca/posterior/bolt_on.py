"""The posterior of the bolt-on track, whose components and residual are the classical ones."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.intervals import summarise
from bayespca.classical.axes import axes_of_rows
from bayespca.classical.pca import ClassicalPCA, classical_pca
from bayespca.covariance.factored import Covariances
from bayespca.model.models import BoltOn
from bayespca.model.tails import NormalTails, StudentScores
from bayespca.posterior import diagnostics
from bayespca.posterior.estimate import RESIDUALS
from bayespca.posterior.identification import on_fixed_axes
from bayespca.posterior.latent import Posterior
from bayespca.sampling.runs import Draws

_ROUNDING = 1e-26


class BoltOnPosterior(Posterior):
    """Only the law of each component's scores is uncertain."""

    settings: BoltOn

    has_noise: ClassVar[bool] = False
    residual_notes: ClassVar[dict[str, str]] = dict.fromkeys(
        RESIDUALS, "It carries the observed residual of the classical covariance, held fixed."
    )

    @cached_property
    def _fixed(self) -> ClassicalPCA:
        return classical_pca(self.rows, n_components=self.settings.k)

    @property
    def tails_law(self) -> NormalTails:
        return StudentScores(self.draws("df")) if self.settings.is_student else self.scaling.tails

    @cached_property
    def model_covariance(self) -> Covariances:
        loadings = self.draws("loadings")
        return Covariances(loadings, loadings.shape[2], np.ones((len(loadings), 1)), self._fixed.residual_root)

    @cached_property
    def convergence(self) -> diagnostics.Diagnosis:
        return diagnostics.diagnose_scores(self.groups["posterior"], self.groups["sample_stats"])

    def score_summaries(self, ci_prob: float) -> Array:
        # Dividing by a positive number keeps or reverses the order, so the interval's ends only need sorting.
        found = self._fixed.scores.values[..., None] * summarise(1 / self.draws("score_sd"), ci_prob)
        found[..., 2:].sort()
        return found

    def signal(self) -> Array:
        return self._fixed.scores.values @ self._fixed.components.values.T

    def row_log_densities(self, values: Array) -> Array:
        sds = self.draws("score_sd")[:, None]
        standardised = values @ self._fixed.components.values / sds
        of_scores = (self.tails_law.score_log_densities(standardised) - np.log(sds)).sum(axis=2)
        return of_scores + self._residual_log_densities(values)

    def _residual_log_densities(self, values: Array) -> Array:
        rows, k = self.rows.values, self.settings.k
        variances, axes = axes_of_rows(rows / np.sqrt(len(rows) - 1))
        if variances[-1] < _ROUNDING * variances[0]:
            raise ValueError(
                "The bolt-on track's fixed residual is singular at so many maturities, so the changes have no density "
                "under it. Fit fewer maturities."
            )
        squares = (values @ axes[:, k:]) ** 2
        return -(squares / variances[k:] + np.log(2 * np.pi * variances[k:])).sum(axis=1) / 2

    def prior_draws(self, rng: np.random.Generator) -> Draws:
        prior, k = self.settings.prior, self.settings.k
        drawn = prior.draw(prior.scale_for(self.evidence.eigenvalues), (len(self.model_covariance), k), rng)
        return on_fixed_axes(self._of_scores(drawn), self.evidence.axes[:, :k])

    def log_prior(self) -> Draws:
        prior = self.settings.prior
        draws = self._of_scores({str(name): self.draws(str(name)) for name in self.groups["posterior"].data_vars})
        terms = prior.log_densities(prior.scale_for(self.evidence.eigenvalues), draws)
        return {name: values.sum(axis=1) for name, values in terms.items()}

    def _of_scores(self, draws: Draws) -> Draws:
        return {name: draws[name] for name in (("score_sd", "df") if self.settings.is_student else ("score_sd",))}
