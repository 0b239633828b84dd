"""The part of CuPy's interface that dualsvm uses."""

import ctypes
import threading
import time
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np

from emulator import arrays
from emulator.arrays import Traffic, ndarray
from emulator.compiler import compiled

PROPERTIES = {"name": b"an emulator", "totalGlobalMem": 1 << 33, "multiProcessorCount": 4}
LARGEST_GRID = 2**31 - 1, 65535, 65535
LAUNCH = ctypes.CFUNCTYPE(
    ctypes.c_char_p, ctypes.c_void_p, ctypes.c_uint, *[ctypes.c_long] * 2, *[ctypes.c_void_p] * 2
)
one_at_a_time = threading.Lock()


class Kernel:
    max_dynamic_shared_size_bytes = 48 << 10

    def __init__(self, library, name):
        self._launch = LAUNCH(ctypes.c_void_p.in_dll(library, f"entry_{name}").value)

    def __call__(self, grid, block, arguments, shared_mem=0):
        grid, (threads,) = (*grid, 1, 1)[:3], block
        assert all(0 < size <= most for size, most in zip(grid, LARGEST_GRID, strict=True))
        assert 0 < threads <= 1024 and threads % 32 == 0
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= 64 << 10
        values = [by_value(each) for each in arguments]
        addresses = np.array([value.ctypes.data for value in values], np.uintp)
        sizes, grid = np.array([value.nbytes for value in values]), np.array(grid, np.uint32)
        listed = len(values), addresses.ctypes.data, sizes.ctypes.data
        with one_at_a_time:
            Traffic.launches += 1
            fault = self._launch(grid.ctypes.data, threads, shared_mem, *listed)
        assert fault is None, fault.decode()


def by_value(argument):
    if isinstance(argument, ndarray):
        assert argument.flags.c_contiguous, "a kernel sees the address alone"
        return np.array(argument.data.ptr, np.uintp)
    assert isinstance(argument, int | float | np.generic | np.ndarray) and np.size(argument) == 1
    return np.array(argument)


class Pinned(np.ndarray):
    ptr = property(lambda self: self.ctypes.data)


def synchronize():
    Traffic.waits += 1


class Event:
    def record(self):
        self.seconds = time.perf_counter()


class MemoryPool:
    def free_all_blocks(self):
        pass

    def set_limit(self, size):
        Traffic.largest_array = size or np.inf


def emulated_cupy(architecture, folder):
    """A module to put in place of `cupy`. Compiled source is kept in `folder`."""

    class Device(nullcontext):
        compute_capability = str(architecture)

    class RawModule:
        def __init__(self, code, options):
            self._library = compiled(code, folder)

        def get_function(self, name):
            return Kernel(self._library, name)

    cupy = ModuleType("cupy")
    for name in (*arrays.FUNCTIONS, *arrays.MAKERS):
        setattr(cupy, name, arrays.on_device(getattr(np, name)))
    cupy.ndarray, cupy.empty, cupy.asarray = ndarray, arrays.empty, arrays.asarray
    cupy.RawModule, cupy.from_dlpack = RawModule, lambda tensor: tensor.__dlpack__()
    cupy.get_default_memory_pool = MemoryPool
    cupy.cuda = SimpleNamespace(
        Device=Device,
        Event=Event,
        get_elapsed_time=lambda before, after: 1e3 * (after.seconds - before.seconds),
        alloc_pinned_memory=lambda size: np.empty(size, np.uint8).view(Pinned),
        get_current_stream=lambda: SimpleNamespace(synchronize=synchronize),
        get_device_id=lambda: 0,
        memory=SimpleNamespace(OutOfMemoryError=arrays.OutOfMemoryError),
        runtime=SimpleNamespace(
            CUDARuntimeError=type("CUDARuntimeError", (RuntimeError,), {}),
            getDeviceProperties=lambda number: PROPERTIES,
        ),
    )
    return cupy
