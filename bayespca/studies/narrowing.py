"""A few of a wide panel's columns, on which refits cost little and move its figures in the same proportion."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayespca.covariance.tiers import Rows
from bayespca.forecast.reversion import Reversion
from bayespca.model.models import Bayesian, Model
from bayespca.model.views import Correlation, figures_among
from bayespca.panel.base import Base
from bayespca.panel.changes import ChangeOptions
from bayespca.panel.columns import Columns
from bayespca.panel.histories import Curves, by_name
from bayespca.posterior.estimate import Estimate
from bayespca.risk.building import Mean
from bayespca.risk.legs import KeyRates
from bayespca.risk.portfolios import Portfolio

MAX_FOLLOWED_CURVES = 3
_ENOUGH_DRAWS = 2_000
_YEARS = (1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 40, 50)


def narrow_columns(
    model: Model, fit: Estimate, base: Base, followed: list[int], portfolios: Mapping[str, Portfolio], mean: Mean
) -> list[int] | None:
    """The columns followed, viewed or held as key rates, and a few along each curve. None if that saves little."""
    columns, needed = base.columns, set(followed)
    if not isinstance(model, Bayesian) or not model.is_thread_safe or (model.n_components or 0) > 5:
        return None
    if isinstance(mean, Reversion):
        # Its level and long-run shape are of the whole curve.
        return None
    curves = set(columns.curves if model.views else map(columns.curve_of, followed))
    for leg in (leg for portfolio in portfolios.values() for leg in portfolio.legs):
        curves.add(curve := columns.curve(leg.curve))
        if isinstance(leg, KeyRates):
            needed |= set(np.flatnonzero(leg.on(base).exposure(len(columns))).tolist())
    for view in figures_among(model.views):
        needed |= set(columns.curve(view.curve).find([view.maturity]))
        if isinstance(view, Correlation):
            needed |= set(columns.curve(view.other_curve or view.curve).find([view.other]))
    for curve in curves:
        is_few = len(curve.maturities) <= len(_YEARS)
        needed |= {*curve.columns} if is_few else {curve.columns[0], *curve.nearest(*_YEARS), curve.columns[-1]}
    # A late tier hangs from the edge of an earlier one, so its figures need both edges.
    for tier in Rows(fit.scaling.sources).tiers():
        edges = tier.columns[~(np.isin(tier.columns - 1, tier.columns) & np.isin(tier.columns + 1, tier.columns))]
        needed |= {edge for edge in edges.tolist() if columns.curve_of(edge) in curves}
    keeps_its_kind = len(curves) > 1 or not columns.is_joint
    return sorted(needed) if 2 * len(needed) <= len(columns) and keeps_its_kind else None


def narrowed(curves: Curves, data: ChangeOptions, columns: Columns, kept: list[int]) -> tuple[Curves, ChangeOptions]:
    maturities: dict[Any, list[float]] = {}
    for column in kept:
        maturities.setdefault(columns.curve_of(column).name, []).append(float(columns.maturities[column]))

    def of_those_kept(option: Any) -> Any:
        return {name: option[name] for name in maturities if name in option} if isinstance(option, Mapping) else option

    data = replace(
        data, maturities=maturities, transform=of_those_kept(data.transform), shift=of_those_kept(data.shift)
    )
    # As in a whole forecast, an earlier window does without the maturities that had not begun.
    return of_those_kept(by_name(curves)), replace(data, waits_for_rows=data.whole_history)


def with_fewer_chains(model: Bayesian) -> Bayesian:
    """Run only enough chains to give a stress to about 0.2%, which is far less than the error of narrowing."""
    return replace(model, chains=min(model.chains, max(math.ceil(_ENOUGH_DRAWS / model.draws), 2)))
