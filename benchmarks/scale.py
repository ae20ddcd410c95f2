"""Every public function and command on small, wide and long inputs, and how time and memory grow."""

import io
import subprocess
import tempfile
import tracemalloc
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayespca as bp
from benchmarks.common import COMMAND, DATA, gilt_curves, timed, verdict
from benchmarks.coverage import monthly_covariance, random_walk

QUIET = {"random_seed": 1, "progressbar": False}
FILES = {"small": "ecb_wide_pivoted.csv", "wide": "lw_monthly.xlsx", "long": "jgbcme_all.csv"}


def drawn(plot, *arguments):
    plot(*arguments).savefig(io.BytesIO())
    plt.close("all")


def tour(name, folder):
    """Seconds for each public function. The long input is daily: over 9,000 rows."""
    times, path, options = {}, DATA / FILES[name], {"frequency": "daily"} if name == "long" else {}

    def step(function, *arguments, label=None, **more):
        times[label or function.__name__], result = timed(function, *arguments, **more)
        return result

    curves = step(bp.read_curves, path)
    step(bp.inspect, path)
    panel = step(bp.changes, curves, **options)
    (
        step(bp.classical_pca, panel),
        step(bp.ppca, panel),
        step(bp.sparse_pca, panel, n_nonzero=4),
        step(bp.build_model, panel),
    )
    fit, bolt_on = step(bp.fit, panel, **QUIET), step(bp.fit_bolt_on, panel, scores="student_t", **QUIET)
    step(bp.fit, panel, label="fit, diagonal noise", noise="diagonal", **QUIET)
    step(bp.fit, panel, label="fit, Smooth", prior=bp.priors.Smooth(), **QUIET)
    step(bp.fit, panel, label="fit, a view", views=[bp.views.Volatility(10, 90, give_or_take=20)], **QUIET)
    conditional = step(bp.fit, panel, label="fit, conditional", volatility="conditional", **QUIET)
    step(conditional.volatility), step(drawn, bp.plots.volatility, conditional, label="plots.volatility")
    step(bp.Fit.from_idata, fit.idata, panel), step(fit.loadings, "observed")
    step(bp.identify, fit.draws("W")), step(repr, fit), step(fit.covariance, draws=50)
    for method in (fit.compare, fit.summary, fit.scores, fit.reconstruct, fit.tails, fit.add_log_likelihood):
        step(method)
    step(fit.compare, "observed", label="compare, observed residual"), step(bp.compare_tracks, fit, bolt_on)
    step(fit.save, folder / "fit.nc"), step(bp.load, folder / "fit.nc")
    step(bp.held_out, {"latent": fit, "bolt-on": bolt_on}, maturities=[2, 5, 10])
    risk, flows = step(bp.risk_model, fit), pd.Series(-1.0, np.linspace(1, 10, 109))
    step(risk.scenarios), step(risk.stresses), step(risk.value_at_risk, flows), step(risk.hedge, flows)
    shocks = step(bp.standard_shocks, panel.latest)
    step(risk.revalue, flows, shocks), step(risk.replay, flows), step(risk.tails, flows, label="risk.tails")
    step(risk.scenario_table, n=10_000), step(bp.to_zero, curves)
    forecast = step(bp.risk_model, curves, label="risk_model, from curves", random_seed=1, **options)
    book = step(bp.read_bonds, folder / "bonds.csv") + bp.Swap(-1e4, 3, 10) + bp.Bond(100, 2, 5)
    loss = step(forecast.value_at_risk, book, label="value_at_risk, 1,000 bonds")
    step(forecast.key_rates, book), step(forecast.given, {10: 100}), step(forecast.reverse, book, float(loss))
    step(forecast.hedge, book, label="hedge, with swaps", instruments={f"{n}Y": bp.Swap(1, 3, n) for n in (2, 5, 10)})
    step(drawn, bp.plots.paths, step(forecast.paths), label="plots.paths"), step(forecast.project, book)
    step(drawn, bp.plots.stresses, forecast, label="plots.stresses")
    step(bp.read_base, folder / "base.csv"), step(bp.CashFlows.from_file, folder / "flows.csv")
    step(fit.add_prior)
    step(bp.fit, bp.changes(curves, maturities="all", **options), label="fit, every maturity with gaps", **QUIET)
    half = curves.shape[1] // 2
    both = step(
        bp.changes,
        {"short": curves.iloc[:, :half], "long": curves.iloc[:, half:]},
        label="changes, two curves",
        **options,
    )
    joint = step(bp.fit, both, label="fit, two curves", **QUIET)
    step(joint.curve, "long"), step(joint.component_correlations)
    step(bp.sensitivity, curves, random_seed=1, **options)
    step(bp.backtest, curves, label="backtest, 12 dates", start=2016, end=2016, progressbar=False, **options)
    for plot in (
        "loadings",
        "covariance",
        "eigenvalues",
        "scores",
        "identification",
        "butterflies",
        "prior_predictive",
    ):
        step(drawn, getattr(bp.plots, plot), fit, label=f"plots.{plot}")
    return times


def write_small_files(folder):
    rng, years = np.random.default_rng(0), np.arange(1, 151)
    bonds = {"nominal": 100, "coupon": rng.uniform(1, 6, 1_000), "maturity": rng.uniform(1, 10, 1_000)}
    pd.DataFrame(bonds).round(2).to_csv(folder / "bonds.csv", index=False)
    pd.DataFrame({"maturity": years, "yield": 3 + 1 / years}).to_csv(folder / "base.csv", index=False)
    pd.DataFrame({"years": np.arange(1, 20_001) / 365, "amount": 1}).to_csv(folder / "flows.csv", index=False)


def commands(name, folder):
    path, book = DATA / FILES[name], folder / "book.toml"
    book.write_text('[risk]\nsensitivity = false\n[[portfolios]]\nname = "book"\ncash_flows = [[5, -1], [10, -2]]\n')
    earlier, later = folder / f"earlier-{name}", folder / f"later-{name}"
    calls = {
        "--help": ["--help"],
        "inspect": ["inspect", path],
        "run": ["run", path, "--out", folder / f"run-{name}"],
        "run, a portfolio": ["run", path, "--model", book, "--out", later],
        "run, an earlier year": ["run", path, "--model", book, "--end", "2016", "--out", earlier],
        "explain": ["explain", earlier, later, "--out", folder / f"change-{name}"],
        "backtest, 12 dates": ["backtest", path, "--start", "2016", "--end", "2016", "--out", folder / f"past-{name}"],
    }
    return {
        f"$ bayespca {label}": timed(subprocess.run, [COMMAND, *rest], capture_output=True, check=True)[0]
        for label, rest in calls.items()
    }


def main_job(curves, folder):
    bp.run({"risk": {"sensitivity": False}}, curves, progressbar=False).write(folder, overwrite=True)


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_small_files(folder)
        tour("small", folder)
        print(pd.DataFrame({size: tour(size, folder) | commands(size, folder) for size in FILES}).round(2).to_string())
        truth, costs = monthly_covariance(bp.changes(gilt_curves()).maturities), []
        for years in (49, 490):
            curves = random_walk(truth, years, 0)
            main_job(curves, folder)
            seconds, _ = timed(main_job, curves, folder)
            tracemalloc.start()
            main_job(curves, folder)
            costs.append((seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        for what, growth in zip(("time", "memory"), np.divide(costs[1], costs[0]), strict=True):
            verdict(f"growth in {what} for ten times the rows, fit to report", growth, most=10)
