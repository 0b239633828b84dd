"""A batch's variables on the device, and the rounds of SMO that they take there.

A round is six launches for all the problems together, and one small report back to the host.
"""

from typing import Any, NamedTuple

import numpy as np

from dualsvm._backends.cuda.launches import (
    BUCKETS,
    LARGEST_WORKING_SET,
    SELECTION,
    SMO,
    THREADS,
    TILE_ROWS,
    Array,
    Jobs,
    blocks_for,
)
from dualsvm._backends.cuda.values import Values
from dualsvm._qp import state as host
from dualsvm._qp.shrinking import SHRINKING_SHARE
from dualsvm._qp.smo import STEPS
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Ints

_WORTH_SHRINKING = 3e6  # settled variables × a value's cost; less is hidden by a round's latency
_BYTES_PER_VARIABLE = 64
_REPORTED = "steps", "gain", "violation", "zigzagged", "curved_down"


class State(NamedTuple):
    """The problems' variables, end to end."""

    ids: Array  # each one's row of the data
    group: Array
    lower: Array
    upper: Array
    beta: Array
    gradient: Array
    active: Array  # the variables that are not shrunk, in order
    active_starts: Array  # where each problem's begin among them
    is_active: Array
    is_kept: Array
    kept: Array  # for each problem, the free variables that stay for its next working set
    n_kept: Array
    size: int  # of a working set
    n_groups: int


class Round(NamedTuple):
    """Working memory, with an entry for each job: each problem that takes part in the round."""

    orders: Array  # problem, goal, most steps
    reports: Array  # steps, gain, violation, zigzagged, curved down, settled variables
    extremes: Array
    nominees: Array  # by problem, since they are for its next round
    chosen: Array
    chosen_ids: Array
    grams: Array
    moved_ids: Array
    moved_weights: Array
    moved_spans: Array


def working_set_size(n_variables: int) -> int:
    return min(LARGEST_WORKING_SET, TILE_ROWS * blocks_for(n_variables, TILE_ROWS))


def bytes_for(n_variables: int) -> int:
    return 4 * working_set_size(n_variables) ** 2 + 32 * BUCKETS + _BYTES_PER_VARIABLE * n_variables


class Rounds:
    """A problem needs `restart` before its first round."""

    def __init__(self, values: Values, on_host: host.State) -> None:
        self._values, self._device, self._host = values, values.device, on_host
        self._starts = on_host.problems.variable_starts
        self._row_of = on_host.variables.rows_of_variables()
        self._firsts = self._device.upload(self._starts, np.int32)
        self.state = self._blank_state()
        count, size = len(on_host.problems), self.state.size
        self._round, spans = self._blank_round(count), np.full((count, 4), size)
        spans[:, ::2] *= np.arange(count)[:, None]
        self._gram_spans = self._device.upload(spans, np.int64)
        self._orders = np.empty((0, 3))
        self._is_listed, self._n_restarts, self._draw = False, 0, 0

    def fetch(self, places: Ints) -> None:
        here, there = self._indices(places)
        self._host.variables.beta[here] = self._device.download(self.state.beta[there])

    def restart(self, places: Ints) -> None:
        """Take β and the gradient as the check left them, and bring back what was shrunk."""
        known, (here, there) = self._host.variables, self._indices(places)
        gradient = known.target[here] - known.output[self._row_of[here]]
        self.state.beta[there] = self._device.upload(known.beta[here], np.float64)
        self.state.gradient[there] = self._device.upload(gradient, np.float64)
        self.state.is_active[there] = self.state.lower[there] < self.state.upper[there]
        self._is_listed, self._n_restarts = False, self._n_restarts + 1

    def select(self, places: Ints) -> None:
        requests, self._places = self._host.round.requests[places], places
        orders = np.c_[
            places, requests["goal"], np.minimum(requests["max_steps"], STEPS * self.state.size)
        ]
        if not np.array_equal(orders, self._orders):
            self._orders = orders
            self._round = self._round._replace(orders=self._device.upload(orders, np.float64))
        if not self._is_listed:
            self._list_active()
            self._nominate()
        grid = 2 * self.state.n_groups, len(places)
        self._device.launch(
            SELECTION, "choose", grid, self.state, self._round, threads=BUCKETS // 2
        )

    def solve(self) -> None:
        ids, size, count = self._round.chosen_ids, self.state.size, len(self._orders)
        jobs = Jobs(ids, ids[: count * size], None, self._gram_spans[:count], None, 0, size, size)
        self._working().fill(jobs, self._round.grams)
        arguments = self.state, self._round
        self._device.launch(SMO, "smo", (count,), *arguments, threads=size // 4)

    def update(self) -> None:
        state, held, count = self.state, self._round, len(self._places)
        n_active = self._n_active[self._places]
        moves = held.moved_ids[: count * state.size], held.moved_weights, held.moved_spans[:count]
        jobs = Jobs(self._active_ids, *moves, state.active, 0, int(n_active.max()), state.size)
        self._working().add(jobs, state.gradient)
        self._nominate()
        reports = self._device.download(held.reports[:count])
        n_shrinkable = reports[:, -1].sum()
        if n_shrinkable > max(
            SHRINKING_SHARE * n_active.sum(), _WORTH_SHRINKING / self._values.cost
        ):
            self._is_listed = not self._host.shrinking
        progress = self._host.round.progress
        reports[:, _REPORTED.index("curved_down")] += progress["curved_down"][self._places]
        for name, column in zip(_REPORTED, reports.T, strict=False):
            progress[name][self._places] = column

    def _working(self) -> Values:
        """The way to the first check is long, and what rounding does on it is mended there."""
        return self._values.rounded(roughly=self._n_restarts == 1)

    def _nominate(self) -> None:
        most = int(self._n_active[self._places].max())
        grid = max(1, min(THREADS, blocks_for(most, 2 * THREADS))), len(self._places)
        self._device.launch(SELECTION, "find_extremes", grid, self.state, self._round)
        self._device.launch(SELECTION, "nominate", grid, self.state, self._round, self._draw)
        self._draw += 1

    def _list_active(self) -> None:
        xp = self._device.xp
        active = xp.flatnonzero(self.state.is_active).astype(np.int32)
        starts = xp.searchsorted(active, self._firsts)
        self.state = self.state._replace(active=active, active_starts=starts)
        self._active_ids = self.state.ids[active]
        self._n_active: Ints = np.diff(self._device.download(starts))
        self._is_listed = True

    def _indices(self, places: Ints) -> tuple[Any, Any]:
        """Of these problems' variables, on the host and on the device."""
        here = ragged.entries_of(self._starts, places)
        if isinstance(here, slice):
            return here, slice(int(here.start), int(here.stop))
        return here, self._device.upload(here, np.int32)

    def _blank_state(self) -> State:
        xp, upload, problems = self._device.xp, self._device.upload, self._host.problems
        count, size = int(self._starts[-1]), working_set_size(int(np.diff(self._starts).max()))
        return State(
            ids=upload(problems.rows[self._row_of], np.int32),
            group=upload(problems.group, np.int8),
            lower=upload(problems.lower, np.float64),
            upper=upload(problems.upper, np.float64),
            beta=xp.zeros(count),
            gradient=xp.zeros(count),
            active=None,
            active_starts=None,
            is_active=xp.zeros(count, bool),
            is_kept=xp.zeros(count, bool),
            kept=xp.zeros((len(problems), size), np.int32),
            n_kept=xp.zeros(len(problems), np.int32),
            size=size,
            n_groups=problems.form.n_groups,
        )

    def _blank_round(self, count: int) -> Round:
        xp, size = self._device.xp, self.state.size
        return Round(
            orders=None,
            reports=xp.zeros((count, 6)),
            extremes=xp.zeros((count, THREADS, 4)),
            nominees=xp.zeros((count, 4, BUCKETS), np.uint64),
            chosen=xp.zeros(count * size, np.int32),
            chosen_ids=xp.zeros(count * size, np.int32),
            grams=xp.zeros((count, size, size), np.float32),
            moved_ids=xp.zeros(count * size, np.int32),
            moved_weights=xp.zeros(count * size),
            moved_spans=xp.zeros((count, 4), np.int64),
        )
