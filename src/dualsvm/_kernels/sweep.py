"""The compiled kernel sweep: from inner sums to kernel values, and on to weighted sums or memory.

`tiles.py` explains the terms, and gives the arrays' shapes.
"""

import math

import numpy as np

from dualsvm._kernels.kernel import EXPONENTIAL, MANHATTAN, PRODUCT, RATIO, TANH
from dualsvm._kernels.panels import make_inner_sums, pack, unpack
from dualsvm._kernels.rows import Rows
from dualsvm._kernels.tiles import (
    LARGEST_EXPANSION,
    MIRRORED_ROWS,
    NEGLIGIBLE,
    NOT_SYMMETRIC,
    SQUARE,
    TILE_COLUMNS,
    Formula,
    InnerProducts,
    Scratch,
    Sums,
    Sweep,
)
from dualsvm._runtime.lanes import (
    PANEL_BYTES,
    add_to,
    exp2,
    fill_panel,
    largest,
    load_eight,
    load_panel,
    maximum,
    store,
    store_transposed,
    total,
    where_below,
)
from dualsvm._runtime.memory_access import prefetch_panel
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats, Ints

_LOG2_E = math.log2(math.e)


@compiled
def sweep(job: Sweep, formula: Formula, first: int, last: int, scratch: Scratch) -> None:
    """Do the job for job.rows[first:last]. It writes `job.sums`, `job.kept` and `scratch`."""
    width = PANEL_BYTES // scratch.tile.itemsize
    for at in range(first, last, width):
        rows = job.rows[at : min(at + width, last)]
        pack(job.left, rows, formula, scratch)
        for start in range(0, columns_needed(job, at + width), TILE_COLUMNS):
            count = min(TILE_COLUMNS, len(job.columns.rows) - start)
            if len(job.slots):
                _prefetch_kept(job, at, len(rows), start, count)
            make_inner_sums(formula, job.left, job.columns, start, count, scratch)
            _finish_tile(job, formula, at, len(rows), start, count, scratch)
        _hand_over(scratch.totals, width, job.sums.out, at, len(rows))
        unpack(job.left, rows, scratch)


@compiled
def finish(
    job: Sweep, formula: Formula, first: int, products: InnerProducts, scratch: Scratch
) -> None:
    """Do the job for the rows from `first` on and the columns whose inner products are given.

    It writes `job.sums`, `job.kept` and `scratch`.
    """
    values = products.values
    n_rows = len(products.half_norms)
    n_columns = len(products.slots)
    width = PANEL_BYTES // values.itemsize
    for offset in range(0, n_rows, width):
        at = first + offset
        n_lanes = min(width, n_rows - offset)
        for lane in range(width):
            scratch.half_norms[lane] = products.half_norms[offset + lane] if lane < n_lanes else 0
        n_needed = min(n_columns, columns_needed(job, at + width) - products.first_column)
        for start in range(0, n_needed, TILE_COLUMNS):
            count = min(TILE_COLUMNS, n_columns - start)
            for j in range(count):
                source = products.slots[start + j] * values.shape[1] + products.first_position
                inner_sums = load_panel(values, source + offset) * products.factor
                store(scratch.tile, j * width, inner_sums)
            _finish_tile(job, formula, at, n_lanes, products.first_column + start, count, scratch)
        _hand_over(scratch.totals, width, job.sums.out, at, n_lanes)


@helper
def columns_needed(job: Sweep, last_row: int) -> int:
    """How many of the columns the rows before `last_row` must meet."""
    n_columns = len(job.columns.rows)
    if job.diagonal == NOT_SYMMETRIC:
        return n_columns
    return min(n_columns, last_row - job.diagonal)


@helper
def _prefetch_kept(job: Sweep, at: int, n_lanes: int, start: int, count: int) -> None:
    """Announce where a tile will be kept, so that memory is fetched while the tile is computed."""
    kept = job.kept
    width = PANEL_BYTES // kept.itemsize
    for slot in job.slots[start : start + count]:
        prefetch_panel(kept, slot * kept.shape[1] + at)
    if job.diagonal + start < at and start % width == 0:
        for row in range(at, at + n_lanes):
            prefetch_panel(kept, row * kept.shape[1] + job.slots[start])


@helper
def _finish_tile(
    job: Sweep, formula: Formula, at: int, n_lanes: int, start: int, count: int, scratch: Scratch
) -> None:
    """Turn a tile's inner sums into kernel values, then sum them or keep them.

    The tile has the `n_lanes` rows from `at` on, and the `count` columns from `start` on.
    """
    tile = scratch.tile
    width = PANEL_BYTES // tile.itemsize
    column_norms = job.columns.half_norms[start : start + count]
    _apply_outer_function(formula, column_norms, scratch.half_norms, tile)
    if formula.outer_function == EXPONENTIAL:
        _mend_cancellation(job, formula, job.rows[at : at + n_lanes], start, count, scratch)

    is_below_diagonal = job.diagonal + start < at
    if len(job.slots):
        stride = job.kept.shape[1]
        for j in range(count):
            store(job.kept, job.slots[start + j] * stride + at, load_panel(tile, j * width))
        if is_below_diagonal:
            _keep_mirrored(tile, n_lanes, count, job.kept, at, job.slots[start])
        return
    _add_up(job.sums, start, count, tile, scratch.totals)
    if is_below_diagonal:
        row_weights = load_panel(job.sums.row_weights, at)
        column_sums = job.sums.mirrored[at // MIRRORED_ROWS]
        for j in range(count):
            column_sums[start + j] += total(load_panel(tile, j * width) * row_weights)


@helper
def _apply_outer_function(
    formula: Formula, column_half_norms: Floats, row_half_norms: Floats, tile: Floats
) -> None:
    width = PANEL_BYTES // tile.itemsize
    row_halves = load_panel(row_half_norms, 0)
    if formula.outer_function == EXPONENTIAL:
        for j in range(len(column_half_norms)):
            exponent = load_panel(tile, j * width) - (row_halves + column_half_norms[j])
            store(tile, j * width, exp2(exponent))
        return
    for j in range(len(column_half_norms)):
        argument = load_panel(tile, j * width) * formula.gamma + formula.coef0
        if formula.outer_function == TANH:
            # The floor of −120 keeps the power of 2 within float32's range.
            value = 2 / (1 + exp2(0 - maximum(argument * (2 * _LOG2_E), -120))) - 1
        elif formula.outer_function == RATIO:
            tiny = np.finfo(tile.dtype).tiny  # It gives two rows of zeros the value 1.
            union = (row_halves + column_half_norms[j]) * 2 - argument
            value = (argument + tiny) / (union + tiny)
        else:  # The power is taken by repeated squaring.
            value = fill_panel(tile, 1)
            degree = formula.degree
            while degree:
                if degree & 1:
                    value = value * argument
                argument = argument * argument
                degree >>= 1
        store(tile, j * width, value)


@helper
def _mend_cancellation(
    job: Sweep, formula: Formula, rows: Ints, start: int, count: int, scratch: Scratch
) -> None:
    """Sum again, from the differences, the tile's exponents that cancellation may have spoilt.

    A value is sound if its norms are small. It is also sound if it is negligible, and its exponent
    is right to within 1. With a large gamma that is nearly every value, so whole columns are
    tested at once before any single value is.
    """
    tile = scratch.tile
    columns = job.columns
    width = PANEL_BYTES // tile.itemsize
    row_halves = load_panel(scratch.half_norms, 0)
    room = LARGEST_EXPANSION - largest(row_halves)
    for j in range(count):
        column = start + j
        if columns.half_norms[column] < room:
            continue
        n_entries = columns.starts[column + 1] - columns.starts[column]
        trusted_size = 1 / (np.finfo(tile.dtype).eps * (n_entries + 8))
        sizes = row_halves + columns.half_norms[column]
        untrusted = where_below(sizes, trusted_size, 0.0, sizes)
        suspect = where_below(load_panel(tile, j * width), NEGLIGIBLE, untrusted, sizes)
        if largest(suspect) < LARGEST_EXPANSION:
            continue
        values = tile[j * width :]
        for lane in range(len(rows)):
            size = columns.half_norms[column] + scratch.half_norms[lane]
            if size < LARGEST_EXPANSION or (values[lane] < NEGLIGIBLE and size < trusted_size):
                continue
            distance = _distance(formula, job.left, rows[lane], job.right, columns.rows[column])
            values[lane] = math.exp(-formula.gamma * distance)


@helper
def _distance(formula: Formula, left: Rows, i: int, right: Rows, j: int) -> float:
    """The kernel's distance between left[i] and right[j], from their differences."""
    a = left.starts[i]
    a_end = left.starts[i + 1]
    b = right.starts[j]
    b_end = right.starts[j + 1]
    distance = 0.0
    if left.is_dense:
        for k in range(a_end - a):
            distance += _distance_term(formula, left.values[a + k], right.values[b + k])
        return distance
    while a < a_end or b < b_end:
        if b == b_end or (a < a_end and left.indices[a] < right.indices[b]):
            distance += _distance_term(formula, left.values[a], 0.0)
            a += 1
        elif a == a_end or right.indices[b] < left.indices[a]:
            distance += _distance_term(formula, 0.0, right.values[b])
            b += 1
        else:
            distance += _distance_term(formula, left.values[a], right.values[b])
            a += 1
            b += 1
    return distance


@helper
def _distance_term(formula: Formula, x: float, z: float) -> float:
    if formula.inner_sum == PRODUCT:
        return (x - z) * (x - z)
    if formula.inner_sum == MANHATTAN:
        return abs(x - z)
    return (x - z) / (x + z) * (x - z) if x != z else 0.0


@helper
def _add_up(sums: Sums, start: int, count: int, tile: Floats, totals: Floats) -> None:
    """Add the tile's weighted columns to `totals`."""
    width = PANEL_BYTES // tile.itemsize
    if len(sums.starts):
        for j in range(count):
            values = load_panel(tile, j * width)
            for entry in range(sums.starts[start + j], sums.starts[start + j + 1]):
                add_to(totals, sums.outputs[entry] * width, values * sums.weights[entry])
    else:
        weights = sums.weights[start:]
        weighted = fill_panel(tile, 0)
        for j in range(count):
            weighted = weighted + load_panel(tile, j * width) * weights[j]
        add_to(totals, 0, weighted)


@helper
def _keep_mirrored(
    tile: Floats, n_lanes: int, count: int, kept: Floats, first_row: int, first_column: int
) -> None:
    """Write the tile's transpose to `kept`. It may write up to seven values of a row's padding."""
    width = PANEL_BYTES // tile.itemsize
    stride = kept.shape[1]
    n_in_squares = n_lanes // SQUARE * SQUARE
    for lane in range(0, n_in_squares, SQUARE):
        for j in range(0, count, SQUARE):
            at = j * width + lane
            square = (
                load_eight(tile, at),
                load_eight(tile, at + width),
                load_eight(tile, at + 2 * width),
                load_eight(tile, at + 3 * width),
                load_eight(tile, at + 4 * width),
                load_eight(tile, at + 5 * width),
                load_eight(tile, at + 6 * width),
                load_eight(tile, at + 7 * width),
            )
            store_transposed(kept, (first_row + lane) * stride + first_column + j, stride, square)
    for lane in range(n_in_squares, n_lanes):
        target = kept[first_row + lane, first_column:]
        for j in range(count):
            target[j] = tile[j * width + lane]


@helper
def _hand_over(totals: Floats, width: int, out: Floats, at: int, n_lanes: int) -> None:
    """Add a panel's `totals` to out[:, at:], and set them back to 0."""
    for output in range(len(out)):
        source = totals[output * width :]
        target = out[output, at:]
        for lane in range(n_lanes):
            target[lane] += source[lane]
        for lane in range(width):
            source[lane] = 0.0
