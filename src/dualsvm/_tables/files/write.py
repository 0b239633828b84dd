"""Writing a table as CSV, TSV, JSON Lines, Parquet or xlsx, so that its text stays text."""

import csv
import datetime
import io
import json
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from dualsvm._runtime.files import atomic_path
from dualsvm._runtime.text_files import has_compression_suffix, opener
from dualsvm._tables.files.read import JSON_LINES, PARQUET, SPREADSHEET, format_suffix

_XLSX_ROWS = 2**20
_XLSX_COLUMNS = 2**14
_XLSX_CHARACTERS = 2**15 - 1
_ROWS_IN_BATCH = 10_000
_NOT_TABLES = {".dsvm", ".json", ".html"}  # Such a name could overwrite a model by mistake.
_FORMULA = re.compile(r"\s*[=+@-]")
_HARMLESS = re.compile(r"\s*([+-]+|[+-][$€£]?[\d.,\s]+([eE][+-]?\d+)?[%€]?|-inf|=)\s*")


@dataclass(frozen=True)
class Dialect:
    """How to write delimited text. It follows the input's, so that the same program opens it."""

    separator: str = ","
    decimal: str = "."
    byte_order_mark: bool = False
    escape_formulas: bool = True


def check_writable(path: Path) -> None:
    suffix = format_suffix(path)
    is_read_only = suffix in SPREADSHEET and suffix != ".xlsx"
    is_packed_twice = suffix in SPREADSHEET | PARQUET and has_compression_suffix(path)
    if is_read_only or is_packed_twice or suffix in _NOT_TABLES:
        raise ValueError(
            f"Cannot write {path}. End its name in .csv, .tsv, .jsonl, .parquet or .xlsx"
        )


def keeps_types(path: Path | None) -> bool:
    return path is not None and format_suffix(path) in SPREADSHEET | PARQUET | JSON_LINES


def write_table(frame: pd.DataFrame, path: Path | None, dialect: Dialect) -> None:
    """Write in the format that the name says: CSV by default, and to standard output for None."""
    if path is None:
        _write_delimited(frame, sys.stdout, dialect, dialect.separator)
        return
    check_writable(path)
    suffix = format_suffix(path)
    with atomic_path(path) as draft, opener(path)(draft, "wb") as out:
        if suffix in PARQUET:
            frame.apply(_one_type).to_parquet(out, index=False)
        elif suffix in SPREADSHEET:
            _write_xlsx(frame, out)
        elif suffix in JSON_LINES:
            _write_json_lines(frame, out)
        else:
            encoding = "utf-8-sig" if dialect.byte_order_mark else "utf-8"
            usual = "," if dialect.separator == "\t" else dialect.separator
            separator = "\t" if suffix in (".tsv", ".tab") else usual
            with io.TextIOWrapper(out, encoding, newline="") as stream:
                _write_delimited(frame, stream, dialect, separator)


def _rows(frame: pd.DataFrame) -> Iterator[Any]:
    """The header and then each row, with None for an empty cell."""
    yield frame.columns
    # A float32 of 0.1 would otherwise be written as 0.10000000149011612.
    narrow = [name for name, dtype in frame.dtypes.items() if str(dtype).lower() == "float32"]
    frame = frame.astype(dict.fromkeys(narrow, "string")).astype(dict.fromkeys(narrow, "Float64"))
    for start in range(0, len(frame), _ROWS_IN_BATCH):
        batch = frame.iloc[start : start + _ROWS_IN_BATCH].astype(object)
        yield from batch.where(batch.notna(), None).to_numpy().tolist()


def _write_delimited(frame: pd.DataFrame, stream: IO[str], dialect: Dialect, mark: str) -> None:
    writer = csv.writer(stream, delimiter=mark, lineterminator="\n")
    # The csv module leaves a bare carriage return unquoted, where it would start a new row.
    careful = csv.writer(stream, delimiter=mark, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in _rows(frame):
        cells = [_as_text(cell, dialect) for cell in row]
        if "\r" in "".join(cells):
            careful.writerow(cells)
        else:
            writer.writerow(cells)


def _write_json_lines(frame: pd.DataFrame, stream: IO[bytes]) -> None:
    """pandas' own writer would round the numbers."""
    rows = _rows(frame)
    names = list(next(rows))
    for row in rows:
        cells = [
            str(cell) if isinstance(cell, float) and math.isinf(cell) else cell for cell in row
        ]
        line = json.dumps(dict(zip(names, cells, strict=True)), ensure_ascii=False, default=str)
        stream.write(f"{line}\n".encode())


def _as_text(cell: Any, dialect: Dialect) -> str:
    if isinstance(cell, float):
        return repr(float(cell)).removesuffix(".0").replace(".", dialect.decimal)
    text = "" if cell is None else str(cell)
    if dialect.escape_formulas and _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        return "'" + text
    return text


def _one_type(series: pd.Series) -> pd.Series:
    """A spreadsheet's column may mix types, and Parquet's may not."""
    if series.dtype != object:
        return series
    series = series.map(lambda cell: None if isinstance(cell, str) and not cell else cell)
    if pd.api.types.infer_dtype(series) in ("mixed", "mixed-integer") and any(
        isinstance(cell, str | Real) for cell in series.dropna()
    ):
        verbatim = Dialect(escape_formulas=False)
        return series.map(lambda cell: _as_text(cell, verbatim), na_action="ignore")
    return series


def _write_xlsx(frame: pd.DataFrame, stream: IO[bytes]) -> None:
    import xlsxwriter  # It is slow to import.

    if len(frame) >= _XLSX_ROWS or frame.shape[1] > _XLSX_COLUMNS:
        raise ValueError("The table is too large for a spreadsheet. Write .csv or .parquet")
    options = {"in_memory": True, "remove_timezone": True}
    with xlsxwriter.Workbook(stream, options) as book:
        sheet = book.add_worksheet("predictions")
        sheet.freeze_panes(1, 0)
        formats = {
            datetime.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
            datetime.date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime.time: book.add_format({"num_format": "hh:mm:ss"}),
        }
        for number, row in enumerate(_rows(frame)):
            for place, cell in enumerate(row):
                _write_cell(sheet, number, place, cell, formats)
        sheet.autofit()


def _write_cell(sheet: Any, row: int, column: int, cell: Any, formats: dict[type, Any]) -> None:
    style = next((style for kind, style in formats.items() if isinstance(cell, kind)), None)
    if style is not None and _fits_date_cell(cell):
        sheet.write_datetime(row, column, cell, style)
    elif isinstance(cell, bool | np.bool_):
        sheet.write_boolean(row, column, bool(cell))
    elif _fits_number_cell(cell):
        sheet.write_number(row, column, cell)
    elif cell is not None and (text := str(cell)):
        _write_text(sheet, row, column, text)


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text.encode("utf-16-le", "replace")) > 2 * _XLSX_CHARACTERS:  # An emoji counts as two.
        raise ValueError(
            f"Row {row + 1} has a cell too long for a spreadsheet. Write .csv or .parquet"
        )
    if text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter takes this for markup.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)  # `write` would take some text for formulas.


def _fits_date_cell(cell: Any) -> bool:
    """Spreadsheets have no dates before 1900, and disagree on its first two months."""
    return isinstance(cell, datetime.time) or (1900, 3) <= (cell.year, cell.month) <= (9999, 12)


def _fits_number_cell(cell: Any) -> bool:
    if isinstance(cell, float):
        return math.isfinite(cell)
    return isinstance(cell, int | Decimal) and abs(float(cell)) < 1e15  # Larger ones lose digits.
