"""What a series of yields is, from its publisher's conventions or from the words that describe it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache

from bayespca._utils.spelling import option
from bayespca.reading.labels import clean

UNKNOWN = "unknown"
KINDS = ("zero", "par", "forward", UNKNOWN)
BASES = ("nominal", "real", "inflation", UNKNOWN)
COMPOUNDINGS = ("continuous", "annual", "semiannual", UNKNOWN)

GOVERNMENT = "government bonds"
_SWAPS, _OIS = "swaps", "overnight index swaps"
AVERAGES, SINGLE_DAYS = "period averages", "single days' yields"


@dataclass(frozen=True)
class Convention:
    """What a series is. Series that differ in any of these are not one curve."""

    kind: str = UNKNOWN
    basis: str = UNKNOWN
    # Of par yields, this is how often the coupon is paid.
    compounding: str = UNKNOWN
    sampling: str = UNKNOWN
    instrument: str = UNKNOWN
    # "euro area: Germany" lies within "euro area".
    market: str = UNKNOWN

    def filled_from(self, other: "Convention") -> "Convention":
        """This one, with what it leaves unknown taken from a weaker source."""
        # Compounding belongs to a kind: that of par yields says nothing about zero rates.
        if UNKNOWN not in (self.kind, other.kind) and self.kind != other.kind:
            other = replace(other, compounding=UNKNOWN)
        return replace(other, **self.known())

    def known(self) -> dict[str, str]:
        return {name: value for name, value in vars(self).items() if value != UNKNOWN}


PROPERTIES = tuple(field.name for field in fields(Convention))

_TREASURIES = Convention("par", "nominal", "semiannual", SINGLE_DAYS, GOVERNMENT, "US")
_TIPS = replace(_TREASURIES, basis="real")
_GSW = Convention("zero", "nominal", "continuous", SINGLE_DAYS, GOVERNMENT, "US")
_ECB = Convention(UNKNOWN, "nominal", "continuous", UNKNOWN, GOVERNMENT, "euro area")
_BUNDESBANK = Convention(UNKNOWN, "nominal", "annual", UNKNOWN, UNKNOWN, "euro area: Germany")
_AUSTRALIA = Convention("par", "nominal", "semiannual", UNKNOWN, GOVERNMENT, "Australia")

# Patterns for a series' code or description in lower case. Earlier rows win, and later ones fill what they leave open.
_PUBLISHERS = {
    # The Federal Reserve's H.15, whose codes end in their frequency
    r"\bri[a-z]{3}\w*_n\.(?:m|a|q|w[a-z])$": Convention(sampling=AVERAGES),
    r"riflgfc[my]\d\d_xii|treasury.*constant maturity.*inflation.indexed": _TIPS,
    r"riflgfc[my]\d\d_": _TREASURIES,
    r"u\.s\. treasury.*constant maturity": replace(_TREASURIES, sampling=UNKNOWN),
    r"rifldiy\d\d_|^[dwm]swp\d+$": Convention("par", "nominal", instrument=_SWAPS, market="US"),
    r"rifsgfs|^[dw]?tb\d+(?:wk|ms|yr)?$": Convention(instrument="bills on a discount basis", market="US"),
    r"rifspp|^[dw]?cp[fn]?\d+m$": Convention(instrument="commercial paper", market="US"),
    r"\bri[a-z]{3}\w*_n\.[a-z]+$": Convention(instrument="other instruments", market="US"),
    # FRED
    r"^dgs\d+(?:mo)?$": _TREASURIES,
    r"^w?gs\d+(?:mo?|yr)?$": replace(_TREASURIES, sampling=AVERAGES),
    r"^dfii\d+$": _TIPS,
    r"^w?fii\d+$": replace(_TIPS, sampling=AVERAGES),
    r"^t\d+yiem$": Convention(sampling=AVERAGES),
    r"^t\d+yiem?$": Convention(basis="inflation", market="US"),
    # Gurkaynak, Sack and Wright
    r"^sveny\d\d$": _GSW,
    r"^svenf\d\d$": replace(_GSW, kind="forward"),
    r"^svenpy\d\d$": replace(_GSW, kind="par", compounding="semiannual"),
    r"^tipsy\d\d$": replace(_GSW, basis="real"),
    r"^bkeven\d\d$": replace(_GSW, basis="inflation"),
    # ECB
    r"\bg_n_a\b": Convention(market="euro area: AAA issuers"),
    r"\bg_n_c\b": Convention(market="euro area: all issuers"),
    r"(?<![a-z])sr_\d+[ym]": replace(_ECB, kind="zero"),
    r"(?<![a-z])if_\d+[ym]": replace(_ECB, kind="forward"),
    r"(?<![a-z])py_\d+[ym]": replace(_ECB, kind="par"),
    # Bundesbank
    r"\.s122\.b\.a100\.": Convention(instrument="covered bonds"),
    r"\.s1311\.b\.a604\.|listed federal securities|bundeswertpapiere": Convention(instrument=GOVERNMENT),
    r"\.zar\.zi\.|derived from the term structure.*annual coupon|aus der zinsstruktur abgeleitete": replace(
        _BUNDESBANK, kind="par"
    ),
    r"\.zst\.zi\.|^term structure of interest rates on (?:listed federal|pfandbriefe)|^zinsstrukturkurve \(svensson": (
        replace(_BUNDESBANK, kind="zero")
    ),
    # Bank of Canada
    r"^zc\d{3,4}yr$": Convention("zero", "nominal", "continuous", SINGLE_DAYS, GOVERNMENT, "Canada"),
    # Reserve Bank of Australia, tables F2 and F17. Daily series end in D.
    r"^fcmygb(?:ag|nt)(?:\d+|i)$": Convention(sampling=AVERAGES),
    r"^fcmygbagid?$": replace(_AUSTRALIA, basis="real"),
    r"^fcmygbag\d+d?$": _AUSTRALIA,
    r"^fcmygbnt\d+d?$": replace(_AUSTRALIA, instrument="state bonds"),
    r"^fzcf\d+d$": replace(_AUSTRALIA, kind="forward", compounding="continuous"),
    r"^fzcy\d+d$": replace(_AUSTRALIA, kind="zero", compounding="continuous"),
}

# Publishers whose labels have no codes are known by the look of the whole table.
BANK_OF_ENGLAND_SHEET = re.compile(
    r"^\d\.\s+(?:\w+ +)?(?:(?P<spot>spot)|fwds?|forward)(?:(?P<whole> curve)|, short end)", re.IGNORECASE
)
_TREASURY_LABEL = re.compile(r"\d+ (?:mo|yr)|1\.5 month", re.IGNORECASE)
# Nothing but the capitals and the maturities tells the Treasury's file of real yields from that of nominal ones.
_TREASURY_REAL_LABELS = ["5 YR", "7 YR", "10 YR", "20 YR", "30 YR"]
_JAPAN_TITLE = re.compile(r"^interest rate(?: \(.*\))? \(unit : %\)|国債金利情報")
JAPAN = Convention("par", "nominal", "semiannual", SINGLE_DAYS, GOVERNMENT, "Japan")

_INDEXED = r"(?:inflation|index)[ _-](?:linked|indexed|protected|adjusted)"
_OTHER_EURO_MARKETS = ("Austria", "Belgium", "Finland", "Greece", "Ireland", "Netherlands", "Portugal")
_OTHER_MARKETS = ("Brazil", "China", "Denmark", "India", "Korea", "New Zealand", "Norway", "Poland", "South Africa")
_WORDS = {
    "kind": {
        "zero": r"zeros?(?![ -](?:(?:coupon )?forward|lower|bound|means|for|values?))"
        r"|zerocoupon|zéro|spot|null-?kupon\w*|kassa\w*",
        # In French, "par" is also "by" and "per".
        "par": r"par(?=[\W_]*(?:$|\d|yield|rate|curve|swap|real|bond|coupon))|constant[ _-]maturity|cmt",
        "forward": r"(?:forwards?|fwds?)(?![ _-](?:fill|look))|terminzins\w*",
    },
    "basis": {
        "nominal": r"nominal\w*",
        "real": r"real(?![ _-](?:time|estate))|reale|real(?:zins|rendite|ränt|rente)\w*|réels?|tips|linkers?"
        rf"|(?<!overnight )indexed|{_INDEXED}",
        "inflation": rf"(?!{_INDEXED})(?<!for )inflation|break-?evens?",
    },
    "compounding": {
        "continuous": r"continuous(?:ly)?[ _-]compound\w*",
        "annual": r"(?<!semi[ _-])annual(?:ly)?[ _-](?:compound|coupon)\w*|compounded annually|eiopa",
        "semiannual": r"semi[ _-]?annual(?:ly)?[ _-](?:compound|coupon)\w*|compounded semi[ -]?annually",
    },
    "sampling": {
        AVERAGES: r"(?:week|month|quarter)(?:ly)?[ _-]averages?|(?:period|annual)[ _-]averages?"
        r"|averages? of (?:daily|business|observations)|(?:monats|wochen|jahres)durchschnitt\w*|moyennes? mensuelles?",
    },
    "instrument": {
        GOVERNMENT: r"government|govt|treasury|treasuries|gilts?|bunds?|jgbs?|sovereign",
        _OIS: r"ois|overnight index(?:ed)? swaps?|sonia|sofr|estr|eonia",
        # Interbank deposits are the short end of a swap curve.
        _SWAPS: r"swaps?|irs|libor|euribor|eurodollar|(?<!of )deposits?|depo|bank liability|blc",
        "commercial paper": r"commercial paper|cp",
        "certificates of deposit": r"certificates? of deposit|cds?",
        "corporate bonds": r"corporates?|baa|bbb|hqm\w*",
        "covered bonds": r"covered bonds?|pfandbrief\w*",
        "mortgages": r"mortgages?",
    },
    # Two letters alone could be a word, so most count only as the start of a label such as "DE 10Y".
    "market": {
        "US": r"^us|usd|usa|u\.s\.|united states",
        "UK": r"uk|gbp|gilts?|united kingdom|^gb(?=[\W_]*\d)",
        "Japan": r"japan(?:ese)?|jpy|jgbs?|^jp(?=[\W_]*\d)",
        "Canada": r"canad(?:a|ian)|cad|^ca(?=[\W_]*\d)",
        "Australia": r"australian?|aud|^au(?=[\W_]*\d)",
        "Switzerland": r"switzerland|swiss|chf|^ch(?=[\W_]*\d)",
        "Sweden": r"sweden|swedish|sek|^se(?=[\W_]*\d)",
        "euro area": r"eur|euro area",
        "euro area: Germany": r"germany?|bunds?|^de(?=[\W_]*\d)",
        "euro area: France": r"france|french|oat|^fr(?=[\W_]*\d)",
        "euro area: Italy": r"italy|italian|btp|^it(?=[\W_]*\d)",
        "euro area: Spain": r"spain|spanish|^es(?=[\W_]*\d)",
        **{f"euro area: {name}": name.lower() for name in _OTHER_EURO_MARKETS},
        **{name: name.lower() for name in _OTHER_MARKETS},
    },
}
_CURRENCIES = {
    "US": "USD", "UK": "GBP", "Japan": "JPY", "Canada": "CAD", "Australia": "AUD", "Switzerland": "CHF",
    "Sweden": "SEK", "euro area": "EUR", "Brazil": "BRL", "China": "CNY", "Denmark": "DKK", "India": "INR",
    "Korea": "KRW", "New Zealand": "NZD", "Norway": "NOK", "Poland": "PLN", "South Africa": "ZAR",
}  # fmt: skip
_WORD_PATTERNS = [
    (name, value, re.compile(rf"(?<![a-z])(?:{words})(?![a-z])"))
    for name, values in _WORDS.items()
    for value, words in values.items()
]


def distinct(values: Iterable[str]) -> list[str]:
    """The known values that differ, in order. A market does not differ from one within it."""
    known = [value for value in dict.fromkeys(values) if value != UNKNOWN]
    return [value for value in known if not any(other.startswith(f"{value}:") for other in known)]


def by_publisher(texts: Sequence[str]) -> Convention:
    """What a series is, if a publisher's code or description is among the texts that label it."""
    found = Convention()
    conventions = list(_PUBLISHERS.values())
    for row in sorted({row for text in texts for row in _publisher_rows(text)}):
        found = found.filled_from(conventions[row])
    return found


def by_words(texts: Iterable[str]) -> Convention:
    """What some texts say. Where they say two things, as in "nominal and real yields", that stays unknown."""
    said = [pair for text in texts for pair in _words(text)]
    if ("instrument", _OIS) in said:
        said = [pair for pair in said if pair != ("instrument", _SWAPS)]
    found = {name: distinct(value for key, value in said if key == name) for name in PROPERTIES}
    return Convention(**{name: values[0] for name, values in found.items() if len(values) == 1})


def by_layout(sheet: str, titles: Sequence[str], labels: Sequence[str]) -> Convention:
    """What a table is, if it looks like one of a publisher that uses no codes."""
    if match := BANK_OF_ENGLAND_SHEET.search(sheet):
        said = by_words([sheet, *titles])
        # Its titles name the basis of gilt curves, and the instrument of the others, which are nominal.
        basis = UNKNOWN if said.instrument == UNKNOWN else "nominal"
        instrument = UNKNOWN if said.basis == UNKNOWN else GOVERNMENT
        return Convention("zero" if match["spot"] else "forward", basis, "continuous", SINGLE_DAYS, instrument, "UK")
    if _JAPAN_TITLE.search(clean(" ".join(titles))):
        return JAPAN
    if len(labels) > 2 and list(labels) == _TREASURY_REAL_LABELS[: len(labels)]:
        return Convention("par", "real", "semiannual", market="US")
    if all(map(_TREASURY_LABEL.fullmatch, labels)):
        return Convention("par", "nominal", "semiannual", market="US")
    if any("cynthia wu" in clean(title) for title in titles):
        return _GSW
    if any("eiopa" in clean(title) for title in titles):
        return Convention("zero", "nominal", "annual")
    return Convention()


def currency_of(market: str) -> str:
    return _CURRENCIES.get(market.partition(":")[0], UNKNOWN)


def check_currency(currency: object) -> str:
    if currency != UNKNOWN and not (isinstance(currency, str) and re.fullmatch("[A-Za-z]{3}", currency)):
        raise ValueError(f"{option('currency')} must be a code of three letters, such as 'GBP', not {currency!r}.")
    return UNKNOWN if currency == UNKNOWN else str(currency).upper()


def in_words(kind: str, basis: str, compounding: str, averaged: bool) -> str:
    """Describe a curve, as in "nominal par yields, with two coupons a year"."""
    rates = {"zero": "zero-coupon rates", "par": "par yields", "forward": "forward rates", UNKNOWN: "yields"}[kind]
    if basis != UNKNOWN:
        rates = f"{'implied inflation' if basis == 'inflation' else basis} {rates}"
    parts = [rates]
    if kind == "par" and compounding in ("annual", "semiannual"):
        parts.append("with one coupon a year" if compounding == "annual" else "with two coupons a year")
    elif compounding != UNKNOWN:
        parts.append("continuously compounded" if compounding == "continuous" else f"{compounding}ly compounded")
    if averaged:
        parts.append("averaged over each period")
    return ", ".join(parts)


# Long tables repeat each text many times.
@lru_cache(maxsize=4096)
def _publisher_rows(text: str) -> tuple[int, ...]:
    text = clean(text)[:1000]
    return tuple(row for row, pattern in enumerate(_PUBLISHERS) if re.search(pattern, text))


@lru_cache(maxsize=4096)
def _words(text: str) -> tuple[tuple[str, str], ...]:
    text = clean(text)[:1000]
    return tuple((name, value) for name, value, pattern in _WORD_PATTERNS if pattern.search(text))
