"""Regulators' rules for shocking a curve."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayespca._utils.arrays import Array

# Delegated Regulation (EU) 2015/35, Articles 166 and 167: percent of the rate, for 1 to 20 years.
_RISES = (70, 70, 64, 59, 55, 52, 49, 47, 44, 42, 39, 37, 35, 34, 33, 31, 30, 29, 27, 26)
_FALLS = (75, 65, 56, 50, 46, 42, 39, 36, 33, 31, 30, 29, 28, 28, 27, 28, 28, 28, 29, 29)

# Delegated Regulation (EU) 2026/269, from transcriptions and not from the Official Journal: for 1 to 50 years, percent
# of the rate and then basis points.
_RISES_2027 = (
    61, 53, 49, 46, 45, 41, 37, 34, 32, 30, 30, 30, 30, 29, 28, 28, 27, 26, 26, 25,
    25, 24, 24, 23, 22, 22, 21, 21, 20, 20, 20, 20, 20, 20, 20, 20, 21, 21, 21, 21,
    21, 21, 21, 21, 21, 21, 21, 21, 21, 21,
)  # fmt: skip
_FALLS_2027 = (
    58, 51, 44, 40, 40, 38, 37, 38, 39, 40, 41, 42, 43, 44, 45, 47, 48, 49, 49, 50,
    49, 50, 51, 51, 52, 52, 53, 53, 53, 53, 53, 53, 54, 54, 54, 54, 55, 55, 56, 57,
    57, 58, 59, 61, 62, 62, 63, 64, 64, 65,
)  # fmt: skip
_ADDED_2027 = (
    214, 186, 172, 161, 158, 144, 130, 119, 112, 105, 105, 105, 105, 102, 98, 98, 95, 91, 91, 88,
    87, 85, 82, 80, 78, 76, 74, 72, 70, 69, 70, 71, 71, 71, 71, 72, 72, 72, 73, 73,
    74, 74, 75, 75, 75, 75, 75, 74, 74, 73,
)  # fmt: skip
_TAKEN_2027 = (
    116, 99, 83, 74, 71, 67, 63, 62, 61, 61, 60, 60, 59, 58, 57, 56, 55, 54, 52, 50,
    49, 49, 48, 48, 47, 46, 45, 44, 42, 41, 40, 39, 37, 36, 35, 34, 33, 32, 31, 30,
    29, 28, 27, 26, 25, 23, 22, 21, 19, 18,
)  # fmt: skip


def _table(times: Array, figures: tuple[int, ...], last_year: int, last_figure: int) -> Array:
    return np.interp(times, [*range(1, len(figures) + 1), last_year], [*figures, last_figure])


def _until_2027(rates: Array, times: Array) -> Array:
    rise, fall = (_table(times, shares, 90, 20) / 100 for shares in (_RISES, _FALLS))
    return np.array([rates + np.maximum(rise * np.abs(rates), 0.01), rates - fall * np.maximum(rates, 0)])


def _from_2027(rates: Array, times: Array) -> Array:
    rise, fall = (_table(times, shares, 90, 20) / 100 for shares in (_RISES_2027, _FALLS_2027))
    added, taken = (_table(times, points, 60, 0) / 10_000 for points in (_ADDED_2027, _TAKEN_2027))
    return np.array([rates * (1 + rise) + added, rates * (1 - fall) - taken])


def _floor_from_2027(times: Array) -> Array:
    return np.array([np.full(len(times), -np.inf), np.interp(times, [7, 20], [-0.0125, -0.00893])])


def _no_floor(times: Array) -> Array:
    return np.full(len(times), -np.inf)


@dataclass(frozen=True)
class Rules:
    """Rates are annually compounded zero rates in decimals, by (scenario, time)."""

    title: str
    short_title: str
    scenarios: tuple[str, ...]
    shocked: Callable[[Array, Array], Array]
    floor: Callable[[Array], Array] = _no_floor
    # In points, for each scenario, if only the liquid part is shocked and the rest is extrapolated again.
    ufr_shifts: tuple[float, ...] | None = None

    def across_currencies(self, losses: Array) -> Array:
        """From each currency's (currency, scenario). Among several, a gain counts as nothing."""
        return losses[0] if len(losses) == 1 else np.maximum(losses, 0).sum(axis=0)


_SOLVENCY_II = Rules("the EU's Solvency II until 29 January 2027", "EU", ("up", "down"), _until_2027)
RULES = {
    "solvency_ii": _SOLVENCY_II,
    "solvency_ii_2027": Rules(
        "the EU's Solvency II from 30 January 2027",
        "EU 2027",
        ("up", "down"),
        _from_2027,
        _floor_from_2027,
        (0.15, -0.15),
    ),
    "solvency_uk": replace(_SOLVENCY_II, title="the UK's Solvency rules", short_title="UK"),
}
