"""CSV files and the workbook. Text stays text in both: a spreadsheet must never run it as a formula."""

import codecs
import io
import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import xlsxwriter

from bayespca._utils.display import Section

_MAX_SHEET_ROWS = 20_000
_LINE_LENGTH = 110


def write_csv(table: pd.DataFrame, path: Path) -> None:
    flat = table.reset_index()
    for name in flat.select_dtypes(["str", "object"]):
        flat[name] = _as_text(flat[name].astype("str"))
    columns = [
        pa.array(values, pa.date32() if values.dtype.kind == "M" else None, safe=False) for _, values in flat.items()
    ]
    with path.open("wb") as file:
        # Excel needs the byte-order mark to see that the file is UTF-8.
        file.write(codecs.BOM_UTF8)
        pyarrow.csv.write_csv(pa.table(columns, list(_as_text(flat.columns.astype("str")))), file)


def _as_text(cells: Any) -> Any:
    """CSV has no types, and a leading apostrophe is what tells a spreadsheet that a cell is text."""
    return cells.str.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)


def write_workbook(about: Sequence[Section], tables: dict[str, pd.DataFrame], path: Path) -> None:
    options = {"strings_to_formulas": False, "strings_to_urls": False, "default_date_format": "yyyy-mm-dd"}
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, options | {"in_memory": True}) as book:
        bold, sheet, row = book.add_format({"bold": True}), book.add_worksheet("about"), 0
        sheet.fit_to_pages(1, 0)
        sheet.set_column(0, 0, _LINE_LENGTH)
        too_long = [f"{name}.csv" for name, table in tables.items() if len(table) > _MAX_SHEET_ROWS]
        for section in filter(None, [*about, Section("Tables too long for this workbook", too_long)]):
            sheet.write_string(row, 0, section.title, bold)
            # Broken here, because not every spreadsheet makes rows taller for text that it wraps.
            lines = [part for line in section.lines for part in textwrap.wrap(line, _LINE_LENGTH)]
            for offset, line in enumerate(lines, 1):
                sheet.write_string(row + offset, 0, line)
            row += len(lines) + 2
        for name, table in tables.items():
            if len(table) <= _MAX_SHEET_ROWS:
                _write_sheet(book, name, table.reset_index())
    path.write_bytes(content.getvalue())


def _write_sheet(book: xlsxwriter.Workbook, name: str, table: pd.DataFrame) -> None:
    sheet = book.add_worksheet(name)
    sheet.freeze_panes(1, 0)
    sheet.fit_to_pages(1, 0)
    for column, (title, values) in enumerate(table.items()):
        is_text = values.dtype.kind not in "fiuMb"
        header = book.add_format({"bold": True, "bottom": 1, "align": "left" if is_text else "right"})
        sheet.write_string(0, column, str(title), header)
        longest = max([len(str(title)), *(map(len, map(str, values.unique())) if is_text else [12])])
        style = None
        if values.dtype.kind == "f" and not str(title).startswith("maturity"):
            typical = values.abs().median()
            style = book.add_format({"num_format": "#,##0" if typical > 1e3 else "0.00" if typical > 1 else "0.00000"})
        sheet.set_column(column, column, min(longest + 3, 70), style)
        for row, value in enumerate(values.tolist(), 1):
            if isinstance(value, float) and math.isfinite(value):
                sheet.write_number(row, column, value)
            elif isinstance(value, str):
                sheet.write_string(row, column, value)
            elif not pd.isna(value):
                sheet.write(row, column, str(value) if isinstance(value, float) else value)
