"""dualsvm-train's work: from a data file and flags to an estimator's problem, and back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from dualsvm._io import limits
from dualsvm._kernels.columns import (
    dense_if_it_suits,
    gather_columns,
    scatter_columns,
    used_columns,
)
from dualsvm._libsvm import probability as libsvm_probability
from dualsvm._libsvm.commands.settings import Settings
from dualsvm._libsvm.commands.shell import warn
from dualsvm._libsvm.data_file import LibsvmData
from dualsvm._libsvm.estimators import ESTIMATOR_OF
from dualsvm._libsvm.model_file import (
    CLASSIFIERS,
    KERNEL_NAMES,
    KERNEL_PARAMETERS,
    REGRESSORS,
    SVM_TYPES,
)
from dualsvm._libsvm.precomputed import kernel_values, serial_numbers
from dualsvm._libsvm.text import LineError
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm.model_selection._folds import cross_val_predictions

SEED = 0  # as in LIBSVM, a command gives the same result each time
_FOR_REGRESSION = "For regression, use -s 3 or -s 4"


@dataclass(frozen=True)
class Job:
    """Classes are numbered in LIBSVM's order, so pairs and tied votes come out as they do there."""

    svm_type: str
    estimator: Any
    X: Matrix
    y: Any
    labels: Ints | None  # of each class
    columns: Ints  # of each column of X: its index in the file, or its serial number
    wants_probability: bool

    @property
    def class_sizes(self) -> Ints:
        if self.labels is None:
            return np.array([len(self.y)])
        return np.bincount(self.y)[self.estimator.classes_]

    def fit(self) -> Model:
        """The model as its file holds it."""
        model = _fit_as_libsvm(self.estimator, self.X, self.y)._model
        if self.wants_probability and self.svm_type in REGRESSORS:
            residuals = self.y - self.cross_validate(min(5, len(self.y)))
            model = replace(model, laplace_scale=libsvm_probability.laplace_scale(residuals))
        elif self.wants_probability and self.svm_type == "one_class":
            marks = libsvm_probability.density_marks(self.estimator.decision_function(self.X))
            if marks is None:
                warn("fewer than 5 rows lie on one side: too few for probability estimates")
            model = replace(model, density_marks=marks)
        if self.labels is not None:  # a class of weight 0 has dropped out
            model = replace(model, classes=self.labels[model.classes])
        if model.coef is not None:
            model = replace(model, coef=scatter_columns(model.coef, self.columns))
        if model.kernel.is_formula:
            return replace(model, vectors=scatter_columns(model.vectors, self.columns))
        return replace(model, support=self.columns[model.support] - 1)

    def cross_validate(self, folds: int) -> Floats:
        """Each row's prediction by a model that did not see it."""
        rows = len(self.y)
        if rows < 2:
            raise ValueError("cross-validation needs two rows or more")
        if folds > rows:
            warn(f"# folds ({folds}) > # data ({rows}). Each row is a fold of its own instead")
        fold_of = self._deal(min(folds, rows))
        splits = [
            (np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold))
            for fold in range(min(folds, rows))
        ]
        if self.labels is None or not self.wants_probability:
            return cross_val_predictions(self.estimator, self.X, self.y, splits)
        predicted = np.empty(rows)
        for train, test in splits:
            predicted[test] = self._most_probable(train, test)
        return predicted

    def _most_probable(self, train: Ints, test: Ints) -> Any:
        """With -b 1, LIBSVM scores the most probable class and not the vote."""
        X, y = self.X[:, train] if self.estimator.kernel == "precomputed" else self.X, self.y[train]
        if (y == y[0]).all():
            return y[0]
        fitted = _fit_as_libsvm(clone(self.estimator), X[train], y)
        return fitted.classes_[fitted.predict_proba(X[test]).argmax(axis=1)]

    def _deal(self, folds: int) -> Ints:
        """Deal shuffled rows round the folds, class by class. A class may have a single row."""
        order = np.random.default_rng(SEED).permutation(len(self.y))
        if self.labels is not None:
            order = order[np.argsort(self.y[order], kind="stable")]
        return np.argsort(order) % folds


def _fit_as_libsvm(estimator: Any, X: Matrix, y: Any) -> Any:
    """LIBSVM's probabilities are the coupled ones, with no power."""
    estimator._fits_power = False
    return estimator.fit(X, y)


def prepare(data: LibsvmData, settings: Settings, path: str) -> Job:
    svm_type, largest_index = SVM_TYPES[settings.svm_type], data.features.shape[1] - 1
    if KERNEL_NAMES[settings.kernel] == "precomputed":
        columns = serial_numbers(data.features, data.lines, largest_index, path)
        X = kernel_values(data, columns, path)
    else:
        columns = used_columns(data.features)
        X = dense_if_it_suits(gather_columns(data.features, columns))
    parameters = _parameters(settings, largest_index)
    y: Any = data.labels
    labels = None
    if svm_type in CLASSIFIERS:
        labels, y = _number_classes(data, path)
        parameters |= _class_parameters(settings, labels, np.bincount(y))
    estimator = ESTIMATOR_OF[svm_type](**parameters)
    return Job(svm_type, estimator, X, y, labels, columns, bool(settings.probability))


def _parameters(settings: Settings, largest_index: int) -> dict[str, Any]:
    """LIBSVM ignores a flag that the type or the kernel has no use for, whatever its value."""
    kernel = KERNEL_NAMES[settings.kernel]
    gamma = settings.gamma or (1 / largest_index if largest_index else 1.0)
    shape = {"degree": settings.degree, "gamma": gamma, "coef0": settings.coef0}
    cost, nu = {"C": settings.cost}, {"nu": settings.nu}
    return {
        "kernel": kernel,
        **{key: shape[key] for key in KERNEL_PARAMETERS[kernel]},
        **(cost, nu, nu, cost | {"epsilon": settings.epsilon}, cost | nu)[settings.svm_type],
        **({} if settings.cache_size is None else {"cache_size": settings.cache_size}),
        "tol": settings.tol,
        "shrinking": bool(settings.shrinking),
        "device": settings.device,
    }


def _number_classes(data: LibsvmData, path: str) -> tuple[Ints, Ints]:
    """Return the labels in LIBSVM's order, and each row's position among them."""
    wrong = np.flatnonzero((data.labels % 1 != 0) | (np.abs(data.labels + 0.5) > 2**31))
    if len(wrong):
        label = data.labels[wrong[0]]
        cause = f"the class label {label} is not a whole number of 32 bits. {_FOR_REGRESSION}"
        raise LineError(path, data.lines[wrong[0]], cause)
    labels, first_rows, codes = np.unique(data.labels, return_index=True, return_inverse=True)
    if len(labels) == 1:
        raise ValueError(
            f"{path} has only one class, {labels[0]:g}. Classification needs two or more; "
            "to find outliers, use -s 2"
        )
    try:
        limits.check_class_count(len(labels))
    except ValueError as error:
        raise ValueError(f"{error}. {_FOR_REGRESSION}") from None
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else np.argsort(first_rows)
    return labels[order].astype(np.int64), np.argsort(order)[codes]


def _class_parameters(settings: Settings, labels: Ints, counts: Ints) -> dict[str, Any]:
    parameters: dict[str, Any] = {"probability": bool(settings.probability), "random_state": SEED}
    for label in settings.weights:
        if label not in labels:
            warn(f"class label {label} specified in weight is not found")
    if SVM_TYPES[settings.svm_type] == "nu_svc":
        if settings.nu * (counts.min() + counts.max()) / 2 > counts.min():
            largest = 2 * counts.min() / (counts.min() + counts.max())
            raise ValueError(f"specified nu is infeasible\nThese classes allow up to {largest:g}")
    elif settings.weights:
        weights = [settings.weights.get(label, 1.0) for label in labels.tolist()]
        parameters["class_weight"] = dict(enumerate(weights))
    return parameters
