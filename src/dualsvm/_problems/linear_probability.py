"""Probabilities for LinearSVC, fitted to held-out decision values.

Two classes get Platt's sigmoid. More get a softmax with a slope and a shift for each class (vector
scaling: Guo et al., ICML 2017), which are drawn towards a common slope and no shift.
"""

from collections.abc import Callable

import numpy as np

from dualsvm._problems.probability import sigmoids_of
from dualsvm._runtime.types import Floats, Ints

N_FOLDS = 5


def held_out_values(
    codes: Ints,
    weights: Floats,
    generator: np.random.Generator,
    fit_fold: Callable[[Floats, int], Floats],
) -> Floats:
    """Each row's decision values under a model that was fitted without it.

    `fit_fold` takes the rows' weights and the number of the fold, and returns all rows' values.
    """
    order = generator.permutation(len(codes))
    order = order[weights[order] > 0]
    order = order[np.argsort(codes[order], kind="stable")]
    fold_of = np.zeros(len(codes), np.int64)
    fold_of[order] = np.arange(len(order)) % N_FOLDS
    class_totals = np.bincount(codes, weights)
    is_small = np.bincount(codes[order], minlength=len(class_totals)) < N_FOLDS

    values = np.empty(0)
    for fold in range(min(N_FOLDS, len(order))):
        is_held_out = fold_of == fold
        fold_weights = np.where(is_held_out, 0.0, weights)
        # Holding out a row of a small class would tip the balance against that very class, so
        # its other rows make up for the lost weight.
        kept_totals = np.bincount(codes, fold_weights)
        factors = np.ones(len(class_totals))
        usual_totals = class_totals * (1 - 1 / N_FOLDS)
        np.divide(usual_totals, kept_totals, out=factors, where=is_small & (kept_totals > 0))
        fold_values = fit_fold(fold_weights * factors[codes], fold)
        if fold == 0:
            values = fold_values
        values[is_held_out] = fold_values[is_held_out]
    return values


def calibration_of(values: Floats, codes: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """A and B for each column of `values`."""
    if values.shape[1] == 1:
        ((a, b),) = sigmoids_of(values[:, 0], 2.0 * codes - 1, weights, np.array([0, len(codes)]))
        return np.array([a]), np.array([b])
    from scipy.optimize import minimize

    n_classes, own = values.shape[1], (np.arange(len(codes)), codes)
    centre = np.average(values.mean(axis=1), weights=weights)
    spread = np.sqrt(np.average(np.square(values - centre).mean(axis=1), weights=weights)) or 1.0
    values, totals = (values - centre) / spread, np.bincount(codes, weights, n_classes)
    # Platt's softened targets keep the slope finite where every held-out row is right.
    doubt = weights / (weights.sum() + 2) / (n_classes - 1)
    targets = np.broadcast_to(doubt[:, None], values.shape).copy()
    targets[own] = weights - (n_classes - 1) * doubt
    wanted = np.einsum("ij,ij->j", targets, values), targets.sum(axis=0)
    units = np.sqrt(np.concatenate([[totals.sum()], 1 + totals, 1 + totals]))

    def unpacked(point: Floats) -> tuple[Floats, Floats, Floats]:
        point = point / units
        return point[0] + point[1 : n_classes + 1], point[n_classes + 1 :], point[1:]

    def loss(point: Floats) -> tuple[float, Floats]:
        slopes, shifts, departures = unpacked(point)
        logits = values * slopes + shifts
        tops = logits.max(axis=1)
        odds = np.exp(np.subtract(logits, tops[:, None], out=logits), out=logits)
        sums = odds.sum(axis=1)
        total = weights @ (tops + np.log(sums)) - wanted[0] @ slopes - wanted[1] @ shifts
        by_shift = (weights / sums) @ odds - wanted[1]
        by_slope = (weights / sums) @ np.multiply(odds, values, out=odds) - wanted[0]
        gradient = np.concatenate([[by_slope.sum()], np.append(by_slope, by_shift) + departures])
        return float(total + departures @ departures / 2), gradient / units

    # Chance alone can make the held-out values point the wrong way.
    limits = [(0, None)] + [(None, None)] * 2 * n_classes
    found = minimize(loss, np.zeros(len(units)), jac=True, bounds=limits, options={"ftol": 1e-7})
    slopes, shifts, _ = unpacked(found.x)
    return -slopes / spread, slopes * centre / spread - shifts
