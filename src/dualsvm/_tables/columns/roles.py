"""Deciding what each column is: a number, a category, or something to leave out."""

import re
from collections.abc import Hashable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dualsvm._runtime.types import Floats
from dualsvm._runtime.wording import quoted
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.dates import DATE
from dualsvm._tables.columns.numbers import Numbers
from dualsvm._tables.columns.text import UNSPACED_SCRIPTS
from dualsvm._tables.names import name_key, words_of_name
from dualsvm._tables.types import TEXT

Kind: TypeAlias = Literal["number", "category", "text", "date", "left out"]

FEW = 12  # So few distinct values can always be categories.
MANY_CODES = 50  # An identifier that repeats is a category up to so many values.

# A number and then a unit of one or two words, such as "39.1 mm" or "850 sq ft".
QUANTITY = re.compile(
    r"[+−-]?[\d.,][\d.,' ]*?(?<=\d) ?(?P<unit>[^\d\s.,:'+-][^\s,]{0,11}(?: [^\W\d]{1,4}\.?)?)"
)

# These patterns match a column's name, in lower case and with spaces between its words.
_CODE_NAME = re.compile(
    r"(.*\W)?(id|uuid|guid|zip|zip ?code|post(al)? ?code)"
    r"|id\W.*|index|row( ?(no|nr|num|number))?|unnamed.*"
)
_ACCOUNT_NAME = re.compile(
    r"(.*\W)?((tele)?phone|tel|mobile|fax|account|acct|card|ssn|passport|isbn|ean|upc|barcode"
    r"|code|key|ref|reference|serial|number|num|no|nr|#)\.?"
)
_TIME_NAME = re.compile(r"(.*\W)?(age|year|quarter|month|week|day|hour|minute|time)s?(\W.*)?")
KEY_WORD = "(id|uuid|guid|key|no|nr|nbr|num|number|code|ref|name)"
# New rows have the same places and kinds as the training rows, so the model may learn each one.
_CATEGORY_NAME = re.compile(
    r"(.* )?(country|nation|nationality|state|province|region|county|district|city|town|village"
    r"|neighbou?rhood|area|zone|location|zip|zipcode|post|postal|postcode|plz|timezone|language"
    rf"|currency|type|kind|category|class|genre|status|brand|department|channel)( ?{KEY_WORD})?"
)

_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]{{6}}")
_SAMPLE_SIZE = 200
_FIRST_YEAR = 1500
_LAST_YEAR = 2200


class Role(NamedTuple):
    kind: Kind
    reason: str = ""  # Why a column is left out.
    could_be: Kind | None = None  # What an option would make of it.


def infer_role(cells: Cells, column: Hashable) -> Role:
    """Judge a column by its name and its own cells. The target plays no part."""
    name = name_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", str(column)))  # CustomerID has two words.
    is_code = bool(_CODE_NAME.fullmatch(name))
    series = cells.frame[column]
    is_categorical = isinstance(series.dtype, pd.CategoricalDtype)
    if is_categorical or not holds_numbers(cells, column, cells.try_numbers(column)):
        return _role_of_words(cells.words(column), column, is_code)

    reading = cells.settled_numbers(column)
    values = reading.values[np.isfinite(reading.values)]
    if _are_bare_integers(cells, column, values):
        if is_code or _is_zero_padded(series):
            return _role_of_words(cells.words(column), column, is_code=True)
        if _is_serial(values, name) and not _has_digit_groups(series):
            return Role("left out", "an identifier: whole numbers that never repeat")
    if reading.unreadable.any() or np.isinf(reading.values).any():
        return Role("number")  # Reading the column will name the faulty cell.
    if values.min() < values.max():
        return Role("number")
    is_flag = len(values) < len(series)
    return Role("category") if is_flag else Role("left out", "the same in every row")


def names_a_category(column: Hashable) -> bool:
    """Whether the name is that of a place or a kind, such as "zip code" or "category_id"."""
    return _CATEGORY_NAME.fullmatch(words_of_name(column)) is not None


def holds_numbers(cells: Cells, column: Hashable, reading: Numbers) -> bool:
    """Whether a column is meant to hold numbers, even if some cells fail to."""
    values = reading.values[~np.isnan(reading.values)]
    # An amount in another currency is unreadable, but it does not speak against numbers.
    is_odd = reading.unreadable & (reading.symbols == "")
    n_odd = int(is_odd.sum())
    if n_odd == 0 or n_odd >= len(values):
        return len(values) > n_odd
    if n_odd == 1:
        return True
    odd = cells.frame[column][is_odd].astype(str).value_counts()
    has_digit = odd.index.str.contains(r"\d")
    if len(np.unique(values)) <= FEW:
        # The odd cells may be levels of a scale such as 1, 2, 3, "4 or more".
        are_levels = has_digit.all() and (odd > 1).all()
        return not are_levels and n_odd <= len(values) / 10
    # Many different cells such as "PC 17599", among whole numbers, mark a column of codes.
    n_codes = odd[has_digit].sum()
    has_codes = has_digit.sum() > 5 and n_codes > len(values) / 6
    return not (has_codes and _are_bare_integers(cells, column, values))


def count_quantities(words: np.ndarray) -> int:
    """How many distinct numbers with a unit there are, if nearly all the words are such."""
    distinct = pd.unique(words[words != ""])
    sample = distinct[:_SAMPLE_SIZE]
    n_matches = sum(1 for word in sample if QUANTITY.fullmatch(word))
    return len(distinct) if n_matches >= 0.9 * len(sample) else 0


def _role_of_words(words: np.ndarray, column: Hashable, is_code: bool) -> Role:
    filled = words[words != ""]
    distinct = pd.unique(filled)
    if not len(distinct):
        return Role("left out", "empty")
    if len(distinct) == 1 and len(filled) == len(words):
        return Role("left out", "the same in every row")
    sample = distinct[:_SAMPLE_SIZE]
    if sum(1 for word in sample if DATE.fullmatch(word)) >= 0.9 * len(sample):
        return Role("left out", "dates or times; --date learns from them", "date")
    never_repeats = len(distinct) == len(filled) > 1
    is_scattered = never_repeats or len(distinct) > max(FEW, len(filled) / 2)
    if is_scattered and not is_code and count_quantities(sample):
        units = {match["unit"] for match in map(QUANTITY.fullmatch, sample) if match}
        if 1 < len(units) <= 5:
            names = quoted(sorted(units))
            return Role("left out", f"numbers in the units {names}; convert them to use them")
    n_words = np.mean([word.count(" ") + 1 for word in sample])
    count = f"{len(distinct):,} different values in {len(filled):,} cells"
    if (is_scattered and n_words >= 3) or (len(distinct) > MANY_CODES and n_words >= 6):
        return Role("left out", f"free text: {count}; --text learns from its words", "text")
    if is_scattered and not is_code and (n_words >= 1.5 or _UNSPACED.search("".join(sample))):
        return Role("left out", f"an identifier: {count}; --text learns from its words", "text")
    if is_scattered or (is_code and len(distinct) > MANY_CODES and not names_a_category(column)):
        return Role("left out", f"an identifier: {count}")
    return Role("category")


def _are_bare_integers(cells: Cells, column: Hashable, values: Floats) -> bool:
    """Only such numbers can be codes. A fraction, a unit or a currency marks a quantity."""
    has_unit = name_key(column) in cells.notation.units
    return not has_unit and bool((values == np.round(values)).all())


def _is_zero_padded(series: pd.Series) -> bool:
    """Whether the column has cells such as 007, and too many for a slip of the hand."""
    if pd.api.types.is_numeric_dtype(series):
        return False
    n_padded = series.astype(TEXT).str.match(r"0\d\d").sum()
    return bool(n_padded >= max(2, len(series) / 20))


def _has_digit_groups(series: pd.Series) -> bool:
    return bool(series.astype(TEXT).str.contains(r"\d[,.'’]\d{3}").any())


def _is_serial(values: Floats, name: str) -> bool:
    """Whether whole numbers look handed out, rather than measured."""
    count = len(values)
    if count < 10 or len(np.unique(values)) < count:
        return False
    low = float(values.min())
    high = float(values.max())
    if _TIME_NAME.fullmatch(name) or (low >= _FIRST_YEAR and high <= _LAST_YEAR):
        return False
    # Long account numbers look just like large amounts, so only the name tells them apart.
    if low >= 1e4 and _ACCOUNT_NAME.fullmatch(name):
        return True
    span = high - low + 1
    repeats_by_chance = count**2 / (2 * span)
    return span == count or repeats_by_chance > 10
