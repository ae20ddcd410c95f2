"""The groups that ArviZ needs beyond the posterior: predictions, the log-likelihood and the prior."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayespca._utils.arrays import Array, check_memory, evenly_spaced, sum_of_squares
from bayespca._utils.checks import warn
from bayespca.forecast.forecast import Forecast
from bayespca.panel.gaps import patterns
from bayespca.posterior.groups import Groups, posterior_group
from bayespca.posterior.latent import Posterior

_PREDICTIVE_CELLS = 1_000_000


def constant_data(fit: Posterior) -> xr.Dataset:
    """The group of constant data, as `pm.sample` gives it for `build_model`."""
    return xr.Dataset(
        {name: ([f"{name}_dim_0"][: values.ndim], values) for name, values in fit.scaling.record().items()}
    )


def simulated_panels(fit: Posterior, rng: np.random.Generator) -> xr.Dataset:
    """Up to 50 panels with independent rows and the real one's gaps, each from one draw."""
    forecast, data = fit.forecast_from(fit.model_covariance), fit.rows.data
    draws = evenly_spaced(len(forecast.covariances), int(np.clip(_PREDICTIVE_CELLS // data.size, 4, 50)))
    changes, _ = forecast.draw_changes(np.repeat(draws, len(data)), rng)
    simulated = data.expand_dims(chain=[0], draw=np.arange(len(draws)))
    return simulated.copy(data=changes.reshape(simulated.shape)).where(data.notnull()).to_dataset()


def likelihood_groups(fit: Posterior) -> Groups:
    """See `Fit.add_log_likelihood`."""
    if fit.sampled is not fit:
        raise ValueError(
            "This fit was sampled at only some of its maturities. To compare models, fit them with bp.fit."
        )
    panel, count = fit.rows, len(fit.panel.values)
    check_memory(len(fit.covariances()) * count, "The log-likelihood", "Fit with fewer draws, or use bp.held_out.")
    if panel.overlap > 1:
        warn(f"Rows overlap {panel.overlap:.3g}-fold, so leaving one out leaks. Compare models with bp.held_out.")
    terms = fit.row_log_densities(panel.values * np.sqrt(count / panel.divisor))
    terms += fit.scaling.log_jacobian()
    terms *= panel.effective_rows / count
    coords = {dim: fit.groups["posterior"][dim] for dim in ("chain", "draw")} | {"date": panel.data["date"]}

    def by_row(values: Array) -> xr.Dataset:
        return xr.Dataset({"changes": (tuple(coords), values.reshape(fit.settings.chains, -1, count))}, coords)

    return {
        "log_likelihood": by_row(terms),
        "posterior_predictive": by_row(
            _simulated_averages(fit.forecast_from(fit.model_covariance), fit.rng("averages"))
        ),
        "observed_data": panel.data.mean(panel.columns.dim).to_dataset(),
        "constant_data": constant_data(fit).assign(changes=panel.data),
    }


def _simulated_averages(forecast: Forecast, rng: np.random.Generator) -> Array:
    """For each draw and row, a simulated average change across the maturities that the row has."""
    values, draws = forecast.panel.values, np.arange(len(forecast.covariances))
    averages = np.empty((len(draws), len(values)))
    for observed, group in patterns(values):
        exposures, residual = forecast.covariances.exposures(observed[None] / observed.sum())
        for row in group:
            on_scores, on_residual = forecast.tails.scales(draws, rng)
            variances = sum_of_squares(exposures[:, 0] * on_scores) + (residual * on_residual**2)[:, 0]
            averages[:, row] = np.sqrt(variances) * rng.standard_normal(len(draws))
    return averages


def prior_groups(fit: Posterior) -> Groups:
    """See `Fit.add_prior`."""
    posterior = fit.groups["posterior"]
    draws = fit.prior_draws(fit.rng("prior"))
    dims = {name: tuple(map(str, posterior[name].dims[2:])) for name in draws}
    prior = posterior_group(draws, 1, dims, fit.panel.columns)
    before_the_data = type(fit)({"posterior": prior}, fit.panel, replace(fit.settings, views=()), fit.scaling)
    terms = {
        name: (("chain", "draw"), values.reshape(fit.settings.chains, -1)) for name, values in fit.log_prior().items()
    }
    return {
        "prior": prior,
        "prior_predictive": simulated_panels(before_the_data, fit.rng("prior predictive")),
        "log_prior": xr.Dataset(terms, {dim: posterior[dim] for dim in ("chain", "draw")}),
    }


def add_groups(idata: xr.DataTree, groups: Groups) -> xr.DataTree:
    """Prior predictions keep the form of the observed data, whichever of the two was added first."""
    for name, group in groups.items():
        idata[name] = group
    if "prior_predictive" in idata:
        simulated = idata["prior_predictive"].to_dataset()
        averaged = set(simulated.dims) - {"chain", "draw", *idata["observed_data"].dims}
        idata["prior_predictive"] = simulated.mean(averaged) if averaged else simulated
    return idata
