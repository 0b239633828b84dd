"""Kernel values of many rows against a few columns, a small tile at a time.

A *panel* is 64 rows (32 in float64), transposed so that one feature of them all is one vector.
Each column's row of the data meets the panel entry by entry, which costs only its nonzeros. A tile
of such overlaps is turned into kernel values and summed while it is in the first-level cache.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from dualsvm._kernels.kernel import EXPONENTIAL, MANHATTAN, PRODUCT, RATIO, TANH
from dualsvm._kernels.rows import Rows
from dualsvm._runtime.lanes import (
    PANEL_BYTES,
    Lanes,
    add_to,
    exp2,
    fill_panel,
    fill_vector,
    has_wide_registers,
    lane_count,
    largest,
    load_eight,
    load_like,
    load_panel,
    load_vector,
    maximum,
    minimum,
    store,
    store_transposed,
    total,
)
from dualsvm._runtime.memory_access import prefetch_panel
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import (
    Floats,
    Floats1D,
    Floats2D,
    Int32s1D,
    Ints,
    Ints1D,
    OneOf,
    Reals1D,
    Reals2D,
    Writable,
)

TILE_COLUMNS = 32
# An exponent comes from s(x, x) + s(z, z) − 2 s(x, z), which cancels when the norms are large.
# Beyond this size it is summed from the differences instead.
LARGEST_EXPANSION = 256.0
# Long sums are made in blocks of so many terms, which keeps their worst-case error small.
OVERLAP_BLOCK, NORM_BLOCK = 64, 16
MIRRORED_ROWS = 256  # share a row of `Sums.mirrored`, and so a thread
NOT_SYMMETRIC = 1 << 62
_FEATURES_AT_ONCE = 1024  # of a panel, which stay in the second-level cache
_SQUARE = 8  # float64 entries in a vector
_LOG2_E = math.log2(math.e)


class Formula(NamedTuple):
    """Rows enter as (x − centre) × scale, which makes the exponential link 2^(−distance/2)."""

    link: int
    # Its length is the overlap's number plus 1. A length is part of the type, so each overlap
    # gets a loop of its own, without a branch inside.
    overlap: Annotated[tuple[int, ...], OneOf(tuple[int], tuple[int, int], tuple[int, int, int])]
    gamma: float
    coef0: float
    degree: int
    scale: float
    centre: Floats1D  # zeros but for a stationary kernel; empty for compressed rows


class Gathered(NamedTuple):
    """Some rows, gathered in the working precision."""

    rows: Ints1D
    values: Writable[Reals1D]
    indices: Writable[Int32s1D]
    starts: Writable[Ints1D]
    half_norms: Writable[Reals1D]


class Sums(NamedTuple):
    """Column j adds weights[e] × its kernel values to out[outputs[e]], for e in its span.

    With one output there are no `starts` or `outputs`, and column j has weights[j]. In a symmetric
    sweep, row i also adds row_weights[i] × its values to mirrored[i // MIRRORED_ROWS].
    """

    weights: Reals1D
    starts: Ints1D
    outputs: Ints1D
    out: Writable[Floats2D]
    row_weights: Reals1D
    mirrored: Writable[Floats2D]


class Sweep(NamedTuple):
    """The kernel values of left[rows] against `columns`, which were gathered from `right`.

    They are added to `sums`. Where there are `slots`, column j's are kept in kept[slots[j]].
    In a symmetric sweep column j is row `diagonal + j`. The tiles above the diagonal are then
    skipped, and those below it serve for their mirror images too.
    """

    left: Rows
    rows: Ints1D
    right: Rows
    columns: Gathered
    sums: Sums
    kept: Writable[Reals2D]
    slots: Ints1D
    diagonal: int


class Given(NamedTuple):
    """Column `column + j` has the inner products products[slots[j], first:] × factor."""

    products: Reals2D
    slots: Ints1D
    column: int
    first: int
    factor: float
    half_norms: Reals1D  # of the rows


class Scratch(NamedTuple):
    panel: Writable[Reals1D]
    half_norms: Writable[Reals1D]
    norms: Writable[Floats1D]  # float64
    tile: Writable[Reals1D]
    totals: Writable[Floats1D]  # all zero between panels
    # A feature's vector in the panel; 0, a vector of zeros, for those not in it.
    slot_of: Writable[Int32s1D]


@compiled
def gather(source: Rows, formula: Formula, columns: Gathered) -> None:
    at = 0
    for j in range(len(columns.rows)):
        first, last = source.starts[columns.rows[j]], source.starts[columns.rows[j] + 1]
        row, gathered = source.values[first:last], columns.values[at:]
        indices, copied, norm = source.indices[first:last], columns.indices[at:], 0.0
        for k in range(len(row) * source.is_dense):
            gathered[k] = (row[k] - formula.centre[k]) * formula.scale
        for k in range(len(indices)):
            gathered[k], copied[k] = row[k] * formula.scale, indices[k]
        for k in range(0, len(row) - 1, 2):  # in twos, which halves the chain of additions
            norm += _size(formula, gathered[k]) + _size(formula, gathered[k + 1])
        norm += _size(formula, gathered[len(row) - 1]) if len(row) % 2 else 0.0
        columns.starts[j], columns.half_norms[j] = at, norm / 2
        at += len(row)
    columns.starts[len(columns.rows)] = at


@compiled
def sweep(job: Sweep, formula: Formula, first: int, last: int, scratch: Scratch) -> None:
    """Do the job for rows[first:last]."""
    left, columns, kept, tile = job.left, job.columns, job.kept, scratch.tile
    width = PANEL_BYTES // tile.itemsize
    for at in range(first, last, width):
        members = job.rows[at : min(at + width, last)]
        _pack(left, members, formula, scratch)
        for start in range(0, columns_needed(job, at + width), TILE_COLUMNS):
            count = min(TILE_COLUMNS, len(columns.rows) - start)
            for slot in job.slots[start : start + count]:
                prefetch_panel(kept, slot * kept.shape[1] + at)
            if job.diagonal + start < at and len(job.slots) and not start % width:
                for row in range(at, at + len(members)):
                    prefetch_panel(kept, row * kept.shape[1] + job.slots[start])
            for feature in range(0, left.n_features * left.is_dense, _FEATURES_AT_ONCE):
                values = columns.values[start * left.n_features :]
                # Four rows of sums, each a strip of the panel wide, must stay in registers.
                panel = scratch.panel
                n_features = left.n_features
                if has_wide_registers():
                    zeros = fill_panel(tile, 0)
                    _dense_overlaps(formula, panel, values, n_features, feature, count, zeros, tile)
                else:
                    strip = fill_vector(tile, 0)
                    _dense_overlaps(formula, panel, values, n_features, feature, count, strip, tile)
            if not left.is_dense:
                _sparse_overlaps(
                    formula, scratch.panel, scratch.slot_of, columns, start, count, tile
                )
            _finish_tile(job, formula, at, len(members), start, count, scratch)
        _hand_over(scratch.totals, width, job.sums.out, at, len(members))
        for row in members[: 0 if left.is_dense or _fills_panels(left) else width]:
            for feature in left.indices[left.starts[row] : left.starts[row + 1]]:
                scratch.slot_of[np.uint32(feature)] = 0
    for feature in range(left.n_features if _fills_panels(left) else 0):
        scratch.slot_of[feature] = 0


@compiled
def finish(job: Sweep, formula: Formula, first: int, given: Given, scratch: Scratch) -> None:
    """Do the job for the rows from `first` on whose inner products are given."""
    products, n_rows = given.products, len(given.half_norms)
    width = PANEL_BYTES // products.itemsize
    for at in range(0, n_rows, width):
        lanes = min(width, n_rows - at)
        for lane in range(width):
            scratch.half_norms[lane] = given.half_norms[at + lane] if lane < lanes else 0
        needed = min(len(given.slots), columns_needed(job, first + at + width) - given.column)
        for start in range(0, needed, TILE_COLUMNS):
            count = min(TILE_COLUMNS, len(given.slots) - start)
            for j in range(count):
                place = given.slots[start + j] * products.shape[1] + given.first + at
                store(scratch.tile, j * width, load_panel(products, place) * given.factor)
            _finish_tile(job, formula, first + at, lanes, given.column + start, count, scratch)
        _hand_over(scratch.totals, width, job.sums.out, first + at, lanes)


@helper
def columns_needed(job: Sweep, last_row: int) -> int:
    count = len(job.columns.rows)
    return count if job.diagonal == NOT_SYMMETRIC else min(count, last_row - job.diagonal)


@helper
def _size(formula: Formula, entry: float) -> float:
    """One feature's share of s(z, z), in float64."""
    entry = np.float64(entry)
    return entry * entry if len(formula.overlap) - 1 == PRODUCT else abs(entry)


@helper
def _overlap(formula: Formula, x: Any, z: float) -> Any:
    """One feature's share of s(x, z), for a vector of x."""
    if len(formula.overlap) - 1 == PRODUCT:
        return x * z
    if len(formula.overlap) - 1 == MANHATTAN:  # the lesser size, where the signs agree
        return maximum(minimum(x * math.copysign(np.float32(1), z), abs(z)), 0)
    return x * (z + z) / (x + max(z, np.finfo(type(z)).tiny))


@helper
def _finish_tile(
    job: Sweep, formula: Formula, at: int, lanes: int, start: int, count: int, scratch: Scratch
) -> None:
    """Turn a tile's overlaps into kernel values, then sum them or keep them."""
    tile, column_norms = scratch.tile, job.columns.half_norms[start : start + count]
    width = PANEL_BYTES // tile.itemsize
    _apply_link(formula, column_norms, scratch.half_norms, tile)
    room = LARGEST_EXPANSION - largest(load_panel(scratch.half_norms, 0))
    for j in range(count if formula.link == EXPONENTIAL else 0):
        if not column_norms[j] < room:
            members, values = job.rows[at : at + lanes], tile[j * width :]
            _recompute(job, formula, members, scratch.half_norms, start + j, values)
    _add_up(job.sums, start, count, tile, scratch.totals)
    for j in range(count if len(job.slots) else 0):
        store(job.kept, job.slots[start + j] * job.kept.shape[1] + at, load_panel(tile, j * width))
    if job.diagonal + start < at and len(job.slots):
        _keep_mirrored(tile, lanes, count, job.kept, at * job.kept.shape[1] + job.slots[start])
    elif job.diagonal + start < at:
        weights, sums = load_panel(job.sums.row_weights, at), job.sums.mirrored[at // MIRRORED_ROWS]
        for j in range(count):
            sums[start + j] += total(load_panel(tile, j * width) * weights)


@helper
def _keep_mirrored(tile: Floats, lanes: int, count: int, kept: Floats, corner: int) -> None:
    """It may write up to seven values into each row's padding."""
    width, stride, whole = PANEL_BYTES // tile.itemsize, kept.shape[1], lanes // _SQUARE * _SQUARE
    for lane in range(0, whole, _SQUARE):
        for j in range(0, count, _SQUARE):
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
            store_transposed(kept, corner + lane * stride + j, stride, square)
    for lane in range(whole, lanes):
        target = kept[corner // stride + lane, corner % stride :]
        for j in range(count):
            target[j] = tile[j * width + lane]


@helper
def _hand_over(totals: Floats, width: int, out: Floats, at: int, lanes: int) -> None:
    for output in range(len(out)):
        source, target = totals[output * width :], out[output, at:]
        for lane in range(lanes):
            target[lane] += source[lane]
        for lane in range(width):
            source[lane] = 0.0


@helper
def _pack(source: Rows, members: Ints, formula: Formula, scratch: Scratch) -> None:
    """Transpose `members` into the panel."""
    panel, slot_of = scratch.panel, scratch.slot_of
    width = PANEL_BYTES // panel.itemsize
    zeros = fill_panel(panel, 0)
    store(panel, 0, zeros)
    if source.is_dense:
        vectors = source.n_features
        whole = len(members) // _SQUARE * _SQUARE if vectors >= _SQUARE else 0
        for k in range(vectors if len(members) < width else 0):
            store(panel, k * width, zeros)
        for lane in range(0, whole, _SQUARE):
            _pack_squares(source, members[lane:], formula, panel[lane:], width)
        for k in range(vectors if whole < len(members) else 0):
            vector, column, centre = panel[k * width :], source.values[k:], formula.centre[k]
            for lane in range(whole, len(members)):
                vector[lane] = (column[np.uint64(members[lane] * vectors)] - centre) * formula.scale
    else:
        vectors = 1
        for k in range(source.n_features if _fills_panels(source) else 0):
            slot_of[k], vectors = vectors, vectors + 1
            store(panel, (k + 1) * width, zeros)
        for lane in range(len(members)):
            first, last = source.starts[members[lane]], source.starts[members[lane] + 1]
            values, indices = source.values[first:last], source.indices[first:last]
            for k in range(len(values)):
                feature = np.uint32(indices[k])
                if slot_of[feature] == 0:
                    slot_of[feature] = vectors
                    store(panel, vectors * width, zeros)
                    vectors += 1
                panel[np.uint64(slot_of[feature] * width + lane)] = values[k] * formula.scale
    for block in range(0, vectors, NORM_BLOCK):
        norms = zeros
        for k in range(block, min(block + NORM_BLOCK, vectors)):
            x = load_panel(panel, k * width)
            norms = norms + (x * x if len(formula.overlap) - 1 == PRODUCT else maximum(x, 0 - x))
        add_to(scratch.norms, 0, norms)
    for lane in range(width):
        scratch.half_norms[lane], scratch.norms[lane] = scratch.norms[lane] / 2, 0.0


@helper
def _pack_squares(source: Rows, members: Ints, formula: Formula, panel: Floats, width: int) -> None:
    """Transpose eight dense rows in registers. The last square may overlap the one before."""
    count, scale = source.n_features, formula.scale
    for first in range(0, count, _SQUARE):
        k = min(first, count - _SQUARE)
        values, centre = source.values[k:], load_vector(formula.centre, k)
        square = (
            (load_vector(values, members[0] * count) - centre) * scale,
            (load_vector(values, members[1] * count) - centre) * scale,
            (load_vector(values, members[2] * count) - centre) * scale,
            (load_vector(values, members[3] * count) - centre) * scale,
            (load_vector(values, members[4] * count) - centre) * scale,
            (load_vector(values, members[5] * count) - centre) * scale,
            (load_vector(values, members[6] * count) - centre) * scale,
            (load_vector(values, members[7] * count) - centre) * scale,
        )
        store_transposed(panel, k * width, width, square)


@helper
def _fills_panels(source: Rows) -> bool:
    """Whether a panel has most features, so that it is quicker to give every one a vector."""
    return source.n_features * (len(source.starts) - 1) <= 32 * len(source.values)


@helper
def _dense_overlaps(
    formula: Formula,
    panel: Floats,
    values: Floats,
    n_features: int,
    first: int,
    count: int,
    zeros: Lanes,
    tile: Floats,
) -> None:
    """Four columns at a time, so that each load of the panel serves four multiplications."""
    width, last = PANEL_BYTES // tile.itemsize, min(first + _FEATURES_AT_ONCE, n_features)
    for j in range(0, count, 4):
        a = values[j * n_features :]
        b = values[min(j + 1, count - 1) * n_features :]
        c = values[min(j + 2, count - 1) * n_features :]
        d = values[min(j + 3, count - 1) * n_features :]
        for lane in range(0, width, lane_count(zeros)):
            at = j * width + lane
            for block in range(first, last, OVERLAP_BLOCK):
                sum_a = sum_b = sum_c = sum_d = zeros
                for k in range(np.uint64(block), np.uint64(min(block + OVERLAP_BLOCK, last))):
                    x = load_like(zeros, panel, np.int64(k) * width + lane)
                    sum_a = sum_a + _overlap(formula, x, a[k])
                    sum_b = sum_b + _overlap(formula, x, b[k])
                    sum_c = sum_c + _overlap(formula, x, c[k])
                    sum_d = sum_d + _overlap(formula, x, d[k])
                if block:
                    sum_a = sum_a + load_like(zeros, tile, at)
                    sum_b = sum_b + load_like(zeros, tile, at + width)
                    sum_c = sum_c + load_like(zeros, tile, at + 2 * width)
                    sum_d = sum_d + load_like(zeros, tile, at + 3 * width)
                store(tile, at, sum_a)
                store(tile, at + width, sum_b)
                store(tile, at + 2 * width, sum_c)
                store(tile, at + 3 * width, sum_d)


@helper
def _sparse_overlaps(
    formula: Formula,
    panel: Floats,
    slot_of: Ints,
    columns: Gathered,
    start: int,
    count: int,
    tile: Floats,
) -> None:
    width = PANEL_BYTES // tile.itemsize
    values, indices, starts = columns.values, columns.indices, columns.starts[start:]
    for j in range(count):
        products = fill_panel(tile, 0)
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            x = load_panel(panel, slot_of[np.uint32(indices[entry])] * width)
            products = products + _overlap(formula, x, values[entry])
        store(tile, j * width, products)


@helper
def _apply_link(formula: Formula, column_norms: Floats, row_norms: Floats, tile: Floats) -> None:
    width, count, norms = PANEL_BYTES // tile.itemsize, len(column_norms), load_panel(row_norms, 0)
    if formula.link == EXPONENTIAL:
        for j in range(count):
            store(tile, j * width, exp2(load_panel(tile, j * width) - (norms + column_norms[j])))
        return
    for j in range(count):
        argument = load_panel(tile, j * width) * formula.gamma + formula.coef0
        if formula.link == TANH:
            value = 2 / (1 + exp2(0 - maximum(argument * (2 * _LOG2_E), -120))) - 1
        elif formula.link == RATIO:  # two rows of zeros have the value 1
            tiny = np.finfo(tile.dtype).tiny
            value = (argument + tiny) / ((norms + column_norms[j]) * 2 - argument + tiny)
        else:
            value, degree = fill_panel(tile, 1), formula.degree
            while degree:
                value = value * argument if degree & 1 else value
                argument, degree = argument * argument, degree >> 1
        store(tile, j * width, value)


@helper
def _recompute(
    job: Sweep, formula: Formula, members: Ints, half_norms: Floats, column: int, values: Floats
) -> None:
    """Sum from the differences those exponents of one column that cancellation may have spoilt."""
    columns = job.columns
    entries = columns.starts[column + 1] - columns.starts[column]
    rounding = np.finfo(values.dtype).eps * (entries + 8)
    for lane in range(len(members)):
        size = columns.half_norms[column] + half_norms[lane]
        if size < LARGEST_EXPANSION or (values[lane] < 2.0**-59 and size * rounding < 1):
            continue  # accurate, or surely next to nothing
        distance = _distance(formula, job.left, members[lane], job.right, columns.rows[column])
        values[lane] = math.exp(-formula.gamma * distance)


@helper
def _distance(formula: Formula, left: Rows, i: int, right: Rows, j: int) -> float:
    a, a_end, b, b_end = left.starts[i], left.starts[i + 1], right.starts[j], right.starts[j + 1]
    distance = 0.0
    while a < a_end or b < b_end:
        in_left = left.is_dense or b == b_end or (a < a_end and left.indices[a] <= right.indices[b])
        in_right = (
            left.is_dense or a == a_end or (b < b_end and right.indices[b] <= left.indices[a])
        )
        x, z = left.values[a] if in_left else 0.0, right.values[b] if in_right else 0.0
        if len(formula.overlap) - 1 == PRODUCT:
            distance += (x - z) * (x - z)
        elif x != z:
            distance += (
                abs(x - z) if len(formula.overlap) - 1 == MANHATTAN else (x - z) / (x + z) * (x - z)
            )
        a, b = a + in_left, b + in_right
    return distance


@helper
def _add_up(sums: Sums, start: int, count: int, tile: Floats, totals: Floats) -> None:
    width = PANEL_BYTES // tile.itemsize
    if len(sums.starts):
        for j in range(count):
            values = load_panel(tile, j * width)
            for entry in range(sums.starts[start + j], sums.starts[start + j + 1]):
                add_to(totals, sums.outputs[entry] * width, values * sums.weights[entry])
    elif len(sums.weights):
        weights, weighted = sums.weights[start:], fill_panel(tile, 0)
        for j in range(count):
            weighted = weighted + load_panel(tile, j * width) * weights[j]
        add_to(totals, 0, weighted)
