"""The tables of a specification. They check shapes and names, and the functions that get their values check those."""

import datetime as dt
from functools import reduce
from operator import add
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from bayespca._utils.checks import format_list
from bayespca.curves import extrapolation
from bayespca.forecast.reversion import Reversion
from bayespca.reading.frames import When
from bayespca.reading.read import read_curves
from bayespca.reading.terms import as_date
from bayespca.reading.units import TO_PERCENT
from bayespca.risk import instruments
from bayespca.risk.legs import CashFlows, KeyRates
from bayespca.risk.portfolios import Portfolio


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    def given(self, *only: str, without: tuple[str, ...] = ()) -> dict[str, Any]:
        """The values that are set, to pass on as options."""
        return {
            name: value
            for name, value in self
            if value is not None and name in (only or [name]) and name not in without
        }


class FilesTable(Table):
    """Some files, with the options of `read_curves`."""

    files: list[str] | None = None
    units: str | None = None
    maturity_unit: str | None = None
    sheet: str | None = None
    dayfirst: bool | None = None
    encoding: str | None = None
    columns: dict[str, float] | None = None
    series: str | list[str] | None = None
    basis: str | None = None
    compounding: str | None = None
    averaged: bool | None = None
    currency: str | None = None

    @property
    def stated_kind(self) -> str | None:
        return None

    def read(self) -> pd.DataFrame:
        options = self.given(*FilesTable.model_fields, without=("files",))
        return read_curves(*self.files or (), kind=self.stated_kind, **options)


class ReadingTable(Table):
    """How to read a small file: the options of `CashFlows.from_file`."""

    times: str | None = None
    time_unit: str | None = None
    ignore: str | list[str] | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    sheet: str | None = None
    encoding: str | None = None


class BaseTable(ReadingTable):
    """The user's own base curve."""

    # Pairs of years and yield, or the path of a file, which may say the next three.
    yields: list[list[float]] | str
    kind: str | None = None
    compounding: str | None = None
    date: str | dt.date | None = None
    column: str | None = None
    units: Literal["percent", "decimal", "basis_points"] | None = None

    def build(self) -> pd.Series:
        if any(len(pair) != 2 for pair in self.yields):
            raise ValueError("base.yields must be pairs of years and percent.")
        years, yields = zip(*self.yields, strict=True) if self.yields else ((), ())
        if missing := [key for key in ("kind", "compounding") if getattr(self, key) is None]:
            raise ValueError(f"State the base curve's {' and '.join(missing)}.")
        if repeated := sorted({maturity for maturity in years if years.count(maturity) > 1}):
            raise ValueError(f"base.yields repeats the maturity of {format_list(repeated)} years.")
        date = None if self.date is None else pd.Timestamp(as_date(self.date, "base.date"))
        curve = TO_PERCENT[self.units or "percent"] * pd.Series(yields, years, float, date)
        curve.attrs = {"kind": self.kind, "compounding": self.compounding}
        return curve


class DataTable(FilesTable):
    base: BaseTable | None = None
    start: When = None
    end: When = None
    kind: str | None = None
    horizon: str = "12M"
    transform: str = "absolute"
    shift: float | None = None
    maturities: list[float] | Literal["all"] | None = None
    frequency: str | None = None
    # Of the curves that a saved specification was run on.
    fingerprint: str | None = None

    @property
    def stated_kind(self) -> str | None:
        return self.kind


class CurveTable(FilesTable):
    """One of several curves. What it does not set is taken from [data]."""

    name: str
    base: BaseTable | None = None
    kind: str | None = None
    transform: str | None = None
    shift: float | None = None
    maturities: list[float] | Literal["all"] | None = None

    def within(self, data: DataTable) -> DataTable:
        inherited = data.given(without=("shift",) if self.transform else ())
        if not self.files and not (self.series or self.sheet or self.columns):
            # Files that hold several curves are searched for its name.
            inherited["series"] = [*([data.series] if isinstance(data.series, str) else data.series or ()), self.name]
        return DataTable(**inherited | self.given(without=("name",)))


class ModelTable(Table):
    track: Literal["latent", "bolt_on"] = "latent"
    n_components: int | None = None
    overlap: float | None = None
    noise: str | None = None
    scores: str | None = None
    # Unless it is stated, history is described with constant volatility and the forecast is conditional.
    volatility: Literal["constant", "conditional"] | None = None


class ConditionalTable(Table):
    level_scale: float | None = None
    decay: float | None = None
    power: float | None = None
    df: float | None = None
    shared_state: bool | None = None
    lower_bound: bool | None = None


class PriorTable(Table):
    kind: Literal["neutral", "normal", "smooth", "ard", "scores"] | None = None
    w_scale: float | None = None
    sigma_scale: float | None = None
    length_scale: float | None = None
    scale: float | None = None
    df_mean: float | None = None


class SamplerTable(Table):
    draws: int = 1000
    chains: int = 4
    random_seed: int | None = None


class ViewTable(Table):
    rationale: str | None = None


class VolatilityTable(ViewTable):
    kind: Literal["volatility"]
    maturity: float
    bp: float
    give_or_take: float | None = None
    curve: str | None = None


class StressTable(ViewTable):
    kind: Literal["stress"]
    maturity: float
    bp: float
    give_or_take: float | None = None
    level: float = 0.995
    curve: str | None = None


class CorrelationTable(ViewTable):
    kind: Literal["correlation"]
    maturity: float
    other: float
    value: float
    give_or_take: float | None = None
    curve: str | None = None
    other_curve: str | None = None


class HistoryTable(FilesTable, ViewTable):
    kind: Literal["history"]
    start: When = None
    end: When = None
    years: float
    name: str = "other history"


class RiskTable(Table):
    level: float = Field(default=0.995, gt=0.5, lt=1)
    residual: Literal["observed", "model"] = "observed"
    state: str | dt.date = "latest"
    mean: Literal["zero", "historical", "reverting"] = "zero"
    base_date: str | dt.date | None = None
    scenarios: int = Field(default=100_000, gt=0)
    sensitivity: bool = True
    standard_formula: Literal["solvency_ii", "solvency_ii_2027", "solvency_uk", "basel_2016", "basel_2026"] | None = (
        None
    )
    floor: Literal["eu"] | None = None
    # By name, the moves of some maturities in basis points, from which the model finds the rest.
    partial_moves: dict[str, dict[str, float]] | None = None
    # By name, a parallel move or moves by label, in basis points; or the path of a file of them.
    moves: dict[str, float | dict[str, float]] | str | None = None
    moves_kind: Literal["zero", "par"] | None = None
    moves_file: ReadingTable | None = None


class SmithWilsonTable(Table):
    method: Literal["smith_wilson"]
    ufr: float
    last_liquid: float | None = None
    alpha: float | None = None
    convergence_point: float | None = None


class ForwardConvergenceTable(Table):
    method: Literal["forward_convergence"]
    ufr: float
    first_smoothing_point: float | None = None
    speed: float | None = None
    weights: list[list[float]] | None = None


class Extrapolated(Table):
    extrapolation: Annotated[SmithWilsonTable | ForwardConvergenceTable, Field(discriminator="method")] | str | None = (
        None
    )

    def build_extrapolation(self) -> Any:
        if not isinstance(table := self.extrapolation, Table):
            return table
        return getattr(extrapolation, type(table).__name__.removesuffix("Table"))(**table.given(without=("method",)))


class ScenariosTable(Extrapolated):
    """Scenarios are written if there is a format."""

    format: Literal["csv", "parquet"] | None = None
    count: int | None = None
    maturities: list[float] | dict[str, list[float]] | None = None
    drivers: str | None = None


class PathsTable(Table):
    """Paths are simulated if there are years, and written if there is a format too."""

    years: int | None = None
    count: int | None = None
    format: Literal["csv", "parquet"] | None = None
    shape: float | None = None
    level: float | None = None
    # A level, or pairs of years and percent; or those by name of curve.
    target: float | list[list[float]] | dict[str, float | list[list[float]]] | None = None

    def build_reversion(self) -> Reversion:
        def built(target: Any) -> Any:
            if isinstance(target, dict):
                return {name: built(of_curve) for name, of_curve in target.items()}
            return pd.Series(dict(target)) if isinstance(target, list) else target

        return Reversion(**self.given("shape", "level"), target=built(self.target))


class BondTable(Table):
    notional: float
    coupon: float
    maturity: float | dt.date | str
    frequency: int | None = None
    index_ratio: float | None = None


class SwapTable(Table):
    notional: float
    fixed_rate: float
    maturity: float | dt.date | str
    frequency: int | None = None


class HoldingTable(Extrapolated, ReadingTable):
    # Pairs of years and amount, or the path of a file with those two columns.
    cash_flows: list[list[float]] | str | None = None
    key_rates: list[list[float]] | str | None = None
    bond: BondTable | None = None
    swap: SwapTable | None = None
    # The path of a listing, which is read into cash flows.
    bonds: str | None = None
    curve: str | None = None
    compounding: str | None = None
    interpolation: str | None = None
    spread: float | None = None
    index_linked: bool | None = None
    scale: float | None = None
    valuation_date: str | dt.date | None = None
    amounts: str | list[str] | None = None
    frequency: int | None = None
    units: str | None = None
    # How its file was read, once that is done.
    source: str | None = None

    def build(self) -> Portfolio:
        if len(self.given("cash_flows", "key_rates", "bonds", "bond", "swap")) != 1 or (
            self.key_rates and self.given("compounding", "spread", "index_linked")
        ):
            raise ValueError(
                "Give it either cash_flows, bonds, a bond or a swap, with any compounding and spread; or key_rates."
            )
        if unused := self.given("times", "time_unit", "frequency", "units"):
            raise ValueError(f"{format_list(unused)} is for reading a file, and has none to apply to.")
        options = self.given("compounding", "interpolation", "spread", "curve", "index_linked", "source")
        options["extrapolation"] = self.build_extrapolation()
        schedule: Any = self.cash_flows if self.key_rates is None else self.key_rates
        if self.key_rates is not None:
            portfolio: Portfolio = KeyRates(schedule, **options)
        elif terms := self.bond or self.swap:
            kind = instruments.Bond if self.bond else instruments.Swap
            portfolio = kind(**terms.given(), **options, **self.given("valuation_date"))
        else:
            portfolio = CashFlows(schedule, **options, **self.given("valuation_date"))
        return portfolio if self.scale is None else self.scale * portfolio


class BookTable(HoldingTable):
    """A holding of its own, or `parts` that are added up, or both."""

    name: str = Field(min_length=1, max_length=200)
    hedge_with: list[float] | dict[str, list[float]] | dict[str, HoldingTable] | None = None
    # Losses, for each of which the likeliest move is found.
    reverse: list[float] | None = None
    # The value that it should not fall below along the paths.
    threshold: float | None = Field(default=None, allow_inf_nan=False)
    parts: list[HoldingTable] | None = None

    def build(self) -> Portfolio:
        try:
            holding = [super().build()] if self.given(*HoldingTable.model_fields) or not self.parts else []
            return reduce(add, [*holding, *(part.build() for part in self.parts or ())])
        except ValueError as error:
            raise ValueError(f"Portfolio {self.name!r}: {error}") from None

    def build_instruments(self) -> Any:
        if not isinstance(self.hedge_with, dict):
            return self.hedge_with
        return {name: one.build() if isinstance(one, HoldingTable) else one for name, one in self.hedge_with.items()}


class BacktestTable(Table):
    start: When = None
    end: When = None
    every: int = 1
    positions: list[float | list[float]] | dict[str, list[float | list[float]]] | None = None
    rolling_years: float | None = None
    ewma_decay: float | None = None
