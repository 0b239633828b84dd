"""Splitting delimited text into rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from dualsvm._runtime.wording import counted
from dualsvm._tables.columns.cells import TEXT
from dualsvm._tables.files.layout import HEAD, Layout, Table, build_table, find_header

_SEPARATORS = "\t;|,"  # on a tie the first wins: commas also stand in numbers and in prose
_BYTE_ORDER_MARK = "\ufeff"
_LONGEST_CELL = 2**31 - 1  # the csv module's own limit is below the length of some free text
_QUOTED = '"[^"]*+(?:""[^"]*+)*+"'
_FENCE = re.compile(r"(`{3,}|~{3,}) ?\w*\s*")


def read_delimited(path: Path, data: bytes, layout: Layout, keys: set[str]) -> Table:
    text = _decode(path, data, layout.encoding)
    is_marked = text.startswith(_BYTE_ORDER_MARK)
    # Joined files have several marks, and databases pad their text with NUL.
    text = text.replace(_BYTE_ORDER_MARK, "").replace("\0", "")
    csv.field_size_limit(_LONGEST_CELL)
    head = list(islice(io.StringIO(text, newline=""), HEAD))
    separator = layout.separator or max(_SEPARATORS, key=lambda mark: _regularity(head, mark, keys))
    outside: list[int] = []
    rows = _unfenced(_split_rows(path, text, separator), outside)
    table = build_table(path, rows, layout, keys, TEXT)
    if outside:
        count = counted(len(outside), "row")
        table.notes.append(f"Left out {count} below the closing fence, from row {outside[0]}.")
    return replace(table, separator=separator, has_byte_order_mark=is_marked)


def _decode(path: Path, data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text. Save it as UTF-8 or name its encoding, as in "
            "--encoding cp1252 (Excel's CSV in the West) or --encoding utf-16 (its Unicode text)"
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding") from None


def _unfenced(rows: Iterable[list[str]], outside: list[int]) -> Iterator[list[str]]:
    """Empty the fences of a Markdown code block, and the rows below it, which go to `outside`."""
    fences = 0
    for number, row in enumerate(rows, 1):
        if row and _FENCE.fullmatch(row[0]) and not any(row[1:]):
            fences += 1
            yield []
        elif fences and fences % 2 == 0 and any(row):
            outside.append(number)
            yield []
        else:
            yield row


def _regularity(lines: list[str], separator: str, keys: set[str]) -> tuple[int, float]:
    """How well a separator does: the expected names it finds, then its rows of equal width."""
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return 0, 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    no_split = 0.5 if separator == "," else 0
    return find_header(rows, keys)[1], max(widths.values(), default=no_split)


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
    """Drop the padding around quoted cells, which the strict reader would refuse."""
    if separator == " ":  # columns are lined up with tabs as well
        return re.sub(rf"((?<!\S){_QUOTED})|\t", lambda match: match[1] or " ", text)
    if '" ' not in text:
        return text
    quoted_cell = rf"(?<![^{re.escape(separator)}\r\n]) *+{_QUOTED}"
    return re.sub(f"({quoted_cell}) *", r"\1", text)
