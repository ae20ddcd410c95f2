import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

import bayespca as bp
from bayespca.app.cli import app
from bayespca.runs.spec import read_spec, shipped

SAMPLES = Path(__file__).parents[1] / "samples"
HOSTILE = '=HYPERLINK("x")<script>$\\alert{$</script>[/bold]'
QUICK = {"risk": {"sensitivity": False}}

pytestmark = pytest.mark.filterwarnings("default")


def bayespca(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, curves):
    """A run on a file, with views and a portfolio whose names try to be markup and formulas."""
    folder = tmp_path_factory.mktemp("run")
    curves.to_csv(folder / "curves.csv")
    (folder / "flows.csv").write_text((SAMPLES / "cash_flows.csv").read_text())
    (folder / "spec.toml").write_text(
        f"title = '{HOSTILE}'\n"
        "[data]\nkind = 'par'\n"
        "[[views]]\nkind = 'stress'\nmaturity = 10\nbp = 300\n"
        f"[[views]]\nkind = 'history'\nname = '{HOSTILE}'\nstart = 1990-01-01\nyears = 5\n"
        f"[[portfolios]]\nname = '{HOSTILE}'\ncash_flows = 'flows.csv'\n"
    )
    done = bayespca("run", folder / "curves.csv", "--model", folder / "spec.toml", "--out", folder / "out", "--seed", 1)
    assert done.exit_code == 0 and "classical" in done.stdout and "Eigenvalues" not in done.stdout
    return folder


@pytest.mark.slow
def test_a_run_writes_a_whole_report(folder):
    page, fit = (folder / "out" / "report.html").read_text(), bp.load(folder / "out" / "forecast.nc")
    for expected in (
        fit.panel.sources[0]["sha256"],
        f"seed {fit.settings.random_seed}",
        "nutpie",
        "kurtosis",
        "par yields",
        "Eigenvalues beside the classical ones",
    ):
        assert expected in page
    assert (
        "http" not in page.replace("http-equiv", "").split("base64")[0]
        and page.count("<img") == page.count('src="data:') > 8
    )
    saved = pd.read_csv(folder / "out" / "stresses_bp.csv", index_col=[0, 1])
    assert saved.at[("up", 10), "predictive"] == pytest.approx(
        bp.risk_model(fit).stresses()["by_maturity"][0, -1, 1].item()
    )


@pytest.mark.slow
def test_users_text_stays_text(folder):
    assert "<script>" not in (folder / "out" / "report.html").read_text()
    assert set(pd.read_csv(folder / "out" / "value_at_risk.csv")["portfolio"]) == {"'" + HOSTILE}
    book = openpyxl.load_workbook(folder / "out" / "report.xlsx")
    assert book["value_at_risk"]["A2"].value == book["about"]["A1"].value == HOSTILE
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)


@pytest.mark.slow
def test_the_saved_specification_repeats_every_number(folder):
    (folder / "flows.csv").unlink()
    assert bayespca("run", "--model", folder / "out" / "specification.toml", "--out", folder / "again").exit_code == 0
    tables = list((folder / "out").glob("*.csv"))
    assert len(tables) > 15 and all(path.read_bytes() == (folder / "again" / path.name).read_bytes() for path in tables)


@pytest.mark.slow
def test_an_earlier_result_is_replaced_only_when_asked(folder, tmp_path):
    shutil.copytree(folder / "out", tmp_path, dirs_exist_ok=True)
    (tmp_path / "mine.csv").write_text("mine")
    before = (tmp_path / "report.html").read_bytes()
    refused = bayespca("run", "--out", tmp_path)
    assert (
        refused.exit_code == 1 and "--overwrite" in refused.stderr and (tmp_path / "report.html").read_bytes() == before
    )
    (spec := tmp_path / "short.toml").write_text("[sampler]\ndraws = 20\nrandom_seed = 1\n[risk]\nsensitivity = false")
    failed = bayespca("run", "--model", spec, "--out", tmp_path, "--overwrite")
    assert failed.exit_code == 3 and "FAILED its diagnostics" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "mine.csv").exists() and not (tmp_path / "views.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "cannot be opened"),
        ([SAMPLES / "plain.csv"], "too short"),
        (["--maturities", "1,2"], "needs at least 4 maturities"),
        (["--maturities", "long"], "--maturities long is unknown"),
        (["--model", "absent"], "The shipped ones are"),
    ],
)
def test_errors_are_one_line_and_write_nothing(tmp_path, arguments, message):
    done = bayespca("run", *arguments, "--out", tmp_path / "out")
    assert done.exit_code == 1 and message in done.stderr and done.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"model": {"components": 3}}, "model.components: unknown option"),
        ({"sampler": {"draws": "many"}}, "sampler.draws: .*not 'many'"),
        ({"views": [{"kind": "volatility", "maturity": 10}]}, "views.1.volatility.bp: missing"),
        ({"model": {"scores": "normal"}}, "belongs to track"),
        ({"prior": {"kind": "normal", "length_scale": 2}}, "normal prior has no length_scale"),
        ({"portfolios": [{"name": "a", "cash_flows": [[30, 1]]}]}, "Portfolio 'a'.*beyond"),
        ({"data": {"fingerprint": "0"}}, "other curves than the example"),
        ({"format": 2}, "Upgrade"),
    ],
)
def test_bad_specifications(tables, message):
    with pytest.raises(ValueError, match=message):
        bp.run(tables)


@pytest.mark.parametrize("name", shipped())
@pytest.mark.slow
def test_shipped_specifications_run(name):
    assert bp.run(read_spec(name).changed(**QUICK), progressbar=False).fit.diagnose().ok


def test_a_report_with_gaps_and_a_log_transform(curves, tmp_path):
    gappy = curves.copy()
    gappy.loc[:"1990", 10.0] = None
    tables = {"data": {"maturities": "all", "transform": "shifted_log", "shift": 2}, "sampler": {"random_seed": 1}}
    results = bp.run(tables | QUICK | {"portfolios": [{"name": "a", "key_rates": [[10, 1]]}]}, gappy, progressbar=False)
    results.write(tmp_path)
    assert len(pd.read_csv(tmp_path / "missing_changes.csv")) == 108


def test_inspect_names_the_command_lines_own_options(tmp_path):
    (path := tmp_path / "bare.csv").write_text(
        (SAMPLES / "plain.csv").read_text().replace("6M,2Y,5Y,10Y", "6,24,60,120")
    )
    assert "Set --maturity-unit" in bayespca("inspect", path).stderr
    assert "'120' = 10" in bayespca("inspect", path, "--maturity-unit", "months").stdout


def test_backtest_command(tmp_path, curves):
    assert bayespca("backtest", "--start", 2010, "--every", 48, "--out", tmp_path).exit_code == 0
    expected = bp.backtest(curves, start=2010, every=48, random_seed=1, progressbar=False).forecasts
    assert pd.read_csv(tmp_path / "forecasts.csv")["upper"].tolist() == pytest.approx(expected["upper"].tolist())


def test_light_work_loads_neither_pymc_nor_matplotlib():
    script = """
import sys
import bayespca as bp
from bayespca.app.cli import app
app(["--help"], standalone_mode=False)
assert "pandas" not in sys.modules
panel = bp.changes(bp.example_curves())
print(bp.classical_pca(panel), bp.ppca(panel), bp.sparse_pca(panel, n_nonzero=3))
print(bp.risk_model(bp.classical_pca(panel)).value_at_risk({5: 1}))
print("loaded:", *{"pymc", "matplotlib", "numba", "arviz"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, encoding="utf-8")
    assert done.stdout.splitlines()[-1] == "loaded:"


@pytest.mark.slow
def test_labels_and_the_kind_of_curve_can_be_stated(curves, tmp_path):
    curves[[1, 2, 5, 10]].rename(columns="EUSA{:g} Index".format).to_csv(path := tmp_path / "swaps.csv")
    assert "--columns" in bayespca("inspect", path).stderr
    labels = [word for years in (1, 2, 5, 10) for word in ("--columns", f"EUSA{years} Index={years}")]
    done = bayespca(
        "run", path, *labels, "--kind", "par", "--compounding", "annual", "--seed", 1, "--out", tmp_path / "out"
    )
    assert done.exit_code == 0
    assert "par yields, with one coupon a year" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert read_spec(tmp_path / "out" / "specification.toml").data.read().equals(curves[[1, 2, 5, 10]])


@pytest.mark.slow
def test_several_curves_from_one_file_or_from_one_each(both, tmp_path):
    long = pd.concat({name: curve.stack().rename("yield (%)") for name, curve in both.items()}, names=["curve"])
    long.rename_axis(["curve", "date", "maturity (years)"]).to_csv(tmp_path / "both.csv")
    for name, curve in both.items():
        curve.to_csv(tmp_path / f"{name[0]}.csv")
    (tmp_path / "quick.toml").write_text("[risk]\nsensitivity = false\n[sampler]\nrandom_seed = 1\n")
    ways = {
        "one": [tmp_path / "both.csv", "--curve", "nominal", "--curve", "real"],
        "each": ["--curve", f"nominal={tmp_path / 'n.csv'}", "--curve", f"real={tmp_path / 'r.csv'}"],
    }
    for name, arguments in ways.items():
        assert (
            bayespca(
                "run", *arguments, "--maturity-unit=years", "--model", tmp_path / "quick.toml", "--out", tmp_path / name
            ).exit_code
            == 0
        )
    one, each = (pd.read_csv(tmp_path / name / "stresses_bp.csv") for name in ways)
    pd.testing.assert_frame_equal(one, each)
    assert list(one.columns[:3]) == ["direction", "curve", "maturity"]
    assert "Correlations between curves" in (tmp_path / "one" / "report.html").read_text()
    repeated = bp.run(tmp_path / "each" / "specification.toml", progressbar=False)
    assert repeated.stresses["by_maturity"].values.ravel() == pytest.approx(each.iloc[:, 3:].to_numpy().ravel())
    done = bayespca("run", tmp_path / "both.csv", "--curve", "nominal", "--curve", "usd", "--out", tmp_path / "no")
    assert done.exit_code == 1 and "Curve 'usd'" in done.stderr
