"""The problems of LinearSVC and LinearSVR. docs/linear.md gives their duals.

Each minimises a penalty on w plus Σ C loss(t − x·w). A row's multiplier β has the sign of its
residual t − x·w, and under the L2 penalty w = Σ β x at the optimum.
"""

from typing import NamedTuple

import numpy as np

from dualsvm._runtime.native import helper
from dualsvm._runtime.types import Floats, Floats1D, Ints


class LinearForm(NamedTuple):
    is_hinge: bool  # targets are ±1, and only residuals of the target's sign cost anything
    is_squared: bool
    is_l1: bool = False
    epsilon: float = 0.0


class LinearProblem(NamedTuple):
    form: LinearForm
    target: Floats1D
    cost: Floats1D  # 0 for a row that is left out

    def feasible(self, beta: Floats) -> Floats:
        most = np.where(self.cost > 0, np.inf, 0.0) if self.form.is_squared else self.cost
        beta = beta.clip(-most, most)
        return np.where(beta * self.target > 0, beta, 0.0) if self.form.is_hinge else beta

    def linear_term(self, beta: Floats) -> float:
        """Of the dual."""
        return float(self.target @ beta - self.form.epsilon * np.abs(beta).sum())


class OneVsRest(NamedTuple):
    """Problem p sets class `positives[p]` against the rest.

    A row's cost is its weight × `own` of its class in that class's problem, and × `rest` in others.
    """

    form: LinearForm
    codes: Ints
    weights: Floats
    own: Floats
    rest: Floats
    positives: Ints

    @property
    def size(self) -> int:
        return len(self.positives)

    @property
    def n_functions(self) -> int:
        return self.size

    def one(self, p: int) -> LinearProblem:
        signs, costs = self.tables(self.positives[p : p + 1])
        return LinearProblem(
            self.form, signs.take(self.codes), costs.take(self.codes) * self.weights
        )

    def tables(self, positives: Ints) -> tuple[Floats, Floats]:
        """The target and the cost of each class (down) in the problems of these (across)."""
        is_own = np.arange(len(self.own))[:, None] == positives
        return 2.0 * is_own - 1, np.where(is_own, self.own[:, None], self.rest[:, None])


class Regression(NamedTuple):
    form: LinearForm
    targets: Floats
    weights: Floats
    cost: float

    @property
    def size(self) -> int:
        return 1

    @property
    def n_functions(self) -> int:
        return 1

    def one(self, p: int) -> LinearProblem:
        return LinearProblem(self.form, self.targets, self.cost * self.weights)


class CrammerSinger(NamedTuple):
    """Crammer and Singer's one problem for all classes (JMLR 2, 2001). w has a column for each."""

    codes: Ints
    weights: Floats
    own: Floats

    @property
    def size(self) -> int:
        return 1

    @property
    def cost(self) -> Floats:
        return self.own[self.codes] * self.weights

    @property
    def n_functions(self) -> int:
        return len(self.own)

    def one(self, p: int) -> "CrammerSinger":
        return self

    def feasible(self, beta: Floats) -> Floats:
        own, beta = (np.arange(len(beta)), self.codes), np.minimum(beta, 0, order="C")
        beta[own] = 0
        totals = -beta.sum(axis=1)
        beta *= (self.cost / np.maximum(totals, np.maximum(self.cost, 1e-300)))[:, None]
        beta[own] = np.minimum(totals, self.cost)
        return beta

    def linear_term(self, beta: Floats) -> float:
        return float(-np.minimum(beta, 0).sum())


LinearProblems = OneVsRest | Regression | CrammerSinger


@helper
def limits_of(form: LinearForm, target: float) -> tuple[float, float]:
    """Of β / C."""
    most = np.inf if form.is_squared else 1.0
    lowest = 0.0 if form.is_hinge & (target > 0) else -most
    return lowest, 0.0 if form.is_hinge & (target < 0) else most


@helper
def shrunk(value: float, by: float) -> float:
    """Soft thresholding."""
    return value - min(max(value, -by), by)


@helper
def excess_of(form: LinearForm, target: float, residual: float) -> float:
    """The slack ξ where this is positive."""
    return target * residual if form.is_hinge else abs(residual) - form.epsilon
