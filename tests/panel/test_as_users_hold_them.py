"""Blank cells, values filled forward, discontinued maturities and windows that end early."""

import numpy as np
import pandas as pd
import pytest
from truth import fit

import bayespca as bp


def raw(panel):
    return (panel.data + panel.mean).to_pandas()


@pytest.fixture(scope="module")
def daily():
    days = pd.bdate_range("2001", "2008-12-31")
    return pd.DataFrame(
        5 + np.random.default_rng(0).normal(0, 0.04, (len(days), 4)).cumsum(axis=0), days, [1, 2, 5, 10]
    )


@pytest.mark.parametrize(("row", "maturity"), [(41, 10.0), (-1, 10.0), (0, 0.25), (200, 3.0)])
def test_a_blank_cell_costs_only_itself(curves, example_fit, row, maturity):
    holed = curves.copy()
    holed.loc[curves.index[row], maturity] = np.nan
    panel = bp.changes(holed)
    np.testing.assert_allclose(raw(panel), holed.diff(12)[12:], atol=1e-12)
    assert "modelled as gaps" in panel.notes[-1]
    for book in ({5: -100, 10: -100}, bp.KeyRates({5: 1, 7: -2, 10: 1})):
        losses = [bp.risk_model(found).value_at_risk(book).value_at_risk for found in (fit(panel), example_fit)]
        assert losses[0] == pytest.approx(losses[1], rel=0.03)


def test_methods_that_take_no_gaps_leave_out_a_holes_rows_and_say_so(curves):
    holed = curves.copy()
    holed.iloc[41, -1] = np.nan
    panel = bp.changes(holed)
    np.testing.assert_allclose(bp.classical_pca(panel).covariance, holed.diff(12).dropna().cov())
    latent, bolt_on = fit(panel), bp.fit_bolt_on(panel, random_seed=1, progressbar=False)
    assert "leaves out the 2 rows" in bolt_on.panel.notes[-1] and bp.ppca(panel).scores.shape == (442, 3)
    assert np.isfinite(bp.compare_tracks(latent, bolt_on)).all(axis=None)
    assert np.isfinite(bp.held_out({"latent": latent, "bolt-on": bolt_on}, folds=2)["log_score"]).all()


def test_a_curve_whose_length_comes_and_goes_keeps_its_complete_maturities(curves):
    ragged = curves.copy()
    ragged.loc["1990":"1994", 10.0] = ragged.loc["1992-06", 7.0] = np.nan
    assert not bp.changes(ragged, start=1982).has_gaps


def test_weekends_and_holidays_filled_forward_are_no_trading_days(daily):
    traded = daily.drop(daily.index[5::40])
    panel = bp.changes(traded.asfreq("D").ffill(), horizon="10B")
    np.testing.assert_allclose(raw(panel), traded.diff(10).dropna(), atol=1e-12)
    assert panel.notes[0].kind == "repeated_curves"


def test_a_tail_filled_forward_is_left_out(curves, panel):
    filled = bp.changes(curves.reindex(pd.date_range(curves.index[0], "2026-12-31", freq="ME")).ffill())
    np.testing.assert_allclose(filled.data, panel.data)
    assert filled.latest.name == curves.index[-1] and "2026-12-31 (84 in all)" in repr(filled).replace("\n", " ")


@pytest.mark.parametrize("period", [slice("2005", None), slice("1987", "1993"), slice("2012", None)])
@pytest.mark.parametrize("maturity", [0.25, 5.0])
def test_a_frozen_maturity_is_a_gap(curves, period, maturity):
    gappy = curves.copy()
    gappy.loc[period, maturity] = np.nan
    panel = bp.changes(gappy.ffill(), maturities="all")
    np.testing.assert_allclose(raw(panel), gappy.diff(12)[12:], atol=1e-12)
    assert panel.notes[0].kind == "frozen_yields" and f"from {period.start}-01-31" in panel.notes[0]


def test_a_rate_pinned_at_the_lower_bound_stays(curves):
    pinned = curves.copy()
    pinned.loc["2009":"2014", 0.25] = 0.1
    assert not bp.changes(pinned, maturities="all").has_gaps


def test_no_real_market_has_frozen_yields(real):
    for name in ("jgbcme_all.csv", "h15_daily.csv", "ecb_wide_pivoted.csv", "lw_monthly.xlsx"):
        assert "frozen_yields" not in [note.kind for note in bp.changes(bp.read_curves(real / name)).notes]


def test_a_discontinued_maturity_is_interpolated_in_the_latest_curve(curves):
    gappy, last = curves.copy(), curves.iloc[-1]
    gappy.loc["1996":, 3.0] = gappy.loc["2019-12":, 10.0] = np.nan
    stresses = bp.risk_model(fit(bp.changes(gappy, maturities="all"))).stresses()
    assert (
        stresses.attrs["base_date"] == "2019-12-31"
        and "at 3 years, so it is interpolated" in stresses.attrs["findings"]
    )
    assert stresses["base"].sel(maturity=3) == pytest.approx((2 * last[2] + last[5]) / 3)
    assert stresses["base"].sel(maturity=10) == pytest.approx(last[7] + (curves[10] - curves[7]).iloc[-2])


def test_the_base_is_the_windows_last_curve_or_that_of_a_date(curves, tmp_path):
    fit(bp.changes(curves, end="2006")).save(tmp_path / "fit.nc")
    risk = bp.risk_model(bp.load(tmp_path / "fit.nc"))
    for base, date in ((None, "2006-12-31"), ("2000-06", "2000-06-30"), (2007, "2007-12-31")):
        stresses = risk.stresses(base)
        assert stresses.attrs["base_date"] == date
        np.testing.assert_allclose(stresses["base"], curves.loc[date])
    with pytest.raises(ValueError, match="no curve for the base date 1950"):
        risk.stresses("1950")


def test_averaged_yields_are_refused_at_short_horizons(curves):
    averaged = curves.copy()
    averaged.attrs["averaged"] = True
    with pytest.raises(ValueError, match="understate volatility by 18.4%"):
        bp.changes(averaged, horizon="1M")
    assert "by 1.4%" in bp.changes(averaged).notes[0]


@pytest.mark.slow
def test_implausible_stresses_head_the_report(curves, example_fit, tmp_path):
    near_floor = bp.risk_model(fit(bp.changes(curves, transform="shifted_log", shift=1)))
    assert "implausibly small" in near_floor.stresses(curves.iloc[-1].clip(upper=-0.99)).attrs["findings"]
    assert not bp.risk_model(example_fit).stresses("2000").attrs["findings"]
    results = bp.run(
        {
            "data": {"end": 2012},
            "model": {"volatility": "constant"},
            "risk": {"sensitivity": False},
            "sampler": {"random_seed": 1},
        },
        progressbar=False,
    )
    np.testing.assert_allclose(
        results.stresses["stressed"], results.base.values + results.stresses["by_maturity"][..., 1] / 100
    )
    assert "implausibly far below" in results.write(tmp_path).read_text(encoding="utf-8").split("<nav>")[0]


def test_forward_rates_do_not_discount_cash_flows(curves):
    forwards = curves.copy()
    forwards.attrs["kind"] = "forward"
    risk = bp.risk_model(bp.classical_pca(bp.changes(forwards)))
    assert risk.value_at_risk(bp.KeyRates({5: 1})).value_at_risk > 0
    with pytest.raises(ValueError, match="forward rates.*spot"):
        risk.value_at_risk({5: 100})
