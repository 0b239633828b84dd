"""Crammer and Singer's problem: its bounds, and coordinate descent (Keerthi et al., KDD 2008).

w and β have a column for each class. A row's β sums to 0. It is at most C in the row's own class,
and at most 0 in the others.
"""

import math
from collections.abc import Iterator

import numpy as np

from dualsvm._linear import gap
from dualsvm._linear.design import Design
from dualsvm._linear.dual_descent import GAIN, GAP, SLOPE
from dualsvm._linear.gap import Bounds
from dualsvm._linear.outliers import classifier_stakes, classifier_summary
from dualsvm._linear.problem import CrammerSinger
from dualsvm._linear.wide import STRIP, add_wide, aligned, columns_of, dot_wide
from dualsvm._qp.feasibility import EPSILON
from dualsvm._qp.sweeps import OVERSHOOT
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import (
    Bools,
    Floats,
    Floats1D,
    Floats2D,
    Int32s1D,
    Ints,
    Ints1D,
    Writable,
)


def leads_of(values: Floats, codes: Ints) -> Floats:
    """By how much the decision value of each row's own class exceeds that of each class."""
    return np.asarray(values[np.arange(len(codes)), codes][:, None] - values)


def residuals_of(design: Design, joint: CrammerSinger, w: Floats) -> Floats:
    """The leads less the margin of 1, with 0 for each row's own class."""
    residual = leads_of(design.times(w), joint.codes) - 1
    residual[joint.own_entries] = 0
    return residual


def joint_objectives(
    design: Design, joint: CrammerSinger, w: Floats, beta: Floats, slack: Floats, combined: Floats
) -> tuple[float, float]:
    """The primal and the dual. `combined` is Xᵀβ."""
    sums = np.zeros(gap.N_SUMS)
    sums[gap.LOSS] = joint.cost @ slack
    sums[gap.COUNT] = len(slack)
    sums[gap.LINEAR] = sums[gap.LINEAR_SIZE] = joint.linear_term(beta)
    sums[gap.SQUARES] = np.einsum("ij,ij->j", beta, beta).max()
    norms = design.column_norms.repeat(w.shape[1])
    return gap.objectives(sums, w.ravel(), combined.ravel(), norms, False)


def joint_bounds(design: Design, joint: CrammerSinger, w: Floats, beta: Floats) -> Bounds:
    own = joint.own_entries
    cost = joint.cost
    residual = residuals_of(design, joint, w)
    combined = design.transposed_times(beta)

    may_rise = beta < 0
    may_rise[own] = beta[own] < cost * (1 - 1e-12)
    row_violations = np.where(may_rise, residual, -np.inf).max(axis=1) - residual.min(axis=1)
    violation = float(max(row_violations.max(), np.abs(w - combined).max()))

    residual[own] = np.inf
    excess = -residual.min(axis=1)
    if w.any():
        excess += joint_errors(design, w) + EPSILON * np.abs(excess)
    slack = np.maximum(excess, 0)
    primal, dual = joint_objectives(design, joint, w, beta, slack, combined)
    stakes = classifier_stakes(cost, primal)
    if stakes is None:
        stakes = classifier_summary(cost, cost * slack).stakes(joint.form.penalty(w))
    return Bounds(primal, dual, violation, primal - dual, stakes)


def joint_errors(design: Design, w: Floats) -> Floats:
    """The round-off of each row's leads."""
    reach = np.linalg.norm(design.column_norms[:, None] * w, axis=0).max()
    return np.asarray(2 * reach * design.error_norms)


def joint_entry_cost(design: Design, joint: CrammerSinger) -> float:
    """The nanoseconds that a sweep spends on an entry of the data."""
    return joint.n_functions * (0.15 + 5 / design.row_entries) + 1


class JointDescent:
    """A `Descent` whose step changes all the multipliers of one row."""

    def __init__(self, design: Design, joint: CrammerSinger, beta: Floats) -> None:
        self._design = design
        self._joint = joint
        self._beta = beta.copy()
        self._cost = joint.cost
        self._columns = columns_of(design.rows)
        n_padded = math.ceil(joint.n_functions / STRIP) * STRIP
        self._scratch = aligned((2, n_padded))
        self._w = aligned((design.width, n_padded))
        self._w[:, : joint.n_functions] = design.transposed_times(beta)
        self.rows = np.flatnonzero(self._cost)
        self.gains = np.zeros(len(beta))
        self.entry_cost = joint_entry_cost(design, joint)

    def sweep(self, order: Ints, clearance: float, is_stepping: Bools, sums: Floats) -> int:
        n_kept = _sweep(
            self._design,
            self._columns,
            self._joint.codes,
            self._cost,
            order,
            clearance,
            self._beta,
            self._w,
            self._scratch,
            self.gains,
            sums,
        )
        return int(n_kept)

    def check(self, is_wanted: Bools) -> Iterator[tuple[Floats, Floats, Bounds]]:
        beta = self._beta.copy()
        w = self._design.transposed_times(beta)
        self._w[:, : beta.shape[1]] = w
        yield w, beta, joint_bounds(self._design, self._joint, w, beta)


@helper
def project(point: Floats, own: int, cost: float) -> None:
    """Move `point` (n_classes,) to the nearest feasible β of a row (Michelot, 1986).

    The least entry is subtracted first, so that small multipliers keep their precision.
    """
    least = np.inf
    for m in range(len(point)):
        least = min(least, point[m])
    for m in range(len(point)):
        point[m] -= least

    # The shift that makes the entries sum to 0 falls each time that more of them meet their bounds.
    shift = np.inf
    while True:
        total = 0.0
        n_free = 0
        for m in range(len(point)):
            bound = cost if m == own else 0.0
            is_free = point[m] - bound <= shift
            total += point[m] if is_free else bound
            n_free += 1 if is_free else 0
        if not total / n_free < shift:
            break
        shift = total / n_free

    is_at_bound = point[own] - cost >= shift
    total = 0.0
    for m in range(len(point)):
        point[m] = 0.0 if m == own else min(point[m] - shift, 0.0)
        total -= point[m]
    point[own] = cost if is_at_bound else min(total, cost)


@compiled
def _sweep(
    design: Design,
    columns: Int32s1D,
    codes: Ints1D,
    costs: Floats1D,
    order: Writable[Ints1D],
    clearance: float,
    beta: Writable[Floats2D],
    w: Writable[Floats2D],
    scratch: Writable[Floats2D],
    gains: Writable[Floats1D],
    sums: Writable[Floats2D],
) -> int:
    """`Descent.sweep`. `columns` comes from `columns_of`, and `codes` and `costs` are (n_rows,).

    It writes `order`, `beta` (n_rows, n_classes), `w` (width, n_padded), `scratch` (2, n_padded),
    `gains` (n_rows,) and `sums` (3, 1).
    """
    n_classes = beta.shape[1]
    slopes = scratch[0]
    steps = scratch[1]
    n_kept = 0
    for i in order:
        own = codes[i]
        cost = costs[i]
        row_beta = beta[i]
        curvature = max(design.squared_lengths[i], 1e-200)
        dot_wide(design, columns, i, w, slopes, 0)
        own_value = slopes[own]
        least_slope = second_least_slope = np.inf
        for m in range(n_classes):
            slope = 0.0 if m == own else own_value - slopes[m] - 1
            slopes[m] = slope
            second_least_slope = min(second_least_slope, max(least_slope, slope))
            least_slope = min(least_slope, slope)
            steps[m] = row_beta[m] + OVERSHOOT * slope / curvature
        project(steps[:n_classes], own, cost)

        row_gap = -cost * least_slope
        gain = largest_step = 0.0
        n_free = 0
        for m in range(n_classes):
            new = steps[m]
            step = new - row_beta[m]
            steps[m] = step
            row_gap -= row_beta[m] * slopes[m]
            gain += step * (slopes[m] - step * curvature / 2)
            row_beta[m] = new
            largest_step = max(largest_step, abs(step))
            n_free += 1 if new < (cost if m == own else 0.0) else 0
        sums[GAP, 0] += row_gap
        gains[i] = gain
        if largest_step > 0:
            add_wide(design, columns, i, steps, 0, w)
            sums[GAIN, 0] += gain
            sums[SLOPE, 0] = max(sums[SLOPE, 0], largest_step * curvature)
        elif n_free == 1 and second_least_slope - least_slope > clearance:
            continue
        order[n_kept] = i
        n_kept += 1
    return n_kept
