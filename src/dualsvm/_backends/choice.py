"""Which backend serves which data and device."""

from dualsvm._backends.cpu.backend import CpuBackend
from dualsvm._backends.cpu.expansion import Expansion
from dualsvm._backends.protocol import Backend
from dualsvm._backends.remote import RemoteRows
from dualsvm._kernels.kernel import Kernel
from dualsvm._runtime.types import Ints, Matrix


def open_backend(X: Matrix, device: str, n_threads: int, memory: int) -> Backend:
    if isinstance(X, RemoteRows):
        return X.open_backend(n_threads, memory)
    return CpuBackend(X, n_threads, memory)


def open_expansion(
    device: str, kernel: Kernel, vectors: Matrix, support: Ints, weights: Matrix
) -> Expansion:
    return Expansion(kernel, vectors, support, weights)
