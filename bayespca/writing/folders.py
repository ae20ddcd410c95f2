"""Writing a folder of results: all of them or none, and over nothing but what an earlier result wrote."""

import io
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import python_calamine

from bayespca._utils.checks import format_list
from bayespca._utils.files import atomic_write, hidden_name, is_hidden_name
from bayespca._utils.spelling import option

REPORT = "report.html"
# Names the kind of result in a folder, and its files.
MANIFEST = "bayespca.json"
# Where an earlier result waits while it is being replaced.
_ASIDE, _JOURNAL = ".bayespca-earlier", "journal.json"

# What a folder without a manifest holds, such as one of version 0.1. Its workbook names any other tables.
_UNLISTED = {
    "run": "report.html report.xlsx posterior.nc forecast.nc specification.toml "
    "covariance.csv correlation.csv scores.csv",
    "backtest": "report.html summary.csv forecasts.csv failures.csv",
}


def _earlier(folder: Path, kind: str) -> tuple[str, list[str]]:
    """The kind of result that a folder holds, and its files."""
    if (folder / MANIFEST).exists():
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            return manifest["kind"], [Path(name).name for name in (*manifest["files"], MANIFEST)]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{folder / MANIFEST} is damaged. Choose another folder, or empty this one.") from None
    if not (folder / REPORT).exists():
        return kind, []
    if (folder / "posterior.nc").exists() or (folder / "forecasts.csv").exists():
        kind = "run" if (folder / "posterior.nc").exists() else "backtest"
    names = _UNLISTED.get(kind, REPORT).split()
    with suppress(OSError, python_calamine.CalamineError):
        workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO((folder / "report.xlsx").read_bytes()))
        names += [f"{sheet}.csv" for sheet in workbook.sheet_names]
    return kind, names


def check_free(folder: Path, kind: str, overwrite: bool) -> list[str]:
    """Refuse a folder that a result of this kind may not be written to. Returns the files that it would replace."""
    _settle(folder)
    earlier_kind, names = _earlier(folder, kind)
    names = [name for name in dict.fromkeys(names) if (folder / name).exists()]
    if names and earlier_kind != kind:
        raise ValueError(f"{folder} holds the results of a {earlier_kind}, not of a {kind}. Choose another folder.")
    if names and not overwrite:
        raise ValueError(
            f"{folder} already holds {format_list(names, 4)}. Choose another folder, or set {option('overwrite')}."
        )
    probe = next(path for path in (folder, *folder.absolute().parents) if path.exists()) / hidden_name()
    try:
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise ValueError(f"{folder} cannot be written to ({error.strerror}).") from error
    return names


@contextmanager
def staged(folder: Path, kind: str, overwrite: bool) -> Iterator[Path]:
    """A hidden folder to write into, whose files take the earlier result's place only if all is well."""
    check_free(folder, kind, overwrite)
    stage = folder / hidden_name()
    stage.mkdir(parents=True)
    try:
        yield stage
        names = sorted(path.name for path in stage.iterdir())
        (stage / MANIFEST).write_text(json.dumps({"kind": kind, "files": names}, indent=1), encoding="utf-8")
        earlier = check_free(folder, kind, overwrite)
        if others := [name for name in names if (folder / name).exists() and name not in earlier]:
            raise ValueError(
                f"{folder} holds {format_list(others)}, which no earlier {kind} wrote. Move it, or choose another "
                "folder."
            )
        _exchange(folder, earlier, stage, [*names, MANIFEST])
    except OSError as error:
        raise OSError(error.errno, f"Nothing was written to {folder}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _exchange(folder: Path, old: list[str], stage: Path, new: list[str]) -> None:
    """Windows refuses to move a file that Excel holds. So all the old files move aside first, with a journal."""
    aside = folder / _ASIDE
    aside.mkdir(exist_ok=True)
    atomic_write(aside / _JOURNAL, json.dumps({"old": old, "new": new, "stage": stage.name}).encode())
    moves = [(folder / name, aside / name) for name in old] + [(stage / name, folder / name) for name in new]
    try:
        for source, target in moves:
            source.replace(target)
        (aside / _JOURNAL).unlink()
    except OSError as error:
        raise ValueError(
            f"{folder / source.name} cannot be replaced, so nothing was. Close it if it is open."
        ) from error
    finally:
        _settle(folder)


def _settle(folder: Path) -> None:
    """Undo an exchange that failed or was killed, or tidy up after one that finished."""
    aside = folder / _ASIDE
    if (aside / _JOURNAL).exists():
        journal = json.loads((aside / _JOURNAL).read_bytes())
        for name in (Path(name).name for name in journal["new"]):
            if name not in journal["old"]:
                (folder / name).unlink(missing_ok=True)
        for path in aside.iterdir():
            if path.name != _JOURNAL:
                path.replace(folder / path.name)
        if is_hidden_name(journal["stage"]):
            shutil.rmtree(folder / journal["stage"], ignore_errors=True)
    shutil.rmtree(aside, ignore_errors=True)
