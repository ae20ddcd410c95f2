"""The latent model's posterior, as arrays. `Fit` labels it."""

import sys
from dataclasses import replace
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
from bayespca.covariance.construction import risk_covariance
from bayespca.covariance.densities import normal_log_densities
from bayespca.covariance.factored import Covariances
from bayespca.forecast import view_effects
from bayespca.forecast.forecast import Forecast, HeldViews
from bayespca.model.evidence import Evidence, noise_edge
from bayespca.model.models import Bayesian, Latent
from bayespca.model.prior_draws import log_prior, prior_draws
from bayespca.model.priors import CustomPrior
from bayespca.model.problem import Problem
from bayespca.model.scaling import Scaling
from bayespca.model.views import Conditions, conflicts, latest_yields
from bayespca.panel.panel import Panel
from bayespca.posterior import diagnostics
from bayespca.posterior.estimate import RESIDUALS, Estimate
from bayespca.posterior.groups import identified_first
from bayespca.posterior.identification import identified
from bayespca.posterior.scores import MAX_DRAWS, expected_signal, score_summaries
from bayespca.reading.frames import When
from bayespca.sampling.runs import Draws

# The groups of a fit with views: draws made with none of them, and with its other histories alone.
DATA_ALONE, BEFORE_VIEWS = "data_alone", "before_views"


def model_covariance_of(draws: xr.Dataset) -> Covariances:
    loadings = draws.variables["loadings"].values
    loadings = loadings.reshape(-1, *loadings.shape[2:])
    return Covariances(loadings, loadings.shape[2], draws.variables["sigma"].values.reshape(len(loadings), -1))


class Posterior(Estimate):
    """Draws of W and sigma, in ArviZ's groups."""

    settings: Bayesian

    has_noise: ClassVar[bool] = True
    residual_notes: ClassVar[dict[str, str]] = {
        "observed": "It carries the observed residual, so that butterflies and hedged books keep the risk that the "
        "data show. That is not the model's own posterior.",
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

    @property
    def sampled(self) -> "Posterior":
        """The posterior that the groups are of."""
        return self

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
    def model_covariance(self) -> Covariances:
        return model_covariance_of(self.groups["posterior"])

    def covariances(self, residual: str = "model") -> Covariances:
        check_choice("residual", residual, RESIDUALS)
        return self._for_risk if residual == "observed" and self.has_noise else self.model_covariance

    @cached_property
    def _for_risk(self) -> Covariances:
        return self.forecast().covariances if self.scaling.figures else self._unconditioned("posterior", "observed")

    def forecast(self, residual: str = "observed", state: When = "latest") -> Forecast:
        if not self.scaling.figures:
            return super().forecast(residual, state)
        check_choice("residual", residual, RESIDUALS)
        views = self._held_views(residual)
        return replace(self.forecast_from(self.model_covariance, state), views=views).on(latest_yields(self.rows))

    def _unconditioned(self, group: str, residual: str) -> Covariances:
        """The covariance of one group of draws, which no view on a figure has yet moved."""

        def build() -> Covariances:
            model = model_covariance_of(self.groups[group])
            sources = self.scaling.sources[: 1 if group == DATA_ALONE else None]
            return risk_covariance(model, sources, self.rng("residual")) if residual == "observed" else model

        return self.once((group, residual), build)

    def _held_views(self, residual: str) -> HeldViews:
        group = BEFORE_VIEWS if self.scaling.histories else DATA_ALONE
        # Where the prior is not known, the default one stood in for it. Only the fit's own draws then carry it.
        moved = "posterior" if group in self.groups and self.groups[group].attrs.get("stands_in") else group
        draws, before = (self._unconditioned(name, residual) for name in (moved, group))
        return self.once(("views", residual), lambda: HeldViews(self.scaling.figures, draws, before))

    def loadings(self, residual: str = "model") -> Array:
        """The identified loadings; with the observed residual, each component times its standard deviation."""
        if (covariances := self.covariances(residual)) is self.model_covariance and self.sampled is self:
            return self.draws("loadings")
        eigenvalues, components = self.leading(covariances)
        return components * np.sqrt(eigenvalues)[:, None]

    def leading(self, covariances: Covariances, maximum: int = sys.maxsize) -> tuple[Array, Array]:
        if covariances is self.model_covariance:
            kept = evenly_spaced(len(covariances), maximum) if maximum < len(covariances) else slice(None)
            return self.draws("eigenvalues")[kept], self.draws("components")[kept]
        eigenvalues, components = covariances.thinned(maximum).leading()
        return eigenvalues, aligned(components, self.draws("components").mean(axis=0))

    @cached_property
    def convergence(self) -> diagnostics.Diagnosis:
        return diagnostics.diagnose_latent(
            self.groups["posterior"], self.groups["sample_stats"], self.rows, self.evidence
        )

    @cached_property
    def diagnosis(self) -> diagnostics.Diagnosis:
        notes = diagnostics.extrapolation(self.model_covariance, self.rows) if self.has_noise else []
        return replace(self.convergence, notes=(*self.convergence.notes, *notes))

    @property
    def failures(self) -> tuple[Finding, ...]:
        return self.diagnosis.problems

    @property
    def contradictions(self) -> list[Finding]:
        if not self.settings.views:
            return []
        return [
            *conflicts(self.scaling.figures, self.scaling.constraints),
            *view_effects.contradictions(self.view_table()),
        ]

    def view_table(self, residual: str = "observed", ci_prob: float = CI_PROB) -> pd.DataFrame:
        """What the views did to `covariances(residual)`, at the latest curve and state."""
        views, conditions = self.scaling.views, Conditions.latest(self.rows, self.scaling.tails)
        if stored := self.groups.get("without_views"):
            # Formats 1 and 2 kept the figures that the data alone gave.
            alone = stored.get("observed_figures" if residual == "observed" else "figures", stored["figures"]).values
        else:
            alone = view_effects.measure(views, self._unconditioned(DATA_ALONE, residual), conditions)
        posterior = view_effects.measure(views, self.covariances(residual), conditions)
        return view_effects.view_table(views, conditions, alone, posterior, ci_prob)

    def forecast_view_table(self, forecast: Forecast, residual: str, base: Array) -> pd.DataFrame:
        """What the views did to one of this posterior's forecasts, on any base curve."""
        views, conditions = self.scaling.views, forecast.conditions(base)
        draws = self._unconditioned(DATA_ALONE, residual), forecast.on(base).covariances
        alone, posterior = (view_effects.measure(views, part, conditions) for part in draws)
        return view_effects.view_table(views, conditions, alone, posterior, CI_PROB)

    def components_in_use(self) -> pd.Series:
        if not self.has_noise:
            raise ValueError("Only a whole latent fit counts its components. Use bp.fit with prior=bp.priors.ARD().")
        scaled = self.model_covariance.loadings / self.model_covariance.noise[:, :, None]
        edge = noise_edge(self.model_covariance.size, self.evidence.rows)
        counts = (np.linalg.eigvalsh(scaled.mT @ scaled) + 1 > edge).sum(axis=1)
        chances = np.bincount(counts, minlength=self.model_covariance.k + 1) / len(counts)
        return pd.Series(chances, name="probability").rename_axis("components")

    @cached_property
    def _problem(self) -> Problem:
        assert isinstance(self.settings, Latent)
        if isinstance(prior := self.settings.prior, CustomPrior) and prior.function is None:
            raise ValueError(
                f"The prior ({prior.name}) is not saved with a fit, nor imported with draws. Use "
                "pm.sample_prior_predictive and pm.stats.compute_log_prior on your own model."
            )
        return Problem.of(self.panel, self.settings)

    def prior_draws(self, rng: np.random.Generator) -> Draws:
        """Draw from the prior before any views, as often as the posterior has draws and with its variables."""
        drawn = prior_draws(self._problem, len(self.model_covariance), rng)
        return identified(drawn, self.evidence.axes[:, : self.settings.k])

    def log_prior(self) -> Draws:
        """Each term of the prior at each draw, the views included."""
        terms, draws = log_prior(self._problem, self.groups["posterior"]), self.model_covariance
        for number, view in enumerate(self.scaling.constraints, 1):
            pair = replace(draws, noise=self._problem.view_noise * draws.noise).dense([view.first, view.second])
            terms[f"view_{number}"] = view.log_density(pair + self._problem.view_residual(view))
        for number, history in enumerate(self.scaling.histories, 1):
            densities = normal_log_densities(draws, history.rows_beside(self.rows))
            terms[f"history_{number}"] = history.rows(self.rows) * densities.mean(axis=1)
        return terms

    def scoring(self) -> Covariances:
        """The draws that single rows are read under."""
        draws = self.model_covariance.thinned(MAX_DRAWS)
        if self.has_noise:
            return draws
        # The components, with all that they leave as noise.
        eigenvalues, components = self.leading(self.model_covariance, MAX_DRAWS)
        left = (draws.standard_deviations() ** 2).sum(axis=1) - eigenvalues.sum(axis=1)
        noise = np.maximum(left / max(draws.size - draws.k, 1), 1e-9 * eigenvalues[:, -1])
        return Covariances(components * np.sqrt(eigenvalues)[:, None], draws.k, np.sqrt(noise)[:, None])

    def score_summaries(self, ci_prob: float) -> Array:
        return self.remember(
            ("scores", ci_prob),
            lambda: score_summaries(self.scoring(), self.rows.values, ci_prob, self.rng("scores")),
        )

    def signal(self) -> Array:
        return expected_signal(self.scoring(), self.rows.values)

    def row_log_densities(self, values: Array) -> Array:
        return normal_log_densities(self.model_covariance, values)
