import numpy as np
import pymc as pm
import pytest
import xarray as xr
from truth import fit

import bayespca as bp
from bayespca.model.models import Latent
from bayespca.model.problem import Problem
from bayespca.sampling.samplers import CustomPriorSampler

DIMS = ("maturity", "component")


def shaped():
    """It is not blind to rotation, and has a parameter of its own."""
    width = pm.HalfNormal("width", 0.3)
    pm.StudentT("W", nu=5, mu=np.outer(np.linspace(1, 0.5, 8), [1.2, -0.3, 0.1]), sigma=width, dims=DIMS)
    pm.Gamma("sigma", 2, 20, dims="maturity")


def non_centred():
    sizes = pm.Data("sizes", np.array([1.5, 0.5, 0.2]))
    pm.Deterministic("W", sizes * pm.Normal("z", dims=DIMS), dims=DIMS)
    pm.Deterministic("sigma", pm.math.sqrt(pm.Uniform("variance", 0, 1)))


@pytest.mark.slow
@pytest.mark.parametrize(("prior", "noise"), [(shaped, "diagonal"), (non_centred, "isotropic")])
def test_the_compiled_density_of_an_own_prior_is_build_models(ragged, prior, noise):
    options = {"prior": prior, "noise": noise, "views": [bp.views.Volatility(10, 120)]}
    sampler, model = CustomPriorSampler(Problem.of(ragged, Latent(**options))), bp.build_model(ragged, **options)
    target, logp, rng, differences = (
        sampler.target,
        model.compile_logp(mode="FAST_COMPILE"),
        np.random.default_rng(0),
        [],
    )
    for position in rng.normal(size=(4, len(target.centre))) / 3:
        values = target.values(position[None])[0]
        point, start, jacobian = {}, model.initial_point(), 0
        if target.in_chart:
            point["W"], values = values[:24].reshape(3, 8).T, values[24:]
            jacobian = 5 * np.linalg.slogdet(target.problem.evidence.axes[:, :3].T @ point["W"])[1]
        for name in (variable.name for variable in model.value_vars if variable.name not in point):
            point[name], values = values[: start[name].size].reshape(start[name].shape), values[start[name].size :]
        value, gradient = target.density(position)
        differences.append(value - logp(point) - jacobian)
        steps = 1e-5 * np.eye(len(position))
        numerical = [(target.density(position + step)[0] - target.density(position - step)[0]) / 2e-5 for step in steps]
        np.testing.assert_allclose(gradient, numerical, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(differences, differences[0], atol=1e-6)
    result = fit(ragged, **options)
    assert result.diagnose().ok and {"width", "z"} & set(result.idata.posterior)


@pytest.mark.slow
@pytest.mark.parametrize("volatility", ["constant", "conditional"])
def test_value_at_risk_from_pm_sample_is_that_of_fit(panel, volatility, tmp_path):
    with bp.build_model(panel, volatility=volatility) as model:
        pm.Deterministic("total", (model["W"] ** 2).sum())
        idata = pm.sample(chains=4, random_seed=1, progressbar=False)
        pm.compute_log_likelihood(idata, progressbar=False)
    theirs, ours = bp.Fit.from_idata(idata, panel, random_seed=1), fit(panel, volatility=volatility)
    assert theirs.diagnose().ok and theirs.settings.volatility.name == volatility and "total" in theirs.idata.posterior
    with pytest.warns(UserWarning, match="leaks"):
        terms = theirs.add_log_likelihood().log_likelihood["changes"]
    np.testing.assert_allclose(idata.log_likelihood["changes"], terms, atol=1e-8)
    for book in (bp.CashFlows({5: -100, 10: -100}), bp.KeyRates({2: 1, 5: -2, 10: 1})):
        found, expected = (bp.risk_model(result).value_at_risk(book).value_at_risk for result in (theirs, ours))
        assert found == pytest.approx(expected, rel=0.05)
    theirs.save(tmp_path / "fit.nc")
    assert bp.load(tmp_path / "fit.nc").compare().equals(theirs.compare())


@pytest.fixture(scope="module")
def draws(example_fit):
    return example_fit.idata.posterior.to_dataset()[["W", "sigma"]]


def test_imported_draws_make_a_whole_fit(example_fit, draws, panel, tmp_path):
    unlabelled = xr.Dataset({"W": (("chain", "draw", "a", "b"), draws["W"].values), "sigma": draws["sigma"].variable})
    for given in (example_fit.idata, unlabelled, draws.transpose(..., "maturity").sortby("maturity", ascending=False)):
        imported = bp.Fit.from_idata(given, panel, random_seed=1)
        np.testing.assert_allclose(imported.loadings(), example_fit.loadings(), atol=1e-9)
    xr.testing.assert_allclose(bp.risk_model(imported).stresses(), bp.risk_model(example_fit).stresses())
    assert "no record of divergences" in repr(imported)
    imported.save(tmp_path / "fit.nc")
    assert bp.load(tmp_path / "fit.nc").summary().equals(imported.summary())
    with pytest.raises(ValueError, match="cannot be refitted"):
        bp.held_out({"mine": imported})


def test_imported_draws_are_diagnosed(example_fit, draws, panel):
    stuck = draws.assign(sigma=draws["sigma"] * (1 + draws["chain"] / 10))
    with pytest.warns(bp.DiagnosticsWarning, match="R-hat"):
        bp.Fit.from_idata(stuck, panel)
    diverged = example_fit.idata.copy(deep=True)
    diverged["sample_stats"]["diverging"][0, 0] = True
    with pytest.warns(bp.DiagnosticsWarning, match="1 of 4000 draws diverged"):
        bp.Fit.from_idata(diverged, panel)


def test_what_cannot_be_imported_is_refused(example_fit, draws, panel, curves):
    cases = {
        "has no sigma. Its variables are: W": draws[["W"]],
        r"shape \(8, k\).*not \(5, 3\)": draws.isel(maturity=slice(5)),
        "W is of the maturities": draws.assign_coords(maturity=draws["maturity"] * 2),
        "sigma must be one number": draws.assign(sigma=draws["W"].isel(maturity=0, drop=True)),
        "above zero": draws.assign(sigma=-draws["sigma"]),
        "NaN": draws.where(draws["draw"] > 0),
        "chain and draw": draws.isel(chain=0),
        "what pm.sample returns": {"W": 1},
    }
    for message, given in cases.items():
        with pytest.raises(ValueError, match=message):
            bp.Fit.from_idata(given, panel)
    with pytest.raises(ValueError, match="fitted to other changes"):
        bp.Fit.from_idata(example_fit.idata, bp.changes(curves, horizon="6M"))


@pytest.mark.slow
@pytest.mark.parametrize("prior", [bp.priors.Normal(), bp.priors.Smooth(), bp.priors.ARD()])
def test_plain_pm_sample_converges_under_each_prior(panel, prior):
    with bp.build_model(panel, prior=prior):
        idata = pm.sample(chains=4, random_seed=1, progressbar=False)
    theirs, ours = bp.Fit.from_idata(idata, panel), fit(panel, prior=prior)
    assert theirs.diagnose().ok and idata.posterior["W"].dims == ("chain", "draw", *DIMS)
    np.testing.assert_allclose(*(np.median(found.draws("eigenvalues"), axis=0) for found in (theirs, ours)), rtol=0.03)
