"""Solvency II's two ways of extending a curve towards an ultimate forward rate (UFR)."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
from numpy.polynomial import chebyshev

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_number, format_list
from bayespca.curves.interpolation import Interpolation

_MIN_ALPHA, _MAX_ALPHA, _ALPHA_NODES = 0.05, 1.0, 12
_FORWARD_TOLERANCE, _HALVINGS = 1e-4, 10


class Discounter:
    """From continuous zero rates (curve, maturity), in decimals, to discount factors (curve, time).

    It takes two steps, since the second is quickest on a few curves at a time and the first on many.
    """

    def prepare(self, rates: Array) -> Array:
        return rates

    def factors(self, prepared: Array) -> Array:
        raise NotImplementedError


@dataclass(frozen=True)
class LogLinear(Discounter):
    exponents: Array
    constant: Array | None = None

    def factors(self, prepared: Array) -> Array:
        logs = -prepared @ self.exponents.astype(prepared.dtype)
        if self.constant is not None:
            logs -= self.constant.astype(prepared.dtype)
        return np.exp(logs, out=logs)


@dataclass(frozen=True)
class Regulatory:
    """An extrapolation that is worked out afresh from each scenario's liquid rates."""

    ufr: float

    # Of the zero rates that it starts from, unless the portfolio says otherwise.
    interpolation: ClassVar[str] = "linear"

    def __post_init__(self) -> None:
        check_number("ufr, in percent,", self.ufr, above=0.25, below=25)

    @property
    def _ultimate(self) -> float:
        return float(np.log1p(self.ufr / 100))

    @property
    def reach(self) -> float:
        """The longest maturity that it reads."""
        raise NotImplementedError

    def discounter(
        self, maturities: Array, base: Array, times: Array, between: Interpolation, knots: Array
    ) -> Discounter:
        """`base` has today's rates. A method that interpolates must also pass through the curve at the `knots`."""
        raise NotImplementedError


@dataclass(frozen=True)
class SmithWilson(Regulatory):
    """Smith-Wilson extrapolation, as Solvency II has it until 29 January 2027, and as the UK has it.

    It is fitted to the zero rates at each of the base curve's maturities up to the last liquid point.

    Parameters
    ----------
    ufr : float
        The ultimate forward rate, in percent and annually compounded.
    last_liquid : float, default 20
        The last liquid point, in years. The curve beyond it is not used.
    alpha : float, optional
        The speed of convergence. By default, in each scenario, the least from 0.05 to 1 that brings the forward rate
        within one basis point of the UFR at the convergence point.
    convergence_point : float, optional
        In years. By default 40 past the last liquid point, and at least 60.

    Examples
    --------
    >>> import bayespca as bp
    >>> liability = bp.CashFlows({60: -100}, extrapolation=bp.SmithWilson(ufr=3.3, last_liquid=10))
    """

    last_liquid: float = 20
    alpha: float | None = None
    _: KW_ONLY
    convergence_point: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("last_liquid, in years,", self.last_liquid, above=0)
        if self.alpha is not None:
            check_number("alpha", self.alpha, above=0.001, below=10)
        if self.convergence_point is not None:
            check_number("convergence_point, in years,", self.convergence_point, above=self.last_liquid)

    def __str__(self) -> str:
        alpha = "solved in each scenario" if self.alpha is None else f"{self.alpha:g}"
        return (
            f"Smith-Wilson extrapolation from {self.last_liquid:g} years to a UFR of {self.ufr:g}%, with alpha {alpha}"
        )

    @property
    def reach(self) -> float:
        return self.last_liquid

    def discounter(
        self, maturities: Array, base: Array, times: Array, between: Interpolation, knots: Array
    ) -> "WilsonCurve":
        liquid = np.append(knots[knots < self.last_liquid - 1e-6], self.last_liquid)
        period = (self.convergence_point or max(self.last_liquid + 40, 60)) - self.last_liquid
        return WilsonCurve(
            liquid, between.exact_weights(maturities, liquid), self._ultimate, self.alpha, period, base, times
        )


def _wilson(alpha: float, first: Array, second: Array) -> Array:
    near, far = np.minimum.outer(first, second), np.maximum.outer(first, second)
    return alpha * near - (np.exp(-alpha * (far - near)) - np.exp(-alpha * (far + near))) / 2


class WilsonCurve(Discounter):
    """Works on x(t), the discount factor over that of the UFR, which is linear in its values at the liquid points.

    Beyond the last of them, L, it is x(L) + x'(L) (1 - exp(-alpha (t - L))) / alpha. The weights that give x'(L) barely
    change with alpha, so a polynomial stands for them, and no scenario solves a system of its own. Between the liquid
    points, where alpha matters still less, the base curve's is used.
    """

    def __init__(
        self,
        liquid: Array,
        weights: Array,
        ultimate: float,
        alpha: float | None,
        period: float,
        base: Array,
        times: Array,
    ) -> None:
        self._liquid, self._weights, self._ultimate, self._given, self._period = (
            liquid,
            weights,
            ultimate,
            alpha,
            period,
        )
        if alpha is None:
            nodes = chebyshev.chebpts1(_ALPHA_NODES)
            self._slopes = chebyshev.chebfit(
                nodes, [self._slope(alpha) for alpha in self._alpha_at(nodes)], len(nodes) - 1
            )
        else:
            self._slopes = self._slope(alpha)[None]
        self.alpha = float(self._beyond(self._excess(base[None]))[0][0])
        if alpha is None and self.alpha > 0.999 * _MAX_ALPHA:
            raise ValueError(
                f"No alpha up to {_MAX_ALPHA:g} brings the base curve's forward rate to the UFR. Give one."
            )
        # Times are ascending.
        inside, outside = np.split(times, [np.searchsorted(times, liquid[-1], side="right")])
        within = np.linalg.solve(_wilson(self.alpha, liquid, liquid), _wilson(self.alpha, liquid, inside))
        self._past, self._ultimate_beyond = outside - liquid[-1], ultimate * outside
        self._within = np.vstack([within, np.ones(len(inside))]) * np.exp(-ultimate * inside)

    @staticmethod
    def _alpha_at(place: Array) -> Array:
        """Map a place from -1 to 1 onto the range of alpha, on a log scale."""
        return _MIN_ALPHA * np.exp(np.log(_MAX_ALPHA / _MIN_ALPHA) * (place + 1) / 2)

    def _slope(self, alpha: float) -> Array:
        liquid = self._liquid
        slopes = alpha * (np.exp(-alpha * (liquid[-1] - liquid)) - np.exp(-alpha * (liquid[-1] + liquid))) / 2
        return np.linalg.solve(_wilson(alpha, liquid, liquid), slopes)

    def _excess(self, rates: Array) -> Array:
        return np.expm1((self._ultimate - rates @ self._weights) * self._liquid)

    def _beyond(self, excess: Array) -> tuple[Array, Array]:
        """Each curve's alpha and x'(L)."""
        slopes, last = self._slopes @ excess.T, 1 + excess[:, -1]
        if self._given is not None:
            return np.full(len(excess), self._given), slopes[0]

        def miss(place: Array) -> Array:
            """Above zero until the forward rate at the convergence point is close enough."""
            alpha, slope = self._alpha_at(place), chebyshev.chebval(place, slopes, tensor=False)
            left = np.exp(-alpha * self._period)
            return np.abs(slope) * left - _FORWARD_TOLERANCE * (last + slope * (1 - left) / alpha)

        low, width = np.full(len(excess), -1.0), 2.0
        for _ in range(_HALVINGS):
            width /= 2
            low += width * (miss(low + width) > 0)
        at_low, at_high = np.maximum(miss(low), 0), np.minimum(miss(low + width), 0)
        place = low + width * at_low / np.maximum(at_low - at_high, 1e-300)
        return self._alpha_at(place), chebyshev.chebval(place, slopes, tensor=False)

    def prepare(self, rates: Array) -> Array:
        alpha, slope = self._beyond(excess := self._excess(rates))
        columns = [excess, np.ones(len(rates)), alpha, slope / alpha, 1 + excess[:, -1] + slope / alpha]
        return np.column_stack(columns).astype(rates.dtype)

    def factors(self, prepared: Array) -> Array:
        kind, (alpha, to_come, limit) = prepared.dtype, prepared.T[-3:, :, None]
        beyond = np.exp(alpha * -self._past.astype(kind))
        beyond *= -to_come
        beyond += limit
        beyond *= np.exp(-self._ultimate_beyond).astype(kind)
        return np.hstack([prepared[:, :-3] @ self._within.astype(kind), beyond])


@dataclass(frozen=True)
class ForwardConvergence(Regulatory):
    """The extrapolation that replaces Smith-Wilson in the EU on 30 January 2027.

    Beyond the first smoothing point, forward rates converge from the last liquid forward rate to the UFR.

    Parameters
    ----------
    ufr : float
        The ultimate forward rate, in percent and annually compounded.
    first_smoothing_point : float, default 20
        In years.
    speed : float, default 0.11
        The speed of convergence: 0.4 for the Swedish krona.
    weights : dict or pandas.Series, optional
        Each liquid maturity's weight in the last liquid forward rate. They add up to 1. The first smoothing point's is
        on the forward rate up to it from the liquid maturity before, and each later one's on that from the first
        smoothing point. The liquid maturity before is the last that is listed with weight 0, or else the base curve's.
        By default the first smoothing point has all the weight.

    Examples
    --------
    >>> import bayespca as bp
    >>> method = bp.ForwardConvergence(ufr=3.3, weights={15: 0, 20: 0.33, 25: 0.12, 30: 0.48, 40: 0.04, 50: 0.03})
    """

    first_smoothing_point: float = 20
    speed: float = 0.11
    weights: Mapping[float, float] | Iterable[tuple[float, float]] | None = None

    interpolation: ClassVar[str] = "flat_forward"

    def __post_init__(self) -> None:
        super().__post_init__()
        point = check_number("first_smoothing_point, in years,", self.first_smoothing_point, above=0)
        check_number("speed", self.speed, above=0, below=2)
        try:
            given = dict({point: 1.0} if self.weights is None else self.weights)
        except (TypeError, ValueError):
            raise ValueError("weights must be a dictionary or Series from years to weights.") from None
        weights = sorted(
            (check_number("A maturity", years, above=0), check_number("A weight", w)) for years, w in given.items()
        )
        if wrong := [years for years, weight in weights if weight < 0 or (weight and years < point)]:
            raise ValueError(
                f"The weights at {format_list(wrong)} years are negative, or before the first smoothing point."
            )
        if abs((total := sum(weight for _, weight in weights)) - 1) > 1e-6:
            raise ValueError(f"The weights must add up to 1, not {total:g}.")
        object.__setattr__(self, "weights", tuple(weights))

    def __str__(self) -> str:
        return (
            f"forward convergence from {self.first_smoothing_point:g} years to a UFR of {self.ufr:g}%, at speed "
            f"{self.speed:g}"
        )

    @property
    def _weights(self) -> dict[float, float]:
        return dict(self.weights or ())

    @property
    def reach(self) -> float:
        return max(years for years, weight in self._weights.items() if weight)

    def liquid_points(self, maturities: Array) -> dict[float, float]:
        """The weights, with 0 for the liquid maturity before the first smoothing point."""
        point = self.first_smoothing_point
        before = max([years for years in self._weights if years < point] or [0, *maturities[maturities < point]])
        return {float(before): 0.0} | {years: weight for years, weight in self._weights.items() if weight}

    def discounter(
        self, maturities: Array, base: Array, times: Array, between: Interpolation, knots: Array
    ) -> Discounter:
        point = self.first_smoothing_point

        def exponents(years: Array) -> Array:
            return between.exact_weights(maturities, years) * years

        before = min(self.liquid_points(maturities))
        others = np.array([before if years == point else years for years in self._weights], dtype=float)
        at_point = exponents(np.array([float(point)]))
        last_liquid_forward = (exponents(others) - at_point) / (others - point) @ list(self._weights.values())
        past = np.maximum(times - point, 0)
        carried = -np.expm1(-self.speed * past) / self.speed
        return LogLinear(
            exponents(np.minimum(times, point)) + np.outer(last_liquid_forward, carried),
            self._ultimate * (past - carried),
        )


type Extrapolation = str | Regulatory | None
