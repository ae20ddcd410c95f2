import warnings

import numpy as np
import pytest
from truth import factor_covariance, fit, random_walk, rows_with

import bayespca as bp


def judged(rows, **options):
    """The diagnosis, checking that a fit warns exactly when it fails."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        diagnosis = fit(rows, **options).diagnose()
    assert [warning.category for warning in caught] == [bp.DiagnosticsWarning] * (not diagnosis.ok)
    return diagnosis


@pytest.mark.parametrize("years", [5, 7, 10, 20])
def test_gilt_windows_converge(gilt_curves, gilts, years):
    for start in range(1970, 2026 - years, 2):
        assert judged(bp.changes(gilt_curves, start=start, end=start + years - 1, maturities=gilts.maturities)).ok, (
            start
        )


@pytest.mark.slow
def test_every_five_years_of_the_example_converge(curves):
    for start in range(1982, 2016):
        assert judged(bp.changes(curves, start=start, end=start + 4)).ok, start


def test_more_maturities_than_rows(gilt_curves):
    panel = bp.changes(gilt_curves, start=2020, maturities=np.arange(1, 40.5, 0.5))
    assert panel.data.shape == (48, 79) and judged(panel).ok


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("h15_daily.csv", (497, 9)),
        ("jgbcme_all.csv", (440, 11)),
        ("lw_monthly.xlsx", (398, 360)),
        ("ecb_wide_pivoted.csv", (232, 10)),
        ("fbfitted.txt", (360, 18)),
    ],
)
def test_other_markets_converge(real, name, shape):
    panel = bp.changes(bp.read_curves(real / name, maturity_unit="months" if name == "fbfitted.txt" else None))
    assert panel.data.shape == shape and judged(panel).ok


@pytest.mark.parametrize("factor", [1e4, 1e-4])
def test_scale_changes_nothing_else(panel, example_fit, factor):
    scaled = fit(panel.values * factor, overlap=12)
    assert scaled.diagnose().ok
    medians = [np.median(found.draws("eigenvalues"), axis=0) for found in (scaled, example_fit)]
    np.testing.assert_allclose(medians[0] / factor**2, medians[1], rtol=0.02)


@pytest.mark.parametrize("decimals", [4, 6])
def test_rank_three_plus_rounding(decimals):
    found = fit(rows_with([40, 4, 0.4] + [0] * 27, 600, seed=0).round(decimals))
    assert found.diagnose().ok
    assert np.median(found.draws("sigma")) == pytest.approx(10.0**-decimals / np.sqrt(12), rel=0.03)


def test_equal_first_eigenvalues_converge_and_are_reported(example_fit):
    diagnosis = judged(rows_with([5, 5, 1] + [0.01] * 27, 81, seed=0))
    assert diagnosis.ok and any("PC1 and PC2 cannot be told apart" in note for note in diagnosis.notes)
    assert example_fit.diagnose().notes == ()


def test_four_years_are_refused_with_the_history_needed():
    with pytest.raises(ValueError, match=r"count as 4.5 independent ones.*about 4.4 years of curves"):
        fit(bp.changes(random_walk(factor_covariance(), 4, 0)))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("eigenvalues", "message"),
    [
        ([9, 3] + [0.1] * 18, "support only k = 2"),
        ([1] * 20, "support no component"),
        ([9, 3, 1, 1] + [0.02] * 16, "PC3 and PC4 are tied"),
    ],
)
def test_weak_last_components_converge_and_are_noted(eigenvalues, message, seed):
    diagnosis = judged(rows_with(eigenvalues, 300, seed))
    assert diagnosis.ok and message in " ".join(diagnosis.notes)


@pytest.fixture(scope="module")
def weak_third():
    """Five benchmarks quoted to a basis point, whose curvature is barely above their noise."""
    maturities = np.array([2.0, 3, 5, 7, 10])
    W = np.column_stack([np.full(5, 0.18), [-0.08, -0.04, 0, 0.04, 0.08], [-0.006, 0.004, 0.008, 0.002, -0.008]])
    return random_walk(W @ W.T + 0.015**2 * np.eye(5), 16, 0, maturities).round(2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": bp.priors.Normal()},
        {"prior": bp.priors.Smooth()},
        {"noise": "diagonal"},
        {"views": [bp.views.Volatility(10, 70)]},
    ],
    ids=str,
)
@pytest.mark.slow
def test_a_weak_third_component_converges_under_any_option(weak_third, options):
    for seed in range(3):
        assert judged(bp.changes(weak_third), random_seed=seed, **options).ok


def test_the_fit_says_which_sampler_ran_and_advises_no_other_k(weak_third, example_fit):
    found = fit(bp.changes(weak_third))
    assert (found.diagnose().sampler, example_fit.diagnose().sampler) == ("gibbs", "nuts")
    assert "Gibbs" in repr(found) and "NUTS" in repr(example_fit)
    assert "n_components" not in repr(found)


def test_eigenvalues_five_times_apart_are_not_called_tied():
    rows = np.linalg.qr(rows_with([1] * 5, 13, 0))[0] * np.sqrt([400, 40, 5, 1, 0.2])
    assert not any("are tied" in note for note in judged(rows, overlap=1).notes)


def test_too_few_draws_fail_and_say_so(panel):
    assert "Take more draws." in judged(panel, draws=30).problems


def test_where_only_the_models_own_covariance_extrapolates_risk_does_not_and_the_fit_says_so(real):
    found = fit(bp.changes(bp.read_curves(real / "lw_monthly.xlsx"), maturities=np.arange(0.5, 30.5, 0.5)))
    assert found.diagnose().ok and "extrapolation" in [note.kind for note in found.diagnose().notes]
    rises = bp.risk_model(found).stresses()["by_maturity"].sel(direction="up", statistic="predictive")
    assert rises.sel(maturity=30) < 1.2 * rises.sel(maturity=10)
