"""The problems of LinearSVC and LinearSVR. docs/linear.md gives their duals.

Each minimises a penalty on w plus Σ C loss(t − x·w). A row's multiplier β has the sign of its
residual t − x·w, and under the L2 penalty w = Σ β x at the optimum.
"""

from typing import NamedTuple

import numpy as np

from dualsvm._runtime.native import helper
from dualsvm._runtime.types import Bools, Floats, Floats1D, Ints


class LinearForm(NamedTuple):
    """The loss and the penalty."""

    is_hinge: bool  # The targets are ±1, and only residuals of the target's sign have a loss.
    is_squared: bool
    is_l1: bool = False
    epsilon: float = 0.0

    def loss(self, target: Floats, residual: Floats) -> Floats:
        """Each row's loss, before its cost is applied."""
        excess = target * residual if self.is_hinge else np.abs(residual) - self.epsilon
        slack: Floats = np.maximum(excess, 0)
        return slack**2 if self.is_squared else slack

    def penalty(self, w: Floats) -> float:
        return float(np.abs(w).sum() if self.is_l1 else np.vdot(w, w) / 2)


HINGE = LinearForm(is_hinge=True, is_squared=False)


class LinearProblem(NamedTuple):
    """One problem with one decision function. Both arrays are (n_rows,)."""

    form: LinearForm
    target: Floats1D
    cost: Floats1D  # It is 0 for a row that is left out.

    def feasible(self, beta: Floats) -> Floats:
        """The nearest β within the limits."""
        largest = np.where(self.cost > 0, np.inf, 0.0) if self.form.is_squared else self.cost
        beta = beta.clip(-largest, largest)
        return np.where(beta * self.target > 0, beta, 0.0) if self.form.is_hinge else beta

    def linear_term(self, beta: Floats) -> float:
        """The linear term of the dual objective."""
        return float(self.target @ beta - self.form.epsilon * np.abs(beta).sum())


class OneVsRest(NamedTuple):
    """Problem p sets class `positives[p]` against the rest.

    A row's cost is its weight times `own` of its class in that class's problem, and times `rest`
    of its class in the other problems.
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

    def one(self, problem_id: int) -> LinearProblem:
        signs, costs = self.tables(np.array([problem_id]))
        cost = costs.take(self.codes) * self.weights
        return LinearProblem(self.form, signs.take(self.codes), cost)

    def tables(self, problem_ids: Ints) -> tuple[Floats, Floats]:
        """The targets and the costs in these problems, each with a row for each of `codes`."""
        is_own = np.arange(len(self.own))[:, None] == self.positives[problem_ids]
        signs = np.where(is_own, 1.0, -1.0)
        costs = np.where(is_own, self.own[:, None], self.rest[:, None])
        return signs, costs


class ManyLabels(NamedTuple):
    """Problem p sets the rows that have the label `label_ids[p]` against the other rows.

    A row's cost there is its weight times `own[p]` if it has the label, and otherwise `rest[p]`.
    """

    form: LinearForm
    is_present: Bools  # (n_labels, n_rows)
    weights: Floats
    own: Floats
    rest: Floats
    label_ids: Ints  # A label that is constant has no problem.

    @property
    def size(self) -> int:
        return len(self.label_ids)

    @property
    def n_functions(self) -> int:
        return len(self.is_present)

    @property
    def codes(self) -> Ints:
        """Each row has its own line in `tables`."""
        return np.arange(len(self.weights))

    def one(self, problem_id: int) -> LinearProblem:
        is_present = self.is_present[self.label_ids[problem_id]]
        cost = np.where(is_present, self.own[problem_id], self.rest[problem_id]) * self.weights
        return LinearProblem(self.form, np.where(is_present, 1.0, -1.0), cost)

    def tables(self, problem_ids: Ints) -> tuple[Floats, Floats]:
        """The targets and the costs in these problems, each (n_rows, n_problems)."""
        is_present = np.ascontiguousarray(self.is_present[self.label_ids[problem_ids]].T)
        signs = np.where(is_present, 1.0, -1.0)
        costs = np.where(is_present, self.own[problem_ids], self.rest[problem_ids])
        return signs, costs


class Regression(NamedTuple):
    """The one problem of LinearSVR."""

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

    def one(self, problem_id: int) -> LinearProblem:
        # Targets that have crossed a network may be unaligned.
        targets = np.require(self.targets, requirements="A")
        return LinearProblem(self.form, targets, self.cost * self.weights)


class ManyTargets(NamedTuple):
    """The problems of LinearSVR on a matrix y, one for each column."""

    form: LinearForm
    targets: Floats  # (n_outputs, n_rows)
    weights: Floats
    cost: float

    @property
    def size(self) -> int:
        return len(self.targets)

    @property
    def n_functions(self) -> int:
        return self.size

    @property
    def codes(self) -> Ints:
        """Each row has its own line in `tables`."""
        return np.arange(len(self.weights))

    def alone(self, problem_id: int) -> Regression:
        return Regression(self.form, self.targets[problem_id], self.weights, self.cost)

    def one(self, problem_id: int) -> LinearProblem:
        return self.alone(problem_id).one(0)

    def tables(self, problem_ids: Ints) -> tuple[Floats, Floats]:
        """The targets and the costs in these problems, each (n_rows, n_problems)."""
        targets = np.ascontiguousarray(self.targets[problem_ids].T)
        return targets, np.full(targets.shape, self.cost)


class CrammerSinger(NamedTuple):
    """One problem for all classes (Crammer and Singer, JMLR 2, 2001).

    w and β have a column for each class. A row's cost is its weight times `own` of its class.
    """

    codes: Ints
    weights: Floats
    own: Floats

    @property
    def form(self) -> LinearForm:
        return HINGE

    @property
    def size(self) -> int:
        return 1

    @property
    def cost(self) -> Floats:
        return self.own[self.codes] * self.weights

    @property
    def n_functions(self) -> int:
        return len(self.own)

    @property
    def own_entries(self) -> tuple[Ints, Ints]:
        """The index of each row's own class in an array of shape (n_rows, n_classes)."""
        return np.arange(len(self.codes)), self.codes

    def one(self, problem_id: int) -> "CrammerSinger":
        return self

    def feasible(self, beta: Floats) -> Floats:
        """A β within the limits, which is the same if this one is."""
        cost = self.cost
        beta = np.minimum(beta, 0, order="C")
        beta[self.own_entries] = 0
        totals = -beta.sum(axis=1)
        beta *= (cost / np.maximum(totals, np.maximum(cost, 1e-300)))[:, None]
        beta[self.own_entries] = np.minimum(totals, cost)
        return beta

    def linear_term(self, beta: Floats) -> float:
        """The linear term of the dual objective."""
        return float(-np.minimum(beta, 0).sum())


# The problems of these sets can be solved side by side, one in each SIMD lane.
ParallelProblems = OneVsRest | ManyLabels | ManyTargets
LinearProblems = ParallelProblems | Regression | CrammerSinger


def ws_of(problems: LinearProblems, functions: Floats) -> list[Floats]:
    """The w of each function, from a matrix with a column for each. A joint problem has one w."""
    if isinstance(problems, CrammerSinger):
        return [np.ascontiguousarray(functions)]
    return list(functions.T.copy())


@helper
def limits_of(form: LinearForm, target: float) -> tuple[float, float]:
    """The lower and the upper limit of β / C."""
    largest = np.inf if form.is_squared else 1.0
    lowest = 0.0 if form.is_hinge & (target > 0) else -largest
    highest = 0.0 if form.is_hinge & (target < 0) else largest
    return lowest, highest


@helper
def excess_of(form: LinearForm, target: float, residual: float) -> float:
    """How far a row is inside the margin or outside the tube. If positive, it is the slack ξ."""
    return target * residual if form.is_hinge else abs(residual) - form.epsilon
