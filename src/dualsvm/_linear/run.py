"""One problem on its way to an answer: the best that a check has found, and when to stop."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dualsvm._linear.gap import NO_BOUNDS, Bounds
from dualsvm._plan import LinearPlan
from dualsvm._qp.gap import FINEST_TOLERANCE
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats
from dualsvm._solvers.certificate import CONVEXITY, Certificate, Parts, combined
from dualsvm._solvers.stopping import MAX_ITER, MAX_TIME, OPTIMAL, STALLED

# It is called with a problem's id and its relative gap. Several threads may call it at once.
GapObserver = Callable[[int, float], None]


@dataclass(frozen=True)
class LinearSettings:
    """When to stop. The times are those of `time.perf_counter`."""

    tol: float
    max_steps: int
    started: float
    deadline: float = math.inf
    polish: bool = False  # Whether to go on past `tol`, until only round-off is left.
    seed: int = 0
    observer: GapObserver | None = None
    plan_observer: Callable[[LinearPlan], None] | None = None

    @property
    def goal(self) -> float:
        return FINEST_TOLERANCE if self.polish else max(self.tol, FINEST_TOLERANCE)

    def with_share_of_time(self, n_shares: int) -> "LinearSettings":
        """These settings, with one of so many equal shares of the time that is left."""
        now = time.perf_counter()
        return replace(self, deadline=now + (self.deadline - now) / n_shares)


class HistoryRow(NamedTuple):
    problem_id: int
    steps: int
    seconds: float
    primal: float
    dual: float


class LinearRun:
    """Before the first check, `w` and `beta` are where to start, or None for zeros."""

    def __init__(self, problem_id: int, settings: LinearSettings) -> None:
        self.problem_id = problem_id
        self.settings = settings
        self.deadline = settings.deadline
        self.w: Floats | None = None
        self.beta: Floats | None = None
        self.bounds = NO_BOUNDS
        self.is_checked = False
        self.is_stalled = False
        self._is_satisfied = False
        self.steps = 0
        self.history: list[HistoryRow] = []

    @property
    def goal(self) -> float:
        """The relative gap that a method should aim for, as far as the last check could tell."""
        if not self.is_checked:
            return self.settings.goal
        return self.bounds.goal_for(self.settings.goal, FINEST_TOLERANCE)

    @property
    def is_optimal(self) -> bool:
        return self.bounds.meets(max(self.settings.tol, FINEST_TOLERANCE))

    @property
    def is_done(self) -> bool:
        return self.is_stalled or self._is_satisfied

    @property
    def status(self) -> int:
        if self.is_optimal:
            return OPTIMAL
        if self.is_stalled:
            return STALLED
        return MAX_ITER if self.steps >= self.settings.max_steps else MAX_TIME

    def is_satisfied_by(self, bounds: Bounds) -> bool:
        """Whether an answer with these bounds would need no more work."""
        if not bounds.meets(self.settings.goal):
            return False
        return bounds.gap <= bounds.goal_for(self.settings.goal, FINEST_TOLERANCE) * bounds.primal

    def answer(self) -> tuple[Floats, Floats]:
        """w and β, after a check."""
        assert self.w is not None and self.beta is not None
        return self.w, self.beta

    def steps_left(self, pool: ThreadPool) -> int:
        """It is 0 once the time is up. This is also where Ctrl-C is heard."""
        pool.stop_if_cancelled()
        if time.perf_counter() >= self.deadline:
            return 0
        return self.settings.max_steps - self.steps

    def wants_more(self, pool: ThreadPool) -> bool:
        """Even with no step left, a problem needs one checked answer."""
        return not self.is_done and (self.steps_left(pool) > 0 or not self.is_checked)

    def count_step(self, primal: float, dual: float) -> None:
        """Add one step to the count and the history, and tell the progress bar.

        The objectives may be the method's own estimates, so they never end the run.
        """
        self.steps += 1
        self._record(primal, dual)
        if self.settings.observer and primal > 0:
            self.settings.observer(self.problem_id, 1 - dual / primal)

    def offer(self, w: Floats, beta: Floats, bounds: Bounds) -> None:
        """Keep a checked answer if it is the best. The best replaces the history's last step."""
        other_beta = self.beta
        other_bounds = self.bounds
        if not self.is_checked or self._prefers(bounds):
            self.w = w
            self.beta = beta
            self.bounds = bounds
        else:
            other_beta = beta
            other_bounds = bounds
        if self.is_checked and other_bounds.dual > self.bounds.dual and not self.is_optimal:
            # The dual does not depend on w, so the other answer's β proves more about this w too.
            violation = max(self.bounds.violation, other_bounds.violation)
            self.beta = other_beta
            self.bounds = self.bounds.improved(dual=other_bounds.dual)._replace(violation=violation)
        self.is_checked = True
        self._is_satisfied = self.is_satisfied_by(self.bounds)
        if self.history and self.history[-1].steps == self.steps:
            self.history.pop()
        self._record(self.bounds.primal, self.bounds.dual)
        if self.settings.observer:
            gap = 0.0 if self.is_done else self.bounds.gap_at_stake
            self.settings.observer(self.problem_id, gap)

    def _prefers(self, new: Bounds) -> bool:
        """A clearly better model wins. Between similar models, the better proof wins."""
        old = self.bounds
        tolerance = max(self.settings.tol, FINEST_TOLERANCE)
        if abs(new.primal - old.primal) > tolerance * max(new.primal, old.primal):
            return new.primal < old.primal
        return (new.gap_at_stake, new.primal) < (old.gap_at_stake, old.primal)

    def _record(self, primal: float, dual: float) -> None:
        seconds = time.perf_counter() - self.settings.started
        self.history.append(HistoryRow(self.problem_id, self.steps, seconds, primal, dual))


def certificate_of(statuses: Sequence[int], bounds: Sequence[Bounds], scale: float) -> Certificate:
    """`scale` is the estimator's objective over that of the problems."""
    primal = scale * np.array([each.primal for each in bounds])
    dual = scale * np.array([each.dual for each in bounds])
    parts = Parts(
        status=np.array(statuses, np.int8),
        primal=primal,
        dual=dual,
        gap=primal - dual,
        relative_gap=np.array([each.relative_gap for each in bounds]),
        kkt_violation=np.array([each.violation for each in bounds]),
        convex=np.full(len(bounds), CONVEXITY.index(True), np.int8),
    )
    return combined(parts)
