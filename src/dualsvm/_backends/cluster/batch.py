"""The loop's steps on a cluster.

A round is one trip: the client sends the solved block, and each shard updates its gradient and
answers with its survey and its candidates for the next block. Only the multipliers need to survive
a lost worker, and the client has those.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dualsvm._backends import survey as surveys
from dualsvm._backends.block.block import Block
from dualsvm._backends.block.sizing import Sizing, block_goal, may_round, precision_of
from dualsvm._backends.block.solve import solve_block
from dualsvm._backends.cluster.crew import Crew
from dualsvm._backends.cluster.leader import Chosen, Leader
from dualsvm._backends.cluster.messages import Move, Refreshed
from dualsvm._backends.cluster.own_rows import OwnRows
from dualsvm._backends.cluster.part import part_of
from dualsvm._backends.cluster.transfer import portions
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Evidence, Plan, Progress
from dualsvm._kernels.kernel import Kernel
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats

_BLOCK_SIZES = 2048, 2048  # larger than one machine's, since each round pays for a trip


class ClusterBatch:
    def __init__(
        self,
        crew: Crew,
        problems: Sequence[Problem],
        kernel: Kernel,
        origin: Floats | None,
        amplitude: float,
        suits_float32: bool,
        memory: int,
        team: Team,
    ) -> None:
        self.problems, self.is_convex = problems, kernel.is_convex
        self._crew, self._kernel, self._origin, self._team = crew, kernel, origin, team
        self._amplitude, self._suits_float32 = amplitude, suits_float32
        sizing = Sizing(*_BLOCK_SIZES, memory)
        self._leaders = [Leader(problem, sizing) for problem in problems]
        self._buffers = Buffers()
        self._deal = 0  # of the shards that know these problems

    def may_round(self, number: int) -> bool:
        return may_round(self._suits_float32, self.problems[number], self._amplitude)

    def multipliers(self, number: int) -> Floats:
        return self._leaders[number].beta.copy()

    def select(self, plans: Mapping[int, Plan]) -> dict[int, Chosen | None]:
        """The last round's offers serve, unless a recheck has come since."""
        while waiting := {p: plan for p, plan in plans.items() if not self._leaders[p].chosen}:
            self._advance({}, waiting)
        return {place: self._leaders[place].chosen for place in plans}

    def solve(
        self, blocks: Mapping[int, Chosen], plans: Mapping[int, Plan]
    ) -> dict[int, tuple[Move, Progress]]:
        return {p: self._solve(self._leaders[p], blocks[p], plan) for p, plan in plans.items()}

    def apply(
        self, moves: Mapping[int, tuple[Move, Progress]], plans: Mapping[int, Plan]
    ) -> dict[int, Progress]:
        for place, (move, _) in moves.items():
            self._leaders[place].beta[move.names] = move.beta
            self._leaders[place].rounds += 1
        self._advance({place: move for place, (move, _) in moves.items()}, plans)
        return {
            place: progress._replace(violation=surveys.violation_of(self._leaders[place].found))
            for place, (_, progress) in moves.items()
        }

    def recheck(self, plans: Mapping[int, Plan]) -> dict[int, Evidence]:
        def step() -> dict[int, Evidence]:
            self._open()
            stepped = {p: self._leaders[p].checked is not None for p in plans}
            refreshed, readings = self._refresh(plans), {}
            for place, each in refreshed.items():
                target = float(np.abs(self.problems[place].target).max())
                rounding = surveys.rounding_bound(each.largest_amplitude, each.weight, target)
                readings[place] = surveys.offsets_of(each.found), rounding
            tallies, evidence = self._crew.ask("tally", readings), {}
            for place, each in refreshed.items():
                sums = surveys.merge_tallies([shard[place] for shard in tallies])
                drift = each.drift * stepped[place]
                evidence[place] = surveys.evidence(each.found, sums, readings[place][1], drift)
            return evidence

        return self._crew.surviving(step)

    def _solve(self, leader: Leader, chosen: Chosen, plan: Plan) -> tuple[Move, Progress]:
        problem, names, everything = leader.problem, chosen.names, np.arange(len(chosen.names))
        precision = precision_of(plan)
        kernel = self._buffers.matrix("block", len(names), len(names), precision)
        matrix = OwnRows(chosen.rows, self._kernel, self._origin, self._team).matrix
        matrix.fill(everything, everything, kernel, everything, self._team)
        state = leader.beta[names], problem.lower[names], problem.upper[names], problem.group[names]
        block = Block(kernel, chosen.gradient, *state, problem.n_groups)
        violation = surveys.violation_of(leader.found)
        goal = block_goal(violation, chosen.is_whole, plan)
        progress = solve_block(block, violation, goal, plan, self._buffers, self._team)
        change = block.beta - leader.beta[names]
        moved = np.flatnonzero(change)
        return Move(names, block.beta, chosen.rows[moved], change[moved], precision), progress

    def _advance(self, moves: Mapping[int, Move], plans: Mapping[int, Plan]) -> None:
        def step() -> None:
            self._open()
            # A gradient that is rebuilt from the multipliers has the move in it.
            lost = {p: plan for p, plan in plans.items() if self._leaders[p].checked is None}
            if lost:
                self._refresh(lost)
            orders = {
                place: self._leaders[place].order(None if place in lost else moves.get(place), plan)
                for place, plan in plans.items()
            }
            offers = self._crew.ask("advance", orders)
            for place, order in orders.items():
                self._leaders[place].choose(order.wish, [shard[place] for shard in offers])

        self._crew.surviving(step)

    def _open(self) -> None:
        """Give the problems, as they now stand, to shards that are new."""
        if self._deal == self._crew.deals:
            return
        parts: list[dict] = [{} for _ in range(self._crew.stripes.n_shards)]
        for place, leader in enumerate(self._leaders):
            leader.checked = None
            for own, held in zip(parts, self._crew.stripes.split(leader.problem.rows), strict=True):
                own[place] = part_of(leader.problem, leader.beta, *held)
        self._crew.ask_each("open", [(own,) for own in parts])
        self._deal = self._crew.deals

    def _refresh(self, plans: Mapping[int, Plan]) -> dict[int, Refreshed]:
        """Give the shards the true gradient, by sending the support vectors past them."""
        changes, afresh = {}, []
        for place, plan in plans.items():
            leader = self._leaders[place]
            weights = changes[place] = leader.problem.by_row(leader.beta)
            if leader.checked is not None:
                change = weights - leader.checked
                # Adding to the last recheck is quicker, but a fresh sum rounds less.
                if plan.precise or np.count_nonzero(change) >= np.count_nonzero(weights):
                    afresh.append(place)
                else:
                    changes[place] = change
            leader.checked = weights
        if afresh:
            self._crew.ask("forget_checks", afresh)
        self._add_to_checks(changes)
        answers = self._crew.ask("adopt_checks", list(plans))
        refreshed = {place: _merged(shard[place] for shard in answers) for place in plans}
        for place, each in refreshed.items():
            self._leaders[place].start_over(each.found, len(answers))
        return refreshed

    def _add_to_checks(self, changes: Mapping[int, Floats]) -> None:
        """A row that several problems use travels once."""
        used = {place: self.problems[place].rows[each != 0] for place, each in changes.items()}
        weights = {place: each[each != 0] for place, each in changes.items()}
        union = np.unique(np.concatenate(list(used.values())))
        spots = {place: np.searchsorted(union, rows) for place, rows in used.items()}
        for span, rows in portions(self._crew, union):
            terms = {}
            for place, at in spots.items():
                inside = (span.start <= at) & (at < span.stop)
                terms[place] = at[inside] - span.start, weights[place][inside]
            self._crew.ask("add_to_checks", rows, terms)


def _merged(parts: Iterable[Refreshed]) -> Refreshed:
    founds, drifts, weights, amplitudes = zip(*parts, strict=True)
    return Refreshed(surveys.merge_surveys(founds), max(drifts), sum(weights), max(amplitudes))
