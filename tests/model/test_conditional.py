import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from truth import MATURITIES, factor_covariance, fit, level_slope, to_x, to_yields

import bayespca as bp
from bayespca.model.scaling import scale
from bayespca.panel.transforms import LevelScale, Transform
from bayespca.views import Correlation, History, Stress, Volatility


def states_by_hand(curves):
    steps = np.diff(to_x(curves), axis=0)
    scores = steps @ np.linalg.svd(steps, full_matrices=False)[2][:3].T
    squares = np.append(1, (scores**2 / (scores**2).mean(axis=0)).mean(axis=1))
    return pd.Series(squares, curves.index).ewm(alpha=0.2, adjust=False).mean() ** 0.25


@pytest.fixture(scope="module")
def conditional(panel):
    return fit(panel, volatility="conditional")


@given(st.floats(-3, 20), st.floats(-3, 20))
def test_the_level_transform_goes_both_ways(before, after):
    level, before, after = LevelScale(Transform(), np.array([10.0]), 0.7), np.array([before]), np.array([after])
    np.testing.assert_allclose(level.move(before, level.change(before, after)), after - before, atol=1e-12)
    np.testing.assert_allclose(level.move(before, np.array([1e-7])) / 1e-7, level.slope(before), rtol=1e-5)


def test_the_rows_are_the_changes_rescaled_to_today(curves, conditional):
    s, x = states_by_hand(curves).to_numpy(), to_x(curves)
    rows = (x[12:] - x[:-12]) / s[:-12, None] * s[-1] * level_slope(curves.iloc[-1])
    np.testing.assert_allclose(conditional.idata.observed_data["changes"], rows - rows.mean(axis=0), atol=1e-10)
    np.testing.assert_allclose(
        conditional.covariance("observed").median(("chain", "draw")), np.cov(rows.T, ddof=11), rtol=0.05
    )
    np.testing.assert_allclose(conditional.compare()["classical"], curves.diff(12).cov())
    observed = bp.build_model(conditional.panel, volatility="conditional")
    np.testing.assert_allclose(observed.rvs_to_values[observed["changes"]].data, rows - rows.mean(axis=0), atol=1e-10)


def test_results_at_a_date_have_its_level_and_state(curves, conditional):
    s, date = states_by_hand(curves), "1985-12-31"
    factors = s[date] / s.iloc[-1] * level_slope(curves.loc[date]) / level_slope(curves.iloc[-1])
    np.testing.assert_allclose(conditional.covariance(date=date), conditional.covariance() * np.outer(factors, factors))
    then, now = conditional.loadings(date=date).values, conditional.loadings().values * factors[:, None]
    np.testing.assert_allclose(then @ then.mT, now @ now.mT, atol=1e-10)
    fitted = conditional.volatility()["volatility"]
    latest = np.median(np.sqrt(conditional.covariance("observed").values.diagonal(0, 2, 3)), axis=(0, 1))
    np.testing.assert_allclose(fitted.sel(date="1986-12-31"), latest * factors)
    (line,) = (line for line in bp.plots.volatility(conditional).axes[1].lines if "followed" in line.get_label())
    np.testing.assert_allclose(line.get_ydata(), 100 * curves[10].diff(12).dropna())


@pytest.mark.parametrize("state", ["latest", "long_run", "2008-12"])
def test_stresses_and_losses_match_a_simulation_by_hand(curves, conditional, state):
    rng, s, base = np.random.default_rng(0), states_by_hand(curves), curves.loc["2005-06-30"]
    sds = np.sqrt(conditional.covariance("observed", maturities=[10]).values.ravel()) / level_slope(curves.iloc[-1, -1])
    states = {"latest": s[-1:], "long_run": s}.get(state, s["2008-12":"2008-12"]) / s.iloc[-1]
    changes = rng.choice(sds, 10**6) * rng.choice(states, 10**6) * rng.standard_t(8, 10**6) * np.sqrt(6 / 8)
    moves = 100 * (to_yields(to_x(base[10]) + changes) - base[10])
    risk = bp.risk_model(conditional, state=state)
    found = risk.stresses(base)["by_maturity"].sel(maturity=10)
    np.testing.assert_allclose(found.sel(statistic="predictive"), np.quantile(moves, [0.995, 0.005]), rtol=0.01)
    np.testing.assert_allclose(
        found.sel(statistic="classical"), np.array([1, -1]) * 257.583 * curves[10].diff(12).std(), rtol=1e-5
    )
    loss = risk.value_at_risk(bp.KeyRates({10: -1}), base, n=10**6)
    np.testing.assert_allclose(loss.table.iloc[0, :3], found[0, 1:], rtol=0.015)
    assert loss.expected_shortfall == pytest.approx(np.sort(moves)[-5000:].mean(), rel=0.03)
    np.testing.assert_allclose(loss.contributions.sum(), loss.table["estimate"])
    by_component = risk.stresses(base)["by_component"].sel(maturity=10, statistic="predictive", direction="up")
    in_x = to_x(base[10] + np.append(by_component, found[0, 1]) / 100) - to_x(base[10])
    assert np.linalg.norm(in_x[:3]) == pytest.approx(in_x[3], rel=0.02)
    assert risk.hedge(bp.KeyRates({10: -1}), base).deviation.at["unhedged", "mean"] == pytest.approx(
        moves.std(), rel=0.03
    )


@pytest.mark.filterwarnings("ignore:The data contradict")
def test_views_are_met_at_the_latest_state(panel):
    views = [Stress(10, 260, give_or_take=2), Volatility(2, 80, give_or_take=1), Correlation(1, 5, 0.8)]
    found = fit(panel, volatility="conditional", views=views)
    assert bp.risk_model(found).stresses()["by_maturity"].sel(maturity=10)[0, 1] == pytest.approx(260, abs=3)
    assert 100 * bp.risk_model(found).scenarios().sel(maturity=2).std() == pytest.approx(80, abs=1.5)
    ratios = found.views(date=1985)["posterior"] / found.views()["posterior"]
    assert ratios.iloc[1] > 1.5 and ratios.iloc[2] == 1


def test_another_history_is_given_todays_level_and_state(curves, conditional):
    found = fit(conditional.panel, volatility="conditional", views=[History(bp.changes(curves, end=1995), 100)])
    np.testing.assert_allclose(found.views()["prior"], found.views()["data"], rtol=0.25)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ({"maturities": "all"}, {}),
        ({"horizon": "1M"}, {"prior": bp.priors.Smooth(), "noise": "diagonal"}),
        ({"transform": "shifted_log", "shift": 2}, {"prior": bp.priors.ARD()}),
        ({}, {"scores": "normal"}),
        ({"horizon": "2Y"}, {"scores": "student_t"}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_every_model_may_be_conditional_and_survives_saving(curves, data, options, tmp_path):
    gappy = curves.mask(np.outer(curves.index.year < 1990, curves.columns > 7))
    method = bp.fit_bolt_on if "scores" in options else bp.fit
    found = method(
        bp.changes(gappy, **data),
        volatility=bp.Conditional(df=6, lower_bound="maturities" not in data),
        random_seed=1,
        progressbar=False,
        **options,
    )
    found.save(tmp_path / "fit.nc")
    again = bp.load(tmp_path / "fit.nc")
    assert found.diagnose().ok and again.settings == found.settings and repr(again) == repr(found)
    assert (
        bp.risk_model(again, state="long_run").stresses().identical(bp.risk_model(found, state="long_run").stresses())
    )
    assert np.nanstd(found.reconstruct() - found.panel.changes) < 0.2 * np.nanstd(found.panel.values)
    missing = found.missing()["mean"]
    errors = missing - curves.diff(12).stack()[missing.index]
    assert len(missing) == np.isnan(found.panel.values).sum() and not (errors**2).mean() ** 0.5 > 0.2


def test_no_state_or_scale_uses_later_or_held_out_data(curves):
    altered = curves.copy()
    altered.loc["2001":] *= 3
    first, second = (scale(bp.changes(table, end=2000), bp.Conditional(), 3) for table in (curves, altered))
    np.testing.assert_array_equal(first.rows.values, second.rows.values)
    # With the axes fixed, a row's scale depends on nothing after its start.
    early = bp.changes(curves).data["date"] <= np.datetime64("2000-12-31")
    np.testing.assert_allclose(*(first.scaled(bp.changes(table))[0][early] for table in (curves, altered)), atol=1e-12)
    altered = curves.copy()
    altered.iloc[201:249] += np.random.default_rng(0).normal(size=(48, 8))
    training = np.r_[:189, 249:444]
    np.testing.assert_allclose(
        *(scale(bp.changes(table).select(training), bp.Conditional(), 3).rows.values for table in (curves, altered)),
        atol=1e-12,
    )


def test_held_out_scores_are_of_the_same_changes(panel, example_fit, conditional):
    neutral = bp.Conditional(lower_bound=False, level_scale=1e9, power=0, df=1e6)
    table = bp.held_out(
        {"constant": example_fit, "the same": fit(panel, volatility=neutral), "conditional": conditional}
    )
    assert table.at["the same", "log_score"] == pytest.approx(table.at["constant", "log_score"], abs=0.05)
    assert table.index[0] == "conditional"
    scaling = conditional.estimate.scaling
    values, log_derivatives = scaling.scaled(panel)
    np.testing.assert_allclose(
        (scaling.unscaled(values + 1e-6) - panel.changes) / 1e-6, np.exp(-log_derivatives), rtol=1e-4
    )


def test_the_row_density_is_a_multivariate_t(conditional):
    forecast, rows = conditional.estimate.forecast("model"), conditional.estimate.rows.values[::60]
    laws = (stats.multivariate_t(shape=0.75 * C, df=8) for C in forecast.covariances.thinned(500).dense())
    expected = np.log(np.mean([law.pdf(rows) for law in laws], axis=0))
    np.testing.assert_allclose(forecast.row_log_densities(rows, np.random.default_rng(0)), expected, atol=0.25)


def simulated_history(years, seed):
    """Monthly steps in x whose size follows the state, and the variance of a year's change over its starting state."""
    rng, monthly = np.random.default_rng(seed), factor_covariance()
    variances, axes = np.linalg.eigh(monthly)
    steps, v, s = rng.multivariate_normal(np.zeros(len(monthly)), monthly, 12 * years), 1.0, []
    for step in steps:
        s.append(v**0.25)
        step *= s[-1]
        v = 0.8 * v + 0.2 * np.mean((step @ axes[:, -3:]) ** 2 / variances[-3:])
    return pd.DataFrame(
        to_yields(5 + steps.cumsum(axis=0)), pd.date_range("1700-01-31", periods=len(steps), freq="ME"), MATURITIES
    ), v**0.25


@pytest.mark.slow
def test_intervals_cover_on_histories_simulated_from_the_model():
    parameters, outcomes, truth = [], [], np.sqrt(12 * np.diag(factor_covariance()))[[1, 7]]
    for seed in range(200):
        (curves, state), (longer, _) = simulated_history(40, seed), simulated_history(41, seed)
        found = fit(bp.changes(curves), volatility="conditional", chains=2, random_seed=seed)
        sds = np.sqrt(found.covariance("observed", maturities=[2, 10]).values.diagonal(0, 2, 3))
        lower, upper = np.quantile(sds, [0.05, 0.95], axis=(0, 1))
        today = truth * state * level_slope(curves.iloc[-1][[2, 10]])
        parameters.append((lower < today) & (today < upper))
        up, down = bp.risk_model(found).stresses(level=0.95)["stressed"].values
        outcomes.append((down < longer.iloc[-1]) & (longer.iloc[-1] < up))
    np.testing.assert_allclose([np.mean(parameters), np.mean(outcomes)], 0.9, atol=0.06)


def test_sensitivity_varies_the_choice_the_constants_and_the_state(curves, conditional):
    table = bp.sensitivity(curves, volatility="conditional", draws=400, random_seed=1)
    assert {"volatility", "level_scale", "decay", "power", "df", "state"} < set(table.index.unique("choice"))
    assert table.at[("df", "5"), "up"] > table.iloc[0]["up"] > table.at[("df", "16"), "up"]
    long_run = bp.risk_model(conditional, state="long_run").stresses()["by_maturity"][0, -1, 1].item()
    assert table.at[("state", "long run"), "up"] == pytest.approx(long_run, rel=0.02)


def test_every_run_sets_the_conditional_stresses_beside_the_constant_ones(conditional):
    results = bp.run({"risk": {"sensitivity": False}, "sampler": {"random_seed": 1}}, progressbar=False)
    table = results.volatility_stresses
    constant = bp.risk_model(results.fit).stresses()
    np.testing.assert_allclose(table.loc["constant", "up_bp"], constant["by_maturity"][0, :, 1])
    for name, state in (("latest", "latest"), ("long run", "long_run")):
        stressed = bp.risk_model(conditional, state=state).stresses()["stressed"].T
        np.testing.assert_allclose(table.loc[f"conditional, {name}", ["up_percent", "down_percent"]], stressed)
        up, down = table.loc[(f"conditional, {name}", 10), ["up_bp", "down_bp"]]
        assert f"{up:+.0f} / {down:+.0f}" in repr(results)
    assert "long run" in repr(results)


def test_bad_requests(curves, panel, conditional):
    for request, message in [
        (lambda: bp.Conditional(df=2), "df must be"),
        (lambda: bp.Conditional(decay=1), "decay must be"),
        (lambda: bp.Conditional(power=-1), "power must be"),
        (lambda: bp.Conditional(level_scale=0), "level_scale"),
        (lambda: fit(panel, volatility="garch"), "volatility='garch' is unknown"),
        (lambda: fit(panel.values, volatility="conditional"), "needs maturities"),
        (lambda: fit(bp.changes(curves[-15:], horizon="1M"), volatility="conditional"), "too short for a state"),
        (lambda: bp.risk_model(conditional, state="usual"), "state.*is unknown"),
        (lambda: conditional.covariance(date=1950), "no curve for"),
        (lambda: fit(bp.changes(curves, end=2000), volatility="conditional").covariance(date=2010), "no state for"),
    ]:
        with pytest.raises(ValueError, match=message):
            request()
