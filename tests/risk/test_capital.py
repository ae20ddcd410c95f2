import numpy as np
import pandas as pd
import pytest
from scipy import stats
from truth import fit

import bayespca as bp

ANNUITY = pd.Series(-100 * np.exp(-np.arange(1, 61) / 20), np.arange(1.0, 61))
LONG = pd.Series(3.3 - 1.5 * np.exp(-np.arange(150) / 15), np.arange(1.0, 151))
LONG.attrs = {"kind": "zero", "compounding": "annual"}
METHODS = [
    "flat",
    bp.SmithWilson(3.3, 10),
    bp.SmithWilson(3.3, 10, 0.15),
    bp.ForwardConvergence(3.3, 7, weights={7: 0.5, 10: 0.5}),
]


@pytest.fixture(scope="module")
def risk(example_fit):
    return bp.risk_model(example_fit)


def value(flows, curve, spread=0.0, **options):
    """One curve at a time, with the spread added by hand."""
    zero = bp.to_zero(curve, maturities=flows.index, **options) / 100
    payments = {"annual": 1, "semiannual": 2}[curve.attrs["compounding"]]
    return flows @ (np.exp(zero / payments) + spread / 100 / payments) ** (-payments * flows.index.to_numpy())


@pytest.mark.parametrize("options", [{}, {"interpolation": "flat_forward"}, {"extrapolation": METHODS[1]}])
@pytest.mark.parametrize("years", [1, 3, 7, 10])
def test_a_par_bond_is_worth_par_today_and_in_a_scenario(risk, curves, years, options):
    def bond(coupon):
        flows = pd.Series(coupon / 2, np.arange(1, 2 * years + 1) / 2)
        flows[years] += 100
        return bp.CashFlows(flows, **options)

    base = curves.loc["1984-06-30"]
    assert risk.value_at_risk(bond(base[years]), "1984-06", n=4_000).present_value == pytest.approx(100, abs=1e-8)
    scenario = risk.scenarios(base, n=1)[0].to_pandas()
    held = bond(scenario[years])
    loss = risk.revalue(held, 100 * (scenario - base), base, n=100)["loss"].item()
    assert risk.value_at_risk(held, base, n=4_000).present_value - loss == pytest.approx(100, abs=1e-8)


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize("spread", [0, 0.9])
@pytest.mark.slow
def test_value_at_risk_revalues_each_scenario_afresh(risk, method, spread):
    base, book = risk.panel.latest, bp.CashFlows(ANNUITY, extrapolation=method, spread=spread)
    found, today = risk.value_at_risk(book, level=0.95, n=400), value(ANNUITY, base, spread, extrapolation=method)
    values = [value(ANNUITY, base * 0 + curve, spread, extrapolation=method) for curve in risk.scenarios(n=400).values]
    losses = np.sort(today - np.array(values))
    assert (found.present_value, found.value_at_risk, found.expected_shortfall) == pytest.approx(
        (today, losses[-21:-19].mean(), losses[-20:].mean())
    )


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_exposures_are_the_slopes_of_the_loss(risk, method):
    book = bp.CashFlows(ANNUITY, extrapolation=method)
    bumps = pd.DataFrame(5 * np.eye(8), columns=risk.panel.maturities)
    up, down = (risk.revalue(book, sign * bumps, n=10, kind="par")["loss"] for sign in (1, -1))
    np.testing.assert_allclose(book.on(risk.panel.base()).exposure(8), (up - down) / 0.1, rtol=2e-3, atol=1e-3)


def test_a_long_base_curve_is_used_whole_and_only_the_change_is_carried(risk):
    flows = pd.Series(-1.0, LONG.index)
    found = risk.value_at_risk(flows, LONG, n=4_000)

    def discounted(rates):
        return flows @ (1 + rates / 100) ** -LONG.index.to_numpy()

    assert found.present_value == pytest.approx(discounted(LONG), rel=1e-12)
    moved = LONG + np.interp(LONG.index, found.curve.index, found.curve["move_bp"]) / 100
    assert discounted(LONG) - discounted(moved) == pytest.approx(found.value_at_risk)
    zero = pd.Series(LONG.to_numpy(), LONG.index)
    zero.attrs = {"kind": "zero"}
    assert risk.value_at_risk(flows, zero, n=4_000, compounding="annual").present_value == pytest.approx(
        discounted(LONG)
    )


def test_the_default_base_reaches_past_the_model(curves):
    zero = bp.to_zero(curves)
    risk = bp.risk_model(bp.classical_pca(bp.changes(zero, maturities=[1, 2, 3, 5])))
    assert risk.value_at_risk({10: 1}, n=4_000).present_value == pytest.approx(np.exp(-zero.iloc[-1][10] / 10))


def test_par_yields_too_steep_for_any_zero_rate_leave_later_payments_worthless(risk):
    base = pd.Series({0.25: 5.0, 10: 5.0, 20: 5.0, 30: 5.0})
    base.attrs = {"kind": "par"}
    rises = pd.DataFrame({20: 0.0, 30: np.linspace(200, 400, 81)})
    rises.attrs = {"kind": "par"}
    values = risk.value_at_risk({30: 1}, base, n=4_000).present_value - risk.revalue({30: 1}, rises, base, n=10)["loss"]
    assert (
        values.is_monotonic_decreasing
        and values.iloc[-1] == pytest.approx(0, abs=1e-12)
        and values.diff().min() > -0.005
    )


def test_portfolios_add_and_scale(risk):
    flows, swaps = bp.CashFlows({2: 50, 9: -100}), bp.KeyRates({5: -0.02})
    moves = {"up": 100, "twist": {2: -50, 10: 80}}

    def loss(book):
        return risk.revalue(book, moves, n=10)["loss"].to_numpy()

    np.testing.assert_allclose(loss(np.float64(2) * flows - swaps / 4 + 0 * swaps), 2 * loss(flows) - loss(swaps) / 4)
    np.testing.assert_allclose(loss(sum([flows, swaps, -flows])), [2, 0.02 * (-50 + 130 * 3 / 8)])
    assert risk.value_at_risk(flows + swaps).present_value == risk.value_at_risk(flows).present_value
    assert flows.amounts == ((2, 50), (9, -100))
    with pytest.raises(TypeError):
        flows + 1


def test_dated_cash_flows():
    dated = pd.Series([1.0, 2.0], pd.to_datetime(["2027-06-30", "2036-12-31"]))
    assert bp.CashFlows(dated, valuation_date="2026-12-31").amounts == ((0.5, 1), (10, 2))
    for flows, message in ((dated, "Set valuation_date"), ({2030: 1}, "For calendar years")):
        with pytest.raises(ValueError, match=message):
            bp.CashFlows(flows)
    with pytest.raises(ValueError, match="spread, in percent"):
        bp.CashFlows({1: 1}, spread=90)


@pytest.mark.parametrize("base", [None, LONG])
def test_a_hedge_is_a_portfolio_of_zero_coupon_bonds(risk, base):
    bullets = bp.CashFlows({5: -100, 10: -300})
    hedge = risk.hedge(bullets, base)
    np.testing.assert_allclose(hedge.notionals["median"], [0, 100, 300], atol=1e-3)
    assert risk.value_at_risk(bullets + hedge, base, n=4_000).value_at_risk < 1e-4
    book = bp.CashFlows(ANNUITY[:10.0])
    hedge = risk.hedge(book, base)
    hedged, by_hand = (
        risk.value_at_risk(book + held, base) for held in (hedge, bp.CashFlows(hedge.notionals["median"]))
    )
    # Its first-order part is raised by m / (m - p).
    assert hedged.value_at_risk == pytest.approx(by_hand.value_at_risk * 55.3 / 52.3, rel=0.005)
    assert hedged.value_at_risk == pytest.approx(2.65 * hedge.deviation.at["hedged", "median"], rel=0.15)


def test_a_move_is_ranked_under_the_model(risk, example_fit):
    sds = 100 * np.sqrt(example_fit.covariance("observed", maturities=[10]).values.ravel())
    found = risk.revalue(bp.KeyRates({10: -1}), {"small": 100, "large": 250, "gain": -100, "huge": 900}, n=1_000_000)
    beyond = stats.norm.sf(found["loss"].abs().to_numpy()[:3, None] / sds).mean(axis=1)
    np.testing.assert_allclose(found["return_period"][:3], 1 / beyond, rtol=0.03)
    assert found.loc["huge"].tolist() == [900, 1, np.inf]
    loss = risk.value_at_risk(bp.CashFlows(ANNUITY, extrapolation="flat_forward"))
    again = risk.revalue(bp.CashFlows(ANNUITY, extrapolation="flat_forward"), loss.curve["move_bp"]).iloc[0]
    assert again.tolist() == pytest.approx([loss.value_at_risk, 0.995, 200], rel=0.005)


FILES = {
    "clean": "name,2Y,10Y\nsteep,-50,100.5\nflat,20,0\n",
    "as saved": "Committee scenarios (bp);;\r\n;;\r\nName;24 months;10 "
    "y\r\nsteep;-50;100,5\r\n\r\nflat;20;0\r\nSource: ALM;;\r\n",
    "turned": "Maturity\tsteep\tflat\n2\t-50\t20\n10\t100.5\t0\n",
    "no corner": ",10,2\nsteep,100.5,-50\nflat,0,20\n",
}


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_scenario_files_as_users_save_them(risk, tmp_path, text):
    (path := tmp_path / "moves.csv").write_text(text, encoding="utf-8-sig")
    found = risk.revalue(bp.KeyRates({2: -1, 10: -1_000}), path, n=10)["loss"]
    assert found.to_dict() == pytest.approx({"steep": 100_450, "flat": 20})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,2Y,10Y\na,1%,2%\n", "in percent"),
        ("Moves in percent\nname,2Y,10Y\na,1,2\n", "in percent"),
        ("name,2Y,10Y\na,10,\nb,10,20\n", "row 2, column '10Y', is empty"),
        ("name,short,long\na,10,20\n", "needs maturities"),
        ("name,2Y,usd 10Y\na,10,20\n", "There is no curve 'usd'"),
    ],
)
def test_doubtful_scenario_files_are_refused(risk, tmp_path, text, message):
    (path := tmp_path / "moves.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        risk.revalue(bp.KeyRates({2: -1}), path, n=10)


def test_the_standard_formula_shocks_each_cash_flows_rate(risk):
    def by_hand(rates):
        return ANNUITY @ (1 + rates[ANNUITY.index] / 100) ** -ANNUITY.index.to_numpy()

    def curve(base, method):
        zero = bp.to_zero(base, kind="zero", compounding="annual", extrapolation=method, maturities=LONG.index)
        return pd.Series(100 * np.expm1(zero.to_numpy() / 100), LONG.index)

    def found(method, moves):
        return risk.revalue(bp.CashFlows(ANNUITY, extrapolation=method), moves, LONG, n=10)["loss"].tolist()

    for method in (None, bp.SmithWilson(4.0)):
        today = curve(LONG, method)
        expected = [by_hand(today) - by_hand(today + moves / 100) for _, moves in bp.standard_shocks(today).iterrows()]
        assert found(method, "solvency_ii") == pytest.approx(expected) == found(method, bp.standard_shocks(LONG))

    shocks, today = bp.standard_shocks(LONG, "solvency_ii_2027"), curve(LONG, bp.ForwardConvergence(3.3))
    shocked = [
        curve(LONG + shocks.loc[name] / 100, bp.ForwardConvergence(ufr)) for name, ufr in (("up", 3.45), ("down", 3.15))
    ]
    assert found(bp.ForwardConvergence(3.3), shocks) == pytest.approx(
        [by_hand(today) - by_hand(rates) for rates in shocked]
    )
    half = curve(LONG + shocks.loc["up"] / 200, bp.ForwardConvergence(3.3))
    assert found(bp.ForwardConvergence(3.3), shocks / 2)[0] == pytest.approx(by_hand(today) - by_hand(half))


def test_a_real_curve_takes_the_nominal_curves_shock(joint_fit):
    risk, real = bp.risk_model(joint_fit), np.expm1(joint_fit.panel.latest["real", 10] / 100)
    found = risk.revalue(bp.CashFlows({10: 1}, curve="real"), "solvency_ii", {"nominal": LONG}, n=10)
    assert found.at["down", "loss"] == pytest.approx((1 + real) ** -10 - (1 + real - 0.31 * LONG[10] / 100) ** -10)
    book = bp.KeyRates({10: -1}, curve="real") + bp.KeyRates({10: -10}, curve="nominal")
    moves = {"all": 100, "real": {"real": 50}, "labels": {"Real 10Y": 20, "nominal 2Y": 30}}
    assert risk.revalue(book, moves, n=10)["loss"].tolist() == pytest.approx([1_100, 50, 320])


def test_replay_lists_the_worst_separate_years(risk, curves, ragged):
    found, rises = risk.replay(bp.KeyRates({10: -1}), count=5), 100 * curves[10].diff(12)
    np.testing.assert_allclose(found["loss"], rises[found.index])
    assert found["loss"].iloc[0] == pytest.approx(rises.max()) and found["loss"].is_monotonic_decreasing
    ordered = found.sort_index()
    assert (ordered["start"].to_numpy()[1:] >= ordered.index[:-1]).all()
    gappy = bp.risk_model(fit(ragged)).replay(bp.KeyRates({10: -1}))
    assert gappy["has_gaps"].tolist() == (gappy["start"] < "1996").tolist() and gappy["has_gaps"].any()


def test_the_tails_of_a_loss_are_those_of_its_yield(risk, example_fit):
    found, expected = risk.tails(bp.KeyRates({10: -1})), example_fit.tails().loc["10Y"]
    np.testing.assert_allclose(found["observed"], expected["observed"])
    np.testing.assert_allclose(found["median"], expected["median"], rtol=0.05)


def test_the_scenario_table_has_the_scenarios_on_a_grid(risk):
    table, scenarios = risk.scenario_table(LONG, n=6_000, maturities=[4, 10, 100]), risk.scenarios(LONG, n=6_000)
    moves = scenarios.to_pandas() - risk.panel.base(LONG).series
    np.testing.assert_allclose(table["4Y"], LONG[4] + (moves[3] + moves[5]) / 2)
    np.testing.assert_allclose(table["100Y"], LONG[100] + moves[10])
    assert np.corrcoef(table["PC1"], moves.mean(axis=1))[0, 1] > 0.97 and set(table["seed"]) == {1}
    method = bp.SmithWilson(3.3, 10)
    first = risk.scenario_table(n=3, maturities=[60], extrapolation=method).iloc[0]
    zero = bp.to_zero(risk.panel.latest * 0 + risk.scenarios(n=3)[0].values, extrapolation=method, maturities=[60])
    assert first["60Y"] == pytest.approx(200 * np.expm1(zero[60] / 200)) and first["base_date"] == pd.Timestamp(
        "2019-12-31"
    )
    with pytest.raises(ValueError, match="The grid reaches beyond the base curve"):
        risk.scenario_table(n=3, maturities=[60])


def test_own_drivers_keep_the_law_and_set_the_scores(risk, tmp_path):
    drivers = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 2)), columns=["PC2", "pc1"])
    table = risk.scenario_table(drivers=drivers)
    np.testing.assert_array_equal(table[["PC2", "PC1"]], drivers)
    np.testing.assert_allclose(
        risk.scenarios(drivers=drivers).std("scenario"), risk.scenarios().std("scenario"), rtol=0.015
    )
    drivers[:50].to_csv(tmp_path / "drivers.csv", sep=";", decimal=",")
    np.testing.assert_allclose(risk.scenario_table(drivers=tmp_path / "drivers.csv")["PC1"], drivers["pc1"][:50])
    with pytest.warns(UserWarning, match="not independent standard Normals"):
        risk.scenarios(drivers=stats.norm.cdf(drivers))
    with pytest.raises(ValueError, match="from 1 to 3 columns"):
        risk.scenarios(drivers=np.ones((10, 4)))


@pytest.mark.parametrize("method", ["flat", METHODS[3]], ids=str)
def test_named_moves_are_of_zero_rates_on_a_par_curve(risk, method):
    book, moves = bp.CashFlows(ANNUITY, interpolation="linear", extrapolation=method), {"flattener": {2: 100, 10: -100}}
    on_zero_rates = risk.revalue(book, moves, bp.to_zero(risk.panel.latest), n=10)["loss"].item()
    assert risk.revalue(book, moves, n=10)["loss"].item() == pytest.approx(on_zero_rates, rel=1e-6)
    assert risk.revalue(book, moves, n=10, kind="par")["loss"].item() != pytest.approx(on_zero_rates, rel=0.02)


@pytest.mark.parametrize("compounding", ["annual", "semiannual"])
def test_par_yields_that_no_market_could_have_are_refused(compounding):
    with pytest.raises(ValueError, match="No zero rate at 30 years"):
        bp.to_zero(pd.Series({1: 1.0, 10: 9.0, 30: 14.0}), kind="par", compounding=compounding)


def test_slips_get_plain_results_and_messages(risk):
    book = bp.CashFlows({7: -100})
    assert str(book + risk.hedge(book)) == "4 cash flows" and "notionals" in str(risk.hedge(book))
    for slip, message in (
        (lambda: book / 0, "by zero"),
        (lambda: risk.value_at_risk(book, loss=1), "Unknown option loss"),
    ):
        with pytest.raises(ValueError, match=message):
            slip()
