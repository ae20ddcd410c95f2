"""Portfolios, which add, subtract and scale. `legs.py` has what they are made of."""

from dataclasses import dataclass, field
from typing import ClassVar

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_number, format_count
from bayespca.panel.base import Base, BaseCurve
from bayespca.panel.columns import Curve, about_curve
from bayespca.risk.books import Book, Holding

_MAX_LISTED = 12


class Portfolio:
    """Portfolios add, subtract and scale. All amounts are in one currency."""

    # So that a NumPy number times a portfolio is a portfolio.
    __array_ufunc__ = None

    @property
    def legs(self) -> tuple["Leg", ...]:
        raise NotImplementedError

    @property
    def allowances(self) -> tuple["Leg", ...]:
        """Positions that are not held, but stand for the error of a fitted hedge in the model's own scenarios."""
        return ()

    def with_allowances(self) -> "Portfolio":
        return Sum((*self.legs, *self.allowances))

    def __add__(self, other: "Portfolio") -> "Portfolio":
        if not isinstance(other, Portfolio):
            return NotImplemented
        return Sum((*self.legs, *other.legs), errors=(*self.allowances, *other.allowances))

    def __radd__(self, other: int) -> "Portfolio":
        """For `sum`, which starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __sub__(self, other: "Portfolio") -> "Portfolio":
        return self + -other if isinstance(other, Portfolio) else NotImplemented

    def __mul__(self, factor: float) -> "Portfolio":
        factor = check_number("A portfolio's factor", factor)
        legs, errors = (tuple(leg.scaled(factor) for leg in part) for part in (self.legs, self.allowances))
        return legs[0] if len(legs) == 1 and not errors else Sum(legs, errors=errors)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Portfolio":
        if check_number("A portfolio's divisor", divisor) == 0:
            raise ValueError("A portfolio cannot be divided by zero.")
        return self * (1 / divisor)

    def __neg__(self) -> "Portfolio":
        return self * -1

    def on(self, base: Base) -> Book:
        holdings = []
        for leg in self.legs:
            curve = base.columns.curve(leg.curve, "The portfolio")
            with about_curve(base.columns.name_in_results(curve)):
                holdings.append((curve, leg.holding(curve, base.of(curve))))
        return Book(tuple(holdings))

    def contents(self) -> list[str]:
        """A sentence on each part, with the file that it was read from."""
        more = [f"There are {len(self.legs):,} parts in all."] if len(self.legs) > _MAX_LISTED else []
        return [*(leg.summary() for leg in self.legs[:_MAX_LISTED]), *more]

    def notes(self, base: Base) -> list[str]:
        lines = (line for leg in self.legs for line in leg.describe(base.of(base.columns.curve(leg.curve))))
        allowance = ["The loss allows for the error of a hedge that was fitted to the same history."]
        return [*dict.fromkeys(lines), *self.contents(), *(allowance if self.allowances else ())]


class Leg(Portfolio):
    """A portfolio on one curve."""

    curve: str | None
    source: str | None
    # What one of its entries is called, and several.
    nouns: ClassVar[tuple[str, str]]

    @property
    def legs(self) -> tuple["Leg", ...]:
        return (self,)

    @property
    def schedule(self) -> Array:
        """The times, and the amounts or sensitivities."""
        raise NotImplementedError

    def summary(self) -> str:
        times, amounts = self.schedule
        span = " to ".join(dict.fromkeys(f"{years:.4g}" for years in (times.min(), times.max())))
        text = f"{self} at {span} years, {amounts.sum():z,.2f} in all."
        return f"{text} From {self.source}" if self.source else text

    def describe(self, base: BaseCurve) -> list[str]:
        """Sentences on the conventions that it is valued with on this base."""
        raise NotImplementedError

    def scaled(self, factor: float) -> "Leg":
        raise NotImplementedError

    def holding(self, curve: Curve, base: BaseCurve) -> Holding:
        raise NotImplementedError

    def __str__(self) -> str:
        return _counted([self])

    @property
    def _where(self) -> str:
        return "" if self.curve is None else f" on the {self.curve} curve"


def _counted(legs: list[Leg]) -> str:
    """Count the entries of legs that are of one kind and on one curve."""
    return format_count(sum(leg.schedule.shape[1] for leg in legs), *legs[0].nouns) + legs[0]._where


@dataclass(frozen=True)
class Sum(Portfolio):
    """Several portfolios held together."""

    parts: tuple[Leg, ...]
    errors: tuple[Leg, ...] = field(default=(), kw_only=True)

    @property
    def allowances(self) -> tuple[Leg, ...]:
        return self.errors

    @property
    def legs(self) -> tuple[Leg, ...]:
        return self.parts

    def __str__(self) -> str:
        kinds = dict.fromkeys((type(leg), leg.curve) for leg in self.parts)
        return " and ".join(_counted([leg for leg in self.parts if (type(leg), leg.curve) == key]) for key in kinds)
