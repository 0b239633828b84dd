"""What a table's cells mean: numbers however they are spelt, words, and no value at all."""

import re
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualsvm._runtime.types import Bools, Floats
from dualsvm._runtime.wording import quote
from dualsvm._tables.columns.amounts import PERCENT
from dualsvm._tables.columns.notation import DecimalMark, Notation, Range
from dualsvm._tables.columns.numbers import Numbers, distinct_cells, parse_numbers, read_numbers
from dualsvm._tables.names import name_key, tidy
from dualsvm._tables.types import TEXT

_CODE = re.compile(r"\+?(-?)0*(\d+)(?:[.,](\d+))?", re.ASCII)
_ENOUGH_VALUES = 5  # So many distinct values show the scale that they are on.


class UnreadableCells(ValueError):
    """Cells that cannot be read as their column's kind. `--unreadable` decides what follows."""

    def __init__(self, message: str, column: Hashable, rows: pd.Index) -> None:
        super().__init__(message, column, rows)
        self.column = column
        self.rows = rows

    def __str__(self) -> str:
        return str(self.args[0])


class Cells:
    """A table of raw cells, read a column at a time. Its index names the rows in messages."""

    def __init__(self, frame: pd.DataFrame, notation: Notation) -> None:
        self.frame = frame
        self.notation = notation
        self._missing_words = {_word(marker).casefold() for marker in notation.missing}
        markers = pd.Series(notation.missing, dtype=TEXT)
        self._missing_values, _ = parse_numbers(markers, notation.decimal or ".")
        # The readings made so far, by column, decimal mark and unit.
        self._readings: dict[tuple[Hashable, str | None, str | None], Numbers] = {}

    def with_notation(self, notation: Notation) -> "Cells":
        """The same cells, with more known about single columns. No column is parsed again."""
        cells = Cells(self.frame, notation)
        if notation.missing == self.notation.missing:
            cells._readings = self._readings
        return cells

    def spellings(self, column: Hashable) -> NDArray[np.object_]:
        """Each cell as tidy text, "" where it has no value."""
        codes, text, stored = distinct_cells(self.frame[column])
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
        return self._read(column, self.notation.decimal)

    def settled_numbers(self, column: Hashable) -> Numbers:
        """Like `try_numbers`, but cells such as 1,234 are settled, or else are an error."""
        reading = self.try_numbers(column)
        if not reading.ambiguous.any():
            return reading
        return self._read(column, self._settle_decimal(column, reading.ambiguous))

    def numbers(self, column: Hashable, cure: str = "") -> Floats:
        """Read a column as finite numbers, NaN where empty. Any other cell is an error."""
        reading = self.settled_numbers(column)
        faults = reading.unreadable | np.isinf(reading.values)
        if faults.any():
            unit = self.notation.units.get(name_key(column))
            in_unit = f" with the unit {quote(unit)}" if unit else ""
            others = f" (nor are {faults.sum() - 1:,} more)" if faults.sum() > 1 else ""
            raise self.fault(
                column,
                faults,
                f"is not a finite number{in_unit}{others}. Correct it, or pass it to --missing if "
                f"it means that there is no value{cure}",
            )
        return self._settle_percentages(column, reading)

    @cached_property
    def proven_decimals(self) -> set[DecimalMark]:
        """The decimal marks that the table's columns of numbers prove."""
        readings = map(self.try_numbers, self.frame.columns)
        return {each.decimal for each in readings if each.decimal and not each.unreadable.any()}

    def fault(self, column: Hashable, where: Bools, complaint: str) -> UnreadableCells:
        """The error for these cells, which names the first of them."""
        message = f"{self.locate(column, where)} {complaint}"
        return UnreadableCells(message, column, self.frame.index[where])

    def locate(self, column: Hashable, where: Bools) -> str:
        """The first of these cells, for a message."""
        row = self.frame.index[where.argmax()]
        return f"Row {row}, column {quote(column)}: {quote(self._first(column, where))}"

    def _first(self, column: Hashable, where: Bools) -> str:
        return str(self.frame[column].iloc[int(where.argmax())])

    def _read(self, column: Hashable, decimal: DecimalMark | None) -> Numbers:
        unit = self.notation.units.get(name_key(column))
        key = (column, decimal, unit)
        if key not in self._readings:
            reading = read_numbers(self.frame[column], decimal, unit, self.notation.missing)
            is_marker = np.isin(reading.values, self._missing_values)
            self._readings[key] = reading._replace(
                values=np.where(is_marker, np.nan, reading.values),
                ambiguous=reading.ambiguous & ~is_marker,
            )
        return self._readings[key]

    def _settle_decimal(self, column: Hashable, ambiguous: Bools) -> DecimalMark:
        """The decimal mark of a column whose own cells, such as 1,234, allow either."""
        if name_key(column) in self.notation.decimals:
            mark = self._decimal_as_in_training(column, ambiguous)
        else:
            mark = self._decimal_of_table(has_point="." in self._first(column, ambiguous))
        if mark is None:
            raise ValueError(
                f"{self.locate(column, ambiguous)} could hold a decimal mark or a thousands "
                "separator. Say which mark is the decimal one with --decimal . or --decimal ,"
            )
        return mark

    def _decimal_of_table(self, has_point: bool) -> DecimalMark | None:
        marks = self.proven_decimals or set(self.notation.decimals.values())
        if marks == {"."} or (has_point and not marks and not self.notation.semicolons):
            return "."
        if marks == {","} and (self.notation.semicolons or not has_point):
            return ","
        return None

    def _decimal_as_in_training(self, column: Hashable, ambiguous: Bools) -> DecimalMark | None:
        trained = self.notation.decimals[name_key(column)]
        seen = self.notation.ranges.get(name_key(column))
        suggested = self.proven_decimals or {"," if self.notation.semicolons else trained}
        if seen is None or trained in suggested:
            return trained
        # This file seems to be from another locale. The two readings differ by a factor of 1,000,
        # so the training values tell them apart.
        factors: dict[DecimalMark, float] = {}
        for mark in (trained, *suggested):
            values = self._read(column, mark).values[ambiguous]
            if not np.isnan(values).any() and seen.suits(values):
                factors[mark] = seen.factor_from_typical(values)
        return min(factors, key=lambda mark: factors[mark], default=None)

    def _settle_percentages(self, column: Hashable, reading: Numbers) -> Floats:
        """Among percentages, 6.0 is 6% and 0.06 may be so too. The training values tell which."""
        seen = self.notation.ranges.get(name_key(column))
        if seen is None:
            return reading.values
        expects_sign = self.notation.units.get(name_key(column)) == PERCENT
        differs = ((reading.symbols == PERCENT) != expects_sign) & (np.abs(reading.values) > 0)
        if not differs.any():
            return reading.values
        as_written = reading.values[differs]
        rescaled = as_written / 100 if expects_sign else as_written * 100
        # A spreadsheet stores the cell that it shows as 6% as the number 0.06.
        is_stored = not isinstance(self.frame[column].iloc[int(differs.argmax())], str)
        is_stored_share = is_stored and np.abs(as_written).max() <= 1 and seen.suits(as_written)
        chosen = _likelier(seen, as_written, rescaled)
        if chosen is None and is_stored_share:
            chosen = as_written
        if chosen is None:
            contrast = "lacks the % sign that" if expects_sign else "has a % sign, unlike what"
            raise self.fault(
                column,
                differs,
                f"{contrast} the column has in training, so its scale is unclear. Write the "
                "column's cells in one way",
            )
        values = reading.values.copy()
        values[differs] = chosen
        return values


def _likelier(seen: Range, first: Floats, second: Floats) -> Floats | None:
    """Of two readings of the same cells, the one that is clearly like the training values."""
    suitable = [values for values in (first, second) if seen.suits(values)]
    if len(suitable) == 1:
        return suitable[0]
    if suitable and len(np.unique(first)) >= _ENOUGH_VALUES:
        nearer = min(suitable, key=seen.factor_from_typical)
        # The readings differ by a factor of 100, so the other is then at least 20 times off.
        if seen.factor_from_typical(nearer) <= 5:
            return nearer
    return None


def _number_word(number: Any) -> str:
    is_whole = abs(number) < 1e30 and number == int(number)
    return str(int(number)) if is_whole else str(number)


def _word(spelling: str) -> str:
    """Spell a category one way: 2, 02 and 2.0 alike, and no apostrophe from a spreadsheet."""
    if code := _CODE.fullmatch(spelling):
        sign, whole, fraction = code.groups("")
        if len(fraction) != 3:  # Three digits may be a group of thousands: 10,000 is not 10.
            fraction = fraction.rstrip("0")
        return sign + whole + (f".{fraction}" if fraction else "")
    spelling = re.sub(r"^'(?=[=+@-])", "", spelling).replace("’", "'").replace("–", "-")
    ends_a_sentence = spelling.endswith(".") and spelling[-2:-1].isalpha()
    return spelling[:-1] if ends_a_sentence else spelling
