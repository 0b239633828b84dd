"""Which decision value is explained for each row.

Without classes, or with two, there is only one. Beyond two classes it is the value of the
predicted class against the runner-up.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualsvm._explain.diagnosis import pair_names
from dualsvm._explain.margins import values_in_chunks
from dualsvm._problems.pairs import class_scores, pair_number, winners
from dualsvm._runtime.containers import dense
from dualsvm._runtime.types import Floats, Ints, Matrix


class Decisions(NamedTuple):
    """The decision to explain for each row. Every array is (n_rows,)."""

    function_ids: Ints
    signs: Floats  # The function times this sign favours the winner.
    values: Floats  # These have been multiplied by the signs.
    pairs: NDArray[np.object_] | None  # the labels of the winner and the runner-up


def kernel_decisions(estimator: Any, X: Matrix) -> Decisions:
    """The decisions of a kernel estimator on checked rows."""
    model = estimator._fitted()
    if model.open_width:
        model, X = estimator._model_and_rows(X)
    chunks = [
        decisions_from(estimator, values)
        for _, values in values_in_chunks(model, X, estimator._pool())
    ]
    pairs = [chunk.pairs for chunk in chunks if chunk.pairs is not None]
    return Decisions(
        function_ids=np.concatenate([chunk.function_ids for chunk in chunks]),
        signs=np.concatenate([chunk.signs for chunk in chunks]),
        values=np.concatenate([chunk.values for chunk in chunks]),
        pairs=np.concatenate(pairs) if pairs else None,
    )


def decisions_from(estimator: Any, values: Floats) -> Decisions:
    """The decisions of a kernel estimator, from its values of shape (n_rows, n_functions)."""
    model = estimator._fitted()
    n_classes = len(model.n_support)
    if n_classes <= 2:
        return _of_one_function(values)
    rows = np.arange(len(values))
    break_ties = getattr(estimator, "break_ties", False)
    winner = winners(values, n_classes, break_ties, model.label_order)
    scores = class_scores(values, n_classes)
    scores[rows, winner] = -np.inf
    runner_up = scores.argmax(axis=1)
    function_ids = pair_number(winner, runner_up, n_classes)
    signs = np.where(winner < runner_up, 1.0, -1.0)
    return Decisions(
        function_ids=function_ids,
        signs=signs,
        values=values[rows, function_ids] * signs,
        pairs=pair_names(model, winner, runner_up),
    )


def linear_decisions(model: Any, X: Matrix) -> Decisions:
    """The decisions of a LinearModel on checked rows.

    Beyond two classes it has a function for each class, and the one to explain is the winner's
    less the runner-up's. That difference gets the id winner × n_classes + runner-up.
    """
    values = dense(X @ model.coef.T) + model.intercept
    n_rows, n_functions = values.shape
    if n_functions == 1:
        return _of_one_function(values)
    rows = np.arange(n_rows)
    winner = values.argmax(axis=1)
    winning_values = values[rows, winner]
    values[rows, winner] = -np.inf
    runner_up = values.argmax(axis=1)
    return Decisions(
        function_ids=winner * n_functions + runner_up,
        signs=np.ones(n_rows),
        values=winning_values - values[rows, runner_up],
        pairs=pair_names(model, winner, runner_up),
    )


def _of_one_function(values: Floats) -> Decisions:
    n_rows = len(values)
    return Decisions(np.zeros(n_rows, np.int64), np.ones(n_rows), values[:, 0], pairs=None)
