"""A primal-dual interior-point method for few features (Mehrotra's predictor and corrector).

With w kept as a variable, a step solves one system with a row per feature and per group (Ferris and
Munson, SIAM J. Optimization 13, 2002). Some tens
of steps suffice whatever C and the columns' scales are. The iterates never touch a bound, so the
result is rounded to a vertex, and working sets finish from there.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from dualsvm._backends.cpu.linear.limits import Limits
from dualsvm._kernels.gram import weighted_gram
from dualsvm._kernels.linear import dot_rows, weight_vector
from dualsvm._kernels.rows import Rows
from dualsvm._qp.problems import Problems
from dualsvm._runtime.threads import Team, serial_blas
from dualsvm._runtime.types import Floats

_MOST_STEPS = 200
_RELATIVE_GAP = 1e-11
_SHORT_OF_THE_BOUND = 0.995


class _Point(NamedTuple):
    """Also a direction. `slack` and `price` have a row for the lower and the upper bounds."""

    slack: Floats
    price: Floats
    model: Floats  # w, then each group's b


def interior_point(data: Rows, problem: Problems, limits: Limits) -> tuple[Floats, int]:
    """A β near the optimum, and the steps taken. The bounds must be finite."""
    system = _System(data, problem, limits.team)
    live = system.live
    width = (problem.upper - problem.lower)[live]
    level = float(np.abs(problem.target).max()) or 1.0
    model = np.zeros(data.n_features + problem.form.n_groups)
    point = _Point(np.tile(width / 2, (2, 1)), np.full((2, len(width)), level), model)
    steps = 0
    with serial_blas(), np.errstate(all="ignore"):
        while steps < _MOST_STEPS and limits.allow(steps + 1):
            following = _step(system, point)
            if following is None:
                break
            point, steps = following, steps + 1
            w = point.model[: data.n_features]
            size = abs(problem.target[live] @ (problem.lower[live] + point.slack[0])) + w @ w
            if (point.slack * point.price).sum() <= _RELATIVE_GAP * size:
                break
        beta = _nearest_vertex(problem.lower[live], problem.upper[live], point)
    return system.expanded(beta), steps


def _step(system: "_System", point: _Point) -> _Point | None:
    """None once rounding leaves nothing to gain."""
    products = point.slack * point.price
    try:
        system.factorise(point)
    except LinAlgError:
        return None
    guess = system.direction(point, np.zeros((2, 1)))
    reached = _moved(point, guess, min(1.0, _room(point, guess)))
    centring = ((reached.slack * reached.price).sum() / products.sum()) ** 2
    # Centred in proportion to each box, so that a weight acts like that many rows.
    wanted = centring * products.sum() * system.shares
    direction = system.direction(point, wanted - guess.slack * guess.price)
    length = min(1.0, _SHORT_OF_THE_BOUND * _room(point, direction))
    return (
        _moved(point, direction, length)
        if length > 1e-9 and np.isfinite(direction.model).all()
        else None
    )


def _room(point: _Point, direction: _Point) -> float:
    fastest = min((direction.slack / point.slack).min(), (direction.price / point.price).min())
    return float(-1 / fastest) if fastest < 0 else np.inf


def _moved(point: _Point, direction: _Point, length: float) -> _Point:
    return _Point(*(here + length * way for here, way in zip(point, direction, strict=True)))


def _nearest_vertex(lower: Floats, upper: Floats, point: _Point) -> Floats:
    """Of a slack and its price one goes to 0. Each is judged against its own typical size."""
    width = upper - lower
    typical = np.abs(lower + point.slack[0]).max()
    is_tight = (
        point.slack / np.minimum(width, typical) < point.price / point.price.max(axis=0).mean()
    )
    beta = np.where(is_tight[1], upper, lower + point.slack[0])
    return np.where(is_tight[0] & (point.slack[0] <= point.slack[1]), lower, beta)


class _System:
    """The Newton equations. Z has a row for each variable: its features, then its group's flag."""

    def __init__(self, data: Rows, problem: Problems, team: Team) -> None:
        self._data, self._problem, self._team = data, problem, team
        # A variable that is held at 0 has no interior, and so takes no part.
        self.live = np.flatnonzero(problem.upper > problem.lower)
        self._target = problem.target[self.live]
        self._lower = problem.lower[self.live]
        in_group = problem.group[self.live] == np.arange(problem.form.n_groups)[:, None]
        self._flags = in_group.astype(np.float64)
        self._sums = problem.constants["totals"][0, : len(self._flags)]
        width = problem.upper[self.live] - self._lower
        self.shares = width / (2 * width.sum())

    def expanded(self, values: Floats) -> Floats:
        """The live variables' values, with 0 for the others."""
        every = np.zeros(len(self._problem.target))
        every[self.live] = values
        return every

    def factorise(self, point: _Point) -> None:
        problem, d = self._problem, self._data.n_features
        self._give = 1 / (point.price / point.slack).sum(axis=0)
        normal = np.empty((len(point.model), len(point.model)))
        normal[:d, :d] = np.eye(d) + weighted_gram(
            self._data, problem.rows, problem.by_row(self.expanded(self._give)), self._team
        )
        for group, flags in enumerate(self._flags):
            normal[d + group] = normal[:, d + group] = self._gathered(self._give * flags)
        normal[np.diag_indices_from(normal)] *= 1 + 1e-14  # columns may be dependent
        self._factor = cho_factor(normal, overwrite_a=True, check_finite=False)
        self._gradient = self._target - self._spread(point.model)
        self._mismatch = self._gathered(self._lower + point.slack[0])
        self._mismatch -= np.concatenate([point.model[:d], self._sums])

    def direction(self, point: _Point, wanted: Floats) -> _Point:
        """Towards slack × price = `wanted`, with every equation met."""
        pushes = wanted / point.slack
        pull = self._gradient + pushes[0] - pushes[1]
        right = self._gathered(self._give * pull) + self._mismatch
        model = cho_solve(self._factor, right, check_finite=False)
        change = self._give * (pull - self._spread(model))
        slack = np.stack([change, -change])
        return _Point(slack, pushes - point.price * (1 + slack / point.slack), model)

    def _gathered(self, values: Floats) -> Floats:
        """Zᵀ values."""
        w = weight_vector(
            self._data, self._problem.rows, self._problem.by_row(self.expanded(values))
        )
        return np.concatenate([w, self._flags @ values])

    def _spread(self, model: Floats) -> Floats:
        """Z model."""
        rows, d = self._problem.rows, self._data.n_features
        outputs = np.empty(len(rows))
        dot_rows(self._data, rows, model, outputs)
        return np.asarray(model[d:] @ self._flags + outputs[self.live % len(rows)])
