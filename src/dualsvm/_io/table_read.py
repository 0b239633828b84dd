"""Reading a table's cells from CSV, TSV, Parquet and spreadsheet files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from dualsvm._io.text import UNPACKING_ERRORS, is_compressed, opener
from dualsvm._runtime.wording import counted, quoted
from dualsvm._tables.cells import TEXT
from dualsvm._tables.names import name_key

DELIMITED = {".csv", ".tsv", ".tab"}
PARQUET = {".parquet", ".pq"}
SPREADSHEET = {".xlsx", ".xlsm", ".xls", ".ods"}

_SEPARATORS = "\t;|,"  # on a tie the first wins: commas also stand in numbers and in prose
_HEAD = 100  # rows in which to look for the separator and the header
_BYTE_ORDER_MARK = "\ufeff"
_LONGEST_CELL = 2**31 - 1  # the csv module's own limit is below the length of some free text


@dataclass(frozen=True)
class Layout:
    """What the user said about a file. The rest is inferred."""

    separator: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    header_row: int | None = None


@dataclass(frozen=True)
class Table:
    """Raw cells. The index numbers the rows as a spreadsheet does, or from 1 in Parquet."""

    frame: pd.DataFrame
    separator: str | None = None  # of a delimited file
    has_byte_order_mark: bool = False
    repeated_headers: Sequence[int] = ()  # rows left out, as where two files were joined

    @property
    def notes(self) -> list[str]:
        if not (rows := self.repeated_headers):
            return []
        return [f"Left out {counted(len(rows), 'repeat')} of the header, from row {rows[0]}."]


def format_suffix(path: Path) -> str:
    """The suffix that tells the format: .csv for both a.CSV and a.csv.gz."""
    return (Path(path.stem) if is_compressed(path) else path).suffix.lower()


def is_table(path: Path) -> bool:
    return format_suffix(path) in DELIMITED | PARQUET | SPREADSHEET


def read_table(path: Path, layout: Layout, expected: Sequence[str] = ()) -> Table:
    """Read a table. The `expected` column names help to find its sheet and its header."""
    keys = set(map(name_key, expected))
    if format_suffix(path) in PARQUET:
        table = Table(_read_parquet(path))
    elif format_suffix(path) in SPREADSHEET:
        table = _read_spreadsheet(path, layout, keys)
    else:
        table = _read_delimited(path, layout, keys)
    if table.frame.empty:
        raise ValueError(f"{path} has no rows of data below a row of column names")
    if repeated := [name for name, count in Counter(table.frame.columns).items() if count > 1]:
        raise ValueError(
            f"{path} has several columns named {quoted(repeated)}. Rename them, or use "
            "--header-row if the names are in another row"
        )
    return table


def _read_bytes(path: Path) -> bytes:
    with opener(path)(path, "rb") as stream:
        try:
            return stream.read()
        except UNPACKING_ERRORS as error:
            raise _unreadable(path, "what its name says", error) from None


def _unreadable(path: Path, kind: str, error: Exception) -> ValueError:
    return ValueError(f"{path} is damaged, or is not {kind}: {error}")


def _read_parquet(path: Path) -> pd.DataFrame:
    data = _read_bytes(path)
    try:
        frame = pd.read_parquet(io.BytesIO(data), dtype_backend="numpy_nullable")
    except (pyarrow.ArrowException, OSError) as error:
        raise _unreadable(path, "a Parquet file", error) from None
    # pandas keeps a named index apart, but to everybody else it is a column.
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    return frame.set_axis(range(1, len(frame) + 1)).rename(columns=lambda name: str(name).strip())


def _read_spreadsheet(path: Path, layout: Layout, keys: set[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    data = _read_bytes(path)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
            if layout.sheet is None or name_key(name) == name_key(layout.sheet)
        }
    except CalamineError as error:
        raise _unreadable(path, "a spreadsheet", error) from None
    if not sheets:
        names = quoted(book.sheet_names)
        raise ValueError(f"{path} has no sheet {layout.sheet!r}. Its sheets are {names}")
    rows = _choose_sheet(path, sheets, keys)
    return _build_table(path, rows, layout.header_row, keys, object)


def _choose_sheet(path: Path, sheets: dict[str, list[Any]], keys: set[str]) -> list[Any]:
    matches = {name: _find_header(rows[:_HEAD], keys)[1] for name, rows in sheets.items() if rows}
    best = [name for name, count in matches.items() if count == max(matches.values())]
    if len(best) > 1 and matches[best[0]]:
        raise ValueError(
            f"{path} has such a table on each of the sheets {quoted(best)}. Choose one with --sheet"
        )
    return max((sheets[name] for name in best), key=len, default=[])


def _read_delimited(path: Path, layout: Layout, keys: set[str]) -> Table:
    text = _read_text(path, layout.encoding)
    is_marked = text.startswith(_BYTE_ORDER_MARK)
    # Joined files have several marks, and databases pad their text with NUL.
    text = text.replace(_BYTE_ORDER_MARK, "").replace("\0", "")
    csv.field_size_limit(_LONGEST_CELL)
    head = list(islice(io.StringIO(text, newline=""), _HEAD))
    separator = layout.separator or max(_SEPARATORS, key=lambda mark: _regularity(head, mark, keys))
    table = _build_table(path, _split_rows(path, text, separator), layout.header_row, keys, TEXT)
    return replace(table, separator=separator, has_byte_order_mark=is_marked)


def _read_text(path: Path, encoding: str) -> str:
    try:
        return _read_bytes(path).decode(encoding)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text.\n"
            "If it is a spreadsheet, Parquet or compressed, its name must say so: .xlsx, .parquet, "
            ".csv.gz. If it is a ZIP archive, unpack it.\n"
            "If it is text, save it as UTF-8 or name its encoding, as in --encoding cp1252 "
            "(Excel's CSV in the West) or --encoding utf-16 (its Unicode text)"
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding") from None


def _regularity(lines: list[str], separator: str, keys: set[str]) -> tuple[int, float]:
    """How well a separator does: the expected names it finds, then its rows of equal width."""
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return 0, 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    no_split = 0.5 if separator == "," else 0
    return _find_header(rows, keys)[1], max(widths.values(), default=no_split)


def _split_rows(path: Path, text: str, separator: str) -> Iterator[list[str]]:
    lines = io.StringIO(_without_padding(text, separator), newline="")
    # Without `strict`, one stray quotation mark would swallow the rest of the file in silence.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for row in reader:
            yield row
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {start}: {error}. A cell that starts with a quotation mark must end "
            'with one, and any inside it must be doubled ("")'
        ) from None


def _without_padding(text: str, separator: str) -> str:
    """Drop the spaces after quoted cells, which the strict reader would refuse."""
    if separator == " " or '" ' not in text:
        return text
    quoted_cell = rf'(?<![^{re.escape(separator)}\r\n]) *+"[^"]*+(?:""[^"]*+)*+"'
    return re.sub(f"({quoted_cell}) *", r"\1", text)


def _filled(row: Sequence[Any]) -> list[str]:
    return [text for cell in row if (text := str(cell).strip())]


def _find_header(head: Sequence[Sequence[Any]], keys: set[str]) -> tuple[int, int]:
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


def _build_table(
    path: Path, rows: Iterable[list[Any]], header_row: int | None, keys: set[str], dtype: Any
) -> Table:
    rows = iter(rows)
    head = list(islice(rows, header_row or _HEAD))
    place = header_row - 1 if header_row else _find_header(head, keys)[0]
    if place >= len(head) or not _filled(head[place]):
        return Table(pd.DataFrame())
    names = [_column_name(cell) for cell in head[place]]
    body = _fit_rows(path, enumerate(chain(head[place + 1 :], rows), place + 2), len(names))
    # Python's strings are large, so only a batch of them lives at a time.
    batches = iter(lambda: dict(islice(body, 10**6 // len(names) + 1)), {})
    parts = [pd.DataFrame(list(each.values()), index=list(each), dtype=dtype) for each in batches]
    if not parts:
        return Table(pd.DataFrame())
    frame = pd.concat(parts)
    repeats = _find_repeats(frame, head[place])
    frame = frame.drop(repeats)
    kept = [place for place, name in enumerate(names) if name or _filled(frame[place])]
    frame = frame[kept].set_axis([names[place] or f"Unnamed: {place}" for place in kept], axis=1)
    return Table(frame, repeated_headers=repeats)


def _find_repeats(frame: pd.DataFrame, header: list[Any]) -> list[int]:
    """The rows that repeat the header. A lone name, or names such as 0 and 1, could be data."""
    if len(_filled(header)) < 2 or not any(map(str.isalpha, "".join(_filled(header)))):
        return []
    alike = frame[frame[0] == header[0]].itertuples(name=None)
    return [number for number, *row in alike if row == header]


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
