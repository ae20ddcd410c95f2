"""How the curves of a joint fit move together."""

import numpy as np
from matplotlib.figure import Figure

from bayespca._utils.checks import CI_PROB
from bayespca.fitting.result import Fit
from bayespca.plots import style

_MAX_NUMBERED, _MAX_WITH_INTERVALS = 15, 9


@style.takes(Fit, "bp.fit or bp.fit_bolt_on")
def component_correlations(fit: Fit, *, ci_prob: float = CI_PROB) -> Figure:
    """Plot the correlations of the curves' own level, slope and curvature: classical, and posterior.

    Parameters
    ----------
    fit : Fit
        Of several curves.
    ci_prob : float, default 0.9
        The probability inside each equal-tailed interval.

    Returns
    -------
    matplotlib.figure.Figure
        Two matrices, each showing the pairs across curves once.

    Examples
    --------
    >>> import bayespca as bp
    >>> both = {"nominal": bp.example_curves(), "real": bp.example_curves("real")}
    >>> figure = bp.plots.component_correlations(bp.fit(bp.changes(both), random_seed=1))
    """
    table = fit.component_correlations(ci_prob=ci_prob)
    names, curves = (
        [style.plain(" ".join(name)) for name in table.columns],
        table.columns.get_level_values("curve").factorize()[0],
    )
    rows, columns = np.flatnonzero(curves > 0), np.flatnonzero(curves < curves.max())
    shown = np.ix_(rows, columns)
    across = (curves[:, None] > curves)[shown]
    lower, upper = (table.loc[end].to_numpy()[shown] for end in ("lower", "upper"))
    figure, axes = style.panels(2, height=2.2 + 0.22 * len(rows), sharey=True)
    with_intervals = len(names) <= _MAX_WITH_INTERVALS
    titles = {
        "classical": "classical",
        "median": f"posterior median{f' and {ci_prob:.0%} interval' if with_intervals else ''}",
    }
    for ax, (statistic, title) in zip(axes, titles.items(), strict=True):
        matrix = np.where(across, table.loc[statistic].to_numpy()[shown], np.nan)
        image = ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
        for i, j in np.argwhere(~np.isnan(matrix)) if len(names) <= _MAX_NUMBERED else ():
            text = f"{matrix[i, j]:z.2f}" if with_intervals else f"{matrix[i, j]:z.1f}"
            if statistic == "median" and with_intervals:
                text += f"\n{lower[i, j]:z.1f} to {upper[i, j]:z.1f}"
            colour = "white" if abs(matrix[i, j]) > 0.6 else "black"
            ax.text(j, i, text, ha="center", va="center", color=colour, fontsize=10 if len(names) <= 6 else 7)
        ax.set_xticks(range(len(columns)), [names[j] for j in columns], rotation=40, ha="right", fontsize="small")
        ax.set_yticks(range(len(rows)), [names[i] for i in rows], fontsize="small")
        ax.set_title(title)
        ax.grid(False)
    figure.colorbar(image, ax=axes, shrink=0.8)
    return figure
