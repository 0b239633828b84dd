"""Renumbering a sparse matrix's columns, so that a large index costs no memory."""

import numpy as np
from scipy import sparse

from dualsvm._runtime.types import Ints, Matrix


def used_columns(*matrices: Matrix) -> Ints:
    """The columns in which any of the CSR matrices stores a value; at least one."""
    columns = np.unique(np.concatenate([matrix.indices for matrix in matrices]))
    return columns if len(columns) else np.zeros(1, dtype=np.int32)


def gather_columns(matrix: Matrix, columns: Ints) -> Matrix:
    """Keep only `columns`, which ascend and include all that the CSR matrix uses."""
    return with_indices(matrix, np.searchsorted(columns, matrix.indices), len(columns))


def scatter_columns(matrix: Matrix, columns: Ints) -> Matrix:
    """Undo `gather_columns`."""
    matrix = sparse.csr_matrix(matrix)
    return with_indices(matrix, columns[matrix.indices], int(columns[-1]) + 1)


def dense_if_it_suits(matrix: Matrix) -> Matrix:
    """The text format is always sparse. Small or well-filled data are quicker as an array."""
    rows, columns = matrix.shape
    return matrix.toarray() if rows * columns <= max(2**20, 2 * matrix.nnz) else matrix


def with_indices(matrix: Matrix, indices: Ints, width: int) -> Matrix:
    return sparse.csr_matrix((matrix.data, indices, matrix.indptr), shape=(matrix.shape[0], width))
