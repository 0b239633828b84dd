"""Judging a linear model that comes without multipliers."""

import time
from collections.abc import Sequence

import numpy as np

from dualsvm._linear.design import Design
from dualsvm._linear.gap import Bounds
from dualsvm._linear.judge import Judge
from dualsvm._linear.problem import LinearProblems
from dualsvm._linear.run import LinearSettings
from dualsvm._linear.solve import solve
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats

# The audit solves to this share of the model's tol, so that the gap is nearly all the model's own.
_FINER = 0.01
_MOST_STEPS = 10_000


def best_multipliers(
    design: Design, problems: LinearProblems, ws: Sequence[Floats], tol: float, pool: ThreadPool
) -> list[Floats]:
    """Any feasible β bounds the optimum from below. These are found by solving on from each w."""
    settings = LinearSettings(_FINER * min(tol, 1e-4), _MOST_STEPS, time.perf_counter())
    runs = solve(design, problems, settings, pool, [(w, None) for w in ws])
    return [run.answer()[1] for run in runs]


def bounds_of(
    design: Design,
    problems: LinearProblems,
    ws: Sequence[Floats],
    betas: Sequence[Floats],
    tol: float,
) -> list[Bounds]:
    """Each problem's bounds, from the fine check if the ordinary one does not meet `tol`."""
    found: list[Bounds] = []
    with np.errstate(all="ignore"):
        for problem_id, (w, beta) in enumerate(zip(ws, betas, strict=True)):
            found.append(Judge(design, problems, problem_id).best_bounds(w, beta, tol))
    return found
