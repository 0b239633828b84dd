"""The one loop: select a working set, solve it, update the gradient, and check in float64."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from dualsvm._backends.protocol import Backend, Batch
from dualsvm._kernels.costs import MANY, SMALL
from dualsvm._plan import Plan
from dualsvm._qp.gap import RESIDUALS, find_residuals
from dualsvm._qp.problems import MARGIN, NU_MARGIN, ProblemSet, count_problems
from dualsvm._qp.state import Settings, State
from dualsvm._runtime.types import Bools, Floats, Ints
from dualsvm._solvers import stopping
from dualsvm._solvers.certificate import CONVEX, NOT_CONVEX, UNKNOWN_CONVEXITY
from dualsvm._solvers.history import (
    DUAL,
    HISTORY_COLUMNS,
    PROBLEM,
    VIOLATION,
    log_problems,
    log_traced_steps,
)
from dualsvm._solvers.solutions import Solutions, results_from
from dualsvm._solvers.stopping import CHECKING, MONITOR, STEPPING, UNBOUNDED, Rule

# It is called with a run and the indices of the problems that just had a round or a check.
# Several threads may call it at once.
Observer = Callable[["Run", Ints], None]
# Starts and fallbacks solve other problems on the way, with a function that `solve` passes them.
Solve = Callable[[Backend, ProblemSet, Settings], Solutions]

_NO_ROW_ERRORS = np.empty(0)


class UnboundedError(ValueError):
    """The dual objective grows without limit, so the primal problem has no feasible point."""

    def __init__(self, problem_id: int) -> None:
        super().__init__(problem_id)
        self.problem_id = problem_id


class Run:
    """A batch of problems on its way through the loop.

    `earlier_steps` are those that each problem took in earlier runs.
    """

    def __init__(
        self, state: State, batch: Batch, settings: Settings, problem_ids: Ints, earlier_steps: Ints
    ) -> None:
        self.state = state
        self.batch = batch
        self.settings = settings
        self.problem_ids = problem_ids
        self.monitors = np.zeros(len(problem_ids), MONITOR)
        # A backend may have taken steps to find a start.
        steps = earlier_steps + state.round.progress["steps"]
        self.monitors["steps"] = steps
        state.round.requests["max_steps"] = settings.max_steps - steps
        self.best = state.variables._replace(
            beta=np.empty_like(state.variables.beta), output=np.empty_like(state.variables.output)
        )

        aims = np.zeros(len(problem_ids))
        if not settings.polish:
            aims[:] = state.problems.constants["aim"]
        self._rule = Rule(settings.tol, aims)
        self._residuals = np.zeros(len(problem_ids), RESIDUALS)
        self._history: list[Floats] = []
        self._logged_seconds = 0.0
        is_open_ended = not (settings.polish or settings.is_limited)
        self._may_put_off_checks = state.problems.form.kind == MARGIN and is_open_ended

    def to_the_end(self, plan: Plan, observers: Sequence[Observer]) -> None:
        stopping.begin(
            self.state.variables,
            self.state.round_off.norm_bounds,
            plan.float32_rounds,
            SMALL if self.settings.polish else plan.float64_up_to,
            self.monitors,
            self.state.round,
        )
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
        is_unbounded = self.monitors["status"] == UNBOUNDED
        if is_unbounded.any():
            raise UnboundedError(int(self.problem_ids[is_unbounded.argmax()]))

    def solutions(self, is_convex: bool, keeps_history: Bools) -> Solutions:
        """`keeps_history` marks the problems whose history is wanted."""
        problems = self.state.problems
        results = results_from(self.monitors["best"])
        results["level"] = problems.constants["level"]
        results["steps"] = self.monitors["steps"]
        results["status"] = self.monitors["status"]
        if is_convex:
            results["convex"] = CONVEX
        else:
            is_curved = self.state.round.progress["curved_down"]
            results["convex"] = np.where(is_curved, NOT_CONVEX, UNKNOWN_CONVEXITY)

        history = np.concatenate(self._history)
        history = history[keeps_history[history[:, PROBLEM].astype(np.int64)]]
        units = np.where(results["unit"] > 0, results["unit"], 1.0)
        units = units[history[:, PROBLEM].astype(np.int64)]
        history[:, DUAL] /= units**2 if problems.form.kind == NU_MARGIN else units
        history[:, VIOLATION] /= units
        beta = problems.split_twins(self.best.beta)
        return Solutions(problems.form, problems.starts, beta, self.best.output, results, [history])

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
    solutions = Solutions.blank(problems, settings.keeps_output)
    steps = np.zeros(n_problems, np.int64) if earlier_steps is None else earlier_steps

    def drive(problem_ids: Ints, open_batch: Callable[[State], Batch]) -> None:
        deadline = min(settings.deadline, time.perf_counter() + seconds_each * len(problem_ids))
        taken = problems.take(problem_ids).with_twins_merged()
        state = State(taken, backend.round_off, settings, deadline)
        state.round.requests["max_steps"] = settings.max_steps - steps[problem_ids]
        observed_ids = problem_ids if original_ids is None else original_ids[problem_ids]
        run = Run(state, open_batch(state), settings, observed_ids, steps[problem_ids])
        run.to_the_end(backend.plan, observers)

        # Among many problems, one that took a single round needs no history: `history_` can make
        # its line from the certificate. The last problem's line gives the time of the whole fit.
        keeps_history = np.ones(len(problem_ids), bool)
        if n_problems > MANY:
            keeps_history = (state.round.requests["rounds"] > 1) | (problem_ids == n_problems - 1)
        solutions.put(problem_ids, run.solutions(backend.matrix.is_convex, keeps_history))

    if n_problems:
        backend.run(problems, drive)
    return solutions
