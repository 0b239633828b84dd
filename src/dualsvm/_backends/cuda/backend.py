"""Training rows on a GPU, and how many problems it takes at once."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.cpu.backend import CpuBackend
from dualsvm._backends.cpu.batch import CpuBatch
from dualsvm._backends.cpu.linear.batch import open_batch
from dualsvm._backends.cuda import arrays
from dualsvm._backends.cuda.batch import CudaBatch
from dualsvm._backends.cuda.dense import DenseRows, DenseValues, require_finite
from dualsvm._backends.cuda.device import Device
from dualsvm._backends.cuda.launches import Array, Formula
from dualsvm._backends.cuda.matrix import DeviceMatrix
from dualsvm._backends.cuda.rounds import bytes_for
from dualsvm._backends.cuda.stored import SparseRows, SparseValues, StoredValues, sparse_norms
from dualsvm._backends.cuda.values import Values
from dualsvm._backends.moments import Moments, distant_origin, moments, moved_to
from dualsvm._backends.protocol import Backend, Drive, Workload
from dualsvm._kernels.formula import accuracy_of
from dualsvm._kernels.given import (
    call_kernel,
    count_rows,
    norm_bounds_of,
    require_symmetric,
    symmetric,
    take_rows,
)
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import Accuracy
from dualsvm._qp.problems import ProblemSet
from dualsvm._qp.state import State
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

_MOST_PROBLEMS = 1024  # several for each multiprocessor; more would only wait for the slowest
_SAMPLE = 256  # rows, from which to choose the origin
_ENTRIES_AT_ONCE = 1 << 24
_ENTRIES_PER_TASK = 1 << 18


class CudaBackend(Backend):
    """A dense X may be on the device or the host, in any precision, and is checked for NaN here."""

    device = "cuda"
    matrix: DeviceMatrix

    def __init__(self, device: Device, X: Matrix, n_threads: int, memory: int) -> None:
        self._device, self._X, self.pool, self.memory = device, X, ThreadPool(n_threads), memory
        # For the problems, and as much for kernel values.
        self._memory = min(memory, device.memory // 4) // 2
        self._buffers = Buffers()

    def moments(self, weights: Floats | None) -> Moments:
        if sp.issparse(self._X):
            return moments(self._X, weights)
        with self._device.in_use():
            X = self._dense.X
            each = np.ones(len(X)) if weights is None else weights
            shares = self._device.upload(each[:, None] / (each.sum() * X.shape[1]), np.float64)
            step = max(1, _ENTRIES_AT_ONCE // X.shape[1])
            spans = [slice(first, first + step) for first in range(0, len(X), step)]
            # Measured from an entry, so that constant data have a variance of exactly 0.
            level = X[int(each.argmax()), 0]
            mean = level + sum(((X[span] - level) * shares[span]).sum() for span in spans)
            variance = sum(((X[span] - mean) ** 2 * shares[span]).sum() for span in spans)
            return Moments(1.0, float(mean), float(variance))

    def take(self, rows: Ints) -> Matrix:
        X, device = self._X, self._device
        if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f":
            return _gathered(X, rows, self.pool)
        if not arrays.is_on_device(X):
            return take_rows(X, rows)
        with device.in_use():
            return device.download(X[device.upload(rows, np.int64)].astype(np.float64, copy=False))

    def run(self, problems: ProblemSet, drive: Drive) -> None:
        """Every problem of a batch gets the room of the largest."""
        sizes = np.diff(problems.starts) * problems.form.copies
        step = min(_MOST_PROBLEMS, max(1, self._memory // bytes_for(int(sizes.max()))))
        with self._device.in_use():
            for numbers in np.split(np.arange(len(sizes)), range(step, len(sizes), step)):
                drive(
                    numbers, lambda state: CudaBatch(state, self.matrix, self._on_host, self.pool)
                )

    def extended(self) -> Backend | None:
        """Only the host has extended precision, and a linear problem that stalled is there."""
        if not self.kernel.is_linear:
            return None
        host = self._linear_on_host
        host.round_off = self.round_off
        return host.extended()

    def for_rows(self, X: Matrix) -> CpuBackend:
        return CpuBackend(X, self.pool.size, self.memory, Workload())

    def _matrix_for(self, kernel: Kernel, may_move: bool) -> DeviceMatrix:
        for name in ("matrix", "_linear_on_host"):  # make room
            vars(self).pop(name, None)
        device = self._device
        with device.in_use():
            if kernel.is_formula:
                values, norms = self._computed(kernel, may_move)
                sizes = kernel.diagonal(norms), kernel.norm_bounds(norms)
                is_sparse = sp.issparse(self._X)
                longest = int(np.diff(self._X.indptr).max()) if is_sparse else self._X.shape[1]
                accuracy = accuracy_of(kernel, norms, longest)
            else:
                K, asymmetry = self._given(kernel)
                values, accuracy = StoredValues(device, K, self._memory), Accuracy(1.0, asymmetry)
                sizes = device.download(K.diagonal()), device.download(norm_bounds_of(K, device.xp))
        return DeviceMatrix(values, *sizes, accuracy, kernel.is_convex)

    def _on_host(self, state: State) -> CpuBatch:
        owner = self._linear_on_host if self.kernel.is_linear else self
        return open_batch(state, owner.matrix, owner.plan, self.memory, self._buffers, self.pool)

    @cached_property
    def _linear_on_host(self) -> CpuBackend:
        X = moved_to(self.take(np.arange(count_rows(self._X))), self.origin)
        host = self.for_rows(X)
        host.use(self.kernel, shift_invariant=False)
        return host

    @cached_property
    def _dense(self) -> DenseRows:
        return DenseRows(self._device, arrays.dense_on(self._device, self._X, self.pool))

    def _computed(self, kernel: Kernel, moves: bool) -> tuple[Values, Floats]:
        """The kernel's values, and the squared norms of the rows as moved."""
        formula = Formula.of(kernel)
        if arrays.stays_sparse(self._X, self._device.memory // 8):
            self.origin = distant_origin(self._X) if moves else None
            X = moved_to(self._X, self.origin)
            both = SparseRows.of(self._device, X)
            return SparseValues(self._device, formula, both, both, self._memory), sparse_norms(X)
        rows, origin = self._dense, None
        if moves or kernel.is_stationary:
            origin = distant_origin(self._device.download(rows.X[:: 1 + len(rows) // _SAMPLE]))
        rows = rows if origin is None else DenseRows(self._device, rows.X, origin)
        self.origin = origin if moves else None
        return DenseValues(formula, rows, rows, self._memory), rows.norms

    def _given(self, kernel: Kernel) -> tuple[Array, float]:
        """The whole matrix without the asymmetry of rounding, and how large that was."""
        X, device = self._X, self._device
        if 8 * count_rows(X) ** 2 > device.memory // 4:
            raise MemoryError(
                f"A precomputed or callable kernel is held whole on the GPU, and one of "
                f"{count_rows(X)} rows is too large for it. Use a built-in kernel or device='cpu'."
            )
        if kernel.function is not None:
            on_host, asymmetry = symmetric(call_kernel(kernel.function, X, X))
            return device.upload(on_host, float, self.pool), asymmetry
        K = arrays.dense_on(device, X, self.pool)
        require_finite(device, K)
        asymmetry = float((K - K.T).max())
        require_symmetric(asymmetry, max(float(K.max()), -float(K.min())))
        return device.upload(K - (K - K.T) / 2, np.float64) if asymmetry else K, asymmetry


def _gathered(X: Floats, rows: Ints, pool: ThreadPool) -> Floats:
    """X[rows] in float64. Touching that much fresh memory is slow on one thread."""
    out, step = np.empty((len(rows), X.shape[1])), 1 + _ENTRIES_PER_TASK // max(1, X.shape[1])
    spans = [slice(first, first + step) for first in range(0, len(rows), step)]
    pool.map(lambda span: np.copyto(out[span], X[rows[span]]), spans)
    return out
