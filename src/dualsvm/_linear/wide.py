"""Products of the design matrix with many float64 vectors at once, which lie side by side."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dualsvm._kernels.rows import Rows, read_only
from dualsvm._linear.design import Design
from dualsvm._runtime.lanes import VECTOR_BYTES, largest, load_vector, maximum, store
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats, Floats2D, Int32s1D, Ints, Writable

_DOUBLES = VECTOR_BYTES // 8
STRIP = 2 * _DOUBLES  # The number of vectors is padded to a multiple of this.
_ROWS_AT_ONCE = 4096


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """An array of zeros in which no SIMD vector straddles two cache lines."""
    raw = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + VECTOR_BYTES, np.uint8)
    skip = -raw.ctypes.data % VECTOR_BYTES
    return raw[skip : skip - VECTOR_BYTES].view(dtype).reshape(shape)


def columns_of(rows: Rows) -> Ints:
    """The entries' columns. Dense rows share one list, so that both kinds take the same loop."""
    return read_only(np.arange(rows.n_features), np.int32) if rows.is_dense else rows.indices


def multiply_wide(design: Design, ws: Floats) -> Floats:
    """X w for each of up to `STRIP` rows of `ws`."""
    if design.rows.is_dense:
        return design.times(ws.T).T
    values = np.empty((len(ws), design.rows.n_rows))
    w = aligned((design.width, STRIP))
    w[:, : len(ws)] = ws.T
    for span, piece in _pieces(design):
        _multiply(design, span.start, w, piece)
        values[:, span] = piece[:, : len(ws)].T
    return values


def combine_wide(design: Design, betas: Sequence[Floats]) -> Floats:
    """Xᵀβ for each of up to `STRIP` vectors, in rows."""
    w = aligned((design.width, STRIP))
    columns = columns_of(design.rows)
    for span, piece in _pieces(design):
        for lane, beta in enumerate(betas):
            piece[:, lane] = beta[span]
        _combine(design, columns, span.start, piece, w)
    return w[:, : len(betas)].T.copy()


def _pieces(design: Design) -> Iterator[tuple[slice, Floats]]:
    """Runs of rows, each with a buffer of shape (n_rows_in_run, STRIP)."""
    n_rows = design.rows.n_rows
    buffer = aligned((_ROWS_AT_ONCE, STRIP))
    for first in range(0, n_rows, _ROWS_AT_ONCE):
        yield slice(first, first + _ROWS_AT_ONCE), buffer[: n_rows - first]


@helper
def dot_wide(design: Design, columns: Ints, i: int, w: Floats, out: Floats, offset: int) -> None:
    """Write row i of X W to `out`, from this flat offset on. `w` is (width, n_padded)."""
    rows = design.rows
    n_padded = w.shape[1]
    values = rows.values[rows.starts[i] : rows.starts[i + 1]]
    indices = columns[0 if rows.is_dense else rows.starts[i] :]
    for strip in range(0, n_padded, STRIP):
        at = n_padded * rows.n_features + strip
        low = load_vector(w, at) * design.constant
        high = load_vector(w, at + _DOUBLES) * design.constant
        for k in range(len(values)):
            at = n_padded * np.int64(indices[k]) + strip
            low = low + load_vector(w, at) * values[k]
            high = high + load_vector(w, at + _DOUBLES) * values[k]
        store(out, offset + strip, low)
        store(out, offset + strip + _DOUBLES, high)


@helper
def add_wide(design: Design, columns: Ints, i: int, beta: Floats, offset: int, w: Floats) -> None:
    """Add row i times the multipliers at this flat offset of `beta` to `w` (width, n_padded)."""
    rows = design.rows
    n_padded = w.shape[1]
    values = rows.values[rows.starts[i] : rows.starts[i + 1]]
    indices = columns[0 if rows.is_dense else rows.starts[i] :]
    for strip in range(0, n_padded, _DOUBLES):
        factors = load_vector(beta, offset + strip)
        if largest(maximum(factors, 0.0 - factors)) > 0:
            for k in range(len(values)):
                at = n_padded * np.int64(indices[k]) + strip
                store(w, at, load_vector(w, at) + factors * values[k])
            at = n_padded * rows.n_features + strip
            store(w, at, load_vector(w, at) + factors * design.constant)


@compiled
def _multiply(design: Design, first: int, w: Floats2D, out: Writable[Floats2D]) -> None:
    """Write rows of X W to `out` (count, STRIP), from row `first` on. `w` is (width, STRIP)."""
    for i in range(len(out)):
        dot_wide(design, design.rows.indices, first + i, w, out, i * w.shape[1])


@compiled
def _combine(
    design: Design, columns: Int32s1D, first: int, beta: Floats2D, w: Writable[Floats2D]
) -> None:
    """Add to `w` (width, STRIP) the rows from `first` on, times `beta` (count, STRIP)."""
    for i in range(len(beta)):
        add_wide(design, columns, first + i, beta, i * w.shape[1], w)
