"""Small array helpers, and the limit on memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

MAX_ARRAY_CELLS = 250_000_000

_BLOCK_CELLS = 1_000_000


def sum_of_squares(values: Array) -> Array:
    """Over the last axis."""
    return np.einsum("...i,...i->...", values, values)


def blocks(count: int, cells_each: int) -> list[slice]:
    """Slices of `count` items that keep temporary arrays small."""
    step = max(_BLOCK_CELLS // cells_each, 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def evenly_spaced(count: int, maximum: int) -> Array:
    """At most `maximum` of `count` positions."""
    return np.arange(min(count, maximum)) * count // min(count, maximum)


def check_memory(cells: int, what: str, remedy: str) -> None:
    if cells > MAX_ARRAY_CELLS:
        raise ValueError(
            f"{what} would take {8e-9 * cells:.1f} GB, past the limit of {8e-9 * MAX_ARRAY_CELLS:g} GB. {remedy}"
        )
