"""The caller's arrays, which may be on a GPU already, and the form in which a device holds them."""

from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.cuda.device import Device, import_cupy
from dualsvm._backends.cuda.launches import DeviceArray
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Matrix

_DLPACK_CUDA_TYPES = (2, 13)  # DLPack's codes for a GPU's own memory and for managed memory.
# Tensor cores beat sparse arithmetic unless the rows are both wider and emptier than this.
_SPARSE_MIN_FEATURES = 512
_SPARSE_MAX_DENSITY = 0.05


def is_on_device(X: Any) -> bool:
    """Whether X is a dense array in a GPU's memory, such as a CuPy array or a CUDA tensor."""
    if isinstance(X, np.ndarray) or not hasattr(X, "__dlpack_device__"):
        return False
    try:
        return X.__dlpack_device__()[0] in _DLPACK_CUDA_TYPES
    except (TypeError, ValueError, BufferError):  # pyarrow raises for text and missing values.
        return False


def as_cupy(X: Any) -> DeviceArray:
    """A CuPy array on the same memory as X."""
    cupy = import_cupy()
    if isinstance(X, cupy.ndarray):
        return X
    if hasattr(X, "detach"):  # PyTorch does not export a tensor that tracks gradients.
        X = X.detach()
    return cupy.from_dlpack(X)


def on_host(X: Any) -> Any:
    """A copy of X if it is on a GPU, even as a sparse matrix. Anything else is returned as is."""
    if is_on_device(X):
        # Some libraries make the copy themselves, which needs no CuPy. CuPy and PyTorch refuse to.
        with suppress(AttributeError, TypeError, RuntimeError):
            return X.__array__()
        return as_cupy(X).get()
    if type(X).__module__.startswith("cupyx.scipy.sparse"):
        return X.get()
    return X


def stays_sparse(device: Device, X: Matrix) -> bool:
    """Whether the device holds X as a sparse matrix. Otherwise it makes X dense."""
    if not sp.issparse(X):
        return False
    n_rows, n_features = X.shape
    n_entries = n_rows * n_features
    if 8 * n_entries > device.memory // 8:
        return True
    return bool(n_features > _SPARSE_MIN_FEATURES and X.nnz < _SPARSE_MAX_DENSITY * n_entries)


def dense_on(device: Device, X: Matrix, pool: ThreadPool) -> DeviceArray:
    """X as a dense float64 array. It is converted on the device, so that fewer bytes travel."""
    if not sp.issparse(X):
        as_given = device.upload(X, X.dtype, pool)
        return device.upload(as_given, np.float64)
    xp = device.xp
    starts = device.upload(X.indptr, np.int64)
    columns = device.upload(X.indices, np.int32)
    rows = xp.searchsorted(starts, xp.arange(len(columns)), side="right") - 1
    dense = xp.zeros(X.shape)
    dense[rows, columns] = device.upload(X.data, np.float64, pool)
    return dense
