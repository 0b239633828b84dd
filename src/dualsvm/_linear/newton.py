"""Newton's method on w, under the L2 penalty. Its steps depend little on C and on scale.

The squared losses are piecewise quadratic, so Newton steps with an exact line search end at their
optimum (Keerthi and DeCoste, JMLR 6, 2005). The kinks of the other losses are rounded by an
augmented Lagrangian, whose multipliers move from stage to stage while the rounding narrows (Yan and
Li, Optimization Methods and Software 35, 2020).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dualsvm._linear.design import Design, combine, multiply
from dualsvm._linear.gap import N_SUMS, ROW_GAP, objectives, sum_rows
from dualsvm._linear.problem import LinearProblem, limits_of
from dualsvm._linear.stages import (
    STAGE,
    StageRecords,
    first_stage,
    narrowed,
    next_length,
    note_step,
)
from dualsvm._linear.systems import System, is_small, solve_small
from dualsvm._qp.coordinate_descent import shrunk
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Writable

_ENTRIES_PER_CALL = 1 << 21


class _ByRow(NamedTuple):
    # Only ever updated, so that a small one keeps its relative precision.
    residual: Writable[Floats1D]
    centre: Writable[Floats1D]  # the stage's β / C
    beta: Writable[Floats1D]
    curvature: Writable[Floats1D]
    change: Writable[Floats1D]  # of X w along the direction
    best: Writable[Floats1D]


class _ByColumn(NamedTuple):
    w: Writable[Floats1D]
    combined: Writable[Floats1D]
    downhill: Writable[Floats1D]
    direction: Writable[Floats1D]
    best: Writable[Floats1D]


class Newton:
    def __init__(self, design: Design, problem: LinearProblem, w: Floats, beta: Floats, team: Team):
        self._design, self._problem = design, problem
        self._rows = rows = _ByRow(*np.zeros((len(_ByRow._fields), len(beta))))
        self._columns = columns = _ByColumn(*np.zeros((len(_ByColumn._fields), len(w))))
        self._system = None if is_small(design) else System(design, problem.form.is_squared, team)
        self._matrix = np.empty((len(w), len(w)) if self._system is None else (0, 0))
        self._sums, self._stage = np.empty(N_SUMS), np.zeros(1, STAGE)
        self.steps_per_call = 1 if self._system else 1 + _ENTRIES_PER_CALL // (len(beta) * len(w))
        columns.w[:] = columns.best[:] = w
        np.divide(beta, problem.cost, out=rows.centre, where=problem.cost > 0)
        self.refresh()
        first_stage(self._stage[0], design, problem, rows.residual)

    @property
    def is_stuck(self) -> bool:
        return bool(self._stage[0]["is_stuck"])

    def best(self) -> tuple[Floats, Floats]:
        return self._columns.best.copy(), self._rows.best.copy()

    def refresh(self) -> None:
        """Clear the residuals of drift, and forget the objectives that rested on them."""
        residual, stage = self._rows.residual, self._stage[0]
        multiply(self._design, self._columns.w, residual)
        np.subtract(self._problem.target, residual, out=residual)
        stage["primal"], stage["is_stuck"], self._is_linearised = np.inf, False, False

    def advance(self, goal: float, count: int) -> Floats:
        """Step until the relative gap meets `goal`. Returns each step's primal and dual."""
        rows, columns, trace = self._rows, self._columns, np.empty((count, 2))
        state = self._design, self._problem, rows, columns, self._stage, self._matrix, self._sums
        if not self._is_linearised:
            _linearise(*state[:4], self._stage[0]["width"], False)
            self._is_linearised = True
        if self._system is not None:
            columns.direction[:] = self._system.solve(rows.curvature, columns.downhill)
        return trace[: _steps(*state, goal, trace)]


@compiled(reorder_sums=True)
def _steps(
    design: Design,
    problem: LinearProblem,
    rows: _ByRow,
    columns: _ByColumn,
    stages: Writable[StageRecords],
    matrix: Writable[Floats2D],
    sums: Writable[Floats1D],
    goal: float,
    trace: Writable[Floats2D],
) -> int:
    stage, w = stages[0], columns.w
    for step in range(len(trace)):
        if len(matrix):
            solve_small(design, rows.curvature, columns.downhill, matrix, columns.direction)
        multiply(design, columns.direction, rows.change)
        length, decrement = _line_search(problem, rows, columns, stage.width)
        for j in range(len(w) if length else 0):
            w[j] += length * columns.direction[j]
        for i in range(len(rows.beta) if length else 0):
            rows.residual[i] -= length * rows.change[i]
        movement, n_changed = _linearise(design, problem, rows, columns, stage.width, False)
        sum_rows(problem, rows.residual, rows.beta, design.error_norms, 0.0, sums)
        primal, dual = objectives(sums, w, columns.combined, design.column_norms, False)
        is_exact = n_changed == 0 and len(matrix) > 0 and abs(length - 1) < 1e-3
        found = primal, dual, sums[ROW_GAP], decrement, movement
        keeps_w, keeps_beta, ends_stage = note_step(stage, found, is_exact, goal)
        for j in range(len(w) if keeps_w else 0):
            columns.best[j] = w[j]
        for i in range(len(rows.beta) if keeps_beta else 0):
            rows.best[i] = rows.beta[i]
        trace[step, 0], trace[step, 1] = stage.primal, stage.dual
        if ends_stage:
            for i in range(len(rows.beta)):
                rows.centre[i] = rows.beta[i] / max(problem.cost[i], 1e-300)
            stage.width = narrowed(stage)
            _linearise(design, problem, rows, columns, stage.width, True)
        if stage.is_stuck or stage.primal - stage.dual <= goal * stage.primal:
            return step + 1
    return len(trace)


@helper(reorder_sums=True)
def _share(problem: LinearProblem, rows: _ByRow, i: int, residual: float, width: float) -> Any:
    """β / C at this residual, its derivative, and what it would be without limits."""
    form = problem.form
    slope = 1 / (width + (0.5 if form.is_squared else 0.0))
    lowest, highest = limits_of(form, problem.target[i])
    shifted = residual + width * rows.centre[i]
    share = shrunk(shifted, form.epsilon) * slope
    is_free = (lowest < share) & (share < highest) & (abs(shifted) >= form.epsilon)
    unlimited = (shifted - math.copysign(form.epsilon, rows.centre[i])) * slope
    return min(max(share, lowest), highest), slope if is_free else 0.0, unlimited


@compiled(reorder_sums=True)
def _linearise(
    design: Design,
    problem: LinearProblem,
    rows: _ByRow,
    columns: _ByColumn,
    width: float,
    predicts: bool,
) -> tuple[float, int]:
    """Find the gradient and the curvatures.

    A stage's first step `predicts` that the same multipliers stay free. Returns how far they have
    moved in this stage, and how many curvatures have changed.
    """
    movement, n_changed = 0.0, 0
    for i in range(len(rows.beta)):
        share, slope, unlimited = _share(problem, rows, i, rows.residual[i], width)
        if predicts:
            slope = 1 / (width + 0.5 * problem.form.is_squared) * (rows.curvature[i] > 0)
            share = unlimited if slope else rows.centre[i]
        cost = problem.cost[i]
        movement += cost * width * (share - rows.centre[i]) ** 2
        n_changed += (cost * slope > 0) != (rows.curvature[i] > 0)
        rows.beta[i], rows.curvature[i] = cost * share, cost * slope
    combine(design, rows.beta, columns.combined)
    for j in range(len(columns.w)):
        columns.downhill[j] = columns.combined[j] - columns.w[j]
    return movement, n_changed


@helper(inline=False, reorder_sums=True)
def _line_search(
    problem: LinearProblem, rows: _ByRow, columns: _ByColumn, width: float
) -> tuple[float, float]:
    """The length at which the piecewise linear slope is 0, and the first slope's size."""
    search = (0.0, 0.0, np.inf, 0.0, 0.0, 0.0)
    for trial in range(60):
        length, slope, curvature = search[0], 0.0, 0.0
        for i in range(len(rows.beta)):
            change = rows.change[i]
            residual = rows.residual[i] - length * change
            share, rate, _ = _share(problem, rows, i, residual, width)
            slope -= problem.cost[i] * change * share
            curvature += problem.cost[i] * change * change * rate
        for j in range(len(columns.w)):
            change = columns.direction[j]
            slope += change * (columns.w[j] + length * change)
            curvature += change * change
        is_found, search = next_length(search, trial, slope, curvature)
        if is_found:
            return search[0], search[-1]
    return search[1], search[-1]
