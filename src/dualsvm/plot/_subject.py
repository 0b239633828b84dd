"""Finding the SVM inside whatever the user has fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from dualsvm._estimators.kernel_base import KernelEstimator
from dualsvm._estimators.pipelines import where_wrapped
from dualsvm._estimators.width import at_one_width
from dualsvm._explain.diagnosis import names_of_pairs
from dualsvm._explain.shapley import has_kernel
from dualsvm._io.saved_model import is_table_model
from dualsvm._problems.model import Model
from dualsvm._problems.outputs import require_one_output
from dualsvm._runtime.types import Matrix
from dualsvm.plot._canvas import class_name


@dataclass(frozen=True)
class Subject:
    """What a plot is about: a fitted SVM, and the way from the user's data to the SVM's own.

    `transform` makes the SVM's rows from the user's. `target_units` is (centre, scale), where the
    SVM was fitted on (y - centre) / scale.
    """

    estimator: KernelEstimator
    transform: Callable[[Any], Matrix] | None = None
    target_units: tuple[float, float] = (0.0, 1.0)

    @property
    def model(self) -> Model:
        return self.estimator._fitted()

    @property
    def has_kernel(self) -> bool:
        return has_kernel(self.estimator)

    @property
    def target_scale(self) -> float:
        return self.target_units[1]

    def prepared(self, X: Any) -> Any:
        """X after the steps that come before the SVM."""
        return X if self.transform is None else self.transform(X)

    def rows(self, X: Any) -> Matrix:
        """X, prepared and then checked as the SVM's `predict` would check it."""
        if not self.has_kernel:
            return self.estimator._checked_rows(self.prepared(X))
        _, rows = self.estimator._model_and_rows(self.prepared(X))
        return rows

    def as_wide_as(self, X: Any) -> "Subject":
        """The subject with X's number of features. A model from a LIBSVM file may have fewer."""
        if not (self.has_kernel and self.model.open_width):
            return self
        estimator, _ = at_one_width(self.estimator, self.model, self.prepared(X))
        return replace(self, estimator=estimator)

    def encoded(self, y: Any) -> Any:
        """The user's targets in the SVM's units."""
        if y is None or self.target_units == (0.0, 1.0):
            return y
        centre, scale = self.target_units
        return (np.asarray(y, np.float64) - centre) / scale

    def decoded(self, values: Any) -> Any:
        """The SVM's values in the units of the user's targets."""
        centre, scale = self.target_units
        return values * scale + centre


def subject_of(model: Any) -> Subject:
    """Find the kernel SVM in an estimator, a table model, a search or a Pipeline."""
    if isinstance(model, KernelEstimator):
        require_one_output(model._fitted(), "A plot")
        return Subject(model)
    if type(model).__name__ in ("LinearSVC", "LinearSVR"):
        raise TypeError(
            f"The plots show support vectors, and a {type(model).__name__} keeps none. Fit "
            f"{type(model).__name__[-3:]}(kernel='linear'), or use shapley_values or diagnose."
        )
    if is_table_model(model):
        target = model._description.target
        estimator = subject_of(model.estimator).estimator
        return Subject(estimator, model.transform, target_units=(target.centre, target.scale))
    if hasattr(model, "best_estimator_"):
        return subject_of(model.best_estimator_)
    if isinstance(model, Pipeline):
        last = subject_of(model[-1])
        if len(model) == 1:
            return last
        return Subject(last.estimator, lambda X: last.prepared(model[:-1].transform(X)))
    raise TypeError(
        "Expected a fitted dualsvm estimator, or a pipeline or search that ends in one, but got "
        f"a {type(model).__module__}.{type(model).__name__}.{where_wrapped(model)}"
    )


def find_pair(model: Model, pair: Any) -> int:
    """The index of the decision function between two classes, given in either order."""
    if model.classes is None:
        raise ValueError("pair chooses two classes, and this model has none. Leave it out.")
    wanted = set(pair) if isinstance(pair, tuple | list | np.ndarray) else None
    for pair_id, names in enumerate(names_of_pairs(model)):
        if set(names) == wanted:
            return pair_id
    example = names_of_pairs(model)[0]
    raise ValueError(f"pair must be two of the model's classes, such as {example}; got {pair!r}.")


def pair_title(names: tuple[Any, Any]) -> str:
    return f"{class_name(names[0], 24)} against {class_name(names[1], 24)}"
