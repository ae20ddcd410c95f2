"""The two forms of the density against each other, and the readable one against SciPy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayespca as bp
from bayespca.model.models import Latent
from bayespca.model.prior_draws import prior_draws
from bayespca.model.priors import ARD, ARD_SHAPE, Neutral, Normal, Smooth
from bayespca.model.problem import Problem
from bayespca.sampling import natural
from bayespca.sampling.bolt_on import ScoreLaw
from bayespca.sampling.latent import LatentTarget


def slope(function, x, step=1e-5):
    return np.array([(function(x + step * unit) - function(x - step * unit)) / (2 * step) for unit in np.eye(len(x))])


def point_of(model, W, sigma):
    return {"W_axes__": model.rvs_to_transforms[model["W"]].forward(W), "sigma_log__": np.log(sigma)}


def problem_of(panel, **options):
    return Problem.of(panel, Latent(**options))


@pytest.mark.parametrize(("data", "noise"), [("panel", "isotropic"), ("ragged", "isotropic"), ("ragged", "diagonal")])
def test_the_likelihood_is_scipys_row_by_row(request, data, noise):
    panel, rng = request.getfixturevalue(data), np.random.default_rng(0)
    W, sigma = rng.normal(size=(8, 3)), rng.uniform(0.1, 1, 8 if noise == "diagonal" else ())
    C = W @ W.T + np.eye(8) * sigma**2
    masks = ~np.isnan(panel.values)

    def dense(scale):
        rows = zip(scale * panel.values, masks, strict=True)
        return np.array([stats.multivariate_normal(cov=C[np.ix_(seen, seen)]).logpdf(row[seen]) for row, seen in rows])

    for overlap, expected in ((1, dense(1)), (None, 36 / 289 * dense(np.sqrt(444 / 433)))):
        model = bp.build_model(panel, noise=noise, overlap=overlap)
        logp = model.compile_logp(model["changes"], sum=False, mode="FAST_COMPILE")
        (found,) = logp(point_of(model, W, sigma))
        np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("panel", {}),
        ("panel", {"prior": Normal(w_scale=0.3, sigma_scale=0.05), "n_components": 2}),
        ("panel", {"prior": Smooth(), "noise": "diagonal", "views": "figures"}),
        ("ragged", {"prior": Normal(), "views": "history"}),
        ("panel", {"views": "history"}),
        ("panel", {"prior": Smooth(), "views": "figures"}),
        ("panel", {"prior": ARD()}),
        ("noise", {"prior": ARD(), "n_components": 2}),
    ],
)
def test_the_fast_density_and_gradient_are_build_models(request, curves, data, options):
    rng = np.random.default_rng(0)
    if data == "noise":
        panel = bp.classical_pca(rng.normal(size=(99, 1)) + 0.3 * rng.normal(size=(99, 5))).panel
    else:
        panel = request.getfixturevalue(data)
    views = {
        "figures": [bp.views.Volatility(10, 150), bp.views.Correlation(2, 10, 0.6), bp.views.Stress(5, -300)],
        "history": [bp.views.History(bp.changes(curves, start="2000"), 10)],
    }
    options = options | {"views": views.get(options.get("views"), ())}
    problem = problem_of(panel, **options)
    target, model = LatentTarget.of(problem), bp.build_model(panel, **options)
    logp, size, k = model.compile_logp(jacobian=False, mode="FAST_COMPILE"), problem.size, problem.k

    def readable(position):
        """build_model's density, with the Jacobian worked out from W and the chart's definition."""
        (W,), (sigma,) = target.parameters(position[None])
        point = point_of(model, W, sigma if problem.noise_count > 1 else sigma[0])
        if not isinstance(problem.prior, ARD):
            diagonal = np.diag(target.axes.T @ W)
            return logp(point) + np.log(sigma).sum() + (size - np.arange(k)) @ np.log(diagonal)
        live = problem.evidence.supported(k)
        theta = target.coordinates(position)
        # A live column's variance is integrated out, so any value will do if its conditional density is removed.
        variance = np.append(np.arange(live, 0, -1), np.exp(2 * theta[k * size : -1]))
        given = stats.invgamma(ARD_SHAPE + size / 2, scale=problem.w_scale**2 + (W[:, :live] ** 2).sum(axis=0) / 2)
        point["ard_variance_ordered__"] = np.log(-np.diff(variance, append=0))
        jacobian = (size - live) * np.linalg.slogdet((target.axes.T @ W)[:live, :live])[1]
        jacobian += np.log(sigma).sum() + (size / 2 + 1) * np.log(variance[live:]).sum()
        return logp(point) - given.logpdf(variance[:live]).sum() + jacobian

    positions = rng.normal(size=(4, target.density.size))
    offsets = [target.density(position)[0] - readable(position) for position in positions]
    np.testing.assert_allclose(offsets, offsets[0], rtol=0, atol=1e-7)
    np.testing.assert_allclose(target.density(positions[0])[1], slope(readable, positions[0]), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("student", [False, True])
def test_the_bolt_on_density_is_scipys(student):
    rng = np.random.default_rng(0)
    law = ScoreLaw(3 * rng.standard_t(5, 70), 20, student, 1.5, 22)

    def dense(log_scale, log_excess=np.inf):
        df = 2 + np.exp(log_excess)
        sd = np.exp(log_scale) / np.sqrt(1 - 2 / df)
        total = 20 * stats.t.logpdf(law.scores, df, scale=np.exp(log_scale)).mean()
        total += stats.halfcauchy.logpdf(sd, scale=1.5) + np.log(sd)
        return total + (stats.gamma.logpdf(df - 2, 2, scale=10) + log_excess if student else 0)

    # Few points are worked out exactly, and many by the spline.
    for count, tolerance in ((4, 1e-7), (200, 1e-5)):
        points = rng.normal([[1], [2]], [[0.2], [0.5]], (2, count))[: 1 + student]
        offsets = law.log_density(*points) - [dense(*point) for point in points.T]
        np.testing.assert_allclose(offsets, offsets[0], rtol=0, atol=tolerance)


def test_with_one_component_the_neutral_prior_is_a_half_cauchy_length(panel):
    problem = problem_of(panel, n_components=1, prior=Neutral(w_scale=2))
    W = prior_draws(problem, 4000, np.random.default_rng(0))["W"]
    assert stats.kstest(np.linalg.norm(W[..., 0], axis=1), stats.halfcauchy(scale=2).cdf).pvalue > 0.01


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("noise", ["isotropic", "diagonal"])
@pytest.mark.slow
def test_the_model_is_an_ordinary_pymc_model(curves, noise):
    panel = bp.changes(curves, maturities=[1, 3, 5, 10], start="2005")
    fit = bp.fit(panel, n_components=2, noise=noise, random_seed=1, progressbar=False)
    with bp.build_model(panel, n_components=2, noise=noise) as model:
        assert "changes" in pm.model_to_graphviz(model).source
        prior = pm.sample_prior_predictive(20, random_seed=1)
        assert prior.prior_predictive["changes"].shape == (1, 20, 168, 4)
        thinned = fit.idata.isel(draw=slice(100), missing_dims="ignore").posterior.to_dataset()
        simulated = pm.sample_posterior_predictive(thinned, random_seed=1, progressbar=False).posterior_predictive
        variances = np.diag(fit.covariance().mean(("chain", "draw")))
        np.testing.assert_allclose(simulated["changes"].var(("chain", "draw", "date")), variances, rtol=0.08)
        if noise == "isotropic":
            pm.Deterministic("total", (model["W"] ** 2).sum() + 4 * model["sigma"] ** 2)
            own = pm.sample(500, chains=2, random_seed=1, progressbar=False).posterior
            assert own["total"].median() == pytest.approx(fit.covariance().values.trace(0, 2, 3).mean(), rel=0.12)
            ours, theirs = bp.identify(own["W"]).median(("chain", "draw")), np.median(fit.draws("loadings"), axis=0)
            np.testing.assert_allclose(ours, theirs, atol=0.05)


def wide_fitted_curves(rng):
    maturities = np.linspace(0.25, 30, 90)
    shapes = np.cos(np.pi * np.outer(np.arange(40), maturities / 30)) * 0.5 ** np.arange(40)[:, None]
    yields = 5 + 0.1 * rng.normal(size=(300, 40)).cumsum(axis=0) @ shapes
    return pd.DataFrame(yields, pd.date_range("1990", periods=300, freq="ME"), maturities)


def test_short_roots_of_a_ragged_fitted_curve_give_the_whole_density(monkeypatch):
    curves = wide_fitted_curves(rng := np.random.default_rng(0))
    curves.iloc[:150, 60:] = np.nan
    target = LatentTarget.of(problem := problem_of(bp.changes(curves, maturities="all")))
    monkeypatch.setattr(natural, "_shortened", lambda root, _: root)
    whole = replace(target, natural=natural.NaturalDensity.of(problem))
    assert len(target.natural.density.inputs[2]) < len(whole.natural.density.inputs[2]) / 3
    for position in rng.normal(size=(4, target.density.size)):
        assert target.density(position)[0] == pytest.approx(whole.density(position)[0], abs=0.005)


@pytest.mark.parametrize("options", [{"noise": "diagonal"}, {"prior": Smooth()}])
def test_a_short_root_of_a_wide_fitted_curve_gives_the_whole_density(monkeypatch, options):
    problem = problem_of(bp.changes(wide_fitted_curves(rng := np.random.default_rng(0))), **options)
    target = LatentTarget.of(problem)
    monkeypatch.setattr(natural, "_NEGLIGIBLE", 0)
    whole = replace(target, natural=natural.NaturalDensity.of(problem))
    assert len(target.natural.density.inputs[3]) < 30 < len(whole.natural.density.inputs[3])
    positions = rng.normal(size=(4, target.density.size))
    offsets = [target.density(position)[0] - whole.density(position)[0] for position in positions]
    # The bound that the cut is chosen to keep.
    assert np.abs(offsets).max() < 0.005
    np.testing.assert_allclose(target.density(positions[0])[1], whole.density(positions[0])[1], atol=1e-3)
