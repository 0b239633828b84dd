"""Crammer and Singer's problem: its bounds, and coordinate descent (Keerthi et al., KDD 2008).

W and β have a column for each class. A row's β sums to 0. It is at most C in the row's own class,
and at most 0 in the others.
"""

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
    """By how much each row's own class leads each class."""
    return np.asarray(values[np.arange(len(codes)), codes][:, None] - values)


def residuals_of(design: Design, joint: CrammerSinger, w: Floats) -> Floats:
    """The leads beyond the margin of 1; and 0 in the own class."""
    residual = leads_of(design.times(w), joint.codes) - 1
    residual[np.arange(len(residual)), joint.codes] = 0
    return residual


def joint_objectives(
    design: Design,
    joint: CrammerSinger,
    w: Floats,
    beta: Floats,
    slack: Floats,
    combined: Floats,
) -> tuple[float, float]:
    sums = np.zeros(gap.N_SUMS)
    sums[gap.LOSS], sums[gap.COUNT] = joint.cost @ slack, len(slack)
    sums[gap.LINEAR] = sums[gap.LINEAR_SIZE] = -np.minimum(beta, 0).sum()
    sums[gap.SQUARES] = np.einsum("ij,ij->j", beta, beta).max()
    norms = design.column_norms.repeat(w.shape[1])
    return gap.objectives(sums, w.ravel(), combined.ravel(), norms, False)


def joint_bounds(design: Design, joint: CrammerSinger, w: Floats, beta: Floats) -> Bounds:
    residual = residuals_of(design, joint, w)
    combined = design.transposed_times(beta)
    own = np.arange(len(beta)), joint.codes
    may_rise = beta < 0
    may_rise[own] = beta[own] < joint.cost * (1 - 1e-12)
    spreads = np.where(may_rise, residual, -np.inf).max(axis=1) - residual.min(axis=1)
    violation = max(spreads.max(), np.abs(w - combined).max())
    residual[own] = np.inf
    excess = -residual.min(axis=1)
    excess += joint_errors(design, w) + EPSILON * np.abs(excess) * w.any()
    slack = np.maximum(excess, 0)
    primal, dual = joint_objectives(design, joint, w, beta, slack, combined)
    stakes = classifier_stakes(joint.cost, primal)
    if stakes is None:
        stakes = classifier_summary(joint.cost, joint.cost * slack).stakes(joint.form.penalty(w))
    return Bounds(primal, dual, float(violation), primal - dual, stakes)


def joint_errors(design: Design, w: Floats) -> Floats:
    """The round-off of each row's leads."""
    reach = np.linalg.norm(design.column_norms[:, None] * w, axis=0).max()
    return np.asarray(2 * reach * design.error_norms)


class JointDescent:
    def __init__(self, design: Design, joint: CrammerSinger, beta: Floats) -> None:
        self._design, self._joint, self._beta = design, joint, beta.copy()
        width = -(-beta.shape[1] // STRIP) * STRIP
        self._cost, self._columns = joint.cost, columns_of(design.rows)
        self.rows, self.entry_cost = np.flatnonzero(self._cost), joint_entry_cost(design, joint)
        self.gains = np.zeros(len(beta))
        self._w, self._scratch = aligned((design.width, width)), aligned((2, width))
        self._w[:, : beta.shape[1]] = design.transposed_times(beta)

    def sweep(self, order: Ints, clearance: float, is_stepping: Bools, sums: Floats) -> int:
        rows = self._design, self._columns, self._joint.codes, self._cost
        state = self._beta, self._w, self._scratch, self.gains
        return int(_sweep(*rows, order, clearance, *state, sums))

    def check(self, is_wanted: Bools) -> Iterator[tuple[Floats, Floats, Bounds]]:
        beta = self._beta.copy()
        self._w[:, : beta.shape[1]] = w = self._design.transposed_times(beta)
        yield w, beta, joint_bounds(self._design, self._joint, w, beta)


def joint_entry_cost(design: Design, joint: CrammerSinger) -> float:
    return len(joint.own) * (0.15 + 5 / design.row_entries) + 1


@helper
def project(point: Floats, own: int, cost: float) -> None:
    """On to a row's feasible set (Michelot, 1986). Small multipliers keep their precision."""
    least, level = np.inf, np.inf
    for m in range(len(point)):
        least = min(least, point[m])
    for m in range(len(point)):
        point[m] -= least
    while True:
        total, count = 0.0, 0
        for m in range(len(point)):
            bound = cost if m == own else 0.0
            is_free = point[m] - bound <= level
            total, count = total + (point[m] if is_free else bound), count + is_free
        if not total / count < level:
            break
        level = total / count
    is_full, total = point[own] - cost >= level, 0.0
    for m in range(len(point)):
        point[m] = 0.0 if m == own else min(point[m] - level, 0.0)
        total -= point[m]
    point[own] = cost if is_full else min(total, cost)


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
    n_classes, kept = beta.shape[1], 0
    slopes, steps = scratch[0], scratch[1]
    for i in order:
        own, cost, old = codes[i], costs[i], beta[i]
        dot_wide(design, columns, i, w, slopes, 0)
        curvature, own_value = max(design.squared_lengths[i], 1e-200), slopes[own]
        least = second = np.inf
        for m in range(n_classes):
            slope = slopes[m] = 0.0 if m == own else own_value - slopes[m] - 1
            least, second = min(least, slope), min(second, max(least, slope))
            steps[m] = old[m] + OVERSHOOT * slope / curvature
        project(steps[:n_classes], own, cost)
        row_gap, gain, size, n_free = -cost * least, 0.0, 0.0, 0
        for m in range(n_classes):
            new = steps[m]
            step = steps[m] = new - old[m]
            row_gap -= old[m] * slopes[m]
            gain += step * (slopes[m] - step * curvature / 2)
            old[m], size = new, max(size, abs(step))
            n_free += new < (cost if m == own else 0.0)
        sums[GAP, 0] += row_gap
        gains[i] = gain
        if size > 0:
            add_wide(design, columns, i, steps, 0, w)
            sums[GAIN, 0] += gain
            sums[SLOPE, 0] = max(sums[SLOPE, 0], size * curvature)
        elif n_free == 1 and second - least > clearance:
            continue
        order[kept] = i
        kept += 1
    return kept
