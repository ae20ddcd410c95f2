"""The look that the plots share."""

import io
import re
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator

from bayespca._utils.arrays import Array, evenly_spaced
from bayespca._utils.progress import progress
from bayespca.panel.columns import Columns

# Okabe and Ito's colours, which readers with any colour vision tell apart.
BLUE, ORANGE, GREEN, PINK, DARK = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#222222"
CLASSICAL: dict[str, Any] = {"color": DARK, "linestyle": "--", "linewidth": 1.2}
MODEL_COLOURS = {
    "classical": DARK,
    "rolling": "#999999",
    "ewma": PINK,
    "bolt_on": "#E69F00",
    "latent": BLUE,
    "conditional": GREEN,
    "paths": ORANGE,
}

_WIDTH = 10.0
_MAX_VERTICES = 2_000


def takes[Plot: Callable[..., Figure]](kind: type, maker: str) -> Callable[[Plot], Plot]:
    """Have a plot refuse the wrong kind of result by name."""

    def decorate(plot: Plot) -> Plot:
        @wraps(plot)
        def checked(*arguments: Any, **options: Any) -> Figure:
            if wrong := [type(result).__name__ for result in arguments[:1] if not isinstance(result, kind)]:
                raise ValueError(f"plots.{plot.__name__} takes a result of {maker}, not a {wrong[0]}.")
            with progress("Plotting"):
                return plot(*arguments, **options)

        return cast(Plot, checked)

    return decorate


def panels(count: int, *, across: int = 3, height: float = 3.0, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, `across` to a row."""
    across = min(count, across)
    down = -(-count // across)
    figure, grid = plt.subplots(
        down, across, figsize=(_WIDTH, height * down + 0.4), layout="constrained", squeeze=False, **sharing
    )
    for spare in grid.flat[count:]:
        spare.remove()
    for axes in grid.flat[:count]:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        axes.set_axisbelow(True)
    return figure, list(grid.flat[:count])


def legend(figure: Figure) -> Figure:
    """One legend under the figure, with each label once."""
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(),
        entries,
        loc="outside lower center",
        ncols=len(entries) if len(entries) < 6 else -(-len(entries) // 2),
        frameon=False,
    )
    return figure


def plain(text: object) -> str:
    """Users' text, kept from being read as mathematics, and without the control characters that SVG forbids."""
    return re.sub(r"[\x00-\x1f]", " ", str(text)).replace("$", r"\$")


def along_curve(axes: Axes, columns: Columns) -> Array:
    """Label the horizontal axis by maturity, and return each column's place on it. Several curves lie side by side."""
    if columns.is_bare:
        shown = evenly_spaced(len(columns), 8)
        axes.set_xticks(shown, [plain(columns.labels[index]) for index in shown], rotation=45, ha="right")
        return np.arange(len(columns))
    if not columns.is_joint:
        axes.set_xlabel("maturity (years)")
        return columns.maturities
    axes.set_xticks(np.arange(len(columns.curves)) + 0.45, [plain(curve.name) for curve in columns.curves])
    places = [0.9 * curve.maturities / curve.maturities[-1] for curve in columns.curves]
    return columns.curve_numbers + np.concatenate(places)


def apart(columns: Columns, values: Array) -> Array:
    """Values (column, ...) with a blank between curves, so that no line joins one to the next."""
    return np.insert(np.asarray(values, dtype=float), [curve.start for curve in columns.curves[1:]], np.nan, axis=0)


def band(axes: Axes, x: Array, summary: Array, colour: str, label: str, **line: Any) -> None:
    """A line with its interval, from columns (..., centre, lower, upper)."""
    axes.fill_between(x, summary[:, -2], summary[:, -1], color=colour, alpha=0.22, linewidth=0)
    axes.plot(x, summary[:, -3], color=colour, label=label, **line)


def whisker(axes: Axes, y: Any, figures: Any, colour: str, label: str | None = None) -> None:
    """Points with their intervals, from (centre, lower, upper) along the last axis."""
    centre, lower, upper = np.asarray(figures, dtype=float).T
    axes.hlines(y, lower, upper, color=colour, linewidth=2)
    axes.plot(centre, y, "o", color=colour, markersize=5, label=label)


def log_scale(axes: Axes) -> None:
    """A logarithmic vertical axis in plain numbers."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.minorticks_off()


def as_svg(figure: Figure) -> bytes:
    """The figure for a page, whose browser sets its text in any script. It is closed."""
    plt.close(figure)
    figure.set_dpi(130)
    for shape in (shape for axes in figure.axes for shape in axes.collections):
        # A band through decades of daily data would take megabytes as a polygon.
        if sum(len(path) for path in shape.get_paths()) > _MAX_VERTICES:
            shape.set_rasterized(True)
    image = io.BytesIO()
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bayespca"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        # savefig would draw it twice.
        FigureCanvasSVG(figure).print_svg(image, metadata={"Date": None, "Creator": None})
    return image.getvalue()
