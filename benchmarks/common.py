"""Data, clocks and verdicts that the benchmarks share."""

import json
import os
import subprocess
import sys
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np

import bayespca as bp

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("BAYESPCA_TEST_DATA", ROOT.parent / "shared" / "data"))
COMMAND = Path(sys.executable).with_name("bayespca")

missed = []


@cache
def gilt_curves():
    if not DATA.is_dir():
        sys.exit(f"The benchmarks need publishers' files in {DATA}. Set BAYESPCA_TEST_DATA.")
    return bp.read_curves(*sorted(DATA.glob("boe_monthly_*.xlsx")))


@cache
def markets():
    """Month-end curves of every long history among the publishers' files."""
    patterns = {
        "UK": "boe_monthly_*.xlsx",
        "UK real": "boe_real_monthly_*.xlsx",
        "UK inflation": "boe_inflation_*.xlsx",
        "UK OIS": "boe_ois_*.xlsx",
        "US": "h15_daily.csv",
        "US zero": "lw_monthly.xlsx",
        "US Fama-Bliss": "fbfitted.txt",
        "Japan": "jgbcme_all.csv",
        "Germany": "buba_monthly.csv",
        "Euro area": "ecb_wide_pivoted.csv",
    }
    gilt_curves()
    found = {}
    for name, pattern in patterns.items():
        with warnings.catch_warnings(action="ignore"):
            curves = bp.read_curves(*sorted(DATA.glob(pattern)), maturity_unit="months" if "Fama" in name else None)
        found[name] = curves.resample("ME").last()
    return found


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def median_time(function, repeats):
    return float(np.median([timed(function)[0] for _ in range(repeats)]))


def verdict(name, value, least=-np.inf, most=np.inf, detail=""):
    met = least <= value <= most
    target = " and ".join(f"{sign} {end:g}" for sign, end in ((">=", least), ("<=", most)) if np.isfinite(end))
    print(
        f"{'ok  ' if met else 'MISS'} {name}: {value:,.4g} ({f'target {target}' if target else 'no target'}) {detail}",
        flush=True,
    )
    if not met:
        missed.append(name)


def in_new_process(function, *arguments, **environment):
    """The function's result in a fresh interpreter, and that process's peak memory in GB."""
    script = (
        f"import json; from {function.__module__} import {function.__name__} as f; found = f(*{arguments!r})\n"
        "peak = next(int(line.split()[1]) for line in open('/proc/self/status') if line.startswith('VmHWM'))\n"
        "print(json.dumps([found, peak * 1024e-9]))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=os.environ | environment, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def caches_in(folder):
    return {
        "NUMBA_CACHE_DIR": folder,
        "PYTENSOR_FLAGS": f"base_compiledir={folder}",
        "JAX_COMPILATION_CACHE_DIR": folder,
    }


def least_ess(posterior):
    """ArviZ's least bulk ESS over what every parametrisation shares: the entries of C, its eigenvalues and sigma."""
    import arviz as az

    if "W" in posterior:
        W = posterior["W"].values
        sigma = posterior["sigma"].values.reshape(*W.shape[:2], -1)
        # Of a wide panel, every few columns.
        step = -(-W.shape[2] // 40)
        part = W[:, :, ::step]
        C = part @ part.mT + sigma[..., ::step, None] ** 2 * np.eye(part.shape[2])
        eigenvalues = np.linalg.eigvalsh(W.mT @ W) + (sigma**2).mean(axis=2, keepdims=True)
        parts = [C[..., *np.triu_indices(part.shape[2])], eigenvalues, sigma]
    else:
        parts = [posterior[name].values for name in ("score_sd", "df") if name in posterior]
    return float(az.ess(az.from_dict({"posterior": {"x": np.concatenate(parts, axis=2)}}))["x"].min())
