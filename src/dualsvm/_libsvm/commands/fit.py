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
from dualsvm._libsvm.commands.options import TrainOptions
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
from dualsvm._libsvm.probability import density_marks, laplace_scale
from dualsvm._libsvm.text import LineError
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm.model_selection._predictions import cross_val_predictions

SEED = 0  # As in LIBSVM, a command gives the same result each time.
_FOR_REGRESSION = "For regression, use -s 3 or -s 4"


@dataclass(frozen=True)
class LibsvmJob:
    """An unfitted estimator with its data, and what is needed to write its model as LIBSVM would.

    Classes are numbered in LIBSVM's order, so pairs and tied votes come out as they do there.
    """

    svm_type: str
    estimator: Any
    X: Matrix
    y: Any
    labels: Ints | None  # the label of each class in the file
    columns: Ints  # for each column of X, its index in the file or its serial number
    wants_probability: bool

    @property
    def class_sizes(self) -> Ints:
        """The number of rows in each class of the fitted estimator."""
        if self.labels is None:
            return np.array([len(self.y)])
        return np.bincount(self.y)[self.estimator.classes_]

    def fit(self) -> Model:
        """Fit the estimator, and return the model with the file's labels and indices."""
        model = _fit_as_libsvm(self.estimator, self.X, self.y)._model
        if self.wants_probability and self.svm_type in REGRESSORS:
            residuals = self.y - self.cross_validate(min(5, len(self.y)))
            model = replace(model, laplace_scale=laplace_scale(residuals))
        elif self.wants_probability and self.svm_type == "one_class":
            marks = density_marks(self.estimator.decision_function(self.X))
            if marks is None:
                warn("fewer than 5 rows lie on one side: too few for probability estimates")
            model = replace(model, density_marks=marks)
        if self.labels is not None:
            # The model may have fewer classes than the file, since one of weight 0 drops out.
            model = replace(model, classes=self.labels[model.classes])
        if model.coef is not None:
            model = replace(model, coef=scatter_columns(model.coef, self.columns))
        if model.kernel.is_formula:
            return replace(model, vectors=scatter_columns(model.vectors, self.columns))
        return replace(model, support=self.columns[model.support] - 1)

    def cross_validate(self, n_folds: int) -> Floats:
        """Each row's prediction by a model that did not see it."""
        n_rows = len(self.y)
        if n_rows < 2:
            raise ValueError("cross-validation needs two rows or more")
        if n_folds > n_rows:
            warn(f"# folds ({n_folds}) > # data ({n_rows}). Each row is a fold of its own instead")
            n_folds = n_rows
        fold_of_row = self._assign_folds(n_folds)
        splits = [
            (np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
            for fold in range(n_folds)
        ]
        if self.labels is None or not self.wants_probability:
            return cross_val_predictions(self.estimator, self.X, self.y, splits)
        predicted = np.empty(n_rows)
        for train, test in splits:
            predicted[test] = self._most_probable(train, test)
        return predicted

    def _most_probable(self, train: Ints, test: Ints) -> Any:
        """With -b 1, LIBSVM scores the most probable class and not the vote."""
        y_train = self.y[train]
        if (y_train == y_train[0]).all():
            return y_train[0]
        X = self.X[:, train] if self.estimator.kernel == "precomputed" else self.X
        fitted = _fit_as_libsvm(clone(self.estimator), X[train], y_train)
        return fitted.classes_[fitted.predict_proba(X[test]).argmax(axis=1)]

    def _assign_folds(self, n_folds: int) -> Ints:
        """Each row's fold. Shuffled rows go to the folds in turn, one class after another.

        Unlike scikit-learn's stratified folds, this allows classes with fewer rows than folds.
        """
        order = np.random.default_rng(SEED).permutation(len(self.y))
        if self.labels is not None:
            order = order[np.argsort(self.y[order], kind="stable")]
        return np.argsort(order) % n_folds


def _fit_as_libsvm(estimator: Any, X: Matrix, y: Any) -> Any:
    """Fit without the power that calibrates many classes' probabilities, since LIBSVM has none."""
    estimator._fits_power = False
    return estimator.fit(X, y)


def prepare(data: LibsvmData, options: TrainOptions, path: str) -> LibsvmJob:
    """Turn a data file and checked options into a Job. `path` names the file in errors."""
    svm_type = SVM_TYPES[options.svm_type]
    largest_index = data.features.shape[1] - 1
    if KERNEL_NAMES[options.kernel] == "precomputed":
        columns = serial_numbers(data.features, data.line_numbers, largest_index, path)
        X = kernel_values(data, columns, path)
    else:
        columns = used_columns(data.features)
        X = dense_if_it_suits(gather_columns(data.features, columns))
    parameters = _parameters(options, largest_index)
    y: Any = data.labels
    labels = None
    if svm_type in CLASSIFIERS:
        labels, y = _number_classes(data, path)
        parameters |= _class_parameters(options, labels, np.bincount(y))
    estimator = ESTIMATOR_OF[svm_type](**parameters)
    return LibsvmJob(svm_type, estimator, X, y, labels, columns, bool(options.probability))


def _parameters(options: TrainOptions, largest_index: int) -> dict[str, Any]:
    """The estimator's parameters, other than those that only a classifier has.

    LIBSVM ignores a flag that the type or the kernel has no use for, whatever its value.
    """
    kernel = KERNEL_NAMES[options.kernel]
    parameters: dict[str, Any] = {
        "kernel": kernel,
        "tol": options.tol,
        "shrinking": bool(options.shrinking),
        "device": options.device,
    }
    for name in KERNEL_PARAMETERS[kernel]:
        parameters[name] = getattr(options, name)
    if parameters.get("gamma") == 0:
        parameters["gamma"] = 1 / max(1, largest_index)
    if options.uses_cost:
        parameters["C"] = options.cost
    if options.uses_nu:
        parameters["nu"] = options.nu
    if options.uses_epsilon:
        parameters["epsilon"] = options.epsilon
    if options.cache_size is not None:
        parameters["cache_size"] = options.cache_size
    return parameters


def _number_classes(data: LibsvmData, path: str) -> tuple[Ints, Ints]:
    """Return the labels in LIBSVM's order, and each row's position among them."""
    is_too_large = (data.labels < -(2**31)) | (data.labels >= 2**31)
    wrong = np.flatnonzero((data.labels % 1 != 0) | is_too_large)
    if len(wrong) > 0:
        label = data.labels[wrong[0]]
        cause = f"the class label {label} is not a whole number of 32 bits. {_FOR_REGRESSION}"
        raise LineError(path, data.line_numbers[wrong[0]], cause)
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
    # LIBSVM lists the classes as they first appear, except that +1 comes before -1.
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else np.argsort(first_rows)
    return labels[order].astype(np.int64), np.argsort(order)[codes]


def _class_parameters(options: TrainOptions, labels: Ints, counts: Ints) -> dict[str, Any]:
    """The parameters that only a classifier has. `counts` has the number of rows in each class."""
    parameters: dict[str, Any] = {"probability": bool(options.probability), "random_state": SEED}
    for label in options.weights:
        if label not in labels:
            warn(f"class label {label} specified in weight is not found")
    if SVM_TYPES[options.svm_type] == "nu_svc":
        if options.nu * (counts.min() + counts.max()) / 2 > counts.min():
            largest = 2 * counts.min() / (counts.min() + counts.max())
            raise ValueError(f"specified nu is infeasible\nThese classes allow up to {largest:g}")
    elif options.weights:
        weights = [options.weights.get(label, 1.0) for label in labels.tolist()]
        parameters["class_weight"] = dict(enumerate(weights))
    return parameters
