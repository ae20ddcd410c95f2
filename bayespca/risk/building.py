"""From curves, or from a fit, to a risk model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_choice, check_number, format_list, resolve_seed, warn
from bayespca._utils.findings import DiagnosticsWarning, announce
from bayespca._utils.options import build, check_known, names_of
from bayespca._utils.progress import shows_progress
from bayespca.classical.pca import ClassicalPCA
from bayespca.fitting.result import Fit, as_estimate
from bayespca.forecast.reversion import Reversion
from bayespca.model.models import Tiered
from bayespca.model.scaling import ConditionalScaling
from bayespca.panel.changes import OPTIONS, ChangeOptions
from bayespca.panel.histories import Curves
from bayespca.panel.panel import Panel
from bayespca.posterior.estimate import RESIDUALS, Estimate
from bayespca.reading.frames import When
from bayespca.reading.labels import snap_to_month
from bayespca.risk.model import RiskModel

type Mean = float | pd.Series | xr.DataArray | str | Reversion | None


@shows_progress("Making the risk model")
def risk_model(
    result: Curves | Fit | ClassicalPCA,
    *,
    residual: str = "observed",
    state: When = "latest",
    mean: Mean = None,
    random_seed: int | None = None,
    **options: Any,
) -> RiskModel:
    """Make the forecast behind scenarios, stresses, value at risk and hedges.

    Given curves, it makes the forecast that we recommend: conditional volatility, every maturity with enough rows, and
    each curve's whole history. Given a fit, it is the risk under that model.

    Parameters
    ----------
    result : pandas.DataFrame, dict, Fit or ClassicalPCA
        Curves, as for `changes`; or a result of `fit`, `fit_bolt_on` or `classical_pca`.
    residual : {"observed", "model"}, default "observed"
        "observed" keeps what the components leave as the data show it. "model" is the model's own: independent noise
        for a latent fit, the fixed classical residual for a bolt-on one, and nothing for a classical PCA.
    state : {"latest", "long_run"} or a date, default "latest"
        For a conditional fit, the state of volatility to start from. "long_run" draws it from its history, and moves
        far less from year to year. The base curve sets the level of yields either way.
    mean : {"zero", "reverting"}, Reversion, float, pandas.Series or xarray.DataArray, optional
        The expected change: by default zero, as capital should have it. "reverting", or a `Reversion`, gives that of
        the first year of `paths`. Numbers are in the units of the panel's changes, for all maturities or for each;
        `panel.mean` has the historical ones.
    random_seed : int, optional
        Of the scenarios. By default the fit's own, so that a saved fit repeats its figures.
    **options
        For curves: any options of `changes` and `fit`, such as `horizon`, `end` and `views`.

    Returns
    -------
    RiskModel
        With `scenarios`, `stresses`, `value_at_risk` and `hedge`, and the `fit` behind them.

    Examples
    --------
    >>> import bayespca as bp
    >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
    >>> risk.stresses()["by_maturity"].dims
    ('direction', 'maturity', 'statistic')
    """
    chosen = RiskOptions(residual, mean, state)
    if isinstance(result, pd.DataFrame | Mapping):
        return risk_model_of(_forecast_fit(result, options | {"random_seed": random_seed}), chosen)
    if isinstance(result, Panel):
        raise ValueError("risk_model takes the curves themselves, or a fit of a panel: bp.risk_model(curves).")
    if options:
        raise ValueError(f"Give {format_list(options)} when fitting, or give risk_model the curves in place of a fit.")
    fit = as_estimate(result, "risk_model")
    risk = risk_model_of(fit, chosen, random_seed)
    if fit.failures:
        warn("This fit failed its diagnostics, so its risk figures cannot be trusted.", DiagnosticsWarning)
    return risk


def _forecast_fit(curves: Curves, options: dict[str, Any]) -> Estimate:
    # It brings in the samplers, which classical work does without.
    from bayespca.fitting.steps import estimate

    check_known(options, OPTIONS | names_of(Tiered) | {"overlap", "progressbar"})
    model = build(Tiered, {"volatility": "conditional"} | options)
    panel = build(ChangeOptions, options | {"whole_history": True}).panel(curves)
    fit = estimate(model, panel.with_overlap(options.get("overlap")))
    announce([*fit.failures, *fit.contradictions])
    return fit


@dataclass(frozen=True, eq=False)
class RiskOptions:
    """The options of `risk_model`, for work that makes many."""

    residual: str = "observed"
    mean: Mean = None
    state: When = "latest"

    def __post_init__(self) -> None:
        if self.state is None or (isinstance(self.state, str) and not self.state[:1].isdigit()):
            check_choice("state, unless a date,", self.state, ("latest", "long_run"))
        check_choice("residual", self.residual, RESIDUALS)
        if isinstance(self.mean, str):
            check_choice("mean, unless numbers,", self.mean, ("zero", "reverting"))
            object.__setattr__(self, "mean", Reversion() if self.mean == "reverting" else None)


def risk_model_of(fit: Estimate, options: RiskOptions, random_seed: int | None = None) -> RiskModel:
    """`risk_model` without its warnings, for work that tabulates failures instead."""
    fit.panel.columns.require_yields("A risk model")
    forecast, mean = fit.forecast(options.residual, options.state), options.mean
    if isinstance(mean, Reversion):
        forecast = replace(forecast, drift=forecast.dynamics(mean).expected_change)
        about_mean = f"The mean change is that of reversion. {mean}"
    else:
        forecast = replace(forecast, mean=_mean(mean, fit.panel))
        about_mean = f"The mean change is {'as given' if np.any(forecast.mean) else 'zero'}."
    seed = fit.settings.random_seed if random_seed is None else resolve_seed(random_seed)
    notes = [
        f"The risk model is {fit.settings.track.replace('_', '-')}. {fit.residual_notes[options.residual]}",
        about_mean,
    ]
    if isinstance(fit.scaling, ConditionalScaling):
        notes.append(_state_note(options.state))
    return RiskModel(
        replace(forecast, seed=seed),
        fit,
        options.residual,
        tuple(notes),
    )


def _state_note(state: When) -> str:
    names = {"latest": "is the latest one", "long_run": "is drawn from its history"}
    return (
        "Volatility is conditional on the base curve's level, and its state "
        f"{names.get(str(state), f'is that of {state}')}."
    )


def _mean(mean: Mean, panel: Panel) -> Array:
    if not isinstance(mean, pd.Series | xr.DataArray):
        return np.full(
            len(panel.maturities), check_number("mean, unless a Series by maturity,", 0 if mean is None else mean)
        )
    series: pd.Series = mean if isinstance(mean, pd.Series) else mean.to_pandas()
    if isinstance(mean, xr.DataArray) and "curve" in mean.coords:
        series.index = pd.MultiIndex.from_arrays([mean["curve"].values, mean["maturity"].values])
    if (levels := series.index.nlevels) != panel.columns.index.nlevels:
        raise ValueError(f"mean must be a number, or a Series by {' and '.join(panel.columns.index.names)}.")
    series = series.rename(lambda years: snap_to_month(check_number("A maturity of mean", years)), level=levels - 1)
    values = series.reindex(panel.columns.index).to_numpy(dtype=float)
    if not np.isfinite(values).all():
        raise ValueError(f"mean has no value at {format_list(np.array(panel.labels)[~np.isfinite(values)])}.")
    return values
