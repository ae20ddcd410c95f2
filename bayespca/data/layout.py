"""Finding the history in a grid of cells: the dates, the header, the maturities and the yields, wide or long."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from bayespca.checks import Array, listing
from bayespca.data import labels as lb
from bayespca.data.cells import is_gap, is_number, stated_units, to_numbers
from bayespca.data.dates import parse_dates, readings
from bayespca.data.sources import Grid

_DATE_NAME = re.compile(r"date|datum|period|time|month|day|tag")
_MATURITY_NAME = re.compile(r"maturit|tenor|\bterm|laufzeit|\bttm\b|^years?$|^months?$")
_VALUE_NAME = re.compile(r"value|yield|rate|wert|rendite|spot|zero")
_SUMMARY_ROW = re.compile(r"(?:grand )?totals?|sum|summe|average|mean|median|min(?:imum)?|max(?:imum)?|count|std")

ONE_DATE = "Curves for one date, with countries or scenarios across as EIOPA publishes them, have no changes to model."


class NoHistory(ValueError):
    """The grid is something else, such as a sheet of notes, and may be passed over if another holds a history."""


@dataclass(frozen=True)
class Hints:
    """What the user has said about a file."""

    maturity_unit: str | None = None
    dayfirst: bool | None = None
    series: str | None = None


@dataclass
class History:
    """Yields by date and maturity in the file's own units, with what was learnt on the way."""

    curves: pd.DataFrame
    layout: str
    labels: dict[str, float]
    stated_units: set[str]
    notes: list[str] = field(default_factory=list)


def find_history(grid: Grid, hints: Hints) -> History:
    """Read the one history in a grid."""
    cells, across = grid.cells, False
    found = _date_column(cells)
    transposed = _date_column(cells[:20].T)
    if transposed and transposed[2] > (found[2] if found else 1):
        grid, found, across = Grid(grid.whole().T), transposed, True
    if found is None:
        if not any(map(is_number, cells[:: len(cells) // 200 + 1, :20].ravel())):
            raise NoHistory("it is empty, or has a header and no numbers.")
        raise NoHistory(f"it has no dates down a column or along a row, so it is not a history of curves. {ONE_DATE}")
    table = _Table(grid, found[0], found[1], hints)
    history = table.wide() or table.long()
    if across:
        history.layout += ", dates across"
    present = history.curves.notna().to_numpy()
    history.curves = history.curves.loc[present.any(axis=1), present.any(axis=0)]
    if history.curves.empty:
        raise NoHistory("it has dates and maturities but no yields.")
    if empty := [label for label, years in history.labels.items() if years not in history.curves.columns]:
        history.notes.append(f"left out as empty: {listing(empty)}.")
    return history


def one_value_a_cell(yields: pd.Series) -> pd.DataFrame:
    """Lay out yields indexed by (date, maturity), refusing two different values for one cell."""
    yields = yields.dropna()
    if yields.index.has_duplicates:
        groups = yields.groupby(level=[0, 1])
        yields, highest = groups.min(), groups.max()
        if (differ := highest - yields > 1e-9).any():
            date, maturity = cell = differ.idxmax()
            raise ValueError(
                f"there are two different values, {yields[cell]:.10g} and {highest[cell]:.10g}, for {date:%Y-%m-%d} at "
                f"{maturity:g} years ({differ.sum()} such cells). Remove one, or pick a curve with series."
            )
    return yields.unstack()


def _date_column(cells: Array) -> tuple[int, bool, int] | None:
    """The column with most dates in a sample of rows, whether they may be serial numbers, and how many differ."""
    sample = np.vstack([cells[:: len(cells) // 8 + 1], cells[-6:]])
    best, best_score = None, (0, 0)
    wide = cells.shape[1] > 40
    for column in [*range(20), cells.shape[1] - 1] if wide else range(cells.shape[1]):
        named = any(isinstance(cell, str) and _DATE_NAME.search(cell.lower()) for cell in cells[:30, column])
        # Five-digit numbers are days only under a name that says so, or in a first column that has no name.
        named = named or (column == 0 and is_gap(cells[0, 0]))
        dated = [cell for cell in sample[:, column] if not is_gap(cell) and readings(cell, named)]
        # Of two date columns, the one that varies holds the observations and the other the day of the download.
        score = (len(set(dated)), len(dated))
        if score > best_score:
            best, best_score = (column, named, score[0]), score
    return best


def _text(cell: object) -> str:
    return "" if is_gap(cell) else f"{cell:g}" if isinstance(cell, float) else str(cell).strip()


class _Table:
    """A grid split into its header and its dated rows."""

    def __init__(self, grid: Grid, date_column: int, serials: bool, hints: Hints) -> None:
        self.grid, self.cells, self.date_column, self.hints = grid, grid.cells, date_column, hints
        self.others = [column for column in range(self.cells.shape[1]) if column != date_column]
        self.notes: list[str] = []
        starts = (
            row
            for row, line in enumerate(self.cells)
            if readings(line[date_column], serials) and not all(map(is_gap, line[self.others]))
        )
        # A dated title has no number beside it; a holiday's row may have none either, but it holds no yield to lose.
        dated = list(islice(starts, 5))
        if not dated:
            raise NoHistory("it has dates but no yields beside them.")
        first = next((row for row in dated if any(map(is_number, self.cells[row, self.others]))), dated[0])
        dates = parse_dates(self.cells[first:, date_column], hints.dayfirst, serials)
        self.first = first
        self.rows = first + np.flatnonzero(~np.isnat(dates))
        self.undated = first + np.flatnonzero(np.isnat(dates))
        self.dates = pd.DatetimeIndex(dates[~np.isnat(dates)].astype("datetime64[us]"))
        self.header = [row for row in range(first) if not all(map(is_gap, self.cells[row]))]
        if not self.header:
            raise NoHistory("it has no header above the dates. Label each column with its maturity, such as 10Y.")

    @cached_property
    def body(self) -> Array:
        return self.grid.whole(self.rows)

    def wide(self) -> History | None:
        """One column for each maturity, if the header has such labels."""
        found = self._label_row()
        if found is None:
            return None
        row, labels, years = found
        columns = [column for column, maturity in zip(self.others, years, strict=True) if maturity]
        maturities = [maturity for maturity in years if maturity]
        names = [label for label, maturity in zip(labels, years, strict=True) if maturity]
        self._check_other_rows(row, columns)
        values, units = to_numbers(
            self.cells[self.rows][:, columns],
            lambda i, j: f"{self.dates[i]:%Y-%m-%d}, column {names[j]!r},",
            None if self.grid.numbers is None else self.grid.numbers[self.rows][:, columns],
        )
        curves = pd.DataFrame(values, self.dates, maturities)
        if curves.columns.has_duplicates or curves.index.has_duplicates:
            cell_index = pd.MultiIndex.from_product([curves.index, curves.columns])
            try:
                curves = one_value_a_cell(pd.Series(values.ravel(), cell_index))
            except ValueError as error:
                twins = np.array(names)[curves.columns.duplicated(keep=False)]
                cause = f" These columns share maturities: {listing(twins)}." if len(twins) else ""
                raise ValueError(f"{error}{cause}") from None
        unused = [
            label or next(filter(None, map(_text, self.cells[self.header, column])), f"column {column + 1}")
            for column, label, maturity in zip(self.others, labels, years, strict=True)
            if not maturity and (label or not all(map(is_gap, pd.unique(self.body[:, column]))))
        ]
        if unused:
            self.notes.append(f"columns left out as no maturity of this curve: {listing(unused)}.")
        # A unit in the label of a column that was left out says nothing about the yields.
        named_unused = [column for column, label in zip(self.others, labels, strict=True) if label in unused]
        titles = self.cells[[r for r in self.header if (self.cells[r, columns] == "").all()]]
        units = units or stated_units(self.cells[self.header][:, columns].ravel())
        units = units or stated_units([*titles.ravel(), *np.delete(self.cells[self.header], named_unused, 1).ravel()])
        return History(curves, "wide", dict(zip(names, maturities, strict=True)), units, self.notes)

    def _label_row(self) -> tuple[int, list[str], list[float | None]] | None:
        """The header row that names most maturities, its labels, and their maturities."""
        texts = {row: [_text(cell) for cell in self.cells[row, self.others]] for row in self.header[-30:]}
        wanted = [True] * len(self.others)
        if self.hints.series:
            series = lb.clean(self.hints.series)
            wanted = [series in lb.clean(" ".join(column)) for column in zip(*texts.values(), strict=True)]

        def best(rows: dict[int, list[str]], bare: bool) -> tuple[int, int, int, list[str], list[float | None]]:
            scored = []
            for row, labels in rows.items():
                kept = [label if want else "" for label, want in zip(labels, wanted, strict=True)]
                years = [lb.parse_bare(label) for label in kept] if bare else lb.stated_maturities(kept)
                present = [maturity for maturity in years if maturity]
                scored.append((len(set(present)), -len(present), row, labels, years))
            winner = max(scored, key=lambda score: score[:3], default=(0, 0, 0, [], []))
            for count, _, _, labels, years in scored if not bare else ():
                clashes = [
                    i
                    for i, (a, b) in enumerate(zip(years, winner[4], strict=True))
                    if a and b and abs(a / b - 1) > 0.01
                ]
                if clashes and count == winner[0] > 1:
                    raise ValueError(
                        f"one column is labelled both {labels[clashes[0]]!r} and {winner[3][clashes[0]]!r}, which are "
                        "different maturities. Remove the header row that is wrong."
                    )
            return winner

        count, _, row, labels, years = best(texts, bare=False)
        if count < 2:
            # A label may be split over two rows: "10" above "Yr".
            pairs = zip(texts, list(texts)[1:], strict=False)
            joined = {b: [f"{x} {y}".strip() for x, y in zip(texts[a], texts[b], strict=True)] for a, b in pairs}
            if (split := best(joined, bare=False))[0] > max(count, 1):
                count, _, row, labels, years = split
        if count >= 2 or (count and not self._label_column()):
            bare_row = best(texts, bare=True) if count < 2 else None
            if bare_row is None or bare_row[0] < 2:
                return row, labels, years
        # Of bare numbers take the first row: any below it is data whose date could not be read.
        for row, labels in texts.items():
            bare = [lb.parse_bare(label) if want else None for label, want in zip(labels, wanted, strict=True)]
            present = [number for number in bare if number]
            if present and len(set(present)) == len(present) and 2 * len(present) >= sum(map(bool, labels)):
                corner = _text(self.cells[row, self.date_column])
                context = [corner] * (not re.fullmatch("year|month", corner.lower()))
                context += [_text(cell) for cell in self.cells[self.header].ravel() if _text(cell) != corner]
                return row, labels, lb.bare_maturities(bare, context, self.hints.maturity_unit)
        return None

    def _names(self) -> list[str]:
        return [lb.clean(_text(cell)) for cell in self.cells[self._name_row()]]

    def _name_row(self) -> int:
        """Of a long table: the fullest header row, which is neither a title nor a row of units."""
        return max(self.header, key=lambda row: sum(not is_gap(cell) for cell in self.cells[row]))

    def _label_column(self) -> int | None:
        """Of a long table: the column that gives each row's maturity."""
        names, scored = self._names(), []
        for column in self.others:
            labels = pd.unique(self.body[:, column])[:2000]
            stated = {years for years in lb.stated_maturities(list(labels)) if years}
            named = bool(_MATURITY_NAME.search(names[column])) and any(map(lb.parse_bare, labels))
            if stated or named:
                # Codes beat descriptions, which can mention a maturity without being a yield.
                scored.append((len(stated) > 1 or named, -max(len(str(label)) for label in labels), column))
        return max(scored)[2] if scored else None

    def long(self) -> History:
        """One row for each date and maturity."""
        names, label_column = self._names(), self._label_column()
        if label_column is None:
            matching = f" and series {self.hints.series!r}" if self.hints.series else ""
            raise NoHistory(
                f"no label names a maturity{matching}; the header reads: {listing(filter(None, names))}. "
                "Label maturities like 3M or 10Y."
            )
        body = self.body
        rest = [column for column in self.others if column != label_column]
        numeric = [column for column in rest if any(map(is_number, body[:: len(body) // 50 + 1, column]))]
        candidates = [column for column in numeric if _VALUE_NAME.search(names[column])] or numeric
        if self.hints.series:
            series = lb.clean(self.hints.series)
            by_name = [column for column in numeric if series in names[column]]
            candidates = by_name or candidates
        if len(candidates) != 1:
            raise ValueError(
                f"it has a row for each maturity, but which column holds the yields is unclear: "
                f"{listing(names[column] for column in candidates) or 'none has numbers'}. Name it with series."
            )
        (value_column,) = candidates
        self._check_other_rows(self._name_row(), [value_column])

        codes, labels = pd.factorize(body[:, label_column], use_na_sentinel=False)
        years = lb.stated_maturities(list(labels))
        if not any(years):
            years = lb.bare_maturities(list(labels), [names[label_column]], self.hints.maturity_unit)
        maturities = np.array(years, dtype=float)[codes]
        keep = ~np.isnan(maturities)
        if self.hints.series and not by_name:
            texts = pd.DataFrame(body[:, self.others]).astype(str)
            keep &= texts.apply(lambda column: column.str.casefold().str.contains(series, regex=False)).any(axis=1)
        if unused := [_text(label) or "(no label)" for label, y in zip(labels, years, strict=True) if not y]:
            self.notes.append(f"series left out as no maturity of this curve: {listing(unused)}.")
        if ignored := [names[column] for column in rest if column != value_column and names[column]]:
            self.notes.append(f"columns not used: {listing(ignored)}.")
        body, dates = body[keep], self.dates[keep]
        values, units = to_numbers(body[:, value_column], lambda i: f"{dates[i]:%Y-%m-%d}, {body[i, label_column]!r},")
        unit_cells = [cell for column in rest if "unit" in names[column] for cell in pd.unique(body[:, column])]
        units |= stated_units([*self.cells[self.header].ravel(), *unit_cells])
        curves = one_value_a_cell(pd.Series(values, pd.MultiIndex.from_arrays([dates, maturities[keep]])))
        read = {_text(label): y for label, y in zip(labels, years, strict=True) if y}
        return History(curves, "long", read, units, self.notes)

    def _check_other_rows(self, label_row: int, columns: list[int]) -> None:
        """Refuse rows whose yields would be lost or land under the wrong maturity, and list those that hold none."""
        skipped = []
        for row in [*range(label_row + 1, self.first), *self.undated]:
            (line,) = self.grid.whole(slice(row, row + 1))
            if all(map(is_gap, line)) or (line == self.cells[label_row]).all():
                continue
            stub = _text(line[self.date_column])
            in_header = row < self.first
            summary = any(_SUMMARY_ROW.fullmatch(lb.clean(cell).rstrip(":")) for cell in line)
            numbers = {cell for cell in line[columns] if is_number(cell)}
            # Under the labels, "unit multiplier, 1, 1" is metadata, but "2020-13-01, 1.5, 1.6" is a faulty date.
            metadata = in_header and not re.search(r"\d", stub) and (len(numbers) == 1 or "years" in stub.lower())
            if numbers and not summary and not metadata and not (self.grid.space_separated and stub[:1].isalpha()):
                raise ValueError(f"row {row + 1} holds numbers, but {stub!r} is not a date. Correct or remove the row.")
            if not in_header:
                if len(columns) > 1 and all(map(lb.parse_maturity, line[columns[:2]])):
                    raise ValueError(f"row {row + 1} starts a second table with other labels. Give each its own file.")
                skipped.append(f"{row + 1} ({next(filter(None, map(_text, line)))[:30]!r})")
        if skipped:
            self.notes.append(f"rows left out as having no date: {listing(skipped)}.")
        if (widths := self.grid.widths) is not None:
            width = widths[label_row]
            ragged = (self.cells[self.rows, width:] != "").any(axis=1)
            if self.grid.numbers is not None:
                ragged |= ~np.isnan(self.grid.numbers[self.rows, width:]).all(axis=1)
            if self.grid.space_separated:
                ragged |= (widths[self.rows] < width) & (widths[self.rows] > 1)
            if ragged.any():
                row = self.rows[ragged.argmax()]
                raise ValueError(
                    f"row {row + 1} has {widths[row]} cells but the header has {width}, so its yields cannot be "
                    "matched to maturities. Check for decimal commas among separating commas, or unmarked gaps."
                )
