"""The posterior behind a forecast of a ragged curve: sampled on the longest history, and extended tier by tier."""

import sys
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_choice
from bayespca.classical.axes import aligned
from bayespca.covariance.construction import risk_covariance
from bayespca.covariance.factored import Covariances
from bayespca.covariance.tiers import Rows
from bayespca.model.models import Latent, Tiered
from bayespca.model.scaling import Scaling
from bayespca.model.volatility import Constant
from bayespca.panel.panel import Panel
from bayespca.posterior import diagnostics
from bayespca.posterior.estimate import RESIDUALS
from bayespca.posterior.latent import DATA_ALONE, Posterior, model_covariance_of


def first_tier(model: Tiered, scaling: Scaling) -> tuple[Latent, Panel] | None:
    """The model and the complete rows to sample. None if the panel has no gaps, or its first tier is one column."""
    if not scaling.rows.has_gaps:
        return None
    tier = Rows(scaling.sources).tiers()[0]
    rows = scaling.rows.filled(np.flatnonzero(tier.rows[: len(scaling.rows.values)]), tier.columns)
    if len(tier.columns) < 2:
        return None
    k = min(model.sized(rows).k, len(tier.columns) - 1)
    # The rows are rescaled already, and views on figures are for risk to apply.
    options: dict[str, Any] = {"n_components": k, "volatility": Constant(), "views": scaling.histories}
    return Latent(**vars(model) | options), rows


class TieredPosterior(Posterior):
    """A posterior whose groups are the first tier's. Its only covariance is that for risk, which has every column."""

    has_noise: ClassVar[bool] = False
    residual_notes: ClassVar[dict[str, str]] = dict.fromkeys(RESIDUALS, Posterior.residual_notes["observed"])

    def __init__(self, first: Posterior, panel: Panel, settings: Tiered, scaling: Scaling) -> None:
        self._first, self.groups, self.evidence = first, first.groups, first.evidence
        self.panel, self.settings, self.scaling = panel, replace(settings, n_components=first.settings.k), scaling

    @property
    def sampled(self) -> Posterior:
        return self._first

    def describe(self) -> list[str]:
        sampled = f"It is sampled at the {len(self._first.panel.columns)} maturities with the longest history."
        return [*super().describe(), f"{sampled} The others follow by their spreads to those."]

    def covariances(self, residual: str = "model") -> Covariances:
        check_choice("residual", residual, RESIDUALS)
        return self._for_risk

    @cached_property
    def model_covariance(self) -> Covariances:
        return self._unconditioned("posterior", "observed")

    def _unconditioned(self, group: str, residual: str) -> Covariances:
        group = DATA_ALONE if group == DATA_ALONE and self.scaling.histories else "posterior"
        kept = slice(1 if group == DATA_ALONE else None)
        model, fitted = model_covariance_of(self.groups[group]), self._first.scaling.sources[kept]
        return self.once(
            group, lambda: risk_covariance(model, self.scaling.sources[kept], self.rng("residual"), fitted)
        )

    def leading(self, covariances: Covariances, maximum: int = sys.maxsize) -> tuple[Array, Array]:
        covariances = covariances.thinned(maximum)
        eigenvalues, components = covariances.leading()
        return eigenvalues, aligned(components, covariances.loadings[..., : covariances.k].mean(axis=0))

    @cached_property
    def convergence(self) -> diagnostics.Diagnosis:
        return self._first.convergence
