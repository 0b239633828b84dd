"""Checked data, and what a separate fit on some of their rows would solve and predict."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Backend
from dualsvm._estimators.base import BaseSVM
from dualsvm._estimators.classifiers import BaseSVC
from dualsvm._estimators.inputs import checked_targets, shape_of
from dualsvm._estimators.labels import encode_labels
from dualsvm._estimators.one_class import ON_THE_BOUNDARY, SVDD
from dualsvm._estimators.regressors import BaseSVR
from dualsvm._problems.pairs import class_pairs, class_scores, winners
from dualsvm._runtime.types import Floats, Ints, Matrix

Pair = tuple[int, int]  # two classes' codes; (0, 0) where there are no classes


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
        if self.classes is not None:
            return ClassFold(self, train, weights)
        kind = RegressionFold if isinstance(self.estimator, BaseSVR) else OneClassFold
        return kind(self, train, weights)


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
    """`values` have a row for each held-out row and a column for each of `pairs`."""

    def __init__(self, data: Data, train: Ints, weights: Floats) -> None:
        self.data, self.train = data, train
        self.weights = weights  # of each of the data's rows, in this fold
        self.pairs: list[Pair] = [(0, 0)]

    def problems(self, backend: Backend) -> list[Problem]:
        """One for each pair, at the C that the estimator has now."""
        raise NotImplementedError

    def values(self, sums: Floats, intercepts: Floats, backend: Backend, rows: Ints) -> Floats:
        """From each function's weighted sum of kernel values at `rows`."""
        return sums + intercepts

    def predictions(self, values: Floats) -> NDArray[Any]:
        return values[:, 0]

    def decisions(self, values: Floats) -> Floats:
        return values[:, 0]


class ClassFold(Fold):
    """A fold may lack classes. With only one left, that one is the prediction."""

    def __init__(self, data: Data, train: Ints, weights: Floats) -> None:
        super().__init__(data, train, weights)
        assert data.classes is not None
        codes = data.y[train]
        present = np.flatnonzero(np.bincount(codes))
        self.classes = data.classes[present]
        first, second = (present[side].tolist() for side in class_pairs(len(present)))
        self.pairs = list(zip(first, second, strict=True))
        self._parts: list[tuple[Ints, Floats, Floats]] = []
        if self.pairs:
            labels = encode_labels(codes, weights[train], data.estimator.class_weight)
            self._parts = [(train[rows], *rest) for rows, *rest in labels.pairs()]  # type: ignore[misc]

    def problems(self, backend: Backend) -> list[Problem]:
        return [self.data.estimator._problem(*part) for part in self._parts]

    def predictions(self, values: Floats) -> NDArray[Any]:
        if not self.pairs:
            return self.classes.repeat(len(values))
        signed = -values if len(self.classes) == 2 else values
        return self.classes[winners(signed, len(self.classes), self.data.estimator.break_ties)]

    def decisions(self, values: Floats) -> Floats:
        if len(self.classes) <= 2:
            return -values.sum(axis=1)
        is_by_pair = self.data.estimator.decision_function_shape == "ovo"
        return values if is_by_pair else class_scores(values, len(self.classes))


class RegressionFold(Fold):
    def __init__(self, data: Data, train: Ints, weights: Floats) -> None:
        super().__init__(data, train, weights)
        self._level = float(np.median(data.y[train]))

    def problems(self, backend: Backend) -> list[Problem]:
        estimator, rows = self.data.estimator, self.train
        bounds = estimator._cost * self.weights[rows]
        return [estimator._problem(rows, self.data.y[rows] - self._level, bounds)]

    def values(self, sums: Floats, intercepts: Floats, backend: Backend, rows: Ints) -> Floats:
        return sums + intercepts + self._level


class OneClassFold(Fold):
    def problems(self, backend: Backend) -> list[Problem]:
        return [self.data.estimator._problem(backend, self.train, self.weights[self.train])]

    def values(self, sums: Floats, intercepts: Floats, backend: Backend, rows: Ints) -> Floats:
        values, size = sums + intercepts, np.abs(intercepts)
        if isinstance(self.data.estimator, SVDD):
            diagonal = backend.diagonal()[rows, None]
            values, size = 2 * values - diagonal, size + diagonal
        return np.where(np.abs(values) <= ON_THE_BOUNDARY * size, 0.0, values)

    def predictions(self, values: Floats) -> NDArray[Any]:
        return np.where(values[:, 0] >= 0, 1, -1)
