"""A batch of problems on the host, which the loop and a backend share."""

import math
from dataclasses import dataclass

import numpy as np

from dualsvm._kernels.matrix import Products
from dualsvm._qp.feasibility import EPSILON, restore_feasibility
from dualsvm._qp.gap import RoundOff
from dualsvm._qp.kkt import extremes_of
from dualsvm._qp.orders import PROGRESS, REQUEST
from dualsvm._qp.problems import Problems, Variables, one, weight_of
from dualsvm._qp.subproblem import Round
from dualsvm._runtime.native import compiled
from dualsvm._runtime.ragged import entries_of
from dualsvm._runtime.types import Bools, Bools1D, Floats1D, Ints, Ints1D, Writable

_MOST_TRACED = 1 << 16  # steps in one round
_FINE_GOAL = 1e5  # roundings of a gradient
_MOST_MASS = 4  # times that of a fresh sum, before round-off from old terms is cleared out


@dataclass(frozen=True)
class Settings:
    tol: float
    started: float  # on the clock of time.perf_counter
    deadline: float = math.inf
    max_steps: int = 2**62
    shrinking: bool = True
    polish: bool = False  # go on until round-off is all that is left, whatever `tol` is
    keeps_output: bool = False

    @property
    def is_limited(self) -> bool:
        return self.deadline < math.inf or self.max_steps < Settings.max_steps


class State:
    """Between checks a backend may hold β and Kβ elsewhere."""

    def __init__(
        self, problems: Problems, round_off: RoundOff, settings: Settings, deadline: float
    ) -> None:
        count = len(problems)
        self.problems, self.variables = problems, Variables.at_start(problems)
        self.round_off, self.shrinking, self.deadline = round_off, settings.shrinking, deadline
        self.extremes = np.empty((count, problems.form.n_groups, 4))
        trace = np.empty((_MOST_TRACED * settings.polish, 4)), np.zeros(1, np.int64)
        self.round = Round(np.zeros(count, REQUEST), np.zeros(count, PROGRESS), *trace)
        # As of the last check: β by row, its change since the one before, and Kβ in float64.
        self.weights, self.change, self.exact = np.zeros((3, len(problems.rows)))
        self.masses, self.is_fresh = np.zeros(count), np.zeros(count, bool)
        # A check that cannot be the last may leave Kβ rough. It then bounds nothing from above.
        self.is_limited, self.is_rough = settings.is_limited, False
        self._roundings = _FINE_GOAL * EPSILON * round_off.norm_bounds.max()

    def begin_check(self, numbers: Ints) -> Products:
        """Make β feasible, and list its changes."""
        restore_feasibility(
            self.variables, numbers, self.problems.constants, self.round_off.norm_bounds
        )
        return self.list_changes(numbers)

    def list_changes(self, numbers: Ints) -> Products:
        """What to add to `exact` to bring it up to date."""
        variables, norm_bounds = self.variables, self.round_off.norm_bounds
        lists = np.empty(len(self.exact), np.int64), np.empty(len(self.exact))
        products = Products(
            variables.rows, *lists, np.empty((len(numbers), 5), np.int64), self.exact
        )
        last = self.weights, self.change, self.masses, self.is_fresh
        _list_changes(variables, numbers, self.is_near_round_off(), norm_bounds, *last, products)
        return products

    def is_near_round_off(self) -> Bools:
        """For each problem, whether its goal is so fine that every rounding in a check counts."""
        requests = self.round.requests
        return np.asarray(requests["precise"] & ~(requests["goal"] > self._roundings * self.masses))

    def adopt_check(self, numbers: Ints) -> None:
        """Take the check's Kβ, and find its extremes."""
        rows = entries_of(self.problems.starts, numbers)
        self.variables.output[rows] = self.exact[rows]
        self.extremes[numbers] = extremes_of(self.variables)[numbers]


@compiled
def _list_changes(
    every: Variables,
    numbers: Ints1D,
    must_be_fresh: Bools1D,
    norm_bounds: Floats1D,
    weights: Writable[Floats1D],
    change: Writable[Floats1D],
    masses: Writable[Floats1D],
    is_fresh: Writable[Bools1D],
    products: Products,
) -> None:
    """Adding to the last check is quicker if few multipliers moved, but a fresh sum rounds less."""
    for k in range(len(numbers)):
        p = numbers[k]
        variables, first, last = one(every, p), every.starts[p], every.starts[p + 1]
        n_vectors = n_moved = 0
        mass = moved_mass = 0.0
        for at in range(first, last):
            weight, norm = weight_of(variables, at - first), norm_bounds[every.rows[at]]
            change[at], weights[at] = weight - weights[at], weight
            n_vectors, mass = n_vectors + (weight != 0), mass + abs(weight) * norm
            n_moved, moved_mass = n_moved + (change[at] != 0), moved_mass + abs(change[at]) * norm
        is_fresh[p] = (
            must_be_fresh[p] or n_moved >= n_vectors or masses[p] + moved_mass > _MOST_MASS * mass
        )
        masses[p] = mass if is_fresh[p] else masses[p] + moved_mass
        source, end = weights if is_fresh[p] else change, first
        for at in range(first, last):
            products.columns[end], products.weights[end] = every.rows[at], source[at]
            products.out[at] = 0.0 if is_fresh[p] else products.out[at]
            end += source[at] != 0
        span = products.spans[k]
        span[0], span[1], span[2], span[3], span[4] = first, last - first, first, end - first, first
