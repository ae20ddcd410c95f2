"""What each view changed, and whether the data contradict it."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayespca._utils.arrays import Array
from bayespca._utils.findings import Finding, Severity
from bayespca._utils.intervals import interval_probabilities, summarise
from bayespca.covariance.factored import Covariances
from bayespca.model.scaling import Scaling
from bayespca.model.views import Conditions, Figure, History, View, Volatility
from bayespca.reading.frames import When

_CONTRADICTED_BELOW = 0.05


def figures(views: Sequence[View], conditions: Conditions) -> list[tuple[str, Figure]]:
    """The views as named figures. Another history is shown by the volatilities that it speaks for."""
    panel, found = conditions.panel, list[tuple[str, Figure]]()
    for view in views:
        if not isinstance(view, History):
            found.append((str(view), view))
            continue
        deviations = np.sqrt(pd.DataFrame(view.rows_beside(panel) ** 2).mean().to_numpy())
        for column in (column for column in panel.columns.nearest(2, 10, 30) if deviations[column] > 0):
            curve = panel.columns.name_in_results(panel.columns.curve_of(column))
            bp = conditions.volatility(column)(deviations[[column]]).item()
            give_or_take = bp / np.sqrt(2 * view.rows(panel))
            figure = Volatility(float(panel.columns.years[column]), bp, give_or_take=give_or_take, curve=curve)
            found.append((f"{view}: {figure}", figure))
    return found


def measure(views: Sequence[View], draws: Covariances, conditions: Conditions) -> Array:
    """Each figure in each draw (draw, figure), in the user's units."""
    columns = []
    for _, figure in figures(views, conditions):
        constraint = figure.constraint(conditions)
        value = constraint.figure(draws.dense([constraint.first, constraint.second]))
        columns.append(figure.from_model(conditions, value))
    return np.column_stack(columns)


def figure_factors(scaling: Scaling, date: When) -> Array:
    """What each figure is multiplied by at a date. Correlations do not change."""
    factors, conditions = scaling.factors(date), Conditions.latest(scaling.rows, scaling.tails)
    pairs = (figure.constraint(conditions)[:2] for _, figure in figures(scaling.views, conditions))
    return np.array([factors[first] if first == second else 1 for first, second in pairs])


def view_table(
    views: Sequence[View], conditions: Conditions, alone: Array, posterior: Array, ci_prob: float
) -> pd.DataFrame:
    """See `Fit.views`."""
    names, stated = zip(*figures(views, conditions), strict=True)
    value, sd = np.array([(figure.value, figure.give_or_take) for figure in stated], dtype=float).T
    reach = NormalDist().inv_cdf(interval_probabilities(ci_prob)[1]) * sd
    table = pd.DataFrame({"prior": value, "prior_lower": value - reach, "prior_upper": value + reach}, list(names))
    for name, draws in (("data", alone), ("posterior", posterior)):
        table[[name, f"{name}_lower", f"{name}_upper"]] = summarise(draws, ci_prob)[:, 1:]
    below = ndtr((value - alone) / sd).mean(axis=0)
    table["p_value"] = 2 * np.minimum(below, 1 - below)
    table["contradicted"] = table["p_value"] < _CONTRADICTED_BELOW
    return table.rename_axis("view")


def contradictions(table: pd.DataFrame) -> list[Finding]:
    sentences = (
        f"The data contradict the view on {name}: it says {row.prior:.3g}, and they say {row.data:.3g} "
        f"({row.data_lower:.3g} to {row.data_upper:.3g})."
        for name, row in table[table["contradicted"]].iterrows()
    )
    return [Finding(sentence, "contradicted_view", Severity.WARNING) for sentence in sentences]
