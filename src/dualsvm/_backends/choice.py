"""Which backend serves which data and device."""

from dualsvm._backends.cpu.backend import CpuBackend
from dualsvm._backends.cuda import device as devices
from dualsvm._backends.cuda.backend import CudaBackend
from dualsvm._backends.protocol import Backend, Workload
from dualsvm._backends.remote import RemoteRows
from dualsvm._runtime.types import Matrix


def open_backend(
    X: Matrix, device: str, n_threads: int, memory: int, workload: Workload
) -> Backend:
    if isinstance(X, RemoteRows):
        return X.open_backend(n_threads, memory)
    if device == "cuda":
        return CudaBackend(devices.open_device(X), X, n_threads, memory)
    return CpuBackend(X, n_threads, memory, workload)
