"""From the QP's solutions to a model, and from a model back to a start for the QP."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.feasible import fill_in_order, started_near
from dualsvm._backends.moments import moved_to
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Backend
from dualsvm._kernels.kernel import Kernel
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_pairs, coefficients_by_pair
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._solvers.certificate import combine
from dualsvm._solvers.judge import unit_of
from dualsvm._solvers.run import Solution


class Function(NamedTuple):
    """f(x) = Σ weights × k(row, x) + intercept, over the rows with a nonzero weight."""

    rows: Ints
    weights: Floats
    intercept: float
    stretch: float  # what β was multiplied by


def function_of(problem: Problem, solution: Solution) -> Function:
    stretch = 1 / (unit_of(problem, solution.evidence) or 1.0) if problem.unit is None else 1.0
    weights = problem.by_row(solution.beta)
    used = np.flatnonzero(weights)
    intercept = sum(solution.evidence.offsets.tolist()) / problem.n_groups
    return Function(problem.rows[used], weights[used] * stretch, intercept * stretch, stretch)


def assemble(
    backend: Backend,
    kernel: Kernel,
    shape: tuple[int, int],
    problems: Sequence[Problem],
    solutions: Sequence[Solution],
    cost: float,
    codes: Ints | None = None,
) -> Model:
    """`codes` number each row's class from 0; without them there is one problem."""
    functions = [function_of(*each) for each in zip(problems, solutions, strict=True)]
    support, n_support, dual_coef = _lay_out(functions, codes)
    intercept = np.array([function.intercept for function in functions])
    stretch = np.array([function.stretch for function in functions])
    vectors = np.empty((0, 0)) if kernel.name == "precomputed" else backend.take(support)
    coef = None
    if kernel.name == "linear":
        coef = _weight_vectors(moved_to(vectors, backend.origin), dual_coef, n_support)
        if backend.origin is not None:
            intercept -= coef @ backend.origin
    histories = [solution.history for solution in solutions]
    numbers = np.arange(len(histories)).repeat([len(history) for history in histories])
    return Model(
        kernel=kernel,
        shape_fit=shape,
        support=support.astype(np.int32),
        vectors=vectors,
        n_support=n_support.astype(np.int32),
        dual_coef=dual_coef,
        intercept=intercept,
        coef=coef,
        certificate=combine([solution.certificate for solution in solutions]),
        history=np.column_stack([numbers, np.concatenate(histories)]),
        n_iter=np.array([min(solution.steps, 2**31 - 1) for solution in solutions], np.int32),
        squared_norm=np.array([each.evidence.quadratic for each in solutions]) * stretch**2,
        cost=cost * stretch,
    )


def warm_started(problems: Sequence[Problem], previous: Model, cost: float) -> list[Problem]:
    """Start from a model of the same rows, with its multipliers rescaled to the new `cost`."""
    by_pair = coefficients_by_pair(previous.dual_coef, previous.n_support).tocsc()
    assert previous.cost is not None
    started = []
    for number, problem in enumerate(problems):
        weights = np.zeros(previous.shape_fit[0])
        weights[previous.support] = by_pair[:, [number]].toarray()[:, 0]
        ratio = float(cost) / float(previous.cost[number])
        started.append(rescaled_start(problem, weights[problem.rows], ratio))
    return started


def rescaled_start(problem: Problem, weights: Floats, ratio: float) -> Problem:
    """Start from a solution, given by row, whose bounds were this problem's over `ratio`."""
    if len(problem.target) > len(weights):
        weights = np.concatenate([np.maximum(weights, 0), np.minimum(weights, 0)])
    if 0 < ratio < np.inf:
        scaled, near = weights * ratio, 1 - 1e-12
        was_bounded = (scaled != 0) & (np.abs(scaled) >= near * (problem.upper - problem.lower))
        # Without a multiplier on its bound, the old solution does not depend on the bounds.
        if was_bounded.any() or problem.n_groups > 1:
            weights = scaled
    if problem.n_groups > 1 and len(weights) > len(problem.rows):
        weights = _with_budget_spent(problem, weights)
    return started_near(problem, weights)


def _with_budget_spent(problem: Problem, beta: Floats) -> Floats:
    """NuSVR's unspent budget goes to α and α* alike, which leaves the function as it was."""
    count = len(problem.rows)
    unspent = float(problem.start[:count].sum() - beta[:count].sum())
    if unspent <= 1e-9 * beta[:count].sum():
        return beta
    room = np.maximum(problem.upper[:count] - np.abs(problem.by_row(beta)), 0)
    both = fill_in_order(room, unspent)
    return np.asarray(beta + np.concatenate([both, -both]))


def _lay_out(functions: Sequence[Function], codes: Ints | None) -> tuple[Ints, Ints, Floats]:
    if codes is None:
        rows, weights = functions[0].rows, functions[0].weights
        return rows, np.array([len(rows)]), weights[None]
    n_classes = int(codes.max()) + 1
    if n_classes == 2:  # the rows are in order of class already
        rows, weights = functions[0].rows, functions[0].weights
        return rows, np.bincount(codes[rows], minlength=2), weights[None]
    rows = np.concatenate([function.rows for function in functions])
    support = np.unique(rows)
    support = support[np.argsort(codes[support], kind="stable")]
    position = np.empty(len(codes), np.int64)
    position[support] = np.arange(len(support))
    counts = [len(function.rows) for function in functions]
    own = codes[rows]
    other = np.add(*class_pairs(n_classes)).repeat(counts) - own
    dual_coef = np.zeros((n_classes - 1, len(support)))
    weights = np.concatenate([function.weights for function in functions])
    dual_coef[other - (other > own), position[rows]] = weights
    return support, np.bincount(codes[support], minlength=n_classes), dual_coef


def _weight_vectors(vectors: Matrix, dual_coef: Floats, n_support: Ints) -> Matrix:
    if len(dual_coef) == 1 and not sp.issparse(vectors):
        return np.einsum("pv,vf->pf", dual_coef, vectors)
    coef = coefficients_by_pair(dual_coef, n_support).T.tocsr() @ vectors
    return type(vectors)(coef).sorted_indices() if sp.issparse(vectors) else coef
