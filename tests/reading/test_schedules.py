import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayespca.reading.schedules import read_schedule
from bayespca.reading.terms import years_from

TWO_FLOWS = "Year,Premium cash flow,Claims,Yearly costs\n1,100,-900,-5\n2,100,-800,-5\n"


def test_several_amounts_need_a_choice(write):
    path = write(TWO_FLOWS)
    with pytest.raises(ValueError, match="'Premium cash flow', 'Claims', 'Yearly costs'. Choose with amounts"):
        read_schedule(path)
    assert read_schedule(path, amounts="claims") == [[1, -900], [2, -800]]
    assert read_schedule(str(path), amounts=["Claims", "Premium cash flow"]) == [[1, -800], [2, -700]]
    for amounts in ("Lapses", [], ["Claims", "claims"], "Year", 3):
        with pytest.raises(ValueError, match="amounts"):
            read_schedule(path, amounts=amounts)


@pytest.mark.parametrize(
    "content",
    [
        ",years,amount\n0,1,-900\n1,2,-800\n",
        "Policy ID,Term,Amount,Discount factor,PV\n7,1,-900,0.9,-810\n8,2,-800,0.8,-640\n",
        "Date,Calendar year,Years,Amount\n2027-12-31,2027,1,-900\n2028-12-31,2028,2,-800\n",
        "Valuation date,2026-12-31\n\nYear,Amount\n1,-900\n2,-800\nTotal,-1700\nSource: invented\n",
        "Jahr;Betrag\n1;-900 EUR\n2;- 800 EUR\n",
    ],
)
def test_what_is_not_paid_is_passed_over(write, content):
    assert read_schedule(write(content)) == [[1, -900], [2, -800]]


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("Year", ["2027", "2056"]),
        ("Payment year", ["2027.0", "2056.0"]),
        ("Payment date", ["2027-12-31", "2056-12-31"]),
        ("Maturity", ["12/31/2027", "12/31/2056"]),
        ("Date", ["31.12.27", "31.12.56"]),
        ("Month", ["Dec-27", "Dec-56"]),
        ("Date", ["20271231", "20561231"]),
        ("Date", ["46752", "57345"]),
        ("Period", ["2027Q4", "2056Q4"]),
    ],
)
def test_dates_and_calendar_years_need_a_valuation_date(write, name, times):
    path = write(f"{name},Amount\n{times[0]},-2030\n{times[1]},45000\n")
    with pytest.raises(ValueError, match="valuation_date"):
        read_schedule(path)
    for start in ("2026-06-30", dt.date(2026, 6, 30), pd.Timestamp("2026-06-30 12:00")):
        assert read_schedule(path, valuation_date=start) == [[1.5, -2030], [30.5, 45000]]


def test_dates_in_a_workbook(workbook):
    path = workbook({"Flows": [["Date", "Amount"], [dt.date(2027, 6, 30), 5]], "Sheet2": []})
    assert read_schedule(path, valuation_date="2026-12-31") == [[0.5, 5]]
    with pytest.raises(ValueError, match="formulas have no values"):
        read_schedule(workbook({"Flows": [["Years", "Amount"], [1, "=2*3"]]}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Date,Amount\n01/02/2027,1\n01/03/2027,1\n", "could be 2027-02-01 or 2027-01-02.*YYYY-MM-DD"),
        ("Date,Amount\n2026-12-30,1\n2027-01-31,1\n", "before valuation_date, 2026-12-31: 2026-12-30"),
        ("Year,Amount\n2025,1\n2027,1\n", "before valuation_date, 2026-12-31: 2025-12-31"),
        ("Year,Amount\n1,1\n2027,1\n", "row 2, column 'Year', holds '1', which is not a calendar year"),
        ("Year,Amount\n2027.5,1\n", "not a calendar year"),
        ("Date,Amount\n2027-02-30,1\n2027-03-31,1\n", "row 2, column 'Date', holds '2027-02-30'"),
        ("Year,Month,Amount\n2027,1,5\n2027,2,5\n", "split over 'Year', 'Month'"),
        ("Date,Term,Amount\n2027-12-31,20,5\n2028-12-31,25,5\n", "'Term', 'Date' give different times"),
        ("years,amount\n1,1,200\n2,300\n", "row 2 has more cells"),
        ("years,amount,claims\n1,100,900k\n", "several columns"),
        ("years,amount\n1,1.2m\n", "holds '1.2m'"),
    ],
)
def test_doubtful_times_and_amounts_are_named(write, content, message):
    with pytest.raises(ValueError, match=message):
        read_schedule(write(content), valuation_date="2026-12-31")


@pytest.mark.parametrize("start", ["31/12/2026", "2026", 2026, pd.NaT])
def test_the_valuation_date_is_a_date(start):
    with pytest.raises(ValueError, match="valuation_date"):
        years_from(start, ["2030-01-01"])


def test_a_currency_sign_in_another_encoding(write):
    path = write('years,amount\n5,"£1,500.00"\n10,"-£2,500.00"\n'.encode("cp1252"))
    with pytest.raises(ValueError, match="row 2, column 'amount', holds '.1,500.00'.*encoding"):
        read_schedule(path)
    assert read_schedule(path, encoding="cp1252") == [[5, 1500], [10, -2500]]


@pytest.mark.parametrize(
    ("start", "date", "years"),
    [
        ("2026-03-15", "2026-03-15", 0),
        ("2026-03-15", "2076-03-15", 50),
        ("2026-03-15", "2026-05-14", 1 / 12 + 29 / 365.25),
        ("2026-06-30", "2026-12-31", 0.5),
        ("2026-06-30", "2027-01-10", 0.5 + 10 / 365.25),
        ("2026-08-31", "2027-02-28", 0.5),
        ("2027-02-28", "2028-02-28", 1),
        ("2027-02-28", "2028-02-29", 1),
        ("2028-02-29", "2029-02-28", 1),
    ],
)
def test_whole_months_are_twelfths(start, date, years):
    assert years_from(start, [date]).tolist() == years_from(start, pd.to_datetime([date])).tolist() == [years]


@given(st.dates(dt.date(2000, 1, 1), dt.date(2040, 1, 1)))
def test_years_never_fall_and_stay_near_the_count_of_days(start):
    years = years_from(start, pd.date_range(start, periods=800))
    assert (np.diff(years) >= 0).all() and np.abs(years - np.arange(800) / 365.25).max() < 4 / 365
