"""The loop's steps on this machine, for one problem or many."""

import numpy as np

from dualsvm._backends.cpu.screening import Screening
from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.matrix import KernelMatrix, Precision, Products
from dualsvm._kernels.recent_rows import RecentRows
from dualsvm._kernels.stored import cache_memory
from dualsvm._plan import Plan
from dualsvm._qp import working_set
from dualsvm._qp.kkt import find_extremes, violation_of
from dualsvm._qp.problems import Variables, row_of, variables_of
from dualsvm._qp.requests import ProgressRecords, RequestRecords
from dualsvm._qp.shrinking import Active, activate, active_span, is_worth_shrinking, shrink
from dualsvm._qp.state import State, is_near_round_off
from dualsvm._qp.subproblem_solver import SubproblemSolver
from dualsvm._qp.violators import key_space
from dualsvm._qp.working_set import Sizing, WorkingSets
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import (
    Bools,
    Bools1D,
    Floats,
    Floats1D,
    Floats3D,
    Ints,
    Ints1D,
    Writable,
)

_NO_ROWS = np.zeros(0, bool)


class CpuBatch:
    """A problem that is alone in its batch may also have a cache, and screening at its checks."""

    def __init__(
        self,
        state: State,
        matrix: KernelMatrix,
        plan: Plan,
        memory: int,
        buffers: Buffers,
        pool: ThreadPool,
    ) -> None:
        self._state, self._matrix, self._buffers, self._pool = state, matrix, buffers, pool
        self._plan = plan
        every, self._sizing = state.variables, Sizing(plan.working_set, memory)
        self._active, self._solver = (
            Active.blank(every),
            SubproblemSolver(state.deadline, buffers, pool, memory // 4),
        )
        self._sets = WorkingSets.blank(state.problems.variable_starts, every.n_groups)
        self._taken, self._keys = np.zeros(len(every.beta), bool), key_space()
        # By row: the change in β, and what that adds to Kβ. All 0 between rounds.
        self._change, self._added = np.zeros((2, len(every.rows)))
        self._moves = np.empty(len(every.rows), np.int64), np.empty(len(every.rows))
        self._is_alone, self._precise = len(state.problems) == 1, state.round.requests["precise"]
        self._cache: RecentRows | None = None
        self._screening: Screening | None = None

    def select(self, places: Ints) -> Ints:
        state, scratch = self._state, (self._taken, self._keys)
        known = self._active, state.extremes, state.round.requests, self._sizing
        working_set.select(state.variables, places, *known, self._sets, *scratch)
        return places

    def solve(self, places: Ints) -> None:
        for precision, alike in self._by_precision(places):
            matrix = self._cache or self._matrix
            self._solver.solve(self._sets, alike, self._state.round, matrix, precision)

    def update(self, places: Ints) -> None:
        state, active = self._state, self._active
        for precision, alike in self._by_precision(places):
            spans = np.empty((len(alike), 5), np.int64)
            products = Products(active.ids, *self._moves, spans, self._added)
            if _take_moves(state.variables, alike, active, self._sets, self._change, products):
                self._source(precision).add_products(products, precision, self._pool)
        known = self._added, state.round.requests, state.round.progress, state.shrinking
        _add_and_shrink(state.variables, places, active, state.extremes, *known)
        if self._cache and len(self._cache.rows) > active.counts[0, 1] > 0:
            self._cache.narrow(active.ids[: active.counts[0, 1]].copy(), self._pool)

    def fetch(self, places: Ints) -> None:
        """β is here already."""

    def refresh(self, places: Ints, products: Products) -> None:
        state, matrix, is_stale = self._state, self._matrix, _NO_ROWS
        if self._screening and is_near_round_off(state.round.requests, state.last_check, 0):
            self._screening = None
        elif self._is_alone and matrix.gains_from_float32 and not self._precise[0]:
            cost = int(products.spans[0, 1] * products.spans[0, 3]) * matrix.cost
            if self._screening is None and cost > self._plan.screening_from:
                self._screening = Screening(state, matrix, self._plan.nystrom_from, self._pool)
        if self._screening:
            watched = self._active.rows[: self._active.counts[0, 1]]
            is_stale = self._screening.refresh(watched, self._cache)
        else:
            matrix.add_products(products, np.float64, self._pool)
        self.restart(places, is_stale)

    def restart(self, places: Ints, is_stale: Bools = _NO_ROWS) -> None:
        """Go on from the last check's Kβ, with every variable active whose row is not stale."""
        state, self._cache = self._state, None
        known = state.exact, is_stale, state.shrinking
        _restart(state.variables, places, self._active, state.extremes, *known)

    def _by_precision(self, places: Ints) -> list[tuple[Precision, Ints]]:
        is_precise = self._precise[places]
        if (count := np.count_nonzero(is_precise)) in (0, len(places)):
            return [(np.float64 if count else np.float32, places)] if len(places) else []
        return [(np.float32, places[~is_precise]), (np.float64, places[is_precise])]

    def _source(self, precision: Precision) -> KernelMatrix:
        if self._cache is None and self._is_alone and self._plan.cache == "recent rows":
            rows, n_rows = self._active.ids[: self._active.counts[0, 1]].copy(), len(self._change)
            memory = cache_memory(
                self._buffers, "cache", self._sizing.memory // 2, n_rows, precision
            )
            self._cache = RecentRows(self._matrix, rows, memory)
        return self._cache or self._matrix


@compiled
def _take_moves(
    every: Variables,
    places: Ints1D,
    active: Active,
    sets: WorkingSets,
    change: Writable[Floats1D],
    products: Products,
) -> int:
    """Write β back, and list and count the rows that moved, where the gradient must follow."""
    count = 0
    for k in range(len(places)):
        p = places[k]
        variables, first, end = variables_of(every, p), every.starts[p], every.starts[p]
        own = slice(sets.starts[p], sets.starts[p] + sets.sizes[p])
        members, beta, gradient = sets.members[own], sets.beta[own], sets.gradient[own]
        is_whole = len(members) == active.counts[p, 0]  # then the solver kept the gradient itself
        for j in range(len(members)):
            v, row = members[j], row_of(variables, members[j])
            if is_whole:
                variables.output[row] = variables.target[v] - gradient[j]
            else:
                change[first + row] += beta[j] - variables.beta[v]
            variables.beta[v] = beta[j]
        for v in members:
            at = first + row_of(variables, v)
            if change[at]:
                products.columns[end], products.weights[end] = every.rows[at], change[at]
                change[at], end = 0.0, end + 1
        span, count = products.spans[k], count + end - first
        span[0], span[1], span[2], span[3], span[4] = (
            first,
            active.counts[p, 1],
            first,
            end - first,
            first,
        )
    return count


@compiled
def _add_and_shrink(
    every: Variables,
    places: Ints1D,
    active: Active,
    extremes: Writable[Floats3D],
    added: Writable[Floats1D],
    requests: RequestRecords,
    progress: Writable[ProgressRecords],
    shrinking: bool,
) -> None:
    for p in places:
        variables, first = variables_of(every, p), every.starts[p]
        rows, own = active.rows[first : first + active.counts[p, 1]], added[first:]
        for k in range(len(rows)):
            variables.output[np.uint64(rows[k])] += own[k]
            own[k] = 0.0
        among = active.variables[active_span(active, variables, p)]
        find_extremes(variables, among, extremes[p])
        progress[p].violation = violation_of(extremes[p])
        if shrinking and progress[p].violation > requests[p].goal:
            _shrink_if_it_pays(active, variables, p, extremes[p])


@compiled
def _restart(
    every: Variables,
    places: Ints1D,
    active: Active,
    extremes: Writable[Floats3D],
    exact: Floats1D,
    is_stale: Bools1D,
    shrinking: bool,
) -> None:
    for p in places:
        variables, own = variables_of(every, p), exact[every.starts[p] :]
        for row in range(len(variables.output)):
            variables.output[row] = own[row]
        activate(active, variables, p, is_stale)
        find_extremes(variables, active.variables[active_span(active, variables, p)], extremes[p])
        if shrinking and violation_of(extremes[p]) > 0:
            _shrink_if_it_pays(active, variables, p, extremes[p])


@helper(inline=False)
def _shrink_if_it_pays(active: Active, variables: Variables, p: int, extremes: Floats) -> None:
    among = active.variables[active_span(active, variables, p)]
    if len(variables.rows) > SMALL and is_worth_shrinking(variables, among, extremes):
        shrink(active, variables, p, extremes)
