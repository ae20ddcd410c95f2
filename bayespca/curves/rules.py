"""Regulators' rules for shocking a curve."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_choice, format_list
from bayespca._utils.spelling import option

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


# The Basel Committee's parallel, short and long shocks in basis points, from restatements of SRP31 and SRP98.
_BASEL_2016 = {
    **dict.fromkeys(("ARS", "BRL", "INR", "MXN", "RUB", "TRY", "ZAR"), (400, 500, 300)),
    **dict.fromkeys(("CAD", "SAR", "SEK", "USD"), (200, 300, 150)),
    **dict.fromkeys(("CNY", "GBP"), (250, 300, 150)),
    **dict.fromkeys(("EUR", "HKD"), (200, 250, 100)),
    "AUD": (300, 450, 200), "CHF": (100, 150, 100), "IDR": (400, 500, 350), "JPY": (100, 100, 100),
    "KRW": (300, 400, 200), "SGD": (150, 200, 100),
}  # fmt: skip
_BASEL_2026 = {
    **dict.fromkeys(("ARS", "BRL", "IDR", "RUB", "TRY"), (400, 500, 300)),
    "AUD": (350, 425, 300), "CAD": (200, 275, 175), "CHF": (175, 250, 200), "CNY": (225, 300, 150),
    "EUR": (225, 350, 200), "GBP": (275, 425, 250), "HKD": (225, 375, 200), "INR": (325, 475, 225),
    "JPY": (100, 100, 100), "KRW": (225, 350, 225), "MXN": (400, 500, 200), "SAR": (275, 375, 250),
    "SEK": (275, 425, 200), "SGD": (175, 250, 225), "USD": (200, 300, 225), "ZAR": (325, 500, 300),
}  # fmt: skip
# How much of the parallel, the short and the long shock each scenario has.
_BASEL_SCENARIOS = {
    "parallel up": (1, 0, 0),
    "parallel down": (-1, 0, 0),
    "short up": (0, 1, 0),
    "short down": (0, -1, 0),
    "steepener": (0, -0.65, 0.9),
    "flattener": (0, 0.8, -0.6),
}


@dataclass(frozen=True)
class Rules:
    """Rates are annually compounded zero rates in decimals: today's by time, and shocked ones by (scenario, time)."""

    title: str
    short_title: str

    scenarios: ClassVar[tuple[str, ...]] = ("up", "down")
    # Of a curve that does not say how it compounds.
    compounding: ClassVar[str] = "annual"
    # In points, for each scenario, if only the liquid part is shocked and the rest is extrapolated again.
    ufr_shifts: ClassVar[tuple[float, ...] | None] = None

    def shocked(self, rates: Array, times: Array, currency: str) -> Array:
        raise NotImplementedError

    def floor(self, rates: Array, times: Array) -> Array:
        return np.full(len(times), -np.inf)

    def with_floor(self, floor: str | None) -> "Rules":
        if floor is not None:
            raise ValueError(f"floor belongs to Basel's shocks, not to {self.title}.")
        return self

    def across_currencies(self, losses: Array) -> Array:
        """Add up losses (currency, scenario). Among several currencies, a gain counts as nothing."""
        return losses[0] if len(losses) == 1 else np.maximum(losses, 0).sum(axis=0)


class SolvencyII(Rules):
    def shocked(self, rates: Array, times: Array, currency: str) -> Array:
        rise, fall = (_table(times, shares, 90, 20) / 100 for shares in (_RISES, _FALLS))
        return np.array([rates + np.maximum(rise * np.abs(rates), 0.01), rates - fall * np.maximum(rates, 0)])


class SolvencyII2027(Rules):
    ufr_shifts = (0.15, -0.15)

    def shocked(self, rates: Array, times: Array, currency: str) -> Array:
        rise, fall = (_table(times, shares, 90, 20) / 100 for shares in (_RISES_2027, _FALLS_2027))
        added, taken = (_table(times, points, 60, 0) / 10_000 for points in (_ADDED_2027, _TAKEN_2027))
        return np.array([rates * (1 + rise) + added, rates * (1 - fall) - taken])

    def floor(self, rates: Array, times: Array) -> Array:
        return np.array([np.full(len(times), -np.inf), np.interp(times, [7, 20], [-0.0125, -0.00893])])


@dataclass(frozen=True)
class Basel(Rules):
    """Basel's banking book shocks. The EU's Regulation 2024/856 adds a floor, and counts half of any gains."""

    sizes: dict[str, tuple[int, int, int]]
    is_eu: bool = False

    scenarios = tuple(_BASEL_SCENARIOS)
    compounding = "continuous"

    def shocked(self, rates: Array, times: Array, currency: str) -> Array:
        if currency not in self.sizes:
            raise ValueError(
                f"Basel's shocks depend on the currency, and this curve's is {currency}. State {option('currency')} "
                f"as one of {format_list(sorted(self.sizes), 21)}."
            )
        short = np.exp(-times / 4)
        shapes = np.array([np.ones(len(times)), short, 1 - short])
        shifts = np.multiply(list(_BASEL_SCENARIOS.values()), self.sizes[currency]) @ shapes / 10_000
        return (1 + rates) * np.exp(shifts) - 1

    def floor(self, rates: Array, times: Array) -> Array:
        if not self.is_eu:
            return super().floor(rates, times)
        return np.minimum(np.expm1(np.interp(times, [0, 50], [-0.015, 0])), rates)

    def with_floor(self, floor: str | None) -> "Basel":
        check_choice("floor", floor, (None, "eu"))
        return replace(self, title=f"{self.title}, with the EU's floor", is_eu=True) if floor else self

    def across_currencies(self, losses: Array) -> Array:
        gains = np.minimum(losses, 0).sum(axis=0) if self.is_eu and len(losses) > 1 else 0
        return super().across_currencies(losses) + gains / 2


def _table(times: Array, figures: tuple[int, ...], last_year: int, last_figure: int) -> Array:
    return np.interp(times, [*range(1, len(figures) + 1), last_year], [*figures, last_figure])


RULES = {
    "solvency_ii": SolvencyII("the EU's Solvency II until 29 January 2027", "EU"),
    "solvency_ii_2027": SolvencyII2027("the EU's Solvency II from 30 January 2027", "EU 2027"),
    "solvency_uk": SolvencyII("the UK's Solvency rules", "UK"),
    "basel_2016": Basel("the Basel Committee's shocks of 2016", "Basel 2016", _BASEL_2016),
    "basel_2026": Basel("the Basel Committee's shocks from 2026", "Basel 2026", _BASEL_2026),
}
