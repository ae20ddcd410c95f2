"""A grid split into its header and its dated rows, which the wide and the long layout both start from."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from bayespca._utils.arrays import Array
from bayespca._utils.checks import format_list
from bayespca._utils.spelling import option
from bayespca.reading.cells import is_gap, is_number, label_text, to_numbers
from bayespca.reading.conventions import Convention
from bayespca.reading.dates import parse_dates, possible_dates
from bayespca.reading.hints import Hints
from bayespca.reading.labels import clean, parse_maturity
from bayespca.reading.refusals import NoHistory
from bayespca.reading.sources import Grid

_SUMMARY_ROW = re.compile(r"(?:grand )?totals?|sum|summe|average|mean|median|min(?:imum)?|max(?:imum)?|count|std")
_HOLIDAY = re.compile(r"holiday|closed|no trading|feiertag|férié|festiv|feriado|helgdag|helligdag|feestdag|休")
# Words, and neither a spreadsheet's error nor a number spelt in some other way.
_PHRASE = re.compile(r"(?![#=]|err:|[-+]?inf(?:inity)?$|true$|false$|[-+]?\d+ )(?!.*\d[.,]\d).*[^\W\d_]{2}")


@dataclass(eq=False)
class YieldTable:
    """The cells of one curve, with what was learnt on the way to them.

    A wide table's `cells` have `dates` down, and `maturities` and `labels` across. A long table's are one column, with
    a date, a maturity and a label for each.
    """

    cells: Array
    dates: pd.DatetimeIndex
    maturities: Array
    labels: Array
    layout: str
    stated_units: set[str]
    convention: Convention
    is_publishers: bool
    notes: list[str]
    # Of a file whose name gives the maturity: the rest of that name.
    subject: str = ""
    # The name for messages, and the file's short name.
    name: str = ""
    file: str = ""
    sha256: str | None = None
    # What to add to a refusal of the cells.
    advice: str = ""
    may_show_percent: bool = False
    was_read_before: bool = False

    @cached_property
    def maturity_by_label(self) -> dict[str, float]:
        return dict(zip(self.labels, self.maturities.tolist(), strict=True))

    def numbers(self) -> Array:
        """The cells as floats, in the file's own units."""
        if self.cells.ndim == 1:
            return to_numbers(self.cells, lambda i: f"{self.dates[i]:%Y-%m-%d}, {self.labels[i]!r},")
        return to_numbers(self.cells, lambda i, j: f"{self.dates[i]:%Y-%m-%d}, column {self.labels[j]!r},")

    def laid_out(self, values: Array) -> pd.DataFrame:
        """A value for each cell as a frame by date and maturity, without empty rows or columns."""
        if values.ndim == 1:
            return unstack_yields(pd.Series(values, pd.MultiIndex.from_arrays([self.dates, self.maturities])))
        curves = pd.DataFrame(values, self.dates, self.maturities)
        try:
            curves = merge_duplicates(curves)
        except ValueError as error:
            twins = self.labels[curves.columns.duplicated(keep=False)]
            raise ValueError(
                f"{error}{f' These columns share maturities: {format_list(twins)}.' if len(twins) else ''}"
            ) from None
        present = curves.notna().to_numpy()
        return curves.loc[present.any(axis=1), present.any(axis=0)]


def unstack_yields(yields: pd.Series) -> pd.DataFrame:
    """Lay out yields indexed by (date, maturity), refusing two different values for one cell."""
    yields = yields.dropna()
    if yields.index.has_duplicates:
        groups = yields.groupby(level=[0, 1])
        yields, highest = groups.min(), groups.max()
        if (differ := highest - yields > 1e-9).any():
            date, maturity = cell = differ.idxmax()
            raise ValueError(
                f"there are two different values, {yields[cell]:.10g} and {highest[cell]:.10g}, for {date:%Y-%m-%d} at "
                f"{maturity:g} years ({differ.sum()} such cells). Remove one, or pick a curve with "
                f"{option('series')}."
            )
    return yields.unstack()


def merge_duplicates(curves: pd.DataFrame) -> pd.DataFrame:
    """`unstack_yields` for a frame whose dates or maturities may repeat."""
    if not (curves.index.has_duplicates or curves.columns.has_duplicates):
        return curves
    return unstack_yields(
        pd.Series(curves.to_numpy().ravel(), pd.MultiIndex.from_product([curves.index, curves.columns]))
    )


class DatedTable:
    """`header` and `rows` are positions in the grid, and `others` are all its columns but the dates'."""

    def __init__(self, grid: Grid, date_column: int, serials: bool, hints: Hints) -> None:
        self.grid, self.cells, self.date_column, self.hints = grid, grid.cells, date_column, hints
        self.others = [column for column in range(self.cells.shape[1]) if column != date_column]
        self.notes: list[str] = []
        starts = (
            row
            for row, line in enumerate(self.cells)
            if possible_dates(line[date_column], serials) and not all(map(is_gap, line[self.others]))
        )
        dated = list(islice(starts, 5))
        if not dated:
            raise NoHistory("it has dates but no yields beside them.")
        # A dated title has no number beside it.
        self.first = next((row for row in dated if any(map(is_number, self.cells[row, self.others]))), dated[0])
        while self.first > 1 and self._is_holiday(self.cells[self.first - 1], serials):
            self.first -= 1
        dates = parse_dates(self.cells[self.first :, date_column], hints.dayfirst, serials, grid.epoch)
        self.rows = self.first + np.flatnonzero(~np.isnat(dates))
        self.undated = self.first + np.flatnonzero(np.isnat(dates))
        self.dates = pd.DatetimeIndex(dates[~np.isnat(dates)].astype("datetime64[us]"))
        # A history may open with years of dates that have no yields.
        self.header = [row for row in range(self.first) if not self._is_empty_date(self.cells[row], serials)]
        if not self.header:
            raise NoHistory("it has no header above the dates. Label each column with its maturity, such as 10Y.")

    @cached_property
    def body(self) -> Array:
        return self.cells[self.rows]

    @cached_property
    def glossary(self) -> set[int]:
        """Header rows that each explain one column's label, which they start with."""
        labels = set(filter(None, map(label_text, self.cells[self.header[-1], self.others])))
        return {row for row in self.header[:-1] if label_text(self.cells[row, self.date_column]) in labels}

    def has_cell(self, text: str) -> bool:
        return any(clean(cell) == clean(text) for cell in pd.unique(self.body[:, self.others].ravel()))

    def without_holidays(self, cells: Array, dates: pd.DatetimeIndex) -> Array:
        """Yields' cells with gaps for phrases such as "Bank holiday", which are listed.

        Any one phrase counts on a date that has no number. Beside numbers, it has to speak of a holiday.
        """
        codes, unique = pd.factorize(cells.ravel(), use_na_sentinel=False)
        codes = codes.reshape(cells.shape)
        texts = [code for code, cell in enumerate(unique) if type(cell) is str and not is_number(cell)]
        phrases = [code for code in texts if not is_gap(unique[code]) and _PHRASE.match(clean(unique[code]))]
        if not phrases:
            return cells
        filled = ~np.array(list(map(is_gap, unique)))[codes]
        closed = np.isin(codes, [code for code in phrases if _HOLIDAY.search(clean(unique[code]))])
        spread = pd.DataFrame(np.where(filled, codes, np.nan), dates)
        lowest = spread.min(axis=1).groupby(level=0).transform("min").to_numpy()
        highest = spread.max(axis=1).groupby(level=0).transform("max").to_numpy()
        closed |= np.isin(codes, phrases) & (lowest == highest)[:, None]
        found = dict.fromkeys(f"{dates[i]:%Y-%m-%d} ({cells[i, j].strip()[:30]!r})" for i, j in np.argwhere(closed))
        if found:
            self.notes.append(f"text in place of yields was taken for a day without trading: {format_list(found)}.")
        return np.where(closed, "", cells)

    def _is_empty_date(self, line: Array, serials: bool) -> bool:
        """Whether a row is blank, or has a date and nothing else."""
        stub = line[self.date_column]
        return all(map(is_gap, line[self.others])) and (is_gap(stub) or bool(possible_dates(stub, serials)))

    def _is_holiday(self, line: Array, serials: bool) -> bool:
        """Whether a row has a date and one phrase, which cannot be the labels of its columns."""
        texts = set(filter(None, map(label_text, line[self.others])))
        if len(texts) != 1 or not possible_dates(line[self.date_column], serials):
            return False
        phrase = clean(texts.pop())
        return bool(_HOLIDAY.search(phrase)) or (len(self.others) > 1 and not parse_maturity(phrase))

    def check_other_rows(self, label_row: int, columns: list[int]) -> None:
        """Refuse rows whose yields would be lost or land under the wrong maturity, and list those that hold none."""
        skipped = []
        for row in [*range(label_row + 1, self.first), *self.undated]:
            line = self.cells[row]
            if all(map(is_gap, line)) or (line == self.cells[label_row]).all():
                continue
            if self._holds_yields(row, line, columns):
                stub = label_text(line[self.date_column])
                raise ValueError(f"row {row + 1} holds numbers, but {stub!r} is not a date. Correct or remove the row.")
            if row > self.first:
                if len(columns) > 1 and all(map(parse_maturity, line[columns[:2]])):
                    raise ValueError(f"row {row + 1} starts a second table with other labels. Give each its own file.")
                skipped.append(f"{row + 1} ({next(filter(None, map(label_text, line)))[:30]!r})")
        if skipped:
            self.notes.append(f"rows left out as having no date: {format_list(skipped)}.")
        self._check_widths(label_row)

    def _holds_yields(self, row: int, line: Array, columns: list[int]) -> bool:
        numbers = {cell for cell in line[columns] if is_number(cell)}
        if not numbers or any(_SUMMARY_ROW.fullmatch(clean(cell).rstrip(":")) for cell in line):
            return False
        # Around the data, "unit multiplier, 1, 1" and "Source: a bank, 2024" are remarks, while "2020-13-01, 1.5, 1.6"
        # is a faulty date.
        stub = label_text(line[self.date_column])
        worded = bool(stub) and not re.search(r"\d", stub) and not self.first < row < self.rows[-1]
        return not (worded and (len(numbers) == 1 or "years" in stub.lower() or self.grid.space_separated))

    def _check_widths(self, label_row: int) -> None:
        if (widths := self.grid.widths) is None:
            return
        width = widths[label_row]
        ragged = (self.cells[self.rows, width:] != "").any(axis=1)
        if self.grid.space_separated:
            ragged |= (widths[self.rows] < width) & (widths[self.rows] > 1)
        if ragged.any():
            row = self.rows[ragged.argmax()]
            raise ValueError(
                f"row {row + 1} has {widths[row]} cells but the header has {width}, so its yields cannot be "
                "matched to maturities. Check for decimal commas among separating commas, or unmarked gaps."
            )
