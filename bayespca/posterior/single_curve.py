"""One curve of a joint posterior, with its own level, slope and curvature."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from bayespca.classical.axes import aligned, mean_axes
from bayespca.covariance.factored import Covariances
from bayespca.model.models import PER_CURVE
from bayespca.model.tails import NormalTails
from bayespca.panel.columns import Curve
from bayespca.posterior import diagnostics
from bayespca.posterior.estimate import RESIDUALS
from bayespca.posterior.groups import posterior_group
from bayespca.posterior.latent import Posterior


class CurvePosterior(Posterior):
    """The curve's block of each draw's covariance. It has the observed residual, in which its curvature partly lies."""

    has_noise: ClassVar[bool] = False
    residual_notes: ClassVar[dict[str, str]] = dict.fromkeys(
        RESIDUALS, "It is one curve of a joint fit, and carries that fit's observed residual."
    )

    def __init__(self, joint: Posterior, curve: Curve) -> None:
        self.joint, self.panel, k = joint, joint.panel.of_curve(curve), min(PER_CURVE, len(curve.maturities))
        self._block = joint.covariances("observed").block(curve.span, k)
        eigenvalues, components = self._block.leading()
        reference = mean_axes(components * np.sqrt(eigenvalues)[:, None])
        if not np.isnan(classical := self.classical_axes[1][:, :k]).any():
            reference = aligned(reference, classical)
        components = aligned(components, reference)
        loadings = components * np.sqrt(eigenvalues)[:, None]
        draws = {"loadings": loadings, "components": components, "eigenvalues": eigenvalues}
        groups = {name: joint.groups[name] for name in ("/", "sample_stats")}
        groups["posterior"] = posterior_group(draws, joint.settings.chains, {}, self.panel.columns)
        scaling = joint.scaling.of_curve(self.panel, joint.panel.curves.index(curve))
        super().__init__(groups, self.panel, replace(joint.settings, n_components=k, views=()), scaling)

    def describe(self) -> list[str]:
        name = self.panel.curves[0].name
        return [
            f"The curve {name!r} of a joint fit, with its own {self.settings.k} components.",
            *self.joint.describe(),
        ]

    @property
    def tails_law(self) -> NormalTails:
        if not self.joint.tails_law.is_common:
            raise ValueError(
                "Student-t scores belong to the joint components. Use the joint fit, not one of its curves."
            )
        return self.joint.tails_law

    @cached_property
    def model_covariance(self) -> Covariances:
        """The curve's block, signed like the curve's own components, as contributions need."""
        turned, k = self._block.loadings.copy(), self.settings.k
        turned[..., :k] = aligned(turned[..., :k], self.draws("loadings").mean(axis=0))
        return replace(self._block, loadings=turned)

    @cached_property
    def convergence(self) -> diagnostics.Diagnosis:
        diagnosis = diagnostics.diagnose_components(self.groups["posterior"], self.groups["sample_stats"], self.panel)
        return replace(diagnosis, problems=self.joint.failures or diagnosis.problems)
