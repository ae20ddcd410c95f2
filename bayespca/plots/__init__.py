"""Pictures of results. Each function returns a matplotlib Figure."""

from bayespca.plots.choices import prior_predictive, sensitivity, sparsity, tracks, views
from bayespca.plots.curves import component_correlations
from bayespca.plots.fans import paths, projection
from bayespca.plots.posterior import butterflies, covariance, eigenvalues, identification, loadings, scores, volatility
from bayespca.plots.risk import calibration, exceedances, loss_curve, stresses, waterfall

__all__ = [
    "butterflies",
    "calibration",
    "component_correlations",
    "covariance",
    "eigenvalues",
    "exceedances",
    "identification",
    "loadings",
    "loss_curve",
    "paths",
    "prior_predictive",
    "projection",
    "scores",
    "sensitivity",
    "sparsity",
    "stresses",
    "tracks",
    "views",
    "volatility",
    "waterfall",
]
