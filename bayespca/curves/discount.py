"""From a curve's yields, whatever their kind, to discount factors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_choice
from bayespca.curves.bootstrap import WORTHLESS, Bootstrap
from bayespca.curves.compounding import PAYMENTS_PER_YEAR, from_continuous, to_continuous
from bayespca.curves.extrapolation import Discounter, Extrapolation, LogLinear, Regulatory
from bayespca.curves.interpolation import EXTRAPOLATIONS, Interpolation
from bayespca.curves.types import CurveType


@dataclass(frozen=True)
class Conventions:
    """How yields discount. What is None is left to the curve, or to the extrapolation."""

    compounding: str | None = None
    interpolation: str | None = None
    extrapolation: Extrapolation = None

    def __post_init__(self) -> None:
        check_choice("compounding", self.compounding, (None, *PAYMENTS_PER_YEAR))
        if not isinstance(self.extrapolation, Regulatory):
            name = "extrapolation, unless bp.SmithWilson or bp.ForwardConvergence,"
            check_choice(name, self.extrapolation, EXTRAPOLATIONS)
        Interpolation(self.interpolation or "linear")

    @property
    def regulatory(self) -> Regulatory | None:
        return self.extrapolation if isinstance(self.extrapolation, Regulatory) else None

    @property
    def between(self) -> Interpolation:
        """Refuses what lies beyond a curve, unless there is an extrapolation."""
        if isinstance(self.extrapolation, Regulatory):
            return Interpolation(self.interpolation or self.extrapolation.interpolation, "flat")
        return Interpolation(self.interpolation or "linear", self.extrapolation)

    @property
    def carrying(self) -> Interpolation:
        """The interpolation of a move, which is always carried beyond the maturities that have one."""
        return self.between if self.between.reaches_beyond else replace(self.between, extrapolation="flat")

    def compounding_of(self, curve: CurveType) -> str:
        if self.compounding or curve.compounding != "unknown":
            return self.compounding or curve.compounding
        return "semiannual" if curve.kind == "par" else "continuous"

    def is_plain(self, curve: CurveType) -> bool:
        """Whether each time's zero rate is a straight mix of the yields."""
        return curve.kind != "par" and not self.regulatory

    def describe(self, curve: CurveType) -> str:
        compounding = self.compounding_of(curve)
        rates = (
            f"par yields with {compounding} coupons, bootstrapped"
            if curve.kind == "par"
            else f"zero rates with {compounding} compounding"
        )
        if curve.compounding not in (compounding, "unknown"):
            rates += f" (as asked: the curve's own is {curve.compounding})"
        return (
            f"{rates}, {self.between.method.replace('_', '-')} interpolation, {self.regulatory or self.between.beyond}"
        )


def check_discounts(curve: CurveType) -> None:
    if curve.kind == "forward":
        raise ValueError(
            "These curves are forward rates, which do not discount cash flows. Read the publisher's spot (zero) curve "
            "instead, or give the portfolio as KeyRates."
        )


class DiscountCurve:
    """The discount factors at some ascending `times` above zero, for any yields at the base's `maturities`."""

    def __init__(self, base: pd.Series, curve: CurveType, conventions: Conventions, times: Array) -> None:
        check_discounts(curve)
        maturities, between, regulatory = base.index.to_numpy(dtype=float), conventions.between, conventions.regulatory
        if regulatory and regulatory.reach > maturities[-1]:
            raise ValueError(
                f"The extrapolation needs rates to {regulatory.reach:g} years, but the base curve ends at "
                f"{maturities[-1]:g}. Give a longer base curve, or start the extrapolation earlier."
            )
        # Later maturities play no part. A bootstrap has rates before the first, since its coupons need them.
        count = max(np.searchsorted(maturities, regulatory.reach if regulatory else times[-1]) + 1, 2)
        between.check(maturities, np.maximum(times, maturities[0]) if curve.kind == "par" else times, "the base curve")
        self.maturities, self.yields = maturities[:count], base.to_numpy(dtype=float)[:count]
        self.times, self.compounding = times, conventions.compounding_of(curve)
        self._bootstrap = Bootstrap(self.maturities, self.compounding, between.method) if curve.kind == "par" else None
        rates = self._zero_rates(self.yields[None])[0]
        # Par yields that are nearly too steep for any zero rate give one many times their own size.
        limit = np.minimum(WORTHLESS, 0.1 + 3 * np.abs(self.yields).max() / 100)
        if (impossible := ~(rates < limit)).any():
            raise ValueError(f"No zero rate at {self.maturities[impossible][0]:g} years gives the base curve's yields.")
        self._mix = conventions.carrying.weights(self.maturities, times) if conventions.is_plain(curve) else None
        self.discounter: Discounter = LogLinear(conventions.carrying.exact_weights(self.maturities, times) * times)
        self._is_regulatory = regulatory is not None
        if regulatory:
            knots = self.maturities if self._bootstrap is None else self._bootstrap.times
            self.discounter = regulatory.discounter(self.maturities, rates, times, between, knots)

    def _zero_rates(self, yields: Array) -> Array:
        if self._bootstrap is None:
            return to_continuous(yields / 100, self.compounding)
        return self._bootstrap.zero_rates(yields / 100)

    def factor_blocks(self, yields: Array, rows: int) -> Iterator[Array]:
        """Discount factors (curve, time) for `rows` curves at a time, in the precision of the yields (percent)."""
        prepared = yields if self._mix is not None else self.discounter.prepare(self._zero_rates(yields))
        for block in np.split(prepared, range(rows, len(prepared), rows)):
            if self._mix is None:
                yield self.discounter.factors(block)
            else:
                yield np.exp(-self.times * to_continuous(block @ self._mix / 100, self.compounding))

    def factors(self, yields: Array) -> Array:
        return next(self.factor_blocks(yields, len(yields)))

    def shifted_factors(self, shifts: Callable[[Array], Array]) -> Array:
        """Discount factors (curve, time), with `shifts` in decimals added to the base's continuous zero rates.

        Under a regulatory extrapolation the liquid part is shifted, and extrapolated again.
        """
        if not self._is_regulatory:
            return self.factors(self.yields[None]) * np.exp(-self.times * shifts(self.times))
        rates = self._zero_rates(self.yields[None]) + shifts(self.maturities)
        return self.discounter.factors(self.discounter.prepare(rates))

    def zero_rates(self, compounding: str, yields: Array | None = None) -> Array:
        """Zero rates in decimals: (curve, time), or (time,) for the base."""
        factors = self.factors(self.yields[None])[0] if yields is None else self.factors(yields)
        if not (factors > 0).all():
            raise ValueError(
                "The extrapolation gives a negative discount factor, which has no rate. Leave alpha to be solved."
            )
        return from_continuous(-np.log(factors) / self.times, compounding)
