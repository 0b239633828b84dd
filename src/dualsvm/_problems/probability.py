"""Platt's sigmoid, fitted to held-out decision values (Platt, 1999; Lin, Lin and Weng, 2007)."""

import math
from dataclasses import replace

import numpy as np

from dualsvm._backends.protocol import Backend
from dualsvm._kernels.costs import SMALL
from dualsvm._problems.decoding import Functions
from dualsvm._problems.formulations import Examples, c_classification
from dualsvm._problems.one_against_one import ClassPairs
from dualsvm._problems.pairs import class_pairs
from dualsvm._qp.problems import Problems, ProblemSet
from dualsvm._qp.state import Settings
from dualsvm._runtime import ragged
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Ints, Ints1D, Writable
from dualsvm._solvers.solutions import Solutions
from dualsvm._solvers.solve import solve

_FOLDS = 5
_FOLD_TOLERANCE = 1e-3  # far below what the choice of folds does to the sigmoid
_ROWS_AT_ONCE = 1 << 19  # in the folds' problems


def fit_sigmoids(
    backend: Backend,
    pairs: ClassPairs,
    problems: ProblemSet,
    solutions: Solutions,
    row_weights: Floats,
    settings: Settings,
    generator: np.random.Generator,
) -> Floats:
    """A row of A and a row of B, where a pair's P(first class) = 1 / (1 + exp(A f + B))."""
    tol, count = max(settings.tol, _FOLD_TOLERANCE), len(solutions.results)
    settings = replace(settings, tol=tol, keeps_output=True)
    fold_of = np.empty(len(row_weights), np.int64)
    for rows in np.split(pairs.rows, pairs.class_starts[1:-1]):
        # With fewer rows, holding one out would tip the balance against its own class.
        fold_of[generator.permutation(rows)] = (
            np.arange(len(rows)) % _FOLDS if len(rows) >= _FOLDS else -1
        )
    sigmoids, step = (
        np.empty((count, 2)),
        1 + _ROWS_AT_ONCE // (_FOLDS * np.diff(pairs.starts).max()),
    )
    # Pairs of neighbouring classes go together, since they read the same kernel values.
    groups = pairs.class_starts[:-1] // SMALL
    order = np.lexsort([groups[side] for side in class_pairs(len(groups))[::-1]])
    for numbers in np.split(order, np.arange(step, count, step)):
        taken = problems.take(numbers)
        values = _held_out(backend, taken, solutions.take(numbers), fold_of[taken.rows], settings)
        signs = np.where(taken.upper > 0, 1.0, -1.0)
        sigmoids[numbers] = sigmoids_of(values, signs, row_weights[taken.rows], taken.starts)
    return sigmoids.T.copy()


def _held_out(
    backend: Backend, problems: Problems, solutions: Solutions, fold_of: Ints, settings: Settings
) -> Floats:
    """Each row's value by the fold that holds it out, or by the whole pair if that has no folds.

    Folds are C-SVC problems even for NuSVC, whose nu need not be feasible in them.
    """
    starts, sizes = problems.starts, np.diff(problems.starts)
    scales = ragged.repeated(Functions.of(solutions).scales, starts)
    n_folds = np.where(ragged.maxima(-fold_of, starts) > 0, 1, _FOLDS)
    owners = np.arange(len(problems)).repeat(n_folds)
    places = ragged.ranges(starts[owners], sizes[owners])
    fold_starts, numbers = ragged.starts_of(sizes[owners]), ragged.ranges(0 * n_folds, n_folds)
    is_whole = ragged.repeated(n_folds[owners] == 1, fold_starts)
    is_held = (fold_of[places] == ragged.repeated(numbers, fold_starts)) & ~is_whole
    bounds = np.where(is_held, 0.0, ((problems.upper - problems.lower) * scales)[places])
    signs = np.where(problems.upper > 0, 1.0, -1.0)[places]
    folds = c_classification(Examples(fold_starts, problems.rows[places], signs, bounds), 1.0)
    solved = solve(backend, folds.starting_at((solutions.beta * scales)[places]), settings)
    everywhere = solved.output + ragged.repeated(Functions.of(solved).intercepts, fold_starts)
    values, is_read = np.empty(len(fold_of)), is_held | is_whole
    values[places[is_read]] = everywhere[is_read]
    return values


def sigmoids_of(values: Floats, signs: Floats, weights: Floats, starts: Ints) -> Floats:
    """A and B for each list of values, by maximum likelihood against Platt's softened targets."""
    positive, negative = (
        ragged.repeated(ragged.sums(weights * (signs == sign), starts), starts) for sign in (1, -1)
    )
    targets = np.where(signs > 0, (positive + 1) / (positive + 2), 1 / (negative + 2))
    weights = weights / (positive + negative)
    centres = ragged.sums(weights * values, starts)
    values = values - ragged.repeated(centres, starts)
    spreads = ragged.maxima(np.abs(values), starts)
    spreads[spreads == 0] = 1
    mean_targets = ragged.sums(weights * targets, starts)
    flat = np.column_stack([0 * spreads, np.log((1 - mean_targets) / mean_targets)])
    points = flat.copy()
    _descend(values / ragged.repeated(spreads, starts), targets, weights, starts, points)
    # Chance alone can make the held-out values point the wrong way.
    slopes, shifts = np.where(points[:, :1] > 0, flat, points).T
    return np.column_stack([slopes / spreads, shifts - slopes * centres / spreads])


@compiled
def _descend(
    values: Floats1D,
    targets: Floats1D,
    weights: Floats1D,
    starts: Ints1D,
    points: Writable[Floats2D],
) -> None:
    """Damped Newton steps on each list's cross-entropy."""
    for k in range(len(points)):
        own = slice(starts[k], starts[k + 1])
        a, b, least = points[k, 0], points[k, 1], np.inf
        step_a = step_b = 0.0
        for _ in range(200):
            loss, ga, gb, haa, hab, hbb = _expansion(values[own], targets[own], weights[own], a, b)
            if loss > least:
                step_a, step_b = step_a / 2, step_b / 2
            else:
                points[k, 0], points[k, 1], least, determinant = a, b, loss, haa * hbb - hab**2
                step_a, step_b = (
                    (hab * gb - hbb * ga) / determinant,
                    (hab * ga - haa * gb) / determinant,
                )
                if not -(ga * step_a + gb * step_b) >= 1e-15:
                    break
            a, b = points[k, 0] + step_a, points[k, 1] + step_b


@helper
def _expansion(
    values: Floats, targets: Floats, weights: Floats, a: float, b: float
) -> tuple[float, ...]:
    """The loss, its gradient and its Hessian."""
    loss = ga = gb = hab = 0.0
    haa = hbb = 1e-14
    for i in range(len(values)):
        f, z = values[i], a * values[i] + b
        small = math.exp(-abs(z))
        p = (small if z > 0 else 1.0) / (1 + small)
        slope, curvature = weights[i] * (targets[i] - p), weights[i] * p * (1 - p)
        loss += weights[i] * (max(z, 0.0) + math.log1p(small) - (1 - targets[i]) * z)
        ga, gb = ga + slope * f, gb + slope
        haa, hab, hbb = haa + curvature * f * f, hab + curvature * f, hbb + curvature
    return loss, ga, gb, haa, hab, hbb
