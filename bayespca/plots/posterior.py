"""A fit beside the classical figures."""

import textwrap
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from bayespca._utils.arrays import evenly_spaced
from bayespca._utils.checks import CI_PROB
from bayespca._utils.intervals import STATISTICS, summarise
from bayespca.classical.axes import aligned, component_names
from bayespca.fitting.result import Fit
from bayespca.panel import positions
from bayespca.panel.columns import Maturities, named
from bayespca.plots import style
from bayespca.plots.style import BLUE, CLASSICAL, DARK, GREEN, ORANGE, PINK
from bayespca.posterior import compare
from bayespca.reading.frames import When

_MAX_LABELLED = 12


@style.takes(Fit, "bp.fit or bp.fit_bolt_on")
def loadings(fit: Fit, *, residual: str = "model", date: When = None, ci_prob: float = CI_PROB) -> Figure:
    """Plot each component's loadings with their band, over the classical component times its standard deviation.

    Parameters
    ----------
    fit : Fit
        From `bp.fit` or `bp.fit_bolt_on`.
    residual : {"model", "observed"}, default "model"
        As for `Fit.covariance`.
    date : str or datetime.date, optional
        For a conditional fit, the date whose level and state of volatility to use. By default the latest.
    ci_prob : float, default 0.9
        The probability inside each equal-tailed interval.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
    >>> figure = bp.plots.loadings(fit)
    """
    fits = [fit.curve(str(curve.name)) for curve in fit.panel.curves] if fit.panel.columns.is_joint else [fit]
    across = max(single_curve.settings.k for single_curve in fits)
    figure, axes = style.panels(across * len(fits), height=3.0 if len(fits) == 1 else 2.3)
    for number, single_curve in enumerate(fits):
        k, factor, row = (
            single_curve.settings.k,
            single_curve.panel.unit[1],
            axes[number * across : (number + 1) * across],
        )
        summary = factor * summarise(np.concatenate(single_curve.loadings(residual, date=date).values), ci_prob)
        spectrum, vectors = single_curve.estimate.classical_axes
        classical = factor * aligned(vectors[:, :k], summary[..., 0]) * np.sqrt(np.maximum(spectrum[:k], 0))
        curve = single_curve.panel.curves[0].name if single_curve.panel.curves else None
        for j, (ax, name) in enumerate(zip(row, component_names(k), strict=False)):
            x = style.along_curve(ax, single_curve.panel.columns)
            ax.axhline(0, color="0.6", linewidth=0.8)
            style.band(ax, x, summary[:, j], BLUE, f"posterior median and {ci_prob:.0%} band")
            label = "classical (pairwise rows)" if single_curve.panel.complete_rows is None else "classical"
            ax.plot(x, classical[:, j], label=label, **CLASSICAL)
            ax.set_title(style.plain(named(curve, name)))
        for spare in row[k:]:
            spare.remove()
        row[0].set_ylabel(single_curve.panel.in_units("move for one standard deviation" if len(fits) == 1 else "move"))
    return style.legend(figure)


@style.takes(Fit, "bp.fit or bp.fit_bolt_on")
def covariance(fit: Fit, *, residual: str = "model") -> Figure:
    """Plot the classical covariance A, the posterior median of the implied one, and where A lies in the posterior.

    Parameters
    ----------
    fit : Fit
        From `bp.fit` or `bp.fit_bolt_on`.
    residual : {"model", "observed"}, default "model"
        As for `Fit.covariance`.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
    >>> figure = bp.plots.covariance(fit)
    """
    classical = fit.estimate.moments.covariance
    summaries, _, percentile = compare.entry_summaries(fit.estimate, residual)
    median = summaries[..., STATISTICS.index("median")]
    figure, axes = style.panels(3, height=3.9, sharey=True)
    figure.supxlabel(textwrap.fill(compare.explain_centre(fit.estimate, residual), 150), fontsize="small")
    shown = evenly_spaced(len(classical), 8)
    labels = [style.plain(fit.panel.labels[index]) for index in shown]
    alike = {"cmap": "viridis", "vmin": np.nanmin([classical, median]), "vmax": np.nanmax([classical, median])}
    span = f"{100 * np.nanmin(percentile):.0f} to {100 * np.nanmax(percentile):.0f}"
    pictures = {
        "classical A": (classical, alike),
        f"posterior median, {residual} residual": (median, alike),
        f"A's percentile in it: {span}": (100 * percentile, {"cmap": "RdBu_r", "vmin": 0, "vmax": 100}),
    }
    for ax, (title, (matrix, colours)) in zip(axes, pictures.items(), strict=True):
        ax.imshow(matrix, aspect="auto", **colours)
        ax.set_xticks(shown, labels, rotation=45, fontsize="small")
        ax.set_yticks(shown, labels, fontsize="small")
        ax.set_title(title)
        ax.grid(False)
    for described in (axes[:2], axes[2:]):
        figure.colorbar(described[0].images[0], ax=described, location="bottom", shrink=0.8, aspect=20 * len(described))
    if len(classical) <= _MAX_LABELLED:
        for (row, column), share in np.ndenumerate(percentile):
            text, colour = "" if np.isnan(share) else f"{100 * share:.0f}", DARK if 0.15 < share < 0.85 else "white"
            axes[2].text(column, row, text, color=colour, ha="center", va="center", fontsize="x-small")
    return figure


@style.takes(Fit, "bp.fit or bp.fit_bolt_on")
def eigenvalues(fit: Fit, *, residual: str = "model", ci_prob: float = CI_PROB) -> Figure:
    """Plot the posterior of each eigenvalue, with the classical one marked.

    Parameters
    ----------
    fit : Fit
        From `bp.fit` or `bp.fit_bolt_on`.
    residual : {"model", "observed"}, default "model"
        As for `Fit.covariance`.
    ci_prob : float, default 0.9
        The probability inside each equal-tailed interval.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
    >>> figure = bp.plots.eigenvalues(fit)
    """
    k = fit.settings.k
    figure, axes = style.panels(k, height=2.4)
    draws, classical = fit.estimate.leading(fit.estimate.covariances(residual))[0], fit.estimate.classical_axes[0]
    for j, (ax, name, summary) in enumerate(zip(axes, component_names(k), summarise(draws, ci_prob), strict=True)):
        ends = draws[:, j].min(), np.quantile(draws[:, j], 0.995)
        ax.stairs(*np.histogram(draws[:, j], 40, ends), fill=True, color=BLUE, alpha=0.35, label="posterior")
        style.whisker(ax, 0, summary[1:], BLUE, f"median and {ci_prob:.0%} interval")
        ax.axvline(classical[j], label="classical", **CLASSICAL)
        ax.set(title=name, xlabel="eigenvalue", yticks=[], ylim=(-0.06 * ax.get_ylim()[1], None))
        ax.spines["left"].set_visible(False)
    return style.legend(figure)


@style.takes(Fit, "bp.fit or bp.fit_bolt_on")
def scores(fit: Fit, *, ci_prob: float = CI_PROB) -> Figure:
    """Plot each component's scores through time, in standard deviations.

    Parameters
    ----------
    fit : Fit
        From `bp.fit` or `bp.fit_bolt_on`.
    ci_prob : float, default 0.9
        The probability inside each equal-tailed interval.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
    >>> figure = bp.plots.scores(fit)
    """
    found = fit.scores(ci_prob=ci_prob)
    summary = np.stack([found[name] for name in ("mean", "lower", "upper")], axis=-1)
    dates = found["date"].values
    x = dates if dates.dtype.kind in "Mfiu" else np.arange(len(dates))
    figure, axes = style.panels(summary.shape[1], across=1, height=1.6, sharex=True)
    for j, (ax, name) in enumerate(zip(axes, found["component"].values, strict=True)):
        ax.axhline(0, color="0.6", linewidth=0.8)
        style.band(
            ax, x, summary[:, j], BLUE, f"score in standard deviations: mean and {ci_prob:.0%} band", linewidth=0.9
        )
        ax.set_ylabel(name)
        ax.margins(x=0.01)
    return style.legend(figure)


@style.takes(Fit, "bp.fit or bp.fit_bolt_on")
def identification(fit: Fit, *, draws: int = 40) -> Figure:
    """Plot draws of W as the model leaves them, above the same draws after identification.

    Parameters
    ----------
    fit : Fit
        From `bp.fit`.
    draws : int, default 40
        The number of draws shown.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
    >>> figure = bp.plots.identification(fit)
    """
    if not fit.estimate.has_noise:
        raise ValueError(
            "Only a whole latent fit has a W to identify, and not the bolt-on track or one curve of several."
        )
    k, chains, columns = fit.settings.k, fit.settings.chains, fit.panel.columns
    figure, axes = style.panels(2 * k, across=k, height=2.3, sharex=True)
    shown = evenly_spaced(chains * fit.settings.draws, draws)
    for row, (name, titles) in enumerate(
        [("W", [f"W, column {j + 1}" for j in range(k)]), ("loadings", component_names(k))]
    ):
        values = fit.panel.unit[1] * fit.draws(name)
        for j, ax in enumerate(axes[row * k : (row + 1) * k]):
            x = style.apart(columns, style.along_curve(ax, columns))
            for index in shown:
                chain = index // fit.settings.draws
                colour, label = (BLUE, ORANGE, GREEN, PINK)[chain % 4], f"chain {chain + 1}" if chain < 4 else None
                ax.plot(
                    x, style.apart(columns, values[index, :, j]), color=colour, linewidth=0.7, alpha=0.6, label=label
                )
            ax.set(title=titles[j], **({} if row else {"xlabel": ""}))
        axes[row * k].set_ylabel(fit.panel.in_units(("as sampled", "identified")[row]))
    return style.legend(figure)


@style.takes(Fit, "bp.fit or bp.fit_bolt_on")
def butterflies(fit: Fit, *, ci_prob: float = CI_PROB) -> Figure:
    """Plot the standard deviation of each spread and butterfly of adjacent maturities, observed and modelled.

    Parameters
    ----------
    fit : Fit
        From `bp.fit` or `bp.fit_bolt_on`.
    ci_prob : float, default 0.9
        The probability inside each equal-tailed interval.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), random_seed=1)
    >>> figure = bp.plots.butterflies(fit)
    """
    panel, kinds = fit.panel, {"spreads": 2, "butterflies": 3}
    pictures = [(curve, kind) for curve in panel.columns.curves for kind, legs in kinds.items() if curve.adjacent(legs)]
    if not pictures:
        raise ValueError("No curve has two maturities, so there is no spread to plot.")
    figure, axes = style.panels(len(pictures), across=2, height=2.4 if panel.columns.is_joint else 3.3)
    residuals = {"model": (ORANGE, "the model's own noise"), "observed": (BLUE, "with the observed residual")}
    if not fit.estimate.has_noise:
        residuals = {"model": (BLUE, "the model")}
    for ax, (curve, kind) in zip(axes, pictures, strict=True):
        names = [positions.position_name(panel.columns, legs) for legs in curve.adjacent(kinds[kind])]
        x = style.along_curve(ax, replace(panel.columns, curves=(curve,)))[1 : len(names) + 1]
        for residual, (colour, label) in residuals.items():
            table = panel.unit[1] * compare.checked_table(fit.estimate, residual, ci_prob).loc[names]
            style.band(ax, x, table[compare.COLUMNS].to_numpy(), colour, label)
        ax.plot(x, table["observed"], "o", color=DARK, markersize=3.5 if len(x) < 100 else 1, label="observed")
        ax.set_title(style.plain(named(curve.name, f"{kind} of adjacent maturities")))
        style.log_scale(ax)
    for ax in axes[::2]:
        ax.set_ylabel(panel.in_units("standard deviation"))
    return style.legend(figure)


@style.takes(Fit, "bp.fit or bp.fit_bolt_on")
def volatility(fit: Fit, *, maturities: Maturities | None = None) -> Figure:
    """Plot the fitted volatility through time against the changes that followed.

    Parameters
    ----------
    fit : Fit
        From `bp.fit` or `bp.fit_bolt_on`.
    maturities : sequence of float, optional
        In years. By default those nearest 2 and 10, or nearest 10 in each of several curves.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), volatility="conditional", random_seed=1)
    >>> figure = bp.plots.volatility(fit)
    """
    panel, found = fit.panel, fit.volatility()
    panel.columns.require_yields("A plot of volatility through time")
    usual = panel.columns.nearest(2, 10) if len(panel.curves) == 1 else panel.columns.nearest(10)
    columns = usual if maturities is None else panel.columns.find(maturities)
    figure, axes = style.panels(len(columns), across=1, height=2.2, sharex=True)
    dates, classical = found["date"].values, np.sqrt(np.diag(fit.estimate.moments.covariance))
    for ax, column in zip(axes, columns, strict=True):
        fitted, change = (panel.unit[1] * found[name].values[:, column] for name in ("volatility", "change"))
        ax.fill_between(
            dates,
            -2 * fitted,
            2 * fitted,
            color=GREEN,
            alpha=0.25,
            linewidth=0,
            label="two fitted standard deviations, at the start",
        )
        for sign in (-2, 2):
            ax.axhline(sign * panel.unit[1] * classical[column], label="two classical ones", **CLASSICAL)
        ax.plot(dates, change, color=DARK, linewidth=0.8, label="the change that followed")
        ax.set_ylabel(panel.in_units(style.plain(panel.labels[column])))
        ax.margins(x=0.01)
    axes[-1].set_xlabel("end of the change")
    return style.legend(figure)
