"""Coordinate descent on a linear model's dual (Hsieh et al., ICML 2008; Ho and Lin, JMLR 2012).

It keeps w = Σ β x, so a step costs only one row's nonzeros. The objective to maximise is

    Σ (t β − ε |β| − ridge β² / 2) − ‖w‖² / 2 − Σ over groups (multiplier s + penalty s² / 2),

where s is how far a group's sum of β is above the wanted one. For kernel="linear" that last term
is an augmented Lagrangian, which enforces the sums. In LinearSVC and LinearSVR it is the penalty
on the intercept: the multiplier is 0, and `penalty` is the square of `intercept_scaling`.
"""

from typing import NamedTuple

import numpy as np

from dualsvm._kernels.linear import add_row, dot_row
from dualsvm._kernels.rows import Rows
from dualsvm._qp.sweeps import OVERSHOOT
from dualsvm._runtime.memory_access import prefetch_line, prefetch_row
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats1D, Floats2D, Ints1D, Writable

# The columns of a table with a line for each variable. The variables are visited in random order,
# so it pays to keep each one's numbers side by side.
BETA = 0
TARGET = 1
LOWER = 2
UPPER = 3
RIDGE = 4
SQUARED_LENGTH = 5  # Of the variable's row, plus the groups' `penalty`.
ROW = 6  # Of the data.
GROUP = 7
N_FIELDS = 8


class GroupSums(NamedTuple):
    """The last term of the objective. The arrays are (n_groups,)."""

    penalty: float
    multipliers: Floats1D
    surplus: Writable[Floats1D]


class SweepResult(NamedTuple):
    """What `sweep` returns, with names."""

    n_kept: int
    n_moved: int
    gap: float  # The variables' shares of the duality gap, each as it was when it was visited.
    gain: float  # How far the objective rose.
    steepest_slope: float  # Among the variables that moved.
    largest_change: float  # Of a variable's own slope, by its own step.


@helper
def shrunk(value: float, by: float) -> float:
    """Soft thresholding."""
    return value - min(max(value, -by), by)


@compiled(reorder_sums=True)
def sweep(
    data: Rows,
    table: Writable[Floats2D],
    epsilon: float,
    groups: GroupSums,
    w: Writable[Floats1D],
    order: Writable[Ints1D],
    clearance: float,
    gains: Writable[Floats1D],
) -> tuple[int, int, float, float, float, float]:
    """Step on the variables in `order`, and move those that are not settled to its front.

    A variable is settled if a slope above `clearance` holds it still. This writes the β in `table`
    (n_variables, N_FIELDS), `groups.surplus`, `w` (n_features or more), `order`, and each visited
    variable's rise of the objective in `gains` (n_variables,). It returns a `SweepResult`'s fields.
    """
    last = len(order) - 1
    n_kept = n_moved = 0
    gap = gain = steepest_slope = largest_change = 0.0
    for position in range(len(order)):
        # Each of these reads depends on the one before, so they are requested in stages.
        far = order[min(position + 8, last)]
        prefetch_line(table, N_FIELDS * far)
        prefetch_line(table, N_FIELDS * far + N_FIELDS - 1)
        prefetch_line(gains, far)
        prefetch_line(data.starts, np.int64(table[order[min(position + 5, last)], ROW]))
        coming = data.starts[np.int64(table[order[min(position + 2, last)], ROW])]
        prefetch_row(data.values, coming)
        prefetch_row(data.indices, coming)

        variable = order[position]
        row = np.int64(table[variable, ROW])
        group = np.int64(table[variable, GROUP])
        old = table[variable, BETA]
        lower = table[variable, LOWER]
        upper = table[variable, UPPER]
        ridge = table[variable, RIDGE]
        intercept = groups.multipliers[group] + groups.penalty * groups.surplus[group]
        residual = table[variable, TARGET] - dot_row(data, row, w) - intercept
        gap += _loss(shrunk(residual, epsilon), lower, upper, ridge)
        gap += epsilon * abs(old) + old * (ridge * old / 2 - residual)

        slope = residual - ridge * old
        curvature = max(table[variable, SQUARED_LENGTH] + ridge, 1e-200)
        new = shrunk(old + OVERSHOOT * slope / curvature, OVERSHOOT * epsilon / curvature)
        new = min(max(new, lower), upper)
        step = new - old
        rise = step * (slope - step * curvature / 2) - epsilon * (abs(new) - abs(old))
        gains[variable] = rise
        if step != 0:
            table[variable, BETA] = new
            add_row(data, row, step, w)
            groups.surplus[group] += step
            n_moved += 1
            gain += rise
            steepest_slope = max(steepest_slope, abs(slope))
            largest_change = max(largest_change, abs(step) * curvature)
        elif abs(abs(slope) - epsilon) > clearance:
            continue
        order[n_kept] = variable
        n_kept += 1
    return n_kept, n_moved, gap, gain, steepest_slope, largest_change


@helper
def _loss(residual: float, lower: float, upper: float, ridge: float) -> float:
    """The primal loss, which is the most that β × residual − ridge β² / 2 can be."""
    if ridge > 0:
        best = min(max(residual / ridge, lower), upper)
        return best * (residual - ridge * best / 2)
    return max(lower * residual, upper * residual)
