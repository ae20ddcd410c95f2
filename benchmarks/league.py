"""Out-of-sample forecasts of changes over one, three and five years on six markets, against the usual rivals.

Each quarter, from ten years into a history, every forecaster gives quantiles of three yields, their slope and their
butterfly. Pinball losses are pooled over positions and markets, in units of each position's standard deviation, and
shown as multiples of classical PCA's. A mean of each market's ratio would reward intervals that are too narrow, since
most markets see no breach.
"""

import warnings

import numpy as np
import pandas as pd
from arch import arch_model
from scipy.special import ndtri

import bayespca as bp
from benchmarks.common import markets, verdict

MATURITIES = {
    "UK": [2, 3, 5, 7, 10, 15],
    "US": [1, 3, 5, 7, 10],
    "Japan": [2, 3, 5, 7, 9],
    "Germany": [1, 2, 3, 5, 7, 10],
    "Euro area": [1, 2, 3, 5, 7, 10],
    "UK real": [5, 7, 10, 12, 15],
}
# Markets that played no part in choosing the constants, though they overlap some that did.
OTHERS = {"US zero": [1, 2, 5, 7, 10], "US Fama-Bliss": [1, 2, 5, 7, 10], "UK inflation": [5, 7, 10, 12, 15]}
RANGES = {"body": np.arange(1, 20) / 20, "shoulders": [0.01, 0.025, 0.05, 0.95, 0.975, 0.99], "tails": [0.005, 0.995]}
LEVELS = np.unique(np.concatenate([*RANGES.values()]))
PATHS, YEARS = 20_000, (1, 3, 5)


def weights_of(maturities):
    short, middle, long = 0, np.abs(maturities - 5).argmin(), np.abs(maturities - 10).argmin()
    if middle == short:
        middle, long = 2, -1
    short, middle, long = np.eye(len(maturities))[[short, middle, long]]
    return np.array([short, middle, long, long - short, 2 * middle - short - long]).T


def normal(deviations):
    return np.outer(ndtri(LEVELS), deviations)


def garch(series, rng):
    """GARCH(1, 1) with Student-t errors on monthly changes, run on for a year with those errors and with its own."""
    scale = series.std()
    fitted = arch_model(series / scale, mean="Zero", dist="t").fit(disp="off")
    omega, alpha, beta, df = fitted.params
    following = fitted.forecast(horizon=1).variance.iloc[-1, 0]
    for shocks in (rng.standard_t(df, (12, PATHS)) * np.sqrt(1 - 2 / df), rng.choice(fitted.std_resid, (12, PATHS))):
        variance, total = np.full(PATHS, following), 0
        for shock in shocks:
            step = np.sqrt(variance) * shock
            total, variance = total + step, omega + alpha * step**2 + beta * variance
        yield scale * np.quantile(total, LEVELS)


def autoregression(known, weights, years):
    """Diebold and Li's: a monthly AR(1) for each of three classical components of the yields, with joint shocks."""
    centred = (known - known.mean()).to_numpy()
    axes = np.linalg.svd(centred, full_matrices=False)[2][:3]
    scores = centred @ axes.T
    fits = np.array([np.polyfit(series[:-1], series[1:], 1) for series in scores.T])
    slopes, intercepts = np.minimum(fits[:, 0], 1), fits[:, 1]
    shocks, mean, covariance = np.cov((scores[1:] - slopes * scores[:-1]).T), scores[-1], np.zeros((3, 3))
    for _ in range(12 * years):
        mean, covariance = intercepts + slopes * mean, np.outer(slopes, slopes) * covariance + shocks
    exposures, residual = axes @ weights, (centred - scores @ axes) @ weights
    variances = (exposures * (covariance @ exposures)).sum(axis=0) + residual.var(axis=0)
    return (mean - scores[-1]) @ exposures - residual[-1] + normal(np.sqrt(variances))


def forecasts(known, weights):
    """By years ahead, each forecaster's quantiles (level, position)."""
    levels, rng = known.to_numpy() @ weights, np.random.default_rng(len(known))
    yearly, monthly = levels[12:] - levels[:-12], np.diff(levels, axis=0)
    found = {
        "classical": normal(yearly.std(axis=0, ddof=1)),
        "rolling 20 years": normal(yearly[-240:].std(axis=0, ddof=1)),
        "EWMA": normal(np.sqrt(12 * np.average(monthly**2, axis=0, weights=0.97 ** np.arange(len(monthly))[::-1]))),
    }
    found["GARCH-t"], found["filtered historical"] = np.stack([[*garch(series, rng)] for series in monthly.T], axis=2)
    options = {"draws": 250, "random_seed": len(known), "progressbar": False}
    constant, conditional = (
        bp.fit(bp.changes(known), volatility=name, **options) for name in ("constant", "conditional")
    )
    models = {
        "constant": bp.risk_model(constant),
        "conditional, long run": bp.risk_model(conditional, state="long_run"),
        "conditional": bp.risk_model(conditional),
        "conditional, reverting mean": bp.risk_model(conditional, mean="reverting"),
    }
    for name, risk in models.items():
        found[name] = np.quantile(risk.scenarios(n=40_000).values @ weights - levels[-1], LEVELS, axis=0)
    paths = np.quantile(models["conditional"].paths(max(YEARS), n=PATHS).values @ weights - levels[-1], LEVELS, axis=0)
    by_years = {years: {"classical": np.sqrt(years) * found["classical"]} for years in YEARS} | {1: found}
    for years, own in by_years.items():
        own |= {"AR(1)": autoregression(known, weights, years), "paths": paths[:, years]}
    return by_years


def score(curves):
    """A row for each date, horizon and forecaster."""
    weights, rows = weights_of(curves.columns.to_numpy()), []
    levels = curves.to_numpy() @ weights
    deviations = (levels[12:] - levels[:-12]).std(axis=0)
    for at in range(120, len(curves) - 12, 3):
        for years, made in forecasts(curves[: at + 1], weights).items():
            for name, quantiles in made.items() if at + 12 * years < len(curves) else ():
                misses = levels[at + 12 * years] - levels[at] - quantiles
                pinball = np.maximum(LEVELS[:, None] * misses, (LEVELS[:, None] - 1) * misses) / deviations
                row = {part: pinball[np.isin(LEVELS, chosen)].mean() for part, chosen in RANGES.items()}
                for share in (50, 90, 99):
                    low, high = (np.abs(LEVELS - 0.5 - side * share / 200).argmin() for side in (-1, 1))
                    row[f"% outside {share}%"] = 100 * ((misses[low] < 0) | (misses[high] > 0)).mean()
                rows.append(row | {"years": years, "model": name})
    return pd.DataFrame(rows)


def league(maturities):
    histories = (markets()[name][years].interpolate(limit_area="inside").dropna() for name, years in maturities.items())
    grouped = pd.concat(map(score, histories)).groupby(["years", "model"], sort=False)
    table = grouped.mean().assign(dates=grouped.size())
    table[list(RANGES)] /= table.xs("classical", level="model").reindex(table.index, level="years")[list(RANGES)]
    print(f"{', '.join(maturities)}\n{table.round(3).to_string()}")
    return table


def main():
    warnings.simplefilter("ignore")
    table = league(MATURITIES)
    ours = table.loc[1, "conditional"]
    for name, most in (("body", 0.95), ("shoulders", 0.88), ("tails", 0.87)):
        verdict(f"{name} over classical PCA's loss", ours[name], most=most)
    for share, least, most in ((50, 44, 56), (90, 7.5, 12.5), (99, 0, 1.3)):
        verdict(f"% outside the {share}% interval", ours[f"% outside {share}%"], least, most)
    best = table.loc[1].loc[["rolling 20 years", "EWMA", "GARCH-t", "filtered historical", "AR(1)"], "tails"].min()
    verdict("gain in the tails over the best rival's", (1 - ours["tails"]) / max(1 - best, 1e-9), 2)
    for years, limits in {1: (0.925, 0.84, 0.8), 3: (np.inf,) * 3, 5: (0.87, 0.8, 0.82)}.items():
        for name, most in zip(RANGES, limits, strict=True):
            verdict(f"paths at year {years}, {name}", table.at[(years, "paths"), name], most=most)
        verdict(
            f"paths at year {years}, % outside the 90% interval", table.at[(years, "paths"), "% outside 90%"], 6, 13
        )
    league(OTHERS)
