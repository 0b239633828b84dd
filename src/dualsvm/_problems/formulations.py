"""Each kind of SVM as the one QP. docs/mathematics.md derives them."""

from typing import NamedTuple

import numpy as np

from dualsvm._qp.gap import LARGEST_PLAIN_SPREAD
from dualsvm._qp.problems import BOUNDARY, MARGIN, NU_MARGIN, TUBE, Form, Problems, constants_for
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Floats, Ints

BALL = Form(BOUNDARY, unit=0.5)  # SVDD, halved to fit the QP
_FAR_BEYOND = 1e4
_SMALLEST_PLAIN_SPREAD = 0.05


class Examples(NamedTuple):
    """The rows of each problem, end to end. Only classification has several problems."""

    starts: Ints
    rows: Ints
    y: Floats  # the signs, the targets, or k(x, x)
    weights: Floats

    @classmethod
    def of_one(cls, rows: Ints, y: Floats, weights: Floats) -> "Examples":
        return cls(np.array([0, len(rows)]), rows, y, weights)


def c_classification(examples: Examples, cost: float) -> Problems:
    signs = examples.y
    return _problems(Form(MARGIN), examples, signs, *_signed_box(signs, cost * examples.weights))


def nu_classification(examples: Examples, nu: float) -> Problems:
    """Each class is a group. `nu` may exceed what the smaller class allows by round-off alone."""
    starts, _, signs, weights = examples
    first, second = (ragged.sums(weights * (signs == sign), starts) for sign in (1, -1))
    each = np.minimum(nu * ragged.sums(weights, starts) / 2, np.minimum(first, second))
    box = _signed_box(signs, _within_reach(weights, ragged.repeated(each, starts)))
    problems = _problems(Form(NU_MARGIN, 2), examples, np.zeros(len(signs)), *box)
    problems.group[:], problems.constants["totals"] = signs < 0, np.column_stack([each, -each])
    return problems


def epsilon_regression(examples: Examples, cost: float, epsilon: float) -> Problems:
    return _regression(Form(TUBE), examples, cost * examples.weights, epsilon)


def nu_regression(examples: Examples, cost: float, nu: float) -> Problems:
    """α and −α* are a group each."""
    bounds = cost * examples.weights
    each = nu * bounds.sum() / 2
    problems = _regression(Form(TUBE, 2), examples, _within_reach(bounds, each), 0.0)
    problems.group[len(bounds) :], problems.constants["totals"] = 1, (each, -each)
    return problems


def one_class(examples: Examples, nu: float) -> Problems:
    total, zeros = nu * examples.weights.sum(), np.zeros(len(examples.rows))
    bounds = _within_reach(examples.weights, total)
    problems = _problems(Form(BOUNDARY), examples, zeros, zeros, bounds)
    problems.constants["totals"] = total, 0
    return problems


def enclosing_ball(examples: Examples, nu: float) -> Problems:
    """Its multipliers are those of `one_class` over νn, so it aims finer to end as close."""
    total, zeros = nu * examples.weights.sum(), np.zeros(len(examples.rows))
    bounds = _within_reach(examples.weights, total) / total
    problems = _problems(BALL, examples, examples.y / 2, zeros, bounds)
    problems.constants["totals"], problems.constants["aim"] = (1, 0), min(1.0, 2 / total)
    # Rows may be far from the origin but close together, so k(x, x) can only lower the scale.
    problems.constants["violation_scale"] = min(1.0, _violation_scale(_typical_size(examples.y)))
    return problems


def _problems(
    form: Form, examples: Examples, target: Floats, lower: Floats, upper: Floats
) -> Problems:
    group, start = np.zeros(len(target), np.int8), np.zeros(len(target))
    constants = constants_for(len(examples.starts) - 1)
    return Problems(form, *examples[:2], target, lower, upper, group, start, constants)


def _regression(form: Form, examples: Examples, bounds: Floats, epsilon: float) -> Problems:
    """The first variables are α and the rest −α*."""
    level = np.median(examples.y)  # targets far from 0 would drown the objective
    y, zeros = examples.y - level, np.zeros(len(bounds))
    box = np.concatenate([zeros, -bounds]), np.concatenate([bounds, zeros])
    problems = _problems(form, examples, np.concatenate([y - epsilon, y + epsilon]), *box)
    problems.constants["level"] = level
    problems.constants["violation_scale"] = _violation_scale(_typical_size(y))
    return problems


def _violation_scale(spread: float) -> float:
    """What `tol` is multiplied by to limit the violation, for targets of this typical spread.

    In ordinary units it is 1, as in scikit-learn. With tiny targets that limit would ask nothing,
    and one outlier's loss could then satisfy the relative gap. With huge ones it is out of reach.
    """
    return min(spread / _SMALLEST_PLAIN_SPREAD, max(1.0, spread / LARGEST_PLAIN_SPREAD))


def _typical_size(values: Floats) -> float:
    """The median size of those that are not 0, or 1 if there are none."""
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return 1.0
    middle = (len(sizes) - 1) // 2
    return float(np.partition(sizes, middle)[middle])


def _within_reach(bounds: Floats, total: Floats | float) -> Floats:
    """No multiplier exceeds the total. A bound far beyond it only inflates the gap's rounding."""
    return np.minimum(bounds, _FAR_BEYOND * total)


def _signed_box(signs: Floats, bounds: Floats) -> tuple[Floats, Floats]:
    return np.where(signs < 0, -bounds, 0.0), np.where(signs > 0, bounds, 0.0)
