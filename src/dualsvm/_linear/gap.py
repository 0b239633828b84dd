"""The certificate's numbers for a linear problem, from any w and any β within its limits.

Each objective is moved by its round-off in the direction that widens the gap. docs/linear.md
derives them.
"""

import math
from typing import NamedTuple

import numpy as np

from dualsvm._linear.design import Design
from dualsvm._linear.outliers import Stakes, stakes_of
from dualsvm._linear.problem import LinearProblem, excess_of, limits_of
from dualsvm._qp.feasibility import EPSILON
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Floats, Floats1D, Writable

# The indices of an array of sums over the rows. They add up over the chunks of a cluster too.
LOSS = 0
LINEAR = 1  # The dual's linear term.
LINEAR_SIZE = 2  # The same with every term positive, which bounds its round-off.
QUADRATIC = 3  # The dual's term Σβ²/(4C), under a squared loss.
SQUARES = 4  # Σβ².
ROW_GAP = 5  # The rows' share of the gap.
COUNT = 6  # The number of rows.
N_SUMS = 7

# Round-off in a huge objective may put a finer tolerance on what is at stake out of reach.
_FINEST_REQUIRED = 1e-4


class Bounds(NamedTuple):
    """What a check has proved about one w."""

    primal: float
    dual: float
    violation: float
    gap: float  # At most primal − dual. It is less if it was summed without their round-off.
    stakes: Stakes

    @property
    def relative_gap(self) -> float:
        if self.primal == self.dual:
            return 0.0
        size = max(abs(self.primal), abs(self.dual))
        return (self.primal - self.dual) / size if size < math.inf else math.inf

    @property
    def share_at_stake(self) -> float:
        """The share of the objective that the gap is held against. It is 1 on ordinary data."""
        if not 0 < self.primal < math.inf:
            return 1.0
        return min(1.0, self.stakes.size(self.primal, self.gap) / self.primal)

    @property
    def gap_at_stake(self) -> float:
        """The relative gap, or the gap over what is at stake if that is larger."""
        size = self.stakes.size(self.primal, self.gap)
        if not 0 < size < math.inf:
            return self.relative_gap
        return max(self.relative_gap, self.gap / size)

    def meets(self, tol: float) -> bool:
        """The rule for the status `optimal`."""
        return self.relative_gap <= tol and self.gap_at_stake <= max(tol, _FINEST_REQUIRED)

    def goal_for(self, tol: float, finest: float) -> float:
        """The relative gap at which the gap is within `tol` of what is at stake.

        It is below `finest` only as far as `meets` requires.
        """
        share = self.share_at_stake
        return min(max(tol * share, finest), max(tol, _FINEST_REQUIRED) * share)

    def improved(
        self, primal: float = math.inf, dual: float = -math.inf, gap: float = math.inf
    ) -> "Bounds":
        """With whichever of these other bounds are better."""
        primal = min(self.primal, primal)
        dual = max(self.dual, dual)
        return self._replace(primal=primal, dual=dual, gap=min(self.gap, gap, primal - dual))


NO_BOUNDS = Bounds(math.inf, 0.0, math.inf, math.inf, Stakes(math.inf, 0.0, 0.0))


def bounds_at(design: Design, problem: LinearProblem, w: Floats, beta: Floats) -> Bounds:
    return bounds_from(design, problem, w, beta, design.values(w), design.combined(beta))


def bounds_from(
    design: Design,
    problem: LinearProblem,
    w: Floats,
    beta: Floats,
    values: Floats,
    combined: Floats,
) -> Bounds:
    """`values` is X w and `combined` is Xᵀβ, both freshly computed in float64."""
    is_l1 = problem.form.is_l1
    residual = problem.target - values
    sums = np.empty(N_SUMS)
    sum_rows(problem, residual, beta, design.error_norms, reach_of(design, w), sums)
    primal, dual = objectives(sums, w, combined, design.column_norms, is_l1)
    violation = max(_row_violation(problem, residual, beta), weight_violation(w, combined, is_l1))
    return Bounds(primal, dual, violation, primal - dual, stakes_of(problem, w, values, primal))


def reach_of(design: Design, w: Floats) -> float:
    """The factor that turns the design's `error_norms` into the round-off of X w."""
    scaled = design.column_norms * w
    return math.sqrt(scaled @ scaled)


@compiled(reorder_sums=True)
def weight_violation(w: Floats1D, combined: Floats1D, is_l1: bool) -> float:
    """How far Xᵀβ is from the penalty's gradient. Both arrays are (width,)."""
    worst = 0.0
    for j in range(len(w)):
        gradient = np.sign(w[j]) if is_l1 else w[j]
        # At a weight of 0, the L1 penalty has every slope from −1 to 1.
        leeway = 1.0 if is_l1 & (w[j] == 0) else 0.0
        worst = max(worst, abs(combined[j] - gradient) - leeway)
    return worst


@compiled(reorder_sums=True)
def sum_rows(
    problem: LinearProblem,
    residual: Floats1D,
    beta: Floats1D,
    error_norms: Floats1D,
    reach: float,
    sums: Writable[Floats1D],
) -> None:
    """Write `sums` (N_SUMS,). The other arrays are (n_rows,).

    Each slack is raised by its round-off, `error_norms` × `reach`. A `reach` of 0 turns that off.
    """
    form = problem.form
    target = problem.target
    cost = problem.cost
    rounding = EPSILON if reach > 0 else 0.0
    loss = linear = linear_size = quadratic = squares = gap = 0.0
    for i in range(len(beta)):
        error = error_norms[i] * reach + rounding * abs(residual[i])
        slack = max(excess_of(form, target[i], residual[i]) + error, 0.0)
        row_loss = cost[i] * (slack * slack if form.is_squared else slack)
        row_quadratic = beta[i] * (beta[i] / max(4 * cost[i], 1e-300)) if form.is_squared else 0.0
        tube = form.epsilon * abs(beta[i])
        loss += row_loss
        linear += target[i] * beta[i] - tube
        linear_size += abs(target[i] * beta[i]) + tube
        quadratic += row_quadratic
        squares += beta[i] * beta[i]
        gap += row_loss + row_quadratic + tube - beta[i] * residual[i]
    sums[LOSS] = loss
    sums[LINEAR] = linear
    sums[LINEAR_SIZE] = linear_size
    sums[QUADRATIC] = quadratic
    sums[SQUARES] = squares
    sums[ROW_GAP] = gap
    sums[COUNT] = len(beta)


@compiled(reorder_sums=True)
def objectives(
    sums: Floats1D, w: Floats1D, combined: Floats1D, column_norms: Floats1D, is_l1: bool
) -> tuple[float, float]:
    """The primal at w, and the dual at the best feasible θβ with θ ≤ 1.

    `sums` is (N_SUMS,), and the other arrays are (width,). `combined` is Xᵀβ.
    """
    # The round-off of an entry of Xᵀβ is this many times its column's norm.
    spread = EPSILON * (1 + math.sqrt(sums[COUNT]) / 2) * math.sqrt(sums[SQUARES])
    penalty = half_square = 0.0
    for j in range(len(w)):
        penalty += abs(w[j]) if is_l1 else w[j] * w[j] / 2
        half_square += (abs(combined[j]) + spread * column_norms[j]) ** 2 / 2
    largest = 1.0
    if is_l1:
        for j in range(len(w)):
            largest = max(largest, abs(combined[j]) + spread * column_norms[j])
    rounding = EPSILON * (4 + math.sqrt(sums[COUNT] + len(w)))
    linear = sums[LINEAR] - rounding * sums[LINEAR_SIZE]
    quadratic = (1 + rounding) * (sums[QUADRATIC] + (0.0 if is_l1 else half_square))
    theta = min(1 / largest, linear / (2 * quadratic))
    dual = theta * (linear - theta * quadratic) if linear > 0 and quadratic < np.inf else 0.0
    primal = (1 + rounding) * (penalty + sums[LOSS])
    return primal if primal < np.inf else np.inf, dual


@compiled(reorder_sums=True)
def _row_violation(problem: LinearProblem, residual: Floats1D, beta: Floats1D) -> float:
    """The steepest slope of the dual along which a multiplier can move. Arrays are (n_rows,)."""
    form = problem.form
    worst = 0.0
    for i in range(len(beta)):
        if problem.cost[i] > 0:
            share = beta[i] / problem.cost[i]
            lowest, highest = limits_of(form, problem.target[i])
            slope = residual[i] - (share / 2 if form.is_squared else 0.0)
            rising = slope - (form.epsilon if share >= 0 else -form.epsilon)
            falling = -slope - (form.epsilon if share <= 0 else -form.epsilon)
            worst = max(worst, rising if share < highest else 0.0)
            worst = max(worst, falling if share > lowest else 0.0)
    return worst
