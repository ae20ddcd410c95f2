"""What a choice of prior, view, track, window or sparsity does."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayespca._utils.arrays import evenly_spaced
from bayespca._utils.checks import CI_PROB, check_integer
from bayespca._utils.intervals import summarise
from bayespca.classical.axes import principal_axes
from bayespca.classical.moments import Moments
from bayespca.classical.sparse import sparse_pca
from bayespca.covariance.factored import Covariances
from bayespca.fitting.result import Fit
from bayespca.fitting.tracks import compare_tracks
from bayespca.forecast.forecast import Forecast
from bayespca.model.models import Latent
from bayespca.model.prior_draws import prior_draws
from bayespca.model.priors import Neutral, PriorLike, as_prior
from bayespca.model.problem import Problem
from bayespca.panel.panel import PanelLike, as_panel
from bayespca.plots import style
from bayespca.plots.style import BLUE, CLASSICAL, DARK, GREEN, ORANGE


def prior_predictive(
    panel: PanelLike | Fit,
    *,
    prior: PriorLike = Neutral(),
    n_components: int | None = None,
    noise: str = "isotropic",
    draws: int = 20,
    random_seed: int | None = None,
) -> Figure:
    """Plot the changes of the curve that a prior expects, beside real ones.

    Parameters
    ----------
    panel : Panel, matrix of changes or Fit
        The data, which set the default scales. Given a fit, the plot shows that fit's prior.
    prior : prior or callable, default Neutral()
        As for `bp.fit`.
    n_components : int, optional
        As for `bp.fit`.
    noise : {"isotropic", "diagonal"}, default "isotropic"
        As for `bp.fit`.
    draws : int, default 20
        The number of curves shown.
    random_seed : int, optional
        Repeats the picture. By default a new one.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> figure = bp.plots.prior_predictive(bp.changes(bp.example_curves()), random_seed=1)
    """
    seed: Any = random_seed
    if isinstance(panel, Fit):
        if not isinstance(panel.settings, Latent):
            raise ValueError("The bolt-on track has no prior on loadings.")
        settings, panel = panel.settings, panel.panel
    else:
        settings = Latent(n_components=n_components, prior=as_prior(prior), noise=noise, random_seed=seed)
    problem = Problem.of(as_panel(panel), settings)
    panel, rng = problem.panel, np.random.default_rng(settings.random_seed)
    drawn = prior_draws(problem, max(check_integer("draws", draws, 1, 1_000), 400), rng)
    W, sigma = drawn["W"], drawn["sigma"]
    law, factor = Covariances(W, problem.k, sigma), panel.unit[1]
    simulated, scores = Forecast(panel, law).draw_changes(np.arange(draws), rng)
    name, real = style.plain(settings.prior.label), panel.values[evenly_spaced(len(panel.values), draws)]
    pictures = {
        f"{name} prior: the components alone": (np.matvec(W[:draws], scores), BLUE),
        f"{name} prior: with its noise": (simulated, BLUE),
        "the data": (real, DARK),
    }
    figure, (*axes, spread) = style.panels(4, across=2, height=2.5)
    apart = partial(style.apart, panel.columns)
    # Heavy-tailed priors throw up a few huge curves, which would flatten all the others.
    reach = 1.1 * factor * max(np.nanmax(np.abs(real)), np.quantile(np.abs(simulated), 0.8))
    for ax, (title, (rows, colour)) in zip(axes, pictures.items(), strict=True):
        ax.plot(
            apart(style.along_curve(ax, panel.columns)), apart(factor * rows.T), color=colour, linewidth=0.7, alpha=0.6
        )
        ax.set(title=title, ylabel=panel.in_units("change"), ylim=(-reach, reach))
    x = apart(style.along_curve(spread, panel.columns))
    style.band(
        spread, x, apart(factor * summarise(law.standard_deviations())), BLUE, f"prior median and {CI_PROB:.0%} band"
    )
    spread.plot(x, apart(factor * np.nanstd(panel.values, axis=0, ddof=1)), label="classical", **CLASSICAL)
    spread.set_title(panel.in_units("volatility"))
    style.log_scale(spread)
    return style.legend(figure)


@style.takes(Fit, "bp.fit or bp.fit_bolt_on")
def views(fit: Fit, *, residual: str = "observed", ci_prob: float = CI_PROB) -> Figure:
    """Plot what each view states, what the data alone say, and the posterior.

    Parameters
    ----------
    fit : Fit
        From `bp.fit`, with views.
    residual : {"observed", "model"}, default "observed"
        As for `Fit.views`.
    ci_prob : float, default 0.9
        The probability inside each equal-tailed interval.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), views=[bp.views.Volatility(10, 130)], random_seed=1)
    >>> figure = bp.plots.views(fit)
    """
    return view_intervals(fit.views(residual, ci_prob=ci_prob))


def view_intervals(table: pd.DataFrame) -> Figure:
    figure, axes = style.panels(len(table), across=2, height=1.5)
    for ax, (name, row) in zip(axes, table.iterrows(), strict=True):
        for y, (source, colour) in enumerate({"posterior": BLUE, "data": DARK, "prior": ORANGE}.items()):
            style.whisker(ax, y, row[[source, f"{source}_lower", f"{source}_upper"]], colour)
        ax.set_yticks(range(3), ["posterior", "data alone", "the view"])
        ax.set_title(style.plain(f"{name}: contradicted" if row["contradicted"] else name), fontsize="medium")
        ax.margins(y=0.25)
    return figure


@style.takes(Fit, "bp.fit")
def tracks(latent: Fit, bolt_on: Fit, *, ci_prob: float = CI_PROB) -> Figure:
    """Plot `compare_tracks`: sizes as a share of the classical figure, and directions in degrees.

    Parameters
    ----------
    latent, bolt_on : Fit
        From `bp.fit` and `bp.fit_bolt_on`, on one panel.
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
    >>> figure = bp.plots.tracks(fit, bp.fit_bolt_on(fit.panel, random_seed=1))
    """
    table = compare_tracks(latent, bolt_on, ci_prob=ci_prob)
    is_angle = table.index.str.contains("degrees")
    sizes = table[~is_angle].div(table.loc[~is_angle, ("classical", "estimate")], axis=0)
    figure, axes = style.panels(2, height=3.6, width_ratios=[3, 2])
    for ax, rows, mark, label in (
        (axes[0], sizes, 1, "ratio to classical"),
        (axes[1], table[is_angle], 0, "degrees from classical"),
    ):
        ax.axvline(mark, label="classical", **CLASSICAL)
        for offset, track in ((-0.15, "bolt_on"), (0.15, "latent")):
            name = f"{track.replace('_', '-')}, median and {ci_prob:.0%} interval"
            style.whisker(ax, np.arange(len(rows)) + offset, rows[track], style.MODEL_COLOURS[track], name)
        # The axis gives the unit.
        names = rows.index.str.replace(r" degrees from classical$|(?<= deviation) \(.*\)$", "", regex=True)
        ax.set_yticks(range(len(rows)), [style.plain(name) for name in names])
        ax.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    return style.legend(figure)


@style.takes(pd.DataFrame, "bp.sensitivity")
def sensitivity(table: pd.DataFrame) -> Figure:
    """Plot each choice's stresses against the baseline's parameter uncertainty.

    Parameters
    ----------
    table : pandas.DataFrame
        From `bp.sensitivity`.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> figure = bp.plots.sensitivity(bp.sensitivity(bp.example_curves(), random_seed=1))
    """
    rows = table.dropna(subset="up")
    figure, axes = style.panels(2, height=0.6 + 0.27 * len(rows), sharey=True)
    for ax, (direction, name) in zip(axes, {"down": "fall", "up": "rise"}.items(), strict=True):
        figures = rows[[direction, f"{direction}_lower", f"{direction}_upper"]]
        ax.axvspan(*figures.iloc[0, 1:], color=BLUE, alpha=0.12, linewidth=0, label="the baseline's interval")
        style.whisker(ax, np.arange(len(rows)), figures, BLUE, f"predictive stress and {CI_PROB:.0%} interval")
        ax.set_xlabel(f"{100 * table.attrs['level']:g}% {name} at {style.plain(table.attrs['label'])} (bp)")
    axes[0].set_yticks(range(len(rows)), [f"{choice}: {setting}" for choice, setting in rows.index])
    axes[0].invert_yaxis()
    return style.legend(figure)


def sparsity(
    panel: PanelLike | None = None,
    *,
    n_components: int = 3,
    n_nonzero: Sequence[int] | None = None,
    standardize: bool = False,
    covariance: PanelLike | None = None,
    **options: float,
) -> Figure:
    """Plot the adjusted variance that `sparse_pca` keeps, against the number of non-zero loadings.

    Parameters
    ----------
    panel : Panel, pandas.DataFrame, xarray.DataArray or numpy.ndarray, optional
        From `changes`, or a matrix of changes, rows by maturities, which is demeaned.
    n_components : int, default 3
        The number of components.
    n_nonzero : sequence of int, optional
        The counts to try. By default a range from one to all.
    standardize : bool, default False
        Whether to work on correlations.
    covariance : array_like, optional
        A covariance matrix, in place of a panel.
    **options
        The `ridge` and `tolerance` of `sparse_pca`.

    Returns
    -------
    matplotlib.figure.Figure
        The picture.

    Examples
    --------
    >>> import bayespca as bp
    >>> figure = bp.plots.sparsity(bp.changes(bp.example_curves()), n_nonzero=[2, 8])
    """
    matrix = Moments.of(panel, covariance).complete()
    size = len(matrix)
    counts = sorted(
        {*np.geomspace(1, size, 12 if size > 15 else 99).round().astype(int)} if n_nonzero is None else n_nonzero
    )
    common: dict[str, Any] = {
        "covariance": covariance,
        "n_components": n_components,
        "standardize": standardize,
    } | options
    shares = 100 * np.array([sparse_pca(panel, n_nonzero=count, **common).adjusted_variance_ratio for count in counts])
    scale = np.sqrt(np.diag(matrix)) if standardize else np.ones(size)
    spectrum = principal_axes(matrix / np.outer(scale, scale))[0]
    figure, (ax,) = style.panels(1, height=3.4)
    ax.axhline(100 * spectrum[:n_components].sum() / spectrum.sum(), label="ordinary PCA", **CLASSICAL)
    ax.plot(counts, shares.sum(axis=1), "o-", color=DARK, markersize=4, label="all components")
    for j, colour in enumerate((BLUE, ORANGE, GREEN)[:n_components]):
        ax.plot(counts, shares[:, j], "o-", color=colour, markersize=3, linewidth=1, label=f"PC{j + 1}")
    ax.set(xlabel="non-zero loadings in each component", ylabel="adjusted variance (%)", ylim=(0, None))
    return style.legend(figure)
