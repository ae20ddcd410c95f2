import subprocess
import sys
import warnings
from unittest.mock import Mock

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from sklearn.decomposition import FactorAnalysis
from truth import factor_covariance, fit, random_walk, rows_with

import bayespca as bp
from bayespca.model.priors import ARD, Neutral, Normal, Smooth, matrix_f_loadings
from bayespca.panel.panel import as_panel
from bayespca.panel.positions import observed_standard_deviations, positions
from bayespca.sampling import compiled, samplers
from bayespca.sampling.runs import GIBBS, NUTS
from bayespca.studies.held_out import _chosen


def assert_same_posterior(first, second):
    """Means and tail quantiles of (chain, draw, quantity) agree within Monte Carlo error."""
    for options, statistic in [({}, lambda x: x.mean(axis=(0, 1)))] + [
        ({"method": "quantile", "prob": p}, lambda x, p=p: np.quantile(x, p, axis=(0, 1))) for p in (0.1, 0.9)
    ]:
        errors = [az.mcse(az.from_dict({"posterior": {"x": x}}), **options)["x"].values for x in (first, second)]
        assert (np.abs(statistic(first) - statistic(second)) < 4.5 * np.hypot(*errors)).all()


def entries(W, sigma):
    C = W @ W.mT + sigma[..., None, None] ** 2 * np.eye(W.shape[2])
    return np.concatenate([C[..., *np.triu_indices(W.shape[2])], np.linalg.eigvalsh(C)], axis=2)


@pytest.mark.slow
def test_the_posterior_is_that_of_a_plain_pymc_model():
    rows = rows_with([4, 1.5, 0.2, 0.2, 0.2], 30, seed=3)
    ours = fit(rows, n_components=2, prior=Normal(w_scale=1, sigma_scale=1), overlap=1, draws=2000).idata.posterior
    with pm.Model():
        W, sigma = pm.Normal("W", shape=(5, 2)), pm.HalfNormal("sigma")
        pm.MvNormal("y", np.zeros(5), W @ W.T + sigma**2 * np.eye(5), observed=rows - rows.mean(axis=0))
        plain = pm.sample(3000, chains=4, random_seed=1, progressbar=False, target_accept=0.9).posterior
    assert_same_posterior(*(entries(found["W"].values, found["sigma"].values) for found in (ours, plain)))
    assert_same_posterior(ours["W"].values.reshape(4, -1, 10) ** 2, plain["W"].values.reshape(4, -1, 10) ** 2)


@pytest.mark.slow
def test_a_prior_given_as_a_function(ragged, tmp_path):
    def by_hand():
        pm.Normal("W", 0, pm.Deterministic("scale", pm.math.constant(1.0)), dims=("maturity", "component"))
        pm.HalfNormal("sigma", 1)

    own, built_in = fit(ragged, prior=by_hand), fit(ragged, prior=Normal(w_scale=1, sigma_scale=1))
    assert own.diagnose().ok and "scale" in own.idata.posterior
    assert_same_posterior(*(found.idata.posterior["loadings"].values.reshape(4, 1000, -1) for found in (own, built_in)))
    own.save(tmp_path / "own.nc")
    assert bp.load(tmp_path / "own.nc").compare().equals(own.compare())
    with pytest.raises(ValueError, match="must create a PyMC variable named 'sigma'"):
        fit(ragged, prior=lambda: pm.Normal("W", dims=("maturity", "component")))
    with pytest.raises(ValueError, match="density is finite"):
        fit(
            ragged, prior=lambda: (by_hand(), pm.Potential("impossible", pm.math.log(-pm.Model.get_context()["sigma"])))
        )


@pytest.mark.parametrize("prior", [Normal(w_scale=1, sigma_scale=0.3), Neutral(w_scale=2, sigma_scale=0.3)])
@pytest.mark.parametrize("attempts", [NUTS, GIBBS], ids=["nuts", "gibbs"])
@pytest.mark.slow
def test_simulation_based_calibration(prior, attempts, monkeypatch):
    monkeypatch.setattr(samplers.LatentSampler, "attempts", attempts)
    rng, ranks = np.random.default_rng(0), []
    template = as_panel(rng.normal(size=(25, 4)), overlap=1)
    for seed in range(200):
        W = rng.normal(size=(4, 2)) if isinstance(prior, Normal) else matrix_f_loadings(np.eye(4), np.full(2, 2.0), rng)
        sigma = np.abs(rng.normal(0, 0.3))
        rows = rng.normal(size=(25, 2)) @ W.T + sigma * rng.normal(size=(25, 4))
        # The model's mean is zero, so these rows go in as they are and not demeaned.
        panel = bp.Panel(template.data.copy(data=rows), template.mean, template.spans, given_overlap=1)
        with warnings.catch_warnings(action="ignore", category=bp.DiagnosticsWarning):
            found = fit(panel, n_components=2, prior=prior, chains=1, draws=396, random_seed=seed).idata.posterior
        draws = entries(found["W"].values[:, ::4], found["sigma"].values[:, ::4])[0]
        ranks.append((draws < entries(W[None, None], np.full((1, 1), sigma))[0]).sum(axis=0))
    counts = [np.bincount(column // 10, minlength=10) for column in np.transpose(ranks)]
    assert min(stats.chisquare(count).pvalue for count in counts) > 0.01 / len(counts)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("panel", {}),
        ("panel", {"prior": Normal()}),
        ("panel", {"prior": Smooth(), "views": [bp.views.Volatility(10, 130)]}),
        ("ragged", {"noise": "diagonal", "n_components": 2}),
    ],
)
@pytest.mark.slow
def test_the_two_samplers_agree(request, data, options, monkeypatch):
    found = []
    for attempts in (NUTS, GIBBS):
        monkeypatch.setattr(samplers.LatentSampler, "attempts", attempts)
        result = fit(request.getfixturevalue(data), **options)
        assert result.diagnose().ok
        C = result.covariance().values
        found.append(np.concatenate([C[..., *np.triu_indices(8)], np.linalg.eigvalsh(C)], axis=2))
    assert_same_posterior(*found)


@pytest.mark.parametrize(
    ("bad_runs", "method"), [(1, "target_accept 0.95"), (2, "3 sweeps"), (3, "12 sweeps"), (4, "48 sweeps")]
)
def test_where_nuts_fails_twice_gibbs_takes_over_and_thins_until_it_mixes(panel, monkeypatch, bad_runs, method):
    sample, runs = samplers.LatentSampler.sample, []

    def stuck_at_first(self, run):
        runs.append(run)
        draws, statistics = sample(self, run)
        draws["sigma"][: run.draws] *= 2 if len(runs) <= bad_runs else 1
        return draws, statistics

    monkeypatch.setattr(samplers.LatentSampler, "sample", stuck_at_first)
    diagnosis = fit(panel).diagnose()
    assert diagnosis.ok and len(runs) == bad_runs + 1 and method in diagnosis.notes[-1]


def test_gilts_at_the_defaults(gilt_fit):
    assert not gilt_fit.idata.sample_stats["diverging"].any()
    table = az.summary(gilt_fit.idata, var_names=["loadings", "eigenvalues", "sigma"], round_to="none")
    assert table["r_hat"].max() <= 1.01 and table["ess_bulk"].min() >= 2000
    np.testing.assert_allclose(
        np.median(gilt_fit.draws("eigenvalues"), axis=0), gilt_fit.classical.eigenvalues, rtol=0.07
    )


@pytest.mark.parametrize("pattern", ["boe_monthly_*.xlsx", "boe_real_monthly_*.xlsx"])
def test_the_longest_gilts_stress_is_like_the_ten_year_one(real, pattern):
    curves = bp.read_curves(*sorted(real.glob(pattern)))
    found = fit(bp.changes(curves, maturities=range(3, 41)), volatility="conditional")
    rises = bp.risk_model(found).stresses()["by_maturity"].sel(direction="up", statistic="predictive")
    assert found.diagnose().ok and 0.55 < rises.sel(maturity=40) / rises.sel(maturity=10) < 1.25


@pytest.mark.parametrize("maturities", [range(1, 41), [1, 2, 5, 10, 15, 20, 25, 30, 40]])
@pytest.mark.filterwarnings("ignore::bayespca.DiagnosticsWarning")
def test_a_barely_seen_long_end_leaves_well_seen_positions_alone(gilt_curves, maturities):
    panel = bp.changes(gilt_curves, maturities=maturities)
    found = fit(panel)
    weights = positions(
        panel, [panel.columns.find(legs) for legs in ([20], [10, 15], [15, 20], [10, 20], [2, 5, 10])]
    ).to_numpy()
    own, adjusted = found.estimate.covariances(), found.estimate.covariances("observed")
    np.testing.assert_allclose(
        np.median(adjusted.standard_deviations(weights), axis=0),
        observed_standard_deviations(panel, weights),
        rtol=0.06,
    )
    np.testing.assert_allclose(*(np.median(draws.standard_deviations(), axis=0) for draws in (adjusted, own)), rtol=0.3)


@pytest.mark.parametrize("data", ["panel", "dense", "ragged", pytest.param("gilts", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": Normal()},
        {"prior": Smooth()},
        {"prior": ARD()},
        {"noise": "diagonal"},
        {"scores": "normal"},
        {"scores": "student_t"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_every_model_passes_and_survives_saving(request, data, options, tmp_path):
    panel, method = request.getfixturevalue(data), bp.fit_bolt_on if "scores" in options else bp.fit
    if data == "ragged" and "scores" in options:
        with pytest.raises(ValueError, match="without gaps"):
            method(panel, **options)
        return
    found = method(panel, random_seed=1, progressbar=False, **options)
    assert found.diagnose().ok
    found.save(tmp_path / "fit.nc")
    again = bp.load(tmp_path / "fit.nc")
    assert again.idata.identical(found.idata) and again.settings == found.settings and repr(again) == repr(found)
    assert again.covariance("observed", draws=5).identical(found.covariance("observed", draws=5))
    assert bp.risk_model(again).scenarios(n=10).identical(bp.risk_model(found).scenarios(n=10))


def test_diagonal_noise_is_factor_analysis():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20_000, 3)) @ rng.normal(size=(3, 10)) + rng.uniform(0.3, 1, 10) * rng.normal(
        size=(20_000, 10)
    )
    found, theirs = fit(rows, noise="diagonal"), FactorAnalysis(3, tol=1e-8, svd_method="lapack").fit(rows)
    np.testing.assert_allclose(found.compare()["mean"], theirs.get_covariance(), rtol=0.01, atol=2e-3)
    np.testing.assert_allclose(found.draws("sigma").mean(axis=0) ** 2, theirs.noise_variance_, rtol=0.01)
    np.testing.assert_allclose(found.draws("eigenvalues")[0], np.linalg.eigvalsh(found.covariance()[0, 0])[:-4:-1])


def test_smoothing_brings_noisy_loadings_nearer_the_truth():
    maturities = np.arange(1.0, 31)
    panel = bp.changes(random_walk(factor_covariance(maturities, 0.05), 5, 0, maturities), horizon="1M")
    truth = np.linalg.eigh(factor_covariance(maturities))[1][:, -2]
    misses = [
        1 - abs(fit(panel, n_components=2, prior=prior).draws("components")[..., 1] @ truth).mean()
        for prior in (Smooth(), Neutral())
    ]
    assert misses[0] < misses[1] / 2


@pytest.mark.parametrize("rank", [2, 4])
@pytest.mark.slow
def test_ard_and_the_held_out_score_find_the_rank(rank):
    rows = rows_with([12, 7, 4, 2][:rank] + [0.25] * (14 - rank), 400, seed=rank)
    chances = fit(rows, n_components=6, prior=ARD()).components_in_use()
    assert chances.idxmax() == rank and chances[rank] > 0.9
    with warnings.catch_warnings(action="ignore", category=bp.DiagnosticsWarning):
        table = bp.held_out({k: fit(rows, n_components=k, draws=300) for k in (rank - 1, rank, rank + 1)})
    assert table.index[0] == rank and table.index[table["chosen"]].tolist() == [rank]
    assert table.at[rank - 1, "difference"] < -4 * table.at[rank - 1, "se"]


@pytest.mark.parametrize(
    ("differences", "chosen"), [([0, -0.019, -0.5], 2), ([0, -0.021, -0.5], 3), ([-0.1, 0, -0.01], 1)]
)
def test_the_fewest_components_within_two_standard_errors_are_chosen(differences, chosen):
    table = pd.DataFrame({"log_score": differences, "difference": differences, "se": 0.01}, [3, 2, 1])
    assert table.index[_chosen(table, [3, 2, 1])].tolist() == [chosen]


def test_student_t_scores_recover_their_degrees_of_freedom():
    rng, df = np.random.default_rng(0), np.array([4.0, 8.0])
    rows = np.column_stack([rng.standard_t(df, (8000, 2)) * [5, 1], rng.normal(0, 0.1, 8000)])
    found = bp.fit_bolt_on(rows, n_components=2, scores="student_t", random_seed=1, progressbar=False).summary(
        ci_prob=0.99
    )
    assert ((found.loc["df", "lower"] < df) & (df < found.loc["df", "upper"])).all()
    np.testing.assert_allclose(found.loc["df", "median"], df, rtol=0.2)


def test_a_seed_repeats_a_fit_and_a_fresh_one_is_recorded(panel, example_fit):
    assert fit(panel).idata["posterior"].identical(example_fit.idata["posterior"])
    fresh = bp.fit(panel, progressbar=False)
    assert not np.array_equal(fresh.draws("sigma"), example_fit.draws("sigma"))
    np.testing.assert_array_equal(fit(panel, random_seed=fresh.settings.random_seed).draws("W"), fresh.draws("W"))


@pytest.mark.slow
def test_a_fresh_compile_repeats_a_cached_one_and_needs_no_writable_cache(panel, tmp_path):
    script = (
        "import bayespca as bp, numba.core.caching as caching\n"
        "def refuse(self): raise OSError('read-only')\n"
        "caching._CacheLocator.ensure_cache_path = refuse\n"
        "fit = bp.fit(bp.changes(bp.example_curves()), noise='diagonal', random_seed=1, progressbar=False)\n"
        "print(fit.draws('sigma').sum().hex())"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == fit(panel, noise="diagonal").draws("sigma").sum().hex()


def test_new_data_sizes_and_priors_compile_nothing(example_fit):
    before = compiled._compile.cache_info().misses
    fit(rows_with([9, 5, 3, 1, 0.1, 0.1, 0.1], 200, seed=0), n_components=4, prior=Normal())
    assert compiled._compile.cache_info().misses == before


def test_an_interrupted_run_is_never_a_fit(ragged, monkeypatch):
    sample, started = nutpie.sample, []

    def interrupted(*arguments, **options):
        started.append(Mock(wraps=sample(*arguments, **options)))
        started[-1].wait.side_effect = KeyboardInterrupt
        return started[-1]

    monkeypatch.setattr(nutpie, "sample", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(ragged, draws=200_000)
    assert [sampler.cancel.call_count for sampler in started] == [1]


@pytest.mark.parametrize("bad_runs", [0, 1, 2, 3])
def test_a_run_with_divergences_is_repeated_with_smaller_steps(panel, monkeypatch, bad_runs):
    sample, runs = samplers.sample_density, []

    def diverging_at_first(density, run):
        runs.append(run)
        positions, statistics = sample(density, run)
        statistics["diverging"][0, 0] |= len(runs) <= bad_runs
        return positions, statistics

    monkeypatch.setattr(samplers, "sample_density", diverging_at_first)
    monkeypatch.setattr(samplers.LatentSampler, "attempts", NUTS)
    with warnings.catch_warnings(action="ignore", category=bp.DiagnosticsWarning):
        diagnosis = bp.fit(panel, random_seed=1, progressbar=False).diagnose()
    assert [run.attempt.target_accept for run in runs] == [0.8, 0.95, 0.99][: bad_runs + 1]
    assert len({run.seed for run in runs}) == len(runs)
    assert diagnosis.ok == (bad_runs < 3)
    assert any("Sampled again" in note for note in diagnosis.notes) == (bad_runs > 0)


@pytest.mark.slow
def test_intervals_cover_the_truth_when_rows_overlap_and_not_if_that_is_ignored():
    truth, hits = 12 * np.linalg.eigvalsh(factor_covariance())[:-4:-1], {None: [], 1: []}
    for seed in range(150):
        panel = bp.changes(random_walk(factor_covariance(), 30, seed))
        for overlap, found in hits.items():
            draws = fit(panel, overlap=overlap, chains=2, random_seed=seed).draws("eigenvalues")
            lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
            found.append((lower < truth) & (truth < upper))
    np.testing.assert_allclose(np.mean(hits[None], axis=0), 0.9, atol=0.06)
    assert np.mean(hits[1]) < 0.6


def faulty(row, column, value):
    frame = pd.DataFrame(rows_with([5, 3, 2, 1, 1], 50, seed=0), columns=list("abcde")).astype(object)
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (faulty(7, "b", "n/a"), {}, "Column 'b' holds 'n/a' at 7"),
        (faulty(7, "b", np.inf), {}, "Column b is infinite at 7"),
        (faulty(slice(None), "b", np.nan), {}, "empty: b"),
        (faulty(slice(None), "b", 1.0), {}, "constant: b"),
        (faulty(slice(3, None), "b", np.nan), {}, "too few rows.*: b"),
        (faulty(7, slice(None), np.nan), {}, "rows are empty: 7"),
        (faulty(0, "a", 0)[:4], {}, "too few rows"),
        (rows_with([5, 3, 2, 0, 0], 50, seed=0), {}, "rank 3"),
        (np.zeros(9), {}, "1-D"),
        (np.zeros((3, 1001)), {}, "past the limit"),
        *(
            (faulty(0, "a", 0), options, message)
            for options, message in [
                ({"n_components": 5}, "needs at least 6 maturities"),
                ({"n_components": 2.5}, "whole number"),
                ({"noise": "full"}, "noise='full' is unknown"),
                ({"prior": "normal"}, "prior='normal' is unknown"),
                ({"prior": Normal}, "is unknown"),
                ({"prior": Smooth()}, "needs maturities"),
                ({"views": [bp.views.Volatility(1, 100)]}, "needs maturities"),
                ({"overlap": 0.5}, "at least 1"),
                ({"draws": 10**8}, "past the limit"),
                ({"random_seed": -1}, "random_seed"),
            ]
        ),
    ],
)
def test_bad_input_is_refused_before_compiling(data, options, message, monkeypatch):
    monkeypatch.delattr(compiled, "_compile")
    with pytest.raises(ValueError, match=message):
        fit(data, **options)
