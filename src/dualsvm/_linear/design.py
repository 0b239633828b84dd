"""The design matrix of LinearSVC and LinearSVR: the rows, and a constant column for the intercept.

A weight vector has an entry for each column of the rows, and a last one for the constant column.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.linear import add_row, dot_row
from dualsvm._kernels.precise import precise_sum
from dualsvm._kernels.rows import DENSE_FROM, Rows, as_rows, read_only
from dualsvm._qp.feasibility import EPSILON
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats1D, Ints, Matrix, Writable

_LARGEST_NORM = 1e75  # The fourth power of a column's norm must not overflow.
_ENTRIES_AT_ONCE = 1 << 18


class Design(NamedTuple):
    """The rows, the constant column, and the sizes that the methods and the checks need.

    A row's x·w is computed to within its entry of `error_norms` times |`column_norms` ∘ w|.
    """

    rows: Rows
    constant: float  # It is 0 without an intercept.
    squared_lengths: Writable[Floats1D]
    column_norms: Writable[Floats1D]
    error_norms: Writable[Floats1D]

    @property
    def width(self) -> int:
        return len(self.column_norms)

    @property
    def row_entries(self) -> float:
        """The stored entries of an average row, with the constant."""
        return 1 + len(self.rows.values) / len(self.squared_lengths)

    def values(self, w: Floats) -> Floats:
        """X w."""
        values = np.zeros(len(self.squared_lengths))
        if w.any():
            multiply(self, w, values)
        return values

    def combined(self, beta: Floats) -> Floats:
        """Xᵀβ."""
        combined = np.empty(self.width)
        combine(self, beta, combined)
        return combined

    def times(self, w: Floats) -> Floats:
        """X W, for a matrix W."""
        values: Floats = matrix_of(self.rows) @ w[:-1]
        values += self.constant * w[-1]
        return values

    def transposed_times(self, beta: Floats) -> Floats:
        """XᵀB, for a matrix B."""
        return np.vstack([matrix_of(self.rows).T @ beta, self.constant * beta.sum(axis=0)])

    def combined_finely(self, beta: Floats) -> Floats:
        """Xᵀβ, summed in double-double precision: with a large C most of its terms cancel."""
        if beta.ndim == 2:
            return np.column_stack([self.combined_finely(column) for column in beta.T])
        total = precise_sum(self.rows, np.arange(len(beta)), beta)
        return np.append(total, self.constant * math.fsum(beta))

    def errors_at(self, w: Floats) -> Floats:
        """The round-off of each entry of X w, from the sizes of its own terms."""
        X = matrix_of(self.rows)
        sizes = np.concatenate([abs(X[span]) @ np.abs(w[:-1]) for span in self.row_spans()])
        n_terms = np.diff(self.rows.starts)
        return np.asarray(
            EPSILON * (2 + np.sqrt(n_terms) / 2) * (sizes + self.constant * abs(w[-1]))
        )

    def offsets(self) -> Floats:
        """The size of each feature's mean over its standard deviation, up to 1e8."""
        n_rows = self.rows.n_rows
        squared_means = np.square(self.combined(np.full(n_rows, 1 / n_rows))[:-1])
        variances = np.square(self.column_norms[:-1]) / n_rows - squared_means
        variances = np.maximum(variances, 1e-16 * squared_means + 1e-300)
        return np.asarray(np.sqrt(squared_means / variances))

    def row_spans(self) -> list[slice]:
        """Runs of rows that are short enough to copy."""
        step = 1 + int(_ENTRIES_AT_ONCE / self.row_entries)
        return [slice(first, first + step) for first in range(0, self.rows.n_rows, step)]

    def dense_columns(self, columns: Ints, rows: Ints | None = None) -> Floats:
        """A dense copy of these columns, which ascend. It has all rows, unless some are named."""
        features = columns[columns < self.rows.n_features]
        X = matrix_of(self.rows)
        block = X if rows is None else X[rows]
        block = block.take(features, axis=1) if self.rows.is_dense else block[:, features].toarray()
        constant = np.full((len(block), len(columns) - len(features)), self.constant)
        return np.hstack([block, constant])

    def with_constant(self, rows: Ints) -> Matrix:
        """A copy of these rows, with the constant column."""
        features = matrix_of(self.rows)[rows]
        constant = np.full((len(rows), 1), self.constant)
        if self.rows.is_dense:
            return np.hstack([features, constant])
        return sp.hstack([features, sp.csr_array(constant)], format="csr")


def matrix_of(rows: Rows) -> Matrix:
    """The rows as a matrix, without a copy. Given 64-bit starts, SciPy would copy the indices."""
    if rows.is_dense or len(rows.values) >= 2**31:
        return rows.as_matrix()
    return rows._replace(starts=rows.starts.astype(np.int32)).as_matrix()


def design_of(X: Matrix, constant: float, pool: ThreadPool) -> Design:
    """`X` is canonical CSR, or any dense array of floats. At most one copy is made."""
    rows = _rows_of(X, pool)
    lengths, errors = np.empty((2, rows.n_rows))
    design = Design(rows, float(constant), lengths, np.zeros(rows.n_features + 1), errors)
    if not _measure(design, np.empty(design.width)) < _LARGEST_NORM:
        raise ValueError(
            "X or intercept_scaling holds values too large for float64 to square and sum. Scale "
            "the features, for example with MaxAbsScaler."
        )
    return design


def _rows_of(X: Matrix, pool: ThreadPool) -> Rows:
    if sp.issparse(X):
        return as_rows(X, pool, dense=False)
    if X.dtype == np.float64 and X.flags.c_contiguous:
        return as_rows(X, pool)
    # Any other array is converted a few rows at a time, so that a sparse one is never copied whole.
    step = 1 + _ENTRIES_AT_ONCE // X.shape[1]
    spans = [slice(first, first + step) for first in range(0, len(X), step)]
    counts = np.concatenate([np.count_nonzero(X[span], axis=1) for span in spans])
    starts = np.append(0, counts.cumsum())
    if starts[-1] >= DENSE_FROM * X.size:
        return as_rows(np.ascontiguousarray(X, np.float64), pool, dense=True)
    values = np.empty(starts[-1])
    indices = np.empty(starts[-1], np.int32)

    def compress(span: slice) -> None:
        piece = as_rows(X[span], ThreadPool(), dense=False)
        first = starts[span.start]
        entries = slice(first, first + len(piece.values))
        values[entries] = piece.values
        indices[entries] = piece.indices

    pool.map(compress, spans)
    return Rows(
        read_only(values, np.float64),
        read_only(indices, np.int32),
        read_only(starts, np.int64),
        n_features=X.shape[1],
        is_dense=False,
    )


@compiled(reorder_sums=True)
def multiply(design: Design, w: Floats1D, out: Writable[Floats1D]) -> None:
    """Write X w to `out` (n_rows,). `w` is (width,)."""
    for i in range(len(out)):
        out[i] = dot_row(design.rows, i, w) + design.constant * w[-1]


@compiled(reorder_sums=True)
def combine(design: Design, beta: Floats1D, out: Writable[Floats1D]) -> None:
    """Write Xᵀβ to `out` (width,). `beta` is (n_rows,)."""
    for j in range(len(out)):
        out[j] = 0.0
    total = 0.0
    for i in range(len(beta)):
        if beta[i] != 0:
            add_row(design.rows, i, beta[i], out)
            total += beta[i]
    out[-1] = design.constant * total


@compiled(reorder_sums=True)
def _measure(design: Design, inverses: Writable[Floats1D]) -> float:
    """Write the design's three arrays of sizes, and return the largest column norm.

    `inverses` (width,) is scratch space, for the inverse squares of the column norms.
    """
    rows = design.rows
    norms = design.column_norms
    largest = 0.0
    n_rows = len(design.squared_lengths)
    for i in range(n_rows):
        values = rows.values[rows.starts[i] : rows.starts[i + 1]]
        indices = rows.indices[rows.starts[i] : rows.starts[i + 1]]
        if rows.is_dense:
            for k in range(len(values)):
                norms[k] += values[k] * values[k]
        else:
            for k in range(len(values)):
                norms[np.uint32(indices[k])] += values[k] * values[k]
    norms[-1] = n_rows * design.constant * design.constant
    for j in range(len(norms)):
        inverses[j] = 1 / max(norms[j], 1e-300)
        norms[j] = math.sqrt(norms[j])
        largest = max(largest, norms[j])
    for i in range(n_rows):
        values = rows.values[rows.starts[i] : rows.starts[i + 1]]
        indices = rows.indices[rows.starts[i] : rows.starts[i + 1]]
        length = design.constant * design.constant
        scaled = length * inverses[-1]
        if rows.is_dense:
            for k in range(len(values)):
                length += values[k] * values[k]
                scaled += values[k] * values[k] * inverses[k]
        else:
            for k in range(len(values)):
                length += values[k] * values[k]
                scaled += values[k] * values[k] * inverses[np.uint32(indices[k])]
        design.squared_lengths[i] = length
        # Roundings are independent, so they add in quadrature (Higham and Mary, 2019).
        design.error_norms[i] = EPSILON * (2 + math.sqrt(len(values)) / 2) * math.sqrt(scaled)
    return largest
