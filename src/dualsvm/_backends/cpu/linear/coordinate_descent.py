"""Coordinate descent on w, with each group's sum held by an augmented Lagrangian.

A step costs one row's nonzeros. With many features rows are nearly orthogonal, so a few passes in
random order do what would take hundreds of working sets (Hsieh et al., ICML 2008).
"""

from typing import NamedTuple

import numpy as np

from dualsvm._backends.cpu.linear.limits import Limits
from dualsvm._kernels.linear import add_row, dot_row, weight_vector
from dualsvm._kernels.rows import Rows
from dualsvm._qp.problems import Problems, Variables, row_of
from dualsvm._qp.sweeps import OVERSHOOT, ROW_COST, Sweeper, dual_entry_cost
from dualsvm._runtime.memory_access import prefetch_row
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Floats, Floats1D, Ints, Ints1D, Writable

_PENALTY = 0.1  # of a row's mean squared length
_ENOUGH = 1024  # active variables, which one working set can finish
_FALL = 0.1  # of the violation, after which the shrunk variables are visited again


class DescentResult(NamedTuple):
    beta: Floats  # nearly feasible
    steps: int
    multipliers: Floats | None  # of the groups' sums, if it met its goal and so may be asked again


def coordinate_descent(
    data: Rows,
    problem: Problems,
    squared_lengths: Floats,
    multipliers: Floats,
    patience: int,
    limits: Limits,
) -> DescentResult:
    """Until few variables are left, or `patience` sweeps have not halved the violation."""
    variables = Variables.at_start(problem)._replace(output=squared_lengths)
    w = weight_vector(data, problem.rows, problem.by_row(problem.start))
    length, surplus = float(squared_lengths.mean()), np.zeros(len(multipliers))
    everything: Ints = np.arange(len(problem.start))
    order = everything
    gains, entries = np.zeros(len(order)), len(data.values) / data.n_rows
    sweeper = Sweeper(gains, ROW_COST + entries * dual_entry_cost(data), 0, limits.team)
    steps, steepest, whole_violation, violations = 0, 0.0, np.inf, [np.inf] * patience

    def visit(piece: Ints) -> int:
        nonlocal steps, steepest
        if not limits.allow(steps + len(piece)):
            return len(piece)
        clearance = violations[-1] if limits.shrinking else np.inf
        levels = _PENALTY * length, multipliers, surplus, clearance, gains
        count, moved, worst = _visit(data, problem.rows, variables, piece, w, *levels)
        steps, steepest = steps + moved, max(steepest, worst)
        return int(count)

    while 2 * min(violations[-3:]) <= max(violations[-patience:]):
        is_whole, steepest = len(order) == len(everything), 0.0
        order = sweeper.sweep(visit, order)
        if len(order) <= _ENOUGH or not limits.allow(steps + len(everything)):
            break
        violations.append(violation := max(steepest, length * np.abs(surplus).max()))
        multipliers += _PENALTY * length * surplus
        if is_whole and violation <= limits.goal / 2:
            return DescentResult(variables.beta, steps, multipliers)
        whole_violation = violation if is_whole else whole_violation
        if not is_whole and violation <= max(limits.goal / 2, _FALL * whole_violation):
            order = everything
        else:
            sweeper.revisit(visit, order)
    return DescentResult(variables.beta, steps, None)


@compiled
def _visit(
    data: Rows,
    ids: Ints1D,
    variables: Variables,
    order: Writable[Ints1D],
    w: Writable[Floats1D],
    penalty: float,
    multipliers: Floats1D,
    surplus: Writable[Floats1D],
    clearance: float,
    gains: Writable[Floats1D],
) -> tuple[int, int, float]:
    """Step on each variable, and move to the front of `order` those that are not settled.

    `variables.output` holds the rows' squared lengths. Returns how many variables are kept, how
    many moved, and the steepest slope of those.
    """
    beta, kept, moved, steepest = variables.beta, 0, 0, 0.0
    for place in range(len(order)):
        v, ahead = order[place], ids[row_of(variables, order[min(place + 2, len(order) - 1)])]
        prefetch_row(data.values, data.starts[ahead])
        prefetch_row(data.indices, data.starts[ahead])
        row, group = row_of(variables, v), variables.group[v]
        level = multipliers[group] + penalty * surplus[group]
        slope = variables.target[v] - dot_row(data, ids[row], w) - level
        curvature = variables.output[row] + penalty
        wanted = beta[v] + OVERSHOOT * slope / curvature
        wanted = min(max(wanted, variables.lower[v]), variables.upper[v])
        gains[v] = (wanted - beta[v]) * (slope - (wanted - beta[v]) * curvature / 2)
        if wanted != beta[v]:
            add_row(data, ids[row], wanted - beta[v], w)
            surplus[group] += wanted - beta[v]
            beta[v], moved, steepest = wanted, moved + 1, max(steepest, abs(slope))
        elif abs(slope) > clearance:
            continue
        order[kept] = v
        kept += 1
    return kept, moved, steepest
