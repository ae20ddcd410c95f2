"""Rank-normalised split R-hat and bulk and tail ESS (Vehtari and others, 2021), for many quantities at once.

These are ArviZ's statistics, and tests hold them to its values. ArviZ takes one quantity at a time, which for a
hundred loadings costs several times the sampling itself.
"""

import math
from functools import lru_cache

import numpy as np
from scipy import fft
from scipy.special import ndtri

from bayespca._utils.arrays import Array
from bayespca._utils.parallel import map_on_threads

STATISTICS = ["r_hat", "ess_bulk", "ess_tail"]

# Those of az.summary.
_TAIL_PROBABILITIES = (0.11, 0.89)
_BLOCK_CELLS = 200_000
_FIRST_LAGS = 21


def convergence(*groups: Array) -> Array:
    """`STATISTICS` (quantity, 3) of one or more groups of draws (chain, draw, quantity)."""
    chains, count, _ = groups[0].shape
    series = [quantity for group in groups for quantity in group.reshape(chains * count, -1).T]
    cells = len(series) * chains * count
    # Blocks that fit the processor's cache, and an even number of them so that two cores finish together.
    parts = 1 if cells <= _BLOCK_CELLS // 4 else 2 * math.ceil(cells / (2 * _BLOCK_CELLS))
    blocks = np.array_split(np.arange(len(series)), min(parts, len(series)))
    return np.vstack(map_on_threads(lambda block: _block(np.array([series[i] for i in block], float), chains), blocks))


@lru_cache(maxsize=4)
def _normal_scores(count: int) -> Array:
    return ndtri((np.arange(1, count + 1) - 3 / 8) / (count + 1 / 4)).astype(np.float32)


def _order(values: Array) -> Array:
    """argsort along rows, as positions in the flattened array."""
    rows, count = values.shape
    return np.argsort(values, axis=1) + count * np.arange(rows)[:, None]


def _rank_normal(order: Array) -> Array:
    scores = np.empty(order.shape, np.float32)
    scores.reshape(-1)[order] = _normal_scores(order.shape[1])
    return scores


def _block(values: Array, chains: int) -> Array:
    """`values` (quantity, chain x draw) is overwritten."""
    rows, length = len(values), values.shape[1] // chains // 2
    values -= values[:, :1] + values.std(axis=1, keepdims=True)
    order = _order(values)
    cuts = [values.reshape(-1)[order[:, int(p * (order.shape[1] - 1)), None]] for p in _TAIL_PROBABILITIES]
    if values.shape[1] > 2 * chains * length:
        # A chain of odd length is split without its middle draw.
        values = np.ascontiguousarray(np.delete(values.reshape(rows, chains, -1), length, axis=2).reshape(rows, -1))
        order = _order(values)
    bulk, middle = _rank_normal(order).reshape(rows, -1, length), chains * length
    lower, upper = (_ess((values <= cut).astype(np.float32).reshape(bulk.shape)) for cut in cuts)
    values -= values.reshape(-1)[order[:, middle - 1 : middle + 1]].mean(axis=1, keepdims=True)
    folded = _rank_normal(_order(np.abs(values))).reshape(bulk.shape)
    return np.column_stack([np.maximum(_r_hat(bulk), _r_hat(folded)), _ess(bulk), np.minimum(lower, upper)])


def _r_hat(chains: Array) -> Array:
    length = chains.shape[2]
    means = chains.mean(axis=2).astype(float)
    within = (np.vecdot(chains, chains) - length * means**2).mean(axis=1) / (length - 1)
    return np.sqrt((length - 1) / length + means.var(axis=1, ddof=1) / np.maximum(within, 1e-30))


def _ess(chains: Array, lags: int = _FIRST_LAGS) -> Array:
    """Chains that mix well need few lags. Only the rest are given them all."""
    rows, count, length = chains.shape
    means, lags = chains.mean(axis=2, keepdims=True), min(lags, length)
    covariance = _autocovariances(chains, means, lags).astype(float) / (count * length)
    pooled = covariance[:, :1] + means.var(axis=1, ddof=1)
    correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / np.maximum(pooled, 1e-30)
    correlation[:, 0] = 1
    # Geyer's rule: add pairs of lags while they are positive, never letting a pair exceed the one before.
    last = (lags - 3) // 2
    even = correlation[:, : 2 * last + 2 : 2]
    pairs = even + correlation[:, 1 : 2 * last + 2 : 2]
    alive = np.logical_and.accumulate(pairs > 0, axis=1)
    unfinished = alive[:, -1].copy()
    alive[:, -1] = False
    following = np.maximum(even[np.arange(rows), alive.sum(axis=1)], 0)
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * alive).sum(axis=1) - 1 + following
    ess = count * length / np.maximum(time, 1 / np.log10(count * length))
    if lags < length and unfinished.any():
        ess[unfinished] = _ess(chains[unfinished], length)
    return ess


def _autocovariances(chains: Array, means: Array, lags: int) -> Array:
    """Summed over the chains and their draws: (row, lag)."""
    rows, count, length = chains.shape
    width = length + lags if lags < length else fft.next_fast_len(2 * length, real=True)
    padded = np.zeros((rows, count, width), np.float32)
    np.subtract(chains, means, out=padded[..., :length])
    if lags < length:
        # The zeros keep one chain from meeting the next.
        joined = padded.reshape(rows, -1)
        return np.column_stack([np.vecdot(joined[:, :-lags], joined[:, lag : lag - lags]) for lag in range(lags)])
    parts = fft.rfft(padded, overwrite_x=True).view(np.float32)
    power = np.einsum("rcf,rcf->rf", parts, parts)
    return fft.irfft(power[:, ::2] + power[:, 1::2], width)[:, :length]
