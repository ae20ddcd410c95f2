"""How the curves of a joint fit move together: correlations of their own components, and the basis between two."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import CI_PROB, format_list
from bayespca._utils.display import Section
from bayespca._utils.intervals import summary_with_reference
from bayespca.curves.interpolation import Interpolation
from bayespca.panel.columns import Curve, nearest
from bayespca.panel.positions import observed_standard_deviations
from bayespca.posterior.compare import COLUMNS
from bayespca.posterior.latent import Posterior
from bayespca.reading.labels import format_maturity

SHAPES = ["level", "slope", "curvature"]
_SHOWN = ["classical", "median", "lower", "upper"]


def component_correlations(fit: Posterior, curves: Sequence[Posterior], ci_prob: float) -> pd.DataFrame:
    """See `Fit.component_correlations`."""
    names = [(own.panel.curves[0].name, shape) for own in curves for shape in SHAPES[: own.settings.k]]
    draws, edges = fit.covariances("observed"), np.cumsum([0, *(own.settings.k for own in curves)])
    components, scores = np.zeros((len(draws), draws.size, len(names))), []
    for curve, own, first, last in zip(fit.panel.curves, curves, edges, edges[1:], strict=False):
        components[:, curve.span, first:last] = own.draws("components")
        scores.append(fit.panel.values[:, curve.span] @ own.classical_axes[1][:, : own.settings.k])
    covariance = components.mT @ draws.times(components)
    sds = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    classical = pd.DataFrame(np.hstack(scores)).corr().to_numpy()
    summary = summary_with_reference(classical, covariance / sds[:, None] / sds[:, :, None], ci_prob)
    index = pd.MultiIndex.from_tuples(names, names=["curve", "component"])
    tables = {name: pd.DataFrame(summary[..., number], index, index) for number, name in enumerate(COLUMNS)}
    return pd.concat(tables, names=["statistic"])


def shared_maturities(first: Curve, second: Curve) -> Array:
    """Those that both curves have; failing any, those of either that lie within both."""
    if len(shared := np.intersect1d(first.maturities, second.maturities)):
        return shared
    either = np.union1d(first.maturities, second.maturities)
    shortest, longest = max(first.maturities[0], second.maturities[0]), min(first.maturities[-1], second.maturities[-1])
    return either[(either >= shortest) & (either <= longest)]


def basis(fit: Posterior, first: Curve, second: Curve, maturities: Array, ci_prob: float) -> pd.DataFrame:
    """See `Fit.basis`."""
    if first is second:
        raise ValueError(f"A basis is between two different curves, not {first.name!r} twice.")
    if not len(maturities):
        raise ValueError(f"The maturities of {first.name!r} and {second.name!r} do not overlap, so they have no basis.")
    weights = np.zeros((len(maturities), len(fit.panel.columns)))
    for curve, sign in ((first, 100), (second, -100)):
        if (outside := (maturities < curve.maturities[0]) | (maturities > curve.maturities[-1])).any():
            raise ValueError(f"The curve {curve.name!r} does not reach {format_list(maturities[outside])} years.")
        weights[:, curve.span] = sign * Interpolation().weights(curve.maturities, maturities).T
    # Log changes become basis points at the latest curves.
    weights *= fit.panel.transform.slope(fit.panel.base().yields)
    observed = observed_standard_deviations(fit.panel.complete_rows or fit.panel, weights)
    summary = summary_with_reference(observed, fit.covariances("observed").standard_deviations(weights), ci_prob)
    return pd.DataFrame(summary, pd.Index(maturities, name="maturity"), COLUMNS)


def basis_table(fit: Posterior) -> pd.DataFrame | None:
    """Of each two curves, near 2, 10 and 30 years."""
    tables = {}
    for first, second in combinations(fit.panel.curves, 2):
        if len(shared := shared_maturities(first, second)):
            table = basis(fit, first, second, shared[nearest(shared, 2, 10, 30)], CI_PROB)
            tables[f"{first.name} less {second.name}"] = table
    return pd.concat(tables, names=["basis"]) if tables else None


def basis_section(fit: Posterior) -> Section:
    if (table := basis_table(fit)) is None:
        return Section("")
    table = table[_SHOWN].rename(index=format_maturity, level="maturity")
    return Section("Volatility of the basis between curves (bp)", table=table)


def correlation_section(correlations: pd.DataFrame) -> Section:
    """Like with like: each curve's level with the other's level, and so on."""
    rows = {}
    for first, second in combinations(correlations.columns, 2):
        if first[1] == second[1]:
            figures = correlations[second].xs(first, level=["curve", "component"])
            rows[f"{first[0]} with {second[0]}", first[1]] = figures[_SHOWN]
    table = pd.DataFrame(rows).T.rename_axis(index=["curves", "component"], columns=None).round(2)
    lines = ["Of each curve's own components. Medians with 90% intervals."]
    return Section("Correlations between curves", lines, table.loc[table.index.unique("curves")])
