"""A score for each point of a grid on each split, by shared work or by separate fits."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from dualsvm._estimators.labels import listed_weights
from dualsvm._runtime.types import Floats, Ints
from dualsvm.model_selection._fold import Data
from dualsvm.model_selection._folds import Split
from dualsvm.model_selection._grid import outcomes_of
from dualsvm.model_selection._results import Search
from dualsvm.model_selection._scoring import Scorer


class Trial(NamedTuple):
    place: tuple[int, int, int]  # in the search's arrays
    score: float
    fit_seconds: float
    score_seconds: float


def shared_trials(
    search: Search, splits: list[Split], scorer: Scorer, data: Data
) -> Iterator[Trial]:
    for held in outcomes_of(data, splits, search.costs, search.gammas or [0.0], search.epsilons):
        started = time.perf_counter()
        score = scorer.of_held_out(held)
        place = held.cost * search.n_epsilons + held.epsilon, held.gamma, held.split
        yield Trial(place, score, held.seconds, time.perf_counter() - started)


def separate_trials(
    search: Search,
    splits: list[Split],
    scorer: Scorer,
    estimator: Any,
    X: Any,
    y: NDArray[Any],
    weights: Floats | None,
) -> Iterator[Trial]:
    """For a scorer that must be given real models."""

    def rows_of(rows: Ints, train: Ints) -> Any:
        part = _safe_indexing(X, rows)
        return _safe_indexing(part, train, axis=1) if estimator.kernel == "precomputed" else part

    if isinstance(getattr(estimator, "class_weight", None), dict):  # a fold may lack any class
        classes = np.unique(y).tolist()
        by_class = dict(zip(classes, listed_weights(estimator.class_weight, classes), strict=True))
        estimator = clone(estimator).set_params(class_weight=by_class)
    for cost, gamma, split in np.ndindex(search.scores.shape):
        started, (train, test) = time.perf_counter(), splits[split]
        model = clone(estimator).set_params(**search.parameters(cost, gamma))
        try:
            model.fit(rows_of(train, train), y[train], None if weights is None else weights[train])
        except ValueError as error:
            error.add_note(
                "This scoring needs a model of each split's training rows, and those of split "
                f"{split} give none. Shuffle or stratify the folds."
            )
            raise
        fitted = time.perf_counter()
        score = scorer.of_model(model, rows_of(test, train), test)
        yield Trial((cost, gamma, split), score, fitted - started, time.perf_counter() - fitted)
