import numpy as np
import pandas as pd
import pytest

import bayespca as bp

ANNUITY = pd.Series(-100.0, np.arange(1.0, 61))


def annual(rates, **attrs):
    rates.attrs = {"kind": "zero", "compounding": "annual"} | attrs
    return rates


def model(curves):
    return bp.risk_model(bp.classical_pca(bp.changes(curves)))


def in_currency(curves, currency, factor=1.0):
    noise = 0.05 * np.random.default_rng(list(currency.encode())).normal(size=curves.shape)
    return annual(factor * curves + noise, basis=curves.attrs["basis"], currency=currency)


def test_eiopas_example_of_the_2027_rules(real, curves):
    given = pd.read_csv(real / "eiopa_2027_example_input.csv", index_col=0)
    expected = pd.read_csv(real / "eiopa_2027_example_output.csv", index_col=0)
    base = 100 * given["par_rate"] - 0.1
    base.attrs = {"kind": "par", "compounding": "annual"}
    method, risk = bp.ForwardConvergence(3.3, weights=given["llfr_weight"]), model(curves)
    for years, (today, *shocked) in expected.iterrows():
        bond = bp.CashFlows({years: 1}, extrapolation=method)
        value = risk.value_at_risk(bond, base, n=4_000).present_value
        values = value - np.array([0, *risk.revalue(bond, "solvency_ii_2027", base, n=10)["loss"]])
        np.testing.assert_allclose(100 * (values ** (-1 / years) - 1), [today, *shocked], atol=0.002)


def test_from_2027_only_the_liquid_part_of_a_published_curve_is_shocked(real, curves):
    base, risk = annual(100 * pd.read_csv(real / "eiopa_20251231_eur.csv", index_col=0)["rate"]), model(curves)

    def loss(method):
        return risk.revalue(bp.CashFlows(ANNUITY, extrapolation=method), "solvency_ii_2027", base, n=10)["loss"].max()

    weights = pd.read_csv(real / "eiopa_2027_example_input.csv", index_col=0)["llfr_weight"]
    assert loss(bp.ForwardConvergence(3.3, weights=weights)) == pytest.approx(1_202, rel=0.002)
    assert [loss(None), loss(bp.SmithWilson(3.3, 20))] == pytest.approx([loss(bp.ForwardConvergence(3.3))] * 2)


def test_a_long_curve_whose_liquid_part_is_unknown_is_refused(curves):
    base = annual(pd.Series(3 + np.sin(np.arange(150) / 20), np.arange(1.0, 151)))
    with pytest.raises(ValueError, match="only the curve's liquid part.*ForwardConvergence"):
        model(curves).revalue(ANNUITY, "solvency_ii_2027", base, n=10)


def test_the_floor_comes_after_extrapolation(curves):
    base = annual(pd.Series(-1.4, np.arange(1.0, 21)))
    method, risk = bp.ForwardConvergence(3.3), model(curves)
    bond = bp.CashFlows({40: 1}, extrapolation=method)
    value = risk.value_at_risk(bond, base, n=4_000).present_value
    fallen = value - risk.revalue(bond, "solvency_ii_2027", base, n=10).at["down", "loss"]
    unfloored = pd.Series({19: -1.4 * 0.51 - 0.52, 20: -1.4 * 0.5 - 0.5})
    by_hand = bp.to_zero(annual(unfloored), extrapolation=bp.ForwardConvergence(3.15), maturities=[40])
    assert fallen == pytest.approx(np.exp(-0.4 * by_hand[40]))


def test_each_currencys_capital_is_worked_out_alone(curves):
    def losses(first, second):
        risk = model({"a": in_currency(curves, first), "b": in_currency(curves, second, 0.5).iloc[:, 1:]})
        parts = [bp.CashFlows({10: 100}, curve="a"), bp.CashFlows({10: -100}, curve="b")]
        return [risk.revalue(book, "solvency_ii", n=10)["loss"].to_numpy() for book in (*parts, sum(parts))]

    asset, liability, both = losses("EUR", "USD")
    np.testing.assert_allclose(both, [asset[0], liability[1]])
    with pytest.raises(ValueError, match="that of 'b' is unknown. State currency"):
        losses("EUR", "unknown")
    asset, liability, both = losses("EUR", "EUR")
    np.testing.assert_allclose(both, asset + liability)


def test_a_real_curve_finds_the_nominal_one_of_its_currency(both):
    sterling = {name: in_currency(frame, "GBP") for name, frame in both.items()}
    bond = bp.CashFlows({10: 100}, curve="real")
    alone, among_others = (
        model(others | sterling).revalue(bond, "solvency_uk", n=10)["loss"]
        for others in ({}, {"euro": in_currency(both["nominal"], "EUR", 3)})
    )
    np.testing.assert_allclose(among_others, alone)


@pytest.mark.parametrize(
    ("currency", "rules", "title"), [("GBP", "solvency_uk", "UK"), ("EUR", "solvency_ii_2027", "EU")]
)
def test_the_rules_follow_the_currency_and_the_date(curves, currency, rules, title):
    base = {"yields": [[1, 4], [10, 4]], "kind": "zero", "compounding": "annual", "date": "2027-03-31"}
    spec = {
        "data": {"currency": currency, "base": base},
        "risk": {"sensitivity": False, "scenarios": 20_000},
        "portfolios": [{"name": "bullet", "cash_flows": [[10, -100]]}],
    }
    results = bp.run(spec, curves, progressbar=False)
    fallen = {"solvency_uk": 0.04 * (1 - 0.31), "solvency_ii_2027": 0.04 * (1 - 0.4) - 0.0061}[rules]
    expected = 100 * ((1 + fallen) ** -10 - 1.04**-10)
    assert results.capital_table().at["bullet", "standard_formula"] == pytest.approx(expected)
    assert f"standard formula ({title}" in results._repr_html_()


def test_basels_worked_values():
    shocks = bp.standard_shocks(pd.Series({3.5: 2.0, 10: 3.0}), rules="basel_2016", currency="JPY")[3.5]
    expected = {"parallel up": 100, "parallel down": -100, "short up": 41.7, "short down": -41.7}
    assert shocks.round(1).to_dict() == expected | {"steepener": 25.4, "flattener": -1.6}
    for rules, sizes in (("basel_2016", [250, 300, 0.9 * 150]), ("basel_2026", [275, 425, 0.9 * 250])):
        table = bp.standard_shocks(pd.Series({1e-6: 2.0, 100: 3.0}), rules, currency="gbp").to_numpy()
        np.testing.assert_allclose([table[0, 0], table[2, 0], table[4, 1]], sizes, rtol=1e-5)


def test_the_eus_floor_yields_to_a_rate_below_it():
    base = pd.Series({1: -2.0, 10: 0.0, 60: 1.0})
    falls = bp.standard_shocks(base, "basel_2026", currency="EUR", floor="eu").loc["parallel down"]
    np.testing.assert_allclose(falls, [0, -120, -100], atol=1e-9)
    with pytest.raises(ValueError, match="depend on the currency"):
        bp.standard_shocks(base, "basel_2026")
    with pytest.raises(ValueError, match="floor belongs to Basel"):
        bp.standard_shocks(base, floor="eu")


def test_basel_shocks_each_cash_flow_and_adds_the_currencies_that_lose(curves):
    risk = model({"a": in_currency(curves, "GBP", 3), "b": in_currency(curves, "JPY", 2)})
    asset, liability = bp.CashFlows({4: 100}, curve="a"), bp.CashFlows({4: -100}, curve="b")
    alone, other, both, in_the_eu = (
        risk.revalue(book, "basel_2026", floor=floor)
        for book, floor in ((asset, None), (liability, None), (asset + liability, None), (asset + liability, "eu"))
    )
    value = risk.value_at_risk(asset).present_value
    assert alone.at["short up", "loss"] == pytest.approx(-value * np.expm1(-4 * 0.0425 / np.e))
    assert alone["return_period"].notna().all() and both.at["short up", "loss"] == alone.at["short up", "loss"]
    assert in_the_eu.at["short up", "loss"] == pytest.approx((alone + other / 2).at["short up", "loss"])
