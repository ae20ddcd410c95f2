import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from truth import factor_covariance, fit

import bayespca as bp

STILL = bp.Reversion(shape=0)
LEVELS = [0.005, 0.05, 0.5, 0.95, 0.995]


@pytest.fixture(scope="module")
def risk(curves):
    return bp.risk_model(bp.to_zero(curves), random_seed=1)


def shapes(yields):
    return yields.sub(yields[[2, 5, 10]].mean(axis=1), axis=0)


@given(st.floats(-3, 20), st.floats(-3, 20))
def test_the_lower_bounds_transform_has_the_stated_slope(panel, before, after):
    def slope(y):
        return np.interp(y, [-0.5, 1.5], [0.35, 1]) if y < 1.5 else (10 + y) / 11.5

    level, start, end = bp.Conditional().level_transform(panel.columns), np.full(8, before), np.full(8, after)
    change = level.change(start, end)
    assert change[0] == pytest.approx(quad(lambda y: 1 / slope(y), before, after, points=[-0.5, 1.5])[0], abs=1e-7)
    np.testing.assert_allclose(
        [level.move(start, change)[0], level.slope(start)[0]], [after - before, slope(before)], atol=1e-9
    )


def test_a_real_curve_has_no_lower_bound(both):
    moves = bp.risk_model(both, random_seed=1).stresses()["by_maturity"].sel(statistic="predictive")
    np.testing.assert_allclose(moves.sel(column="real 10Y").sum(), 0, atol=1e-9)
    assert moves.sel(column="nominal 2Y").sum() > 50


@pytest.mark.parametrize("options", [{}, {"state": "long_run", "mean": 0.2, "views": [bp.views.Stress(10, 230)]}])
def test_with_no_reversion_the_first_year_is_the_scenarios(both, curves, options):
    risk = bp.risk_model(curves if options else both, random_seed=1, **options)
    paths, scenarios = risk.paths(1, "2006-12", n=400_000, reversion=STILL), risk.scenarios("2006-12", n=400_000)
    np.testing.assert_allclose(
        paths[:, 1].quantile(LEVELS, "scenario"), scenarios.quantile(LEVELS, "scenario"), atol=0.08
    )
    assert (paths[:, 0] == risk.panel.base("2006-12").yields).all()


def test_classical_paths_have_the_moments_of_an_autoregression(curves, panel):
    risk, A = bp.risk_model(pca := bp.classical_pca(panel), random_seed=1), pca.covariance.values
    ends = risk.paths(5, n=200_000)[:, -1].to_pandas()
    today, mean = shapes(curves).iloc[-1], shapes(curves).mean()
    np.testing.assert_allclose(shapes(ends).mean(), mean + 0.65**5 * (today - mean), atol=0.01)
    level, slope = np.isin(panel.maturities, [2, 5, 10]) / 3, np.eye(8)[-1] - np.eye(8)[3]
    variances = [5 * level @ A @ level, slope @ A @ slope * (1 - 0.35 / 2) * (1 - 0.65**10) / (1 - 0.65**2)]
    np.testing.assert_allclose([(ends @ level).var(), (ends @ slope).var()], variances, rtol=0.015)
    assert (ends @ level).mean() == pytest.approx(curves.iloc[-1] @ level, abs=0.02)


def test_a_reverting_mean_is_the_first_years_expected_move(risk):
    reverting = bp.risk_model(risk.fit, mean="reverting")
    for base in (None, "1992-12"):
        first_year = risk.paths(1, base, n=200_000)[:, 1].median("scenario")
        np.testing.assert_allclose(reverting.scenarios(base, n=200_000).median("scenario"), first_year, atol=0.015)
    assert reverting.paths(2, n=10).equals(risk.paths(2, n=10))
    assert bp.risk_model(risk.fit, mean="zero").stresses().equals(risk.stresses())


def test_a_target_is_where_the_median_ends(risk):
    target = pd.Series({1: 3.0, 10: 4.5})
    for given_target, columns, expected in ((target, [1, 5, 10], [3, 3 + 1.5 * 4 / 9, 4.5]), (4.0, [2, 5, 10], 4)):
        ends = risk.paths(60, reversion=bp.Reversion(level=0.2, target=given_target))[:, -1].to_pandas().median()
        found = ends[columns] if given_target is target else ends[columns].mean()
        np.testing.assert_allclose(found, expected, atol=0.08)


def test_the_basis_of_close_curves_does_not_wander(curves):
    rng, basis = np.random.default_rng(0), np.zeros(len(curves))
    for month in range(1, len(curves)):
        basis[month] = 0.965 * basis[month - 1] + 0.05 * rng.normal()
    swaps = (curves + 0.3 + basis[:, None] + 0.01 * rng.normal(size=curves.shape))["1995":]
    ends = bp.risk_model(fit(bp.changes({"a": curves, "b": swaps}, start=1982))).paths(10)[:, -1]
    found = ends.sel(column="b 5Y") - ends.sel(column="a 5Y")
    assert found.std() == pytest.approx(basis.std(), rel=0.35) and found.mean() == pytest.approx(0.3, abs=0.15)


@pytest.mark.slow
def test_five_year_intervals_cover_a_reverting_truth():
    maturities, rng, inside = np.array([1.0, 2, 3, 5, 7, 10]), np.random.default_rng(0), []
    level, covariance = np.isin(maturities, [2, 5, 10]) / 3, factor_covariance(maturities)
    weights = np.array([*np.eye(6)[[1, 5]], np.eye(6)[5] - np.eye(6)[1], [0, -1, 0, 2, 0, -1]]).T
    for seed in range(300):
        yields = [np.full(6, 5.0)]
        for shock in rng.multivariate_normal(np.zeros(6), covariance, 12 * 45):
            yields.append(yields[-1] + (0.65 ** (1 / 12) - 1) * (yields[-1] - yields[-1] @ level) + shock)
        known = pd.DataFrame(yields[:-60], pd.date_range("1960-01-31", periods=481, freq="ME"), maturities)
        ends = bp.risk_model(fit(bp.changes(known), draws=250, random_seed=seed)).paths(5, n=4_000)[:, -1].values
        inside.append(np.abs((ends @ weights < yields[-1] @ weights).mean(axis=0) - 0.5) < 0.45)
    np.testing.assert_allclose(np.mean(inside, axis=0), 0.9, atol=0.045)


def test_a_bond_that_matures_is_worth_its_accumulated_cash(risk):
    found, rates = (
        risk.project(bp.Bond(100, 4, 2, 1, spread=0.5), 4, n=500),
        risk.paths(4, n=500).sel(maturity=1).values,
    )
    growth = np.exp(rates / 100)
    expected = (4 * growth[:, 1] + 104) * growth[:, 2] * growth[:, 3]
    np.testing.assert_allclose([found.values[:, 4], found.cash[:, 4]], [expected] * 2)
    np.testing.assert_allclose(found.values[:, 1], 4 + 104 * np.exp(-(rates[:, 1] + 0.5) / 100))


def test_a_matched_book_stays_at_zero(example_fit):
    liability = bp.CashFlows({years: -2 - 100 * (years == 7) for years in np.arange(1, 15) / 2})
    found = bp.risk_model(example_fit).project(bp.Bond(100, 4, 7) + liability, 10, n=500)
    assert np.abs(found.values).max() < 1e-9 and found.probability == 0


def test_the_chance_of_ever_falling_below(risk):
    found = risk.project(bp.Swap(100, 2, 10), threshold=-10, n=2_000)
    assert found.probability == (found.values.min("year") < -10).mean() > (found.values[:, -1] < -10).mean()
    assert found.quantiles.at[0, 0.5] == pytest.approx(risk.value_at_risk(bp.Swap(100, 2, 10)).present_value)
    for figure in (bp.plots.projection(found), bp.plots.paths(risk.paths(n=100), maturities=[5])):
        assert len(figure.axes) == 1
        plt.close(figure)


def test_slips_are_named(risk, curves, joint_fit):
    for slip, message in [
        (lambda: risk.paths(11), "Past 10 years"),
        (lambda: risk.project(bp.KeyRates({5: 1})), "cannot be projected"),
        (lambda: bp.Reversion(target=4), "Set level too"),
        (lambda: bp.Reversion(shape=35), "from 0 to 1"),
        (lambda: bp.risk_model(curves, horizon="1M").paths(), "Use 12M"),
        (lambda: bp.risk_model(joint_fit).paths(reversion=bp.Reversion(level=0.1, target=4)), "dictionary by name"),
    ]:
        with pytest.raises(ValueError, match=message):
            slip()


def test_a_backtest_scores_paths_at_several_years(curves):
    record = bp.backtest(curves, horizon="3Y", start="2010-12", end="2010-12", positions=[10], progressbar=False)
    scored = record.forecasts.set_index("model").loc["paths"]
    ends = bp.risk_model(curves[:"2010"], random_seed=1).paths(3, n=100_000).sel(maturity=10, year=3)
    moves, outcome = 100 * (ends - curves.at["2010-12-31", 10]), 100 * curves[10].diff(36)["2013-12-31"]
    assert scored["outcome"] == pytest.approx(outcome) and len(record.summary()) == 7
    assert scored["percentile"] == pytest.approx((moves < outcome).mean().item(), abs=0.02)
    assert scored["upper"] == pytest.approx(moves.quantile(0.995).item(), rel=0.07)


@pytest.mark.slow
def test_a_specification_asks_for_paths(tmp_path):
    spec = {
        "risk": {"sensitivity": False, "scenarios": 20_000, "mean": "reverting"},
        "sampler": {"random_seed": 1},
        "paths": {"years": 12, "count": 300, "format": "csv", "level": 0.1, "target": [[1, 3], [10, 4]]},
        "portfolios": [
            {"name": "bond", "cash_flows": [[5, 100]], "threshold": 88},
            {"name": "rates", "key_rates": [[5, 1]]},
        ],
    }
    results, reversion = bp.run(spec), bp.Reversion(level=0.1, target=pd.Series({1: 3, 10: 4}))
    page = results.write(tmp_path).read_text(encoding="utf-8")
    risk = bp.risk_model(bp.example_curves(), mean=reversion, random_seed=1)
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "paths.csv")["10Y"], risk.paths(12, n=300, reversion=reversion)[..., -1].values.ravel()
    )
    projected = risk.project({5: 100}, 12, n=300, reversion=reversion, threshold=88)
    assert pd.read_csv(tmp_path / "projections.csv")["chance_below"].iloc[-1] == pytest.approx(projected.probability)
    assert (
        "bond: projected value" in page
        and "no projection of rates" in page
        and results.stresses.equals(risk.stresses())
    )
