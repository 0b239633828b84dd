"""Renumbering a sparse matrix's columns, so that a large index costs no memory."""

import numpy as np
from scipy import sparse

from dualsvm._runtime.containers import csr
from dualsvm._runtime.types import Ints, Matrix

_WIDE = 1 << 20  # With up to so many columns, a number for each takes at most 8 MB.
_COLUMNS_PER_VALUE = 4


def is_mostly_unused(width: int, n_values: int) -> bool:
    """Whether an array with a number for each column would dwarf the stored values."""
    return width > max(_WIDE, _COLUMNS_PER_VALUE * n_values)


def is_wide(matrix: Matrix) -> bool:
    """Whether it is sparse, and is to be handled on the columns that it uses."""
    return sparse.issparse(matrix) and is_mostly_unused(matrix.shape[1], matrix.nnz)


def used_columns(*matrices: Matrix) -> Ints:
    """The columns in which any of the CSR matrices stores a value; at least one."""
    columns = np.unique(np.concatenate([matrix.indices for matrix in matrices]))
    return columns if len(columns) else np.zeros(1, dtype=np.int32)


def gather_columns(matrix: Matrix, columns: Ints) -> Matrix:
    """Keep only `columns`, which ascend and include all that the CSR matrix uses."""
    return with_indices(matrix, np.searchsorted(columns, matrix.indices), len(columns))


def select_columns(matrix: Matrix, columns: Ints) -> Matrix:
    """`matrix[:, columns]` for ascending columns. SciPy's sets aside memory for every column."""
    if not is_wide(matrix):
        return matrix[:, columns]
    positions = np.searchsorted(columns, matrix.indices)
    is_kept = np.concatenate([columns, [-1]])[positions] == matrix.indices
    starts = np.append(0, is_kept.cumsum())[matrix.indptr]
    return csr(
        (matrix.data[is_kept], positions[is_kept], starts), shape=(matrix.shape[0], len(columns))
    )


def scatter_columns(matrix: Matrix, columns: Ints, width: int | None = None) -> Matrix:
    """Undo `gather_columns`. By default the result ends with the last of `columns`."""
    matrix = csr(matrix)
    return with_indices(matrix, columns[matrix.indices], width or int(columns[-1]) + 1)


def dense_if_it_suits(matrix: Matrix) -> Matrix:
    """The text format is always sparse. Small or well-filled data are quicker as an array."""
    n_rows, n_columns = matrix.shape
    return matrix.toarray() if n_rows * n_columns <= max(2**20, 2 * matrix.nnz) else matrix


def with_indices(matrix: Matrix, indices: Ints, width: int) -> Matrix:
    """The CSR matrix with its values moved to these columns."""
    return csr((matrix.data, indices, matrix.indptr), shape=(matrix.shape[0], width))
