import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from truth import factor_covariance, random_walk, rows_with, smooth_covariance

import bayespca as bp
from bayespca.panel.gaps import filled_from_neighbours, joint_moments
from bayespca.panel.panel import as_panel


def raw(panel):
    return (panel.data + panel.mean).to_pandas()


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({}, lambda y: y),
        ({"transform": "log"}, np.log),
        ({"transform": "shifted_log", "shift": 2}, lambda y: np.log(y + 2)),
    ],
)
def test_changes_are_pandas_differences(curves, options, scale):
    curves = curves.loc[:"2007"]
    before, panel = curves.copy(), bp.changes(curves, **options)
    np.testing.assert_allclose(raw(panel), scale(curves).diff(12).dropna(), atol=1e-12)
    np.testing.assert_allclose(panel.data.mean("date"), 0, atol=1e-12)
    assert panel.effective_rows == pytest.approx(300 * 36 / 289)
    assert curves.equals(before)


def test_a_missing_month_never_stretches_a_horizon(curves):
    panel = bp.changes(curves.drop(pd.Timestamp("1990-06-30")))
    np.testing.assert_allclose(
        raw(panel), curves.diff(12).dropna().drop(pd.to_datetime(["1990-06-30", "1991-06-30"])), atol=1e-12
    )
    assert "1991-06-30" in panel.notes[0]


def test_the_default_keeps_the_most_complete_cells_and_says_what_it_left(curves):
    gappy = curves.copy()
    gappy.loc[:"1983", [0.25, 0.5]] = gappy.loc[:"2010", 10.0] = np.nan
    panel = bp.changes(gappy)
    assert panel.data.shape == (420, 7)
    assert "before 1984-01-31" in panel.notes[0]
    assert "left out: 10. To keep them, pass maturities" in panel.notes[1]
    assert "1984-01-31" in repr(panel)
    assert bp.changes(gappy, start="1982").data.shape == (444, 5)
    assert bp.changes(gappy, maturities=[0.25, 10], end=2015).data.count().item() == 372 + 48


def test_losing_most_of_the_data_to_scattered_gaps_draws_a_warning(curves):
    with pytest.warns(UserWarning, match="over half of the changes. To keep them"):
        bp.changes(curves.mask(np.random.default_rng(0).random(curves.shape) < 0.04))


@pytest.fixture(scope="module")
def daily():
    days = pd.bdate_range("2001", "2012-12-31")
    days = days[~((days.month == 12) & (days.day == 25))]
    return pd.DataFrame(5 + np.random.default_rng(0).normal(0, 0.02, (len(days), 3)).cumsum(axis=0), days, [1, 2, 5])


def test_daily_curves_give_month_end_changes(daily):
    expected = daily.resample("ME").last().diff(12).dropna()
    np.testing.assert_allclose(raw(bp.changes(daily)), expected, atol=1e-12)
    cut_short = bp.changes(daily.loc[:"2012-12-04"])
    assert len(cut_short.data) == len(expected) - 1
    assert "2012-12-04" in cut_short.notes[1]


@pytest.mark.parametrize(
    ("options", "overlap"),
    [
        ({"horizon": "1D"}, 1),
        ({"horizon": "10B"}, 10),
        ({"horizon": "2W"}, 10),
        ({"horizon": "4W", "frequency": "weekly"}, 4),
        ({"horizon": "1Q"}, 3),
        ({"frequency": "daily"}, 260),
    ],
)
def test_overlap_on_any_calendar(daily, options, overlap):
    panel = bp.changes(daily, **options)
    assert panel.overlap == pytest.approx(overlap, rel=0.01)
    assert panel.effective_rows == pytest.approx(len(panel.data) * 3 * overlap / (2 * overlap**2 + 1), rel=0.01)


def test_business_days_are_the_markets_own(daily):
    np.testing.assert_allclose(raw(bp.changes(daily, horizon="10B")), daily.diff(10).dropna(), atol=1e-12)
    assert len(bp.changes(daily.drop(daily.loc["2005-03"].index), horizon="10B").data) == len(daily) - 23 - 20


@pytest.mark.parametrize("overlap", [1, 3, 12])
@pytest.mark.parametrize("years", [10, 55])
def test_overlap_is_estimated_for_a_bare_matrix(overlap, years):
    walks = (random_walk(factor_covariance(), years, seed) for seed in range(20))
    found = [as_panel(walk.diff(overlap).dropna().to_numpy()).overlap for walk in walks]
    assert np.mean(np.array(found) == overlap) >= 0.9


def test_levels_draw_a_warning(curves):
    with pytest.warns(UserWarning, match="looks like yield levels"):
        bp.classical_pca(curves - 4)


def test_a_log_of_a_negative_yield_names_the_cell_and_the_remedy(curves):
    faulty = curves.copy()
    faulty.loc["1999-05-31", 2.0] = -0.3
    with pytest.raises(ValueError, match="1999-05-31 at 2 years is -0.3%.*shifted_log' with a shift above 0.3"):
        bp.changes(faulty, transform="log")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": "year"}, "horizon='year' is unknown"),
        ({"horizon": "10D"}, "does not fit dates"),
        ({"horizon": "50Y"}, "too short"),
        ({"transform": "sqrt"}, "transform='sqrt' is unknown"),
        ({"transform": "shifted_log"}, "shift"),
        ({"shift": 1}, "shift applies"),
        ({"maturities": [4]}, "no maturity 4"),
        ({"start": "01/02/1990"}, "is not a date"),
        ({"start": "2030"}, "No curve lies"),
    ],
)
def test_bad_options(curves, options, message):
    with pytest.raises(ValueError, match=message):
        bp.changes(curves, **options)


def test_bad_curves(curves):
    for faulty, message in [
        (pd.concat([curves, curves.iloc[[5]] + 1]), "two different values.*1982-06-30"),
        (curves.replace(12.52, np.inf).replace(curves.iat[3, 1], np.inf), "infinite at 1982"),
        (curves.astype(object).replace(curves.iat[3, 1], "x"), "holds 'x' at 1982-04-30"),
        (curves.assign(DFF=1), "not maturities in years: 'DFF'"),
        (curves.reset_index(drop=True), "indexed by date"),
        (curves.assign(**{"20Y": 3.0}), "constant: 20"),
    ]:
        with pytest.raises(ValueError, match=message):
            bp.changes(faulty)


def test_the_joint_mean_maximises_the_dense_likelihood():
    rows = rows_with([5, 0.3, 0.3], 60, seed=0) + 1
    rows[:35, 2] = np.nan

    def cost(x):
        C = np.outer(x[3:6], x[3:6]) + np.exp(x[6]) * np.eye(3)
        normal = stats.multivariate_normal
        return -normal(x[:2], C[:2, :2]).logpdf(rows[:35, :2]).sum() - normal(x[:3], C).logpdf(rows[35:]).sum()

    np.testing.assert_allclose(joint_moments(rows, 1)[0], optimize.minimize(cost, np.ones(7)).x[:3], atol=1e-4)


def test_filling_scattered_blanks_keeps_the_fine_shape():
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal(np.zeros(12), smooth_covariance(), 3000)
    holed = np.where(rng.random(rows.shape) < 0.1, np.nan, rows)
    root, butterflies = np.vstack(filled_from_neighbours(holed, np.zeros(12, int))), np.diff(np.eye(12), 2, axis=0)
    np.testing.assert_allclose(*(np.linalg.norm(table @ butterflies.T, axis=0) for table in (root, rows)), rtol=0.05)


def test_no_blank_is_filled_from_another_curve():
    rows = np.random.default_rng(0).normal(size=(60, 1)) * [1, 2, 3, 4]
    holed = rows.copy()
    holed[0, 1] = holed[1, 2:] = np.nan
    holed[0, 2] = 99
    filled, _ = filled_from_neighbours(holed, np.array([0, 0, 1, 1]))
    assert filled[0, 1] == pytest.approx(rows[0, 1]) and np.isnan(filled[1, 2:]).all()


def test_rows_count_for_less_only_where_volatility_clusters():
    rng, dates = np.random.default_rng(0), pd.bdate_range("1990", periods=8000)
    steps = 0.1 * rng.multivariate_normal(np.zeros(3), smooth_covariance()[:3, :3], len(dates))
    sizes = np.repeat(np.exp(0.5 * rng.normal(size=32)), 250)[:, None]
    steady, clustered = (pd.DataFrame(5 + own.cumsum(axis=0), dates, [1, 2, 3]) for own in (steps, steps * sizes))
    assert bp.changes(steady, horizon="1B").effective_rows == 7999
    # The mean of 32 independent variances is as sure as this many Normal rows.
    expected = 2 * 32 / ((sizes**2).var() / (sizes**2).mean() ** 2)
    panel = bp.changes(clustered, horizon="1B")
    assert expected / 2 < panel.effective_rows < 2 * expected and "volatility clusters" in repr(panel)
    assert panel.with_overlap(1).effective_rows == 7999 and bp.changes(clustered).clustering == 1


def test_the_gilts_known_values(gilts):
    assert gilts.data.shape == (648, 30)
    assert (gilts.maturities[0], gilts.maturities[-1], round(gilts.effective_rows)) == (1.5, 16, 81)
    rows = 100 * raw(gilts)
    assert [rows[10].std(), rows[10].mean(), (2 * rows[10] - rows[9] - rows[11]).std()] == pytest.approx(
        [119.04, -6.79, 1.55], abs=0.005
    )
    pca = bp.classical_pca(gilts)
    np.testing.assert_allclose(pca.eigenvalues, [45.43699, 4.70471, 0.48293], atol=5e-6)
    np.testing.assert_allclose(100 * pca.explained_variance_ratio, [89.558, 9.273, 0.952], atol=5e-4)
    assert bp.ppca(gilts).sigma ** 2 == pytest.approx(0.00406493, abs=5e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_moments_of_a_ragged_panel_are_at_the_maximum_of_the_likelihood(seed):
    """No small change in the mean or the loadings raises SciPy's log density of what was observed."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(120, 2)) @ rng.normal(size=(2, 8)) + 0.01 * rng.normal(size=(120, 8))
    values[:100, 5:] = np.nan
    mean, covariance = joint_moments(values, 2)
    variances, axes = np.linalg.eigh(covariance)
    noise = variances[:-2].mean()
    best = np.column_stack([mean, axes[:, -2:] * np.sqrt(variances[-2:] - noise)])

    def log_likelihood(fit):
        matrix = fit[:, 1:] @ fit[:, 1:].T + noise * np.eye(8)
        early = stats.multivariate_normal(fit[:5, 0], matrix[:5, :5]).logpdf(values[:100, :5]).sum()
        return early + stats.multivariate_normal(fit[:, 0], matrix).logpdf(values[100:]).sum()

    for step in 1e-4 * rng.normal(size=(20, *best.shape)):
        assert max(log_likelihood(best + step), log_likelihood(best - step)) < log_likelihood(best)
