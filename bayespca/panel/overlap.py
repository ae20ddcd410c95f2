"""What rows are worth. Twelve-month changes taken monthly share eleven of their twelve months."""

import numpy as np

from bayespca._utils.arrays import Array
from bayespca.panel.gaps import is_well_observed


def regular_spans(rows: int, overlap: float) -> Array:
    """The (start, end) of each of `rows` consecutive changes over `overlap` steps."""
    ends = np.arange(rows, dtype=float)
    return np.column_stack([ends - overlap, ends])


def variance_inflation(spans: Array) -> tuple[float, float]:
    """How many rows carry the information of one independent row: for a mean, and for a covariance.

    Two changes of a random walk correlate as far as their spans overlap. The first figure sums a row's correlations
    with all rows and the second their squares. Time is wrapped round, so a regular panel with changes over h steps
    gets exactly h and (2 h^2 + 1) / (3 h), and a missing month or a holiday counts for what it is.
    """
    starts, ends = spans.T
    lengths = ends - starts
    period = ends[-1] - ends[0] + (np.median(np.diff(ends)) if len(ends) > 1 else 1)
    for_mean = for_covariance = 1.0
    for lag in range(1, 10**6):
        laps, later = np.divmod(np.arange(lag, len(ends) + lag), len(ends))
        shared = np.maximum(ends - np.maximum(starts[later] + laps * period, starts), 0)
        if not shared.any():
            break
        correlation = shared / np.sqrt(lengths * lengths[later])
        for_mean += 2 * correlation.mean()
        for_covariance += 2 * (correlation**2).mean()
    return float(for_mean), float(for_covariance)


def clustering(changes: Array, inflation: float, rows_per_year: float) -> float:
    """How many times less the rows say about a variance than their overlap suggests, because large moves come in runs.

    It is the long-run variance of the three leading scores' squares, with Bartlett's weights over two years, against
    that of Normal rows with this `inflation` from overlap. It is 1 unless Normal rows could hardly have given it.
    """
    changes = changes[:, is_well_observed(~np.isnan(changes))]
    centred, count = np.nan_to_num(changes - np.nanmean(changes, axis=0)), len(changes)
    variances, axes = np.linalg.eigh(centred.T @ centred / count)
    leading = np.flatnonzero(variances > 1e-12 * variances[-1])[-3:]
    if (lags := int(min(2 * rows_per_year, count / 4))) < 2 or not len(leading):
        return 1.0
    squares = (centred @ axes[:, leading]) ** 2 / variances[leading]
    weighted = (1 - np.arange(lags) / lags) @ autocorrelation(squares)[:lags]
    ratio = float((squares.var(axis=0) * (2 * weighted - 1)).mean() / (2 * inflation))
    # The first term is the error of Bartlett's estimator, and the second that of a ChiSquare's variance.
    error = np.sqrt((4 * lags / 3 + 14 * inflation) / (count * len(leading)))
    return ratio if ratio > 1 + 3 * error else 1.0


def autocorrelation(series: Array) -> Array:
    """Each column's autocorrelation at lags up to half its length."""
    n = len(series)
    power = np.abs(np.fft.rfft(series - series.mean(axis=0), 2 * n, axis=0)) ** 2
    covariance = np.fft.irfft(power, axis=0)[: n // 2 + 1]
    return covariance / np.maximum(covariance[0], np.finfo(float).tiny)


def estimate_overlap(centred: Array) -> tuple[float, bool]:
    """The rows per change of a matrix without dates, and whether it looks like levels instead of changes."""
    n = len(centred)
    if n < 8:
        return 1.0, False
    left, singular, _ = np.linalg.svd(np.nan_to_num(centred), full_matrices=False)
    scores = left[:, :3][:, singular[:3] > 1e-8 * singular[0]]
    error = 1 / np.sqrt(scores.size)
    # A step enters one row and leaves h rows later, so the rows' differences correlate -1/2 at lag h and nowhere
    # else. That pins h far better than the slowly dying correlations of the rows themselves.
    echo = autocorrelation(np.diff(scores, axis=0)).mean(axis=1)
    correlations = autocorrelation(scores)
    lag = 2 + int(echo[2:].argmin())
    if echo[lag] < -max(0.2, 4 * error) and correlations[1].mean() > 0.2:
        return float(lag), False
    pooled = correlations[1:].mean(axis=1)
    alive = np.logical_and.accumulate(pooled > 3 * error)
    inflation = 1 + 2 * (pooled[alive] ** 2).sum()
    return float(3 * inflation + np.sqrt(9 * inflation**2 - 8)) / 4, bool(correlations[1, 0] > 0.9)
