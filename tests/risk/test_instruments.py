import datetime as dt

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql

import bayespca as bp

TODAY = dt.date(2019, 12, 31)
# Whole months are twelfths under this count, as they are here.
DAY_COUNT = ql.SimpleDayCounter()


@pytest.fixture(scope="module")
def zero(curves):
    return bp.to_zero(curves).iloc[:, 2:]


@pytest.fixture(scope="module")
def risk(zero):
    return bp.risk_model(zero, random_seed=1)


def date(day):
    return ql.Date(day.day, day.month, day.year)


def quantlib_curve(rates):
    ql.Settings.instance().evaluationDate = today = date(TODAY)
    days = [today, *(today + ql.Period(round(years), ql.Years) for years in rates.index)]
    return ql.YieldTermStructureHandle(ql.ZeroCurve(days, [rates.iloc[0] / 100, *rates / 100], DAY_COUNT))


def schedule(first, maturity, frequency):
    rule = ql.Unadjusted, ql.Unadjusted, ql.DateGeneration.Backward, True
    return ql.Schedule(first, date(maturity), ql.Period(12 // frequency, ql.Months), ql.NullCalendar(), *rule)


def assert_agrees(risk, instrument, value):
    base = risk.panel.latest
    assert risk.value_at_risk(instrument, n=4_000).present_value == pytest.approx(value(base), abs=0.01)
    bumps = [(value(base + bump) - value(base - bump)) / 2 for bump in 0.01 * np.eye(len(base))]
    np.testing.assert_allclose(risk.key_rates(instrument), bumps, atol=1e-4)


@pytest.mark.parametrize("frequency", [1, 2, 4])
@pytest.mark.parametrize("maturity", [dt.date(2029, 12, 31), dt.date(2026, 2, 28), dt.date(2024, 9, 7)], ids=str)
def test_a_bond_is_quantlibs(risk, maturity, frequency):
    def value(rates):
        dates = schedule(ql.Date(1, 1, 2015), maturity, frequency)
        bond = ql.FixedRateBond(0, 100, dates, [0.0425], ql.ActualActual(ql.ActualActual.ISMA))
        bond.setPricingEngine(ql.DiscountingBondEngine(quantlib_curve(rates)))
        return bond.NPV()

    assert_agrees(risk, bp.Bond(100, 4.25, maturity, frequency, valuation_date=TODAY), value)


@pytest.mark.parametrize(("years", "frequency"), [(10, 1), (7, 2), (4.5, 1)])
def test_a_swap_is_quantlibs(risk, years, frequency):
    def value(rates):
        curve, end = quantlib_curve(rates), pd.Timestamp(TODAY) + pd.offsets.MonthEnd(round(12 * years))
        index = ql.IborIndex(
            "", ql.Period("6M"), 0, ql.USDCurrency(), ql.NullCalendar(), ql.Unadjusted, True, DAY_COUNT, curve
        )
        fixed, floating = (schedule(date(TODAY), end, count) for count in (frequency, 2))
        swap = ql.VanillaSwap(ql.Swap.Receiver, 100, fixed, 0.031, DAY_COUNT, floating, index, 0, DAY_COUNT)
        swap.setPricingEngine(ql.DiscountingSwapEngine(curve))
        return swap.NPV()

    assert_agrees(risk, bp.Swap(100, 3.1, years, frequency), value)


def test_cash_adds_to_the_value_and_to_no_risk(risk, example_fit):
    for model in (risk, bp.risk_model(example_fit)):
        bond, cash = bp.Bond(100, 4, 5), bp.CashFlows({0: 7})
        alone, both = (model.value_at_risk(book, n=4_000) for book in (bond, bond + cash))
        assert (both.present_value, both.value_at_risk) == pytest.approx((alone.present_value + 7, alone.value_at_risk))
        assert model.value_at_risk(cash, n=4_000).value_at_risk == 0
        for moves in ("basel_2026", "solvency_ii", {"up": 100}):
            assert model.revalue(bond + cash, moves, n=10)["loss"].equals(model.revalue(bond, moves, n=10)["loss"])


def test_an_index_linked_bond_needs_the_real_curve(joint_fit):
    risk = bp.risk_model(joint_fit)
    plain, linked = (bp.Bond(100, 1, 8, curve="real", index_ratio=ratio) for ratio in (None, 1.3))
    np.testing.assert_allclose(risk.key_rates(linked), 1.3 * risk.key_rates(plain))
    with pytest.raises(ValueError, match="need a real curve"):
        risk.key_rates(bp.Bond(100, 1, 8, curve="nominal", index_ratio=1.3))


def test_slips_are_named(risk):
    for slip, message in [
        (lambda: bp.Bond(100, 4, "2030-01-31"), "Set valuation_date"),
        (lambda: bp.Bond(100, 4, 2030), "at most 200 years"),
        (lambda: bp.Bond(100, 4, "2019-01-31", valuation_date=TODAY), "before valuation_date"),
        (lambda: bp.Swap(100, 4, 5, frequency=6), "frequency must be"),
        (lambda: risk.key_rates(bp.Bond(100, 4, 30)), "reaches beyond"),
        (lambda: risk.hedge({5: 1}, instruments=[bp.Swap(1, 2, 5)]), "dictionary of portfolios"),
        (lambda: risk.hedge({5: 1}, instruments={"cash": bp.CashFlows({0: 1})}), "'cash' does not depend"),
    ]:
        with pytest.raises(ValueError, match=message):
            slip()


def test_a_hedge_of_named_instruments_gives_their_notionals(risk):
    instruments = {"payer": bp.Swap(-100, 2, 10), "bond": bp.Bond(50, 3, 5), "other": bp.CashFlows({2: 10})}
    book = bp.Swap(-700, 2, 10) - bp.Bond(200, 3, 5) + bp.CashFlows({2: 30})
    hedge = risk.hedge(book, instruments=instruments)
    assert hedge.notionals["median"].to_dict() == pytest.approx({"payer": 700, "bond": 200, "other": -3})
    assert hedge.ratios["median"].sum() == pytest.approx(-risk.key_rates(book).sum())
    assert risk.value_at_risk(book + hedge, n=4_000).value_at_risk < 1e-6
    table = risk.hedge({7: -100}, instruments=instruments).notionals
    assert (table["lower"] < table["median"]).all() and (table["median"] < table["upper"]).all()


LISTING = (
    "Id,Issue_Date,Maturity_Date,Notional,Coupon_Rate,Units\n"
    "1,2020-12-31,2028-12-31,100,0.05,10\n2,2022-12-31,2029-12-31,100,0.03,20\n"
)


def test_a_listing_is_the_sum_of_its_bonds(tmp_path):
    (path := tmp_path / "bonds.csv").write_text(LISTING)
    found = bp.read_bonds(path, valuation_date="2026-12-31", frequency=1, units="decimal")
    np.testing.assert_allclose(found.amounts, [[1, 110], [2, 1_110], [3, 2_060]])
    path.write_text(
        "Holdings;;;;;\nISIN;Name;Coupon (%);Redemption date;Nominal;Frequency\n"
        "X1;4¼% 2032;4,25;07.06.2032;1.000,00;Semi-annual\nX2;Strip;0;31.01.2030;-500;1\nTotal;;;;500;\n",
        encoding="utf-8",
    )
    options = {"valuation_date": "2026-12-31"}
    bonds = bp.Bond(1000, 4.25, "2032-06-07", **options), bp.Bond(-500, 0, "2030-01-31", **options)
    assert bp.read_bonds(path, **options).amounts == tuple(sorted(pair for one in bonds for pair in one.flows.amounts))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LISTING, "peak at 0.05. Set units"),
        ("coupon,maturity,nominal,call date\n4,2030-01-31,100,2028-01-31", "'call date'.*ignore"),
        ("coupon,maturity,nominal,side\n4,2030-01-31,100,Short", "'side'.*ignore"),
        ("coupon,maturity,nominal\n4,2030,100", "whole date"),
        ("coupon,maturity,nominal\n4,2020-01-31,100", "before valuation_date"),
        ("coupon,maturity,market value\n4,2030-01-31,100", "headed 'nominal'"),
        ("coupon,maturity,nominal,index ratio\n4,5,100,1\n1,6,100,1.4", "their own file"),
    ],
)
def test_a_doubtful_listing_is_refused(tmp_path, text, message):
    (path := tmp_path / "bonds.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        bp.read_bonds(path, valuation_date="2026-12-31")


def test_gilts_that_all_redeem_on_the_seventh_need_dayfirst(tmp_path):
    (path := tmp_path / "gilts.csv").write_text("coupon,maturity,nominal\n4,07/12/2027,100\n")
    with pytest.raises(ValueError, match="Set dayfirst"):
        bp.read_bonds(path, valuation_date="2026-12-31")
    found = bp.read_bonds(path, valuation_date="2026-12-31", dayfirst=True)
    assert found == bp.Bond(100, 4, "2027-12-07", valuation_date="2026-12-31").flows
    assert (-2 * found).summary().endswith("'nominal', times -2.")
