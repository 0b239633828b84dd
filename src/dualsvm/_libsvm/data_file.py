"""LIBSVM's data format: a label, then `index:value` pairs, on each line.

`parse_line` defines the format and explains a fault. `parse_clean_lines` gives the same rows for
a whole block at once, and leaves any block that it has doubts about to `parse_line`.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dualsvm._io.limits import MAX_FEATURE_INDEX
from dualsvm._libsvm.text import LineError, parse_number, read_blocks
from dualsvm._runtime.containers import csr
from dualsvm._runtime.files import FilePath
from dualsvm._runtime.ragged import starts_of
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._runtime.wording import quote

_QUERY = re.compile(r"(?<=\s)qid:[^\s:]++")
_SPACE_AFTER_COLON = re.compile(r":\s++")
_INDEX = re.compile(r"\+?\d++", re.ASCII)
_WHOLE_NUMBER = r"[-+]?+\d{1,15}+"
_ANY_NUMBER = r"[-+.\deE]++"


class LabelError(ValueError):
    """The cause of a LineError, when the fault is in the label."""


@dataclass(frozen=True)
class LibsvmData:
    """A data file. Column j holds index j, so column 0 is empty in a file that counts from 1."""

    labels: Floats  # (n_rows,)
    features: Matrix  # CSR, (n_rows, largest index + 1), with the file's explicit zeros
    line_numbers: Ints  # (n_rows,): each row's line in the file, from 1


class ParsedLines(NamedTuple):
    """The numbers of some lines, before they become a matrix."""

    leading: Floats  # (n_rows, n_leading): a label, or a support vector's coefficients
    lengths: Ints  # (n_rows,): how many index:value pairs each row has
    indices: Ints  # (n_pairs,)
    values: Floats  # (n_pairs,)
    line_numbers: Ints  # (n_rows,)

    def matrix(self) -> Matrix:
        """The pairs as a CSR matrix, in which column j holds index j."""
        shape = (len(self.lengths), int(self.indices.max(initial=0)) + 1)
        return csr((self.values, self.indices, starts_of(self.lengths)), shape=shape)


def read_libsvm_data(path: FilePath) -> LibsvmData:
    """Read a data file, a compressed one, or a pipe. A fault in it raises ValueError."""
    rows = parse_rows(read_blocks(path), path)
    if len(rows.line_numbers) == 0:
        raise ValueError(f"{path} holds no rows of data")
    return LibsvmData(rows.leading[:, 0], rows.matrix(), rows.line_numbers)


def parse_rows(
    blocks: Iterable[list[str]], path: FilePath, n_leading: int = 1, first_line: int = 1
) -> ParsedLines:
    """Parse blocks of lines that each start with `n_leading` bare numbers."""
    # The empty part gives the arrays their shapes and types if the file has no rows.
    parts = [parse_each_line([], [], path, n_leading)]
    for block in blocks:
        lines = [line.partition("#")[0].strip() for line in block]
        line_numbers = [number for number, line in enumerate(lines, first_line) if line]
        # SVMlight's query id is dropped. The test for "q" spares most lines the slower search.
        lines = [_QUERY.sub("", line, 1) if "q" in line else line for line in lines if line]
        first_line += len(block)
        if not lines:
            continue
        parsed = parse_clean_lines(lines, line_numbers, n_leading)
        if parsed is None:
            parsed = parse_each_line(lines, line_numbers, path, n_leading)
        parts.append(parsed)
    return ParsedLines._make(np.concatenate(field) for field in zip(*parts, strict=True))


def parse_clean_lines(
    lines: list[str], line_numbers: list[int], n_leading: int
) -> ParsedLines | None:
    """Parse many lines at once with NumPy. Return None if any is unusual or wrong."""
    numbers = _parse_numbers(lines, n_leading)
    if numbers is None or not np.isfinite(numbers).all():
        return None
    lengths = np.array([line.count(":") for line in lines])
    first_pairs = np.cumsum(lengths) - lengths
    line_starts = 2 * first_pairs + n_leading * np.arange(len(lines))
    leading_positions = line_starts[:, None] + np.arange(n_leading)
    indices, values = np.delete(numbers, leading_positions.ravel()).reshape(-1, 2).T

    ascends = np.diff(indices, prepend=-1) > 0
    ascends[first_pairs[lengths > 0]] = True  # A line's first index has nothing to follow.
    if not ascends.all() or (indices > MAX_FEATURE_INDEX).any():
        return None
    return ParsedLines(
        leading=numbers[leading_positions],
        lengths=lengths,
        indices=indices.astype(np.int32),
        values=values.copy(),
        line_numbers=np.array(line_numbers),
    )


def _parse_numbers(lines: list[str], n_leading: int) -> Floats | None:
    """All the numbers of the lines in one array, or None unless each line has the plain layout."""
    # NumPy reads whole numbers (flags, counts, pixels) five times faster as integers.
    for number, dtype in ((_WHOLE_NUMBER, "int64"), (_ANY_NUMBER, "float64")):
        # An index has at most 15 digits, because older NumPy lets a longer one wrap round.
        pair = rf"\d{{1,15}}+:{number}"
        leading = rf"{number}(?:[ \t]++{number}){{{n_leading - 1}}}"
        layout = re.compile(rf"{leading}(?:[ \t]++{pair})*+[ \t]*+", re.ASCII)
        if all(map(layout.fullmatch, lines)):
            text = " ".join(lines).replace(":", " ")
            with suppress(ValueError):
                return np.loadtxt([text], dtype, comments=None, ndmin=1).astype(float, copy=False)
    return None


def parse_each_line(
    lines: list[str], line_numbers: list[int], path: FilePath, n_leading: int
) -> ParsedLines:
    """Parse the lines one by one, and raise a LineError at the first that is wrong."""
    parsed = []
    for line_number, line in zip(line_numbers, lines, strict=True):
        try:
            parsed.append(parse_line(line, n_leading))
        except ValueError as error:
            raise LineError(path, line_number, error) from None
    return ParsedLines(
        leading=np.array([leading for leading, _ in parsed]).reshape(-1, n_leading),
        lengths=np.array([len(pairs) for _, pairs in parsed], dtype=np.int64),
        indices=np.array([index for _, pairs in parsed for index in pairs], dtype=np.int32),
        values=np.array([value for _, pairs in parsed for value in pairs.values()]),
        line_numbers=np.array(line_numbers, dtype=np.int64),
    )


def parse_line(line: str, n_leading: int) -> tuple[list[float], dict[int, float]]:
    """Return a line's leading numbers, and its values by index."""
    words = _SPACE_AFTER_COLON.sub(":", line).split()
    leading = [_parse_leading(word) for word in words[:n_leading]]
    if len(leading) < n_leading:
        raise ValueError(f"the line must start with {n_leading} numbers")
    pairs = {}
    previous = -1
    for word in words[n_leading:]:
        index_text, colon, value_text = word.partition(":")
        if not colon:
            raise ValueError(f"{quote(word)} is not index:value. Start a comment with #")
        index = parse_index(index_text)
        if index <= previous:
            raise ValueError(f"index {index} follows index {previous}; indices must ascend")
        pairs[index] = parse_number(value_text, f"the value of feature {index}")
        previous = index
    return leading, pairs


def parse_index(text: str) -> int:
    """Read a feature's index."""
    if not _INDEX.fullmatch(text):
        raise ValueError(f"the index {quote(text)} must be a whole number, 0 or more")
    if float(text) > MAX_FEATURE_INDEX:
        raise ValueError(
            f"the index {quote(text)} is above the limit of {MAX_FEATURE_INDEX:,}. "
            "Number the features afresh"
        )
    return int(float(text))


def _parse_leading(word: str) -> float:
    if ":" in word:
        raise LabelError(f"the line has {quote(word)} where its label belongs")
    if "," in word or ";" in word:
        raise LabelError(
            f"the label {quote(word)} must be one number, with a point for decimals. A row cannot "
            "have several labels, and a table such as CSV goes to `dualsvm fit`"
        )
    try:
        return parse_number(word, "the label")
    except ValueError as error:
        raise LabelError(error) from None


def format_rows(leading: Floats, features: Matrix, value_format: str) -> Iterator[str]:
    """Yield a line for each row of CSR `features`, ending in a space as LIBSVM's do."""
    leading_format = "%.17g " * leading.shape[1]
    pair_format = f"%d:{value_format} "
    for numbers, (start, stop) in zip(leading, pairwise(features.indptr.tolist()), strict=True):
        # One format call for the whole line is quicker than one for each pair.
        n_pairs = stop - start
        pairs = [0] * (2 * n_pairs)
        pairs[::2] = features.indices[start:stop].tolist()
        pairs[1::2] = features.data[start:stop].tolist()
        line_format = leading_format + pair_format * n_pairs + "\n"
        yield line_format % tuple(numbers.tolist() + pairs)
