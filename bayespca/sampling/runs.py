"""The settings of one run of a sampler, and the order in which runs are tried."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from bayespca._utils.arrays import Array

# Variables with all chains along their first axis, and the names of their other axes.
type Draws = dict[str, Array]
type Dims = dict[str, tuple[str, ...]]


class NotFinite(ValueError):
    """A run broke down, and another seed or smaller steps may not."""


class Attempt(NamedTuple):
    """A sampler, with NUTS's tuning. One draw in `thin` is kept."""

    sampler: Literal["nuts", "gibbs", "direct"]
    tune: int = 0
    target_accept: float = 0.0
    thin: int = 1

    def __str__(self) -> str:
        if self.sampler == "direct":
            return "independent draws by rejection"
        if self.sampler == "gibbs":
            return f"Gibbs sampling by plane rotations, {self.thin} sweeps a draw"
        thinned = f", keeping one draw in {self.thin}" if self.thin > 1 else ""
        return f"NUTS with target_accept {self.target_accept}{thinned}"


# The coordinates start well scaled, so little tuning will do.
NUTS = (Attempt("nuts", 200, 0.8), Attempt("nuts", 600, 0.95, 2), Attempt("nuts", 1_000, 0.99, 4))
# Where the posterior's shape is known in advance, only the step size is left to find.
NUTS_IN_EIGENBASIS = Attempt("nuts", 100, 0.8)
NUTS_WITH_ROTATION = Attempt("nuts", 400, 0.85)
NUTS_ON_FREE_W = (Attempt("nuts", 800, 0.9), Attempt("nuts", 1_000, 0.99, 2))
GIBBS = (Attempt("gibbs", thin=3), Attempt("gibbs", thin=12), Attempt("gibbs", thin=48))
DIRECT = (Attempt("direct"),)


@dataclass(frozen=True)
class Run:
    attempt: Attempt
    draws: int
    chains: int
    seed: int
    is_retry: bool = False

    @property
    def thin(self) -> int:
        return self.attempt.thin


def statistics_without_nuts(log_densities: Array) -> dict[str, Array]:
    """From log densities (chain, draw). Nothing can diverge, but ArviZ's plots look for the flag."""
    return {"diverging": np.zeros(log_densities.shape, bool), "lp": log_densities}
