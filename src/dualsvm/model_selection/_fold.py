"""Checked data, and what a separate fit on some of their rows would solve and predict."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from dualsvm._backends.protocol import Backend
from dualsvm._estimators.base import BaseSVM
from dualsvm._estimators.classifiers import BaseSVC
from dualsvm._estimators.inputs import checked_targets, shape_of
from dualsvm._estimators.labels import encode_labels
from dualsvm._estimators.regressors import BaseSVR
from dualsvm._problems.formulations import Examples
from dualsvm._runtime.types import Floats, Ints, Matrix


@dataclass(frozen=True)
class Data:
    """`estimator` is a private copy. A classifier's `y` holds places in `classes`."""

    estimator: Any
    X: Matrix
    y: NDArray[Any]
    weights: Floats  # 0 for a row that no fit uses
    classes: NDArray[Any] | None = None

    def fold(self, train: Ints) -> "Fold":
        """A row that is listed several times counts that many times."""
        counts = np.bincount(train, minlength=len(self.weights))
        weights = counts * self.weights
        if counts.max() > 1:
            train = train[np.sort(np.unique(train, return_index=True)[1])]
        train = train[weights[train] > 0]
        if not len(train):
            raise ValueError(
                "A fold has no training row with a positive weight. Use more rows, or shuffle them."
            )
        return Fold(self, train, weights)


def checked_data(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Data:
    if not isinstance(estimator, BaseSVM):
        if isinstance(estimator, type):
            raise TypeError(f"Expected an estimator, not its class. Pass {estimator.__name__}().")
        kind = type(estimator)
        raise TypeError(
            f"Expected a dualsvm estimator such as SVC(), but got {kind.__module__}."
            f"{kind.__name__}. For others, use scikit-learn's cross_val_predict."
        )
    estimator = clone(estimator)
    X, weights, _ = estimator._check_input(X, sample_weight)
    n_rows = shape_of(X)[0]
    weights = np.ones(n_rows) if weights is None else weights
    if isinstance(estimator, BaseSVR):
        return Data(estimator, X, checked_targets(estimator, y, n_rows, np.float64), weights)
    if not isinstance(estimator, BaseSVC):
        return Data(estimator, X, np.zeros(n_rows), weights)
    y = checked_targets(estimator, y, n_rows)
    labels = encode_labels(y, weights, estimator.class_weight)
    if isinstance(estimator.class_weight, dict):  # by code, and valid whichever classes a fold has
        estimator.class_weight = dict(enumerate(labels.class_weight.tolist()))
    return Data(estimator, X, labels.codes, weights * (labels.codes >= 0), labels.classes)


class Fold:
    """It may lack classes. With only one left it has no problem, and that one is its prediction."""

    def __init__(self, data: Data, train: Ints, weights: Floats) -> None:
        self._data, self._train = data, train
        self.weights = weights  # of each of the data's rows, in this fold
        self.classes = None if data.classes is None else data.classes[np.unique(data.y[train])]
        self.answers = data.estimator._answers(self.classes)
        count = 2 if self.classes is None else len(self.classes)
        self.n_problems, self.is_binary = (
            count * (count - 1) // 2,
            count == 2 and self.classes is not None,
        )

    def examples(self, backend: Backend) -> Examples:
        estimator, rows = self._data.estimator, self._train
        y, weights = self._data.y[rows], self.weights[rows]
        if self.classes is not None:
            return estimator._pairs(
                encode_labels(y, weights, estimator.class_weight), rows
            ).examples()
        if isinstance(estimator, BaseSVR):
            return Examples.of_one(rows, y, weights)
        return estimator._examples(backend, rows, weights)
