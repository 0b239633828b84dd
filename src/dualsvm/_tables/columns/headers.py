"""Tables without a header: noticing one, and naming its columns."""

import numpy as np
import pandas as pd

from dualsvm._runtime.wording import counted, quoted
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.dates import DATE
from dualsvm._tables.columns.roles import holds_numbers
from dualsvm._tables.names import positions

_ROWS = 1000  # that the header is compared with


def check_header(cells: Cells, row: int) -> list[str]:
    """Stop if the header is in every way like the rows below it, and give a note if in most."""
    body, names = Cells(cells.frame[:_ROWS], cells.notation), list(cells.frame.columns)
    shown = ["" if name.startswith("Unnamed: ") else name for name in names]
    header = Cells(pd.DataFrame({"name": shown}), cells.notation)
    reading, words = header.try_numbers("name"), header.words("name")
    numbers = reading.values[~np.isnan(reading.values)]
    # As pandas numbers its columns, or as years do.
    is_numbered = len(numbers) > 1 and (np.diff(numbers) == 1).all() and numbers[0] % 1 == 0
    alike = unlike = 0
    for name, word, value, is_text in zip(
        names, words, reading.values, reading.unreadable, strict=True
    ):
        if not word:
            continue
        if holds_numbers(body, name, body.try_numbers(name)):
            if is_text:
                return []
            alike += not (is_numbered or np.isnan(value))
        elif word in (below := body.words(name)) or (
            DATE.fullmatch(word) and DATE.fullmatch(below[0])
        ):
            alike += 1
        else:
            unlike += 5 * len(set(below)) <= len(below)  # a name above a few categories
    advice = (
        f"Row {row} looks like data, and not like column names: {quoted(shown, 4)}. If it is, add "
        f"--no-header and name columns by position, from 1. If not, add --header-row {row}"
    )
    if alike and not unlike:
        raise ValueError(advice)
    return [f"{advice}."] if alike > unlike or (is_numbered and len(names) == 2) else []


def by_position(frame: pd.DataFrame, width: int, target: str) -> pd.DataFrame:
    """Name the columns as those of the training table, whose target they may lack."""
    names = positions(width)
    if frame.shape[1] == width - 1 and target in names:
        names.remove(target)
    if frame.shape[1] != len(names):
        without = f", or {width - 1} without the target" * (target in names)
        raise ValueError(
            f"The model knows its columns by position, so it needs {counted(width, 'column')}"
            f"{without}, and the table has {frame.shape[1]}. If the table has a header that "
            "numbers them from 1, add --header-row 1"
        )
    return frame.set_axis(names, axis=1)
