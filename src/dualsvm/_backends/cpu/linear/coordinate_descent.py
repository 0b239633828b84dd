"""Coordinate descent for kernel="linear", with each group's sum held by an augmented Lagrangian.

With many features the rows are nearly orthogonal, so a few passes in random order do what would
take hundreds of working sets.
"""

from typing import NamedTuple

import numpy as np

from dualsvm._backends.cpu.linear.limits import Limits
from dualsvm._kernels.linear import weight_vector
from dualsvm._kernels.rows import Rows
from dualsvm._qp import coordinate_descent as descent
from dualsvm._qp.problems import Problems
from dualsvm._qp.sweeps import ROW_COST, Sweeper, dual_entry_cost
from dualsvm._runtime.types import Floats, Ints

_PENALTY = 0.1  # The augmented Lagrangian's penalty, over the rows' mean squared length.
_FEW_VARIABLES = 1024  # One working set can finish so many active variables.
_FALL = 0.1  # The shrunk variables are visited again once the violation has fallen to this share.


class DescentResult(NamedTuple):
    beta: Floats  # It is only nearly feasible.
    steps: int
    # The multipliers of the groups' sums, if the descent met its goal and so may be asked again.
    multipliers: Floats | None


def coordinate_descent(
    data: Rows,
    problem: Problems,
    squared_lengths: Floats,
    multipliers: Floats,
    patience: int,
    limits: Limits,
) -> DescentResult:
    """Sweep until few variables are left, or `patience` sweeps have not halved the violation."""
    mean_length = float(squared_lengths.mean())
    groups = descent.GroupSums(_PENALTY * mean_length, multipliers, np.zeros(len(multipliers)))
    table = _table_of(problem, squared_lengths + groups.penalty)
    w = weight_vector(data, problem.rows, problem.by_row(problem.start))
    everything: Ints = np.arange(len(table))
    order = everything
    gains = np.zeros(len(table))
    row_cost = ROW_COST + dual_entry_cost(data) * len(data.values) / data.n_rows
    sweeper = Sweeper(gains, row_cost, seed=0, pool=limits.pool)
    steps = 0
    steepest = 0.0
    whole_violation = np.inf  # From the last sweep over all variables.
    violations = [np.inf] * patience

    def visit(piece: Ints) -> int:
        nonlocal steps, steepest
        if not limits.allow(steps + len(piece)):
            return len(piece)
        clearance = violations[-1] if limits.shrinking else np.inf
        result = descent.SweepResult._make(
            descent.sweep(data, table, 0.0, groups, w, piece, clearance, gains)
        )
        steps += result.n_moved
        steepest = max(steepest, result.steepest_slope)
        return result.n_kept

    while 2 * min(violations[-3:]) <= max(violations[-patience:]):
        is_whole = len(order) == len(everything)
        steepest = 0.0
        order = sweeper.sweep(visit, order)
        if len(order) <= _FEW_VARIABLES or not limits.allow(steps + len(everything)):
            break
        violation = max(steepest, mean_length * np.abs(groups.surplus).max())
        violations.append(violation)
        multipliers += groups.penalty * groups.surplus
        if is_whole:
            if violation <= limits.goal / 2:
                return DescentResult(table[:, descent.BETA].copy(), steps, multipliers)
            whole_violation = violation
        if not is_whole and violation <= max(limits.goal / 2, _FALL * whole_violation):
            order = everything
        else:
            sweeper.revisit(visit, order)
    return DescentResult(table[:, descent.BETA].copy(), steps, None)


def _table_of(problem: Problems, squared_lengths: Floats) -> Floats:
    table = np.zeros((len(problem.start), descent.N_FIELDS))
    table[:, descent.BETA] = problem.start
    table[:, descent.TARGET] = problem.target
    table[:, descent.LOWER] = problem.lower
    table[:, descent.UPPER] = problem.upper
    table[:, descent.SQUARED_LENGTH] = np.tile(squared_lengths, problem.form.copies)
    table[:, descent.ROW] = np.tile(problem.rows, problem.form.copies)
    table[:, descent.GROUP] = problem.group
    return table
