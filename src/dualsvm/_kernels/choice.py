"""Which kind of kernel matrix serves which kernel and data."""

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.given import CalledMatrix, StoredMatrix, call_kernel, count_rows, symmetric
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.linear import LinearMatrix
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._kernels.rows import Rows, as_rows
from dualsvm._kernels.wide import kind_for
from dualsvm._runtime.buffers import stride
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Matrix

_DEAR = 1024  # a value's cost


def training_matrix(kernel: Kernel, X: Matrix, memory: int, team: Team) -> KernelMatrix:
    """The kernel of X against itself."""
    fits = 16 * count_rows(X) ** 2 <= memory
    if kernel.is_formula:
        rows = as_rows(X, team)
        matrix = formula_matrix(kernel, rows, rows)
        is_wide = kernel.name == "linear" and matrix.value_cost >= max(2 * rows.n_rows, _DEAR)
        return _stored(matrix, rows.n_rows, team) if is_wide and fits else matrix
    if kernel.function is None:
        return StoredMatrix(symmetric(X.toarray() if sp.issparse(X) else X))
    if fits:
        return StoredMatrix(symmetric(call_kernel(kernel.function, X, X)))
    return CalledMatrix(kernel.function, X, X)


def formula_matrix(kernel: Kernel, left: Rows, right: Rows) -> KernelMatrix:
    values = kind_for(right)(kernel, left, right)
    return LinearMatrix(values) if kernel.name == "linear" else values


def self_similarities(kernel: Kernel, X: Matrix) -> Floats:
    """k(x, x) for each row."""
    if kernel.function is not None:
        return CalledMatrix(kernel.function, X, X).diagonal()
    if kernel.name == "rbf":
        return np.ones(X.shape[0])
    rows = as_rows(X, Team(), dense=not sp.issparse(X))
    return FormulaMatrix(kernel, rows, rows).diagonal()


def _stored(matrix: KernelMatrix, count: int, team: Team) -> StoredMatrix:
    """With far more features than rows, the whole matrix is smaller than the data."""
    values, rows = np.empty((count, stride(count))), np.arange(count)
    matrix.fill(rows, rows, values, rows, team)
    return StoredMatrix(values, matrix.is_convex)
