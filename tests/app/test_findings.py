import pickle

import pytest

import bayespca as bp
from bayespca._utils.findings import Finding, Severity


def test_a_finding_is_text_that_keeps_its_kind_across_processes():
    finding = pickle.loads(pickle.dumps(Finding("Look.", "outlier", Severity.WARNING)))
    assert (finding, finding.kind, finding.severity) == ("Look.", "outlier", Severity.WARNING)


@pytest.mark.slow
def test_a_warning_reaches_the_terminal_the_notebook_the_report_and_the_saved_fit(curves, tmp_path):
    marked = curves.copy()
    marked.attrs = curves.attrs | {"notes": [Finding("Any words at all.", "outlier", Severity.WARNING), "A remark."]}
    results = bp.run({"risk": {"sensitivity": False}, "sampler": {"random_seed": 1}}, marked, progressbar=False)
    assert "Warning: Any words at all." in repr(results) and "Warning: A remark" not in repr(results)
    assert "Warning: </strong>Any words at all." in results._repr_html_()
    top = results.write(tmp_path).read_text(encoding="utf-8").split("<nav>")[0]
    assert "Any words at all." in top and "A remark." not in top
    assert [note.severity for note in bp.load(tmp_path / "posterior.nc").panel.notes] == [
        Severity.WARNING,
        Severity.NOTE,
    ]
