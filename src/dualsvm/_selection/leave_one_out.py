"""Leave-one-out predictions, refitting only what the missing row can change."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualsvm._backends.feasible import started_near
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Backend
from dualsvm._estimators.classifiers import SVC
from dualsvm._estimators.regressors import SVR
from dualsvm._problems.assembly import function_of
from dualsvm._runtime.types import Floats, Ints
from dualsvm._selection.engine import Engine
from dualsvm._selection.fold import Data, Fold, checked_data
from dualsvm._selection.folds import Split, collect, guesses_from, sweep
from dualsvm._selection.route import Workload, uses_gamma
from dualsvm._selection.search import BaseSearch
from dualsvm._solvers.run import Solution

_VARIABLES_AT_ONCE = 1 << 20
_REFITS_AT_ONCE = 256
_DOUBT, _LEAST_DOUBT = 20, 1e-6  # about a decision value: in KKT violations, and beside them


def leave_one_out(estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> NDArray[Any]:
    """Predict each row by the model fitted on all the others.

    The result is that of a separate fit for each row. With `SVC` and `SVR`, a row whose
    multiplier is 0 needs no refit, unless `gamma="scale"` or `class_weight="balanced"` makes the
    problem depend on it. Every refit starts from the solution on all rows.

    Parameters
    ----------
    estimator : SVC, NuSVC, SVR, NuSVR, OneClassSVM or SVDD
        Only its parameters are read. It need not be fitted, and is not changed.
    X, y, sample_weight
        As for `fit`. One-class models need no y.

    Returns
    -------
    ndarray of shape (n_samples,)
        What `predict` gives for each held-out row.
    """
    if isinstance(estimator, BaseSearch):
        raise TypeError(
            "leave_one_out needs one C and one gamma. Pass the search's best_estimator_, or use "
            "scikit-learn's cross_val_predict to repeat the search for each row."
        )
    data = checked_data(estimator, X, y, sample_weight)
    if np.count_nonzero(data.weights) < 2:
        raise ValueError("leave_one_out needs two rows or more with a positive weight.")
    everything, cost = np.arange(len(data.y)), estimator._cost
    engine = Engine(data, [], Workload(len(everything), 1, [estimator.gamma]))
    whole = engine.fold(everything)
    engine.use(engine.kernel_of(whole, estimator.gamma))
    problems = whole.problems(engine.backend)
    solutions = engine.solve(problems)

    changes_problem = _changes_the_problem(engine, estimator)
    values = [
        _held_out_values(engine, whole, problem, solution, ~changes_problem)
        for problem, solution in zip(problems, solutions, strict=True)
    ]
    predictions = whole.predictions(np.array(values).T)
    if len(rows := np.flatnonzero(changes_problem)):
        guesses = guesses_from(whole, problems, solutions, cost)
        refits = sweep(engine, _splits(everything, rows), [cost], [estimator.gamma], guesses)
        predictions[rows] = collect(refits)
    engine.warn_if_short(stacklevel=2)
    return predictions


def _changes_the_problem(engine: Engine, estimator: Any) -> NDArray[np.bool_]:
    """The rows without which the kernel, the others' bounds or sums, or the classes differ."""
    data: Data = engine.data
    takes_part = data.weights > 0
    if (
        not isinstance(estimator, SVC | SVR)
        or not engine.may_warm_start
        or (uses_gamma(estimator) and estimator.gamma == "scale")
        or getattr(estimator, "class_weight", None) == "balanced"
    ):
        return takes_part
    if data.classes is None:
        return np.zeros(len(takes_part), bool)
    return np.asarray(takes_part & (np.bincount(data.y[takes_part])[data.y] == 1))


def _splits(everything: Ints, rows: Ints) -> Iterator[Split]:
    return ((np.delete(everything, row), everything[row : row + 1]) for row in rows)


def _held_out_values(
    engine: Engine, whole: Fold, problem: Problem, solution: Solution, wanted: NDArray[np.bool_]
) -> Floats:
    """One decision function at every row, with each `wanted` row taken out of its training."""
    values = engine.values(whole, [function_of(problem, solution)], np.arange(len(wanted)))[:, 0]
    beta = solution.beta
    # Without a free multiplier, b is the middle of a range that any row may narrow.
    pins_offset = ((beta > problem.lower) & (beta < problem.upper)).any()
    matters = (problem.by_row(np.abs(beta)) > 0) | ~pins_offset
    if len(whole.pairs) == 1 and problem.has_margin and solution.certificate.convex and pins_offset:
        # A row on the wrong side stays there without its own pull, and only the side is asked.
        doubt = _DOUBT * solution.certificate.kkt_violation + _LEAST_DOUBT
        matters &= problem.target * values[problem.rows] > -doubt
    places = np.flatnonzero(matters & wanted[problem.rows])
    refit_without = _Refits(engine.backend, problem, beta).without
    at_once = min(max(1, _VARIABLES_AT_ONCE // len(beta)), _REFITS_AT_ONCE)
    for first in range(0, len(places), at_once):
        portion = places[first : first + at_once]
        refits = [refit_without(place) for place in portion]
        functions = [function_of(*each) for each in zip(refits, engine.solve(refits), strict=True)]
        rows = problem.rows[portion]
        values[rows] = engine.values(whole, functions, rows).diagonal()
    return values


class _Refits:
    """A solved problem, from which one row at a time is taken out."""

    def __init__(self, backend: Backend, problem: Problem, beta: Floats) -> None:
        self._backend, self._problem, self._beta = backend, problem, beta
        # A kernel value less one of these is larger the nearer a row is, if it can move that way.
        halves = np.resize(backend.diagonal()[problem.rows] / 2, len(beta))
        self._to_rise = np.where(beta < problem.upper, halves, np.inf)
        self._to_fall = np.where(beta > problem.lower, halves, np.inf)

    def without(self, place: int) -> Problem:
        """Variables that are pinned at 0 have no say in the solution or its certificate."""
        problem, own = self._problem, slice(place, None, len(self._problem.rows))
        lower, upper, guess = problem.lower.copy(), problem.upper.copy(), self._beta.copy()
        if weight := float(guess[own].sum()):
            guess[self._heir(place, weight)] += weight
        lower[own] = upper[own] = 0
        return started_near(replace(problem, lower=lower, upper=upper), guess)

    def _heir(self, place: int, weight: float) -> int:
        """The nearest variable with room for the row's weight, so that Kβ changes least."""
        rows = self._problem.rows
        similarities = self._backend.times(rows, rows[place : place + 1], np.ones(1))
        similarities[place] = -np.inf
        penalties = self._to_rise if weight > 0 else self._to_fall
        return int((similarities - penalties.reshape(-1, len(rows))).argmax())
