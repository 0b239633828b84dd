"""The loop of dual coordinate descent: shrinking, when to check, and when to leave it."""

import math
from collections.abc import Sequence

import numpy as np

from dualsvm._linear.design import Design
from dualsvm._linear.dual_descent import GAIN, GAP, SLOPE, Descent
from dualsvm._linear.run import LinearRun
from dualsvm._qp.sweeps import ROW_COST, Sweeper
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Bools, Ints

# The shrunk rows are visited again once the gap has fallen to this share, or after so many steps.
_FALL = 0.03
_STEPS_SHRUNK = 3
_SHORTEST_WINDOW = 4  # The steps over which the rate of convergence is measured.
_TRIAL_SHARE = 0.1  # This share of the cost of Newton's method is spent before that rate counts.
_MOST_STEPS = 500  # The default max_iter must leave enough for Newton's method.
_MOST_TIGHTENING = 32  # If checks fail at a goal so much finer, the sweeps are misled by round-off.


def sweep_cost(design: Design, entry_cost: float) -> float:
    """The nanoseconds that a sweep spends on a row."""
    return ROW_COST + entry_cost * design.row_entries


def descend(
    method: Descent, design: Design, runs: Sequence[LinearRun], newton_cost: float, pool: ThreadPool
) -> None:
    """Sweep until all runs are done, or Newton's method would finish them sooner.

    `newton_cost` is in nanoseconds for each run. A step is the work of at least one sweep over all
    rows, however many shorter sweeps that makes.
    """
    n_rows = len(method.rows)
    seed = runs[0].settings.seed
    sweeper = Sweeper(method.gains, sweep_cost(design, method.entry_cost), seed, pool)
    step_cost = sweeper.cost_of(n_rows)
    goal = min(run.goal for run in runs)
    is_open = np.array([not run.is_done for run in runs])
    is_stepping = is_open.copy()
    sums = np.zeros((3, len(runs)))
    sums[GAIN] = [run.bounds.dual for run in runs]
    order = method.rows
    clearance = math.inf
    # These two are from the last sweep over all rows.
    whole_gap = 0.0
    whole_step = 0.0
    least_gaps: list[float] = []

    def visit(rows: Ints) -> int:
        return method.sweep(rows, clearance, is_stepping, sums)

    while is_open.any() and min(run.steps_left(pool) for run in runs) > 0:
        is_whole = len(order) == n_rows
        sums[GAP] = 0
        sums[SLOPE] = 0
        order = sweeper.sweep(visit, order)
        duals = sums[GAIN].copy()
        primals = duals + sums[GAP]
        # The gaps are taken over the dual, since over the primal a large one would hardly fall.
        gaps = sums[GAP] / np.maximum(duals, 1e-300)
        gap = float(gaps[is_open].max())
        clearance = float(sums[SLOPE].max())
        if gap > goal:
            sweeper.revisit(visit, order)
        step = sweeper.spent / step_cost
        if step > len(least_gaps):
            least_gaps.append(least_gaps[-1] if least_gaps else math.inf)
            for index in np.flatnonzero(is_open).tolist():
                runs[index].count_step(primals[index], duals[index])
        if not is_whole:
            if gap <= max(goal / 2, _FALL * whole_gap) or step > whole_step + _STEPS_SHRUNK:
                order = method.rows
            continue

        whole_gap = gap
        whole_step = step
        # A sweep's own gap can round to 0 or below. Under the goal, only a check can be trusted.
        least_gaps[-1] = min(least_gaps[-1], max(gap, goal))
        if gap > goal:
            is_stepping = is_open & (gaps > goal / 4)
            rival_steps = newton_cost * np.count_nonzero(gaps > goal) / step_cost
            if _should_leave(least_gaps, step, goal, rival_steps):
                break
        else:
            _check(method, runs, is_open)
            is_stepping = is_open.copy()
            wanted = min(run.goal for run in runs)
            goal = min(goal / 2, wanted)
            if not is_open.any() or goal < wanted / _MOST_TIGHTENING:
                return
    if is_open.any():
        _check(method, runs, is_open)


def _check(method: Descent, runs: Sequence[LinearRun], is_open: Bools) -> None:
    """Offer each open run its answer, and update `is_open`."""
    indices = np.flatnonzero(is_open).tolist()
    for index, (w, beta, bounds) in zip(indices, method.check(is_open.copy()), strict=True):
        runs[index].offer(w, beta, bounds)
        is_open[index] = not runs[index].is_done


def _should_leave(least_gaps: list[float], spent: float, goal: float, rival: float) -> bool:
    """`least_gaps` has the least relative gap up to each step. The costs are in whole sweeps."""
    n_steps = len(least_gaps)
    window = max(_SHORTEST_WINDOW, n_steps // 3)
    if n_steps >= _MOST_STEPS or spent >= 2 * rival:
        return True
    if n_steps <= window or spent <= min(_TRIAL_SHARE * rival, _MOST_STEPS / 10):
        return False
    rate = math.log(least_gaps[-1 - window] / least_gaps[-1]) / window
    affordable_steps = min(rival * n_steps / spent, 2 * _MOST_STEPS)
    return math.log(least_gaps[-1] / goal) > rate * affordable_steps
