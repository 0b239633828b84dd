"""Kernel values that are in memory."""

import math
from typing import Annotated, TypeAlias

import numpy as np

from dualsvm._kernels.costs import LARGEST_TASK, READING_COST, SMALLEST_TASK
from dualsvm._kernels.matrix import Accuracy, KernelMatrix, Precision, Products, Stored
from dualsvm._kernels.rows import read_only
from dualsvm._runtime.buffers import stride
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import (
    ArrayOf,
    Bools1D,
    Floats,
    Floats1D,
    Ints,
    Ints1D,
    OneOf,
    Reals2D,
    Writable,
)

_CHUNK = 16  # positions that are read together or not at all
_FEWEST_IN_RUNS = 24  # rows: for so few, whole chunks would be mostly waste
_LONGEST_RUN = 1024  # positions, whose sums stay in the first-level cache

# Values may be stored in another precision than the one in which they are wanted.
_StoredReals2D: TypeAlias = Annotated[Floats, ArrayOf(OneOf(np.float32, np.float64), 2)]


class StoredMatrix(KernelMatrix):
    """Some or all of the values of `source`, which is symmetric."""

    cost = value_cost = READING_COST

    def __init__(self, source: KernelMatrix, values: Floats, slot_of: Ints, position_of: Ints):
        self.source, self.is_convex = source, source.is_convex
        self.held = Stored(read_only(values, values.dtype.type), slot_of, position_of)

    @classmethod
    def whole(cls, source: KernelMatrix, count: int, pool: ThreadPool) -> "StoredMatrix":
        values, rows = np.empty((count, stride(count))), np.arange(count)
        source.fill_gram(rows, values, pool)
        return cls(source, values, rows, rows)

    def stored(self, rows: Ints, spans: Ints, pool: ThreadPool) -> Stored | None:
        return self.held

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        held, spans = self.held, products.spans
        if not (work := READING_COST * int(spans[:, 1] @ spans[:, 3])):
            return
        ways = max(
            min(2 * pool.size - 1, int(work / SMALLEST_TASK)), math.ceil(work / LARGEST_TASK)
        )

        def add(way: int) -> None:
            width = held.values.shape[1]
            scratch = np.empty(width), np.zeros(width // _CHUNK + 2, bool)
            _add_products(
                held.values, held.slot_of, held.position_of, products, way, ways, *scratch
            )

        pool.map(add, range(ways))

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        held, step = self.held, 1 + int(SMALLEST_TASK / READING_COST / max(1, len(rows)))
        sources, positions = held.slot_of[columns], held.position_of[rows]
        order = positions.argsort(kind="stable")  # memory is read fastest from front to back
        lists = positions[order], order, out
        pool.map(
            lambda at: _gather(held.values, sources[at : at + step], *lists, slots[at:]),
            range(0, len(columns), step),
        )

    def diagonal(self) -> Floats:
        return self.source.diagonal()

    def norm_bounds(self) -> Floats:
        return self.source.norm_bounds()

    def accuracy(self) -> Accuracy:
        return self.source.accuracy()


@compiled
def _gather(
    values: _StoredReals2D,
    held: Ints1D,
    positions: Ints1D,
    places: Ints1D,
    out: Writable[Reals2D],
    slots: Ints1D,
) -> None:
    for j in range(len(held)):
        source, target = values[held[j]], out[slots[j]]
        for i in range(len(positions)):
            target[np.uint64(places[i])] = source[np.uint64(positions[i])]


@compiled
def _add_products(
    values: Reals2D,
    slot_of: Ints1D,
    position_of: Ints1D,
    products: Products,
    way: int,
    ways: int,
    sums: Writable[Floats1D],
    is_read: Writable[Bools1D],
) -> None:
    """Take a share of the products if they are many, and otherwise of each one's rows."""
    held = Stored(values, slot_of, position_of)
    is_many = len(products.spans) >= ways
    for span in products.spans[way::ways] if is_many else products.spans[::1]:
        first, last = (
            (0, span[1]) if is_many else (span[1] * way // ways, span[1] * (way + 1) // ways)
        )
        rows = products.rows[span[0] + first : span[0] + (last if span[3] else first)]
        columns = products.columns[span[2] : span[2] + span[3]]
        out, weights = products.out[span[4] + first :], products.weights[span[2] :]
        if span[1] <= _FEWEST_IN_RUNS:
            _add_one_by_one(held, rows, columns, weights, out)
            continue
        chunk, end = len(is_read), 0
        for row in rows:
            own = held.position_of[row] // _CHUNK
            is_read[own], chunk, end = True, min(chunk, own), max(end, own + 1)
        while chunk < end:  # whole runs of neighbouring positions, so that the loops vectorise
            start = chunk * _CHUNK
            while is_read[chunk] and chunk * _CHUNK < start + _LONGEST_RUN:
                is_read[chunk], chunk = False, chunk + 1
            run = sums[start : chunk * _CHUNK]
            if len(run):
                _sum_rows(held, columns, weights, start, run)
            chunk += len(run) == 0
        for i in range(len(rows)):
            out[i] += sums[held.position_of[rows[i]]]


@helper
def _add_one_by_one(held: Stored, rows: Ints, columns: Ints, weights: Floats, out: Floats) -> None:
    for j in range(0, len(columns), 2):
        other = min(j + 1, len(columns) - 1)
        a, b = held.values[held.slot_of[columns[j]]], held.values[held.slot_of[columns[other]]]
        wa, wb = weights[j], weights[other] * (other > j)
        for i in range(len(rows)):
            at = np.uint64(held.position_of[np.uint64(rows[i])])
            out[i] += wa * a[at] + wb * b[at]


@helper
def _sum_rows(held: Stored, columns: Ints, weights: Floats, start: int, sums: Floats) -> None:
    """Four kernel rows at a time, so that each load and store of the sums serves four."""
    values, slot_of, last = held.values, held.slot_of, len(columns) - 1
    for i in range(len(sums)):
        sums[i] = 0.0
    for j in range(0, last + 1, 4):
        a, wa = values[slot_of[columns[j]], start:], weights[j]
        b, wb = values[slot_of[columns[min(j + 1, last)]], start:], weights[min(j + 1, last)]
        c, wc = values[slot_of[columns[min(j + 2, last)]], start:], weights[min(j + 2, last)]
        d, wd = values[slot_of[columns[min(j + 3, last)]], start:], weights[min(j + 3, last)]
        wb, wc, wd = wb * (j + 1 <= last), wc * (j + 2 <= last), wd * (j + 3 <= last)
        for i in range(len(sums)):
            sums[i] += (wa * a[i] + wb * b[i]) + (wc * c[i] + wd * d[i])
