"""A model measured against some rows, which may or may not be those it was fitted on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from dualsvm._explain.diagnosis import diagnosis_table
from dualsvm._explain.margins import (
    class_codes,
    class_margins,
    training_mismatch,
    values_in_chunks,
)
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._tables.learning.scores import HeldOut, leads
from dualsvm.plot._subject import Subject

Task = Literal["classes", "regression", "outliers"]
MOST_SUSPECTS = 20


class Outcome(NamedTuple):
    """An entry for each row, in the target's own units."""

    predicted: Any  # The class's code, or the function's value.
    # This is y f(x) against the worst rival class, ε − |y − f(x)|, or f(x). It is NaN where the
    # target is missing or unknown. Without any y, a classifier's own prediction stands in for it.
    margins: Floats


@dataclass(frozen=True)
class Study:
    """A model and prepared rows, with the measurements that the report's sections share."""

    subject: Subject
    X: Matrix
    y: Any  # It is in the form that the estimator learnt.
    feature_names: Sequence[object] | None
    target_name: str
    row_names: Sequence[object] | None
    training_row_names: Callable[[Ints], Any] | None
    held_out: HeldOut | None = None  # It is for the training rows, which X may not be.
    training_mean: Floats | None = None  # A linear model keeps no rows, only their mean.

    @property
    def model(self) -> Model:
        return self.subject.model

    @property
    def task(self) -> Task:
        if self.model.classes is not None:
            return "classes"
        return "outliers" if hasattr(self.subject.estimator, "offset_") else "regression"

    @property
    def named_rows(self) -> Matrix:
        """X for the estimator's public methods, which warn if it lacks their feature names."""
        names = self.model.feature_names
        return self.X if names is None else pd.DataFrame(self.X, columns=names)

    @cached_property
    def codes(self) -> Ints:
        return class_codes(self.model, self.y)

    @cached_property
    def targets(self) -> Floats:
        return np.asarray(self.subject.decoded(np.asarray(self.y, np.float64).ravel()))

    @cached_property
    def diagnosis(self) -> pd.DataFrame | None:
        """Only the training rows have one."""
        if not self.subject.has_kernel or training_mismatch(self.model, self.X, self.y):
            return None
        return diagnosis_table(self.model, self.X, self.y, self.subject.estimator._pool())

    @cached_property
    def is_training(self) -> bool:
        if self.subject.has_kernel:
            return self.diagnosis is not None
        if self.training_mean is None or self.X.shape[0] != self.model.shape_fit[0]:
            return False
        mean = np.asarray(self.X.mean(axis=0)).ravel()
        return bool(np.allclose(mean, self.training_mean.ravel(), rtol=1e-9, atol=1e-12))

    @cached_property
    def is_held_out(self) -> bool:
        """Whether each row can be judged by a model that did not see it."""
        if self.held_out is None or not self.is_training:
            return False
        if self.task == "outliers":
            return True
        if self.y is None:
            return False
        actual = self.codes if self.task == "classes" else self.targets
        return bool(
            np.allclose(actual, self.held_out.actual, rtol=1e-9, atol=1e-12 * np.ptp(actual))
        )

    @cached_property
    def verdicts(self) -> Outcome:
        """The held-out outcome if there is one. A row in no fold has a NaN margin and class -1."""
        if self.held_out is None or not self.is_held_out:
            return self.outcome
        actual, predicted, lead = self.held_out
        if self.task == "regression":
            return Outcome(predicted, self.tube - np.abs(actual - predicted))
        return Outcome(np.nan_to_num(predicted, nan=-1).astype(int), lead)

    @cached_property
    def outcome(self) -> Outcome:
        if not self.subject.has_kernel:
            return self._linear_outcome()
        estimator = self.subject.estimator
        chunks = []
        for rows, values in values_in_chunks(self.model, self.X, estimator._pool()):
            if self.task == "classes":
                chunks.append(self._class_outcome(rows, values))
            elif self.task == "outliers":
                margins = self.subject.decoded(estimator._fitted_answers().decisions(values))
                chunks.append(Outcome(values[:, 0], margins))
            else:
                chunks.append(self._fit_outcome(rows, values[:, 0]))
        return Outcome(
            predicted=np.concatenate([chunk.predicted for chunk in chunks]),
            margins=np.concatenate([chunk.margins for chunk in chunks]),
        )

    @property
    def tube(self) -> float:
        """The half-width ε of a regression's tube, in the target's own units."""
        owner = self.model if self.subject.has_kernel else self.subject.estimator
        return (owner.epsilon or 0.0) * self.subject.target_scale

    @cached_property
    def suspects(self) -> Ints:
        """The rows that fall furthest short of the margin, worst first."""
        margins = self.verdicts.margins
        if self.is_held_out:
            rows = np.flatnonzero(margins < 0)
        elif self.diagnosis is None:
            required_margin = 1.0 if self.task == "classes" else 0.0
            rows = np.flatnonzero(margins < required_margin)
        else:
            table = self.diagnosis
            took_part = (table["alpha"] != 0) | (table["slack_multiplier"] > 0)
            falls_short = table["position"].isin(["inside", "misclassified"])
            rows = np.unique(table["row"][took_part & falls_short])
        return rows[np.argsort(margins[rows], kind="stable")]

    def name_of(self, row: int) -> object:
        return row if self.row_names is None else np.asarray(self.row_names)[row]

    def _fit_outcome(self, rows: slice, values: Floats) -> Outcome:
        fit = self.subject.decoded(values)
        targets = np.nan if self.y is None else self.targets[rows]
        return Outcome(fit, self.tube - np.abs(fit - targets))

    def _linear_outcome(self) -> Outcome:
        estimator = self.subject.estimator
        if self.task == "regression":
            return self._fit_outcome(slice(None), estimator.predict(self.named_rows))
        predicted = class_codes(self.model, estimator.predict(self.named_rows))
        own = predicted if self.y is None else self.codes
        return Outcome(predicted, leads(estimator.decision_function(self.named_rows), own))

    def _class_outcome(self, rows: slice, values: Floats) -> Outcome:
        labels = self.subject.estimator._fitted_answers().predictions(values)
        predicted = class_codes(self.model, labels)
        codes = predicted if self.y is None else self.codes[rows]
        margins = class_margins(self.model, values, np.maximum(codes, 0)).min(axis=1)
        return Outcome(predicted, np.where(codes < 0, np.nan, margins))
