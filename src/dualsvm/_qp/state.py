"""A batch of problems on the host, which the loop and a backend share."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dualsvm._kernels.matrix import FIRST_COLUMN, FIRST_OUT, FIRST_ROW, N_COLUMNS, N_ROWS, Products
from dualsvm._qp.feasibility import EPSILON, restore_feasibility
from dualsvm._qp.gap import RoundOff
from dualsvm._qp.kkt import EXTREMES_COLUMNS, extremes_of
from dualsvm._qp.problems import Problems, Variables, variables_of, weight_of
from dualsvm._qp.requests import (
    MOST_TRACED_STEPS,
    RequestRecords,
    Round,
)
from dualsvm._runtime.native import compiled
from dualsvm._runtime.ragged import entries_of
from dualsvm._runtime.sums import largest_size
from dualsvm._runtime.types import Bools1D, Floats1D, Ints, Ints1D, Writable

_MOST_TRACED_PROBLEMS = 64  # A round's trace has room for all the steps of so many.
_FINE_GOAL = 1e5  # A goal within so many roundings of the gradient needs the most exact check.
_MOST_MASS = 4  # Kβ is summed afresh once old terms would multiply its round-off by this much.


@dataclass(frozen=True)
class Settings:
    """When the loop should stop, and what it should keep."""

    tol: float
    started: float  # This and `deadline` are on the clock of `time.perf_counter`.
    deadline: float = math.inf
    max_steps: int = 2**62
    shrinking: bool = True
    polish: bool = False  # Go on until only round-off is left, whatever `tol` is.
    keeps_output: bool = False  # Return Kβ with the solutions.

    @property
    def is_limited(self) -> bool:
        return self.deadline < math.inf or self.max_steps < Settings.max_steps


class LastCheck(NamedTuple):
    """What the last check found. The next one needs only to add what has changed since."""

    weights: Writable[Floats1D]  # (n_rows,) The sum of each row's β.
    change: Writable[Floats1D]  # (n_rows,) How far `weights` moved since the check before.
    # A problem's *mass* is Σ norm bound × |weight| over every term that was ever added into its
    # Kβ. The round-off of Kβ is in proportion to it.
    masses: Writable[Floats1D]  # (n_problems,)
    is_fresh: Writable[Bools1D]  # (n_problems,) Whether Kβ was summed from 0, not added to.
    largest_norm_bound: float  # Of all the data's rows.


class State:
    """The variables of a batch, its current round and its last check.

    Between checks a backend may hold β and Kβ elsewhere, so `variables` can be out of date.
    """

    def __init__(
        self, problems: Problems, round_off: RoundOff, settings: Settings, deadline: float
    ) -> None:
        n_problems = len(problems)
        n_rows = len(problems.rows)
        self.problems = problems
        self.variables = Variables.at_start(problems)
        self.round_off = round_off
        self.shrinking = settings.shrinking
        self.is_limited = settings.is_limited
        self.deadline = deadline
        self.extremes = np.empty((n_problems, problems.form.n_groups, EXTREMES_COLUMNS))
        n_traceable = min(n_problems, _MOST_TRACED_PROBLEMS) if settings.polish else 0
        self.round = Round.blank(n_problems, n_traceable * MOST_TRACED_STEPS)
        self.last_check = LastCheck(
            weights=np.zeros(n_rows),
            change=np.zeros(n_rows),
            masses=np.zeros(n_problems),
            is_fresh=np.zeros(n_problems, bool),
            largest_norm_bound=largest_size(round_off.norm_bounds),
        )
        self.exact = np.zeros(n_rows)  # Kβ in float64, as of the last check.
        # A backend sets this if it left some of Kβ in float32, because the check could not be the
        # last. Such a check gives no primal bound.
        self.is_rough = False

    def begin_check(self, indices: Ints) -> Products:
        """Make β feasible, and list its changes."""
        restore_feasibility(
            self.variables, indices, self.problems.constants, self.round_off.norm_bounds
        )
        return self.list_changes(indices)

    def list_changes(self, indices: Ints) -> Products:
        """The products to add to `exact` to bring it up to date."""
        products = self.blank_products(len(indices))
        list_changes(
            self.variables,
            indices,
            self.round.requests,
            self.round_off.norm_bounds,
            self.last_check,
            products,
        )
        return products

    def blank_products(self, n_problems: int) -> Products:
        """Room to list the changes of so many problems."""
        return Products(
            rows=self.variables.rows,
            columns=np.empty(len(self.exact), np.int64),
            weights=np.empty(len(self.exact)),
            spans=np.empty((n_problems, 5), np.int64),
            out=self.exact,
        )

    def adopt_check(self, indices: Ints) -> None:
        """Take the check's Kβ, and find its extremes."""
        rows = entries_of(self.problems.starts, indices)
        self.variables.output[rows] = self.exact[rows]
        self.extremes[indices] = extremes_of(self.variables)[indices]


@compiled
def is_near_round_off(requests: RequestRecords, last_check: LastCheck, p: int) -> bool:
    """Whether problem p's goal is so fine that every rounding in a check counts."""
    fine_goal = _FINE_GOAL * EPSILON * last_check.largest_norm_bound * last_check.masses[p]
    return requests[p].precise and not requests[p].goal > fine_goal


@compiled
def list_changes(
    all_variables: Variables,
    indices: Ints1D,
    requests: RequestRecords,
    norm_bounds: Floats1D,
    last_check: LastCheck,
    products: Products,
) -> None:
    """List the products that bring Kβ up to date, with a span for each of `indices`.

    Adding to the last check's Kβ is quicker if few multipliers moved, but a fresh sum rounds less.
    `norm_bounds` has an entry for each row of the data. It writes `last_check` and `products`.
    """
    weights = last_check.weights
    change = last_check.change
    masses = last_check.masses
    for k, p in enumerate(indices):
        variables = variables_of(all_variables, p)
        first = all_variables.starts[p]
        end = all_variables.starts[p + 1]
        n_vectors = 0
        n_moved = 0
        mass = 0.0
        moved_mass = 0.0
        for at in range(first, end):
            weight = weight_of(variables, at - first)
            norm = norm_bounds[all_variables.rows[at]]
            change[at] = weight - weights[at]
            weights[at] = weight
            mass += abs(weight) * norm
            moved_mass += abs(change[at]) * norm
            if weight != 0:
                n_vectors += 1
            if change[at] != 0:
                n_moved += 1

        is_fresh = (
            is_near_round_off(requests, last_check, p)
            or n_moved >= n_vectors
            or masses[p] + moved_mass > _MOST_MASS * mass
        )
        last_check.is_fresh[p] = is_fresh
        masses[p] = mass if is_fresh else masses[p] + moved_mass
        if is_fresh:
            products.out[first:end] = 0.0

        terms = weights if is_fresh else change
        n_terms = 0
        for at in range(first, end):
            products.columns[first + n_terms] = all_variables.rows[at]
            products.weights[first + n_terms] = terms[at]
            if terms[at] != 0:
                n_terms += 1
        span = products.spans[k]
        span[FIRST_ROW] = first
        span[N_ROWS] = end - first
        span[FIRST_COLUMN] = first
        span[N_COLUMNS] = n_terms
        span[FIRST_OUT] = first
