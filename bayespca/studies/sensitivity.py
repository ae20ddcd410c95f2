"""How far a stress moves with choices that no posterior interval covers."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.checks import CI_PROB, check_choice
from bayespca._utils.options import build, check_known, names_of
from bayespca._utils.parallel import in_order
from bayespca._utils.progress import shows_progress
from bayespca.fitting.steps import estimate
from bayespca.forecast.reversion import Reversion
from bayespca.model.models import TRACKS, Bayesian, Model
from bayespca.model.scaling import ConditionalScaling
from bayespca.model.volatility import Conditional
from bayespca.panel.base import Base, BaseLike
from bayespca.panel.changes import OPTIONS, ChangeOptions, with_warnings
from bayespca.panel.columns import Columns
from bayespca.panel.histories import Curves
from bayespca.panel.panel import Panel
from bayespca.panel.transforms import Transform
from bayespca.posterior.estimate import Estimate
from bayespca.risk.building import RiskOptions, risk_model_of
from bayespca.risk.legs import Schedule, as_portfolio
from bayespca.risk.portfolios import Portfolio
from bayespca.risk.stresses import maturity_stresses
from bayespca.risk.tail import screened_value_at_risk
from bayespca.studies.narrowing import MAX_FOLLOWED_CURVES, narrow_columns, narrowed, with_fewer_chains

type Row = dict[str, Any]
type Variants = dict[tuple[str, str], tuple[Curves, ChangeOptions, Model]]

_WINDOW_YEARS = (10, 20, 30)
_BASELINE, _NARROW_BASELINE = ("baseline", "as fitted"), ("baseline", "narrow")
_NORMAL_PRIOR = ("prior", "Normal")


@dataclass(frozen=True)
class Question:
    """What is asked of each fit."""

    # As `Columns.find` takes them. The first is followed with its interval.
    maturities: list[Any]
    portfolios: dict[str, Portfolio]
    base: Base
    level: float
    scenarios: int
    risk: RiskOptions

    def answer(self, fit: Estimate) -> Row:
        risk, columns = risk_model_of(fit, self.risk), fit.panel.columns
        base = fit.panel.base(self.base)
        # An earlier window may lack the longest maturities.
        first, *others = columns.find(
            [self.maturities[0], *(key for key in self.maturities[1:] if key in columns.index)]
        )
        moves = maturity_stresses(risk.forecast, fit, base, self.level, CI_PROB, [first, *others])
        names = [f"{direction}{end}" for direction in ("up", "down") for end in ("", "_lower", "_upper")]
        figures = dict(zip(names, moves[:, first, 1:].ravel(), strict=True))
        for column in others:
            figures |= {
                f"up {columns.labels[column]}": moves[0, column, 1],
                f"down {columns.labels[column]}": moves[1, column, 1],
            }
        notes = ["The fit failed its diagnostics."] if fit.failures else []
        for number, (name, portfolio) in enumerate(self.portfolios.items()):
            try:
                loss = screened_value_at_risk(risk.forecast, portfolio, base, self.level, self.scenarios)
            except ValueError as error:
                if len(columns) == len(self.base.columns):
                    raise
                loss = np.nan
                notes.append(f"Refused: {error}")
            figures[f"value_at_risk {name}" if number else "value_at_risk"] = loss
        if fit.contradictions:
            notes.append("The data contradict a view.")
        return figures | {"note": " ".join(notes)}


def followed(columns: Columns, maturity: Any = None) -> list[Any]:
    """The maturity asked for, or else each curve's nearest to 10 years; and each curve's longest. Of the first few."""
    curves = columns.curves[:MAX_FOLLOWED_CURVES]
    chosen = [curve.nearest(10)[0] for curve in curves] if maturity is None else columns.find([maturity])
    return columns.keys(list(dict.fromkeys([*chosen, *(curve.columns[-1] for curve in curves)])))


@shows_progress("Fitting")
def sensitivity(
    curves: Curves,
    *,
    maturity: float | tuple[str, float] | None = None,
    portfolio: Portfolio | Schedule | None = None,
    base: BaseLike = None,
    level: float = 0.995,
    n: int = 100_000,
    track: str = "latent",
    executor: Executor | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Refit with one choice changed at a time: the window, the transform, the prior, k and the volatility model.

    For a conditional baseline, each of its constants and its state are changed too.

    Parameters
    ----------
    curves : pandas.DataFrame or dict
        As for `changes`.
    maturity : float, optional
        The maturity, in years, whose up and down stresses are followed. By default the one nearest 10.
        For several curves, a name and years; by default the first curve's.
    portfolio : CashFlows, KeyRates or dict, optional
        Follow its value at risk too.
    base : pandas.Series, str or datetime.date, optional
        The base curve in percent, or its date. By default the baseline's.
    level : float, default 0.995
        The confidence level.
    n : int, default 100000
        The number of scenarios for the value at risk.
    track : {"latent", "bolt_on"}, default "latent"
        The model. The bolt-on track has no prior on loadings to vary.
    executor : concurrent.futures.Executor, optional
        Where to run the refits. By default on two threads.
    **options
        The baseline: any options of `changes` and of the track's fit, and `residual`, `state` and `mean` of
        `risk_model`.

    Returns
    -------
    pandas.DataFrame
        By (choice, setting): the `up` and `down` stresses in basis points, each with its `_lower` and `_upper` end, the
        `value_at_risk`, the same stresses at the long end of up to three curves, and a `note` where a fit was refused
        or failed, or a view contradicted. Every row has the baseline's base curve. A wide panel is refitted at a few
        maturities, and each figure scaled so that the baseline there would be the whole one's.

    Examples
    --------
    >>> import bayespca as bp
    >>> table = bp.sensitivity(bp.example_curves(), random_seed=1)
    >>> "window" in table.index
    True
    """
    check_choice("track", track, TRACKS)
    check_known(options, OPTIONS | names_of(TRACKS[track], RiskOptions) | {"overlap"})
    data, model = build(ChangeOptions, options), build(TRACKS[track], {"random_seed": None} | options)
    panel = with_warnings(data.panel(curves)).with_overlap(options.get("overlap"))
    books = {} if portfolio is None else {"portfolio": as_portfolio(portfolio)}
    question = Question(
        followed(panel.columns, maturity), books, panel.base(base), level, n, build(RiskOptions, options)
    )
    return sensitivity_table(curves, data, model, estimate(model, panel), question, executor)


@shows_progress("Refitting for sensitivity")
def sensitivity_table(
    curves: Curves,
    data: ChangeOptions,
    model: Model,
    baseline: Estimate,
    question: Question,
    executor: Executor | None,
    fitted: Sequence[Estimate] = (),
) -> pd.DataFrame:
    """`sensitivity` around a fit that is already made. Any others that are `fitted` to its panel are not refitted."""
    panel, model = baseline.panel, model.seeded(baseline.settings.random_seed)
    # A fault in the baseline is the user's to mend, so it is raised and not tabulated.
    rows = {_BASELINE: question.answer(baseline)}
    if not data.whole_history and (data.maturities is None or panel.columns.is_joint):
        data = replace(data.like(panel), start=data.start or panel.first_curve)
    followed_columns = panel.columns.find(question.maturities)
    kept = narrow_columns(model, baseline, question.base, followed_columns, question.portfolios, question.risk.mean)
    if kept:
        variants = _narrow_variants(curves, data, model, panel, kept)
    else:
        variants = _one_choice_at_a_time(curves, data, model, panel, baseline.settings.k)
    known = {
        name: fit
        for fit in fitted
        for name, (_, other, settings) in variants.items()
        if other is data
        and vars(replace(settings, n_components=settings.n_components or baseline.settings.k)) == vars(fit.settings)
    }
    todo = [name for name in variants if name not in known]
    tasks = [(*variants[name], question, panel.transform, panel.given_overlap) for name in todo]
    answers = dict(zip(todo, in_order(_variant, tasks, executor, model.is_thread_safe), strict=True))
    if reference := answers.pop(_NARROW_BASELINE, None):
        is_narrow = (
            name for name in answers if variants[name][1].maturities == variants[_NARROW_BASELINE][1].maturities
        )
        answers |= {name: _in_proportion(answers[name], reference, rows[_BASELINE]) for name in is_narrow}
    rows |= {
        name: answers[name] if name in todo else question.answer(known[name])
        for name in variants
        if name != _NARROW_BASELINE
    }
    if isinstance(baseline.scaling, ConditionalScaling):
        state = "latest" if question.risk.state == "long_run" else "long_run"
        rows["state", state.replace("_", " ")] = replace(question, risk=replace(question.risk, state=state)).answer(
            baseline
        )
    table = pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows, names=["choice", "setting"]))
    column = followed_columns[0]
    table.attrs = {"maturity": float(panel.maturities[column]), "label": panel.labels[column], "level": question.level}
    table.attrs["refitted_maturities"] = len(kept or panel.columns)
    return table


def _one_choice_at_a_time(curves: Curves, data: ChangeOptions, model: Model, panel: Panel, k: int) -> Variants:
    found = {name: (curves, other, model) for name, other in _other_data(data, panel).items()}
    return found | {name: (curves, data, other) for name, other in model.alternatives(panel, k).items()}


def _narrow_variants(curves: Curves, data: ChangeOptions, model: Model, panel: Panel, kept: list[int]) -> Variants:
    """The same choices on fewer columns, and the baseline there too."""
    assert isinstance(model, Bayesian)
    model = with_fewer_chains(model)
    narrow_curves, narrow_data = narrowed(curves, data, panel.columns, kept)
    few = narrow_data.panel(narrow_curves)
    found: Variants = {_NARROW_BASELINE: (narrow_curves, narrow_data, model)}
    found |= _one_choice_at_a_time(narrow_curves, narrow_data, model, few, model.sized(few).k)
    if _NORMAL_PRIOR in found and len(few.curves) == len(panel.curves):
        # What that prior does depends on how many maturities there are.
        found[_NORMAL_PRIOR] = curves, data, found[_NORMAL_PRIOR][2]
    return found


def _in_proportion(row: Row, narrow: Row, whole: Row) -> Row:
    """A narrow refit's figures, times the whole baseline's over the narrow one's."""
    scaled = {name: row[name] * whole[name] / narrow[name] for name in row if name != "note" and narrow.get(name)}
    return row | scaled


def larger_choices(figures: pd.Series, lower: float, upper: float) -> list[str]:
    """The choices that move the first of some figures further than its interval reaches, the largest first."""
    found = {}
    for choice, settings in figures.iloc[1:].dropna().groupby("choice", sort=False):
        if (moves := settings - figures.iloc[0]).abs().max() > abs(upper - lower) / 2:
            shares = sorted(moves / figures.iloc[0])
            span = " to ".join(dict.fromkeys(f"{share:+z.0%}" for share in (shares[0], shares[-1])))
            name = f"the conditional model's {choice}" if choice in names_of(Conditional) else choice
            found[f"{name} ({span})"] = moves.abs().max()
    return sorted(found, key=lambda name: -found[name])


def _other_data(data: ChangeOptions, panel: Panel) -> dict[tuple[str, str], ChangeOptions]:
    first, last = pd.Timestamp(panel.first_curve), pd.Timestamp(panel.data["date"].values[-1])
    found = {}
    for years in _WINDOW_YEARS:
        if (start := last - pd.DateOffset(years=years)) > first + pd.DateOffset(years=2):
            found["window", f"last {years} years"] = replace(data, start=start)
    middle = first + (last - first) / 2
    found["window", f"first half, to {middle:%Y}"] = replace(data, end=middle)
    # Whole points, clear of the deepest negative yield.
    shift = max(1.0, float(np.ceil(0.5 - min(np.nanmin(levels.yields) for levels in panel.levels))))
    for transform in (Transform(), Transform("log"), *(Transform("shifted_log", shift + more) for more in (0, 2))):
        if transform != panel.transform:
            found["transform", str(transform)] = replace(data, transform=transform.kind, shift=transform.shift)
    return found


def _variant(
    curves: Curves,
    data: ChangeOptions,
    model: Model,
    question: Question,
    baseline: object,
    overlap: float | None,
) -> Row:
    try:
        panel = data.panel(curves).with_overlap(overlap)
        if panel.transform != baseline and not isinstance(question.risk.mean, Reversion | None):
            raise ValueError("The mean given is in the units of the baseline's transform.")
        return question.answer(estimate(model, panel))
    except ValueError as error:
        return {"note": f"Refused: {error}"}
