import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from truth import fit, random_walk, smooth_covariance

import bayespca as bp
from bayespca.panel.positions import hedged
from bayespca.risk.tail import screened_value_at_risk

Z = stats.norm.ppf(0.995)
FLOWS = pd.Series(np.linspace(-900, 300, 40), np.linspace(0.25, 10, 40))


@pytest.fixture(scope="module")
def risk(curves):
    """Of the example's figures, taken as zero rates."""
    zero = curves.copy()
    zero.attrs |= {"kind": "zero", "compounding": "continuous"}
    return bp.risk_model(fit(bp.changes(zero)))


def present_values(flows, yields, maturities, compounding="continuous", interpolation="linear"):
    t = flows.index.to_numpy()
    if interpolation == "linear":
        rates = np.array([np.interp(t, maturities, row) for row in np.atleast_2d(yields)]) / 100
    else:
        rates = np.array([np.interp(t, maturities, row * maturities) / t for row in np.atleast_2d(yields)]) / 100
    m = {"continuous": None, "annual": 1, "semiannual": 2}[compounding]
    return (np.exp(-rates * t) if m is None else (1 + rates / m) ** (-m * t)) @ flows.to_numpy()


def test_gilt_scenarios_keep_the_observed_risk(gilt_fit, gilts):
    risk = bp.risk_model(gilt_fit)
    moves = 100 * (risk.scenarios().to_pandas() - gilts.latest)
    assert moves[10].std() == pytest.approx(119, rel=0.05) and abs(moves[10].mean()) < 1.5
    assert (2 * moves[10] - moves[9] - moves[11]).std() == pytest.approx(1.55, rel=0.1)
    hedges = gilts.columns.find([2, 5, 10])
    books = np.array([hedged(gilt_fit.classical.components.values, i, hedges) for i in range(30) if i not in hedges])
    np.testing.assert_allclose((moves @ books.T).std(), 100 * (gilts.values @ books.T).std(axis=0, ddof=1), rtol=0.15)
    assert "observed residual" in repr(risk)


@pytest.mark.parametrize("residual", ["model", "observed"])
def test_scenarios_have_the_posterior_mean_covariance(example_fit, residual):
    scenarios = bp.risk_model(example_fit, residual=residual, mean=0.5).scenarios(
        base := pd.Series(3.0, example_fit.panel.maturities)
    )
    truth = example_fit.covariance(residual).mean(("chain", "draw")).values
    whitened = np.linalg.solve(np.linalg.cholesky(truth), (scenarios.values - base.to_numpy() - 0.5).T)
    np.testing.assert_allclose(whitened @ whitened.T / 100_000, np.eye(8), atol=0.02)


def test_a_classical_model_is_a_or_its_components(example_fit):
    pca = example_fit.classical
    np.testing.assert_allclose(np.cov(bp.risk_model(pca, random_seed=1).scenarios().T), pca.covariance, rtol=0.02)
    assert np.linalg.matrix_rank(np.cov(bp.risk_model(pca, residual="model").scenarios(n=99).T), tol=1e-9) == 3
    stresses = bp.risk_model(pca).stresses()
    by_hand = 100 * Z * pca.components * np.sqrt(pca.eigenvalues)
    for statistic in ("classical", "predictive"):
        np.testing.assert_allclose(
            stresses["by_component"].sel(direction="down", statistic=statistic).T, -by_hand, rtol=1e-6
        )


@pytest.mark.parametrize("kind", ["absolute", "log", "student_t"])
def test_stresses_are_quantiles_of_the_scenarios(curves, example_fit, bolt_on, kind):
    result = {"absolute": example_fit, "student_t": bolt_on}.get(kind) or fit(
        bp.changes(curves, transform="log", end=2007)
    )
    risk, base = bp.risk_model(result), curves.loc["2005-06-30"]
    scenarios, found = risk.scenarios(base, n=400_000), risk.stresses(base, level=0.99)["by_maturity"]
    expected = 100 * (np.quantile(scenarios, [0.99, 0.01], axis=0) - base.to_numpy())
    np.testing.assert_allclose(found.sel(statistic="predictive"), expected, rtol=0.015)
    assert (found.sel(statistic=["lower", "predictive", "upper"]).diff("statistic") > 0).all()
    assert kind != "log" or scenarios.min() > 0


def test_a_linear_position_matches_the_closed_form(risk, example_fit):
    book, weights = bp.KeyRates({2: 300, 10: -500}), np.array([0, 0, 0, 300, 0, 0, 0, -500]) * 100
    sd = np.sqrt(weights @ example_fit.classical.covariance.values @ weights)
    found = bp.risk_model(example_fit.classical, random_seed=1).value_at_risk(book, n=1_000_000).table
    closed_form = np.array([Z, stats.norm.pdf(Z) / 0.005]) * sd
    assert (abs(found["estimate"] - closed_form) < 3 * found["monte_carlo_error"]).all()
    np.testing.assert_allclose(found["estimate"], closed_form, rtol=0.005)

    sds = np.sqrt(weights @ example_fit.covariance("observed").values @ weights).ravel()
    found = risk.value_at_risk(book, n=1_000_000).table.loc["value_at_risk"]
    mixture = optimize.brentq(lambda loss: stats.norm.sf(loss / sds).mean() - 0.005, 0, 10 * sd)
    np.testing.assert_allclose(found.iloc[:3], [mixture, *Z * np.quantile(sds, [0.05, 0.95])], rtol=0.006)


@pytest.mark.slow
def test_the_monte_carlo_error_is_the_spread_over_seeds(example_fit):
    tables = np.array(
        [bp.risk_model(example_fit, random_seed=seed).value_at_risk(FLOWS, n=20_000).table for seed in range(60)]
    )
    np.testing.assert_allclose(tables[..., 3].mean(axis=0), tables[..., 0].std(axis=0), rtol=0.3)


@pytest.mark.parametrize(
    "conventions", [{}, {"compounding": "annual"}, {"compounding": "semiannual", "interpolation": "flat_forward"}]
)
def test_value_at_risk_is_full_revaluation(risk, conventions):
    maturities, found = risk.panel.maturities, risk.value_at_risk(FLOWS, n=20_000, **conventions)
    today = present_values(FLOWS, risk.panel.latest, maturities, **conventions).item()
    losses = np.sort(today - present_values(FLOWS, risk.scenarios(n=20_000).values, maturities, **conventions))
    assert found.present_value == pytest.approx(today)
    assert (found.value_at_risk, found.expected_shortfall) == pytest.approx(
        (losses[-101:-99].mean(), losses[-100:].mean())
    )
    np.testing.assert_allclose(found.contributions.sum(), found.table["estimate"])
    assert today - present_values(FLOWS, found.curve["stressed"], maturities, **conventions) == pytest.approx(
        found.value_at_risk
    )
    assert f"zero rates with {conventions.get('compounding', 'continuous')} compounding" in found.notes[0]


def test_the_interval_of_a_convex_book_matches_nested_simulation(risk, example_fit):
    flows, rng, maturities = (
        pd.Series({1.0: 2.2e3, 5.0: -2.1e3, 10.0: 1e3}) * -1,
        np.random.default_rng(0),
        risk.panel.maturities,
    )
    base, columns = risk.panel.latest.to_numpy(), risk.panel.columns.find(flows.index)
    normals, quantiles = rng.normal(size=(40_000, 3)), []
    for C in example_fit.covariance("observed", maturities=flows.index, draws=100).values.reshape(-1, 3, 3):
        values = np.exp(-(base[columns] + normals @ np.linalg.cholesky(C).T) / 100 * flows.index.to_numpy()) @ flows
        quantiles.append(present_values(flows, base, maturities).item() - np.quantile(values, 0.005))
    found = risk.value_at_risk(flows, n=400_000).table.loc["value_at_risk", ["lower", "upper"]]
    np.testing.assert_allclose(found, np.quantile(quantiles, [0.05, 0.95]), rtol=0.05)


def test_contributions_of_a_linear_position_are_shares_of_variance(example_fit):
    pca, weights = example_fit.classical, np.array([0, 0, 0, -1, 0, 2, 0, -1])
    found = bp.risk_model(pca, random_seed=1).value_at_risk(bp.KeyRates({2: -1, 5: 2, 10: -1}), n=1_000_000)
    shares = (
        (weights @ pca.components.values) ** 2 * pca.eigenvalues.values / (weights @ pca.covariance.values @ weights)
    )
    np.testing.assert_allclose(
        found.contributions["expected_shortfall"] / found.expected_shortfall, [*shares, 1 - shares.sum()], atol=0.03
    )


def test_cash_flows_beyond_the_curve_need_an_extrapolation(risk):
    base = risk.panel.latest / 100
    for years in (0.1, 30):
        with pytest.raises(ValueError, match=f"beyond the base curve, 0.25 to 10 years: {years}.*extrapolation"):
            risk.value_at_risk({years: 1})
    forward = (10 * base[10] - 7 * base[7]) / 3
    for extrapolation, exponent in (("flat", 30 * base[10]), ("flat_forward", 10 * base[10] + 20 * forward)):
        found = risk.value_at_risk({0: 5, 30: 1}, extrapolation=extrapolation, n=4000)
        assert found.present_value == pytest.approx(5 + np.exp(-exponent))


def test_log_changes_with_student_t_scores_have_no_mean_rise(curves):
    panel = bp.changes(curves, transform="log", maturities=[0.5, 1, 2, 5, 10])
    risk = bp.risk_model(bp.fit_bolt_on(panel, scores="student_t", random_seed=1, progressbar=False))
    assert risk.value_at_risk(bp.KeyRates({2: -1})).expected_shortfall == np.inf
    assert 0 < risk.value_at_risk({2: 100}).expected_shortfall < 100
    with pytest.raises(ValueError, match="have no value"):
        risk.value_at_risk({30: -100}, extrapolation="flat_forward", compounding="annual")


def test_a_base_curve_in_other_units_draws_a_warning(risk):
    with pytest.warns(UserWarning, match="Is it in percent"):
        risk.stresses(risk.panel.latest / 100)


def test_hedge_ratios(risk, example_fit):
    rows, book = example_fit.panel.data.to_pandas(), bp.KeyRates({7: -100})
    found = risk.hedge(book)
    np.testing.assert_allclose(found.ratios["classical"], 100 * np.linalg.lstsq(rows[[2, 5, 10]], rows[7])[0])
    assert found.ratios["classical"].between(found.ratios["lower"], found.ratios["upper"]).all()
    left = 100 * (rows[[2, 5, 10]] @ found.ratios["classical"] - 100 * rows[7]).std()
    assert found.deviation.at["hedged", "median"] == pytest.approx(left * 55.3 / 52.3, rel=0.1)
    neutral = risk.hedge(book, instruments=[1, 3, 10], method="components").ratios["classical"]
    components = example_fit.classical.components.to_pandas()
    np.testing.assert_allclose(neutral @ components.loc[neutral.index], 100 * components.loc[7])
    assert (risk.hedge(bp.KeyRates({2: 1, 5: -2, 10: 1})).deviation.loc["hedged"] == 0).all()


def test_a_hedge_carries_the_error_of_having_been_fitted(curves):
    risk, book = bp.risk_model(fit(bp.changes(curves, start=2010))), bp.KeyRates({7: -100})
    hedge, rows = risk.hedge(book), risk.panel.effective_rows
    by_hand = book + bp.KeyRates(hedge.ratios["median"])
    loss = rows / (rows - 3) * risk.value_at_risk(by_hand).value_at_risk
    assert risk.value_at_risk(book + hedge).value_at_risk == pytest.approx(loss)
    assert risk.value_at_risk(2 * hedge + 2 * book).value_at_risk == pytest.approx(2 * loss)
    unraised = risk.hedge(by_hand, instruments=[1]).deviation.at["unhedged", "median"]
    assert hedge.deviation.at["hedged", "median"] == pytest.approx(rows / (rows - 3) * unraised)
    # A move that is stated, or that happened, has no such error.
    for method in (lambda held: risk.revalue(held, {"twist": {2: 50, 7: -50}}), risk.replay):
        np.testing.assert_allclose(method(book + hedge)["loss"], method(by_hand)["loss"])
    with pytest.raises(ValueError, match="too few to fit 7 instruments"):
        bp.risk_model(fit(bp.changes(curves, start=2014))).hedge(book, instruments=[0.25, 0.5, 1, 2, 3, 5, 10])


def test_bad_requests(risk, example_fit, ragged):
    for request, message in [
        (lambda: bp.risk_model(bp.classical_pca(example_fit.panel.values)), "needs maturities"),
        (lambda: bp.risk_model(bp.classical_pca(ragged)), "With gaps"),
        (lambda: bp.risk_model(example_fit, residual="flat"), "unknown"),
        (lambda: risk.scenarios(pd.Series({1: 2.0})), "no yield at 0.25"),
        (lambda: risk.scenarios(n=10**9), "n must be"),
        (lambda: risk.stresses(level=99.5), "level must be"),
        (lambda: risk.value_at_risk(FLOWS, n=100), "Use n=4000"),
        (lambda: risk.value_at_risk({1: np.nan}), "at 1 years are missing"),
        (lambda: risk.value_at_risk({1: "x"}), "all numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            request()


def test_on_the_gilts_window_and_transform_outweigh_parameters(gilt_curves, gilt_fit):
    table = bp.sensitivity(gilt_curves, random_seed=1)
    baseline = table.iloc[0]
    assert baseline["up"] == bp.risk_model(gilt_fit).stresses()["by_maturity"].sel(maturity=10)[0, 1]
    moved = (table[["up", "down"]] - baseline[["up", "down"]].astype(float)).abs().max(axis=1).groupby("choice").max()
    doubt = (baseline["up_upper"] - baseline["up_lower"]) / 2
    assert min(moved["window"], moved["transform"]) > 2 * doubt and max(moved["prior"], moved["k"]) < doubt
    assert "no log change" in table.at[("transform", "log"), "note"]


@pytest.mark.slow
def test_narrow_refits_of_a_wide_panel_move_figures_as_whole_ones_do():
    maturities = np.arange(1, 61) / 2
    curves = random_walk(smooth_covariance(maturities), 40, 0, maturities)
    curves.loc[:"1975", 20.5:] = np.nan
    butterfly = bp.KeyRates({8: 1, 8.5: -2, 9: 1})
    table = bp.sensitivity(curves, portfolio=butterfly, maturities="all", random_seed=1)
    window = curves[curves.index[-1] - pd.DateOffset(years=20) :]
    risk = bp.risk_model(fit(bp.changes(window)))
    rises = risk.stresses()["by_maturity"].sel(direction="up", statistic="predictive", maturity=[10, 30])
    expected = [*rises.values, risk.value_at_risk(butterfly).value_at_risk]
    assert table.attrs["refitted_maturities"] < 20
    np.testing.assert_allclose(
        table.loc[("window", "last 20 years"), ["up", "up 30Y", "value_at_risk"]].tolist(), expected, rtol=0.04
    )


@pytest.mark.parametrize("level", [0.7, 0.995])
@pytest.mark.parametrize("shape", ["annuity", "hedged", "loses either way"])
def test_screening_scenarios_changes_no_value_at_risk(curves, shape, level):
    risk = bp.risk_model(curves, random_seed=1)
    book = bp.CashFlows(dict.fromkeys(range(1, 61), -1), extrapolation=bp.SmithWilson(3.3, 10))
    if shape == "hedged":
        book += risk.hedge(book, instruments=[10])
    if shape == "loses either way":
        book += risk.hedge(book, instruments=[1, 2, 3, 5, 7, 10])
    screened = screened_value_at_risk(risk.forecast, book, risk.panel.base(), level, 20_000)
    assert screened == pytest.approx(risk.value_at_risk(book, level=level, n=20_000).value_at_risk, rel=1e-9)


def test_an_earlier_window_of_the_gilts_does_without_their_long_end(gilt_curves):
    first_half = bp.run(None, gilt_curves, progressbar=False).sensitivity.loc["window"].iloc[-1]
    whole = bp.risk_model(gilt_curves, end="1997-06", random_seed=1).stresses(gilt_curves.iloc[-1].dropna())
    assert first_half.name == "first half, to 1997" and np.isnan(first_half["up 40Y"])
    assert first_half["up"] == pytest.approx(whole["by_maturity"].sel(maturity=10)[0, 1].item(), rel=0.05)
