"""An invented real curve to go with the example, since no publisher's may be shipped."""

import numpy as np
import pandas as pd

from bayespca._utils.findings import Finding, Severity

_MATURITIES = np.array([2.0, 3, 4, 5, 7, 10])
# Of inflation's level, slope and curvature: a month's standard deviation, in percentage points, and what a month keeps.
_VOLATILITIES, _PERSISTENCE = np.array([0.12, 0.25, 0.35]), 0.96


def simulated_real_curves(nominal: pd.DataFrame) -> pd.DataFrame:
    """Real yields take three fifths of each nominal move, less inflation's own three factors and some noise."""
    rng = np.random.default_rng(2)
    factors = _VOLATILITIES * rng.standard_normal((len(nominal), 3))
    for month in range(1, len(factors)):
        factors[month] += _PERSISTENCE * factors[month - 1]
    decay = _MATURITIES / 2.5
    slope = (1 - np.exp(-decay)) / decay
    inflation = factors @ np.array([np.ones_like(decay), slope, slope - np.exp(-decay)])
    shared = np.array([np.interp(_MATURITIES, nominal.columns, row) for row in nominal.to_numpy()])
    yields = 0.6 * shared - 1 - inflation + 0.01 * rng.standard_normal(shared.shape)
    curves = pd.DataFrame(yields.round(3), nominal.index, pd.Index(_MATURITIES, name="maturity"))
    text = "These real yields are simulated, to show the method. They describe no market."
    curves.attrs = nominal.attrs | {"kind": "zero", "basis": "real", "compounding": "continuous", "sources": []}
    curves.attrs["notes"] = [Finding(text, "simulated", Severity.WARNING)]
    return curves
