"""Keeping Apple's Accelerate, the BLAS of NumPy and SciPy on macOS, on the calling thread.

threadpoolctl cannot limit it. From macOS 15 on it has a switch of its own, which each thread sets
for itself. Before that, only the environment variable VECLIB_MAXIMUM_THREADS limits it.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_FRAMEWORK = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_SINGLE_THREADED = 1  # BLAS_THREADING_SINGLE_THREADED


@contextmanager
def serial_accelerate() -> Iterator[None]:
    framework = _framework()
    if framework is None:
        yield
        return
    previous = framework.BLASGetThreading()
    framework.BLASSetThreading(_SINGLE_THREADED)
    try:
        yield
    finally:
        framework.BLASSetThreading(previous)


def keep_accelerate_serial() -> None:
    """For the life of the calling thread, which must be one of our own."""
    if (framework := _framework()) is not None:
        framework.BLASSetThreading(_SINGLE_THREADED)


@cache
def _framework() -> Any:
    if sys.platform != "darwin":
        return None
    framework = ctypes.CDLL(_FRAMEWORK)
    return framework if hasattr(framework, "BLASSetThreading") else None
