"""Up and down stresses of each maturity and each component."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import ndtri

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca._utils.findings import Finding, Severity
from bayespca._utils.intervals import summarise
from bayespca.classical.axes import aligned, component_names, mean_axes
from bayespca.covariance.factored import Covariances
from bayespca.forecast.forecast import Forecast
from bayespca.model.models import PER_CURVE
from bayespca.panel.base import Base
from bayespca.panel.columns import Curve
from bayespca.panel.panel import Panel
from bayespca.posterior.estimate import Estimate

STATISTICS = ["classical", "predictive", "lower", "upper"]

_MAX_COMPONENT_DRAWS = 1_000
# A stress is called implausible if it takes a yield this far below both zero and the lowest that the curve has seen,
# or if it is this small a share of the yield's own volatility.
_BELOW_LOWEST_POINTS, _SMALL_SHARE = 1.5, 0.1


def stresses(forecast: Forecast, fit: Estimate, base: Base, level: float, ci_prob: float) -> xr.Dataset:
    """See `RiskModel.stresses`."""
    columns, by_maturity = forecast.panel.columns, maturity_stresses(forecast, fit, base, level, ci_prob)
    by_component = component_stresses(forecast.on(base.yields), fit, base, level, ci_prob)
    stressed = base.yields + by_maturity[..., STATISTICS.index("predictive")] / 100
    return xr.Dataset(
        {
            "by_maturity": (("direction", columns.dim, "statistic"), by_maturity),
            "by_component": (("direction", "component", columns.dim, "statistic"), by_component),
            "base": (columns.dim, base.yields),
            "stressed": (("direction", columns.dim), stressed),
        },
        {
            "direction": ["up", "down"],
            "component": component_names(by_component.shape[1]),
            **columns.coords(),
            "statistic": STATISTICS,
        },
        {
            "level": level,
            "ci_prob": ci_prob,
            "units": "moves in basis points, yields in percent",
            "base_date": "" if base.date is None else f"{base.date:%Y-%m-%d}",
            "findings": " ".join([*base.notes, *implausible(forecast.panel, base, stressed)]),
        },
    )


def maturity_stresses(
    forecast: Forecast, fit: Estimate, base: Base, level: float, ci_prob: float, only: list[int] | None = None
) -> Array:
    """Stresses (direction, column, statistic) in basis points. If `only` some columns are wanted, the rest are NaN."""
    forecast, size = forecast.on(base.yields), forecast.covariances.size
    wanted, weights = (slice(None), None) if only is None else (only, np.eye(size)[only])
    classical = ndtri(level) * np.sqrt(np.diag(fit.moments.covariance))[wanted]
    sizes = np.full((size, len(STATISTICS)), np.nan)
    sizes[wanted] = _table(
        classical, forecast.quantile(level, weights), forecast.draw_quantiles(level, weights), ci_prob
    )
    return _in_basis_points(forecast, base, sizes, forecast.mean)


def component_stresses(forecast: Forecast, fit: Estimate, base: Base, level: float, ci_prob: float) -> Array:
    eigenvalues, components = fit.leading(forecast.covariances, _MAX_COMPONENT_DRAWS)
    forecast, k = forecast.thinned(_MAX_COMPONENT_DRAWS), forecast.covariances.k
    spectrum, vectors = fit.classical_axes
    classical = ndtri(level) * vectors[:, :k] * np.sqrt(np.maximum(spectrum[:k], 0))
    lengths = np.sqrt(eigenvalues)
    direction = _predictive_moves(forecast, eigenvalues, components, level)
    draws = components * (lengths * forecast.score_quantiles(level))[:, None]
    factors = forecast.state_factors(level)
    return _in_basis_points(
        forecast, base, _table(classical.T, direction.T * factors, draws.mT * factors, ci_prob), 0.0
    )


def curve_component_stresses(forecast: Forecast, curve: Curve, base: Base, level: float) -> Array:
    """The predictive ones of one curve's own components, in basis points: (direction, component, maturity)."""
    forecast, k = forecast.on(base.yields).thinned(_MAX_COMPONENT_DRAWS), min(PER_CURVE, len(curve.maturities))
    eigenvalues, components = forecast.covariances.block(curve.span, k).leading()
    components = aligned(components, mean_axes(components * np.sqrt(eigenvalues)[:, None]))
    sizes = np.zeros((k, len(base.yields)))
    sizes[:, curve.span] = _predictive_moves(forecast, eigenvalues, components, level).T
    sizes *= forecast.state_factors(level)
    return 100 * forecast.panel.transform.move(base.yields, np.stack([sizes, -sizes]))[..., curve.span]


def _predictive_moves(forecast: Forecast, eigenvalues: Array, components: Array, level: float) -> Array:
    """Each component's mean direction, as long as its score's quantile at the latest state: (column, component)."""
    lengths, k = np.sqrt(eigenvalues), eigenvalues.shape[1]
    scores = Covariances(lengths[:, None] * np.eye(k), k, np.zeros((len(lengths), 1)))
    direction = (components * lengths[:, None]).mean(axis=0)
    quantiles = replace(forecast, covariances=scores, states=np.ones((1, 1))).quantile(level)
    return direction * quantiles / np.linalg.norm(direction, axis=0)


def _table(classical: Array, predictive: Array, draws: Array, ci_prob: float) -> Array:
    return np.concatenate([classical[..., None], predictive[..., None], summarise(draws, ci_prob)[..., 2:]], axis=-1)


def _in_basis_points(forecast: Forecast, base: Base, sizes: Array, mean: Array | float) -> Array:
    # In a fall, the interval's ends change places.
    both = np.stack([sizes, -sizes[..., [0, 1, 3, 2]]]).swapaxes(-1, -2) + mean
    moves = forecast.panel.transform.move(base.yields, both)
    # The classical stress is of the panel's own changes, whatever scale the model works on.
    moves[..., 0, :] = forecast.panel.columns.transform.move(base.yields, both[..., 0, :])
    return 100 * moves.swapaxes(-1, -2)


def implausible(panel: Panel, base: Base, stressed: Array) -> list[Finding]:
    """What is wrong with stressed yields (direction, column), judged against the curves' own history."""
    floor, volatility = np.full(len(panel.columns), -_BELOW_LOWEST_POINTS), np.zeros(len(panel.columns))
    for curve, levels in zip(panel.curves, panel.levels, strict=False):
        history = levels.yields.loc[: levels.last_date, curve.maturities]
        floor[curve.columns] += min(history.min(axis=None), 0)
        if levels.starts is not None:
            moves = history.reindex(levels.ends).to_numpy() - history.reindex(levels.starts).to_numpy()
            volatility[curve.columns] = np.sqrt(np.nanmean(moves**2, axis=0))
    findings, labels = [], np.array(panel.labels)
    if (low := stressed[1] < floor).any():
        worst = np.where(low, stressed[1], np.inf).argmin()
        remedies = "a later start" if panel.level_scale else "conditional volatility, a later start"
        findings.append(
            "The downward stress takes yields implausibly far below any that were seen, at "
            f"{format_list(labels[low], 5)}: "
            f"{labels[worst]} falls to {stressed[1, worst]:.2f}%. Moves as large as those of high rates do not suit a "
            f"low base curve. Use {remedies} or a shifted log transform."
        )
    sizes = np.abs(stressed - base.yields).min(axis=0)
    if (small := sizes < _SMALL_SHARE * volatility).any():
        findings.append(
            f"The stress is implausibly small at {format_list(labels[small], 5)}: as little as "
            f"{100 * sizes[small].min():.2g} bp, because the base curve is close to the transform's floor. Use a "
            "larger shift, or absolute changes."
        )
    return [Finding(text, "implausible_stress", Severity.WARNING) for text in findings]
