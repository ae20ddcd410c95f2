"""All that a run works out for one portfolio."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.findings import Finding
from bayespca.curves.rules import RULES
from bayespca.panel.base import Base
from bayespca.risk.hedges import Hedge
from bayespca.risk.model import RiskModel
from bayespca.risk.moves import losses_under
from bayespca.risk.portfolios import Portfolio
from bayespca.risk.ranking import ranks, worst_periods
from bayespca.risk.reach import share_beyond
from bayespca.risk.reverse import ReverseStress
from bayespca.risk.tail import Revaluation
from bayespca.risk.value_at_risk import ValueAtRisk
from bayespca.runs.spec import Spec
from bayespca.runs.spec_tables import BookTable

_NEW_RULES_FROM = pd.Timestamp("2027-01-30")
_WORST_PERIODS, _NEGLIGIBLE_SHARE = 5, 0.01


def rules_in_force(spec: Spec, risk: RiskModel, base: Base) -> str:
    """The rules stated; or else the UK's for sterling curves, and the EU's at the base date for others."""
    if spec.risk.standard_formula:
        return spec.risk.standard_formula
    if {curve.type.currency for curve in base.curves} == {"GBP"}:
        return "solvency_uk"
    date = base.date or risk.panel.base().date
    return "solvency_ii_2027" if date and date >= _NEW_RULES_FROM else "solvency_ii"


def _reaches(classical: RiskModel, portfolio: Portfolio, base: Base) -> bool:
    """Whether classical PCA's maturities go as far as the forecast's do into the portfolio."""
    return all(
        share_beyond(portfolio, base, curve, theirs.maturities[-1])
        < share_beyond(portfolio, base, curve, curve.maturities[-1]) + _NEGLIGIBLE_SHARE
        for curve, theirs in zip(base.columns.curves, classical.panel.curves, strict=True)
    )


def rules_that_apply(spec: Spec, risk: RiskModel, base: Base) -> list[str]:
    """The rules in force, and any that will replace them."""
    in_force = rules_in_force(spec, risk, base)
    return [in_force, "solvency_ii_2027"] if in_force == "solvency_ii" else [in_force]


def _balance_sheet(portfolio: Portfolio, base: Base, move: Array) -> pd.DataFrame:
    """Each part is an asset or a liability by the sign of its value. Key rates have none."""
    sides: dict[str, list[list[float]]] = {"assets": [], "liabilities": [], "key rates": []}
    for leg in portfolio.legs:
        book = leg.on(base)
        side = "key rates" if np.isnan(book.value) else "assets" if book.value >= 0 else "liabilities"
        sides[side].append([book.value, -book.exposure(len(move)).sum() / 100, -book.loss(move[None])[0]])
    columns = ["value", "change_for_1_bp", "change_at_capital"]
    table = pd.DataFrame({side: np.sum(rows, axis=0) for side, rows in sides.items() if rows}, columns).T
    table.loc["net"] = table.sum(min_count=1)
    return table.rename_axis("side")


@dataclass(frozen=True, eq=False)
class Capital:
    """`moves` and `replay` have the columns of `revalue` and the `hedged_loss`. `notes` say why anything is missing."""

    loss: ValueAtRisk
    classical: ValueAtRisk | None
    currency: str
    balance_sheet: pd.DataFrame
    key_rates: pd.Series
    component_key_rates: pd.Series
    hedge: Hedge
    hedged: ValueAtRisk
    moves: pd.DataFrame | None
    reverse: list[ReverseStress]
    replay: pd.DataFrame
    tails: pd.DataFrame | None
    notes: list[Finding]

    @classmethod
    def of(
        cls,
        spec: Spec,
        book: BookTable,
        risk: RiskModel,
        classical: RiskModel | None,
        base: Base,
        completed: dict[str, pd.DataFrame],
    ) -> "Capital":
        """`completed` has what the model makes of each partial move."""
        portfolio, count = book.build(), spec.risk.scenarios

        def value_at_risk(model: RiskModel, held: Portfolio) -> ValueAtRisk:
            return model.value_at_risk(held, base, level=spec.risk.level, n=count)

        hedge, notes, named = risk.hedge(portfolio, base, instruments=book.build_instruments()), [], {}

        def losses(moves: Any, **options: Any) -> pd.DataFrame:
            held = {"loss": portfolio, "hedged_loss": portfolio + hedge}
            return pd.DataFrame({name: losses_under(one, base, moves, **options) for name, one in held.items()})

        for rules in rules_that_apply(spec, risk, base):
            try:
                named[rules] = losses(rules, floor=spec.risk.floor)
            except ValueError as error:
                notes.append(
                    Finding(f"The standard formula ({RULES[rules].short_title}) is n/a. {error}", "standard_formula")
                )
        if spec.risk.moves:
            named["own"] = losses(spec.risk.moves, kind=spec.risk.moves_kind)
        if completed:
            named["partial"] = losses(
                pd.DataFrame({name: table["median"] for name, table in completed.items()}).T, kind="par"
            )
        valuer = Revaluation.of(risk.forecast, portfolio, base)
        simulated = valuer.every_loss(count)

        def with_ranks(table: pd.DataFrame) -> pd.DataFrame:
            return table.assign(**ranks(table["loss"].to_numpy(), simulated, risk.panel))

        tails = classical_loss = None
        if classical and _reaches(classical, portfolio, base):
            # Key rates may also lie short of its maturities.
            with suppress(ValueError):
                classical_loss = value_at_risk(classical, portfolio)
        try:
            tails = risk.tails(portfolio, base)
        except ValueError as error:
            notes.append(Finding(f"The tails of the loss are not checked. {error}", "tails"))
        loss, currencies = (
            value_at_risk(risk, portfolio),
            (base.of(curve).type.currency for curve in portfolio.on(base).curves),
        )
        return cls(
            loss,
            classical_loss,
            " and ".join(dict.fromkeys(currencies)),
            _balance_sheet(portfolio, base, loss.curve["move_bp"].to_numpy() / 100),
            risk.key_rates(portfolio, base),
            risk.key_rates(portfolio, base, by="component"),
            hedge,
            value_at_risk(risk, portfolio + hedge),
            with_ranks(pd.concat(named, names=["source"])) if named else None,
            [risk.reverse(portfolio, amount, base, n=count) for amount in book.reverse or ()],
            with_ranks(worst_periods(risk.panel, portfolio, base, _WORST_PERIODS)),
            tails,
            notes,
        )

    def standard_formula(self, rules: str) -> Array:
        """The standard formula before and after hedging: its largest loss, and never below zero."""
        if self.moves is None or rules not in self.moves.index:
            return np.full(2, np.nan)
        return np.maximum(self.moves.loc[rules, ["loss", "hedged_loss"]].max().to_numpy(), 0)
