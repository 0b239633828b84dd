"""Leaving out the rows that are no examples: footnotes, totals, and those without a target."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from dualsvm._runtime.wording import counted, quote, quoted
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.target import rows_with_target
from dualsvm._tables.files.layout import TOTALS
from dualsvm._tables.names import name_key
from dualsvm._tables.types import TEXT

_MOST_FOOTNOTES = 10


def usable_rows(cells: Cells, target: Hashable | None) -> tuple[Cells, list[str]]:
    """The rows to learn from or to score, and a note on each kind that is left out."""
    frame = cells.frame
    notes = []
    if count := _count_footnotes(frame):
        start = frame.index[-count]
        notes.append(
            f"Left out {counted(count, 'row')} of notes below the table, from row {start}."
        )
        frame = frame.iloc[:-count]
    if _ends_in_totals(frame):
        notes.append(f"Left out row {frame.index[-1]}, which sums up the others.")
        frame = frame.iloc[:-1]
    if target is not None:
        has_target = rows_with_target(Cells(frame, cells.notation), target)
        if not has_target.any():
            raise ValueError(f"The target {quote(target)} has no value in any row")
        if not has_target.all():
            notes.append(_describe_rows_without_target(frame[target][~has_target]))
            frame = frame[has_target]
    if frame is cells.frame:
        return cells, notes  # It keeps the columns that it has parsed.
    return Cells(frame, cells.notation), notes


def _describe_rows_without_target(targets: pd.Series) -> str:
    rows = ", ".join(map(str, targets.index[:5])) + (", ..." if len(targets) > 5 else "")
    markers = sorted({str(cell).strip() for cell in targets.dropna()} - {""})
    cure = f" {quoted(markers)} counts as no value; --missing changes that." if markers else ""
    return f"Left out {counted(len(targets), 'row')} without a target ({rows}).{cure}"


def _count_footnotes(frame: pd.DataFrame) -> int:
    """Closing lines such as "Source: ...": set apart by an empty row, short, and new in wording."""
    tail = frame.iloc[-_MOST_FOOTNOTES - 1 :]
    for place in np.flatnonzero(np.diff(tail.index) > 1) + 1:
        closing = tail.iloc[place:].astype(TEXT).fillna("").map(name_key)
        right_half = closing.iloc[:, (frame.shape[1] + 1) // 2 :]
        first_cells = closing.iloc[:, 0]
        if not (right_half == "").all(axis=None) or not first_cells.str.contains("[ :]").all():
            continue
        earlier_cells = frame.iloc[: -len(closing), 0].drop_duplicates().map(name_key)
        if not earlier_cells.isin(first_cells).any():
            return len(closing)
    return 0


def _ends_in_totals(frame: pd.DataFrame) -> bool:
    first_cells = frame.iloc[:, 0]
    word = name_key(first_cells.iloc[-1]).rstrip(":")
    return word in TOTALS and not (first_cells.iloc[:-1].map(name_key) == word).any()
