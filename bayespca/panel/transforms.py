"""The scale on which yields are differenced, and the way back to yields."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_choice, check_number


@dataclass(frozen=True)
class Transform:
    """Changes of y ("absolute"), of log y ("log") or of log(y + shift) ("shifted_log"), with y in percent."""

    kind: str = "absolute"
    shift: float | None = None

    def __post_init__(self) -> None:
        if self.kind == "shifted-log":
            object.__setattr__(self, "kind", "shifted_log")
        check_choice("transform", self.kind, ("absolute", "log", "shifted_log"))
        if self.kind == "shifted_log":
            object.__setattr__(self, "shift", check_number("shift, in percentage points,", self.shift, above=0))
        elif self.shift is not None:
            raise ValueError(f"shift applies to transform='shifted_log', not to {self.kind!r}.")

    def __str__(self) -> str:
        return f"log(y + {self.shift:g}%)" if self.shift else self.kind

    @property
    def is_linear(self) -> bool:
        return self.kind == "absolute"

    def check(self, curves: pd.DataFrame) -> None:
        """Refuse yields that have no logarithm."""
        if self.is_linear:
            return
        values = curves.to_numpy()
        if (bad := values + (self.shift or 0) <= 0).any():
            row, column = np.argwhere(bad)[0]
            date = curves.index[row]
            raise ValueError(
                f"The yield {f'on {date:%Y-%m-%d}' if isinstance(date, pd.Timestamp) else 'of the base curve'} at "
                f"{curves.columns[column]:g} years is {values[row, column]:.4g}%, so it has no {self} change "
                f"({bad.sum()} such values). Use transform='shifted_log' with a shift above "
                f"{abs(np.nanmin(values)):.4g}, use transform='absolute', or narrow the window or the maturities."
            )

    def change(self, before: Array, after: Array) -> Array:
        """The change, on this scale, between two yields."""
        shift = self.shift or 0
        return after - before if self.is_linear else np.log((after + shift) / (before + shift))

    def move(self, base: Array, change: Array) -> Array:
        """The percentage points by which a change on this scale moves a base yield."""
        return change if self.is_linear else (base + (self.shift or 0)) * np.expm1(change)

    def slope(self, yields: Array) -> Array:
        """Percentage points for each unit of a small change, at these yields."""
        return np.ones_like(yields) if self.is_linear else yields + (self.shift or 0)


@dataclass(frozen=True)
class MixedTransform:
    """A transform for each curve, with the number of columns that it covers."""

    parts: tuple[tuple[Transform, int], ...]

    is_linear: ClassVar[bool] = False

    def __str__(self) -> str:
        return " and ".join(dict.fromkeys(str(transform) for transform, _ in self.parts))

    def _each(self, method: Callable[..., Array], *arrays: Array) -> Array:
        edges = np.cumsum([size for _, size in self.parts])[:-1]
        pieces = zip(
            self.parts, *(np.split(array, edges, axis=-1) for array in np.broadcast_arrays(*arrays)), strict=True
        )
        return np.concatenate([method(transform, *parts) for (transform, _), *parts in pieces], axis=-1)

    def change(self, before: Array, after: Array) -> Array:
        return self._each(Transform.change, before, after)

    def move(self, base: Array, change: Array) -> Array:
        return self._each(Transform.move, base, change)

    def slope(self, yields: Array) -> Array:
        return self._each(Transform.slope, yields)


@dataclass(frozen=True, eq=False)
class LevelScale:
    """Changes of x, counted in `unit`s of it, where the slope of yields in x depends on their level.

    The slope is `least` up to `low`, rises linearly to 1 at `high`, and is (c + y) / (c + high) above. Columns with an
    infinite c keep their `raw` changes.
    """

    raw: Transform | MixedTransform
    c: Array
    unit: Array | float = 1.0
    low: float = 0.0
    high: float = 0.0
    least: float = 1.0

    is_linear: ClassVar[bool] = False

    def _applies(self) -> tuple[Array, Array]:
        """Where it does, and c + high."""
        applies = np.isfinite(self.c)
        return applies, np.where(applies, self.c, 1) + self.high

    @property
    def _ramp(self) -> float:
        """How fast the slope rises between `low` and `high`. If they are equal, any rate will do."""
        return (1 - self.least) / (self.high - self.low) if self.high > self.low else 1.0

    def _x(self, yields: Array) -> Array:
        """Zero at `high`."""
        c = self._applies()[1]
        below = np.minimum(yields - self.low, 0) / self.least
        between = np.log1p(self._ramp * (np.clip(yields, self.low, self.high) - self.high)) / self._ramp
        return below + between + c * np.log1p(np.maximum(yields - self.high, 0) / c)

    def _yields(self, x: Array) -> Array:
        # One exponential serves both curved parts, since this is the inner loop of every simulation.
        lengths = np.where(x > 0, self._applies()[1], 1 / self._ramp)
        curved = np.maximum(x, np.log(self.least) / self._ramp)
        yields = self.least * (x - curved)
        curved /= lengths
        yields += lengths * np.expm1(curved) + self.high
        return yields

    def change(self, before: Array, after: Array) -> Array:
        applies = self._applies()[0]
        return np.where(applies, self._x(after) - self._x(before), self.raw.change(before, after)) / self.unit

    def move(self, base: Array, change: Array) -> Array:
        applies, change = self._applies()[0], change * self.unit
        moves = self._yields(self._x(base) + change) - base
        return moves if applies.all() else np.where(applies, moves, self.raw.move(base, change))

    def slope(self, yields: Array) -> Array:
        applies, c = self._applies()
        ramp = self._ramp * (np.clip(yields, self.low, self.high) - self.high)
        return np.where(applies, 1 + ramp + np.maximum(yields - self.high, 0) / c, self.raw.slope(yields)) * self.unit
