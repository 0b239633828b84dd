"""From an earlier answer to a start for the QP. The solver makes any start feasible."""

import numpy as np

from dualsvm._problems.model import Model
from dualsvm._problems.pairs import coefficients_by_function
from dualsvm._qp.feasibility import fill_in_order
from dualsvm._qp.problems import TUBE, Problems, ProblemSet, Started
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Floats, Ints

_AT_BOUND = 1e-12  # A multiplier within this share of its bound counts as on it.
_NEGLIGIBLE_BUDGET = 1e-9


class Coefficients:
    """A model's coefficients by problem and training row, with the signs of its QPs."""

    def __init__(self, model: Model) -> None:
        signed = -model.dual_coef if model.is_binary else model.dual_coef
        self._by_function = coefficients_by_function(signed, model.n_support)
        self._vector_of_row = np.full(model.shape_fit[0], -1)
        self._vector_of_row[model.support] = np.arange(len(model.support))

    def by_row(self, problem_ids: Ints, problems: Problems) -> Floats:
        """A coefficient for each of `problems.rows`. These problems have these ids in the model."""
        vectors = self._vector_of_row[problems.rows]
        coefficients = np.zeros(len(problems.rows))
        used = np.flatnonzero(vectors >= 0)
        if len(used):
            functions = ragged.repeated(problem_ids, problems.starts)[used]
            coefficients[used] = np.ravel(self._by_function[vectors[used], functions])
        return coefficients


def warm_started(problems: ProblemSet, previous: Model, cost: float) -> ProblemSet:
    """Start from a model of the same rows, with its multipliers rescaled to the new `cost`."""
    assert previous.cost is not None
    coefficients = Coefficients(previous)
    with np.errstate(invalid="ignore"):  # Both costs may be infinite.
        ratios = cost / previous.cost

    def start_of(problem_ids: Ints, taken: Problems) -> Floats:
        return rescaled(taken, coefficients.by_row(problem_ids, taken), ratios[problem_ids])

    return Started(problems, start_of)


def rescaled(problems: Problems, coefficients: Floats, ratios: Floats) -> Floats:
    """A start for β, from earlier solutions that are given as a coefficient for each row.

    `ratios` has, for each problem, its bounds over those of the earlier problem.
    """
    starts = problems.variable_starts
    beta = variables_from(problems, coefficients)
    factors = np.where((ratios > 0) & (ratios < np.inf), ratios, 1.0)
    if problems.form.n_groups == 1:
        # Without a multiplier on its bound, the old solution does not depend on the bounds.
        scaled_sizes = np.abs(beta) * ragged.repeated(factors * (1 + _AT_BOUND), starts)
        is_at_bound = scaled_sizes > problems.upper - problems.lower
        factors = np.where(ragged.maxima(is_at_bound, starts), factors, 1.0)
    beta = beta * ragged.repeated(factors, starts)
    if problems.form.kind == TUBE and problems.form.n_groups == 2:
        for index, budget in enumerate(problems.constants["totals"][:, 0]):
            own = slice(starts[index], starts[index + 1])
            upper_bounds = problems.upper[own].reshape(2, -1)[0]
            _spend_budget(budget, beta[own].reshape(2, -1), upper_bounds)
    return beta


def variables_from(problems: Problems, coefficients: Floats) -> Floats:
    """β from a coefficient for each row. In regression, a row's α or its α* is then 0."""
    if problems.form.copies == 1:
        return coefficients
    above, below = problems.twins()
    beta = np.empty(2 * len(coefficients))
    beta[above] = np.maximum(coefficients, 0)
    beta[below] = np.minimum(coefficients, 0)
    return beta


def _spend_budget(budget: float, beta: Floats, upper_bounds: Floats) -> None:
    """Raise NuSVR's α and α* alike until each sums to `budget`, which leaves f as it was.

    `beta` has the α in its first row and the −α* in its second, and is overwritten.
    """
    spent = beta[0].sum()
    if budget - spent > _NEGLIGIBLE_BUDGET * spent:
        room = np.maximum(upper_bounds - np.abs(beta.sum(axis=0)), 0)
        increase = fill_in_order(room, budget - spent)
        beta[0] += increase
        beta[1] -= increase
