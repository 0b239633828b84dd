"""The loops of the methods that step on w: when to check, and when to give up."""

import math
from typing import Protocol

import numpy as np

from dualsvm._linear.design import Design
from dualsvm._linear.judge import Judge
from dualsvm._linear.l1_interior import interior_cost
from dualsvm._linear.proximal import ProximalNewton
from dualsvm._linear.run import LinearRun
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats

_MOST_CHECKS = 5
# While the relative gap is above `_NEARLY_DONE`, proximal steps may take only this share of the
# time that interior-point steps would.
_TRIAL_SHARE = 0.3
_NEARLY_DONE = 0.01
_MOST_PROXIMAL_STEPS = 300  # The default max_iter must leave enough for interior-point steps.


class SecondOrderMethod(Protocol):
    """Newton's method or an interior-point method."""

    steps_per_call: int

    @property
    def is_stuck(self) -> bool:
        """Whether its steps have stopped gaining anything."""

    def advance(self, goal: float, count: int) -> Floats:
        """Take up to `count` steps towards this relative gap. Returns their primals and duals."""

    def best(self) -> tuple[Floats, Floats]:
        """The best w and the best β so far."""

    def refresh(self) -> None:
        """Compute the residuals afresh, and forget the objectives that rested on the old ones."""


def by_newton(method: SecondOrderMethod, judge: Judge, run: LinearRun, pool: ThreadPool) -> None:
    """Step until a check passes, a limit is reached, or the run has stalled."""
    goal = 0.99 * run.goal
    for _ in range(_MOST_CHECKS):
        while (steps_left := run.steps_left(pool)) > 0:
            trace = method.advance(goal, min(steps_left, method.steps_per_call)).tolist()
            for primal, dual in trace:
                run.count_step(primal, dual)
            if method.is_stuck or primal - dual <= goal * primal:
                break
        w, beta = method.best()
        judge.submit(run, w, beta, finely=method.is_stuck)
        if run.is_done or steps_left <= 0:
            return
        if method.is_stuck and run.is_optimal:
            break
        method.refresh()
        goal = min(goal / 10, 0.99 * run.goal)
    run.is_stalled = True


def descend_l1(method: ProximalNewton, design: Design, run: LinearRun, pool: ThreadPool) -> None:
    """Step until the run is done, or interior-point steps would probably finish it sooner."""
    _, bounds = method.check(afresh=False)
    last_step = run.steps + _MOST_PROXIMAL_STEPS
    while not run.is_satisfied_by(bounds) and run.steps_left(pool) > 0:
        rival_cost = interior_cost(design, int(np.count_nonzero(method.w)))
        allowed_share = 1.0 if bounds.relative_gap < _NEARLY_DONE else _TRIAL_SHARE
        if method.cost > allowed_share * rival_cost:
            break
        if run.steps >= last_step and rival_cost < math.inf:
            break
        if not method.step(bounds.violation):
            break
        _, bounds = method.check(afresh=False)
        run.count_step(bounds.primal, bounds.dual)
    beta, bounds = method.check(afresh=True)
    run.offer(method.w, beta, bounds)
