"""How the leaves are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

# Leaves never allocate, so they need no reference counts. `fastmath` as a whole would assume
# that nothing is infinite, and C may be.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINE = {"no_cpython_wrapper": True, "forceinline": True}
_REORDER = {"reassoc", "contract"}


def leaf(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return _cached(numba.njit(**_OPTIONS)(function))


def summing_leaf(function: Callable[..., Any]) -> Callable[..., Any]:
    """A leaf whose sums the compiler may reorder, so that they vectorise."""
    return _cached(numba.njit(**_OPTIONS, fastmath=_REORDER)(function))


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only leaves call."""
    return numba.njit(**_OPTIONS, **_INLINE)(function)


def summing_helper(function: Callable[..., Any]) -> Callable[..., Any]:
    return numba.njit(**_OPTIONS, **_INLINE, fastmath=_REORDER)(function)


def _cached(compiled: Any) -> Any:
    with suppress(RuntimeError):  # a read-only install has no place for the cache
        compiled.enable_caching()
    return compiled
