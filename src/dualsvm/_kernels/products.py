"""Kernel matrices whose inner products are not made in tiles, though their links are applied so."""

import math

import numpy as np

from dualsvm._kernels import tiles
from dualsvm._kernels.cache import KernelCache
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.inverted import inverted, multiply
from dualsvm._runtime.buffers import padded
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints

_INDEXED_ROWS, _INDEXED_COLUMNS = 1024, 64  # at a time, whose products stay in that cache


class InvertedMatrix(FormulaMatrix):
    """An inverted index makes the inner products, and meets only the features that rows share."""

    _fewest_rows_per_task = 256

    def __init__(self, matrix: FormulaMatrix) -> None:
        vars(self).update(vars(matrix))

    def _sweep_rows(self, job: tiles.Sweep, first: int, last: int) -> None:
        precision, slots = job.kept.dtype.type, np.arange(_INDEXED_COLUMNS)
        scratch = self._scratch(precision, len(job.sums.out), with_panel=False)
        step = padded(math.ceil((last - first) / math.ceil((last - first) / _INDEXED_ROWS)))
        for at in range(first, last, step):
            members = self.gather(self.left, job.rows[at : min(at + step, last)], precision)
            products = self._buffers.matrix("products", len(slots), len(members.rows), precision)
            needed = tiles.columns_needed.function(job, at + step)
            with inverted(members, scratch.slot_of) as index:
                for column in range(0, needed, len(slots)):
                    own = slots[: needed - column]
                    multiply(index, job.columns, column, products[: len(own)])
                    given = tiles.Given(products, own, column, 0, 1.0, members.half_norms)
                    tiles.finish(job, self.formula, at, given, scratch)


class CachedProductsMatrix(FormulaMatrix):
    """Whole kernel rows, for any parameters, come from one shared cache of inner products."""

    def __init__(self, matrix: FormulaMatrix, products: KernelCache) -> None:
        vars(self).update(vars(matrix))
        self._matrix, self._products = matrix, products
        self._half_norms = matrix.left_norms[products.rows] * (self.formula.scale**2 / 2)

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        if rows is self._products.rows:
            self._products.fetch(columns, pool)
            super().fill(rows, columns, out, slots, pool)
        else:
            self._matrix.fill(rows, columns, out, slots, pool)

    def _sweep_rows(self, job: tiles.Sweep, first: int, last: int) -> None:
        if not len(job.slots) or job.diagonal != tiles.NOT_SYMMETRIC:
            self._matrix._sweep_rows(job, first, last)
            return
        held, half_norms = self._products.held, self._half_norms[first:last]
        slots = held.slot_of[job.columns.rows]
        given = tiles.Given(held.values, slots, 0, first, self.formula.scale**2, half_norms)
        tiles.finish(job, self.formula, first, given, self._scratch(np.float64, 0, False))
