"""Multipliers that only rounding holds off their bounds.

The sum of the multipliers drifts as they move. If all of them belong on bounds, one is left holding
the drift. It would pass for a free multiplier, and set the intercept by itself.
"""

import numpy as np

from dualsvm._backends.problem import Problem
from dualsvm._backends.survey import EPSILON
from dualsvm._runtime.types import Floats


def without_crumbs(problem: Problem, beta: Floats) -> Floats | None:
    """`beta`, with any group whose free multipliers are all crumbs put on its bounds, or None."""
    above, below = beta - problem.lower, problem.upper - beta
    room, swept = np.minimum(above, below), None
    drift = 16 * EPSILON * max(np.abs(problem.start).sum(), np.abs(beta).sum())
    for group in range(problem.n_groups):
        own = problem.group == group
        if 0 < (room * own).max() <= drift:
            bounds = np.where(above < below, problem.lower, problem.upper)
            swept = np.where(own, bounds, beta if swept is None else swept)
    return swept
