"""The covariance that risk uses, when a long end starts late."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from truth import MATURITIES, factor_covariance, fit, random_walk, smooth_covariance

import bayespca as bp
from bayespca.covariance.tiers import Rows
from bayespca.model.evidence import sources_of
from bayespca.panel.positions import positions
from bayespca.views import Correlation, Stress, Volatility


def weights_of(panel, *legs):
    return positions(panel, [panel.columns.find(maturities) for maturities in legs]).to_numpy()


def deviations(result, *legs):
    return result.estimate.covariances("observed").standard_deviations(weights_of(result.panel, *legs))


@pytest.fixture(scope="module")
def late(curves):
    return bp.changes(curves.mask(np.outer(curves.index.year < 2010, curves.columns > 5)), maturities="all")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayespca.DiagnosticsWarning")
@pytest.mark.parametrize("monthly", [factor_covariance(), smooth_covariance()], ids=["flat", "smooth"])
def test_the_loss_that_reaches_into_a_late_long_end_is_exceeded_as_often_as_it_says(monthly):
    chances = []
    for seed in range(200):
        curves = random_walk(monthly, 20, seed)
        curves.iloc[:130, -2:] = np.nan
        found = fit(bp.changes(curves, maturities="all"), chains=2, draws=400, random_seed=seed)
        weights = weights_of(found.panel, [25], [10, 25], [10, 20, 25])
        truth = np.sqrt(12 * np.diag(weights @ monthly @ weights.T))
        chances.append(stats.norm.sf(found.estimate.forecast().quantile(0.995, weights) / truth))
    np.testing.assert_allclose(np.mean(chances, axis=0), 0.005, atol=0.003)


def test_complete_maturities_keep_their_own_risk_and_late_ones_gain_doubt(late, example_fit):
    legs = [2], [1, 5], [1, 2, 3], [5, 10]
    with_gaps, whole = np.log(deviations(fit(late), *legs)), np.log(deviations(example_fit, *legs))
    np.testing.assert_allclose(np.median(with_gaps, axis=0)[:3], np.median(whole, axis=0)[:3], atol=0.04)
    np.testing.assert_allclose(with_gaps.std(axis=0)[:3], whole.std(axis=0)[:3], rtol=0.2)
    assert with_gaps[:, 3].std() > 1.3 * whole[:, 3].std()


def test_every_route_to_the_draws_agrees_with_the_dense_matrices(late):
    found = fit(late, views=[Volatility(10, 120)])
    draws, C = found.estimate.covariances("observed"), found.covariance("observed").values.reshape(-1, 8, 8)
    weights = np.random.default_rng(0).normal(size=(3, 8))
    np.testing.assert_allclose(draws.standard_deviations(weights) ** 2, np.einsum("pi,dij,pj->dp", weights, C, weights))
    np.testing.assert_allclose(draws.times(weights.T), C @ weights.T, atol=1e-10)
    each = np.random.default_rng(1).normal(size=(len(C), 8, 2))
    np.testing.assert_allclose(draws.times(each), C @ each, atol=1e-10)
    np.testing.assert_allclose(found.compare("observed")["mean"], C.mean(axis=0))
    moves = bp.risk_model(found).scenarios().values - late.latest.values
    white = np.linalg.solve(np.linalg.cholesky(C.mean(axis=0)), moves.T)
    np.testing.assert_allclose(white @ white.T / len(moves), np.eye(8), atol=0.03)


@pytest.mark.filterwarnings("ignore:The data contradict")
def test_a_view_on_a_late_maturity_is_one_figure_everywhere(late):
    found = fit(late, views=[Stress(10, -220, give_or_take=2)])
    stresses = bp.risk_model(found).stresses().sel(direction="down", statistic="predictive")
    assert found.views()["posterior"].item() == pytest.approx(-220, abs=2)
    assert stresses["by_maturity"].sel(maturity=10).item() == pytest.approx(-220, abs=2)
    assert np.linalg.norm(stresses["by_component"].sel(maturity=10)) == pytest.approx(220, rel=0.04)


def test_a_vague_view_on_a_late_maturity_changes_nothing(late):
    vague, without = fit(late, views=[Volatility(10, 120, give_or_take=1e4)]), fit(late)
    ends = [np.quantile(deviations(found, [2], [10], [5, 10]), [0.05, 0.5, 0.95], axis=0) for found in (vague, without)]
    np.testing.assert_allclose(*ends, rtol=0.04)


@pytest.mark.filterwarnings("ignore:The data contradict")
@pytest.mark.slow
def test_a_view_that_only_noise_could_meet_holds_with_the_observed_residual(dense):
    found = fit(dense, views=[Correlation(10, 11, 0.99, give_or_take=0.0001)])
    scenarios = bp.risk_model(found).scenarios().to_pandas()
    assert scenarios[10].corr(scenarios[11]) == pytest.approx(found.views()["posterior"].item(), abs=3e-4)
    assert found.views()["posterior"].item() < 0.992 < found.views()["data"].item()


def test_holes_in_every_maturity_leave_the_fine_shape():
    curves = random_walk(smooth_covariance(), 40, 0)
    holed = curves.mask(np.random.default_rng(0).random(curves.shape) < 0.03)
    legs = [MATURITIES[start : start + 3] for start in range(10)]
    medians = [
        np.median(deviations(fit(bp.changes(table, maturities="all")), *legs), axis=0) for table in (holed, curves)
    ]
    np.testing.assert_allclose(*medians, rtol=0.1)


def test_tiers_follow_the_length_of_history_and_ignore_scattered_blanks(curves):
    gappy = curves.mask(np.random.default_rng(0).random(curves.shape) < 0.03)
    gappy.loc[:"1990", 5.0] = gappy.loc[:"1993", 7.0] = gappy.loc[:"2009", 10.0] = np.nan
    panel = bp.changes({"late": curves["2000":][[2.0, 5.0]] ** 1.5, "long": gappy}, maturities="all", start=1982)
    found = [[panel.labels[column] for column in tier.columns] for tier in Rows(sources_of(panel, [])).tiers()]
    assert found[1:] == [["long 5Y", "long 7Y"], ["long 10Y"], ["late 2Y", "late 5Y"]] and len(found[0]) == 5


def test_a_late_spread_has_the_law_of_its_own_rows(late):
    spread = (late.data.sel(maturity=10) - late.data.sel(maturity=5)).dropna("date").values
    rows = len(spread) * 36 / 289
    sums = rows * spread.var() * len(spread) / (len(spread) - 11)
    draws = deviations(fit(late), [5, 10])[::4, 0]
    assert stats.kstest(sums / draws**2, stats.chi2(rows).cdf).pvalue > 0.01


def test_a_wild_late_maturity_changes_no_earlier_one(curves, example_fit):
    wild = curves.copy()
    wild[30.0] = 4 * curves[10] - 3 * curves[7] + np.random.default_rng(0).normal(0, 0.1, len(curves)).cumsum()
    wild.loc[:"2011", 30.0] = np.nan
    legs = [10], [2, 10], [2, 5, 10], [5, 7, 10]
    found, alone = deviations(fit(bp.changes(wild, maturities="all")), *legs), deviations(example_fit, *legs)
    np.testing.assert_allclose(*(np.quantile(sds, [0.05, 0.5, 0.95], axis=0) for sds in (found, alone)), rtol=0.04)


@pytest.mark.parametrize("volatility", ["constant", "conditional"])
@pytest.mark.slow
def test_a_shorter_curve_changes_no_stress_of_a_longer_one(both, volatility):
    def rises(curves):
        found = fit(bp.changes(curves, start=1982, maturities="all"), volatility=volatility)
        return bp.risk_model(found).stresses()["by_maturity"].values[0, :8, 1]

    joint = {"nominal": both["nominal"], "real": both["real"]["2005":]}
    np.testing.assert_allclose(rises(joint), rises(both["nominal"]), rtol=0.03)


def test_a_curve_that_outlasts_the_longer_one_keeps_its_last_years():
    steps = np.random.default_rng(0).multivariate_normal(np.zeros(12), smooth_covariance(), (2, 480))
    steps[1, -96:] *= 3
    first, second = (
        pd.DataFrame(own.cumsum(axis=0), pd.date_range("1980", periods=480, freq="ME"), MATURITIES) for own in steps
    )
    curves = {"first": first[:-96].iloc[:, ::2], "second": second[-300:].iloc[:, ::2]}
    found = fit(bp.changes(curves, maturities="all", start=1980, end=2020))
    sds = np.median(found.estimate.covariances("observed").standard_deviations(), axis=0)
    np.testing.assert_allclose(sds[6:], curves["second"].diff(12).std(), rtol=0.1)


def test_close_curves_share_their_state(curves):
    close = curves["2008":] + np.random.default_rng(0).normal(0, 0.02, (144, 8)).cumsum(axis=0)
    panel, bases = bp.changes({"one": curves, "other": close}, start=1982), []
    for shared in (True, False):
        basis = fit(panel, volatility=bp.Conditional(shared_state=shared)).basis("one", "other", maturities=[5])
        bases.append(basis.at[5, "median"] / basis.at[5, "classical"])
    assert bases[0] == pytest.approx(1, abs=0.15) and bases[1] > 1.15 * bases[0]


def test_history_replays_a_missing_maturity_as_its_neighbour(late, curves):
    worst = bp.risk_model(fit(late)).replay(bp.KeyRates({10: -1}), count=1).iloc[0]
    assert worst["has_gaps"] and worst["loss"] == pytest.approx(100 * curves[5].diff(12).max())


def test_a_conditional_fits_missing_changes_hold_the_truth(curves):
    gappy = curves.mask(np.outer(curves.index.year < 1995, curves.columns == 3))
    missing = fit(bp.changes(gappy, maturities="all"), volatility="conditional").missing()
    assert curves.diff(12).stack()[missing.index].between(missing["lower"], missing["upper"]).mean() > 0.8
