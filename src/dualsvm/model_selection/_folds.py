"""Held-out predictions for every fold, at every point of a grid."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualsvm._kernels.kernel import Kernel
from dualsvm._problems.answers import Answers
from dualsvm._problems.decoding import values_at
from dualsvm._problems.warm_start import rescaled
from dualsvm._qp.problems import Problems, joined
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Floats, Ints
from dualsvm.model_selection._engine import Engine
from dualsvm.model_selection._fold import Fold, checked_data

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
    epsilon: int = 0  # its place, where a regression's grid has several

    @property
    def predictions(self) -> NDArray[Any]:
        """As `predict` gives them."""
        return self.fold.answers.predictions(self.values)

    @property
    def decisions(self) -> Floats:
        """As `decision_function` gives them."""
        return self.fold.answers.decisions(self.values)


class Guess(NamedTuple):
    """Solved problems, from which those of the same rows or some of them can start."""

    problems: Problems
    beta: Floats
    cost: float

    def start(self, problems: Problems, cost: float) -> Problems:
        known = self.problems
        if len(problems) != len(known):  # the fold lacks a class
            return problems
        weights = known.by_row(self.beta)
        if problems.rows is not known.rows:
            n_rows = max(known.rows.max(), problems.rows.max()) + 1
            keys, wanted = (
                each.rows + ragged.repeated(n_rows * np.arange(len(each)), each.starts)
                for each in (known, problems)
            )
            order = keys.argsort(kind="stable")
            weights = weights[order[np.searchsorted(keys, wanted, sorter=order)]]
        ratios = np.full(len(problems), 1.0 if cost == self.cost else cost / self.cost)
        return problems.starting_at(rescaled(problems, weights, ratios))


def cross_val_predictions(
    estimator: Any, X: Any, y: Any, splits: Iterable[Split], sample_weight: Any = None
) -> NDArray[Any]:
    """Each row's prediction by the fold that holds it out. Every row must be held out once."""
    data = checked_data(estimator, X, y, sample_weight)
    splits = checked_splits(splits, len(data.y))
    tests = [test for _, test in splits]
    if (np.bincount(np.concatenate(tests), minlength=len(data.y)) != 1).any():
        raise ValueError("The splits must hold out each row exactly once. Use KFold or its kin.")
    engine = Engine(data, tests, len(splits), [estimator.gamma])
    predictions = collect(sweep(engine, splits, [estimator._cost], [estimator.gamma]))
    engine.warn_if_short(stacklevel=2)
    return predictions


def collect(
    outcomes: Iterable[HeldOut],
    read: Callable[[Answers, Floats], NDArray[Any]] = Answers.predictions,
) -> NDArray[Any]:
    """The answers, in the order of the data's rows."""
    found = ((each.rows, read(each.fold.answers, each.values)) for each in outcomes)
    rows, answers = zip(*found, strict=True)
    return np.concatenate(answers)[np.argsort(np.concatenate(rows))]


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
    guess: Guess | None = None,
    epsilons: Sequence[float] | None = None,
) -> Iterator[HeldOut]:
    """Walk up through C at each gamma. Folds with the same kernel advance together."""
    for tracks in _in_portions(engine, splits, guess):
        for number, gamma in enumerate(gammas):
            by_kernel: dict[Kernel, list[_Track]] = {}
            for track in tracks:
                by_kernel.setdefault(engine.kernel_of(track.fold, gamma), []).append(track)
            for kernel, alike in by_kernel.items():
                engine.use(kernel)
                for place, epsilon in enumerate(epsilons or [None]):
                    if epsilon is not None:
                        engine.data.estimator.epsilon = epsilon
                    for held in _walk(engine, alike, costs, number):
                        yield held._replace(epsilon=place)


class _Track:
    """A split on its way through the grid."""

    def __init__(self, engine: Engine, number: int, split: Split, guess: Guess | None) -> None:
        self._engine, self.number, self.guess = engine, number, guess
        self.fold, self.test = engine.data.fold(split[0]), split[1]

    def prepare(self) -> None:
        """For the kernel in use. Only a ball's examples depend on it."""
        if self.fold.classes is None or not hasattr(self, "_examples"):
            self._examples = self.fold.examples(self._engine.backend)

    def problems(self, cost: float) -> Problems:
        estimator = self._engine.data.estimator
        estimator.C = cost
        problems: Problems = estimator._formulate(self._examples)
        if self.guess is None or not self._engine.may_warm_start:
            return problems
        return self.guess.start(problems, cost)


def _in_portions(
    engine: Engine, splits: Iterable[Split], guess: Guess | None
) -> Iterator[list[_Track]]:
    classes = engine.data.classes
    uses_of_a_row = 1 if classes is None else len(classes) - 1
    at_once = max(1, _ROWS_AT_ONCE // (uses_of_a_row * len(engine.data.y)))
    tracks = []
    for number, split in enumerate(splits):
        tracks.append(_Track(engine, number, split, guess))
        if len(tracks) == at_once:
            yield tracks
            tracks = []
    if tracks:
        yield tracks


def _walk(
    engine: Engine, tracks: list[_Track], costs: Sequence[float], gamma: int
) -> Iterator[HeldOut]:
    ascending, backend = np.argsort(costs, kind="stable").tolist(), engine.backend
    for track in [each for each in tracks if not each.fold.n_problems]:
        none, tracks = np.empty((len(track.test), 0)), [t for t in tracks if t is not track]
        for place in ascending:
            yield HeldOut(place, gamma, track.number, track.test, track.fold, none, 0.0)
    for track in tracks:
        track.prepare()
    waves = [ascending] if engine.wants_large_batches else [[place] for place in ascending]
    first: dict[_Track, Guess] = {}
    for wave in waves if tracks else ():
        started, done = time.perf_counter(), 0
        jobs = [(place, track, track.problems(costs[place])) for place in wave for track in tracks]
        every = engine.solve(joined([problems for *_, problems in jobs]))
        seconds = (time.perf_counter() - started) / len(jobs)
        for place, track, problems in jobs:
            solutions, done = every.take(done + np.arange(len(problems))), done + len(problems)
            track.guess = Guess(problems, solutions.beta, costs[place])
            first.setdefault(track, track.guess)
            values = values_at(backend, problems, solutions, track.fold.is_binary, track.test)
            yield HeldOut(place, gamma, track.number, track.test, track.fold, values, seconds)
    for track in tracks:  # the next gamma begins at the lowest C again
        track.guess = first[track]
