"""Splitting delimited text into rows of cells.

CleverCSV finds the separator, and the csv module splits the lines.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from dualsvm._runtime.wording import counted
from dualsvm._tables.files.layout import HEAD, Layout, Row, Table, build_table, find_header
from dualsvm._tables.types import TEXT

BYTE_ORDER_MARK = "\ufeff"

_SEPARATORS = "\t;|,"  # On a tie the first wins, because commas also stand in numbers and prose.
_LONGEST_CELL = 2**31 - 1  # The csv module's own limit is below the length of some free text.
_SAMPLE_LENGTH = 20_000  # CleverCSV is slow, so it sees only about so many characters.
_QUOTED = '"[^"]*+(?:""[^"]*+)*+"'
_NAMES_AS_R_WRITES = re.compile(f"{_QUOTED}(?: {_QUOTED})+")  # By default, in write.table.
_FENCE = re.compile(r"(`{3,}|~{3,}) ?\w*\s*")


def read_delimited(path: Path, text: str, layout: Layout, keys: set[str]) -> Table:
    has_mark = text.startswith(BYTE_ORDER_MARK)
    # Joined files have several byte-order marks, and databases pad their text with NUL.
    text = text.replace(BYTE_ORDER_MARK, "").replace("\0", "")
    csv.field_size_limit(_LONGEST_CELL)
    separator = layout.separator or _find_separator(text, keys)
    split = _Splitter(path, text, separator)
    below_fence: list[int] = []
    rows = _unfenced(split.rows(), below_fence)
    table = build_table(path, rows, layout, keys, TEXT, split.line_of)
    notes = split.notes + table.notes
    if below_fence:
        count = counted(len(below_fence), "row")
        notes.append(f"Left out {count} below the closing fence, from row {below_fence[0]}.")
    return replace(table, separator=separator, has_byte_order_mark=has_mark, notes=notes)


def _lines(text: str) -> Iterator[str]:
    """Unlike `str.splitlines`, this ends a line only where the csv module does."""
    return io.StringIO(text, newline="")


def _find_separator(text: str, keys: set[str]) -> str:
    head = list(islice(_lines(text), HEAD))
    if head and _NAMES_AS_R_WRITES.fullmatch(head[0].rstrip()):
        return " "
    candidates = [mark for mark in _SEPARATORS if any(mark in line for line in head)]
    if keys and len(candidates) > 1:
        # The expected column names are the best evidence, where they tell the marks apart.
        found = {mark: find_header(_split_loosely(head, mark), keys)[1] for mark in candidates}
        candidates = [mark for mark in candidates if found[mark] == max(found.values())]
    if len(candidates) <= 1:
        return candidates[0] if candidates else ","
    for mark in candidates:
        # CleverCSV would split "1,5;2,5" at its commas, which give more cells.
        if len({line.count(mark) for line in head if line.strip()}) == 1:
            return mark

    from clevercsv import Detector  # It takes a while to import, and most files do without it.

    sample = ""
    for line in head:
        if sample and len(sample) + len(line) > _SAMPLE_LENGTH:
            break
        sample += line
    dialect = Detector().detect(sample[:_SAMPLE_LENGTH], delimiters=candidates)
    if dialect is not None and dialect.delimiter:
        return dialect.delimiter
    return max(candidates, key=lambda mark: sum(1 for line in head if mark in line))


def _split_loosely(lines: list[str], separator: str) -> list[Row]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


class _Splitter:
    """Splits a text by CSV's rules for quotation marks, unless its marks are plain text.

    Many TSV files quote nothing. There, a cell that happens to begin with a quotation mark would
    by CSV's rules run on to the next such mark, and swallow the rows in between.
    """

    def __init__(self, path: Path, text: str, separator: str) -> None:
        self._separator = separator
        self._text = _without_padding(text, separator)
        self._marks_are_text = False
        self._spans: dict[int, range] = {}  # The line numbers of each row that has several.
        self.notes: list[str] = []
        if '"' not in text:
            return

        fault = self._scan()
        if fault is not None and '\\"' in text:
            # R's write.table and MySQL put a backslash before a mark inside a quoted cell.
            self._text = _without_padding(text.replace('\\"', '""'), separator)
            fault = self._scan()
        if fault is not None and separator != "\t":
            raise ValueError(
                f"{path}, {fault}. A cell that starts with a quotation mark must end with one, "
                'and any inside it must be doubled ("")'
            )
        if fault is not None or self._swallows_rows():
            self._text = text
            self._marks_are_text = True
            self._spans = {}

    def rows(self) -> Iterator[Row]:
        if not self._marks_are_text:
            return self._reader(csv.QUOTE_MINIMAL)
        return ([_unquoted(cell) for cell in row] for row in self._reader(csv.QUOTE_NONE))

    def line_of(self, row: int) -> int:
        return row + sum(len(lines) - 1 for other, lines in self._spans.items() if other < row)

    def _reader(self, quoting: Any) -> Any:
        return csv.reader(
            _lines(self._text),
            delimiter=self._separator,
            quoting=quoting,
            skipinitialspace=True,
            strict=True,
        )

    def _scan(self) -> str | None:
        """Note the rows that span several lines. Returns what breaks CSV's rules, if anything."""
        self._spans = {}
        reader = self._reader(csv.QUOTE_MINIMAL)
        first_line = 1
        try:
            for number, _ in enumerate(reader, 1):
                if reader.line_num > first_line:
                    self._spans[number] = range(first_line, reader.line_num + 1)
                first_line = reader.line_num + 1
        except csv.Error as error:
            return f"line {first_line}: {error}"
        return None

    def _swallows_rows(self) -> bool:
        """Whether the lines of some quoted cell are rows of their own. A doubt goes in `notes`."""
        if not self._spans:
            return False
        lengths = [len(row) for row in self._reader(csv.QUOTE_NONE)]
        rows = islice(self._reader(csv.QUOTE_MINIMAL), max(self._spans))
        widths = {number: len(row) for number, row in enumerate(rows, 1) if number in self._spans}
        # For each such row: which of its lines would by themselves fill the table's width.
        is_full = {
            number: [lengths[line - 1] == widths[number] > 1 for line in lines]
            for number, lines in self._spans.items()
        }
        # A real cell hardly ever holds both line breaks and just so many tabs.
        if self._separator == "\t" and all(flags[0] and flags[-1] for flags in is_full.values()):
            return True
        # Prose does hold commas, so here it takes more lines, in a file that needs no quoting.
        first = min(self._spans)
        needs_no_quoting = set(lengths[self._spans[first][0] - 1 :]) <= {0, widths[first]}
        if needs_no_quoting and any(sum(flags) > 3 for flags in is_full.values()):
            return True
        for number, flags in is_full.items():
            if len(flags) > 2 and flags[0] and sum(flags) > 0.8 * len(flags):
                lines = self._spans[number]
                self.notes.append(
                    f"Lines {lines[0]} to {lines[-1]} are one row, because a quoted cell runs "
                    "across them. If they are rows of their own, remove its quotation marks."
                )
                break
        return False


def _unquoted(cell: str) -> str:
    """Where marks are plain text, a cell that is quoted by the rules still loses them."""
    if cell.startswith('"') and re.fullmatch(_QUOTED, cell.rstrip()):
        return cell.rstrip()[1:-1].replace('""', '"')
    return cell


def _without_padding(text: str, separator: str) -> str:
    """Drop the padding around quoted cells, which the strict reader would refuse."""
    if separator == " ":  # Such columns are lined up with tabs as well.
        return re.sub(rf"((?<!\S){_QUOTED})|\t", lambda match: match[1] or " ", text)
    if '" ' not in text:
        return text
    quoted_cell = rf"(?<![^{re.escape(separator)}\r\n]) *+{_QUOTED}"
    return re.sub(f"({quoted_cell}) *", r"\1", text)


def _unfenced(rows: Iterable[Row], below_fence: list[int]) -> Iterator[Row]:
    """Empty the fences of a Markdown code block, and list the rows below it in `below_fence`."""
    n_fences = 0
    for number, row in enumerate(rows, 1):
        if row and _FENCE.fullmatch(row[0]) and not any(row[1:]):
            n_fences += 1
            yield []
        elif n_fences and n_fences % 2 == 0 and any(row):
            below_fence.append(number)
            yield []
        else:
            yield row
