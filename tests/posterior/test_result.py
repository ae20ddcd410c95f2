import os
import warnings

import arviz as az
import h5py
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from truth import MATURITIES, factor_covariance, fit, random_walk, rows_with, smooth_covariance

import bayespca as bp
from bayespca._utils.intervals import standard_error_of_mean, summarise
from bayespca.covariance.factored import Covariances
from bayespca.posterior.convergence import convergence
from bayespca.posterior.diagnostics import diagnose_scores
from bayespca.studies.held_out import purged


@given(st.integers(0, 100), st.sampled_from([-0.5, 0, 0.6, 0.95]), st.sampled_from([0, 1]), st.sampled_from([200, 333]))
def test_convergence_statistics_are_arvizs(seed, memory, offset, draws):
    values = signal.lfilter([1], [1, -memory], np.random.default_rng(seed).standard_t(3, (4, draws, 2)), axis=1)
    values[0] += offset
    tree = az.from_dict({"posterior": {"x": values}})
    r_hat, bulk, tail = convergence(values).T
    np.testing.assert_allclose(r_hat, az.rhat(tree)["x"], rtol=3e-4)
    np.testing.assert_allclose(bulk, az.ess(tree)["x"], rtol=0.02)
    np.testing.assert_allclose(tail, az.summary(tree, round_to="none")["ess_tail"], rtol=1e-4)


def test_a_stuck_chain_or_a_divergence_fails(example_fit):
    posterior, statistics = (
        example_fit.idata[name].to_dataset().copy(deep=True) for name in ("posterior", "sample_stats")
    )
    assert diagnose_scores(posterior, statistics).ok
    posterior["eigenvalues"][0], statistics["diverging"][1, 5] = posterior["eigenvalues"][0, 0], True
    problems = diagnose_scores(posterior, statistics).problems
    assert {problem.kind for problem in problems} == {"divergences", "r_hat", "ess", "remedy"}
    assert "1 of 4000 draws diverged" in problems[0]


@pytest.mark.parametrize("residual", ["model", "observed"])
def test_the_comparison_summarises_the_dense_draws(example_fit, residual):
    found, C = example_fit.compare(residual, ci_prob=0.8), example_fit.covariance(residual).values.reshape(-1, 8, 8)
    A, sd = np.cov(example_fit.panel.values.T), np.sqrt(C.diagonal(0, 1, 2))
    eigenvalues, vectors = np.linalg.eigh(C)
    np.testing.assert_allclose(found["classical"], A)
    np.testing.assert_allclose(found["mean"], C.mean(axis=0))
    np.testing.assert_allclose([found["lower"], found["upper"]], np.quantile(C, [0.1, 0.9], axis=0))
    butterfly = np.array([0, 0, 0, -1, 0, 2, 0, -1])
    expected = {
        "volatility": sd,
        "correlation": C / sd[:, None] / sd[..., None],
        "eigenvalues": eigenvalues[:, :-4:-1],
        "explained_variance_ratio": eigenvalues[:, :-4:-1] / eigenvalues.sum(axis=1, keepdims=True),
        "angle": np.degrees(np.arccos(abs((vectors * np.linalg.eigh(A)[1]).sum(axis=1))))[:, :-4:-1],
        "position_sd": np.sqrt(butterfly @ C @ butterfly),
    }
    for name, draws in expected.items():
        upper = found.sel(position="2Y/5Y/10Y butterfly", statistic="upper")[name]
        np.testing.assert_allclose(upper, np.quantile(draws, 0.9, axis=0), rtol=1e-6)
    np.testing.assert_allclose(found["misfit"], A - bp.ppca(covariance=A).covariance, atol=1e-12)


def test_risk_takes_the_models_leading_scores_and_gives_each_other_direction_its_own_law(example_fit):
    spectrum, U = np.linalg.eigh(example_fit.panel.second_moment(3))
    model, risk = (U.T @ example_fit.covariance(name).values.reshape(-1, 8, 8) @ U for name in ("model", "observed"))
    np.testing.assert_allclose(risk[:, 5:, 5:], model[:, 5:, 5:], atol=1e-10)
    rows, mix = example_fit.panel.effective_rows, np.array([3, -2, 1, 0, 0.2, 0, 0, 0])
    for weights in (np.eye(8)[0], np.eye(8)[4], mix):
        ratios = rows * (weights**2 @ spectrum) / (weights @ risk @ weights)
        assert stats.kstest(ratios[::4], stats.chi2(rows).cdf).pvalue > 0.01


@pytest.mark.parametrize("noise", ["isotropic", "diagonal"])
def test_the_gilts_butterfly(gilts, noise):
    found = fit(gilts, noise=noise)
    own, adjusted = (found.compare(residual).sel(position="9Y/10Y/11Y butterfly") for residual in ("model", "observed"))
    assert 100 * adjusted["position_sd"].sel(statistic="median").item() == pytest.approx(1.55, rel=0.1)
    assert own["misstated"] and not adjusted["misstated"] and "overstates" in own.attrs["findings"]


@pytest.mark.parametrize("noise", ["isotropic", "diagonal"])
def test_a_narrow_butterfly_is_overstated_by_noise_and_mended_by_the_observed_residual(dense, noise):
    found, rows = fit(dense, noise=noise), dense.data.to_pandas()
    own, adjusted = (found.compare(residual).sel(position="9Y/10Y/11Y butterfly") for residual in ("model", "observed"))
    observed = (2 * rows[10] - rows[9] - rows[11]).std()
    assert adjusted["position_sd"].sel(statistic="median").item() == pytest.approx(observed, rel=0.1)
    assert own["misstated"] and not adjusted["misstated"]


def test_the_observed_residual_with_a_ragged_long_end():
    truth, ratios = 12 * smooth_covariance(), []
    weights = np.vstack([np.diff(np.eye(12), 2, axis=0)[-4:], np.diff(np.eye(12), axis=0)[-3:]])
    for seed in range(6):
        curves = random_walk(smooth_covariance(), 55, seed)
        curves.iloc[:240, -3:] = curves.iloc[:480, -1] = np.nan
        draws = fit(bp.changes(curves, maturities="all")).estimate.covariances("observed")
        ratios.append(
            np.median(draws.standard_deviations(weights), axis=0) / np.sqrt(np.diag(weights @ truth @ weights.T))
        )
    np.testing.assert_allclose(np.median(ratios, axis=0), 1, atol=0.25)


def test_leading_eigenvalues_of_wide_draws_are_numpys():
    rng = np.random.default_rng(0)
    for noise in (0.1, 5, 12):
        draws = Covariances(
            rng.normal(size=(60, 2)) + 0.1 * rng.normal(size=(9, 60, 2)), 2, noise * rng.random((9, 60))
        )
        np.testing.assert_allclose(draws.leading()[0], np.linalg.eigvalsh(draws.dense())[:, :-3:-1], rtol=1e-8)


def test_scores_and_missing_changes_cover_the_truth():
    rng, (spectrum, U) = np.random.default_rng(0), np.linalg.eigh(factor_covariance(noise=0))
    W, z = bp.identify(U[:, -3:] * np.sqrt(spectrum[-3:])), rng.normal(size=(3000, 3))
    z = np.linalg.qr(z - z.mean(axis=0))[0] * np.sqrt(3000)
    rows = pd.DataFrame(z @ W.T + 0.03 * rng.normal(size=(3000, 12)) + 0.1, columns=MATURITIES)
    gappy = rows.copy()
    gappy.iloc[:1000, -3:] = np.nan
    found = fit(gappy)
    scores, missing = found.scores(), found.missing()
    assert ((scores["lower"] < z) & (z < scores["upper"])).mean() == pytest.approx(0.91, abs=0.04)
    assert rows.stack()[missing.index].between(missing["lower"], missing["upper"]).mean() == pytest.approx(
        0.9, abs=0.03
    )
    assert (found.reconstruct().values - z @ W.T - 0.1).std() < 0.02
    entry = found.compare().sel(maturity=1, maturity_other=25)
    assert (entry["rows"], entry["first_row"], entry["last_row"]) == (2000, 1000, 2999)


@pytest.mark.slow
def test_arviz_works_on_a_fit(panel, ragged, bolt_on):
    for found in (fit(panel, overlap=1), fit(ragged, overlap=1)):
        assert len(az.summary(found.idata, var_names="eigenvalues")) == 3
        for plot in (az.plot_trace, az.plot_rank):
            assert plot(found.idata, var_names=["eigenvalues", "sigma"]).viz["figure"].item().axes
        assert az.plot_energy(found.idata).viz["figure"].item().axes
        assert az.plot_ppc_dist(found.idata).viz["figure"].item().axes
        plt.close("all")
        terms, C = found.add_log_likelihood().log_likelihood["changes"], found.covariance().values[1, 7]
        seen = ~np.isnan(row := found.panel.values[5])
        assert terms[1, 7, 5] == pytest.approx(stats.multivariate_normal(cov=C[np.ix_(seen, seen)]).logpdf(row[seen]))
        with warnings.catch_warnings(action="ignore"):
            assert 15 < az.loo(found.idata).p < 80
            assert az.loo_pit(found.idata)["changes"].mean() == pytest.approx(0.5, abs=0.03)
            assert az.plot_loo_pit(found.idata).viz["figure"].item().axes
    with pytest.warns(UserWarning, match="leaving one out leaks"):
        assert bolt_on.add_log_likelihood().log_likelihood["changes"].shape == (4, 1000, 444)


def test_the_tracks_side_by_side(example_fit, bolt_on):
    table = bp.compare_tracks(example_fit, bolt_on)
    width = table.xs("upper", axis=1, level=1) - table.xs("lower", axis=1, level=1)
    fixed = width.index.str.contains("degrees|hedged")
    np.testing.assert_allclose(width.loc[fixed, "bolt_on"], 0, atol=1e-5)
    assert (width["latent"] > 0.03).all() and (width.loc[~fixed, "bolt_on"] > 0.03).all()


def test_held_out_blocks_share_no_month_with_the_rest(panel, example_fit, bolt_on):
    assert sorted(set(range(444)) - set(purged(panel.spans, np.arange(100, 150)))) == list(range(89, 161))
    table = bp.held_out({"classical": example_fit.classical, "t": bolt_on, "latent": example_fit}, folds=2)
    rows, total = (panel.data + panel.mean).values, 0
    for seen, unseen in ((rows[233:], rows[:222]), (rows[:211], rows[222:])):
        total += stats.multivariate_normal(seen.mean(axis=0), np.cov(seen.T)).logpdf(unseen).sum()
    assert table.at["classical", "log_score"] == pytest.approx(total / 444)
    assert np.isfinite(table).all().all()


def test_the_error_of_a_mean_allows_for_overlap():
    series = np.lib.stride_tricks.sliding_window_view(np.random.default_rng(0).normal(size=(400, 411)), 12, 1).sum(
        axis=2
    )
    assert np.mean([standard_error_of_mean(row, 12) for row in series]) == pytest.approx(
        series.mean(axis=1).std(), rel=0.15
    )


@pytest.mark.slow
def test_the_tail_check_sees_a_jump():
    walks = [random_walk(factor_covariance(), 40, seed) for seed in range(20)]
    chances = np.array([fit(bp.changes(walk), chains=2).tails()["p_value"] for walk in walks])
    assert (chances < 0.05).mean() < 0.1 and chances.mean() == pytest.approx(0.5, abs=0.1)
    curves = walks[1]
    curves.iloc[200:] += 8
    assert fit(bp.changes(curves)).tails().at[("10Y", "kurtosis"), "p_value"] < 0.01


def test_a_bare_matrix_with_any_labels_survives_saving(tmp_path):
    rows = pd.DataFrame(
        rows_with([9, 3, 0.1, 0.1], 90, 0), pd.period_range("2000", periods=90, freq="M"), ["a/b", 2, ("c", 1), "é"]
    )
    found = fit(rows, n_components=2)
    found.save(tmp_path / "bare.nc")
    assert bp.load(tmp_path / "bare.nc").summary().equals(found.summary())


def test_saving_is_atomic_and_versioned(example_fit, tmp_path, monkeypatch):
    example_fit.save(path := tmp_path / "fit.nc")
    assert az.from_netcdf(path).posterior["W"].shape == (4, 1000, 8, 3) and "nutpie" in bp.load(path).versions
    before = path.read_bytes()

    def crash(descriptor):
        raise OSError(28, "disk full")

    monkeypatch.setattr(os, "fsync", crash)
    with pytest.raises(OSError, match="disk full"):
        example_fit.save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before
    (newer := tmp_path / "newer.nc").write_bytes(before)
    with h5py.File(newer, "r+") as file:
        file.attrs["bayespca_format"] = 99
    with pytest.raises(ValueError, match="format 99.*Upgrade"):
        bp.load(newer)
    with pytest.raises(ValueError, match="cannot be opened as a saved fit"):
        bp.load(__file__)


def test_a_damaged_fit_is_refused_by_name(panel, tmp_path):
    fit(panel).save(path := tmp_path / "fit.nc")
    whole = path.read_bytes()
    for place in [*np.random.default_rng(0).integers(len(whole), size=20), len(whole) - 1, len(whole) - 40]:
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match="fit.nc.*damaged"):
                bp.load(path)


def test_a_fit_that_another_program_wrote_to_opens_and_is_still_checked(example_fit, tmp_path):
    example_fit.save(path := tmp_path / "fit.nc")
    az.from_netcdf(path).to_netcdf(again := tmp_path / "again.nc", engine="h5netcdf")
    example_fit.save(path := tmp_path / "noted.nc")
    with h5py.File(path, "a") as file:
        file.attrs["checked_by"] = "the committee"
    for changed in (path, again):
        np.testing.assert_array_equal(bp.load(changed).draws("W"), example_fit.draws("W"))
        content = bytearray(changed.read_bytes())
        content[content.index(example_fit.draws("sigma")[:1].tobytes())] ^= 1
        for damaged in (content, content[:600], content[:100] + bytes(len(content) - 100)):
            (tmp_path / "damaged.nc").write_bytes(damaged)
            with pytest.raises(ValueError, match="damaged"):
                bp.load(tmp_path / "damaged.nc")


@pytest.mark.parametrize("count", [1, 2, 3, 5, 20, 21, 41, 1000])
@pytest.mark.parametrize("ci_prob", [0.01, 0.5, 0.9, 0.999])
def test_summaries_are_numpys_quantiles(count, ci_prob):
    draws = np.random.default_rng(count).standard_t(3, (count, 4, 3)).round(2)
    quantiles = np.quantile(draws, [0.5, (1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0)
    np.testing.assert_allclose(summarise(draws, ci_prob), np.stack([draws.mean(axis=0), *quantiles], -1), atol=1e-12)


def test_sparse_positions_of_wide_draws_are_the_dense_ones():
    rng = np.random.default_rng(0)
    draws, weights = Covariances(rng.normal(size=(9, 200, 3)), 3, rng.random((9, 1))), np.diff(np.eye(200), 2, axis=0)
    expected = np.einsum("pi,dij,pj->dp", weights, draws.dense(), weights, optimize=True)
    np.testing.assert_allclose(draws.standard_deviations(weights) ** 2, expected)


def test_a_wide_comparison_is_of_evenly_spaced_draws():
    found = fit(rows_with([9, 3, 1] + [0.01] * 157, 300, seed=0))
    some = found.covariance(draws=250).values[..., :3, 100].reshape(-1, 3)
    np.testing.assert_allclose(found.compare()["lower"][:3, 100], np.quantile(some, 0.05, axis=0))
