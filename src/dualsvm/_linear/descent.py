"""The course of dual coordinate descent: shrinking, when to check, and when to leave it."""

import math
from collections.abc import Sequence

import numpy as np

from dualsvm._linear.design import Design
from dualsvm._linear.dual_descent import GAIN, GAP, SLOPE, Descent
from dualsvm._linear.run import LinearRun
from dualsvm._qp.sweeps import ROW_COST, Sweeper
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Bools, Ints

_FALL = 0.03  # of the gap, after which the shrunk rows are visited again
_STEPS_SHRUNK = 3  # or after so many steps
_WINDOW = 4  # steps, at least, over which the rate of convergence is measured
_TRIAL = 0.1  # of the cost of Newton's method, which may be spent before that rate counts
_MOST_STEPS = 500  # the default max_iter must leave enough for Newton's method


def sweep_cost(design: Design, entry_cost: float) -> float:
    """Nanoseconds for a row."""
    return ROW_COST + entry_cost * design.row_entries


def descend(
    method: Descent, design: Design, runs: Sequence[LinearRun], rival_cost: float, team: Team
) -> None:
    """Until all are done, or Newton's method at `rival_cost` each would finish them sooner.

    A step is at least the work of a sweep over all rows, however many shorter sweeps that makes.
    """
    settings, n_rows = runs[0].settings, len(method.rows)
    sweeper = Sweeper(method.gains, sweep_cost(design, method.entry_cost), settings.seed, team)
    step_cost, goal = sweeper.cost_of(n_rows), settings.goal
    is_open, sums = np.array([not run.is_done for run in runs]), np.zeros((3, len(runs)))
    is_live, order, clearance = is_open.copy(), method.rows, math.inf
    sums[GAIN] = [run.bounds.dual for run in runs]
    whole_gap, whole_step, trend = 0.0, 0.0, list[float]()

    def visit(rows: Ints) -> int:
        return method.sweep(rows, clearance, is_live, sums)

    while is_open.any() and min(run.steps_left(team) for run in runs) > 0:
        is_whole, sums[GAP], sums[SLOPE] = len(order) == n_rows, 0, 0
        order = sweeper.sweep(visit, order)
        duals, primals = sums[GAIN].copy(), sums[GAIN] + sums[GAP]
        gaps = sums[GAP] / np.maximum(
            duals, 1e-300
        )  # over the primal, a large gap would hardly fall
        gap, clearance = float(gaps[is_open].max()), float(sums[SLOPE].max())
        if gap > goal:
            sweeper.revisit(visit, order)
        if (step := sweeper.spent / step_cost) > len(trend):
            trend.append(min([math.inf, *trend[-1:]]))
            for p in np.flatnonzero(is_open).tolist():
                runs[p].note([(primals[p], duals[p])])
        if is_whole:
            whole_gap, whole_step, trend[-1] = gap, step, min(trend[-1], gap)
            is_live = is_open & (gaps > goal / 4)
            if not gap > goal:
                _check(method, runs, is_open)
                is_live, goal = is_open.copy(), goal / 2
                if not is_open.any() or goal < settings.goal / 32:
                    return
            elif _should_leave(trend, step, goal, rival_cost * (gaps > goal).sum() / step_cost):
                break
        elif gap <= max(goal / 2, _FALL * whole_gap) or step > whole_step + _STEPS_SHRUNK:
            order = method.rows
    if is_open.any():
        _check(method, runs, is_open)


def _check(method: Descent, runs: Sequence[LinearRun], is_open: Bools) -> None:
    for p, answer in zip(
        np.flatnonzero(is_open).tolist(), method.check(is_open.copy()), strict=True
    ):
        runs[p].offer(*answer)
        is_open[p] = not runs[p].is_done


def _should_leave(trend: list[float], spent: float, goal: float, rival: float) -> bool:
    """`trend` has the least relative gap up to each step. The costs are in whole sweeps."""
    window = max(_WINDOW, len(trend) // 3)
    if len(trend) >= _MOST_STEPS or spent >= 2 * rival:
        return True
    if len(trend) <= window or spent <= min(_TRIAL * rival, _MOST_STEPS / 10):
        return False
    rate = math.log(trend[-1 - window] / trend[-1]) / window
    return math.log(trend[-1] / goal) > rate * min(rival * len(trend) / spent, 2 * _MOST_STEPS)
