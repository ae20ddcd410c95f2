"""Rates between and beyond the maturities of a curve."""

from dataclasses import dataclass

import numpy as np

from bayespca._utils.arrays import Array
from bayespca._utils.checks import check_choice, format_list
from bayespca.reading.labels import snap_to_month

EXTRAPOLATIONS = (None, "short_end", "flat", "flat_forward")


@dataclass(frozen=True)
class Interpolation:
    """How rates between and beyond the modelled maturities are found."""

    method: str = "linear"
    extrapolation: str | None = None

    def __post_init__(self) -> None:
        check_choice("interpolation", self.method, ("linear", "flat_forward"))
        check_choice("extrapolation", self.extrapolation, EXTRAPOLATIONS)

    @property
    def reaches_beyond(self) -> bool:
        """The last maturity. "short_end" only holds the first rate flat."""
        return self.extrapolation in ("flat", "flat_forward")

    def check(
        self, maturities: Array, times: Array, what: str = "the modelled maturities", who: str = "The portfolio"
    ) -> None:
        times = _snapped(times)
        outside = (times > maturities[-1]) | ((times > 0) & (times < maturities[0]) & (self.extrapolation is None))
        if not self.reaches_beyond and outside.any():
            raise ValueError(
                f"{who} reaches beyond {what}, {maturities[0]:.4g} to {maturities[-1]:.4g} years: "
                f"{format_list(times[outside].tolist(), 5)}. Use a longer curve, or set extrapolation, such as 'flat' "
                "or 'flat_forward'."
            )

    def weights(self, maturities: Array, times: Array) -> Array:
        """The matrix (maturity, time) that takes yields to the rates at some times."""
        self.check(maturities, times)
        return self.exact_weights(maturities, _snapped(times))

    def exact_weights(self, maturities: Array, times: Array) -> Array:
        """Like `weights`, but it refuses no time, and does not round one such as 0.083 to a whole month."""
        if len(maturities) == 1:
            return np.ones((1, len(times)))
        inside = np.clip(times, maturities[0], np.inf if self.extrapolation == "flat_forward" else maturities[-1])
        right = np.clip(np.searchsorted(maturities, inside), 1, len(maturities) - 1)
        share = (inside - maturities[right - 1]) / (maturities[right] - maturities[right - 1])
        # With flat forwards it is time times rate that is a straight line.
        share *= np.where((times > maturities[-1]) | (self.method == "flat_forward"), maturities[right] / inside, 1)
        weights, columns = np.zeros((len(maturities), len(times))), np.arange(len(times))
        weights[right - 1, columns], weights[right, columns] = 1 - share, share
        return weights

    @property
    def beyond(self) -> str:
        return f"{self.extrapolation or 'no'} extrapolation".replace("_", "-")

    def __str__(self) -> str:
        return f"{self.method.replace('_', '-')} interpolation, {self.beyond}"


def _snapped(times: Array) -> Array:
    return np.array([snap_to_month(time) for time in times])
