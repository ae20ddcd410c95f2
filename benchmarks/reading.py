"""`read_curves` against pandas loading the same file, told where its table starts."""

import json
from functools import partial

import pandas as pd

import bayespca as bp
from benchmarks.common import DATA, median_time, verdict

SKIPPED_ROWS = {"h15_daily.csv": 5, "gsw_head.csv": 9, "jgbcme_all.csv": 1}


def main():
    for name in json.loads((DATA / "expected.json").read_text()):
        if name.endswith("xlsx"):
            theirs = partial(pd.read_excel, DATA / name, "4. spot curve" if "boe" in name else 0, engine="calamine")
        else:
            theirs = partial(
                pd.read_csv, DATA / name, skiprows=SKIPPED_ROWS.get(name), sep=" " if "txt" in name else ","
            )
        ours = partial(bp.read_curves, DATA / name, maturity_unit="months" if name == "fbfitted.txt" else None)
        seconds, pandas = median_time(ours, 11), median_time(theirs, 11)
        detail = f"{1e3 * seconds:.0f} ms against {1e3 * pandas:.0f} ms"
        verdict(f"{name}, share of twice pandas' time plus 20 ms", seconds / (2 * pandas + 0.02), most=1, detail=detail)
