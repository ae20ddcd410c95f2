"""The whole `fit` call against the best hand-tuned PyMC or NumPyro: gilts, Normal prior, overlap=1.

Compiling counts and importing does not. A rival's refit reuses its compiled model, which flatters it, since new data
would make it compile again. Each ratio is against whichever rival did best in that situation.
"""

import tempfile

import numpy as np
import nutpie
import pymc as pm

import bayespca as bp
from benchmarks import rivals
from benchmarks.common import caches_in, gilt_curves, in_new_process, least_ess, timed, verdict

REFITS = 5
CONTENDERS = {
    "bayespca": "",
    "PyMC, free W": "free",
    "PyMC, triangular W": "triangular",
    "PyMC, W on principal axes": "turned",
    "NumPyro, W on principal axes": "numpyro",
}


def calls(form, count, default_prior=False):
    """Seconds and least ESS of this process's first `count` fits."""
    panel, fit, compiled, found = bp.changes(gilt_curves()), bp.fit, None, []
    options = {} if default_prior else {"prior": bp.priors.Normal(), "overlap": 1}
    if form == "numpyro":
        from benchmarks import numpyro_rival

    def call(seed):
        nonlocal compiled
        if not form:
            return fit(panel, random_seed=seed, progressbar=False, **options)
        if form == "numpyro":
            compiled = compiled or numpyro_rival.sampler(panel.values)
            return compiled(seed)
        compiled = compiled or nutpie.compile_pymc_model(rivals.textbook(panel.values, form))
        return rivals.sample(compiled, seed, "diag" if form in ("dense", "turned") else "low_rank")

    for seed in range(count):
        seconds, posterior = timed(call, seed)
        found.append((seconds, least_ess(posterior if form else posterior.idata.posterior)))
    return found


def own_prior():
    """The rival's prior, given as a function."""
    panel, fit = bp.changes(gilt_curves()), bp.fit
    scale = float(np.sqrt((panel.values**2).mean()))

    def prior():
        pm.Normal("W", 0, scale, dims=("maturity", "component"))
        pm.HalfNormal("sigma", scale)

    seconds, result = timed(fit, panel, prior=prior, overlap=1, random_seed=0, progressbar=False)
    return seconds, least_ess(result.idata.posterior)


def other_samplers_draws():
    """Value at risk from `pm.sample` on `build_model`, over that from `fit`."""
    panel, flows = bp.changes(bp.example_curves()), bp.CashFlows({5: -1e6, 10: -2e6})
    with bp.build_model(panel):
        idata = pm.sample(random_seed=1, progressbar=False, quiet=True)
    fits = bp.Fit.from_idata(idata, panel, random_seed=1), bp.fit(panel, random_seed=1, progressbar=False)
    theirs, ours = (bp.risk_model(fit).value_at_risk(flows).value_at_risk for fit in fits)
    return theirs / ours


def backtest_seconds():
    curves, backtest = gilt_curves(), bp.backtest
    seconds, result = timed(backtest, curves, start=1990, every=12, progressbar=False)
    return seconds / result.forecasts["date"].nunique()


def refit_seconds_with_arvizs_diagnostics():
    from arviz_stats.base import array_stats

    from bayespca.posterior import diagnostics

    def convergence(*groups):
        draws, axes = np.concatenate(groups, axis=2), {"chain_axis": 0, "draw_axis": 1}
        tail = array_stats.ess(draws, method="tail", prob=0.89, **axes)
        return np.column_stack([array_stats.rhat(draws, **axes), array_stats.ess(draws, **axes), tail])

    diagnostics.convergence = convergence
    return float(np.median([seconds for seconds, _ in calls("", 1 + REFITS, True)[1:]]))


def main():
    results = {}
    for name, form in CONTENDERS.items():
        with tempfile.TemporaryDirectory() as cache:
            empty = caches_in(cache)
            (cold,), _ = in_new_process(calls, form, 1, **empty)
            (later, *refits), _ = in_new_process(calls, form, 1 + REFITS, **empty)
        # A rival that sometimes fails to converge is credited with its best ESS throughout.
        ess = (max if form else np.median)([ess for _, ess in (cold, later, *refits)])
        results[name] = np.array([cold[0], later[0], np.median([seconds for seconds, _ in refits])]), ess
        print(f"{name}: {np.round(results[name][0], 3)} s (empty cache, later process, refit); ESS {ess:.0f}")
    ours, *theirs = (ess / seconds for seconds, ess in results.values())
    best = np.max(theirs, axis=0)
    for name, ratio, target in zip(("empty cache", "later process", "refit"), ours / best, (5, 15, 15), strict=True):
        verdict(f"ESS per second over the best rival, {name}", ratio, target)

    seconds, ess = np.median(in_new_process(calls, "", 1 + REFITS, True)[0][1:], axis=0)
    verdict("the same, default prior, refit", ess / seconds / best[2], 15, detail=f"{seconds:.3f} s, ESS {ess:.0f}")
    with tempfile.TemporaryDirectory() as cache:
        (cold, own_ess), (later, _) = (in_new_process(own_prior, **caches_in(cache))[0] for _ in range(2))
    detail = f"{cold:.1f} s, ESS {own_ess:.0f}; {later:.1f} s in a later process"
    verdict("the same, a prior of one's own, empty cache", own_ess / cold / best[0], 2, detail=detail)
    verdict("value at risk through from_idata over fit's", in_new_process(other_samplers_draws)[0], 0.95, 1.05)
    slower, _ = in_new_process(refit_seconds_with_arvizs_diagnostics)
    verdict("share of a fit that our own R-hat and ESS save", 1 - seconds / slower, 1 / 3, detail=f"{slower:.3f} s")
    per_date, _ = in_new_process(backtest_seconds)
    rival_refit = min(seconds[2] for seconds, _ in list(results.values())[1:])
    verdict("a backtest date over the rival's refit", per_date / rival_refit, most=0.1, detail=f"{per_date:.3f} s")

    ((seconds, ess),), _ = in_new_process(calls, "dense", 1)
    detail = f"it took {seconds:.0f} s for ESS {ess:.0f}; on an empty cache we are {ours[0] * seconds / ess:,.0f}x"
    verdict("ESS per second over the textbook model, later process", ours[1] * seconds / ess, 1000, detail=detail)
