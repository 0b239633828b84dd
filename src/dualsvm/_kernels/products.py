"""Kernel matrices whose inner products are not made in tiles. The sweep still finishes them."""

import math

import numpy as np

from dualsvm._kernels import sweep
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.inverted import inverted, multiply
from dualsvm._kernels.shared_rows import SharedRows
from dualsvm._kernels.tiles import NOT_SYMMETRIC, InnerProducts, Sweep
from dualsvm._runtime.buffers import padded
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints

# The products of so many rows and columns stay in the CPU's cache.
_INDEXED_ROWS = 1024
_INDEXED_COLUMNS = 64


class InvertedMatrix(FormulaMatrix):
    """An inverted index makes the inner products, and meets only the features that rows share."""

    _fewest_rows_per_task = 256

    def sweep_rows(self, job: Sweep, first: int, last: int) -> None:
        n_indexes = math.ceil((last - first) / _INDEXED_ROWS)
        step = padded(math.ceil((last - first) / n_indexes))
        for at in range(first, last, step):
            self._sweep_one_index(job, at, min(at + step, last))

    def _sweep_one_index(self, job: Sweep, first: int, last: int) -> None:
        precision = job.kept.dtype.type
        scratch = self.scratch(precision, len(job.sums.out), with_panel=False)
        rows = self.gather(self.left, job.rows[first:last], precision)
        values = self._buffers.matrix("products", _INDEXED_COLUMNS, last - first, precision)
        all_slots = np.arange(_INDEXED_COLUMNS)
        n_columns = sweep.columns_needed.function(job, padded(last))
        with inverted(rows, scratch.vector_of) as index:
            for column in range(0, n_columns, _INDEXED_COLUMNS):
                slots = all_slots[: n_columns - column]
                multiply(index, job.columns, column, values[: len(slots)])
                products = InnerProducts(values, slots, column, 0, 1.0, rows.half_norms)
                sweep.finish(job, self.formula, first, products, scratch)


class CachedProductsMatrix(FormulaMatrix):
    """Whole kernel rows, for any parameters, come from one shared cache of inner products."""

    def __init__(self, matrix: FormulaMatrix, products: SharedRows) -> None:
        super().__init__(matrix.kernel, matrix.left, matrix.right)
        self._matrix = matrix
        self._products = products
        self._half_norms = matrix.left_norms[products.rows] * (self.formula.scale**2 / 2)

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        if rows is self._products.rows:
            self._products.fetch(columns, pool)
            super().fill(rows, columns, out, slots, pool)
        else:
            self._matrix.fill(rows, columns, out, slots, pool)

    def sweep_rows(self, job: Sweep, first: int, last: int) -> None:
        is_fill = len(job.slots) > 0 and job.diagonal == NOT_SYMMETRIC
        if not is_fill:
            self._matrix.sweep_rows(job, first, last)
            return
        held = self._products.held
        products = InnerProducts(
            values=held.values,
            slots=held.slot_of[job.columns.rows],
            first_column=0,
            first_position=first,
            factor=self.formula.scale**2,
            half_norms=self._half_norms[first:last],
        )
        scratch = self.scratch(np.float64, n_outputs=0, with_panel=False)
        sweep.finish(job, self.formula, first, products, scratch)
