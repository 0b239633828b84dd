"""The loop's steps on the card.

Newton steps are serial and rare, so a problem that needs them is handed to the CPU's workspace.
Its kernel values still come from the card, but for the linear kernel, whose methods need the rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from dualsvm._backends.block.sizing import may_round
from dualsvm._backends.cpu.backend import WORTH_A_THREAD, open_workspace
from dualsvm._backends.cuda.matrix import CardMatrix
from dualsvm._backends.cuda.recheck import Checked, recheck
from dualsvm._backends.cuda.rounds import Rounds
from dualsvm._backends.in_turn import Workspace
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Evidence, Plan, Progress
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats

_MEMORY_PER_THREAD = 256 << 20


class CudaBatch:
    def __init__(
        self,
        matrix: CardMatrix,
        host_matrix: Callable[[], KernelMatrix],
        problems: Sequence[Problem],
        host_memory: int,
        team: Team,
    ) -> None:
        self.problems, self.is_convex = problems, matrix.is_convex
        self._matrix, self._team, self._buffers = matrix, team, Buffers()
        self._host_matrix = host_matrix
        is_large = max(len(each.rows) for each in problems) >= WORTH_A_THREAD
        self._ways = max(1, min(team.size * is_large, host_memory // _MEMORY_PER_THREAD))
        self._host_memory = host_memory // min(self._ways, len(problems))
        self._amplitudes = [matrix.amplitudes()[each.rows] for each in problems]
        self._checked = list(map(Checked, problems, self._amplitudes))
        self._moved: set[int] = set()  # on the card, since their last recheck
        self._precise: dict[int, Workspace] = {}

    def may_round(self, number: int) -> bool:
        return may_round(True, self.problems[number], float(self._amplitudes[number].max()))

    def multipliers(self, number: int) -> Floats:
        if number in self._precise:
            return self._precise[number].multipliers()
        if number in self._moved:
            return self._rounds.read(self._rounds.state.beta, [number])[0].copy()
        return self._checked[number].variables.beta.copy()

    def select(self, plans: Mapping[int, Plan]) -> dict[int, Any]:
        for place in self._hand_over(plans):
            self._precise[place].recheck(plans[place])
        if rounded := self._on_card(plans):
            self._rounds.select(rounded)
        return self._on_host(plans, lambda place, own: own.select(plans[place]))

    def solve(self, blocks: Mapping[int, Any], plans: Mapping[int, Plan]) -> dict[int, Any]:
        if self._on_card(plans):
            self._rounds.solve()
        places = list(blocks)
        moves = self._team.limited(self._ways).map(
            lambda place: self._precise[place].solve(blocks[place], plans[place]), places
        )
        return dict(zip(places, moves, strict=True))

    def apply(self, moves: Mapping[int, Any], plans: Mapping[int, Plan]) -> dict[int, Progress]:
        progress = self._on_host(plans, lambda place, own: own.apply(moves[place], plans[place]))
        if rounded := self._on_card(plans):
            self._moved.update(rounded)
            progress |= self._rounds.apply(rounded)
        return progress

    def recheck(self, plans: Mapping[int, Plan]) -> dict[int, Evidence]:
        self._hand_over(plans)
        evidence = self._on_host(plans, lambda place, own: own.recheck(plans[place]))
        if places := list(self._on_card(plans)):
            values = self._matrix.values
            evidence |= recheck(values, self._rounds, self._checked, places, self._team)
            self._moved.difference_update(places)
        return evidence

    @cached_property
    def _rounds(self) -> Rounds:
        return Rounds(self._matrix.values, self.problems)

    def _on_card(self, plans: Mapping[int, Plan]) -> dict[int, Plan]:
        return {place: plan for place, plan in plans.items() if place not in self._precise}

    def _on_host(
        self, plans: Mapping[int, Plan], step: Callable[[int, Workspace], Any]
    ) -> dict[int, Any]:
        return {place: step(place, own) for place, own in self._precise.items() if place in plans}

    def _hand_over(self, plans: Mapping[int, Plan]) -> list[int]:
        places = [p for p, plan in plans.items() if plan.precise and p not in self._precise]
        for place in places:
            problem = replace(self.problems[place], start=self.multipliers(place))
            held = self._amplitudes[place], problem, self._host_memory, self._buffers
            team = self._team.split(self._ways)
            self._precise[place] = open_workspace(self._host_matrix(), *held, team)
        return places
