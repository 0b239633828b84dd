"""Coordinate descent on the dual of one problem with the L2 penalty."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from dualsvm._linear.design import Design
from dualsvm._linear.gap import Bounds, bounds_from
from dualsvm._linear.problem import LinearProblem
from dualsvm._qp import coordinate_descent
from dualsvm._qp.coordinate_descent import BETA, GroupSums, SweepResult
from dualsvm._qp.sweeps import dual_entry_cost
from dualsvm._runtime.types import Bools, Floats, Ints

# The rows of the array in which a sweep reports on each problem.
GAP = 0  # The sum of the rows' shares of the gap, each as it was when the row was visited.
GAIN = 1  # The rise of the dual.
SLOPE = 2  # The largest change that a step made to its own slope.


class Descent(Protocol):
    """Coordinate descent on one problem, or on several at once."""

    rows: Any  # Those that take part.
    gains: Any  # For each row, how far the dual rose when it was last visited.
    entry_cost: float  # The nanoseconds that a sweep spends on an entry of the data.

    def sweep(self, order: Ints, clearance: float, is_stepping: Bools, sums: Floats) -> int:
        """Step on these rows, and move to the front of `order` those that are not settled.

        A row is settled if a slope above `clearance` holds it on a bound. Returns how many are not.
        """

    def check(self, is_wanted: Bools) -> Iterator[tuple[Floats, Floats, Bounds]]:
        """w, β and their float64 bounds for these problems. It also clears w of drift."""


class DualDescent:
    """The intercept's weight is the constant times Σβ, so the sweeps keep only that sum."""

    def __init__(self, design: Design, problem: LinearProblem, beta: Floats) -> None:
        self._design = design
        self._problem = problem
        self._table = _table_of(design, problem, beta)
        self._w = design.combined(beta)
        self._groups = GroupSums(design.constant**2, np.zeros(1), np.array([beta.sum()]))
        self.rows = np.flatnonzero(problem.cost)
        self.gains = np.zeros(len(beta))
        self.entry_cost = dual_entry_cost(design.rows)

    def sweep(self, order: Ints, clearance: float, is_stepping: Bools, sums: Floats) -> int:
        fields = coordinate_descent.sweep(
            self._design.rows,
            self._table,
            self._problem.form.epsilon,
            self._groups,
            self._w,
            order,
            clearance,
            self.gains,
        )
        result = SweepResult._make(fields)
        sums[GAP, 0] += result.gap
        sums[GAIN, 0] += result.gain
        sums[SLOPE, 0] = max(sums[SLOPE, 0], result.largest_change)
        return result.n_kept

    def check(self, is_wanted: Bools) -> Iterator[tuple[Floats, Floats, Bounds]]:
        design = self._design
        beta = self._table[:, BETA].copy()
        w = design.combined(beta)
        self._w[:] = w
        self._groups.surplus[0] = beta.sum()
        yield w, beta, bounds_from(design, self._problem, w, beta, design.values(w), w)


def _table_of(design: Design, problem: LinearProblem, beta: Floats) -> Floats:
    form, target, cost = problem
    table = np.zeros((len(beta), coordinate_descent.N_FIELDS))
    largest = np.inf if form.is_squared else cost
    table[:, BETA] = beta
    table[:, coordinate_descent.TARGET] = target
    table[:, coordinate_descent.LOWER] = np.where(form.is_hinge & (target > 0), 0.0, -largest)
    table[:, coordinate_descent.UPPER] = np.where(form.is_hinge & (target < 0), 0.0, largest)
    if form.is_squared:
        np.divide(0.5, cost, out=table[:, coordinate_descent.RIDGE], where=cost > 0)
    table[:, coordinate_descent.SQUARED_LENGTH] = design.squared_lengths
    table[:, coordinate_descent.ROW] = np.arange(len(beta))
    return table
