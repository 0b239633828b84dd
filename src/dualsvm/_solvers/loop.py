"""The one loop: select a working set, solve it, update the gradient, and check in float64."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from dualsvm._backends.cpu.batch import CpuBatch, Workspace
from dualsvm._backends.protocol import Backend, Batch
from dualsvm._kernels.costs import MANY, SMALL
from dualsvm._qp.gap import RESIDUALS, find_residuals
from dualsvm._qp.problems import MARGIN, ProblemSet, Variables, count_problems
from dualsvm._qp.state import Settings, State
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Bools, Floats, Ints
from dualsvm._solvers import stopping
from dualsvm._solvers.compiled_loop import Cursor, LoopArrays, advance
from dualsvm._solvers.history import (
    HISTORY_COLUMNS,
    finish_lines,
    joined_lines,
    log_problems,
    log_traced_steps,
    spread_seconds,
)
from dualsvm._solvers.solutions import RESULT, Solutions, collect_results
from dualsvm._solvers.stopping import CHECKING, MONITOR, STEPPING, UNBOUNDED, Rule

# It is called with a run and the indices of the problems that just had a round or a check.
# Several threads may call it at once.
Observer = Callable[["Run", Ints], None]
# Starts and fallbacks solve other problems on the way, with a function that `solve` passes them.
Solve = Callable[[Backend, ProblemSet, Settings], Solutions]

# More problems hide Python's cost by themselves, and are quicker when they take each step together.
_MOST_IN_COMPILED_LOOP = 500
_NO_ROW_ERRORS = np.empty(0)
_NO_OUTPUT = np.empty(0)
_ALL_OF_FEW = np.ones(MANY, bool)


class UnboundedError(ValueError):
    """The dual objective grows without limit, so the primal problem has no feasible point."""

    def __init__(self, problem_id: int) -> None:
        super().__init__(problem_id)
        self.problem_id = problem_id


class Run:
    """A batch of problems on its way through the loop."""

    def __init__(self, state: State, batch: Batch, settings: Settings, problem_ids: Ints) -> None:
        self.state = state
        self.batch = batch
        self.settings = settings
        self.problem_ids = problem_ids
        self.monitors = np.zeros(len(problem_ids), MONITOR)
        self.best = Variables.at_start(state.problems)
        self._rule = Rule(
            settings.tol, settings.max_steps, settings.polish, state.problems.constants
        )
        self._residuals = np.zeros(len(problem_ids), RESIDUALS)
        self._history: list[Floats] = []
        self._logged_seconds = 0.0
        is_open_ended = not (settings.polish or state.is_limited)
        self._may_put_off_checks = state.problems.form.kind == MARGIN and is_open_ended

    def to_the_end(
        self, backend: Backend, earlier_steps: Ints, observers: Sequence[Observer]
    ) -> None:
        """`earlier_steps` are those that each problem took in earlier runs."""
        plan = backend.plan
        float64_up_to = SMALL if self.settings.polish else plan.float64_up_to
        most_rows = stopping.begin(
            self.state.variables,
            self.state.round_off.norm_bounds,
            plan.float32_rounds,
            float64_up_to,
            self._rule,
            earlier_steps,
            self.monitors,
            self.state.round,
        )
        # Observers and the clock need Python after every round.
        needs_python = bool(observers) or self.state.deadline < math.inf
        is_small = most_rows <= float64_up_to and len(self.monitors) <= _MOST_IN_COMPILED_LOOP
        if (
            plan.compiled_loop
            and is_small
            and not needs_python
            and isinstance(self.batch, CpuBatch)
        ):
            workspace = self.batch.workspace(most_rows)
            if workspace is not None:
                self._run_compiled(workspace, backend.pool)
                return

        status = self.monitors["status"]
        while True:
            # A problem that is ready for a check waits for the others, to share the work.
            if len(indices := (status == STEPPING).nonzero()[0]):
                self.step(indices)
            elif len(indices := (status == CHECKING).nonzero()[0]):
                self.check(indices)
            else:
                return
            for observe in observers:
                observe(self, indices)

    def step(self, indices: Ints) -> None:
        """Give each of these problems one round."""
        with_working_sets = self.batch.select(indices)
        self.batch.solve(with_working_sets)
        self.batch.update(with_working_sets)
        self._log_traced_steps()
        is_late = time.perf_counter() > self.state.deadline
        stopping.record(indices, self.monitors, self.state.round, is_late)
        self._log(indices)

    def check(self, indices: Ints) -> None:
        """Find these problems' residuals in float64, and stop each or set its next goal."""
        state = self.state
        residuals = self._residuals
        tol = self.settings.tol
        self.batch.fetch(indices)
        if self._may_put_off_checks and stopping.put_off_checks(
            state.variables, indices, self.monitors, state.round, tol
        ):
            return

        self.batch.refresh(indices, state.begin_check(indices))
        find_residuals(
            state.variables,
            indices,
            state.problems.form,
            state.problems.constants,
            state.extremes,
            state.last_check.masses,
            state.round_off,
            _NO_ROW_ERRORS,
            tol,
            residuals,
        )
        if state.is_rough:
            for name in "primal", "gap", "relative_gap":
                residuals[name] = np.inf
            state.is_rough = False

        # A batch gets at least one round, however short its own share of the time is.
        has_had_round = state.round.requests["rounds"].any()
        deadline = state.deadline if has_had_round else self.settings.deadline
        is_late = time.perf_counter() > deadline
        stopping.judge(
            state.variables,
            indices,
            residuals,
            self.monitors,
            state.round,
            self._rule,
            is_late,
            self.best,
        )
        self._log(indices)
        self._raise_if_unbounded()

    def solutions(self, is_convex: bool, keeps_history: Bools) -> Solutions:
        """`keeps_history` marks the problems whose history is wanted."""
        problems = self.state.problems
        results = np.empty(len(problems), RESULT)
        collect_results(
            self.monitors, problems.constants, self.state.round.progress, is_convex, results
        )
        lines = joined_lines(self._history)
        n_lines = finish_lines(lines, self.monitors, problems.form, keeps_history)
        return Solutions(
            form=problems.form,
            starts=problems.starts,
            beta=problems.split_twins(self.best.beta),
            output=self.best.output if self.settings.keeps_output else _NO_OUTPUT,
            results=results,
            history=[lines[:n_lines].copy()],
        )

    def _run_compiled(self, workspace: Workspace, pool: ThreadPool) -> None:
        state = self.state
        arrays = LoopArrays(
            variables=state.variables,
            form=state.problems.form,
            round_off=state.round_off,
            shrinking=state.shrinking,
            extremes=state.extremes,
            round_=state.round,
            last_check=state.last_check,
            check_products=state.blank_products(1),
            rule=self._rule,
            residuals=self._residuals,
            monitors=self.monitors,
            best=self.best,
        )
        cursor = Cursor.at_start(len(self.monitors))
        has_ended = False
        while not has_ended:
            pool.stop_if_cancelled()
            began = time.perf_counter() - self.settings.started
            has_ended, n_lines = advance(arrays, workspace, cursor)
            lines = cursor.lines[:n_lines].copy()
            spread_seconds(lines, began, time.perf_counter() - self.settings.started)
            self._history.append(lines)
        self._raise_if_unbounded()

    def _raise_if_unbounded(self) -> None:
        statuses = self.monitors["status"]
        if np.count_nonzero(statuses) and UNBOUNDED in statuses:  # The first test is quicker.
            raise UnboundedError(int(self.problem_ids[(statuses == UNBOUNDED).argmax()]))

    def _log(self, indices: Ints) -> None:
        self._logged_seconds = time.perf_counter() - self.settings.started
        lines = np.empty((len(indices), HISTORY_COLUMNS))
        log_problems(indices, self.monitors, self._logged_seconds, lines)
        self._history.append(lines)

    def _log_traced_steps(self) -> None:
        round_ = self.state.round
        if round_.n_traced[0]:
            seconds = time.perf_counter() - self.settings.started
            lines = np.empty((round_.n_traced[0], HISTORY_COLUMNS))
            log_traced_steps(round_, self.monitors, self._logged_seconds, seconds, lines)
            self._history.append(lines)


def run_loop(
    backend: Backend,
    problems: ProblemSet,
    settings: Settings,
    observers: Sequence[Observer] = (),
    *,
    original_ids: Ints | None = None,
    earlier_steps: Ints | None = None,
    seconds_each: float = np.inf,
) -> Solutions:
    """Take all the problems through the loop, in the batches that the backend makes.

    Problems that go on from an earlier run come with their `original_ids`, by which observers know
    them, and their `earlier_steps`. A batch may take `seconds_each` for each of its problems.
    """
    n_problems = count_problems(problems)
    steps = np.zeros(n_problems, np.int64) if earlier_steps is None else earlier_steps
    # A lone problem's solution is returned as it is, since copying it would slow a tiny fit.
    solutions = None if n_problems == 1 else Solutions.blank(problems, settings.keeps_output)

    def drive(problem_ids: Ints, open_batch: Callable[[State], Batch]) -> None:
        nonlocal solutions
        deadline = min(settings.deadline, time.perf_counter() + seconds_each * len(problem_ids))
        taken = problems.take(problem_ids).with_twins_merged()
        state = State(taken, backend.round_off, settings, deadline)
        own_steps = steps[problem_ids]
        # The backend needs to know what is left, in case it takes steps to find a start.
        state.round.requests["max_steps"] = settings.max_steps - own_steps
        observed_ids = problem_ids if original_ids is None else original_ids[problem_ids]
        run = Run(state, open_batch(state), settings, observed_ids)
        run.to_the_end(backend, own_steps, observers)

        # Among many problems, one that took a single round needs no history: `history_` can make
        # its line from the certificate. The last problem's line gives the time of the whole fit.
        if n_problems > MANY:
            keeps_history = (state.round.requests["rounds"] > 1) | (problem_ids == n_problems - 1)
        else:
            keeps_history = _ALL_OF_FEW
        found = run.solutions(backend.matrix.is_convex, keeps_history)
        if solutions is None:
            solutions = found
        else:
            solutions.put(problem_ids, found)

    if n_problems:
        backend.run(problems, drive)
    assert solutions is not None
    return solutions
