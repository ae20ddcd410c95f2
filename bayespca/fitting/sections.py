"""A posterior in a few short tables, for the terminal, the notebook and the report."""

import pandas as pd

from bayespca._utils.display import Section
from bayespca._utils.findings import Finding
from bayespca.forecast.view_effects import contradictions
from bayespca.model.models import Latent
from bayespca.model.views import conflicts
from bayespca.posterior import compare
from bayespca.posterior.latent import Posterior


def description_section(fit: Posterior) -> Section:
    return Section("Fit", [*fit.describe(), *fit.panel.describe(), *fit.scaling.describe()])


def components_section(fit: Posterior) -> Section:
    prunes = isinstance(fit.settings, Latent) and fit.settings.prior.prunes_components
    return Section("Components in use", table=fit.sampled.components_in_use().to_frame() if prunes else None)


def views_section(fit: Posterior, table: pd.DataFrame | None) -> Section:
    if table is None:
        return Section("")
    reasons = [
        f"{view}: {view.rationale}" if view.rationale else Finding(f"{view}: no rationale is recorded.", "no_rationale")
        for view in fit.settings.views
    ]
    lines = [*reasons, *conflicts(fit.scaling.figures, fit.scaling.constraints), *contradictions(table)]
    shown = table[["prior", "data", "posterior", "posterior_lower", "posterior_upper", "p_value"]].round({"p_value": 3})
    return Section(
        "Views", lines, shown.set_axis(["the view", "data alone", "posterior", "lower", "upper", "p value"], axis=1)
    )


def shown_residual(fit: Posterior, used: str) -> str:
    """For volatilities and components. With gaps the two residuals differ, and users must see what risk has `used`."""
    return used if fit.panel.has_gaps else "model"


def fit_sections(fit: Posterior, used: str = "observed") -> list[Section]:
    shown = shown_residual(fit, used)
    comparison = [
        compare.eigenvalue_section(fit, shown),
        compare.volatility_section(fit, shown),
        compare.spread_section(fit),
    ]
    judgement = [components_section(fit), views_section(fit, fit.view_table(used) if fit.settings.views else None)]
    return [description_section(fit), *fit.diagnosis.sections(), *judgement, *comparison]
