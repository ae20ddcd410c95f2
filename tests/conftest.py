import os
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import settings
from truth import fit, random_walk, smooth_covariance

import bayespca as bp

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The quick tests need nothing that a fresh clone lacks."""
    for item in items:
        if item.path.suffix == ".ipynb" or "real" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)


def pytest_terminal_summary(terminalreporter):
    skipped = [report for report in terminalreporter.stats.get("skipped", []) if "publishers'" in str(report.longrepr)]
    if skipped:
        text = f"{len(skipped)} tests on publishers' files were skipped. Set BAYESPCA_TEST_DATA to their folder."
        terminalreporter.write_sep("!", text, yellow=True)


@pytest.fixture(scope="session")
def real():
    """The folder of publishers' files, which cannot be shipped."""
    folder = Path(os.environ.get("BAYESPCA_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"No publishers' files in {folder}. Set BAYESPCA_TEST_DATA.")
    return folder


@pytest.fixture(scope="session")
def gilt_curves(real):
    return bp.read_curves(*sorted(real.glob("boe_monthly_*.xlsx")))


@pytest.fixture(scope="session")
def gilts(gilt_curves):
    return bp.changes(gilt_curves)


@pytest.fixture(scope="session")
def gilt_fit(gilts):
    return fit(gilts)


@pytest.fixture(scope="session")
def curves():
    return bp.example_curves()


@pytest.fixture(scope="session")
def panel(curves):
    return bp.changes(curves)


@pytest.fixture(scope="session")
def dense():
    """Simulated curves that are smooth on a fine grid, as central banks' fitted ones are."""
    maturities = np.arange(1.5, 16.5, 0.5)
    return bp.changes(random_walk(smooth_covariance(maturities), 55, 0, maturities))


@pytest.fixture(scope="session")
def ragged(curves):
    """The example with a long end that starts late and a short end that comes and goes."""
    gappy = curves.copy()
    gappy.loc[:"1995", [7.0, 10.0]] = float("nan")
    gappy.loc["2003":"2005", 0.25] = float("nan")
    return bp.changes(gappy, maturities="all")


@pytest.fixture(scope="session")
def example_fit(panel):
    return fit(panel)


@pytest.fixture(scope="session")
def both(curves):
    return {"nominal": curves, "real": bp.example_curves("real")}


@pytest.fixture(scope="session")
def joint_fit(both):
    return fit(bp.changes(both))


@pytest.fixture(scope="session")
def bolt_on(panel):
    return bp.fit_bolt_on(panel, scores="student_t", random_seed=1, progressbar=False)
