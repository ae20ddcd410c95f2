"""A specification: every choice behind a run, in a TOML file that a reviewer can read."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, Self, cast

import tomli_w
import webencodings
from pydantic import Field, ValidationError, model_validator

from bayespca import priors, views
from bayespca._utils.checks import format_list
from bayespca.model import volatility
from bayespca.model.models import TRACKS, Bayesian, Tiered
from bayespca.model.views import View
from bayespca.panel.base import Base, BaseLike
from bayespca.panel.changes import ChangeOptions
from bayespca.panel.columns import named
from bayespca.panel.histories import Curves
from bayespca.panel.panel import Panel
from bayespca.reading.base_curves import read_base
from bayespca.reading.moves import read_moves
from bayespca.reading.schedules import read_schedule
from bayespca.reading.sources import read_bytes
from bayespca.risk.building import RiskOptions
from bayespca.risk.instruments import read_bonds
from bayespca.risk.portfolios import Portfolio
from bayespca.runs.spec_tables import (
    BacktestTable,
    BookTable,
    ConditionalTable,
    CorrelationTable,
    CurveTable,
    DataTable,
    HistoryTable,
    ModelTable,
    PathsTable,
    PriorTable,
    ReadingTable,
    RiskTable,
    SamplerTable,
    ScenariosTable,
    StressTable,
    Table,
    VolatilityTable,
)

FORMAT = 1

type SpecLike = Spec | Mapping[str, Any] | str | os.PathLike[str] | None

_PRIORS = {name.lower(): getattr(priors, name) for name in priors.__all__}


class Spec(Table):
    """Each field is a table of the TOML file. `docs/command-line.md` describes them."""

    format: int = Field(default=FORMAT, ge=1, le=FORMAT)
    # The version of bayespca, in a specification that a run saved.
    saved_by: str | None = None
    title: str = "Bayesian PCA of yield curves"
    data: DataTable = DataTable()
    curves: list[CurveTable] = []
    model: ModelTable = ModelTable()
    conditional: ConditionalTable = ConditionalTable()
    prior: PriorTable = PriorTable()
    sampler: SamplerTable = SamplerTable()
    views: list[
        Annotated[VolatilityTable | StressTable | CorrelationTable | HistoryTable, Field(discriminator="kind")]
    ] = []
    risk: RiskTable = RiskTable()
    portfolios: list[BookTable] = []
    scenarios: ScenariosTable = ScenariosTable()
    paths: PathsTable = PathsTable()
    backtest: BacktestTable = BacktestTable()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        latent = self.model.track == "latent"
        if latent and self.model.scores:
            raise ValueError("model.scores belongs to track = 'bolt_on'")
        if not latent and (self.model.noise or self.views):
            raise ValueError("model.noise and views belong to track = 'latent'")
        if len({book.name for book in self.portfolios}) < len(self.portfolios):
            raise ValueError("two portfolios have the same name")
        if len({curve.name for curve in self.curves}) < len(self.curves):
            raise ValueError("two curves have the same name")
        if self.curves and self.data.base:
            raise ValueError("with several curves, each has its own base: write [curves.base]")
        if self.paths.given() and self.paths.years is None and self.risk.mean != "reverting":
            raise ValueError("paths.years is missing")
        if self.risk.floor and not str(self.risk.standard_formula).startswith("basel"):
            raise ValueError("risk.floor belongs to Basel's shocks: set risk.standard_formula")
        if self.scenarios.given() and not self.scenarios.format:
            raise ValueError("scenarios.format is missing: choose 'csv' or 'parquet'")
        return self

    def changed(self, **tables: dict[str, Any]) -> "Spec":
        """A copy with some values of some tables replaced. None leaves a value as it is."""
        found = self.model_dump(exclude_none=True)
        for name, values in tables.items():
            found[name] |= {key: value for key, value in values.items() if value is not None}
        return _validated(found, "The options")

    def with_curves(self, files: Mapping[str, list[str]]) -> "Spec":
        """A copy with these curves added, or their files replaced."""
        found = self.model_dump(exclude_none=True)
        curves = {curve["name"]: curve for curve in found["curves"]}
        for name, paths in files.items():
            curves[name] = curves.get(name, {"name": name}) | ({"files": paths} if paths else {})
        return _validated(found | {"curves": list(curves.values())}, "The options")

    @property
    def sources(self) -> dict[str | None, DataTable]:
        """How to read and difference each curve."""
        return {curve.name: curve.within(self.data) for curve in self.curves} or {None: self.data}

    @property
    def change_options(self) -> ChangeOptions:
        options = self.data.given("horizon", "transform", "shift", "maturities", "frequency", "start", "end")
        for option in ("transform", "shift", "maturities") if self.curves else ():
            options[option] = {name: getattr(source, option) for name, source in self.sources.items()}
        return ChangeOptions(**options)

    @property
    def has_two_models(self) -> bool:
        """Whether history and the forecast have a model each. They share one if the volatility is stated."""
        return self.model.volatility is None

    @property
    def forecast_options(self) -> ChangeOptions:
        return replace(self.change_options, whole_history=self.has_two_models and self.model.track == "latent")

    def build_forecast_model(self, views: Sequence[View] = ()) -> Bayesian:
        model = self.build_model(views)
        if not self.has_two_models:
            return model
        kind = Tiered if self.forecast_options.whole_history else type(model)
        return replace(kind(**vars(model)), volatility=self.build_conditional())

    def build_model(self, views: Sequence[View] = ()) -> Bayesian:
        options: dict[str, Any] = (
            self.model.given(without=("track", "overlap")) | self.sampler.given() | {"views": views}
        )
        if self.model.volatility == "conditional":
            options["volatility"] = self.build_conditional()
        track = TRACKS[self.model.track]
        prior = _PRIORS[self.prior.kind] if self.prior.kind else type(track.prior)
        scales = self.prior.given(without=("kind",))
        if foreign := sorted(set(scales) - {field.name for field in fields(prior)}):
            raise ValueError(f"The {prior.__name__.lower()} prior has no {format_list(foreign)}.")
        options["prior"] = prior(**scales)
        options.setdefault("random_seed", None)
        return track(**options)

    def build_base(self, panel: Panel) -> Base:
        given = {}
        for curve in panel.curves:
            base = self.sources.get(curve.name, self.data).base
            if base is not None and panel.columns.is_joint and not self.curves:
                raise ValueError("With several curves, each has its own base: write [[curves]] and [curves.base].")
            given[curve.name] = self.risk.base_date if base is None else base.build()
        return panel.base(cast(BaseLike, given))

    def build_risk_options(self, panel: Panel) -> RiskOptions:
        means = {"zero": None, "historical": panel.mean, "reverting": self.paths.build_reversion()}
        return RiskOptions(self.risk.residual, means[self.risk.mean], self.risk.state)

    def build_portfolios(self) -> dict[str, Portfolio]:
        return {book.name: book.build() for book in self.portfolios}

    def build_conditional(self) -> volatility.Conditional:
        return volatility.Conditional(**self.conditional.given())

    def build_views(self, curves: Curves, panel: Panel) -> list[Any]:
        built = []
        for view in self.views:
            if not isinstance(view, HistoryTable):
                built.append(getattr(views, type(view).__name__.removesuffix("Table"))(**view.given(without=("kind",))))
                continue
            # A forecast's other history may lack the late maturities.
            like = self.forecast_options.like(panel)
            options = replace(like, start=view.start, end=view.end, waits_for_rows=like.whole_history)
            other = curves
            if view.files:
                # For several curves, its files are searched for each one's name.
                names = [curve.name for curve in panel.curves]
                other = {
                    name: (view.model_copy(update={"series": name}) if len(names) > 1 else view).read()
                    for name in names
                }
            built.append(views.History(options.panel(other), view.years, name=view.name, rationale=view.rationale))
        return built

    def toml(self) -> str:
        text = tomli_w.dumps({name: table for name, table in self.model_dump(exclude_none=True).items() if table})
        # One cash flow to a line.
        return re.sub(r"\[\n +([-+.\de]+),\n +([-+.\de]+),\n +\]", r"[\1, \2]", text)


def shipped() -> dict[str, Path]:
    """The specifications that come with the package: inside it when installed, beside it in a checkout."""
    here = Path(__file__).parents[1]
    folder = here / "models" if (here / "models").is_dir() else here.parent / "models"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_spec(source: SpecLike) -> Spec:
    """A specification from a TOML file, the name of a shipped one, or a dictionary. None is the default one."""
    if isinstance(source, Spec):
        return source
    if isinstance(source, Mapping):
        return _located(_migrated(_validated(dict(source), "The specification")), Path())
    path = shipped()["default"] if source is None else Path(source).expanduser()
    if not path.is_file():
        if str(source) not in shipped():
            raise ValueError(f"There is no specification {source}. The shipped ones are {format_list(shipped(), 20)}.")
        path = shipped()[str(source)]
    try:
        tables = tomllib.loads(webencodings.decode(read_bytes(path), "utf-8", errors="strict")[0])
    except ValueError as error:
        hint = " Put a path with backslashes in single quotes." if b"\\" in path.read_bytes() else ""
        raise ValueError(f"{path} cannot be read as TOML in UTF-8: {error}.{hint}") from None
    return _located(_migrated(_validated(tables, str(path))), path.parent)


def _validated(tables: dict[str, Any], name: str) -> Spec:
    if isinstance(version := tables.get("format"), int) and version > FORMAT:
        raise ValueError(f"{name} has format {version}, and this bayespca reads up to {FORMAT}. Upgrade bayespca.")
    try:
        return Spec.model_validate(tables)
    except ValidationError as error:
        faults: dict[str, str] = {}
        for fault in error.errors():
            # Pydantic adds the name of each type that it tried to the key's own path.
            keys = [str(key + 1 if isinstance(key, int) else key) for key in fault["loc"]]
            key = ".".join(keys[: 4 if keys[:1] == ["views"] else 3 if keys[:1] in (["portfolios"], ["curves"]) else 2])
            reason = fault["msg"].removeprefix("Value error, ") + (f", not {fault['input']!r}"[:60] if key else "")
            reason = {"extra_forbidden": "unknown option", "missing": "missing"}.get(fault["type"], reason)
            reason = (
                f"head each one [[{key}]], in double brackets" if key in ("curves", "views", "portfolios") else reason
            )
            faults.setdefault(key, f"{key}: {reason}" if key else reason)
        raise ValueError(f"{name}: {'; '.join(faults.values())}.") from None


def _migrated(spec: Spec) -> Spec:
    """Give a specification that was saved before 0.3.0 the defaults of its time."""
    if spec.data.fingerprint is None or spec.saved_by is not None:
        return spec
    return spec.changed(
        model={"volatility": spec.model.volatility or "constant"},
        conditional={"lower_bound": False},
        risk={"moves_kind": "par"},
    )


def _located(spec: Spec, folder: Path) -> Spec:
    """Resolve paths against the specification's folder, and read the small files in."""
    tables = spec.model_dump(exclude_none=True)
    for table in (tables["data"], *tables["curves"], *tables["views"]):
        if "files" in table:
            table["files"] = [str((folder / Path(path).expanduser()).resolve()) for path in table["files"]]
        if isinstance((base := table.get("base", {})).get("yields"), str):
            curve = read_base(folder / Path(base["yields"]).expanduser(), **_taken(base, "column", "units"))
            said = {name: value for name, value in curve.attrs.items() if value != "unknown"}
            said |= {"date": curve.name.date()} if curve.name else {}
            table["base"] = said | base | {"yields": curve.reset_index().values.tolist()}
    if isinstance(path := tables["risk"].get("moves"), str):
        moves = read_moves(folder / Path(path).expanduser(), **tables["risk"].pop("moves_file", {}))
        if moves.index.has_duplicates:
            raise ValueError(f"{path} has two scenarios named {moves.index[moves.index.duplicated()][0]!r}.")
        moves.columns = [named(name, f"{years:.10g}Y") for name, years in moves.columns]
        tables["risk"]["moves"] = moves.to_dict("index")
    if path := tables["scenarios"].get("drivers"):
        tables["scenarios"]["drivers"] = str((folder / Path(path).expanduser()).resolve())
    for book in tables["portfolios"]:
        instruments = book["hedge_with"].values() if isinstance(book.get("hedge_with"), dict) else ()
        for holding in (book, *book.get("parts", ()), *(one for one in instruments if isinstance(one, dict))):
            _read_into(holding, folder)
    return Spec.model_validate(tables)


def _read_into(holding: dict[str, Any], folder: Path) -> None:
    date = {"valuation_date": holding.get("valuation_date")}
    for key in ("cash_flows", "key_rates"):
        if isinstance(holding.get(key), str):
            pairs = read_schedule(folder / Path(holding[key]).expanduser(), **_taken(holding, "amounts"), **date)
            holding |= {key: list(pairs), "source": pairs.source}
    if "bonds" in holding and "cash_flows" not in holding:
        path = folder / Path(holding.pop("bonds")).expanduser()
        flows = read_bonds(path, **_taken(holding, "frequency", "units"), **date)
        holding.setdefault("extrapolation", flows.extrapolation)
        holding.setdefault("index_linked", flows.index_linked)
        holding |= {"cash_flows": flows.schedule.T.tolist(), "source": flows.source}


def _taken(table: dict[str, Any], *others: str) -> dict[str, Any]:
    """The options for reading a file, which the table no longer needs."""
    return {name: table.pop(name) for name in (*ReadingTable.model_fields, *others) if name in table}
