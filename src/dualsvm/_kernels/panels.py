"""The inner sums of a panel of rows with some gathered columns. `tiles.py` explains the terms.

Each column meets the panel entry by entry, so a compressed column costs only its nonzeros.
Unsigned indices spare the compiled loops Python's test for a negative index.
"""

import math
from typing import Any

import numpy as np

from dualsvm._kernels.kernel import CHI_SQUARED, MANHATTAN, PRODUCT
from dualsvm._kernels.rows import Rows
from dualsvm._kernels.tiles import INNER_SUM_BLOCK, NORM_BLOCK, SQUARE, Formula, Gathered, Scratch
from dualsvm._runtime.lanes import (
    PANEL_BYTES,
    Lanes,
    add_to,
    fill_panel,
    fill_vector,
    has_wide_registers,
    lane_count,
    load_like,
    load_panel,
    load_vector,
    maximum,
    minimum,
    store,
    store_transposed,
)
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats, Ints

_FEATURES_AT_ONCE = 1024  # So many features of a panel stay in the second-level cache.


@compiled(reorder_sums=True)
def gather(source: Rows, formula: Formula, gathered: Gathered) -> None:
    """Write the other fields of `gathered`, for the rows of `source` that `gathered.rows` names."""
    at = 0
    for j in range(len(gathered.rows)):
        first = source.starts[gathered.rows[j]]
        last = source.starts[gathered.rows[j] + 1]
        row = source.values[first:last]
        values = gathered.values[at : at + len(row)]
        if source.is_dense:
            for k in range(len(row)):
                values[k] = (row[k] - formula.centre[k]) * formula.scale
        else:
            features = source.indices[first:last]
            copied_features = gathered.indices[at:]
            for k in range(len(row)):
                values[k] = row[k] * formula.scale
                copied_features[k] = features[k]
        gathered.starts[j] = at
        gathered.half_norms[j] = _norm(formula, values) / 2
        at += len(row)
    gathered.starts[len(gathered.rows)] = at


@helper(reorder_sums=True)
def _norm(formula: Formula, values: Floats) -> float:
    """s(z, z), in float64."""
    norm = 0.0
    if formula.inner_sum == PRODUCT:
        for k in range(len(values)):
            norm += np.float64(values[k]) * np.float64(values[k])
    else:
        for k in range(len(values)):
            norm += abs(np.float64(values[k]))
    return norm


@helper
def pack(source: Rows, rows: Ints, formula: Formula, scratch: Scratch) -> None:
    """Transpose at most a panel's width of `rows` into `scratch.panel`, and write their norms."""
    panel = scratch.panel
    width = PANEL_BYTES // panel.itemsize
    zeros = fill_panel(panel, 0)
    store(panel, 0, zeros)
    if source.is_dense:
        _pack_dense(source, rows, formula, panel)
        n_vectors = source.n_features
    else:
        n_vectors = _pack_compressed(source, rows, formula, scratch)

    for block in range(0, n_vectors, NORM_BLOCK):
        norms = zeros
        for k in range(block, min(block + NORM_BLOCK, n_vectors)):
            x = load_panel(panel, k * width)
            norms = norms + (x * x if formula.inner_sum == PRODUCT else maximum(x, 0 - x))
        add_to(scratch.norms, 0, norms)
    for lane in range(width):
        scratch.half_norms[lane] = scratch.norms[lane] / 2
        scratch.norms[lane] = 0.0


@helper
def unpack(source: Rows, rows: Ints, scratch: Scratch) -> None:
    """Set `scratch.vector_of` back to 0, after `pack` of the same rows."""
    if source.is_dense:
        return
    if _fills_panels(source):
        for feature in range(source.n_features):
            scratch.vector_of[feature] = 0
        return
    for row in rows:
        for feature in source.indices[source.starts[row] : source.starts[row + 1]]:
            scratch.vector_of[np.uint32(feature)] = 0


@helper
def _pack_dense(source: Rows, rows: Ints, formula: Formula, panel: Floats) -> None:
    width = PANEL_BYTES // panel.itemsize
    n_features = source.n_features
    if len(rows) < width:
        for k in range(n_features):
            store(panel, k * width, fill_panel(panel, 0))
    n_in_squares = len(rows) // SQUARE * SQUARE if n_features >= SQUARE else 0
    for lane in range(0, n_in_squares, SQUARE):
        _pack_eight_rows(source, rows[lane:], formula, panel[lane:], width)
    if n_in_squares == len(rows):
        return
    for k in range(n_features):
        vector = panel[k * width :]
        feature = source.values[k:]
        centre = formula.centre[k]
        for lane in range(n_in_squares, len(rows)):
            vector[lane] = (feature[np.uint64(rows[lane] * n_features)] - centre) * formula.scale


@helper
def _pack_eight_rows(source: Rows, rows: Ints, formula: Formula, panel: Floats, width: int) -> None:
    """Transpose eight dense rows in registers. The last square may overlap the one before."""
    n_features = source.n_features
    scale = formula.scale
    for first in range(0, n_features, SQUARE):
        k = min(first, n_features - SQUARE)
        values = source.values[k:]
        centre = load_vector(formula.centre, k)
        square = (
            (load_vector(values, rows[0] * n_features) - centre) * scale,
            (load_vector(values, rows[1] * n_features) - centre) * scale,
            (load_vector(values, rows[2] * n_features) - centre) * scale,
            (load_vector(values, rows[3] * n_features) - centre) * scale,
            (load_vector(values, rows[4] * n_features) - centre) * scale,
            (load_vector(values, rows[5] * n_features) - centre) * scale,
            (load_vector(values, rows[6] * n_features) - centre) * scale,
            (load_vector(values, rows[7] * n_features) - centre) * scale,
        )
        store_transposed(panel, k * width, width, square)


@helper
def _pack_compressed(source: Rows, rows: Ints, formula: Formula, scratch: Scratch) -> int:
    """Give a vector to each feature that the rows use. Returns the number of vectors."""
    panel = scratch.panel
    vector_of = scratch.vector_of
    width = PANEL_BYTES // panel.itemsize
    zeros = fill_panel(panel, 0)
    n_vectors = 1
    if _fills_panels(source):
        for k in range(source.n_features):
            vector_of[k] = n_vectors
            store(panel, n_vectors * width, zeros)
            n_vectors += 1
    for lane in range(len(rows)):
        first = source.starts[rows[lane]]
        last = source.starts[rows[lane] + 1]
        values = source.values[first:last]
        features = source.indices[first:last]
        for k in range(len(values)):
            feature = np.uint32(features[k])
            if vector_of[feature] == 0:
                vector_of[feature] = n_vectors
                store(panel, n_vectors * width, zeros)
                n_vectors += 1
            panel[np.uint64(vector_of[feature] * width + lane)] = values[k] * formula.scale
    return n_vectors


@helper
def _fills_panels(source: Rows) -> bool:
    """Whether a panel has most features, so that it is quicker to give every one a vector."""
    n_rows = len(source.starts) - 1
    return source.n_features * n_rows <= 32 * len(source.values)


@helper
def make_inner_sums(
    formula: Formula, left: Rows, columns: Gathered, start: int, count: int, scratch: Scratch
) -> None:
    """Write `scratch.tile`, for the packed panel and the `count` columns from `start` on."""
    # Each call is inlined with a constant first argument, so its loops have no branch. With plain
    # literals Numba would also compile the helpers three times.
    if formula.inner_sum == PRODUCT:
        _inner_sums(np.int64(PRODUCT), left, columns, start, count, scratch)
    elif formula.inner_sum == MANHATTAN:
        _inner_sums(np.int64(MANHATTAN), left, columns, start, count, scratch)
    else:
        _inner_sums(np.int64(CHI_SQUARED), left, columns, start, count, scratch)


@helper
def _term(inner_sum: int, x: Any, z: float) -> Any:
    """One feature's term of s(x, z), for a vector of x."""
    if inner_sum == PRODUCT:
        return x * z
    if inner_sum == MANHATTAN:  # It is the lesser of |x| and |z| where their signs agree, else 0.
        return maximum(minimum(x * math.copysign(np.float32(1), z), abs(z)), 0)
    return x * (z + z) / (x + max(z, np.finfo(type(z)).tiny))


@helper
def _inner_sums(
    inner_sum: int, left: Rows, columns: Gathered, start: int, count: int, scratch: Scratch
) -> None:
    if not left.is_dense:
        _compressed_sums(inner_sum, columns, start, count, scratch)
        return
    n_features = left.n_features
    values = columns.values[start * n_features :]
    for first in range(0, n_features, _FEATURES_AT_ONCE):
        # Four columns' sums must stay in registers. Only AVX-512 has room for a panel's width.
        if has_wide_registers():
            whole = fill_panel(scratch.tile, 0)
            _dense_sums(inner_sum, values, n_features, first, count, whole, scratch)
        else:
            strip = fill_vector(scratch.tile, 0)
            _dense_sums(inner_sum, values, n_features, first, count, strip, scratch)


@helper
def _dense_sums(
    inner_sum: int,
    values: Floats,
    n_features: int,
    first: int,
    count: int,
    zeros: Lanes,
    scratch: Scratch,
) -> None:
    """Add the terms of `_FEATURES_AT_ONCE` features from `first` on, in strips as wide as `zeros`.

    `values` is (count × n_features,). It takes four columns at a time, so that each load of the
    panel serves four multiplications. Beyond `count`, the last column is repeated.
    """
    panel = scratch.panel
    tile = scratch.tile
    width = PANEL_BYTES // tile.itemsize
    last = min(first + _FEATURES_AT_ONCE, n_features)
    for j in range(0, count, 4):
        a = values[j * n_features :]
        b = values[min(j + 1, count - 1) * n_features :]
        c = values[min(j + 2, count - 1) * n_features :]
        d = values[min(j + 3, count - 1) * n_features :]
        for lane in range(0, width, lane_count(zeros)):
            at = j * width + lane
            for block in range(first, last, INNER_SUM_BLOCK):
                sum_a = sum_b = sum_c = sum_d = zeros
                for k in range(np.uint64(block), np.uint64(min(block + INNER_SUM_BLOCK, last))):
                    x = load_like(zeros, panel, np.int64(k) * width + lane)
                    sum_a = sum_a + _term(inner_sum, x, a[k])
                    sum_b = sum_b + _term(inner_sum, x, b[k])
                    sum_c = sum_c + _term(inner_sum, x, c[k])
                    sum_d = sum_d + _term(inner_sum, x, d[k])
                if block > 0:
                    sum_a = sum_a + load_like(zeros, tile, at)
                    sum_b = sum_b + load_like(zeros, tile, at + width)
                    sum_c = sum_c + load_like(zeros, tile, at + 2 * width)
                    sum_d = sum_d + load_like(zeros, tile, at + 3 * width)
                store(tile, at, sum_a)
                store(tile, at + width, sum_b)
                store(tile, at + 2 * width, sum_c)
                store(tile, at + 3 * width, sum_d)


@helper
def _compressed_sums(
    inner_sum: int, columns: Gathered, start: int, count: int, scratch: Scratch
) -> None:
    panel = scratch.panel
    tile = scratch.tile
    vector_of = scratch.vector_of
    width = PANEL_BYTES // tile.itemsize
    values = columns.values
    features = columns.indices
    starts = columns.starts[start:]
    for j in range(count):
        sums = fill_panel(tile, 0)
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            x = load_panel(panel, vector_of[np.uint32(features[entry])] * width)
            sums = sums + _term(inner_sum, x, values[entry])
        store(tile, j * width, sums)
