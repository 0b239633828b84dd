"""Inner products of very sparse rows, through an inverted index (Gustavson, ACM TOMS 4, 1978)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from dualsvm._kernels.tiles import Gathered
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Int32s1D, Ints, Reals1D, Reals2D, UInt32s1D, Writable


class InvertedIndex(NamedTuple):
    """For each feature, a list of the rows that have it and of their values.

    A feature's entries begin at starts[list_of[feature]]. List 0 is empty.
    """

    list_of: Writable[Int32s1D]  # (n_features,)
    starts: Writable[UInt32s1D]  # (n_entries + 3,)
    rows: Writable[UInt32s1D]  # (n_entries,)
    values: Writable[Reals1D]  # (n_entries,)


@contextmanager
def inverted(rows: Gathered, list_of: Ints) -> Iterator[InvertedIndex]:
    """The index of these rows. `list_of` is work space, which is all 0 before and after."""
    n_entries = len(rows.values)
    index = InvertedIndex(
        list_of=list_of,
        starts=np.zeros(n_entries + 3, np.uint32),
        rows=np.empty(n_entries, np.uint32),
        values=np.empty_like(rows.values),
    )
    try:
        _invert(rows, index)
        yield index
    finally:
        list_of[rows.indices] = 0


@compiled
def _invert(rows: Gathered, index: InvertedIndex) -> None:
    """Write `index`, whose `list_of` and `starts` are all 0, by a counting sort.

    Each list is counted two places to the right. After the running sum, the place between serves
    as the list's cursor, and ends up as the start of the next list.
    """
    list_of = index.list_of
    starts = index.starts
    n_lists = 1
    for entry in range(len(rows.indices)):
        feature = np.uint32(rows.indices[entry])
        # A branch on whether the feature is new would be mispredicted half of the time.
        is_new = np.int64(list_of[feature] == 0)
        list_of[feature] += n_lists * is_new
        n_lists += is_new  # type: ignore[assignment]  # Both are int64 once compiled.
        starts[np.uint32(list_of[feature] + 2)] += 1
    for at in range(n_lists):
        starts[at + 2] += starts[at + 1]
    for row in range(len(rows.rows)):
        for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            cursor = np.uint32(list_of[np.uint32(rows.indices[entry])] + 1)
            position = starts[cursor]
            starts[cursor] = position + 1
            index.rows[position] = row
            index.values[position] = rows.values[entry]


@compiled
def multiply(
    index: InvertedIndex, columns: Gathered, first: int, products: Writable[Reals2D]
) -> None:
    """Write `products` (n, padded rows): row j is column `first + j` times the indexed rows."""
    for j in range(len(products)):
        sums = products[j]
        for row in range(len(sums)):
            sums[row] = 0
        bounds = columns.starts[first + j :]
        for entry in range(np.uint64(bounds[0]), np.uint64(bounds[1])):
            own_list = np.uint32(index.list_of[np.uint32(columns.indices[entry])])
            value = columns.values[entry]
            for at in range(index.starts[own_list], index.starts[own_list + np.uint32(1)]):
                sums[index.rows[at]] += value * index.values[at]
