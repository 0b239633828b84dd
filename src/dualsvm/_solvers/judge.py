"""From a backend's evidence to a certificate."""

import math
from dataclasses import replace

import numpy as np

from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Evidence
from dualsvm._backends.survey import EPSILON
from dualsvm._solvers.certificate import Certificate

FINEST_TOLERANCE = 1e-12
_CLEAR_OF_ROUNDING = 1e6
_LEAST_UNIT = 1e-150  # its square must not underflow


def unit_of(problem: Problem, evidence: Evidence) -> float:
    """The size of the decision function's 1 in the gradient; 0 if it is lost in rounding."""
    if problem.unit is not None:
        return problem.unit
    half_distance = float(evidence.offsets[1] - evidence.offsets[0]) / 2
    return half_distance if half_distance > max(16 * evidence.rounding, _LEAST_UNIT) else 0.0


def objective_scale(problem: Problem, evidence: Evidence) -> float:
    if problem.unit is not None:
        return problem.objective_scale
    return (unit_of(problem, evidence) or 1.0) ** -2


def certify(
    problem: Problem, evidence: Evidence, weight: float, tol: float, convex: bool | None
) -> Certificate:
    """The status is "optimal" or, until the loop knows better, "stalled". `weight` is Σ|β|."""
    dual = evidence.linear - evidence.quadratic / 2
    gap = evidence.gap
    if problem.has_margin and evidence.least_margin > 0 and evidence.quadratic >= 0:
        without_slack = evidence.quadratic / (2 * evidence.least_margin**2) - dual
        if convex is not False or without_slack >= 0 or math.isinf(gap):
            gap = min(gap, max(0.0, without_slack))
    size = max(abs(dual), abs(dual + gap))
    vanishes = _objectives_vanish(problem, evidence, dual, size, weight)
    relative_gap = 0.0 if vanishes or not gap else math.inf if math.isinf(gap) else gap / size
    unit, scale = unit_of(problem, evidence), objective_scale(problem, evidence)
    violation = evidence.violation / unit if unit else math.inf
    objectives = (dual + gap) * scale, dual * scale, gap * scale
    certificate = Certificate("stalled", *objectives, relative_gap, violation, convex)
    tol = max(tol, FINEST_TOLERANCE)
    if violation <= tol and relative_gap <= tol:
        return replace(certificate, status="optimal")
    return certificate


def is_noise(problem: Problem, evidence: Evidence, weight: float, tol: float) -> bool:
    """Whether the conditions seem to hold only because rounding has wiped out the targets.

    The bound alone does not show it, since one distant row can inflate the bound harmlessly.
    """
    if evidence.violation > tol or not 0 < np.abs(problem.target).max() < evidence.rounding:
        return False
    has_no_norm = -8 * evidence.rounding * weight <= evidence.quadratic <= 0
    return has_no_norm or bool(EPSILON * np.abs(evidence.offsets).max() > tol)


def _objectives_vanish(
    problem: Problem, evidence: Evidence, dual: float, size: float, weight: float
) -> bool:
    """Whether the optimum is 0 as far as rounding lets us tell. With a margin it cannot be."""
    noise = 8 * evidence.rounding
    if problem.has_margin or problem.unit is None or abs(dual) > noise * weight:
        return False
    largest_target = float(np.abs(problem.target).max())
    if 0 < largest_target < _CLEAR_OF_ROUNDING * evidence.rounding:
        return False  # the objectives are lost, which is not to say small
    return size <= noise * weight or evidence.violation <= noise
