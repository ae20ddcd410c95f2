import numpy as np
import pytest
from scipy import stats
from truth import fit

import bayespca as bp
from bayespca.views import Correlation, History, Stress, Volatility


def ten_year(result):
    return 100 * np.sqrt(result.covariance(maturities=[10]).values.ravel())


@pytest.mark.filterwarnings("ignore:The data contradict")
def test_a_tight_view_is_met_in_the_scenarios_too(panel):
    found = fit(panel, views=[Volatility(10, 140, give_or_take=1), Correlation(2, 10, 0.75, give_or_take=0.005)])
    np.testing.assert_allclose(found.views()["posterior"], [140, 0.75], rtol=0.005)
    scenarios = bp.risk_model(found).scenarios().to_pandas()
    assert 100 * scenarios[10].std() == pytest.approx(140, rel=0.01)
    assert scenarios[10].corr(scenarios[2]) == pytest.approx(0.75, abs=0.01)


@pytest.mark.filterwarnings("ignore:The data contradict")
@pytest.mark.parametrize(("options", "bp_move"), [({}, 330), ({"transform": "shifted_log", "shift": 3}, -170)])
def test_a_tight_stress_view_is_met(curves, options, bp_move):
    found = fit(bp.changes(curves, **options), views=[Stress(10, bp_move, give_or_take=2)])
    moves = 100 * (bp.risk_model(found).scenarios(n=400_000).sel(maturity=10) - curves.iloc[-1, -1])
    assert np.quantile(moves, 0.995 if bp_move > 0 else 0.005) == pytest.approx(bp_move, rel=0.015)


@pytest.mark.filterwarnings("ignore:The data contradict")
def test_a_tight_volatility_is_met_under_a_log_transform(curves):
    found = fit(
        bp.changes(curves, transform="log", maturities=[0.5, 1, 2, 5, 10]), views=[Volatility(2, 100, give_or_take=1)]
    )
    assert 100 * bp.risk_model(found).scenarios().sel(maturity=2).std() == pytest.approx(100, rel=0.03)
    row = found.views().iloc[0]
    assert row["posterior_upper"] - row["posterior_lower"] == pytest.approx(2 * 1.645, rel=0.1)


@pytest.mark.parametrize("give_or_take", [15, 1e5])
def test_a_view_reweights_the_view_free_draws(panel, give_or_take):
    free = ten_year(fit(panel, draws=5000))
    found = fit(panel, views=[Volatility(10, 150, give_or_take=give_or_take)], draws=2000)
    weights = stats.norm.pdf(free, 150, give_or_take)
    expected = np.quantile(free, [0.05, 0.5, 0.95], weights=weights, method="inverted_cdf")
    np.testing.assert_allclose(np.quantile(ten_year(found), [0.05, 0.5, 0.95]), expected, rtol=0.012)
    row = found.views().iloc[0]
    assert row["data"] == pytest.approx(np.median(free), rel=0.01) and not row["contradicted"]
    assert row["data"] + 5 < row["posterior"] < 145 if give_or_take == 15 else abs(row["posterior"] - row["data"]) < 1


def test_a_view_that_the_data_contradict_is_flagged(panel):
    with pytest.warns(UserWarning, match="contradict the view on 10Y volatility"):
        assert fit(panel, views=[Volatility(10, 60, give_or_take=5)]).views()["contradicted"].all()


def test_another_history_counts_for_its_years(curves, panel, example_fit, tmp_path):
    with pytest.warns(UserWarning, match="contradict"):
        found = fit(panel, views=[History(bp.changes(2 * curves), 37, name="twice as wild")])
    assert np.median(ten_year(found)) == pytest.approx(
        np.sqrt((1 + 4) / 2) * np.median(ten_year(example_fit)), rel=0.02
    )
    assert np.log(ten_year(found)).std() == pytest.approx(np.log(ten_year(example_fit)).std() / np.sqrt(2), rel=0.1)
    found.save(tmp_path / "views.nc")
    again = bp.load(tmp_path / "views.nc")
    assert again.views().equals(found.views()) and again.compare("observed").equals(found.compare("observed"))
    with pytest.raises(ValueError, match="over 1M, but the panel"):
        fit(panel, views=[History(bp.changes(curves, horizon="1M"), 5)])


def test_bad_views(panel):
    for make, message in [
        (lambda: Volatility(10, -1), "bp must be"),
        (lambda: Volatility(10, 100, give_or_take=0), "give_or_take"),
        (lambda: Correlation(2, 10, 1.2), "correlation"),
        (lambda: fit(panel, views=[Volatility(30, 100)]), "no maturity 30"),
        (lambda: fit(panel, views=["calm"]), "not a view"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()


def test_views_that_conflict_are_named(panel):
    with pytest.raises(ValueError, match="rise .bp., 280, and on 10Y 1-in-200 fall .bp., -180, conflict"):
        fit(panel, views=[Stress(10, 280, give_or_take=5), Stress(10, -180, give_or_take=5)])
    with pytest.warns(UserWarning, match="conflict.*lies between"):
        fit(panel, views=[Volatility(10, 100, give_or_take=6), Volatility(10, 122, give_or_take=6)])


@pytest.mark.filterwarnings("ignore:The data contradict")
@pytest.mark.parametrize("residual", ["observed", "model"])
@pytest.mark.parametrize(("state", "base"), [("long_run", None), ("2008-12", "1990-12")])
def test_views_hold_in_the_state_and_on_the_base_that_report_them(panel, residual, state, base):
    views = [Stress(10, -200, give_or_take=1), Volatility(1, 90, give_or_take=0.5)]
    risk = bp.risk_model(fit(panel, volatility="conditional", views=views), residual=residual, state=state)
    assert risk.stresses(base)["by_maturity"].sel(maturity=10)[1, 1] == pytest.approx(-200, rel=0.015)
    assert risk.value_at_risk(bp.KeyRates({10: 1}), base, n=400_000).value_at_risk == pytest.approx(200, rel=0.025)
    assert 100 * risk.scenarios(base).sel(maturity=1).std() == pytest.approx(90, rel=0.02)


def test_a_view_that_agrees_with_the_data_moves_no_stress(dense):
    observed = np.corrcoef(dense.data.sel(maturity=[10, 10.5]).T)[0, 1]
    found = fit(dense, views=[Correlation(10, 10.5, observed, give_or_take=(1 - observed) / 4)])
    alone = fit(dense)
    np.testing.assert_allclose(*(bp.risk_model(each).stresses()["by_maturity"] for each in (found, alone)), rtol=0.02)
    assert np.median(ten_year(found)) == pytest.approx(np.median(ten_year(alone)), rel=0.03)


@pytest.mark.parametrize("maturity", [2, 10])
def test_views_on_the_covariance_for_risk_agree_with_exact_reweighting(ragged, maturity):
    free = 100 * fit(ragged, draws=5000).estimate.covariances("observed").standard_deviations()
    viewed = free[:, ragged.columns.find([maturity])[0]]
    view = Volatility(maturity, 1.15 * np.median(viewed), give_or_take=viewed.std())
    expected = np.quantile(
        free, 0.5, axis=0, weights=stats.norm.pdf(viewed, view.bp, view.give_or_take), method="inverted_cdf"
    )
    found = 100 * fit(ragged, views=[view]).estimate.covariances("observed").standard_deviations()
    np.testing.assert_allclose(np.median(found, axis=0), expected, rtol=0.02)


def test_imported_draws_hold_their_views_or_are_refused(ragged, curves, example_fit):
    views = [Stress(10, 240, give_or_take=3), History(bp.changes(curves), 3)]
    found = fit(ragged, views=views)
    with pytest.raises(ValueError, match=r"made with views. Pass the same views=\[...\]"):
        bp.Fit.from_idata(found.idata, ragged)
    with pytest.raises(ValueError, match="made with other views"):
        bp.Fit.from_idata(found.idata, ragged, views=[Stress(10, 250)])
    with pytest.raises(ValueError, match="made with no views"):
        bp.Fit.from_idata(example_fit.idata, example_fit.panel, views=views)
    expected = bp.risk_model(found).stresses()["stressed"][0] - ragged.latest.values
    for draws in (found.idata, found.idata.posterior.to_dataset()):
        imported = bp.Fit.from_idata(draws, ragged, views=views, random_seed=2)
        np.testing.assert_allclose(
            bp.risk_model(imported).stresses()["stressed"][0] - ragged.latest.values, expected, rtol=0.03
        )


def test_imported_draws_keep_the_overlap_that_made_them(panel):
    idata = fit(panel, overlap=1).idata
    assert bp.Fit.from_idata(idata, panel).panel.effective_rows == 444
    with pytest.raises(ValueError, match="made with overlap=1"):
        bp.Fit.from_idata(idata, panel, overlap=12)
    with pytest.raises(ValueError, match="Pass the overlap"):
        bp.Fit.from_idata(idata.posterior.to_dataset(), panel)
    assert bp.Fit.from_idata(idata.posterior.to_dataset(), panel, overlap=1).panel.overlap == 1


@pytest.mark.parametrize("noise", ["isotropic", "diagonal"])
def test_another_history_may_lack_only_a_forecasts_late_maturities(curves, noise):
    history = bp.views.History(bp.changes(curves[:"2000"].drop(columns=10.0)), 5)
    with pytest.raises(ValueError, match="must have all the panel's maturities, and lacks 10Y"):
        bp.risk_model(curves, views=[history], noise=noise)
    late = curves.copy()
    late.loc[:"1995", 10.0] = np.nan
    assert bp.risk_model(late, views=[history], noise=noise, random_seed=1).fit.diagnose().ok
