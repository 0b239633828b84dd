"""The GPU itself: opening it, moving arrays to and from it, and launching CUDA kernels."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualsvm._backends.cuda.launches import THREADS, Array, Program
from dualsvm._runtime.threads import ThreadPool

_OLDEST = 75  # compute capability: the first with the tensor-core instructions in use
_STAGED_BYTES = 4 << 20
_MOST_COPIERS = 8


class NoDeviceError(RuntimeError):
    """device="cuda" cannot work on this machine."""


class Device:
    """Work is queued on CuPy's current stream; only `download` and `wait` wait for it."""

    def __init__(self, cupy: Any, number: int) -> None:
        self.xp, self.number = cupy, number
        self._cupy_device = cupy.cuda.Device(number)
        self.memory = int(cupy.cuda.runtime.getDeviceProperties(number)["totalGlobalMem"])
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

    def upload(self, array: Any, dtype: Any, pool: ThreadPool | None = None) -> Array:
        """`array` on the device. With a pool, a large one is copied by several threads."""
        if isinstance(array, self.xp.ndarray):
            return self.xp.ascontiguousarray(array, dtype)
        if pool is None or array.nbytes < 2 * _STAGED_BYTES:
            host = np.ascontiguousarray(array, dtype)
            on_device = self.xp.empty(host.shape, dtype)
            if host.size:
                on_device.set(host)
            return on_device
        return self._upload_staged(array, np.dtype(dtype), pool)

    def download(self, array: Array) -> NDArray[Any]:
        return np.asarray(array.get())

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def wait(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def launch(
        self,
        program: Program,
        name: str,
        grid: tuple[int, ...],
        *arguments: Any,
        threads: int = THREADS,
        shared_bytes: int = 0,
    ) -> None:
        """An argument is an array, an int (64 bits), a float, or a tuple of these for a struct."""
        if not all(grid):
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
        if shared_bytes:
            kernel.max_dynamic_shared_size_bytes = shared_bytes
        return kernel

    def _upload_staged(self, array: NDArray[Any], dtype: np.dtype[Any], pool: ThreadPool) -> Array:
        """The driver's own copy of ordinary memory goes at the speed of one core."""
        on_device = self.xp.empty(array.shape, dtype)
        row_bytes = on_device.nbytes // len(array)
        step = max(1, _STAGED_BYTES // row_bytes)
        self.wait()  # queued work may still use this memory, and other threads use other streams

        def copy(first: int) -> None:
            piece = array[first : first + step]
            with self._cupy_device:
                pinned = self.xp.cuda.alloc_pinned_memory(step * row_bytes)
                np.frombuffer(pinned, dtype, piece.size).reshape(piece.shape)[...] = piece
                target = on_device.data + first * row_bytes
                target.copy_from_host(pinned.ptr, len(piece) * row_bytes)

        pool.limited(_MOST_COPIERS).map(copy, range(0, len(array), step))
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
    if device.architecture < _OLDEST:
        raise NoDeviceError(
            f"device='cuda' needs a GPU of compute capability {_OLDEST / 10} or later, and this "
            f"one has {device.architecture / 10}. Use device='cpu'."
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
    return Device(import_cupy(), number)


def _as_struct(fields: tuple[Any, ...]) -> NDArray[Any]:
    """CuPy passes an array of one record by value."""
    layout = "".join("d" if isinstance(field, float) else "q" for field in fields)
    words = (
        field if isinstance(field, int | float) else 0 if field is None else field.data.ptr
        for field in fields
    )
    return np.frombuffer(struct.pack(layout, *words), _record(len(fields)))


@cache
def _record(n_fields: int) -> np.dtype[Any]:
    return np.dtype([("words", np.int64, (n_fields,))])
