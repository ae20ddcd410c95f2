"""What a run found that a committee can act on, and saying each thing once."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayespca._utils.checks import format_list
from bayespca._utils.display import Section, format_money
from bayespca._utils.findings import Finding, Severity, severity_of
from bayespca.panel.selection import MOSTLY_LEFT_OUT
from bayespca.runs.figures import Figures
from bayespca.studies.sensitivity import larger_choices
from bayespca.writing.pages import Chapters, Item

# An older breach is noted in its chapter, and does not head the report.
_RECENT_YEARS = 20


def _breach(text: str, years: Iterable[int], results: Figures) -> Finding:
    is_recent = max(years) > pd.Timestamp(results.risk.panel.data["date"].values[-1]).year - _RECENT_YEARS
    return Finding(text, "exceeded", Severity.WARNING if is_recent else Severity.NOTE)


def exceeded_stresses(results: Figures) -> list[Finding]:
    """When yields last moved further than today's stress, at the maturities of the first screen."""
    panel, columns, findings = results.risk.panel, results.headline_columns, []
    moves = 100 * panel.transform.move(panel.starting_curves(), panel.changes)[:, columns]
    years = panel.data["date"].dt.year.values
    for direction, stress in zip(
        ("upward", "downward"), results.stresses["by_maturity"].values[:, columns, 1], strict=True
    ):
        ratios = np.nan_to_num(moves / stress)
        if not len(found := np.unique(years[(ratios > 1).any(axis=1)])):
            continue
        # One episode often ends in two calendar years.
        last, earlier = found[found >= found[-1] - 1], found[found < found[-1] - 1]
        ratios[~np.isin(years, last)] = 0
        row, worst = np.unravel_index(ratios.argmax(), ratios.shape)
        where = format_list(np.array(panel.labels)[columns][(ratios > 1).any(axis=0)], 5)
        text = (
            f"The {direction} stress was exceeded in {' and '.join(map(str, last))} at {where}: "
            f"{panel.labels[columns[worst]]} moved {moves[row, worst]:+.0f} bp, against a stress of "
            f"{stress[worst]:+.0f}."
        )
        before = f" It was also exceeded in {format_list(earlier, 6)}." if len(earlier) else ""
        findings.append(_breach(text + before, last, results))
    return findings


def exceeded_capital(name: str, results: Figures) -> list[Finding]:
    capital = results.capital[name]
    losses = capital.replay["loss"][capital.replay["loss"] > capital.loss.value_at_risk]
    if losses.empty:
        return []
    years = sorted(set(losses.index.year))
    text = (
        f"{name} would lose more than its capital under the changes of {format_list(years)}: as much as "
        f"{format_money(losses.max(), capital.loss.monte_carlo_error)}, in {losses.idxmax():%Y}."
    )
    return [_breach(text, years, results)]


def choices_that_matter(results: Figures) -> list[Finding]:
    """The choices that move each portfolio's capital, or else the first stress, beyond its interval."""
    table = results.sensitivity
    assert table is not None
    questions = {f"the {table.attrs['label']} rise": (table["up"], *table.iloc[0][["up_lower", "up_upper"]])}
    for number, (name, capital) in enumerate(results.capital.items()):
        ends = capital.loss.table.loc["value_at_risk", ["lower", "upper"]]
        questions[f"the capital of {name}"] = (table[f"value_at_risk {name}" if number else "value_at_risk"], *ends)
    findings = []
    for number, (what, question) in enumerate(questions.items()):
        if larger := larger_choices(*question):
            text = f"These choices move {what} further than parameter uncertainty does: {format_list(larger, 20)}."
            heads_the_report = number > 0 or not results.capital
            findings.append(Finding(text, "sensitivity", Severity.WARNING if heads_the_report else Severity.NOTE))
    return findings


def as_reported(line: str, results: Figures) -> str:
    """A warning about the description of history is only a note, where no stress or capital figure rests on it."""
    kinds = ("extrapolation", *([MOSTLY_LEFT_OUT] if results.has_two_models else ()))
    return Finding(line, line.kind) if isinstance(line, Finding) and line.kind in kinds else line


def said_once(chapters: Chapters, results: Figures) -> Chapters:
    """Drop warnings, which are on the first screen, and repeated lines, unless they explain a blank."""
    said: set[str] = set()

    def pruned(item: Item) -> Item:
        if not isinstance(item, Section):
            return item
        lines = (as_reported(line, results) for line in item.lines)
        kept = [line for line in lines if severity_of(line) is Severity.NOTE and line not in said]
        said.update(line for line in kept if "n/a" not in line)
        return replace(item, lines=kept)

    return {name: [pruned(item) for item in items] for name, items in chapters.items()}
