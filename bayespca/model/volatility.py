"""Constant or conditional volatility, as settings. `model.scaling` applies them to a panel."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bayespca._utils.checks import check_choice, check_number
from bayespca.panel.columns import Columns
from bayespca.panel.horizon import horizon_years
from bayespca.panel.transforms import LevelScale

# The weight that the state keeps at each step, by the least number of days in a step: monthly, weekly and daily.
_DECAYS = {28: 0.8, 5: 0.9, 0: 0.94}


@dataclass(frozen=True)
class Constant:
    """One covariance for all times."""

    name: ClassVar[str] = "constant"

    def alternatives(self, horizon: str | None, step_days: float) -> dict[tuple[str, str], "VolatilityModel"]:
        return {("volatility", Conditional.name): Conditional()}


@dataclass(frozen=True, kw_only=True)
class Conditional:
    """Volatility that depends on the level of yields and on how much they have lately moved.

    `volatility="conditional"` uses the defaults, which were chosen for twelve-month changes on six markets.

    Parameters
    ----------
    level_scale : float, default 10
        In percent. Above 1.5%, moves are in proportion to the yield plus this. It has no effect on a panel with a log
        transform.
    decay : float, optional
        The weight that the state keeps at each step, against the latest squared move. By default 0.8 a month. For a
        horizon in days or weeks, 0.94 a day or 0.9 a week.
    power : float, optional
        The power of the state's variance that scales the next change: 0.5 if all of today's volatility lasts, and 0
        if none does. By default 0.5 / (1 + the horizon in years), which is 0.25 for twelve months.
    df : float, optional
        The degrees of freedom of the Student-t forecast, above 2. Fewer give fatter tails. By default 8, but 40 for a
        horizon from a week to under a month: single days' jumps then average out, and volatility has little time to
        move.
    shared_state : bool, default True
        Whether each of several curves takes its state from a longer one, as far as the two move together.
    lower_bound : bool, default True
        Whether moves shrink from 1.5% down to -0.5%, to 0.35 of their size. Real and inflation curves have no such
        bound, and their moves then do not depend on their level. If False, every curve's are in proportion to
        `level_scale` plus any yield above zero.

    Examples
    --------
    >>> import bayespca as bp
    >>> fit = bp.fit(bp.changes(bp.example_curves()), volatility=bp.Conditional(df=6), random_seed=1)
    """

    level_scale: float = 10.0
    decay: float | None = None
    power: float | None = None
    df: float | None = None
    shared_state: bool = True
    lower_bound: bool = True

    name: ClassVar[str] = "conditional"

    def __post_init__(self) -> None:
        check_number("level_scale, in percent,", self.level_scale, above=0)
        if self.df is not None:
            check_number("df", self.df, above=2)
        if self.decay is not None:
            check_number("decay", self.decay, above=0, below=1)
        if self.power is not None and not 0 <= check_number("power", self.power) <= 0.5:
            raise ValueError(f"power must be from 0 to 0.5, not {self.power!r}.")

    def level_transform(self, columns: Columns) -> LevelScale:
        """Changes that are logs already stay as they are."""
        unbounded = ("real", "inflation") if self.lower_bound else ()
        applies = np.array(
            [curve.transform.is_linear and curve.type.basis not in unbounded for curve in columns.curves]
        )
        level = LevelScale(columns.transform, np.where(applies, self.level_scale, np.inf)[columns.curve_numbers])
        return replace(level, low=-0.5, high=1.5, least=0.35) if self.lower_bound else level

    def decay_for(self, step_days: float) -> float:
        return self.decay or next(decay for days, decay in _DECAYS.items() if step_days >= days)

    def power_for(self, horizon: str) -> float:
        return 0.5 / (1 + horizon_years(horizon)) if self.power is None else self.power

    def df_for(self, horizon: str) -> float:
        return self.df or (40.0 if 1 / 53 < horizon_years(horizon) < 1 / 12 else 8.0)

    def alternatives(self, horizon: str | None, step_days: float) -> dict[tuple[str, str], "VolatilityModel"]:
        """Constant volatility, and each constant at a lower and a higher value."""
        assert horizon is not None
        decay, power, df = self.decay_for(step_days), self.power_for(horizon), self.df_for(horizon)
        values: dict[str, Any] = {
            "level_scale": (self.level_scale / 2, self.level_scale * 2),
            "decay": (decay**2, decay**0.5),
            "power": (power / 2, min(1.5 * power, 0.5) or 0.25),
            "df": (1 + df / 2, 2 * df),
        }
        found: dict[tuple[str, str], VolatilityModel] = {("volatility", Constant.name): Constant()}
        for constant, pair in values.items():
            found |= {(constant, f"{value:.3g}"): replace(self, **{constant: value}) for value in pair}
        return found


type VolatilityModel = Constant | Conditional


def as_volatility(volatility: object) -> VolatilityModel:
    if isinstance(volatility, Constant | Conditional):
        return volatility
    check_choice("volatility", volatility, (Constant.name, Conditional.name))
    return Constant() if volatility == Constant.name else Conditional()
