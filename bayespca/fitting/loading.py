"""Opening a saved fit, of the present format or a released one."""

import os
from collections.abc import Callable
from dataclasses import is_dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.findings import Finding, Severity
from bayespca._utils.progress import shows_progress
from bayespca.curves.types import CurveType
from bayespca.fitting import storage
from bayespca.fitting.result import Fit
from bayespca.fitting.steps import draws_without_views
from bayespca.model import priors, views
from bayespca.model.models import TRACKS, BoltOn, Latent, Model, Tiered
from bayespca.model.volatility import Conditional, Constant
from bayespca.panel.columns import Curve
from bayespca.panel.levels import Levels
from bayespca.panel.panel import Panel
from bayespca.panel.transforms import Transform
from bayespca.posterior.bolt_on import BoltOnPosterior
from bayespca.posterior.latent import Posterior
from bayespca.posterior.tiered import TieredPosterior, first_tier

_CLASSES: dict[str, Callable[..., Any]] = {
    kind.__name__: kind
    for kind in (
        *(Panel, Curve, CurveType, Levels, Transform, Latent, Tiered, BoltOn, Constant, Conditional),
        *(
            value
            for module in (priors, views)
            for value in vars(module).values()
            if is_dataclass(value) and isinstance(value, type)
        ),
    )
} | {"Own": priors.CustomPrior}  # Its name in formats 1 and 2.


@shows_progress("Loading the fit")
def load(path: str | os.PathLike[str]) -> Fit:
    """Open a saved fit.

    Parameters
    ----------
    path : str or pathlib.Path
        A file that `Fit.save` or `bayespca run` wrote, in this version or an earlier one.

    Returns
    -------
    Fit
        With its draws, panel and settings.

    Examples
    --------
    >>> import bayespca as bp
    >>> bp.fit(bp.changes(bp.example_curves()), random_seed=1).save("posterior.nc")
    >>> bp.load("posterior.nc").settings.random_seed
    1
    """
    tree, version = storage.open_tree(path)
    if version == 1:
        migrations: dict[str, Callable[..., Any]] = {
            "Panel": partial(_panel_of_format_1, tree),
            "Settings": _model_of_format_1,
        }
        record = storage.take_record(tree, _CLASSES | migrations, data="panels")
    else:
        record = storage.take_record(tree, _CLASSES)
    groups = {node.path.lstrip("/") or "/": node.to_dataset(inherit=False) for node in tree.subtree}
    panel, settings = record["panel"], record["settings"]
    if version < 3 and isinstance(settings.volatility, Conditional):
        as_made = replace(settings.volatility, shared_state=not panel.columns.is_joint, lower_bound=False)
        settings = replace(settings, volatility=as_made)
    if version < 3 and settings.views:
        groups |= draws_without_views(settings, panel)
    if isinstance(settings, Tiered) and (first := first_tier(settings, scaling := settings.scale(panel))):
        model, rows = first
        return Fit(TieredPosterior(Posterior(groups, rows, model), panel, settings, scaling))
    return Fit((BoltOnPosterior if isinstance(settings, BoltOn) else Posterior)(groups, panel, settings))


def _model_of_format_1(track: str, **options: Any) -> Model:
    return TRACKS[track](**{name: value for name, value in options.items() if value is not None})


def _panel_of_format_1(
    tree: xr.DataTree, group: str, transform: Transform, notes: tuple[str, ...], **details: Any
) -> Panel:
    dataset = tree[group].to_dataset()
    if details["horizon"]:
        is_par = any(source["par_yields"] for source in details["sources"])
        details["curves"] = (Curve(dataset["maturity"].values, CurveType("par" if is_par else "unknown"), transform),)
    if "latest" in dataset:
        date = pd.DatetimeIndex([dataset["latest"].attrs["date"]], name="date")
        details["levels"] = (Levels(dataset["latest"].to_pandas().to_frame().T.set_axis(date), f"{date[0]:%Y-%m-%d}"),)
    # That format had no severities, and marked suspect data by this opening.
    findings = tuple(
        Finding(note, "outlier", Severity.WARNING) if note.startswith("Check the data") else Finding(note, "left_out")
        for note in notes
    )
    return Panel(dataset["changes"], dataset["mean"], np.asarray(dataset["spans"]), notes=findings, **details)
