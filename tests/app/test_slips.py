"""Slips that a new user makes, each of which must be named."""

import io
import warnings
from concurrent.futures import Executor, Future

import pandas as pd
import pytest
from rich.console import Console
from typer.testing import CliRunner

import bayespca as bp
from bayespca._utils.display import Section, show
from bayespca.app.cli import app

QUICK = {"risk": {"sensitivity": False, "scenarios": 20_000}, "sampler": {"random_seed": 1}}


def run(*names):
    return bp.run(QUICK | {"portfolios": [{"name": name, "cash_flows": [[5, 100]]} for name in names]})


@pytest.mark.parametrize(("date", "is_flagged"), [("2019-12-31", False), ("2020-01-02", False), ("2019-12-01", True)])
def test_a_valuation_date_is_stated_and_checked_against_the_base(tmp_path, example_fit, date, is_flagged):
    (path := tmp_path / "flows.csv").write_text("date,amount\n2025-12-31,100\n")
    loss = bp.risk_model(example_fit).value_at_risk(bp.CashFlows.from_file(path, valuation_date=date), n=20_000)
    results = bp.run(QUICK | {"portfolios": [{"name": "bond", "cash_flows": str(path), "valuation_date": date}]})
    assert date in results.spec.toml()
    for found in (loss, results.losses["bond"]):
        assert any(f"timed from {date}" in note for note in found.notes)
    for found in (loss, results):
        assert any(finding.kind == "valuation_date" for finding in found.findings) == is_flagged


@pytest.mark.parametrize("width", [50, 80, 200])
def test_no_figure_is_broken_on_a_narrow_terminal(width):
    table = pd.DataFrame({f"standard formula {n}": [-106_800_000.0 - n] for n in range(7)}, ["Annuities"])
    show([Section("Capital", table=table)], Console(file=(text := io.StringIO()), width=width))
    assert all(f"{figure:,.0f}" in text.getvalue() for figure in table.iloc[0])
    assert "Annuities" in text.getvalue() and max(map(len, text.getvalue().splitlines())) <= width


@pytest.mark.slow
def test_a_portfolio_that_one_run_lacks():
    with pytest.raises(ValueError, match="later run has no portfolio"):
        bp.analysis_of_change(run("a"), run())
    notes = " ".join(bp.analysis_of_change(run("a", "b"), run("a", "c")).notes)
    assert "b is not in the later run" in notes and "c is not in the earlier run" in notes


def test_a_table_of_decimals_needs_its_units(curves, panel):
    decimals = pd.DataFrame(curves.to_numpy() / 100, curves.index, curves.columns)
    with pytest.raises(ValueError, match="may be decimals"):
        bp.changes(decimals)
    assert bp.changes(bp.read_curves(decimals, units="decimal")).values == pytest.approx(panel.values)
    assert bp.changes(bp.read_curves(decimals, units="percent")).values == pytest.approx(panel.values / 100)


def test_one_thing_given_for_another(tmp_path, panel, example_fit):
    (tmp_path / "posterior.nc").touch()
    imported = bp.Fit.from_idata(example_fit.idata.posterior, panel)
    assert (imported.draws("W") == example_fit.draws("W")).all()
    for slip, message in [
        (lambda: bp.fit("yields.xlsx"), "bp.read_curves"),
        (lambda: bp.Fit.from_idata(panel, example_fit.idata), "draws first"),
        (lambda: bp.load(tmp_path), "posterior.nc"),
        (lambda: bp.held_out({"mine": imported}), "^The prior .* cannot be refitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            slip()
    result = CliRunner().invoke(app, ["run", "2024.toml"])
    assert result.exit_code == 1 and "--model 2024.toml" in result.output


def test_the_tracks_classical_column_is_of_one_set_of_rows(curves):
    curves = curves.copy()
    curves.iloc[100, 2] = None
    panel = bp.changes(curves)
    table = bp.compare_tracks(bp.fit(panel, random_seed=1), bp.fit_bolt_on(panel, random_seed=1))
    expected = 100 * bp.classical_pca(panel).covariance[-1, -1].item() ** 0.5
    assert table.loc["10Y deviation (bp)", ("classical", "estimate")] == pytest.approx(expected)


@pytest.mark.slow
def test_a_japanese_name_draws_no_warning(tmp_path):
    spec = QUICK | {"curves": [{"name": "名目"}, {"name": "実質"}]}
    results = bp.run(spec, {"名目": bp.example_curves(), "実質": bp.example_curves("real")})
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert "名目" in results.write(tmp_path).read_text(encoding="utf-8")


def test_a_clusters_killed_worker_is_named(curves):
    class KilledWorker(Exception):
        pass

    class Cluster(Executor):
        def submit(self, *_):
            (future := Future()).set_exception(KilledWorker())
            return future

    with pytest.raises(ValueError, match="worker process was killed"):
        bp.backtest(curves, start=2018, executor=Cluster())
