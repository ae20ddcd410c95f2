"""`pm.sample()` with only a seed on `build_model`: whether it converges, and how fast."""

import warnings

import numpy as np
import pymc as pm

import bayespca as bp
from benchmarks.common import least_ess, markets, timed, verdict


def sample(model):
    return pm.sample(model=model, random_seed=1, progressbar=False, quiet=True)


def main():
    warnings.simplefilter("ignore")
    curves = {"the example": bp.example_curves()} | {name: markets()[name] for name in ("UK", "UK real", "Japan")}
    curves |= {"Euro area": markets()["Euro area"], "120 maturities": markets()["US zero"].iloc[:, 2::3]}
    for name, own in curves.items():
        panel = bp.changes(own)
        seconds, idata = timed(sample, bp.build_model(panel))
        diagnosis = bp.Fit.from_idata(idata, panel).diagnose()
        r_hat, ess = diagnosis.table["r_hat"].max(), diagnosis.table.iloc[:, 1:].min(axis=None)
        verdict(
            f"{name}: problems",
            len(diagnosis.problems),
            most=0,
            detail=f"R-hat {r_hat:.3f}, ESS {ess:.0f}, {seconds:.0f} s",
        )

    panel = bp.changes(curves["UK"])
    seconds, idata = timed(sample, bp.build_model(panel))
    fits = bp.Fit.from_idata(idata, panel), bp.fit(panel, random_seed=1, progressbar=False)
    theirs, ours = (np.median(fit.draws("eigenvalues"), axis=0) for fit in fits)
    verdict("largest % between the gilts' median eigenvalues and fit's", 100 * np.abs(theirs / ours - 1).max(), most=2)
    print(f"With a warm cache the gilts take {seconds:.1f} s, for an ESS of {least_ess(idata.posterior):.0f}.")
