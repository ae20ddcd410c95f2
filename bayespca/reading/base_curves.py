"""A file of one curve, such as a regulator's."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayespca._utils.checks import check_choice, format_list
from bayespca._utils.spelling import option
from bayespca.reading import headings
from bayespca.reading.cells import is_number
from bayespca.reading.conventions import by_words
from bayespca.reading.labels import clean, is_no_yield, snap_to_month
from bayespca.reading.small_tables import PathLike, Reading, names_of, opened, table_of
from bayespca.reading.sources import Grid
from bayespca.reading.units import LOW_PERCENT, TO_PERCENT, are_prices, stated_units


def read_base(path: PathLike, *, column: str | None = None, units: str | None = None, **options: Any) -> pd.Series:
    """Read one curve, to use as a `base`, from your own file or from EIOPA's monthly workbook as published.

    Parameters
    ----------
    path : str or pathlib.Path
        A CSV file or a workbook, with a column of maturities and one or more of yields.
    column : str, optional
        The column of yields, where there are several: for EIOPA, a country or "Euro".
    units : {"percent", "decimal", "basis_points"}, optional
        Of yields whose cells and headings do not say, unless they are plainly in percent.
    **options
        `times`, `time_unit`, `ignore`, `sheet` and `encoding`, as for `CashFlows.from_file`. EIOPA's sheets are
        "RFR_spot_no_VA" and "RFR_spot_with_VA".

    Returns
    -------
    pandas.Series
        Yields in percent by maturity in years. `attrs` have the kind and compounding, where the file says them.

    Examples
    --------
    >>> import pathlib
    >>> import bayespca as bp
    >>> _ = pathlib.Path("base.csv").write_text("months,zero rate\\n6,3.5\\n120,4.25")
    >>> bp.read_base("base.csv").to_dict()
    {0.5: 3.5, 10.0: 4.25}
    """
    check_choice("units", units, (None, *TO_PERCENT))
    with opened(path, reading := Reading(**options)) as grid:
        grid, date = _without_parameters(grid)
        table = table_of(grid, reading)
        clocks = [one for one in table.columns if headings.subject(one.name) == "time" and one.name != column]
        times = (table.named("times", reading.times) if reading.times else clocks or table.columns)[0]
        curves = [one for one in table.columns if one not in (times, *clocks) and one.has_figures]
        rates = [
            one
            for one in curves
            if not re.search(r"discount f|factor|^df$|^$|^(?:id|no|index|row)$", headings.words(one.name))
        ]
        chosen = table.named("column", column) if column else rates or curves
        if not chosen:
            raise ValueError("it needs a column of maturities, and one of yields.")
        if len(chosen) > 1:
            raise ValueError(f"set {option('column')} to one of its columns of yields: {names_of(curves)}.")
        table.account_for(times, *curves)
        (yields,), years = chosen, list(map(snap_to_month, table.years(times.name, times.cells)))
        if (yields.name and yields not in rates) or is_no_yield(yields.name):
            raise ValueError(f"column {yields.name!r} seems to hold discount factors or prices. Give yields.")
        values, stated = table.rates(yields), stated_units([yields.name]) or stated_units([table.titles])
        factors = yields.factors_to_percent()
        if len(bare := np.abs(values[np.isnan(factors)])):
            unit = units or (stated.pop() if len(stated) == 1 else "percent")
            # Discount factors fall from near 1, and decimals look like low yields in percent.
            if not units and (
                not LOW_PERCENT < bare.max() * TO_PERCENT[unit] < 50 or are_prices(values[None], np.array(years))
            ):
                raise ValueError(
                    f"its yields peak at {bare.max():.4g}, so may be decimals or discount factors. Set "
                    f"{option('units')} to one of {format_list(TO_PERCENT)}."
                )
            factors[np.isnan(factors)] = TO_PERCENT[unit]
        curve = pd.Series(values * factors, pd.Index(years, name="maturity"), name=date).sort_index()
        if curve.index.has_duplicates:
            raise ValueError(f"it repeats the maturity of {format_list(curve.index[curve.index.duplicated()])} years.")
    said = by_words([yields.name, table.titles])
    curve.attrs = {name: getattr(said, name) for name in ("kind", "compounding")}
    return curve


def _without_parameters(grid: Grid) -> tuple[Grid, pd.Timestamp | None]:
    """EIOPA's sheet, which has rows of parameters under its header, as a plain table; and its date."""
    cells = grid.cells.copy()
    top = np.vectorize(clean)(cells[:20])
    for row, stub in np.argwhere(top == "llp"):
        if "ufr" in top[:, stub]:
            header = next(line for line in range(row) if top[line, stub + 1])
            cells[header + 1 : next(line for line in range(row, len(cells)) if is_number(cells[line, stub]))] = ""
            cells[header, stub], cells[header + 1, stub] = "years", "Zero rates, compounded annually, in decimals"
            date = re.search(r"_(\d\d)_(\d\d)_(\d{4})_", top[header + 1, stub + 1])
            return replace(grid, cells=cells), date and pd.Timestamp("-".join(date.groups()[::-1]))
    return grid, None
