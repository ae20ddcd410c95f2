"""Maturities from column labels: "10 Yr", "1Y6M", "DGS3MO", "RIFLGFCY10_N.B"."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from numbers import Real

from bayespca._utils.checks import format_list
from bayespca._utils.spelling import option
from bayespca.reading.words import DAY_WORDS, LETTER, MATURITY_NAME, MONTH_WORDS, WEEK_WORDS, YEAR_WORDS, with_digits

PER_YEAR = {"years": 1, "quarters": 4, "months": 12, "weeks": 52, "business_days": 252, "days": 365}
MAX_YEARS = 200

# A point after a letter separates, as in "Yield.2Y".
_NUMBER = r"(\d{1,4}(?:[.,]\d+)?|(?<![^\s(])\.\d+)"
_YEARS = rf"{YEAR_WORDS}|y|j"
_MONTHS = rf"{MONTH_WORDS}|m"
_UNITS = {_YEARS: 1.0, _MONTHS: 12.0, rf"{WEEK_WORDS}|w": 52.0, rf"{DAY_WORDS}|d": 365.0}
_ANY_UNIT = "|".join(_UNITS)
_TERM = re.compile(
    rf"(?<!\d)(?<!\d\.){_NUMBER}[\s_.-]*(?:{'|'.join(f'({unit})' for unit in _UNITS)})"
    rf"(?:(?<![{LETTER}])|(?![{LETTER}]))"
)
_UNIT_FIRST = re.compile(rf"(?:({_YEARS})|{_MONTHS})[\s_]*{_NUMBER}")
_UNITS_FIRST = re.compile(rf"(?:\D*[\W_])?(?:{_YEARS})[\s_]*(\d+)[\s_]*(?:{_MONTHS})[\s_]*(\d+)")
_AND = ("", "and", "und", "et", "en", "och", "og", "y", "e", "i")

# What stands around a term that is only part of the label's meaning: a band ("3-5 years", "1YTO3Y", "over 10 years"),
# a fraction ("1/2 year", "1_5Y", "1Y6"), a forward's dates ("3x6M") or a sample ("last 5 years").
_TO = r"[-/~\u2013\u2014\u2044\u301c]|to|through|bis|tot|till?|à|al?|do|and|und|x"
_PART_BEFORE = re.compile(
    rf"(?:(?<!\d)(?<!\d\.)\d\d?(?:[.,]\d+)?[\s_.-]*(?:{_ANY_UNIT})?[\s_.]*(?:{_TO})"
    r"|(?<![a-z\d])\d\d?[_p]|[<>≤≥]=?"
    rf"|(?<![{LETTER}])(?:over|under|above|below|up[ _]to|than|über|unter|bis|över|plus de|moins de|más de|last|past))"
    r"[\s_.]*$"
)
_PART_AFTER = re.compile(
    r"\d|[\s_]\d\d?$|\s*\+(?!\s*\d)|[\s_]*(?:plus\b|以上|以下|超|未満)"
    r"|[\s_]*(?:and|or|und|oder|et|ou)[\s_]*(?:over|above|more|longer|less|under|mehr|darüber|plus|a half|demi)"
)
_CAPTION = re.compile(
    rf"^\W*({YEAR_WORDS}|{MONTH_WORDS})\W*$|(?:{MATURITY_NAME})[{LETTER}]*[\W_]*(?:(?:in|en|i)[\W_]+)?"
    rf"({YEAR_WORDS}|{MONTH_WORDS})\b"
)

_CODES: dict[re.Pattern[str], Callable[[re.Match[str]], float]] = {
    # Federal Reserve H.15
    re.compile(r"riflgfc([my])(\d\d)_"): lambda m: int(m[2]) / (12 if m[1] == "m" else 1),
    # FRED
    re.compile(r"^[dw]?gs(\d{1,2})(?:(mo?)|yr)?$"): lambda m: int(m[1]) / (12 if m[2] else 1),
    # Gurkaynak, Sack and Wright: only these of their columns are zero yields
    re.compile(r"^sveny(\d\d)$"): lambda m: int(m[1]),
    # ECB, whose portal puts the code after a description
    re.compile(r"(?<![a-z])(?:sr|if|py)_(?=\d+[ym])(?:(\d+)y)?(?:(\d+)m)?\)?$"): lambda m: (
        int(m[1] or 0) + int(m[2] or 0) / 12
    ),
    # Bank of Canada, in hundredths of a year
    re.compile(r"^zc(\d{3,4})yr$"): lambda m: int(m[1]) / 100,
    # Reuters' tickers for weeks, in which S is for one
    re.compile(r"^[a-z]+?([s\d])w[a-z]{0,3}=r?$"): lambda m: (1 if m[1] == "s" else int(m[1])) / 52,
    # R's names, in which an underscore stands for the decimal point
    re.compile(r"^x(\d\d?)_(\d\d?)y$"): lambda m: float(f"{m[1]}.{m[2]}"),
    # Bundesbank
    re.compile(r"(?<![a-z\d])r(\d\d)([5x])x(?![a-z\d])"): lambda m: int(m[1]) + 0.5 * (m[2] == "5"),
}
# Codes of curves that nobody should take for nominal government yields, by their maturity in years.
_OTHER_CURVE_CODE = re.compile(
    r"^(?:svenf|svenpy|tipsy|bkeven|[dw]?fii|[dwm]swp)(\d\d?)$|^t(\d\d?)yiem?$|rifldiy(\d\d)_"
)
_BREAKEVEN = re.compile(r"break-?even")
_NO_YIELD = re.compile(
    r"flag|spread|premium|change|chg|discount factor|volume|volatility|price|^sven(?!y)"
    r"|\b(?:minus|relative to)\b"
    # FRED's spreads of corporate bonds over Treasuries
    r"|^[ab]aa10ym?$"
    r"|(?<![a-z])(?:diff|vol|status|std|beta\d|tau\d)(?![a-z])"
)
# Words that say nothing about which series a label names.
_NEUTRAL_WORDS = {"yield", "yields", "yld", "rate", "rates", "bill", "bills", "note", "notes", "bond", "bonds", "tenor"}
_NEUTRAL_WORDS |= {"maturity", "x", "r", "t"}


def clean(cell: object) -> str:
    """A cell as lower-case text, with full-width and non-breaking characters made plain."""
    return unicodedata.normalize("NFKC", str(cell)).strip().casefold()


def snap_to_month(years: float) -> float:
    """Make 0.0833 and 1/12 one maturity, so that files and options agree."""
    months = round(years * 12)
    return months / 12 if months and abs(years * 12 - months) < 0.005 else float(years)


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _years(text: str) -> float | None:
    for code, years in _CODES.items():
        if match := code.search(text):
            return years(match)
    if match := _UNIT_FIRST.fullmatch(text):
        return _number(match[2]) / (1 if match[1] else 12)
    # Alone after a number, "a" is for años, anos, anni or ans.
    if match := re.fullmatch(r"(\d+) ?a", text):
        return int(match[1])
    if match := _UNITS_FIRST.fullmatch(text):
        return int(match[1]) + int(match[2]) / 12
    if not _TERM.search(text):
        text = with_digits(text)
    terms = list(_TERM.finditer(text))
    if not terms or _PART_BEFORE.search(text[: terms[0].start()]) or _PART_AFTER.match(text, terms[-1].end()):
        return None
    # UK2_5Y could be two and a half years.
    if terms[0][1] in ("5", "25", "75") and re.search(r"(?<!\d)\d\d?_$", text[: terms[0].start()]):
        return None
    # In series codes, FZCY50D ends in a letter for its frequency, and T10Y3M is a spread.
    if (len(terms) > 1 or not (terms[0][2] or terms[0][3])) and re.search("[a-z]$", text[: terms[0].start()]):
        return None
    parts = [
        (_number(term[1]), per_year)
        for term in terms
        for unit, per_year in zip(term.groups()[1:], _UNITS.values(), strict=True)
        if unit
    ]
    between = text[terms[0].end() : terms[1].start()] if len(terms) > 1 else None
    if between is not None and [per_year for _, per_year in parts] == [1, 12] and between.strip(" ,_") in _AND:
        return (12 * parts[0][0] + parts[1][0]) / 12
    # A description may repeat its maturity, but "5y5y" and "10Y-2Y" are not yields.
    if between is not None and between.strip(" ,") in ("", "-", "_", "/", "x", "in"):
        return None
    lengths = {count / per_year for count, per_year in parts}
    return lengths.pop() if len(lengths) == 1 else None


def is_no_yield(label: str) -> bool:
    """Whether a label names something else, such as a spread or a flag."""
    return bool(_NO_YIELD.search(clean(label)))


def parse_maturity(label: object) -> float | None:
    """The maturity in years that a yield's label states with its unit, or None."""
    if not isinstance(label, str) or len(label) > 500 or is_no_yield(label) or _BREAKEVEN.search(clean(label)):
        return None
    years = _years(clean(label))
    return snap_to_month(years) if years is not None and 0 < years <= MAX_YEARS else None


def series_maturity(label: object) -> float | None:
    """`parse_maturity`, also for forward, real, breakeven and swap rates. The caller must keep those apart."""
    if not isinstance(label, str):
        return None
    if match := _OTHER_CURVE_CODE.search(text := clean(label)):
        return float(next(filter(None, match.groups()))) or None
    return parse_maturity(_BREAKEVEN.sub("", text))


def without_maturity(label: str) -> str:
    """The words of a label that say which series it is: "uk" of "UK 10-year yield"."""
    words = re.findall(r"[^\W\d_]+", _TERM.sub(" ", clean(label)))
    return " ".join(word for word in words if word not in _NEUTRAL_WORDS and not re.fullmatch(_ANY_UNIT, word))


def parse_bare(label: object) -> float | None:
    """The positive number that a label consists of, or None."""
    if isinstance(label, str):
        label = _number(text) if re.fullmatch(_NUMBER, text := clean(label)) else None
    if isinstance(label, Real) and not isinstance(label, bool) and 0 < float(label) <= 12 * MAX_YEARS:
        return float(label)
    return None


def label_in_years(label: object) -> float | None:
    """The maturity of a DataFrame's column: text with its unit, or a number of years."""
    years = parse_maturity(label) if isinstance(label, str) else parse_bare(label)
    return snap_to_month(years) if years and years <= MAX_YEARS else None


def bare_maturities(labels: Sequence[object], context: Sequence[str], unit: str | None) -> list[float | None]:
    """Maturities from labels that are numbers alone.

    `context` is the text around them, nearest first. It settles the unit where it is no more than a caption such as
    "years:" or "Maturity (months)"; a title such as "50 years of yields" does not.
    """
    # Only days run to five figures.
    numbers = [float(str(label)) if str(label).isdecimal() else parse_bare(label) for label in labels]
    if unit is None and (match := next(filter(None, (_CAPTION.search(clean(text)) for text in context)), None)):
        unit = "months" if re.fullmatch(MONTH_WORDS, match[1] or match[2]) else "years"
    present = [number for number in numbers if number]
    if not present:
        raise ValueError(f"none of its labels is a maturity. Write them like 3M or 10Y, or set {option('columns')}.")
    # Nobody quotes a quarter or half of a month.
    if unit is None and min(present) < 1 and max(present) <= 100:
        unit = "years"
    if unit is None:
        raise ValueError(
            f"the maturities {min(present):g} to {max(present):g} could be days, years or months. "
            f"Set {option('maturity_unit')} to one of {format_list(PER_YEAR)}."
        )
    if max(present) / PER_YEAR[unit] > MAX_YEARS:
        raise ValueError(f"a maturity of {max(present):g} {unit} is not credible. Check {option('maturity_unit')}.")
    return [snap_to_month(number / PER_YEAR[unit]) if number else None for number in numbers]


def format_maturity(maturity: object) -> str:
    """A maturity as people say it: "3M", "10Y". Other column labels stay as they are."""
    if not isinstance(maturity, float):
        return str(maturity)
    months = maturity * 12
    whole_months = abs(months - round(months)) < 1e-9
    return f"{round(months)}M" if whole_months and (maturity < 1 or round(months) % 3) else f"{maturity:.4g}Y"
