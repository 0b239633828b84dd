"""The usual metrics for many fits at once. scikit-learn's checks take longer than a small fit.

Each takes `y` and a response of shape (n_fits, n_rows), and weights of shape (n_rows,) or None.
It returns a score for each fit, and NaN where scikit-learn's metric would warn or fail.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from dualsvm._runtime.types import Floats


def _mean(values: NDArray[Any], weights: Floats | None) -> Floats:
    if weights is None:
        return np.asarray(values.sum(axis=1) / values.shape[1])
    return np.asarray((values * weights).sum(axis=1) / weights.sum())


def _accuracy(y: NDArray[Any], predicted: NDArray[Any], weights: Floats | None) -> Floats:
    return _mean(y == predicted, weights)


def _balanced_accuracy(y: NDArray[Any], predicted: NDArray[Any], weights: Floats | None) -> Floats:
    classes = np.unique(y)
    is_right = y == predicted
    recalls = np.empty((len(y), len(classes)))
    for code, label in enumerate(classes):
        is_member = y == label
        shares = np.where(is_member, 1.0 if weights is None else weights, 0.0)
        recalls[:, code] = np.where(is_right, shares, 0.0).sum(axis=1) / shares.sum(axis=1)
    is_usual = np.isin(predicted, classes).all(axis=1) & (len(classes) > 1)
    return np.where(is_usual, recalls.mean(axis=1), np.nan)


def _roc_auc(y: NDArray[Any], decisions: Floats, weights: Floats | None) -> Floats:
    """The Mann-Whitney statistic."""
    classes = np.unique(y)
    if weights is not None or len(classes) != 2 or decisions.ndim != 2:
        return np.full(len(y), np.nan)
    is_positive = y == classes[1]
    n_positive = is_positive.sum(axis=1)
    n_pairs = n_positive * (y.shape[1] - n_positive)
    rank_sums = np.where(is_positive, rankdata(decisions, axis=1), 0.0).sum(axis=1)
    return np.asarray((rank_sums - n_positive * (n_positive + 1) / 2) / n_pairs)


def _neg_squared_error(y: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    return -_mean((y - predicted) ** 2, weights)


def _neg_root_squared_error(y: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    return -np.sqrt(_mean((y - predicted) ** 2, weights))


def _neg_absolute_error(y: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    return -_mean(np.abs(y - predicted), weights)


def _r2(y: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    y = y.astype(np.float64, copy=False)
    variance = _mean((y - _mean(y, weights)[:, None]) ** 2, weights)
    return np.where(variance > 0, 1 - _mean((y - predicted) ** 2, weights) / variance, np.nan)


class QuickMetric(NamedTuple):
    function: Callable[[NDArray[Any], NDArray[Any], Floats | None], Floats]
    is_for_classes: bool
    method: str = "predict"


QUICK_METRICS = {
    "accuracy": QuickMetric(_accuracy, is_for_classes=True),
    "balanced_accuracy": QuickMetric(_balanced_accuracy, is_for_classes=True),
    "roc_auc": QuickMetric(_roc_auc, is_for_classes=True, method="decision_function"),
    "neg_mean_squared_error": QuickMetric(_neg_squared_error, is_for_classes=False),
    "neg_root_mean_squared_error": QuickMetric(_neg_root_squared_error, is_for_classes=False),
    "neg_mean_absolute_error": QuickMetric(_neg_absolute_error, is_for_classes=False),
    "r2": QuickMetric(_r2, is_for_classes=False),
}
