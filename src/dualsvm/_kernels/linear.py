"""The linear kernel, whose products go through w and need no kernel values."""

import numpy as np

from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.matrix import Accuracy, KernelMatrix, Precision
from dualsvm._kernels.precise import precise_sum
from dualsvm._kernels.rows import Rows
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats1D, Ints, Ints1D, Matrix, Writable

# The rounding error of a double-double sum over that of a float64 sum. It leaves room for a
# billion terms.
EXTENSION = 2.0**-22


class LinearMatrix(KernelMatrix):
    """`values` serves the working sets, which do need kernel values."""

    is_convex = True
    cost = 0.0

    def __init__(self, values: FormulaMatrix) -> None:
        self.values = values
        self.left = values.left
        self.right = values.right
        self.value_cost = values.value_cost
        self._buffers = Buffers()

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        self.values.fill(rows, columns, out, slots, pool)

    def fill_gram(self, rows: Ints, out: Floats, pool: ThreadPool) -> None:
        self.values.fill_gram(rows, out, pool)

    def fill_mirrored(
        self, rows: Ints, columns: Ints, out: Floats, first: int, pool: ThreadPool
    ) -> None:
        self.values.fill_mirrored(rows, columns, out, first, pool)

    def diagonal(self) -> Floats:
        return self.values.diagonal()

    def norm_bounds(self) -> Floats:
        return self.values.norm_bounds()

    def accuracy(self) -> Accuracy:
        return self.values.accuracy()

    def matmat(self, rows: Ints, columns: Ints, weights: Matrix, pool: ThreadPool) -> Floats:
        if weights.shape[1] == 1:
            return super().matmat(rows, columns, weights, pool)
        return self.values.matmat(rows, columns, weights, pool)

    def matvec(
        self, rows: Ints, columns: Ints, weights: Floats, precision: Precision, pool: ThreadPool
    ) -> Floats:
        w = self._buffers.take("w", self.right.n_features, np.float64)  # It is 0 between calls.
        out = np.empty(len(rows))
        spans = list(row_chunks(len(rows), int(self.value_cost)))
        try:
            add_rows(self.right, columns, weights, w)
            pool.map(lambda span: dot_rows(self.left, rows[span], w, out[span]), spans, brief=True)
        finally:
            _clear(self.right, columns, w)
        return out


class ExtendedMatrix(LinearMatrix):
    """Sums w in double-double precision: with a large C its terms are far larger than w itself."""

    def matvec(
        self, rows: Ints, columns: Ints, weights: Floats, precision: Precision, pool: ThreadPool
    ) -> Floats:
        out = np.empty(len(rows))
        dot_rows(self.left, rows, precise_sum(self.right, columns, weights), out)
        return out


def weight_vector(data: Rows, rows: Ints, weights: Floats) -> Floats:
    """Σ weights × rows."""
    w = np.zeros(data.n_features)
    add_rows(data, rows, weights, w)
    return w


@compiled(reorder_sums=True)
def add_rows(data: Rows, rows: Ints1D, weights: Floats1D, w: Writable[Floats1D]) -> None:
    """Add Σ weights[j] × data[rows[j]] to `w` (n_features,)."""
    for j in range(len(rows)):
        if weights[j] != 0:
            add_row(data, rows[j], weights[j], w)


@compiled(reorder_sums=True)
def dot_rows(data: Rows, rows: Ints1D, w: Floats1D, out: Writable[Floats1D]) -> None:
    """Write out[i] = data[rows[i]] · w, where `w` has at least n_features entries."""
    for i in range(len(rows)):
        out[i] = dot_row(data, rows[i], w)


@helper(reorder_sums=True)
def add_row(data: Rows, row: int, weight: float, w: Floats) -> None:
    first = data.starts[row]
    last = data.starts[row + 1]
    values = data.values[first:last]
    if data.is_dense:
        for k in range(len(values)):
            w[k] += weight * values[k]
    else:
        features = data.indices[first:last]
        for k in range(len(values)):
            w[np.uint32(features[k])] += weight * values[k]


@helper(reorder_sums=True)
def dot_row(data: Rows, row: int, w: Floats) -> float:
    first = data.starts[row]
    last = data.starts[row + 1]
    values = data.values[first:last]
    product = 0.0
    if data.is_dense:
        for k in range(len(values)):
            product += w[k] * values[k]
    else:
        features = data.indices[first:last]
        for k in range(len(values)):
            product += w[np.uint32(features[k])] * values[k]
    return product


@compiled
def _clear(data: Rows, rows: Ints1D, w: Writable[Floats1D]) -> None:
    """Write 0 to `w` (n_features,) where `rows` touched it, which may be a tiny part."""
    if data.is_dense or len(w) < 256 * len(rows):
        for k in range(len(w)):
            w[k] = 0.0
        return
    for row in rows:
        for feature in data.indices[data.starts[row] : data.starts[row + 1]]:
            w[feature] = 0.0
