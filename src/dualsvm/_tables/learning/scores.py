"""Scoring predictions, beside those of a model that knows nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics

from dualsvm._runtime.types import Floats, Ints
from dualsvm._tables.columns.target import Labels, Task

LOWER_IS_BETTER = {"rmse", "mae"}
_TITLES = {
    "balanced_accuracy": "balanced accuracy",
    "f1_macro": "F1, mean over classes",
    "f1": "F1 of the rarer class",
    "roc_auc": "ROC AUC",
    "r2": "R²",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
}


class Predictions(NamedTuple):
    values: Labels
    decisions: Floats | None = None  # with two classes: positive for the second


class HeldOut(NamedTuple):
    """What cross-validation made of each training row. `predicted` is NaN if no fold held it out.

    A class is its place among the model's. `lead` is how far the row's own class was ahead of the
    best other, or for two classes y f(x). For anomalies it is the score, and the others are 0.
    """

    actual: Floats
    predicted: Floats
    lead: Floats

    @property
    def rows(self) -> Ints:
        return np.flatnonzero(~np.isnan(self.predicted))

    def checked(self, n_rows: int, n_classes: int | None) -> "HeldOut":
        """As read from a file."""
        is_sound = all(
            isinstance(part, np.ndarray) and part.shape == (n_rows,) and part.dtype == float
            for part in self
        )
        if is_sound and n_classes is not None:
            codes = np.append(self.actual, self.predicted[self.rows])
            is_sound = bool(np.isin(codes, np.arange(n_classes)).all())
        if not (is_sound and np.isfinite(self.actual).all() and not np.isinf(self[1:]).any()):
            raise ValueError("the held-out values are damaged")
        return self


def leads(decisions: Floats, own: Ints) -> Floats:
    """From `decision_function`'s values, and each row's place among its classes; NaN for -1."""
    if decisions.ndim == 1:
        return np.where(own < 0, np.nan, np.where(own == 1, decisions, -decisions))
    is_own = own[:, None] == np.arange(decisions.shape[1])
    rival = np.where(is_own, -np.inf, decisions).max(axis=1)
    return np.where(own < 0, np.nan, decisions[np.arange(len(own)), own] - rival)


def _recalls(confusion: Ints) -> Floats:
    present = confusion.sum(axis=1) > 0
    return np.diag(confusion)[present] / confusion.sum(axis=1)[present]


def _f1(confusion: Ints) -> Floats:
    claimed = confusion.sum(axis=0) + confusion.sum(axis=1)
    return np.where(claimed > 0, 2 * np.diag(confusion) / np.maximum(claimed, 1), np.nan)


# These work on the confusion table, so that a class which is never predicted needs no warning.
_OF_CLASSES: dict[str, Callable[[Ints], float]] = {
    "balanced_accuracy": lambda confusion: _recalls(confusion).mean(),
    "accuracy": lambda confusion: np.trace(confusion) / confusion.sum(),
    "f1_macro": lambda confusion: float(np.nanmean(_f1(confusion))),
}
_OF_VALUES: dict[str, Callable[[Floats, Floats], float]] = {
    "r2": lambda y, values: metrics.r2_score(y, values) if len(y) > 1 else np.nan,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
}


def metric_title(metric: str) -> str:
    return _TITLES.get(metric, metric)


def beats(score: float, other: float, metric: str) -> bool:
    return score < other if metric in LOWER_IS_BETTER else score > other


def choose_metric(asked: str | None, task: Task, y: Labels) -> str:
    """Check the user's metric against the task, or give the task's default."""
    if task == "anomaly":
        if asked is not None:
            raise ValueError("--metric needs a target, and anomalies are found without one")
        return "false_alarms"
    names = list(_OF_VALUES if task == "regression" else _OF_CLASSES)
    if task == "classification" and len(pd.unique(y)) == 2:
        names += ["f1", "roc_auc"]
    name = (asked or names[0]).lower().replace("-", "_").replace(" ", "_")
    if name not in names:
        raise ValueError(f"--metric {asked} does not suit this {task}. Use {', '.join(names)}")
    return name


def confusion_table(y: Labels, predicted: Labels, classes: Labels) -> Ints:
    """Counts, with a row for each true class and a column for each predicted one."""
    index, count = pd.Index(classes), len(classes)
    pairs = index.get_indexer(y) * count + index.get_indexer(predicted)
    return np.bincount(pairs, minlength=count**2).reshape(count, count)


def measure(y: Labels, predictions: Predictions, classes: Labels | None) -> dict[str, float]:
    """Every metric that is defined for these rows. Regression has no `classes`."""
    if classes is None:
        scores = {name: score(y, predictions.values) for name, score in _OF_VALUES.items()}
    else:
        confusion = confusion_table(y, predictions.values, classes)
        scores = {name: score(confusion) for name, score in _OF_CLASSES.items()}
        counts = confusion.sum(axis=1)
        if len(classes) == 2 and counts.all():
            scores["f1"] = _f1(confusion)[int(counts[1] <= counts[0])]  # of the rarer class
            if predictions.decisions is not None:
                scores["roc_auc"] = metrics.roc_auc_score(y == classes[1], predictions.decisions)
    return {name: float(score) for name, score in scores.items() if np.isfinite(score)}


def trivial_predictions(y: Labels, task: Task) -> Predictions:
    """The best constant: the commonest class, or the mean."""
    if task == "regression":
        return Predictions(np.full(len(y), y.mean()))
    classes, counts = np.unique(y, return_counts=True)
    return Predictions(classes[np.full(len(y), counts.argmax())], np.zeros(len(y)))


@dataclass(frozen=True)
class Scores:
    model: dict[str, float]
    baseline: dict[str, float]
    constant: object  # what the baseline predicts
    classes: Labels | None
    confusion: Ints | None

    @classmethod
    def of(cls, y: Labels, predictions: Predictions, classes: Labels | None) -> "Scores":
        trivial = trivial_predictions(y, "regression" if classes is None else "classification")
        return cls(
            model=measure(y, predictions, classes),
            baseline=measure(y, trivial, classes),
            constant=trivial.values[:1].tolist()[0],
            classes=classes,
            confusion=None if classes is None else confusion_table(y, predictions.values, classes),
        )

    @property
    def recalls(self) -> dict[object, float]:
        """The share of each class's rows that were given that class."""
        if self.classes is None or self.confusion is None:
            return {}
        present = self.classes[self.confusion.sum(axis=1) > 0]
        return dict(zip(present.tolist(), _recalls(self.confusion).tolist(), strict=True))

    def beats_baseline(self, metric: str) -> bool:
        return beats(self.model[metric], self.baseline[metric], metric)
