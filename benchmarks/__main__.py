"""python -m benchmarks [NAME ...] runs some benchmarks, or all. It exits with 1 if any target is missed."""

import importlib
import sys

from benchmarks import common

NAMES = (
    "sampling",
    "plain",
    "family",
    "reading",
    "revaluation",
    "books",
    "paths",
    "job",
    "scale",
    "coverage",
    "convergence",
    "covariance",
    "conditional",
    "curves",
    "league",
)

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join(NAMES)}.")
    for name in sys.argv[1:] or NAMES:
        print(f"\n== {name}", flush=True)
        importlib.import_module(f"benchmarks.{name}").main()
    sys.exit(f"Missed: {'; '.join(common.missed)}" if common.missed else 0)
