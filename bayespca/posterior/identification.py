"""Fixing rotation, reflection and order, none of which the likelihood can see."""

from typing import Any, overload

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayespca._utils.arrays import Array, sum_of_squares
from bayespca._utils.checks import warn
from bayespca._utils.findings import Finding, as_findings
from bayespca._utils.parallel import in_blocks
from bayespca.classical.axes import aligned, component_names, mean_axes, principal_rotation
from bayespca.covariance.factored import Covariances
from bayespca.sampling.runs import Draws

_TIE_DEGREES = 20


def ties(loadings: Array) -> list[Finding]:
    """A sentence for each pair of neighbours that the identified draws (draw, N, k) cannot tell apart."""
    average = np.linalg.qr(loadings.mean(axis=0))[0]
    overlap = np.abs(average.T @ loadings)
    sentences = []
    for j in range(loadings.shape[2] - 1):
        degrees = np.degrees(np.quantile(np.arctan2(overlap[:, j + 1, j], overlap[:, j, j]), 0.95))
        if degrees > _TIE_DEGREES:
            sentences.append(
                f"PC{j + 1} and PC{j + 2} cannot be told apart: they turn into each other by up to {degrees:.0f} "
                "degrees from draw to draw. Their plane and the covariance are still identified."
            )
    return as_findings(sentences, "tie")


@overload
def identify(W: ArrayLike, reference: ArrayLike | None = None, *, scores: None = None) -> Any: ...
@overload
def identify(W: ArrayLike, reference: ArrayLike | None = None, *, scores: ArrayLike) -> tuple[Any, Any]: ...
def identify(W: ArrayLike, reference: ArrayLike | None = None, *, scores: ArrayLike | None = None) -> Any:
    """Turn draws of W into loadings: orthogonal, largest first, and with one sign across all draws and chains.

    Each draw's W W' is unchanged. Components that cannot be told apart give a warning.

    Parameters
    ----------
    W : array_like (..., N, k)
        Draws from any model. A DataArray keeps its labels.
    reference : array_like (N, k), optional
        Columns whose signs to follow, such as the classical components. By default the axes of the mean of W W', signed
        so that level is up, slope rises and curvature is humped.
    scores : array_like (..., rows, k), optional
        Draws of z, to be rotated to match.

    Returns
    -------
    array or tuple of two
        The loadings, in the shape and units of `W`; with the rotated scores if any were given.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
    >>> bp.identify(fit.idata.posterior["W"]).shape
    (4, 1000, 8, 3)
    """
    curves = None
    if isinstance(W, xr.DataArray):
        if "component" in W.dims and {"maturity", "column"} & set(W.dims):
            W = W.transpose(..., "maturity", "column", "component", missing_dims="ignore")
        if "column" in W.dims:
            # PyMC keeps the labels alone, such as "real 10Y".
            curves = np.array([str(label).rpartition(" ")[0] for label in W["column"].values])
    values = np.asarray(W, dtype=float)
    if values.ndim < 2 or not 0 < values.shape[-1] <= values.shape[-2] or not values.size:
        raise ValueError(
            f"W must have shape (..., maturities, components) with no more components, not {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("W holds NaN or infinity, as the draws of an interrupted run do.")
    flat = values.reshape(-1, *values.shape[-2:])
    axes = mean_axes(flat, curves) if reference is None else np.asarray(reference, dtype=float)
    if axes.shape != values.shape[-2:] or not np.isfinite(axes).all():
        raise ValueError(f"reference must be finite and of shape {values.shape[-2:]}, not {axes.shape}.")
    rotation = principal_rotation(values, axes)
    loadings = values @ rotation
    for sentence in ties(loadings.reshape(flat.shape)):
        warn(sentence)
    if scores is None:
        return _like(W, loadings)
    if np.shape(scores)[:-2] != values.shape[:-2] or np.shape(scores)[-1] != values.shape[-1]:
        raise ValueError(f"scores must have shape (..., rows, k) to match W's {values.shape}, not {np.shape(scores)}.")
    return _like(W, loadings), _like(scores, np.asarray(scores) @ rotation)


def _like(template: ArrayLike, values: Array) -> Array | xr.DataArray:
    if not isinstance(template, xr.DataArray):
        return values
    return template.copy(data=values).assign_coords({template.dims[-1]: component_names(values.shape[-1])})


def identified(draws: Draws, reference: Array) -> Draws:
    """Draws of W (draw, N, k) and sigma, with the loadings, components and eigenvalues that they imply."""
    W, sigma = draws["W"], draws["sigma"].reshape(len(draws["W"]), -1)
    return draws | in_blocks(lambda block: _identified(W[block], sigma[block], reference), len(W), W[0].size)


def _identified(W: Array, sigma: Array, reference: Array) -> Draws:
    loadings = W @ principal_rotation(W, reference)
    if sigma.shape[1] > 1:
        eigenvalues, components = Covariances(loadings, W.shape[2], sigma).leading()
        components = aligned(components, reference)
    else:
        signal = sum_of_squares(loadings.mT)
        eigenvalues, components, sigma = signal + sigma**2, loadings / np.sqrt(signal)[:, None], sigma[:, 0]
    return {"sigma": sigma, "loadings": loadings, "components": components, "eigenvalues": eigenvalues}


def on_fixed_axes(draws: Draws, axes: Array) -> Draws:
    """The variables of a bolt-on posterior, from `score_sd` (draw, k) and the classical axes (N, k)."""
    sds = draws["score_sd"]
    components = np.tile(axes, (len(sds), 1, 1))
    # Broadcasting along an axis as short as the components' takes several times longer.
    loadings = components * np.tile(sds, len(axes)).reshape(components.shape)
    return draws | {"loadings": loadings, "components": components, "eigenvalues": sds**2}
