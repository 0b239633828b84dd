"""The loop's steps on this machine, for one problem or many."""

from typing import NamedTuple

import numpy as np

from dualsvm._backends.cpu.screening import Screening
from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.matrix import N_COLUMNS, N_ROWS, KernelMatrix, Precision, Products
from dualsvm._kernels.recent_rows import RecentRows
from dualsvm._kernels.stored import SEGMENT, cache_memory
from dualsvm._plan import Plan
from dualsvm._qp import working_set
from dualsvm._qp.shrinking import ACTIVE_ROWS, Active
from dualsvm._qp.state import State, is_near_round_off
from dualsvm._qp.subproblem import GramSource
from dualsvm._qp.subproblem_solver import SolverWork, SubproblemSolver, solver_work
from dualsvm._qp.updates import Moves, end_round, restart, take_moves
from dualsvm._qp.violators import key_space
from dualsvm._qp.working_set import Sizing, WorkingSets
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import (
    Bools,
    Bools1D,
    Floats1D,
    Ints,
    Ints2D,
    Writable,
)

_NO_ROWS = np.zeros(0, bool)


class Workspace(NamedTuple):
    """All that a batch's steps need in float64, so that compiled code can take them by itself."""

    active: Active
    sizing: Sizing
    sets: WorkingSets
    taken: Writable[Bools1D]  # This and `keys` are for `working_set.select`.
    keys: Writable[Ints2D]
    source: GramSource
    solver: SolverWork
    moves: Moves
    sums: Writable[Floats1D]  # This and `is_read` are for `add_stored_products`.
    is_read: Writable[Bools1D]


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
        self._state = state
        self._matrix = matrix
        self._plan = plan
        self._buffers = buffers
        self._pool = pool
        self._is_alone = len(state.problems) == 1
        self._precise = state.round.requests["precise"]  # A view, which follows the requests.
        self._active = Active.blank(state.variables)
        self._sizing = Sizing(plan.working_set, memory, plan.working_set_follows_steps)
        self._sets = WorkingSets.blank(state.problems.variable_starts, state.variables.n_groups)
        self._taken = np.zeros(len(state.variables.beta), bool)
        self._keys = key_space()
        self._solver = SubproblemSolver(
            state.deadline, plan.nearby_blocks_from, buffers, pool, room=memory // 4
        )
        self._moves = Moves.blank(self._active)
        self._cache: RecentRows | None = None
        self._screening: Screening | None = None

    def select(self, indices: Ints) -> Ints:
        state = self._state
        working_set.select(
            state.variables,
            indices,
            self._active,
            state.extremes,
            state.round,
            self._sizing,
            self._sets,
            self._taken,
            self._keys,
        )
        return indices

    def solve(self, indices: Ints) -> None:
        matrix = self._cache or self._matrix
        for precision, alike in self._by_precision(indices):
            self._solver.solve(self._sets, alike, self._state.round, matrix, precision)

    def update(self, indices: Ints) -> None:
        state = self._state
        active = self._active
        moves = self._moves
        for precision, alike in self._by_precision(indices):
            if take_moves(state.variables, alike, active, self._sets, moves):
                products = moves.products._replace(spans=moves.products.spans[: len(alike)])
                self._source(precision).add_products(products, precision, self._pool)
        end_round(
            state.variables, indices, active, state.extremes, moves, state.round, state.shrinking
        )
        if self._cache and len(self._cache.rows) > active.counts[0, ACTIVE_ROWS] > 0:
            self._cache.narrow(self._active_ids(), self._pool)

    def fetch(self, indices: Ints) -> None:
        """β is here already."""

    def refresh(self, indices: Ints, products: Products) -> None:
        state = self._state
        if self._screening is None:
            if self._is_worth_screening(products):
                self._screening = Screening(
                    state, self._matrix, self._plan.nystrom_from, self._pool
                )
        elif is_near_round_off(state.round.requests, state.last_check, 0):
            self._screening = None

        is_stale = _NO_ROWS
        if self._screening:
            active_rows = self._active.rows[: self._active.counts[0, ACTIVE_ROWS]]
            is_stale = self._screening.refresh(active_rows, self._cache)
        else:
            self._matrix.add_products(products, np.float64, self._pool)
        self.restart(indices, is_stale)

    def restart(self, indices: Ints, is_stale: Bools = _NO_ROWS) -> None:
        """Go on from the last check's Kβ, with every variable active whose row is not stale."""
        state = self._state
        self._cache = None
        restart(
            state.variables,
            indices,
            self._active,
            state.extremes,
            state.exact,
            is_stale,
            state.shrinking,
        )

    def workspace(self, n_rows: int) -> Workspace | None:
        """For problems of up to `n_rows` rows, if that is few and their values are in memory."""
        problems = self._state.problems
        if n_rows > SMALL:
            return None
        all_rows = np.array([[0, len(problems.rows)]])
        stored = self._matrix.stored(problems.rows, all_rows, self._pool)
        if stored is None:
            return None
        size = problems.form.copies * n_rows
        width = stored.values.shape[1]
        return Workspace(
            active=self._active,
            sizing=self._sizing,
            sets=self._sets,
            taken=self._taken,
            keys=self._keys,
            source=GramSource.blank(stored, size),
            solver=solver_work(size, self._buffers),
            moves=self._moves,
            sums=np.empty(width),
            is_read=np.zeros(width // SEGMENT + 2, bool),
        )

    def _is_worth_screening(self, products: Products) -> bool:
        if not self._is_alone or self._precise[0] or not self._matrix.gains_from_float32:
            return False
        n_values = int(products.spans[0, N_ROWS] * products.spans[0, N_COLUMNS])
        return n_values * self._matrix.cost > self._plan.screening_from

    def _by_precision(self, indices: Ints) -> list[tuple[Precision, Ints]]:
        """The problems that ask for each precision, unless there are none."""
        if len(indices) == 0:
            return []
        is_precise = self._precise[indices]
        n_precise = np.count_nonzero(is_precise)
        if n_precise == 0:
            return [(np.float32, indices)]
        if n_precise == len(indices):
            return [(np.float64, indices)]
        return [(np.float32, indices[~is_precise]), (np.float64, indices[is_precise])]

    def _source(self, precision: Precision) -> KernelMatrix:
        """Where a round's kernel values come from. It opens the cache if the plan has one."""
        if self._cache is None and self._is_alone and self._plan.cache == "recent rows":
            n_rows = len(self._state.problems.rows)
            n_bytes = self._sizing.memory // 2
            memory = cache_memory(self._buffers, "cache", n_bytes, n_rows, precision)
            self._cache = RecentRows(self._matrix, self._active_ids(), memory)
        return self._cache or self._matrix

    def _active_ids(self) -> Ints:
        """A copy of the lone problem's active rows, by their numbers in the data."""
        return self._active.ids[: self._active.counts[0, ACTIVE_ROWS]].copy()
