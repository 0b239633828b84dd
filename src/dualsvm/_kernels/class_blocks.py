"""Kernel values for small problems that each pair two classes.

Neighbouring classes form *groups* of some hundreds of rows. A group's values against itself are
computed once. One product of two groups then completes the matrix of every pair between them.
"""

import threading

import numpy as np

from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._kernels.stored import StoredMatrix, bytes_for_all
from dualsvm._runtime.buffers import Buffers, padded, stride
from dualsvm._runtime.native import compiled
from dualsvm._runtime.ragged import starts_of
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats2D, Ints, Ints2D, Writable


class _HeldGroups(threading.local):
    """The two groups whose values are in this thread's buffer."""

    first = -1
    second = -1


class ClassBlocks:
    """`classes` has each row's class, or -1."""

    def __init__(self, source: KernelMatrix, classes: Ints) -> None:
        self._source = source
        self._n_rows = len(classes)
        self._buffers = Buffers()
        self._held = _HeldGroups()
        self._own_values: dict[int, Floats] = {}

        n_unused = np.count_nonzero(classes < 0)
        order = np.argsort(classes, kind="stable")[n_unused:]
        class_starts = starts_of(np.bincount(classes[order]))
        self.largest_class = int(np.diff(class_starts).max())
        _, self.group_of = np.unique(class_starts[:-1] // SMALL, return_inverse=True)
        group_starts = class_starts[1:-1][np.diff(self.group_of) > 0]
        self._rows = np.split(order, group_starts)
        # For each row, where its class begins and ends within its group.
        bounds = np.column_stack([class_starts[classes[order]], class_starts[classes[order] + 1]])
        self._bounds = [own - own[:1, :1] for own in np.split(bounds, group_starts)]
        self._widest_pair = sum(sorted(padded(len(rows)) for rows in self._rows)[-2:])

    def bytes_for(self, n_threads: int) -> int:
        own_bytes = sum(bytes_for_all(len(rows)) for rows in self._rows)
        return own_bytes + n_threads * bytes_for_all(self._widest_pair)

    def between(self, first: int, second: int, pool: ThreadPool) -> StoredMatrix:
        """The values that pairs between two groups need. They last until this thread asks again."""
        left = self._rows[first]
        right = self._rows[second]
        if first == second:
            return self._stored(self._against_itself(first, pool), left, np.arange(len(left)))

        # Stray reads and writes of whole vectors must stay within a group's own padding.
        split = padded(len(left))
        values = self._buffers.matrix("pair", self._widest_pair, self._widest_pair, np.float64)
        held = self._held
        if held.first != first:
            _copy_classes(self._against_itself(first, pool), self._bounds[first], values, 0)
        if held.first != first or held.second != second:
            _copy_classes(self._against_itself(second, pool), self._bounds[second], values, split)
            self._source.fill_mirrored(left, right, values, split, pool)
        held.first = first
        held.second = second
        positions = np.concatenate([np.arange(len(left)), split + np.arange(len(right))])
        return self._stored(values, np.concatenate([left, right]), positions)

    def _against_itself(self, group: int, pool: ThreadPool) -> Floats:
        if group not in self._own_values:
            rows = self._rows[group]
            values = np.zeros((len(rows), stride(len(rows))))
            self._source.fill_gram(rows, values, pool)
            self._own_values[group] = values
        return self._own_values[group]

    def _stored(self, values: Floats, rows: Ints, positions: Ints) -> StoredMatrix:
        position_of = self._buffers.take("positions", self._n_rows, np.int64)
        position_of[rows] = positions
        return StoredMatrix(self._source, values, position_of, position_of)


@compiled
def _copy_classes(own: Floats2D, bounds: Ints2D, values: Writable[Floats2D], at: int) -> None:
    """Copy each class's diagonal block of `own` to values[at:, at:].

    `bounds` (n_rows, 2) has where each row's class begins and ends.
    """
    for i in range(len(bounds)):
        first = bounds[i, 0]
        source = own[i, first : bounds[i, 1]]
        target = values[at + i, at + first :]
        for j in range(len(source)):
            target[j] = source[j]
