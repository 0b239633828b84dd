"""Evaluating sums of kernel values at new rows, on the device and in float64."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.cuda import arrays
from dualsvm._backends.cuda.dense import DenseRows, DenseValues, require_finite
from dualsvm._backends.cuda.device import Device
from dualsvm._backends.cuda.launches import MOST_JOBS, Array, Formula, Jobs
from dualsvm._backends.cuda.stored import SparseRows, SparseValues, StoredValues, sparse_norms
from dualsvm._backends.cuda.values import MOST_VALUES_HELD, Values, is_worth_sharing
from dualsvm._backends.moments import distant_origin, moved_to
from dualsvm._kernels.choice import self_similarities
from dualsvm._kernels.given import call_kernel, count_rows
from dualsvm._kernels.kernel import Kernel
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

_WORK_AT_ONCE = 1 << 33  # kernel values, between chances for Ctrl-C


class CudaExpansion:
    """Σ weights[v, p] k(vectors[v], x) for each function p. The model stays on the device."""

    def __init__(
        self, device: Device, kernel: Kernel, vectors: Matrix, support: Ints, weights: Matrix
    ) -> None:
        self._device, self._kernel, self._vectors, self._support = device, kernel, vectors, support
        self._most_values = min(MOST_VALUES_HELD, device.memory // 128)
        self._n_columns, by_function = weights.shape[0], weights.tocsc()
        self._column_spans = np.c_[by_function.indptr[:-1], np.diff(by_function.indptr)]
        self._formula, self._origin = Formula.of(kernel), None
        self._right: DenseRows | SparseRows | None = None
        with device.in_use():
            self._columns = device.upload(by_function.indices, np.int32)
            self._weights = device.upload(by_function.data, np.float64)
            if kernel.is_formula and arrays.stays_sparse(vectors, device.memory // 8):
                self._right = SparseRows.of(device, vectors)
            elif kernel.is_formula:
                if kernel.is_stationary and self._n_columns:
                    self._origin = _dense(distant_origin(vectors))
                self._right = DenseRows(
                    device, arrays.dense_on(device, vectors, ThreadPool()), self._origin
                )
        is_dense = isinstance(self._right, DenseRows)
        self._is_fused = is_dense and not is_worth_sharing(
            vectors.shape[1], by_function.nnz, self._n_columns
        )

    def values(self, X: Matrix, pool: ThreadPool) -> Floats:
        """A row for each row of X."""
        out = np.empty((len(self._column_spans), count_rows(X)))
        with self._device.in_use():
            for span in self._spans(X):
                piece = X if span.stop - span.start >= count_rows(X) else X[span]
                out[:, span] = self._device.download(self._sums(self._against(piece, pool)))
        return out.T

    def self_similarities(
        self, X: Matrix, pool: ThreadPool, origin: Matrix | None = None
    ) -> Floats:
        """k(x, x) for each row, as seen from `origin`."""
        if not self._kernel.is_formula or self._kernel.is_normalised:
            return self_similarities(self._kernel, X)
        if sp.issparse(X):
            return self._kernel.diagonal(sparse_norms(moved_to(X, origin)))
        origin = _dense(origin)
        with self._device.in_use():
            pieces = (arrays.dense_on(self._device, X[span], pool) for span in self._spans(X))
            norms = [DenseRows(self._device, piece, origin).norms for piece in pieces]
        return self._kernel.diagonal(np.concatenate(norms))

    def _spans(self, X: Matrix) -> Iterator[slice]:
        stays_sparse = sp.issparse(X) and isinstance(self._right, SparseRows)
        width = 0 if stays_sparse or self._kernel.function else X.shape[1]
        held = width + len(self._column_spans) + (0 if self._is_fused else self._n_columns)
        step = max(1, min(self._most_values // held, _WORK_AT_ONCE // (1 + len(self._columns))))
        return (slice(first, first + step) for first in range(0, count_rows(X), step))

    def _against(self, X: Matrix, pool: ThreadPool) -> Values:
        device, right, memory = self._device, self._right, 8 * self._most_values
        if isinstance(right, DenseRows):
            left = DenseRows(device, arrays.dense_on(device, X, pool), self._origin)
            values: Values = DenseValues(self._formula, left, right, memory)
            if self._is_fused:
                return values
        elif isinstance(right, SparseRows):
            values = SparseValues(device, self._formula, self._sparse(X, pool), right, memory)
        else:
            return StoredValues(device, self._given(X, pool), memory)
        return StoredValues(
            device, values.kernel_rows(device.xp.arange(self._n_columns, dtype=np.int32)), 0
        )

    def _sparse(self, X: Matrix, pool: ThreadPool) -> SparseRows:
        if sp.issparse(X):
            return SparseRows.of(self._device, X)
        xp, rows = self._device.xp, DenseRows(self._device, arrays.dense_on(self._device, X, pool))
        owners, indices = xp.nonzero(rows.X)
        starts = xp.searchsorted(owners, xp.arange(len(rows) + 1))
        values = rows.X[owners, indices]
        return SparseRows(values, indices.astype(np.int32), starts, rows.exact.norms)

    def _given(self, X: Matrix, pool: ThreadPool) -> Array:
        """A kernel row for each support vector."""
        device = self._device
        if self._kernel.function is None:
            K = arrays.dense_on(device, X, pool)
            require_finite(device, K)
            return device.upload(K[:, device.upload(self._support, np.int64)].T, np.float64)
        if not self._n_columns:
            return device.xp.zeros((0, count_rows(X)))
        return device.upload(call_kernel(self._kernel.function, X, self._vectors).T, np.float64)

    def _sums(self, values: Values) -> Array:
        """A row for each function."""
        device, count = self._device, values.n_rows
        rows, out = (
            device.xp.arange(count, dtype=np.int32),
            device.xp.zeros((len(self._column_spans), count)),
        )
        for first in range(0, len(out), MOST_JOBS):
            columns = self._column_spans[first : first + MOST_JOBS]
            spans = device.upload(np.c_[np.tile([0, count], (len(columns), 1)), columns], np.int64)
            sizes = count, count, int(columns[:, 1].max())
            values.add(Jobs(rows, self._columns, self._weights, spans, None, *sizes), out[first:])
        return out


def _dense(origin: Matrix | None) -> Floats | None:
    return origin.toarray()[0] if origin is not None and sp.issparse(origin) else origin
