"""The latent model's posterior, as arrays. `Fit` labels it."""

import sys
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.arrays import Array, evenly_spaced
from bayespca._utils.checks import CI_PROB, check_choice
from bayespca._utils.findings import Finding
from bayespca.classical.axes import aligned
from bayespca.classical.pca import ClassicalPCA, classical_pca
from bayespca.covariance.densities import normal_log_densities
from bayespca.covariance.factored import Covariances
from bayespca.covariance.held_views import figures_of, holding_views, viewed_pairs
from bayespca.covariance.residual import with_observed_residual
from bayespca.forecast import judgement
from bayespca.model.evidence import Evidence, noise_edge
from bayespca.model.models import Bayesian, Latent
from bayespca.model.prior_draws import log_prior, prior_draws
from bayespca.model.priors import Own
from bayespca.model.problem import Problem
from bayespca.model.scaling import Scaling
from bayespca.model.views import History, conflicts
from bayespca.panel.completion import is_well_observed
from bayespca.panel.panel import Panel
from bayespca.posterior import diagnostics, rows
from bayespca.posterior.estimate import RESIDUALS, Estimate
from bayespca.posterior.groups import Draws, identified_first
from bayespca.posterior.identification import identified

_WITHOUT_VIEWS = {"model": ("figures", "own_entries"), "observed": ("observed_figures", "observed_entries")}


class Posterior(Estimate):
    """Draws of W and sigma, in ArviZ's groups."""

    settings: Bayesian

    has_noise: ClassVar[bool] = True
    residual_notes: ClassVar[dict[str, str]] = {
        "observed": "It carries the observed residual, so that butterflies and hedged books keep the risk that the "
        "data show. That is an adjusted posterior, not the model's own.",
        "model": "It carries the model's own independent noise, which can overstate a butterfly tenfold.",
    }

    def __init__(
        self,
        groups: dict[str, xr.Dataset],
        panel: Panel,
        settings: Bayesian,
        scaling: Scaling | None = None,
        evidence: Evidence | None = None,
    ) -> None:
        # Not yet a DataTree, whose circular references would keep every discarded fit of a backtest in memory.
        self.panel, self.settings = panel, settings
        if scaling is not None:
            self.scaling = scaling
        if evidence is not None:
            self.evidence = evidence
        self.groups = {"observed_data": self.rows.data.to_dataset()} | groups
        self.groups["posterior"] = identified_first(groups["posterior"])

    def draws(self, name: str) -> Array:
        check_choice("name", name, self.groups["posterior"].data_vars)
        values = self.groups["posterior"].variables[name].values
        return values.reshape(-1, *values.shape[2:])

    def describe(self) -> list[str]:
        method = self.groups["sample_stats"].attrs.get("method", "NUTS")
        return [str(self.settings), f"Sampler: {method}."]

    def rng(self, purpose: str) -> np.random.Generator:
        """Random numbers that depend on the seed and the purpose alone, so that a saved fit repeats them."""
        return np.random.default_rng([self.settings.random_seed, *purpose.encode()])

    @cached_property
    def classical(self) -> ClassicalPCA:
        return classical_pca(self.panel, n_components=self.settings.k)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence.of(self.rows, self.settings.k, self.scaling.histories)

    @cached_property
    def own(self) -> Covariances:
        loadings = self.draws("loadings")
        return Covariances(loadings, loadings.shape[2], self.draws("sigma").reshape(len(loadings), -1))

    @cached_property
    def adjusted(self) -> Covariances:
        adjusted = with_observed_residual(self.own, self.rows, self.scaling.histories, self.rng("residual"))
        alone = self.groups.get("without_views", xr.Dataset())
        if "own_entries" not in alone:
            return adjusted
        own, observed = alone["own_entries"].values, alone["observed_entries"].values
        return holding_views(adjusted, self.own, own, observed, self.scaling.constraints, self.rows)

    def as_baseline_for(self, scaling: Scaling) -> xr.Dataset:
        """What a fit with these views needs to know of this one, which has none."""
        variables = {}
        pairs = viewed_pairs(scaling.constraints, self.rows)
        for residual, (figures, entries) in _WITHOUT_VIEWS.items():
            variables[figures] = ("sample", "figure"), judgement.measure(scaling.views, self.forecast(residual))
            if pairs:
                variables[entries] = ("sample", "entry"), figures_of(self.covariances(residual), pairs)
        return xr.Dataset(variables)

    def covariances(self, residual: str = "model") -> Covariances:
        check_choice("residual", residual, RESIDUALS)
        return self.adjusted if residual == "observed" and self.has_noise else self.own

    def loadings(self, residual: str = "model") -> Array:
        """The identified loadings; with the observed residual, each component times its standard deviation."""
        if self.covariances(residual) is self.own:
            return self.draws("loadings")
        eigenvalues, components = self.leading(residual)
        return components * np.sqrt(eigenvalues)[:, None]

    def leading(self, residual: str = "model", maximum: int = sys.maxsize) -> tuple[Array, Array]:
        if self.covariances(residual) is self.own:
            kept = evenly_spaced(len(self.own), maximum)
            return self.draws("eigenvalues")[kept], self.draws("components")[kept]
        eigenvalues, components = self.covariances(residual).thinned(maximum).leading()
        return eigenvalues, aligned(components, self.draws("components").mean(axis=0))

    @cached_property
    def convergence(self) -> diagnostics.Diagnosis:
        return diagnostics.diagnose_latent(
            self.groups["posterior"], self.groups["sample_stats"], self.rows, self.evidence
        )

    @cached_property
    def diagnosis(self) -> diagnostics.Diagnosis:
        if is_well_observed(~np.isnan(self.rows.values)).all():
            return self.convergence
        return diagnostics.with_extrapolation(self.convergence, self.adjusted, self.own, self.rows)

    @property
    def failures(self) -> tuple[Finding, ...]:
        return self.diagnosis.problems

    @property
    def contradictions(self) -> list[Finding]:
        return (
            [
                *conflicts(self.scaling.views, self.rows, self.scaling.tails),
                *judgement.contradictions(self.view_table()),
            ]
            if self.settings.views
            else []
        )

    def view_table(self, residual: str = "observed", ci_prob: float = CI_PROB) -> pd.DataFrame:
        views, alone = self.scaling.views, self.groups["without_views"]
        posterior = judgement.measure(views, self.forecast(residual))
        # Fits saved in format 1 have the model's own figures alone.
        data = alone.get(_WITHOUT_VIEWS[residual][0], alone["figures"]).values
        return judgement.view_table(views, self.rows, data, posterior, ci_prob)

    def components_in_use(self) -> pd.Series:
        if not self.has_noise:
            raise ValueError("Only a whole latent fit counts its components. Use bp.fit with prior=bp.priors.ARD().")
        scaled = self.own.loadings / self.own.noise[:, :, None]
        edge = noise_edge(self.own.size, self.evidence.rows)
        counts = (np.linalg.eigvalsh(scaled.mT @ scaled) + 1 > edge).sum(axis=1)
        chances = np.bincount(counts, minlength=self.own.k + 1) / len(counts)
        return pd.Series(chances, name="probability").rename_axis("components")

    @cached_property
    def _problem(self) -> Problem:
        assert isinstance(self.settings, Latent)
        if isinstance(prior := self.settings.prior, Own) and prior.function is None:
            raise ValueError(
                f"The prior ({prior.name}) is not saved with a fit, nor imported with draws. Use "
                "pm.sample_prior_predictive and pm.stats.compute_log_prior on your own model."
            )
        return Problem.of(self.panel, self.settings)

    def prior_draws(self, rng: np.random.Generator) -> Draws:
        """As many as the posterior has, with the same variables, and before any views."""
        drawn = prior_draws(self._problem, len(self.own), rng)
        return drawn | identified(drawn["W"], drawn["sigma"], self.evidence.axes[:, : self.settings.k])

    def log_prior(self) -> Draws:
        """Each term of the prior at each draw, the views included."""
        terms, draws = log_prior(self._problem, self.groups["posterior"]), self.own
        for number, view in enumerate(self.scaling.views, 1):
            if isinstance(view, History):
                densities = normal_log_densities(draws, view.rows_beside(self.rows))
                terms[f"view_{number}"] = view.rows(self.rows) * densities.mean(axis=1)
            else:
                constraint = view.constraint(self.rows, self.scaling.tails)
                terms[f"view_{number}"] = constraint.log_density(draws.dense([constraint.first, constraint.second]))
        return terms

    def _scoring(self) -> Covariances:
        return self.own.thinned(rows.MAX_DRAWS)

    def score_summaries(self, ci_prob: float) -> Array:
        return self.remember(
            ("scores", ci_prob),
            lambda: rows.score_summaries(self._scoring(), self.rows.values, ci_prob, self.rng("scores")),
        )

    def signal(self) -> Array:
        return rows.expected_signal(self._scoring(), self.rows.values)

    def row_log_densities(self, values: Array) -> Array:
        return normal_log_densities(self.own, values)
