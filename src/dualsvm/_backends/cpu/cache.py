"""Kernel values of recently moved rows against the active ones, where they are dear to compute."""

import numpy as np

from dualsvm._kernels.matrix import KernelMatrix, Precision
from dualsvm._runtime.buffers import Buffers, stride
from dualsvm._runtime.jit import leaf
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Bools, Floats, Ints

_VALUES_PER_TASK = 1 << 20


class KernelCache:
    """A line holds one row's values against the active rows, and narrows as they shrink.

    Rows are given by their position among the active ones.
    """

    def __init__(
        self, matrix: KernelMatrix, ids: Ints, precision: Precision, memory: Floats, team: Team
    ) -> None:
        self._matrix, self._ids, self._precision, self._team = matrix, ids, precision, team
        self._memory: Floats = memory.view(precision)
        self._slot_of = np.full(len(ids), -1)
        self._last_use = np.zeros(len(ids), np.int64)
        self._clock = 0

    def times(self, terms: Ints, weights: Floats) -> Floats:
        """K[active, terms] @ weights."""
        self._clock += 1
        self._last_use[terms] = self._clock
        lines, missing = self._lines(), terms[self._slot_of[terms] < 0]
        slots = self._vacate(len(missing), len(lines))
        stored = missing[: len(slots)]
        self._matrix.fill(self._ids, self._ids[stored], lines, slots, self._team)
        self._slot_of[stored] = slots

        # The sum's order must not depend on the threads, but may on the memory allowed.
        held = self._slot_of[terms] >= 0
        rest = self._ids[terms[~held]], weights[~held]
        out = self._matrix.times(self._ids, *rest, self._precision, self._team)
        slots, weights = self._slot_of[terms[held]], weights[held]
        step = max(4096, _VALUES_PER_TASK // max(1, len(slots)))
        self._team.map(
            lambda first: _add_lines(lines, slots, weights, first, out[first : first + step]),
            range(0, len(out), step),
        )
        return out

    def holds(self, rows: Ints) -> Bools:
        return self._slot_of[rows] >= 0

    def copy_square(self, rows: Ints, n_known: int, out: Floats) -> None:
        """Fill what is known of K[rows, rows]: the lines of the last `n_known` rows, mirrored."""
        _copy_lines(self._lines(), self._slot_of[rows], rows, len(rows) - n_known, out)

    def narrow(self, kept: Ints) -> None:
        """Keep only the active rows at these ascending positions."""
        before = self._lines()
        self._ids, self._last_use = self._ids[kept], self._last_use[kept]
        self._slot_of = self._slot_of[kept]
        owners = np.flatnonzero(self._slot_of >= 0)
        owners = owners[np.argsort(self._slot_of[owners])]  # so nothing unread is overwritten
        _compact(before, self._slot_of[owners], kept, self._lines())
        self._slot_of[owners] = np.arange(len(owners))

    def _lines(self) -> Floats:
        width = stride(max(1, len(self._ids)))
        count = min(len(self._memory) // width, len(self._ids))
        return self._memory[: count * width].reshape(count, width)

    def _vacate(self, wanted: int, capacity: int) -> Ints:
        """Up to `wanted` slots: unused ones, then those unused for longest. None in use now."""
        owners = np.flatnonzero(self._slot_of >= 0)
        unused = np.arange(len(owners), min(capacity, len(owners) + wanted))
        if len(unused) == wanted:
            return unused
        idle = owners[self._last_use[owners] < self._clock]
        evicted = idle[np.argsort(self._last_use[idle], kind="stable")[: wanted - len(unused)]]
        slots = np.concatenate([unused, self._slot_of[evicted]])
        self._slot_of[evicted] = -1
        return slots


def cache_memory(buffers: Buffers, n_bytes: int, n_rows: int) -> Floats:
    """Pages count as used only once they are written, so asking for the most costs nothing."""
    return buffers.take("cache", min(n_bytes // 8, n_rows * stride(n_rows)), np.float64)


@leaf
def _add_lines(lines: Floats, slots: Ints, weights: Floats, first: int, out: Floats) -> None:
    for j in range(len(slots)):
        line, weight = lines[slots[j], first:], weights[j]
        for i in range(len(out)):
            out[i] += weight * line[i]


@leaf
def _copy_lines(lines: Floats, slots: Ints, rows: Ints, first: int, out: Floats) -> None:
    for j in range(first, len(rows)):
        line, target = lines[slots[j]], out[j]
        for i in range(len(rows)):
            target[i] = line[np.uint64(rows[i])]
    for band in range(first, len(rows), 16):  # a few lines at a time, to stay in the CPU's cache
        for i in range(first):
            for j in range(band, min(band + 16, len(rows))):
                out[i, j] = out[j, i]


@leaf
def _compact(before: Floats, slots: Ints, kept: Ints, after: Floats) -> None:
    for j in range(len(slots)):
        line, target = before[slots[j]], after[j]
        for i in range(len(kept)):
            target[i] = line[np.uint64(kept[i])]
