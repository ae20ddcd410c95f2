import numpy as np
import pandas as pd
import pytest

import bayespca as bp


def test_a_maturity_comes_from_the_title_and_not_from_prose(table):
    header = (
        "Title:,6-Month Deposit Rate",
        "Notes:,Released two weeks late.",
        ",It lags by 2 days.",
        ",",
        "DATE,VALUE",
    )
    assert bp.read_curves(table(*header)).columns.tolist() == [0.5]


def test_labels_with_underscores_and_weeks(table):
    assert bp.read_curves(table("date,X1Y,X2_5Y,X10Y")).columns.tolist() == [1, 2.5, 10]
    assert bp.read_curves(table("date,UK 1Y,UK2_5Y,UK 10Y")).columns.tolist() == [1, 10]
    weeks = bp.read_curves(table("Date,ABCOISSW=,ABCOIS2W=,ABCOIS1M=,ABCOIS1Y="))
    assert weeks.columns.tolist() == [1 / 52, 2 / 52, 1 / 12, 1]


def test_tenors_in_days(write):
    path = write("Date,Tenor,Rate\n" + "".join(f"2022-0{m}-15,{d},6.{m}\n" for m in (1, 2, 3) for d in (73, 10950)))
    with pytest.raises(ValueError, match="days, years or months. Set maturity_unit"):
        bp.read_curves(path)
    assert bp.read_curves(path, maturity_unit="days").columns.tolist() == [0.2, 30]


def test_prices_are_no_yields(write, curves):
    factors = np.exp(-(curves - 0.5) / 100 * curves.columns).rename(columns="{:g}Y".format)
    for text in (factors.to_csv(), (100 * factors).to_csv(), "Discount factors\n" + (factors + 0.5).to_csv()):
        with pytest.raises(ValueError, match="(?i)discount factors"):
            bp.read_curves(write(text))


def test_forward_rates_of_a_zero_coupon_curve(table):
    for header in ("Series ID,FZCF100D,FZCF500D", "Date,a,b"):
        path = table("Title,Zero-coupon forward rate - 1 yrs,Zero-coupon forward rate - 5 yrs", header)
        assert bp.read_curves(path).attrs["kind"] == "forward"


def test_freds_weekly_series_are_averages(table):
    path = table("DATE,DGS2,DGS10", dates=("2021-01-08", "2021-01-15", "2021-01-22"))
    assert bp.read_curves(path).attrs["averaged"] and not bp.read_curves(path, averaged=False).attrs["averaged"]


def test_a_stray_quote_is_neither_a_month_end_nor_the_base(curves):
    working = curves.set_axis([pd.offsets.BMonthEnd().rollback(date) for date in curves.index])
    strays = pd.DataFrame({10.0: 3.0}, [*curves.index.difference(working.index), pd.Timestamp("2020-01-03")])
    clean, found = bp.changes(working), bp.changes(pd.concat([working, strays]).sort_index())
    assert found.data.equals(clean.data) and found.latest.equals(clean.latest)
    assert any("stray quote" in note for note in found.notes)


def test_tables_that_lost_their_meaning_are_refused(curves):
    with pytest.raises(ValueError, match="may be decimals"):
        bp.changes(curves / 100)
    joined = pd.concat([bp.read_curves(curves[:"1999"]), bp.read_curves(curves["2000":])])
    with pytest.raises(ValueError, match="kind is unknown"):
        bp.risk_model(bp.classical_pca(bp.changes(joined))).value_at_risk({5: 1})
