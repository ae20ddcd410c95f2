"""Every public name has a NumPy docstring that numpydoc accepts, with an example that runs."""

import ast
import doctest
import inspect
import re
from importlib import import_module

import matplotlib.pyplot as plt
import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import bayespca as bp

# The summary starts on the first line; extended summaries and "See Also" are optional.
IGNORED = {"GL01", "ES01", "SA01"}
RESULTS = [
    "bayespca.fitting.result.Fit",
    "bayespca.risk.model.RiskModel",
    "bayespca.classical.pca.ClassicalPCA",
    "bayespca.classical.ppca.PPCA",
    "bayespca.classical.sparse.SparsePCA",
    "bayespca.studies.backtest_result.Backtest",
    "bayespca.app.run.Results",
    "bayespca.studies.change.AnalysisOfChange",
]


def public():
    for module in (bp, bp.priors, bp.views, bp.plots):
        yield from (item for name in module.__all__ if not inspect.ismodule(item := getattr(module, name)))
    yield bp.CashFlows.from_file
    for path in RESULTS:
        module, _, name = path.rpartition(".")
        result = getattr(import_module(module), name)
        methods = (getattr(result, name) for name in vars(result) if not re.search("^_|section", name))
        yield from filter(callable, methods)


def path_of(item):
    return f"{item.__module__}.{item.__qualname__}"


@pytest.mark.parametrize("item", list(public()), ids=path_of)
def test_the_docstring_is_whole(item):
    # Users never call the constructors of these.
    ignored = IGNORED | ({"PR01"} if item in (bp.Fit, bp.Panel, bp.DiagnosticsWarning) else set())
    assert [error for error in validate(path_of(item))["errors"] if error[0] not in ignored] == []
    for names, kind, _ in NumpyDocString(inspect.getdoc(item))["Parameters"]:
        parameter = inspect.signature(item).parameters[names.split(",")[0].lstrip("*")]
        if isinstance(parameter.default, str | int | float):
            assert ast.literal_eval(kind.rpartition("default ")[2]) == parameter.default
        elif parameter.default is not parameter.empty:
            assert re.search("optional|default", kind)


@pytest.mark.slow
@pytest.mark.parametrize("item", list(public()), ids=path_of)
def test_the_example_runs(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(item), {}, path_of(item), None, 0)
    result = doctest.DocTestRunner().run(example)
    plt.close("all")
    assert result.attempted and not result.failed
