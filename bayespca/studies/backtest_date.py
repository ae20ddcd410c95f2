"""One date of a backtest: fit each model to what was known, and score what happened next."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.parallel import task_seed
from bayespca.fitting.steps import estimate
from bayespca.forecast.forecast import Forecast
from bayespca.forecast.paths import MAX_WANDERING_YEARS, simulate_paths
from bayespca.forecast.reversion import Reversion
from bayespca.model.models import Model, Tiered
from bayespca.panel.changes import ChangeOptions
from bayespca.panel.horizon import horizon_years
from bayespca.panel.panel import Panel
from bayespca.posterior.estimate import Estimate
from bayespca.risk.books import Book
from bayespca.risk.portfolios import Portfolio
from bayespca.risk.reach import on_a_past_curve

PATHS = "paths"

_SCENARIOS = 20_000
_BODY_LEVELS = np.arange(1, 20) / 20

type Record = dict[str, Any]
type Known = dict[str | None, pd.DataFrame]
type Later = dict[str | None, pd.Series]


@dataclass(frozen=True)
class Plan:
    """What is the same at every date. A position's loss is what it is scored on."""

    data: ChangeOptions
    overlap: float | None
    models: tuple[Model, ...]
    residual: str
    state: str
    positions: dict[str, Portfolio]
    # The names of those that are the user's portfolios.
    portfolios: tuple[str, ...]
    level: float
    random_seed: int

    @property
    def years(self) -> int:
        """The horizon in years, if it is several whole ones, so that paths are scored too; otherwise 0."""
        years = horizon_years(self.data.horizon)
        return round(years) if years == round(years) and 1 < years <= MAX_WANDERING_YEARS else 0

    @property
    def levels(self) -> Array:
        return np.array([1 - self.level, self.level, *_BODY_LEVELS])


def score_date(plan: Plan, known: Known, later: Later) -> dict[str, list[Any]]:
    """`known` ends at the forecast's date, and `later` is the curve one horizon on. Only the scoring sees `later`."""
    date = max(frame.index[-1] for frame in known.values())
    stamp, seed = {"date": f"{date:%Y-%m-%d}"}, task_seed(plan.random_seed, date.toordinal())
    rows, failures, skipped = [], [], []

    def fail(model: str, reason: object) -> None:
        failures.append(stamp | {"model": model, "reason": str(reason)})

    options = {"complete": plan.data}
    if any(isinstance(model, Tiered) for model in plan.models):
        options["whole"] = replace(plan.data, whole_history=True)
    jobs = [(model.name, model, "whole" if isinstance(model, Tiered) else "complete") for model in plan.models]
    if plan.years:
        options["yearly"] = replace(options[jobs[-1][2]], horizon="12M")
        jobs.append((PATHS, plan.models[-1], "yearly"))
    markets, refusals = {}, {}
    for key, data in options.items():
        try:
            markets[key] = _Market.of(data, plan, known, later)
        except ValueError as error:
            refusals[key] = error
    if not markets:
        fail("all", refusals["complete"])
        return {"forecasts": [], "failures": failures, "skipped": []}
    # Every model is scored on what happened at all the maturities that any of them has.
    widest = [*markets.values()][-1]
    for name, reason in widest.refusals.items():
        fail("all", f"{name} is not scored. {reason}")
    outcomes = {name: book.loss(widest.move[None])[0] for name, book in widest.books.items()}
    for name, model, key in jobs:
        if key in refusals:
            fail(name, refusals[key])
        elif markets[key].panel.complete_rows is None and not model.takes_gaps:
            skipped.append(name)
        elif books := {position: book for position, book in markets[key].books.items() if position in outcomes}:
            try:
                fit = estimate(model.seeded(seed), markets[key].panel)
                score = _path_scores if name == PATHS else _scores
                scores = score(
                    plan, fit, markets[key], [(book, outcomes[position]) for position, book in books.items()]
                )
            except ValueError as error:
                fail(name, error)
                continue
            if fit.failures:
                fail(name, f"Scored, but failed its diagnostics. {' '.join(fit.failures)}")
            rows += [
                stamp | {"model": name, "position": position} | one for position, one in zip(books, scores, strict=True)
            ]
    return {"forecasts": rows, "failures": failures, "skipped": skipped}


class _Market(NamedTuple):
    """A panel at one date, the move that followed, and the positions on its base curve, or why one was refused."""

    panel: Panel
    base: Array
    move: Array
    books: dict[str, Book]
    refusals: dict[str, str]

    @classmethod
    def of(cls, data: ChangeOptions, plan: Plan, known: Known, later: Later) -> "_Market":
        panel = data.panel(known).with_overlap(plan.overlap)
        base, books, refusals = panel.base(), {}, {}
        moves = [(later[curve.name] - known[curve.name].iloc[-1])[curve.maturities] for curve in panel.curves]
        is_missing = np.isnan(np.concatenate(moves))
        # For a portfolio, a maturity that is missing at one end moves as its neighbours do.
        move = np.concatenate([of_curve.interpolate("index", limit_direction="both") for of_curve in moves])
        for name, position in plan.positions.items():
            is_portfolio = name in plan.portfolios
            try:
                book = (on_a_past_curve(position, base) if is_portfolio else position).on(base)
                lacking = (book.exposure(len(move)) != 0) & (np.isnan(move) if is_portfolio else is_missing)
                if lacking.any():
                    raise ValueError(f"The yield at {base.columns.labels[lacking.argmax()]} is missing at one end.")
                books[name] = book
            except ValueError as error:
                refusals[name] = str(error)
        return cls(panel, base.yields, np.nan_to_num(move), books, refusals)


def _forecast(plan: Plan, fit: Estimate) -> Forecast:
    return fit.forecast(plan.residual if fit.has_noise else "observed", plan.state)


def _path_scores(plan: Plan, fit: Estimate, market: _Market, held: list[tuple[Book, float]]) -> list[Record]:
    """Score the move to the paths' last year. Paths have no density, and so no log score."""
    later = fit.scaling.states("long_run")
    paths = simulate_paths(_forecast(plan, fit), later, Reversion(), market.base, plan.years, _SCENARIOS)
    moves = paths[:, -1] - market.base
    return [_record(plan, outcome, _simulated(plan, book, moves, outcome), np.nan) for book, outcome in held]


def _scores(plan: Plan, fit: Estimate, market: _Market, held: list[tuple[Book, float]]) -> list[Record]:
    forecast, (books, outcomes) = _forecast(plan, fit), zip(*held, strict=True)
    transform, base, move = forecast.panel.transform, market.base, market.move
    slope = transform.slope(base)
    gradients = np.array([book.exposure(len(base)) for book in books])
    weights = gradients * slope
    # A yield that falls through a log transform's floor was given no chance at all.
    possible = transform.slope(base + move) > 0
    change = weights @ transform.change(base, np.where(possible, base + move, base))
    # With what happened at maturities that this model does not have.
    change += np.subtract(outcomes, [book.loss(move[None])[0] for book in books])
    mixture = forecast.mixture(weights)
    chances, log_scores = mixture.cdf(change), mixture.logpdf(change)
    # As a density of the outcome, which the model's scale stretches differently at the start and the end.
    log_scores += _log_stretch(forecast, gradients, base, np.where(possible, move, 0))
    log_scores[(weights[:, ~possible] != 0).any(axis=1)] = -np.inf
    is_exact = [transform.is_linear and book.is_linear for book in books]
    quantiles = mixture.quantiles(plan.levels).T if any(is_exact) else np.empty(0)
    moves = np.empty(0) if all(is_exact) else forecast.simulate(base, _SCENARIOS)
    found = []
    for number, (book, outcome) in enumerate(held):
        law = (chances[number], quantiles[number]) if is_exact[number] else _simulated(plan, book, moves, outcome)
        found.append(_record(plan, outcome, law, log_scores[number]))
    return found


def _simulated(plan: Plan, book: Book, moves: Array, outcome: float) -> tuple[float, Array]:
    """The outcome's percentile, and the quantiles."""
    losses = book.loss(moves, rough=True)
    return float((losses < outcome).mean()), np.quantile(losses, plan.levels)


def _record(plan: Plan, outcome: float, law: tuple[float, Array], log_score: float) -> Record:
    chance, quantiles = law
    pinball = np.maximum(plan.levels * (outcome - quantiles), (plan.levels - 1) * (outcome - quantiles))
    figures = {
        "lower": quantiles[0],
        "upper": quantiles[1],
        "outcome": outcome,
        "percentile": chance,
        "log_score": log_score,
        "pinball": pinball[2:].mean(),
        "tail_pinball": pinball[:2].mean(),
    }
    return {name: float(value) for name, value in figures.items()}


def _log_stretch(forecast: Forecast, gradients: Array, base: Array, move: Array) -> Array:
    """The log derivative of each position on the model's scale in the same position on the panel's own."""
    model, raw = forecast.panel.transform, forecast.panel.columns.transform
    ratios = model.slope(base) / model.slope(base + move) * raw.slope(base + move) / raw.slope(base)
    return np.abs(gradients) @ np.log(ratios) / np.maximum(np.abs(gradients).sum(axis=1), 1e-300)
