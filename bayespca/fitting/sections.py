"""A posterior in a few short tables, for the terminal, the notebook and the report."""

from bayespca._utils.display import Section
from bayespca._utils.findings import Finding
from bayespca.model.models import Latent
from bayespca.posterior import compare
from bayespca.posterior.latent import Posterior


def description_section(fit: Posterior) -> Section:
    return Section("Fit", [*fit.describe(), *fit.panel.describe(), *fit.scaling.describe()])


def judgement_sections(fit: Posterior, residual: str) -> list[Section]:
    sections = []
    if isinstance(fit.settings, Latent) and fit.settings.prior.prunes_components:
        sections.append(Section("Components in use", table=fit.components_in_use().to_frame()))
    if fit.settings.views:
        table = fit.view_table(residual)[
            ["prior", "data", "posterior", "posterior_lower", "posterior_upper", "p_value"]
        ]
        table = table.round({"p_value": 3}).set_axis(
            ["the view", "data alone", "posterior", "lower", "upper", "p value"], axis=1
        )
        reasons = [
            f"{view}: {view.rationale}"
            if view.rationale
            else Finding(f"{view}: no rationale is recorded.", "no_rationale")
            for view in fit.settings.views
        ]
        sections.append(Section("Views", [*reasons, *fit.contradictions], table))
    return sections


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
    return [description_section(fit), *fit.diagnosis.sections(), *judgement_sections(fit, used), *comparison]
