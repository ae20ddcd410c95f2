"""Whether a fit can be trusted, and what to do if not."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayespca._utils.arrays import Array, sum_of_squares
from bayespca._utils.checks import format_list
from bayespca._utils.display import Displayed, Section
from bayespca._utils.findings import Finding, Severity, as_findings
from bayespca.classical.axes import component_names
from bayespca.covariance.factored import Covariances
from bayespca.model.evidence import Evidence
from bayespca.panel.gaps import is_well_observed
from bayespca.panel.panel import Panel
from bayespca.posterior.convergence import STATISTICS, convergence
from bayespca.posterior.identification import ties

MAX_R_HAT = 1.01
MIN_ESS = 400

# Under a tie, (m / 4) log(ratio)^2 is ChiSquare(2), and this is its 99% point.
_TIE_STATISTIC = 9.21
_TIE_RATIO = 2
# How much more volatile than its own rows suggest the model may make a late maturity.
_MAX_LATE_RATIO = 2.0


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Displayed):
    """The verdict on a fit.

    Attributes
    ----------
    table
        R-hat and ESS of every quantity judged, indexed by (quantity, entry).
    problems
        Why the fit failed and what to do; empty if it passed.
    notes
        What to know even of a fit that passed.
    sampler
        "nuts" or "gibbs"; "direct" on the bolt-on track.
    """

    table: pd.DataFrame
    divergences: int
    problems: tuple[Finding, ...]
    notes: tuple[Finding, ...]
    sampler: str

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def mixed(self) -> bool:
        """Whether R-hat and ESS pass."""
        figures = self.table.to_numpy()
        return bool(figures[:, 0].max() <= MAX_R_HAT and figures[:, 1:].min() >= MIN_ESS)

    def sections(self) -> list[Section]:
        verdict = f"Passed: no divergences, R-hat at most {MAX_R_HAT} and ESS at least {MIN_ESS} throughout."
        worst = self.table.groupby("quantity", sort=False).agg({"r_hat": "max", "ess_bulk": "min", "ess_tail": "min"})
        worst = worst.astype({"ess_bulk": int, "ess_tail": int})
        worst.columns = ["largest R-hat", "least bulk ESS", "least tail ESS"]
        return [Section("Diagnostics", [verdict if self.ok else "FAILED.", *self.problems, *self.notes], worst)]


type Quantities = dict[str, tuple[Array, list[str]]]


def diagnose_latent(posterior: xr.Dataset, statistics: xr.Dataset, panel: Panel, evidence: Evidence) -> Diagnosis:
    draws = {name: posterior.variables[name].values for name in ("loadings", "sigma")}
    k = draws["loadings"].shape[-1]
    quantities = _quantities(draws, panel) | _by_component(posterior)
    loadings = draws["loadings"].reshape(-1, len(panel.columns), k)
    tied = ties(loadings[..., : max(evidence.supported(k), 1)])
    return _judge(quantities, statistics, [*_weak_components(evidence, k), *tied])


def diagnose_scores(posterior: xr.Dataset, statistics: xr.Dataset) -> Diagnosis:
    """The bolt-on track has only the laws of its scores to judge."""
    return _judge(_by_component(posterior), statistics, [])


def diagnose_components(posterior: xr.Dataset, statistics: xr.Dataset, panel: Panel) -> Diagnosis:
    """Diagnose one curve's own components in a joint fit."""
    loadings = posterior.variables["loadings"].values
    quantities = {"loadings": _loadings(loadings, panel.labels)} | _by_component(posterior)
    return _judge(quantities, statistics, ties(loadings.reshape(-1, *loadings.shape[2:])))


def _loadings(draws: Array, labels: list[str]) -> tuple[Array, list[str]]:
    return draws, [f"{label} {name}" for label in labels for name in component_names(draws.shape[3])]


def _failure(text: str, kind: str) -> Finding:
    return Finding(text, kind, Severity.FAILURE)


def _judge(quantities: Quantities, statistics: xr.Dataset, notes: list[Finding]) -> Diagnosis:
    diverging = statistics.variables["diverging"].values
    figures = convergence(*(values.reshape(*diverging.shape, -1) for values, _ in quantities.values()))
    names = [(name, entry) for name, (_, entries) in quantities.items() for entry in entries]
    table = pd.DataFrame(figures, _index(names), STATISTICS)
    r_hat, ess = figures[:, 0], figures[:, 1:].min(axis=1)

    problems = []
    if divergences := int(diverging.sum()):
        text = f"{divergences} of {diverging.size} draws diverged, so part of the posterior may be missing."
        problems.append(_failure(text, "divergences"))
    if not r_hat.max() <= MAX_R_HAT:
        text = f"The chains disagree: R-hat is {r_hat.max():.3f} for {' '.join(names[r_hat.argmax()])}."
        problems.append(_failure(text, "r_hat"))
    if not ess.min() >= MIN_ESS:
        problems.append(_failure(f"ESS is only {ess.min():.0f} for {' '.join(names[ess.argmin()])}.", "ess"))
    if problems:
        problems.append(_failure(_remedy(divergences, diverging.size), "remedy"))
    notes = [
        *notes,
        *as_findings(json.loads(statistics.attrs["notes"]), "sampler"),
    ]
    return Diagnosis(table, divergences, tuple(problems), tuple(notes), statistics.attrs.get("sampler", "nuts"))


def _index(names: list[tuple[str, str]]) -> pd.MultiIndex:
    """`MultiIndex.from_tuples` would be an eighth of a bolt-on fit's time."""
    levels, codes = zip(*(np.unique(level, return_inverse=True) for level in zip(*names, strict=True)), strict=True)
    return pd.MultiIndex(levels, codes, names=["quantity", "entry"], verify_integrity=False)


def _by_component(posterior: xr.Dataset) -> Quantities:
    names = component_names(posterior.sizes["component"])
    return {name: (posterior.variables[name].values, names) for name in ("eigenvalues", "df") if name in posterior}


def _quantities(draws: dict[str, Array], panel: Panel) -> Quantities:
    """Identified quantities, and rotation-free ones: aligning draws could hide a chain that has not mixed."""
    loadings, labels = draws["loadings"], panel.labels
    sigma = draws["sigma"].reshape(*loadings.shape[:2], -1)
    half = len(labels) // 2
    first, second = np.arange(half), np.arange(len(labels) - half, len(labels))
    pairs = [f"{labels[i]} with {labels[j]}" for i, j in zip(first, second, strict=True)]
    return {
        "loadings": _loadings(loadings, labels),
        "sigma": (sigma, labels if sigma.shape[2] > 1 else [""]),
        "variance": (sum_of_squares(loadings) + sigma**2, labels),
        "covariance": (np.einsum("...i,...i->...", loadings[:, :, :half], loadings[:, :, -half:]), pairs),
    }


def _remedy(divergences: int, draws: int) -> str:
    if divergences and draws >= 2_000:
        return "Use a longer history or fewer components, or loosen any very tight view or prior."
    return "Take more draws." if draws < 4_000 else "Take more draws, or use fewer components or a longer history."


def _weak_components(evidence: Evidence, k: int) -> list[Finding]:
    """Features of the data, and no fault of the fit: the posterior allows for them."""
    supported = evidence.supported(k)
    last, following = evidence.eigenvalues[k - 1 : k + 1]
    ratio = last / max(following, 1e-300)
    if not supported:
        text = "The data support no component (k = 0): nothing in them stands clear of noise."
    elif supported < k:
        text = (
            f"The data support only k = {supported}: the rest is no larger than noise alone could give, so its "
            "direction is poorly known. The covariance and risk figures allow for that."
        )
    elif ratio < _TIE_RATIO and evidence.rows / 4 * np.log(ratio) ** 2 < _TIE_STATISTIC:
        text = (
            f"PC{k} and PC{k + 1} are tied (eigenvalues {last:.3g} and {following:.3g}), so the last component could "
            "be any mix of the two. The covariance and risk figures allow for that."
        )
    else:
        return []
    return [Finding(text, "weak_component")]


def extrapolation(model: Covariances, panel: Panel) -> list[Finding]:
    """Late maturities that the model makes far more volatile, against a well observed one, than their rows show."""
    if not panel.has_gaps:
        return []
    observed, volatilities = ~np.isnan(panel.values), np.sqrt((model.standard_deviations() ** 2).mean(axis=0))
    core, ratios = is_well_observed(observed), {}
    for column in np.flatnonzero(~core).tolist():
        if (anchor := panel.columns.nearest_among(column, np.flatnonzero(core))) is None:
            continue
        if len(both := panel.values[:, [column, anchor]][observed[:, [column, anchor]].all(axis=1)]) > 2:
            # A late maturity that is no more volatile than its anchor is no wild extrapolation, whatever its rows say.
            seen = max(both[:, 0].std() / both[:, 1].std(), 0.9)
            ratios[column] = volatilities[column] / volatilities[anchor] / seen
    if not (far := [panel.labels[column] for column, ratio in ratios.items() if ratio > _MAX_LATE_RATIO]):
        return []
    text = (
        f"At {format_list(far)}, W W' + sigma^2 I has up to {max(ratios.values()):.1f} times the volatility that the "
        "observed rows suggest. Risk figures and residual='observed' keep to those rows."
    )
    return [Finding(text, "extrapolation", Severity.WARNING)]
