"""Two runs, or their folders, to an analysis of change."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bayespca._utils.findings import Finding, Severity, announce
from bayespca._utils.progress import shows_progress
from bayespca._utils.provenance import library_versions
from bayespca.fitting.loading import load
from bayespca.fitting.result import Fit
from bayespca.fitting.steps import estimate
from bayespca.forecast.forecast import Forecast
from bayespca.panel.panel import Panel
from bayespca.posterior.estimate import Estimate
from bayespca.risk.building import risk_model_of
from bayespca.runs.figures import Figures
from bayespca.runs.spec import Spec, read_spec
from bayespca.studies.change import AnalysisOfChange, Stage, walk

type RunLike = Figures | SavedRun | str | os.PathLike[str]

# Keys of [data] that are choices of model, though they shape the panel.
_SCALE = ("horizon", "frequency", "transform", "shift")


@dataclass(frozen=True, eq=False)
class SavedRun:
    spec: Spec
    fit: Fit

    @classmethod
    def of(cls, run: RunLike) -> "SavedRun":
        if isinstance(run, SavedRun):
            return run
        if isinstance(run, Figures):
            return cls(run.spec, run.forecast_fit)
        if not isinstance(run, str | os.PathLike):
            raise ValueError(
                f"analysis_of_change takes results of bp.run, or their folders, not a {type(run).__name__}."
            )
        folder = Path(run).expanduser()
        for name in ("specification.toml", "posterior.nc"):
            if not (folder / name).is_file():
                raise ValueError(f"{folder} is not the folder of a run: it has no {name}.")
        spec = read_spec(folder / "specification.toml")
        return cls(spec, load(folder / ("forecast.nc" if spec.has_two_models else "posterior.nc")))

    @property
    def model(self) -> object:
        """All that defines the run's model, apart from its data and its seed."""
        spec = self.spec
        views = [view.given(without=("rationale",)) for view in spec.views]
        return spec.model, spec.conditional, spec.prior, views, spec.sampler.given(without=("random_seed",)), self.scale

    @property
    def scale(self) -> dict[str, Any]:
        return {name: getattr(self.spec.change_options, name) for name in _SCALE}

    def forecast(self, fit: Estimate, seed: int) -> Forecast:
        return risk_model_of(fit, self.spec.build_risk_options(fit.panel), seed).forecast


@shows_progress("Analysing the change")
def analysis_of_change(earlier: RunLike, later: RunLike) -> AnalysisOfChange:
    """Walk from one run's capital to another's, through new data, model and views, base curve and portfolio.

    Each step keeps those before it, so what two changes do together falls to the later one. All use the later run's
    random numbers. If the runs' seeds or numbers of scenarios differ, a first step shows what that alone does.

    Parameters
    ----------
    earlier, later : Results, str or pathlib.Path
        Results of `run`, or the folders that they were written to. Portfolios are matched by name, unless each run has
        just one.

    Returns
    -------
    AnalysisOfChange
        With the `table` of steps and `write(folder)`. `bp.plots.waterfall` draws it.

    Examples
    --------
    >>> import bayespca as bp
    >>> spec = {"portfolios": [{"name": "bond", "cash_flows": [[10, 100]]}], "risk": {"sensitivity": False}}
    >>> runs = [bp.run(spec | {"data": {"end": year}, "sampler": {"random_seed": 1}}) for year in (2018, 2019)]
    >>> list(bp.analysis_of_change(*runs).table.loc["bond"].index)
    ['earlier', 'new data', 'model and views', 'base curve', 'portfolio', 'later']
    """
    old, new = SavedRun.of(earlier), SavedRun.of(later)
    before, after = old.spec.build_portfolios(), new.spec.build_portfolios()
    if not before and not after:
        raise ValueError("Neither run has a portfolio, so there is no capital to explain. Add [[portfolios]] to them.")
    if not before or not after:
        raise ValueError(
            f"The {'later' if before else 'earlier'} run has no portfolio, so it has no capital to compare. Add "
            "[[portfolios]] to it."
        )
    if len(before) == len(after) == 1:
        before = dict(zip(after, before.values(), strict=True))
    old_base, new_base = old.spec.build_base(old.fit.panel), new.spec.build_base(new.fit.panel)
    notes = [
        f"From the capital on {old_base} to that on {new_base}. Each step keeps those above it, and all are on the "
        "same random numbers.",
        *_doubts(old, new),
        *(f"{name} is not in the later run, so its capital falls to zero." for name in before if name not in after),
        *(f"{name} is not in the earlier run, so its capital starts at zero." for name in after if name not in before),
    ]
    old_seed, seed, count = old.fit.settings.random_seed, new.fit.settings.random_seed, new.spec.risk.scenarios
    same_data = _has_the_same_changes(old.fit.panel, new.fit.panel)
    reseeded = new.fit if same_data and old.model == new.model and old_seed != seed else old.fit
    with_new_data = None
    try:
        refit = reseeded.estimate if same_data else _old_model_on_new_data(old, new)
        with_new_data = old.forecast(refit, seed)
        if refit.failures and refit is not new.fit.estimate and not same_data:
            notes.append(
                Finding("The earlier model fails its diagnostics on the later data.", "refit", Severity.WARNING)
            )
    except ValueError as error:
        notes.append(f"The earlier model cannot be fitted to the later data. {error}")

    tables, forecast = {}, new.forecast(new.fit.estimate, seed)
    for name in before | after:
        first = Stage(
            "earlier",
            old.forecast(old.fit.estimate, old_seed),
            old_base,
            before.get(name),
            old.spec.risk.level,
            old.spec.risk.scenarios,
        )
        stages = [first]
        if (old_seed, first.count) != (seed, count):
            stages.append(
                replace(first, step="random numbers", forecast=old.forecast(reseeded.estimate, seed), count=count)
            )
        stages.append(replace(stages[-1], step="new data", forecast=with_new_data))
        stages.append(replace(stages[-1], step="model and views", forecast=forecast, level=new.spec.risk.level))
        stages.append(replace(stages[-1], step="base curve", base=new_base.as_chosen()))
        stages.append(replace(stages[-1], step="portfolio", portfolio=after.get(name)))
        tables[name], merged = walk(stages)
        notes += [f"{name}: {note}" for note in merged]
    announce(notes)
    return AnalysisOfChange(pd.concat(tables, names=["portfolio"]), tuple(notes))


def _doubts(old: SavedRun, new: SavedRun) -> list[Finding]:
    found = []
    for name, run in (("earlier", old), ("later", new)):
        if not run.fit.diagnose().ok:
            found.append(f"The {name} fit failed its diagnostics, so do not rely on its figures.")
        if (version := run.fit.versions.get("bayespca")) != library_versions()["bayespca"]:
            found.append(
                f"The {name} run was made by bayespca {version}. Its capital is worked out afresh, and may differ "
                "from its report."
            )
    return [Finding(text, "run", Severity.WARNING) for text in found]


def _has_the_same_changes(one: Panel, other: Panel) -> bool:
    return (
        one.data.equals(other.data)
        and one.columns.transform == other.columns.transform
        and one.horizon == other.horizon
    )


def _old_model_on_new_data(old: SavedRun, new: SavedRun) -> Estimate:
    if old.model == new.model:
        return new.fit.estimate
    panel = new.fit.panel
    if old.scale != new.scale:
        curves = {curve.name: levels.yields.copy() for curve, levels in zip(panel.curves, panel.levels, strict=True)}
        for curve in panel.curves:
            curves[curve.name].attrs = vars(curve.type).copy()
        options = replace(new.spec.forecast_options.like(panel), start=new.spec.data.start or panel.first_curve)
        panel = replace(options, **old.scale).panel(curves)
    model = replace(old.fit.settings, n_components=old.spec.model.n_components).seeded(new.fit.settings.random_seed)
    return estimate(model, replace(panel, given_overlap=None).with_overlap(old.spec.model.overlap))
