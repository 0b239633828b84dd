"""Reading a column of cells as numbers, on the evidence of that column alone."""

import re
from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray
from pyarrow import compute

from dualsvm._runtime.types import Bools, Floats, Ints
from dualsvm._tables.columns.amounts import PERCENT, currency_of, parse_amount
from dualsvm._tables.columns.notation import MISSING, DecimalMark
from dualsvm._tables.names import tidy
from dualsvm._tables.types import TEXT

# These can be real categories, so they mean "no value" only among numbers.
_NO_NUMBER = {"", "-", "--", "–", "—", ".", "..", "none", "n.a.", *map(str.casefold, MISSING)}

# Arrow matches these patterns, a whole column at a time.
_WHOLE_NUMBER = r"[+-]?[0-9]+"
_PLAIN_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_ONE_GROUP = r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}"
_SPACES = r"[\s\pZ]*"
_MAYBE_AMOUNT = (
    rf"{_SPACES}(?:\PN{{0,8}}{_SPACES}\pN[\pN\pZ\pP\s]*(?:[eE]\PN?\pN+)?\PN{{0,8}}"
    rf"|(?i)[+-]?inf(?:inity)?){_SPACES}"
)


class Numbers(NamedTuple):
    """A column as numbers. Each array has an entry for each row."""

    values: Floats  # NaN where a cell is empty or unreadable.
    unreadable: Bools
    decimal: DecimalMark | None  # The mark that the column proves, if it proves one.
    ambiguous: Bools  # Cells to which the other decimal mark would give another value.
    symbols: NDArray[np.object_]  # Each cell's currency or percent sign, or "".


class DistinctCells(NamedTuple):
    """A column's distinct cells. Each is read once, however often it repeats."""

    codes: Ints  # Each row's place among the distinct cells.
    text: pd.Series  # "" for an empty cell, and for one that the file stores as a number.
    stored: NDArray[np.object_]  # The stored number, or None.


def distinct_cells(series: pd.Series) -> DistinctCells:
    if isinstance(series.dtype, pd.StringDtype):
        codes, cells = pd.factorize(series.fillna(""))
        return DistinctCells(codes, pd.Series(cells, dtype=TEXT), np.full(len(cells), None))
    if series.dtype == np.float32:
        series = series.astype(str).astype(float)  # This gives 0.1, and not 0.10000000149.
    codes, cells = pd.factorize(np.array([_text_or_number(cell) for cell in series], dtype=object))
    text = pd.Series([cell if isinstance(cell, str) else "" for cell in cells], dtype=TEXT)
    stored = np.array([None if isinstance(cell, str) else cell for cell in cells], dtype=object)
    return DistinctCells(codes, text, stored)


def _text_or_number(cell: Any) -> Any:
    if pd.isna(cell) is True:
        return ""
    is_number = isinstance(cell, Real | Decimal) and not isinstance(cell, bool)
    return cell if is_number else str(cell)


def read_numbers(
    series: pd.Series, decimal: DecimalMark | None, unit: str | None, missing: Collection[str]
) -> Numbers:
    """Cells may have the column's `unit` or none, and those in `missing` count as empty."""
    if pd.api.types.is_any_real_numeric_dtype(series):
        return _faultless(series.to_numpy(float, na_value=np.nan), None)
    return _read_bare(series, decimal) or _read_text(series, decimal, unit, missing)


def _faultless(values: Floats, decimal: DecimalMark | None) -> Numbers:
    nowhere = np.zeros(len(values), dtype=bool)
    no_symbols = np.broadcast_to(np.array("", dtype=object), len(values))
    return Numbers(values, nowhere, decimal, nowhere, no_symbols)


def _read_bare(series: pd.Series, decimal: DecimalMark | None) -> Numbers | None:
    """A fast path for the usual column of bare numbers. `_read_text` gives the same result."""
    if not isinstance(series.dtype, pd.StringDtype) or decimal == ",":
        return None
    cells = pyarrow.array(series)
    is_filled = compute.not_equal(cells, "").fill_null(False)
    filled = cells.filter(is_filled)
    if not _matches(filled, _PLAIN_NUMBER).all():
        return None
    has_point = np.asarray(compute.match_substring(filled, "."))
    if decimal is None and has_point.any():
        if _matches(filled, _ONE_GROUP).sum() == has_point.sum():
            return None  # Every point could be a thousands separator.
        decimal = "."
    values = np.full(len(series), np.nan)
    values[np.asarray(is_filled)] = np.asarray(filled.cast("double"))
    return _faultless(values, decimal)


def _read_text(
    series: pd.Series, decimal: DecimalMark | None, unit: str | None, missing: Collection[str]
) -> Numbers:
    codes, written, stored = distinct_cells(series)
    text = written if unit is None or unit == PERCENT else _without_unit(written, unit)
    values, symbols = parse_numbers(text, decimal or ".")
    ambiguous = np.zeros(len(text), dtype=bool)
    if decimal is None:
        # The decimal mark is the one under which more of the cells are numbers.
        comma_values, comma_symbols = parse_numbers(text, ",")
        faults_by_point = np.isnan(values).sum()
        faults_by_comma = np.isnan(comma_values).sum()
        if faults_by_point < faults_by_comma:
            decimal = "."
        elif faults_by_comma < faults_by_point:
            decimal = ","
            values = comma_values
            symbols = comma_symbols
        else:
            ambiguous = ~np.isnan(values) & (values != comma_values)

    if unit is not None:
        is_foreign = _has_foreign_symbol(written, symbols, unit)
        values[is_foreign] = np.nan
        ambiguous[is_foreign] = False

    markers = _NO_NUMBER | {tidy(marker).casefold() for marker in missing}
    unreadable = np.isnan(values)
    unreadable[unreadable] = [
        tidy(cell).casefold() not in markers for cell in text[unreadable].tolist()
    ]
    is_stored = pd.notna(stored)
    values[is_stored] = stored[is_stored].astype(float)
    return Numbers(values[codes], unreadable[codes], decimal, ambiguous[codes], symbols[codes])


def _has_foreign_symbol(text: pd.Series, symbols: NDArray[np.object_], unit: str) -> Bools:
    """Which cells have a currency or a percent sign that is not the column's."""
    is_foreign = (symbols != "") & (symbols != (currency_of(unit) or unit))
    if unit == PERCENT or currency_of(unit):
        return is_foreign
    # A currency may stand beside a written unit, as in $5/month.
    return is_foreign & ~text.str.contains(unit, regex=False).to_numpy(bool)


def _without_unit(text: pd.Series, unit: str) -> pd.Series:
    """This leaves "null" of "null hp" and nothing of "hp", so that both have no value."""
    spellings = [unit]
    if len(unit) > 3 and unit.isalpha():  # A short unit has no plural: ms is not several m.
        singular = unit.removesuffix("s")
        spellings = [singular + "s", singular]
    # Letter case tells milli from mega, but CC and cc are one unit.
    flags = 0 if unit[0] in "mM" and len(unit) <= 3 else re.IGNORECASE
    choices = "|".join(map(re.escape, spellings))
    ending = re.compile(rf"(?:^| |(?<=[\d.]))(?:{choices})$", flags)
    return pd.Series([ending.sub("", tidy(cell)) for cell in text.tolist()], dtype=TEXT)


def parse_numbers(text: pd.Series, decimal: DecimalMark) -> tuple[Floats, NDArray[np.object_]]:
    """Each cell's value with this decimal mark, or NaN; and its currency or percent sign."""
    cells = pyarrow.array(text)
    values = np.full(len(text), np.nan)
    symbols = np.full(len(text), "", dtype=object)
    is_bare = _matches(cells, _WHOLE_NUMBER if decimal == "," else _PLAIN_NUMBER)
    values[is_bare] = np.asarray(cells.filter(is_bare).cast("double"))
    # Amounts are parsed one by one, so the pattern first rules out the cells of ordinary text.
    indices = np.flatnonzero(~is_bare & _matches(cells, _MAYBE_AMOUNT))
    for index, cell in zip(indices, cells.take(indices).to_pylist(), strict=True):
        values[index], symbols[index] = parse_amount(cell, decimal)
    return values, symbols


def _matches(cells: pyarrow.Array, pattern: str) -> Bools:
    return np.asarray(compute.match_substring_regex(cells, f"^(?:{pattern})$"), dtype=bool)
