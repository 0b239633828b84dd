"""Interior-point steps for the L1 penalty, for where a large C or unlike columns stall descent.

With w = p − q, α = tβ and u = Xᵀβ, the optimum has α, p and q complementary to the slacks
t f + α/(2C) − 1, 1 − u and 1 + u. Mehrotra's predictor and corrector (1992) solve that on a working
set of columns, which grows until no other has |u| > 1.
"""

import math

import numpy as np

from dualsvm._linear import systems
from dualsvm._linear.design import Design, design_of, matrix_of
from dualsvm._linear.gap import bounds_from
from dualsvm._linear.problem import LinearProblem
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints

_FEWEST_COLUMNS = 512
# Columns whose means are so many times their spread look alike in a Gram matrix.
_FAR_OFFSET = 1e5
_STEPS = 40  # that it usually takes
_IDLE_STEPS, _LONGEST_RUN = 6, 150


def interior_cost(design: Design, n_used: int) -> float:
    """Nanoseconds, from a w with so many weights."""
    n_rows, width = design.rows.n_rows, min(design.width, max(_FEWEST_COLUMNS, 2 * n_used))
    if (order := min(n_rows, width)) > systems.LARGEST_ORDER:
        return math.inf
    entries = design.row_entries * math.sqrt(width / design.width)
    gram = n_rows * min(entries**2, width * (2 + order / 50))
    return _STEPS * (3e5 + order**3 / 80 + gram + 8 * len(design.rows.values))


class L1Interior:
    steps_per_call = 1

    def __init__(self, design: Design, problem: LinearProblem, w: Floats, beta: Floats, team: Team):
        self._design, self._problem, self._team = design, problem, team
        self._rows, self._columns = np.flatnonzero(problem.cost), np.flatnonzero(w[:-1])
        self._best, self._objectives = [w, beta], [math.inf, 0.0]
        self.is_stuck, self._idle, self._steps = False, 0, 0
        self._widen(np.abs(self._judge(w, beta)))

    def best(self) -> tuple[Floats, Floats]:
        return self._best[0], self._best[1]

    def refresh(self) -> None:
        """Each step is judged afresh."""

    def advance(self, goal: float, count: int) -> Floats:
        if self.is_stuck:
            return np.array([self._objectives])
        before, own_before = self._objectives[0] - self._objectives[1], self._x @ self._z
        has_moved = self._step()
        (alpha, p, q), (_, below, above) = self._parts(self._x), self._parts(self._z)
        w, beta = np.zeros(self._design.width), np.zeros(len(self._problem.cost))
        beta[self._rows] = self._signs * alpha
        # Of a weight and its slack one goes to 0.
        is_used = np.abs(p - q) * self._sizes > 1e-3 * np.minimum(below, above)
        w[np.append(self._columns, -1)] = (p - q) * is_used
        pull, (primal, dual) = np.abs(self._judge(w, beta)), self._objectives
        own_gap, self._steps = self._x @ self._z, self._steps + 1
        is_solved = not has_moved or own_gap < 0.01 * (primal - dual) or self._steps > _LONGEST_RUN
        is_closing = 1e-18 * primal < own_gap < 0.9 * own_before or primal - dual < 0.9 * before
        self._idle = self._idle + 1 if is_solved and not is_closing else 0
        pull[self._columns] = 0
        if is_solved and (pull[:-1] > 1).any():
            self._widen(pull)
        self.is_stuck |= self._idle >= _IDLE_STEPS
        return np.array([self._objectives])

    def _judge(self, w: Floats, beta: Floats) -> Floats:
        """Keep each if it is the best. Returns u."""
        design, u = self._design, self._design.combined(beta)
        values = design.values(w)
        least = (self._problem.target * values)[self._rows].min()
        for scale in (1.0, 1 / least) if 0.5 < least < 1 else (1.0,):  # the second leaves no slack
            primal, dual = bounds_from(design, self._problem, scale * w, beta, scale * values, u)[
                :2
            ]
            if primal <= self._objectives[0]:
                self._best[0], self._objectives[0] = scale * w, primal
        if dual >= self._objectives[1]:
            self._best[1], self._objectives[1] = beta, dual
        return u

    def _widen(self, pull: Floats) -> None:
        """Add the columns with the largest |u|, and start again."""
        design, (_, target, cost), count = self._design, self._problem, len(self._columns)
        most = design.width if len(self._rows) <= systems.LARGEST_ORDER else systems.LARGEST_ORDER
        if count >= most:
            self.is_stuck = True
            return
        pull[self._columns] = np.inf
        self._columns = np.sort(
            np.argsort(-pull[:-1])[: min(most, max(_FEWEST_COLUMNS, 2 * count))]
        )
        self._own = own = _part_of(design, self._rows, self._columns, self._team)
        self._has_offset_columns = np.count_nonzero(own.offsets() > _FAR_OFFSET) > 1
        self._signs, self._ridge = target[self._rows], 0.5 / cost[self._rows]
        self._sizes = np.where(own.column_norms > 0, own.column_norms / len(self._rows) ** 0.5, 1)
        # The primal bounds ‖w‖₁ and Σα / 2. A start far below the optimum's size would jam.
        size, cost = self._objectives[0], cost[self._rows]
        alpha = cost * min(2.0, 10 * size / cost.sum())
        self._x = np.concatenate([alpha, np.full(2 * own.width, size)])
        self._z = size / self._x
        self._idle = self._steps = 0

    def _parts(self, stacked: Floats) -> tuple[Floats, Floats, Floats]:
        first, second = len(self._rows), len(self._rows) + self._own.width
        return stacked[:first], stacked[first:second], stacked[second:]

    def _step(self) -> bool:
        own, signs, x, z = self._own, self._signs, self._x, self._z
        (alpha, p, q), (by_row, by_p, by_q) = self._parts(x), self._parts(x / z)
        u = own.combined(signs * alpha)
        slacks = np.concatenate([signs * own.values(p - q) + self._ridge * alpha - 1, 1 - u, 1 + u])
        curvature, give = 1 / (self._ridge + 1 / by_row), by_p + by_q
        if is_wide := len(alpha) < own.width:
            matrix = systems.row_gram_of(own, np.arange(len(alpha)), give)
            solve = systems.factorised(matrix, 1 / curvature)
        elif self._has_offset_columns:
            root = systems.root_of(own, curvature, np.arange(own.width), self._team)
            solve = systems.factorised_from_root(root, 1 / give)
        else:
            solve = systems.factorised(systems.gram_of(own, curvature, self._team, False), 1 / give)

        def direction(wanted: Floats | float) -> tuple[Floats, Floats]:
            """Towards x z = `wanted`, with every equation met."""
            for_rows, for_p, for_q = self._parts(wanted / x - slacks)
            for_rows, push = signs * for_rows, by_p * for_p - by_q * for_q
            if is_wide:
                pull = own.combined(beta := solve(for_rows - own.values(push)))
            else:
                w = solve(push / give + own.combined(curvature * for_rows))
                beta, pull = curvature * (for_rows - own.values(w)), (w - push) / give
            dx = np.concatenate([signs * beta, by_p * (for_p + pull), by_q * (for_q - pull)])
            return dx, (wanted - z * dx) / x - z

        def room(dx: Floats, dz: Floats) -> float:
            return float(1 / max(1.0, -(dx / x).min() / 0.995, -(dz / z).min() / 0.995))

        dx, dz = direction(0.0)
        length = room(dx, dz)
        centring = ((x + length * dx) @ (z + length * dz) / (x @ z)) ** 2
        dx, dz = direction(centring * (x @ z) / len(x) - length * dx * dz)
        if not ((length := room(dx, dz)) > 1e-9 and np.isfinite(dx + dz).all()):
            return False
        self._x, self._z = x + length * dx, z + length * dz
        return True


def _part_of(design: Design, rows: Ints, columns: Ints, team: Team) -> Design:
    if (len(rows), len(columns)) == (design.rows.n_rows, design.rows.n_features):
        return design
    X = matrix_of(design.rows)[:, columns]
    return design_of(X if len(rows) == X.shape[0] else X[rows], design.constant, team)
