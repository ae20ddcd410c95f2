"""The time of paths beside scenarios, the memory of a projection, and the basis of two close curves along a path."""

import numpy as np
import pandas as pd

import bayespca as bp
from benchmarks.common import gilt_curves, in_new_process, markets, median_time, verdict


def projected():
    flows = bp.CashFlows(pd.Series(-1e3, np.arange(1, 601) / 12), extrapolation="flat")
    return bp.risk_model(gilt_curves(), random_seed=1).project(flows, years=10).probability


def main():
    risk = bp.risk_model(gilt_curves(), random_seed=1)
    paths, scenarios = median_time(lambda: risk.paths(10), 5), median_time(risk.scenarios, 5)
    detail = f"{paths:.2f} s against {scenarios:.2f} s, at {len(risk.panel.maturities)} maturities"
    verdict("10,000 paths of ten years over 100,000 scenarios", paths / scenarios, most=2, detail=detail)
    verdict("GB to project 600 cash flows on them, whole process", in_new_process(projected)[1], most=1)

    curves = {name: markets()[name] for name in ("UK", "UK OIS")}
    ends = bp.risk_model(curves, maturities=[1, 2, 3, 5, 10], random_seed=1).paths(10)[:, -1]
    basis, seen = ends.sel(column="UK 5Y") - ends.sel(column="UK OIS 5Y"), curves["UK"][5] - curves["UK OIS"][5]
    detail = f"history's has a standard deviation of {100 * seen.std():.0f} bp"
    verdict(
        "standard deviation of the 5-year basis of gilts to OIS in year 10, bp", 100 * basis.std().item(), detail=detail
    )
