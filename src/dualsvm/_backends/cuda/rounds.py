"""A batch's variables on the card, and the rounds of pair steps that they take there.

A round is six launches for all the problems together, and one small report back to the host.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualsvm._backends.cuda.launches import (
    BUCKETS,
    LARGEST_BLOCK,
    PAIR_STEPS,
    SELECTION,
    THREADS,
    TILE_ROWS,
    Array,
    Jobs,
    blocks_for,
)
from dualsvm._backends.cuda.values import Values
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Plan, Progress
from dualsvm._runtime.types import Floats, Ints

_STEPS_PER_VARIABLE = 40  # of a block, in one round; a block that needs more is zigzagging
_SHRINKING_SHARE = 0.25  # of the active variables must have settled
_WORTH_SHRINKING = 3e6  # settled variables × a value's cost; less is hidden by a round's latency
_BYTES_PER_VARIABLE = 64


class State(NamedTuple):
    """The problems' variables, end to end."""

    ids: Array  # each one's row of the data
    group: Array
    lower: Array
    upper: Array
    beta: Array
    gradient: Array
    active: Array  # the variables that are not set aside, in order
    active_starts: Array  # where each problem's begin among them
    unsettled: Array
    is_kept: Array
    kept: Array  # for each problem, the free variables that stay for its next block
    n_kept: Array
    size: int  # of a block
    n_groups: int


class Round(NamedTuple):
    """Working memory, with an entry for each job: each problem that takes part in the round."""

    orders: Array  # problem, goal, most steps
    reports: Array  # steps, gain, violation, zigzagged, curved down, settled variables
    extremes: Array
    nominees: Array  # by problem, since they are for its next round
    chosen: Array
    chosen_ids: Array
    squares: Array
    moved_ids: Array
    moved_weights: Array
    moved_spans: Array


def block_size(n_variables: int) -> int:
    return min(LARGEST_BLOCK, TILE_ROWS * blocks_for(n_variables, TILE_ROWS))


def bytes_for(problem: Problem) -> int:
    count = len(problem.target)
    return 4 * block_size(count) ** 2 + 32 * BUCKETS + _BYTES_PER_VARIABLE * count


class Rounds:
    """A problem needs `restart` before its first round."""

    def __init__(self, values: Values, problems: Sequence[Problem]) -> None:
        self._values, self._card = values, values.card
        self._counts = np.array([len(problem.target) for problem in problems])
        self.firsts = np.r_[0, self._counts.cumsum()]
        self._firsts = self._card.upload(self.firsts, np.int32)
        self.state = self._blank_state(problems)
        self._round = self._blank_round(len(problems))
        size = self.state.size
        spans = np.full((len(problems), 4), size)
        spans[:, ::2] *= np.arange(len(problems))[:, None]
        self._block_spans = self._card.upload(spans, np.int64)
        self._orders: list[tuple[int, float, int]] = []
        self._is_listed = False
        self._n_restarts = 0

    def read(self, array: Array, places: Sequence[int]) -> list[NDArray[Any]]:
        """Each of these problems' part of an array over the variables, on the host."""
        joined = self._card.download(array[self._index(places)])
        return np.split(joined, self._counts[places].cumsum()[:-1])

    def restart(self, gradients: Mapping[int, Floats]) -> None:
        """Take the true gradients, and bring back what was set aside."""
        index = self._index(list(gradients))
        self.state.gradient[index] = self._joined(list(gradients.values()), np.float64)
        self.state.unsettled[index] = True
        self._is_listed, self._n_restarts = False, self._n_restarts + 1

    def select(self, plans: Mapping[int, Plan]) -> None:
        most = _STEPS_PER_VARIABLE * self.state.size
        orders = [(place, plan.goal, min(plan.max_steps, most)) for place, plan in plans.items()]
        if orders != self._orders:
            self._orders, self._places = orders, list(plans)
            self._round = self._round._replace(orders=self._card.upload(orders, np.float64))
        if not self._is_listed:
            self._list_active()
            self._nominate()
        grid = 2 * self.state.n_groups, len(plans)
        self._card.launch(SELECTION, "choose", grid, self.state, self._round, threads=BUCKETS // 2)

    def solve(self) -> None:
        ids, size, count = self._round.chosen_ids, self.state.size, len(self._orders)
        jobs = Jobs(ids, ids[: count * size], None, self._block_spans[:count], None, 0, size, size)
        self._working().fill(jobs, self._round.squares)
        arguments = self.state, self._round
        self._card.launch(PAIR_STEPS, "pair_steps", (count,), *arguments, threads=size // 4)

    def apply(self, plans: Mapping[int, Plan]) -> dict[int, Progress]:
        state, held, count = self.state, self._round, len(plans)
        n_active = self._n_active[self._places]
        moves = held.moved_ids[: count * state.size], held.moved_weights, held.moved_spans[:count]
        jobs = Jobs(self._active_ids, *moves, state.active, 0, int(n_active.max()), state.size)
        self._working().add(jobs, state.gradient)
        self._nominate()
        reports = self._card.download(held.reports[:count])
        n_settled = reports[:, -1].sum()
        if n_settled > max(_SHRINKING_SHARE * n_active.sum(), _WORTH_SHRINKING / self._values.cost):
            self._is_listed = not all(plan.shrinking for plan in plans.values())
        return {
            place: Progress(int(steps), gain, violation, bool(zigzagged), bool(curved_down))
            for place, (steps, gain, violation, zigzagged, curved_down, _) in zip(
                plans, reports.tolist(), strict=True
            )
        }

    def _working(self) -> Values:
        """The way to the first recheck is long, and what rounding does on it is mended there."""
        return self._values.rounded(roughly=self._n_restarts == 1)

    def _nominate(self) -> None:
        most = int(self._n_active[self._places].max())
        grid = max(1, min(THREADS, blocks_for(most, 2 * THREADS))), len(self._places)
        self._card.launch(SELECTION, "survey", grid, self.state, self._round)
        self._card.launch(SELECTION, "nominate", grid, self.state, self._round)

    def _list_active(self) -> None:
        xp = self._card.xp
        active = xp.flatnonzero(self.state.unsettled).astype(np.int32)
        starts = xp.searchsorted(active, self._firsts)
        self.state = self.state._replace(active=active, active_starts=starts)
        self._active_ids = self.state.ids[active]
        self._n_active: Ints = np.diff(self._card.download(starts))
        self._is_listed = True

    def _index(self, places: Sequence[int]) -> Any:
        first, last = places[0], places[-1]
        if list(places) == list(range(first, last + 1)):
            return slice(int(self.firsts[first]), int(self.firsts[last + 1]))
        spans = [np.arange(*self.firsts[place : place + 2], dtype=np.int32) for place in places]
        return self._joined(spans, np.int32)

    def _joined(self, parts: Sequence[NDArray[Any]], dtype: type) -> Array:
        joined = parts[0] if len(parts) == 1 else np.concatenate(parts, dtype=dtype)
        return self._card.upload(joined, dtype)

    def _blank_state(self, problems: Sequence[Problem]) -> State:
        xp, count, size = self._card.xp, int(self.firsts[-1]), block_size(int(self._counts.max()))
        ids = [each.rows for each in problems for _ in range(len(each.target) // len(each.rows))]
        return State(
            ids=self._joined(ids, np.int32),
            group=self._joined([each.group for each in problems], np.int8),
            lower=self._joined([each.lower for each in problems], np.float64),
            upper=self._joined([each.upper for each in problems], np.float64),
            beta=self._joined([each.start for each in problems], np.float64),
            gradient=xp.zeros(count),
            active=None,
            active_starts=None,
            unsettled=xp.zeros(count, bool),
            is_kept=xp.zeros(count, bool),
            kept=xp.zeros((len(problems), size), np.int32),
            n_kept=xp.zeros(len(problems), np.int32),
            size=size,
            n_groups=max(each.n_groups for each in problems),
        )

    def _blank_round(self, count: int) -> Round:
        xp, size = self._card.xp, self.state.size
        return Round(
            orders=None,
            reports=xp.zeros((count, 6)),
            extremes=xp.zeros((count, THREADS, 4)),
            nominees=xp.zeros((count, 4, BUCKETS), np.uint64),
            chosen=xp.zeros(count * size, np.int32),
            chosen_ids=xp.zeros(count * size, np.int32),
            squares=xp.zeros((count, size, size), np.float32),
            moved_ids=xp.zeros(count * size, np.int32),
            moved_weights=xp.zeros(count * size),
            moved_spans=xp.zeros((count, 4), np.int64),
        )
