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
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._runtime.wording import quote

_QUERY = re.compile(r"(?<=\s)qid:[^\s:]++")
_SPACE_AFTER_COLON = re.compile(r":\s++")
_INDEX = re.compile(r"\+?\d++", re.ASCII)


class LabelError(ValueError):
    """A LineError's cause, when the fault is in the label."""


@dataclass(frozen=True)
class LibsvmData:
    """A data file. Column j holds index j, so column 0 is empty in a file that counts from 1."""

    labels: Floats
    features: Matrix  # CSR, (rows, largest index + 1), with the file's explicit zeros
    lines: Ints  # each row's line in the file, from 1


class Rows(NamedTuple):
    """Parsed lines, before they become a matrix."""

    leading: Floats  # (rows, n): a label, or a support vector's coefficients
    lengths: Ints
    indices: Ints
    values: Floats
    lines: Ints

    def matrix(self) -> Matrix:
        starts = np.concatenate([[0], np.cumsum(self.lengths)])
        shape = (len(self.lengths), int(self.indices.max(initial=0)) + 1)
        return csr((self.values, self.indices, starts), shape=shape)


def read_libsvm_data(path: FilePath) -> LibsvmData:
    """Read a data file, a compressed one, or a pipe. A fault in it raises ValueError."""
    rows = parse_rows(read_blocks(path), path)
    if not len(rows.lines):
        raise ValueError(f"{path} holds no rows of data")
    return LibsvmData(rows.leading[:, 0], rows.matrix(), rows.lines)


def parse_rows(
    blocks: Iterable[list[str]], path: FilePath, n_leading: int = 1, first_line: int = 1
) -> Rows:
    """Parse blocks of lines that each start with `n_leading` bare numbers."""
    parts = [parse_each_line([], [], path, n_leading)]
    for block in blocks:
        lines = [line.partition("#")[0].strip() for line in block]
        numbers = [number for number, line in enumerate(lines, first_line) if line]
        lines = [_QUERY.sub("", line, 1) if "q" in line else line for line in lines if line]
        first_line += len(block)
        if lines:
            parts.append(
                parse_clean_lines(lines, numbers, n_leading)
                or parse_each_line(lines, numbers, path, n_leading)
            )
    return Rows(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def parse_clean_lines(lines: list[str], numbers: list[int], n_leading: int) -> Rows | None:
    flat = _parse_numbers(lines, n_leading)
    if flat is None:
        return None
    lengths = np.array([line.count(":") for line in lines])
    pairs_before = np.cumsum(lengths) - lengths
    starts = 2 * pairs_before + n_leading * np.arange(len(lines))
    leading = starts[:, None] + np.arange(n_leading)
    indices, values = np.delete(flat, leading.ravel()).reshape(-1, 2).T
    ascends = np.diff(indices, prepend=-1) > 0
    ascends[pairs_before[lengths > 0]] = True
    if not (ascends.all() and np.isfinite(flat).all() and (indices <= MAX_FEATURE_INDEX).all()):
        return None
    return Rows(flat[leading], lengths, indices.astype(np.int32), values.copy(), np.array(numbers))


def _parse_numbers(lines: list[str], n_leading: int) -> Floats | None:
    # NumPy reads whole numbers (flags, counts, pixels) five times faster as integers.
    for word, dtype in (r"[-+]?+\d{1,15}+", "int64"), (r"[-+.\deE]++", "float64"):
        pair = rf"\d{{1,15}}+:{word}"  # older NumPy lets a longer index wrap round
        layout = rf"{word}(?:[ \t]++{word}){{{n_leading - 1}}}(?:[ \t]++{pair})*+[ \t]*+"
        if all(map(re.compile(layout, re.ASCII).fullmatch, lines)):
            text = " ".join(lines).replace(":", " ")
            with suppress(ValueError):
                return np.loadtxt([text], dtype, comments=None, ndmin=1).astype(float, copy=False)
    return None


def parse_each_line(lines: list[str], numbers: list[int], path: FilePath, n_leading: int) -> Rows:
    parsed = []
    for number, line in zip(numbers, lines, strict=True):
        try:
            parsed.append(parse_line(line, n_leading))
        except ValueError as error:
            raise LineError(path, number, error) from None
    return Rows(
        leading=np.array([leading for leading, _ in parsed]).reshape(-1, n_leading),
        lengths=np.array([len(pairs) for _, pairs in parsed], dtype=np.int64),
        indices=np.array([index for _, pairs in parsed for index in pairs], dtype=np.int32),
        values=np.array([value for _, pairs in parsed for value in pairs.values()]),
        lines=np.array(numbers, dtype=np.int64),
    )


def parse_line(line: str, n_leading: int) -> tuple[list[float], dict[int, float]]:
    words = _SPACE_AFTER_COLON.sub(":", line).split()
    leading = [_parse_leading(word) for word in words[:n_leading]]
    if len(leading) < n_leading:
        raise ValueError(f"the line must start with {n_leading} numbers")
    pairs, previous = {}, -1
    for word in words[n_leading:]:
        name, colon, value = word.partition(":")
        if not colon:
            raise ValueError(f"{quote(word)} is not index:value. Start a comment with #")
        index = parse_index(name)
        if index <= previous:
            raise ValueError(f"index {index} follows index {previous}; indices must ascend")
        pairs[index] = parse_number(value, f"the value of feature {index}")
        previous = index
    return leading, pairs


def parse_index(text: str) -> int:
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
    head, pair = "%.17g " * leading.shape[1], f"%d:{value_format} "
    for numbers, (start, stop) in zip(leading, pairwise(features.indptr.tolist()), strict=True):
        pairs = [0] * (2 * (stop - start))
        pairs[::2] = features.indices[start:stop].tolist()
        pairs[1::2] = features.data[start:stop].tolist()
        yield (head + pair * (stop - start) + "\n") % (*numbers.tolist(), *pairs)
