"""All that a run works out for one portfolio."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.findings import Finding
from bayespca.app.spec import Spec
from bayespca.app.spec_tables import Book
from bayespca.curves.rules import RULES
from bayespca.panel.base import Base
from bayespca.risk.hedges import Hedge
from bayespca.risk.model import RiskModel
from bayespca.risk.moves import losses_under
from bayespca.risk.portfolios import Portfolio
from bayespca.risk.ranking import ranks, worst_periods
from bayespca.risk.reach import share_beyond
from bayespca.risk.tail import Revaluation
from bayespca.risk.value_at_risk import ValueAtRisk

_NEW_RULES_FROM = pd.Timestamp("2027-01-30")
_WORST_PERIODS, _NEGLIGIBLE_SHARE = 5, 0.01


def rules_in_force(spec: Spec, risk: RiskModel, base: Base) -> str:
    """Unless stated, the UK's for sterling curves, and otherwise the EU's at the base date."""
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


@dataclass(frozen=True, eq=False)
class Capital:
    """`moves` and `replay` have the columns of `revalue` and the `hedged_loss`. `notes` say why anything is missing."""

    loss: ValueAtRisk
    classical: ValueAtRisk | None
    hedge: Hedge
    hedged: ValueAtRisk
    moves: pd.DataFrame | None
    replay: pd.DataFrame
    tails: pd.DataFrame | None
    notes: list[Finding]

    @classmethod
    def of(cls, spec: Spec, book: Book, risk: RiskModel, classical: RiskModel | None, base: Base) -> "Capital":
        portfolio, count = book.build(), spec.risk.scenarios

        def value_at_risk(model: RiskModel, held: Portfolio) -> ValueAtRisk:
            return model.value_at_risk(held, base, level=spec.risk.level, n=count)

        hedge, notes, named = risk.hedge(portfolio, base, instruments=book.hedge_with), [], {}

        def losses(moves: Any) -> pd.DataFrame:
            return pd.DataFrame(
                {
                    "loss": losses_under(portfolio, base, moves, spec.risk.moves_kind),
                    "hedged_loss": losses_under(portfolio + hedge, base, moves, spec.risk.moves_kind),
                }
            )

        in_force = rules_in_force(spec, risk, base)
        # The UK's tables are those that the EU's replace.
        for rules in ("solvency_uk" if in_force == "solvency_uk" else "solvency_ii", "solvency_ii_2027"):
            try:
                named[rules] = losses(rules)
            except ValueError as error:
                notes.append(
                    Finding(f"The standard formula ({RULES[rules].short_title}) is n/a. {error}", "standard_formula")
                )
        if spec.risk.moves:
            named["own"] = losses(spec.risk.moves)
        valuer = Revaluation.of(risk.forecast, portfolio, base)
        simulated = valuer.every_loss(count)[0]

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
        return cls(
            value_at_risk(risk, portfolio),
            classical_loss,
            hedge,
            value_at_risk(risk, portfolio + hedge),
            with_ranks(pd.concat(named, names=["source"])) if named else None,
            with_ranks(worst_periods(risk.panel, portfolio, base, _WORST_PERIODS)),
            tails,
            notes,
        )

    def standard_formula(self, rules: str) -> Array:
        """Before and after hedging: the larger of the two losses, and never below zero."""
        if self.moves is None or rules not in self.moves.index:
            return np.full(2, np.nan)
        return np.maximum(self.moves.loc[rules, ["loss", "hedged_loss"]].max().to_numpy(), 0)
