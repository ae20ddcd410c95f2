"""A value at risk by curve: each one's share, each one alone, and the diversification between them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.intervals import interval_probabilities
from bayespca.risk.tail import Tail

COLUMNS = ["estimate", "lower", "upper", "monte_carlo_error"]
_SHARE_GRADIENTS = 4


def by_curve(whole: Tail, ci_prob: float) -> pd.DataFrame:
    """Split a value at risk by curve, on the same scenarios. The intervals are of each draw's own figure."""
    valuer, curves = whole.valuer, whole.valuer.book.curves
    parts = [replace(valuer, book=valuer.book.on_curve(curve)) for curve in curves]
    alone = [whole] if len(parts) == 1 else [Tail(part, whole.level, whole.count) for part in parts]
    total, total_draws = whole.estimate[0], whole.draws(ci_prob)

    def row(estimate: float, draws: Array, error: float) -> list[float]:
        return [estimate, *np.quantile(draws, interval_probabilities(ci_prob)), error]

    losses = np.array([part.loss(whole.near.changes) for part in parts])
    fractions = losses.mean(axis=1) / (losses.mean(axis=1).sum() or 1)
    errors = (losses - fractions[:, None] * losses.sum(axis=0)).std(axis=1) / np.sqrt(losses.shape[1])
    moved = _fractions_of_variance(whole)
    rows, alone_draws = {}, [tail.draws(ci_prob) for tail in alone]
    for curve, fraction, error, deviations in zip(
        curves, fractions, errors, moved - moved.mean(axis=1, keepdims=True), strict=True
    ):
        error = np.hypot(error, fraction * whole.errors[0])
        rows["share", curve.name] = row(fraction * total, (fraction + deviations) * total_draws, error)
    for curve, tail, draws in zip(curves, alone, alone_draws, strict=True):
        rows["alone", curve.name] = row(tail.estimate[0], draws, tail.errors[0])
    # As if the figures' errors were independent, which overstates it.
    error = np.linalg.norm([tail.errors[0] for tail in (whole, *alone)]) if len(parts) > 1 else 0.0
    saved = sum(tail.estimate[0] for tail in alone) - total
    rows["diversification", "all"] = row(saved, np.sum(alone_draws, axis=0) - total_draws, float(error))
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows, names=["figure", "curve"]), COLUMNS)


def _fractions_of_variance(whole: Tail) -> Array:
    """Each curve's part of the first-order variance of the loss, (curve, draw)."""
    forecast, gradients = whole.valuer.forecast, whole.gradients[:: -(-len(whole.gradients) // _SHARE_GRADIENTS)]
    gradients = (gradients * forecast.state_factors(whole.level)).T
    parts = (gradients * forecast.covariances.times(gradients)).sum(axis=2)
    sums = np.array([parts[:, curve.span].sum(axis=1) for curve in whole.valuer.book.curves])
    return sums / np.maximum(sums.sum(axis=0), 1e-300)
