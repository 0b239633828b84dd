"""One problem's rows and gradient on this machine, and the loop's steps on them."""

from typing import NamedTuple

import numpy as np

from dualsvm._backends import survey as surveys
from dualsvm._backends.block.block import Block
from dualsvm._backends.block.sizing import (
    ALWAYS_ALLOWED,
    Sizing,
    block_goal,
    may_round,
    precision_of,
    staying,
)
from dualsvm._backends.block.solve import solve_block
from dualsvm._backends.cpu.active import ActiveSet
from dualsvm._backends.cpu.cache import KernelCache, cache_memory
from dualsvm._backends.cpu.selection import from_a_sample, most_violating, unsettled
from dualsvm._backends.cpu.sieve import Sieve
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Evidence, Plan, Progress
from dualsvm._backends.survey import Variables, survey, violation_of
from dualsvm._kernels.matrix import KernelMatrix, Precision
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints

_BLOCK_SIZES = 512, 2048
_WORTH_CACHING = 100  # a value's cost, above which reading it back beats computing it again
_WORTH_SIEVING = 1e8  # the cost of a plain float64 pass


class Move(NamedTuple):
    chosen: Ints
    beta: Floats
    progress: Progress
    gradient: Floats | None  # after the move, where it covers every active variable


class CpuWorkspace:
    def __init__(
        self,
        matrix: KernelMatrix,
        amplitudes: Floats,
        problem: Problem,
        memory: int,
        buffers: Buffers,
        team: Team,
    ) -> None:
        self.problem, self._matrix, self._buffers, self._team = problem, matrix, buffers, team
        self._memory, self._amplitudes = memory, amplitudes
        self._variables = Variables.at_start(problem)
        self._active, self._sizing = ActiveSet(problem), Sizing(*_BLOCK_SIZES, memory)
        self._everything = self._active.everything
        self._found: Floats = np.empty((problem.n_groups, 4))
        self._recent: Ints = self._everything[:0]  # the last block, newest variables first
        self._cache: KernelCache | None = None
        self._sieve: Sieve | None = None
        self._rounds = 0

    def may_round(self) -> bool:
        return may_round(self._matrix.suits_float32, self.problem, float(self._amplitudes.max()))

    def multipliers(self) -> Floats:
        return self._variables.beta.copy()

    def select(self, plan: Plan) -> Ints:
        variables, active, n_groups = self._variables, self._active.variables, self.problem.n_groups
        size = self._sizing.size(self._found, len(active), plan)
        if self._sizing.takes_all(len(active), size, plan):
            return active
        kept = self._recent[staying(self.problem, variables.beta, self._recent, size)]
        taken = np.zeros(len(variables.beta), bool)
        taken[kept] = True
        each_way = (size - len(kept)) // (2 * n_groups)
        wish = self._found, each_way, taken, self._rounds
        fresh = from_a_sample(variables, active, *wish, plan.goal)
        if fresh is None:
            fresh = most_violating(variables, active, *wish)
        self._recent = np.concatenate([fresh, kept])
        return self._recent

    def solve(self, chosen: Ints, plan: Plan) -> Move:
        is_whole, violation = len(chosen) == len(self._active), violation_of(self._found)
        goal = block_goal(violation, is_whole, plan)
        chosen, kernel = self._square(chosen, precision_of(plan))
        target, lower, upper, group, beta, output = self._variables
        gradient = target[chosen] - output[self._active.rows_of(chosen)]
        state = beta[chosen], lower[chosen], upper[chosen], group[chosen]
        block = Block(kernel, gradient, *state, self.problem.n_groups)
        progress = solve_block(block, violation, goal, plan, self._buffers, self._team)
        return Move(chosen, block.beta, progress, gradient if is_whole else None)

    def apply(self, move: Move, plan: Plan) -> Progress:
        variables, rows = self._variables, self._active.rows_of(move.chosen)
        change = move.beta - variables.beta[move.chosen]
        variables.beta[move.chosen] = move.beta
        if move.gradient is not None:
            variables.output[rows] = variables.target[move.chosen] - move.gradient
        else:
            self._add_to_output(rows, change, precision_of(plan))
        self._rounds += 1
        self._found = survey(variables, self._active.variables, self.problem.n_groups)
        violation = violation_of(self._found)
        if plan.shrinking and violation > plan.goal:
            self._shrink()
        return move.progress._replace(violation=violation)

    def recheck(self, plan: Plan) -> Evidence:
        variables, problem = self._variables, self.problem
        weights = problem.by_row(variables.beta)
        believed = variables.output[self._active.rows]
        trusted = self._refresh_output(weights, plan)
        drift = float(np.abs(variables.output[self._active.rows] - believed).max())
        drift = drift if self._rounds else 0.0

        self._found = survey(variables, self._everything, problem.n_groups)
        self._active.reset(trusted)
        self._cache = None
        weight = float((np.abs(weights) * self._amplitudes).sum())
        sizes = float(self._amplitudes.max()), weight, float(np.abs(problem.target).max())
        rounding = surveys.rounding_bound(*sizes)
        if plan.shrinking and self._rounds and len(trusted) > ALWAYS_ALLOWED:
            self._shrink()
        return surveys.evidence_from(variables, self._found, rounding, drift)

    def _refresh_output(self, weights: Floats, plan: Plan) -> Ints:
        """Recompute Kβ. Returns the variables whose gradient is then current."""
        is_dear = len(weights) * int(np.count_nonzero(weights)) * self._matrix.cost > _WORTH_SIEVING
        if plan.precise or not (is_dear and self._matrix.gains_from_float32):
            self._sieve = None
            self._recompute_output()
            return self._everything
        if self._sieve is None:
            self._sieve = Sieve(self._matrix, self.problem, self._amplitudes, self._team)
        current = self._sieve.refresh(self._variables, self._active.rows)
        return np.flatnonzero(np.resize(current, len(self._everything)))

    def _recompute_output(self) -> None:
        ids, weights = self.problem.rows, self.problem.by_row(self._variables.beta)
        terms = np.flatnonzero(weights)
        output = self._matrix.times(ids, ids[terms], weights[terms], np.float64, self._team)
        self._variables.output[:] = output

    def _square(self, chosen: Ints, precision: Precision) -> tuple[Ints, Floats]:
        """The block's kernel values, with `chosen` in the order that they are in."""
        size = unknown = len(chosen)
        kernel = self._buffers.matrix("block", size, size, precision)
        if self._cache is not None:
            positions = np.searchsorted(self._active.rows, self._active.rows_of(chosen))
            held = self._cache.holds(positions)
            order, unknown = np.argsort(held, kind="stable"), size - int(held.sum())
            chosen = chosen[order]
        ids = self.problem.rows[self._active.rows_of(chosen[:unknown])]
        self._matrix.fill(ids, ids, kernel, self._everything[:unknown], self._team)
        if self._cache is not None:
            self._cache.copy_square(positions[order], size - unknown, kernel)
        return chosen, kernel

    def _add_to_output(self, rows: Ints, change: Floats, precision: Precision) -> None:
        moved = np.flatnonzero(change)
        rows, change = rows[moved], change[moved]
        if len(self._everything) > len(self.problem.rows):
            rows, twins = np.unique(rows, return_inverse=True)
            change = np.bincount(twins, change).astype(np.float64)
        ids, active = self.problem.rows, self._active.rows
        if self._matrix.cost < _WORTH_CACHING:
            added = self._matrix.times(ids[active], ids[rows], change, precision, self._team)
        else:
            if self._cache is None:
                memory = cache_memory(self._buffers, self._memory // 2, len(ids))
                self._cache = KernelCache(self._matrix, ids[active], precision, memory, self._team)
            added = self._cache.times(np.searchsorted(active, rows), change)
        self._variables.output[active] += added

    def _shrink(self) -> None:
        if not self._active.is_worth_shrinking(self._variables, self._found):
            return
        remaining = unsettled(self._variables, self._active.variables, self._found)
        if not len(remaining):
            return
        before = self._active.rows
        self._active.reset(remaining)
        if self._cache is not None:
            self._cache.narrow(np.searchsorted(before, self._active.rows))
