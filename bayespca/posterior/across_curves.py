"""How the curves of a joint fit move together: correlations of their own components, and the basis between two."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array, blocks, evenly_spaced
from bayespca._utils.checks import CI_PROB, format_list
from bayespca._utils.intervals import summary_with_reference
from bayespca._utils.parallel import map_on_threads
from bayespca.curves.interpolation import Interpolation
from bayespca.panel.columns import Curve, nearest
from bayespca.panel.positions import observed_standard_deviations
from bayespca.posterior.compare import COLUMNS
from bayespca.posterior.latent import Posterior

SHAPES = ["level", "slope", "curvature"]
# Many curves' correlations are of fewer draws, to bound the time.
_MAX_CELLS = 10_000_000


def component_correlations(fit: Posterior, curves: Sequence[Posterior], ci_prob: float) -> pd.DataFrame:
    """See `Fit.component_correlations`."""
    names = [
        (single_curve.panel.curves[0].name, shape)
        for single_curve in curves
        for shape in SHAPES[: single_curve.settings.k]
    ]
    draws, edges = fit.covariances("observed"), np.cumsum([0, *(single_curve.settings.k for single_curve in curves)])
    kept = evenly_spaced(len(draws), _MAX_CELLS // (draws.size * len(names)))

    def covariance_of_scores(block: slice) -> Array:
        components = np.zeros((len(kept[block]), draws.size, len(names)))
        for curve, single_curve, first, last in zip(fit.panel.curves, curves, edges, edges[1:], strict=False):
            components[:, curve.span, first:last] = single_curve.draws("components")[kept[block]]
        return components.mT @ draws[kept[block]].times(components)

    covariance = np.concatenate(map_on_threads(covariance_of_scores, blocks(len(kept), draws.size * len(names))))
    scores = [
        fit.panel.values[:, curve.span] @ single_curve.classical_axes[1][:, : single_curve.settings.k]
        for curve, single_curve in zip(fit.panel.curves, curves, strict=True)
    ]
    sds = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    classical = pd.DataFrame(np.hstack(scores)).corr().to_numpy()
    summary = summary_with_reference(classical, covariance / sds[:, None] / sds[:, :, None], ci_prob)
    index = pd.MultiIndex.from_tuples(names, names=["curve", "component"])
    tables = {name: pd.DataFrame(summary[..., number], index, index) for number, name in enumerate(COLUMNS)}
    return pd.concat(tables, names=["statistic"])


def shared_maturities(first: Curve, second: Curve) -> Array:
    """The maturities that both curves have; failing any, those of either that lie within both."""
    if len(shared := np.intersect1d(first.maturities, second.maturities)):
        return shared
    either = np.union1d(first.maturities, second.maturities)
    shortest, longest = max(first.maturities[0], second.maturities[0]), min(first.maturities[-1], second.maturities[-1])
    return either[(either >= shortest) & (either <= longest)]


def basis(fit: Posterior, first: Curve, second: Curve, maturities: Array, ci_prob: float) -> pd.DataFrame:
    """See `Fit.basis`."""
    summary = _basis_summary(fit, _basis_weights(fit, first, second, maturities), ci_prob)
    return pd.DataFrame(summary, pd.Index(maturities, name="maturity"), COLUMNS)


def _basis_weights(fit: Posterior, first: Curve, second: Curve, maturities: Array) -> Array:
    if first is second:
        raise ValueError(f"A basis is between two different curves, not {first.name!r} twice.")
    if not len(maturities):
        raise ValueError(f"The maturities of {first.name!r} and {second.name!r} do not overlap, so they have no basis.")
    weights = np.zeros((len(maturities), len(fit.panel.columns)))
    for curve, sign in ((first, 100), (second, -100)):
        if (outside := (maturities < curve.maturities[0]) | (maturities > curve.maturities[-1])).any():
            raise ValueError(f"The curve {curve.name!r} does not reach {format_list(maturities[outside])} years.")
        weights[:, curve.span] = sign * Interpolation().weights(curve.maturities, maturities).T
    return weights


def _basis_summary(fit: Posterior, weights: Array, ci_prob: float) -> Array:
    # Log changes become basis points at the latest curves.
    weights = weights * fit.panel.transform.slope(fit.panel.base().yields)
    observed = observed_standard_deviations(fit.panel.complete_rows or fit.panel, weights)
    return summary_with_reference(observed, fit.covariances("observed").standard_deviations(weights), ci_prob)


def basis_table(fit: Posterior) -> pd.DataFrame | None:
    """The volatility of the basis between each two curves, near 2, 10 and 30 years."""
    labels, weights = [], []
    for first, second in combinations(fit.panel.curves, 2):
        if len(shared := shared_maturities(first, second)):
            chosen = shared[nearest(shared, 2, 10, 30)]
            labels += [(f"{first.name} less {second.name}", years) for years in chosen]
            weights.append(_basis_weights(fit, first, second, chosen))
    if not labels:
        return None
    summary = fit.remember("basis", lambda: _basis_summary(fit, np.vstack(weights), CI_PROB))
    return pd.DataFrame(summary, pd.MultiIndex.from_tuples(labels, names=["basis", "maturity"]), COLUMNS)
