"""What a user gets with no options."""

import numpy as np
import pandas as pd
import pytest
from truth import fit

import bayespca as bp

QUICK = {"risk": {"sensitivity": False, "scenarios": 20_000}, "sampler": {"random_seed": 1}}


@pytest.fixture(scope="module")
def late(curves):
    """The example with a long end that starts late."""
    late = curves.copy()
    late.loc[:"2003", [7.0, 10.0]] = np.nan
    return late


def test_curves_give_the_conditional_forecast_of_every_maturity(curves, late):
    def rises(risk):
        return risk.stresses()["by_maturity"].sel(direction="up", statistic="predictive").to_pandas()

    by_hand = bp.risk_model(fit(bp.changes(curves), volatility="conditional"))
    np.testing.assert_allclose(rises(bp.risk_model(curves, random_seed=1)), rises(by_hand), rtol=0.01)
    risk = bp.risk_model(late, random_seed=1)
    assert bp.changes(late).maturities[-1] == 5 and risk.fit.diagnose().ok
    np.testing.assert_allclose(rises(risk), rises(by_hand), rtol=0.15)


def test_the_forecasts_fit_is_saved_whole(late, tmp_path):
    risk = bp.risk_model({"nominal": late, "real": bp.example_curves("real")["2000":]}, random_seed=1)
    risk.fit.save(tmp_path / "forecast.nc")
    assert risk.panel.first_curve == "1982-01-31"
    assert bp.risk_model(bp.load(tmp_path / "forecast.nc")).stresses().equals(risk.stresses())


def test_a_run_describes_history_and_then_forecasts(late):
    results = bp.run(QUICK | {"portfolios": [{"name": "slope", "key_rates": [[7, 1], [10, -1]]}]}, late)
    np.testing.assert_allclose(results.fit.draws("eigenvalues"), fit(bp.changes(late)).draws("eigenvalues"))
    assert results.stresses.equals(bp.risk_model(late, random_seed=1).stresses())
    screen = repr(results)
    order = [screen.index(words) for words in ("passed its diagnostics", "History:", "Forecast:", "10Y  ", "Capital:")]
    assert order == sorted(order) and results.losses["slope"].value_at_risk > 10
    assert not [finding for finding in results.findings if "kurtosis" in finding and finding in screen]


def test_a_stated_volatility_serves_both_jobs(curves):
    results = bp.run(QUICK | {"model": {"volatility": "constant"}}, curves)
    assert results.stresses.equals(bp.risk_model(fit(bp.changes(curves))).stresses())


def test_findings_name_the_year_and_what_lies_beyond_the_model(curves):
    book = {"name": "annuity", "cash_flows": [[30, -100]], "extrapolation": "flat"}
    findings = " ".join(bp.run(QUICK | {"portfolios": [book]}, curves).findings)
    assert "The downward stress was exceeded in 2008" in findings
    assert "annuity: 100% of the sensitivity lies beyond the last modelled maturity, 10Y" in findings


def test_a_guess_that_changes_the_figure_is_refused(curves, example_fit):
    risk, bond = bp.risk_model(example_fit), {5: 100}
    unknown = bp.risk_model(pd.DataFrame(curves.to_numpy(), curves.index, curves.columns), random_seed=1)
    dated = bp.CashFlows({"2025-12-31": 100}, valuation_date="2018-12-31")
    for slip, message in [
        (lambda: unknown.value_at_risk(bond), "kind is unknown.*State kind"),
        (lambda: risk.value_at_risk(bond, pd.Series({1: 2.0, 10: 3.0})), "base.attrs"),
        (lambda: risk.value_at_risk(dated), "valuation date is 2018-12-31, but the curves end on 2019-12-31.*base"),
    ]:
        with pytest.raises(ValueError, match=message):
            slip()
    assert unknown.value_at_risk(bp.KeyRates({5: 1})).value_at_risk > 0
    assert not risk.value_at_risk(dated, "2018-12").findings


def test_a_backtest_scores_the_forecast_that_gives_the_capital(late, monkeypatch):
    monkeypatch.setattr("bayespca.studies.backtest_date._SCENARIOS", 500_000)
    for state in ("latest", "long_run"):
        record = bp.backtest(late, start="2015-12", end="2015-12", positions=[10], state=state, progressbar=False)
        scored = record.forecasts.query("model == 'conditional'")["upper"].item()
        stresses = bp.risk_model(late[:"2015"], state=state, random_seed=1).stresses()["by_maturity"]
        rise = stresses.sel(direction="up", maturity=10, statistic="predictive").item()
        assert scored == pytest.approx(rise, rel=0.02)


@pytest.mark.parametrize("files", ["boe_monthly_*", "jgbcme_all.csv", "ecb_wide_pivoted.csv", "h15_daily.csv"])
def test_a_run_covers_the_whole_curve_plausibly(real, files):
    curves = bp.read_curves(*sorted(real.glob(files)))
    results = bp.run({"sampler": {"random_seed": 1}}, curves)
    assert results.passed and results.risk.panel.maturities[-1] == curves.columns[-1]
    assert not [finding for finding in results.findings if "implausible" in finding.kind]


def test_the_long_ends_slope_has_risk(gilt_curves):
    loss = bp.risk_model(gilt_curves, random_seed=1).value_at_risk(bp.KeyRates({20: 1, 40: -1}))
    assert 25 < loss.value_at_risk < 150
