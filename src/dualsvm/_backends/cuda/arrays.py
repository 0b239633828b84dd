"""The caller's arrays, which may be on a GPU already, and the form in which a device holds them."""

from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.cuda.device import Device, import_cupy
from dualsvm._backends.cuda.launches import Array
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Matrix

_DLPACK_CUDA = 2, 13  # a device's own memory, and managed memory
# Tensor cores beat sparse arithmetic on all but wide and nearly empty rows.
_NARROW, _DENSE_FROM = 512, 0.05


def is_on_device(X: Any) -> bool:
    """Whether X is a dense array in a GPU's memory, such as a CuPy array or a CUDA tensor."""
    if isinstance(X, np.ndarray) or not hasattr(X, "__dlpack_device__"):
        return False
    try:
        return X.__dlpack_device__()[0] in _DLPACK_CUDA
    except (TypeError, ValueError, BufferError):  # pyarrow, for text and missing values
        return False


def as_cupy(X: Any) -> Array:
    """The same memory."""
    cupy = import_cupy()
    if isinstance(X, cupy.ndarray):
        return X
    return cupy.from_dlpack(X.detach() if hasattr(X, "detach") else X)


def on_host(X: Any) -> Any:
    """A copy of what is on a GPU, CuPy's sparse matrices included; anything else as it is."""
    if is_on_device(X):
        with suppress(AttributeError, TypeError, RuntimeError):  # CuPy and PyTorch refuse
            return X.__array__()
        return as_cupy(X).get()
    return X.get() if type(X).__module__.startswith("cupyx.scipy.sparse") else X


def stays_sparse(X: Matrix, memory: int) -> bool:
    if not sp.issparse(X):
        return False
    entries = X.shape[0] * X.shape[1]
    return bool(8 * entries > memory or (X.shape[1] > _NARROW and X.nnz < _DENSE_FROM * entries))


def dense_on(device: Device, X: Matrix, pool: ThreadPool) -> Array:
    """X in float64. Only a sparse matrix's entries travel, and float32 is widened on arrival."""
    if not sp.issparse(X):
        return device.upload(device.upload(X, X.dtype, pool), np.float64)
    xp = device.xp
    starts, indices = device.upload(X.indptr, np.int64), device.upload(X.indices, np.int32)
    rows = xp.searchsorted(starts, xp.arange(len(indices)), side="right") - 1
    dense = xp.zeros(X.shape)
    dense[rows, indices] = device.upload(X.data, np.float64, pool)
    return dense
