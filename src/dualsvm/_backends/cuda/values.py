"""Kernel values on the card: what every source of them offers, and sums of them in float64."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dualsvm._backends.cuda.card import Card
from dualsvm._backends.cuda.launches import LINES, Array, Jobs, blocks_for
from dualsvm._runtime.types import Floats, Ints

READING_COST = 40  # a value in memory, in the unit of `Values.cost`
MOST_VALUES_HELD = 1 << 27
_WORK_AT_ONCE = 5e12  # a fraction of a second, between chances for Ctrl-C


class Lines(NamedTuple):
    """Kernel values in memory, a line for each term."""

    values: Array
    n_rows: int
    line_of: Array | None = None  # for each term, or -1; None if term j has line j

    def add(self, card: Card, jobs: Jobs, out: Array) -> None:
        grid = blocks_for(jobs.most_rows, 32), 1, len(jobs.spans)
        card.launch(LINES, "add_lines", grid, self, jobs, out)

    def fill(self, card: Card, jobs: Jobs, out: Array) -> None:
        grid = jobs.most_terms, 1, len(jobs.spans)
        card.launch(LINES, f"fill_lines_{out.dtype.name}", grid, self, jobs, out)


class Values(ABC):
    """k(left row, right row). `rows` index the left side, and `terms` the right."""

    card: Card
    n_rows: int
    memory: int  # bytes that kernel values may take
    cost: float  # of a float64 value, in dense features

    @abstractmethod
    def add(self, jobs: Jobs, out: Array) -> None:
        """Add each job's K[rows, terms] @ weights to its places in `out`."""

    @abstractmethod
    def fill(self, jobs: Jobs, out: Array) -> None:
        """out[job, term, row] = k(row, term), in either precision."""

    def rounded(self, roughly: bool) -> "Values":
        """A quicker source for the working gradient. `roughly` allows errors near 1e-3."""
        return self

    def tile(self, rows: Array, terms: Array) -> Array:
        """A line for each term, in float64."""
        out = self.card.xp.empty((len(terms), len(rows)))
        spans = self.card.upload(np.array([[0, len(rows), 0, len(terms)]]), np.int64)
        self.fill(Jobs(rows, terms, None, spans, None, 0, len(rows), len(terms)), out)
        return out

    def lines(self, terms: Array) -> Array:
        return self.tile(self.card.xp.arange(self.n_rows, dtype=np.int32), terms)

    @property
    def most_lines(self) -> int:
        return max(1, min(self.memory // 8, MOST_VALUES_HELD) // self.n_rows)


class Sum(NamedTuple):
    """K[rows, terms] @ weights, for a span of a list of rows that is on the card."""

    first_row: int
    n_rows: int
    terms: Ints
    weights: Floats


def add_sums(values: Values, rows: Array, sums: Sequence[Sum], out: Array) -> None:
    """Add to the places in `out` that the rows have in `rows`.

    Where the sums have much in common, as folds and values of C do, each value is computed once.
    """
    terms = np.concatenate([each.terms for each in sums])
    if not len(terms):
        return
    card, weights = values.card, np.concatenate([each.weights for each in sums])
    row_spans = np.array([each[:2] for each in sums])
    counts = np.array([len(each.terms) for each in sums])
    distinct, ranks = (terms, np.arange(len(terms))) if len(sums) == 1 else _distinct(terms)
    n_values = float(row_spans[:, 1] @ counts)
    shares = is_worth_sharing(values.cost, n_values, values.n_rows * len(distinct))
    work = n_values * values.cost
    step = values.most_lines if shares else 1 + int(len(distinct) * _WORK_AT_ONCE / work)
    owners = np.arange(len(sums)).repeat(counts)
    for first, members in _portions(ranks, len(distinct), step):
        counts = np.bincount(owners[members], minlength=len(sums))
        spans = card.upload(np.c_[row_spans, counts.cumsum() - counts, counts], np.int64)
        listed = card.upload(ranks[members] - first if shares else terms[members], np.int32)
        factors, sizes = card.upload(weights[members], np.float64), (row_spans[:, 1], counts)
        jobs = Jobs(rows, listed, factors, spans, None, 0, *(int(size.max()) for size in sizes))
        if shares:
            lines = values.lines(card.upload(distinct[first : first + step], np.int32))
            Lines(lines, values.n_rows).add(card, jobs, out)
            del lines  # before the next are made
        else:
            values.add(jobs, out)
        card.wait()


def is_worth_sharing(cost: float, n_values: float, n_distinct: float) -> bool:
    return n_distinct * (cost + READING_COST) + n_values * READING_COST < n_values * cost


def _distinct(terms: Ints) -> tuple[Ints, Ints]:
    """As np.unique with the inverse, but without a sort."""
    is_used = np.bincount(terms) > 0
    return np.flatnonzero(is_used), (is_used.cumsum() - 1)[terms]


def _portions(ranks: Ints, count: int, step: int) -> Iterator[tuple[int, Ints | slice]]:
    """For each `step` of the ranks, the first of them and the entries that have one, in order."""
    if count <= step:
        yield 0, slice(None)
        return
    portion = ranks // step
    ends = np.bincount(portion).cumsum()[:-1]
    members = np.split(np.argsort(portion, kind="stable"), ends)
    yield from zip(range(0, count, step), members, strict=True)
