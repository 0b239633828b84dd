"""Coordinate descent on the dual of one L2 problem (Hsieh et al., ICML 2008; Ho and Lin, 2012)."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from dualsvm._kernels.linear import add_row, dot_row
from dualsvm._linear.design import Design, combine, multiply
from dualsvm._linear.gap import Bounds, bounds_from
from dualsvm._linear.problem import LinearProblem, excess_of, limits_of, shrunk
from dualsvm._qp.sweeps import OVERSHOOT, dual_entry_cost
from dualsvm._runtime.memory_access import prefetch_line, prefetch_row
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Bools, Floats, Floats1D, Floats2D, Ints, Ints1D, Writable

# What a sweep adds up for each problem: the rows' shares of the gap as it met them, and the rise of
# the dual. The last is the steepest slope that it stepped on.
GAP, GAIN, SLOPE = range(3)


class Descent(Protocol):
    """Coordinate descent on one problem, or on several at once."""

    rows: Any  # that take part
    gains: Any  # by row: how far the dual rose when it was last visited
    entry_cost: float  # of a sweep, in nanoseconds for an entry of the data

    def sweep(self, order: Ints, clearance: float, is_live: Bools, sums: Floats) -> int:
        """Step on these rows, and move to the front of `order` those that are not settled.

        A row is settled if a slope above `clearance` holds it on a bound. Returns how many are not.
        """

    def check(self, is_wanted: Bools) -> Iterator[tuple[Floats, Floats, Bounds]]:
        """w, β and their float64 bounds for these problems. It also clears w of drift."""


class DualDescent:
    def __init__(self, design: Design, problem: LinearProblem, beta: Floats) -> None:
        self._design, self._problem, self._beta = design, problem, beta.copy()
        self.rows, self._w = np.flatnonzero(problem.cost), np.empty(design.width)
        self.entry_cost = dual_entry_cost(design.rows)
        self.gains = np.zeros(len(beta))
        combine(design, beta, self._w)

    def sweep(self, order: Ints, clearance: float, is_live: Bools, sums: Floats) -> int:
        state = self._beta, self._w, self.gains
        return int(_sweep(self._design, self._problem, order, clearance, *state, sums))

    def check(self, is_wanted: Bools) -> Iterator[tuple[Floats, Floats, Bounds]]:
        design, beta, values = self._design, self._beta.copy(), np.empty(len(self._beta))
        combine(design, beta, self._w)
        multiply(design, w := self._w.copy(), values)
        yield w, beta, bounds_from(design, self._problem, w, beta, values, w)


@compiled(reorder_sums=True)
def _sweep(
    design: Design,
    problem: LinearProblem,
    order: Writable[Ints1D],
    clearance: float,
    beta: Writable[Floats1D],
    w: Writable[Floats1D],
    gains: Writable[Floats1D],
    sums: Writable[Floats2D],
) -> int:
    form, rows, kept = problem.form, design.rows, 0
    gap = gain = steepest = 0.0
    for place in range(len(order)):
        i, ahead = order[place], order[min(place + 3, len(order) - 1)]
        prefetch_line(rows.starts, order[min(place + 8, len(order) - 1)])
        prefetch_line(problem.target, ahead)
        prefetch_line(problem.cost, ahead)
        prefetch_line(beta, ahead)
        prefetch_line(design.squared_lengths, ahead)
        prefetch_line(gains, ahead)
        prefetch_row(rows.values, rows.starts[ahead])
        prefetch_row(rows.indices, rows.starts[ahead])
        target, cost, old = problem.target[i], problem.cost[i], beta[i]
        residual = target - dot_row(rows, i, w) - design.constant * w[-1]
        ridge = 0.5 / cost if form.is_squared else 0.0
        slack = max(excess_of(form, target, residual), 0.0)
        gap += cost * slack * (slack if form.is_squared else 1.0) + form.epsilon * abs(old)
        gap += old * (ridge * old / 2 - residual)
        slope, curvature = residual - ridge * old, max(design.squared_lengths[i] + ridge, 1e-200)
        lowest, highest = limits_of(form, target)
        new = shrunk(old + OVERSHOOT * slope / curvature, OVERSHOOT * form.epsilon / curvature)
        new = min(max(new, lowest * cost), highest * cost)
        step = new - old
        gains[i] = rise = step * (slope - step * curvature / 2) - form.epsilon * (
            abs(new) - abs(old)
        )
        if step != 0:
            add_row(rows, i, step, w)
            w[-1] += step * design.constant
            gain += rise
            beta[i], steepest = new, max(steepest, abs(step) * curvature)
        elif abs(abs(slope) - form.epsilon) > clearance:
            continue
        order[kept] = i
        kept += 1
    sums[GAP, 0] += gap
    sums[GAIN, 0] += gain
    sums[SLOPE, 0] = max(sums[SLOPE, 0], steepest)
    return kept
