"""The one loop: select a working set, solve it, update the gradient, and check in float64."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from dualsvm._backends.protocol import Backend, Batch
from dualsvm._kernels.costs import MANY, SMALL
from dualsvm._qp.gap import RESIDUALS, find_residuals
from dualsvm._qp.problems import MARGIN, NU_MARGIN, ProblemSet
from dualsvm._qp.state import Settings, State
from dualsvm._runtime.types import Bools, Floats, Ints
from dualsvm._solvers import stopping
from dualsvm._solvers.certificate import CONVEXITY
from dualsvm._solvers.solutions import FOUND, RESULT, Solutions
from dualsvm._solvers.stopping import CHECKING, RUN, STEPPING, UNBOUNDED

# Looks at some places of a run after their round or check. Several threads may call at once.
Observer = Callable[["Run", Ints], None]

_NO_ROW_ERRORS = np.empty(0)


class UnboundedError(ValueError):
    """The dual objective grows without limit, so the primal problem has no feasible point."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


class Run:
    """A batch of problems on its way through the loop. Observers know them by their `numbers`."""

    def __init__(self, state: State, batch: Batch, settings: Settings, numbers: Ints, steps: Ints):
        self.state, self.batch, self.settings, self.numbers = state, batch, settings, numbers
        self.runs, self._residuals = np.zeros(len(numbers), RUN), np.zeros(len(numbers), RESIDUALS)
        self.runs["steps"] = steps + state.round.progress["steps"]  # a backend may have begun
        state.round.requests["max_steps"] = settings.max_steps - self.runs["steps"]
        now = state.variables
        self.best = now._replace(beta=np.empty(len(now.beta)), output=np.empty(len(now.output)))
        self._aims = state.problems.constants["aim"] * (not settings.polish)
        self._history: list[Floats] = []
        self._seconds = 0.0
        is_open_ended = not (settings.polish or settings.is_limited)
        self._may_put_off_checks = state.problems.form.kind == MARGIN and is_open_ended

    def to_the_end(self, backend: Backend, observers: Sequence[Observer]) -> None:
        state, status = self.state, self.runs["status"]
        small = SMALL if self.settings.polish else backend.plan.float64_up_to
        stopping.begin(
            state.variables,
            state.round_off.norm_bounds,
            backend.plan.float32_rounds,
            small,
            self.runs,
            state.round.requests,
        )
        while True:
            # A problem that is ready for a check waits for the others, to share the work.
            if len(places := (status == STEPPING).nonzero()[0]):
                self.step(places)
            elif len(places := (status == CHECKING).nonzero()[0]):
                self.check(places)
            else:
                return
            for observe in observers:
                observe(self, places)

    def step(self, places: Ints) -> None:
        chosen = self.batch.select(places)
        self.batch.solve(chosen)
        self.batch.update(chosen)
        current, is_late = self.state.round, time.perf_counter() > self.state.deadline
        self._log_steps()
        stopping.record(places, self.runs, current.requests, current.progress, is_late)
        self._log(places)

    def check(self, places: Ints) -> None:
        state, batch, residuals = self.state, self.batch, self._residuals
        batch.fetch(places)
        if self._may_put_off_checks and stopping.put_off_checks(
            state.variables, places, self.runs, state.round.requests, self.settings.tol
        ):
            return
        batch.refresh(places, state.begin_check(places))
        problems, variables = state.problems, state.variables
        known = problems.form, problems.constants, state.extremes, state.masses, state.round_off
        find_residuals(variables, places, *known, _NO_ROW_ERRORS, self.settings.tol, residuals)
        for name in ("primal", "gap", "relative_gap") if state.is_rough else ():
            residuals[name], state.is_rough = np.inf, False
        # A time slice always allows one round.
        deadline = (
            state.deadline if state.round.requests["rounds"].any() else self.settings.deadline
        )
        rule = self._aims, self.settings.tol, time.perf_counter() > deadline
        stopping.judge(variables, places, residuals, self.runs, *state.round[:2], *rule, self.best)
        self._log(places)
        if (is_unbounded := self.runs["status"] == UNBOUNDED).any():
            raise UnboundedError(int(self.numbers[is_unbounded.argmax()]))

    def solutions(self, is_convex: bool, is_listed: Bools) -> Solutions:
        """The history has the problems that `is_listed` marks."""
        problems, best = self.state.problems, self.runs["best"]
        results = np.empty(len(best), RESULT)
        for name in FOUND:
            results[name] = best[name]
        results["level"] = problems.constants["level"]
        results["steps"], results["status"] = self.runs["steps"], self.runs["status"]
        is_curved = self.state.round.progress["curved_down"]
        results["convex"] = (
            CONVEXITY.index(True) if is_convex else CONVEXITY.index(None) * ~is_curved
        )
        history = np.concatenate(self._history)
        history = history[is_listed[history[:, 0].astype(np.int64)]]
        units = np.where(best["unit"] > 0, best["unit"], 1.0)[history[:, 0].astype(np.int64)]
        history[:, 3] /= units**2 if problems.form.kind == NU_MARGIN else units
        history[:, 4] /= units
        beta = problems.split_twins(self.best.beta)
        return Solutions(problems.form, problems.starts, beta, self.best.output, results, [history])

    def _log(self, places: Ints) -> None:
        rows, runs = np.empty((5, len(places))), self.runs
        self._seconds = time.perf_counter() - self.settings.started
        rows[0], rows[1], rows[2] = places, runs["steps"][places], self._seconds
        rows[3], rows[4] = runs["dual"][places], runs["violation"][places]
        self._history.append(rows.T)

    def _log_steps(self) -> None:
        """The traced steps of the round just made, at even times."""
        current = self.state.round
        if not current.n_traced[0]:
            return
        numbers, steps, gains, violations = current.trace[: current.n_traced[0]].T
        places, elapsed = numbers.astype(np.int64), time.perf_counter() - self.settings.started
        seconds = (
            self._seconds + (elapsed - self._seconds) * steps / current.progress["steps"][places]
        )
        before = self.runs["steps"][places] + steps, seconds, self.runs["dual"][places] + gains
        self._history.append(np.array([numbers, *before, violations]).T)
        current.n_traced[0] = 0


def run_loop(
    backend: Backend,
    problems: ProblemSet,
    settings: Settings,
    observers: Sequence[Observer] = (),
    known_as: Ints | None = None,
    steps: Ints | None = None,
    seconds_each: float = np.inf,
) -> Solutions:
    """Problems that go on from earlier runs come with their numbers there, and their `steps`."""
    solutions, count = Solutions.blank(problems, settings.keeps_output), len(problems.starts) - 1

    def drive(numbers: Ints, open_batch: Callable[[State], Batch]) -> None:
        deadline = min(settings.deadline, time.perf_counter() + seconds_each * len(numbers))
        state = State(
            problems.take(numbers).with_twins_merged(), backend.round_off, settings, deadline
        )
        names = numbers if known_as is None else known_as[numbers]
        taken = np.zeros(len(numbers), np.int64) if steps is None else steps[numbers]
        state.round.requests["max_steps"] = settings.max_steps - taken
        run = Run(state, open_batch(state), settings, names, taken)
        run.to_the_end(backend, observers)
        # The certificate tells all that there is to say of a single round.
        is_listed = (state.round.requests["rounds"] > 1) | (numbers == count - 1) | (count <= MANY)
        solutions.put(numbers, run.solutions(backend.matrix.is_convex, is_listed))

    if count:
        backend.run(problems, drive)
    return solutions
