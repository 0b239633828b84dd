"""Headers that are missing, and headers with a second row of units."""

import numpy as np
import pandas as pd

from dualsvm._runtime.wording import counted, quoted
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.dates import DATE
from dualsvm._tables.columns.roles import QUANTITY, holds_numbers
from dualsvm._tables.names import positions

_ROWS_COMPARED = 1000


def check_header(cells: Cells, row: int) -> list[str]:
    """Stop if the header is in every way like the rows below it, and give a note if in most."""
    body = Cells(cells.frame[:_ROWS_COMPARED], cells.notation)
    names = list(cells.frame.columns)
    shown = ["" if name.startswith("Unnamed: ") else name for name in names]
    header = Cells(pd.DataFrame({"name": shown}), cells.notation)
    reading = header.try_numbers("name")
    numbers = reading.values[~np.isnan(reading.values)]
    # Consecutive numbers are names: pandas numbers its columns, and tables are laid out by year.
    is_numbered = len(numbers) > 1 and (np.diff(numbers) == 1).all() and numbers[0] % 1 == 0
    alike = 0
    unlike = 0
    for name, word, value, is_text in zip(
        names, header.words("name"), reading.values, reading.unreadable, strict=True
    ):
        if not word:
            continue
        if holds_numbers(body, name, body.try_numbers(name)):
            if is_text:
                return []  # A word above numbers is surely a name.
            if not is_numbered and not np.isnan(value):
                alike += 1
            continue
        below = body.words(name)
        if word in below or (DATE.fullmatch(word) and DATE.fullmatch(below[0])):
            alike += 1
        elif 5 * len(set(below)) <= len(below):
            unlike += 1  # A new word above a few categories is likely to be their name.
    advice = (
        f"Row {row} looks like data, and not like column names: {quoted(shown, 4)}. If it is, add "
        f"--no-header and name columns by position, from 1. If not, add --header-row {row}"
    )
    if alike and not unlike:
        raise ValueError(advice)
    return [f"{advice}."] if alike > unlike or (is_numbered and len(names) == 2) else []


def starts_with_units(cells: Cells) -> bool:
    """Whether the first row holds no data, but words such as "kg" above the columns of numbers."""
    first_row = Cells(pd.DataFrame({"cell": cells.frame.iloc[0].to_numpy(object)}), cells.notation)
    reading = first_row.try_numbers("cell")
    if len(cells.frame) < 3 or not np.isnan(reading.values).all() or not reading.unreadable.any():
        return False
    body = Cells(cells.frame[1:_ROWS_COMPARED], cells.notation)
    units = set()
    for name, word in zip(cells.frame.columns, first_row.words("cell"), strict=True):
        if not word:
            continue
        if holds_numbers(body, name, body.try_numbers(name)):
            units.add(word)
        elif word in body.words(name) or QUANTITY.fullmatch(word) or DATE.fullmatch(word):
            return False
    return len(units) >= 2  # One word, such as "unknown", may be a row's only fault.


def by_position(frame: pd.DataFrame, width: int, target: str) -> pd.DataFrame:
    """Name the columns as those of the training table, whose target they may lack."""
    names = positions(width)
    if frame.shape[1] == width - 1 and target in names:
        names.remove(target)
    if frame.shape[1] != len(names):
        without = f", or {width - 1} without the target" if target in names else ""
        raise ValueError(
            f"The model knows its columns by position, so it needs {counted(width, 'column')}"
            f"{without}, and the table has {frame.shape[1]}. If the table has a header that "
            "numbers them from 1, add --header-row 1"
        )
    return frame.set_axis(names, axis=1)
