"""The command line. Everything heavy is imported inside a command, so that --help answers at once."""

import gc
import io
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayespca._utils.spelling import command_line_spelling

if TYPE_CHECKING:
    from bayespca._utils.display import Displayed
    from bayespca.runs.spec import Spec

BAD_INPUT, FAILED_DIAGNOSTICS, INTERRUPTED = 1, 3, 130

app = typer.Typer(
    help="Bayesian principal components of yield curves.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _reading(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Input options", show_default=False)


def _overriding(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="Options that override the specification", show_default=False)


Files = Annotated[list[Path] | None, typer.Argument(help="CSV, text, Excel or zip files. By default, the example.")]
Specification = Annotated[
    str | None, typer.Option(help="A TOML specification, or the name of a shipped one such as textbook.")
]
Out = Annotated[Path, typer.Option(help="The folder to write to.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result in that folder.")]
Curve = Annotated[
    list[str] | None,
    _reading("One of several curves: NAME, to find it in the files, or NAME=FILE. It may be repeated."),
]
Horizon = Annotated[str | None, _overriding("Such as 12M, 1M or 10B.")]
Maturities = Annotated[str | None, _overriding("In years, such as 1,2,5,10 or 1-40; or all.")]
Components = Annotated[int | None, _overriding("The number of components.")]
Seed = Annotated[int | None, _overriding("The random seed.")]

# Those of `read_curves`, which every command that reads files takes.
_INPUT_OPTIONS = {
    "units": Annotated[str | None, _reading("percent, decimal or basis_points.")],
    "maturity_unit": Annotated[str | None, _reading("years, months or days, for bare numbers.")],
    "sheet": Annotated[str | None, _reading("The sheet's name.")],
    "dayfirst": Annotated[bool | None, _reading("How to read 01/02/2020.", "--dayfirst/--monthfirst")],
    "encoding": Annotated[str | None, _reading("Of a text file that is not UTF-8, such as cp932.")],
    "columns": Annotated[
        list[str] | None, _reading("LABEL=YEARS, once for each column whose label is not understood.")
    ],
    "series": Annotated[list[str] | None, _reading("Text that marks one of several curves. It may be repeated.")],
    "kind": Annotated[str | None, _reading("zero, par or forward.")],
    "basis": Annotated[str | None, _reading("nominal, real or inflation.")],
    "compounding": Annotated[str | None, _reading("continuous, annual or semiannual.")],
    "averaged": Annotated[bool | None, _reading("How each period's yield was taken.", "--averaged/--end-of-period")],
    "currency": Annotated[str | None, _reading("Such as GBP, where the publisher does not settle it.")],
}
_FLAGS = {
    **{name: f"--{name.replace('_', '-')}" for name in (*_INPUT_OPTIONS, "overwrite")},
    "dayfirst": "--dayfirst or --monthfirst",
    "maturities": "--maturities",
    "volatility": "--volatility",
    "n_components": "--components",
}


def _with_input_options(command: Any) -> Any:
    """Show Typer a command's `**reading` as the options that it stands for."""
    *named, _ = signature(command).parameters.values()
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind) for name, kind in _INPUT_OPTIONS.items()
    ]
    command.__signature__ = Signature([*named, *added])
    return command


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).split())}", file=sys.stderr)


@contextmanager
def _plain_messages() -> Iterator[None]:
    """What a user can mend is one line, with no traceback."""
    # No window is ever opened, whatever the user's matplotlib is set to.
    os.environ["MPLBACKEND"] = "agg"
    with warnings.catch_warnings(), command_line_spelling(_FLAGS):
        warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
        try:
            yield
        except (ValueError, OSError) as error:
            _say("Error", error)
            raise typer.Exit(BAD_INPUT) from None


def _show(result: "Displayed") -> None:
    from rich.console import Console

    from bayespca._utils.display import show

    show(result.sections(), Console(width=None if sys.stdout.isatty() else 120))


def _maturities(text: str | None) -> list[float] | str | None:
    if text is None or text == "all":
        return text
    years: list[float] = []
    for part in text.split(","):
        if span := re.fullmatch(r"\s*(\d{1,3})-(\d{1,3})\s*", part):
            years += range(int(span[1]), int(span[2]) + 1)
        elif re.fullmatch(r"\s*\d*\.?\d+\s*", part):
            years.append(float(part))
        else:
            raise ValueError(f"--maturities {text} is unknown: give years such as 0.5,1,2 or 1-40, or all.")
    return years


def _input_options(reading: dict[str, Any]) -> dict[str, Any]:
    found = reading | {"series": list(reading["series"] or ()) or None}
    try:
        pairs = (text.rpartition("=") for text in found["columns"] or ())
        found["columns"] = {label: float(years) for label, _, years in pairs} or None
    except ValueError:
        raise ValueError('Give --columns once for each label, like --columns "EUSA10 Index=10".') from None
    return found


def _spec(options: dict[str, Any], *data: str, **tables: dict[str, Any]) -> "Spec":
    from bayespca.runs.spec import read_spec

    if given := [path for path in options["files"] or () if path.suffix.lower() == ".toml"]:
        raise ValueError(f"{given[0]} is a specification, not a file of curves. Give it as --model {given[0]}.")
    found = _input_options(options["reading"]) | {name: options[name] for name in ("horizon", *data)}
    found["maturities"] = _maturities(options["maturities"])
    found["files"] = [str(path.expanduser().absolute()) for path in options["files"] or ()] or None
    model, sampler = (
        {"n_components": options["components"], "volatility": options.get("volatility")},
        {"random_seed": options["seed"]},
    )
    spec = read_spec(options["model"]).changed(data=found, model=model, sampler=sampler, **tables)
    files: dict[str, list[str]] = {}
    for name, _, path in (text.partition("=") for text in options["curve"] or ()):
        files.setdefault(name, []).extend([str(Path(path).expanduser().absolute())] if path else [])
    return spec.with_curves(files)


@app.command()
@_with_input_options
def run(
    files: Files = None,
    model: Specification = None,
    out: Out = Path("bayespca-results"),
    overwrite: Overwrite = False,
    previous: Annotated[Path | None, typer.Option(help="An earlier run's folder, to explain the change from.")] = None,
    backtest: Annotated[bool, typer.Option("--backtest", help="Put the backtest into the report too.")] = False,
    start: Annotated[str | None, _overriding("The first curve to use, such as 1990.")] = None,
    end: Annotated[str | None, _overriding("The last curve to use.")] = None,
    horizon: Horizon = None,
    maturities: Maturities = None,
    components: Components = None,
    volatility: Annotated[
        str | None, _overriding("constant or conditional, for one model that does both jobs.")
    ] = None,
    scenarios: Annotated[str | None, _overriding("Write the scenarios too, as csv or parquet.")] = None,
    seed: Seed = None,
    curve: Curve = None,
    **reading: Any,
) -> None:
    """Fit, compare with classical PCA, and write the report. Exits with 3 if the fit fails its diagnostics."""
    options = dict(locals())
    with _plain_messages():
        from bayespca.writing.folders import check_free

        spec = _spec(options, "start", "end", scenarios={"format": scenarios})
        check_free(out, "run", overwrite)
        from bayespca.app import run as pipeline

        results = pipeline.run(spec, previous=previous, backtest=backtest)
        report = results.write(out, overwrite=overwrite)
        _show(results)
        print(f"Wrote {report}, with the workbook, posterior and tables beside it.")
    if not results.passed:
        raise typer.Exit(FAILED_DIAGNOSTICS)


@app.command()
@_with_input_options
def inspect(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Files of curves or cash flows, or a specification.")
    ] = None,
    model: Specification = None,
    **reading: Any,
) -> None:
    """Show what is in some files, or in a specification's, how it was understood, and where the gaps lie."""
    with _plain_messages():
        from bayespca.app.inspection import inspect

        if not files and not model:
            raise ValueError("Give some files to inspect, or a specification with --model.")
        given = {name: value for name, value in _input_options(reading).items() if value is not None}
        _show(inspect(*files or (), model=model, **given))


@app.command()
@_with_input_options
def backtest(
    files: Files = None,
    model: Specification = None,
    out: Out = Path("bayespca-backtest"),
    overwrite: Overwrite = False,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes to fit in.")] = 1,
    start: Annotated[str | None, _overriding("The first forecast date, such as 1990.")] = None,
    end: Annotated[str | None, _overriding("The last forecast date.")] = None,
    every: Annotated[int | None, _overriding("Months between forecasts.")] = None,
    horizon: Horizon = None,
    maturities: Maturities = None,
    components: Components = None,
    seed: Seed = None,
    curve: Curve = None,
    **reading: Any,
) -> None:
    """Refit at each past date and score what followed. If interrupted, the same command carries on."""
    options = dict(locals())
    with _plain_messages():
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        from bayespca.app.run import run_backtest
        from bayespca.writing.folders import check_free

        spec = _spec(options, backtest={"start": start, "end": end, "every": every})
        check_free(out, "backtest", overwrite)
        out.mkdir(parents=True, exist_ok=True)
        checkpoint = out / "checkpoint.jsonl"
        # Forking a process that already has threads is unsafe.
        with ProcessPoolExecutor(workers, get_context("spawn"), _serve_parent) as pool:
            result = run_backtest(spec, executor=pool if workers > 1 else None, checkpoint=checkpoint)
        if result.unfinished:
            _show(result)
            print(f"The finished dates are kept in {checkpoint}. Run the same command to carry on.")
            raise typer.Exit(INTERRUPTED)
        report = result.write(out, overwrite=overwrite)
        _show(result)
        print(f"Wrote {report}, with the tables beside it.")
    if result.forecasts.empty:
        raise typer.Exit(FAILED_DIAGNOSTICS)


@app.command()
def explain(
    earlier: Annotated[Path, typer.Argument(help="The folder of the earlier run.")],
    later: Annotated[Path, typer.Argument(help="The folder of the later run.")],
    out: Out = Path("bayespca-change"),
    overwrite: Overwrite = False,
) -> None:
    """Walk from one run's capital to another's: new data, model and views, base curve and portfolio."""
    with _plain_messages():
        from bayespca.writing.folders import check_free

        check_free(out, "comparison", overwrite)
        from bayespca.app.explain import analysis_of_change

        result = analysis_of_change(earlier, later)
        report = result.write(out, overwrite=overwrite)
        _show(result)
        print(f"Wrote {report}, with the table beside it.")


def _serve_parent() -> None:
    """In a worker: leave Ctrl-C to the parent, and never outlive it."""
    import multiprocessing

    def follow(parent: Any) -> None:
        parent.join()
        os._exit(INTERRUPTED)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, args=(multiprocessing.parent_process(),), daemon=True).start()


def main() -> None:
    # A scheduler's request to stop is tidied up after as Ctrl-C is.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A portfolio's name may have letters that the console's code page lacks.
            stream.reconfigure(errors="replace")
    # Nearly all that a run makes lives to its end, so looking for garbage as often as usual costs a tenth of its time.
    gc.set_threshold(200_000, 20, 20)
    try:
        app()
    finally:
        gc.freeze()
