"""What each column of a panel is: its curve, its maturity and its neighbours."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_number, format_list
from bayespca.curves.types import CurveType
from bayespca.panel.transforms import MixedTransform, Transform
from bayespca.reading.labels import format_maturity, label_in_years, snap_to_month

# Years, for one curve. For several: pairs of a curve's name and years, or years by name.
type Maturities = Sequence[float] | Sequence[tuple[str, float]] | Mapping[str, Sequence[float]]


@contextmanager
def about_curve(name: str | None) -> Iterator[None]:
    """Say which curve an error is about."""
    try:
        yield
    except ValueError as error:
        if name is None:
            raise
        raise ValueError(f"Curve {name!r}: {error}") from None


def named(name: str | None, text: str) -> str:
    return text if name is None else f"{name} {text}"


def nearest(maturities: Array, *years: float) -> list[int]:
    """The positions of the maturities nearest to some others, in order and each once."""
    return sorted({int(np.abs(np.log(maturities / wanted)).argmin()) for wanted in years})


def find_maturities(wanted: Any, available: Array) -> list[int]:
    """Where each wanted maturity, in years, stands among those available."""
    return _find(as_years(wanted).tolist(), available)


def as_years(wanted: Any) -> Array:
    return np.array(
        [snap_to_month(check_number("A maturity, in years,", years, above=0)) for years in _as_list(wanted)]
    )


def _as_list(wanted: Any) -> list[Any]:
    found = [wanted] if np.isscalar(wanted) else list(wanted)
    if not found:
        raise ValueError("The list of maturities is empty. Give at least one.")
    return found


def _find(keys: Sequence[Any], available: Array) -> list[int]:
    index = {label: position for position, label in enumerate(available.tolist())}
    if absent := [key for key in keys if key not in index]:
        raise ValueError(f"There is no maturity {format_list(absent)} among {format_list(index, 12)}.")
    return [index[key] for key in keys]


@dataclass(frozen=True, eq=False)
class Curve:
    """One curve's columns, which stand side by side from position `start`. Only they are each other's neighbours."""

    maturities: Array
    type: CurveType = field(default_factory=CurveType)
    transform: Transform = field(default_factory=Transform)
    name: str | None = None
    start: int = 0

    @property
    def columns(self) -> range:
        return range(self.start, self.start + len(self.maturities))

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.maturities))

    def nearest(self, *years: float) -> list[int]:
        return [self.start + position for position in nearest(self.maturities, *years)]

    def find(self, maturities: Any) -> list[int]:
        with about_curve(self.name):
            return [self.start + position for position in find_maturities(maturities, self.maturities)]

    def describe(self) -> str:
        subject = "The curves are" if self.name is None else f"The curve {self.name!r} is"
        unknown = ", not known to be zero, par or forward rates" if self.type.kind == "unknown" else ""
        return f"{subject} {self.type}{unknown}."

    def key_columns(self) -> list[int]:
        """A few maturities that stand for the curve."""
        return sorted({self.columns[0], *self.nearest(2, 5, 10, 20, 30), self.columns[-1]})

    def adjacent(self, count: int) -> list[list[int]]:
        """Every run of `count` neighbouring columns."""
        return [list(self.columns[first : first + count]) for first in range(len(self.columns) - count + 1)]


@dataclass(frozen=True, eq=False)
class Columns:
    """All the columns, and how results are labelled with them. A bare matrix has `names`, which may be maturities."""

    curves: tuple[Curve, ...]
    names: Array | None = None

    @classmethod
    def bare(cls, names: Array) -> "Columns":
        years = _years_named(names)
        # Spread from 2 to 10 years, so that the usual spread and butterfly take its ends and its middle.
        return cls((Curve(np.linspace(2, 10, len(names)) if years is None else years),), names)

    def __len__(self) -> int:
        return len(self.maturities)

    @property
    def is_bare(self) -> bool:
        return self.names is not None

    @property
    def is_joint(self) -> bool:
        return len(self.curves) > 1

    @cached_property
    def years(self) -> Array:
        return np.concatenate([curve.maturities for curve in self.curves])

    @property
    def maturities(self) -> Array:
        """Each column's maturity in years, or a bare matrix's labels."""
        return self.years if self.names is None else self.names

    @cached_property
    def labels(self) -> list[str]:
        """Labels for people, such as "10Y" or "real 10Y"."""
        if self.names is not None:
            return [str(name) for name in self.names]
        return [self.label(column) for column in range(len(self))]

    def label(self, *columns: int) -> str:
        """One label for some columns of one curve, such as "real 2Y/10Y"."""
        if self.names is not None:
            return "/".join(str(self.names[column]) for column in columns)
        years = "/".join(format_maturity(float(self.maturities[column])) for column in columns)
        return named(self.name_in_results(self.curve_of(columns[0])), years)

    def name_in_results(self, curve: Curve) -> str | None:
        """A curve that stands alone goes unnamed."""
        return curve.name if self.is_joint else None

    @cached_property
    def curve_numbers(self) -> Array:
        """Which curve each column belongs to."""
        return np.repeat(np.arange(len(self.curves)), [len(curve.maturities) for curve in self.curves])

    @cached_property
    def transform(self) -> Transform | MixedTransform:
        if len({curve.transform for curve in self.curves}) == 1:
            return self.curves[0].transform
        return MixedTransform(tuple((curve.transform, len(curve.maturities)) for curve in self.curves))

    @property
    def dim(self) -> str:
        """netCDF has no index of two levels, so several curves share one dimension with two coordinates."""
        return "column" if self.is_joint else "maturity"

    @property
    def matrix_dims(self) -> tuple[str, str]:
        return self.dim, f"{self.dim}_other"

    @cached_property
    def _curve_names(self) -> Array:
        return np.array([curve.name for curve in self.curves], object)[self.curve_numbers]

    @property
    def index(self) -> pd.Index:
        """The columns as a pandas index."""
        if self.is_joint:
            return pd.MultiIndex.from_arrays([self._curve_names, self.maturities], names=["curve", "maturity"])
        return pd.Index(self.maturities, name="maturity")

    def coords(self, columns: Sequence[int] | slice = slice(None), suffix: str = "") -> dict[str, Any]:
        """The xarray coordinates of some columns, or of all."""
        if not self.is_joint:
            return {f"maturity{suffix}": self.maturities[columns]}
        dim = f"{self.dim}{suffix}"
        return {
            dim: np.array(self.labels, object)[columns],
            f"curve{suffix}": (dim, self._curve_names[columns]),
            f"maturity{suffix}": (dim, self.maturities[columns]),
        }

    def matrix_coords(self, columns: Sequence[int] | slice = slice(None)) -> dict[str, Any]:
        return self.coords(columns) | self.coords(columns, "_other")

    def curve(self, name: object, what: str = "This") -> Curve:
        """Find a curve by name. The name may be left out if there is only one curve."""
        names = format_list(repr(curve.name) for curve in self.curves)
        if name is None and self.is_joint:
            raise ValueError(f"{what} names no curve, and the model has several: {names}. Say which.")
        for curve in self.curves:
            if name in (None, curve.name):
                return curve
        known = "The model has one curve, without a name" if self.curves[0].name is None else f"The curves are {names}"
        raise ValueError(f"There is no curve {name!r}. {known}.")

    def find(self, maturities: Any) -> list[int]:
        """The positions of some `Maturities`."""
        if self.names is not None:
            return _find(_as_list(maturities), self.names)
        if isinstance(maturities, Mapping):
            maturities = [(name, years) for name, wanted in maturities.items() for years in _as_list(wanted)]
        items = _as_list(maturities)
        if not any(isinstance(item, tuple | list) for item in items):
            what = f"The maturity {items[0]!r}, unlike {(self.curves[0].name, items[0])!r},"
            return self.curve(None, what).find(items)
        if wrong := [item for item in items if not isinstance(item, tuple | list) or len(item) != 2]:
            raise ValueError(f"{wrong[0]!r} is not a pair of a curve's name and a maturity.")
        return [self.curve(name).find([years])[0] for name, years in items]

    def keys(self, columns: Sequence[int] | None = None) -> list[Any]:
        """What `find` takes to give these columns, or all."""
        return list(self.index if columns is None else self.index[list(columns)])

    def nearest(self, *years: float) -> list[int]:
        """The columns nearest to some maturities, in each curve."""
        return [column for curve in self.curves for column in curve.nearest(*years)]

    def curve_of(self, column: int) -> Curve:
        return self.curves[self.curve_numbers[column]]

    def nearest_among(self, column: int, others: Array) -> int | None:
        """The nearest maturity among those of some other columns that are on the same curve."""
        candidates = others[self.curve_numbers[others] == self.curve_numbers[column]]
        distances = np.abs(np.log(self.years[candidates] / self.years[column]))
        return int(candidates[distances.argmin()]) if len(candidates) else None

    def key_columns(self) -> list[int]:
        return [column for curve in self.curves for column in curve.key_columns()]

    def require_maturities(self, what: str) -> None:
        if self.names is not None and _years_named(self.names) is None:
            raise ValueError(
                f"{what} needs maturities, and the columns are {format_list(self.labels, 4)}. Label them in years or "
                "like '10Y', each once, or make a panel with bp.changes."
            )

    def require_yields(self, what: str) -> None:
        if self.is_bare:
            raise ValueError(f"{what} needs maturities with their yields, not a matrix of changes. Use bp.changes.")


def _years_named(names: Array) -> Array | None:
    """None unless each label is a different maturity."""
    years = [label_in_years(name) for name in names.tolist()]
    return None if None in years or len(set(years)) < len(years) else np.array(years)
