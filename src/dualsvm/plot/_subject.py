"""Finding the SVM inside whatever the user has fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from dualsvm._estimators.base import BaseSVM
from dualsvm._estimators.width import at_one_width
from dualsvm._explain.diagnosis import names_of_pairs
from dualsvm._explain.shapley import has_kernel
from dualsvm._io.saved_model import is_table_model
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Matrix
from dualsvm.plot._canvas import class_name


@dataclass(frozen=True)
class Subject:
    """A fitted SVM, and the way from the user's data to what it learnt."""

    estimator: BaseSVM
    transform: Callable[[Any], Matrix] | None = None
    target_units: tuple[float, float] = (0.0, 1.0)  # it learnt (y - centre) / scale

    @property
    def model(self) -> Model:
        return self.estimator._fitted()

    @property
    def has_kernel(self) -> bool:
        return has_kernel(self.estimator)

    def prepared(self, X: Any) -> Any:
        return X if self.transform is None else self.transform(X)

    def rows(self, X: Any) -> Matrix:
        if not self.has_kernel:
            return self.estimator._checked_rows(self.prepared(X))
        return self.estimator._model_and_rows(self.prepared(X))[1]

    def as_wide_as(self, X: Any) -> "Subject":
        """A model from a LIBSVM file may have fewer features than X."""
        if not (self.has_kernel and self.model.open_width):
            return self
        return replace(
            self, estimator=at_one_width(self.estimator, self.model, self.prepared(X))[0]
        )

    def encoded(self, y: Any) -> Any:
        if y is None or self.target_units == (0.0, 1.0):
            return y
        centre, scale = self.target_units
        return (np.asarray(y, np.float64) - centre) / scale

    def decoded(self, values: Any) -> Any:
        centre, scale = self.target_units
        return values * scale + centre


def subject_of(model: Any) -> Subject:
    if isinstance(model, BaseSVM):
        model._fitted()
        return Subject(model)
    if type(model).__name__ in ("LinearSVC", "LinearSVR"):
        raise TypeError(
            f"The plots show support vectors, and a {type(model).__name__} keeps none. Fit "
            f"{type(model).__name__[-3:]}(kernel='linear'), or use shapley_values or diagnose."
        )
    if is_table_model(model):
        target = model._description.target
        return Subject(
            subject_of(model.estimator).estimator, model.transform, (target.centre, target.scale)
        )
    if hasattr(model, "best_estimator_"):
        return subject_of(model.best_estimator_)
    if isinstance(model, Pipeline):
        last = subject_of(model[-1])
        if len(model) == 1:
            return last
        return Subject(last.estimator, lambda X: last.prepared(model[:-1].transform(X)))
    raise TypeError(
        "Expected a fitted dualsvm estimator, or a pipeline or search that ends in one, but got "
        f"a {type(model).__module__}.{type(model).__name__}."
    )


def find_pair(model: Model, pair: Any) -> int:
    """The number of the decision function between two classes, given in either order."""
    if model.classes is None:
        raise ValueError("pair chooses two classes, and this model has none. Leave it out.")
    wanted = set(pair) if isinstance(pair, tuple | list | np.ndarray) else None
    for place, names in enumerate(names_of_pairs(model)):
        if set(names) == wanted:
            return place
    example = names_of_pairs(model)[0]
    raise ValueError(f"pair must be two of the model's classes, such as {example}; got {pair!r}.")


def pair_title(names: tuple[Any, Any]) -> str:
    return f"{class_name(names[0], 24)} against {class_name(names[1], 24)}"
