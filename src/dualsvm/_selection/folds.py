"""Held-out predictions for every fold, at every point of a grid."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualsvm._backends.problem import Problem
from dualsvm._kernels.kernel import Kernel
from dualsvm._problems.assembly import function_of, rescaled_start
from dualsvm._runtime.types import Floats, Ints
from dualsvm._selection.engine import Engine
from dualsvm._selection.fold import Fold, Pair, checked_data
from dualsvm._selection.route import Workload
from dualsvm._solvers.run import Solution

Split = tuple[Ints, Ints]  # the training rows and the held-out ones

_ROWS_AT_ONCE = 1 << 21  # in the problems of the folds that advance together


class HeldOut(NamedTuple):
    """What one fold's model, at one point of the grid, makes of the rows that it did not see."""

    cost: int  # the places of C, gamma and the split in their lists
    gamma: int
    split: int
    rows: Ints
    fold: Fold
    values: Floats
    seconds: float  # an even share of the time for the folds that were solved together

    @property
    def predictions(self) -> NDArray[Any]:
        """As `predict` gives them."""
        return self.fold.predictions(self.values)

    @property
    def decisions(self) -> Floats:
        """As `decision_function` gives them."""
        return self.fold.decisions(self.values)


class Guess(NamedTuple):
    """A solution by row, from which a similar problem can start."""

    rows: Ints
    weights: Floats
    cost: float

    def start(self, problem: Problem, cost: float, n_rows: int) -> Problem:
        weights: Any = self.weights
        if problem.rows is not self.rows:
            weights = np.bincount(self.rows, weights, n_rows)[problem.rows]
        return rescaled_start(problem, weights, 1.0 if cost == self.cost else cost / self.cost)


Guesses = dict[Pair, Guess]


def cross_val_predictions(
    estimator: Any, X: Any, y: Any, splits: Iterable[Split], sample_weight: Any = None
) -> NDArray[Any]:
    """Each row's prediction by the fold that holds it out. Every row must be held out once."""
    data = checked_data(estimator, X, y, sample_weight)
    splits = checked_splits(splits, len(data.y))
    tests = [test for _, test in splits]
    if (np.bincount(np.concatenate(tests), minlength=len(data.y)) != 1).any():
        raise ValueError("The splits must hold out each row exactly once. Use KFold or its kin.")
    engine = Engine(data, tests, Workload(len(splits), 1, [estimator.gamma]))
    predictions = collect(sweep(engine, splits, [estimator._cost], [estimator.gamma]))
    engine.warn_if_short(stacklevel=2)
    return predictions


def collect(outcomes: Iterable[HeldOut]) -> NDArray[Any]:
    """The predictions, in the order of the data's rows."""
    rows, predictions = zip(*((each.rows, each.predictions) for each in outcomes), strict=True)
    return np.concatenate(predictions)[np.argsort(np.concatenate(rows))]


def checked_splits(splits: Iterable[Split], n_rows: int) -> list[Split]:
    """As row numbers, whether they came as masks, lists or negative indices."""
    everything: Ints = np.arange(n_rows)
    listed = list(splits)  # a splitter's own errors are clear as they are
    try:
        checked = [(everything[np.asarray(a)], everything[np.asarray(b)]) for a, b in listed]
        is_filled = [len(train) and len(test) for train, test in checked]
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"A split does not list rows of X ({error}). Give pairs of training and held-out row "
            "numbers, neither of them empty. For a fold's number for each row, use PredefinedSplit."
        ) from None
    if not checked or not all(is_filled):
        raise ValueError(
            "cv must give at least one split, each with training rows and held-out rows. A "
            "generator is empty once it has been used: pass a list."
        )
    return checked


def sweep(
    engine: Engine,
    splits: Iterable[Split],
    costs: Sequence[float],
    gammas: Sequence[Any],
    guesses: Guesses | None = None,
) -> Iterator[HeldOut]:
    """Walk up through C at each gamma. Folds with the same kernel advance together."""
    for tracks in _in_portions(engine, splits, guesses or {}):
        for number, gamma in enumerate(gammas):
            by_kernel: dict[Kernel, list[_Track]] = {}
            for track in tracks:
                by_kernel.setdefault(engine.kernel_of(track.fold, gamma), []).append(track)
            for kernel, alike in by_kernel.items():
                engine.use(kernel)
                yield from _walk(engine, alike, costs, number)


def guesses_from(
    fold: Fold, problems: Sequence[Problem], solutions: Sequence[Solution], cost: float
) -> Guesses:
    return {
        pair: Guess(problem.rows, problem.by_row(solution.beta), cost)
        for pair, problem, solution in zip(fold.pairs, problems, solutions, strict=True)
    }


class _Track:
    """A split on its way through the grid."""

    def __init__(self, engine: Engine, number: int, split: Split, guesses: Guesses) -> None:
        self._engine, self.number, self.guesses = engine, number, guesses
        self.fold, self.test = engine.fold(split[0]), split[1]

    def problems(self, cost: float) -> list[Problem]:
        data = self._engine.data
        data.estimator.C = cost
        problems = self.fold.problems(self._engine.backend)
        guesses = self.guesses if self._engine.may_warm_start else {}
        return [
            guesses[pair].start(problem, cost, len(data.y)) if pair in guesses else problem
            for pair, problem in zip(self.fold.pairs, problems, strict=True)
        ]

    def values(self, problems: Sequence[Problem], solutions: Sequence[Solution]) -> Floats:
        functions = [function_of(*each) for each in zip(problems, solutions, strict=True)]
        return self._engine.values(self.fold, functions, self.test)


def _in_portions(
    engine: Engine, splits: Iterable[Split], guesses: Guesses
) -> Iterator[list[_Track]]:
    classes = engine.data.classes
    uses_of_a_row = 1 if classes is None else len(classes) - 1
    at_once = max(1, _ROWS_AT_ONCE // (uses_of_a_row * len(engine.data.y)))
    tracks = []
    for number, split in enumerate(splits):
        tracks.append(_Track(engine, number, split, guesses))
        if len(tracks) == at_once:
            yield tracks
            tracks = []
    if tracks:
        yield tracks


def _walk(
    engine: Engine, tracks: list[_Track], costs: Sequence[float], gamma: int
) -> Iterator[HeldOut]:
    ascending = np.argsort(costs, kind="stable").tolist()
    waves = [ascending] if engine.wants_large_batches else [[place] for place in ascending]
    first: dict[_Track, Guesses] = {}
    for wave in waves:
        started = time.perf_counter()
        jobs = [(place, track, track.problems(costs[place])) for place in wave for track in tracks]
        answers = iter(engine.solve([problem for *_, problems in jobs for problem in problems]))
        seconds = (time.perf_counter() - started) / len(jobs)
        for place, track, problems in jobs:
            solutions = [next(answers) for _ in problems]
            track.guesses = guesses_from(track.fold, problems, solutions, costs[place])
            first.setdefault(track, track.guesses)
            values = track.values(problems, solutions)
            yield HeldOut(place, gamma, track.number, track.test, track.fold, values, seconds)
    for track in tracks:  # the next gamma begins at the lowest C again
        track.guesses = first[track]
