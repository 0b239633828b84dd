"""Evaluating sums of kernel values at new rows, on the device and in float64."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.cuda.arrays import dense_on, stays_sparse
from dualsvm._backends.cuda.dense import DenseRows, DenseValues, require_finite
from dualsvm._backends.cuda.device import Device
from dualsvm._backends.cuda.launches import (
    TILE_ROWS,
    Arithmetic,
    DeviceArray,
    DeviceFormula,
    Jobs,
    blocks_for,
)
from dualsvm._backends.cuda.sparse import DeviceCsr, SparseValues, squared_norms
from dualsvm._backends.cuda.values import (
    MAX_VALUES_HELD,
    KernelValues,
    StoredValues,
    is_worth_sharing,
)
from dualsvm._backends.moments import distant_origin, moved_to
from dualsvm._kernels.choice import self_similarities
from dualsvm._kernels.given import call_kernel, count_rows
from dualsvm._kernels.kernel import Kernel
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix


class CudaExpansion:
    """Σ weights[v, p] k(vectors[v], x) for each function p. The model stays on the device.

    `weights` is sparse. `support` has the vectors' columns in a precomputed kernel.
    """

    def __init__(
        self, device: Device, kernel: Kernel, vectors: Matrix, support: Ints, weights: Matrix
    ) -> None:
        self._device = device
        self._kernel = kernel
        self._formula = DeviceFormula.of(kernel)
        self._vectors = vectors
        self._support = support
        self._max_values = min(MAX_VALUES_HELD, device.memory // 128)
        self._n_vectors, self._n_functions = weights.shape

        by_function = weights.tocsc()
        self._term_starts = by_function.indptr.astype(np.int64)
        self._origin: Floats | None = None
        self._device_vectors: DenseRows | DeviceCsr | None = None
        with device.in_use():
            self._term_vectors = device.upload(by_function.indices, np.int32)
            self._term_weights = device.upload(by_function.data, np.float64)
            if kernel.is_formula and stays_sparse(device, vectors):
                self._device_vectors = DeviceCsr.of(device, vectors)
            elif kernel.is_formula:
                if kernel.is_stationary and self._n_vectors > 0:
                    self._origin = _as_vector(distant_origin(vectors))
                dense = dense_on(device, vectors, ThreadPool())
                self._device_vectors = DenseRows(device, dense, self._origin)

        # Dense values are summed as they are computed, unless enough functions share each one.
        self._stores_values = not isinstance(self._device_vectors, DenseRows) or is_worth_sharing(
            cost=vectors.shape[1], n_values=by_function.nnz, n_distinct=self._n_vectors
        )

    def values(self, X: Matrix, pool: ThreadPool) -> Floats:
        """The sums, of shape (n_rows, n_functions)."""
        n_rows = count_rows(X)
        out = np.empty((self._n_functions, n_rows))
        with self._device.in_use():
            for span in self._chunks(X):
                chunk = X if span == slice(0, n_rows) else X[span]
                out[:, span] = self._sums(self._values_at(chunk, pool))
        return out.T

    def self_similarities(
        self, X: Matrix, pool: ThreadPool, origin: Matrix | None = None
    ) -> Floats:
        """k(x, x) for each row, measured from `origin`."""
        if not self._kernel.is_formula or self._kernel.is_normalised:
            return self_similarities(self._kernel, X)
        if sp.issparse(X):
            return self._kernel.diagonal(squared_norms(moved_to(X, origin)))
        norms = []
        with self._device.in_use():
            for span in self._chunks(X):
                chunk = dense_on(self._device, X[span], pool)
                norms.append(DenseRows(self._device, chunk, _as_vector(origin)).norms)
        return self._kernel.diagonal(np.concatenate(norms))

    def _chunks(self, X: Matrix) -> Iterator[slice]:
        """Spans of X whose rows, kernel values and sums fit in the device's memory together."""
        entries_per_row = self._n_functions
        if self._stores_values:
            entries_per_row += self._n_vectors
        is_kept_sparse = sp.issparse(X) and isinstance(self._device_vectors, DeviceCsr)
        if not is_kept_sparse and self._kernel.function is None:
            entries_per_row += X.shape[1]
        return row_chunks(count_rows(X), entries_per_row, self._max_values)

    def _values_at(self, X: Matrix, pool: ThreadPool) -> KernelValues:
        """The kernel values whose rows are those of X, and whose columns are the vectors."""
        device = self._device
        vectors = self._device_vectors
        memory = 8 * self._max_values
        if vectors is None:
            return StoredValues(device, self._given_values(X, pool))

        values: KernelValues
        if isinstance(vectors, DenseRows):
            rows = DenseRows(device, dense_on(device, X, pool), self._origin)
            values = DenseValues(self._formula, rows, vectors, memory)
        else:
            values = SparseValues(device, self._formula, self._as_csr(X, pool), vectors, memory)
        if not self._stores_values:
            return values
        every_vector = device.xp.arange(self._n_vectors, dtype=np.int32)
        return StoredValues(device, values.kernel_rows(every_vector))

    def _as_csr(self, X: Matrix, pool: ThreadPool) -> DeviceCsr:
        if sp.issparse(X):
            return DeviceCsr.of(self._device, X)
        xp = self._device.xp
        dense = DenseRows(self._device, dense_on(self._device, X, pool))
        rows, columns = xp.nonzero(dense.X)
        return DeviceCsr(
            values=dense.X[rows, columns],
            indices=columns.astype(np.int32),
            starts=xp.searchsorted(rows, xp.arange(len(dense) + 1)),
            norms=dense.exact.norms,
        )

    def _given_values(self, X: Matrix, pool: ThreadPool) -> DeviceArray:
        """A precomputed or callable kernel's values, of shape (n_vectors, n_rows)."""
        device = self._device
        if self._kernel.function is None:
            K = dense_on(device, X, pool)
            require_finite(device, K)
            support = device.upload(self._support, np.int64)
            return device.upload(K[:, support].T, np.float64)
        if self._n_vectors == 0:
            return device.xp.zeros((0, count_rows(X)))
        return device.upload(call_kernel(self._kernel.function, X, self._vectors).T, np.float64)

    def _sums(self, values: KernelValues) -> Floats:
        """The sums, of shape (n_functions, n_rows).

        Each function's terms are cut into parts, and each part is a job with its own output.
        """
        device = self._device
        n_rows = values.n_rows
        n_parts = self._count_parts(n_rows)
        term_counts = np.diff(self._term_starts)
        offsets = np.outer(term_counts, np.arange(n_parts + 1)) // n_parts
        cuts = self._term_starts[:-1, None] + offsets

        spans = np.zeros((self._n_functions * n_parts, 4), np.int64)
        spans[:, 1] = n_rows
        spans[:, 2] = cuts[:, :-1].ravel()
        spans[:, 3] = np.diff(cuts).ravel()
        jobs = Jobs(
            rows=device.xp.arange(n_rows, dtype=np.int32),
            columns=self._term_vectors,
            weights=self._term_weights,
            spans=device.upload(spans, np.int64),
            max_rows=n_rows,
            max_columns=int(spans[:, 3].max()),
            stride=n_rows,
        )
        out = device.xp.zeros((self._n_functions, n_parts, n_rows))
        values.add(jobs, out)
        return device.download(out[:, 0] if n_parts == 1 else out.sum(axis=1))

    def _count_parts(self, n_rows: int) -> int:
        """Enough parts to give every multiprocessor two thread blocks, each of a tile or more.

        Without parts, a prediction of up to TILE_ROWS rows would use one multiprocessor.
        """
        blocks_per_part = self._n_functions * blocks_for(n_rows, TILE_ROWS)
        wanted = 2 * self._device.n_multiprocessors // blocks_per_part
        max_terms = int(np.diff(self._term_starts).max())
        return max(1, min(wanted, blocks_for(max_terms, Arithmetic.DOUBLE.tile_columns)))


def _as_vector(origin: Matrix | None) -> Floats | None:
    """`distant_origin` gives a CSR row for very wide data."""
    if origin is not None and sp.issparse(origin):
        return np.asarray(origin.toarray()[0])
    return origin
