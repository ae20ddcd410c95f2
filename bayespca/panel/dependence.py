"""Refusing curves of which one follows exactly from the others, as inflation does from nominal and real rates."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca.panel.columns import Columns

# Of the least volatile mix of the curves, against the most. Rounding to two decimals leaves under half of this.
_EXACT = 0.01
_PART_OF_THE_MIX = 0.05


def check_independent(changes: Array, columns: Columns) -> None:
    """Refuse curves whose absolute changes (row, column) are dependent at most of the maturities they share."""
    found: Counter[tuple[int, ...]] = Counter()
    for maturity in np.unique(columns.maturities):
        shared = np.flatnonzero(columns.maturities == maturity)
        found[tuple(columns.curve_numbers[shared[_dependent(changes[:, shared])]])] += 1
    for numbers, count in found.items():
        curves = [columns.curves[number] for number in numbers]
        if len(curves) > 1 and 2 * count >= len(set.intersection(*(set(curve.maturities) for curve in curves))):
            raise ValueError(
                f"The curves {format_list(repr(curve.name) for curve in curves)} are exactly dependent: each one's "
                "changes follow from the others', so they have no joint density. Leave one out. fit.basis gives the "
                "volatility of a difference, such as inflation."
            )


def _dependent(changes: Array) -> Sequence[int]:
    """The columns of which some mix never moves."""
    changes = changes[~np.isnan(changes).any(axis=1)]
    if changes.shape[1] < 2 or len(changes) < 3 * changes.shape[1] or not changes.std(axis=0).all():
        return []
    _, sizes, mixes = np.linalg.svd((changes - changes.mean(axis=0)) / changes.std(axis=0), full_matrices=False)
    still = mixes[sizes < _EXACT * sizes[0]]
    return np.flatnonzero(np.linalg.norm(still, axis=0) > _PART_OF_THE_MIX).tolist()
