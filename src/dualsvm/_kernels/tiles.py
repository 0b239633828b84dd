"""The compiled heart: kernel values of many rows against a few terms, a small tile at a time.

A *panel* is 64 rows (32 in float64), transposed so that one feature of them all is one vector.
Each *term* is multiplied into the panel entry by entry, which costs only its nonzeros. A tile of
such products is turned into kernel values and summed while it is still in the first-level cache.
"""

import math
from typing import NamedTuple

import numpy as np

from dualsvm._kernels.rows import Rows
from dualsvm._runtime.jit import helper, leaf
from dualsvm._runtime.lanes import (
    PANEL_BYTES,
    STRIP_BYTES,
    add_to,
    exp2,
    fill_panel,
    fill_strip,
    largest,
    load_line,
    load_panel,
    load_strip,
    maximum,
    prefetch_panel,
    store,
    store_transposed,
)
from dualsvm._runtime.types import Floats, Ints

POLYNOMIAL, RBF, SIGMOID = 0, 1, 2
TILE_TERMS = 32
# An RBF exponent comes from |x|² + |z|² − 2x·z, which cancels when the norms are large. Beyond
# this size it is summed from the differences instead.
LARGEST_EXPANSION = 256.0
_SQUARE = 8  # float64 entries in a line
_LOG2_E = math.log2(math.e)


class Formula(NamedTuple):
    """Rows enter as (x − centre) × scale. For RBF that makes the kernel 2^(−|x − z|²/2)."""

    kind: int
    gamma: float
    coef0: float
    degree: int
    scale: float
    centre: Floats  # zeros but for dense RBF; empty for compressed rows


class Terms(NamedTuple):
    """Some rows, gathered in the working precision."""

    rows: Ints
    values: Floats
    columns: Ints
    starts: Ints
    half_norms: Floats


class Sums(NamedTuple):
    """Term j adds weights[e] × its kernel values to out[outputs[e]], for e in its span.

    With one output there are no `starts` or `outputs`, and term j has weights[j].
    """

    weights: Floats
    starts: Ints
    outputs: Ints
    out: Floats


class Sweep(NamedTuple):
    """The kernel values of left[rows] against `terms`, which were gathered from `right`.

    They are added to `sums`. Where there are `slots`, term j's are kept in kept[slots[j]].
    """

    left: Rows
    rows: Ints
    right: Rows
    terms: Terms
    sums: Sums
    kept: Floats
    slots: Ints


class Scratch(NamedTuple):
    panel: Floats
    half_norms: Floats
    tile: Floats
    totals: Floats  # all zero between panels
    slot_of: Ints  # a feature's line in the panel; 0, a line of zeros, for those not in it


@leaf
def gather(source: Rows, formula: Formula, terms: Terms) -> None:
    at = 0
    for j in range(len(terms.rows)):
        first, last = source.starts[terms.rows[j]], source.starts[terms.rows[j] + 1]
        row, gathered = source.values[first:last], terms.values[at:]
        norm = 0.0
        for k in range(len(row)):
            if source.is_dense:
                gathered[k] = (row[k] - formula.centre[k]) * formula.scale
            else:
                gathered[k] = row[k] * formula.scale
                terms.columns[at + k] = source.columns[first + k]
            norm += np.float64(gathered[k]) * gathered[k]
        terms.starts[j], terms.half_norms[j] = at, norm / 2
        at += len(row)
    terms.starts[len(terms.rows)] = at


@leaf
def sweep(job: Sweep, formula: Formula, first: int, last: int, scratch: Scratch) -> None:
    """Do the job for rows[first:last]."""
    left, terms, kept, tile = job.left, job.terms, job.kept, scratch.tile
    width = PANEL_BYTES // tile.itemsize
    for at in range(first, last, width):
        members = job.rows[at : min(at + width, last)]
        _pack(left, members, formula, scratch)
        for start in range(0, len(terms.rows), TILE_TERMS):
            count = min(TILE_TERMS, len(terms.rows) - start)
            for slot in job.slots[start : start + count]:
                prefetch_panel(kept, slot * kept.shape[1] + at)
            if left.is_dense:
                _dense_products(scratch.panel, terms.values, left.n_features, start, count, tile)
            else:
                _sparse_products(scratch.panel, scratch.slot_of, terms, start, count, tile)
            _finish_tile(job, formula, at, len(members), start, count, scratch)
        _hand_over(scratch.totals, width, job.sums.out, at, len(members))
        for row in members[: 0 if left.is_dense or _fills_panels(left) else width]:
            for feature in left.columns[left.starts[row] : left.starts[row + 1]]:
                scratch.slot_of[np.uint32(feature)] = 0
    for feature in range(left.n_features if _fills_panels(left) else 0):
        scratch.slot_of[feature] = 0


@leaf
def finish(
    job: Sweep,
    formula: Formula,
    first: int,
    members: Terms,
    products: Floats,
    scratch: Scratch,
) -> None:
    """Do the job for some rows whose products are given, with a row for each term."""
    width = PANEL_BYTES // products.itemsize
    for at in range(0, len(members.rows), width):
        lanes = min(width, len(members.rows) - at)
        for lane in range(width):
            scratch.half_norms[lane] = members.half_norms[at + lane] if lane < lanes else 0
        for start in range(0, len(products), TILE_TERMS):
            count = min(TILE_TERMS, len(products) - start)
            for j in range(count):
                line = load_panel(products, (start + j) * products.shape[1] + at)
                store(scratch.tile, j * width, line)
            _finish_tile(job, formula, first + at, lanes, start, count, scratch)
        _hand_over(scratch.totals, width, job.sums.out, first + at, lanes)


@helper
def _finish_tile(
    job: Sweep, formula: Formula, at: int, lanes: int, start: int, count: int, scratch: Scratch
) -> None:
    """Turn a tile's products into kernel values, then sum them or keep them."""
    tile, term_norms = scratch.tile, job.terms.half_norms[start : start + count]
    width = PANEL_BYTES // tile.itemsize
    _apply_formula(formula, term_norms, scratch.half_norms, tile)
    room = LARGEST_EXPANSION - largest(load_panel(scratch.half_norms, 0))
    for j in range(count if formula.kind == RBF else 0):
        if not term_norms[j] < room:
            members, values = job.rows[at : at + lanes], tile[j * width :]
            _mend(job, formula.gamma, members, scratch.half_norms, start + j, values)
    _add_up(job.sums, start, count, tile, scratch.totals)
    for j in range(count if len(job.slots) else 0):
        store(job.kept, job.slots[start + j] * job.kept.shape[1] + at, load_panel(tile, j * width))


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
        lines = source.n_features
        whole = len(members) // _SQUARE * _SQUARE if lines >= _SQUARE else 0
        for k in range(lines if len(members) < width else 0):
            store(panel, k * width, zeros)
        for lane in range(0, whole, _SQUARE):
            _pack_squares(source, members[lane:], formula, panel[lane:], width)
        for k in range(lines if whole < len(members) else 0):
            line, column, centre = panel[k * width :], source.values[k:], formula.centre[k]
            for lane in range(whole, len(members)):
                line[lane] = (column[np.uint64(members[lane] * lines)] - centre) * formula.scale
    else:
        lines = 1
        for k in range(source.n_features if _fills_panels(source) else 0):
            slot_of[k], lines = lines, lines + 1
            store(panel, (k + 1) * width, zeros)
        for lane in range(len(members)):
            first, last = source.starts[members[lane]], source.starts[members[lane] + 1]
            values, columns = source.values[first:last], source.columns[first:last]
            for k in range(len(values)):
                feature = np.uint32(columns[k])
                if slot_of[feature] == 0:
                    slot_of[feature] = lines
                    store(panel, lines * width, zeros)
                    lines += 1
                panel[np.uint64(slot_of[feature] * width + lane)] = values[k] * formula.scale
    norms = zeros
    for k in range(lines):
        norms = norms + load_panel(panel, k * width) * load_panel(panel, k * width)
    store(scratch.half_norms, 0, norms * 0.5)


@helper
def _pack_squares(source: Rows, members: Ints, formula: Formula, panel: Floats, width: int) -> None:
    """Transpose eight dense rows in registers. The last square may overlap the one before."""
    count, scale = source.n_features, formula.scale
    for first in range(0, count, _SQUARE):
        k = min(first, count - _SQUARE)
        values, centre = source.values[k:], load_line(formula.centre, k)
        square = (
            (load_line(values, members[0] * count) - centre) * scale,
            (load_line(values, members[1] * count) - centre) * scale,
            (load_line(values, members[2] * count) - centre) * scale,
            (load_line(values, members[3] * count) - centre) * scale,
            (load_line(values, members[4] * count) - centre) * scale,
            (load_line(values, members[5] * count) - centre) * scale,
            (load_line(values, members[6] * count) - centre) * scale,
            (load_line(values, members[7] * count) - centre) * scale,
        )
        store_transposed(panel, k * width, width, square)


@helper
def _fills_panels(source: Rows) -> bool:
    """Whether a panel has most features, so that it is quicker to give every one a line."""
    return source.n_features * (len(source.starts) - 1) <= 32 * len(source.values)


@helper
def _dense_products(
    panel: Floats, values: Floats, n_features: int, start: int, count: int, tile: Floats
) -> None:
    """Four terms at a time, so that each load of the panel serves four multiplications."""
    width = PANEL_BYTES // tile.itemsize
    for j in range(0, count, 4):
        a = values[(start + j) * n_features :]
        b = values[(start + min(j + 1, count - 1)) * n_features :]
        c = values[(start + min(j + 2, count - 1)) * n_features :]
        d = values[(start + min(j + 3, count - 1)) * n_features :]
        for lane in range(0, width, STRIP_BYTES // tile.itemsize):
            sum_a = sum_b = sum_c = sum_d = fill_strip(tile, 0)
            for k in range(n_features):
                line = load_strip(panel, k * width + lane)
                sum_a, sum_b = sum_a + line * a[k], sum_b + line * b[k]
                sum_c, sum_d = sum_c + line * c[k], sum_d + line * d[k]
            store(tile, j * width + lane, sum_a)
            store(tile, (j + 1) * width + lane, sum_b)
            store(tile, (j + 2) * width + lane, sum_c)
            store(tile, (j + 3) * width + lane, sum_d)


@helper
def _sparse_products(
    panel: Floats, slot_of: Ints, terms: Terms, start: int, count: int, tile: Floats
) -> None:
    width = PANEL_BYTES // tile.itemsize
    values, columns, starts = terms.values, terms.columns, terms.starts[start:]
    for j in range(count):
        products = fill_panel(tile, 0)
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            line = load_panel(panel, slot_of[np.uint32(columns[entry])] * width)
            products = products + line * values[entry]
        store(tile, j * width, products)


@helper
def _apply_formula(formula: Formula, term_norms: Floats, row_norms: Floats, tile: Floats) -> None:
    width, count = PANEL_BYTES // tile.itemsize, len(term_norms)
    if formula.kind == RBF:
        norms = load_panel(row_norms, 0)
        for j in range(count):
            store(tile, j * width, exp2(load_panel(tile, j * width) - (norms + term_norms[j])))
        return
    for j in range(count):
        argument = load_panel(tile, j * width) * formula.gamma + formula.coef0
        if formula.kind == SIGMOID:
            value = 2 / (1 + exp2(0 - maximum(argument * (2 * _LOG2_E), -120))) - 1
        else:
            value = fill_panel(tile, 1)
            for _ in range(formula.degree):
                value = value * argument
        store(tile, j * width, value)


@helper
def _mend(
    job: Sweep, gamma: float, members: Ints, half_norms: Floats, term: int, values: Floats
) -> None:
    """Recompute the RBF values of one term that cancellation may have spoilt."""
    terms = job.terms
    rounding = np.finfo(values.dtype).eps * (terms.starts[term + 1] - terms.starts[term] + 8)
    for lane in range(len(members)):
        size = terms.half_norms[term] + half_norms[lane]
        if size < LARGEST_EXPANSION or (values[lane] < 2.0**-59 and size * rounding < 1):
            continue  # accurate, or surely next to nothing
        distance = _squared_distance(job.left, members[lane], job.right, terms.rows[term])
        values[lane] = math.exp(-gamma * distance)


@helper
def _squared_distance(left: Rows, i: int, right: Rows, j: int) -> float:
    a, a_end, b, b_end = left.starts[i], left.starts[i + 1], right.starts[j], right.starts[j + 1]
    distance = 0.0
    while a < a_end or b < b_end:
        in_left = left.is_dense or b == b_end or (a < a_end and left.columns[a] <= right.columns[b])
        in_right = (
            left.is_dense or a == a_end or (b < b_end and right.columns[b] <= left.columns[a])
        )
        difference = (left.values[a] if in_left else 0.0) - (right.values[b] if in_right else 0.0)
        distance += difference * difference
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
