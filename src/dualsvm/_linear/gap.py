"""The certificate's numbers for a linear problem, from any w and any β within its limits.

Each objective is moved by its round-off in the direction that hurts. docs/linear.md derives
them.
"""

import math
from typing import NamedTuple

import numpy as np

from dualsvm._kernels.linear import EXTENSION
from dualsvm._linear.design import Design
from dualsvm._linear.problem import LinearProblem, excess_of, limits_of
from dualsvm._qp.feasibility import EPSILON
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Floats, Floats1D, Writable

# Sums over the rows, which add up over a cluster's chunks: the loss, the dual's linear term, its
# size before cancellation, the dual's own quadratic term, Σβ², the rows' part of the gap, and n.
LOSS, LINEAR, LINEAR_SIZE, QUADRATIC, SQUARES, ROW_GAP, COUNT = range(7)
N_SUMS = 7


class Bounds(NamedTuple):
    primal: float
    dual: float
    violation: float

    @property
    def relative_gap(self) -> float:
        if self.primal == self.dual:
            return 0.0
        size = max(abs(self.primal), abs(self.dual))
        return (self.primal - self.dual) / size if size < math.inf else math.inf

    def scaled(self, factor: float) -> "Bounds":
        return Bounds(factor * self.primal, factor * self.dual, self.violation)


def bounds_at(
    design: Design, problem: LinearProblem, w: Floats, beta: Floats, finely: bool = False
) -> Bounds:
    combined = design.combined_finely(beta) if finely else design.combined(beta)
    return bounds_from(design, problem, w, beta, design.values(w), combined, finely)


def bounds_from(
    design: Design,
    problem: LinearProblem,
    w: Floats,
    beta: Floats,
    values: Floats,
    combined: Floats,
    finely: bool = False,
) -> Bounds:
    """`values` is X w and `combined` is Xᵀβ, both fresh and in float64 or finer."""
    sums, residual, reach = np.empty(N_SUMS), problem.target - values, reach_of(design, w)
    sum_rows(problem, residual, beta, design.error_norms, reach, sums)
    sums[SQUARES] *= EXTENSION**2 if finely else 1.0
    primal, dual = objectives(sums, w, combined, design.column_norms, problem.form.is_l1)
    violation = max(
        _row_violation(problem, residual, beta), weight_violation(w, combined, problem.form.is_l1)
    )
    return Bounds(primal, dual, violation)


def reach_of(design: Design, w: Floats) -> float:
    scaled = design.column_norms * w
    return math.sqrt(scaled @ scaled)


@compiled(reorder_sums=True)
def weight_violation(w: Floats1D, combined: Floats1D, is_l1: bool) -> float:
    """How far Xᵀβ is from the penalty's gradient."""
    worst = 0.0
    for j in range(len(w)):
        slope = np.sign(w[j]) if is_l1 else w[j]
        worst = max(worst, abs(combined[j] - slope) - (is_l1 & (w[j] == 0)))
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
    form, target, cost = problem.form, problem.target, problem.cost
    loss = linear = size = quadratic = squares = gap = 0.0
    rounding = EPSILON if reach > 0 else 0.0
    for i in range(len(beta)):
        error = error_norms[i] * reach + rounding * abs(residual[i])
        slack = max(excess_of(form, target[i], residual[i]) + error, 0.0)
        own_loss = cost[i] * (slack * slack if form.is_squared else slack)
        own_quadratic = beta[i] * (beta[i] / max(4 * cost[i], 1e-300)) if form.is_squared else 0.0
        tube = form.epsilon * abs(beta[i])
        loss += own_loss
        linear += target[i] * beta[i] - tube
        size += abs(target[i] * beta[i]) + tube
        quadratic += own_quadratic
        squares += beta[i] * beta[i]
        gap += own_loss + own_quadratic + tube - beta[i] * residual[i]
    sums[LOSS], sums[LINEAR], sums[LINEAR_SIZE], sums[QUADRATIC] = loss, linear, size, quadratic
    sums[SQUARES], sums[ROW_GAP], sums[COUNT] = squares, gap, len(beta)


@compiled(reorder_sums=True)
def objectives(
    sums: Floats1D, w: Floats1D, combined: Floats1D, column_norms: Floats1D, is_l1: bool
) -> tuple[float, float]:
    """The primal at w, and the dual at the best feasible θβ with θ ≤ 1."""
    spread = EPSILON * (1 + math.sqrt(sums[COUNT]) / 2) * math.sqrt(sums[SQUARES])
    penalty = half_square = 0.0
    for j in range(len(w)):
        penalty += abs(w[j]) if is_l1 else w[j] * w[j] / 2
        half_square += (abs(combined[j]) + spread * column_norms[j]) ** 2 / 2
    largest = 1.0
    for j in range(len(w) if is_l1 else 0):
        largest = max(largest, abs(combined[j]) + spread * column_norms[j])
    rounding = EPSILON * (4 + math.sqrt(sums[COUNT] + len(w)))
    linear = sums[LINEAR] - rounding * sums[LINEAR_SIZE]
    quadratic = (1 + rounding) * (sums[QUADRATIC] + (0.0 if is_l1 else half_square))
    scale = min(1 / largest, linear / (2 * quadratic))
    dual = scale * (linear - scale * quadratic) if linear > 0 and quadratic < np.inf else 0.0
    primal = (1 + rounding) * (penalty + sums[LOSS])
    return primal if primal < np.inf else np.inf, dual


@compiled(reorder_sums=True)
def _row_violation(problem: LinearProblem, residual: Floats1D, beta: Floats1D) -> float:
    """The steepest slope of the dual along which a multiplier is free to move."""
    form, worst = problem.form, 0.0
    for i in range(len(beta)):
        if problem.cost[i] > 0:
            share = beta[i] / problem.cost[i]
            lowest, highest = limits_of(form, problem.target[i])
            slope = residual[i] - (share / 2 if form.is_squared else 0.0)
            rising = slope - (form.epsilon if share >= 0 else -form.epsilon)
            falling = -slope - (form.epsilon if share <= 0 else -form.epsilon)
            worst = max(worst, rising * (share < highest), falling * (share > lowest))
    return worst
