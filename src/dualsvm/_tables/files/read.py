"""Reading a table's cells from CSV, TSV, JSON, Parquet and spreadsheet files."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from dualsvm._runtime.text_files import UNPACKING_ERRORS, has_compression_suffix, opener
from dualsvm._runtime.wording import quote, quoted
from dualsvm._tables.files.delimited import read_delimited
from dualsvm._tables.files.json_records import begins_as_json, read_json
from dualsvm._tables.files.layout import HEAD, Layout, Table, build_table, find_header
from dualsvm._tables.names import name_key, positions

DELIMITED = {".csv", ".tsv", ".tab"}
JSON_LINES = {".jsonl", ".ndjson"}
JSON = {".json", *JSON_LINES}
PARQUET = {".parquet", ".pq"}
SPREADSHEET = {".xlsx", ".xlsm", ".xls", ".ods"}

# How a file begins if it is no table that we read, whatever its name, and what to do about it.
_OTHER_FORMATS = {
    rb"PK\x03\x04": "a ZIP archive. Unpack it",
    rb"\x1f\x8b\x08": "compressed with gzip. Unpack it, or end its name in .gz",
    rb"BZh\d1AY&SY": "compressed with bzip2. Unpack it, or end its name in .bz2",
    rb"\xfd7zXZ\x00": "compressed with xz. Unpack it, or end its name in .xz",
    rb"(?i)(\xef\xbb\xbf)?(\s++|%[^\r\n]*+)*+@relation\s": (
        "in Weka's ARFF format. Save it as CSV, or keep only the lines below @data and add "
        "--no-header"
    ),
}
_OLD_SPREADSHEET = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def format_suffix(path: Path) -> str:
    """The suffix that tells the format: .csv for both a.CSV and a.csv.gz."""
    return (Path(path.stem) if has_compression_suffix(path) else path).suffix.lower()


def is_table(path: Path) -> bool:
    return format_suffix(path) in DELIMITED | JSON | PARQUET | SPREADSHEET or path.is_dir()


def read_table(path: Path, layout: Layout, expected: Sequence[str] = ()) -> Table:
    """Read a table. The `expected` column names help to find its sheet and its header."""
    keys = set(map(name_key, expected)) if layout.has_header else set()
    table = _read(path, layout, keys)
    if table.frame.empty:
        below = " below a row of column names" if layout.has_header else ""
        raise ValueError(f"{path} has no rows of data{below}")
    repeated = [name for name, count in Counter(table.frame.columns).items() if count > 1]
    if repeated:
        raise ValueError(
            f"{path} has several columns named {quoted(repeated)}. Rename them, or use "
            "--header-row if the names are in another row, or --no-header if there are none"
        )
    return table


def _read(path: Path, layout: Layout, keys: set[str]) -> Table:
    if path.is_dir():
        return _read_parquet(path, path, "a folder of Parquet files", layout)
    data = _read_bytes(path)
    suffix = format_suffix(path)
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        suffix = ".parquet"
    elif _is_workbook(data):
        suffix = ".xlsx"
    else:
        _refuse_other_formats(path, data)
    if suffix in PARQUET:
        return _read_parquet(path, io.BytesIO(data), "a Parquet file", layout)
    if suffix in SPREADSHEET:
        return _read_spreadsheet(path, data, layout, keys)
    text = _decode(path, data, layout.encoding)
    if suffix in JSON or (layout.separator is None and begins_as_json(text)):
        return read_json(path, text, layout)
    return read_delimited(path, text, layout, keys)


def _decode(path: Path, data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        line = len(re.findall(r"\r\n?|\n", before)) + 1
        raise ValueError(
            f"{path}, line {line}: the byte {error.object[error.start]:#04x} is not {encoding} "
            "text. Correct that line, or if the whole file has another encoding, save it as UTF-8 "
            "or name the encoding, as in --encoding cp1252 (Excel's CSV in the West) or "
            "--encoding utf-16 (its Unicode text)"
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding") from None


def _read_bytes(path: Path) -> bytes:
    with opener(path)(path, "rb") as stream:
        try:
            return stream.read()
        except UNPACKING_ERRORS as error:
            raise _unreadable(path, "what its name says", error) from None


def _unreadable(path: Path, kind: str, error: Exception) -> ValueError:
    return ValueError(f"{path} is damaged, or is not {kind}: {error}")


def _is_workbook(data: bytes) -> bool:
    if not data.startswith(b"PK\x03\x04"):
        return data.startswith(_OLD_SPREADSHEET)
    try:
        return not _WORKBOOK_MEMBERS.isdisjoint(zipfile.ZipFile(io.BytesIO(data)).namelist())
    except (zipfile.BadZipFile, NotImplementedError):
        return True  # The spreadsheet reader will say that the file is damaged.


def _refuse_other_formats(path: Path, data: bytes) -> None:
    for beginning, verdict in _OTHER_FORMATS.items():
        if re.match(beginning, data):
            raise ValueError(f"{path} is {verdict}")


def _read_parquet(path: Path, source: Any, kind: str, layout: Layout) -> Table:
    from pyarrow.dataset import partitioning  # It is slow to import.

    try:
        frame = pd.read_parquet(
            source,
            dtype_backend="numpy_nullable",
            # In nanoseconds, Spark's timestamps would overflow after the year 2262.
            coerce_int96_timestamp_unit="us",
            # A folder such as year=2024/ then gives numbers, and not categories.
            partitioning=partitioning(flavor="hive"),
        )
    except (pyarrow.ArrowException, OSError) as error:
        raise _unreadable(path, kind, error) from None
    # pandas keeps a named index apart, but to everybody else it is a column.
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    if layout.has_header:
        names = [str(name).strip() for name in frame]
    else:
        names = positions(frame.shape[1])
    return Table(frame.set_axis(range(1, len(frame) + 1)).set_axis(names, axis=1))


def _read_spreadsheet(path: Path, data: bytes, layout: Layout, keys: set[str]) -> Table:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            sheet.name: _cells_of(book, sheet.name)
            for sheet in book.sheets_metadata
            if _may_be_read(sheet, layout.sheet)
        }
    except CalamineError as error:
        raise _unreadable(path, "a spreadsheet", error) from None
    if not sheets:
        asked = "that is not hidden" if layout.sheet is None else quote(layout.sheet)
        names = quoted(book.sheet_names)
        raise ValueError(f"{path} has no sheet {asked}. Give --sheet one of {names}")
    return build_table(path, _choose_sheet(path, sheets, keys), layout, keys, object)


def _cells_of(book: CalamineWorkbook, name: str) -> list[Any]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return sheet.to_python(skip_empty_area=False)


def _may_be_read(sheet: Any, asked: str | None) -> bool:
    if asked is None:
        return bool(sheet.visible == SheetVisibleEnum.Visible)
    return name_key(sheet.name) == name_key(asked)


def _choose_sheet(path: Path, sheets: dict[str, list[Any]], keys: set[str]) -> list[Any]:
    matches = {name: find_header(rows[:HEAD], keys)[1] for name, rows in sheets.items() if rows}
    best = [name for name, count in matches.items() if count == max(matches.values())]
    if len(best) > 1 and matches[best[0]]:
        raise ValueError(
            f"{path} has such a table on each of the sheets {quoted(best)}. Choose one with --sheet"
        )
    return max((sheets[name] for name in best), key=len, default=[])
