"""One description of a result serves the terminal, the notebook and the report."""

import io
import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayespca._utils.findings import Finding, Severity, severity_of

# Plain hyphens, since a Windows console or file may have no line-drawing characters.
_RULE_UNDER_HEADER = "    \n    \n -- \n    \n    \n    \n    \n    \n"
NOT_AVAILABLE = "n/a"
# A column of text may be wrapped to this.
_TEXT_WIDTH = 20
# Headings are wrapped to the first of these at which their table fits.
_HEADING_WIDTHS = (24, 16, 13, 10)
_FIGURE = re.compile(rf"[-+]?\d|{NOT_AVAILABLE}|over \d|inf")


@dataclass(frozen=True)
class Section:
    """A title, some sentences and perhaps a table."""

    title: str
    lines: Sequence[str] = ()
    table: pd.DataFrame | None = None

    def __bool__(self) -> bool:
        return bool(self.lines) or self.table is not None

    def cells(self) -> tuple[list[str], list[list[str]], list[bool]]:
        """The table as text: its header, its rows, and which columns hold numbers."""
        assert self.table is not None
        table = self.table.rename_axis([name or " " for name in self.table.index.names]).reset_index()
        header = [str(name).replace("_", " ").strip() for name in table.columns]
        rows = [list(row) for row in zip(*(_format_column(column) for _, column in table.items()), strict=True)]
        figures = (all(_FIGURE.match(row[column]) for row in rows) for column in range(len(header)))
        labels = self.table.index.nlevels
        is_number = [
            dtype.kind in "fiu" or (found and column >= labels)
            for column, (dtype, found) in enumerate(zip(table.dtypes, figures, strict=True))
        ]
        return header, rows, is_number

    def html(self, heading: str = "h4") -> str:
        return template(Path(__file__).with_name("section.html")).render(section=self, heading=heading)

    def paragraphs(self) -> list[tuple[str, str, str]]:
        """Each line's severity, the label that goes before it, and its text."""
        return [(severity_of(line).name.lower(), _label(line), line) for line in self.lines]


@cache
def template(path: Path) -> Any:
    """A Jinja template that escapes all the text that it is given."""
    import jinja2

    return jinja2.Template(path.read_text(encoding="utf-8"), autoescape=True, trim_blocks=True)


def _label(line: str) -> str:
    return {Severity.NOTE: "", Severity.WARNING: "Warning: ", Severity.FAILURE: "Failed: "}[severity_of(line)]


def _format_column(column: pd.Series) -> list[str]:
    """A column of round numbers, such as maturities, keeps the few decimals that it has."""
    if column.dtype.kind == "f" and np.isfinite(values := column.dropna().to_numpy()).all():
        for decimals in range(4):
            if np.allclose(values.round(decimals), values, rtol=1e-13, atol=0):
                return [
                    NOT_AVAILABLE if math.isnan(value) else f"{value + 0:,.{decimals * (abs(value) < 1e4)}f}"
                    for value in column
                ]
    return [format_cell(cell) for cell in column]


def format_cell(cell: Any) -> str:
    """Numbers to about four figures, without exponents in the range that people read."""
    if isinstance(cell, pd.Timestamp):
        return f"{cell:%Y-%m-%d}"
    if not isinstance(cell, float):
        return NOT_AVAILABLE if cell is None or cell is pd.NaT else str(cell)
    if math.isnan(cell):
        return NOT_AVAILABLE
    if not 1e-4 <= abs(cell) < 1e15:
        return f"{cell:.3g}"
    return f"{cell:,.{min(max(3 - math.floor(math.log10(abs(cell))), 0), 5)}f}"


def rounded(amounts: Any, error: float) -> Any:
    """Round amounts to the first significant figure of their Monte Carlo error."""
    return np.round(amounts, -math.floor(math.log10(error))) if 0 < error < math.inf else amounts


def format_money(amount: float, error: float) -> str:
    if not (math.isfinite(amount) and 0 < error < math.inf):
        return format_cell(float(amount))
    return f"{rounded(amount, error):z,.{max(-math.floor(math.log10(error)), 0)}f}"


def format_moves(up: float, down: float) -> str:
    return NOT_AVAILABLE if math.isnan(up) else f"{up:+z.0f} / {down:+z.0f}"


def show(sections: Sequence[Section], console: Any) -> None:
    """Print to a Rich console. Text is never read as markup."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    for section in filter(None, sections):
        console.print(Text(section.title, style="bold"))
        for line in section.lines:
            console.print(Text.assemble((_label(line), "bold"), line))
        for number, columns in enumerate(_side_by_side(section, console.width)):
            table = Table(box=box.Box(_RULE_UNDER_HEADER, ascii=True), show_edge=False, pad_edge=False)
            for name, is_number, _ in columns:
                table.add_column(
                    Text(name), justify="right" if is_number else "left", no_wrap=is_number, overflow="fold"
                )
            for row in zip(*(column.cells for column in columns), strict=True):
                table.add_row(*map(Text, row))
            if number:
                console.print()
            console.print(table)
        console.print()


class _Column(NamedTuple):
    name: str
    is_number: bool
    cells: list[str]

    @property
    def width(self) -> int:
        """The least that it needs, with its padding."""
        longest = max(map(len, [*self.cells, *self.name.splitlines(), ""]))
        return 3 + (longest if self.is_number else min(longest, _TEXT_WIDTH))


def _side_by_side(section: Section, width: int) -> list[list[_Column]]:
    """The table in parts that fit the width, each with its labels. A figure broken over two lines would be misread."""
    if section.table is None:
        return []
    header, rows, is_number = section.cells()
    for heading_width in _HEADING_WIDTHS:
        columns = []
        for name, number, *cells in zip(header, is_number, *rows, strict=True):
            room = max(heading_width, *map(len, [*cells, *name.split(), ""]))
            columns.append(_Column(textwrap.fill(name, room) if number else name, number, cells))
        if sum(column.width for column in columns) <= width + 3:
            break
    labels = columns[: section.table.index.nlevels]
    parts = [list(labels)]
    for column in columns[len(labels) :]:
        if len(parts[-1]) > len(labels) and sum(part.width for part in [*parts[-1], column]) > width + 3:
            parts.append(list(labels))
        parts[-1].append(column)
    return parts


class Displayed:
    """A result that shows itself as sections."""

    def sections(self) -> list[Section]:
        raise NotImplementedError

    @property
    def findings(self) -> list[Finding]:
        """All that the result has to say, each with its `kind` and `severity`."""
        lines = (line for section in self.sections() for line in section.lines)
        return list(dict.fromkeys(line for line in lines if isinstance(line, Finding)))

    def __repr__(self) -> str:
        from rich.console import Console

        text = io.StringIO()
        show(self.sections(), Console(file=text, width=110, force_jupyter=False, color_system=None))
        return "\n".join(line.rstrip() for line in text.getvalue().rstrip().splitlines())

    def _repr_html_(self) -> str:
        return "\n".join(section.html() for section in self.sections() if section)
