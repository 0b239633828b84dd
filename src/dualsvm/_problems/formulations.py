"""Each kind of SVM as the one QP. docs/mathematics.md derives them."""

from typing import NamedTuple

import numpy as np

from dualsvm._qp.gap import LARGEST_PLAIN_SPREAD
from dualsvm._qp.problems import BOUNDARY, MARGIN, NU_MARGIN, TUBE, Form, Problems, constants_for
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Floats, Ints

BALL = Form(BOUNDARY, unit=0.5)  # SVDD's objective is halved to fit the QP.
_LARGEST_BOUND_OVER_TOTAL = 1e4
_SMALLEST_PLAIN_SPREAD = 0.05


class Examples(NamedTuple):
    """The rows of each problem, end to end. Only classification may have several problems."""

    starts: Ints  # (n_problems + 1,)
    rows: Ints
    y: Floats  # The signs of the classes, the targets of a regression, or SVDD's k(x, x).
    weights: Floats

    @classmethod
    def of_one(cls, rows: Ints, y: Floats, weights: Floats) -> "Examples":
        return cls(np.array([0, len(rows)]), rows, y, weights)


def c_classification(examples: Examples, cost: float) -> Problems:
    """SVC. Each variable is α times its row's sign."""
    signs = examples.y
    lower, upper = _signed_box(signs, cost * examples.weights)
    return _problems(Form(MARGIN), examples, target=signs, lower=lower, upper=upper)


def nu_classification(examples: Examples, nu: float) -> Problems:
    """NuSVC. Each class is a group, whose α sum to half of nu times the total weight."""
    starts, _, signs, weights = examples
    positive_weights = ragged.sums(np.where(signs > 0, weights, 0.0), starts)
    negative_weights = ragged.sums(np.where(signs < 0, weights, 0.0), starts)
    # Through round-off, a feasible nu may ask a little more than the smaller class can give.
    largest_totals = np.minimum(positive_weights, negative_weights)
    totals = np.minimum(nu * ragged.sums(weights, starts) / 2, largest_totals)
    lower, upper = _signed_box(signs, _capped(weights, ragged.repeated(totals, starts)))
    form = Form(NU_MARGIN, n_groups=2)
    problems = _problems(form, examples, target=np.zeros(len(signs)), lower=lower, upper=upper)
    problems.group[signs < 0] = 1
    problems.constants["totals"] = np.column_stack([totals, -totals])
    return problems


def epsilon_regression(
    examples: Examples, cost: float, epsilon: float, quantile: float | None = None
) -> Problems:
    """SVR."""
    bounds = cost * examples.weights
    above, below = side_factors(quantile)
    return _regression(Form(TUBE), examples, above * bounds, below * bounds, epsilon)


def side_factors(quantile: float | None) -> tuple[float, float]:
    """The factors of C for a target above the tube, and for one below it."""
    if quantile is None:
        return 1.0, 1.0
    return 2 * quantile, 2 * (1 - quantile)


def nu_regression(examples: Examples, cost: float, nu: float) -> Problems:
    """NuSVR. The α are one group and the −α* another, and the tube's width is solved for."""
    bounds = cost * examples.weights
    total = nu * bounds.sum() / 2
    bounds = _capped(bounds, total)
    problems = _regression(Form(TUBE, n_groups=2), examples, bounds, bounds, epsilon=0.0)
    problems.group[len(bounds) :] = 1
    problems.constants["totals"] = (total, -total)
    return problems


def one_class(examples: Examples, nu: float) -> Problems:
    """OneClassSVM. The α sum to nu times the total weight."""
    total = nu * examples.weights.sum()
    zeros = np.zeros(len(examples.rows))
    upper = _capped(examples.weights, total)
    problems = _problems(Form(BOUNDARY), examples, target=zeros, lower=zeros, upper=upper)
    problems.constants["totals"] = (total, 0)
    return problems


def enclosing_ball(examples: Examples, nu: float) -> Problems:
    """SVDD. The α sum to 1."""
    total = nu * examples.weights.sum()
    lower = np.zeros(len(examples.rows))
    upper = _capped(examples.weights, total) / total
    problems = _problems(BALL, examples, target=examples.y / 2, lower=lower, upper=upper)
    problems.constants["totals"] = (1, 0)
    # These multipliers are those of `one_class` divided by `total`. The solver aims finer by that
    # factor, so that both end equally close to the optimum.
    problems.constants["aim"] = min(1.0, 2 / total)
    # Rows may be far from the origin but close together, so k(x, x) can only lower the scale.
    problems.constants["violation_scale"] = min(1.0, _violation_scale(_typical_size(examples.y)))
    return problems


def _problems(
    form: Form, examples: Examples, *, target: Floats, lower: Floats, upper: Floats
) -> Problems:
    """Problems whose variables are all in the first group, sum to 0 and start at 0."""
    return Problems(
        form=form,
        starts=examples.starts,
        rows=examples.rows,
        target=target,
        lower=lower,
        upper=upper,
        group=np.zeros(len(target), np.int8),
        start=np.zeros(len(target)),
        constants=constants_for(len(examples.starts) - 1),
    )


def _regression(
    form: Form, examples: Examples, bounds_above: Floats, bounds_below: Floats, epsilon: float
) -> Problems:
    """The first variables are α, for rows above the tube. The rest are −α*, for rows below it."""
    level = _median(examples.y)  # Targets far from 0 would drown the objective in round-off.
    y = examples.y - level
    zeros = np.zeros(len(y))
    problems = _problems(
        form,
        examples,
        target=np.concatenate([y - epsilon, y + epsilon]),
        lower=np.concatenate([zeros, -bounds_below]),
        upper=np.concatenate([bounds_above, zeros]),
    )
    problems.constants["level"] = level
    problems.constants["violation_scale"] = _violation_scale(_typical_size(y))
    return problems


def _violation_scale(spread: float) -> float:
    """What `tol` is multiplied by to limit the violation, for targets of this typical spread.

    In ordinary units it is 1, as in scikit-learn. With tiny targets that limit would ask nothing,
    and one outlier's loss could then satisfy the relative gap. With huge ones it is out of reach.
    """
    return min(spread / _SMALLEST_PLAIN_SPREAD, max(1.0, spread / LARGEST_PLAIN_SPREAD))


def _median(values: Floats) -> float:
    """`np.median` would take a twentieth of a tiny fit."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2)


def _typical_size(values: Floats) -> float:
    """The median size of the values that are not 0, or 1 if there are none."""
    sizes = np.abs(values)
    sizes.sort()
    n_zeros = len(sizes) - np.count_nonzero(sizes)
    if n_zeros == len(sizes):
        return 1.0
    return float(sizes[(n_zeros + len(sizes) - 1) // 2])


def _capped(bounds: Floats, total: Floats | float) -> Floats:
    """Lower the bounds that are far above their group's total.

    No multiplier can exceed the total, so such a bound only inflates the round-off of the gap.
    """
    return np.minimum(bounds, _LARGEST_BOUND_OVER_TOTAL * total)


def _signed_box(signs: Floats, bounds: Floats) -> tuple[Floats, Floats]:
    """The lower and the upper bounds of sign × α, where 0 ≤ α ≤ bound."""
    signed_bounds = signs * bounds
    return np.minimum(signed_bounds, 0.0), np.maximum(signed_bounds, 0.0)
