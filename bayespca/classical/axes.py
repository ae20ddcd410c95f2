"""Principal axes, and the one rule that signs them everywhere."""

import numpy as np
import xarray as xr

from bayespca._utils.arrays import Array
from bayespca._utils.spelling import option
from bayespca.panel.columns import Columns


def component_names(count: int) -> list[str]:
    return [f"PC{number}" for number in range(1, count + 1)]


def label_components(values: Array, columns: Columns) -> xr.DataArray:
    coords = columns.coords() | {"component": component_names(values.shape[1])}
    return xr.DataArray(values, coords, (columns.dim, "component"))


def label_scores(values: Array, dates: Array) -> xr.DataArray:
    return xr.DataArray(values, {"date": dates, "component": component_names(values.shape[1])}, ("date", "component"))


def signed(vectors: Array, curves: Array | None = None) -> Array:
    """Sign columns so that level is up, slope rises and curvature is humped.

    Each column is matched against a fixed cosine wave along the whole curve. The sign of one entry, or of the largest,
    would flip as data are added. A column with nothing of its own wave takes the wave that it most resembles.

    `curves` says which curve each row belongs to. With several, the waves are of each curve alone, and a column takes
    the one that it most resembles, so that the order of the curves does not matter.
    """
    count = vectors.shape[1]
    parts = [vectors] if curves is None else [vectors[curves == curve] for curve in np.unique(curves)]
    likeness = np.vstack([_waves(len(part)) @ part for part in parts])
    best = likeness[np.abs(likeness).round(12).argmax(axis=0), np.arange(count)]
    expected = likeness[np.arange(count), np.arange(count)] if len(parts) == 1 else best
    return vectors * np.where(np.where(np.abs(expected) > 0.05 * np.abs(best), expected, best) < 0, -1, 1)


def _waves(size: int) -> Array:
    waves = -np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    waves[0] = np.sqrt(0.5)
    return waves / np.sqrt(size)


def principal_axes(covariance: Array, curves: Array | None = None) -> tuple[Array, Array]:
    """All eigenvalues, descending, and the signed eigenvectors."""
    eigenvalues, vectors = np.linalg.eigh(covariance)
    return eigenvalues[::-1], signed(vectors[:, ::-1], curves)


def mean_axes(W: Array, curves: Array | None = None) -> Array:
    """The leading principal axes of the mean of W W' over draws (draw, N, k)."""
    columns = W.mT.reshape(-1, W.shape[1])
    return principal_axes(columns.T @ columns, curves)[1][:, : W.shape[2]]


def principal_rotation(W: Array, reference: Array) -> Array:
    """For each draw, the orthogonal R that makes the columns of W R orthogonal, descending and agree in sign with
    the reference. These are the right singular vectors of W."""
    rotation = np.linalg.eigh(W.mT @ W)[1][..., ::-1]
    agreement = np.einsum("...ij,...ji->...i", reference.T @ W, rotation)
    return rotation * np.where(agreement < 0, -1.0, 1.0)[..., None, :]


def aligned(vectors: Array, reference: Array) -> Array:
    """Columns, each signed to agree with the reference's."""
    return vectors * np.where(np.einsum("...ij,ij->...j", vectors, reference) < 0, -1.0, 1.0)[..., None, :]


def axes_of_rows(rows: Array, curves: Array | None = None) -> tuple[Array, Array]:
    """`principal_axes` of rows' rows. Forming that product would lose the small eigenvalues of fitted curves."""
    size = rows.shape[1]
    _, singular, right = np.linalg.svd(np.linalg.qr(rows, mode="r"))
    return np.pad(singular, (0, size - len(singular))) ** 2, signed(right.T, curves)


def check_rank(eigenvalues: Array, n_components: int) -> None:
    """Refuse data that leave nothing for the noise: the likelihood then has no maximum and no posterior exists."""
    rank = int((eigenvalues > 1e-15 * eigenvalues[0]).sum())
    if rank <= n_components:
        remedy = f"Use {option('n_components', rank - 1)} or fewer" if rank > 1 else "Use more maturities"
        raise ValueError(
            f"The data have rank {rank}, so {n_components} components leave no noise to estimate. "
            f"{remedy}, or curves that were not fitted by so few factors."
        )
