"""What the heading of a small table's column means. A heading with a word that is not known here means nothing."""

import re

from bayespca._utils.checks import format_list
from bayespca._utils.spelling import option
from bayespca.reading.cells import is_number, to_number
from bayespca.reading.labels import MAX_YEARS, PER_YEAR, clean
from bayespca.reading.words import DAY_WORDS, MATURITY_NAME, MONTH_WORDS, WEEK_WORDS, YEAR_WORDS

_UNITS = {
    "years": f"{YEAR_WORDS}|y",
    "quarters": "quarters?|qtrs?|quartale?|q",
    "months": f"{MONTH_WORDS}|m",
    "weeks": f"{WEEK_WORDS}|w",
    "days": f"{DAY_WORDS}|d",
}
_TERM = r"maturit(?:y|ies|é)|tenors?|terms?|times?|ttm|(?:rest)?laufzeit|looptijd|löptid|échéance|plazo|prazo|scadenza"
_TIME = (
    rf"\w*(?:{MATURITY_NAME}|time|year|month|date|datum|period)\w*|dato|data|fecha|日付|t|{'|'.join(_UNITS.values())}"
)
_AMOUNT = r"\w*(?:amount|cash|flow|payment|[dp]v01|sensitiv|claim|premium|benefit|expense|cost|annuit|pension)\w*"
_FILLERS = "in|of|to|from|end|ahead|due|remaining|residual|projection|proj|payment|cash|flow|valuation|fraction|period"
_NOTE = re.compile("notes?|comments?|remarks?|description")
# Labels of rows, and numbers that follow from the others.
_LABEL = re.compile(rf"(?:.* )?(?:id|no|nr|isin)|index|row|line|name|product|{_NOTE.pattern}")
_DERIVED = re.compile(
    r"age|(?:discount|spot|zero|interest) (?:factor|rate)s?|df|yields?|n?pv|present value|cumulative.*"
)
_IF_CONSTANT = re.compile(r"currency|ccy|scenario|curve|portfolio|fund|entity|company|country")
_OTHER_UNIT = re.compile(
    rf"\b(?:{MONTH_WORDS}|{WEEK_WORDS}|{DAY_WORDS}|quarters?|qtrs?|(?:month|week|dai|quarter)ly|half)\b"
)
_TOTAL = re.compile(r"(?:.* )?(?:\w*total\w*|\w*summ?[ae]?|\w*gesamt|totaal|all)(?: .*)?")
_DIRECTION = re.compile(r"pay|paid|receive|received|in|out|inflow|outflow|asset|liability|debit|credit|long|short")


def words(name: str) -> str:
    """A heading's words in lower case: "term months" for "TermMonths" and for "term_(months)"."""
    return " ".join(re.findall(r"[^\W_]+", clean(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def subject(name: str) -> str | None:
    """ "time" for "Payment year" and "Years to payment"; "amount" for "Year-end amount" and "Claims per year"."""
    for word in reversed(re.split(r" (?:per|of|to|in|at|by|from) ", words(name))[0].split()):
        if re.fullmatch(_AMOUNT, word):
            return "amount"
        # A lone letter after another word is as often a scale, as in "Liability (m)".
        if re.fullmatch(_TIME, word) and (len(word) > 1 or word == words(name)):
            return "time"
    return None


def time_unit(name: str, titles: str, longest: float) -> str:
    """The unit of bare numbers under a heading. A plain term is in years, unless titles or its size cast doubt."""
    said = words(name).split()
    units = {unit for unit, spelt in _UNITS.items() for word in said if re.fullmatch(spelt, word)}
    is_understood = all(re.fullmatch("|".join([_TERM, _FILLERS, *_UNITS.values()]), word) for word in said)
    if is_understood and len(units) == 1 and longest < 1_000 * PER_YEAR[unit := units.pop()]:
        return unit
    doubt = "its heading does not settle whether they are years, months or days"
    if is_understood and any(re.fullmatch(_TERM, word) for word in said):
        if other := _OTHER_UNIT.search(words(titles)):
            doubt = f"the text around the table says {other[0]!r}"
        elif longest > MAX_YEARS:
            doubt = f"they reach {longest:g}, which suggests months or days"
        elif not units:
            return "years"
    raise ValueError(
        f"{name!r} holds times, but {doubt}. Set {option('time_unit')} to one of {format_list(PER_YEAR)}, or name "
        f"another column with {option('times')}."
    )


def is_total(label: str) -> bool:
    return bool(_TOTAL.fullmatch(words(label)))


def is_note(name: str, values: set[str]) -> bool:
    """Whether a column holds remarks, or the rows' numbers without a heading, as pandas and R write them."""
    if name:
        return bool(_NOTE.fullmatch(words(name)))
    numbers = sorted(map(to_number, values))
    return numbers in (list(range(len(values))), list(range(1, len(values) + 1)))


def is_harmless(name: str, values: set[str]) -> bool:
    """Whether a column with these different values cannot change what the others mean."""
    if not values or _DERIVED.fullmatch(words(name)) or (len(values) == 1 and _IF_CONSTANT.fullmatch(words(name))):
        return True
    if is_note(name, values) and any(map(is_number, values)):
        # Among remarks, a number may be the digits that an unquoted comma cut from an amount.
        return not name
    speaks = any(_DIRECTION.fullmatch(value) or _OTHER_UNIT.fullmatch(value) for value in values)
    return bool(_LABEL.fullmatch(words(name))) and not speaks
