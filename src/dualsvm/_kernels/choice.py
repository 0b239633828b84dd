"""Which kind of kernel matrix serves which kernel and data."""

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.cache import bytes_for_all
from dualsvm._kernels.costs import MODEST, SMALL, VERY_EXPENSIVE
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.given import CalledMatrix, GivenMatrix, call_kernel, count_rows
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.linear import LinearMatrix
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._kernels.products import kind_for
from dualsvm._kernels.rows import Rows, as_rows, narrowed
from dualsvm._kernels.stored import StoredMatrix
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Matrix


def training_matrix(kernel: Kernel, X: Matrix, memory: int, team: Team) -> KernelMatrix:
    """The kernel of X against itself."""
    count = count_rows(X)
    fits = count <= SMALL or 2 * bytes_for_all(count) <= memory
    if kernel.is_formula:
        rows = as_rows(X, team)
        matrix = formula_matrix(kernel, rows, rows)
        # With twice as many features as rows, reading the matrix is quicker than going through w.
        is_wide = kernel.is_linear and matrix.value_cost >= 2 * count
        is_wide |= not kernel.is_linear and count <= MODEST and matrix.cost >= VERY_EXPENSIVE
        is_stored = count <= SMALL or (is_wide and fits)
        return StoredMatrix.whole(matrix, count, team) if is_stored else matrix
    if kernel.function is None:
        return GivenMatrix(X.toarray() if sp.issparse(X) else X)
    if fits:
        return GivenMatrix(call_kernel(kernel.function, X, X))
    return CalledMatrix(kernel.function, X, X)


def formula_matrix(kernel: Kernel, left: Rows, right: Rows) -> KernelMatrix:
    kind = kind_for(kernel, right)
    left, right = narrowed(left, right)
    values = kind(kernel, left, right)
    return LinearMatrix(values) if kernel.is_linear else values


def self_similarities(kernel: Kernel, X: Matrix) -> Floats:
    """k(x, x) for each row."""
    if kernel.function is not None:
        return CalledMatrix(kernel.function, X, X).diagonal()
    if kernel.is_normalised:
        return np.ones(X.shape[0])
    rows = as_rows(X, Team(), dense=not sp.issparse(X))
    return FormulaMatrix(kernel, rows, rows).diagonal()
