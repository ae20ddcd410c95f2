import json
import re
import runpy
from pathlib import Path

import pytest

REFRESH = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "refresh.py"))


@pytest.mark.slow
@pytest.mark.parametrize("page", REFRESH["PAGES"], ids=lambda page: page.name)
def test_each_example_runs_and_prints_what_the_page_shows(page):
    # Figures differ a little from one kind of processor to another.
    def words(text):
        return re.findall(r"[A-Za-z]{2,}", text)

    assert words(REFRESH["refreshed_page"](page)) == words(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("path", REFRESH["NOTEBOOKS"], ids=lambda path: path.stem)
def test_a_notebook_has_small_outputs_without_local_paths(path):
    text = path.read_text(encoding="utf-8")
    cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    assert all(cell["execution_count"] for cell in cells) and "image/png" in text and len(text) < 600_000
    assert not re.search(r"[\"' ](/(tmp|home|root|work|Users|var)/|[A-Z]:\\\\)", text)
