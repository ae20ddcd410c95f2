"""What a backtest scores, as portfolios whose loss is the figure wanted."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca.curves.types import CurveType
from bayespca.panel.base import base_of
from bayespca.panel.columns import Columns, Curve, about_curve, find_maturities, nearest
from bayespca.panel.histories import for_each
from bayespca.panel.positions import LEGS, position_name
from bayespca.reading.labels import format_maturity
from bayespca.risk.legs import KeyRates, as_portfolio
from bayespca.risk.portfolios import Portfolio

type Positions = Sequence[float | Sequence[float]]
type Frames = dict[str | None, pd.DataFrame]


def scored_positions(
    first_known: Frames, whole: Frames, maturities: Any, positions: Any, portfolios: Mapping[str, Any]
) -> dict[str, Portfolio]:
    columns, names = _available(whole, maturities), list(whole)
    usual = {curve.name: _usual(first_known[curve.name][curve.maturities]) for curve in columns.curves}
    scored: dict[str, Portfolio] = {}
    for curve, wanted in zip(columns.curves, for_each("positions", positions, names, []).values(), strict=True):
        if wanted is None:
            keys = usual[curve.name][nearest(usual[curve.name], 2, 5, 10)].tolist()
            wanted = [*keys, (keys[0], keys[-1]), keys][: 2 * len(keys) - 1]
        if isinstance(wanted, str) or not isinstance(wanted, Iterable):
            raise ValueError(f"positions must be a list, such as [10, (2, 10)], not {wanted!r}.")
        for years in wanted:
            legs = curve.find(list(np.atleast_1d(years)))
            if len(legs) not in LEGS or len(set(legs)) < len(legs):
                raise ValueError(
                    "A position is one, two or three different maturities, not "
                    f"{format_list(columns.maturities[legs])}."
                )
            weights = tuple(zip(columns.maturities[legs], -LEGS[len(legs)], strict=True))
            scored[position_name(columns, legs)] = KeyRates(weights, curve=curve.name)
    for first, second in combinations(names if positions is None else [], 2):
        if len(shared := np.intersect1d(usual[first], usual[second])):
            years = shared[nearest(shared, 10)[0]]
            basis = KeyRates({years: -1}, curve=first) + KeyRates({years: 1}, curve=second)
            scored[f"{first} less {second} {format_maturity(years)}"] = basis

    flat = base_of(columns, (), {curve.name: _flat(whole[curve.name]) for curve in columns.curves})
    for name, portfolio in portfolios.items():
        if name in scored:
            raise ValueError(f"The portfolio {name!r} has the name of a position. Rename it.")
        scored[name] = as_portfolio(portfolio)
        # Reaching beyond every maturity that there is would fail at every date.
        scored[name].on(flat)
    if not scored:
        raise ValueError("There is nothing to score: give positions or a portfolio.")
    return scored


def _flat(curves: pd.DataFrame) -> pd.Series:
    base = pd.Series(1.0, curves.columns)
    base.attrs = curves.attrs
    return base


def _available(frames: Frames, maturities: Any) -> Columns:
    curves, start = [], 0
    for (name, frame), wanted in zip(
        frames.items(), for_each("maturities", maturities, list(frames)).values(), strict=True
    ):
        years = frame.columns.to_numpy()
        if wanted is not None and not isinstance(wanted, str):
            with about_curve(name):
                years = years[np.unique(find_maturities(list(wanted), years))]
        curves.append(Curve(years, CurveType.of(frame), name=name, start=start))
        start += len(years)
    return Columns(tuple(curves))


def _usual(known: pd.DataFrame) -> Array:
    """The maturities that were best observed when the backtest begins."""
    counts = known.tail(120).count()
    return counts.index[counts == counts.max()].to_numpy()
