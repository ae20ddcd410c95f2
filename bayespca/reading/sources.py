"""From files, zip archives and DataFrames to grids of raw cells, within the reader's limits of size."""

import codecs
import csv
import datetime as dt
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import python_calamine
import webencodings

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca._utils.spelling import option
from bayespca.reading import xlsx
from bayespca.reading.cells import UNCALCULATED, UNDECODED, Percentage, is_gap
from bayespca.reading.dates import EPOCH_1900, possible_dates
from bayespca.reading.labels import clean
from bayespca.reading.refusals import naming

MAX_BYTES = 256 * 2**20
MAX_ARCHIVE_MEMBERS = 1_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 20_000_000

_SEPARATORS = (";", "\t", "|", ",")
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet"}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"

type IsKey = Callable[[str], bool]


@dataclass(frozen=True)
class Grid:
    """A rectangle of cells."""

    cells: Array
    # Of a text file: how many cells each line had before it was padded.
    widths: Array | None = None
    space_separated: bool = False
    epoch: dt.date = EPOCH_1900
    # Why some cells are unreadable and what to do about it, to add to any refusal.
    advice: str = ""


@dataclass(frozen=True)
class Document:
    """One file's sheets, each loaded only if it is needed. A text file has one, named ""."""

    name: str
    sheets: dict[str, Callable[[], Grid]]
    # A cell that a workbook shows as 3% holds 0.03, and only xlsx says which cells those are.
    may_show_percent: bool = False
    # Those of a DataFrame, which Parquet keeps.
    attrs: dict[Any, Any] = field(default_factory=dict)
    # Curves that this package made have maturities in years, whatever their numbers.
    was_read_before: bool = False

    @property
    def short_name(self) -> str:
        """The file's name without its suffix, or its path within its archive."""
        path = PurePosixPath(self.name.split("/", 1)[-1])
        return str(path.with_suffix("") if path.suffix[1:].isalpha() else path)


def check_encoding(encoding: str | None) -> None:
    try:
        if encoding is not None:
            "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"{option('encoding', encoding)} is unknown. Give a name such as 'cp1252'.") from None


def files_in(folder: Path) -> tuple[list[Path], list[str]]:
    """A folder's tables, and the names of all else in it."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise ValueError(f"it cannot be opened ({error.strerror}).") from error
    tables = [entry for entry in entries if entry.is_file() and _is_table(entry.name)]
    if not tables:
        raise ValueError("the folder holds no CSV, text, Excel or Parquet file.")
    return tables, [entry.name for entry in entries if entry not in tables]


def _is_table(name: str) -> bool:
    path = PurePosixPath(name)
    # Excel keeps a file named ~$... beside each workbook that is open.
    return path.suffix.lower() in _TABLE_SUFFIXES and not path.name.startswith(("~$", "."))


def read_bytes(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise ValueError(f"it holds {size / 2**20:,.0f} MB, past the limit of {MAX_BYTES // 2**20} MB.")
        with path.open("rb") as file:
            return file.read(size or MAX_BYTES)
    except OSError as error:
        raise ValueError(f"it cannot be opened ({error.strerror}).") from error


def _is_date(cell: str) -> bool:
    return bool(possible_dates(cell, serials=True))


def documents(
    name: str, content: bytes, is_key: IsKey = _is_date, encoding: str | None = None
) -> tuple[list[Document], list[str]]:
    """The documents in a file, several if it is a zip archive, and the names of members that are no table.

    `is_key` knows a cell that each row of data has, by which a text file's separator is found.
    """
    try:
        if not content.startswith(b"PK") or _is_workbook(archive := _open_archive(content, MAX_BYTES)):
            return [_document(name, content, is_key, encoding)], []
        members = [member for member in archive.namelist() if not member.endswith("/") and "__MACOSX" not in member]
        tables = sorted(filter(_is_table, members))
        if not tables:
            raise ValueError(f"the archive holds no CSV, text or Excel file, only: {format_list(members)}.")
        # Workbooks are archives themselves, and all of them together get one allowance.
        found = [
            _document(f"{name}/{member}", archive.read(member), is_key, encoding, MAX_BYTES // len(tables))
            for member in tables
        ]
        return found, sorted(set(members) - set(tables))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"it is a damaged or encrypted zip archive or workbook ({error}).") from error


def only_grid(path: Path, is_key: IsKey, sheet: str | None, encoding: str | None) -> Grid:
    """The grid of a text file, or of a workbook's named sheet or only sheet in use."""
    check_encoding(encoding)
    with naming(str(path)):
        found, _ = documents(path.name, read_bytes(path), is_key, encoding)
        sheets = [item for document in found for item in document.sheets.items()]
        grids = (load() for name, load in sheets if sheet is None or clean(name) == clean(sheet))
        used = list(islice((grid for grid in grids if not all(map(is_gap, grid.cells.flat))), 2))
        if len(used) != 1 and (sheet or len(sheets) > 1):
            raise ValueError(f"set {option('sheet')} to one of {format_list((repr(name) for name, _ in sheets), 20)}.")
        if not used:
            raise ValueError("it is empty.")
    return used[0]


def frame_document(name: str, frame: pd.DataFrame) -> Document:
    was_read = frame.columns.name == "maturity" and "sources" in frame.attrs
    return Document(name, {"": partial(_frame_grid, frame)}, attrs=frame.attrs, was_read_before=was_read)


def _frame_grid(frame: pd.DataFrame) -> Grid:
    _check_size(*frame.shape)
    index = [] if isinstance(frame.index, pd.RangeIndex) else range(frame.index.nlevels)
    body = [frame.index.get_level_values(level).to_numpy(dtype=object) for level in index]
    header = [
        [*(frame.index.names[i] or "" for i in index), *frame.columns.get_level_values(level)]
        for level in range(frame.columns.nlevels)
    ]
    return Grid(np.vstack([np.array(header, dtype=object), np.column_stack([*body, frame.to_numpy(dtype=object)])]))


def _check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise ValueError(
            f"it has {rows:,} rows by {columns:,} columns, past the limit of {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells."
        )


def _open_archive(content: bytes, allowance: int) -> zipfile.ZipFile:
    # zipfile never yields more than a member declares, so the declared sizes bound the work.
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    if len(members) > MAX_ARCHIVE_MEMBERS or size > allowance:
        raise ValueError(
            f"it expands to {size / 2**20:,.0f} MB in {len(members):,} files, past the limit of "
            f"{allowance // 2**20} MB or {MAX_ARCHIVE_MEMBERS:,} files."
        )
    return archive


def _is_workbook(archive: zipfile.ZipFile) -> bool:
    return bool({"[Content_Types].xml", "mimetype"} & set(archive.namelist()))


def _check_sheet_sizes(archive: zipfile.ZipFile) -> None:
    """Refuse a vast sheet. One stray cell far down would have the whole rectangle up to it allocated."""
    for member in archive.namelist():
        if member.startswith("xl/worksheets/"):
            with archive.open(member) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet.read(4096))
            if corner:
                _check_size(int(corner[2]), xlsx.column_number(corner[1]))


def _document(name: str, content: bytes, is_key: IsKey, encoding: str | None, allowance: int = MAX_BYTES) -> Document:
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        return frame_document(name, _parquet_frame(content))
    if not content.startswith((b"PK\x03\x04", _OLD_EXCEL)):
        return Document(name, {"": partial(_text_grid, content, is_key, encoding)})
    markup = None
    if not content.startswith(_OLD_EXCEL):
        _check_sheet_sizes(archive := _open_archive(content, allowance))
        if xlsx.WORKBOOK in archive.namelist():
            markup = xlsx.Markup(archive)
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    except python_calamine.CalamineError as error:
        raise ValueError(f"it cannot be read as a workbook ({error}).") from error
    sheets: dict[str, Callable[[], Grid]] = {
        sheet: partial(_sheet_grid, book, sheet, markup) for sheet in book.sheet_names
    }
    return Document(name, sheets, may_show_percent=markup is None)


def _parquet_frame(content: bytes) -> pd.DataFrame:
    # Slow to import, and seldom needed.
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(io.BytesIO(content))
        _check_size(metadata.num_rows, metadata.num_columns)
        return pd.read_parquet(io.BytesIO(content))
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"it cannot be read as a Parquet file ({error}).") from error


def _sheet_grid(book: python_calamine.CalamineWorkbook, name: str, markup: xlsx.Markup | None) -> Grid:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        _check_size(sheet.height, sheet.width)
        percentages, uncalculated = markup.special_cells(name) if markup else ([], [])
    except (python_calamine.CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"it cannot be read as a workbook ({error}).") from error
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True) or [[""]]
    cells = np.array(
        [[cell.value if isinstance(cell, python_calamine.CellError) else cell for cell in row] for row in rows],
        dtype=object,
    )
    for row, column in percentages:
        if row < len(cells) and column < cells.shape[1] and type(cells[row, column]) in (int, float):
            cells[row, column] = Percentage(cells[row, column])
    epoch = markup.epoch if markup else EPOCH_1900
    if not uncalculated:
        return Grid(cells, epoch=epoch)
    # To calamine these cells are empty, so they may lie outside its rectangle.
    shape = np.maximum(cells.shape, np.max(uncalculated, axis=0) + 1)
    _check_size(*shape)
    cells = np.pad(cells, [(0, extra) for extra in shape - cells.shape], constant_values="")
    cells[tuple(np.transpose(uncalculated))] = UNCALCULATED
    advice = "The sheet's formulas have no values, as it was never calculated: open it in Excel and save it."
    return Grid(cells, epoch=epoch, advice=advice)


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(text: str, is_key: IsKey) -> str:
    """The one that sets the key cells apart. Counting characters would take decimal commas for separators."""
    middle = (text[start : start + 4000].splitlines()[1:2] for start in range(0, len(text), len(text) // 10 + 1))
    sample = [line[:400] for line in chain(text[:20_000].splitlines()[:10], *middle)]

    def keyed_lines(separator: str) -> int:
        rows = (next(_split([line], separator), []) for line in sample if separator in line)
        return sum(len(row) > 1 and any(map(is_key, row[:20])) for row in rows)

    scores = {separator: keyed_lines(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    # Spaces also part a date from its time or its month, so they count only where little else does.
    if 3 * scores[best] < len(sample) and 3 * scores[best] < keyed_lines(" "):
        return " "
    return best if scores[best] else ","


def _decode(content: bytes, encoding: str | None) -> str:
    """A byte-order mark overrules the encoding. With none given, stray bytes are refused only where they matter."""
    codec = webencodings.Encoding(encoding or "utf-8", codecs.lookup(encoding or "utf-8"))
    try:
        return str(webencodings.decode(content, codec, errors="strict" if encoding else "replace")[0])
    except UnicodeError as error:
        raise ValueError(f"it is not written in {option('encoding', encoding)} ({error}).") from error


def _text_grid(content: bytes, is_key: IsKey, encoding: str | None) -> Grid:
    text = _decode(content, encoding)
    if "\0" in text[:4096]:
        raise ValueError(
            "it is not a text file, a workbook, a Parquet file or a zip archive. Save it as CSV (UTF-8), or set "
            f"{option('encoding')}."
        )
    try:
        separator = _separator(text, is_key)
        line_count = text.count("\n") or text.count("\r") or 1
        _check_size(line_count, text.count(separator) // line_count // (8 if separator == " " else 1))
        rows = list(_split(io.StringIO(text, newline=""), separator)) or [[""]]
    except csv.Error as error:
        raise ValueError(f"it cannot be read as a table ({error}).") from error
    widths = np.array(list(map(len, rows)))
    width = max(int(widths.max()), 1)
    _check_size(len(rows), width)
    cells = np.array([row + [""] * (width - len(row)) for row in rows], dtype=object)
    advice = ""
    if UNDECODED in text:
        advice = (
            f"Some of its text is not UTF-8: set {option('encoding')}, such as 'cp1252' for Western Windows or 'cp932' "
            "for Japanese."
        )
    return Grid(cells, widths, separator == " ", advice=advice)
