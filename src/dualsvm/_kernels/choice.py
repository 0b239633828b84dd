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
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Matrix


def training_matrix(kernel: Kernel, X: Matrix, memory: int, team: Team) -> KernelMatrix:
    """The kernel of X against itself."""
    if kernel.is_formula:
        rows = as_rows(X, team)
        return formula_matrix(kernel, rows, rows)
    if kernel.function is None:
        return StoredMatrix(symmetric(X.toarray() if sp.issparse(X) else X))
    if 16 * count_rows(X) ** 2 <= memory:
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
