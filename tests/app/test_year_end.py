import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import bayespca as bp
from bayespca.app.cli import app

pytestmark = [pytest.mark.filterwarnings("default"), pytest.mark.slow]

FLOWS = [[2, -100], [9, -200], [30, -300]]
SPEC = {
    "data": {"end": 2018},
    "sampler": {"random_seed": 1},
    "risk": {"sensitivity": False, "scenarios": 20_000},
    "portfolios": [{"name": "annuity", "cash_flows": FLOWS, "extrapolation": "flat"}],
}
VIEW = {"views": [{"kind": "volatility", "maturity": 10, "bp": 125, "rationale": "Swaptions <imply> it."}]}
LARGER = {"portfolios": [SPEC["portfolios"][0] | {"scale": 1.5}]}


def run(**changes):
    return bp.run(SPEC | changes, progressbar=False)


def capital(results):
    return results.losses["annuity"].value_at_risk


@pytest.fixture(scope="module")
def earlier():
    return run()


def test_each_step_is_the_run_that_lies_between(earlier):
    held = {"data": {}, "risk": SPEC["risk"] | {"base_date": "2018"}}
    between = [run(**held), run(**held, **VIEW), run(data={}, **VIEW), run(data={}, **VIEW, **LARGER)]
    table = bp.analysis_of_change(earlier, between[-1]).table.loc["annuity"]
    np.testing.assert_allclose(table["capital"], [capital(results) for results in (earlier, *between, between[-1])])
    assert table["change"].sum() == pytest.approx(capital(between[-1]) - capital(earlier))
    assert table.at["base curve", "monte_carlo_error"] < table.at["later", "monte_carlo_error"] / 3


def test_a_run_against_itself_gives_zeros_and_a_new_seed_only_noise(earlier, tmp_path):
    earlier.write(tmp_path / "a")
    assert not bp.analysis_of_change(tmp_path / "a", earlier).table["change"].dropna().any()
    done = CliRunner().invoke(app, ["explain", str(tmp_path / "a"), str(tmp_path / "a"), "--out", str(tmp_path / "b")])
    assert done.exit_code == 0 and not pd.read_csv(tmp_path / "b" / "analysis_of_change.csv")["change"].any()
    steps = bp.analysis_of_change(earlier, run(sampler={"random_seed": 2})).table.loc["annuity"].dropna()
    assert steps["change"].to_numpy().nonzero()[0].tolist() == [0] and steps.index[0] == "random numbers"
    assert abs(steps["change"].iloc[0]) < 4 * steps["monte_carlo_error"].iloc[0]


def test_a_transform_is_a_change_of_model_and_a_step_that_fails_joins_the_next(earlier):
    logs = run(data={"end": 2018, "transform": "shifted_log", "shift": 2})
    changes = bp.analysis_of_change(earlier, logs).table.loc["annuity", "change"]
    assert abs(changes["new data"]) < 1e-9 and changes["model and views"] < 0
    other = {"name": "swap", "key_rates": [[5, 1]]}
    shorter = run(data={"maturities": [1, 2, 3, 5, 7]}, portfolios=[*SPEC["portfolios"], other])
    analysis = bp.analysis_of_change(run(**VIEW), shorter)
    assert "new data, model and views" in analysis.table.loc["annuity"].index and "no maturity 10" in repr(analysis)
    assert analysis.table.at[("swap", "portfolio"), "change"] == shorter.losses["swap"].value_at_risk
    plt.close(bp.plots.waterfall(analysis))
    with pytest.raises(ValueError, match="not the folder of a run"):
        bp.analysis_of_change("absent", earlier)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("year_end")
    (folder / "flows.csv").write_text("date;claims;costs\n31.12.2021;90;10\n31.12.2049;280;20\n")
    (folder / "base.csv").write_text("Regulator's curve\nmaturity,rate,with VA\n1,0.02,0.03\n20,0.03,0.04\n")
    (folder / "moves.csv").write_text("name,1M,10Y\n=fall,-100,-200\n")
    pd.DataFrame({"PC1": np.random.default_rng(0).normal(size=500)}).to_csv(folder / "drivers.csv")
    (folder / "spec.toml").write_text(
        "[data.base]\nyields = 'base.csv'\ncolumn = 'rate'\nunits = 'decimal'\nkind = 'zero'\ncompounding = 'annual'\n"
        "date = 2027-06-30\n[risk]\nmoves = 'moves.csv'\nscenarios = 20000\n[sampler]\nrandom_seed = 1\n"
        "[scenarios]\nformat = 'parquet'\nmaturities = [1, 60]\ndrivers = 'drivers.csv'\nextrapolation = 'flat'\n"
        "[[views]]\nkind = 'volatility'\nmaturity = 10\nbp = 125\nrationale = 'Swaptions <imply> it.'\n"
        "[[portfolios]]\nname = 'swap'\nkey_rates = [[5, 1]]\n"
        "[[portfolios]]\nname = 'fund'\ncash_flows = 'flows.csv'\namounts = ['claims', 'costs']\nscale = -1\n"
        "valuation_date = 2019-12-31\nspread = 0.5\nextrapolation = { method = 'forward_convergence', ufr = 3.3 }\n"
        "[[portfolios.parts]]\nkey_rates = [[10, -0.1]]\n"
    )
    done = CliRunner().invoke(
        app, ["run", "--model", str(folder / "spec.toml"), "--out", str(folder / "out")], catch_exceptions=False
    )
    assert done.exit_code == 0 and len(done.stdout.splitlines()) < 45 and "standard" in done.stdout
    return folder


def test_a_specification_does_what_python_does(folder):
    base = pd.Series({1: 2.0, 20: 3.0})
    base.attrs = {"kind": "zero", "compounding": "annual"}
    book = bp.CashFlows({2: -100, 30: -300}, spread=0.5, extrapolation=bp.ForwardConvergence(3.3)) + bp.KeyRates(
        {10: -0.1}
    )
    risk = bp.risk_model(bp.load(folder / "out" / "forecast.nc"))
    found = pd.read_csv(folder / "out" / "capital.csv", index_col=0).loc["fund"]
    expected = {
        "capital": risk.value_at_risk(book, base, n=20_000).value_at_risk,
        "hedged": risk.value_at_risk(book + risk.hedge(book, base), base, n=20_000).value_at_risk,
        "standard_formula": risk.revalue(book, "solvency_ii_2027", base)["loss"].max(),
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected)
    moves = pd.read_csv(folder / "out" / "named_moves.csv")
    assert moves.query("portfolio == 'fund'").set_index("move").at["'=fall", "loss"] == pytest.approx(
        risk.revalue(book, folder / "moves.csv", base)["loss"].item()
    )
    scenarios = pd.read_parquet(folder / "out" / "scenarios.parquet")
    np.testing.assert_allclose(scenarios["PC1"], risk.scenario_table(base, drivers=folder / "drivers.csv")["PC1"])
    assert list(scenarios)[-2:] == ["1Y", "60Y"] and (scenarios["base_date"] == "2027-06-30").all()
    for name in ("flows", "base", "moves"):
        (folder / f"{name}.csv").unlink()
    assert bp.analysis_of_change(folder / "out", folder / "out").table.at[
        ("fund", "later"), "capital"
    ] == pytest.approx(expected["capital"])


def test_the_report_opens_with_one_screen_and_explains_every_blank(folder):
    page = (folder / "out" / "report.html").read_text(encoding="utf-8")
    opening = page.split("<nav>")[0]
    assert all(
        words in opening for words in ("passed its diagnostics", "hedged as proposed", "from 30 January 2027", "Run on")
    )
    for words in (
        "Swaptions &lt;imply&gt; it.",
        "The data behind each maturity",
        "<h3>Method",
        "curvature",
        "capital: fund",
    ):
        assert words in page
    assert not re.search(r"<td[^>]*></td>|>nan<", page)
    for section in re.findall(r"<section>(.*?)</section>", page, re.DOTALL):
        text, _, table = section.partition("<table>")
        assert ">n/a<" not in table or "n/a" in text, text


def test_one_pack_has_the_book_its_change_and_its_backtest(earlier, tmp_path):
    (tmp_path / "gilts.csv").write_text("coupon,maturity,nominal\n4,2026-06-07,200\n")
    (tmp_path / "spec.toml").write_text(
        "[risk]\nstandard_formula = 'basel_2026'\nfloor = 'eu'\nsensitivity = false\nscenarios = 20000\n"
        "[risk.partial_moves]\nrise = { 10Y = 100 }\n[sampler]\nrandom_seed = 1\n"
        "[backtest]\nstart = 2017\nevery = 12\n"
        "[[portfolios]]\nname = 'annuity'\ncash_flows = [[9, -300]]\nreverse = [5]\n"
        "hedge_with = { '10Y swap' = { swap = { notional = 1, fixed_rate = 2, maturity = 10 } } }\n"
        "[[portfolios.parts]]\nbonds = 'gilts.csv'\nvaluation_date = 2019-12-31\n"
        "[[portfolios.parts]]\nbond = { notional = 50, coupon = 3, maturity = 2024-06-30 }\n"
        "valuation_date = 2019-12-31\n"
        "[[portfolios]]\nname = 'cash'\ncash_flows = [[0, 5], [1, 5]]\n"
    )
    previous, out = earlier.write(tmp_path / "earlier").parent, tmp_path / "out"
    arguments = ["run", "--model", tmp_path / "spec.toml", "--previous", previous, "--backtest", "--out", out]
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    body = (out / "report.html").read_text(encoding="utf-8").partition("class=appendix")[0]
    for words in ("assets and liabilities, in USD", "Key rates", "This hedge is not held", "steepener", "Analysis of"):
        assert words in body
    assert "How the forecast would have done" in body and "Solvency" not in body and "kurtosis" not in body

    def table(name):
        return pd.read_csv(out / f"{name}.csv").query("portfolio == 'annuity'")

    risk, dated = bp.risk_model(bp.example_curves(), random_seed=1), {"valuation_date": "2019-12-31"}
    assets = bp.Bond(200, 4, "2026-06-07", **dated) + bp.Bond(50, 3, "2024-06-30", **dated)
    book, moves = assets + bp.CashFlows({9: -300}), table("named_moves").set_index("move")["loss"]
    values = [risk.value_at_risk(held).present_value for held in (assets, book - assets, book)]
    np.testing.assert_allclose(table("balance_sheets")["value"], values)
    np.testing.assert_allclose(table("key_rates")["key_rate"], risk.key_rates(book))
    np.testing.assert_allclose(table("reverse_stresses_bp")["move"], risk.reverse(book, 5).move, rtol=1e-5)
    np.testing.assert_allclose(moves[:6], risk.revalue(book, "basel_2026", floor="eu")["loss"])
    assert moves["rise"] == pytest.approx(risk.revalue(book, risk.given({10: 100})["median"])["loss"].item())
    hedge = risk.hedge(book, instruments={"10Y swap": bp.Swap(1, 2, 10)})
    assert table("hedge_notionals")["median"].item() == pytest.approx(hedge.notionals["median"].item())
    assert table("analysis_of_change")["capital"].iloc[0] == pytest.approx(capital(earlier))
    assert pd.read_csv(out / "backtest_failures.csv").empty
    assert capital(bp.run(out / "specification.toml")) == pytest.approx(table("capital")["capital"].item())
