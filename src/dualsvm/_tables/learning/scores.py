"""Scoring predictions, beside those of a model that knows nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics

from dualsvm._runtime.types import Floats, Ints
from dualsvm._tables.columns.target import Labels, Task

LOWER_IS_BETTER = {"rmse", "mae"}
# The first metric of each task is its default.
_REGRESSION_METRICS = ["r2", "rmse", "mae"]
_CLASS_METRICS = ["balanced_accuracy", "accuracy", "f1_macro"]
_TWO_CLASS_METRICS = ["f1", "roc_auc"]
_TITLES = {
    "balanced_accuracy": "balanced accuracy",
    "f1_macro": "F1, mean over classes",
    "f1": "F1 of the rarer class",
    "roc_auc": "ROC AUC",
    "r2": "R²",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
}


class HeldOut(NamedTuple):
    """What cross-validation made of each training row. `predicted` is NaN if no fold held it out.

    A class is its index among the model's. `lead` is how far the row's own class was ahead of the
    best other, or for two classes y f(x). For anomalies it is the score, and the others are 0.
    """

    actual: Floats
    predicted: Floats
    lead: Floats

    @property
    def rows(self) -> Ints:
        return np.flatnonzero(~np.isnan(self.predicted))

    def with_rows_of(self, other: "HeldOut", rows: Ints) -> "HeldOut":
        """A copy in which these rows have the predictions of `other`."""
        predicted = self.predicted.copy()
        lead = self.lead.copy()
        predicted[rows] = other.predicted[rows]
        lead[rows] = other.lead[rows]
        return HeldOut(self.actual, predicted, lead)

    def checked(self, n_rows: int, n_classes: int | None) -> "HeldOut":
        """Refuse values from a file that cross-validation could not have given."""
        is_sound = all(
            isinstance(part, np.ndarray) and part.shape == (n_rows,) and part.dtype == float
            for part in self
        )
        if is_sound and n_classes is not None:
            codes = np.append(self.actual, self.predicted[self.rows])
            is_sound = bool(np.isin(codes, np.arange(n_classes)).all())
        if is_sound:
            has_infinity = np.isinf(self.predicted).any() or np.isinf(self.lead).any()
            is_sound = bool(np.isfinite(self.actual).all()) and not has_infinity
        if not is_sound:
            raise ValueError("the held-out values are damaged")
        return self


def leads(decisions: Floats, own: Ints) -> Floats:
    """Each row's lead, from `decision_function`'s values and the index of the row's class.

    The lead is NaN where the index is -1, which marks a class that the model does not know.
    """
    if decisions.ndim == 1:
        return np.where(own < 0, np.nan, np.where(own == 1, decisions, -decisions))
    is_own = own[:, None] == np.arange(decisions.shape[1])
    best_other = np.where(is_own, -np.inf, decisions).max(axis=1)
    return np.where(own < 0, np.nan, decisions[np.arange(len(own)), own] - best_other)


def metric_title(metric: str) -> str:
    return _TITLES.get(metric, metric)


def format_score(score: float, metric: str) -> str:
    if metric not in LOWER_IS_BETTER:
        return f"{score:z.3f}"
    return f"{score:,.0f}" if 1000 <= score < 1e12 else f"{score:#.4g}"


def beats(score: float, other: float, metric: str) -> bool:
    return score < other if metric in LOWER_IS_BETTER else score > other


def _metric_names(n_classes: int | None) -> list[str]:
    if n_classes is None:
        return _REGRESSION_METRICS
    return _CLASS_METRICS + _TWO_CLASS_METRICS if n_classes == 2 else _CLASS_METRICS


def choose_metric(asked: str | None, task: Task, y: Labels) -> str:
    """Check the user's metric against the task, or give the task's default."""
    if task == "anomaly":
        if asked is not None:
            raise ValueError("--metric needs a target, and anomalies are found without one")
        return "false_alarms"
    names = _metric_names(None if task == "regression" else len(pd.unique(y)))
    name = (asked or names[0]).lower().replace("-", "_").replace(" ", "_")
    if name not in names:
        raise ValueError(f"--metric {asked} does not suit this {task}. Use {', '.join(names)}")
    return name


def _balanced_accuracy(actual: Ints, predicted: Ints) -> float:
    """`balanced_accuracy_score` gives the same, but warns of a predicted class that no row has."""
    return metrics.recall_score(actual, predicted, labels=np.unique(actual), average="macro")


def _f1_macro(actual: Ints, predicted: Ints) -> float:
    return metrics.f1_score(actual, predicted, average="macro")


def _f1_of_rarer_class(actual: Ints, predicted: Ints) -> float:
    rarer = 1 if np.mean(actual) <= 0.5 else 0
    return metrics.f1_score(actual, predicted, pos_label=rarer)


_FUNCTIONS: dict[str, Callable[[Labels, Labels], float]] = {
    "balanced_accuracy": _balanced_accuracy,
    "accuracy": metrics.accuracy_score,
    "f1_macro": _f1_macro,
    "f1": _f1_of_rarer_class,
    "r2": metrics.r2_score,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
}


def measure(held_out: HeldOut, metric: str) -> float:
    """One score over the rows that have a prediction. It is NaN if they do not define it."""
    rows = held_out.rows
    actual = held_out.actual[rows]
    if not len(rows) or (metric == "r2" and len(rows) < 2):
        return np.nan
    if metric in _TWO_CLASS_METRICS and np.ptp(actual) == 0:
        return np.nan
    predicted = held_out.predicted[rows]
    if metric in _REGRESSION_METRICS:
        return float(_FUNCTIONS[metric](actual, predicted))
    if metric != "roc_auc":
        # scikit-learn checks labels far more quickly if they are integers.
        return float(_FUNCTIONS[metric](actual.astype(int), predicted.astype(int)))
    lead = held_out.lead[rows]
    if np.isnan(lead).any():
        return np.nan
    return float(metrics.roc_auc_score(actual, np.where(actual == 1, lead, -lead)))


def measure_each(records: Iterable[HeldOut], metric: str) -> list[float]:
    """The scores of several models of the same rows. Those that predict alike are scored once."""
    known: dict[bytes, float] = {}
    scores = []
    for held_out in records:
        key = (held_out.lead if metric == "roc_auc" else held_out.predicted).tobytes()
        if key not in known:
            known[key] = measure(held_out, metric)
        scores.append(known[key])
    return scores


def _measure_all(held_out: HeldOut, n_classes: int | None) -> dict[str, float]:
    scores = {metric: measure(held_out, metric) for metric in _metric_names(n_classes)}
    return {metric: score for metric, score in scores.items() if np.isfinite(score)}


def confusion_table(actual: Ints, predicted: Ints, n_classes: int) -> Ints:
    """Counts, with a row for each true class and a column for each predicted one."""
    return metrics.confusion_matrix(actual, predicted, labels=np.arange(n_classes))


@dataclass(frozen=True)
class TableScores:
    """The baseline always predicts `constant`: the commonest class, or the mean."""

    model: dict[str, float]
    baseline: dict[str, float]
    constant: object
    classes: Labels | None
    confusion: Ints | None

    @classmethod
    def of(cls, held_out: HeldOut, classes: Labels | None) -> "TableScores":
        """Regression has no `classes`."""
        rows = held_out.rows
        actual = held_out.actual[rows]
        if classes is None:
            n_classes = None
            guess = float(actual.mean())
            constant: object = guess
            confusion = None
        else:
            n_classes = len(classes)
            codes = actual.astype(int)
            guess = int(np.bincount(codes).argmax())
            constant = classes.tolist()[guess]
            confusion = confusion_table(codes, held_out.predicted[rows].astype(int), n_classes)
        guesses = HeldOut(actual, np.full(len(rows), float(guess)), np.zeros(len(rows)))
        return cls(
            model=_measure_all(held_out, n_classes),
            baseline=_measure_all(guesses, n_classes),
            constant=constant,
            classes=classes,
            confusion=confusion,
        )

    @property
    def recalls(self) -> dict[object, float]:
        """The share of each class's rows that were given that class."""
        if self.classes is None or self.confusion is None:
            return {}
        counts = self.confusion.sum(axis=1)
        return {
            label: float(self.confusion[code, code] / counts[code])
            for code, label in enumerate(self.classes.tolist())
            if counts[code]
        }

    def beats_baseline(self, metric: str) -> bool:
        return beats(self.model[metric], self.baseline[metric], metric)
