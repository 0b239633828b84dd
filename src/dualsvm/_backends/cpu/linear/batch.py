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

# Costs, in dense features as everywhere: an interior-point step's per row beside d², an SMO
# step's per variable of its working set, a pass's per entry of the data, and a round's Python.
_INTERIOR_STEPS, _INTERIOR_ROW, _STEP, _ENTRY, _ROUND = 30, 4000, 30, 30, 1e7
_PATIENCE, _PATIENCE_WIDE = 16, 50  # sweeps; the second where only working sets could take over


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
        self._spent = np.zeros(len(state.problems))  # NaN once the interior-point method has run
        first = np.zeros(state.problems.form.n_groups)
        # Those that coordinate descent goes on from; None once it has given a problem up.
        self._multipliers: list[Floats | None] = [first] * len(state.problems)

    def select(self, places: Ints) -> Ints:
        return super().select(places[[not self._takes_own_round(p) for p in places.tolist()]])

    def update(self, places: Ints) -> None:
        sizes, made = self._sets.sizes[places], self._state.round.progress[places]
        passes = _ENTRY * self._active.counts[places, 1] + sizes**2
        step_cost = _STEP + sizes * (self._precise[places] & made["zigzagged"])  # Newton's
        self._spent[places] += (
            _ROUND + passes * self._matrix.value_cost + step_cost * made["steps"] * sizes
        )
        super().update(places)

    def _takes_own_round(self, p: int) -> bool:
        state, data, request = self._state, self._matrix.left, self._state.round.requests[p]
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
        if not self._should_go_inside(p):
            return False
        problem, self._spent[p] = self._problem(p), np.nan
        has_jumped = self._jump(p, problem, *interior_point(data, problem, limits))
        # Only Newton steps can finish from there without zigzagging.
        state.round.progress["zigzagged"][p] = has_jumped
        return has_jumped

    def _problem(self, p: int) -> Problems:
        """Starting from where it stands."""
        return self._state.problems.starting_at(self._state.variables.beta).take(np.array([p]))

    @property
    def _fits_interior_points(self) -> bool:
        has_room = 64 * self._matrix.left.n_features**2 <= max(self._sizing.memory, 1 << 24)
        return has_room and self._plan.interior_point_after < math.inf

    def _should_go_inside(self, p: int) -> bool:
        """At a vertex about d variables are free. Newton steps shed the others only one by one."""
        state, d = self._state, self._matrix.left.n_features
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
        state, place = self._state, np.array([p])
        beta = feasible(problem, guess, state.round_off.norm_bounds)
        gain = self._dual(problem, beta) - self._dual(problem, problem.start)
        if not gain > 0:
            return False
        problem.start[:] = beta  # a view of the state's β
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
