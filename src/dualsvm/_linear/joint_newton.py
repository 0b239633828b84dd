"""Newton's method on Crammer and Singer's problem, in the stages of an augmented Lagrangian.

A row adds curvature only if several of its multipliers are free, and then along their contrasts.
"""

import math
from itertools import combinations

import numpy as np
import scipy.sparse as sp

from dualsvm._linear import systems
from dualsvm._linear.design import Design
from dualsvm._linear.joint import joint_objectives, leads_of, project, residuals_of
from dualsvm._linear.problem import CrammerSinger, LinearForm, LinearProblem
from dualsvm._linear.stages import (
    STAGE,
    first_stage,
    narrowed,
    next_length,
    note_step,
)
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import Team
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
    """Nanoseconds by columns, by free contrasts, and for a step of conjugate gradients."""
    order, width, entries = design.width * n_classes, design.width, design.row_entries
    by_columns = order**3 / 80 + n_free * width * (4 + width / 25) + 1e4 * n_classes**2
    by_rows = n_free**3 / 80 + n_free**2 * (15 + entries / 30) + 2e5
    return (
        by_columns if order <= systems.LARGEST_ORDER else math.inf,
        by_rows if n_free < min(order, systems.LARGEST_ORDER) else math.inf,
        n_classes * (n_free * (10 + entries / 2) + 10 * width) + 1e5,
    )


class JointNewton:
    steps_per_call = 1

    def __init__(
        self, design: Design, joint: CrammerSinger, w: Floats, beta: Floats, team: Team
    ) -> None:
        self._design, self._joint, self._team, self._cost = design, joint, team, joint.cost
        self._w, self._best = w.copy(), (w, np.zeros_like(beta))
        self._centre = beta / np.maximum(self._cost, 1e-300)[:, None]
        self._shares, self._is_free = np.empty(beta.shape), np.zeros(beta.shape, bool)
        self._stage, self._choice = np.zeros(1, STAGE)[0], systems.Choice()
        hinge = LinearProblem(LinearForm(is_hinge=True, is_squared=False), self._cost, self._cost)
        first_stage(self._stage, design, hinge, self._cost)
        self.refresh()

    @property
    def is_stuck(self) -> bool:
        return bool(self._stage["is_stuck"])

    def best(self) -> tuple[Floats, Floats]:
        return self._best

    def refresh(self) -> None:
        self._residual = residuals_of(self._design, self._joint, self._w)
        self._stage["primal"], self._stage["is_stuck"] = np.inf, False
        self._linearise()

    def advance(self, goal: float, count: int) -> Floats:
        design, joint, stage, cost = self._design, self._joint, self._stage, self._cost
        direction = self._direction(self._combined - self._w)
        change = leads_of(design.times(direction), joint.codes)
        rows = joint.codes, cost, self._centre, self._residual, change, stage["width"]
        penalty = np.vdot(direction, self._w), np.vdot(direction, direction)
        length, decrement = _line_search(*rows, *penalty, self._shares[0])
        if length:
            self._w = self._w + length * direction
            self._residual += length * change
        was_free = self._is_free.copy()
        beta, slack = self._linearise(), -self._residual.min(axis=1)
        primal, dual = joint_objectives(design, joint, self._w, beta, slack, self._combined)
        movement = stage["width"] * cost @ np.square(self._shares - self._centre).sum(axis=1)
        found = primal, dual, cost @ slack - np.vdot(beta, self._residual), decrement, movement
        is_exact = abs(length - 1) < 1e-3 and np.array_equal(was_free, self._is_free)
        keeps_w, keeps_beta, ends_stage = note_step(stage, found, is_exact, goal)
        self._best = self._w if keeps_w else self._best[0], beta if keeps_beta else self._best[1]
        if ends_stage:
            self._centre, stage["width"] = self._shares.copy(), narrowed(stage)
            self._linearise()
        return np.array([[stage["primal"], stage["dual"]]])

    def _linearise(self) -> Floats:
        rows = self._joint.codes, self._cost, self._centre, self._residual
        _find_shares(*rows, self._stage["width"], self._shares, self._is_free)
        beta = self._cost[:, None] * self._shares
        self._combined = self._design.transposed_times(beta)
        return beta

    def _direction(self, right: Floats) -> Floats:
        design, counts = self._design, self._is_free.sum(axis=1)
        if not len(rows := np.flatnonzero(counts > 1)):
            return right
        is_free, curvature = self._is_free[rows], self._cost[rows] / self._stage["width"]
        terms = design.with_constant(rows), is_free, curvature, right
        by_columns, by_rows, each = system_costs(design, right.shape[1], (counts[rows] - 1).sum())
        affordable = min(by_columns, by_rows) / each
        step = self._choice.iterated(lambda most: _iterate(*terms, most, self._team), affordable)
        if step is None:
            step = _by_columns(*terms, self._team) if by_columns <= by_rows else _by_rows(*terms)
        return step


def _by_columns(X: Matrix, is_free: Bools, curvature: Floats, right: Floats, team: Team) -> Floats:
    width, n_classes = right.shape
    matrix = np.eye(right.size).reshape(n_classes, width, n_classes, width)
    X, by_class = _scaled(X, np.sqrt(curvature / is_free.sum(axis=1))), is_free.T.copy()
    for first, second in combinations(range(n_classes), 2):
        team.stop_if_cancelled()
        if len(shared := np.flatnonzero(by_class[first] & by_class[second])):
            block = _gram(X[shared].T)
            matrix[second, :, first] = -block
            matrix[first, :, first] += block
            matrix[second, :, second] += block
    step = systems.factorised(matrix.reshape(right.size, -1), 0.0)(right.T.ravel())
    return step.reshape(n_classes, width).T.copy()


def _by_rows(X: Matrix, is_free: Bools, curvature: Floats, right: Floats) -> Floats:
    """Woodbury's identity, over Helmert's orthonormal contrasts of each row's free classes."""
    ranks = is_free.cumsum(axis=1) - 1
    rows, classes = np.nonzero(is_free & (ranks > 0))
    rank = ranks[rows, classes]
    contrasts = 1.0 * (is_free[rows] & (ranks[rows] < rank[:, None]))
    contrasts[np.arange(len(rows)), classes] = -rank
    contrasts /= np.sqrt(rank * (rank + 1))[:, None]
    X = X[rows]
    matrix = _gram(X) * _gram(contrasts)
    sizes = systems.factorised(matrix, 1 / curvature[rows])(np.vecdot(X @ right, contrasts))
    return np.asarray(right - X.T @ (sizes[:, None] * contrasts))


def _iterate(
    X: Matrix, is_free: Bools, curvature: Floats, right: Floats, most: int, team: Team
) -> tuple[Floats, int]:
    weights, counts = is_free * curvature[:, None], is_free.sum(axis=1)

    def product(vector: Floats) -> Floats:
        team.stop_if_cancelled()
        values = X @ vector.reshape(right.shape)
        values -= (np.vecdot(values, is_free) / counts)[:, None]
        return np.asarray(vector + (X.T @ (weights * values)).ravel())

    diagonal = 1 + systems.DIAGONAL_SHARE * ((X * X).T @ curvature) / right.shape[1]
    step, used = systems.conjugate_gradients(
        product, diagonal.repeat(right.shape[1]), right.ravel(), most
    )
    return step.reshape(right.shape), used


def _scaled(X: Matrix, factors: Floats) -> Floats:
    return sp.diags_array(factors) @ X if sp.issparse(X) else factors[:, None] * X


def _gram(X: Matrix) -> Floats:
    gram = X @ X.T
    return gram.toarray() if sp.issparse(gram) else gram


@compiled
def _find_shares(
    codes: Ints1D,
    cost: Floats1D,
    centre: Floats2D,
    residual: Floats2D,
    width: float,
    shares: Writable[Floats2D],
    is_free: Writable[Bools2D],
) -> None:
    """β / C."""
    for i in range(len(codes)):
        for m in range(shares.shape[1]):
            shares[i, m] = centre[i, m] + residual[i, m] / width
        project(shares[i], codes[i], 1.0)
        for m in range(shares.shape[1]):
            is_free[i, m] = (shares[i, m] < (m == codes[i])) & (cost[i] > 0)


@compiled
def _line_search(
    codes: Ints1D,
    cost: Floats1D,
    centre: Floats2D,
    residual: Floats2D,
    change: Floats2D,
    width: float,
    penalty_slope: float,
    penalty_curvature: float,
    shares: Writable[Floats1D],
) -> tuple[float, float]:
    search = (0.0, 0.0, np.inf, 0.0, 0.0, 0.0)
    for trial in range(60):
        length = search[0]
        slope, curvature = penalty_slope + length * penalty_curvature, penalty_curvature
        for i in range(len(codes)):
            for m in range(len(shares)):
                shares[m] = centre[i, m] + (residual[i, m] + length * change[i, m]) / width
            project(shares, codes[i], 1.0)
            total = squares = count = 0.0
            for m in range(len(shares)):
                slope += cost[i] * shares[m] * change[i, m]
                if shares[m] < (m == codes[i]):
                    total, squares = total + change[i, m], squares + change[i, m] ** 2
                    count += 1
            curvature += cost[i] / width * max(squares - total * total / count, 0.0)
        is_found, search = next_length(search, trial, slope, curvature)
        if is_found:
            return search[0], search[-1]
    return search[1], search[-1]
