"""Dual coordinate descent on up to 16 classes, labels or targets, one in each lane of a vector.

W is float32 with a row for each feature, so one read of a data row serves all the problems. Checks
are in float64.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dualsvm._linear.design import Design
from dualsvm._linear.dual_descent import GAIN, GAP, SLOPE
from dualsvm._linear.gap import Bounds, bounds_from
from dualsvm._linear.problem import LinearForm, ManyTargets, ParallelProblems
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
# If costs and squared lengths are within this factor of 1, float32 has room for their products.
_FLOAT32_RANGE = 1e9
_HUGE = 1e20  # It stands for infinity, which would give NaN when multiplied by 0.


class _Lanes(NamedTuple):
    """Float32 arrays with a column for each lane."""

    targets: Float32s2D  # (n_codes, LANES)
    costs: Float32s2D  # (n_codes, LANES)
    alpha: Writable[Float32s2D]  # (n_rows, LANES). It is |β| under a hinge, and otherwise β.
    w: Writable[Float32s2D]  # (width, LANES)
    step_factors: Float32s2D  # (1, LANES). A problem's factor is 0 while it rests.


def suits_lanes(design: Design, problems: ParallelProblems) -> bool:
    """Whether float32 can hold the problems' numbers."""
    weights = problems.weights[problems.weights > 0]
    if isinstance(problems, ManyTargets):
        costs = np.array([problems.cost])
        sizes = np.abs(problems.targets).max(axis=1)
    else:
        costs = np.append(problems.own, problems.rest)
        sizes = np.ones(1)
    extremes = [
        sizes.min(),
        sizes.max(),
        weights.min(),
        weights.max(),
        weights.min() * costs.min(),
        weights.max() * costs.max(),
        design.squared_lengths.max(),
    ]
    return all(1 / _FLOAT32_RANGE < extreme < _FLOAT32_RANGE for extreme in extremes)


def lane_entry_cost(design: Design) -> float:
    """The nanoseconds that a sweep of all the lanes spends on an entry of the data."""
    return 2.5 if design.rows.is_dense else 6.0


class LaneDescent:
    """A `Descent` on these problems. `starts` has a β or None for each of them."""

    def __init__(
        self,
        design: Design,
        problems: ParallelProblems,
        problem_ids: Ints,
        starts: list[Floats | None],
    ) -> None:
        self._design = design
        self._problems = problems
        self._problem_ids = problem_ids
        self._columns = columns_of(design.rows)
        self._row = np.empty(design.width, np.float32)
        self._codes = problems.codes
        targets, costs = problems.tables(np.resize(problem_ids, LANES))
        self._lanes = _Lanes(
            targets=targets.astype(np.float32),
            costs=costs.astype(np.float32),
            alpha=aligned((design.rows.n_rows, LANES), np.float32),
            w=aligned((design.width, LANES), np.float32),
            step_factors=aligned((1, LANES), np.float32),
        )
        self.rows = np.flatnonzero(problems.weights)
        self.gains = np.zeros(design.rows.n_rows)
        self.entry_cost = lane_entry_cost(design)
        for lane, beta in enumerate(starts):
            if beta is not None:
                self._lanes.alpha[:, lane] = np.abs(beta) if problems.form.is_hinge else beta
        if any(beta is not None for beta in starts):
            self._refresh()

    def sweep(self, order: Ints, clearance: float, is_stepping: Bools, sums: Floats) -> int:
        n_problems = len(is_stepping)
        self._lanes.step_factors[0, :n_problems] = np.where(is_stepping, OVERSHOOT, 0.0)
        lane_sums = np.zeros((3, LANES))
        n_kept = _sweep(
            self._design,
            self._columns,
            self._codes,
            self._problems.weights,
            self._problems.form,
            order,
            min(clearance, _HUGE),
            self._lanes,
            self._row,
            self.gains,
            lane_sums,
        )
        sums[GAP] += lane_sums[GAP, :n_problems]
        sums[GAIN] += lane_sums[GAIN, :n_problems]
        np.maximum(sums[SLOPE], lane_sums[SLOPE, 0], out=sums[SLOPE])
        return int(n_kept)

    def check(self, is_wanted: Bools) -> Iterator[tuple[Floats, Floats, Bounds]]:
        design = self._design
        betas, ws = self._refresh()
        lanes = np.flatnonzero(is_wanted).tolist()
        for lane, values in zip(lanes, multiply_wide(design, ws[lanes]), strict=True):
            problem = self._problems.one(self._problem_ids[lane])
            w = ws[lane].copy()
            beta = betas[lane]
            yield w, beta, bounds_from(design, problem, w, beta, np.ascontiguousarray(values), w)

    def _refresh(self) -> tuple[list[Floats], Floats]:
        """Each problem's β and w in float64. The float32 w is reset to match."""
        betas = []
        for problem_id, alpha in zip(self._problem_ids, self._lanes.alpha.T, strict=False):
            form, target, cost = self._problems.one(problem_id)
            beta = alpha.astype(np.float64)
            if not form.is_squared:
                # A multiplier within float32's round-off of its bound is on it.
                beta = np.where(np.abs(beta) > cost * (1 - 1e-6), np.copysign(cost, beta), beta)
            betas.append(target * beta if form.is_hinge else beta)
        ws = combine_wide(self._design, betas)
        self._lanes.w[:, : len(ws)] = ws.T
        return betas, ws


@compiled
def _sweep(
    design: Design,
    columns: Int32s1D,
    codes: Ints1D,
    weights: Floats1D,
    form: LinearForm,
    order: Writable[Ints1D],
    clearance: float,
    lanes: _Lanes,
    row: Writable[Float32s1D],
    gains: Writable[Floats1D],
    sums: Writable[Floats2D],
) -> int:
    """`Descent.sweep`. `columns` comes from `columns_of`, and `codes` and `weights` are (n_rows,).

    It writes `order`, `lanes.alpha`, `lanes.w`, `gains` (n_rows,) and `sums` (3, LANES). `row`
    (width,) is scratch space, for a row's values in float32.
    """
    rows = design.rows
    w = lanes.w
    intercept_offset = LANES * rows.n_features
    zero = fill_vector(w, np.float32(0))
    step_factors = load_vector(lanes.step_factors, 0)
    largest_change = zero
    last = len(order) - 1
    n_kept = 0
    for position in range(len(order)):
        # The rows come in random order, so their memory is requested some visits ahead.
        ahead = order[min(position + 3, last)]
        prefetch_line(rows.starts, order[min(position + 8, last)])
        prefetch_line(codes, order[min(position + 8, last)])
        prefetch_line(weights, ahead)
        prefetch_line(gains, ahead)
        prefetch_line(design.squared_lengths, ahead)
        prefetch_line(lanes.alpha, LANES * ahead)
        prefetch_line(lanes.targets, LANES * codes[ahead])
        prefetch_line(lanes.costs, LANES * codes[ahead])
        coming = rows.starts[ahead]
        coming_values = rows.values[coming:]
        coming_indices = columns[0 if rows.is_dense else coming :]

        i = order[position]
        values = rows.values[rows.starts[i] : rows.starts[i + 1]]
        indices = columns[0 if rows.is_dense else rows.starts[i] :]
        for k in range(len(values)):
            row[k] = values[k]
        targets = load_vector(lanes.targets, LANES * codes[i])
        cost = load_vector(lanes.costs, LANES * codes[i]) * weights[i]
        intercept = load_vector(w, intercept_offset) * design.constant
        decision = _dot(row, indices, len(values), w, intercept, coming_values, coming_indices)
        old = load_vector(lanes.alpha, LANES * i)
        # A squared loss adds a ridge to the dual, and removes the multipliers' bound.
        ridge = 0.5 / cost if form.is_squared else zero
        upper = zero + _HUGE if form.is_squared else cost
        curvature = ridge + max(design.squared_lengths[i], 1 / _HUGE)

        if form.is_hinge:
            excess = 1.0 - targets * decision
            slack = maximum(excess, zero)
            mismatch = slack - ridge * old
            gap = cost * mismatch * mismatch if form.is_squared else (cost - old) * slack
            gap = gap + old * (slack - excess)
            slope = excess - ridge * old
            new = minimum(maximum(old + step_factors * slope / curvature, zero), upper)
            step = new - old
            gain = step * (slope - 0.5 * step * curvature)
            beta_step = step * targets
            # Each of these is positive unless a slope beyond the clearance holds α on that bound.
            off_lower = maximum(old, slope + clearance)
            off_upper = maximum(upper - old, clearance - slope)
            unsettled = minimum(off_lower, off_upper)
        else:
            residual = targets - decision
            slack = maximum(_size(residual, zero) - form.epsilon, zero)
            loss = cost * slack * slack if form.is_squared else cost * slack
            gap = loss + _size(old, zero) * form.epsilon + old * (0.5 * ridge * old - residual)
            slope = residual - ridge * old
            # The term ε |β| shrinks the step's end towards 0.
            moved = old + step_factors * slope / curvature
            shrinkage = step_factors * form.epsilon / curvature
            moved = moved - minimum(maximum(moved, zero - shrinkage), shrinkage)
            new = minimum(maximum(moved, zero - upper), upper)
            step = new - old
            gain = step * (slope - 0.5 * step * curvature)
            gain = gain - (_size(new, zero) - _size(old, zero)) * form.epsilon
            beta_step = step
            # β can be held at 0 or on either bound, by a slope that is clear of ±ε.
            off_zero = maximum(_size(old, zero), _size(slope, zero) + (clearance - form.epsilon))
            off_lower = maximum(upper + old, slope + (clearance + form.epsilon))
            off_upper = maximum(upper - old, (clearance + form.epsilon) - slope)
            unsettled = minimum(off_zero, minimum(off_lower, off_upper))

        add_to(sums, LANES * GAP, gap)
        gains[i] = total(gain)
        change = _size(step, zero) * curvature
        if largest(change) > 0:
            add_to(sums, LANES * GAIN, gain)
            store(lanes.alpha, LANES * i, new)
            largest_change = maximum(largest_change, change)
            for k in range(len(values)):
                offset = LANES * np.int64(indices[k])
                store(w, offset, load_vector(w, offset) + beta_step * row[k])
            intercept_weight = load_vector(w, intercept_offset) + beta_step * design.constant
            store(w, intercept_offset, intercept_weight)
        elif not largest(step_factors * unsettled) > 0:
            continue
        order[n_kept] = i
        n_kept += 1
    sums[SLOPE, 0] = largest(largest_change)
    return n_kept


@helper
def _size(vector: Any, zero: Any) -> Any:
    """The absolute value of each lane."""
    return maximum(vector, zero - vector)


@helper
def _dot(
    row: Floats,
    indices: Ints,
    count: int,
    w: Floats,
    start: Any,
    coming_values: Floats,
    coming_indices: Ints,
) -> Any:
    """`start` plus the row times each lane's w. Meanwhile it prefetches the coming row.

    There are four partial sums, since each addition must wait for the one before it.
    """
    first = start
    second = third = fourth = fill_vector(w, np.float32(0))
    for quad in range(count // 4):
        k = np.uint64(4 * quad)
        prefetch_line(coming_values, 4 * quad)
        prefetch_line(coming_indices, 4 * quad)
        first = first + load_vector(w, LANES * np.int64(indices[k])) * row[k]
        k += np.uint64(1)
        second = second + load_vector(w, LANES * np.int64(indices[k])) * row[k]
        k += np.uint64(1)
        third = third + load_vector(w, LANES * np.int64(indices[k])) * row[k]
        k += np.uint64(1)
        fourth = fourth + load_vector(w, LANES * np.int64(indices[k])) * row[k]
    for rest in range(count - count % 4, count):
        first = first + load_vector(w, LANES * np.int64(indices[rest])) * row[rest]
    return (first + second) + (third + fourth)
