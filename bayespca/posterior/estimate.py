"""What risk figures and studies need of a fitted model, whichever it is."""

import sys
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_choice
from bayespca._utils.findings import Finding
from bayespca.classical.axes import principal_axes
from bayespca.classical.moments import Moments
from bayespca.classical.pca import ClassicalPCA
from bayespca.covariance.factored import Covariances
from bayespca.forecast.forecast import Forecast
from bayespca.model.models import Classical, Model
from bayespca.model.scaling import Scaling
from bayespca.model.tails import NormalTails
from bayespca.panel.panel import Panel
from bayespca.reading.frames import When

RESIDUALS = ("observed", "model")


class Estimate:
    """A model fitted to a panel."""

    panel: Panel
    settings: Model

    # What each choice of residual means for this model.
    residual_notes: ClassVar[dict[str, str]]
    # Whether the model has independent noise, which the observed residual replaces.
    has_noise: ClassVar[bool] = False

    def covariances(self, residual: str = "model") -> Covariances:
        """Every draw's covariance in factored form."""
        raise NotImplementedError

    def leading(self, covariances: Covariances, maximum: int = sys.maxsize) -> tuple[Array, Array]:
        """Eigenvalues (draw, k) and signed components (draw, N, k) of at most `maximum` evenly spaced draws."""
        raise NotImplementedError

    @property
    def tails_law(self) -> NormalTails:
        return self.scaling.tails

    @property
    def failures(self) -> tuple[Finding, ...]:
        """Why the figures cannot be trusted; empty if they can."""
        return ()

    @property
    def contradictions(self) -> list[Finding]:
        """The views that the data contradict."""
        return []

    @cached_property
    def _remembered(self) -> dict[Hashable, Any]:
        return {}

    def once[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Compute a result at its first use, and keep it."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]

    def remember[Table: (Array, pd.DataFrame)](self, key: Hashable, compute: Callable[[], Table]) -> Table:
        """A table that the caller may change."""
        return self.once(key, compute).copy()

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.panel)

    @cached_property
    def classical_axes(self) -> tuple[Array, Array]:
        """The eigenvalues and axes of A; NaN where two maturities never meet, so that A has holes."""
        A = self.moments.covariance
        if np.isnan(A).any():
            return np.full(len(A), np.nan), np.full(A.shape, np.nan)
        return principal_axes(A, self.panel.columns.curve_numbers)

    @cached_property
    def scaling(self) -> Scaling:
        return self.settings.scale(self.panel)

    @property
    def rows(self) -> Panel:
        """The changes that were fitted: the panel's own, or those rescaled to the latest state."""
        return self.scaling.rows

    def forecast(self, residual: str = "observed", state: When = "latest") -> Forecast:
        check_choice("residual", residual, RESIDUALS)
        return self.forecast_from(self.covariances(residual), state)

    def forecast_from(self, covariances: Covariances, state: When = "latest") -> Forecast:
        states = self.scaling.states(state)
        return Forecast(self.rows, covariances, self.tails_law, states, seed=self.settings.random_seed)


class ClassicalEstimate(Estimate):
    """Classical PCA as a posterior of one draw."""

    residual_notes: ClassVar[dict[str, str]] = {
        "observed": "It is the whole classical covariance, observed residual included, taken as known.",
        "model": "It is the classical components alone, under which a hedged book has no risk.",
    }

    def __init__(self, pca: ClassicalPCA, settings: Classical) -> None:
        assert pca.panel is not None
        if pca.panel.has_gaps:
            raise ValueError(
                "With gaps the classical entries rest on different rows and need not form a covariance. "
                "Choose complete maturities, or use bp.fit."
            )
        self.pca, self.panel, self.settings = pca, pca.panel, settings

    def leading(self, covariances: Covariances | None = None, maximum: int = sys.maxsize) -> tuple[Array, Array]:
        k = self.pca.n_components
        return np.maximum(self.pca.spectrum[None, :k], 0), self.pca.axes[None, :, :k]

    def covariances(self, residual: str = "model") -> Covariances:
        eigenvalues, components = self.leading()
        size = np.full((1, 1), 1.0 if residual == "observed" else 0.0)
        return Covariances(components * np.sqrt(eigenvalues), self.pca.n_components, size, self.pca.residual_root)
