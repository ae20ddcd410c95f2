"""A portfolio on a base curve: its loss when the curve moves, and the gradient of that loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayespca._utils.arrays import Array, blocks
from bayespca.curves.compounding import with_spread
from bayespca.curves.discount import DiscountCurve
from bayespca.panel.columns import Curve

# Scenarios are revalued in blocks that stay in the processor's cache.
_BLOCK_CELLS = 200_000
# Of a finite difference, in percentage points.
_STEP = 1e-6
_NO_VALUE = (
    "Some scenarios have rates so far below zero that the cash flows have no value. Use extrapolation='flat', a longer "
    "history, or a transform with a larger shift."
)


@dataclass(frozen=True)
class Linear:
    """A loss of `weights` for each percentage point at each maturity."""

    weights: Array

    @property
    def loses_without_limit_as_rates_rise(self) -> bool:
        return bool((self.weights > 0).any())

    def loss(self, moves: Array, rough: bool = False) -> Array:
        return moves @ self.weights

    def gradient(self, moves: Array) -> Array:
        return np.broadcast_to(self.weights, moves.shape)


@dataclass(frozen=True)
class Discounted:
    """Present values that a move multiplies by exp(move @ shift), or by (1 + move @ shift) ** power."""

    values: Array
    shift: Array
    power: Array | None
    # What is due at once.
    cash: float

    @property
    def value(self) -> float:
        return float(self.values.sum()) + self.cash

    @property
    def loses_without_limit_as_rates_rise(self) -> bool:
        """Only an extrapolated forward rate falls as a yield rises."""
        exponents = self.shift if self.power is None else self.shift * self.power
        return bool((exponents[:, self.values < 0] > 0).any())

    def _blocks(self, moves: Array) -> list[Array]:
        step = max(_BLOCK_CELLS // len(self.values), 1)
        return [moves[start : start + step] for start in range(0, len(moves), step)]

    def loss(self, moves: Array, rough: bool = False) -> Array:
        kind: Any = np.float32 if rough else np.float64
        # Scaled, since amounts in a small currency unit could overflow single precision.
        scale = np.abs(self.values).max() or 1.0
        shift, values, losses = self.shift.astype(kind), (self.values / scale).astype(kind), []
        with np.errstate(over="ignore", invalid="ignore"):
            for block in self._blocks(moves):
                growth = block.astype(kind, copy=False) @ shift
                if self.power is not None:
                    growth += 1
                    np.log(growth, out=growth)
                    growth *= self.power.astype(kind)
                np.exp(growth, out=growth)
                growth -= 1
                losses.append(growth @ values)
        if not np.isfinite(loss := -scale * np.concatenate(losses, dtype=float)).all():
            raise ValueError(_NO_VALUE)
        return loss

    def gradient(self, moves: Array) -> Array:
        shifts = (block @ self.shift for block in self._blocks(moves))
        slopes = (np.exp(s) if self.power is None else self.power * (1 + s) ** (self.power - 1) for s in shifts)
        return np.concatenate([-(slope * self.values) @ self.shift.T for slope in slopes])


class Repriced:
    """Cash flows whose discount curve is built afresh for each move: bootstrapped, or extrapolated by regulation."""

    loses_without_limit_as_rates_rise = False

    def __init__(self, curve: DiscountCurve, carry: Array, amounts: Array, spread: float, cash: float) -> None:
        """`carry` takes moves to the curve's maturities. `cash` is what is due at once."""
        self._curve, self._carry, self._spread = curve, carry, spread
        # Scaled, since amounts in a small currency unit could overflow single precision.
        self._scale = np.abs(amounts).max() or 1.0
        self._amounts = amounts / self._scale
        self._unmoved = float(self._values(np.zeros((1, len(carry))), np.float64)[0])
        self.value = self._scale * self._unmoved + cash

    def _values(self, moves: Array, kind: Any) -> Array:
        curve, values = self._curve, []
        amounts, rows = self._amounts.astype(kind), max(_BLOCK_CELLS // len(curve.times), 1)
        with np.errstate(all="ignore"):
            for block in blocks(len(moves), 4 * len(curve.yields)):
                for factors in curve.factor_blocks((curve.yields + moves[block] @ self._carry).astype(kind), rows):
                    values.append(with_spread(factors, curve.times, self._spread, curve.compounding) @ amounts)
        if not np.isfinite(found := np.concatenate(values, dtype=float)).all():
            raise ValueError(_NO_VALUE)
        return found

    def loss(self, moves: Array, rough: bool = False) -> Array:
        return self._scale * (self._unmoved - self._values(moves, np.float32 if rough else np.float64))

    def slopes(self, moves: Array, directions: Array) -> Array:
        """The loss's slopes along some directions, by forward differences."""
        sizes = np.maximum(np.abs(directions).max(axis=2, keepdims=True), 1e-300)
        points = np.concatenate([moves[:, None], moves[:, None] + _STEP * directions / sizes], axis=1)
        losses = self.loss(points.reshape(-1, moves.shape[1])).reshape(len(moves), -1)
        return (losses[:, 1:] - losses[:, :1]) / _STEP * sizes[..., 0]

    def gradient(self, moves: Array) -> Array:
        used, gradient = np.flatnonzero(self._carry.any(axis=1)), np.zeros(moves.shape)
        directions = np.eye(moves.shape[1])[used]
        gradient[:, used] = self.slopes(moves, np.broadcast_to(directions, (len(moves), *directions.shape)))
        # Rounding must not pass for exposure.
        return np.where(np.abs(gradient) < 1e-7 * np.abs(gradient).max(), 0, gradient)


type Holding = Linear | Discounted | Repriced


@dataclass(frozen=True)
class Book:
    """Holdings, each on one of the curves. Moves (scenario, column) are of all the curves, in percentage points."""

    holdings: tuple[tuple[Curve, Holding], ...]

    @property
    def value(self) -> float:
        """The present value of the cash flows; NaN if there are none."""
        values = [holding.value for _, holding in self.holdings if not isinstance(holding, Linear)]
        return sum(values) if values else np.nan

    @property
    def is_linear(self) -> bool:
        return all(isinstance(holding, Linear) for _, holding in self.holdings)

    @property
    def loses_without_limit_as_rates_rise(self) -> bool:
        """Whether any holding does so on a curve whose changes are logs."""
        logs = (holding for curve, holding in self.holdings if not curve.transform.is_linear)
        return any(holding.loses_without_limit_as_rates_rise for holding in logs)

    @property
    def curves(self) -> list[Curve]:
        return sorted({curve for curve, _ in self.holdings}, key=lambda curve: curve.start)

    def on_curve(self, curve: Curve) -> "Book":
        return Book(tuple(item for item in self.holdings if item[0] is curve))

    def loss(self, moves: Array, rough: bool = False) -> Array:
        """`rough` may work in single precision, which is four times faster."""
        return np.sum([holding.loss(moves[:, curve.span], rough) for curve, holding in self.holdings], axis=0)

    def gradient(self, moves: Array) -> Array:
        """The gradient of the loss, for each percentage point in each column."""
        gradient = np.zeros(moves.shape)
        for curve, holding in self.holdings:
            gradient[:, curve.span] += holding.gradient(moves[:, curve.span])
        return gradient

    def exposure(self, size: int) -> Array:
        """The gradient on the base curve."""
        return self.gradient(np.zeros((1, size)))[0]

    def slopes(self, moves: Array, directions: Array) -> Array:
        """The loss's slopes at each move, along that move's directions (scenario, direction, column)."""
        slopes = np.zeros(directions.shape[:2])
        for curve, holding in self.holdings:
            at, along = moves[:, curve.span], directions[..., curve.span]
            slopes += (
                holding.slopes(at, along) if isinstance(holding, Repriced) else np.matvec(along, holding.gradient(at))
            )
        return slopes
