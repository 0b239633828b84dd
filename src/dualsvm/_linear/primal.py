"""The course of the methods that step on w: when to check, and when to give up."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from dualsvm._linear.design import Design
from dualsvm._linear.gap import Bounds
from dualsvm._linear.l1_interior import interior_cost
from dualsvm._linear.proximal import ProximalNewton
from dualsvm._linear.run import LinearRun
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats

Judge = Callable[..., Bounds]  # of a w and a β, and whether to sum in extended precision

_FAILED_CHECKS = 4
_TRIAL = 0.3
_MOST_PROXIMAL_STEPS = 300  # the default max_iter must leave enough for interior points


class NewtonSteps(Protocol):
    at_once: int

    @property
    def is_stuck(self) -> bool: ...

    def advance(self, goal: float, count: int) -> Floats:
        """Step until the relative gap meets `goal`. Returns each step's primal and dual."""

    def best(self) -> tuple[Floats, Floats]:
        """w and β."""

    def refresh(self) -> None:
        """Clear the residuals of drift, and forget the objectives that rested on them."""


def by_newton(
    method: NewtonSteps,
    judge: Judge,
    least_margin: Callable[[Floats, Floats], float] | None,
    run: LinearRun,
    team: Team,
) -> None:
    goal = run.settings.goal * 0.99
    for _ in range(_FAILED_CHECKS):
        while (left := run.steps_left(team)) > 0:
            trace = method.advance(goal, min(left, method.at_once)).tolist()
            run.note(trace)
            if method.is_stuck or trace[-1][0] - trace[-1][1] <= goal * trace[-1][0]:
                break
        w, beta = method.best()
        run.offer(w, beta, judge(w, beta))
        if finely := method.is_stuck and not run.is_done:
            run.offer(w, beta, judge(w, beta, finely))
        # A slightly larger w leaves no slack of rounding's size, which C would multiply.
        if not run.is_done and least_margin and (least := least_margin(w, beta)) > 0.5:
            run.offer(w / least, beta, judge(w / least, beta, finely))
        if run.is_done or left <= 0:
            return
        if method.is_stuck and run.bounds.relative_gap <= run.settings.tol:
            break
        method.refresh()
        goal /= 10
    run.is_stalled = True


def descend_l1(method: ProximalNewton, design: Design, run: LinearRun, team: Team) -> None:
    """Until it is done, or has taken a good part of the time that interior points would."""
    bounds, goal = method.check(is_fresh=False)[1], run.settings.goal
    most = run.steps + _MOST_PROXIMAL_STEPS
    while bounds.relative_gap > goal and run.steps_left(team) > 0:
        rival = interior_cost(design, int(np.count_nonzero(method.w)))
        is_late = method.cost > rival * (1 if bounds.relative_gap < 0.01 else _TRIAL)
        if is_late or (run.steps >= most and rival < math.inf) or not method.step(bounds.violation):
            break
        bounds = method.check(is_fresh=False)[1]
        run.note([bounds[:2]])
    run.offer(method.w, *method.check(is_fresh=True))
