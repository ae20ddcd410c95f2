"""A posterior, fully stated, with every scale of its prior a number. Both forms of the density start here."""

from dataclasses import dataclass

import numpy as np

from bayespca._utils.arrays import Array
from bayespca.classical.moments import check_components
from bayespca.model.evidence import Evidence
from bayespca.model.models import Latent
from bayespca.model.noise import NOISES, Noise
from bayespca.model.priors import Context, Prior, Sizes
from bayespca.model.scaling import Scaling
from bayespca.model.views import Constraint, check_reconcilable, check_units
from bayespca.panel.panel import Panel


@dataclass(frozen=True)
class Problem:
    """A latent model, its panel and the evidence in it."""

    model: Latent
    scaling: Scaling
    evidence: Evidence
    constraints: list[Constraint]
    w_scale: float
    sigma_scale: float

    @classmethod
    def of(cls, panel: Panel, model: Latent) -> "Problem":
        model = model.sized(panel)
        prior, size = model.prior, len(panel.columns)
        if model.views:
            panel.columns.require_maturities("A view")
        prior.check(panel.columns)
        k = check_components(model.k, size, spare=1)
        scaling = model.scale(panel)
        panel = scaling.rows
        check_units(scaling.constraints, panel)
        check_reconcilable(scaling.figures, scaling.constraints)
        # Default scales come from the panel alone, so that a view changes nothing but what it states.
        alone = Evidence.of(panel, k)
        evidence = Evidence.of(panel, k, scaling.histories) if scaling.histories else alone
        typical, noise = float(np.sqrt(alone.eigenvalues.mean())), float(np.sqrt(alone.noise_variance(k)))
        # The prior pushes up components that are well below its scale, and several curves have many small ones.
        component = float(np.sqrt(alone.eigenvalues[k - 1])) if panel.columns.is_joint else typical
        w_scale = prior.w_scale or prior.default_w_scale(Sizes(typical, component, noise, size * alone.rows))
        sigma_scale = prior.sigma_scale or NOISES[model.noise].default_scale(typical, noise)
        return cls(model, scaling, evidence, scaling.constraints, w_scale, sigma_scale)

    @property
    def panel(self) -> Panel:
        """The rows that the likelihood takes."""
        return self.scaling.rows

    @property
    def k(self) -> int:
        return self.model.k

    @property
    def size(self) -> int:
        return len(self.panel.columns)

    @property
    def prior(self) -> Prior:
        return self.model.prior

    @property
    def noise(self) -> Noise:
        return NOISES[self.model.noise]

    @property
    def noise_count(self) -> int:
        return self.noise.count(self.panel.columns)

    @property
    def view_noise(self) -> float:
        """Whether views see the noise. Flat noise misstates correlations, so the observed residual replaces it."""
        return float(self.noise_count > 1)

    def view_residual(self, view: Constraint) -> Array:
        """The residual covariance at the view's two columns."""
        return (1 - self.view_noise) * self.evidence.residual(self.k, [view.first, view.second])

    @property
    def context(self) -> Context:
        evidence, k = self.evidence, self.k
        lengths = np.sqrt(np.maximum(evidence.eigenvalues, evidence.noise_variance(k)))
        axes = evidence.axes * lengths
        return Context(self.panel.columns, k, self.w_scale, axes[:, :k], axes / np.sqrt(evidence.rows))
