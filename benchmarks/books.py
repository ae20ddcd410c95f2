"""Questions about a 60-year annuity beside its value at risk, and a long listing of bonds beside its cash flows."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bayespca as bp
from benchmarks.common import gilt_curves, median_time, verdict

ANNUITY = bp.CashFlows(pd.Series(-np.exp(-np.arange(720) / 240), np.arange(1, 721) / 12), extrapolation="flat")


def listing(count):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-12-31") + pd.to_timedelta(rng.integers(30, 14_000, count), "D")
    return pd.DataFrame({"coupon": rng.integers(1, 60, count) / 8, "maturity": days, "nominal": 1_000})


def main():
    risk = bp.risk_model(gilt_curves(), random_seed=1)
    loss, usual = risk.value_at_risk(ANNUITY).value_at_risk, median_time(lambda: risk.value_at_risk(ANNUITY), 5)
    for name, question in {
        "given": lambda: risk.given({10: 100}),
        "reverse": lambda: risk.reverse(ANNUITY, loss),
    }.items():
        taken = median_time(question, 5)
        verdict(f"{name} over a value at risk", taken / usual, most=3, detail=f"{taken:.2f} s against {usual:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        listing(5_000).to_csv(path := Path(folder) / "bonds.csv", index=False)
        flows = bp.read_bonds(path, valuation_date="2024-12-31")
        whole = median_time(lambda: risk.value_at_risk(bp.read_bonds(path, valuation_date="2024-12-31")), 3)
    alone = median_time(lambda: risk.value_at_risk(flows), 3)
    verdict(
        "5,000 bonds over their cash flows alone", whole / alone, most=2, detail=f"{whole:.2f} s against {alone:.2f} s"
    )
