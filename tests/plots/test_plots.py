import io
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from truth import fit, rows_with

import bayespca as bp
from bayespca.plots.style import as_svg


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_loadings_show_the_posterior_and_the_classical_lines(example_fit):
    _, posterior, classical = bp.plots.loadings(example_fit).axes[1].lines
    pca = example_fit.classical
    np.testing.assert_allclose(posterior.get_ydata(), 100 * np.median(example_fit.draws("loadings")[..., 1], axis=0))
    np.testing.assert_allclose(classical.get_ydata(), 100 * pca.components[:, 1] * np.sqrt(pca.eigenvalues[1]))


def test_the_covariance_plot_shows_where_a_lies(example_fit):
    below = (example_fit.covariance() < example_fit.classical.covariance).mean(("chain", "draw"))
    np.testing.assert_allclose(bp.plots.covariance(example_fit).axes[2].images[0].get_array(), 100 * below)


@pytest.mark.slow
def test_every_kind_of_fit_can_be_drawn(ragged, bolt_on):
    bare = fit(pd.DataFrame(rows_with([9, 1], 80, 0), columns=["$\\broken{$", "b"]), n_components=1)
    for result in (bare, fit(ragged, noise="diagonal"), bolt_on):
        latent = ["identification", "prior_predictive"] * (result is not bolt_on)
        for name in ["loadings", "covariance", "eigenvalues", "scores", "butterflies", *latent]:
            figure = getattr(bp.plots, name)(result)
            figure.savefig(io.BytesIO(), dpi=20)
            assert all(axes.has_data() for axes in figure.axes)
            plt.close(figure)


def test_the_wrong_kind_of_result_is_refused(example_fit):
    with pytest.raises(ValueError, match="takes a result of bp.risk_model, not a Fit"):
        bp.plots.stresses(example_fit)


def test_tracks_and_sparsity(example_fit, bolt_on):
    assert len(bp.plots.tracks(example_fit, bolt_on).axes[0].get_yticks()) == 7
    ordinary, total, *_ = bp.plots.sparsity(example_fit.panel, n_nonzero=[1, 8]).axes[0].lines
    assert total.get_ydata()[0] < total.get_ydata()[1] == pytest.approx(ordinary.get_ydata()[0])


def drawn(axes, label):
    """The points of the lines whose label starts so."""
    return [line.get_xydata() for line in axes.lines if line.get_label().startswith(label)]


def test_eigenvalues_scores_and_butterflies_show_the_fits_figures(example_fit):
    for j, axes in enumerate(bp.plots.eigenvalues(example_fit).axes):
        assert drawn(axes, "classical")[0][0, 0] == pytest.approx(example_fit.classical.eigenvalues[j].item())
        assert drawn(axes, "median")[0][0, 0] == pytest.approx(np.median(example_fit.draws("eigenvalues")[:, j]))
    (scores,) = drawn(bp.plots.scores(example_fit).axes[1], "score")
    np.testing.assert_allclose(scores[:, 1], example_fit.scores()["mean"][:, 1])
    (observed,) = drawn(bp.plots.butterflies(example_fit).axes[1], "observed")
    np.testing.assert_allclose(observed[:, 0], example_fit.panel.maturities[1:-1])
    np.testing.assert_allclose(observed[:, 1], 100 * np.diff(example_fit.panel.values, 2).std(axis=0, ddof=1))


def test_identification_shows_draws_before_and_after(example_fit):
    axes = bp.plots.identification(example_fit, draws=4).axes
    for name, shown in (("W", axes[1]), ("loadings", axes[4])):
        np.testing.assert_allclose(
            [line.get_ydata() for line in shown.lines], 100 * example_fit.draws(name)[::1000, :, 1]
        )


def test_risk_plots_show_the_stresses_and_the_loss(example_fit):
    risk = bp.risk_model(example_fit)
    axes, stresses = bp.plots.stresses(risk).axes, risk.stresses().sel(statistic="predictive")
    np.testing.assert_allclose(drawn(axes[0], "up")[0][:, 1], stresses["by_maturity"][0])
    np.testing.assert_allclose(drawn(axes[2], "down")[0][:, 1], stresses["by_component"][1, 1])
    loss = risk.value_at_risk({5: -100})
    curves, parts = bp.plots.loss_curve(loss).axes
    np.testing.assert_allclose(drawn(curves, "the curve behind")[0][:, 1], loss.curve["stressed"])
    assert sum(bar.get_width() for bar in parts.patches) == pytest.approx(loss.value_at_risk)


def test_views_and_backtests_show_their_tables(curves, panel):
    with_view = fit(panel, views=[bp.views.Volatility(10, 130)])
    points = [line.get_xdata()[0] for line in bp.plots.views(with_view).axes[0].lines]
    np.testing.assert_allclose(points, with_view.views().iloc[0][["posterior", "data", "prior"]].tolist())
    record = bp.backtest(curves, start=2010, every=24, positions=[10], progressbar=False)
    latent = record.forecasts[record.forecasts["model"] == "latent"]
    axes = bp.plots.exceedances(record).axes[0]
    np.testing.assert_allclose(drawn(axes, "latent")[1][:, 1], latent["upper"])
    np.testing.assert_allclose(drawn(axes, "outcome")[0][:, 1], latent["outcome"])
    (steps,) = drawn(bp.plots.calibration(record).axes[0], "latent")
    np.testing.assert_allclose(steps[1:, 0], np.sort(latent["percentile"]))


def test_a_picture_for_a_page_is_valid_svg_whatever_the_names(both):
    names = ["<b>&$x$\x01", "年金"]
    found = fit(bp.changes(dict(zip(names, both.values(), strict=True))))
    texts = [text.text for text in ElementTree.fromstring(as_svg(bp.plots.loadings(found))).iterfind(".//{*}text")]
    assert {"<b>&$x$  PC1", "年金 PC3"} <= set(texts)
