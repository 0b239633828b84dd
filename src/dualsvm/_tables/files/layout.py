"""Finding a table among rows of cells: its header, and which of the rows are data."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from dualsvm._runtime.wording import counted
from dualsvm._tables.names import name_key, positions

HEAD = 100  # rows in which to look for the separator and the header
_RULE = re.compile(r":?-{3,}:?")  # under the header of a Markdown table


@dataclass(frozen=True)
class Layout:
    """What the user said about a file. The rest is inferred."""

    separator: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    header_row: int | None = None
    has_header: bool = True


@dataclass(frozen=True)
class Table:
    """Raw cells. The index numbers the rows as a spreadsheet does, or from 1 in Parquet."""

    frame: pd.DataFrame
    separator: str | None = None  # of a delimited file
    has_byte_order_mark: bool = False
    repeated_headers: Sequence[int] = ()  # rows left out, as where two files were joined
    notes: list[str] = field(default_factory=list)
    header_row: int | None = None  # where the names stood, if they were a row like the others


def _filled(row: Sequence[Any]) -> list[str]:
    return [text for cell in row if (text := str(cell).strip())]


def find_header(head: Sequence[Sequence[Any]], keys: set[str]) -> tuple[int, int]:
    """The first row that spans the table and has the most expected names, and their number."""
    rows = [_filled(row) for row in head]
    width = max(map(len, rows), default=0)
    matches = {
        place: len(keys.intersection(map(name_key, row)))
        for place, row in enumerate(rows)
        if len(row) > width / 2
    }
    if not any(matches.values()):  # a line of a title seldom fills the table's width
        matches = {place: 0 for place in matches if len(rows[place]) >= width - 1}
    return max(matches.items(), key=lambda item: item[1], default=(0, 0))


def build_table(
    path: Path, rows: Iterable[list[Any]], layout: Layout, keys: set[str], dtype: Any
) -> Table:
    rows = iter(rows)
    head = list(islice(rows, (layout.header_row or 0) + HEAD))
    if not layout.has_header:
        names = positions(max((len(row) for row in head if _filled(row)), default=0))
        frame = _as_frame(path, enumerate(chain(head, rows), 1), len(names), dtype)
        return Table(frame if frame.empty else frame.set_axis(names, axis=1))
    place = layout.header_row - 1 if layout.header_row else find_header(head, keys)[0]
    if place >= len(head) or not _filled(head[place]):
        return Table(pd.DataFrame())
    header, below, notes = head[place], head[place + 1 :], []
    if below and len(marks := _filled(below[0])) > 1 and all(map(_RULE.fullmatch, marks)):
        below[0] = []
    if _has_row_names(header, below):
        header = ["", *header]
        notes.append("Each row has one cell more than the header, so its first is the row's name.")
    names = [_column_name(cell) for cell in header]
    frame = _as_frame(path, enumerate(chain(below, rows), place + 2), len(names), dtype)
    if frame.empty:
        return Table(frame)
    if repeats := _find_repeats(path, frame, names):
        notes.append(
            f"Left out {counted(len(repeats), 'repeat')} of the header, from row {repeats[0]}."
        )
    frame = frame.drop(repeats)
    kept = [column for column, name in enumerate(names) if name or _filled(frame[column])]
    frame = frame[kept].set_axis([names[at] or f"Unnamed: {at}" for at in kept], axis=1)
    return Table(frame, repeated_headers=repeats, notes=notes, header_row=place + 1)


def _as_frame(
    path: Path, rows: Iterable[tuple[int, list[Any]]], width: int, dtype: Any
) -> pd.DataFrame:
    body = _fit_rows(path, rows, width)
    # Python's strings are large, so only a batch of them lives at a time.
    batches = iter(lambda: dict(islice(body, 10**6 // (width + 1) + 1)), {})
    parts = [pd.DataFrame(list(each.values()), index=list(each), dtype=dtype) for each in batches]
    return pd.concat(parts) if parts else pd.DataFrame()


def _has_row_names(header: list[Any], below: list[list[Any]]) -> bool:
    """R writes no header cell above them. They never repeat, as the halves of 1,5 would."""
    rows = [row for row in below if _filled(row) and row != header]
    return (
        len(rows) > 1
        and all(len(row) == len(header) + 1 for row in rows)
        and any(_filled(row[-1:]) for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )


def _find_repeats(path: Path, frame: pd.DataFrame, names: list[str]) -> list[int]:
    """The rows that repeat the header. A lone name, or names such as 0 and 1, could be data."""
    keys = list(map(name_key, _filled(names)))
    if len(keys) < 2 or not any(map(str.isalpha, "".join(keys))):
        return []
    first = frame[next(column for column, name in enumerate(names) if name)]
    initials, known = {key[:1] for key in keys}, set(keys)  # name_key is too slow for every cell
    cells = [cell for cell in first.unique().tolist() if str(cell).strip()[:1].lower() in initials]
    cells = [cell for cell in cells if name_key(_column_name(cell)) in known]
    frame = frame[first.isin([*cells, *names]) & (first != "")]
    repeats = []
    for number, *row in frame.itertuples(name=None):
        found = [name_key(_column_name(cell)) for cell in row if _filled([cell])]
        if found == keys:
            repeats.append(number)
        elif len(keys) > 2 and sorted(found) == sorted(keys):
            raise ValueError(
                f"{path}, row {number} repeats the header with its columns in another order. "
                "Put the columns of the joined tables in one order"
            )
    return repeats


def _column_name(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _fit_rows(
    path: Path, rows: Iterable[tuple[int, list[Any]]], width: int
) -> Iterator[tuple[int, list[Any]]]:
    """Skip empty rows, and give the others the header's width."""
    for number, row in rows:
        if _filled(row[width:]):
            raise ValueError(
                f"{path}, row {number}: {len(row)} cells under {width} column names. Put a cell "
                "that holds the separator in quotation marks, or use --separator or --header-row "
                "if the table's layout was mistaken"
            )
        if any(str(cell).strip() for cell in row):
            yield number, row[:width] + [""] * (width - len(row))
