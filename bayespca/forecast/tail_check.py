"""A predictive check of the tails, on simulated histories that overlap as the real one does."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array, sum_of_squares
from bayespca._utils.checks import format_list
from bayespca._utils.display import Section
from bayespca._utils.findings import Finding
from bayespca._utils.intervals import summarise
from bayespca.forecast.forecast import Forecast
from bayespca.panel import positions as ps

_HISTORIES, _MIN_ROWS = 400, 3


def _histories(spans: Array, columns: int, rng: np.random.Generator) -> Iterator[Array]:
    """Simulate histories, whose standard Normal columns are changes of random walks over the spans."""
    times, which = np.unique(spans, return_inverse=True)
    starts, ends = which.reshape(spans.shape).T
    step_sizes, change_sizes = np.sqrt(np.diff(times, prepend=times[0]))[:, None], np.sqrt(np.diff(spans))
    for _ in range(_HISTORIES):
        walks = (step_sizes * rng.standard_normal((len(times), columns))).cumsum(axis=0)
        yield (walks[ends] - walks[starts]) / change_sizes


def _statistics(series: Array, observed: Array) -> Array:
    # NumPy is slow to reduce along the rows of a narrow matrix.
    seen, series = np.ascontiguousarray(observed.T), np.ascontiguousarray(series.T)
    centred = np.where(seen, series - series.mean(axis=1, where=seen, keepdims=True), 0)
    kurtosis = seen.sum(axis=1) * sum_of_squares(centred**2) / sum_of_squares(centred) ** 2
    return np.column_stack([centred.max(axis=1), -centred.min(axis=1), kurtosis]).ravel()


def tail_check(forecast: Forecast, ci_prob: float, rng: np.random.Generator) -> pd.DataFrame:
    """See `Fit.tails`."""
    panel, legs = forecast.panel, []
    for curve in panel.columns.curves:
        keys = curve.nearest(2, 5, 10)
        legs += [keys[:1], keys[-1:], [curve.columns[-1]], curve.nearest(2, 10), keys]
    weights, (unit, factor) = ps.positions(panel, legs), panel.unit
    weights = weights[(~np.isnan(ps.outcomes(panel.values, weights.to_numpy()))).sum(axis=0) > _MIN_ROWS]
    suffix = f" ({unit})" if unit else ""
    names = [f"largest rise{suffix}", f"largest fall{suffix}", "kurtosis"]
    table = _check(forecast, factor * weights.to_numpy(), ci_prob, rng)
    return table.set_axis(pd.MultiIndex.from_product([weights.index, names], names=["position", "statistic"]))


def loss_tail_check(forecast: Forecast, exposure: Array, ci_prob: float) -> pd.DataFrame:
    """See `RiskModel.tails`."""
    if not exposure.any() or (~np.isnan(ps.outcomes(forecast.panel.values, exposure[None]))).sum() <= _MIN_ROWS:
        raise ValueError("The portfolio has no exposure, or too few rows have all the maturities that it depends on.")
    table = _check(forecast, exposure[None], ci_prob, np.random.default_rng(forecast.seed))
    return table.set_axis(pd.Index(["largest loss", "largest gain", "kurtosis"], name="statistic"))


def _check(forecast: Forecast, weights: Array, ci_prob: float, rng: np.random.Generator) -> pd.DataFrame:
    panel, forecast = forecast.panel, forecast.thinned(_HISTORIES)
    real, draws = ps.outcomes(panel.values, weights), forecast.covariances
    observed, (exposures, residual), simulated = ~np.isnan(real), draws.exposures(weights), []
    for number, history in enumerate(_histories(panel.spans, draws.k + 1, rng)):
        index = number % len(draws)
        scores, rest = forecast.tails.from_normal(index, history[:, :-1], history[:, -1:])
        simulated.append(_statistics(scores @ exposures[index].T + rest * np.sqrt(residual[index]), observed))
    actual = _statistics(real, observed)
    table = pd.DataFrame(summarise(np.array(simulated), ci_prob)[:, 1:], columns=["median", "lower", "upper"])
    table.insert(0, "observed", actual)
    return table.assign(p_value=(np.array(simulated) >= actual).mean(axis=0))


def tail_section(table: pd.DataFrame, title: str = "Tails") -> Section:
    lines = [
        "Observed figures against simulated histories that overlap as the real one does. The p value is the share of "
        "those that are at least as extreme."
    ]
    if thin := dict.fromkeys(position for position, _ in table.index[table["p_value"] < 0.05]):
        text = f"History had larger moves than 95% of the model's simulated histories, for {format_list(thin, 4)}."
        lines.append(Finding(text, "thin_tails"))
    else:
        lines.append("None has a p value below 0.05.")
    return Section(title, lines, table.round({"p_value": 3}))
