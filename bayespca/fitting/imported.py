"""Draws from a sampler of the user's, as a posterior of ours."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca.fitting.steps import draws_without_views
from bayespca.model.evidence import Evidence
from bayespca.model.models import Latent
from bayespca.model.noise import NOISES
from bayespca.model.priors import CustomPrior
from bayespca.model.scaling import Scaling
from bayespca.model.views import View
from bayespca.model.volatility import Conditional, Constant, VolatilityModel, as_volatility
from bayespca.panel.columns import Columns
from bayespca.panel.panel import Panel
from bayespca.posterior.groups import posterior_group, root_group
from bayespca.posterior.identification import identified
from bayespca.posterior.latent import BEFORE_VIEWS, DATA_ALONE, Posterior

_MAX_ROWS_RATIO = 3


def imported(
    idata: Any,
    panel: Panel,
    volatility: str | Conditional | None,
    overlap: float | None,
    views: Sequence[View],
    random_seed: int | None,
) -> Posterior:
    """See `Fit.from_idata`."""
    if isinstance(idata, xr.DataTree) and idata.data_vars:
        # The posterior group alone.
        idata = idata.to_dataset() if idata.parent is None or idata.name != "posterior" else idata.parent
    theirs = _group(idata, "posterior")
    if theirs is None and not isinstance(idata, xr.Dataset):
        raise ValueError(
            f"idata must be what pm.sample returns, with a posterior group, not this {type(idata).__name__}."
        )
    theirs = idata if theirs is None else theirs
    if absent := [name for name in ("W", "sigma") if name not in theirs.data_vars]:
        raise ValueError(
            f"The posterior has no {' and no '.join(absent)}. Its variables are: {format_list(theirs.data_vars)}."
        )
    W, sigma = _loadings(theirs["W"], panel.columns), _noise(theirs["sigma"], panel.columns)
    chains, draws, _, k = W.shape
    options: dict[str, Any] = {
        "chains": chains,
        "draws": draws,
        "random_seed": random_seed,
        "n_components": k,
        "views": views,
    }
    settings = Latent(
        prior=CustomPrior(name="your own"), noise="isotropic" if sigma.shape[2] == 1 else "diagonal", **options
    )
    record = _group(idata, "constant_data") or xr.Dataset()
    panel = _with_their_overlap(panel, overlap, record)
    settings, scaling = _matching(settings, panel, volatility, _fitted_rows(idata))
    _check_views(scaling, record)
    evidence = Evidence.of(scaling.rows, k, scaling.histories)
    found = identified(
        {"W": W.reshape(chains * draws, -1, k), "sigma": sigma.reshape(chains * draws, -1)}, evidence.axes[:, :k]
    )
    if overlap is None and "row_weight" not in record and not views:
        _check_spread(found["eigenvalues"], panel)
    ours = posterior_group(found, chains, {"sigma": NOISES[settings.noise].dims(panel.columns)}, panel.columns)
    others = {name: values.variable for name, values in theirs.data_vars.items() if name not in ours}
    try:
        posterior = ours.assign(others)
    except ValueError as error:
        raise ValueError(
            f"Another variable of the posterior has dimensions that do not fit the panel: {error}"
        ) from None
    posterior = posterior.assign_coords(
        {name: theirs[name] for name in theirs.indexes if name in posterior.dims and name not in ours.dims}
    )
    groups = {
        "/": root_group(),
        "posterior": posterior,
        "sample_stats": _statistics(_group(idata, "sample_stats"), ours),
    }
    # Draws from `fit` bring those that it made without the views.
    known = {name: group for name in (DATA_ALONE, BEFORE_VIEWS) if views and (group := _group(idata, name))}
    return Posterior(groups | (known or draws_without_views(settings, panel)), panel, settings, scaling, evidence)


def _group(idata: Any, name: str) -> xr.Dataset | None:
    group = None if isinstance(idata, xr.Dataset) else getattr(idata, name, None)
    return group.to_dataset() if isinstance(group, xr.DataTree) else group if isinstance(group, xr.Dataset) else None


def _fitted_rows(idata: Any) -> Array | None:
    # `Fit.add_log_likelihood` moves them to the constant data.
    for name in ("constant_data", "observed_data"):
        if (group := _group(idata, name)) is not None and "changes" in group:
            return group["changes"].values
    return None


def _with_their_overlap(panel: Panel, overlap: float | None, record: xr.Dataset) -> Panel:
    panel = panel.with_overlap(overlap)
    if "row_weight" not in record:
        return panel
    weight = record["row_weight"].item()
    # The overlap h for which a row's weight is 3h / (2h^2 + 1).
    implied = round(float(3 + np.sqrt(max(9 - 8 * weight**2, 0))) / (4 * weight), 9)
    others = [] if overlap is not None else [replace(panel, given_overlap=given) for given in (None, implied)]
    for candidate in (panel, *others):
        if np.isclose(candidate.effective_rows, weight * len(panel.values), rtol=1e-6):
            return candidate
    raise ValueError(
        f"These draws were made with overlap={implied:.4g}. Pass the panel and the overlap that the model had."
    )


def _check_spread(eigenvalues: Array, panel: Panel) -> None:
    """Draws without a record still show what their rows were worth: a log eigenvalue's variance is about 2 / m."""
    if (rows := 2 / np.log(eigenvalues).var(axis=0).max()) > _MAX_ROWS_RATIO * panel.effective_rows:
        raise ValueError(
            f"These draws are as sure as {rows:.0f} independent rows would make them, but the panel is worth "
            f"{panel.effective_rows:.0f}. Pass the overlap that your model had: 1 if it took rows as independent."
        )


def _check_views(scaling: Scaling, record: xr.Dataset) -> None:
    if "row_weight" not in record:
        return
    theirs, ours = np.asarray(record.get("views", [])), scaling.record().get("views", np.empty(0))
    if theirs.shape != ours.shape or not np.allclose(theirs, ours):
        made = "other views" if len(theirs) and len(ours) else "views" if len(theirs) else "no views"
        raise ValueError(f"These draws were made with {made}. Pass the same views=[...] that the model had.")


def _in_order(draws: xr.DataArray, dim: Any, columns: Columns) -> xr.DataArray:
    """Labelled with the panel's maturities in any order, or not labelled at all."""
    labels = columns.coords()[columns.dim]
    if dim != columns.dim or dim not in draws.coords or np.array_equal(draws[dim], labels):
        return draws
    if set(draws[dim].values.tolist()) == set(labels.tolist()):
        return draws.sel({dim: labels})
    if np.array_equal(draws[dim], np.arange(len(labels))):
        return draws
    raise ValueError(
        f"{draws.name} is of the maturities {format_list(draws[dim].values)}, but the panel has {format_list(labels)}."
    )


def _values(draws: xr.DataArray) -> Array:
    if not np.isfinite(values := draws.to_numpy().astype(float)).all():
        raise ValueError(f"{draws.name} holds NaN or infinity, as the draws of an interrupted run do.")
    return values


def _by_chain(draws: xr.DataArray) -> xr.DataArray:
    if not {"chain", "draw"} <= set(draws.dims):
        raise ValueError(f"{draws.name} must have the dimensions chain and draw, not {draws.dims}.")
    return draws.transpose("chain", "draw", ...)


def _loadings(W: xr.DataArray, columns: Columns) -> Array:
    W, size = _by_chain(W), len(columns)
    if W.ndim == 4 and W.shape[3] == size > W.shape[2]:
        W = W.transpose("chain", "draw", W.dims[3], W.dims[2])
    if W.ndim != 4 or not W.shape[2] == size > W.shape[3]:
        raise ValueError(
            f"Each draw of W must have the shape ({size}, k), for the panel's maturities and fewer components, not "
            f"{W.shape[2:]}."
        )
    return _values(_in_order(W, W.dims[2], columns))


def _noise(sigma: xr.DataArray, columns: Columns) -> Array:
    sigma = _by_chain(sigma)
    if sigma.shape[2:] not in ((), (1,), (len(columns),)):
        raise ValueError(
            f"Each draw of sigma must be one number, or one for each of {len(columns)} maturities, not "
            f"{sigma.shape[2:]}."
        )
    values = _values(_in_order(sigma, sigma.dims[-1], columns) if sigma.shape[2:] == (len(columns),) else sigma)
    if not (values > 0).all():
        raise ValueError("sigma must be above zero: it is the noise's standard deviation.")
    return values.reshape(*values.shape[:2], -1)


def _matching(
    settings: Latent, panel: Panel, volatility: str | Conditional | None, seen: Array | None
) -> tuple[Latent, Scaling]:
    """The volatility model whose rows are those that were sampled, where the draws come with them."""
    choices: list[VolatilityModel] = [Constant(), Conditional()] if volatility is None else [as_volatility(volatility)]
    for choice in choices:
        candidate = replace(settings, volatility=choice)
        try:
            scaling = candidate.scale(panel)
        except ValueError:
            if volatility is not None:
                raise
            continue
        rows = scaling.rows.values
        if seen is None or (seen.shape == rows.shape and np.allclose(seen, rows, atol=1e-6, equal_nan=True)):
            return candidate, scaling
    raise ValueError(
        "These draws were fitted to other changes than the panel's. Pass the panel, and the volatility, that the "
        "model had."
    )


def _statistics(theirs: xr.Dataset | None, posterior: xr.Dataset) -> xr.Dataset:
    coords = {name: posterior[name].values for name in ("chain", "draw")}
    statistics = xr.Dataset(coords=coords)
    if theirs is not None and all(theirs.sizes.get(name) == len(values) for name, values in coords.items()):
        statistics = theirs.drop_attrs().assign_coords(coords).transpose("chain", "draw", ...)
    notes = []
    if "diverging" not in statistics:
        statistics["diverging"] = ("chain", "draw"), np.zeros(tuple(map(len, coords.values())), bool)
        notes.append("The draws came with no record of divergences, so none was checked for.")
    return statistics.assign_attrs(sampler="your own", method="your own", notes=json.dumps(notes))
