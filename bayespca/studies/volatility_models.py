"""The stresses of the constant and the conditional model, side by side."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.findings import Finding
from bayespca.fitting.steps import estimate
from bayespca.model.volatility import Conditional, Constant
from bayespca.panel.base import Base
from bayespca.posterior.latent import Posterior
from bayespca.risk.building import RiskOptions, risk_model_of


@dataclass(frozen=True, eq=False)
class VolatilityModels:
    """One panel and one set of views under both models. If either is refused or fails, `notes` say why."""

    constant: Posterior | None
    conditional: Posterior | None
    notes: list[Finding]

    @classmethod
    def around(cls, fit: Posterior, conditional: Conditional, known: Posterior) -> "VolatilityModels":
        """Fit whichever of the two `fit` is not, unless `known` is that already."""
        other = conditional if isinstance(fit.settings.volatility, Constant) else Constant()
        found: dict[str, Any] = {fit.settings.volatility.name: fit, other.name: None}
        notes = []
        try:
            model = replace(fit.settings, volatility=other)
            is_known = vars(model) == vars(known.settings) and known.panel.data.equals(fit.panel.data)
            found[other.name] = known if is_known else estimate(model, fit.panel)
        except ValueError as error:
            notes.append(f"The {other.name} model is left out. {error}")
        if found[other.name] and (failures := found[other.name].failures):
            found[other.name] = None
            notes.append(f"The {other.name} model is left out, as it failed its diagnostics. {failures[0]}")
        return cls(notes=[Finding(note, "volatility_model") for note in notes], **found)

    @property
    def fits(self) -> list[Posterior]:
        return [fit for fit in (self.constant, self.conditional) if fit]

    def stresses(self, options: RiskOptions, base: Base, level: float) -> pd.DataFrame:
        """The rise and fall in basis points, and the yields that they lead to in percent, by (model, column)."""
        cases = {
            "constant": (self.constant, "latest"),
            "conditional, latest": (self.conditional, "latest"),
            "conditional, long run": (self.conditional, "long_run"),
        }
        tables = {}
        for name, (fit, state) in cases.items():
            if fit:
                forecast = risk_model_of(fit, replace(options, state=state)).forecast.on(base.yields)
                moves = forecast.moves(base.yields, np.outer([1, -1], forecast.quantile(level)))
                figures = np.vstack([100 * moves, base.yields + moves]).T
                tables[name] = pd.DataFrame(
                    figures, base.columns.index, ["up_bp", "down_bp", "up_percent", "down_percent"]
                )
        return pd.concat(tables, names=["model"])
