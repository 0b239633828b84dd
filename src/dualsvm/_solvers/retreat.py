"""A usable answer where rounding has swamped the solver.

Rounding errors grow with the multipliers. Once they are as large as the targets, the multipliers
are noise. Those of a smaller box are still feasible, and they mean something.
"""

from dataclasses import replace

import numpy as np

from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Backend
from dualsvm._solvers.judge import certify
from dualsvm._solvers.loop import solve
from dualsvm._solvers.run import Settings, Solution

_SWAMPED = 0.1  # the relative gap, and the violation as a share of the largest target
_BEARABLE = 0.5  # the rounding bound with every multiplier on its bound, as the same share


def retreated(backend: Backend, problem: Problem, stuck: Solution, settings: Settings) -> Solution:
    """The solution for the largest box that float64 resolves, if it beats `stuck` in the primal.

    Its certificate is that of `problem` itself.
    """
    scale = _bearable_scale(problem, stuck)
    if not 0 < scale < 1:
        return stuck
    lower, upper = problem.lower * scale, problem.upper * scale
    smaller = replace(problem, lower=lower, upper=upper, start=np.zeros(len(lower)))
    steps_left = settings.max_steps - stuck.steps
    (found,) = solve(backend, [smaller], replace(settings, max_steps=steps_left))
    (seen,) = solve(backend, [replace(problem, start=found.beta)], replace(settings, max_steps=0))

    # The intercept stays the small box's, so the slacks do too; only their price has risen.
    evidence = found.evidence
    price_of_slack = evidence.linear - evidence.quadratic + evidence.gap
    gap = evidence.gap + max(0.0, price_of_slack) * (1 / scale - 1)
    evidence = evidence._replace(gap=gap, violation=seen.evidence.violation)
    weight = float(np.abs(found.beta).sum())
    certificate = certify(problem, evidence, weight, settings.tol, stuck.certificate.convex)
    if certificate.primal >= stuck.certificate.primal > 0:
        return stuck
    steps = stuck.steps + found.steps
    history = np.vstack([stuck.history, [steps, *seen.history[-1, 1:]]])
    return Solution(found.beta, evidence, certificate, steps, history)


def _bearable_scale(problem: Problem, stuck: Solution) -> float:
    """What to multiply the bounds by; 1 if the answer is sound, or no smaller box is feasible."""
    if stuck.certificate.status != "stalled" or problem.n_groups > 1:
        return 1.0
    size, weight = float(np.abs(problem.target).max()), float(np.abs(stuck.beta).sum())
    is_swamped = stuck.evidence.violation > _SWAMPED * size > 0
    sums_to_zero = problem.lower.min() < 0
    if not (is_swamped and sums_to_zero and stuck.certificate.relative_gap > _SWAMPED):
        return 1.0
    room = float((problem.upper - problem.lower).sum())
    return _BEARABLE * size * weight / stuck.evidence.rounding / room
