"""The GPU itself: opening it, moving arrays to and from it, and launching CUDA kernels."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualsvm._backends.cuda.launches import THREADS, DeviceArray, Program
from dualsvm._runtime.chunks import slices
from dualsvm._runtime.threads import ThreadPool

# The first compute capability that has the tensor-core instructions of tensor_cores.cuh.
_OLDEST_ARCHITECTURE = 75
_STAGED_BYTES = 4 << 20  # A large upload goes through pinned buffers of this size.
_MAX_UPLOAD_THREADS = 8


class NoDeviceError(RuntimeError):
    """device="cuda" cannot work on this machine."""


class Device:
    """One GPU. Work is queued on CuPy's current stream, and `download` and `wait` wait for it.

    `xp` is the CuPy module, and `architecture` is the compute capability times ten.
    """

    def __init__(self, cupy: Any, number: int) -> None:
        self.xp = cupy
        self.number = number
        self._cupy_device = cupy.cuda.Device(number)
        properties = cupy.cuda.runtime.getDeviceProperties(number)
        self.memory = int(properties["totalGlobalMem"])
        self.n_multiprocessors = int(properties["multiProcessorCount"])
        self.architecture = int(self._cupy_device.compute_capability)
        self._modules: dict[Program, Any] = {}
        self._kernels: dict[tuple[Program, str], Callable[..., None]] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Make this the thread's current device, and explain a lack of memory."""
        try:
            with self._cupy_device:
                yield
        except self.xp.cuda.memory.OutOfMemoryError as error:
            raise MemoryError(
                f"The GPU has too little free memory ({str(error).rstrip('.')}). Lower cache_size, "
                "free what other programs hold on the device, use fewer rows, or use device='cpu'."
            ) from None

    def upload(self, array: Any, dtype: Any, pool: ThreadPool | None = None) -> DeviceArray:
        """`array` on the device, in C order. With a pool, several threads copy a large one."""
        if isinstance(array, self.xp.ndarray):
            return self.xp.ascontiguousarray(array, dtype)
        if pool is not None and array.nbytes >= 2 * _STAGED_BYTES:
            return self._upload_staged(array, np.dtype(dtype), pool)
        on_host = np.ascontiguousarray(array, dtype)
        on_device = self.xp.empty(on_host.shape, dtype)
        if on_host.size > 0:
            on_device.set(on_host)
        return on_device

    def download(self, array: DeviceArray) -> NDArray[Any]:
        return np.asarray(array.get())

    def address(self, array: DeviceArray) -> int:
        return int(array.data.ptr)

    def wait(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def launch(
        self,
        program: Program,
        name: str,
        grid: tuple[int, ...],
        arguments: Sequence[Any],
        threads: int = THREADS,
        shared_bytes: int = 0,
    ) -> None:
        """Queue a CUDA kernel, unless its grid is empty.

        An argument is an array, an int (64 bits), a float, or a tuple of these for a struct.
        """
        if 0 in grid:
            return
        if (program, name) not in self._kernels:
            self._kernels[program, name] = self._compile(program, name, shared_bytes)
        values = tuple(_as_struct(each) if isinstance(each, tuple) else each for each in arguments)
        self._kernels[program, name](grid, (threads,), values, shared_mem=shared_bytes)

    def _compile(self, program: Program, name: str, shared_bytes: int) -> Any:
        if program not in self._modules:
            source = program.source(self.architecture)
            self._modules[program] = self.xp.RawModule(code=source, options=("--std=c++17",))
        kernel = self._modules[program].get_function(name)
        if shared_bytes > 0:
            kernel.max_dynamic_shared_size_bytes = shared_bytes
        return kernel

    def _upload_staged(
        self, array: NDArray[Any], dtype: np.dtype[Any], pool: ThreadPool
    ) -> DeviceArray:
        """Copy through pinned buffers on several threads. The driver's own copy uses one core."""
        on_device = self.xp.empty(array.shape, dtype)
        row_bytes = on_device.nbytes // len(array)
        rows_per_buffer = max(1, _STAGED_BYTES // row_bytes)
        # Queued work may still use this memory, and the other threads copy on other streams.
        self.wait()

        def copy(span: slice) -> None:
            rows = array[span]
            with self._cupy_device:
                pinned = self.xp.cuda.alloc_pinned_memory(rows_per_buffer * row_bytes)
                np.frombuffer(pinned, dtype, rows.size).reshape(rows.shape)[...] = rows
                target = on_device.data + span.start * row_bytes
                target.copy_from_host(pinned.ptr, len(rows) * row_bytes)

        pool.limited(_MAX_UPLOAD_THREADS).map(copy, list(slices(len(array), rows_per_buffer)))
        return on_device


def open_device(data: Any = None) -> Device:
    """The device that holds `data`, or else CuPy's current one."""
    cupy = import_cupy()
    try:
        number = data.device.id if isinstance(data, cupy.ndarray) else cupy.cuda.get_device_id()
        device = _device(number)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise NoDeviceError(
            f"device='cuda' found no usable NVIDIA GPU ({error}). Check the driver with "
            "nvidia-smi, and CUDA_VISIBLE_DEVICES, or use device='cpu'."
        ) from None
    if device.architecture < _OLDEST_ARCHITECTURE:
        raise NoDeviceError(
            f"device='cuda' needs a GPU of compute capability {_OLDEST_ARCHITECTURE / 10} or "
            f"later, and this one has {device.architecture / 10}. Use device='cpu'."
        )
    return device


def import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise NoDeviceError(
            "device='cuda' needs CuPy. Install the extra dualsvm[cuda] (for a CUDA 12 driver, "
            "dualsvm[cuda12]), or use device='cpu'."
        ) from error
    return cupy


@cache
def _device(number: int) -> Device:
    """One `Device` for each GPU, so that its compiled kernels outlive a fit."""
    return Device(import_cupy(), number)


def _as_struct(fields: tuple[Any, ...]) -> NDArray[Any]:
    """The fields as an array of one record, which is how CuPy passes a struct by value."""
    packed = b"".join(_as_word(field) for field in fields)
    return np.frombuffer(packed, _record_type(len(fields)))


def _as_word(field: Any) -> bytes:
    """A struct's field in 8 bytes. An array becomes its address, and None a null pointer."""
    if isinstance(field, float):
        return struct.pack("d", field)
    if isinstance(field, int):
        return struct.pack("q", field)
    return struct.pack("q", 0 if field is None else field.data.ptr)


@cache
def _record_type(n_fields: int) -> np.dtype[Any]:
    return np.dtype([("words", np.int64, (n_fields,))])
