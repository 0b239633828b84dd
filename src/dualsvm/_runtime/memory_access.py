"""Ways for compiled code to reach memory that Python has no words for.

`native_build/memory_access.py` emits the instructions of the functions that are declared here.
"""

from typing import Any

from numpy.typing import NDArray

from dualsvm._runtime.native import intrinsic


@intrinsic
def prefetch_line(array: NDArray[Any], offset: int) -> None:
    """Announce a read of one cache line. An offset outside the array is harmless."""


@intrinsic
def prefetch_row(array: NDArray[Any], offset: int) -> None:
    """Announce a read of a row's start, after which the processor follows by itself."""


@intrinsic
def prefetch_panel(array: NDArray[Any], offset: int) -> None:
    """Announce a write of one panel's width."""


@intrinsic
def as_matrix(array: NDArray[Any], n_rows: int, n_columns: int) -> Any:
    """View the start of an array as a matrix. `reshape` would need Numba's run-time library."""
