"""Which kind of round a linear problem takes next."""

import math

import numpy as np

from dualsvm._backends.cpu.batch import CpuBatch
from dualsvm._backends.cpu.linear.coordinate_descent import coordinate_descent
from dualsvm._backends.cpu.linear.interior_point import interior_point
from dualsvm._backends.cpu.linear.limits import Limits
from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.linear import LinearMatrix, weight_vector
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._plan import Plan
from dualsvm._qp.feasibility import feasible
from dualsvm._qp.kkt import FREE_COUNT, violation_of
from dualsvm._qp.problems import Problems
from dualsvm._qp.state import State
from dualsvm._qp.working_set import size_for
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints

_INTERIOR_STEPS = 30  # The interior-point method usually takes so many.
# These costs are in the kernels' unit, which is one dense feature of one kernel value.
_INTERIOR_ROW = 4000  # A row in an interior-point step, apart from its d² products.
_STEP = 30  # A variable of the working set in an SMO step.
_ENTRY = 30  # An entry of the data in a pass.
_ROUND = 1e7  # The Python of a round.
# Coordinate descent gives up after so many sweeps that do not halve the violation. It waits longer
# on data that are too wide for interior points.
_PATIENCE = 16
_PATIENCE_WIDE = 50


class LinearBatch(CpuBatch):
    """Coordinate descent if there are many features, then working sets, then interior points.

    So an easy problem is done before the costly method starts, and a hard one (large C, columns of
    unlike scales) takes little longer than that method alone.
    """

    _matrix: LinearMatrix

    def __init__(
        self,
        state: State,
        matrix: KernelMatrix,
        plan: Plan,
        memory: int,
        buffers: Buffers,
        pool: ThreadPool,
    ) -> None:
        super().__init__(state, matrix, plan, memory, buffers, pool)
        # The cost of each problem's working sets, or NaN once the interior-point method has run.
        self._spent = np.zeros(len(state.problems))
        first = np.zeros(state.problems.form.n_groups)
        # The groups' multipliers, from which coordinate descent goes on, or None once it gives up.
        self._multipliers: list[Floats | None] = [first] * len(state.problems)

    def select(self, problem_ids: Ints) -> Ints:
        return super().select(
            problem_ids[[not self._takes_own_round(p) for p in problem_ids.tolist()]]
        )

    def update(self, problem_ids: Ints) -> None:
        sizes = self._sets.sizes[problem_ids]
        made = self._state.round.progress[problem_ids]
        passes = _ENTRY * self._active.counts[problem_ids, 1] + sizes**2
        takes_newton_steps = self._precise[problem_ids] & made["zigzagged"]
        step_cost = _STEP + np.where(takes_newton_steps, sizes, 0)
        self._spent[problem_ids] += (
            _ROUND + passes * self._matrix.value_cost + step_cost * made["steps"] * sizes
        )
        super().update(problem_ids)

    def _takes_own_round(self, p: int) -> bool:
        state = self._state
        data = self._matrix.left
        request = state.round.requests[p]
        limits = Limits(
            request["goal"], request["max_steps"], state.deadline, state.shrinking, self._pool
        )
        n_active = int(self._active.counts[p, 0])
        may_descend = not request["precise"] and self._plan.coordinate_descent
        if may_descend and (multipliers := self._multipliers[p]) is not None:
            self._multipliers[p] = None
            if size_for(self._sizing, state.extremes[p], n_active, False) < n_active:
                problem = self._problem(p)
                lengths = state.round_off.norm_bounds[problem.rows] ** 2
                patience = _PATIENCE if self._fits_interior_points else _PATIENCE_WIDE
                found = coordinate_descent(
                    data, problem, lengths, multipliers.copy(), patience, limits
                )
                has_jumped = self._jump(p, problem, found.beta, found.steps)
                self._multipliers[p] = found.multipliers if has_jumped else None
                return has_jumped
        if not self._should_use_interior_points(p):
            return False
        problem = self._problem(p)
        self._spent[p] = np.nan
        guess, steps = interior_point(data, problem, limits)
        has_jumped = self._jump(p, problem, guess, steps)
        # Only Newton steps can finish from there without zigzagging.
        state.round.progress["zigzagged"][p] = has_jumped
        return has_jumped

    def _problem(self, p: int) -> Problems:
        """Problem p alone, with its current β as its start."""
        return self._state.problems.starting_at(self._state.variables.beta).take(np.array([p]))

    @property
    def _fits_interior_points(self) -> bool:
        has_room = 64 * self._matrix.left.n_features**2 <= max(self._sizing.memory, 1 << 24)
        return has_room and self._plan.interior_point_after < math.inf

    def _should_use_interior_points(self, p: int) -> bool:
        """At a vertex about d variables are free. Newton steps shed the others only one by one."""
        state = self._state
        d = self._matrix.left.n_features
        count = int(state.problems.starts[p + 1] - state.problems.starts[p])
        if math.isnan(self._spent[p]) or count <= SMALL or not self._fits_interior_points:
            return False
        cost = _INTERIOR_STEPS * (count * (d**2 + _INTERIOR_ROW) + d**3)
        is_crowded = self._precise[p] and state.extremes[p, :, FREE_COUNT].sum() > d
        if not (is_crowded or self._spent[p] >= self._plan.interior_point_after * cost):
            return False
        problem = self._problem(p)
        return bool(np.isfinite(problem.upper - problem.lower).all())

    def _jump(self, p: int, problem: Problems, guess: Floats, steps: int) -> bool:
        """Move near `guess`, unless that is no better, as when its method was cut short."""
        state = self._state
        place = np.array([p])
        beta = feasible(problem, guess, state.round_off.norm_bounds)
        gain = self._dual(problem, beta) - self._dual(problem, problem.start)
        if not gain > 0:
            return False
        problem.start[:] = beta  # This is a view of the state's β.
        self.refresh(place, state.begin_check(place))
        state.round.progress[p] = steps, gain, violation_of(state.extremes[p]), False, False
        return True

    def _dual(self, problem: Problems, beta: Floats) -> float:
        w = weight_vector(self._matrix.left, problem.rows, problem.by_row(beta))
        return float((problem.target * beta).sum() - np.square(w).sum() / 2)


def open_batch(
    state: State, matrix: KernelMatrix, plan: Plan, memory: int, buffers: Buffers, pool: ThreadPool
) -> CpuBatch:
    kind = LinearBatch if isinstance(matrix, LinearMatrix) else CpuBatch
    return kind(state, matrix, plan, memory, buffers, pool)
