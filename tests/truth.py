"""Simulation from a known truth, and shorthands that the tests share."""

import numpy as np
import pandas as pd

import bayespca as bp

MATURITIES = np.array([1.0, 2, 3, 4, 5, 7, 9, 10, 11, 15, 20, 25])


def fit(panel, **options):
    return bp.fit(panel, **{"random_seed": 1, "progressbar": False} | options)


def factor_covariance(maturities=MATURITIES, noise=0.02):
    """Of a month's change: Nelson and Siegel's three shapes, plus flat noise."""
    decay = maturities / 2.5
    slope = (1 - np.exp(-decay)) / decay
    W = np.column_stack([0.25 * np.ones_like(decay), 0.35 * slope, 0.6 * (slope - np.exp(-decay))])
    return W @ W.T + noise**2 * np.eye(len(W))


def smooth_covariance(maturities=MATURITIES):
    """The same shapes, with a residual that is smooth along the curve."""
    distance = np.sqrt(5) * np.abs(np.log(maturities[:, None] / maturities)) / 0.6
    return factor_covariance(maturities, 0) + 0.025**2 * (1 + distance + distance**2 / 3) * np.exp(-distance)


def random_walk(covariance, years, seed, maturities=MATURITIES):
    """Month-end curves whose twelve-month changes have covariance 12 x `covariance`."""
    steps = np.random.default_rng(seed).multivariate_normal(np.zeros(len(covariance)), covariance, 12 * years)
    return pd.DataFrame(
        5 + steps.cumsum(axis=0), pd.date_range("1960-01-31", periods=len(steps), freq="ME"), maturities
    )


def rows_with(eigenvalues, count, seed):
    """Independent rows whose covariance has these eigenvalues, on random axes."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(len(eigenvalues),) * 2))[0]
    return rng.normal(size=(count, len(eigenvalues))) * np.sqrt(eigenvalues) @ axes.T


def joint_covariance(count, maturities):
    """Of a month's change in several curves of different sizes, whose three shapes correlate at 0.6, 0.4 and 0.3."""
    decay = maturities / 2.5
    slope = (1 - np.exp(-decay)) / decay
    W = np.column_stack([0.25 * np.ones_like(decay), 0.35 * slope, 0.6 * (slope - np.exp(-decay))])
    sizes = np.diag([1, 0.7, 1.1, 0.4, 0.9][:count])
    correlation = np.kron(1 - np.eye(count), np.diag([0.6, 0.4, 0.3])) + np.eye(3 * count)
    residual = smooth_covariance(maturities) - factor_covariance(maturities, 0)
    return np.kron(sizes, W) @ correlation @ np.kron(sizes, W).T + np.kron(sizes**2, residual)


def joint_walk(count, maturities, years, seed):
    size = len(maturities)
    table = random_walk(joint_covariance(count, maturities), years, seed, np.arange(count * size))
    return {
        name: table.iloc[:, i * size : (i + 1) * size].set_axis(maturities, axis=1)
        for i, name in enumerate("abcde"[:count])
    }


def level_slope(yields):
    """Of yields in x, the conditional model's scale."""
    return np.where(yields > 1.5, (10 + yields) / 11.5, np.interp(yields, [-0.5, 1.5], [0.35, 1]))


def to_x(yields):
    yields = np.asarray(yields)
    below = np.minimum(yields + 0.5, 0) / 0.35 + np.log(level_slope(yields)) / 0.325
    return np.where(yields > 1.5, 11.5 * np.log(level_slope(yields)), below)


def to_yields(x):
    grid = np.linspace(-30, 300, 330_001)
    return np.interp(x, to_x(grid), grid)
