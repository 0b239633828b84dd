"""Float32 kernel rows that the problems of many outputs share in their rounds."""

import numpy as np

from dualsvm._kernels.matrix import Accuracy, KernelMatrix, Precision, Products
from dualsvm._kernels.shared_rows import SharedRows
from dualsvm._kernels.stored import StoredMatrix
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints


class RoundedRows(KernelMatrix):
    """It reads float32 values from memory, and computes float64 values anew.

    Outputs start from nothing, so each takes many rounds, whose time goes to reading memory. In
    float32 there is half as much to read. Their checks have the same rows, so one float64 sweep of
    `source` serves them all. `memory` is float32, with room for the whole matrix.
    """

    def __init__(self, source: KernelMatrix, n_rows: int, memory: Floats) -> None:
        self._source = source
        self._rows = SharedRows(source, np.arange(n_rows), memory)
        self.is_convex = source.is_convex
        self.cost = self._rows.cost

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        matrix = self._source if precision is np.float64 else self._rows
        matrix.add_products(products, precision, pool)

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        self._source.fill(rows, columns, out, slots, pool)

    def fill_gram(self, rows: Ints, out: Floats, pool: ThreadPool) -> None:
        if out.dtype == np.float64:
            self._source.fill_gram(rows, out, pool)
            return
        self._rows.fetch(rows, pool)
        StoredMatrix.fill(self._rows, rows, rows, out, np.arange(len(rows)), pool)

    def diagonal(self) -> Floats:
        return self._source.diagonal()

    def norm_bounds(self) -> Floats:
        return self._source.norm_bounds()

    def accuracy(self) -> Accuracy:
        return self._source.accuracy()
