"""Fan charts of paths."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayespca._utils.arrays import Array
from bayespca.panel.columns import Maturities, as_years, named, nearest
from bayespca.plots import style
from bayespca.plots.style import BLUE, ORANGE
from bayespca.reading.labels import format_maturity
from bayespca.risk.projection import Projection

_BANDS = {0.99: 0.13, 0.9: 0.27, 0.5: 0.45}


@style.takes(xr.DataArray, "risk.paths")
def paths(paths: xr.DataArray, *, maturities: Maturities | None = None) -> Figure:
    """Plot the median path of some yields, with bands that hold 50, 90 and 99% of each year's values.

    Parameters
    ----------
    paths : xarray.DataArray
        From `risk.paths`.
    maturities : sequence of float, optional
        In years: the nearest on each curve are drawn. By default 2, 10 and 30.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each.

    Examples
    --------
    >>> import bayespca as bp
    >>> figure = bp.plots.paths(bp.risk_model(bp.example_curves(), random_seed=1).paths(years=5))
    """
    if paths.dims[:2] != ("scenario", "year"):
        raise ValueError("plots.paths takes a result of risk.paths, by scenario, year and maturity.")
    years, wanted = paths["maturity"].values, as_years((2, 10, 30) if maturities is None else maturities)
    curves = paths["curve"].values if "curve" in paths.coords else np.full(len(years), None)
    spans = [np.flatnonzero(curves == name) for name in dict.fromkeys(curves)]
    columns = np.concatenate([span[nearest(years[span], *wanted)] for span in spans])
    figure, axes = style.panels(len(columns), height=2.8, sharey=True)
    for ax, column in zip(axes, columns, strict=True):
        _fan(ax, paths["year"].values, paths.values[..., column])
        ax.set_title(style.plain(named(curves[column], format_maturity(float(years[column])))))
    axes[0].set_ylabel("yield (%)")
    return style.legend(figure)


@style.takes(Projection, "risk.project")
def projection(projection: Projection) -> Figure:
    """Plot a portfolio's median value by year, with bands that hold 50, 90 and 99% of it.

    Parameters
    ----------
    projection : Projection
        From `risk.project`.

    Returns
    -------
    matplotlib.figure.Figure
        The picture, with the threshold.

    Examples
    --------
    >>> import bayespca as bp
    >>> risk = bp.risk_model(bp.example_curves(), random_seed=1)
    >>> figure = bp.plots.projection(risk.project(bp.Bond(100, 2, 10), years=5, threshold=95))
    """
    figure, (ax,) = style.panels(1)
    _fan(ax, projection.values["year"].values, projection.values.values)
    low, high = ax.get_ylim()
    # A threshold far from every value would squash the fan.
    if 2 * low - high < projection.threshold < 2 * high - low:
        label = f"threshold: {projection.probability:.1%} ever fall below"
        ax.axhline(projection.threshold, color=ORANGE, linewidth=1.2, label=label)
    ax.set_ylabel("value")
    ax.yaxis.set_major_formatter("{x:,.10g}")
    return style.legend(figure)


def _fan(ax: Axes, years: Array, values: Array) -> None:
    for share, alpha in _BANDS.items():
        ends = np.quantile(values, [(1 - share) / 2, (1 + share) / 2], axis=0)
        ax.fill_between(years, *ends, color=BLUE, alpha=alpha, linewidth=0, label=f"{share:.0%} of paths")
    ax.plot(years, np.median(values, axis=0), color=style.DARK, label="median")
    ax.set(xlabel="years ahead", xlim=(years[0], years[-1]))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
