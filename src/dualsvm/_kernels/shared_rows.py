"""The cache of whole float64 kernel rows that many problems share, even across threads."""

import threading
from concurrent.futures import CancelledError

import numpy as np

from dualsvm._kernels.costs import EXPENSIVE
from dualsvm._kernels.matrix import (
    FIRST_COLUMN,
    N_COLUMNS,
    KernelMatrix,
    Precision,
    Products,
    Stored,
)
from dualsvm._kernels.stored import StoredMatrix
from dualsvm._runtime.buffers import stride
from dualsvm._runtime.ragged import spanned
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints

# Fewer expensive kernel rows cost nearly as much as these, since each pass reads all the data.
_ROWS_PER_PASS = 192


class SharedRows(StoredMatrix):
    """Kernel rows against all the data, each computed when it is first used.

    `rows` is the order in which the data are laid out. `memory` must have room for the whole
    matrix, so nothing is ever evicted, and a row that is there can be read without a lock.
    """

    def __init__(self, source: KernelMatrix, rows: Ints, memory: Floats) -> None:
        n_rows = len(rows)
        self.rows = rows
        self._values = memory[: n_rows * stride(n_rows)].reshape(n_rows, stride(n_rows))
        self._slot_of = np.full(n_rows, -1)
        super().__init__(source, self._values, self._slot_of, position_of=rows.argsort())
        self._claims = threading.Condition()
        self._is_claimed = np.zeros(n_rows, bool)  # A thread has begun to compute that row.
        self._has_failed = False

    def stored(self, rows: Ints, spans: Ints, pool: ThreadPool) -> Stored | None:
        """Other problems will use these kernel rows too, which pays for fetching them whole."""
        self.fetch(spanned(rows, spans), pool)
        return self.held

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        self.fetch(spanned(products.columns, products.spans[:, [FIRST_COLUMN, N_COLUMNS]]), pool)
        super().add_products(products, precision, pool)

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        self.source.fill(rows, columns, out, slots, pool)

    def fill_gram(self, rows: Ints, out: Floats, pool: ThreadPool) -> None:
        self.source.fill_gram(rows, out, pool)

    def fetch(self, columns: Ints, pool: ThreadPool) -> None:
        """Return once these kernel rows are there. Threads that want the same share the work."""
        while len(missing := columns[self._slot_of[columns] < 0]):
            claimed, slots = self._claim(np.unique(missing), pool.size)
            if len(claimed):
                self._compute(claimed, slots, pool)

    def _claim(self, missing: Ints, n_threads: int) -> tuple[Ints, Ints]:
        """Some rows for this thread to compute, and their slots.

        If other threads have claimed them all, it waits for one of them to report, and claims none.
        """
        with self._claims:
            if self._has_failed:  # The fit is ending, and claimed rows will never come.
                raise CancelledError
            claimed = missing[~self._is_claimed[missing]][: _ROWS_PER_PASS * n_threads]
            if not len(claimed):
                if (self._slot_of[missing] < 0).any():
                    self._claims.wait()
            elif len(claimed) < _ROWS_PER_PASS and self.source.value_cost >= EXPENSIVE:
                unclaimed = self.rows[~self._is_claimed[self.rows]]
                spare = np.setdiff1d(unclaimed, claimed, assume_unique=True)
                claimed = np.concatenate([claimed, spare[: _ROWS_PER_PASS - len(claimed)]])
            slots = np.count_nonzero(self._is_claimed) + np.arange(len(claimed))
            self._is_claimed[claimed] = True
        return claimed, slots

    def _compute(self, claimed: Ints, slots: Ints, pool: ThreadPool) -> None:
        try:
            self.source.fill(self.rows, claimed, self._values, slots, pool)
            self._slot_of[claimed] = slots
        finally:
            with self._claims:
                if self._slot_of[claimed[0]] < 0:
                    self._has_failed = True
                self._claims.notify_all()
