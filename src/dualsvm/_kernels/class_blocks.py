"""Kernel values for small problems that each pair two classes.

Neighbouring classes form *groups* of some hundreds of rows. A group's values against itself are
computed once. One product of two groups then completes the matrix of every pair between them.
"""

import numpy as np

from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._kernels.stored import StoredMatrix
from dualsvm._runtime.buffers import Buffers, padded, stride
from dualsvm._runtime.native import compiled
from dualsvm._runtime.ragged import starts_of
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats2D, Ints, Ints2D, Writable


class ClassBlocks:
    """`classes` has each row's class, or -1."""

    def __init__(self, source: KernelMatrix, classes: Ints) -> None:
        self._source, self._buffers = source, Buffers()
        order = np.argsort(classes, kind="stable")[np.count_nonzero(classes < 0) :]
        class_starts = starts_of(np.bincount(classes[order]))
        self.group_of = np.unique(class_starts[:-1] // SMALL, return_inverse=True)[1]
        cuts = class_starts[1:-1][np.diff(self.group_of) > 0]
        self._rows = np.split(order, cuts)
        # For each row, where its class begins and ends within the group.
        bounds = class_starts[classes[order][:, None] + np.arange(2)]
        self._bounds = [each - each[:1, :1] for each in np.split(bounds, cuts)]
        self._widest = sum(sorted(padded(len(rows)) for rows in self._rows)[-2:])
        self._own: dict[int, Floats] = {}
        self._n_rows, self.largest_class = len(classes), int(np.diff(class_starts).max())

    def bytes_for(self, ways: int) -> int:
        sizes = [len(rows) for rows in self._rows]
        return 8 * sum(size * stride(size) for size in [*sizes, *[self._widest] * ways])

    def between(self, first: int, second: int, pool: ThreadPool) -> StoredMatrix:
        """The values that pairs between two groups need, good until this thread asks again."""
        left, right = self._rows[first], self._rows[second]
        if first == second:
            return self._stored(self._own_values(first, pool), left, np.arange(len(left)))
        # Stray reads and writes of whole vectors must stay within a group's own padding.
        split, count = padded(len(left)), padded(len(left)) + len(right)
        values = self._buffers.matrix("pair", self._widest, self._widest, np.float64)
        held = self._buffers.take("groups", 2, np.int64)  # of this thread's last call, or zeros
        if held[0] != first or not held[1]:
            _copy_classes(self._own_values(first, pool), self._bounds[first], values, 0)
        if held[0] != first or held[1] != second:
            _copy_classes(self._own_values(second, pool), self._bounds[second], values, split)
            self._source.fill_mirrored(left, right, values, split, pool)
        held[:] = first, second
        places = np.concatenate([np.arange(len(left)), np.arange(split, count)])
        return self._stored(values, np.concatenate([left, right]), places)

    def _own_values(self, group: int, pool: ThreadPool) -> Floats:
        if group not in self._own:
            rows = self._rows[group]
            values = np.zeros((len(rows), stride(len(rows))))
            self._source.fill_gram(rows, values, pool)
            self._own[group] = values
        return self._own[group]

    def _stored(self, values: Floats, rows: Ints, places: Ints) -> StoredMatrix:
        place_of = self._buffers.take("places", self._n_rows, np.int64)
        place_of[rows] = places
        return StoredMatrix(self._source, values, place_of, place_of)


@compiled
def _copy_classes(own: Floats2D, bounds: Ints2D, values: Writable[Floats2D], at: int) -> None:
    for i in range(len(bounds)):
        first, last = bounds[i, 0], bounds[i, 1]
        source, target = own[i, first:last], values[at + i, at + first :]
        for j in range(len(source)):
            target[j] = source[j]
