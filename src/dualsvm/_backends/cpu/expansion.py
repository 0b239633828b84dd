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
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.lanes import PANEL_BYTES
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

# The vectors are gathered afresh for each chunk of rows, so the chunks are large.
_CHUNK_ENTRIES = 1 << 23


class Expansion:
    """The kernel between new rows and `vectors`. A precomputed one has `support` in their place."""

    def __init__(self, kernel: Kernel, vectors: Matrix, support: Ints) -> None:
        self._kernel = kernel
        self._vectors = vectors
        self._support = support
        self._columns = np.arange(len(support))
        if kernel.is_formula:
            rows = as_rows(vectors, ThreadPool())
            self._matrix = FormulaMatrix(kernel, rows, rows)
            if self._matrix.shares_few_features:
                self._matrix = InvertedMatrix(kernel, rows, rows)

    def values(
        self, X: Matrix, weights: Matrix, pool: ThreadPool, threshold: float | None = None
    ) -> Floats:
        """Σ weights[v, p] k(vectors[v], x) for each row of X, where `weights` is CSR or a vector.

        With a `threshold`, a sum that is far from it may be rough.
        """
        n_rows = count_rows(X)
        few_values = self._few_values(X, pool)
        if few_values is not None:
            return np.asarray(weights.T @ few_values.T).T.reshape(n_rows, -1)
        n_functions = 1 if weights.ndim == 1 else weights.shape[1]
        n_entries = X.nnz if sp.issparse(X) else getattr(X, "size", n_rows)
        spans = list(row_chunks(n_rows, 1 + n_entries // n_rows, _CHUNK_ENTRIES))
        if len(spans) == 1:
            return self._sums(X, weights, pool, threshold).reshape(n_functions, n_rows).T
        sums = np.empty((n_functions, n_rows))
        for span in spans:
            sums[:, span] = self._sums(X[span], weights, pool, threshold)
        return sums.T

    def similarities(self, X: Matrix, pool: ThreadPool) -> Floats:
        """k(x, v), with a row for each row of X."""
        return self.kernel_rows(X, pool)[:, : count_rows(X)].T

    def kernel_rows(self, X: Matrix, pool: ThreadPool) -> Floats:
        """k(x, v), with a padded row for each vector."""
        n_rows = count_rows(X)
        few_values = self._few_values(X, pool)
        width = stride(n_rows) if few_values is None else PANEL_BYTES // 8
        out = np.zeros((len(self._columns), width))
        if self._kernel.name == "precomputed":
            out[:, :n_rows] = self._given_values(X).T
        elif few_values is not None:
            out[:, :n_rows] = few_values.T
        else:
            self._against(X, pool).fill(np.arange(n_rows), self._columns, out, self._columns, pool)
        return out

    def _few_values(self, X: Matrix, pool: ThreadPool) -> Floats | None:
        if count_rows(X) > MOST_ROWS or not self._kernel.is_formula:
            return None
        return self._few_rows.values(X, pool)

    @cached_property
    def _few_rows(self) -> FewRows:
        return FewRows(self._matrix)

    def _given_values(self, X: Matrix) -> Floats:
        values = X[:, self._support]
        return np.asarray(values.toarray() if sp.issparse(values) else values)

    def _sums(
        self, X: Matrix, weights: Matrix, pool: ThreadPool, threshold: float | None
    ) -> Floats:
        """The sums, with the rows of X along the last axis."""
        if self._kernel.name == "precomputed":
            return np.asarray(self._given_values(X) @ weights).T
        matrix = self._against(X, pool)
        rows = np.arange(count_rows(X))
        columns = self._columns
        if weights.ndim == 2:
            return matrix.matmat(rows, columns, weights, pool)
        if threshold is None or not (self._may_round and 1e-15 < np.abs(weights).sum() < 1e15):
            return matrix.matvec(rows, columns, weights, np.float64, pool)
        assert isinstance(matrix, FormulaMatrix)
        sums, errors = matrix.rounded_matvec(rows, columns, weights, pool)
        is_sure = np.abs(sums - threshold) > errors
        unsure = rows[~is_sure]
        if len(unsure):
            sums[unsure] = matrix.matvec(unsure, columns, weights, np.float64, pool)
        return sums

    @cached_property
    def _may_round(self) -> bool:
        """With an exponential kernel, no new row can take a sum out of float32's range."""
        is_exponential = self._kernel.family.outer_function == EXPONENTIAL
        return is_exponential and self._matrix.accuracy().suits_float32

    def _against(self, X: Matrix, pool: ThreadPool) -> FormulaMatrix | CalledMatrix:
        if self._kernel.function is not None:
            return CalledMatrix(self._kernel.function, X, self._vectors)
        return self._matrix.with_left(as_rows(X, pool, self._matrix.right.is_dense))
