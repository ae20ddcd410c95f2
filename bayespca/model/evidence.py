"""All that the likelihood needs of the data, with overlap already counted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca.classical.axes import axes_of_rows, check_rank, principal_axes
from bayespca.model.views import History
from bayespca.panel.gaps import joint_moments, patterns
from bayespca.panel.panel import Panel

_MIN_SHARED_ROWS = 5


class Block(NamedTuple):
    """Rows that share a pattern of gaps, as `rows` independent rows whose sum of outer products is root' root."""

    observed: Array
    root: Array
    rows: float


@dataclass(frozen=True)
class Evidence:
    """The blocks, their count of independent rows, and the eigenvalues and axes of their second moment."""

    blocks: list[Block]
    rows: float
    eigenvalues: Array
    axes: Array

    @property
    def is_complete(self) -> bool:
        return len(self.blocks) == 1 and bool(self.blocks[0].observed.all())

    @classmethod
    def of(cls, panel: Panel, n_components: int, histories: Sequence[History] = ()) -> "Evidence":
        check_rows(panel, n_components)
        for history in histories:
            history.check_covers(panel)
        found: dict[bytes, list[Block]] = {}
        for source, columns, worth in sources_of(panel, histories):
            values = source.values[:, columns]
            for observed, rows in patterns(values):
                root = np.where(observed, values[rows], 0) * np.sqrt(worth / source.divisor)
                found.setdefault(observed.tobytes(), []).append(Block(observed, root, worth * len(rows) / len(values)))
        blocks = [_merged(alike) for alike in found.values() if alike[0].observed.any()]
        total = sum(block.rows for block in blocks)
        if panel.has_gaps:
            # Only to place the sampler's coordinates and default scales: the likelihood uses the blocks.
            eigenvalues, axes = principal_axes(panel.second_moment(n_components), panel.columns.curve_numbers)
        else:
            complete = next(block for block in blocks if block.observed.all())
            eigenvalues, axes = axes_of_rows(complete.root / np.sqrt(complete.rows), panel.columns.curve_numbers)
        check_rank(eigenvalues, n_components)
        if panel.has_gaps and eigenvalues[n_components:].mean() < 1e-11 * eigenvalues.mean():
            check_rank(eigenvalues[:n_components], n_components)
        return cls(blocks, total, eigenvalues, axes)

    def noise_variance(self, k: int) -> float:
        return float(self.eigenvalues[k:].mean())

    def residual(self, k: int, columns: list[int]) -> Array:
        """What the best W of k columns leaves of the second moment, for some columns."""
        left = np.append(np.full(k, self.noise_variance(k)), np.maximum(self.eigenvalues[k:], 0))
        return self.axes[columns] * left @ self.axes[columns].T

    def supported(self, k: int) -> int:
        """How many of k components stand clear of the largest eigenvalue that noise alone would give."""
        size = len(self.eigenvalues)
        for count in range(k, 0, -1):
            if self.eigenvalues[count - 1] > 1.1 * self.noise_variance(count) * noise_edge(size - count, self.rows):
                return count
        return 0


class Source(NamedTuple):
    """A panel of evidence, where the fitted maturities stand in it, and how many independent rows it is worth."""

    panel: Panel
    columns: Array
    worth: float

    @property
    def values(self) -> Array:
        return np.where(self.columns < 0, np.nan, self.panel.values[:, self.columns])

    def second_moment(self, k: int, noise: Array) -> Array:
        """The second moment. With gaps, its expectation at the best fit of k components and noise of this shape."""
        if self.panel.has_gaps and np.ptp(noise):
            moment = joint_moments(self.values / noise, k)[1] * np.outer(noise, noise)
            return moment * len(self.panel.values) / self.panel.divisor
        return self.panel.second_moment(k)[np.ix_(self.columns, self.columns)]


def sources_of(panel: Panel, histories: Sequence[History]) -> list[Source]:
    fitted = Source(panel, np.arange(len(panel.maturities)), panel.effective_rows)
    return [fitted, *(Source(history.panel, history.columns(panel), history.rows(panel)) for history in histories)]


def noise_edge(size: int, rows: float) -> float:
    """The largest eigenvalue that pure noise of variance 1 gives in `size` columns (Marchenko and Pastur)."""
    return float((1 + np.sqrt(size / rows)) ** 2)


def _merged(blocks: list[Block]) -> Block:
    observed, root = blocks[0].observed, np.vstack([block.root for block in blocks])
    if len(root) > observed.sum():
        short = np.zeros((observed.sum(), len(observed)))
        short[:, observed] = np.linalg.qr(root[:, observed], mode="r")
        root = short
    return Block(observed, root, sum(block.rows for block in blocks))


def check_rows(panel: Panel, n_components: int) -> None:
    """Refuse a history too short for a posterior that can be sampled."""
    needed, rows = n_components + 2, len(panel.values)
    worth = 1 / panel.rows_per_independent_row
    _check_shared_rows(panel, worth)
    min_rows = int(np.ceil(needed / worth - 1e-9))
    if rows < min_rows:
        history = f"{min_rows} rows"
        if not panel.columns.is_bare:
            history = f"{(min_rows + panel.overlap) / panel.rows_per_year:.2g} years of curves ({min_rows} changes)"
        raise ValueError(
            f"There are too few rows: {rows} with overlap {panel.overlap:.3g} count as {panel.effective_rows:.1f} "
            f"independent ones, and {n_components} components need {needed}. That takes about {history}. "
            "Use a longer history, a shorter horizon or fewer components."
        )
    if panel.has_gaps:
        observed = (~np.isnan(panel.values)).astype(float)
        together = observed.T @ observed
        labels = np.array(panel.labels) if panel.columns.is_joint else panel.maturities
        if (thin := np.diag(together) < min_rows).any():
            raise ValueError(
                f"These maturities have too few rows, as {n_components} components need {min_rows}: "
                f"{format_list(labels[thin])}. Leave them out."
            )
        from scipy.sparse.csgraph import connected_components

        count, group = connected_components(together >= min_rows)
        if count > 1:
            raise ValueError(
                f"The maturities {format_list(labels[group == group[-1]])} share fewer than {min_rows} rows "
                "with any of the others, so nothing says how they move together. Fit them apart."
            )


def _check_shared_rows(panel: Panel, worth: float) -> None:
    """Each two curves need as much history in common as one curve's three components need."""
    present = [~np.isnan(panel.values[:, curve.span]).all(axis=1) for curve in panel.curves]
    for (one, first), (other, second) in combinations(zip(panel.curves, present, strict=True), 2):
        if (shared := (first & second).sum()) * worth < _MIN_SHARED_ROWS - 1e-9:
            years = (_MIN_SHARED_ROWS / worth + panel.overlap) / panel.rows_per_year
            raise ValueError(
                f"The curves {one.name!r} and {other.name!r} share too little history: {shared} rows, which count as "
                f"{shared * worth:.1f} independent ones. They need {_MIN_SHARED_ROWS}, or about {years:.2g} years of "
                "curves. Leave out the curve that has least, or use a shorter horizon."
            )
