"""The cache of kernel rows."""

import threading
from concurrent.futures import CancelledError

import numpy as np

from dualsvm._kernels.costs import EXPENSIVE
from dualsvm._kernels.matrix import KernelMatrix, Precision, Products, Stored
from dualsvm._kernels.rows import read_only
from dualsvm._kernels.stored import StoredMatrix
from dualsvm._runtime.buffers import Buffers, stride
from dualsvm._runtime.native import compiled
from dualsvm._runtime.ragged import spanned
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Ints1D, Reals2D, Writable

_ROWS_PER_PASS = 192  # of a shared cache; fewer expensive rows cost mostly the pass over the data
_ROOM_TO_KEEP = 3  # times what is in use


class KernelCache(StoredMatrix):
    """Kernel rows against `rows`, computed when first used. The least recently used go first.

    One problem keeps a cache against its active rows. Many problems may share one against all
    the rows, even across threads, if it has room for everything and so evicts nothing.
    """

    def __init__(self, source: KernelMatrix, rows: Ints, memory: Floats, is_shared: bool) -> None:
        self.source, self.is_convex, self.rows = source, source.is_convex, rows
        self._memory, self._is_shared = memory, is_shared
        count = int(rows.max()) + 1
        self._slot_of, self._last_use = np.full(count, -1), np.zeros(count, np.int64)
        self._clock, self._buffers = 0, Buffers()
        self._claims, self._is_claimed, self._has_failed = (
            threading.Condition(),
            np.zeros(count, bool),
            False,
        )
        self._earlier: list[tuple[Ints, StoredMatrix]] = []  # before each narrowing: rows, values
        self._lay_out()

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        columns = spanned(products.columns, products.spans[:, 2:4])
        if self.fetch(columns, pool):
            super().add_products(products, precision, pool)
            return
        for rows, columns, weights, out in products.each():  # too many to hold at once
            is_held = self._slot_of[columns] >= 0
            out += self.matvec(rows, columns[is_held], weights[is_held], precision, pool)
            out += self.source.matvec(rows, columns[~is_held], weights[~is_held], precision, pool)

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        self.source.fill(rows, columns, out, slots, pool)

    def fill_mirrored(
        self, rows: Ints, columns: Ints, out: Floats, first: int, pool: ThreadPool
    ) -> None:
        self.source.fill_mirrored(rows, columns, out, first, pool)

    def stored(self, rows: Ints, spans: Ints, pool: ThreadPool) -> Stored | None:
        """A shared cache's rows will be used again, which pays for fetching them whole."""
        return self.held if self._is_shared and self.fetch(spanned(rows, spans), pool) else None

    def fill_gram(self, rows: Ints, out: Floats, pool: ThreadPool) -> None:
        slots = self._slot_of[rows]
        missing = np.flatnonzero(slots < 0)
        if len(missing) == len(rows):
            self.source.fill_gram(rows, out, pool)
            return
        computed = self._buffers.matrix("gram", len(missing), len(missing), out.dtype.type)
        self.source.fill_gram(rows[missing], computed, pool)
        held = np.flatnonzero(slots >= 0)
        super().fill(rows, rows[held], out, held, pool)
        _assemble(held, missing, computed, out)

    def narrow(self, rows: Ints, pool: ThreadPool) -> None:
        """Only these will be asked for: some of `self.rows`, in the same order.

        Given room, the wider kernel rows are kept for the next check, which asks for all.
        """
        before = StoredMatrix(self.source, *self.held)
        used = np.count_nonzero(self._slot_of >= 0) * self._values.shape[1]
        keeps = _ROOM_TO_KEEP * used <= len(self._memory)
        if keeps and 2 * len(rows) > len(self.rows):
            return
        if keeps:
            self._earlier.append((self.rows, before))
            self._memory = self._memory[used:]
        owners = rows[self._slot_of[rows] >= 0]
        owners = owners[np.argsort(self._slot_of[owners])]  # so nothing unread is overwritten
        self.rows, self._slot_of = rows, np.full(len(self._slot_of), -1)
        self._slot_of[owners] = np.arange(len(owners))
        self._lay_out()
        before.fill(
            rows, owners, self._values, self._slot_of[owners], pool if keeps else ThreadPool()
        )

    def recalled_matvec(
        self, rows: Ints, columns: Ints, weights: Floats, precision: Precision, pool: ThreadPool
    ) -> Floats:
        """For any rows. It reads what it holds, computes the rest, and keeps nothing more."""
        out, levels = (
            np.empty(len(rows)),
            [*self._earlier, (self.rows, StoredMatrix(self.source, *self.held))],
        )
        level_of = np.full(max(len(self._slot_of), rows.max() + 1, columns.max(initial=0) + 1), -1)
        for level, (covered, _) in enumerate(levels):
            level_of[covered] = level
        for level in np.unique(level_of[rows]):
            own, stored = np.flatnonzero(level_of[rows] == level), levels[level][1]
            is_held = (level_of[columns] >= 0) & (level >= 0)
            is_held[is_held] = stored.held.slot_of[columns[is_held]] >= 0
            out[own] = sum(
                matrix.matvec(rows[own], columns[part], weights[part], precision, pool)
                for matrix, part in ((stored, is_held), (self.source, ~is_held))
                if part.any()
            )
        return out

    def fetch(self, columns: Ints, pool: ThreadPool) -> bool:
        """Compute as many of these kernel rows as fit. Returns whether all are now held."""
        if self._is_shared:
            while len(missing := columns[self._slot_of[columns] < 0]):
                if not self._fetch_some(np.unique(missing), pool):
                    return False
            return True
        self._clock += 1
        self._last_use[columns] = self._clock
        missing = np.unique(columns[self._slot_of[columns] < 0])
        slots = self._vacate(len(missing))
        self.source.fill(self.rows, missing[: len(slots)], self._values, slots, pool)
        self._slot_of[missing[: len(slots)]] = slots
        return len(slots) == len(missing)

    def _fetch_some(self, missing: Ints, pool: ThreadPool) -> bool:
        """Threads that want the same rows share the work. Returns whether there was room."""
        with self._claims:
            own = missing[~self._is_claimed[missing]][: _ROWS_PER_PASS * pool.size]
            if self._has_failed:  # so the fit is ending, and claimed rows will never come
                raise CancelledError
            if not len(own):
                if (self._slot_of[missing] < 0).any():
                    self._claims.wait()
                return True
            if len(own) < _ROWS_PER_PASS and self.source.value_cost >= EXPENSIVE:
                spare = np.setdiff1d(self.rows[~self._is_claimed[self.rows]], own, True)
                own = np.concatenate([own, spare[: _ROWS_PER_PASS - len(own)]])
            slots = np.count_nonzero(self._is_claimed) + np.arange(len(own))
            if slots[-1] >= len(self._values):
                return False
            self._is_claimed[own] = True
        try:
            self.source.fill(self.rows, own, self._values, slots, pool)
            self._slot_of[own] = slots
        finally:
            with self._claims:
                self._has_failed |= bool(self._slot_of[own[0]] < 0)
                self._claims.notify_all()
        return True

    def _lay_out(self) -> None:
        width = stride(len(self.rows))
        count = min(len(self._memory) // width, len(self.rows))
        self._values = self._memory[: count * width].reshape(count, width)
        position_of = np.zeros(len(self._slot_of), np.int64)
        position_of[self.rows] = np.arange(len(self.rows))
        values = read_only(self._values, self._values.dtype.type)
        self.held = Stored(values, self._slot_of, position_of)

    def _vacate(self, wanted: int) -> Ints:
        """Up to `wanted` slots: unused ones, then those unused for longest. None in use now."""
        owners = self.rows[self._slot_of[self.rows] >= 0]
        unused = np.arange(len(owners), min(len(self._values), len(owners) + wanted))
        if len(unused) == wanted:
            return unused
        idle = owners[self._last_use[owners] < self._clock]
        evicted = idle[np.argsort(self._last_use[idle], kind="stable")[: wanted - len(unused)]]
        slots = np.concatenate([unused, self._slot_of[evicted]])
        self._slot_of[evicted] = -1
        return slots


def cache_memory(
    buffers: Buffers, name: str, n_bytes: int, n_rows: int, dtype: Precision
) -> Floats:
    """Pages count as used only once they are written, so asking for the most costs nothing."""
    return buffers.take(name, min(n_bytes, bytes_for_all(n_rows)) // 8, np.float64).view(dtype)


def bytes_for_all(n_rows: int) -> int:
    return 8 * n_rows * stride(n_rows)


@compiled
def _assemble(held: Ints1D, missing: Ints1D, computed: Reals2D, out: Writable[Reals2D]) -> None:
    """Complete a Gram submatrix from the mirror image of its `held` rows, and the rest."""
    for band in range(0, len(missing), 16):  # a few rows at a time, to stay in the CPU's cache
        for j in held:
            for i in missing[band : band + 16]:
                out[np.uint64(i), np.uint64(j)] = out[np.uint64(j), np.uint64(i)]
    for k in range(len(missing)):
        source, target = computed[k], out[missing[k]]
        for i in range(len(missing)):
            target[np.uint64(missing[i])] = source[i]
