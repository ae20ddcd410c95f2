"""Classical PCA, the bolt-on track and the latent track, side by side."""

import numpy as np
import pandas as pd

from bayespca._utils.arrays import evenly_spaced
from bayespca._utils.checks import CI_PROB
from bayespca._utils.progress import shows_progress
from bayespca.classical.axes import component_names
from bayespca.fitting.result import Fit
from bayespca.model.models import BoltOn, Latent
from bayespca.panel import positions as ps
from bayespca.posterior.compare import COLUMNS, component_summaries, position_table
from bayespca.posterior.estimate import Estimate


@shows_progress("Comparing the tracks")
def compare_tracks(latent: Fit, bolt_on: Fit, *, ci_prob: float = CI_PROB) -> pd.DataFrame:
    """Set classical PCA, the bolt-on track and the latent track side by side.

    The bolt-on track holds the components and the residual fixed, so it gives no uncertainty to their directions or to
    a position hedged against them. The latent figures for positions carry the observed residual.

    Parameters
    ----------
    latent : Fit
        From `fit`.
    bolt_on : Fit
        From `fit_bolt_on`, on the same panel with the same `n_components`.
    ci_prob : float, default 0.9
        The probability inside each equal-tailed interval.

    Returns
    -------
    pandas.DataFrame
        Eigenvalues, angles in degrees, and standard deviations of positions, with columns (track, statistic).

    Examples
    --------
    >>> import bayespca as bp
    >>> panel = bp.changes(bp.example_curves())
    >>> table = bp.compare_tracks(bp.fit(panel, random_seed=1), bp.fit_bolt_on(panel, random_seed=1))
    >>> list(table.columns.unique("track"))
    ['classical', 'bolt_on', 'latent']
    """
    if [type(getattr(fit, "settings", None)) for fit in (latent, bolt_on)] != [Latent, BoltOn]:
        raise ValueError("compare_tracks takes a result of bp.fit, then one of bp.fit_bolt_on.")
    panel, k = latent.panel, latent.settings.k
    if not (panel.complete_rows or panel).data.equals(bolt_on.panel.data) or k != bolt_on.settings.k:
        raise ValueError("The two fits must be of the same panel, with the same n_components.")
    size, factor, curves = len(panel.columns), panel.unit[1], panel.columns.curves
    weights = ps.positions(panel, [curve.nearest(*years) for curve in curves for years in ([10], [2, 10], [2, 5, 10])])
    if not panel.columns.is_joint:
        hedges = curves[0].nearest(2, 5, 10)
        hedges = hedges if len(hedges) == k else list(evenly_spaced(size, k))
        exposed, axes = max(set(range(size)) - set(hedges)), latent.estimate.classical_axes[1][:, :k]
        weights.loc[f"hedged {panel.labels[exposed]}"] = ps.hedged(axes, exposed, hedges)
    index = [f"{name} {what}" for what in ("eigenvalue", "degrees from classical") for name in component_names(k)]
    index += [panel.in_units(f"{name} deviation") for name in weights.index]

    def table(fit: Estimate) -> pd.DataFrame:
        summaries = component_summaries(fit, "model", ci_prob)
        deviations = factor * position_table(fit, "observed", weights, ci_prob)
        return pd.DataFrame(np.vstack([summaries["eigenvalues"], summaries["angle"], deviations]), index, COLUMNS)

    tables, shown = {"bolt_on": table(bolt_on.estimate), "latent": table(latent.estimate)}, ["median", "lower", "upper"]
    classical = tables["latent"]["classical"].to_frame("estimate")
    columns = {"classical": classical} | {track: found[shown] for track, found in tables.items()}
    return pd.concat(columns, axis=1, names=["track", "statistic"]).rename_axis("quantity")
