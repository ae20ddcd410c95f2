"""The posterior set beside the classical covariance A."""

import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.arrays import Array, sum_of_squares
from bayespca._utils.checks import CI_PROB
from bayespca._utils.findings import Finding, as_findings
from bayespca._utils.intervals import STATISTICS, summarise, summary_with_reference
from bayespca._utils.parallel import map_on_threads
from bayespca.classical.axes import component_names
from bayespca.classical.ppca import maximum_likelihood
from bayespca.covariance.factored import Covariances
from bayespca.panel import positions as ps
from bayespca.panel.panel import Panel
from bayespca.posterior.estimate import Estimate

COLUMNS = ["classical", *STATISTICS]

_MISSTATED_RATIO = 1.25
# Each entry's draws are sorted, and the number of entries grows with the square of the columns.
_WIDE, _DRAWS_IF_WIDE = 150, 1_000


def compare(fit: Estimate, residual: str, ci_prob: float) -> xr.Dataset:
    """See `Fit.compare`."""
    draws, A, k = fit.covariances(residual), fit.moments.covariance, fit.settings.k
    columns = fit.panel.columns
    covariance, correlation, percentile = entry_summaries(fit, residual, ci_prob)
    classical_sd = np.sqrt(np.diag(A))
    spectrum, axes = fit.classical_axes
    misfit = np.full(A.shape, np.nan)
    if spectrum[k:].sum() > 0:
        W, sigma = maximum_likelihood(spectrum, axes, k)
        misfit = A - W @ W.T - sigma**2 * np.eye(len(A))
    spreads = checked_table(fit, residual, ci_prob)
    summaries = dict(zip(STATISTICS, np.moveaxis(covariance, 2, 0), strict=True))
    by_entry = {"classical": A, **summaries, "percentile": percentile, "misfit": misfit}
    correlation = np.concatenate([(A / np.outer(classical_sd, classical_sd))[..., None], correlation], axis=2)
    variables = {
        name: (columns.matrix_dims, values)
        for name, values in (by_entry | _rows_behind(fit.panel.complete_rows or fit.panel)).items()
    }
    by_component = component_summaries(fit, residual, ci_prob)
    return xr.Dataset(
        {
            **variables,
            "volatility": (
                (columns.dim, "statistic"),
                summary_with_reference(classical_sd, draws.standard_deviations(), ci_prob),
            ),
            "correlation": ((*columns.matrix_dims, "statistic"), correlation),
            **{name: (("component", "statistic"), values) for name, values in by_component.items()},
            "position_sd": (("position", "statistic"), spreads[COLUMNS].to_numpy()),
            "observed_sd": ("position", spreads["observed"].to_numpy()),
            "misstated": ("position", _misstated(spreads).to_numpy()),
        },
        {
            **columns.matrix_coords(),
            "statistic": COLUMNS,
            "component": component_names(k),
            "position": spreads.index.to_numpy(),
        },
        {
            "residual": residual,
            "ci_prob": ci_prob,
            "relative_misfit": float(np.linalg.norm(misfit) / np.linalg.norm(A)),
            "centre": explain_centre(fit, residual),
            "findings": " ".join(misstatements(fit, residual, spreads)),
        },
    )


def explain_centre(fit: Estimate, residual: str) -> str:
    """Why the posterior's total variance is not A's, cause by cause."""
    panel, rows = fit.panel, fit.rows
    totals = (fit.covariances(residual).standard_deviations() ** 2).sum(axis=1)
    classical = np.trace(fit.moments.covariance)
    median, mean = np.median(totals) / classical, totals.mean() / classical
    rescaled = np.nanvar(rows.values, axis=0).sum() / np.nanvar(panel.values, axis=0).sum()
    restored = (len(rows.values) - 1) / rows.divisor
    sentences = [
        f"Against A's total variance, the posterior's median is {median - 1:+z.0%} and its mean {mean - 1:+z.0%}."
    ]
    if rows.level_scale:
        sentences.append(f"The posterior is for today's volatility, and A for all of history ({rescaled - 1:+z.0%}).")
    if restored > 1.005:
        sentences.append(
            f"It restores the variance that demeaning takes from overlapping changes ({restored - 1:+.0%})."
        )
    causes = ["the prior", *(["the views"] if fit.scaling.views else []), *(["the gaps"] if panel.has_gaps else [])]
    rest = np.array([median, mean]) / (rescaled * restored) - 1
    sentences.append(
        f"The rest ({rest[0]:+z.0%} and {rest[1]:+z.0%}) comes from {', '.join(causes)} and skew: after "
        f"{rows.effective_rows:.0f} independent rows, a variance could be further above its estimate than below."
    )
    return " ".join(sentences)


def entry_summaries(fit: Estimate, residual: str, ci_prob: float = CI_PROB) -> tuple[Array, Array, Array]:
    """`STATISTICS` of every covariance and correlation, (N, N, 4) each, and the share of draws below each of A's."""

    def summaries() -> Array:
        draws = fit.covariances(residual)
        if draws.size > _WIDE:
            draws = draws.thinned(_DRAWS_IF_WIDE)
        return _entry_summaries(draws, fit.moments.covariance, ci_prob)

    found = fit.remember(("entries", residual, ci_prob), summaries)
    covariance, correlation, percentile = np.split(found, [len(STATISTICS), -1], axis=2)
    return covariance, correlation, np.where(np.isnan(fit.moments.covariance), np.nan, percentile[..., 0])


def _entry_summaries(draws: Covariances, classical: Array, ci_prob: float) -> Array:
    """Summarise one row of the matrix at a time, to bound the memory."""
    size = draws.size
    loadings, deviations = np.ascontiguousarray(draws.loadings.T), np.ascontiguousarray(draws.standard_deviations().T)
    reciprocals, noise_variances = 1 / deviations, draws.noise.T**2
    covariance, correlation = np.empty((2, size, size, len(STATISTICS)))
    percentile = np.empty((size, size))

    def fill(i: int) -> None:
        row = np.einsum("kd,kjd->jd", loadings[:, i], loadings[:, i:])
        if draws.rest is not None:
            row += (draws.rest[i:] @ draws.rest[i])[:, None] * noise_variances
        if draws.shapes is not None:
            row += np.matvec(draws.shapes[:, i:], draws.shapes[:, i]).T[:, draws.which]
        row[0] = deviations[i] ** 2
        covariance[i, i:] = covariance[i:, i] = summarise(row.T, ci_prob)
        percentile[i, i:] = percentile[i:, i] = (row < classical[i, i:, None]).mean(axis=1)
        row *= reciprocals[i]
        row *= reciprocals[i:]
        correlation[i, i:] = correlation[i:, i] = summarise(row.T, ci_prob)

    map_on_threads(fill, range(size))
    return np.dstack([covariance, correlation, percentile])


def component_summaries(fit: Estimate, residual: str = "model", ci_prob: float = CI_PROB) -> dict[str, Array]:
    """`COLUMNS` of each component's eigenvalue, share of the variance, and degrees from its classical twin."""
    found = fit.once(("components", residual, ci_prob), lambda: _component_summaries(fit, residual, ci_prob))
    return {name: summary.copy() for name, summary in found.items()}


def _component_summaries(fit: Estimate, residual: str, ci_prob: float) -> dict[str, Array]:
    k, draws = fit.settings.k, fit.covariances(residual)
    eigenvalues, components = fit.leading(draws)
    spectrum, axes = fit.classical_axes
    shares = eigenvalues / (draws.standard_deviations() ** 2).sum(axis=1, keepdims=True)
    along = np.einsum("dik,ik->dk", components, axes[:, :k])
    across = np.column_stack(
        [np.sqrt(sum_of_squares(components[..., j] - np.outer(along[:, j], axes[:, j]))) for j in range(k)]
    )
    return {
        "eigenvalues": summary_with_reference(spectrum[:k], eigenvalues, ci_prob),
        "explained_variance_ratio": summary_with_reference(spectrum[:k] / spectrum.sum(), shares, ci_prob),
        "angle": summary_with_reference(0, np.degrees(np.arctan2(across, np.abs(along))).round(10), ci_prob),
    }


def position_table(fit: Estimate, residual: str, weights: pd.DataFrame, ci_prob: float = CI_PROB) -> pd.DataFrame:
    """`COLUMNS` of the standard deviation of each position."""
    classical = ps.observed_standard_deviations(fit.panel.complete_rows or fit.panel, weights.to_numpy())
    deviations = fit.covariances(residual).standard_deviations(weights.to_numpy())
    return pd.DataFrame(summary_with_reference(classical, deviations, ci_prob), weights.index, COLUMNS)


def checked_table(fit: Estimate, residual: str, ci_prob: float = CI_PROB) -> pd.DataFrame:
    """The `position_table` of every spread and butterfly that is checked, with that `observed` in the fitted rows."""

    def table() -> pd.DataFrame:
        weights = ps.checked_positions(fit.panel)
        observed = ps.observed_standard_deviations(fit.rows, weights.to_numpy())
        return position_table(fit, residual, weights, ci_prob).assign(observed=observed)

    return fit.remember(("checked", residual, ci_prob), table)


def _misstated(table: pd.DataFrame) -> pd.Series:
    ratio = table["median"] / table["observed"]
    outside = (table["observed"] < table["lower"]) | (table["observed"] > table["upper"])
    return outside & ((ratio > _MISSTATED_RATIO) | (ratio < 1 / _MISSTATED_RATIO))


def misstatements(fit: Estimate, residual: str, table: pd.DataFrame) -> list[Finding]:
    """In plain words, which spreads and butterflies of a `checked_table` the fit gets wrong."""
    wrong = table[_misstated(table)]
    if wrong.empty:
        return [Finding(f"All {len(table)} spreads and butterflies checked are close to what was observed.", "misfit")]
    unit, factor = fit.panel.unit
    ratio = wrong["median"] / wrong["observed"]
    sentences = [f"The model misstates {len(wrong)} of the {len(table)} spreads and butterflies checked."]
    for verb, name, applies in (("over", ratio.idxmax(), ratio.max() > 1), ("under", ratio.idxmin(), ratio.min() < 1)):
        if applies:
            model, seen = (f"{factor * wrong.at[name, column]:.3g} {unit}".strip() for column in ("median", "observed"))
            sentences.append(f"It most {verb}states the {name}: {model} against {seen} observed.")
    if fit.panel.has_gaps:
        sentences.append("A position with gaps is observed over part of the history only, which may have been unusual.")
    if residual == "model" and fit.has_noise:
        sentences.append(
            "Independent noise cannot follow a residual that is smooth along the curve. For such positions use "
            "residual='observed', as risk_model does by default."
        )
    return as_findings(sentences, "misfit")


def _rows_behind(panel: Panel) -> dict[str, Array]:
    """For each classical entry: how many rows it rests on, and the first and last of them."""
    observed, dates = ~np.isnan(panel.values), panel.data["date"].values
    distinct, which = np.unique(observed.T, axis=0, return_inverse=True)
    figures = np.array(
        [
            (pair.sum(axis=1), pair.argmax(axis=1), len(dates) - 1 - pair[:, ::-1].argmax(axis=1))
            for pair in (distinct & column for column in distinct)
        ]
    )
    count, first, last = (figures[:, part][np.ix_(which, which)] for part in range(3))
    ends = {"first_row": dates[first], "last_row": dates[last]}
    return {"rows": count} | {name: xr.DataArray(values).where(count > 0).values for name, values in ends.items()}
