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


class OwnRows:
    """Rows come and go as the caller gave them, and are moved to `origin` only for the kernel."""

    def __init__(self, X: Matrix, kernel: Kernel, origin: Floats | None, pool: ThreadPool) -> None:
        self._X, self._kernel, self._origin, self._pool = X, kernel, origin, pool
        self.matrix: KernelMatrix
        if kernel.function is None:
            self._rows = as_rows(moved_to(X, origin), pool)
            self.matrix = formula_matrix(kernel, self._rows, self._rows)
        else:
            self.matrix = CalledMatrix(kernel.function, X, X)

    def take(self, rows: Ints) -> Matrix:
        return self._X[rows]

    def matvec(self, rows: Ints, others: Matrix, weights: Floats, precision: Precision) -> Floats:
        """K[rows, others] @ weights."""
        if not (len(rows) and len(weights)):
            return np.zeros(len(rows))
        columns = np.arange(len(weights))
        return self._against(others).matvec(rows, columns, weights, precision, self._pool)

    def _against(self, others: Matrix) -> KernelMatrix:
        if self._kernel.function is not None:
            return CalledMatrix(self._kernel.function, self._X, others)
        right = as_rows(moved_to(others, self._origin), self._pool, self._rows.is_dense)
        return formula_matrix(self._kernel, self._rows, right)
