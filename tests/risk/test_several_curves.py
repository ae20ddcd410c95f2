import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from truth import fit

import bayespca as bp

NOMINAL, REAL = bp.KeyRates({5: -300, 10: -500}, curve="nominal"), bp.KeyRates({10: 900}, curve="real")


@pytest.fixture(scope="module")
def risk(joint_fit):
    return bp.risk_model(joint_fit)


def test_shares_alone_and_diversification_against_the_dense_formula(risk, joint_fit):
    C = 1e4 * joint_fit.covariance("observed", maturities={"nominal": [5, 10], "real": [10]}).values.reshape(-1, 3, 3)
    nominal, real = np.array([300, 500, 0]), np.array([0, 0, -900])
    total = nominal + real

    def sd(weights):
        return np.sqrt(weights @ C @ weights)

    draws = {
        ("share", "nominal"): nominal @ C @ total / sd(total),
        ("share", "real"): real @ C @ total / sd(total),
        ("alone", "nominal"): sd(nominal),
        ("alone", "real"): sd(real),
        ("diversification", "all"): sd(nominal) + sd(real) - sd(total),
    }
    loss = risk.value_at_risk(NOMINAL + REAL, n=1_000_000)
    for row, figures in draws.items():
        expected = norm.ppf(0.995) * np.quantile(figures, [0.05, 0.95])
        found = loss.by_curve.loc[row]
        np.testing.assert_allclose(found[["lower", "upper"]], expected, rtol=0.02, atol=3 * found["monte_carlo_error"])
    assert loss.by_curve.loc["share", "estimate"].sum() == pytest.approx(loss.value_at_risk)
    assert loss.by_curve.at[("alone", "real"), "estimate"] == risk.value_at_risk(REAL, n=1_000_000).value_at_risk
    assert "Exchange rates are not modelled" in repr(loss)


def test_scenarios_move_all_curves_and_cash_flows_see_only_their_own(risk):
    scenarios = risk.scenarios(n=50_000)
    assert scenarios.dims == ("scenario", "column")
    # Beyond the nominal curve's end lies the real curve's start, which must play no part.
    book = bp.KeyRates({12: 1}, curve="nominal", extrapolation="flat") + bp.CashFlows(
        {1: 50, 6: 100}, curve="real", extrapolation="flat"
    )
    base = risk.panel.latest

    def value(yields):
        five, seven = yields("real", 5), yields("real", 7)
        return (
            100 * yields("nominal", 10) + 50 * np.exp(-yields("real", 2) / 100) + 100 * np.exp(-0.03 * (five + seven))
        )

    losses = value(lambda name, years: base[name, years]) - value(
        lambda name, years: scenarios.sel(column=f"{name} {years}Y").values
    )
    assert risk.value_at_risk(book, n=50_000).value_at_risk == pytest.approx(np.quantile(losses, 0.995, method="hazen"))


def test_a_hedge_may_use_any_curve(risk, joint_fit):
    hedge = risk.hedge(REAL, instruments={"nominal": [10]})
    C = joint_fit.classical.covariance.sel(column="nominal 10Y")
    expected = -900 * C.sel(column_other="real 10Y") / C.sel(column_other="nominal 10Y")
    assert hedge.ratios.at[("nominal", 10), "classical"] == pytest.approx(expected.item())
    assert list(risk.hedge(REAL).ratios.index) == [("real", 2), ("real", 5), ("real", 10)]


def test_bases_and_means_by_curve(risk, both):
    stresses = risk.stresses({"real": both["real"].loc["2000-12-31"] + 1, "nominal": "2000-12"})
    assert stresses["base"].sel(column="real 10Y") == both["real"].at["2000-12-31", 10] + 1
    assert risk.stresses(risk.panel.latest)["base"].equals(risk.stresses()["base"])
    drifting = bp.risk_model(bp.classical_pca(risk.panel), mean=risk.panel.mean)
    np.testing.assert_array_equal(drifting.forecast.mean, risk.panel.mean)


def test_curves_with_different_transforms_keep_their_own_stresses(both):
    joint = bp.risk_model(fit(bp.changes(both, transform={"nominal": "shifted_log"}, shift=1))).stresses()[
        "by_maturity"
    ]
    for name, options in (("nominal", {"transform": "shifted_log", "shift": 1}), ("real", {})):
        alone = bp.risk_model(fit(bp.changes(both[name], **options))).stresses()["by_maturity"].sel(maturity=10)
        np.testing.assert_allclose(joint.sel(column=f"{name} 10Y")[:, :2], alone[:, :2], rtol=0.03)


def test_what_names_no_curve_or_a_wrong_one_is_refused(risk, example_fit):
    with pytest.raises(ValueError, match="The portfolio names no curve, and the model has several: 'nominal', 'real'"):
        risk.value_at_risk(bp.CashFlows({5: 1}))
    with pytest.raises(ValueError, match="There is no curve 'usd'"):
        risk.value_at_risk(NOMINAL + bp.KeyRates({5: 1}, curve="usd"))
    with pytest.raises(ValueError, match="There is no curve 'real'. The model has one curve, without a name"):
        bp.risk_model(example_fit).value_at_risk(REAL)
    with pytest.raises(ValueError, match="names no curve"):
        risk.hedge(REAL, instruments=[5, 10])
    with pytest.raises(ValueError, match="dictionary by name of curve"):
        risk.stresses(pd.Series(2.0, [1, 30]))


@pytest.mark.slow
def test_sensitivity_and_backtests(both):
    table = bp.sensitivity(both, maturity=("real", 10), portfolio=NOMINAL + REAL, n=10_000, draws=200, random_seed=1)
    assert table.attrs["label"] == "real 10Y" and table[["up", "up nominal 10Y", "value_at_risk"]].drop(
        index="transform"
    ).notna().all(axis=None)
    record = bp.backtest(both, start=2016, every=24, portfolio=NOMINAL + REAL, progressbar=False)
    outcomes = record.forecasts.set_index(["position", "date", "model"])["outcome"]
    moves = {name: 100 * (curve.loc["2017-01-31"] - curve.loc["2016-01-31"]) for name, curve in both.items()}
    assert record.failures.empty and record.forecasts["model"].nunique() == 6
    assert outcomes["nominal less real 10Y", "2016-01-31", "conditional"] == pytest.approx(
        moves["nominal"][10] - moves["real"][10]
    )
    assert outcomes["portfolio", "2016-01-31", "ewma"] == pytest.approx(
        300 * moves["nominal"][5] + 500 * moves["nominal"][10] - 900 * moves["real"][10]
    )
