"""Run every example, and write its output into the manual: `python docs/refresh.py [PAGE_OR_NOTEBOOK ...]`.

A page's Python blocks run in order, among the files in `examples`. A text block just after one holds what it prints.
"""

import base64
import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
from nbclient import NotebookClient
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
EXAMPLE = re.compile(
    r"(?P<code>```python\n(?P<source>(?:(?!```).*\n)*)```\n)(?P<output>\n```text\n(?:(?!```).*\n)*```\n)?"
)


def refreshed_page(path: Path) -> str:
    names: dict[str, object] = {}

    def run(example: re.Match[str]) -> str:
        with contextlib.redirect_stdout(printed := io.StringIO()):
            exec(compile(example["source"], str(path), "exec"), names)
        lines = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().rstrip().splitlines())
        return f"{example['code']}\n```text\n{lines}```\n" if example["output"] else example["code"]

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "docs" / "examples", ".", dirs_exist_ok=True)
        text = EXAMPLE.sub(run, path.read_text(encoding="utf-8"))
    plt.close("all")
    return text


def refreshed_notebook(path: Path) -> str:
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, record_timing=False, store_widget_state=False).execute(cwd=folder)
    notebook.metadata.language_info = {"name": "python"}
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        # Progress and warnings name local paths, and differ from run to run.
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for data in (output.get("data", {}) for output in cell.outputs):
            if "image/png" in data:
                data["image/png"] = _smaller(data["image/png"])
            if "text/html" in data:
                data["text/plain"] = data["text/plain"].partition("\n")[0]
    return nbformat.writes(notebook) + "\n"


def _smaller(png: str) -> str:
    image = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    image.thumbnail((1_000, 2_000))
    image.quantize(128, Image.Quantize.FASTOCTREE).save(smaller := io.BytesIO(), format="png", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


if __name__ == "__main__":
    plt.switch_backend("agg")
    for path in [Path(name).resolve() for name in sys.argv[1:]] or [*PAGES, *NOTEBOOKS]:
        print(path.name, flush=True)
        text = refreshed_page(path) if path.suffix == ".md" else refreshed_notebook(path)
        path.write_text(text, encoding="utf-8", newline="\n")
