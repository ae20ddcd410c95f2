"""Choosing one curve among series: by the user's words, and by what each series is."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from bayespca._utils.checks import format_list
from bayespca._utils.spelling import option
from bayespca.reading.conventions import (
    AVERAGES,
    GOVERNMENT,
    PROPERTIES,
    UNKNOWN,
    Convention,
    by_layout,
    by_publisher,
    by_words,
    distinct,
)
from bayespca.reading.hints import Hints
from bayespca.reading.labels import clean, without_maturity
from bayespca.reading.refusals import OtherSeries
from bayespca.reading.words import LETTER

# A header row or a long table's column by such a name tells curves apart, whatever its values are.
CURVE_KEY = re.compile(r"(?:country|currency|(?:ref.)?area|issuer|curve|scenario)(?:[ _](?:type|name|code|id))?:?")

# A remark above a table may well be about what is not in it.
_REMARK = re.compile(r"\W*(?:notes?|see|n\.?b)\b")

_PRICES = re.compile(r"(?!.*(?:yield|rate|from|note)).*(?:discount[ _]factors?|(?:zero|coupon|bond)[ _]prices?).*")

# What the user can state, by the option that does it.
OPTIONS = {"kind": "kind", "basis": "basis", "compounding": "compounding", "sampling": "averaged"}
# Series that say nothing are taken to be none of these.
UNUSUAL = {"real", "inflation", "forward"}

_NO_MATCH, _PART_OF_WORD, _START_OF_WORD, _WORD, _WHOLE_CELL = range(5)


@dataclass(frozen=True)
class Series:
    """A wide table's column, or those rows of a long table that share their keys."""

    position: int
    label: str
    years: float | None
    # All that the table says of this series and not of the others.
    texts: Sequence[str]
    # Its values of the keys that tell curves apart.
    curve: str = ""
    convention: Convention = field(default_factory=Convention)
    is_publishers: bool = False


@dataclass(frozen=True)
class Setting:
    """What is said of a table as a whole."""

    file: str
    sheet: str
    titles: Sequence[str] = ()


def matching(series: Sequence[Series], setting: Setting, terms: Sequence[str]) -> list[Series]:
    """The series that every term picks. The closest match wins, and one in a title picks the whole table."""
    picked = list(series)
    for term in terms:
        scores = [_match(term, one.texts) for one in series]
        best, in_title = max(scores, default=_NO_MATCH), _match(term, [setting.file, setting.sheet, *setting.titles])
        if best < _WORD <= in_title:
            continue
        if best == _NO_MATCH:
            raise OtherSeries(f"no row, column or title mentions the series {term!r}.")
        positions = {one.position for one, score in zip(series, scores, strict=True) if score == best}
        picked = [one for one in picked if one.position in positions]
    if terms and not picked:
        raise OtherSeries(f"no series has all of {format_list(map(repr, terms))}.")
    return picked


def _match(term: str, texts: Sequence[str]) -> int:
    term, cells = clean(term), [clean(text) for text in texts]
    if term in cells:
        return _WHOLE_CELL
    text = "\n".join(cells)
    if term not in text:
        return _NO_MATCH
    start, end = _boundary(term[0], "(?<!"), _boundary(term[-1], "(?!")
    if re.search(start + re.escape(term) + end, text):
        return _WORD
    if re.search(start + re.escape(term), text):
        return _START_OF_WORD
    # "US" is within "Australia" by chance.
    return _PART_OF_WORD if len(term) > 2 else _NO_MATCH


def _boundary(character: str, lookaround: str) -> str:
    """Letters run on into letters and digits into digits, so "DGS" is a word of "DGS10" and "DGS1" is not."""
    for alphabet in (LETTER, "0-9"):
        if re.match(f"[{alphabet}]", character):
            return f"{lookaround}[{alphabet}])"
    return ""


def one_curve(series: Sequence[Series], setting: Setting, hints: Hints) -> list[Series]:
    """Pick the series that make one curve, and say what each is."""
    if prices := next(filter(_PRICES.fullmatch, map(clean, setting.titles)), None):
        raise ValueError(f"it is titled {prices!r}, so it seems to hold prices and not yields. Convert them first.")
    series = _identified(series, setting)
    if hints.columns:
        # The user has vouched for each of these, but kinds of rate that cannot be mixed still need their word.
        doubtful = [name for name in OPTIONS if getattr(hints.stated, name) == UNKNOWN]
        check_alike([(one.label, one.convention) for one in series], doubtful, option("columns"))
        return series
    series = as_stated(series, lambda one: one.convention, hints.stated)
    series = _preferred(series)
    remedy = f"{option('series')} or {option('columns')}"
    check_alike([(one.label, one.convention) for one in series], PROPERTIES, remedy)
    _check_one_curve(series, remedy)
    return series


def _check_one_curve(series: Sequence[Series], remedy: str) -> None:
    """Refuse series that are not known to be different kinds of rate, but are keyed or worded as different curves."""
    if len(curves := list(dict.fromkeys(one.curve for one in series if one.curve))) > 1:
        raise ValueError(f"it holds several curves: {format_list(curves)}. Pick one with {option('series')}.")
    unlabelled = [one for one in series if one.convention.instrument == UNKNOWN]
    others = [one for one in series if one.convention.instrument not in (UNKNOWN, GOVERNMENT)]
    if unlabelled and others:
        raise ValueError(
            f"{others[0].label!r} is a rate on {others[0].convention.instrument}, and nothing says that "
            f"{unlabelled[0].label!r} is. Pick one curve with {remedy}."
        )
    # Bills are rightly worded otherwise than bonds, and each bond may have a name of its own, as Schatz and Bobl do.
    labels = dict.fromkeys(one.label for one in series if not one.is_publishers and (one.years or 0) > 1)
    wordings: dict[frozenset[str], list[str]] = {}
    for label in labels:
        wordings.setdefault(_unknown_words(label), []).append(label)
    for words, alike in wordings.items():
        if len(alike) == 1:
            continue
        for other_words, unlike in wordings.items():
            if words - other_words and other_words - words:
                raise ValueError(f"{alike[0]!r} and {unlike[0]!r} name different series. Pick one curve with {remedy}.")


def _identified(series: Sequence[Series], setting: Setting) -> list[Series]:
    """A publisher's code counts most, then a series' own words, then the titles, and last the look of the table."""
    coded = [by_publisher(one.texts) for one in series]
    stated = [code.filled_from(by_words(one.texts)) for code, one in zip(coded, series, strict=True)]
    titled = by_words([setting.sheet, *(title for title in setting.titles if not _REMARK.match(clean(title)))])
    # A title that mentions real yields is about only some of the series, if some say so themselves.
    for name in ("kind", "basis"):
        if any(getattr(convention, name) == getattr(titled, name) for convention in stated):
            titled = replace(titled, **{name: UNKNOWN})
    titled = titled.filled_from(by_layout(setting.sheet, setting.titles, [one.label for one in series]))
    identified = []
    for one, code, convention in zip(series, coded, stated, strict=True):
        # Daily series keep their codes when someone averages them.
        if AVERAGES in (titled.sampling, by_words(one.texts).sampling):
            convention = replace(convention, sampling=AVERAGES)
        identified.append(replace(one, convention=convention.filled_from(titled), is_publishers=code != Convention()))
    return identified


def as_stated[T](items: Sequence[T], convention_of: Callable[[T], Convention], stated: Convention) -> list[T]:
    """The items that are what the user states. Where none is, those that could be, or else all."""
    kept = list(items)
    for name, wanted in stated.known().items():
        values = [getattr(convention_of(item), name) for item in kept]
        allowed = {wanted}
        # Beside "10Y real" or "10Y par", a plain "10Y" is something else.
        if wanted not in values or wanted not in {*UNUSUAL, "par", AVERAGES}:
            allowed.add(UNKNOWN)
        kept = [item for item, value in zip(kept, values, strict=True) if value in allowed] or kept
    return kept


def _preferred(series: list[Series]) -> list[Series]:
    """Prefer nominal government zero rates on single days, or the nearest that the table has."""

    def without(is_other: Callable[[Series], bool]) -> list[Series]:
        return [one for one in series if not is_other(one)] or series

    series = without(lambda one: one.convention.basis in UNUSUAL)
    series = without(lambda one: one.convention.kind in UNUSUAL)
    if any(one.convention.instrument == GOVERNMENT for one in series):
        series = without(lambda one: one.convention.instrument not in (GOVERNMENT, UNKNOWN))
    if any(one.is_publishers for one in series):
        series = without(lambda one: not one.is_publishers and names_unknown_series(one.label))
    # Plain labels go along with a publisher's par yields, but differ from a column that is labelled as par.
    has_zero_rates = any(one.convention.kind == "zero" for one in series)
    series = without(
        lambda one: one.convention.kind == "par" and (has_zero_rates or "par" in without_maturity(one.label).split())
    )
    return without(lambda one: one.convention.sampling == AVERAGES)


def names_unknown_series(label: str) -> bool:
    """Whether a label such as EXPINF10YR has words that mean nothing here, and none for government bonds."""
    return bool(_unknown_words(label)) and by_words([label]).instrument != GOVERNMENT


def _unknown_words(label: str) -> frozenset[str]:
    return frozenset(word for word in without_maturity(label).split() if by_words([word]) == Convention())


def check_alike(named: Sequence[tuple[str, Convention]], properties: Sequence[str], remedy: str) -> None:
    """Refuse to make one curve of series that are known to differ."""
    for name in properties:
        values = distinct(getattr(convention, name) for _, convention in named)
        if len(values) > 1:
            first = {getattr(convention, name): label for label, convention in reversed(named)}
            examples = format_list(f"{value} ({first[value]})" for value in values)
            options = f"{option(OPTIONS[name])} or {remedy}" if name in OPTIONS else remedy
            raise ValueError(f"these are different series, and make no one curve: {examples}. Pick one with {options}.")


def shared(conventions: Sequence[Convention]) -> Convention:
    """What the parts of one curve are: whatever some of them know and none contradicts."""
    found = {name: distinct(getattr(convention, name) for convention in conventions) for name in PROPERTIES}
    return Convention(**{name: values[0] for name, values in found.items() if len(values) == 1})
