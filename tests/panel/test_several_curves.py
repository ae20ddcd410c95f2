import numpy as np
import pandas as pd
import pytest
from truth import fit

import bayespca as bp


def raw(panel, name):
    table = pd.DataFrame(panel.changes, panel.data["date"].values, panel.columns.index)
    return table[name]


def walk(dates, seed, maturities=(2.0, 5.0, 10.0)):
    steps = np.random.default_rng(seed).normal(0, 0.05, (len(dates), len(maturities)))
    return pd.DataFrame(20 + steps.cumsum(axis=0), dates, list(maturities))


def test_each_curve_keeps_its_own_changes_maturities_and_transform(both):
    panel = bp.changes(both, transform={"real": "shifted_log"}, shift=5, maturities={"nominal": [2, 10]})
    assert panel.labels[:3] == ["nominal 2Y", "nominal 10Y", "real 2Y"]
    assert panel.data.dims == ("date", "column") and set(panel.data.coords) == {"date", "column", "curve", "maturity"}
    np.testing.assert_allclose(raw(panel, "nominal"), both["nominal"][[2, 10]].diff(12).dropna(), atol=1e-12)
    np.testing.assert_allclose(raw(panel, "real"), np.log(both["real"] + 5).diff(12).dropna(), atol=1e-12)


def test_one_named_curve_has_a_single_curves_shapes_and_numbers(curves, panel):
    assert bp.changes({"us": curves}).data.identical(panel.data)


def test_the_default_window_is_the_shared_one_and_a_longer_one_has_gaps(both):
    cut = {"nominal": both["nominal"][:"2017"], "real": both["real"]["1990":]}
    shared = bp.changes(cut)
    assert shared.first_curve == "1990-01-31" and not shared.has_gaps
    assert any(note.startswith("nominal: 96 months lie outside") for note in shared.notes)
    assert any(note.startswith("real: 24 months lie outside") for note in shared.notes)
    assert shared.latest["real"].equals(both["real"].loc["2017-12-31"].rename(None).rename(shared.latest.name))

    longer = bp.changes(cut, start=1982, end=2019)
    assert raw(longer, "real").isna().all(axis=1).sum() == 96 and raw(longer, "nominal").isna().all(axis=1).sum() == 24
    assert any("different dates" in note for note in longer.base().notes)


def test_holidays_and_frequencies_leave_no_false_basis():
    """One curve seen on other calendars must still change over the same periods."""
    daily = walk(pd.bdate_range("2000", "2012"), 0)
    spread = walk(daily.index, 1) / 10
    holidays = np.random.default_rng(2).random(len(daily)) < 0.03
    calendars = {
        "holidays": ~holidays,
        "weekly": daily.index.day_of_week == 4,
        "mid-month": daily.index.isin(pd.date_range("2000", "2012", freq="WOM-3WED")),
    }
    for name, kept in calendars.items():
        for horizon in ("12M", "10B") if name == "holidays" else ("12M",):
            panel = bp.changes({"a": daily, "b": (daily + spread)[kept]}, horizon=horizon)
            starts, ends = panel.levels[0].row_dates()
            expected = spread.loc[ends].to_numpy() - spread.loc[starts].to_numpy()
            np.testing.assert_allclose(raw(panel, "b") - raw(panel, "a"), expected, atol=1e-9)
            assert len(expected) > 100


def test_month_ends_meet_last_business_days_and_quarters_meet_months():
    daily, monthly = walk(pd.bdate_range("2000", "2011-12-31"), 0), walk(pd.date_range("2000", "2012", freq="ME"), 1)
    panel = bp.changes({"a": daily, "b": monthly})
    np.testing.assert_allclose(raw(panel, "a"), daily.resample("ME").last().diff(12).dropna(), atol=1e-12)
    quarterly = bp.changes({"a": daily, "b": monthly.iloc[2::3]})
    assert quarterly.overlap == 4 and not quarterly.has_gaps
    with pytest.raises(ValueError, match="never read on the same day"):
        bp.changes({"a": monthly.set_axis(pd.date_range("2000", "2011-12", freq="MS")), "b": monthly})


@pytest.mark.parametrize("options", [{}, {"transform": "shifted_log", "shift": 9}])
def test_dependent_curves_are_refused_even_when_rounded(both, options):
    inflation = (both["nominal"] - both["real"]).dropna(axis=1).round(2)
    other = walk(inflation.index, 0)
    with pytest.raises(ValueError, match="'nominal', 'real', 'inflation' are exactly dependent"):
        bp.changes(both | {"other": other, "inflation": inflation}, **options)
    with pytest.raises(ValueError, match="exactly dependent"):
        bp.changes({"a": both["real"], "b": both["real"] + 0.3}, **options)
    assert len(bp.changes({"nominal": both["nominal"], "inflation": inflation}, **options).curves) == 2


def test_faults_name_the_curve(both):
    with pytest.raises(ValueError, match="share too little history: nominal runs from 1982"):
        bp.changes({"nominal": both["nominal"][:"1999"], "real": both["real"]["2000":]})
    with pytest.raises(ValueError, match="'nominal' and 'real' share too little history"):
        fit(bp.changes({"nominal": both["nominal"][:"2002"], "real": both["real"]["2000":]}))
    with pytest.raises(ValueError, match="share too little history"):
        fit(bp.changes({"nominal": both["nominal"][:"2002"], "real": both["real"]["2000":]}, start=1982, end=2019))
    with pytest.raises(ValueError, match="Curve 'real': There is no maturity 0.25"):
        bp.changes(both, maturities=[0.25, 2, 10])
    with pytest.raises(ValueError, match="Curve 'real': The yield on"):
        bp.changes(both, transform={"real": "log"})
    with pytest.raises(ValueError, match="transform names a curve that is not there: 'rael'"):
        bp.changes(both, transform={"rael": "log"})
    with pytest.raises(ValueError, match="name must be text"):
        bp.changes({1: both["real"], 2: both["nominal"]})


def test_no_position_or_smoothing_crosses_into_the_next_curve(both):
    from bayespca.panel.positions import checked_positions

    panel = bp.changes(both)
    weights = checked_positions(panel)
    assert (((weights["nominal"] != 0).any(axis=1)) != (weights["real"] != 0).any(axis=1)).all()
    assert not bp.priors.Smooth().correlation(panel.columns)[:8, 8:].any()
