"""The loop's steps on a cluster.

A round is one trip. The client sends the solved working set. Each shard updates its gradient, and
replies with its KKT extremes and its candidates for the next working set. Only the multipliers
need to survive a lost worker, and the client has those.
"""

import numpy as np

from dualsvm._backends.cluster.coordinator import Coordinator, Members
from dualsvm._backends.cluster.local_rows import LocalRows
from dualsvm._backends.cluster.matrix import ClusterMatrix
from dualsvm._backends.cluster.messages import Move
from dualsvm._backends.cluster.problem_share import ShardVariables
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
    """A `Batch` whose gradient is on the shards, and whose working sets are on the client."""

    def __init__(
        self,
        workers: Workers,
        matrix: ClusterMatrix,
        plan: Plan,
        memory: int,
        pool: ThreadPool,
        state: State,
    ) -> None:
        self._workers = workers
        self._matrix = matrix
        self._pool = pool
        self._state = state
        n_problems = len(state.problems)
        sizing = Sizing(plan.working_set, memory)
        self._coordinators = [Coordinator(state, index, sizing) for index in range(n_problems)]
        set_starts = LARGEST * np.arange(n_problems + 1)
        self._sets = WorkingSets.blank(set_starts, state.problems.form.n_groups)
        self._solver = SubproblemSolver(state.deadline, plan.nearby_blocks_from, Buffers(), pool)
        self._moves: dict[int, Move] = {}  # The shards have yet to hear of these.
        # These problems have had a check whose result the shards have yet to get.
        self._is_checked = np.ones(n_problems, bool)
        self._generation = workers.generation

    def select(self, indices: Ints) -> Ints:
        """The last round's candidates serve, unless a check has come since.

        It can take several trips, because losing a worker forces a check.
        """
        while True:
            is_waiting = [self._coordinators[index].members is None for index in indices]
            if not any(is_waiting):
                return indices
            self._advance(indices[is_waiting])

    def solve(self, indices: Ints) -> None:
        for index in indices.tolist():
            self._moves[index] = self._solve_one(index)

    def update(self, indices: Ints) -> None:
        self._advance(indices)
        violations = [violation_of(extremes) for extremes in self._state.extremes[indices]]
        self._state.round.progress["violation"][indices] = violations

    def fetch(self, indices: Ints) -> None:
        """There is nothing to do, since β never leaves the client."""

    def refresh(self, indices: Ints, products: Products) -> None:
        self._matrix.add_products(products, np.float64, self._pool)
        self._state.adopt_check(indices)
        self._is_checked[indices] = True
        for index in indices:
            self._coordinators[index].members = None

    def _solve_one(self, index: int) -> Move:
        """Solve one problem's working set, and put the answer into the client's β."""
        variables = self._coordinators[index].variables
        members = self._coordinators[index].members
        assert members is not None
        span = self._load_working_set(index, members)

        is_precise = self._state.round.requests[index]["precise"]
        precision: Precision = np.float64 if is_precise else np.float32
        gram = LocalRows(members.rows, self._matrix.kernel, self._matrix.origin, self._pool).matrix
        self._solver.solve(self._sets, np.array([index]), self._state.round, gram, precision)

        beta = self._sets.beta[span]
        change = beta - variables.beta[members.variable_ids]
        variables.beta[members.variable_ids] = beta
        moved = np.flatnonzero(change)
        return Move(members.variable_ids, beta, members.rows[moved], change[moved], precision)

    def _load_working_set(self, index: int, members: Members) -> slice:
        """Write the members into the solver's arrays, and return where they are."""
        sets = self._sets
        variables = self._coordinators[index].variables
        ids = members.variable_ids
        violation = violation_of(self._state.extremes[index])
        goal = self._state.round.requests[index]["goal"]
        sets.sizes[index] = len(ids)
        sets.violations[index] = violation
        sets.goals[index] = goal_for(violation, members.is_whole, goal)

        span = slice(sets.starts[index], sets.starts[index] + len(ids))
        sets.ids[span] = np.arange(len(ids))  # The kernel matrix has the members' rows alone.
        sets.gradient[span] = members.gradient
        sets.beta[span] = variables.beta[ids]
        sets.lower[span] = variables.lower[ids]
        sets.upper[span] = variables.upper[ids]
        sets.group[span] = variables.group[ids]
        return span

    def _advance(self, indices: Ints) -> None:
        """Make one trip for these problems, which gives each its next working set."""

        def trip() -> None:
            self._recover(indices)
            self._send_checked(indices[self._is_checked[indices]])
            messages = {
                index: self._coordinators[index].message(self._moves.get(index))
                for index in indices.tolist()
            }
            replies_by_shard = self._workers.ask("advance", messages)
            for index, message in messages.items():
                replies = [own[index] for own in replies_by_shard]
                self._coordinators[index].choose(message.query, replies)

        self._workers.surviving(trip)
        self._moves.clear()

    def _recover(self, indices: Ints) -> None:
        """Shards that replace lost ones lack the gradient, so a check rebuilds it from β."""
        while self._generation != self._workers.generation:
            self._generation = self._workers.generation
            lost = indices[~self._is_checked[indices]]
            self.refresh(lost, self._state.begin_check(lost))
            self._moves.clear()  # The check has counted these moves.

    def _send_checked(self, indices: Ints) -> None:
        """Give the shards these problems as their last check left them."""
        if len(indices) == 0:
            return
        partition = self._workers.partition
        by_shard: list[dict[int, ShardVariables]] = [{} for _ in range(partition.n_shards)]
        for index in indices.tolist():
            coordinator = self._coordinators[index]
            coordinator.start_over(partition.n_shards)
            for shard, held in enumerate(partition.split(coordinator.variables.rows)):
                by_shard[shard][index] = ShardVariables.of(coordinator.variables, held)
        self._workers.ask_each("open", by_shard)
        self._is_checked[indices] = False
