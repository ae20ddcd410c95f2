"""One date of a backtest: fit each model to what was known, and score what happened next."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.parallel import task_seed
from bayespca.fitting.steps import estimate
from bayespca.forecast.forecast import Forecast
from bayespca.model.models import Model, Tiered
from bayespca.panel.changes import ChangeOptions
from bayespca.panel.panel import Panel
from bayespca.risk.books import Book
from bayespca.risk.portfolios import Portfolio
from bayespca.risk.reach import on_a_past_curve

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


def score_date(plan: Plan, known: Known, later: Later) -> dict[str, list[Any]]:
    """`known` ends at the forecast's date, and `later` is the curve one horizon on. Only the scoring sees `later`."""
    date = max(frame.index[-1] for frame in known.values())
    stamp, seed = {"date": f"{date:%Y-%m-%d}"}, task_seed(plan.random_seed, date.toordinal())
    rows, failures = [], []

    def fail(model: str, reason: object) -> None:
        failures.append(stamp | {"model": model, "reason": str(reason)})

    try:
        data = {False: plan.data}
        if any(isinstance(model, Tiered) for model in plan.models):
            data[True] = replace(plan.data, whole_history=True)
        markets = {is_whole: _Market.of(options, plan, known, later) for is_whole, options in data.items()}
    except ValueError as error:
        fail("all", error)
        return {"forecasts": [], "failures": failures, "skipped": []}
    # Every model is scored on what happened at all the maturities that any of them has.
    widest = markets[max(markets)]
    for name, reason in widest.refusals.items():
        fail("all", f"{name} is not scored. {reason}")
    outcomes = {name: book.loss(widest.move[None])[0] for name, book in widest.books.items()}
    skipped = [
        model.name for model in plan.models if markets[False].panel.complete_rows is None and not model.takes_gaps
    ]
    for model in plan.models:
        market = markets[isinstance(model, Tiered)]
        books = {name: book for name, book in market.books.items() if name in outcomes}
        if model.name in skipped or not books:
            continue
        try:
            fit = estimate(model.seeded(seed), market.panel)
            forecast = fit.forecast(plan.residual if fit.has_noise else "observed", plan.state)
            scores = _scores(forecast, list(books.values()), [outcomes[name] for name in books], market, plan.level)
        except ValueError as error:
            fail(model.name, error)
            continue
        if fit.failures:
            fail(model.name, f"Scored, but failed its diagnostics. {' '.join(fit.failures)}")
        rows += [
            stamp | {"model": model.name, "position": name} | score for name, score in zip(books, scores, strict=True)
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
        move = np.concatenate([own.interpolate("index", limit_direction="both") for own in moves])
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


def _scores(
    forecast: Forecast, books: list[Book], outcomes: list[float], market: _Market, level: float
) -> list[Record]:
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
    levels = np.array([1 - level, level, *_BODY_LEVELS])
    scenarios, linear_quantiles, found = None, None, []
    for number, book in enumerate(books):
        outcome, chance = outcomes[number], chances[number]
        if transform.is_linear and book.is_linear:
            if linear_quantiles is None:
                linear_quantiles = mixture.quantiles(levels)
            quantiles = linear_quantiles[:, number]
        else:
            if scenarios is None:
                scenarios = forecast.simulate(base, _SCENARIOS)
            losses = np.sort(book.loss(scenarios, rough=True))
            chance, quantiles = (
                np.searchsorted(losses, outcome) / len(losses),
                np.interp(levels * (len(losses) - 1), np.arange(len(losses)), losses),
            )
        pinball = np.maximum(levels * (outcome - quantiles), (levels - 1) * (outcome - quantiles))
        figures = {
            "lower": quantiles[0],
            "upper": quantiles[1],
            "outcome": outcome,
            "percentile": chance,
            "log_score": log_scores[number],
            "pinball": pinball[2:].mean(),
            "tail_pinball": pinball[:2].mean(),
        }
        found.append({name: float(value) for name, value in figures.items()})
    return found


def _log_stretch(forecast: Forecast, gradients: Array, base: Array, move: Array) -> Array:
    """The log derivative of each position on the model's scale in the same position on the panel's own."""
    model, raw = forecast.panel.transform, forecast.panel.columns.transform
    ratios = model.slope(base) / model.slope(base + move) * raw.slope(base + move) / raw.slope(base)
    return np.abs(gradients) @ np.log(ratios) / np.maximum(np.abs(gradients).sum(axis=1), 1e-300)
