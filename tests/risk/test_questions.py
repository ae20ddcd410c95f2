import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayespca as bp

ANNUITY = bp.CashFlows(pd.Series(-100 * np.exp(-np.arange(1, 61) / 20), np.arange(1.0, 61)), extrapolation="flat")
SLOPE = bp.KeyRates({2: 30, 10: -50})


@pytest.fixture(scope="module")
def normal(panel):
    pca = bp.classical_pca(panel)
    return bp.risk_model(pca, random_seed=1), 1e4 * pca.covariance.to_pandas()


@pytest.fixture(scope="module")
def forecast(curves):
    return bp.risk_model(bp.to_zero(curves), random_seed=1)


def moves_of(risk, count):
    return 100 * (risk.scenarios(n=count).values - risk.panel.latest.to_numpy())


def test_given_is_the_normal_conditional_law(normal):
    risk, A = normal
    betas = A[[2.0, 10.0]] @ np.linalg.inv(A.loc[[2, 10], [2, 10]])
    sds = np.sqrt(np.maximum(np.diag(A - betas.values @ A.loc[[2, 10]].values), 0))
    expected = (betas @ [-50, 100]).values[:, None] + sds[:, None] * stats.norm.ppf([0.5, 0.05, 0.95])
    np.testing.assert_allclose(risk.given({2: -50, "10Y": 100}), expected, atol=1e-4)


@pytest.mark.parametrize("model", ["forecast", "long_run", "bolt_on", "curves"])
def test_given_is_what_filtering_scenarios_finds(model, forecast, curves, bolt_on, both):
    risk = {
        "forecast": lambda: forecast,
        "long_run": lambda: bp.risk_model(curves, state="long_run", mean=0.1, random_seed=1),
        "bolt_on": lambda: bp.risk_model(bolt_on),
        "curves": lambda: bp.risk_model(both, state="long_run", random_seed=1),
    }[model]()
    moves, found = moves_of(risk, 1_000_000), risk.given({"real": {10: 100}} if model == "curves" else {10: 100})
    near = moves[np.abs(moves[:, -1] - 100) < 3]
    np.testing.assert_allclose(found[:-2], np.quantile(near, [0.5, 0.05, 0.95], axis=0).T[:-2], rtol=0.03, atol=4)


def test_the_median_given_is_a_move_of_the_models_own_yields(example_fit):
    risk = bp.risk_model(example_fit)
    median = risk.given({10: 100})["median"]
    bond = bp.Bond(100, risk.panel.latest[10] + 1, 10)
    loss = risk.revalue(bond, median, n=10)["loss"].item()
    assert risk.value_at_risk(bond, n=4_000).present_value - loss == pytest.approx(100)


def test_reverse_is_the_normal_closed_form(normal):
    risk, A = normal
    weights = -risk.key_rates(SLOPE)
    sd = np.sqrt(weights @ A @ weights)
    for loss in (2 * sd, 5 * sd):
        found = risk.reverse(SLOPE, loss)
        np.testing.assert_allclose(found.move, A @ weights * loss / sd**2, rtol=1e-6)
        assert found.return_period == pytest.approx(1 / stats.norm.sf(loss / sd), rel=1e-6)
        assert np.linalg.norm(found.components) == pytest.approx(loss / sd)
    loadings = risk.fit.components * np.sqrt(risk.fit.eigenvalues)
    np.testing.assert_allclose(risk.key_rates(SLOPE, by="component"), -100 * weights.values @ loadings.values)


def test_reverse_is_what_filtering_scenarios_finds(forecast):
    moves, loss = moves_of(forecast, 1_000_000), forecast.value_at_risk(ANNUITY).value_at_risk
    losses, found = ANNUITY.on(forecast.panel.base()).loss(moves / 100), forecast.reverse(ANNUITY, loss)
    np.testing.assert_allclose(found.move, np.median(moves[np.abs(losses / loss - 1) < 0.05], axis=0), rtol=0.06)
    assert found.return_period == pytest.approx(1 / (losses > loss).mean(), rel=0.05)
    assert forecast.revalue(ANNUITY, found.move, n=10)["loss"].item() == pytest.approx(loss)
    assert "comes once in" in repr(found)


def test_a_hedged_book_that_loses_either_way(forecast):
    book = ANNUITY + forecast.hedge(ANNUITY)
    found = forecast.reverse(book, forecast.value_at_risk(book).value_at_risk)
    assert found.return_period == pytest.approx(200, rel=0.15)
    assert forecast.revalue(book, found.move, n=10)["loss"].item() == pytest.approx(found.loss)


def test_what_cannot_happen_is_refused(forecast, joint_fit):
    for slip, message in [
        (lambda: forecast.reverse(bp.Bond(100, 0, 10), 101), "cannot happen"),
        (lambda: forecast.reverse(bp.CashFlows({0: 5}), 1), "cannot happen"),
        (lambda: forecast.reverse(SLOPE, -1), "loss must be"),
        (lambda: forecast.given({4: 100}), "no maturity 4"),
        (lambda: bp.risk_model(joint_fit).given({10: 100}), "names no curve"),
        (lambda: bp.risk_model(joint_fit).given({"real": 100}), "Say which maturity"),
        (lambda: bp.risk_model(joint_fit).given({"real 7Y": 500, "real 10Y": -500}), "too unlikely"),
    ]:
        with pytest.raises(ValueError, match=message):
            slip()
