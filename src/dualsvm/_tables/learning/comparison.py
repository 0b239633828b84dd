"""Telling whether one set of held-out predictions is better than another, or only luckier."""

from typing import NamedTuple

import numpy as np

from dualsvm._runtime.types import Floats, Ints
from dualsvm._tables.learning.scores import LOWER_IS_BETTER, HeldOut, measure

_REGRESSION_LOSSES = {"r2": np.square, "rmse": np.square, "mae": np.abs}


class Difference(NamedTuple):
    """The mean losses of two models on the same rows, and the standard error of their difference.

    The loss is the rate of errors, or in regression the error as a share of the baseline's.
    """

    loss: float
    other_loss: float
    standard_error: float

    @property
    def gain(self) -> float:
        return self.other_loss - self.loss

    def exceeds(self, n_standard_errors: float) -> bool:
        return self.gain > n_standard_errors * self.standard_error


class MetricJudge(NamedTuple):
    """Compares predictions by a metric. Rows of equal `groups` count as one observation."""

    metric: str
    groups: Ints | None

    def signed_score(self, held_out: HeldOut) -> float:
        """The score, with its sign such that higher is better."""
        score = measure(held_out, self.metric)
        if np.isnan(score):
            return -np.inf
        return -score if self.metric in LOWER_IS_BETTER else score

    def compare(self, held_out: HeldOut, other: HeldOut) -> Difference:
        rows = np.intersect1d(held_out.rows, other.rows, assume_unique=True)
        if not len(rows):
            return Difference(0.0, 0.0, np.inf)
        actual = held_out.actual[rows]
        losses = self._losses(actual, held_out.predicted[rows])
        other_losses = self._losses(actual, other.predicted[rows])
        weights = self._weights(actual)
        gains = other_losses - losses
        deviations: np.ndarray = weights * (gains - weights @ gains)
        if self.groups is not None:
            deviations = np.bincount(self.groups[rows], weights=deviations)
        return Difference(
            loss=float(weights @ losses),
            other_loss=float(weights @ other_losses),
            standard_error=float(np.linalg.norm(deviations)),
        )

    def _losses(self, actual: Floats, predicted: Floats) -> Floats:
        if self.metric not in _REGRESSION_LOSSES:
            return np.where(actual == predicted, 0.0, 1.0)
        loss_of = _REGRESSION_LOSSES[self.metric]
        baseline_loss = loss_of(actual - actual.mean()).mean()
        return loss_of(actual - predicted) / (baseline_loss or 1.0)

    def _weights(self, actual: Floats) -> Floats:
        """Each row's share in the mean loss.

        F1 and ROC AUC are no sums over rows. The balanced rate of errors stands in for them,
        because it too gives a rare class its due.
        """
        if self.metric == "accuracy" or self.metric in _REGRESSION_LOSSES:
            return np.full(len(actual), 1 / len(actual))
        _, codes, counts = np.unique(actual, return_inverse=True, return_counts=True)
        return 1 / (counts[codes] * len(counts))
