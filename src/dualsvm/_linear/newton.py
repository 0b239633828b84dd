"""Newton's method on w, under the L2 penalty. Its steps depend little on C and on scale.

The squared losses are piecewise quadratic, so Newton steps with an exact line search end at their
optimum (Keerthi and DeCoste, JMLR 6, 2005). The kinks of the other losses are rounded by an
augmented Lagrangian, whose multipliers move from stage to stage while the rounding narrows (Yan and
Li, Optimization Methods and Software 35, 2020).

A row's "share" is its multiplier over its cost, β / C.
"""

import math
from typing import NamedTuple

import numpy as np

from dualsvm._linear.design import Design, combine, multiply
from dualsvm._linear.gap import N_SUMS, ROW_GAP, objectives, sum_rows
from dualsvm._linear.problem import LinearProblem, limits_of
from dualsvm._linear.stages import (
    MOST_TRIALS,
    STAGE,
    StageRecords,
    StepReport,
    begin_stages,
    new_line_search,
    next_length,
    next_stage,
    note_step,
)
from dualsvm._linear.systems import System, is_small, solve_small
from dualsvm._qp.coordinate_descent import shrunk
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Writable

_ENTRIES_PER_CALL = 1 << 21


class _ByRow(NamedTuple):
    """Arrays of shape (n_rows,)."""

    # Steps update the residuals in place, so that a small one keeps its relative precision.
    residual: Writable[Floats1D]
    centre: Writable[Floats1D]  # The shares at the start of the stage.
    beta: Writable[Floats1D]
    curvature: Writable[Floats1D]
    change: Writable[Floats1D]  # X times the direction.
    best_beta: Writable[Floats1D]


class _ByColumn(NamedTuple):
    """Arrays of shape (width,)."""

    w: Writable[Floats1D]
    combined: Writable[Floats1D]  # Xᵀβ.
    downhill: Writable[Floats1D]  # The negative gradient.
    direction: Writable[Floats1D]
    best_w: Writable[Floats1D]


class Newton:
    """A `SecondOrderMethod`. A small problem takes many steps in each compiled call."""

    def __init__(
        self, design: Design, problem: LinearProblem, w: Floats, beta: Floats, pool: ThreadPool
    ):
        self._design = design
        self._problem = problem
        self._rows = _ByRow._make(np.zeros((len(_ByRow._fields), len(beta))))
        self._columns = _ByColumn._make(np.zeros((len(_ByColumn._fields), len(w))))
        self._sums = np.empty(N_SUMS)
        self._stages = np.zeros(1, STAGE)
        self._system: System | None = None
        if is_small(design):
            self._matrix = np.empty((len(w), len(w)))
            self.steps_per_call = 1 + _ENTRIES_PER_CALL // (len(beta) * len(w))
        else:
            self._system = System(design, problem.form.is_squared, pool)
            self._matrix = np.empty((0, 0))
            self.steps_per_call = 1

        form, _, cost = problem
        self._columns.w[:] = w
        self._columns.best_w[:] = w
        np.divide(beta, cost, out=self._rows.centre, where=cost > 0)
        self.refresh()
        residual_size = 1.0
        if not (form.is_hinge or form.is_squared):
            residual_size = float(cost @ np.abs(self._rows.residual) / cost.sum()) or 1.0
        begin_stages(self._stages[0], design, form, cost, residual_size)

    @property
    def is_stuck(self) -> bool:
        return bool(self._stages[0]["is_stuck"])

    def best(self) -> tuple[Floats, Floats]:
        return self._columns.best_w.copy(), self._rows.best_beta.copy()

    def refresh(self) -> None:
        residual = self._rows.residual
        multiply(self._design, self._columns.w, residual)
        np.subtract(self._problem.target, residual, out=residual)
        self._stages["primal"] = np.inf
        self._stages["is_stuck"] = False
        self._is_linearised = False

    def advance(self, goal: float, count: int) -> Floats:
        rows = self._rows
        columns = self._columns
        if not self._is_linearised:
            smoothing = self._stages[0]["smoothing"]
            _linearise(self._design, self._problem, rows, columns, smoothing, False)
            self._is_linearised = True
        if self._system is not None:
            columns.direction[:] = self._system.solve(rows.curvature, columns.downhill)
        trace = np.empty((count, 2))
        n_steps = _take_steps(
            self._design,
            self._problem,
            rows,
            columns,
            self._stages,
            self._matrix,
            self._sums,
            goal,
            trace,
        )
        return trace[:n_steps]


@compiled(reorder_sums=True)
def _take_steps(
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
    """Step until the relative gap meets `goal`, and return the number of steps.

    It updates `rows`, `columns` and `stages` (1,), and writes the best primal and dual after each
    step to `trace` (most_steps, 2). `matrix` (width, width) and `sums` (N_SUMS,) are scratch
    space. If `matrix` is empty, the caller has set the direction of the one step.
    """
    stage = stages[0]
    w = columns.w
    solves_here = len(matrix) > 0
    for step in range(len(trace)):
        if solves_here:
            solve_small(design, rows.curvature, columns.downhill, matrix, columns.direction)
        multiply(design, columns.direction, rows.change)
        length, decrement = _line_search(problem, rows, columns, stage.smoothing)
        if length != 0:
            for j in range(len(w)):
                w[j] += length * columns.direction[j]
            for i in range(len(rows.beta)):
                rows.residual[i] -= length * rows.change[i]
        movement, n_changed = _linearise(design, problem, rows, columns, stage.smoothing, False)
        sum_rows(problem, rows.residual, rows.beta, design.error_norms, 0.0, sums)
        primal, dual = objectives(sums, w, columns.combined, design.column_norms, False)

        is_exact = n_changed == 0 and solves_here and abs(length - 1) < 1e-3
        report = StepReport(primal, dual, sums[ROW_GAP], decrement, movement, is_exact)
        keeps_w, keeps_beta, ends_stage = note_step(stage, report, goal)
        if keeps_w:
            for j in range(len(w)):
                columns.best_w[j] = w[j]
        if keeps_beta:
            for i in range(len(rows.beta)):
                rows.best_beta[i] = rows.beta[i]
        trace[step, 0] = stage.primal
        trace[step, 1] = stage.dual
        if ends_stage:
            for i in range(len(rows.beta)):
                rows.centre[i] = rows.beta[i] / max(problem.cost[i], 1e-300)
            next_stage(stage)
            _linearise(design, problem, rows, columns, stage.smoothing, True)
        if stage.is_stuck or stage.primal - stage.dual <= goal * stage.primal:
            return step + 1
    return len(trace)


@helper(reorder_sums=True)
def _free_slope(problem: LinearProblem, smoothing: float) -> float:
    """The derivative of a share with respect to the residual, while it is between its limits."""
    return 1 / (smoothing + (0.5 if problem.form.is_squared else 0.0))


@helper(reorder_sums=True)
def _share(
    problem: LinearProblem, rows: _ByRow, i: int, residual: float, smoothing: float
) -> tuple[float, float, float]:
    """Row i's share at this residual, its derivative, and what it would be without limits."""
    form = problem.form
    slope = _free_slope(problem, smoothing)
    lowest, highest = limits_of(form, problem.target[i])
    shifted = residual + smoothing * rows.centre[i]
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
    smoothing: float,
    keeps_free_set: bool,
) -> tuple[float, int]:
    """Write `rows.beta`, `rows.curvature`, `columns.combined` and `columns.downhill`.

    A stage's first step sets `keeps_free_set`, to guess that the same multipliers stay free.
    Returns how far the multipliers have moved in this stage, and how many rows have become free or
    ceased to be.
    """
    movement = 0.0
    n_changed = 0
    for i in range(len(rows.beta)):
        was_free = rows.curvature[i] > 0
        share, slope, unlimited = _share(problem, rows, i, rows.residual[i], smoothing)
        if keeps_free_set:
            slope = _free_slope(problem, smoothing) if was_free else 0.0
            share = unlimited if was_free else rows.centre[i]
        cost = problem.cost[i]
        movement += cost * smoothing * (share - rows.centre[i]) ** 2
        n_changed += 1 if (cost * slope > 0) != was_free else 0
        rows.beta[i] = cost * share
        rows.curvature[i] = cost * slope
    combine(design, rows.beta, columns.combined)
    for j in range(len(columns.w)):
        columns.downhill[j] = columns.combined[j] - columns.w[j]
    return movement, n_changed


@helper(inline=False, reorder_sums=True)
def _line_search(
    problem: LinearProblem, rows: _ByRow, columns: _ByColumn, smoothing: float
) -> tuple[float, float]:
    """The step length at which the piecewise linear slope is 0, and Newton's decrement."""
    search = new_line_search()
    for trial in range(MOST_TRIALS):
        length = search.length
        slope = curvature = 0.0
        for i in range(len(rows.beta)):
            change = rows.change[i]
            residual = rows.residual[i] - length * change
            share, share_slope, _ = _share(problem, rows, i, residual, smoothing)
            slope -= problem.cost[i] * change * share
            curvature += problem.cost[i] * change * change * share_slope
        for j in range(len(columns.w)):
            change = columns.direction[j]
            slope += change * (columns.w[j] + length * change)
            curvature += change * change
        is_found, search = next_length(search, trial, slope, curvature)
        if is_found:
            return search.length, search.decrement
    return search.low, search.decrement
