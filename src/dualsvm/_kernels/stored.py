"""Kernel values that are in memory."""

import math
from typing import Annotated, TypeAlias

import numpy as np

from dualsvm._kernels.costs import LARGEST_TASK, READING_COST, SMALLEST_TASK
from dualsvm._kernels.matrix import (
    FIRST_COLUMN,
    FIRST_OUT,
    FIRST_ROW,
    N_COLUMNS,
    N_ROWS,
    Accuracy,
    KernelMatrix,
    Precision,
    Products,
    Stored,
)
from dualsvm._kernels.rows import read_only
from dualsvm._runtime.buffers import Buffers, stride
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import (
    ArrayOf,
    Bools,
    Bools1D,
    Floats,
    Floats1D,
    Ints,
    Ints1D,
    OneOf,
    Reals2D,
    Writable,
)

SEGMENT = 16  # So many neighbouring positions are read together or not at all.
_FEWEST_IN_RUNS = 24  # For fewer rows, whole segments would be mostly waste.
_LONGEST_RUN = 1024  # The sums of so many positions stay in the first-level cache.

# Values may be stored in another precision than the one in which they are wanted.
_StoredReals2D: TypeAlias = Annotated[Floats, ArrayOf(OneOf(np.float32, np.float64), 2)]


class StoredMatrix(KernelMatrix):
    """Some or all of the values of `source`, which is symmetric. See `Stored` for the layout."""

    cost = value_cost = READING_COST

    def __init__(
        self, source: KernelMatrix, values: Floats, slot_of: Ints, position_of: Ints
    ) -> None:
        self.source = source
        self.is_convex = source.is_convex
        self.held = Stored(read_only(values, values.dtype.type), slot_of, position_of)

    @classmethod
    def whole(cls, source: KernelMatrix, order: Ints, pool: ThreadPool) -> "StoredMatrix":
        """All the values, with the rows laid out in this order."""
        values = np.empty((len(order), stride(len(order))))
        source.fill_gram(order, values, pool)
        position_of = order.argsort()
        return cls(source, values, position_of, position_of)

    def stored(self, rows: Ints, spans: Ints, pool: ThreadPool) -> Stored | None:
        return self.held

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        held = self.held
        work = READING_COST * int(products.spans[:, N_ROWS] @ products.spans[:, N_COLUMNS])
        if work == 0:
            return
        n_tasks = min(2 * pool.size - 1, int(work / SMALLEST_TASK))
        n_tasks = max(n_tasks, math.ceil(work / LARGEST_TASK))

        def add(task: int) -> None:
            width = held.values.shape[1]
            sums = np.empty(width)
            is_read = np.zeros(width // SEGMENT + 2, bool)
            _add_products(
                held.values, held.slot_of, held.position_of, products, task, n_tasks, sums, is_read
            )

        pool.map(add, range(n_tasks), brief=True)

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        held = self.held
        source_slots = held.slot_of[columns]
        positions = held.position_of[rows]
        order = positions.argsort(kind="stable")  # Memory is read fastest from front to back.
        positions = positions[order]
        spans = row_chunks(len(columns), len(rows), int(SMALLEST_TASK / READING_COST))
        pool.map(
            lambda span: gather_values(
                held.values, source_slots[span], positions, order, out, slots[span]
            ),
            list(spans),
            brief=True,
        )

    def diagonal(self) -> Floats:
        return self.source.diagonal()

    def norm_bounds(self) -> Floats:
        return self.source.norm_bounds()

    def accuracy(self) -> Accuracy:
        return self.source.accuracy()


def bytes_for_all(n_rows: int) -> int:
    """The size of a whole float64 kernel matrix."""
    return 8 * n_rows * stride(n_rows)


def cache_memory(
    buffers: Buffers, name: str, n_bytes: int, n_rows: int, dtype: Precision
) -> Floats:
    """Room for a cache. Pages count as used only once written, so asking for the most is free."""
    return buffers.take(name, min(n_bytes, bytes_for_all(n_rows)) // 8, np.float64).view(dtype)


@compiled
def gather_values(
    values: _StoredReals2D,
    source_slots: Ints1D,
    positions: Ints1D,
    targets: Ints1D,
    out: Writable[Reals2D],
    slots: Ints1D,
) -> None:
    """Write out[slots[j], targets[i]] = values[source_slots[j], positions[i]], for all i and j.

    It copies four rows at a time, so that four reads from memory are under way at once. Beyond
    the last row, that row is repeated.
    """
    last = len(slots) - 1
    for j in range(0, last + 1, 4):
        from_a = values[source_slots[j]]
        from_b = values[source_slots[min(j + 1, last)]]
        from_c = values[source_slots[min(j + 2, last)]]
        from_d = values[source_slots[min(j + 3, last)]]
        to_a = out[slots[j]]
        to_b = out[slots[min(j + 1, last)]]
        to_c = out[slots[min(j + 2, last)]]
        to_d = out[slots[min(j + 3, last)]]
        for i in range(len(positions)):
            position = np.uint64(positions[i])
            target = np.uint64(targets[i])
            a = from_a[position]
            b = from_b[position]
            c = from_c[position]
            d = from_d[position]
            to_a[target] = a
            to_b[target] = b
            to_c[target] = c
            to_d[target] = d


@compiled
def _add_products(
    values: Reals2D,
    slot_of: Ints1D,
    position_of: Ints1D,
    products: Products,
    task: int,
    n_tasks: int,
    sums: Writable[Floats1D],
    is_read: Writable[Bools1D],
) -> None:
    """`add_stored_products`, for values of either precision."""
    add_stored_products(
        Stored(values, slot_of, position_of), products, task, n_tasks, sums, is_read
    )


@helper
def add_stored_products(
    held: Stored, products: Products, task: int, n_tasks: int, sums: Floats, is_read: Bools
) -> None:
    """Write one task's share of `products.out`.

    With many products a task takes some of them whole, and otherwise some rows of each. `sums` is
    work space as long as a row of the values. `is_read` is work space with two more entries than
    that row has segments, and is all False between calls.
    """
    takes_whole = len(products.spans) >= n_tasks
    first_index = task if takes_whole else 0
    step = n_tasks if takes_whole else 1
    for index in range(first_index, len(products.spans), step):
        span = products.spans[index]
        if span[N_COLUMNS] == 0:
            continue
        first = 0 if takes_whole else span[N_ROWS] * task // n_tasks
        last = span[N_ROWS] if takes_whole else span[N_ROWS] * (task + 1) // n_tasks
        rows = products.rows[span[FIRST_ROW] + first : span[FIRST_ROW] + last]
        columns = products.columns[span[FIRST_COLUMN] : span[FIRST_COLUMN] + span[N_COLUMNS]]
        weights = products.weights[span[FIRST_COLUMN] :]
        out = products.out[span[FIRST_OUT] + first :]
        if span[N_ROWS] <= _FEWEST_IN_RUNS:
            _add_one_by_one(held, rows, columns, weights, out)
        else:
            _add_in_runs(held, rows, columns, weights, out, sums, is_read)


@helper
def _add_one_by_one(held: Stored, rows: Ints, columns: Ints, weights: Floats, out: Floats) -> None:
    """Two columns at a time, so that each load and store of `out` serves both."""
    for j in range(0, len(columns), 2):
        a, weight_a = _weighted_row(held, columns, weights, j, 0)
        b, weight_b = _weighted_row(held, columns, weights, j + 1, 0)
        for i in range(len(rows)):
            position = np.uint64(held.position_of[np.uint64(rows[i])])
            out[i] += weight_a * a[position] + weight_b * b[position]


@helper
def _add_in_runs(
    held: Stored,
    rows: Ints,
    columns: Ints,
    weights: Floats,
    out: Floats,
    sums: Floats,
    is_read: Bools,
) -> None:
    """Sum whole runs of neighbouring positions, so that the loops vectorise."""
    segment = len(is_read)
    end = 0
    for row in rows:
        own = held.position_of[row] // SEGMENT
        is_read[own] = True
        segment = min(segment, own)
        end = max(end, own + 1)
    while segment < end:
        if not is_read[segment]:
            segment += 1
            continue
        start = segment * SEGMENT
        while is_read[segment] and segment * SEGMENT < start + _LONGEST_RUN:
            is_read[segment] = False
            segment += 1
        sum_run(held, columns, weights, start, sums[start : segment * SEGMENT])
    for i in range(len(rows)):
        out[i] += sums[held.position_of[rows[i]]]


@helper
def sum_run(held: Stored, columns: Ints, weights: Floats, start: int, sums: Floats) -> None:
    """Write the weighted sum of these columns' values, from position `start` on, to `sums`.

    It takes four columns at a time, so that each load and store of `sums` serves all four.
    """
    for i in range(len(sums)):
        sums[i] = 0.0
    for j in range(0, len(columns), 4):
        a, weight_a = _weighted_row(held, columns, weights, j, start)
        b, weight_b = _weighted_row(held, columns, weights, j + 1, start)
        c, weight_c = _weighted_row(held, columns, weights, j + 2, start)
        d, weight_d = _weighted_row(held, columns, weights, j + 3, start)
        for i in range(len(sums)):
            sums[i] += (weight_a * a[i] + weight_b * b[i]) + (weight_c * c[i] + weight_d * d[i])


@helper
def _weighted_row(
    held: Stored, columns: Ints, weights: Floats, j: int, start: int
) -> tuple[Floats, float]:
    """Column j's values from `start` on, and its weight. Beyond the last column the weight is 0."""
    last = len(columns) - 1
    weight = weights[j] if j <= last else 0.0
    return held.values[held.slot_of[columns[min(j, last)]], start:], weight
