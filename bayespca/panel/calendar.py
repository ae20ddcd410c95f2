"""One calendar for several curves, so that each row's changes cover the same period in all of them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayespca._utils.checks import format_list
from bayespca._utils.findings import Finding
from bayespca.panel.horizon import MONTH_SLACK_DAYS, format_dates, periods_of
from bayespca.panel.selection import format_span

_PERIODS = {"monthly": "months", "weekly": "weeks", "daily": "dates"}

type Dates = Mapping[str | None, pd.DatetimeIndex]


def joint_calendar(
    dates: Dates, frequency: str, *, shared_start: bool = True, shared_end: bool = True
) -> tuple[pd.DataFrame, list[Finding]]:
    """Each curve's own date (date, curve) in each month, week or day; NaT before it begins and after it ends.

    A period is read on the last date that the curves share. If they share none, each is read on its own last date,
    provided that those lie close together. A period that a running curve lacks is left out.
    """
    present = pd.DataFrame({name: pd.Series(True, days) for name, days in dates.items()}).sort_index().notna()
    periods = periods_of(present.index, frequency)
    stamps = pd.DataFrame(
        np.where(present, present.index.to_numpy()[:, None], np.datetime64("NaT", "us")), columns=list(dates)
    )
    last = stamps.groupby(periods).max()
    begun, unfinished = last.notna().cummax(), last.notna()[::-1].cummax()[::-1]
    running = begun & unfinished

    in_all = (present.to_numpy() == running.loc[periods].to_numpy()).all(axis=1)
    shared = stamps[in_all].groupby(periods[in_all]).max()
    last.loc[shared.index] = shared
    apart = (last.max(axis=1) - last.min(axis=1)).dt.days
    usable = (last.notna() == running).all(axis=1) & (apart <= MONTH_SLACK_DAYS)
    inside = (begun.all(axis=1) | (not shared_start)) & (unfinished.all(axis=1) | (not shared_end))
    together = running.all(axis=1)
    if together.sum() < 2:
        raise ValueError(too_little_shared(dates))
    if (usable & together).sum() < 2:
        raise ValueError(
            f"The curves are never read on the same day, nor within {MONTH_SLACK_DAYS} days in one month, so their "
            "changes would cover different periods. They end on "
            f"{format_list(f'{days[-1]:%Y-%m-%d} ({name})' for name, days in dates.items())}. "
            "Date them alike, such as at month-ends, or use a horizon in months."
        )

    notes = []
    for name in dates:
        if outside := int((running[name] & ~inside).sum()):
            notes.append(
                f"{name}: {outside} {_PERIODS[frequency]} lie outside the window that the curves share, and are left "
                f"out. It runs {format_span(dates[name])}. To model the other curves as gaps there, pass start or end."
            )
    if (lost := inside & ~usable).any():
        notes.append(
            "These dates are left out, as not every curve has them: "
            f"{format_dates(pd.DatetimeIndex(last[lost].max(axis=1)))}."
        )
    if (typical := apart[inside & usable & together].median()) > 0:
        notes.append(f"The curves are typically read {typical:g} days apart, which adds to the volatility of a basis.")
    last = last[inside & usable]
    return last.set_axis(pd.DatetimeIndex(last.max(axis=1), name="date")), [Finding(note, "left_out") for note in notes]


def too_little_shared(dates: Dates) -> str:
    spans = "; ".join(f"{name} runs {format_span(days)}" for name, days in dates.items())
    return f"The curves share too little history: {spans}."
