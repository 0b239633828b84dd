"""Deciding what each column is: a number, a category, or something to leave out."""

import re
from collections.abc import Hashable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dualsvm._runtime.types import Floats
from dualsvm._runtime.wording import quote
from dualsvm._tables.columns.cells import TEXT, Cells, Numbers
from dualsvm._tables.columns.dates import DATE
from dualsvm._tables.features.text_column import UNSPACED_SCRIPTS
from dualsvm._tables.names import name_key

Kind: TypeAlias = Literal["number", "category", "text", "date", "left out"]

FEW = 12  # so few distinct values can always be categories
MANY_CODES = 50  # an identifier that repeats is a category up to so many values

_IDENTIFIER = re.compile(r"(.*\W)?(id|uuid|guid)|id\W.*|index|row( ?(no|nr|num|number))?|unnamed.*")
_POSTAL_CODE = re.compile(r"(.*\W)?(zip|zip ?code|post(al)? ?code)")
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]{{6}}")
_QUANTITY = re.compile(r"[+-]?\d[\d.,]* ?([^\d\s.,]+)")


class Role(NamedTuple):
    kind: Kind
    reason: str = ""  # why a column is left out
    could_be: Kind | None = None  # what an option would make of it


def infer_role(cells: Cells, column: Hashable) -> Role:
    """Judge a column by its name and its own cells. The target plays no part."""
    reading = cells.try_numbers(column)
    name = name_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", str(column)))  # CustomerID: customer id
    is_code = bool(_IDENTIFIER.fullmatch(name) or _POSTAL_CODE.fullmatch(name))
    if not holds_numbers(cells, column, reading):
        return _role_of_words(cells.words(column), is_code)
    is_sound = not (reading.unreadable.any() or np.isinf(reading.values).any())
    values = cells.numbers(column) if is_sound else reading.values
    values = values[~np.isnan(values)]
    is_whole = bool((values == np.round(values)).all())
    series = cells.frame[column]
    if is_whole and (is_code or _is_zero_padded(series)):
        return _role_of_words(cells.words(column), is_code=True)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _role_of_words(cells.words(column), is_code)
    if not is_sound:
        return Role("number")  # reading it will name the faulty cell
    if values.min() == values.max():
        is_flag = len(values) < len(reading.values)
        return Role("category") if is_flag else Role("left out", "the same in every row")
    if is_whole and _is_serial(values):
        return Role("left out", "an identifier: whole numbers that never repeat")
    return Role("number")


def holds_numbers(cells: Cells, column: Hashable, reading: Numbers) -> bool:
    """Whether a column is meant to hold numbers, even if a few cells fail to."""
    values = reading.values[~np.isnan(reading.values)]
    faulty = int(reading.unreadable.sum())
    if not faulty or faulty >= len(values):
        return len(values) > faulty
    if faulty > 1 and len(np.unique(values)) <= FEW:
        return False  # a scale such as 1, 2, 3, "4 or more"
    spellings = cells.frame[column][reading.unreadable].astype(str).nunique()
    return spellings <= 3 or faulty <= len(values) / 10


def _role_of_words(words: np.ndarray, is_code: bool) -> Role:
    filled = words[words != ""]
    distinct = pd.unique(filled)
    if not len(distinct):
        return Role("left out", "empty")
    if len(distinct) == 1 and len(filled) == len(words):
        return Role("left out", "the same in every row")
    sample = distinct[:200]
    if sum(bool(DATE.fullmatch(word)) for word in sample) >= 0.9 * len(sample):
        return Role("left out", "dates or times; --date learns from them", "date")
    is_scattered = len(distinct) > max(FEW, len(filled) / 2) or len(distinct) == len(filled) > 1
    units = {match and match[1] for match in map(_QUANTITY.fullmatch, sample)}
    if is_scattered and not is_code and len(units) == 1 and (unit := units.pop()):
        return Role("left out", f"numbers with a unit; to use them, take {quote(unit)} out")
    length = np.mean([word.count(" ") + 1 for word in sample])
    count = f"{len(distinct):,} different values in {len(filled):,} cells"
    if (is_scattered and length >= 3) or (len(distinct) > MANY_CODES and length >= 6):
        return Role("left out", f"free text: {count}; --text learns from its words", "text")
    if is_scattered and not is_code and (length >= 1.5 or _UNSPACED.search("".join(sample))):
        return Role("left out", f"an identifier: {count}; --text learns from its words", "text")
    if is_scattered or (is_code and len(distinct) > MANY_CODES):
        return Role("left out", f"an identifier: {count}")
    return Role("category")


def _is_zero_padded(series: pd.Series) -> bool:
    return (
        not pd.api.types.is_numeric_dtype(series) and series.astype(TEXT).str.match(r"0\d\d").any()
    )


def _is_serial(values: Floats) -> bool:
    """Whether whole numbers look handed out, rather than measured."""
    count = len(values)
    if count < 10 or len(np.unique(values)) < count:
        return False
    low, high = float(values.min()), float(values.max())
    span = high - low + 1
    repeats_by_chance = count**2 / (2 * span)
    is_account_number = low >= 1e8 and high < 10 * low and bool((values % 10 != 0).any())
    return span == count or repeats_by_chance > 10 or is_account_number
