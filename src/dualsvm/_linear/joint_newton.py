"""Newton's method on Crammer and Singer's problem, in the stages of an augmented Lagrangian.

A row adds curvature only if several of its multipliers are free, and then along their contrasts.
A row's "shares" are its multipliers over its cost, β / C.
"""

import math
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._linear import systems
from dualsvm._linear.design import Design
from dualsvm._linear.joint import joint_objectives, leads_of, project, residuals_of
from dualsvm._linear.problem import CrammerSinger
from dualsvm._linear.stages import (
    MOST_TRIALS,
    STAGE,
    StepReport,
    begin_stages,
    new_line_search,
    next_length,
    next_stage,
    note_step,
)
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import (
    Bools,
    Bools2D,
    Floats,
    Floats1D,
    Floats2D,
    Ints1D,
    Matrix,
    Writable,
)


def system_costs(design: Design, n_classes: int, n_free: float) -> tuple[float, float, float]:
    """The nanoseconds to solve by columns, to solve by rows, and for a conjugate gradient step."""
    width = design.width
    entries = design.row_entries
    order = width * n_classes
    by_columns = by_rows = math.inf
    if order <= systems.LARGEST_ORDER:
        by_columns = order**3 / 80 + n_free * width * (4 + width / 25) + 1e4 * n_classes**2
    if n_free < min(order, systems.LARGEST_ORDER):
        by_rows = n_free**3 / 80 + n_free**2 * (15 + entries / 30) + 2e5
    by_iteration = n_classes * (n_free * (10 + entries / 2) + 10 * width) + 1e5
    return by_columns, by_rows, by_iteration


class _ByRow(NamedTuple):
    codes: Ints1D
    cost: Floats1D
    centre: Floats2D  # The shares at the start of the stage, (n_rows, n_classes).
    residual: Floats2D  # As `residuals_of` gives them, (n_rows, n_classes).


class _Equations(NamedTuple):
    """Newton's equations, on the rows that have several free multipliers."""

    X: Matrix
    is_free: Bools  # (n_rows, n_classes)
    curvature: Floats  # (n_rows,)
    right: Floats  # (width, n_classes)


class JointNewton:
    """A `SecondOrderMethod`."""

    steps_per_call = 1

    def __init__(
        self, design: Design, joint: CrammerSinger, w: Floats, beta: Floats, pool: ThreadPool
    ) -> None:
        self._design = design
        self._joint = joint
        self._pool = pool
        self._w = w.copy()
        self._best_w = w
        self._best_beta = np.zeros_like(beta)
        cost = joint.cost
        centre = beta / np.maximum(cost, 1e-300)[:, None]
        self._rows = _ByRow(joint.codes, cost, centre, np.empty(beta.shape))
        self._shares = np.empty(beta.shape)
        self._is_free = np.zeros(beta.shape, bool)
        self._choice = systems.SolverChoice()
        self._stage = np.zeros(1, STAGE)[0]
        begin_stages(self._stage, design, joint.form, cost, residual_size=1.0)
        self.refresh()

    @property
    def is_stuck(self) -> bool:
        return bool(self._stage["is_stuck"])

    def best(self) -> tuple[Floats, Floats]:
        return self._best_w, self._best_beta

    def refresh(self) -> None:
        self._rows.residual[:] = residuals_of(self._design, self._joint, self._w)
        self._stage["primal"] = np.inf
        self._stage["is_stuck"] = False
        self._linearise()

    def advance(self, goal: float, count: int) -> Floats:
        design = self._design
        stage = self._stage
        codes, cost, centre, residual = self._rows
        direction = self._direction(self._combined - self._w)
        change = leads_of(design.times(direction), codes)
        penalty_slope = np.vdot(direction, self._w)
        penalty_curvature = np.vdot(direction, direction)
        scratch = self._shares[0]
        length, decrement = _line_search(
            self._rows, change, stage["smoothing"], penalty_slope, penalty_curvature, scratch
        )
        if length != 0:
            self._w = self._w + length * direction
            residual += length * change

        was_free = self._is_free.copy()
        beta = self._linearise()
        slack = -residual.min(axis=1)
        primal, dual = joint_objectives(design, self._joint, self._w, beta, slack, self._combined)
        report = StepReport(
            primal=primal,
            dual=dual,
            row_gap=cost @ slack - np.vdot(beta, residual),
            decrement=decrement,
            movement=stage["smoothing"] * cost @ np.square(self._shares - centre).sum(axis=1),
            is_exact=abs(length - 1) < 1e-3 and np.array_equal(was_free, self._is_free),
        )
        keeps_w, keeps_beta, ends_stage = note_step(stage, report, goal)
        if keeps_w:
            self._best_w = self._w
        if keeps_beta:
            self._best_beta = beta
        if ends_stage:
            centre[:] = self._shares
            next_stage(stage)
            self._linearise()
        return np.array([[stage["primal"], stage["dual"]]])

    def _linearise(self) -> Floats:
        """Find the shares, which of them are free, and Xᵀβ. Returns β."""
        _find_shares(self._rows, self._stage["smoothing"], self._shares, self._is_free)
        beta = self._rows.cost[:, None] * self._shares
        self._combined = self._design.transposed_times(beta)
        return beta

    def _direction(self, downhill: Floats) -> Floats:
        n_free = self._is_free.sum(axis=1)
        rows = np.flatnonzero(n_free > 1)
        if len(rows) == 0:
            return downhill
        curvature = self._rows.cost[rows] / self._stage["smoothing"]
        X = self._design.with_constant(rows)
        equations = _Equations(X, self._is_free[rows], curvature, downhill)
        n_contrasts = (n_free[rows] - 1).sum()
        by_columns, by_rows, by_iteration = system_costs(
            self._design, downhill.shape[1], n_contrasts
        )
        affordable = min(by_columns, by_rows) / by_iteration
        step = self._choice.iterated(partial(_iterate, equations, self._pool), affordable)
        if step is not None:
            return step
        if by_columns <= by_rows:
            return _solve_by_columns(equations, self._pool)
        return _solve_by_rows(equations)


def _solve_by_columns(equations: _Equations, pool: ThreadPool) -> Floats:
    """Factorise the Hessian, which has a block for each pair of classes."""
    X, is_free, curvature, right = equations
    width, n_classes = right.shape
    hessian = np.eye(right.size).reshape(n_classes, width, n_classes, width)
    factors = np.sqrt(curvature / is_free.sum(axis=1))
    X = sp.diags_array(factors) @ X if sp.issparse(X) else factors[:, None] * X
    is_free_by_class = is_free.T.copy()
    for first, second in combinations(range(n_classes), 2):
        pool.stop_if_cancelled()
        shared = np.flatnonzero(is_free_by_class[first] & is_free_by_class[second])
        if len(shared) > 0:
            block = _gram(X[shared].T)
            hessian[second, :, first] = -block
            hessian[first, :, first] += block
            hessian[second, :, second] += block
    solve = systems.factorised(hessian.reshape(right.size, -1), 0.0)
    return solve(right.T.ravel()).reshape(n_classes, width).T.copy()


def _solve_by_rows(equations: _Equations) -> Floats:
    """Use Woodbury's identity, over Helmert's orthonormal contrasts of each row's free classes."""
    X, is_free, curvature, right = equations
    ranks = is_free.cumsum(axis=1) - 1
    rows, classes = np.nonzero(is_free & (ranks > 0))
    rank = ranks[rows, classes]
    contrasts = (is_free[rows] & (ranks[rows] < rank[:, None])).astype(np.float64)
    contrasts[np.arange(len(rows)), classes] = -rank
    contrasts /= np.sqrt(rank * (rank + 1))[:, None]
    X = X[rows]
    solve = systems.factorised(_gram(X) * _gram(contrasts), 1 / curvature[rows])
    amounts = solve(np.vecdot(X @ right, contrasts))
    return np.asarray(right - X.T @ (amounts[:, None] * contrasts))


def _iterate(equations: _Equations, pool: ThreadPool, most_steps: int) -> tuple[Floats, int]:
    """Solve roughly by conjugate gradients. Returns the solution and the steps taken."""
    X, is_free, curvature, right = equations
    n_classes = right.shape[1]
    weights = np.where(is_free, curvature[:, None], 0.0)
    n_free = is_free.sum(axis=1)

    def product(vector: Floats) -> Floats:
        pool.stop_if_cancelled()
        values = X @ vector.reshape(right.shape)
        values -= (np.vecdot(values, is_free) / n_free)[:, None]
        return np.asarray(vector + (X.T @ (weights * values)).ravel())

    diagonal = 1 + systems.DIAGONAL_SHARE * ((X * X).T @ curvature) / n_classes
    by_entry = diagonal.repeat(n_classes)
    solution, n_steps = systems.conjugate_gradients(
        product, lambda vector: vector / by_entry, right.ravel(), most_steps
    )
    return solution.reshape(right.shape), n_steps


def _gram(X: Matrix) -> Floats:
    gram = X @ X.T
    return gram.toarray() if sp.issparse(gram) else gram


@compiled
def _find_shares(
    rows: _ByRow, smoothing: float, shares: Writable[Floats2D], is_free: Writable[Bools2D]
) -> None:
    """Write `shares` and `is_free`, which are both (n_rows, n_classes)."""
    n_classes = shares.shape[1]
    for i in range(len(shares)):
        own = rows.codes[i]
        for m in range(n_classes):
            shares[i, m] = rows.centre[i, m] + rows.residual[i, m] / smoothing
        project(shares[i], own, 1.0)
        for m in range(n_classes):
            bound = 1.0 if m == own else 0.0
            is_free[i, m] = (shares[i, m] < bound) & (rows.cost[i] > 0)


@compiled
def _line_search(
    rows: _ByRow,
    change: Floats2D,
    smoothing: float,
    penalty_slope: float,
    penalty_curvature: float,
    shares: Writable[Floats1D],
) -> tuple[float, float]:
    """The step length at which the slope is 0, and Newton's decrement.

    `change` (n_rows, n_classes) is what a whole step adds to the residuals. `shares` (n_classes,)
    is scratch space.
    """
    search = new_line_search()
    for trial in range(MOST_TRIALS):
        length = search.length
        slope = penalty_slope + length * penalty_curvature
        curvature = penalty_curvature
        for i in range(len(change)):
            own = rows.codes[i]
            cost = rows.cost[i]
            for m in range(len(shares)):
                residual = rows.residual[i, m] + length * change[i, m]
                shares[m] = rows.centre[i, m] + residual / smoothing
            project(shares, own, 1.0)
            # The row's curvature is the scatter of the changes among its free classes.
            total = squares = n_free = 0.0
            for m in range(len(shares)):
                slope += cost * shares[m] * change[i, m]
                if shares[m] < (1.0 if m == own else 0.0):
                    total += change[i, m]
                    squares += change[i, m] ** 2
                    n_free += 1
            curvature += cost / smoothing * max(squares - total * total / n_free, 0.0)
        is_found, search = next_length(search, trial, slope, curvature)
        if is_found:
            return search.length, search.decrement
    return search.low, search.decrement
