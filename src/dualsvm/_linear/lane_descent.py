"""Dual coordinate descent on up to 16 one-against-the-rest problems, one in each lane of a vector.

W is float32 with a row for each feature, so one read of a data row serves all the problems. Checks
are in float64.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dualsvm._linear.design import Design
from dualsvm._linear.dual_descent import GAIN, GAP, SLOPE
from dualsvm._linear.gap import Bounds, bounds_from
from dualsvm._linear.problem import OneVsRest
from dualsvm._linear.wide import aligned, columns_of, combine_wide, multiply_wide
from dualsvm._qp.sweeps import OVERSHOOT
from dualsvm._runtime.lanes import (
    VECTOR_BYTES,
    add_to,
    fill_vector,
    largest,
    load_vector,
    maximum,
    minimum,
    store,
    total,
)
from dualsvm._runtime.memory_access import prefetch_line
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import (
    Bools,
    Float32s1D,
    Float32s2D,
    Floats,
    Floats1D,
    Floats2D,
    Int32s1D,
    Ints,
    Ints1D,
    Writable,
)

LANES = VECTOR_BYTES // 4
_REACH = (
    1e9  # of costs and squared lengths from 1, within which float32 has room for their products
)
_HUGE = 1e20


class _Lanes(NamedTuple):
    """Float32 arrays with a column for each lane."""

    signs: Float32s2D  # by class
    costs: Float32s2D  # by class
    alpha: Writable[Float32s2D]  # by row
    w: Writable[Float32s2D]  # by feature
    live: Float32s2D  # the factor of each step; 0 once a problem is done


def suits_lanes(design: Design, classes: OneVsRest) -> bool:
    weights, costs = classes.weights[classes.weights > 0], np.append(classes.own, classes.rest)
    extremes = (
        weights.min() * costs.min(),
        weights.max() * costs.max(),
        design.squared_lengths.max(),
    )
    return all(1 / _REACH < each < _REACH for each in (*extremes, weights.min(), weights.max()))


def lane_entry_cost(design: Design) -> float:
    return 2.5 if design.rows.is_dense else 6.0


class LaneDescent:
    """`starts` has a β for each of these problems, or None."""

    def __init__(
        self, design: Design, classes: OneVsRest, numbers: Ints, starts: list[Floats | None]
    ) -> None:
        self._design, self._classes, self._numbers = design, classes, numbers
        self.rows, self._columns = np.flatnonzero(classes.weights), columns_of(design.rows)
        signs, costs = classes.tables(np.resize(classes.positives[numbers], LANES))
        shapes = (len(classes.codes), LANES), (design.width, LANES), (1, LANES)
        state = (aligned(shape, np.float32) for shape in shapes)
        self._lanes = _Lanes(signs.astype(np.float32), costs.astype(np.float32), *state)
        self.gains = np.zeros(len(classes.codes))
        self.entry_cost = lane_entry_cost(design)
        self._row = np.empty(design.width, np.float32)
        for lane, beta in enumerate(starts):
            if beta is not None:
                self._lanes.alpha[:, lane] = np.abs(beta)
        if any(beta is not None for beta in starts):
            self._refresh()

    def sweep(self, order: Ints, clearance: float, is_stepping: Bools, sums: Floats) -> int:
        classes, self._lanes.live[0, : len(is_stepping)] = self._classes, is_stepping * OVERSHOOT
        found = np.zeros((3, LANES))
        rows = self._design, self._columns, classes.codes, classes.weights, classes.form.is_squared
        kept = _sweep(
            *rows, order, min(clearance, _HUGE), self._lanes, self._row, self.gains, found
        )
        sums[:SLOPE] += found[:SLOPE, : len(is_stepping)]
        np.maximum(sums[SLOPE], found[SLOPE, 0], out=sums[SLOPE])
        return int(kept)

    def check(self, is_wanted: Bools) -> Iterator[tuple[Floats, Floats, Bounds]]:
        design, (betas, ws) = self._design, self._refresh()
        lanes = np.flatnonzero(is_wanted).tolist()
        for lane, values in zip(lanes, multiply_wide(design, ws[lanes]), strict=True):
            problem, w, beta = self._classes.one(self._numbers[lane]), ws[lane].copy(), betas[lane]
            yield w, beta, bounds_from(design, problem, w, beta, np.ascontiguousarray(values), w)

    def _refresh(self) -> tuple[list[Floats], Floats]:
        """Each problem's β and w, in float64."""
        betas = []
        for number, alpha in zip(self._numbers, self._lanes.alpha.T, strict=False):
            form, target, cost = self._classes.one(number)
            # Within float32's rounding of its bound, α is on it.
            is_upper = (alpha > cost * (1 - 1e-6)) & (not form.is_squared)
            betas.append(target * np.where(is_upper, cost, alpha))
        ws = combine_wide(self._design, betas)
        self._lanes.w[:, : len(ws)] = ws.T
        return betas, ws


@compiled
def _sweep(
    design: Design,
    columns: Int32s1D,
    codes: Ints1D,
    weights: Floats1D,
    is_squared: bool,
    order: Writable[Ints1D],
    clearance: float,
    lanes: _Lanes,
    row: Writable[Float32s1D],
    gains: Writable[Floats1D],
    sums: Writable[Floats2D],
) -> int:
    rows, w, last = design.rows, lanes.w, LANES * design.rows.n_features
    zero, live = fill_vector(w, np.float32(0)), load_vector(lanes.live, 0)
    steepest, kept = zero, 0
    for place in range(len(order)):
        i, ahead = order[place], order[min(place + 3, len(order) - 1)]
        prefetch_line(rows.starts, order[min(place + 8, len(order) - 1)])
        prefetch_line(codes, ahead)
        prefetch_line(weights, ahead)
        prefetch_line(gains, ahead)
        prefetch_line(design.squared_lengths, ahead)
        coming = rows.starts[ahead]
        prefetch_line(lanes.alpha, LANES * ahead)
        values = rows.values[rows.starts[i] : rows.starts[i + 1]]
        indices = columns[0 if rows.is_dense else rows.starts[i] :]
        for k in range(len(values)):
            row[k] = values[k]
        signs = load_vector(lanes.signs, LANES * codes[i])
        cost = load_vector(lanes.costs, LANES * codes[i]) * weights[i]
        later = rows.values[coming:], columns[0 if rows.is_dense else coming :]
        value = _dot(row, indices, len(values), w, load_vector(w, last) * design.constant, later)
        old, excess = load_vector(lanes.alpha, LANES * i), 1.0 - signs * value
        slack = maximum(excess, zero)
        if is_squared:
            ridge, upper = 0.5 / cost, zero + _HUGE
            miss = slack - ridge * old
            gap = cost * miss * miss
        else:
            ridge, upper, gap = zero, cost, (cost - old) * slack
        add_to(sums, LANES * GAP, gap + old * (slack - excess))
        slope, curvature = excess - ridge * old, ridge + max(design.squared_lengths[i], 1 / _HUGE)
        new = minimum(maximum(old + live * slope / curvature, zero), upper)
        step = new - old
        size = maximum(step, zero - step) * curvature
        gain = step * (slope - 0.5 * step * curvature)
        gains[i] = total(gain)
        if largest(size) > 0:
            add_to(sums, LANES * GAIN, gain)
            store(lanes.alpha, LANES * i, new)
            steepest, step = maximum(steepest, size), step * signs
            for k in range(len(values)):
                at = LANES * np.int64(indices[k])
                store(w, at, load_vector(w, at) + step * row[k])
            store(w, last, load_vector(w, last) + step * design.constant)
        else:
            may_rise = maximum(old, slope + clearance)
            if not largest(live * minimum(may_rise, maximum(upper - old, clearance - slope))) > 0:
                continue
        order[kept] = i
        kept += 1
    sums[SLOPE, 0] = largest(steepest)
    return kept


@helper
def _dot(row: Floats, indices: Ints, count: int, w: Floats, first: Any, later: Any) -> Any:
    """In four chains, since each sum must wait for the one before it. It asks for a later row."""
    second = third = fourth = fill_vector(w, np.float32(0))
    for quad in range(count >> 2):
        k = np.uint64(4 * quad)
        prefetch_line(later[0], 4 * quad)
        prefetch_line(later[1], 4 * quad)
        first = first + load_vector(w, LANES * np.int64(indices[k])) * row[k]
        k += np.uint64(1)
        second = second + load_vector(w, LANES * np.int64(indices[k])) * row[k]
        k += np.uint64(1)
        third = third + load_vector(w, LANES * np.int64(indices[k])) * row[k]
        k += np.uint64(1)
        fourth = fourth + load_vector(w, LANES * np.int64(indices[k])) * row[k]
    for rest in range(count & -4, count):
        first = first + load_vector(w, LANES * np.int64(indices[rest])) * row[rest]
    return (first + second) + (third + fourth)
