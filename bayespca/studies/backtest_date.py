"""One date of a backtest: fit each model to what was known, and score what happened next."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.parallel import task_seed
from bayespca.fitting.steps import estimate
from bayespca.forecast.forecast import Forecast
from bayespca.model.models import Model
from bayespca.panel.base import Base
from bayespca.panel.changes import ChangeOptions
from bayespca.risk.books import Book
from bayespca.risk.portfolios import Portfolio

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
    positions: dict[str, Portfolio]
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
        panel = plan.data.panel(known).with_overlap(plan.overlap)
        base = panel.base()
    except ValueError as error:
        fail("all", error)
        return {"forecasts": [], "failures": failures, "skipped": []}
    move = np.concatenate(
        [(later[curve.name] - known[curve.name].iloc[-1])[curve.maturities] for curve in panel.curves]
    )
    books = {}
    for name, position in plan.positions.items():
        try:
            books[name] = _book(position, base, move)
        except ValueError as error:
            fail("all", f"{name} is not scored. {error}")
    skipped = [model.name for model in plan.models if panel.complete_rows is None and not model.takes_gaps]
    for model in plan.models:
        if model.name in skipped or not books:
            continue
        try:
            fit = estimate(model.seeded(seed), panel)
        except ValueError as error:
            fail(model.name, error)
            continue
        if fit.failures:
            fail(model.name, f"Scored, but failed its diagnostics. {' '.join(fit.failures)}")
        forecast = fit.forecast(plan.residual if fit.has_noise else "observed")
        scores = _scores(forecast, list(books.values()), base.yields, np.nan_to_num(move), plan.level)
        rows += [
            stamp | {"model": model.name, "position": name} | score for name, score in zip(books, scores, strict=True)
        ]
    return {"forecasts": rows, "failures": failures, "skipped": skipped}


def _book(position: Portfolio, base: Base, move: Array) -> Book:
    """A position on the base curve. Gaps and faults matter only at the maturities that it depends on."""
    book = position.on(base)
    used = book.exposure(len(move)) != 0
    if np.isnan(move[used]).any():
        raise ValueError(f"The yield at {base.columns.labels[(used & np.isnan(move)).argmax()]} is missing at one end.")
    return book


def _scores(forecast: Forecast, books: list[Book], base: Array, move: Array, level: float) -> list[Record]:
    transform = forecast.panel.transform
    slope = transform.slope(base)
    gradients = np.array([book.exposure(len(base)) for book in books])
    weights = gradients * slope
    # A yield that falls through a log transform's floor was given no chance at all.
    possible = transform.slope(base + move) > 0
    change = weights @ transform.change(base, np.where(possible, base + move, base))
    mixture = forecast.mixture(weights)
    chances, log_scores = mixture.cdf(change), mixture.logpdf(change)
    # As a density of the outcome, which the model's scale stretches differently at the start and the end.
    log_scores += _log_stretch(forecast, gradients, base, np.where(possible, move, 0))
    log_scores[(weights[:, ~possible] != 0).any(axis=1)] = -np.inf
    levels = np.array([1 - level, level, *_BODY_LEVELS])
    scenarios, linear_quantiles, found = None, None, []
    for number, book in enumerate(books):
        outcome, chance = book.loss(move[None])[0], chances[number]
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
