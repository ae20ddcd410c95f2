"""The covariance that a classical method starts from: of a panel, or given as a matrix."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_integer, format_list
from bayespca._utils.spelling import option
from bayespca.classical.axes import label_scores
from bayespca.panel.columns import Columns, named
from bayespca.panel.panel import Panel, PanelLike, as_panel, check_size
from bayespca.reading.frames import numeric
from bayespca.reading.labels import format_maturity

MAX_COMPONENTS = 30


@dataclass(frozen=True)
class Moments:
    """A covariance with divisor n - 1, its labels, and the panel behind it if there is one."""

    covariance: Array
    columns: Columns
    panel: Panel | None

    @classmethod
    def of(cls, panel: PanelLike | None, covariance: PanelLike | None = None) -> "Moments":
        if (panel is None) == (covariance is None):
            raise ValueError("Give either a panel or covariance=, and not both.")
        if panel is None:
            return cls(*_checked(covariance), None)
        panel = as_panel(panel)
        # Entries from the same rows form a covariance, and entries from different rows need not.
        panel = panel.complete_rows or panel
        values = panel.values
        matrix = _pairwise_covariance(values) if panel.has_gaps else values.T @ values / (len(values) - 1)
        return cls(matrix, panel.columns, panel)

    def complete(self) -> Array:
        """The covariance, provided that every entry has rows to rest on."""
        if len(pairs := np.argwhere(np.isnan(self.covariance))):
            names = format_list(self.columns.labels[column] for column in pairs[0])
            raise ValueError(
                f"Maturities {names} are not observed together, so they have no classical "
                "covariance. Leave one of them out."
            )
        return self.covariance

    def matrix(self, values: Array) -> xr.DataArray:
        return xr.DataArray(values, self.columns.matrix_coords(), self.columns.matrix_dims)

    def centred(self, changes: PanelLike | None) -> xr.DataArray:
        """Rows less the mean of the panel that was fitted, never their own, so that each row stands alone."""
        if changes is None:
            if self.panel is None:
                raise ValueError("A covariance has no rows to score. Fit a panel, or pass changes to transform.")
            return self.panel.data
        if self.panel is None:
            return _matched(changes, self.columns)
        if isinstance(changes, Panel) and changes.curves and self.panel.curves:
            self.panel.require_like(changes, "The panel to score")
        return _matched(changes, self.columns) - self.panel.mean.values

    def project(self, weights: Array, changes: PanelLike | None) -> xr.DataArray:
        rows = self.centred(changes)
        return label_scores(rows.values @ weights, rows["date"].values)

    def rebuild(self, scores: xr.DataArray, loadings: xr.DataArray) -> xr.DataArray:
        signal = (scores.dot(loadings, dim="component")).transpose("date", self.columns.dim)
        return signal if self.panel is None else signal + self.panel.mean


def _matched(changes: PanelLike, columns: Columns) -> xr.DataArray:
    """New rows of changes, with their columns matched by label where they have labels."""
    labels = np.array(columns.labels, object) if columns.is_joint else columns.maturities
    if isinstance(changes, Panel):
        changes = changes.data + changes.mean
    if isinstance(changes, xr.DataArray):
        changes = changes.transpose(..., columns.dim, missing_dims="ignore").to_pandas()
    if isinstance(changes, pd.Series):
        changes = changes.to_frame().T
    if isinstance(changes, pd.DataFrame):
        if changes.columns.nlevels == 2:
            changes = changes.set_axis([named(name, format_maturity(years)) for name, years in changes.columns], axis=1)
        frame = changes.rename(columns=str) if labels.dtype.kind not in "fiu" else changes
        if absent := [label for label in labels if label not in frame.columns]:
            raise ValueError(f"The changes lack these columns: {format_list(absent)}.")
        frame = frame[list(labels)]
    else:
        frame = pd.DataFrame(np.atleast_2d(changes))
        if frame.shape[1] != len(labels):
            raise ValueError(f"The changes have {frame.shape[1]} columns, not {len(labels)}.")
    coords = {"date": frame.index.to_numpy(), **columns.coords()}
    return xr.DataArray(numeric(frame).to_numpy(), coords, ("date", columns.dim))


def check_components(n_components: int, size: int, spare: int) -> int:
    """Refuse more components than `size` maturities allow, when `spare` of them must be left for the noise."""
    if check_integer("n_components", n_components, 1, MAX_COMPONENTS) > size - spare:
        raise ValueError(
            f"{option('n_components', n_components)} needs at least {n_components + spare} maturities, but the data "
            f"have {size}. Add maturities or lower {option('n_components')}."
        )
    return int(n_components)


def _pairwise_covariance(values: Array) -> Array:
    """Compute each entry on the rows that have both columns, as `DataFrame.cov` does, but by matrix products."""
    seen, filled = (~np.isnan(values)).astype(float), np.nan_to_num(values)
    counts, sums = seen.T @ seen, filled.T @ seen
    counts[counts < 2] = np.nan
    return (filled.T @ filled - sums * sums.T / counts) / (counts - 1)


def _checked(covariance: PanelLike | None) -> tuple[Array, Columns]:
    shape = np.shape(covariance)  # type: ignore[arg-type]
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f"covariance must be a square matrix, not of shape {shape}.")
    check_size(*shape)
    frame = numeric(covariance.to_pandas() if isinstance(covariance, xr.DataArray) else pd.DataFrame(covariance))
    matrix = frame.to_numpy(copy=True)
    tolerance = 1e-8 * np.abs(matrix).max()
    if not np.abs(matrix - matrix.T).max() < tolerance:
        raise ValueError("covariance must be symmetric, not zero, and without gaps.")
    if (smallest := np.linalg.eigvalsh(matrix)[0]) < -tolerance * len(matrix):
        raise ValueError(f"covariance has a negative eigenvalue, {smallest:.3g}, so it is not a covariance matrix.")
    return matrix, Columns.bare(frame.columns.to_numpy())
