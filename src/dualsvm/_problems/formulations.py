"""Each kind of SVM as the one QP. docs/mathematics.md derives them.

`rows` are the data's rows that take part, and `bounds` the largest α of each.
"""

from dataclasses import replace

import numpy as np

from dualsvm._backends.feasible import fill_in_order
from dualsvm._backends.problem import Problem, one_group
from dualsvm._runtime.types import Floats, Ints

_FAR_BEYOND = 1e4


def c_classification(rows: Ints, signs: Floats, bounds: Floats) -> Problem:
    start, group = np.zeros(len(rows)), one_group(len(rows))
    return Problem(rows, signs, *_signed_box(signs, bounds), start, group, has_margin=True)


def nu_classification(rows: Ints, signs: Floats, bounds: Floats, nu: float) -> Problem:
    """Each class is a group. `nu` must be at most `largest_nu`."""
    start, each = np.empty(len(rows)), nu * bounds.sum() / 2
    for sign in (1, -1):
        start[signs == sign] = sign * fill_in_order(bounds[signs == sign], each)
    box, group = _signed_box(signs, _within_reach(bounds, each)), (signs < 0).astype(np.int8)
    return Problem(rows, np.zeros(len(rows)), *box, start, group, n_groups=2, unit=None)


def largest_nu(signs: Floats, bounds: Floats) -> float:
    return float(2 * min(bounds[signs > 0].sum(), bounds[signs < 0].sum()) / bounds.sum())


def epsilon_regression(rows: Ints, y: Floats, bounds: Floats, epsilon: float) -> Problem:
    """The first variables are α and the rest −α*."""
    target, count = np.concatenate([y - epsilon, y + epsilon]), 2 * len(rows)
    return Problem(rows, target, *_two_sided_box(bounds), np.zeros(count), one_group(count))


def nu_regression(rows: Ints, y: Floats, bounds: Floats, nu: float) -> Problem:
    """α and −α* are a group each. They start equal, so that Kβ starts at 0."""
    each = nu * bounds.sum() / 2
    side, bounds = fill_in_order(bounds, each), _within_reach(bounds, each)
    start, group = np.concatenate([side, -side]), np.arange(2, dtype=np.int8).repeat(len(rows))
    return Problem(rows, np.tile(y, 2), *_two_sided_box(bounds), start, group, n_groups=2)


def one_class(rows: Ints, bounds: Floats, nu: float) -> Problem:
    total = nu * bounds.sum()
    zeros, start = np.zeros(len(rows)), fill_in_order(bounds, total)
    return Problem(rows, zeros, zeros, _within_reach(bounds, total), start, one_group(len(rows)))


def enclosing_ball(rows: Ints, diagonal: Floats, weights: Floats, nu: float) -> Problem:
    """SVDD, halved to fit the QP.

    Its multipliers are those of `one_class` over νn, so it aims finer to end as close.
    """
    total = float(nu * weights.sum())
    zeros, bounds = np.zeros(len(rows)), _within_reach(weights, total) / total
    start, group = fill_in_order(bounds, 1.0), one_group(len(rows))
    problem = Problem(rows, diagonal / 2, zeros, bounds, start, group)
    return replace(problem, unit=0.5, objective_scale=2.0, aim=min(1.0, 2 / total))


def _within_reach(bounds: Floats, total: float) -> Floats:
    """No multiplier exceeds the total. A bound far beyond it only inflates the gap's rounding."""
    return np.minimum(bounds, _FAR_BEYOND * total)


def _signed_box(signs: Floats, bounds: Floats) -> tuple[Floats, Floats]:
    return np.where(signs < 0, -bounds, 0.0), np.where(signs > 0, bounds, 0.0)


def _two_sided_box(bounds: Floats) -> tuple[Floats, Floats]:
    zeros = np.zeros(len(bounds))
    return np.concatenate([zeros, -bounds]), np.concatenate([bounds, zeros])
