"""A primal-dual interior-point method for kernel="linear" with few features.

With w kept as a variable, a step solves one system with a row for each feature and each group
(Ferris and Munson, SIAM Journal on Optimization 13, 2002). Some tens of steps suffice, whatever C
and the columns' scales are. The iterates never touch a bound, so the result is rounded to a
vertex, and working sets finish from there.

In an iterate, `slack` and `dual` have one row for the lower bounds and one for the upper bounds.
`free` holds w, and then each group's intercept.
"""

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from dualsvm._backends.cpu.linear.limits import Limits
from dualsvm._kernels.gram import weighted_gram
from dualsvm._kernels.linear import dot_rows, weight_vector
from dualsvm._kernels.rows import Rows
from dualsvm._qp.mehrotra import InteriorPoint, mehrotra_step
from dualsvm._qp.problems import Problems
from dualsvm._runtime.threads import ThreadPool, serial_blas
from dualsvm._runtime.types import Floats

_MOST_STEPS = 200
_RELATIVE_GAP = 1e-11


def interior_point(data: Rows, problem: Problems, limits: Limits) -> tuple[Floats, int]:
    """A β near the optimum, and the steps taken. The bounds must be finite."""
    equations = _NewtonEquations(data, problem, limits.pool)
    lower = problem.lower[equations.movable]
    upper = problem.upper[equations.movable]
    target = problem.target[equations.movable]
    box = upper - lower
    point = InteriorPoint(
        slack=np.tile(box / 2, (2, 1)),
        dual=np.full((2, len(box)), float(np.abs(problem.target).max()) or 1.0),
        free=np.zeros(data.n_features + problem.form.n_groups),
    )
    # Centring in proportion to each box makes a weight act like that many rows.
    shares = box / (2 * box.sum())
    steps = 0
    with serial_blas(), np.errstate(all="ignore"):
        while steps < _MOST_STEPS and limits.allow(steps + 1):
            try:
                equations.factorise(point)
            except LinAlgError:
                break
            following = mehrotra_step(point, equations.direction, shares, damps_correction=False)
            if following is None:
                break
            point = following
            steps += 1
            w = point.free[: data.n_features]
            objective_size = abs(target @ (lower + point.slack[0])) + w @ w
            if point.complementarity <= _RELATIVE_GAP * objective_size:
                break
        beta = _nearest_vertex(lower, upper, point)
    return equations.expanded(beta), steps


def _nearest_vertex(lower: Floats, upper: Floats, point: InteriorPoint) -> Floats:
    """Complementarity: at the optimum, either the slack or its dual variable is 0.

    Each of the two is judged against its own typical size.
    """
    beta = lower + point.slack[0]
    relative_slack = point.slack / np.minimum(upper - lower, np.abs(beta).max())
    relative_dual = point.dual / point.dual.max(axis=0).mean()
    is_at_lower, is_at_upper = relative_slack < relative_dual
    beta = np.where(is_at_upper, upper, beta)
    return np.where(is_at_lower & (point.slack[0] <= point.slack[1]), lower, beta)


class _NewtonEquations:
    """Z is the matrix with a row for each variable: its features, and then its group's flag."""

    def __init__(self, data: Rows, problem: Problems, pool: ThreadPool) -> None:
        self._data = data
        self._problem = problem
        self._pool = pool
        # A variable that is held at 0 has no interior, and so takes no part.
        self.movable = np.flatnonzero(problem.upper > problem.lower)
        self._target = problem.target[self.movable]
        self._lower = problem.lower[self.movable]
        in_group = problem.group[self.movable] == np.arange(problem.form.n_groups)[:, None]
        self._flags = in_group.astype(np.float64)
        self._group_sums = problem.constants["totals"][0, : len(self._flags)]

    def expanded(self, values: Floats) -> Floats:
        """The movable variables' values, with 0 for the others."""
        every = np.zeros(len(self._problem.target))
        every[self.movable] = values
        return every

    def factorise(self, point: InteriorPoint) -> None:
        problem = self._problem
        n_features = self._data.n_features
        self._point = point
        self._scaling = 1 / (point.dual / point.slack).sum(axis=0)
        row_weights = problem.by_row(self.expanded(self._scaling))
        gram = weighted_gram(self._data, problem.rows, row_weights, self._pool)
        normal = np.empty((len(point.free), len(point.free)))
        normal[:n_features, :n_features] = np.eye(n_features) + gram
        for index, flags in enumerate(self._flags, n_features):
            normal[index] = normal[:, index] = self._transposed_times(self._scaling * flags)
        normal[np.diag_indices_from(normal)] *= 1 + 1e-14  # The columns may be dependent.
        self._factor = cho_factor(normal, overwrite_a=True, check_finite=False)
        self._gradient = self._target - self._times(point.free)
        self._infeasibility = self._transposed_times(self._lower + point.slack[0])
        self._infeasibility -= np.concatenate([point.free[:n_features], self._group_sums])

    def direction(self, products: Floats | float) -> InteriorPoint:
        """The direction towards slack × dual = `products`, with every equation met."""
        point = self._point
        barrier = products / point.slack
        gradient = self._gradient + barrier[0] - barrier[1]
        right = self._transposed_times(self._scaling * gradient) + self._infeasibility
        free = cho_solve(self._factor, right, check_finite=False)
        change = self._scaling * (gradient - self._times(free))
        slack = np.stack([change, -change])
        return InteriorPoint(slack, barrier - point.dual * (1 + slack / point.slack), free)

    def _transposed_times(self, values: Floats) -> Floats:
        """Zᵀ values."""
        by_row = self._problem.by_row(self.expanded(values))
        w = weight_vector(self._data, self._problem.rows, by_row)
        return np.concatenate([w, self._flags @ values])

    def _times(self, free: Floats) -> Floats:
        """Z free."""
        rows = self._problem.rows
        outputs = np.empty(len(rows))
        dot_rows(self._data, rows, free, outputs)
        intercepts = free[self._data.n_features :] @ self._flags
        return np.asarray(intercepts + outputs[self.movable % len(rows)])
