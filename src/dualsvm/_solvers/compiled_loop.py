"""The loop of `loop.py` in one native call, for small problems whose kernel values are in memory.

A small problem's round takes less time than the Python around it. The functions here only put the
steps in order. The steps are those that `Run` and `CpuBatch` call, so the results have the same
bits. Each problem goes to its end before the next begins.

Compiled code cannot read a clock or hear Ctrl-C, so it counts the values that it reads, and returns
to Python after some tens of milliseconds. The next call goes on from there.
"""

from typing import NamedTuple

import numpy as np

from dualsvm._backends.cpu.batch import Workspace
from dualsvm._kernels.matrix import Products
from dualsvm._kernels.stored import add_stored_products
from dualsvm._qp import working_set
from dualsvm._qp.feasibility import restore_feasibility
from dualsvm._qp.gap import ResidualsRecords, RoundOff, find_residuals
from dualsvm._qp.newton import MOST_IN_CACHE, VALUES_PER_CALL, begin_newton, take_newton_steps
from dualsvm._qp.problems import Form, Variables
from dualsvm._qp.requests import MOST_TRACED_STEPS, Round
from dualsvm._qp.smo import solve_by_smo
from dualsvm._qp.state import LastCheck, list_changes
from dualsvm._qp.updates import end_round, restart, take_moves
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Bools1D, Floats2D, Floats3D, Ints, Ints1D, Writable
from dualsvm._solvers import stopping
from dualsvm._solvers.history import HISTORY_COLUMNS, log_problems, log_traced_steps
from dualsvm._solvers.stopping import CHECKING, STEPPING, MonitorRecords, Rule

_VALUES_PER_SMO_VARIABLE = 8  # An SMO step reads about so many values for each variable.


class LoopArrays(NamedTuple):
    """The parts of a `Run` and of its `State`, which describe them."""

    variables: Variables
    form: Form
    round_off: RoundOff
    shrinking: bool
    extremes: Writable[Floats3D]
    round_: Round
    last_check: LastCheck
    check_products: Products  # They add to the state's `exact`, and have one span.
    rule: Rule
    residuals: Writable[ResidualsRecords]
    monitors: Writable[MonitorRecords]
    best: Variables


class Cursor(NamedTuple):
    """Where the last call stopped, and the history that it left."""

    problem: Writable[Ints1D]  # (1,) The index of the problem in hand.
    is_in_newton: Writable[Bools1D]  # (1,) Whether that problem's Newton steps are paused.
    # (capacity, HISTORY_COLUMNS) In place of seconds it has the values read since the call began.
    lines: Writable[Floats2D]

    @classmethod
    def at_start(cls, n_problems: int) -> "Cursor":
        lines = np.empty((2 * MOST_TRACED_STEPS + 4 * n_problems, HISTORY_COLUMNS))
        return cls(np.zeros(1, np.int64), np.zeros(1, bool), lines)


@compiled
def advance(loop: LoopArrays, work: Workspace, cursor: Cursor) -> tuple[bool, int]:
    """Run the loop for a while. Returns whether it has ended, and how many lines it wrote."""
    indices = cursor.problem
    n_lines = 0
    n_read = 0.0
    while indices[0] < len(loop.monitors):
        status = loop.monitors[indices[0]].status
        if status != CHECKING and status != STEPPING:
            indices[0] += 1
            continue
        if n_read > VALUES_PER_CALL or n_lines + MOST_TRACED_STEPS >= len(cursor.lines):
            return False, n_lines

        if status == CHECKING:
            n_read += _check(loop, work, indices)
        else:
            began = n_read
            n_read += _solve_working_set(loop, work, cursor)
            if cursor.is_in_newton[0]:
                return False, n_lines
            _update(loop, work, indices)
            n_traced = loop.round_.n_traced[0]
            log_traced_steps(loop.round_, loop.monitors, began, n_read, cursor.lines[n_lines:])
            n_lines += n_traced
            stopping.record(indices, loop.monitors, loop.round_, False)
        log_problems(indices, loop.monitors, n_read, cursor.lines[n_lines:])
        n_lines += 1
    return True, n_lines


@helper
def _solve_working_set(loop: LoopArrays, work: Workspace, cursor: Cursor) -> int:
    """Select and solve a working set, or go on with a paused one. Returns the values read."""
    indices = cursor.problem
    p = indices[0]
    sets = work.sets
    solver = work.solver
    round_ = loop.round_
    n_read = 0
    if not cursor.is_in_newton[0]:
        working_set.select(
            loop.variables,
            indices,
            work.active,
            loop.extremes,
            round_,
            work.sizing,
            sets,
            work.taken,
            work.keys,
        )
        n_unsolved = solve_by_smo(
            sets,
            indices,
            round_,
            solver.gram,
            work.source,
            solver.table,
            solver.direction,
            solver.unsolved,
        )
        size = sets.sizes[p]
        n_read += size * (size + _VALUES_PER_SMO_VARIABLE * round_.progress[p].steps)
        if n_unsolved == 0:
            return n_read
        begin_newton(sets, p, solver.gram, work.source, solver.newton, True, 2 * MOST_IN_CACHE)
        n_read += solver.newton.basis.n_members[0] ** 3 // 6

    steps_before = round_.progress[p].steps
    cursor.is_in_newton[0] = take_newton_steps(
        sets, p, round_, solver.gram, work.source, solver.newton
    )
    return n_read + (round_.progress[p].steps - steps_before) * sets.sizes[p] ** 2


@helper
def _update(loop: LoopArrays, work: Workspace, indices: Ints) -> None:
    if take_moves(loop.variables, indices, work.active, work.sets, work.moves):
        _add_first_product(work, work.moves.products)
    end_round(
        loop.variables, indices, work.active, loop.extremes, work.moves, loop.round_, loop.shrinking
    )


@helper
def _check(loop: LoopArrays, work: Workspace, indices: Ints) -> int:
    """Check one problem in float64, and stop it or set its next goal. Returns the values read."""
    variables = loop.variables
    norm_bounds = loop.round_off.norm_bounds
    products = loop.check_products
    restore_feasibility(variables, indices, loop.rule.constants, norm_bounds)
    list_changes(variables, indices, loop.round_.requests, norm_bounds, loop.last_check, products)
    _add_first_product(work, products)
    no_stale_rows = work.taken[:0]
    restart(
        variables, indices, work.active, loop.extremes, products.out, no_stale_rows, loop.shrinking
    )
    no_row_errors = norm_bounds[:0]
    find_residuals(
        variables,
        indices,
        loop.form,
        loop.rule.constants,
        loop.extremes,
        loop.last_check.masses,
        loop.round_off,
        no_row_errors,
        loop.rule.tol,
        loop.residuals,
    )
    stopping.judge(
        variables, indices, loop.residuals, loop.monitors, loop.round_, loop.rule, False, loop.best
    )
    return (variables.starts[indices[0] + 1] - variables.starts[indices[0]]) ** 2


@helper(inline=False)
def _add_first_product(work: Workspace, products: Products) -> None:
    first = Products(
        products.rows, products.columns, products.weights, products.spans[:1], products.out
    )
    add_stored_products(work.source.stored, first, 0, 1, work.sums, work.is_read)
