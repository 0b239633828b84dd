"""One problem's cache of the kernel rows that it used last."""

from typing import NamedTuple

import numpy as np

from dualsvm._kernels.matrix import KernelMatrix, Precision, Products, Stored
from dualsvm._kernels.rows import read_only
from dualsvm._kernels.stored import StoredMatrix
from dualsvm._runtime.buffers import Buffers, stride
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Ints1D, Reals2D, Writable

# Wider kernel rows are kept through a narrowing if the memory is so many times what they take.
_ROOM_TO_KEEP = 3
_BAND = 16  # A transpose copies so many rows at a time, which stay in the CPU's cache.


class _Generation(NamedTuple):
    """The cache as it was between two narrowings."""

    rows: Ints
    values: StoredMatrix


class RecentRows(StoredMatrix):
    """Kernel rows against the active `rows`, computed when first used.

    If `memory` is full, the least recently used go first. It is for one thread.
    """

    def __init__(self, source: KernelMatrix, rows: Ints, memory: Floats) -> None:
        self.source = source
        self.is_convex = source.is_convex
        self.rows = rows
        self._memory = memory
        n_ids = int(rows.max()) + 1
        self._slot_of = np.full(n_ids, -1)
        self._last_use = np.zeros(n_ids, np.int64)
        self._clock = 0
        self._buffers = Buffers()
        self._earlier: list[_Generation] = []
        self._lay_out()

    def stored(self, rows: Ints, spans: Ints, pool: ThreadPool) -> Stored | None:
        """Most of a working set may never move, so its kernel rows are not worth fetching."""
        return None

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        for rows, columns, weights, out in products.each():
            self._fetch(columns, pool)
            out += self._read_or_compute(self._snapshot(), rows, columns, weights, precision, pool)

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        self.source.fill(rows, columns, out, slots, pool)

    def fill_gram(self, rows: Ints, out: Floats, pool: ThreadPool) -> None:
        is_held = self._slot_of[rows] >= 0
        if not is_held.any():
            self.source.fill_gram(rows, out, pool)
            return
        held = np.flatnonzero(is_held)
        missing = np.flatnonzero(~is_held)
        computed = self._buffers.matrix("gram", len(missing), len(missing), out.dtype.type)
        self.source.fill_gram(rows[missing], computed, pool)
        super().fill(rows, rows[held], out, held, pool)
        _complete_gram(held, missing, computed, out)

    def narrow(self, rows: Ints, pool: ThreadPool) -> None:
        """From now on only these rows are asked for. They are some of `self.rows`, in order.

        If there is room, the wider kernel rows are kept for the next check, which asks for all.
        """
        before = self._snapshot()
        n_used = np.count_nonzero(self._slot_of >= 0) * self._values.shape[1]
        keeps_wider = _ROOM_TO_KEEP * n_used <= len(self._memory)
        if keeps_wider and 2 * len(rows) > len(self.rows):
            return
        if keeps_wider:
            self._earlier.append(_Generation(self.rows, before))
            self._memory = self._memory[n_used:]
        owners = rows[self._slot_of[rows] >= 0]
        # In the order of their slots, a copy in place overwrites nothing that is still unread.
        owners = owners[np.argsort(self._slot_of[owners])]
        self.rows = rows
        self._slot_of = np.full(len(self._slot_of), -1)
        self._slot_of[owners] = np.arange(len(owners))
        self._lay_out()
        if keeps_wider:
            before.fill(rows, owners, self._values, self._slot_of[owners], pool)
            return
        positions = before.held.position_of[rows]
        _compact(before.held.values, before.held.slot_of[owners], positions, self._values)

    def recalled_matvec(
        self, rows: Ints, columns: Ints, weights: Floats, precision: Precision, pool: ThreadPool
    ) -> Floats:
        """`matvec` for any rows. It reads what it holds, computes the rest, and keeps no more."""
        generations = [*self._earlier, _Generation(self.rows, self._snapshot())]
        # Each row's newest generation, or -1 if the row was never active.
        n_ids = max(len(self._slot_of), rows.max() + 1)
        generation_of = np.full(n_ids, -1)
        for number, generation in enumerate(generations):
            generation_of[generation.rows] = number
        out = np.empty(len(rows))
        for number in np.unique(generation_of[rows]):
            own = np.flatnonzero(generation_of[rows] == number)
            if number < 0:
                out[own] = self.source.matvec(rows[own], columns, weights, precision, pool)
            else:
                held = generations[number].values
                out[own] = self._read_or_compute(held, rows[own], columns, weights, precision, pool)
        return out

    def _read_or_compute(
        self,
        stored: StoredMatrix,
        rows: Ints,
        columns: Ints,
        weights: Floats,
        precision: Precision,
        pool: ThreadPool,
    ) -> Floats:
        slot_of = stored.held.slot_of
        is_held = columns < len(slot_of)
        is_held[is_held] = slot_of[columns[is_held]] >= 0
        sums = stored.matvec(rows, columns[is_held], weights[is_held], precision, pool)
        if not is_held.all():
            sums += self.source.matvec(rows, columns[~is_held], weights[~is_held], precision, pool)
        return sums

    def _snapshot(self) -> StoredMatrix:
        held = self.held
        return StoredMatrix(self.source, held.values, held.slot_of, held.position_of)

    def _fetch(self, columns: Ints, pool: ThreadPool) -> None:
        """Compute as many of these kernel rows as fit."""
        self._clock += 1
        self._last_use[columns] = self._clock
        missing = np.unique(columns[self._slot_of[columns] < 0])
        slots = self._vacate(len(missing))
        fetched = missing[: len(slots)]
        self.source.fill(self.rows, fetched, self._values, slots, pool)
        self._slot_of[fetched] = slots

    def _lay_out(self) -> None:
        width = stride(len(self.rows))
        n_slots = min(len(self._memory) // width, len(self.rows))
        self._values = self._memory[: n_slots * width].reshape(n_slots, width)
        position_of = np.zeros(len(self._slot_of), np.int64)
        position_of[self.rows] = np.arange(len(self.rows))
        values = read_only(self._values, self._values.dtype.type)
        self.held = Stored(values, self._slot_of, position_of)

    def _vacate(self, n_wanted: int) -> Ints:
        """Up to so many slots: empty ones, then those unused for longest, but none in use now."""
        owners = self.rows[self._slot_of[self.rows] >= 0]
        empty = np.arange(len(owners), min(len(self._values), len(owners) + n_wanted))
        if len(empty) == n_wanted:
            return empty
        idle = owners[self._last_use[owners] < self._clock]
        evicted = idle[np.argsort(self._last_use[idle], kind="stable")[: n_wanted - len(empty)]]
        slots = np.concatenate([empty, self._slot_of[evicted]])
        self._slot_of[evicted] = -1
        return slots


@compiled
def _compact(values: Reals2D, slots: Ints1D, positions: Ints1D, out: Writable[Reals2D]) -> None:
    """Write out[j, i] = values[slots[j], positions[i]].

    `out` may begin where `values` does, since `slots` and `positions` both ascend.
    """
    for j in range(len(slots)):
        source = values[slots[j]]
        target = out[j]
        for i in range(len(positions)):
            target[i] = source[np.uint64(positions[i])]


@compiled
def _complete_gram(
    held: Ints1D, missing: Ints1D, computed: Reals2D, out: Writable[Reals2D]
) -> None:
    """Write the `missing` rows of the Gram submatrix `out`, whose `held` rows are there already.

    They come from the mirror image of those rows, and from `computed` (missing × missing).
    """
    for band in range(0, len(missing), _BAND):
        for j in held:
            for i in missing[band : band + _BAND]:
                out[np.uint64(i), np.uint64(j)] = out[np.uint64(j), np.uint64(i)]
    for k in range(len(missing)):
        source = computed[k]
        target = out[missing[k]]
        for i in range(len(missing)):
            target[np.uint64(missing[i])] = source[i]
