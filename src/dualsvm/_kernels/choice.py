"""Which kind of kernel matrix serves which kernel."""

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.given import CalledMatrix
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.linear import LinearMatrix
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._kernels.products import InvertedMatrix
from dualsvm._kernels.rows import Rows, as_rows, narrowed
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Matrix


def formula_matrix(kernel: Kernel, left: Rows, right: Rows) -> KernelMatrix:
    """The kernel between two sets of rows, for work outside a fit's plan."""
    left, right = narrowed(left, right)
    values = FormulaMatrix(kernel, left, right)
    if values.shares_few_features:
        values = InvertedMatrix(kernel, left, right)
    return LinearMatrix(values) if kernel.is_linear else values


def self_similarities(kernel: Kernel, X: Matrix) -> Floats:
    """k(x, x) for each row."""
    if kernel.function is not None:
        return CalledMatrix(kernel.function, X, X).diagonal()
    if kernel.is_normalised:
        return np.ones(X.shape[0])
    rows = as_rows(X, ThreadPool(), dense=not sp.issparse(X))
    return FormulaMatrix(kernel, rows, rows).diagonal()
