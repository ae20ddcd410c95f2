"""Scenarios to hand on: on a grid of the user's, with their scores, and from the user's own drivers."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array, check_memory
from bayespca._utils.checks import check_integer, format_list, warn
from bayespca.classical.axes import component_names
from bayespca.curves.discount import Conventions, DiscountCurve
from bayespca.curves.extrapolation import Extrapolation
from bayespca.forecast.forecast import MAX_SCENARIOS, Batch, Forecast
from bayespca.panel.base import Base, BaseCurve
from bayespca.panel.columns import Curve, about_curve, as_years, named
from bayespca.panel.histories import for_each
from bayespca.reading.frames import numeric
from bayespca.reading.labels import format_maturity
from bayespca.reading.moves import read_drivers

DEFAULT_COUNT = 100_000

type Drivers = pd.DataFrame | Array | str | os.PathLike[str]


def driven(forecast: Forecast, drivers: Drivers | None, count: int | None) -> tuple[Forecast, pd.Index]:
    """The forecast with the user's drivers, and the scenarios' numbers: the drivers' own, if they have some."""
    if drivers is None:
        return forecast, _numbered(check_integer("n", DEFAULT_COUNT if count is None else count, 1, MAX_SCENARIOS))
    if isinstance(drivers, str | os.PathLike):
        drivers = read_drivers(drivers)
    if np.asarray(drivers).ndim not in (1, 2):
        raise ValueError("drivers must be a table, with a row for each scenario and a column for each component.")
    table, k = pd.DataFrame(drivers), forecast.covariances.k
    table = numeric(table.set_index("scenario") if "scenario" in table else table)
    names = [str(name).upper().replace(" ", "") for name in table.columns]
    if any(name.startswith("PC") for name in names):
        if set(names) != set(component_names(len(names))):
            raise ValueError(f"The drivers' columns must run from PC1 without a gap, not {format_list(table.columns)}.")
        table = table.set_axis(names, axis=1)[component_names(len(names))]
    values = table.to_numpy()
    if not 0 < values.shape[1] <= k or np.isnan(values).any():
        raise ValueError(f"drivers must have from 1 to {k} columns, one for each component, and no gaps.")
    if count not in (None, len(values)):
        raise ValueError(f"There are {len(values):,} rows of drivers, but n is {count}. Leave n out.")
    # Five standard errors of a mean or a correlation, and no less than would matter.
    limit = max(5 / np.sqrt(len(values)), 0.05)
    if (
        np.abs(values.mean(axis=0)).max() > limit
        or np.abs(values.T @ values / len(values) - np.eye(values.shape[1])).max() > 1.5 * limit
    ):
        warn("The drivers are not independent standard Normals, so these scenarios do not have the model's law.")
    check_integer("The number of drivers", len(values), 1, MAX_SCENARIOS)
    return replace(forecast, drivers=values), table.index if table.index.name == "scenario" else _numbered(len(values))


def _numbered(count: int) -> pd.Index:
    return pd.RangeIndex(1, count + 1, name="scenario")


def scenario_table(
    forecast: Forecast, base: Base, numbers: pd.Index, maturities: Any, extrapolation: Extrapolation
) -> pd.DataFrame:
    """See `RiskModel.scenario_table`."""
    curves, conventions = base.columns.curves, Conventions(extrapolation=extrapolation)
    labels, parts, kinds = [], [], []
    for curve, wanted in zip(
        curves, for_each("maturities", maturities, [curve.name for curve in curves]).values(), strict=True
    ):
        name, start = base.columns.name_in_results(curve), base.of(curve)
        with about_curve(name):
            years = curve.maturities if wanted is None else np.unique(as_years(wanted))
            parts.append(_on_grid(curve, start, conventions, years))
        labels += [named(name, format_maturity(float(maturity))) for maturity in years]
        kind = (
            replace(start.type, kind="zero", compounding=conventions.compounding_of(start.type))
            if conventions.regulatory
            else start.type
        )
        kinds.append(str(kind) if name is None else f"{name}: {kind}")
    k, count = forecast.covariances.k, len(numbers)
    check_memory(count * (k + len(labels)), "The scenarios", "Ask for fewer, or for fewer maturities.")
    values = np.empty((count, k + len(labels)))

    def keep(batch: Batch) -> None:
        moves = forecast.moves(base.yields, batch.changes)
        values[batch.numbers] = np.hstack(
            [batch.scores, *(part(moves[:, curve.span]) for curve, part in zip(curves, parts, strict=True))]
        )

    forecast.each_batch(count, keep)
    table = pd.DataFrame(values, numbers, [*component_names(k), *labels], copy=False)
    table.insert(0, "seed", forecast.seed)
    table.insert(0, "base_date", pd.NaT if base.date is None else base.date)
    table.attrs = {"yields": "; ".join(kinds), "units": "percent"}
    return table


def _on_grid(curve: Curve, base: BaseCurve, conventions: Conventions, years: Array) -> Callable[[Array], Array]:
    """A function from moves at the modelled maturities to yields at others."""
    if conventions.regulatory:
        discount = DiscountCurve(base.whole, base.type, conventions, years)
        carry = conventions.carrying.weights(curve.maturities, discount.maturities)
        return lambda moves: 100 * discount.zero_rates(discount.compounding, discount.yields + moves @ carry)
    maturities = base.whole.index.to_numpy()
    conventions.between.check(maturities, years, "the base curve", "The grid")
    start, carry = (
        base.whole.to_numpy() @ conventions.between.weights(maturities, years),
        conventions.carrying.weights(curve.maturities, years),
    )
    return lambda moves: start + moves @ carry
