"""Problems on nearly the same rows, such as one pair's folds, advancing as one batch.

Reading kernel values costs more than the steps do, so the problems share every block and every
pass over the lines. Each has a row in arrays that span the rows of them all, where the variables
that it lacks are pinned at 0.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dualsvm._backends import survey as surveys
from dualsvm._backends.block.block import LARGEST_BLOCK, Block
from dualsvm._backends.block.sizing import Sizing, may_round, precision_of
from dualsvm._backends.block.solve import solve_block
from dualsvm._backends.lines import stack as stacks
from dualsvm._backends.lines.matrix import LineMatrix
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Evidence, Plan, Progress
from dualsvm._backends.survey import Variables, violation_of
from dualsvm._kernels.matrix import Precision
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

_WHOLE, _WHOLE_IF_PRECISE = 256, 768  # variables: so few make one block
_LARGEST_ROUNDED = 2048  # variables in a float32 block
_FEWEST_FRESH, _MOST_FRESH = 48, 192  # variables that join the free ones, for each direction
_BLOCK_REDUCTION = 0.02  # of the violation
_NEAR = 2000  # goals: from a start this good, one block is likely to finish the problem
_WORTH_THREADS = 200  # variables in a block
_CLEAR_OF_ROUNDING = 1e5


class Moves(NamedTuple):
    chosen: Ints
    beta: Matrix  # a row for each problem
    progress: list[Progress]


class LineBatch:
    def __init__(
        self,
        problems: Sequence[Problem],
        matrix: LineMatrix,
        amplitudes: Floats,
        memory: int,
        buffers: Buffers,
        team: Team,
    ) -> None:
        self.problems, self.is_convex = problems, matrix.is_convex
        self._matrix, self._buffers, self._team = matrix, buffers, team
        self._sizing = Sizing(_WHOLE, _LARGEST_ROUNDED, memory)
        self._places, self._columns, self._stack = stacks.stacked(problems, matrix.place)
        self._ids = matrix.order[self._places]
        self._amplitudes = amplitudes[self._ids]
        self._largest_amplitude = float(self._amplitudes.max())
        self._n_groups = problems[0].n_groups
        self._everything = np.arange(self._stack.beta.shape[1])
        self._found = np.empty((len(problems), self._n_groups, 4))
        self._rounding = np.full(len(problems), np.inf)
        self._rounds = 0

    def may_round(self, number: int) -> bool:
        return may_round(self._matrix.suits_float32, self.problems[number], self._largest_amplitude)

    def multipliers(self, number: int) -> Floats:
        return self._stack.beta[number].take(self._columns[number])

    def select(self, plans: Mapping[int, Plan]) -> Ints:
        """Every variable that is free in some problem, if they fit, and the worst violators."""
        plan = max(plans.values(), key=lambda each: each.precise)
        limit = min(
            self._sizing.largest(plan), LARGEST_BLOCK if plan.precise else self._sizing.most
        )
        if len(self._everything) <= min(limit, _WHOLE_IF_PRECISE if plan.precise else _WHOLE):
            return self._everything
        urges, is_chosen = stacks.urges(self._stack, _numbers(plans), self._found, self._rounds)
        n_free, n_sides = int(np.count_nonzero(is_chosen)), len(urges)
        if n_free + n_sides * _FEWEST_FRESH > limit:
            is_chosen[:], most = False, limit // n_sides
        else:
            urges[:, is_chosen] = -np.inf
            most = min(max(_MOST_FRESH, n_free // 4), (limit - n_free) // n_sides)
        for side in urges:
            wanted = min(_FEWEST_FRESH + int(np.count_nonzero(side > 0)), most)
            best = np.flatnonzero(side > -np.inf)
            if len(best) > wanted:
                best = best[side[best].argpartition(-wanted)[-wanted:]]
            is_chosen[best] = True
        is_chosen[0] |= not is_chosen.any()  # a block cannot be empty
        return np.flatnonzero(is_chosen)

    def solve(self, chosen: Ints, plans: Mapping[int, Plan]) -> Moves:
        numbers, rows = list(plans), chosen % len(self._ids)
        squares = {
            kind: self._square(rows, kind) for kind in set(map(precision_of, plans.values()))
        }
        target, lower, upper, group, beta = (each.take(chosen, 1) for each in self._stack[:-1])
        gradient = target - self._stack.output.take(rows, 1)
        reduction = 0.0 if len(chosen) == len(self._everything) else _BLOCK_REDUCTION

        def solve(n: int) -> Progress:
            plan, violation = plans[n], violation_of(self._found[n])
            state = gradient[n], beta[n], lower[n], upper[n], group[n]
            block = Block(squares[precision_of(plan)], *state, self._n_groups)
            starts_near = not self._rounds and violation < _NEAR * plan.goal
            goal = plan.goal if starts_near else max(plan.goal, reduction * violation)
            return solve_block(block, violation, goal, plan, self._buffers, self._team)

        team = self._team.limited(self._team.size if len(chosen) >= _WORTH_THREADS else 1)
        progress = team.map(solve, numbers)
        return Moves(chosen, beta, progress)

    def apply(self, moves: Moves, plans: Mapping[int, Plan]) -> dict[int, Progress]:
        stack, chosen = self._stack, moves.chosen
        change = moves.beta - stack.beta.take(chosen, 1)
        stack.beta[:, chosen] = moves.beta
        stack.output[:] += self._products(chosen, change)
        self._rounds += 1
        stacks.survey(stack, _numbers(plans), self._everything, self._found)
        return {
            n: progress._replace(violation=violation_of(self._found[n]))
            for n, progress in zip(plans, moves.progress, strict=True)
        }

    def recheck(self, plans: Mapping[int, Plan]) -> dict[int, Evidence]:
        """Every row's gradient has been kept in float64, so only rounding can have spoilt it."""
        stack, numbers, drift = self._stack, _numbers(plans), np.zeros(len(self.problems))
        margin = _CLEAR_OF_ROUNDING * (1 + self._rounds)
        if any(plan.goal < margin * self._rounding[n] for n, plan in plans.items()):
            output = self._outputs()
            if self._rounds:
                drift = np.abs(output - stack.output).max(axis=1)
            self._stack = stack = stack._replace(output=output)
            stacks.survey(stack, numbers, self._everything, self._found)
        evidence = {}
        for n in plans:
            variables = Variables(*(each[n] for each in stack))
            sizes = stacks.sizes(variables, self._amplitudes)
            rounding = self._rounding[n] = surveys.rounding_bound(self._largest_amplitude, *sizes)
            evidence[n] = surveys.evidence_from(
                variables, self._found[n], rounding, float(drift[n])
            )
        return evidence

    def _outputs(self) -> Floats:
        """Kβ afresh. Starts that differ in few variables share the sum over the others."""
        beta = self._stack.beta
        if not self._rounds and 2 * np.count_nonzero(beta != beta[0]) < np.count_nonzero(
            beta[1:] != 0
        ):
            used = np.flatnonzero(beta.any(axis=0))
            weights = beta.take(used, 1)
            weights[1:] -= weights[0]
            order = np.count_nonzero(weights, axis=0).argsort(kind="stable")  # zeros come in runs
            output = self._products(used[order], weights.take(order, 1))
            output[1:] += output[0]
            return output
        return self._products(self._everything, beta)

    def _products(self, variables: Ints, weights: Floats) -> Floats:
        """Kβ at every row, for each row of `weights` on these variables."""
        used = np.flatnonzero(weights.any(axis=0))
        terms = self._ids[variables[used] % len(self._ids)]
        return self._matrix.combine(self._places, terms, weights.take(used, 1), self._team)

    def _square(self, rows: Ints, precision: Precision) -> Floats:
        kernel = self._buffers.matrix(precision.__name__, len(rows), len(rows), precision)
        self._matrix.fill_square(self._ids[rows], kernel, self._team)
        return kernel


def _numbers(plans: Mapping[int, Plan]) -> Ints:
    return np.fromiter(plans, np.int64, len(plans))
