"""Training rows on a GPU, and how many problems it takes at once."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.cpu.backend import CpuBackend
from dualsvm._backends.cpu.batch import CpuBatch
from dualsvm._backends.cpu.linear.batch import open_batch
from dualsvm._backends.cuda.arrays import dense_on, is_on_device, stays_sparse
from dualsvm._backends.cuda.batch import CudaBatch
from dualsvm._backends.cuda.dense import DenseRows, DenseValues, require_finite
from dualsvm._backends.cuda.device import Device
from dualsvm._backends.cuda.launches import DeviceArray, DeviceFormula
from dualsvm._backends.cuda.matrix import DeviceMatrix
from dualsvm._backends.cuda.rounds import problem_bytes
from dualsvm._backends.cuda.sparse import DeviceCsr, SparseValues, squared_norms
from dualsvm._backends.cuda.values import KernelValues, StoredValues
from dualsvm._backends.moments import Moments, distant_origin, moments, moved_to
from dualsvm._backends.protocol import Backend, Drive, Workload
from dualsvm._kernels.given import call_kernel, count_rows, take_rows
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import Accuracy
from dualsvm._kernels.rounding import accuracy_of
from dualsvm._kernels.symmetry import norm_bounds_of, require_symmetric, symmetric
from dualsvm._qp.problems import ProblemSet
from dualsvm._qp.state import State
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.chunks import row_chunks, slices
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

# That is several problems for each multiprocessor. More would only wait for the slowest.
_MAX_PROBLEMS = 1024
_ORIGIN_SAMPLE_ROWS = 256
_DEVICE_CHUNK_ENTRIES = 1 << 24  # A GPU needs larger chunks than the host to hide a call's cost.


class CudaBackend(Backend):
    """A dense X may be on the device or the host, in any precision, and is checked for NaN here."""

    device = "cuda"
    matrix: DeviceMatrix

    def __init__(self, gpu: Device, X: Matrix, n_threads: int, memory: int) -> None:
        self.pool = ThreadPool(n_threads)
        self.memory = memory
        self._gpu = gpu
        self._X = X
        # A batch of problems may take this many bytes of the device, and kernel values as many.
        self._gpu_budget = min(memory, gpu.memory // 4) // 2
        self._buffers = Buffers()

    def moments(self, weights: Floats | None) -> Moments:
        if sp.issparse(self._X):
            return moments(self._X, weights)
        with self._gpu.in_use():
            X = self._dense_rows.X
            n_rows, n_features = X.shape
            if weights is None:
                weights = np.ones(n_rows)
            shares = self._gpu.upload(weights[:, None] / (weights.sum() * n_features), np.float64)
            spans = list(row_chunks(n_rows, n_features, _DEVICE_CHUNK_ENTRIES))
            # The mean is measured from an entry, so that constant data get a variance of exactly 0.
            entry = X[int(weights.argmax()), 0]
            mean = entry + sum(((X[span] - entry) * shares[span]).sum() for span in spans)
            variance = sum(((X[span] - mean) ** 2 * shares[span]).sum() for span in spans)
            return Moments(weight=1.0, mean=float(mean), squares=float(variance))

    def take(self, rows: Ints) -> Matrix:
        X = self._X
        if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f":
            return _take_as_float64(X, rows, self.pool)
        if not is_on_device(X):
            return take_rows(X, rows)
        with self._gpu.in_use():
            taken = X[self._gpu.upload(rows, np.int64)]
            return self._gpu.download(taken.astype(np.float64, copy=False))

    def run(self, problems: ProblemSet, drive: Drive) -> None:
        """Every problem of a batch gets as much memory as the largest needs."""
        sizes = np.diff(problems.starts) * problems.form.copies
        n_fitting = self._gpu_budget // problem_bytes(int(sizes.max()))
        batch_size = max(1, min(n_fitting, _MAX_PROBLEMS))
        with self._gpu.in_use():
            for span in slices(len(sizes), batch_size):
                drive(np.arange(span.start, span.stop), self._open_batch)

    def extended(self) -> Backend | None:
        """Only the host has extended precision. A linear problem that stalled is there already."""
        if not self.kernel.is_linear:
            return None
        host = self._linear_on_host
        host.round_off = self.round_off
        return host.extended()

    def for_rows(self, X: Matrix) -> CpuBackend:
        return CpuBackend(X, self.pool.size, self.memory, Workload())

    def _open_batch(self, state: State) -> CudaBatch:
        return CudaBatch(state, self.matrix, self._open_on_host, self.pool)

    def _open_on_host(self, state: State) -> CpuBatch:
        owner = self._linear_on_host if self.kernel.is_linear else self
        return open_batch(state, owner.matrix, owner.plan, self.memory, self._buffers, self.pool)

    @cached_property
    def _linear_on_host(self) -> CpuBackend:
        """The CPU's linear methods work on w, and so need the rows themselves."""
        every_row = np.arange(count_rows(self._X))
        host = self.for_rows(moved_to(self.take(every_row), self.origin))
        host.use(self.kernel, shift_invariant=False)
        return host

    @cached_property
    def _dense_rows(self) -> DenseRows:
        return DenseRows(self._gpu, dense_on(self._gpu, self._X, self.pool))

    def _matrix_for(self, kernel: Kernel, may_move: bool) -> DeviceMatrix:
        # What the last kernel held is freed first, to make room.
        vars(self).pop("matrix", None)
        vars(self).pop("_linear_on_host", None)
        with self._gpu.in_use():
            if not kernel.is_formula:
                return self._given_matrix(kernel)
            values: KernelValues
            if stays_sparse(self._gpu, self._X):
                values, norms = self._sparse_values(kernel, may_move)
            else:
                values, norms = self._dense_values(kernel, may_move)
        if sp.issparse(self._X):
            longest_row = int(np.diff(self._X.indptr).max())
        else:
            longest_row = self._X.shape[1]
        return DeviceMatrix(
            values,
            diagonal=kernel.diagonal(norms),
            norm_bounds=kernel.norm_bounds(norms),
            accuracy=accuracy_of(kernel, norms, longest_row),
            is_convex=kernel.is_convex,
        )

    def _sparse_values(self, kernel: Kernel, may_move: bool) -> tuple[SparseValues, Floats]:
        """The kernel's values, and the squared norms of the rows as moved."""
        self.origin = distant_origin(self._X) if may_move else None
        X = moved_to(self._X, self.origin)
        rows = DeviceCsr.of(self._gpu, X)
        values = SparseValues(self._gpu, DeviceFormula.of(kernel), rows, rows, self._gpu_budget)
        return values, squared_norms(X)

    def _dense_values(self, kernel: Kernel, may_move: bool) -> tuple[DenseValues, Floats]:
        """The kernel's values, and the squared norms of the rows as moved."""
        rows = self._dense_rows
        origin = None
        if may_move or kernel.is_stationary:
            sample = rows.X[:: 1 + len(rows) // _ORIGIN_SAMPLE_ROWS]
            origin = distant_origin(self._gpu.download(sample))
        if origin is not None:
            rows = DenseRows(self._gpu, rows.X, origin)
        # A stationary kernel's values do not depend on the origin, so the solver need not know it.
        self.origin = origin if may_move else None
        return DenseValues(DeviceFormula.of(kernel), rows, rows, self._gpu_budget), rows.norms

    def _given_matrix(self, kernel: Kernel) -> DeviceMatrix:
        """The matrix of a precomputed or callable kernel, which the device holds whole."""
        gpu = self._gpu
        n_rows = count_rows(self._X)
        if 8 * n_rows**2 > gpu.memory // 4:
            raise MemoryError(
                f"A precomputed or callable kernel is held whole on the GPU, and one of "
                f"{n_rows} rows is too large for it. Use a built-in kernel or device='cpu'."
            )
        K, asymmetry = self._symmetric_values(kernel)
        return DeviceMatrix(
            StoredValues(gpu, K),
            diagonal=gpu.download(K.diagonal()),
            norm_bounds=gpu.download(norm_bounds_of(K, gpu.xp)),
            accuracy=Accuracy(value_error=1.0, asymmetry=asymmetry),
            is_convex=kernel.is_convex,
        )

    def _symmetric_values(self, kernel: Kernel) -> tuple[DeviceArray, float]:
        """A given kernel's values without the asymmetry of rounding, and how large that was."""
        gpu = self._gpu
        if kernel.function is not None:
            checked = symmetric(call_kernel(kernel.function, self._X, self._X), self.pool)
            return gpu.upload(checked.values, np.float64, self.pool), checked.asymmetry
        K = dense_on(gpu, self._X, self.pool)
        require_finite(gpu, K)
        asymmetry = float((K - K.T).max())
        require_symmetric(asymmetry, max(float(K.max()), -float(K.min())))
        if asymmetry > 0:
            K = gpu.upload(K - (K - K.T) / 2, np.float64)
        return K, asymmetry


def _take_as_float64(X: Floats, rows: Ints, pool: ThreadPool) -> Floats:
    """X[rows] in float64. Several threads copy it, since touching fresh memory is slow on one."""
    out = np.empty((len(rows), X.shape[1]))

    def copy(span: slice) -> None:
        out[span] = X[rows[span]]

    pool.map(copy, list(row_chunks(len(rows), X.shape[1])))
    return out
