"""Draws as ArviZ's groups."""

import json
from typing import Any

import numpy as np
import xarray as xr

from bayespca._utils.provenance import library_versions
from bayespca.classical.axes import component_names
from bayespca.panel.columns import Columns
from bayespca.sampling.runs import Dims, Draws, Run

type Groups = dict[str, xr.Dataset]


def posterior_group(draws: Draws, chains: int, dims: Dims, columns: Columns) -> xr.Dataset:
    """Label draws that have all chains along their first axis. `dims` has those of any further variables."""
    count, k = len(draws["loadings"]) // chains, draws["loadings"].shape[-1]
    known = {
        **dict.fromkeys(("W", "loadings", "components"), (columns.dim, "component")),
        **dict.fromkeys(("eigenvalues", "ard_variance", "score_sd", "df"), ("component",)),
        **dims,
    }
    variables = {}
    for name, values in draws.items():
        other_dims = known.get(name, tuple(f"{name}_dim_{axis}" for axis in range(values.ndim - 1)))
        # In the order that a loaded fit will have, so that the two give the same numbers to the last bit.
        variables[name] = (
            ("chain", "draw", *other_dims),
            np.ascontiguousarray(values).reshape(chains, count, *values.shape[1:]),
        )
    coords = {"chain": np.arange(chains), "draw": np.arange(count), **columns.coords(), "component": component_names(k)}
    return xr.Dataset(variables, coords)


def identified_first(posterior: xr.Dataset) -> xr.Dataset:
    """Order the variables as `az.summary` should list them. W comes last, since its rotation is arbitrary."""
    first = [name for name in ("eigenvalues", "score_sd", "df", "sigma", "loadings", "components") if name in posterior]
    others = sorted((name for name in posterior.data_vars if name not in first), key=lambda name: name == "W")
    return posterior[[*first, *others]]


def root_group() -> xr.Dataset:
    return xr.Dataset(attrs={"versions": json.dumps(library_versions())})


def arviz_groups(draws: Draws, statistics: Draws, dims: Dims, run: Run, columns: Columns) -> Groups:
    attempt = run.attempt
    notes = [f"Sampled again by {attempt}, as the first attempt did not converge."] if run.is_retry else []
    attrs: dict[str, Any] = {"sampler": attempt.sampler, "inference_library": "bayespca"}
    if attempt.sampler == "gibbs":
        attrs["sweeps_per_draw"] = attempt.thin
    if attempt.sampler == "nuts":
        attrs |= {"inference_library": "nutpie", "tuning_steps": attempt.tune, "target_accept": attempt.target_accept}
    return {
        "/": root_group(),
        "posterior": posterior_group(draws, run.chains, dims, columns),
        "sample_stats": xr.Dataset(
            {name: (("chain", "draw"), np.ascontiguousarray(values)) for name, values in statistics.items()},
            {"chain": np.arange(run.chains), "draw": np.arange(run.draws)},
            attrs | {"method": str(attempt), "notes": json.dumps(notes)},
        ),
    }
