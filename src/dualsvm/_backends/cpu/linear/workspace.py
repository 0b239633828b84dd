"""Which kind of round a linear problem takes next."""

import math

import numpy as np

from dualsvm._backends.cpu.linear.coordinate_descent import coordinate_descent
from dualsvm._backends.cpu.linear.interior_point import interior_point
from dualsvm._backends.cpu.workspace import CpuWorkspace, Move
from dualsvm._backends.protocol import Plan, Progress
from dualsvm._backends.survey import FREE_COUNT
from dualsvm._kernels.linear import LinearMatrix, weight_vector
from dualsvm._runtime.types import Floats, Ints

_MOST_FEATURES = 4096  # for interior-point steps
_SMALL = 640  # rows, which one block solves faster
# Costs, in dense features as everywhere: an interior-point step's per row beside d², a pair
# step's per variable of its block, a pass's per entry of the data, and a round's Python.
_INTERIOR_STEPS, _INTERIOR_ROW, _STEP, _ENTRY, _ROUND = 30, 4000, 30, 30, 1e7
_TRIAL = 0.25  # of the interior-point method's cost, which blocks may spend first
_WORTH_DESCENDING = 64  # a kernel value's cost
_ONE_BLOCK = 1024


class LinearWorkspace(CpuWorkspace):
    """Coordinate descent if there are many features, then blocks, then interior-point steps.

    So an easy problem is done before the costly method starts, and a hard one (large C, columns of
    unlike scales) takes little longer than that method alone.
    """

    _matrix: LinearMatrix
    _spent = 0.0
    _has_gone_inside = False

    def solve(self, chosen: Ints, plan: Plan) -> Move:
        data, value_cost = self._matrix.left, self._matrix.value_cost
        is_long = len(self._active) > len(chosen) and value_cost >= _WORTH_DESCENDING
        if self._rounds == 0 and is_long and not plan.precise:
            start = self._variables.beta, self._amplitudes**2
            descent = coordinate_descent(data, self.problem, *start, _ONE_BLOCK, plan, self._team)
            if move := self._jump(*descent):
                return move
        if self._should_go_inside(plan):
            self._has_gone_inside = True
            if move := self._jump(*interior_point(data, self.problem, plan, self._team)):
                # Only Newton steps can finish from there without zigzagging.
                return move._replace(progress=move.progress._replace(zigzagged=True))
        move = super().solve(chosen, plan)
        self._spent += _ROUND + (_ENTRY * len(self._active.rows) + len(chosen) ** 2) * value_cost
        took_newton_steps = plan.precise and move.progress.zigzagged
        step_cost = _STEP + took_newton_steps * len(chosen)
        self._spent += step_cost * move.progress.steps * len(chosen)
        return move

    def _should_go_inside(self, plan: Plan) -> bool:
        """At a vertex about d variables are free. Newton steps shed the others only one by one."""
        cost, n_free = self._interior_cost(), self._found[:, FREE_COUNT].sum()
        is_crowded = plan.precise and n_free > self._matrix.left.n_features
        return cost < math.inf and (is_crowded or self._spent >= _TRIAL * cost)

    def _interior_cost(self) -> float:
        count, d = len(self.problem.rows), self._matrix.left.n_features
        fits = d <= _MOST_FEATURES and 64 * d**2 <= max(self._memory, 1 << 24)
        if self._has_gone_inside or count <= _SMALL or not fits:
            return math.inf
        cost = _INTERIOR_STEPS * (count * (d**2 + _INTERIOR_ROW) + d**3)
        return cost if self.problem.largest_bound() < math.inf else math.inf

    def _jump(self, beta: Floats, steps: int) -> Move | None:
        """The move to `beta`, unless that is no better, as when its method was cut short."""
        gain = self._dual(beta) - self._dual(self._variables.beta)
        if not gain > 0:
            return None
        self._refresh_everything()
        return Move(self._everything, beta, Progress(steps, gain, math.inf), None)

    def _refresh_everything(self) -> None:
        """Variables that were set aside may move too, so their gradient must be current."""
        if len(self._active) < len(self._everything):
            self._active.reset(self._everything)
            self._recompute_output()

    def _dual(self, beta: Floats) -> float:
        w = weight_vector(self._matrix.left, self.problem.rows, self.problem.by_row(beta))
        return float((self.problem.target * beta).sum() - np.square(w).sum() / 2)
