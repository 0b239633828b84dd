"""One problem on its way to an answer: the best that a check has found, and when to stop."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dualsvm._linear.gap import Bounds
from dualsvm._qp.gap import FINEST_TOLERANCE
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats
from dualsvm._solvers.certificate import CONVEXITY, Certificate, Parts, combined
from dualsvm._solvers.stopping import MAX_ITER, MAX_TIME, OPTIMAL, STALLED

# Hears of a problem's number and its relative gap. Several threads may call at once.
Observer = Callable[[int, float], None]


@dataclass(frozen=True)
class LinearSettings:
    tol: float
    max_steps: int
    started: float
    deadline: float = math.inf
    polish: bool = False  # go on down to rounding
    seed: int = 0
    observer: Observer | None = None

    @property
    def goal(self) -> float:
        return FINEST_TOLERANCE if self.polish else max(self.tol, FINEST_TOLERANCE)


class LinearRun:
    """Before the first check, `w` and `beta` are where to start, or None for zeros."""

    def __init__(self, number: int, settings: LinearSettings) -> None:
        self.number, self.settings, self.deadline = number, settings, settings.deadline
        self.w: Floats | None = None
        self.beta: Floats | None = None
        self.bounds, self.is_checked = Bounds(math.inf, 0.0, math.inf), False
        self.steps, self.is_stalled = 0, False
        self.history: list[tuple[float, ...]] = []  # problem, steps, seconds, primal, dual

    @property
    def is_done(self) -> bool:
        return self.is_stalled or self.bounds.relative_gap <= self.settings.goal

    @property
    def status(self) -> int:
        if self.bounds.relative_gap <= max(self.settings.tol, FINEST_TOLERANCE):
            return OPTIMAL
        if self.is_stalled:
            return STALLED
        return MAX_ITER if self.steps >= self.settings.max_steps else MAX_TIME

    def answer(self) -> tuple[Floats, Floats]:
        """w and β, after a check."""
        assert self.w is not None and self.beta is not None
        return self.w, self.beta

    def steps_left(self, team: Team) -> int:
        """0 once its time is up. This is also where Ctrl-C is heard."""
        team.stop_if_cancelled()
        return (self.settings.max_steps - self.steps) * (time.perf_counter() < self.deadline)

    def wants_more(self, team: Team) -> bool:
        """Even with no step left, it needs one checked answer."""
        return not self.is_done and (self.steps_left(team) > 0 or not self.is_checked)

    def note(self, objectives: Sequence[Sequence[float]]) -> None:
        """Count steps, each with the primal and the dual by its method's working values."""
        seconds = time.perf_counter() - self.settings.started
        for primal, dual in objectives:
            self.steps += 1
            self.history.append((self.number, self.steps, seconds, primal, dual))
        if self.settings.observer and primal > 0:
            self.settings.observer(self.number, 1 - dual / primal)

    def offer(self, w: Floats, beta: Floats, found: Bounds) -> None:
        """Keep a checked answer if it is the best. It replaces the last step in the history."""
        if not self.is_checked or (found.relative_gap, found.primal) < (
            self.bounds.relative_gap,
            self.bounds.primal,
        ):
            self.w, self.beta, self.bounds, self.is_checked = w, beta, found, True
        if self.history and self.history[-1][1] == self.steps:
            self.history.pop()
        seconds = time.perf_counter() - self.settings.started
        self.history.append((self.number, self.steps, seconds, *self.bounds[:2]))
        if self.settings.observer:
            self.settings.observer(self.number, 0.0 if self.is_done else self.bounds.relative_gap)


def certificate_of(statuses: Sequence[int], bounds: Sequence[Bounds]) -> Certificate:
    primal, dual, violation = np.array(bounds).T.copy()
    relative = np.array([each.relative_gap for each in bounds])
    convex = np.full(len(bounds), CONVEXITY.index(True), np.int8)
    status = np.array(statuses, np.int8)
    return combined(Parts(status, primal, dual, primal - dual, relative, violation, convex))
