"""Working memory that is aligned for SIMD and reused, since fresh pages are slow to touch."""

import threading
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import ArrayOf

# Rows of kernel values are padded to a multiple of this many entries, so that compiled loops
# can work on whole SIMD vectors, with no scalar loop for the remainder.
PADDING = 64
_ALIGNMENT_BYTES = 64
# An array that has become too short is replaced by one of at most this many times the need.
_MAX_GROWTH = 16

_Bytes1D: TypeAlias = Annotated[NDArray[np.uint8], ArrayOf(np.uint8, 1)]


def padded(count: int) -> int:
    """`count`, rounded up to a multiple of `PADDING`."""
    return (count + PADDING - 1) // PADDING * PADDING


def stride(count: int) -> int:
    """The length of a padded row of `count` entries.

    It has 16 spare entries, since rows a power of two apart compete for the same cache lines.
    """
    return padded(count) + 16


class Buffers(threading.local):
    """Named arrays, separate for each thread. They keep their contents between uses."""

    def __init__(self) -> None:
        self._held: dict[tuple[str, DTypeLike], NDArray[Any]] = {}

    def take(
        self, name: str, count: int, dtype: DTypeLike, room: int | None = None
    ) -> NDArray[Any]:
        """The first `count` entries of the array with this name, which is made if it is too short.

        Without `room`, a new array is all zeros. With it, a new array is not initialised, and one
        that replaces a shorter one may have up to `room` entries, so that it is seldom replaced.
        """
        key = (name, dtype)
        held = self._held.get(key)
        if held is None or len(held) < count:
            size = count
            if held is not None and room is not None:
                size = max(count, min(room, _MAX_GROWTH * count))
            # The old array is freed before the new one is made, to keep the peak memory down.
            del held
            self._held.pop(key, None)
            held = _aligned_array(size, dtype, is_zeroed=room is None)
            self._held[key] = held
        return held[:count]

    def matrix(
        self, name: str, rows: int, columns: int, dtype: DTypeLike, room: int | None = None
    ) -> NDArray[Any]:
        """A matrix of shape (rows, stride(columns)). `room` is as in `take`, but in bytes.

        The float32 and the float64 matrix of one name share their memory.
        """
        n_bytes = rows * stride(columns) * np.dtype(dtype).itemsize
        return self.take(name, n_bytes, np.uint8, room).view(dtype).reshape(rows, stride(columns))


def _aligned_array(size: int, dtype: DTypeLike, is_zeroed: bool) -> NDArray[Any]:
    n_bytes = size * np.dtype(dtype).itemsize
    allocate = np.zeros if is_zeroed else np.empty
    memory = allocate(n_bytes + _ALIGNMENT_BYTES, np.uint8)
    offset = _bytes_to_alignment(memory)
    return memory[offset : offset + n_bytes].view(dtype)


@compiled
def _bytes_to_alignment(memory: _Bytes1D) -> int:
    """Asking NumPy for an array's address takes ten times as long, which a tiny fit would feel."""
    return int(-np.int64(memory.ctypes.data) % _ALIGNMENT_BYTES)
