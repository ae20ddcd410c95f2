"""The whole job against the time to import PyMC, and each option on 360 maturities against the plain fit."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import bayespca as bp
from benchmarks.common import DATA, ROOT, in_new_process, timed, verdict
from benchmarks.coverage import monthly_covariance, random_walk

IMPORT = ["-c", "import pymc, arviz, matplotlib.pyplot"]
WIDE = DATA / "lw_monthly.xlsx"


def installed(folder):
    """The commands' folder, in an environment like a user's.

    The developer's would slow both sides: ArviZ imports JAX if it finds it, and xarray imports Dask.
    """
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run(["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", folder, ROOT], check=True)
    return folder / "bin"


def cost_of(command):
    """Seconds, and peak memory in GB."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss * 1024e-9


def whole_run(commands, name, files, repeats, most):
    """The two commands take turns, so that a busy spell slows both."""
    with tempfile.TemporaryDirectory() as folder:
        command = [commands / "bayespca", "run", *files, "--out", folder, "--overwrite"]
        cost_of(command)
        costs = [(cost_of([commands / "python", *IMPORT]), cost_of(command)) for _ in range(repeats)]
    (importing, _), (running, memory) = np.median(costs, axis=0)
    verdict(
        f"a run over the import, {name}", running / importing, most=most, detail=f"{running:.2f} s, {importing:.2f} s"
    )
    verdict(f"GB for that run, {name}", memory, most=1)


def many_curves(count):
    """Seconds to run and write on thirty years of curves that share some of the gilts' moves."""
    maturities = np.array([1.0, 2, 3, 5, 7, 10, 12, 15, 20, 25])
    truth = monthly_covariance(maturities)
    common = random_walk(truth, 30, count)
    curves = {f"curve {seed}": (common + random_walk(truth, 30, 100 + seed)) / 2 for seed in range(count)}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        return timed(lambda: bp.run({"sampler": {"random_seed": 1}}, curves).write(folder))[0]


def wide_options():
    curves = bp.read_curves(WIDE)
    fit = partial(bp.fit, bp.changes(curves), progressbar=False)
    options = {
        "plain": {},
        "the Normal prior": {"prior": bp.priors.Normal()},
        "the Smooth prior": {"prior": bp.priors.Smooth()},
        "the ARD prior": {"prior": bp.priors.ARD()},
        "diagonal noise": {"noise": "diagonal"},
        "conditional volatility": {"volatility": "conditional"},
        "a volatility view": {"views": [bp.views.Volatility(10, 100)]},
        "a stress view": {"views": [bp.views.Stress(10, 250)]},
        "a correlation view": {"views": [bp.views.Correlation(2, 10, 0.7)]},
        "a history view": {"views": [bp.views.History(bp.changes(curves, start=2000), 5)]},
    }
    seconds, failures = {name: [] for name in options}, 0
    for seed in range(5):
        for name, chosen in options.items():
            taken, result = timed(fit, random_seed=seed, **chosen)
            seconds[name].append(taken)
            failures += not result.diagnose().ok
    plain = np.median(seconds.pop("plain"))
    for name, taken in seconds.items():
        detail = f"{np.median(taken):.2f} s, {plain:.2f} s"
        verdict(f"a wide fit with {name} over the plain one", np.median(taken) / plain, most=5, detail=detail)
    verdict("wide fits that failed their diagnostics", failures, most=0)


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        commands = installed(Path(folder) / "environment")
        whole_run(commands, "gilts", sorted(DATA.glob("boe_monthly_*.xlsx")), 5, most=2.5)
        whole_run(commands, "360 maturities", [WIDE], 3, most=5)
    (two, _), (twenty, memory) = (in_new_process(many_curves, count) for count in (2, 20))
    verdict("a run on twenty curves over one on two", twenty / two, most=10, detail=f"{twenty:.1f} s, {two:.1f} s")
    verdict("GB for twenty curves", memory, most=1.5)
    wide_options()
