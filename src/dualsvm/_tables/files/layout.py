"""Finding a table among rows of cells: its header, and which of the rows are data.

Every row that holds anything becomes a row of the table, or is named in a note or an error.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, TypeAlias

import pandas as pd

from dualsvm._runtime.wording import counted
from dualsvm._tables.names import name_key, positions

Unreadable: TypeAlias = Literal["stop", "empty", "skip-row"]
Row: TypeAlias = list[Any]

HEAD = 100  # The separator and the header are looked for in so many rows.
TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}

_MARKDOWN_RULE = re.compile(r":?-{3,}:?")
_LABEL = re.compile(r"[^\W\d][\w ]*: ")  # As in "Source: the weather station".
_CELLS_IN_BATCH = 10**6


@dataclass(frozen=True)
class Layout:
    """What the user said about a file. The rest is inferred."""

    separator: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    header_row: int | None = None
    has_header: bool = True
    unreadable: Unreadable = "stop"


@dataclass(frozen=True)
class Table:
    """Raw cells. The index numbers the rows as a spreadsheet does, or from 1 in Parquet."""

    frame: pd.DataFrame
    separator: str | None = None  # Only a delimited file has one.
    has_byte_order_mark: bool = False
    left_out: Sequence[int] = ()  # The rows below the header that `notes` names as left out.
    notes: list[str] = field(default_factory=list)
    header_row: int | None = None  # Where the names stood, if they were a row like the others.


def listed(noun: str, numbers: Sequence[int]) -> str:
    """Name rows or lines in a message, as in "rows 3, 8"."""
    shown = ", ".join(map(str, numbers[:5]))
    if len(numbers) == 1:
        return f"{noun} {shown}"
    return f"{noun}s {shown}, ..." if len(numbers) > 5 else f"{noun}s {shown}"


def find_header(head: Sequence[Row], keys: set[str]) -> tuple[int, int]:
    """The first row that spans the table and has the most expected names, and their number."""
    rows = [_filled(row) for row in head]
    width = max(map(len, rows), default=0)
    matches = {
        place: len(keys.intersection(map(name_key, row)))
        for place, row in enumerate(rows)
        if len(row) > width / 2
    }
    if not any(matches.values()):
        # A line of a title seldom fills the table's width.
        matches = {place: 0 for place in matches if len(rows[place]) >= width - 1}
    return max(matches.items(), key=lambda item: item[1], default=(0, 0))


def build_table(
    path: Path,
    rows: Iterable[Row],
    layout: Layout,
    keys: set[str],
    dtype: Any,
    line_of: Callable[[int], int] = int,
) -> Table:
    """`keys` are the expected column names, and `line_of` gives the line that a row starts on."""
    rows = iter(rows)
    head = list(islice(rows, (layout.header_row or 0) + HEAD))
    if not layout.has_header:
        names = positions(_usual_length(head))
        body = _Body(path, names, len(names), layout.unreadable, line_of)
        frame = body.to_frame(enumerate(chain(head, rows), 1), dtype)
        if not frame.empty:
            frame = frame.set_axis(names, axis=1)
        return Table(frame, left_out=body.left_out, notes=body.notes())

    place = layout.header_row - 1 if layout.header_row else find_header(head, keys)[0]
    if place >= len(head) or not _filled(head[place]):
        return Table(pd.DataFrame())
    header = head[place]
    below = head[place + 1 :]
    notes = []
    titles = [number for number, row in enumerate(head[:place], 1) if _filled(row)]
    if titles and layout.header_row is None:
        notes.append(f"Left out {listed('row', titles)}, above the header in row {place + 1}.")
    if below and _is_markdown_rule(below[0]):
        below[0] = []
    if _has_row_names(header, below):
        header = ["", *header]
        notes.append("Each row has one cell more than the header, so its first is the row's name.")
    names = [_column_name(cell) for cell in header]
    if layout.header_row is None:
        _check_not_shifted(path, names, below, place + 1)

    body = _Body(path, names, _usual_length(below), layout.unreadable, line_of)
    frame = body.to_frame(enumerate(chain(below, rows), place + 2), dtype)
    if frame.empty:
        return Table(frame)
    notes += body.notes()
    if repeats := _find_repeats(path, frame, names):
        count = counted(len(repeats), "repeat")
        notes.append(f"Left out {count} of the header, from row {repeats[0]}.")
    frame = _name_columns(frame.drop(repeats), names)
    return Table(frame, left_out=body.left_out + repeats, notes=notes, header_row=place + 1)


class _Body:
    """Gives the rows below the header its width, and keeps account of those that lack it."""

    def __init__(
        self,
        path: Path,
        names: list[str],
        usual_length: int,
        policy: Unreadable,
        line_of: Callable[[int], int],
    ) -> None:
        self._path = path
        self._names = names
        self._policy = policy
        self._line_of = line_of
        # Separators may trail after the last name, and after the last cell of each row.
        self._named_length = max((at + 1 for at, name in enumerate(names) if name), default=0)
        self._usual_length = max(usual_length, self._named_length)
        self._remarks: list[int] = []
        self._skipped: list[int] = []
        self._padded: list[int] = []

    @property
    def left_out(self) -> list[int]:
        return self._remarks + self._skipped

    def notes(self) -> list[str]:
        notes = []
        for numbers, wording in [
            (self._remarks, "Left out {} of remarks ({})."),
            (self._skipped, "Left out {} with too few or too many cells ({})."),
            (self._padded, "Filled up {} with empty cells at the end ({})."),
        ]:
            if numbers:
                lines = listed("line", [self._line_of(number) for number in numbers[:6]])
                notes.append(wording.format(counted(len(numbers), "row"), lines))
        return notes

    def to_frame(self, rows: Iterable[tuple[int, Row]], dtype: Any) -> pd.DataFrame:
        width = len(self._names)
        data_rows = self._data_rows(rows)
        parts = []
        # Python's strings are large, so only one batch of them lives at a time.
        while batch := dict(islice(data_rows, _CELLS_IN_BATCH // (width + 1) + 1)):
            cells = [row[:width] + [""] * (width - len(row)) for row in batch.values()]
            parts.append(pd.DataFrame(cells, index=list(batch), dtype=dtype))
        return pd.concat(parts) if parts else pd.DataFrame()

    def _data_rows(self, rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
        footnotes: list[tuple[int, Row]] = []  # These are footnotes only if no data follow.
        follows_gap = False
        for number, row in rows:
            if not any(str(cell).strip() for cell in row):
                follows_gap = True
                continue
            fits = self._fits(row)
            if not fits and str(row[0]).startswith("#"):
                self._remarks.append(number)
            elif not fits and _may_be_footnote(row, is_set_apart=follows_gap or bool(footnotes)):
                footnotes.append((number, row))
            else:
                if footnotes:
                    yield from self._apply_policy(footnotes)
                    footnotes = []
                if fits:
                    yield number, row
                else:
                    yield from self._apply_policy([(number, row)])
            follows_gap = False
        self._remarks += [number for number, _ in footnotes]

    def _fits(self, row: Row) -> bool:
        if len(row) >= self._usual_length:
            return not _filled(row[len(self._names) :])
        if len(row) >= self._named_length and _filled(row[-1:]):
            return len(row) <= len(self._names)  # It lacks only the trailing separators.
        return _filled(row) == _filled(self._names)  # Above R's row names, the header is short.

    def _apply_policy(self, misfits: list[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
        for number, row in misfits:
            is_long = bool(_filled(row[len(self._names) :]))
            if self._policy == "skip-row":
                self._skipped.append(number)
            elif self._policy == "empty" and not is_long:
                self._padded.append(number)
                yield number, row
            else:
                raise ValueError(self._describe_misfit(number, row, is_long))

    def _describe_misfit(self, number: int, row: Row, is_long: bool) -> str:
        where = f"{self._path}, line {self._line_of(number)}: {counted(len(row), 'cell')}"
        if is_long:
            return (
                f"{where} under {len(self._names)} column names. Put a cell that holds the "
                "separator in quotation marks, or use --separator or --header-row if the table's "
                "layout was mistaken. --unreadable skip-row leaves such rows out"
            )
        return (
            f"{where} where the table has {self._usual_length}, so its values may be in the wrong "
            "columns. Add the missing cells. --unreadable skip-row leaves such rows out, and "
            "--unreadable empty takes their last cells to be the missing ones"
        )


def _filled(row: Sequence[Any]) -> list[str]:
    return [text for cell in row if (text := str(cell).strip())]


def _usual_length(rows: list[Row]) -> int:
    lengths = Counter(len(row) for row in rows if _filled(row))
    return max(lengths, key=lambda length: (lengths[length], length), default=0)


def _is_markdown_rule(row: Row) -> bool:
    cells = _filled(row)
    return len(cells) > 1 and all(map(_MARKDOWN_RULE.fullmatch, cells))


def _may_be_footnote(row: Row, is_set_apart: bool) -> bool:
    """Whether a row of the wrong length reads like "Source: ...", "(40 rows)" or "Total"."""
    first = str(row[0]).strip()
    if not any(map(str.isalpha, first)):
        return False
    if _LABEL.match(first) or name_key(first).rstrip(":") in TOTALS:
        return True
    return " " in first and (is_set_apart or len(row) == 1)


def _has_row_names(header: Row, below: list[Row]) -> bool:
    """R writes no header cell above row names. They never repeat, as the halves of 1,5 would."""
    rows = [row for row in below if _filled(row) and row != header]
    longer = [row for row in rows if len(row) == len(header) + 1]
    return (
        len(longer) > max(1, 0.9 * len(rows))
        and any(_filled(row[-1:]) for row in longer)
        and len({row[0] for row in longer}) == len(longer)
    )


def _check_not_shifted(path: Path, names: list[str], below: list[Row], number: int) -> None:
    """A spreadsheet pads R's short header at its end, so each name is one column too far left."""
    unnamed = max(at + 1 for at, name in enumerate(names) if name)
    rows = [row for row in below if _filled(row)]
    n_filled = sum(1 for row in rows if _filled(row[unnamed : unnamed + 1]))
    if unnamed < len(names) and 2 * n_filled > len(rows):
        raise ValueError(
            f"{path}, row {number}: the header has no name for column {unnamed + 1}, which holds "
            "data, so its names may be shifted. If the first column holds the rows' names, move "
            "the header one cell to the right. If not, name the last column or add "
            f"--header-row {number}"
        )


def _find_repeats(path: Path, frame: pd.DataFrame, names: list[str]) -> list[int]:
    """The rows that repeat the header. A lone name, or names such as 0 and 1, could be data."""
    keys = [name_key(name) for name in names if name]
    if len(keys) < 2 or not any(map(str.isalpha, "".join(keys))):
        return []
    first = frame[next(column for column, name in enumerate(names) if name)]
    # `name_key` is too slow for every cell, so a look at the first letter comes before it.
    known = set(keys)
    initials = {key[:1] for key in keys}
    cells = [cell for cell in first.unique().tolist() if str(cell).strip()[:1].lower() in initials]
    cells = [cell for cell in cells if name_key(_column_name(cell)) in known]
    suspects = frame[first.isin([*cells, *names]) & (first != "")]
    repeats = []
    for number, *row in suspects.itertuples(name=None):
        found = [name_key(_column_name(cell)) for cell in row if _filled([cell])]
        if found == keys:
            repeats.append(number)
        elif len(keys) > 2 and sorted(found) == sorted(keys):
            raise ValueError(
                f"{path}, row {number} repeats the header with its columns in another order. "
                "Put the columns of the joined tables in one order"
            )
    return repeats


def _name_columns(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Drop the columns with neither a name nor a value, and name the others as pandas would."""
    kept = [place for place, name in enumerate(names) if name or _filled(frame[place])]
    return frame[kept].set_axis([names[place] or f"Unnamed: {place}" for place in kept], axis=1)


def _column_name(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
