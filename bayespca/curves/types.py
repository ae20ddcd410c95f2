"""What a curve's yields mean."""

from dataclasses import dataclass, fields

import pandas as pd

from bayespca._utils.checks import check_choice
from bayespca.reading.conventions import BASES, COMPOUNDINGS, KINDS, check_currency, in_words


@dataclass(frozen=True)
class CurveType:
    """What a curve is, as `read_curves` records in `attrs`. For par yields, `compounding` is the coupons' frequency."""

    kind: str = "unknown"
    basis: str = "unknown"
    compounding: str = "unknown"
    averaged: bool = False
    currency: str = "unknown"

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        check_choice("compounding", self.compounding, COMPOUNDINGS)
        check_choice("basis", self.basis, BASES)
        object.__setattr__(self, "currency", check_currency(self.currency))

    @classmethod
    def of(cls, curves: pd.DataFrame | pd.Series) -> "CurveType":
        return cls(**{field.name: curves.attrs[field.name] for field in fields(cls) if curves.attrs.get(field.name)})

    def __str__(self) -> str:
        return in_words(self.kind, self.basis, self.compounding, self.averaged)
