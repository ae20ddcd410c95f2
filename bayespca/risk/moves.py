"""Named moves of the curves, and a portfolio's loss under each."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array, blocks
from bayespca._utils.checks import check_choice, check_number, format_list, warn
from bayespca._utils.options import check_known, names_of
from bayespca.curves.compounding import with_spread
from bayespca.curves.discount import DiscountCurve
from bayespca.curves.interpolation import Interpolation
from bayespca.curves.rules import RULES, Rules
from bayespca.curves.standard import standard_shocks
from bayespca.panel.base import Base, BaseCurve
from bayespca.panel.columns import Curve
from bayespca.reading.frames import numeric
from bayespca.reading.moves import read_moves, split_label
from bayespca.reading.small_tables import Reading
from bayespca.risk.discounting import merged
from bayespca.risk.legs import CashFlows
from bayespca.risk.portfolios import Portfolio
from bayespca.risk.standard_formula import standard_losses

MAX_MOVES = 100_000

type Moves = pd.DataFrame | pd.Series | Mapping[str, Any] | str | os.PathLike[str]


def losses_under(
    portfolio: Portfolio, base: Base, moves: Moves, kind: str | None = None, floor: str | None = None, **reading: Any
) -> pd.Series:
    """See `RiskModel.revalue`."""
    # Before any move, so that what the model could not value is refused here too.
    portfolio.on(base)
    check_choice("kind", kind, (None, "zero", "par"))
    kind = kind or getattr(moves, "attrs", {}).get("kind")
    check_known(reading, names_of(Reading) if isinstance(moves, str | os.PathLike) else set())
    if isinstance(moves, pd.DataFrame) and any(
        isinstance(leg, CashFlows) and leg.conventions.regulatory for leg in portfolio.legs
    ):
        # The rules say how to shock an extrapolation, which a table of moves cannot.
        moves = _rules_behind(moves, base) or moves
    if isinstance(moves, str) and moves in RULES:
        rules = RULES[moves].with_floor(floor)
        return pd.Series(standard_losses(portfolio, base, rules), pd.Index(rules.scenarios, name="move"))
    if floor is not None:
        raise ValueError("floor belongs to Basel's shocks, given by name.")
    if isinstance(moves, str | os.PathLike):
        if not os.path.exists(os.path.expanduser(moves)):
            raise ValueError(f"{moves} is no file, nor one of the standard shocks {format_list(map(repr, RULES))}.")
        moves = read_moves(moves, **reading)
    if isinstance(moves, pd.Series):
        moves = moves.to_frame("move" if moves.name is None else moves.name).T
    if isinstance(moves, Mapping):
        tables = [_row(move) for move in moves.values()]
        names = list(moves)
    elif isinstance(moves, pd.DataFrame):
        tables, names = [moves], list(moves.index)
    else:
        raise ValueError(
            "moves must be a table, a dictionary by name, a file or the name of some rules, not "
            f"{type(moves).__name__}."
        )
    if not 0 < len(names) <= MAX_MOVES:
        raise ValueError(f"Give from 1 to {MAX_MOVES:,} moves, not {len(names):,}.")
    by_curve = [_by_curve(table, base) for table in tables]
    if 0 < (largest := max(np.abs(table.to_numpy(dtype=float)).max() for table in tables)) < 5 and largest != 1:
        warn(f"No move is above {largest:g}. Are they in basis points?")
    return pd.Series(
        np.concatenate([_losses(portfolio, base, table, kind) for table in by_curve]),
        pd.Index(names, name="move", tupleize_cols=False),
    )


def _rules_behind(moves: pd.DataFrame, base: Base) -> str | None:
    """The rules, if any, whose `standard_shocks` on one of the base curves are these moves."""
    for (name, rules), curve in product(RULES.items(), base.curves):
        if tuple(moves.index) == rules.scenarios == Rules.scenarios and moves.columns.isin(curve.whole.index).all():
            yields = curve.whole[moves.columns]
            yields.attrs = vars(curve.type)
            if np.allclose(numeric(moves), standard_shocks(yields, name)):
                return name
    return None


def _row(move: Any, curve: str | None = None) -> pd.DataFrame:
    """One row of moves, from a parallel move, moves by maturity, or either by name of curve."""
    if isinstance(move, Real):
        move = {1.0: move}
    if not isinstance(move, Mapping | pd.Series) or not len(move):
        raise ValueError(f"A move is a number of basis points, or a dictionary of them by maturity, not {move!r}.")
    parts = []
    for key, value in move.items():
        if curve is None and isinstance(key, str) and not split_label(key):
            parts.append(_row(value, key))
        else:
            label = (curve, _label(key)[1]) if curve else key
            parts.append(
                pd.DataFrame(
                    [[check_number("A move, in basis points,", value)]], columns=pd.Index([label], tupleize_cols=False)
                )
            )
    return pd.concat(parts, axis=1)


def stated_moves(move: Mapping[Any, Any] | pd.Series) -> tuple[list[tuple[str | None, float]], Array]:
    """The curve, if any, and the maturity of each figure in one move; and the figures."""
    if parallel := [
        key for key, value in move.items() if isinstance(key, str) and not split_label(key) and isinstance(value, Real)
    ]:
        raise ValueError(f"Say which maturity of {parallel[0]!r} moves, as in {{{parallel[0]!r}: {{10: 100}}}}.")
    row = _row(move)
    return list(map(_label, row.columns)), row.to_numpy()[0]


def _label(label: Any) -> tuple[str | None, float]:
    is_pair = isinstance(label, tuple) and len(label) == 2
    if not (found := split_label(label[1] if is_pair else label)):
        raise ValueError(
            f"{label!r} is no maturity. Moves have their names down and maturities across, in years or like '10Y'."
        )
    return (label[0] if is_pair else found[0]), found[1]


def _by_curve(table: pd.DataFrame, base: Base) -> dict[Curve, pd.DataFrame]:
    """Split moves by curve, in percentage points. A maturity without a curve applies to every curve."""
    values = numeric(table).to_numpy() / 100
    if len(gaps := np.argwhere(np.isnan(values))):
        raise ValueError(f"The move {table.index[gaps[0, 0]]!r} has no figure at {table.columns[gaps[0, 1]]}.")
    names = {curve.name.casefold(): curve.name for curve in base.columns.curves if curve.name}
    found: dict[Curve, dict[float, Array]] = {}
    for (name, years), column in zip(map(_label, table.columns), values.T, strict=True):
        for curve in (
            base.columns.curves if name is None else [base.columns.curve(names.get(str(name).casefold(), name))]
        ):
            if years in found.setdefault(curve, {}):
                raise ValueError(f"The moves have two columns for {years:g} years.")
            found[curve][years] = column
    return {curve: pd.DataFrame(columns).sort_index(axis=1) for curve, columns in found.items()}


def _losses(portfolio: Portfolio, base: Base, moves: dict[Curve, pd.DataFrame], kind: str | None) -> Array:
    """A curve without a move stays as it is."""
    losses = np.zeros(len(next(iter(moves.values()))))
    for leg in portfolio.legs:
        if (curve := base.columns.curve(leg.curve)) not in moves:
            continue
        if isinstance(leg, CashFlows) and not leg.is_cash and base.of(curve).type.kind == "par" and kind != "par":
            losses += _losses_on_zero_rates(leg, base.of(curve), moves[curve])
        else:
            maturities = np.union1d(curve.maturities, moves[curve].columns.to_numpy(dtype=float))
            holding = leg.holding(replace(curve, maturities=maturities), base.of(curve))
            losses += holding.loss(_at(moves[curve], maturities))
    return losses


def _at(moves: pd.DataFrame, times: Array) -> Array:
    """A move is linear between its maturities and flat beyond them."""
    return moves.to_numpy() @ Interpolation("linear", "flat").weights(moves.columns.to_numpy(dtype=float), times)


def _losses_on_zero_rates(leg: CashFlows, base: BaseCurve, moves: pd.DataFrame) -> Array:
    times, amounts, _ = merged(*leg.schedule)
    curve = DiscountCurve(base.whole, base.type, leg.conventions, times)

    def values(some: pd.DataFrame) -> Array:
        factors = curve.shifted_factors(lambda years: _at(some, years) / 100)
        return with_spread(factors, times, leg.spread / 100, curve.compounding) @ amounts

    moved = np.concatenate([values(moves.iloc[block]) for block in blocks(len(moves), len(times))])
    return values(0 * moves.iloc[:1]) - moved
