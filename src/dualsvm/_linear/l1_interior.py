"""Interior-point steps for the L1 penalty, for where a large C or unlike columns stall descent.

Let w = p − q, α = tβ and u = Xᵀβ. At the optimum α, p and q are complementary to t f + α/(2C) − 1,
1 − u and 1 + u. In an iterate, `dual` holds the first three end to end, and `slack` the others.
That is solved on a working set of columns, which grows until no other column has |u| > 1.
"""

import math
from collections.abc import Callable

import numpy as np

from dualsvm._linear import systems
from dualsvm._linear.design import Design, design_of, matrix_of
from dualsvm._linear.gap import bounds_from
from dualsvm._linear.problem import LinearProblem
from dualsvm._qp.mehrotra import InteriorPoint, mehrotra_step
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints

_FEWEST_COLUMNS = 512
# Columns whose means are so many times their spread look alike in a Gram matrix.
_FAR_OFFSET = 1e5
_USUAL_STEPS = 40
_MOST_IDLE_STEPS = 6
_MOST_STEPS_ON_A_SET = 150
_NO_FREE_VARIABLES = np.empty(0)


def interior_cost(design: Design, n_weights: int) -> float:
    """The nanoseconds that the method takes, from a w with so many weights that are not 0."""
    n_rows = design.rows.n_rows
    width = min(design.width, max(_FEWEST_COLUMNS, 2 * n_weights))
    order = min(n_rows, width)
    if order > systems.LARGEST_ORDER:
        return math.inf
    entries = design.row_entries * math.sqrt(width / design.width)
    gram_cost = n_rows * min(entries**2, width * (2 + order / 50))
    return _USUAL_STEPS * (3e5 + order**3 / 80 + gram_cost + 8 * len(design.rows.values))


class L1Interior:
    """A `SecondOrderMethod`. Each iterate is judged on all the columns."""

    steps_per_call = 1
    _point: InteriorPoint

    def __init__(
        self, design: Design, problem: LinearProblem, w: Floats, beta: Floats, pool: ThreadPool
    ):
        self._design = design
        self._problem = problem
        self._pool = pool
        self._rows = np.flatnonzero(problem.cost)
        self._signs = problem.target[self._rows]
        self._ridge = 0.5 / problem.cost[self._rows]
        self._columns = np.flatnonzero(w[:-1])
        self._best_w = w
        self._best_beta = beta
        self._primal = math.inf
        self._dual = 0.0
        self._idle_steps = 0
        self._steps_on_set = 0
        self.is_stuck = False
        self._widen(np.abs(self._keep_if_best(w, beta)))

    def best(self) -> tuple[Floats, Floats]:
        return self._best_w, self._best_beta

    def refresh(self) -> None:
        """There is nothing to do, since each step is judged afresh."""

    def advance(self, goal: float, count: int) -> Floats:
        if not self.is_stuck:
            self._step()
        return np.array([[self._primal, self._dual]])

    def _step(self) -> None:
        gap_before = self._primal - self._dual
        complementarity_before = self._point.complementarity
        shares = 1 / len(self._point.slack)
        following = mehrotra_step(self._point, self._factorised(), shares, damps_correction=True)
        if following is not None:
            self._point = following
        self._steps_on_set += 1
        w, beta = self._answer()
        correlations = np.abs(self._keep_if_best(w, beta))

        gap = self._primal - self._dual
        complementarity = self._point.complementarity
        is_set_solved = (
            following is None
            or complementarity < 0.01 * gap
            or self._steps_on_set > _MOST_STEPS_ON_A_SET
        )
        is_closing = (
            1e-18 * self._primal < complementarity < 0.9 * complementarity_before
            or gap < 0.9 * gap_before
        )
        self._idle_steps = self._idle_steps + 1 if is_set_solved and not is_closing else 0
        correlations[self._columns] = 0
        if is_set_solved and (correlations[:-1] > 1).any():
            self._widen(correlations)
        if self._idle_steps >= _MOST_IDLE_STEPS:
            self.is_stuck = True

    def _answer(self) -> tuple[Floats, Floats]:
        """The iterate's w and β, for all the columns and rows."""
        alpha, p, q = self._parts(self._point.dual)
        _, p_slack, q_slack = self._parts(self._point.slack)
        beta = np.zeros(len(self._problem.cost))
        beta[self._rows] = self._signs * alpha
        # Complementarity: either a weight or its slack goes to 0, and the smaller is taken to.
        is_used = np.abs(p - q) * self._column_sizes > 1e-3 * np.minimum(p_slack, q_slack)
        w = np.zeros(self._design.width)
        w[np.append(self._columns, -1)] = np.where(is_used, p - q, 0.0)
        return w, beta

    def _keep_if_best(self, w: Floats, beta: Floats) -> Floats:
        """Keep each of w and β if it has the best objective so far. Returns u."""
        design = self._design
        combined = design.combined(beta)
        values = design.values(w)
        least_margin = (self._problem.target * values)[self._rows].min()
        scales = [1.0]
        if 0.5 < least_margin < 1:
            scales.append(1 / least_margin)  # This multiple of w leaves no slack.
        for scale in scales:
            bounds = bounds_from(design, self._problem, scale * w, beta, scale * values, combined)
            if bounds.primal <= self._primal:
                self._best_w = scale * w
                self._primal = bounds.primal
        if bounds.dual >= self._dual:
            self._best_beta = beta
            self._dual = bounds.dual
        return combined

    def _widen(self, correlations: Floats) -> None:
        """Add the columns with the largest |u| to the working set, and start again."""
        design = self._design
        n_rows = len(self._rows)
        most = design.width if n_rows <= systems.LARGEST_ORDER else systems.LARGEST_ORDER
        if len(self._columns) >= most:
            self.is_stuck = True
            return
        correlations[self._columns] = np.inf
        n_columns = min(most, max(_FEWEST_COLUMNS, 2 * len(self._columns)))
        self._columns = np.sort(np.argsort(-correlations[:-1])[:n_columns])
        subset = _subset_of(design, self._rows, self._columns, self._pool)
        self._subset = subset
        self._has_offset_columns = np.count_nonzero(subset.offsets() > _FAR_OFFSET) > 1
        self._column_sizes = np.where(subset.column_norms > 0, subset.column_norms / n_rows**0.5, 1)

        # The primal bounds ‖w‖₁ and Σα / 2. A start far below the optimum's size would jam.
        cost = self._problem.cost[self._rows]
        alpha = cost * min(2.0, 10 * self._primal / cost.sum())
        dual = np.concatenate([alpha, np.full(2 * subset.width, self._primal)])
        self._point = InteriorPoint(self._primal / dual, dual, _NO_FREE_VARIABLES)
        self._idle_steps = 0
        self._steps_on_set = 0

    def _parts(self, stacked: Floats) -> tuple[Floats, Floats, Floats]:
        """The entries that belong to α, to p and to q."""
        p_start = len(self._rows)
        q_start = p_start + self._subset.width
        return stacked[:p_start], stacked[p_start:q_start], stacked[q_start:]

    def _factorised(self) -> Callable[[Floats | float], InteriorPoint]:
        """Factorise Newton's equations, and return the function that solves them."""
        subset = self._subset
        signs = self._signs
        slack, dual, _ = self._point
        alpha, p, q = self._parts(dual)
        row_ratio, p_ratio, q_ratio = self._parts(dual / slack)
        combined = subset.combined(signs * alpha)
        row_slacks = signs * subset.values(p - q) + self._ridge * alpha - 1
        true_slack = np.concatenate([row_slacks, 1 - combined, 1 + combined])
        curvature = 1 / (self._ridge + 1 / row_ratio)
        column_ratio = p_ratio + q_ratio
        is_wide = len(alpha) < subset.width
        if is_wide:
            matrix = systems.row_gram_of(subset, np.arange(len(alpha)), column_ratio)
            solve = systems.factorised(matrix, 1 / curvature)
        elif self._has_offset_columns:
            root = systems.root_of(subset, curvature, np.arange(subset.width), self._pool)
            solve = systems.factorised_from_root(root, 1 / column_ratio)
        else:
            matrix = systems.gram_of(subset, curvature, self._pool, may_round=False)
            solve = systems.factorised(matrix, 1 / column_ratio)

        def direction_towards(products: Floats | float) -> InteriorPoint:
            row_right, p_right, q_right = self._parts(products / dual - true_slack)
            row_right = signs * row_right
            column_right = p_ratio * p_right - q_ratio * q_right
            if is_wide:
                beta_step = solve(row_right - subset.values(column_right))
                u_step = subset.combined(beta_step)
            else:
                w_step = solve(column_right / column_ratio + subset.combined(curvature * row_right))
                beta_step = curvature * (row_right - subset.values(w_step))
                u_step = (w_step - column_right) / column_ratio
            p_step = p_ratio * (p_right + u_step)
            q_step = q_ratio * (q_right - u_step)
            dual_step = np.concatenate([signs * beta_step, p_step, q_step])
            slack_step = (products - slack * dual_step) / dual - slack
            return InteriorPoint(slack_step, dual_step, _NO_FREE_VARIABLES)

        return direction_towards


def _subset_of(design: Design, rows: Ints, columns: Ints, pool: ThreadPool) -> Design:
    has_all_rows = len(rows) == design.rows.n_rows
    if has_all_rows and len(columns) == design.rows.n_features:
        return design
    X = matrix_of(design.rows)[:, columns]
    return design_of(X if has_all_rows else X[rows], design.constant, pool)
