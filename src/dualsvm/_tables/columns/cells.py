"""What a table's cells mean: numbers however they are spelt, words, and no value at all."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray
from pyarrow import compute

from dualsvm._runtime.types import Bools, Floats, Ints
from dualsvm._runtime.wording import quote
from dualsvm._tables.names import name_key, tidy

MISSING = (
    *("NA", "N/A", "NaN", "null", "<NA>", "?", r"\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
# These can be real categories, so they mean "no value" only among numbers.
_MISSING_NUMBER = {"", "-", "--", "–", "—", ".", "..", "none", "n.a.", *map(str.casefold, MISSING)}

TEXT = "string[pyarrow]"
_PLAIN_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_CODE = re.compile(r"\+?(-?)0*(\d+)(?:[.,](\d+))?", re.ASCII)
_CURRENCY = "[$€£¥₹]"

DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True)
class Notation:
    """How the cells are written, as far as the user or the file has said."""

    decimal: str | None = None
    missing: tuple[str, ...] = MISSING
    match_case: bool = False
    semicolons: bool = False  # such files often come from places that write 1.234 for 1234
    date_order: DateOrder | None = None
    # What training found in single columns, by their `name_key`.
    units: Mapping[str, str] = field(default_factory=dict)
    date_orders: Mapping[str, DateOrder] = field(default_factory=dict)


class Numbers(NamedTuple):
    values: Floats  # NaN where a cell is empty or unreadable
    unreadable: Bools
    decimal: str | None  # the mark that the column proves, if it proves one
    ambiguous: Bools  # cells that the other mark would give another value

    @classmethod
    def faultless(cls, values: Floats, decimal: str | None) -> "Numbers":
        nowhere = np.zeros(len(values), dtype=bool)
        return cls(values, nowhere, decimal, nowhere)


class _Distinct(NamedTuple):
    """A column's distinct cells. Each is read once, however often it repeats."""

    codes: Ints
    text: pd.Series  # "" for an empty cell, and for one that is stored as a number
    stored: NDArray[np.object_]  # the number, or None


class Cells:
    """A table of raw cells, read a column at a time. Its index names the rows in messages."""

    def __init__(self, frame: pd.DataFrame, notation: Notation) -> None:
        self.frame = frame
        self.notation = notation
        self._missing_words = {_word(marker).casefold() for marker in notation.missing}
        self._missing_values = _parse(pd.Series(notation.missing, dtype=TEXT), notation.decimal)
        self._readings: dict[Hashable, Numbers] = {}

    def spellings(self, column: Hashable) -> NDArray[np.object_]:
        """Each cell as tidy text, "" where it has no value."""
        codes, text, stored = _distinct(self.frame[column])
        shown = [
            tidy(cell) if number is None else _number_word(number)
            for cell, number in zip(text.tolist(), stored, strict=True)
        ]
        kept = ["" if _word(cell).casefold() in self._missing_words else cell for cell in shown]
        return np.array(kept, dtype=object)[codes]

    def words(self, column: Hashable) -> NDArray[np.object_]:
        """Each cell as a category: equal where two cells are spellings of one value."""
        codes, spellings = pd.factorize(self.spellings(column))
        words = [_word(cell) for cell in spellings]
        if not self.notation.match_case:
            words = [word.casefold() for word in words]
        return np.array(words, dtype=object)[codes]

    def try_numbers(self, column: Hashable) -> Numbers:
        """Read a column as numbers as far as that goes, on its own evidence."""
        if column not in self._readings:
            self._readings[column] = self._read(column, self.notation.decimal)
        return self._readings[column]

    def numbers(self, column: Hashable, cure: str = "") -> Floats:
        """Read a column as finite numbers, NaN where empty. Any other cell is an error."""
        reading = self.try_numbers(column)
        faults = reading.unreadable | np.isinf(reading.values)
        if faults.any():
            others = f" (nor are {faults.sum() - 1:,} more)" if faults.sum() > 1 else ""
            raise ValueError(
                f"{self.locate(column, faults)} is not a finite number{others}. Correct it, or "
                f"pass it to --missing if it means that there is no value{cure}"
            )
        if reading.ambiguous.any():
            return self._read(column, self._settle_decimal(column, reading.ambiguous)).values
        return reading.values

    @cached_property
    def proven_decimals(self) -> set[str]:
        """The decimal marks that the table's columns of numbers prove."""
        readings = map(self.try_numbers, self.frame.columns)
        return {each.decimal for each in readings if each.decimal and not each.unreadable.any()}

    def _settle_decimal(self, column: Hashable, ambiguous: Bools) -> str:
        has_point = "." in self._first(column, ambiguous)
        marks = self.proven_decimals
        if marks == {"."} or (has_point and not marks and not self.notation.semicolons):
            return "."
        if marks == {","} and (self.notation.semicolons or not has_point):
            return ","
        raise ValueError(
            f"{self.locate(column, ambiguous)} could hold a decimal mark or a thousands "
            "separator. Say which mark is the decimal one with --decimal . or --decimal ,"
        )

    def _read(self, column: Hashable, decimal: str | None) -> Numbers:
        series = self.frame[column]
        if pd.api.types.is_any_real_numeric_dtype(series):
            reading = Numbers.faultless(series.to_numpy(float, na_value=np.nan), None)
        else:
            unit = self.notation.units.get(name_key(column))
            plain = _read_plain(series, decimal)
            reading = plain or self._read_text(_without_unit(_distinct(series), unit), decimal)
        is_marker = np.isin(reading.values, self._missing_values)
        return reading._replace(values=np.where(is_marker, np.nan, reading.values))

    def _read_text(self, distinct: _Distinct, decimal: str | None) -> Numbers:
        codes, text, stored = distinct
        values = _parse(text, decimal)
        ambiguous = np.zeros(len(text), dtype=bool)
        if decimal is None:
            values, decimal, ambiguous = _weigh_marks(text, values)
        unreadable = np.isnan(values)
        markers = _MISSING_NUMBER | {tidy(marker).casefold() for marker in self.notation.missing}
        unreadable[unreadable] = [tidy(cell).casefold() not in markers for cell in text[unreadable]]
        is_stored = pd.notna(stored)
        values[is_stored] = stored[is_stored].astype(float)
        return Numbers(values[codes], unreadable[codes], decimal, ambiguous[codes])

    def _first(self, column: Hashable, where: Bools) -> str:
        return str(self.frame[column].iloc[int(where.argmax())])

    def locate(self, column: Hashable, where: Bools) -> str:
        """The first of these cells, for a message."""
        row = self.frame.index[where.argmax()]
        return f"Row {row}, column {quote(column)}: {quote(self._first(column, where))}"


def _read_plain(series: pd.Series, decimal: str | None) -> Numbers | None:
    """The usual column, of bare numbers, in a few passes. `_read_text` gives the same result."""
    if not isinstance(series.dtype, pd.StringDtype) or decimal == ",":
        return None
    text = pyarrow.array(series)
    text = text.filter(is_filled := compute.not_equal(text, "").fill_null(False))

    def count(pattern: str) -> int:
        return compute.sum(compute.match_substring_regex(text, pattern), min_count=0).as_py()

    if count(f"^{_PLAIN_NUMBER}$") < len(text):
        return None
    if decimal is None and (points := count(r"\.")):
        if points == count(r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"):
            return None  # every point could be a thousands separator
        decimal = "."
    values = np.full(len(series), np.nan)
    values[np.asarray(is_filled)] = np.asarray(text.cast("double"))
    return Numbers.faultless(values, decimal)


def _distinct(series: pd.Series) -> _Distinct:
    if isinstance(series.dtype, pd.StringDtype):
        codes, cells = pd.factorize(series.fillna(""))
        return _Distinct(codes, pd.Series(cells, dtype=TEXT), np.full(len(cells), None))
    if series.dtype == np.float32:
        series = series.astype(str).astype(float)  # 0.1 as it was meant, without the rounding
    codes, cells = pd.factorize(np.array(list(map(_text_or_number, series)), dtype=object))
    text = pd.Series([cell if isinstance(cell, str) else "" for cell in cells], dtype=TEXT)
    stored = np.array([None if isinstance(cell, str) else cell for cell in cells], dtype=object)
    return _Distinct(codes, text, stored)


def singular(unit: str) -> str:
    """For 1 year among 2 years. A short unit has none: ms is no plural of m."""
    return unit.removesuffix("s") if len(unit) > 3 and unit.isalpha() else unit


def _without_unit(distinct: _Distinct, unit: str | None) -> _Distinct:
    if unit is None:
        return distinct
    ending = re.compile(rf"(?<=[\d.]) ?(?:{re.escape(unit)}|{re.escape(singular(unit))})$")
    bare = [ending.sub("", tidy(cell)) for cell in distinct.text.tolist()]
    return distinct._replace(text=pd.Series(bare, dtype=TEXT))


def _text_or_number(cell: Any) -> Any:
    if pd.isna(cell) is True:
        return ""
    return cell if isinstance(cell, Real | Decimal) and not isinstance(cell, bool) else str(cell)


def _number_word(number: Any) -> str:
    return str(int(number)) if abs(number) < 1e30 and number == int(number) else str(number)


def _word(spelling: str) -> str:
    """Spell a category one way: 2, 02 and 2.0 alike, and no apostrophe from a spreadsheet."""
    if code := _CODE.fullmatch(spelling):
        sign, whole, fraction = code.groups("")
        if len(fraction) != 3:  # 10,000 is not 10
            fraction = fraction.rstrip("0")
        return sign + whole + (f".{fraction}" if fraction else "")
    spelling = re.sub(r"^'(?=[=+@-])", "", spelling).replace("’", "'").replace("–", "-")
    return spelling[:-1] if spelling.endswith(".") and spelling[-2:-1].isalpha() else spelling


def _weigh_marks(text: pd.Series, by_point: Floats) -> tuple[Floats, str | None, Bools]:
    """Choose the decimal mark under which more of the cells are numbers, if either does."""
    nowhere = np.zeros(len(text), dtype=bool)
    by_comma = _parse(text, ",")
    lead = np.isnan(by_comma).sum() - np.isnan(by_point).sum()
    if lead:
        return (by_point, ".", nowhere) if lead > 0 else (by_comma, ",", nowhere)
    return by_point, None, ~np.isnan(by_point) & (by_point != by_comma)


def _matches(text: pd.Series, pattern: str) -> Bools:
    return text.str.fullmatch(f"(?:{pattern})").to_numpy(bool)


def _parse(text: pd.Series, decimal: str | None) -> Floats:
    """The value of each cell that is a number with this decimal mark, and NaN for the rest."""
    values = np.full(len(text), np.nan)
    plain = _matches(text, "[+-]?[0-9]+" if decimal == "," else _PLAIN_NUMBER)
    values[plain] = text[plain].astype("double[pyarrow]").to_numpy(float)
    dressed = ~plain & _matches(text, r"(?i)\s*[+-]?inf(inity)?\s*|[^a-df-z]+")
    values[dressed] = [_parse_dressed(cell, decimal or ".") for cell in text[dressed].tolist()]
    return values


def _parse_dressed(cell: str, decimal: str) -> float:
    """Read a number with thousands separators, a currency, a percent sign or brackets."""
    cell = re.sub(f" ?{_CURRENCY} ?", "", tidy(cell)).replace("−", "-")
    cell = re.sub(r"^\((.*)\)$", r"-\1", cell)
    is_percent = cell.endswith("%")
    cell = cell.removesuffix("%").rstrip()
    thousands = "[ '’.]" if decimal == "," else "[ '’,]"
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([{decimal}]\d*)?", cell):
        cell = re.sub(thousands, "", cell)
    if "_" in cell or (decimal == "," and "." in cell):
        return np.nan
    try:
        return float(cell.replace(decimal, ".")) / (100 if is_percent else 1)
    except ValueError:
        return np.nan
