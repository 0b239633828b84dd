"""A batch for backends that take their problems one at a time."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Evidence, Plan, Progress
from dualsvm._runtime.types import Floats


class Workspace(Protocol):
    """`Batch`'s steps, for a single problem."""

    problem: Problem

    def may_round(self) -> bool: ...
    def select(self, plan: Plan) -> Any: ...
    def solve(self, block: Any, plan: Plan) -> Any: ...
    def apply(self, move: Any, plan: Plan) -> Progress: ...
    def recheck(self, plan: Plan) -> Evidence: ...
    def multipliers(self) -> Floats: ...


class InTurn:
    def __init__(self, workspaces: Sequence[Workspace], is_convex: bool) -> None:
        self._each, self.is_convex = workspaces, is_convex
        self.problems: Sequence[Problem] = [workspace.problem for workspace in workspaces]

    def may_round(self, number: int) -> bool:
        return self._each[number].may_round()

    def select(self, plans: Mapping[int, Plan]) -> dict[int, Any]:
        return {n: self._each[n].select(plan) for n, plan in plans.items()}

    def solve(self, blocks: Mapping[int, Any], plans: Mapping[int, Plan]) -> dict[int, Any]:
        return {n: self._each[n].solve(blocks[n], plan) for n, plan in plans.items()}

    def apply(self, moves: Mapping[int, Any], plans: Mapping[int, Plan]) -> dict[int, Progress]:
        return {n: self._each[n].apply(moves[n], plan) for n, plan in plans.items()}

    def recheck(self, plans: Mapping[int, Plan]) -> dict[int, Evidence]:
        return {n: self._each[n].recheck(plan) for n, plan in plans.items()}

    def multipliers(self, number: int) -> Floats:
        return self._each[number].multipliers()
