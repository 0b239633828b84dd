"""Recognising the unit that a column's numbers share, as in 39.1 mm, R$1,000 or 15%."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from dualsvm._tables.columns.amounts import PERCENT, split_currency
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.roles import FEW, QUANTITY
from dualsvm._tables.names import name_key, tidy

_NO_UNITS = {"st", "nd", "rd", "th", "am", "pm"}
_SAMPLE_SIZE = 1000
_LEAST_SHARE = 0.75  # Of the filled cells, so many must be numbers in the column's unit.


def unit_of(cells: Cells, column: Hashable) -> str | None:
    """A few cells may go without the unit, as 0 often does, and a few may be unreadable."""
    reading = cells.try_numbers(column)
    n_numbers = np.count_nonzero(~np.isnan(reading.values))
    if 2 * reading.unreadable.sum() > n_numbers:
        return _written_unit(cells, column)
    symbols = Counter(reading.symbols[reading.symbols != ""])
    if not symbols:
        return None
    symbol, count = symbols.most_common(1)[0]
    # A currency is the column's however few cells show it. A percent sign changes the value, so
    # most cells must have it.
    if symbol == PERCENT and 2 * count < np.count_nonzero(np.abs(reading.values) > 0):
        return None
    return symbol


def _written_unit(cells: Cells, column: Hashable) -> str | None:
    """The word that most of the column's numbers end in."""
    unread = cells.frame[column][cells.try_numbers(column).unreadable]
    step = len(unread) // _SAMPLE_SIZE + 1
    sample = [split_currency(tidy(str(cell)))[0] for cell in unread.iloc[::step].tolist()]
    matches = [match for cell in sample if (match := QUANTITY.fullmatch(cell))]
    spellings = {match[0] for match in matches}
    if len(spellings) < 2 or 2 * len(matches) < len(sample):
        return None
    unit = Counter(match["unit"] for match in matches).most_common(1)[0][0]
    if unit.split()[0].lower() in _NO_UNITS:
        return None
    are_names = all(re.fullmatch(r"\d+[^\W\d]", cell) for cell in spellings)  # Such as 3G and 4G.
    if are_names and len(spellings) <= FEW:
        return None
    notation = replace(cells.notation, units={name_key(column): unit})
    trial = cells.with_notation(notation).try_numbers(column)
    values = trial.values[~np.isnan(trial.values)]
    n_faulty = trial.unreadable.sum()
    # With few values, odd cells that repeat are levels of a scale, such as "10+ years".
    least_share = _LEAST_SHARE if len(pd.unique(values)) > FEW else 0.9
    return unit if len(values) >= least_share * (len(values) + n_faulty) else None
