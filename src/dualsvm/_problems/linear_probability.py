"""Probabilities for LinearSVC, fitted to held-out decision values.

Two classes get Platt's sigmoid. More get a softmax with a slope and a shift for each class (vector
scaling: Guo et al., ICML 2017), which are drawn towards a common slope and no shift.
"""

from collections.abc import Callable

import numpy as np

from dualsvm._problems.sigmoid import sigmoids_of
from dualsvm._runtime.types import Bools, Floats, Ints

N_FOLDS = 5


class LinearFolds:
    """Stratified folds of the rows that have weight. `codes` are the rows' class indices."""

    def __init__(self, codes: Ints, weights: Floats, generator: np.random.Generator) -> None:
        order = generator.permutation(len(codes))
        order = order[weights[order] > 0]
        order = order[np.argsort(codes[order], kind="stable")]
        self.fold_of = np.zeros(len(codes), np.int64)
        self.fold_of[order] = np.arange(len(order)) % N_FOLDS
        self.n_folds = min(N_FOLDS, len(order))
        self._codes = codes
        self._weights = weights
        self._class_totals = np.bincount(codes, weights)
        self._is_small = np.bincount(codes[order], minlength=len(self._class_totals)) < N_FOLDS

    def training_weights(self, fold: int) -> Floats:
        """The rows' weights in the fit that holds this fold out."""
        weights = np.where(self.fold_of == fold, 0.0, self._weights)
        # Holding out a row of a small class would tip the balance against that very class, so
        # its other rows make up for the lost weight.
        kept_totals = np.bincount(self._codes, weights)
        usual_totals = self._class_totals * (1 - 1 / N_FOLDS)
        factors = np.ones(len(kept_totals))
        np.divide(usual_totals, kept_totals, out=factors, where=self._is_small & (kept_totals > 0))
        return weights * factors[self._codes]


def held_out_values(
    codes: Ints,
    weights: Floats,
    generator: np.random.Generator,
    fit_fold: Callable[[Floats, int], Floats],
) -> Floats:
    """Each row's decision values under a model that was fitted without it.

    `fit_fold` takes the rows' weights and the number of the fold, and returns all rows' values.
    """
    folds = LinearFolds(codes, weights, generator)
    values = fit_fold(folds.training_weights(0), 0)
    for fold in range(1, folds.n_folds):
        is_held_out = folds.fold_of == fold
        values[is_held_out] = fit_fold(folds.training_weights(fold), fold)[is_held_out]
    return values


def rarest_labels(is_present: Bools) -> Ints:
    """Each row's rarest label, or one more than the last if it has none, to stratify folds by.

    `is_present` is (n_labels, n_rows).
    """
    n_labels, n_rows = is_present.shape
    rarest = np.full(n_rows, n_labels)
    for label in np.argsort(-is_present.sum(axis=1), kind="stable"):
        rarest[is_present[label]] = label
    return rarest


def label_calibration(values: Floats, is_present: Bools, weights: Floats) -> tuple[Floats, Floats]:
    """Each label's slope A and shift B, from `values` of shape (n_rows, n_labels)."""
    slopes = np.empty(len(is_present))
    shifts = np.empty(len(is_present))
    for label, column in enumerate(is_present):
        slope, shift = calibration_of(values[:, [label]], column.astype(np.int64), weights)
        slopes[label] = slope[0]
        shifts[label] = shift[0]
    return slopes, shifts


def calibration_of(values: Floats, codes: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """The slope A and the shift B for each column of `values`, which is (n_rows, n_functions)."""
    if values.shape[1] == 1:
        signs = np.where(codes == 1, 1.0, -1.0)
        sigmoids = sigmoids_of(values[:, 0], signs, weights, starts=np.array([0, len(codes)]))
        return sigmoids[:, 0].copy(), sigmoids[:, 1].copy()

    from scipy.optimize import minimize  # It is slow to load.

    centre = np.average(values.mean(axis=1), weights=weights)
    variance = np.average(np.square(values - centre).mean(axis=1), weights=weights)
    spread = np.sqrt(variance) if variance > 0 else 1.0
    loss = _SoftmaxLoss((values - centre) / spread, codes, weights)
    # The common slope must not be negative, though by chance the held-out values may point the
    # wrong way. The other parameters are free.
    bounds = [(0, None)] + [(None, None)] * (loss.n_parameters - 1)
    start = np.zeros(loss.n_parameters)
    result = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-7})
    slopes, shifts, _ = loss.unpacked(result.x)
    return -slopes / spread, slopes * centre / spread - shifts


class _SoftmaxLoss:
    """The cross-entropy of the softmax, with a unit normal prior on the classes' own parameters.

    The parameters are the common slope, each class's departure from it, and each class's shift.
    Each is scaled by the root of its curvature's size, so that the optimiser finds them alike.
    """

    def __init__(self, values: Floats, codes: Ints, weights: Floats) -> None:
        self._values = values
        self._weights = weights
        self._n_classes = values.shape[1]
        self.n_parameters = 1 + 2 * self._n_classes

        # Platt's softened targets keep the slope finite where every held-out row is right.
        n_rivals = self._n_classes - 1
        rival_targets = weights / (weights.sum() + 2) / n_rivals
        targets = np.broadcast_to(rival_targets[:, None], values.shape).copy()
        targets[np.arange(len(codes)), codes] = weights - n_rivals * rival_targets
        # The loss needs only these two sums of the targets for each class.
        self._target_moments = np.einsum("ij,ij->j", targets, values)
        self._target_totals = targets.sum(axis=0)

        # A parameter's curvature is about the weight of the rows that it affects, and the prior
        # adds 1 to that of a class's own slope and shift.
        class_totals = np.bincount(codes, weights, self._n_classes)
        own_curvatures = 1 + class_totals
        curvatures = np.concatenate([[class_totals.sum()], own_curvatures, own_curvatures])
        self._units = np.sqrt(curvatures)

    def unpacked(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """The classes' slopes, their shifts, and all the parameters that have the prior."""
        parameters = point / self._units
        slopes = parameters[0] + parameters[1 : self._n_classes + 1]
        shifts = parameters[self._n_classes + 1 :]
        return slopes, shifts, parameters[1:]

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The loss and its gradient. One array serves for each stage, since it may be large."""
        slopes, shifts, departures = self.unpacked(point)
        logits = self._values * slopes + shifts
        largest = logits.max(axis=1)
        logits -= largest[:, None]
        odds = np.exp(logits, out=logits)
        sums = odds.sum(axis=1)
        loss = self._weights @ (largest + np.log(sums))
        loss = loss - self._target_moments @ slopes - self._target_totals @ shifts

        row_factors = self._weights / sums
        by_shift = row_factors @ odds - self._target_totals
        odds *= self._values
        by_slope = row_factors @ odds - self._target_moments
        gradient = np.concatenate([[by_slope.sum()], np.append(by_slope, by_shift) + departures])
        return float(loss + departures @ departures / 2), gradient / self._units
