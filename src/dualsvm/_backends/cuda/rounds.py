"""A batch's variables on the device, and the rounds of SMO that they take there.

A round is six launches for all the problems together, and one small report back to the host.
Each problem that takes part in a round is one of its jobs.
"""

from typing import Any, NamedTuple

import numpy as np

from dualsvm._backends.cuda.device import Device
from dualsvm._backends.cuda.launches import (
    BUCKETS,
    LARGEST_WORKING_SET,
    SELECTION,
    SMO,
    THREADS,
    TILE_ROWS,
    DeviceArray,
    Jobs,
    blocks_for,
)
from dualsvm._backends.cuda.values import KernelValues
from dualsvm._qp.shrinking import SHRINKING_SHARE
from dualsvm._qp.smo import STEPS
from dualsvm._qp.state import State
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Floats, Ints

# Shrinking pays once the shrinkable variables times a value's cost exceed this. Less work than
# that is hidden by the latency of a round.
_WORTH_SHRINKING = 3e6
_BYTES_PER_VARIABLE = 64
_MAX_SIDES = 4  # Each of up to two groups has a rising and a falling side.


class DeviceVariables(NamedTuple):
    """The problems' variables, end to end."""

    data_rows: DeviceArray  # Each variable's row of the data.
    group: DeviceArray
    lower: DeviceArray
    upper: DeviceArray
    beta: DeviceArray
    gradient: DeviceArray
    active: DeviceArray  # The variables that are not shrunk, in order.
    active_starts: DeviceArray  # Where each problem's variables begin in `active`.
    is_active: DeviceArray  # The variables that the next rebuilding of `active` will list.
    is_kept: DeviceArray
    kept: DeviceArray  # For each problem, the free variables that stay in its working set.
    n_kept: DeviceArray
    set_size: int  # Every working set has this size, and is padded with -1 to reach it.
    n_groups: int


class RoundBuffers(NamedTuple):
    """The working memory of a round. Each array has an entry for each job."""

    tasks: DeviceArray  # The struct `Task` of state.cuh.
    reports: DeviceArray  # The struct `Report` of state.cuh.
    extremes: DeviceArray  # The KKT extremes that each thread block found.
    candidates: DeviceArray  # These serve the next round, so they are by problem and not by job.
    members: DeviceArray  # The variables in the working set.
    member_rows: DeviceArray  # The members' rows of the data.
    grams: DeviceArray  # The members' Gram submatrix.
    # The last three make up the `Jobs` that update the gradient.
    moved_rows: DeviceArray
    moved_weights: DeviceArray
    moved_spans: DeviceArray


def working_set_size(n_variables: int) -> int:
    return min(LARGEST_WORKING_SET, TILE_ROWS * blocks_for(n_variables, TILE_ROWS))


def problem_bytes(n_variables: int) -> int:
    """The device memory that a problem of this size takes in a batch."""
    gram_bytes = 4 * working_set_size(n_variables) ** 2
    candidate_bytes = 8 * _MAX_SIDES * BUCKETS
    return gram_bytes + candidate_bytes + _BYTES_PER_VARIABLE * n_variables


class DeviceRounds:
    """The rounds of the problems in `state`. A problem needs `restart` before its first round."""

    def __init__(self, values: KernelValues, state: State) -> None:
        self._values = values
        self._device = values.device
        self._state = state
        self._starts = state.problems.variable_starts
        self._device_starts = self._device.upload(self._starts, np.int32)
        self._row_of_variable = state.variables.rows_of_variables()
        self._variables = self._blank_variables()

        n_problems = len(state.problems)
        set_size = self._variables.set_size
        self._buffers = _blank_buffers(self._device, n_problems, set_size)
        firsts = set_size * np.arange(n_problems)
        sizes = np.full(n_problems, set_size)
        gram_spans = np.column_stack([firsts, sizes, firsts, sizes])
        self._gram_spans = self._device.upload(gram_spans, np.int64)

        self._indices: Ints = np.empty(0, np.int64)  # The problems of the current round.
        self._tasks = np.empty((0, 3))  # The host's copy of what the device has.
        self._must_list_active = True
        self._n_restarts = 0
        self._seed = 0

    def fetch(self, indices: Ints) -> None:
        """Copy these problems' β to the host."""
        on_host, on_device = self._variables_of(indices)
        self._state.variables.beta[on_host] = self._device.download(self._variables.beta[on_device])

    def restart(self, indices: Ints) -> None:
        """Take β and the gradient as the check left them, and bring back what was shrunk."""
        checked = self._state.variables
        own = self._variables
        on_host, on_device = self._variables_of(indices)
        gradient = checked.target[on_host] - checked.output[self._row_of_variable[on_host]]
        own.beta[on_device] = self._device.upload(checked.beta[on_host], np.float64)
        own.gradient[on_device] = self._device.upload(gradient, np.float64)
        own.is_active[on_device] = own.lower[on_device] < own.upper[on_device]
        self._must_list_active = True
        self._n_restarts += 1

    def select(self, indices: Ints) -> None:
        """Begin a round of these problems, and choose their working sets."""
        self._indices = indices
        requests = self._state.round.requests[indices]
        max_steps = np.minimum(requests["max_steps"], STEPS * self._variables.set_size)
        tasks = np.column_stack([indices, requests["goal"], max_steps])
        if not np.array_equal(tasks, self._tasks):
            self._tasks = tasks
            self._buffers = self._buffers._replace(tasks=self._device.upload(tasks, np.float64))
        if self._must_list_active:
            self._list_active()
            self._find_candidates()
        grid = (2 * self._variables.n_groups, len(indices))
        arguments = (self._variables, self._buffers)
        self._device.launch(SELECTION, "choose_members", grid, arguments, threads=BUCKETS // 2)

    def solve(self) -> None:
        """Compute each working set's Gram submatrix, and run SMO on it."""
        n_jobs = len(self._indices)
        set_size = self._variables.set_size
        member_rows = self._buffers.member_rows[: n_jobs * set_size]
        grams = Jobs(
            rows=member_rows,
            columns=member_rows,
            weights=None,
            spans=self._gram_spans[:n_jobs],
            max_rows=set_size,
            max_columns=set_size,
        )
        self._rounded_values().fill(grams, self._buffers.grams)
        arguments = (self._variables, self._buffers)
        self._device.launch(SMO, "smo", (n_jobs,), arguments, threads=set_size // 4)

    def update(self) -> None:
        """Add the moves to the gradient, find the next candidates, and report to the host."""
        n_jobs = len(self._indices)
        set_size = self._variables.set_size
        moves = Jobs(
            rows=self._active_rows,
            columns=self._buffers.moved_rows[: n_jobs * set_size],
            weights=self._buffers.moved_weights,
            spans=self._buffers.moved_spans[:n_jobs],
            max_rows=int(self._n_active[self._indices].max()),
            max_columns=set_size,
            destinations=self._variables.active,
        )
        self._rounded_values().add(moves, self._variables.gradient)
        self._find_candidates()
        self._read_reports(self._device.download(self._buffers.reports[:n_jobs]))

    def _read_reports(self, reports: Floats) -> None:
        steps, gain, violation, zigzagged, curved_down, n_shrinkable = reports.T
        indices = self._indices
        progress = self._state.round.progress
        progress["steps"][indices] = steps
        progress["gain"][indices] = gain
        progress["violation"][indices] = violation
        progress["zigzagged"][indices] = zigzagged > 0
        progress["curved_down"][indices] |= curved_down > 0

        n_active = self._n_active[indices].sum()
        least_worthwhile = max(SHRINKING_SHARE * n_active, _WORTH_SHRINKING / self._values.cost)
        if self._state.shrinking and n_shrinkable.sum() > least_worthwhile:
            self._must_list_active = True

    def _rounded_values(self) -> KernelValues:
        """Values may be rough until the first check, which corrects what their rounding did."""
        return self._values.rounded(roughly=self._n_restarts == 1)

    def _find_candidates(self) -> None:
        max_active = int(self._n_active[self._indices].max())
        # `find_candidates` merges the thread blocks' extremes with one thread for each block.
        n_blocks = max(1, min(THREADS, blocks_for(max_active, 2 * THREADS)))
        grid = (n_blocks, len(self._indices))
        self._device.launch(SELECTION, "find_extremes", grid, (self._variables, self._buffers))
        arguments = (self._variables, self._buffers, self._seed)
        self._device.launch(SELECTION, "find_candidates", grid, arguments)
        self._seed += 1

    def _list_active(self) -> None:
        """Rebuild the list of active variables, which is how shrinking takes effect."""
        xp = self._device.xp
        active = xp.flatnonzero(self._variables.is_active).astype(np.int32)
        active_starts = xp.searchsorted(active, self._device_starts)
        self._variables = self._variables._replace(active=active, active_starts=active_starts)
        self._active_rows = self._variables.data_rows[active]
        self._n_active: Ints = np.diff(self._device.download(active_starts))
        self._must_list_active = False

    def _variables_of(self, indices: Ints) -> tuple[Any, Any]:
        """An index of these problems' variables for the host's arrays, and one for the device's."""
        on_host = ragged.entries_of(self._starts, indices)
        if isinstance(on_host, slice):
            return on_host, slice(int(on_host.start), int(on_host.stop))
        return on_host, self._device.upload(on_host, np.int32)

    def _blank_variables(self) -> DeviceVariables:
        device = self._device
        xp = device.xp
        problems = self._state.problems
        n_variables = int(self._starts[-1])
        set_size = working_set_size(int(np.diff(self._starts).max()))
        return DeviceVariables(
            data_rows=device.upload(problems.rows[self._row_of_variable], np.int32),
            group=device.upload(problems.group, np.int8),
            lower=device.upload(problems.lower, np.float64),
            upper=device.upload(problems.upper, np.float64),
            beta=xp.zeros(n_variables),
            gradient=xp.zeros(n_variables),
            active=None,
            active_starts=None,
            is_active=xp.zeros(n_variables, bool),
            is_kept=xp.zeros(n_variables, bool),
            kept=xp.zeros((len(problems), set_size), np.int32),
            n_kept=xp.zeros(len(problems), np.int32),
            set_size=set_size,
            n_groups=problems.form.n_groups,
        )


def _blank_buffers(device: Device, n_jobs: int, set_size: int) -> RoundBuffers:
    xp = device.xp
    return RoundBuffers(
        tasks=None,
        reports=xp.zeros((n_jobs, 6)),
        extremes=xp.zeros((n_jobs, THREADS, _MAX_SIDES)),
        candidates=xp.zeros((n_jobs, _MAX_SIDES, BUCKETS), np.uint64),
        members=xp.zeros(n_jobs * set_size, np.int32),
        member_rows=xp.zeros(n_jobs * set_size, np.int32),
        grams=xp.zeros((n_jobs, set_size, set_size), np.float32),
        moved_rows=xp.zeros(n_jobs * set_size, np.int32),
        moved_weights=xp.zeros(n_jobs * set_size),
        moved_spans=xp.zeros((n_jobs, 4), np.int64),
    )
