"""Related problems that float64 can solve where it stalled on the real one.

Their answers are judged on the real problem, so a fallback cannot make a certificate wrong.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dualsvm._qp.feasibility import EPSILON
from dualsvm._qp.problems import MARGIN, TUBE, Problems
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Bools, Floats
from dualsvm._solvers.solutions import Solutions

# A fallback takes the stalled problems, their solutions and the data's norm bounds. It returns the
# related problems, and marks those that it has a chance with.
Fallback = Callable[[Problems, Solutions, Floats], tuple[Problems, Bools]]

# Round-off has swamped an answer if its relative gap is above this, and its violation is above this
# share of the largest target.
_SWAMPED = 0.1
# C is reduced until the round-off with every multiplier on its bound is this share of that target.
_BEARABLE_ROUND_OFF = 0.5


def narrower_tube(problems: Problems, stuck: Solutions, _: Floats) -> tuple[Problems, Bools]:
    """SVR with a slightly smaller epsilon.

    Rows on the edge of the tube stray over it by round-off, for which a large C charges dearly.
    On the edge of a narrower tube they are safely inside the real one.
    """
    if problems.form.kind != TUBE or problems.form.n_groups > 1:
        return problems, np.zeros(len(problems), bool)
    starts = problems.variable_starts
    first = starts[:-1]
    twin_of_first = first + np.diff(problems.starts)
    width = problems.target[twin_of_first] - problems.target[first]
    narrowing = 2 * (stuck.results["kkt_violation"] + stuck.results["round_off"])
    applies = narrowing < width / 2
    signs = np.where(problems.upper > 0, 1, -1)
    moves = signs * ragged.repeated(np.where(applies, narrowing, 0.0), starts)
    return replace(problems, target=problems.target + moves, start=stuck.beta), applies


def no_tube(problems: Problems, stuck: Solutions, _: Floats) -> tuple[Problems, Bools]:
    """SVR with epsilon = 0, in place of a NuSVR whose tube has closed.

    NuSVR's unspent budget sits in α and α* alike, and with a large C it drowns their difference.
    SVR has the same optimum, provided that it keeps within the budget.
    """
    if problems.form.kind != TUBE or problems.form.n_groups == 1:
        return problems, np.zeros(len(problems), bool)
    constants = problems.constants.copy()
    constants["totals"] = 0
    related = replace(
        problems,
        form=problems.form._replace(n_groups=1),
        group=np.zeros_like(problems.group),
        start=np.zeros_like(problems.start),
        constants=constants,
    )
    return related, np.ones(len(problems), bool)


def reduced_c(problems: Problems, stuck: Solutions, norm_bounds: Floats) -> tuple[Problems, Bools]:
    """SVC or SVR with the largest C that float64 can resolve.

    Round-off grows with the multipliers, and once it is as large as the targets they are noise.
    The multipliers for a smaller C are still feasible, and they give a meaningful model.
    """
    if problems.form.kind not in (MARGIN, TUBE) or problems.form.n_groups > 1:
        return problems, np.zeros(len(problems), bool)
    starts = problems.variable_starts
    largest_targets = ragged.maxima(np.abs(problems.target), starts)
    box_sums = ragged.sums(problems.upper - problems.lower, starts)
    # The median norm counts, since one distant row's round-off does not spoil the others.
    norms_by_problem = np.split(norm_bounds[problems.rows], problems.starts[1:-1])
    typical_norms = np.array([np.median(norms) for norms in norms_by_problem])
    with np.errstate(all="ignore"):
        factors = _BEARABLE_ROUND_OFF * largest_targets / (EPSILON * typical_norms**2 * box_sums)

    is_swamped = stuck.results["kkt_violation"] > _SWAMPED * largest_targets
    is_swamped &= stuck.results["relative_gap"] > _SWAMPED
    applies = is_swamped & (factors > 0) & (factors < 1)
    by_variable = ragged.repeated(np.where(applies, factors, 1.0), starts)
    related = replace(
        problems,
        lower=problems.lower * by_variable,
        upper=problems.upper * by_variable,
        start=np.zeros_like(problems.start),
    )
    return related, applies


FALLBACKS: tuple[Fallback, ...] = (narrower_tube, no_tube, reduced_c)
