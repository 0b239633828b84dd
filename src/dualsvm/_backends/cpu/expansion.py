"""Evaluating sums of kernel values at new rows."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.few_rows import MOST_ROWS, FewRows
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.given import CalledMatrix, count_rows
from dualsvm._kernels.kernel import EXPONENTIAL, Kernel
from dualsvm._kernels.products import InvertedMatrix
from dualsvm._kernels.rows import as_rows
from dualsvm._runtime.buffers import stride
from dualsvm._runtime.lanes import PANEL_BYTES
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

_ENTRIES_AT_ONCE = 1 << 23


class Expansion:
    """The kernel between new rows and `vectors`. A precomputed one has `support` in their place."""

    def __init__(self, kernel: Kernel, vectors: Matrix, support: Ints) -> None:
        self._kernel, self._vectors, self._support = kernel, vectors, support
        self._columns = np.arange(len(support))
        if kernel.is_formula:
            rows = as_rows(vectors, ThreadPool())
            self._matrix = FormulaMatrix(kernel, rows, rows)
            if self._matrix.shares_few_features:
                self._matrix = InvertedMatrix(self._matrix)

    def values(
        self, X: Matrix, weights: Matrix, pool: ThreadPool, threshold: float | None = None
    ) -> Floats:
        """Σ weights[v, p] k(vectors[v], x) for each row of X, where `weights` is CSR or a vector.

        With a `threshold`, a sum far from it may be rough.
        """
        count = count_rows(X)
        if (few := self._few_values(X)) is not None:
            return np.asarray(weights.T @ few.T).T.reshape(count, -1)
        width = 1 if weights.ndim == 1 else weights.shape[1]
        entries = X.nnz if sp.issparse(X) else getattr(X, "size", count)
        step = max(1, int(_ENTRIES_AT_ONCE / (entries / count + 1)))
        pieces = (X if count <= step else X[at : at + step] for at in range(0, count, step))
        sums = [self._sums(piece, weights, pool, threshold).reshape(width, -1) for piece in pieces]
        return (sums[0] if len(sums) == 1 else np.hstack(sums)).T

    def similarities(self, X: Matrix, pool: ThreadPool) -> Floats:
        """k(x, v) with a row for each row of X."""
        return self.kernel_rows(X, pool)[:, : count_rows(X)].T

    def kernel_rows(self, X: Matrix, pool: ThreadPool) -> Floats:
        """k(x, v) with a padded row for each vector."""
        count = count_rows(X)
        few = self._few_values(X)
        out = np.zeros((len(self._columns), stride(count) if few is None else PANEL_BYTES // 8))
        if self._kernel.name == "precomputed":
            values = X[:, self._support]
            out[:, :count] = (values.toarray() if sp.issparse(values) else values).T
        elif few is not None:
            out[:, :count] = few.T
        else:
            self._against(X, pool).fill(np.arange(count), self._columns, out, self._columns, pool)
        return out

    def _few_values(self, X: Matrix) -> Floats | None:
        is_few = count_rows(X) <= MOST_ROWS and self._kernel.is_formula
        return self._few_rows.values(X) if is_few else None

    @cached_property
    def _few_rows(self) -> FewRows:
        return FewRows(self._matrix)

    def _sums(
        self, X: Matrix, weights: Matrix, pool: ThreadPool, threshold: float | None
    ) -> Floats:
        if self._kernel.name == "precomputed":
            values = X[:, self._support]
            return np.asarray((values.toarray() if sp.issparse(values) else values) @ weights).T
        matrix, rows, columns = (
            self._against(X, pool),
            np.arange(count_rows(X)),
            (self._columns, weights),
        )
        if weights.ndim == 2:
            return matrix.matmat(rows, *columns, pool)
        if threshold is None or not (self._may_round and 1e-15 < np.abs(weights).sum() < 1e15):
            return matrix.matvec(rows, *columns, np.float64, pool)
        sums = matrix.matvec(rows, *columns, np.float32, pool)
        unsure = rows[~(np.abs(sums - threshold) > matrix.float32_error(rows, *columns))]
        if len(unsure):
            sums[unsure] = matrix.matvec(unsure, *columns, np.float64, pool)
        return sums

    @cached_property
    def _may_round(self) -> bool:
        """With the exponential link, no new row can take a sum out of float32's range."""
        return (
            self._kernel.family.outer_function == EXPONENTIAL
            and self._matrix.accuracy().suits_float32
        )

    def _against(self, X: Matrix, pool: ThreadPool) -> FormulaMatrix | CalledMatrix:
        if self._kernel.function is not None:
            return CalledMatrix(self._kernel.function, X, self._vectors)
        return self._matrix.with_left(as_rows(X, pool, self._matrix.right.is_dense))
