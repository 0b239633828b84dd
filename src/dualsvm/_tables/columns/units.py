"""Recognising a column of numbers that share one unit, such as 39.1 mm."""

import re
from collections.abc import Hashable
from dataclasses import replace

import pandas as pd

from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.roles import FEW
from dualsvm._tables.names import name_key, tidy

_QUANTITY = re.compile(
    r"[+−-]?[\d.,][\d.,' ]*?(?<=\d)( ?)([^\d\s.,:'+-][^\s,]{0,11}(?: [^\W\d]{1,4})?)"
)
_NO_UNITS = {"st", "nd", "rd", "th", "am", "pm"}


def with_units(cells: Cells, columns: list[Hashable]) -> Cells:
    """The same cells, with the unit known of each of these columns that has one."""
    found = {name_key(column): unit for column in columns if (unit := _unit_of(cells, column))}
    if not found:
        return cells
    return Cells(cells.frame, replace(cells.notation, units={**cells.notation.units, **found}))


def _unit_of(cells: Cells, column: Hashable) -> str | None:
    """Every cell must then be a number. A few may go without the unit, as 0 often does."""
    reading, series = cells.try_numbers(column), cells.frame[column]
    if reading.unreadable.sum() * 2 <= pd.notna(reading.values).sum():
        return None
    sample = [tidy(cell) for cell in series[reading.unreadable].astype(str).unique()[:200]]
    matches = [match for cell in sample if (match := _QUANTITY.fullmatch(cell))]
    if len(sample) < 2 or len(matches) < len(sample):
        return None
    unit = max((match[2] for match in matches), key=len)
    is_bare_letter = unit.isalpha() and len(unit) == 1 and not any(match[1] for match in matches)
    is_code = is_bare_letter and len(sample) <= FEW and all(m[0][:-1].isdigit() for m in matches)
    if unit.split()[0].lower() in _NO_UNITS or is_code:  # 3G and 4G are names
        return None
    trial = Cells(cells.frame, replace(cells.notation, units={name_key(column): unit}))
    return None if trial.try_numbers(column).unreadable.any() else unit
