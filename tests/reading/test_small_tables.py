"""Every column, row and title of a small file is understood, or the file is refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bayespca as bp
from bayespca.reading.moves import read_moves
from bayespca.reading.schedules import read_schedule
from bayespca.runs.spec import read_spec


def lines(text):
    return text.replace(" / ", "\n") + "\n"


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("TermMonths,amount / 6,-100 / 24,-50", {}, [[0.5, -100], [2, -50]]),
        ("Term (m),amount / 6,-100 / 24,-50", {}, [[0.5, -100], [2, -50]]),
        ("month,Liability (m) / 6,-100 / 24,-50", {}, [[0.5, -100], [2, -50]]),
        ("MaturityDays,amount / 73,-100 / 2190,-50", {}, [[0.2, -100], [6, -50]]),
        ("Projection in months / term,amount / 6,-100", {"time_unit": "months"}, [[0.5, -100]]),
        ("Monthly run / year,amount / 6,-100", {}, [[6, -100]]),
        ("term,Unit,amount / 6,months,-100", {"time_unit": "months", "ignore": ["unit"]}, [[0.5, -100]]),
        ("when,amount / 6,-100", {"times": "when", "time_unit": "quarters"}, [[1.5, -100]]),
        ("product,year,amount / a,1,-1 / b,1,-2 / Total,1,-3 / a,2,-4 / Total,2,-4", {}, [[1, -1], [1, -2], [2, -4]]),
        (
            "product,year,amount / a,1,-1 / a,2,-2 / Subtotal a,,-3 / b,1,-4 / Total,,-7",
            {},
            [[1, -1], [2, -2], [1, -4]],
        ),
        ("year,amount / Total,-3 / 1,-1 / 2,-2", {}, [[1, -1], [2, -2]]),
        ("scenario,ccy,year,amount / base,GBP,1,-1 / base,GBP,2,-2", {}, [[1, -1], [2, -2]]),
        ("desk,year,amount / x,1,-1 / y,2,-2", {"ignore": "desk"}, [[1, -1], [2, -2]]),
        (
            "policy year,calendar year,amount / 7,2027,-1 / 8,2028,-2",
            {"times": "calendar year", "valuation_date": "2026-12-31"},
            [[1, -1], [2, -2]],
        ),
        ('year,amount / 1,"£12,500" / 2,"-20,000" / 3,£-', {}, [[1, 12_500], [2, -20_000], [3, 0]]),
        ('year,amount / 1,"-20,000"', {"decimal": "."}, [[1, -20_000]]),
        ('year,amount / 1,"-20,000"', {"decimal": ","}, [[1, -20]]),
        ('year,amount / 0.5,"-20,000"', {}, [[0.5, -20_000]]),
        ("year;amount / 1;R$ 1.200,50 / 2;-R$ 300", {}, [[1, 1200.5], [2, -300]]),
    ],
)
def test_schedules_that_are_read(write, text, options, expected):
    assert read_schedule(write(lines(text)), **options) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Projection in months / term,amount / 6,-100", "says 'months'.*time_unit"),
        ("term,amount / (months), / 6,-100", "says 'months'.*time_unit"),
        ("term,Unit,amount / 6,months,-100", "'Unit', which holds 'months'.*ignore"),
        ("half year,amount / 6,-100", "time_unit"),
        ("business days,amount / 6,-100", "time_unit"),
        ("term,amount / 6,-100 / 360,-5", "reach 360.*time_unit"),
        ("year,month,amount / 1,3,-100 / 1,6,-100 / 2,3,-100", "different times"),
        ("product,year,amount / a,1,-1 / b,1,-2 / Total,1,-5", "row 4 seems to be a total"),
        ("product,year,amount / a,1,-1 / b,1,-2 / Alla,1,-3", "row 4 is the sum"),
        ("year,direction,amount / 5,Pay,100 / 10,Receive,100", "'direction'.*ignore"),
        ("year,description,amount / 5,Pay,100 / 10,Receive,100", "'description'.*ignore"),
        ("year,amount / 5,100 / Payments, / 10,100", "'Payments', splits the table"),
        ("scenario,year,amount / base,5,-100 / lapse,5,-120", "'scenario'.*ignore"),
        ("year,amount / 5,£100 / 6,¥100", "mixes £, ¥"),
        ("year,currency,amount / 5,GBP,100 / 6,JPY,100", "'currency'"),
        ("year,amount,notes / 5,-1,200 / 10,-900", "'notes', which holds '200'"),
        ("year,PV,DF / 1,96,0.96 / 2,92,0.92", "no plain column of amounts"),
        ("year,amount / 1,5%", "rates, not amounts"),
        ("policy year,calendar year,amount / 7,2027,-1 / 8,2028,-2", "'policy year'.*times"),
        ('year,amount / 1,"-20,000"', "decimal"),
        ("Id,Maturity_Date,Notional,Coupon_Rate / 1,2028-12-31,100,0.05", "read_bonds"),
    ],
)
def test_schedules_that_are_refused(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_schedule(write(lines(text)), valuation_date="2026-12-31")


def test_choosing_the_amounts_settles_nothing_else(write):
    for text in ("year,sign,amount / 1,-1,5 / 2,1,5", "run,year,amount / 1,1,5 / 2,1,6", "year,month,amount / 1,3,5"):
        with pytest.raises(ValueError, match="ignore|different times"):
            read_schedule(write(lines(text)), amounts="amount")


def test_too_many_rows_are_refused_before_they_are_read(write, monkeypatch):
    monkeypatch.setattr("bayespca.reading.schedules.table_of", None)
    with pytest.raises(ValueError, match="past the limit of 50,000"):
        read_schedule(write("year,amount\n" + "1,2\n" * 60_000))


WORDS = st.text("abcdefghijklmnopqrstuvwxyz", min_size=3, max_size=8)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(-999, 999), min_size=2, max_size=6), WORDS, st.data())
def test_an_addition_gives_the_same_value_or_a_refusal(write, amounts, word, data):
    table, title = pd.DataFrame({"term": np.arange(1, len(amounts) + 1), "amount": amounts}), ""
    expected = table.to_numpy().tolist()
    addition = data.draw(st.sampled_from(["column", "subtotal", "unit"]))
    if addition == "column":
        cells = st.lists(st.integers(-3, 3_000) | WORDS, min_size=len(table), max_size=len(table))
        table.insert(data.draw(st.integers(0, 2)), f"{word} x", data.draw(cells))
    elif addition == "subtotal":
        row, label = data.draw(st.integers(1, len(table))), data.draw(st.sampled_from(["Total", "Sub-total", "", word]))
        table = pd.concat([table[:row], pd.DataFrame([[label, sum(amounts[:row])]], None, table.columns), table[row:]])
    else:
        unit, factor = data.draw(st.sampled_from([("months", 12), ("Qtrs", 4), ("days", 365), ("wks", 52), (word, 7)]))
        table["term"] *= factor
        place = data.draw(st.sampled_from(["heading", "column", "title"][: 2 + (unit != word)]))
        if place == "heading":
            table = table.rename(
                columns={"term": data.draw(st.sampled_from(["term ({})", "term_{}", "{}"])).format(unit)}
            )
        elif place == "column":
            table["unit"] = unit
        else:
            title = f"Times are in {unit}\n"
    try:
        found = read_schedule(write(title + table.to_csv(index=False)))
    except ValueError:
        return
    assert found == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Year,2Y,10Y / 1994,300,200 / 2022,350,250", {}, {"1994": {2: 300, 10: 200}, "2022": {2: 350, 10: 250}}),
        ('name,2Y,10Y / up,"1,200",50', {"decimal": "."}, {"up": {2: 1200, 10: 50}}),
        ("name,2Y,10Y / up,12.125,50", {}, {"up": {2: 12.125, 10: 50}}),
        (
            "maturity,up (%),down (bp) / 2,1,-50 / 10,0.5,-25",
            {},
            {"up (%)": {2: 100, 10: 50}, "down (bp)": {2: -50, 10: -25}},
        ),
        ("99.5% stresses / name,2Y,10Y / up,100,50bp", {}, {"up": {2: 100, 10: 50}}),
        (",term_months,up / 0,24,100 / 1,120,50", {}, {"up": {2: 100, 10: 50}}),
        ("name,notes,2Y,10Y / up,as agreed,100,50", {}, {"up": {2: 100, 10: 50}}),
        ("10Y,name,2Y / 50,up,100 / 1,down,2 / 51,Total,102", {}, {"up": {2: 100, 10: 50}, "down": {2: 2, 10: 1}}),
        ("name,10Y / up,50", {}, {"up": {10: 50}}),
    ],
)
def test_moves_that_are_read(write, text, options, expected):
    moves = read_moves(write(lines(text)), **options)
    assert moves.set_axis([years for _, years in moves.columns], axis=1).to_dict("index") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name,2Y,10Y / up,"1,200",50', "decimal"),
        ("maturity,up (%) / 1,70 / 2,70", "shares of the rate"),
        ("name,sign,2Y / up,minus,100", "'sign'.*ignore"),
        ("Maturities in months / name,24,120 / up,100,50", "time_unit"),
    ],
)
def test_moves_that_are_refused(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_moves(write(lines(text)))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("term_months,rate / 6,3 / 120,4", {}, {0.5: 3, 10: 4}),
        ("Tenor (days),rate / 73,3 / 730,5", {}, {0.2: 3, 2: 5}),
        ("du,rate / 126,3 / 2520,4", {"time_unit": "business_days"}, {0.5: 3, 10: 4}),
        (",maturity,rate / 1,5,3 / 2,10,4", {}, {5: 3, 10: 4}),
        ("No,maturity,rate / 1,5,3 / 2,10,4", {}, {5: 3, 10: 4}),
        ("maturity,rate / 1,9bp / 10,1.5", {}, {1: 0.09, 10: 1.5}),
        ("maturity,rate (bp) / 1,30 / 10,45", {}, {1: 0.3, 10: 0.45}),
        ("years,discount factor,rate / 1,0.96,4.1 / 2,0.92,4.2", {}, {1: 4.1, 2: 4.2}),
        (
            "Menu,North,South / ,N_X,S_X / LLP,20,15 / UFR,3.3,3.3 / 1,0.02,0.03 / 2,0.025,0.04",
            {"column": "south"},
            {1: 3, 2: 4},
        ),
    ],
)
def test_base_curves_that_are_read(write, text, options, expected):
    assert bp.read_base(write(lines(text)), **options).to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("years,discount_factor / 1,0.96 / 10,0.68", "discount factors"),
        ("years,value / 1,0.96 / 10,0.68", "discount factors"),
        ("maturity,rate / 21,3 / 2520,4", "months or days"),
        ("maturity,rate / 1,3 / 5,4 / 5,4.1", "repeats the maturity of 5"),
        ("maturity,type,rate / 1,deposit,3 / 5,swap,4", "'type'.*ignore"),
    ],
)
def test_base_curves_that_are_refused(write, text, message):
    with pytest.raises(ValueError, match=message):
        bp.read_base(write(lines(text)))


def test_an_inline_base_has_units_and_one_way_to_write_its_date():
    def base(**keys):
        table = {"yields": [[1, 0.03], [10, 0.04]], "kind": "zero", "compounding": "annual"}
        return read_spec({"data": {"base": table | keys}}).data.base.build()

    assert base(units="decimal").tolist() == [3, 4]
    with pytest.raises(ValueError, match="'01/12/2019' is not a date"):
        base(date="01/12/2019")


def test_eiopas_workbook_is_a_base_as_published(real):
    path = real / "eiopa_20181231.xlsx"
    for sheet, country in (("RFR_spot_no_VA", "Euro"), ("RFR_spot_with_VA", "United States")):
        expected = 100 * pd.read_excel(path, sheet, header=1)[country][8:158].astype(float)
        table = {"yields": str(path), "sheet": sheet, "column": country}
        base = read_spec({"data": {"base": table}}).data.base.build()
        np.testing.assert_allclose(base, expected)
        assert base.attrs == {"kind": "zero", "compounding": "annual"} and base.name == pd.Timestamp("2018-12-31")
    with pytest.raises(ValueError, match="set sheet to one of.*RFR_spot_with_VA"):
        bp.read_base(path, column="Euro")
    with pytest.raises(ValueError, match="set column to one of.*'Euro', 'Austria'"):
        bp.read_base(path, sheet="RFR_spot_no_VA")


def test_drivers_keep_their_own_scenario_numbers(write, example_fit):
    path = write("Scenario,PC1\n17,0.5\n4,-1.5\n")
    assert bp.risk_model(example_fit).scenario_table(drivers=path)["PC1"].to_dict() == {17: 0.5, 4: -1.5}


def test_what_was_read_is_said(write, example_fit):
    path = write(lines("id,years,claims,costs / a,0.5,-90,-10 / b,7,-45,-5 / Total,,-135,-15"), "flows.csv")
    said = (
        "2 cash flows at 0.5 to 7 years, -150.00 in all. From flows.csv: times from 'years' and amounts from "
        "'claims', 'costs', leaving out 'id', 1 row of totals."
    )
    spec = {"portfolios": [{"name": "fund", "cash_flows": str(path), "amounts": ["claims", "costs"]}]}
    assert said in " ".join(repr(bp.inspect(model=spec)).split())
    assert said in bp.run(spec | {"risk": {"sensitivity": False}}).losses["fund"].notes
    assert "1 cash flow at 2 years, 5.00 in all" in repr(bp.inspect(write("year,amount\n2,5\n")))
