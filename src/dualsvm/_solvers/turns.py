"""Sharing a time limit among problems, so that the last ones are not left unstarted."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Backend
from dualsvm._solvers.loop import Observer, solve
from dualsvm._solvers.run import Settings, Solution


def solve_in_turns(
    backend: Backend, problems: Sequence[Problem], settings: Settings, observers: Sequence[Observer]
) -> list[Solution]:
    """Each problem gets an equal share of the time, and the unfinished ones get what is left."""
    if len(problems) == 1 or settings.deadline == math.inf:
        return solve(backend, problems, settings, observers)
    turn = (settings.deadline - time.perf_counter()) / len(problems)
    solutions = solve(backend, problems, replace(settings, turn=turn), observers)
    late = [n for n, each in enumerate(solutions) if each.certificate.status == "max_time"]
    if late and time.perf_counter() < settings.deadline:
        resumed = [replace(problems[n], start=solutions[n].beta) for n in late]
        steps_left = settings.max_steps - max(solutions[n].steps for n in late)
        rest = solve(backend, resumed, replace(settings, max_steps=steps_left), observers, late)
        for number, second in zip(late, rest, strict=True):
            solutions[number] = solutions[number].followed_by(second)
    return solutions
