"""Platt's sigmoid on held-out decision values, and the coupling of pairs into classes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from dualsvm._backends.feasible import started_near
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Backend
from dualsvm._problems.assembly import Function, function_of
from dualsvm._problems.formulations import c_classification
from dualsvm._problems.pairs import class_pairs
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.loop import solve
from dualsvm._solvers.run import Settings, Solution

_FOLDS = 5
_FOLD_TOLERANCE = 1e-3  # far below what the choice of folds does to the sigmoid
_ROWS_AT_ONCE = 1 << 21  # in the folds' problems
_LEAST_PROBABILITY = 1e-7
_ENTRIES_AT_ONCE = 1 << 21


def fit_sigmoids(
    backend: Backend,
    problems: Sequence[Problem],
    solutions: Sequence[Solution],
    row_weights: Floats,
    settings: Settings,
    generator: np.random.Generator,
) -> tuple[Floats, Floats]:
    """A and B for each pair, where P(positive) = 1 / (1 + exp(A f + B))."""
    settings = replace(settings, tol=max(settings.tol, _FOLD_TOLERANCE))
    at_once = max(1, _ROWS_AT_ONCE // (_FOLDS * max(len(each.rows) for each in problems)))
    fitted = []
    for first in range(0, len(problems), at_once):
        pairs = [
            _Pair(problem, solution, generator)
            for problem, solution in zip(
                problems[first : first + at_once], solutions[first:], strict=False
            )
        ]
        answers = iter(solve(backend, [fold for pair in pairs for fold in pair.folds], settings))
        for pair in pairs:
            values = pair.held_out_values(backend, [next(answers) for _ in pair.folds])
            fitted.append(fit_sigmoid(values, pair.signs, row_weights[pair.rows]))
    slopes, shifts = np.array(fitted).T
    return slopes.copy(), shifts.copy()


class _Pair:
    """A pair's stratified folds, each starting from the whole pair's solution.

    They are C-SVC problems even for NuSVC, whose nu need not be feasible in a fold.
    """

    def __init__(self, problem: Problem, solution: Solution, generator: np.random.Generator):
        self.rows, self.signs = problem.rows, np.where(problem.upper > 0, 1.0, -1.0)
        self.whole = function_of(problem, solution)
        self.folds: list[Problem] = []
        self.fold_of = np.empty(len(self.rows), np.int64)
        sides = [np.flatnonzero(self.signs == sign) for sign in (1, -1)]
        if min(map(len, sides)) < _FOLDS:
            return  # holding a row out would tip the balance against its own class
        for side in sides:
            self.fold_of[generator.permutation(side)] = np.arange(len(side)) % _FOLDS
        bounds = (problem.upper - problem.lower) * self.whole.stretch
        for fold in range(_FOLDS):
            kept = self.fold_of != fold
            cold = c_classification(self.rows[kept], self.signs[kept], bounds[kept])
            self.folds.append(started_near(cold, solution.beta[kept] * self.whole.stretch))

    def held_out_values(self, backend: Backend, solutions: Sequence[Solution]) -> Floats:
        if not self.folds:
            return values_at(backend, self.whole, self.rows)
        values = np.empty(len(self.rows))
        for fold, solved in enumerate(zip(self.folds, solutions, strict=True)):
            held = self.fold_of == fold
            values[held] = values_at(backend, function_of(*solved), self.rows[held])
        return values


def values_at(backend: Backend, function: Function, rows: Ints) -> Floats:
    return backend.times(rows, function.rows, function.weights) + function.intercept


def fit_sigmoid(values: Floats, signs: Floats, weights: Floats) -> tuple[float, float]:
    """Maximum likelihood against Platt's softened targets, by damped Newton steps."""
    positive, negative = weights[signs > 0].sum(), weights[signs < 0].sum()
    targets = np.where(signs > 0, (positive + 1) / (positive + 2), 1 / (negative + 2))
    weights = weights / weights.sum()
    centre = float((weights * values).sum())
    spread = float(np.abs(values - centre).max()) or 1.0
    design = np.stack([(values - centre) / spread, np.ones(len(values))])

    def loss(point: Floats) -> float:
        z = point[0] * design[0] + point[1]
        return float((weights * (np.logaddexp(0, z) - (1 - targets) * z)).sum())

    mean_target = float((weights * targets).sum())
    flat = point = np.array([0.0, np.log((1 - mean_target) / mean_target)])
    for _ in range(100):
        p = expit(-(point[0] * design[0] + point[1]))
        gradient = (design * (weights * (targets - p))).sum(axis=1)
        hessian = np.einsum("an,bn,n->ab", design, design, weights * p * (1 - p))
        step = np.linalg.solve(hessian + 1e-14 * np.eye(2), -gradient)
        if -(gradient @ step) < 1e-15:
            break
        before = loss(point)
        while loss(point + step) > before and np.abs(step).max() > 1e-12:
            step /= 2
        point = point + step
    if point[0] > 0:  # chance alone can make the held-out values point the wrong way
        point = flat
    return float(point[0] / spread), float(point[1] - point[0] * centre / spread)


def class_probabilities(
    values: Floats,
    slopes: Floats,
    shifts: Floats,
    n_classes: int,
    minimise: Callable[[Floats], Floats] | None = None,
) -> Floats:
    """`values` are positive for each pair's first class.

    `minimise` gives each matrix Q its p with Σ p = 1 and the least pᵀQp; by default, exactly.
    """
    wins = np.clip(expit(-(values * slopes + shifts)), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if n_classes == 2:
        return np.column_stack([wins, 1 - wins])
    step, minimise = max(1, _ENTRIES_AT_ONCE // n_classes**2), minimise or _minimise_exactly
    pieces = (_coupling(wins[at : at + step], n_classes) for at in range(0, len(wins), step))
    return np.concatenate([minimise(piece) for piece in pieces])


def _coupling(wins: Floats, n_classes: int) -> Floats:
    """Q with pᵀQp = Σ (r_ji p_i − r_ij p_j)²: Wu, Lin and Weng's second method."""
    (first, second), each = class_pairs(n_classes), np.arange(n_classes)
    r = np.zeros((len(wins), n_classes, n_classes))
    r[:, first, second], r[:, second, first] = wins, 1 - wins
    quadratic = -r * r.transpose(0, 2, 1)
    quadratic[:, each, each] = (r**2).sum(axis=1)
    return quadratic


def _minimise_exactly(quadratic: Floats) -> Floats:
    # Adding a constant changes nothing where Σ p = 1, and makes the matrix definite.
    p = np.linalg.solve(quadratic + 1, np.ones((*quadratic.shape[:2], 1)))[..., 0].clip(0)
    return np.asarray(p / p.sum(axis=1, keepdims=True))
