import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import bayespca as bp
from bayespca.views import Correlation, History, Stress, Volatility

# The pinned fits have too few draws to pass.
pytestmark = pytest.mark.filterwarnings("ignore::bayespca.DiagnosticsWarning")

FORMAT_1 = Path(__file__).parent / "format_1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())
FORMAT_2 = Path(__file__).parent / "format_2"
EXPECTED_2 = json.loads((FORMAT_2 / "expected.json").read_text())


@pytest.mark.parametrize("name", ["views", "gaps", "bolt_on", "bare"])
def test_a_released_fit_opens_whole_and_saves_again(name, tmp_path):
    fit, stored = bp.load(FORMAT_1 / f"{name}.nc"), xr.load_datatree(FORMAT_1 / f"{name}.nc")
    for group in ("posterior", "sample_stats", "observed_data"):
        xr.testing.assert_equal(fit.idata[group].to_dataset(), stored[group].to_dataset())
    assert "Eigenvalues beside the classical ones" in repr(fit)
    fit.save(tmp_path / "again.nc")
    for opened in (fit, bp.load(tmp_path / "again.nc")):
        assert (opened.settings.n_components, opened.settings.draws, opened.settings.random_seed) == (2, 20, 1)
        # The latent model's observed residual is not stored, and has since been replaced.
        for residual in ("model", "observed") if name == "bolt_on" else ("model",):
            mean = opened.covariance(residual).mean(("chain", "draw"))
            np.testing.assert_allclose(mean, EXPECTED[name][residual], rtol=1e-7)


def test_a_released_fit_keeps_its_prior_views_and_data(curves):
    fit = bp.load(FORMAT_1 / "views.nc")
    *figures, history = fit.settings.views
    assert fit.settings.prior == bp.priors.Smooth(length_scale=2)
    assert figures == [Volatility(10, 80, give_or_take=15), Stress(2, -200), Correlation(2, 10, 0.7)]
    assert isinstance(history, History) and (history.name, history.years) == ("earlier", 5)
    np.testing.assert_allclose(history.panel.data, bp.changes(curves, start=1995, end=2004).data)
    np.testing.assert_allclose(fit.views()[["prior", "data"]], EXPECTED["views"]["table"])
    np.testing.assert_allclose(fit.panel.latest, curves.iloc[-1][fit.panel.maturities])
    assert str(bp.load(FORMAT_1 / "gaps.nc").panel.transform) == "log(y + 2%)"


def test_a_released_specification_gives_its_figures_within_monte_carlo_error():
    results = bp.run(FORMAT_1 / "specification.toml", progressbar=False)
    found = {name: loss.value_at_risk for name, loss in results.losses.items()}
    assert found == pytest.approx(EXPECTED["specification"], rel=0.03)


@pytest.mark.parametrize("name", ["conditional", "curves", "monthly"])
def test_a_fit_of_format_2_opens_whole_and_saves_again(name, tmp_path):
    fit, stored = bp.load(FORMAT_2 / f"{name}.nc"), xr.load_datatree(FORMAT_2 / f"{name}.nc")
    fit.save(tmp_path / "again.nc")
    for opened in (fit, bp.load(tmp_path / "again.nc")):
        for group in ("posterior", "sample_stats", "observed_data"):
            xr.testing.assert_equal(opened.idata[group].to_dataset(), stored[group].to_dataset())
        np.testing.assert_allclose(opened.covariance().mean(("chain", "draw")), EXPECTED_2[name]["model"])
        assert opened.panel.effective_rows == pytest.approx(EXPECTED_2[name]["effective_rows"])
        rises = bp.risk_model(opened).stresses()["by_maturity"].sel(direction="up", statistic="predictive")
        np.testing.assert_allclose(rises, EXPECTED_2[name]["rises"], rtol=0.05)
        if name == "conditional":
            table = opened.views("model")[["prior", "data", "posterior"]]
            np.testing.assert_allclose(table, EXPECTED_2[name]["views"], rtol=0.01)
            assert opened.settings.views[0].rationale == "A test." and len(opened.missing()) == 74


def test_a_specification_saved_with_format_2_gives_its_figures():
    results = bp.run(FORMAT_2 / "default.toml", progressbar=False)
    found = {name: loss.value_at_risk for name, loss in results.losses.items()}
    assert found == pytest.approx(EXPECTED_2["default"], rel=0.03)


def test_a_saved_view_now_holds_in_the_long_run_state_that_reports_it():
    results = bp.run(FORMAT_2 / "capital.toml", progressbar=False)
    assert results.stresses["by_maturity"].sel(maturity=10)[0, 1] > 220
    # It was met at the latest state, and then raised to the long-run one.
    assert 0.85 < results.losses["annuity"].value_at_risk / EXPECTED_2["capital"]["annuity"] < 0.97


@pytest.mark.filterwarnings("ignore:The views on")
def test_a_fit_whose_views_would_now_be_refused_opens_whole():
    fit = bp.load(FORMAT_1 / "conflict.nc")
    assert "No fit can meet both" in " ".join(fit.findings) and fit.views()["prior"].tolist() == [60, 120]
    assert 60 * 2.5 < bp.risk_model(fit).stresses()["by_maturity"][0, -1, 1] < 120 * 2.6
