"""The Bayesian workflow in ArviZ, and the comparison with A."""

import re
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from truth import factor_covariance, fit, random_walk, to_x, to_yields

import bayespca as bp

ROOT = Path(__file__).parents[2]
NAMES = {"var_names": "eigenvalues"}
CALLS = {
    "summary": NAMES,
    "psense": NAMES,
    "psense_summary": NAMES | {"coords": {"component": "PC3"}},
    "plot_psense_dist": NAMES,
    "plot_prior_posterior": NAMES,
    "plot_ppc_dist": {"group": "prior_predictive", "kind": "ecdf", "num_samples": 5},
    "plot_trace": NAMES,
    "plot_rank": NAMES,
    "plot_energy": {},
    "loo": {},
    "loo_pit": {},
}

pytestmark = pytest.mark.filterwarnings(
    "ignore:Estimated shape parameter", "ignore:Rows overlap", "ignore:The data contradict"
)


def test_every_arviz_function_in_the_docs_is_called_here():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    named = {name for page in pages for name in re.findall(r"\baz\.(\w+)", page.read_text(encoding="utf-8"))}
    assert named == {*CALLS, "compare", "from_netcdf"}


@pytest.mark.parametrize("kind", ["latent", "conditional", "bolt_on"])
@pytest.mark.slow
def test_arviz_takes_each_kind_of_fit(curves, kind, tmp_path):
    panel, options = (
        bp.changes(curves, horizon="3M", start=1990, end=2007),
        {"random_seed": 1},
    )
    if kind == "bolt_on":
        found = bp.fit_bolt_on(panel, scores="student_t", **options)
    else:
        found = fit(panel, volatility="constant" if kind == "latent" else kind, **options)
    assert found.add_prior().prior_predictive["changes"].dims == ("chain", "draw", "date", "maturity")
    assert az.plot_ppc_dist(found.idata, **CALLS["plot_ppc_dist"]).viz["figure"].item().axes
    idata = found.add_log_likelihood()
    assert idata.prior_predictive["changes"].dims == idata.posterior_predictive["changes"].dims
    for name, arguments in CALLS.items():
        if name == "plot_energy" and kind == "bolt_on":
            # Its draws are independent, as the docs say.
            assert "energy" not in idata.sample_stats
        elif name.startswith("plot"):
            assert getattr(az, name)(idata, **arguments).viz["figure"].item().axes
            plt.close("all")
        else:
            assert getattr(az, name)(idata, **arguments) is not None
    assert az.summary(idata, kind="stats").index[0] == "eigenvalues[PC1]"
    assert az.psense(idata, **NAMES)["eigenvalues"].max() < 0.05
    assert len(az.compare({"this": idata, "other": fit(panel, n_components=1, **options).add_log_likelihood()})) == 2
    found.save(tmp_path / "fit.nc")
    assert az.summary(az.from_netcdf(tmp_path / "fit.nc"), kind="stats").index[0] == "eigenvalues[PC1]"
    xr.testing.assert_equal(bp.load(tmp_path / "fit.nc").idata["log_prior"], idata["log_prior"])


@pytest.mark.parametrize(
    "options",
    [
        {"prior": bp.priors.Normal()},
        {"prior": bp.priors.Smooth(), "noise": "diagonal"},
        {"prior": bp.priors.ARD(), "views": [bp.views.Volatility(10, 100), bp.views.Correlation(2, 10, 0.8)]},
    ],
)
@pytest.mark.slow
def test_the_log_prior_is_pymcs_but_for_the_terms_that_state_no_belief(ragged, curves, options):
    options = options | {"views": [*options.get("views", ()), bp.views.History(bp.changes(curves, start=2010), 2)]}
    idata, model = fit(ragged, **options).add_prior(), bp.build_model(ragged, **options)
    assert all(np.isfinite(values).all() for values in idata.prior.data_vars.values())
    logp, differences = (
        model.compile_logp([*model.free_RVs, *model.potentials], jacobian=False, mode="FAST_COMPILE"),
        [],
    )
    for number in range(3):
        draw, point = idata.posterior.isel(chain=1, draw=number), {}
        for variable in model.free_RVs:
            value = model.rvs_to_transforms[variable].forward(draw[variable.name].values)
            point[model.rvs_to_values[variable].name] = (
                value if isinstance(value, np.ndarray) else value.eval(mode="FAST_COMPILE")
            )
        W, left_out = draw["W"].values, 0
        if "ard_variance" in draw:
            left_out = stats.norm.logpdf(W, scale=np.sqrt(draw["ard_variance"].values)).sum()
        elif isinstance(options["prior"], bp.priors.Neutral):
            # The Jacobian from W to the logs of its squared singular values.
            a, b, c = np.linalg.eigvalsh(W.T @ W)
            left_out = -(8 - 3 + 1) / 2 * np.log(a * b * c) - np.log((c - b) * (c - a) * (b - a))
        ours = idata.log_prior.to_dataset().to_dataarray().sum("variable")[1, number].item()
        differences.append(logp(point) - left_out - ours)
    np.testing.assert_allclose(differences, differences[0], atol=1e-6)


def test_power_scaling_finds_only_a_prior_that_matters(panel):
    assert az.psense(fit(panel).add_prior(), **NAMES)["eigenvalues"].max() < 0.05
    tight = fit(panel, views=[bp.views.Volatility(10, 160, give_or_take=8)])
    assert az.psense(tight.add_prior(), **NAMES)["eigenvalues"][0] > 0.05


def test_a_prior_that_is_not_known_is_refused(example_fit, joint_fit, panel):
    with pytest.raises(ValueError, match="pm.sample_prior_predictive"):
        bp.Fit.from_idata(example_fit.idata, panel).add_prior()
    with pytest.raises(ValueError, match="takes the joint fit"):
        joint_fit.curve("real").add_prior()


@pytest.mark.parametrize("options", [{"volatility": "conditional"}, {"transform": "log"}])
def test_the_log_likelihood_is_a_density_of_the_yields(curves, options):
    """The last yields enter only the last row, so its Jacobian can be found by moving them."""
    transform = options.pop("transform", "absolute")

    def panel_of(shift):
        moved = curves[:"2007"].copy()
        moved.iloc[-1] += shift
        return bp.changes(moved, horizon="1M", transform=transform)

    found = fit(panel_of(0), **options)
    slopes = np.subtract(*(found.estimate.scaling.scaled(panel_of(step))[0][-1] for step in (1e-6, -1e-6))) / 2e-6
    row, weight = found.idata.observed_data["changes"].values[-1], found.panel.effective_rows / len(found.panel.values)
    expected = stats.multivariate_normal(cov=found.covariance().values[0, 0]).logpdf(row) + np.log(slopes).sum()
    assert found.add_log_likelihood().log_likelihood["changes"][0, 0, -1] == pytest.approx(weight * expected, abs=1e-5)


def test_the_bolt_on_log_likelihood_is_of_the_whole_row(panel):
    found = bp.fit_bolt_on(panel, overlap=1, random_seed=1)
    expected = stats.multivariate_normal(cov=found.covariance().values[0, 0]).logpdf(panel.values)
    np.testing.assert_allclose(found.add_log_likelihood().log_likelihood["changes"][0, 0], expected)
    wide = np.random.default_rng(0).normal(size=(20, 30))
    with pytest.raises(ValueError, match="singular"):
        bp.fit_bolt_on(wide, overlap=1, random_seed=1).add_log_likelihood()


def clustered_walk(seed):
    """Steps whose size follows their own recent squares, and the level of yields."""
    rng, root = np.random.default_rng(seed), np.linalg.cholesky(factor_covariance())
    variance, x = 1.0, [np.full(len(root), to_x(4.9))]
    for _ in range(360):
        z = rng.standard_normal(len(root))
        x.append(x[-1] + 0.5 * variance**0.46 * root @ z)
        variance = 0.02 + 0.8 * variance + 0.2 * variance**0.92 * (z[:3] ** 2).mean()
    return to_yields(x[1:])


@pytest.mark.parametrize("truth", ["constant", "conditional"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_arviz_picks_the_true_volatility_model(truth, seed):
    curves = random_walk(factor_covariance(), 30, seed)
    if truth == "conditional":
        curves.iloc[:] = clustered_walk(seed)
    panel, names = bp.changes(curves, horizon="1M"), ("constant", "conditional")
    table = az.compare({name: fit(panel, volatility=name, chains=2).add_log_likelihood() for name in names})
    assert -table.at[truth, "elpd_diff"] <= 2 * table.at[truth, "dse"]


def test_arviz_and_held_out_agree_on_the_example(curves):
    panel = bp.changes(curves, horizon="1M", end=2008)
    fits = {name: fit(panel, volatility=name, chains=2) for name in ("constant", "conditional")}
    table = az.compare({name: found.add_log_likelihood() for name, found in fits.items()})
    assert table.index[0] == bp.held_out(fits).index[0] == "conditional"


def test_the_comparison_says_where_a_lies_and_why(curves):
    found = fit(bp.changes(curves, start=2011))
    comparison, draws, A = found.compare(), found.covariance(), found.classical.covariance
    np.testing.assert_allclose(comparison["percentile"], (draws < A).mean(("chain", "draw")))
    excess = np.trace(comparison["mean"]) / np.trace(A) - 1
    assert f"its mean {excess:+.0%}" in comparison.attrs["centre"] and "(+12%)" in comparison.attrs["centre"]
    assert "demeaning" in repr(found)


@pytest.mark.parametrize("gaps", [False, True])
def test_classical_is_always_a(curves, gaps):
    curves = curves.copy()
    curves.iloc[100, 4] = np.nan if gaps else curves.iloc[100, 4]
    found = fit(bp.changes(curves), volatility="conditional")
    A, spread = found.classical.covariance.to_pandas(), found.compare().sel(position="2Y/10Y spread")
    expected = np.sqrt(A.at[2, 2] + A.at[10, 10] - 2 * A.at[2, 10])
    assert spread["position_sd"].sel(statistic="classical") == pytest.approx(expected)
    rows = found.idata.observed_data["changes"].to_pandas()
    assert spread["observed_sd"] == pytest.approx((rows[10] - rows[2]).std())
    assert "today's volatility" in spread.attrs["centre"]


@pytest.mark.parametrize("labels", ["years", "text", "reversed"])
@pytest.mark.slow
def test_a_table_of_changes_takes_views_and_the_smooth_prior(curves, panel, labels, tmp_path):
    table = curves.diff(12).dropna()
    table = {"years": table, "text": table.set_axis(panel.labels, axis=1), "reversed": table.iloc[:, ::-1]}[labels]
    history = bp.views.History(bp.changes(curves, start=2005), 5)
    views = [bp.views.Volatility(10, 120), bp.views.Stress(2, -350), bp.views.Correlation(2, 10, 0.8), history]
    found, expected = (fit(data, prior=bp.priors.Smooth(), views=views) for data in (table, panel))
    pd.testing.assert_series_equal(*(each.views()["posterior"].sort_index() for each in (found, expected)), rtol=0.02)
    found.save(tmp_path / "fit.nc")
    assert bp.load(tmp_path / "fit.nc").views().equals(found.views()) and "Views" in repr(found)


@pytest.mark.parametrize("factor", [0.01, 100])
def test_a_view_on_a_table_in_other_units_is_refused(curves, factor):
    with pytest.raises(ValueError, match="in percentage points"):
        fit(factor * curves.diff(12).dropna(), views=[bp.views.Volatility(10, 120)])
