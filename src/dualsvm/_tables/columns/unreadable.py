"""What `--unreadable` does about cells that are not of their column's kind."""

from collections.abc import Callable
from typing import TypeVar

from dualsvm._runtime.wording import counted, quote, quoted
from dualsvm._tables.columns.cells import Cells, UnreadableCells
from dualsvm._tables.files.layout import Unreadable, listed

Result = TypeVar("Result")


def read_despite_faults(
    read: Callable[[Cells], Result], cells: Cells, policy: Unreadable
) -> tuple[Result, Cells, list[str]]:
    """Call `read`, emptying the cells that it refuses or skipping their rows until it succeeds.

    Returns its result, the cells that it was last given, and a note on each change.
    """
    notes: list[str] = []
    while True:
        try:
            return read(cells), cells, notes
        except UnreadableCells as fault:
            if policy == "stop":
                raise ValueError(
                    f"{fault}. To go on, add --unreadable empty or --unreadable skip-row"
                ) from None
            if len(fault.rows) == len(cells.frame):
                raise ValueError(f"{fault}. No cell of that column can be read") from None
            notes.append(_describe(cells, fault, policy))
            cells = _mend(cells, fault, policy)


def _mend(cells: Cells, fault: UnreadableCells, policy: Unreadable) -> Cells:
    if policy == "skip-row":
        return Cells(cells.frame.drop(fault.rows), cells.notation)
    frame = cells.frame.copy()
    frame[fault.column] = frame[fault.column].mask(frame.index.isin(fault.rows))
    return Cells(frame, cells.notation)


def _describe(cells: Cells, fault: UnreadableCells, policy: Unreadable) -> str:
    examples = quoted(cells.frame.loc[fault.rows, fault.column].astype(str).unique(), 3)
    where = f"{quote(fault.column)} ({listed('row', fault.rows)}): {examples}"
    if policy == "skip-row":
        return f"Left out {counted(len(fault.rows), 'row')} with an unreadable cell in {where}."
    return f"Took {counted(len(fault.rows), 'unreadable cell')} as empty in {where}."
