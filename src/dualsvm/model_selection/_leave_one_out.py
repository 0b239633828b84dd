"""Leave-one-out predictions, refitting only what the missing row can change."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from dualsvm._backends.protocol import Backend
from dualsvm._estimators.classifiers import SVC
from dualsvm._estimators.regressors import SVR
from dualsvm._problems.answers import Answers
from dualsvm._problems.decoding import Functions, values_at
from dualsvm._qp.problems import MARGIN, Problems
from dualsvm._runtime.types import Bools, Floats, Ints
from dualsvm._runtime.wording import quoted
from dualsvm._solvers.solutions import Solutions
from dualsvm.model_selection._engine import Engine, uses_gamma
from dualsvm.model_selection._fold import Data, checked_data
from dualsvm.model_selection._folds import Guess, Split, collect, sweep
from dualsvm.model_selection._search import BaseSearch

_VARIABLES_AT_ONCE = 1 << 20
_DOUBT, _LEAST_DOUBT = 20, 1e-6  # about a decision value: in KKT violations, and beside them


def leave_one_out(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, *, method: str = "predict"
) -> NDArray[Any]:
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
    method : "predict" or "decision_function"

    Returns
    -------
    ndarray
        What that method gives for each held-out row.
    """
    if isinstance(estimator, BaseSearch):
        raise TypeError(
            "leave_one_out needs one C and one gamma. Pass the search's best_estimator_, or use "
            "scikit-learn's cross_val_predict to repeat the search for each row."
        )
    data = checked_data(estimator, X, y, sample_weight)
    if np.count_nonzero(data.weights) < 2:
        raise ValueError("leave_one_out needs two rows or more with a positive weight.")
    read = _reader(data, method)
    everything, cost = np.arange(len(data.y)), estimator._cost
    engine, whole = Engine(data, [], len(everything), [estimator.gamma]), data.fold(everything)
    engine.use(engine.kernel_of(whole, estimator.gamma))
    problems = data.estimator._formulate(whole.examples(engine.backend))
    solutions = engine.solve(problems)

    changes_problem = _changes_the_problem(engine, estimator)
    values = values_at(engine.backend, problems, solutions, whole.is_binary, everything)
    for number in np.arange(len(problems) * (not changes_problem.all()))[:, None]:
        solved = problems.take(number), solutions.take(number)
        own = values[:, number[0]]
        _refit(engine, *solved, whole.is_binary, method == "predict", ~changes_problem, own)
    answers: NDArray[Any] = read(whole.answers, values)
    if len(rows := np.flatnonzero(changes_problem)):
        guess = Guess(problems, solutions.beta, cost)
        refits = sweep(engine, _splits(everything, rows), [cost], [estimator.gamma], guess)
        answers[rows] = collect(refits, read)
    engine.warn_if_short(stacklevel=2)
    return answers


def _reader(data: Data, method: str) -> Callable[[Answers, Floats], NDArray[Any]]:
    if method == "predict":
        return Answers.predictions
    if method != "decision_function":
        raise ValueError(f"method must be 'predict' or 'decision_function'; got {method!r}.")
    if not hasattr(data.estimator, method):
        raise ValueError("A regression has no decision_function. Use method='predict'.")
    if data.classes is not None:
        is_alone = np.bincount(data.y[data.weights > 0], minlength=len(data.classes)) == 1
        if is_alone.any():
            raise ValueError(
                f"A class with one row has no decision value once that row is held out: "
                f"{quoted(data.classes[is_alone])}. Drop such rows, or use method='predict'."
            )
    return Answers.decisions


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


def _refit(
    engine: Engine,
    problem: Problems,
    solution: Solutions,
    is_binary: bool,
    asks_side: bool,
    wanted: Bools,
    values: Floats,
) -> None:
    """Correct one function's `values` at each `wanted` row for taking that row out."""
    beta, backend = solution.beta, engine.backend
    # Without a free multiplier, b is the middle of a range that any row may narrow.
    is_b_fixed = ((beta > problem.lower) & (beta < problem.upper)).any()
    matters = (problem.by_row(np.abs(beta)) > 0) | ~is_b_fixed
    is_convex_margin = problem.form.kind == MARGIN and backend.matrix.is_convex
    if asks_side and is_binary and is_convex_margin and is_b_fixed:
        # A row on the wrong side stays there without its own pull, and only the side is asked.
        doubt = _DOUBT * solution.results["kkt_violation"][0] + _LEAST_DOUBT
        matters &= problem.target * values[problem.rows] < doubt
    places = np.flatnonzero(matters & wanted[problem.rows])
    at_once = max(1, _VARIABLES_AT_ONCE // len(beta))
    for first in range(0, len(places), at_once):
        portion = places[first : first + at_once]
        refits = engine.solve(_without(backend, problem, beta, portion), keeps_output=True)
        scales, intercepts = Functions.of(refits, is_binary)
        values[problem.rows[portion]] = (
            refits.output[refits.starts[:-1] + portion] * scales + intercepts
        )


def _without(backend: Backend, problem: Problems, beta: Floats, places: Ints) -> Problems:
    """The problem with each of these rows held out in turn.

    A row's weight goes to the nearest variable with room for it, so that Kβ changes least.
    """
    rows, each, matrix = problem.rows, np.arange(len(places)), backend.matrix
    refits = problem.starting_at(beta).take(0 * each)
    refits = replace(
        refits, lower=refits.lower.copy(), upper=refits.upper.copy(), start=refits.start.copy()
    )
    nearness = matrix.matmat(
        rows, rows[places], sp.eye_array(len(each), format="csr"), backend.team
    )
    nearness -= matrix.diagonal()[rows] / 2
    nearness[each, places] = -np.inf
    weights = problem.by_row(beta)[places]
    has_room = np.where(weights[:, None] > 0, beta < problem.upper, beta > problem.lower)
    heirs = np.where(has_room, np.tile(nearness, problem.form.copies), -np.inf).argmax(axis=1)
    refits.start.reshape(len(each), -1)[each, heirs] += weights
    for bounds in refits.lower, refits.upper:
        bounds.reshape(len(each), -1, len(rows))[each, :, places] = 0
    return refits
