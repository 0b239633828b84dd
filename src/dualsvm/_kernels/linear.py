"""The linear kernel, whose products go through w and need no kernel values."""

import numpy as np

from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.matrix import Accuracy, KernelMatrix, Precision
from dualsvm._kernels.precise import precise_sum
from dualsvm._kernels.rows import Rows
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats1D, Ints, Ints1D, Matrix, Writable

# The rounding error of a double-double sum over that of a float64 sum. It leaves room for a
# billion terms.
EXTENSION = 2.0**-22
_ENTRIES_PER_TASK = 1 << 20


class LinearMatrix(KernelMatrix):
    """`values` serves the working sets, which do need kernel values."""

    is_convex = True
    cost = 0.0

    def __init__(self, values: FormulaMatrix) -> None:
        self.left, self.right, self.values = values.left, values.right, values
        self.value_cost, self._buffers = values.value_cost, Buffers()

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
        w = self._buffers.take("w", self.right.n_features, np.float64)
        out = np.empty(len(rows))
        step = int(_ENTRIES_PER_TASK / self.value_cost) + 1
        try:
            add_rows(self.right, columns, weights, w)
            spans = [slice(first, first + step) for first in range(0, len(rows), step)]
            pool.map(lambda span: dot_rows(self.left, rows[span], w, out[span]), spans)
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
def add_rows(source: Rows, rows: Ints1D, weights: Floats1D, w: Writable[Floats1D]) -> None:
    for j in range(len(rows)):
        if weights[j] != 0:
            add_row(source, rows[j], weights[j], w)


@compiled(reorder_sums=True)
def dot_rows(source: Rows, rows: Ints1D, w: Floats1D, out: Writable[Floats1D]) -> None:
    for i in range(len(rows)):
        out[i] = dot_row(source, rows[i], w)


@helper(reorder_sums=True)
def add_row(data: Rows, row: int, weight: float, w: Floats) -> None:
    first, last = data.starts[row], data.starts[row + 1]
    values, indices = data.values[first:last], data.indices[first:last]
    if data.is_dense:
        for k in range(len(values)):
            w[k] += weight * values[k]
    else:
        for k in range(len(values)):
            w[np.uint32(indices[k])] += weight * values[k]


@helper(reorder_sums=True)
def dot_row(data: Rows, row: int, w: Floats) -> float:
    first, last = data.starts[row], data.starts[row + 1]
    values, indices, product = data.values[first:last], data.indices[first:last], 0.0
    if data.is_dense:
        for k in range(len(values)):
            product += w[k] * values[k]
    else:
        for k in range(len(values)):
            product += w[np.uint32(indices[k])] * values[k]
    return product


@compiled(reorder_sums=True)
def _clear(source: Rows, rows: Ints1D, w: Writable[Floats1D]) -> None:
    """Zero w where `rows` touched it: hashed features can make all of w far longer."""
    if source.is_dense or len(w) < 256 * len(rows):
        for k in range(len(w)):
            w[k] = 0.0
        return
    for row in rows:
        for feature in source.indices[source.starts[row] : source.starts[row + 1]]:
            w[feature] = 0.0
