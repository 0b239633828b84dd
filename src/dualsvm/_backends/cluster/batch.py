"""The loop's steps on a cluster.

A round is one trip: the client sends the solved working set, and each shard updates its gradient
and answers with its KKT extremes and its candidates for the next. Only the multipliers need to
survive a lost worker, and the client has those.
"""

import numpy as np

from dualsvm._backends.cluster.coordinator import Coordinator
from dualsvm._backends.cluster.matrix import ClusterMatrix
from dualsvm._backends.cluster.messages import Move
from dualsvm._backends.cluster.own_rows import OwnRows
from dualsvm._backends.cluster.part import part_of
from dualsvm._backends.cluster.workers import Workers
from dualsvm._kernels.matrix import Precision, Products
from dualsvm._plan import Plan
from dualsvm._qp.kkt import violation_of
from dualsvm._qp.state import State
from dualsvm._qp.subproblem_solver import SubproblemSolver
from dualsvm._qp.working_set import LARGEST, Sizing, WorkingSets, goal_for
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Ints


class ClusterBatch:
    def __init__(
        self,
        workers: Workers,
        matrix: ClusterMatrix,
        plan: Plan,
        memory: int,
        pool: ThreadPool,
        state: State,
    ) -> None:
        self._workers, self._matrix, self._pool, self._state = workers, matrix, pool, state
        count, sizing = len(state.problems), Sizing(plan.working_set, memory)
        self._coordinators = [Coordinator(state, place, sizing) for place in range(count)]
        self._sets = WorkingSets.blank(LARGEST * np.arange(count + 1), state.problems.form.n_groups)
        self._solver = SubproblemSolver(state.deadline, Buffers(), pool)
        self._moves: dict[int, Move] = {}
        self._is_checked = np.ones(count, bool)  # and the shards have not heard of it
        self._deal = workers.deals

    def select(self, places: Ints) -> Ints:
        """The last round's offers serve, unless a check has come since."""
        while len(waiting := places[[not self._coordinators[p].chosen for p in places]]):
            self._advance(waiting)
        return places

    def solve(self, places: Ints) -> None:
        state, sets, matrix = self._state, self._sets, self._matrix
        for p in places.tolist():
            variables, chosen = self._coordinators[p].variables, self._coordinators[p].chosen
            assert chosen is not None
            names, request = chosen.names, state.round.requests[p]
            own = slice(sets.starts[p], sets.starts[p] + len(names))
            sets.sizes[p], sets.violations[p] = len(names), violation_of(state.extremes[p])
            sets.goals[p] = goal_for(sets.violations[p], chosen.is_whole, request["goal"])
            sets.ids[own], sets.gradient[own] = np.arange(len(names)), chosen.gradient
            for name in "beta", "lower", "upper", "group":
                getattr(sets, name)[own] = getattr(variables, name)[names]
            precision: Precision = np.float64 if request["precise"] else np.float32
            values = OwnRows(chosen.rows, matrix.kernel, matrix.origin, self._pool).matrix
            self._solver.solve(sets, np.array([p]), state.round, values, precision)
            change = sets.beta[own] - variables.beta[names]
            moved, variables.beta[names] = np.flatnonzero(change), sets.beta[own]
            self._moves[p] = Move(
                names, sets.beta[own], chosen.rows[moved], change[moved], precision
            )

    def update(self, places: Ints) -> None:
        self._advance(places)
        violations = [violation_of(each) for each in self._state.extremes[places]]
        self._state.round.progress["violation"][places] = violations

    def fetch(self, places: Ints) -> None:
        """β is here already."""

    def refresh(self, places: Ints, products: Products) -> None:
        self._matrix.add_products(products, np.float64, self._pool)
        self._state.adopt_check(places)
        self._is_checked[places] = True
        for p in places:
            self._coordinators[p].chosen = None

    def _advance(self, places: Ints) -> None:
        workers, coordinators = self._workers, self._coordinators

        def step() -> None:
            while self._deal != workers.deals:  # the shards are new, and lack the gradient
                self._deal, lost = workers.deals, places[~self._is_checked[places]]
                self.refresh(lost, self._state.begin_check(lost))
                self._moves.clear()
            self._open(places[self._is_checked[places]])
            orders = {p: coordinators[p].order(self._moves.get(p)) for p in places.tolist()}
            offers = workers.ask("advance", orders)
            for p, order in orders.items():
                coordinators[p].choose(order.wish, [shard[p] for shard in offers])

        workers.surviving(step)
        self._moves.clear()

    def _open(self, places: Ints) -> None:
        """Give the shards these problems as their last check left them."""
        partition = self._workers.partition
        parts: list[dict] = [{} for _ in range(partition.n_shards)]
        for p in places.tolist():
            self._coordinators[p].start_over(partition.n_shards)
            variables = self._coordinators[p].variables
            for own, held in zip(parts, partition.split(variables.rows), strict=True):
                own[p] = part_of(variables, *held)
        if len(places):
            self._workers.ask_each("open", [(own,) for own in parts])
        self._is_checked[places] = False
