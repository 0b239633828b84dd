"""Judging a linear model that comes without multipliers."""

import math
import time
from collections.abc import Sequence

from dualsvm._linear.design import Design
from dualsvm._linear.gap import Bounds, bounds_at
from dualsvm._linear.joint import joint_bounds
from dualsvm._linear.problem import CrammerSinger, LinearProblems
from dualsvm._linear.run import LinearSettings
from dualsvm._linear.solve import solve
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats

_FINER = 0.01  # than the model's tol, so that the gap is nearly all the model's own
_MOST_STEPS = 10_000


def best_multipliers(
    design: Design, problems: LinearProblems, ws: Sequence[Floats], tol: float, team: Team
) -> list[Floats]:
    """Any feasible β bounds the optimum from below. These are found by solving on from each w."""
    settings = LinearSettings(_FINER * min(tol, 1e-4), _MOST_STEPS, time.perf_counter())
    runs = solve(design, problems, settings, team, [(w, None) for w in ws])
    return [run.answer()[1] for run in runs]


def bounds_of(
    design: Design,
    problems: LinearProblems,
    ws: Sequence[Floats],
    betas: Sequence[Floats],
    tol: float = math.inf,
) -> list[Bounds]:
    """In extended precision where a relative gap would be above `tol`."""

    def judge(p: int, finely: bool) -> Bounds:
        if isinstance(problems, CrammerSinger):
            return joint_bounds(design, problems, ws[p], betas[p], finely)
        return bounds_at(design, problems.one(p), ws[p], betas[p], finely)

    found = [judge(p, False) for p in range(problems.size)]
    return [judge(p, True) if each.relative_gap > tol else each for p, each in enumerate(found)]
