"""A posterior in a few short tables, for the terminal, the notebook and the report."""

from itertools import combinations

import pandas as pd

from bayespca._utils.display import Section
from bayespca._utils.findings import Finding
from bayespca.classical.axes import component_names
from bayespca.classical.pca import PAIRWISE
from bayespca.forecast.view_effects import contradictions
from bayespca.model.models import Latent
from bayespca.model.views import conflicts
from bayespca.panel import positions as ps
from bayespca.posterior import compare
from bayespca.posterior.across_curves import basis_table
from bayespca.posterior.estimate import Estimate
from bayespca.posterior.latent import Posterior
from bayespca.reading.labels import format_maturity

_SHOWN = ["classical", "median", "lower", "upper"]
_WITH_RESIDUAL = "These carry the observed residual, as risk figures do."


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
    """The residual to show volatilities and components with. With gaps the two differ, so show the one `used`."""
    return used if fit.panel.has_gaps else "model"


def fit_sections(fit: Posterior, used: str = "observed") -> list[Section]:
    shown = shown_residual(fit, used)
    comparison = [
        eigenvalue_section(fit, shown),
        volatility_section(fit, shown),
        spread_section(fit),
    ]
    judgement = [components_section(fit), views_section(fit, fit.view_table(used) if fit.settings.views else None)]
    return [description_section(fit), *fit.diagnosis.sections(), *judgement, *comparison]


def eigenvalue_section(fit: Estimate, residual: str) -> Section:
    names = pd.Index(component_names(fit.settings.k), name="component")
    summaries = {
        name: pd.DataFrame(values, names, compare.COLUMNS)
        for name, values in compare.component_summaries(fit, residual).items()
    }
    table = summaries["eigenvalues"][_SHOWN]
    table["% explained"] = 100 * summaries["explained_variance_ratio"]["median"]
    table["angle to classical"] = summaries["angle"]["median"]
    lines = ["Medians with 90% intervals. The angle to the classical component is in degrees."]
    lines.append(compare.explain_centre(fit, residual))
    if fit.panel.complete_rows is None:
        lines.append(PAIRWISE)
    return Section("Eigenvalues beside the classical ones", lines, table)


def volatility_section(fit: Estimate, residual: str) -> Section:
    panel = fit.panel
    weights = ps.positions(panel, [[column] for column in panel.columns.key_columns()])
    table = panel.unit[1] * compare.position_table(fit, residual, weights)[_SHOWN]
    return Section(
        panel.in_units("Volatilities"),
        [_WITH_RESIDUAL] if residual == "observed" else [],
        table.rename_axis("maturity"),
    )


def spread_section(fit: Estimate) -> Section:
    panel, factor = fit.panel, fit.panel.unit[1]
    checked, headline = compare.checked_table(fit, "model"), ps.headline_positions(panel)
    table = factor * checked.loc[headline.index, ["observed", *_SHOWN[1:]]].rename(columns={"median": "model"})
    if fit.has_noise:
        adjusted = factor * compare.position_table(fit, "observed", headline)
        table[["observed residual", "its lower", "its upper"]] = adjusted[_SHOWN[1:]]
    title = panel.in_units("Standard deviations of spreads and butterflies")
    rescaled = ["The observed changes are rescaled to today's volatility."] if fit.rows.level_scale else []
    return Section(title, [*rescaled, *compare.misstatements(fit, "model", checked)], table)


def basis_section(fit: Posterior) -> Section:
    if (table := basis_table(fit)) is None:
        return Section("")
    table = table[_SHOWN].rename(index=format_maturity, level="maturity")
    return Section("Volatility of the basis between curves (bp)", table=table)


def correlation_section(correlations: pd.DataFrame) -> Section:
    """Correlate each curve's level with the other's level, its slope with the other's slope, and so on."""
    rows = {}
    for first, second in combinations(correlations.columns, 2):
        if first[1] == second[1]:
            figures = correlations[second].xs(first, level=["curve", "component"])
            rows[f"{first[0]} with {second[0]}", first[1]] = figures[_SHOWN]
    table = pd.DataFrame(rows).T.rename_axis(index=["curves", "component"], columns=None).round(2)
    lines = ["Of each curve's own components. Medians with 90% intervals."]
    return Section("Correlations between curves", lines, table.loc[table.index.unique("curves")])
