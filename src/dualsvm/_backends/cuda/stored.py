"""Kernel values that pass through the card's memory: a given matrix, or lines of sparse rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualsvm._backends.cuda.card import Card
from dualsvm._backends.cuda.launches import LINES, Array, Formula, Jobs
from dualsvm._backends.cuda.values import READING_COST, Lines, Values
from dualsvm._runtime.types import Floats, Matrix

_SPARSE_COST = 500


class StoredValues(Values):
    """`matrix` has a line for each term."""

    cost = READING_COST

    def __init__(self, card: Card, matrix: Array, memory: int) -> None:
        self.card, self.n_rows, self.memory = card, matrix.shape[1], memory
        self._lines = Lines(matrix, self.n_rows)

    def add(self, jobs: Jobs, out: Array) -> None:
        self._lines.add(self.card, jobs, out)

    def fill(self, jobs: Jobs, out: Array) -> None:
        self._lines.fill(self.card, jobs, out)


class SparseRows(NamedTuple):
    """CSR with sorted columns, and each row's squared norm."""

    values: Array
    columns: Array
    starts: Array
    norms: Array

    @classmethod
    def of(cls, card: Card, X: Matrix) -> "SparseRows":
        parts = X.data, X.indices, X.indptr, sparse_norms(X)
        return cls(*map(card.upload, parts, (np.float64, np.int32, np.int64, np.float64)))


class Overlaps(NamedTuple):
    """The left side's entries by column, and for each entry of the right, its column's span."""

    values: Array
    rows: Array
    starts: Array
    ends: Array


class SparseValues(Values):
    """Computes whole lines, as many at a time as memory allows, and keeps the latest."""

    cost = _SPARSE_COST

    def __init__(
        self, card: Card, formula: Formula, left: SparseRows, right: SparseRows, memory: int
    ) -> None:
        self.card, self.n_rows, self.memory = card, len(left.norms), memory
        xp, self._n_terms = card.xp, len(right.norms)
        order = xp.argsort(left.columns)
        rows = (xp.searchsorted(left.starts, order, side="right") - 1).astype(np.int32)
        columns = left.columns[order]
        spans = (xp.searchsorted(columns, right.columns, side=side) for side in ("left", "right"))
        self._operands = left, right, Overlaps(left.values[order], rows, *spans), formula
        self._latest: Lines | None = None

    @property
    def most_lines(self) -> int:
        return max(1, self.memory // 8 // self.n_rows)

    def lines(self, terms: Array) -> Array:
        self._latest = None
        out = self.card.xp.empty((len(terms), self.n_rows))
        arguments = *self._operands, terms, self.n_rows, out
        self.card.launch(LINES, "sparse_lines", (len(terms),), *arguments)
        return out

    def add(self, jobs: Jobs, out: Array) -> None:
        for lines in self._covering(jobs.terms):
            lines.add(self.card, jobs, out)
            del lines  # before the next are made

    def fill(self, jobs: Jobs, out: Array) -> None:
        for lines in self._covering(jobs.terms):
            lines.fill(self.card, jobs, out)
            del lines

    def _covering(self, terms: Array) -> Iterator[Lines]:
        """Portions that hold each term's line once. The moves of a block find theirs waiting."""
        xp = self.card.xp
        is_needed = xp.zeros(self._n_terms + 1, bool)  # the last entry is for holes
        is_needed[terms] = True
        if self._latest is not None:
            is_needed[:-1] &= self._latest.line_of < 0  # type: ignore[operator]
            yield self._latest
        needed = xp.flatnonzero(is_needed[:-1]).astype(np.int32)
        for first in range(0, len(needed), self.most_lines):
            portion = needed[first : first + self.most_lines]
            line_of = xp.full(self._n_terms, -1, np.int32)
            line_of[portion] = xp.arange(len(portion), dtype=np.int32)
            self._latest = Lines(self.lines(portion), self.n_rows, line_of)
            yield self._latest


def sparse_norms(X: Matrix) -> Floats:
    rows = np.arange(X.shape[0]).repeat(np.diff(X.indptr))
    with np.errstate(over="ignore"):
        return np.bincount(rows, X.data**2, X.shape[0]).astype(np.float64, copy=False)
