"""The spreads and butterflies on which a covariance is checked."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca.panel.columns import Columns
from bayespca.panel.panel import Panel

LEGS = {1: np.array([1.0]), 2: np.array([-1.0, 1.0]), 3: np.array([-1.0, 2.0, -1.0])}


def position_name(columns: Columns, legs: Sequence[int]) -> str:
    return columns.label(*legs) + {1: "", 2: " spread", 3: " butterfly"}[len(legs)]


def positions(panel: Panel, legs: list[list[int]]) -> pd.DataFrame:
    """Weights (position, maturity) for one, two or three columns each: a yield, a spread or a butterfly."""
    size, found = len(panel.columns), {}
    for columns in filter(lambda columns: len(columns) in LEGS, legs):
        name = position_name(panel.columns, columns)
        found[name] = np.zeros(size)
        found[name][columns] = LEGS[len(columns)]
    weights = np.reshape(list(found.values()), (-1, size))
    return pd.DataFrame(weights, pd.Index(found, name="position"), panel.columns.index)


def headline_positions(panel: Panel) -> pd.DataFrame:
    """The wide and the narrow spreads and butterflies that a report shows."""
    legs = []
    for curve in panel.columns.curves:
        columns = list(curve.columns)
        ends, middle = [columns[0], columns[-1]], columns[(len(columns) - 1) // 2]
        spreads = [ends, curve.nearest(2, 10), curve.nearest(9, 10)]
        butterflies = [
            curve.nearest(2, 5, 10),
            [ends[0], middle, ends[1]],
            columns[:3],
            curve.nearest(9, 10, 11),
            columns[-3:],
        ]
        legs += sorted((found for found in spreads + butterflies if len(set(found)) == len(found) > 1), key=len)
    return positions(panel, legs)


def checked_positions(panel: Panel) -> pd.DataFrame:
    """The headline positions, then every spread and butterfly of adjacent maturities."""
    adjacent = [legs for curve in panel.columns.curves for count in (2, 3) for legs in curve.adjacent(count)]
    every = pd.concat([headline_positions(panel), positions(panel, adjacent)])
    return every[~every.index.duplicated()]


def outcomes(values: Array, weights: Array) -> Array:
    """Each position's value on each row (row, position); NaN where one of its legs is missing."""
    return np.where(np.isnan(values).astype(float) @ (weights != 0).T > 0, np.nan, np.nan_to_num(values) @ weights.T)


def observed_standard_deviations(panel: Panel, weights: Array) -> Array:
    """The classical standard deviation of positions, each on the rows that have all its legs."""
    return pd.DataFrame(outcomes(panel.values, weights)).std().to_numpy()


def hedged(components: Array, column: int, hedges: list[int]) -> Array:
    """Weights for one maturity with its exposure to every component cancelled by others."""
    weights = np.zeros(len(components))
    weights[hedges] = -np.linalg.lstsq(components[hedges].T, components[column])[0]
    weights[column] += 1
    return weights
