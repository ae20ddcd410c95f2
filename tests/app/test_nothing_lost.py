"""Folders that are in use, full disks, signals and Windows' code pages."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import bayespca as bp

QUICK = {"risk": {"sensitivity": False, "scenarios": 5000}, "sampler": {"random_seed": 1}}
COMMAND = [sys.executable, "-m", "bayespca"]
pytestmark = pytest.mark.slow
posix = pytest.mark.skipif(os.name == "nt", reason="Needs POSIX signals and limits.")


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def plain():
    return bp.run(QUICK, progressbar=False)


@pytest.fixture(scope="module")
def hedged():
    return bp.run(QUICK | {"portfolios": [{"name": "a", "key_rates": [[7, 1]]}]}, progressbar=False)


@pytest.fixture(scope="module")
def written(plain, tmp_path_factory):
    return plain.write(tmp_path_factory.mktemp("written")).parent


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "out")


@pytest.mark.parametrize("has_manifest", [True, False])
def test_the_users_own_file_is_never_replaced_or_removed(plain, hedged, folder, has_manifest):
    if not has_manifest:
        (folder / "bayespca.json").unlink()
    (folder / "hedges.csv").write_text("mine")
    before = contents(folder)
    with pytest.raises(ValueError, match="hedges.csv, which no earlier run wrote"):
        hedged.write(folder, overwrite=True)
    assert contents(folder) == before
    plain.write(folder, overwrite=True)
    assert (folder / "hedges.csv").read_text() == "mine"


def test_a_workbook_that_excel_holds_leaves_the_folder_as_it_was(hedged, folder, monkeypatch):
    before, replace = contents(folder), Path.replace

    def locked(source, target):
        if source == folder / "report.xlsx":
            raise PermissionError(13, "It is being used by another process")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(ValueError, match="report.xlsx cannot be replaced, so nothing was"):
        hedged.write(folder, overwrite=True)
    assert contents(folder) == before


@pytest.mark.parametrize("moves", [6, 35])
def test_a_kill_during_the_last_swap_is_undone(plain, hedged, folder, monkeypatch, moves):
    before, replace, snapshots = contents(folder), Path.replace, []

    def watched(source, target):
        snapshots.append(None)
        if len(snapshots) == moves:
            shutil.copytree(folder, folder.with_name("killed"))
        return replace(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", watched)
        hedged.write(folder, overwrite=True)
    with pytest.raises(ValueError, match="already holds"):
        plain.write(folder.with_name("killed"))
    assert contents(folder.with_name("killed")) == before


def test_a_backtest_never_mixes_with_a_run(curves, folder):
    before = contents(folder)
    with pytest.raises(ValueError, match="results of a run, not of a backtest"):
        bp.backtest(curves, start=2018, every=12, progressbar=False).write(folder, overwrite=True)
    assert contents(folder) == before


@posix
def test_results_have_the_folders_own_rights(written):
    (written / "ordinary").touch()
    assert len({path.stat().st_mode for path in written.iterdir()}) == 1
    (written / "ordinary").unlink()


@posix
@pytest.mark.slow
def test_a_full_disk_is_one_line(folder):
    import resource

    before = contents(folder)
    done = subprocess.run(
        [*COMMAND, "run", "--out", folder, "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000,) * 2),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "Nothing was written" in done.stderr
    assert contents(folder) == before


@pytest.mark.slow
def test_a_windows_code_page_prints_everything(example_fit, tmp_path):
    assert repr(example_fit).isascii()
    spec = "[risk]\nsensitivity = false\n[[portfolios]]\nname = 'Zobowi\u0105zania'\nkey_rates = [[5, 1]]"
    (tmp_path / "spec.toml").write_text(spec, encoding="utf-8")
    command = [*COMMAND, "run", "--model", "spec.toml", "--seed", "1"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 0 and b"Zobowi?zania" in done.stdout
    assert "Zobowi\u0105zania" in (tmp_path / "bayespca-results" / "report.html").read_text(encoding="utf-8")


@posix
@pytest.mark.slow
def test_a_terminated_backtest_leaves_only_its_checkpoint(tmp_path):
    command, checkpoint = [*COMMAND, "backtest", "--workers", "2", "--out", tmp_path], tmp_path / "checkpoint.jsonl"
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not (checkpoint.exists() and checkpoint.stat().st_size):
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        # The pipes close only once every worker has gone too.
        process.communicate(timeout=120)
    assert process.returncode == 130 and list(tmp_path.iterdir()) == [checkpoint]
