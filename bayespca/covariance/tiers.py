"""The rows behind the covariance for risk, and the columns sorted into tiers by the length of their history."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayespca._utils.arrays import Array
from bayespca.model.evidence import Source
from bayespca.panel.gaps import filled_from_neighbours

# Histories within this share of each other count as one.
_SAME_HISTORY = 0.95
# The share of its own rows that a late column keeps, when others join its tier.
KEPT_ROWS = 0.75
# So few blank rows in a run are an accident, and no break in a column's history.
_SCATTERED_ROWS = 3


class Tier(NamedTuple):
    """Columns that are estimated together, and a mask of the rows that they share."""

    columns: Array
    rows: Array


@dataclass(frozen=True)
class Rows:
    """The panel's rows, and under them those of any other histories."""

    sources: Sequence[Source]

    @cached_property
    def _observed(self) -> Array:
        return ~np.isnan(np.vstack([source.values for source in self.sources]))

    @property
    def curves(self) -> Array:
        return self.sources[0].panel.columns.curve_numbers

    def with_every_curve(self, columns: Array) -> Array:
        """The rows in which each curve among some columns has a change."""
        curves = self.curves[columns]
        return np.all([self._observed[:, columns[curves == curve]].any(axis=1) for curve in np.unique(curves)], axis=0)

    def root(self, rows: Array, columns: Array) -> tuple[Array, float]:
        """A matrix R for which R'R is the second moment on some rows, and how many independent rows they are worth."""
        roots, total = [], 0.0
        masks = np.split(rows, np.cumsum([len(source.values) for source in self.sources])[:-1])
        for source, mask in zip(self.sources, masks, strict=True):
            mask = mask & (source.columns[columns] >= 0).all()
            if (divisor := mask.sum() - source.panel.overlap + 1) > 1:
                values, unexplained = filled_from_neighbours(source.values[np.ix_(mask, columns)], self.curves[columns])
                worth = source.worth * source.panel.independent_rows(mask.sum()) / source.panel.effective_rows
                roots.append(np.vstack([values - values.mean(axis=0), unexplained]) * np.sqrt(worth / divisor))
                total += worth
        if total <= 2:
            raise ValueError(
                f"{self.sources[0].panel.labels[columns[-1]]} shares too few rows with the longer histories to say "
                "how they move together. Leave it out."
            )
        return np.vstack(roots) / np.sqrt(total), total

    def tiers(self) -> list[Tier]:
        """Every tier of a curve comes before those of a shorter curve, which therefore cannot change them."""
        history = ~_in_long_runs(~self._observed)
        lengths, tiers = history.sum(axis=0), []
        left = np.argsort(-lengths, kind="stable")
        while len(left):
            is_long = lengths[left] >= _SAME_HISTORY * lengths[left[0]]
            first, of_its_curves = np.sort(left[is_long]), np.isin(self.curves[left], self.curves[left[is_long]])
            tiers.append(Tier(first, self.with_every_curve(first)))
            tiers += _later_tiers(history, left[of_its_curves & ~is_long].tolist())
            left = left[~of_its_curves]
        return tiers


def _in_long_runs(blank: Array) -> Array:
    """The blank cells that are part of a break in their column's history."""
    padded = np.pad(blank, ((_SCATTERED_ROWS, _SCATTERED_ROWS), (0, 0)))
    starts_a_run = sliding_window_view(padded, _SCATTERED_ROWS + 1, axis=0).all(axis=2)
    return sliding_window_view(starts_a_run, _SCATTERED_ROWS + 1, axis=0).any(axis=2)


def _later_tiers(history: Array, left: list[int]) -> list[Tier]:
    """Group the columns left. A tier starts with the longest history, and takes those that cost it few rows."""
    tiers = []
    while left:
        members: list[int] = []
        rows = history[:, left[0]]
        least = KEPT_ROWS * rows.sum()
        for column in left:
            if (shared := rows & history[:, column]).sum() >= least:
                members, rows = [*members, column], shared
        tiers.append(Tier(np.sort(members), rows))
        left = [column for column in left if column not in members]
    return tiers


def overlapping(tier: Tier, earlier: Sequence[Tier]) -> Array:
    """The columns of those earlier tiers that cover most of a tier's rows."""
    shared = np.array([(tier.rows & other.rows).sum() for other in earlier])
    is_kept = shared >= _SAME_HISTORY * shared.max()
    return np.sort(np.concatenate([other.columns for other, kept in zip(earlier, is_kept, strict=True) if kept]))
