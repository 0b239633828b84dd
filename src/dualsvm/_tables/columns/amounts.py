"""Reading one cell that holds a number with digit groups, a currency or a percent sign.

Babel knows the currencies, and where each language puts the separators between digits.
"""

import math
import re
import unicodedata
from functools import cache, lru_cache

from babel import numbers as babel_numbers
from babel.core import get_global

from dualsvm._tables.columns.notation import DecimalMark
from dualsvm._tables.names import tidy

PERCENT = "%"

# Babel has these only in the data of single languages, which would take seconds to search.
_CURRENCY_ABBREVIATIONS = {"Rs", "Rp", "RM", "R", "kr", "Kr", "Fr", "zł", "Kč", "Ft", "S/", "KSh"}

# These scale only an amount of money, as in €1.5M. Without a currency, m may be metres.
_EXPONENTS = {"k": 3, "m": 6, "b": 9, "bn": 9, "lakh": 5, "cr": 7}
_MAGNITUDE = re.compile(rf"(?<=\d) ?(?P<word>{'|'.join(_EXPONENTS)})$", re.IGNORECASE | re.ASCII)

# A short word that may be a currency. A point belongs to it after a letter, as in "Rs.".
_WORD = r"[^\d\s()+%.,-]{1,4}(?:(?<=[^\W\d])\.)?"
# The last assertion keeps out the names R1, R2 and so on.
_WORD_BEFORE = re.compile(rf"^(?P<kept>[(+-]*) ?(?P<word>{_WORD})(?<!^R(?=\d)) ?")
_WORD_AFTER = re.compile(rf"(?<=[\d.,)-]) ?(?P<word>{_WORD})(?P<kept>\)?)$")
_NO_CENTS = re.compile(r"(?<=\d)[.,/][-–]$")  # As in "12,-" and "500/-".
_GROUPED = re.compile(r"([+-]?)([1-9][\d ,.'’]*\d)")
_DIGIT = re.compile(r"\d")


def parse_amount(cell: str, decimal: DecimalMark) -> tuple[float, str]:
    """The cell's value, or NaN; and its currency or percent sign, or "" if it has neither."""
    text, unit = split_currency(tidy(cell).replace("−", "-"))
    exponent = 0
    if unit and (magnitude := _MAGNITUDE.search(text)):
        exponent = _EXPONENTS[magnitude["word"].lower()]
        text = text[: magnitude.start()]
    text = _NO_CENTS.sub("", text)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]  # Accountants write losses in brackets.
    elif text.endswith("-"):
        text = "-" + text[:-1]  # Some ledgers put the minus sign last.
    if text.endswith(PERCENT):
        unit = PERCENT
        text = text.removesuffix(PERCENT).rstrip()
    value = _parse_digits(text, decimal) * 10**exponent
    if math.isnan(value):
        return value, ""
    return (value / 100 if unit == PERCENT else value), unit


def split_currency(text: str) -> tuple[str, str]:
    """The text without a currency at either end, and that currency or ""."""
    found = ""
    for pattern in (_WORD_BEFORE, _WORD_AFTER):
        match = pattern.search(text)
        if match and (currency := currency_of(match["word"])):
            found = currency
            text = text[: match.start()] + match["kept"] + text[match.end() :]
    return text, found


@lru_cache(maxsize=4096)
def currency_of(word: str) -> str | None:
    """One spelling for a currency, so that "EUR" and "€" agree. None if the word is no currency."""
    word = word.removesuffix(".")
    if word in _CURRENCY_ABBREVIATIONS:
        return word
    if word == "US$":
        return "$"
    if word and unicodedata.category(word[-1]) == "Sc" and re.fullmatch("[A-Z]*", word[:-1]):
        return word
    if word.isupper() and word in _currency_codes():
        return babel_numbers.get_currency_symbol(word, locale="en")
    return None


@cache
def _currency_codes() -> frozenset[str]:
    """Only the currencies in use, since former ones such as ESP and BEL are common in codes."""
    return frozenset(
        code
        for territory in get_global("territory_currencies")
        for code in babel_numbers.get_territory_currencies(territory)
    )


def _parse_digits(text: str, decimal: DecimalMark) -> float:
    whole, _, fraction = text.partition(decimal)
    grouped = _GROUPED.fullmatch(whole)
    if grouped and not grouped[2].isdigit() and _is_well_grouped(_DIGIT.sub("1", grouped[2])):
        whole = grouped[1] + "".join(_DIGIT.findall(grouped[2]))
    # Python would accept 1_000, and a point where the decimal mark is a comma.
    if "_" in text or (decimal == "," and "." in whole):
        return math.nan
    try:
        return float(f"{whole}.{fraction}" if decimal in text else whole)
    except ValueError:
        return math.nan


@lru_cache(maxsize=4096)
def _is_well_grouped(shape: str) -> bool:
    """Whether a whole number has its separators in the right places.

    Babel is slow, so each digit of `shape` is 1, and one answer serves all such numbers.
    """
    locales = ["en", "en_IN"] if "," in shape else ["en"]  # India writes 12,34,567.
    with_commas = re.sub(r"\D", ",", shape)
    for locale in locales:
        try:
            babel_numbers.parse_decimal(with_commas, locale, strict=True)
        except (babel_numbers.NumberFormatError, ArithmeticError):
            continue
        return True
    return False
