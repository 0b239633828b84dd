"""Inner products of very sparse rows, through an inverted index (Gustavson, ACM TOMS 4, 1978)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from dualsvm._kernels.tiles import Gathered
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Int32s1D, Ints, Reals1D, Reals2D, UInt32s1D, Writable


class Index(NamedTuple):
    """A feature's entries are those from starts[slot_of[feature]] on. Slot 0 is empty."""

    slot_of: Writable[Int32s1D]
    starts: Writable[UInt32s1D]
    rows: Writable[UInt32s1D]
    values: Writable[Reals1D]


@contextmanager
def inverted(members: Gathered, slot_of: Ints) -> Iterator[Index]:
    """`slot_of` is all 0, before and after."""
    count = len(members.values)
    lists = np.zeros(count + 3, np.uint32), np.empty(count, np.uint32)
    index = Index(slot_of, *lists, np.empty_like(members.values))
    try:
        _invert(members, index)
        yield index
    finally:
        slot_of[members.indices] = 0


@compiled
def _invert(members: Gathered, index: Index) -> None:
    slot_of, starts, n_slots = index.slot_of, index.starts, 1
    for feature in members.indices:
        is_new = slot_of[np.uint32(feature)] == 0
        slot_of[np.uint32(feature)] += n_slots * is_new
        starts[np.uint32(slot_of[np.uint32(feature)] + 2)] += 1
        n_slots += is_new
    for slot in range(n_slots):
        starts[slot + 2] += starts[slot + 1]
    for row in range(len(members.rows)):
        for entry in range(np.uint64(members.starts[row]), np.uint64(members.starts[row + 1])):
            following = np.uint32(slot_of[np.uint32(members.indices[entry])] + 1)
            at, starts[following] = starts[following], starts[following] + 1
            index.rows[at], index.values[at] = row, members.values[entry]


@compiled
def multiply(index: Index, columns: Gathered, first: int, products: Writable[Reals2D]) -> None:
    """Put in products[j] those of column `first + j` with the indexed rows."""
    for j in range(len(products)):
        sums, bounds = products[j], columns.starts[first + j :]
        for row in range(len(sums)):
            sums[row] = 0
        for entry in range(np.uint64(bounds[0]), np.uint64(bounds[1])):
            slot, value = (
                np.uint32(index.slot_of[np.uint32(columns.indices[entry])]),
                columns.values[entry],
            )
            for at in range(index.starts[slot], index.starts[slot + np.uint32(1)]):
                sums[index.rows[at]] += value * index.values[at]
