"""How each model would have done, refitted at each past date on only what was known then."""

import os
import uuid
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.checks import check_choice, check_integer, check_level, format_list, warn
from bayespca._utils.findings import Finding, Severity, announce
from bayespca._utils.options import build, check_known, names_of
from bayespca._utils.parallel import completed
from bayespca._utils.progress import current_task, shows_progress
from bayespca._utils.provenance import fingerprint, library_versions
from bayespca.curves.types import CurveType
from bayespca.forecast.reversion import Reversion
from bayespca.model.models import EWMA, TRACKS, BoltOn, Classical, Latent, Rolling, Tiered
from bayespca.model.priors import Scores
from bayespca.model.volatility import Conditional, as_volatility
from bayespca.panel.changes import OPTIONS, ChangeOptions
from bayespca.panel.histories import Curves, tidied
from bayespca.panel.horizon import month_ends, pair_dates
from bayespca.panel.overlap import variance_inflation
from bayespca.panel.selection import format_span
from bayespca.panel.stale import without_stale_values
from bayespca.posterior.estimate import RESIDUALS
from bayespca.reading.frames import When, within
from bayespca.risk.legs import Schedule
from bayespca.risk.portfolios import Portfolio
from bayespca.studies.backtest_date import Known, Later, Plan, score_date
from bayespca.studies.backtest_positions import Positions, scored_positions
from bayespca.studies.backtest_result import Backtest
from bayespca.studies.checkpoint import append_to_checkpoint, read_checkpoint

_FIRST_HISTORY_YEARS = 10
_PAST_CURVES = (
    "Portfolios keep today's amounts and terms. Where a past curve ends sooner than they need, it is carried flat, or "
    "their regulatory extrapolation starts from its end."
)
_PATHS = f"Paths step the conditional model of twelve-month changes, and have no log score (n/a). {Reversion()}"
_FORECAST_COLUMNS = ["date", "model", "position", "lower", "upper", "outcome", "percentile", "log_score"]


@shows_progress("Backtesting")
def backtest(
    curves: Curves,
    *,
    start: When = None,
    end: When = None,
    every: int = 1,
    history_start: When = None,
    positions: Positions | Mapping[str, Positions] | None = None,
    portfolio: Portfolio | Schedule | Mapping[str, Portfolio] | None = None,
    level: float = 0.995,
    residual: str = "observed",
    state: str = "latest",
    whole_history: bool = True,
    random_seed: int = 0,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progressbar: bool = True,
    **options: Any,
) -> Backtest:
    """Refit six models at each month-end, and score the change that followed.

    They are classical PCA, a rolling window, EWMA, the bolt-on model, and the latent model with constant and with
    conditional volatility. The last is the forecast of `risk_model(curves)`. Each date uses the maturities that then
    had enough rows. At a `horizon` of 2 to 10 whole years, such as "5Y", `paths` are scored too, as a seventh model.
    If interrupted, it warns and returns the dates that it finished.

    Parameters
    ----------
    curves : pandas.DataFrame or dict
        As for `changes`.
    start, end : str, int or datetime.date, optional
        The first and last forecast dates. By default from ten years into the curves, to the last that can be scored.
    every : int, default 1
        The number of months between forecasts.
    history_start : str, int or datetime.date, optional
        The `start` of each date's panel. By default it is chosen, with the maturities, as `changes` would have then.
    positions : sequence, optional
        Maturities in years, pairs for spreads and triples for butterflies. By default from those nearest 2, 5 and 10.
        For several curves, a dictionary of such lists by name; by default the basis near 10 years is scored too.
    portfolio : CashFlows, KeyRates or dict, optional
        One portfolio, or a dictionary of them by name.
    level : float, default 0.995
        The level of the upper quantile. The lower one is its mirror image.
    residual : {"observed", "model"}, default "observed"
        The latent model's residual, as for `risk_model`.
    state : {"latest", "long_run"}, default "latest"
        The conditional model's state, as for `risk_model`.
    whole_history : bool, default True
        Whether the conditional model takes every maturity and all the history, or the same panel as the others.
    random_seed : int, default 0
        Each date's seed depends only on this and the date.
    executor : concurrent.futures.Executor, optional
        Where to run the refits. By default on two threads. The numbers are the same on each.
    checkpoint : str or pathlib.Path, optional
        A file that gains a line for each finished date. A later call skips the dates whose data and settings match.
    progressbar : bool, default True
        Whether to show progress, in a terminal or a notebook, once the work has taken a second.
    **options
        Of `changes`, `fit` and `fit_bolt_on`, except views. `prior` is the latent model's, and `scores_prior` the
        bolt-on's. `volatility` sets the conditional model's constants and `track` its kind, `rolling_years` the window
        (20, or 2 for a horizon in days) and `ewma_decay` the decay (0.97 a month, or 0.94 a day). Each fit has two
        chains unless `chains` says otherwise.

    Returns
    -------
    Backtest
        With `forecasts`, `pinball`, `breaches`, `failures`, `summary()` and `write(folder)`.

    Examples
    --------
    >>> import bayespca as bp
    >>> record = bp.backtest(bp.example_curves(), start=2015, every=12, positions=[10], progressbar=False)
    >>> record.forecasts["date"].nunique()
    4
    """
    # A mistaken option is raised here, and not listed as a failure at every date.
    check_choice("residual", residual, RESIDUALS)
    check_choice("state", state, ("latest", "long_run"))
    check_known(
        options, OPTIONS | names_of(Latent, BoltOn, Rolling, EWMA) - {"views"} | {"overlap", "scores_prior", "track"}
    )
    check_choice("track", track := options.get("track", "latent"), TRACKS)
    volatility = as_volatility(options.pop("volatility", "conditional"))
    conditional = volatility if isinstance(volatility, Conditional) else Conditional()
    options = {"chains": 2} | options
    data = build(ChangeOptions, options | {"start": history_start, "waits_for_rows": True})
    bolt_on = build(BoltOn, options | {"prior": options.get("scores_prior", Scores())})
    latent, rivals = build(Latent, options), (build(kind, options) for kind in (Classical, Rolling, EWMA))
    forecast = bolt_on if track == "bolt_on" else build(Tiered, options) if whole_history else latent
    models = (*rivals, bolt_on, latent, replace(forecast, volatility=conditional))
    given = tidied(curves)
    transforms = data.transforms(list(given))
    # Each date judges stale values on what it knew. Dates and outcomes are chosen on the whole record.
    fresh = {name: without_stale_values(frame)[0] for name, frame in given.items()}
    calendar = replace(data, start=None).calendar({name: frame.index for name, frame in fresh.items()})[0]
    dates = calendar.index
    within(dates, history_start, None, "history_start")
    pairs = pair_dates(dates, data.horizon, data.frequency)
    start = dates[0] + pd.DateOffset(years=_FIRST_HISTORY_YEARS) if start is None else start
    origins, first = np.unique(pairs.starts, return_index=True)
    wanted = within(dates[origins], start, end) & np.isin(origins, month_ends(dates))
    chosen = first[wanted][:: check_integer("every", every)]
    if not len(chosen):
        raise ValueError(
            f"No month-end from {str(start)[:10]} to {end or 'the end'} has a curve {data.horizon} later. "
            f"The curves run {format_span(dates)}: change start or end."
        )
    origins, outcomes = pairs.starts[chosen], pairs.ends[chosen]

    def until(frames: dict[str | None, pd.DataFrame], position: int) -> dict[str | None, pd.DataFrame]:
        return {name: frame[:date] for (name, frame), date in zip(frames.items(), calendar.iloc[position], strict=True)}

    scored = scored_positions(until(fresh, origins[0]), given, data.maturities, positions, _named(portfolio))
    level, random_seed = check_level(level), check_integer("random_seed", random_seed, 0)
    plan = Plan(
        data, options.get("overlap"), models, residual, state, scored, tuple(_named(portfolio)), level, random_seed
    )
    tasks = [
        (plan, until(given, origin), {name: frame.iloc[-1] for name, frame in until(fresh, outcome).items()})
        for origin, outcome in zip(origins, outcomes, strict=True)
    ]
    done = _run(tasks, executor, None if checkpoint is None else Path(checkpoint))

    def table(part: str, columns: list[str]) -> pd.DataFrame:
        rows = pd.DataFrame([row for index in sorted(done) for row in done[index][part]], columns=columns)
        return rows.assign(date=pd.to_datetime(rows["date"]))

    skipped, with_gaps = [], [index for index in done if done[index]["skipped"]]
    if with_gaps:
        names = format_list(name.replace("_", "-") for name in done[with_gaps[0]]["skipped"])
        text = f"These models take no gaps, so they are left out at {len(with_gaps)} of {len(tasks)} dates: {names}."
        skipped.append(Finding(text, "skipped_models", Severity.WARNING))
    announce(skipped)
    result = Backtest(
        table("forecasts", _FORECAST_COLUMNS),
        table("forecasts", ["date", "model", "position", "pinball", "tail_pinball"]),
        table("failures", ["date", "model", "reason"]),
        level,
        data.horizon,
        variance_inflation(np.column_stack([pairs.clock[origins], pairs.clock[outcomes]]).astype(float))[0],
        len(tasks) - len(done),
        (
            f"{len(tasks)} forecast dates from {dates[origins[0]]:%Y-%m-%d} to "
            f"{dates[origins[-1]]:%Y-%m-%d}, each fitted to the curves known by then; seed {random_seed}.",
            f"The changes are {' and '.join(dict.fromkeys(map(str, transforms.values())))}, over {data.horizon}.",
            f"The latent model has the {residual} residual.",
            f"The conditional model starts from its {state.replace('_', '-')} state"
            + (", and has every maturity that had enough rows." if isinstance(forecast, Tiered) else "."),
            *([_PAST_CURVES] if portfolio is not None else []),
            *(f"{model.description}." for model in models),
            *([_PATHS] if plan.years else []),
            *skipped,
        ),
        tuple(_named(portfolio)),
    )
    if result.unfinished:
        warn(f"The backtest was interrupted. It holds {len(done)} of {len(tasks)} dates.")
    elif len(result.failures):
        warn(f"Fits failed at {result.failures['date'].nunique()} of {len(tasks)} dates: see .failures.")
    return result


def _named(portfolio: Portfolio | Schedule | Mapping[str, Portfolio] | None) -> Mapping[Any, Any]:
    if portfolio is None:
        return {}
    if isinstance(portfolio, Mapping) and all(isinstance(item, Portfolio) for item in portfolio.values()):
        return portfolio
    return {"portfolio": portfolio}


def _run(
    tasks: list[tuple[Plan, Known, Later]],
    executor: Executor | None,
    checkpoint: Path | None,
) -> dict[int, dict[str, list[Any]]]:
    done, keys = {}, []
    if checkpoint:
        stem = repr((tasks[0][0], library_versions()))
        if not all(model.is_reproducible for model in tasks[0][0].models):
            stem = uuid.uuid4().hex
        keys = [_key(stem, known, later) for _, known, later in tasks]
        saved = read_checkpoint(checkpoint)
        done = {index: saved[key] for index, key in enumerate(keys) if key in saved}
    todo = [index for index in range(len(tasks)) if index not in done]
    thread_safe = all(model.is_thread_safe for model in tasks[0][0].models)
    results = completed(score_date, [tasks[index] for index in todo], executor, thread_safe)
    try:
        with closing(results):
            for position, result in results:
                done[todo[position]] = result
                if checkpoint:
                    append_to_checkpoint(checkpoint, keys[todo[position]], result)
                current_task().count(len(done), len(tasks))
    except KeyboardInterrupt:
        pass
    return done


def _key(settings: str, known: Known, later: Later) -> str:
    """A fingerprint of all that a date's result depends on. It omits maturities that only later data have."""
    tables = []
    for name, frame in known.items():
        seen = frame.loc[:, frame.notna().any()]
        tables += [seen, later[name][seen.columns].to_frame().T]
        settings += f" {name} {CurveType.of(frame)}"
    return fingerprint(*tables, context=settings)
