"""Learning how a training table writes its numbers, so that new rows can be read alike."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from dualsvm._runtime.types import Floats
from dualsvm._tables.columns.amounts import PERCENT, currency_of
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.notation import DecimalMark, Range
from dualsvm._tables.columns.roles import holds_numbers
from dualsvm._tables.columns.units import unit_of
from dualsvm._tables.names import name_key


def learn_conventions(cells: Cells, columns: Sequence[Hashable]) -> Cells:
    """The same cells, with the unit, decimal mark and range known of each column of numbers."""
    units = {name_key(column): unit for column in columns if (unit := unit_of(cells, column))}
    cells = cells.with_notation(replace(cells.notation, units=units))

    numeric = [each for each in columns if holds_numbers(cells, each, cells.try_numbers(each))]
    decimals = {name_key(each): mark for each in numeric if (mark := _implied_decimal(cells, each))}
    cells = cells.with_notation(replace(cells.notation, decimals=dict(decimals)))

    ranges = {}
    for column in numeric:
        key = name_key(column)
        reading = cells.settled_numbers(column)
        if reading.decimal is not None:
            decimals[key] = reading.decimal
        # The scale of a stray percentage, or of a stray bare number, is judged by the others.
        is_usual = (reading.symbols == PERCENT) == (units.get(key) == PERCENT)
        values = reading.values[(is_usual | (reading.values == 0)) & np.isfinite(reading.values)]
        if len(values):
            ranges[key] = Range.of(values)
    return cells.with_notation(replace(cells.notation, decimals=decimals, ranges=ranges))


def _implied_decimal(cells: Cells, column: Hashable) -> DecimalMark | None:
    """If the marks in cells such as 1,200 must separate thousands, the other mark."""
    reading = cells.try_numbers(column)
    if not reading.ambiguous.any():
        return None
    example = str(cells.frame[column].iloc[int(reading.ambiguous.argmax())])
    has_comma = "," in example.rstrip(",")
    # The reading takes a point for the decimal mark, and a comma for a separator of thousands.
    marked = np.abs(reading.values[reading.ambiguous])
    as_thousands = marked if has_comma else np.round(1000 * marked)
    unmarked = np.abs(reading.values[~reading.ambiguous & (np.abs(reading.values) > 0)])

    # Money has three decimals only at the fuel pump, and then the last two are not 00.
    is_money = currency_of(cells.notation.units.get(name_key(column), "")) is not None
    is_round = as_thousands % 100 == 0
    # Where nothing speaks for decimal commas, it takes less to show that commas group digits.
    may_group = has_comma and not cells.notation.semicolons and "," not in cells.proven_decimals
    if (
        _continues_column(as_thousands, unmarked)
        or (is_money and is_round.any())
        or (may_group and (is_money or is_round.mean() > 0.5))
    ):
        return "." if has_comma else ","
    return None


def _continues_column(as_thousands: Floats, unmarked: Floats) -> bool:
    """Beside 850 and 990, the cell 1,200 continues the column as 1200, and not as 1.2."""
    unmarked = unmarked[unmarked != 999]  # That is a common code for "no value".
    if not len(unmarked) or unmarked.max() >= 1000:
        return False
    # A program that writes 850 for 850.000 would also write 1.25 for 1.250. If many cells have
    # three digits after the mark, it did not, so a single unmarked number is evidence enough.
    is_enough = len(np.unique(unmarked)) >= 3 or len(np.unique(as_thousands)) >= 20
    as_decimals = as_thousands / 1000
    return is_enough and bool(np.median(unmarked) >= max(100, 10 * np.median(as_decimals)))
