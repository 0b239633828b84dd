"""Rows in this process, and their kernel values against rows that come from elsewhere."""

import numpy as np

from dualsvm._backends.moments import moved_to
from dualsvm._kernels.choice import formula_matrix
from dualsvm._kernels.given import CalledMatrix
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import KernelMatrix, Precision
from dualsvm._kernels.rows import as_rows
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix


class LocalRows:
    """Rows come and go as the caller gave them, and are moved to `origin` only for the kernel.

    `matrix` is the kernel matrix of these rows with themselves.
    """

    def __init__(self, X: Matrix, kernel: Kernel, origin: Matrix | None, pool: ThreadPool) -> None:
        self._X = X
        self._kernel = kernel
        self._origin = origin
        self._pool = pool
        self.matrix: KernelMatrix
        if kernel.function is None:
            self._rows = as_rows(moved_to(X, origin), pool)
            self.matrix = formula_matrix(kernel, self._rows, self._rows)
        else:
            self.matrix = CalledMatrix(kernel.function, X, X)

    def take(self, rows: Ints) -> Matrix:
        return self._X[rows]

    def matvec(self, rows: Ints, others: Matrix, weights: Floats, precision: Precision) -> Floats:
        """K[rows, others] @ weights, where `others` are the data of rows from elsewhere."""
        if len(rows) == 0 or len(weights) == 0:
            return np.zeros(len(rows))
        columns = np.arange(len(weights))
        return self._against(others).matvec(rows, columns, weights, precision, self._pool)

    def _against(self, others: Matrix) -> KernelMatrix:
        if self._kernel.function is not None:
            return CalledMatrix(self._kernel.function, self._X, others)
        right = as_rows(moved_to(others, self._origin), self._pool, self._rows.is_dense)
        return formula_matrix(self._kernel, self._rows, right)
