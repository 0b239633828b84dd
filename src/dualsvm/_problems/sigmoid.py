"""Platt's sigmoid, fitted to decision values (Platt, 1999; Lin, Lin and Weng, 2007)."""

import math

import numpy as np

from dualsvm._runtime import ragged
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Ints, Ints1D, Writable

_MOST_NEWTON_STEPS = 200
_LEAST_DECREASE = 1e-15  # A Newton step that promises less than this ends the search.
_VALUES_PER_TASK = 1 << 12
_RIDGE = 1e-14  # It keeps the Hessian invertible where all the values are equal.


def sigmoids_of(
    values: Floats, signs: Floats, weights: Floats, starts: Ints, pool: ThreadPool | None = None
) -> Floats:
    """A and B of P(positive) = 1 / (1 + exp(A f + B)), in an array of shape (n_lists, 2).

    The lists of decision values f lie end to end. Each sigmoid has the greatest likelihood against
    Platt's softened targets.
    """
    is_positive = signs > 0
    positive = ragged.repeated(ragged.sums(np.where(is_positive, weights, 0.0), starts), starts)
    negative = ragged.repeated(ragged.sums(np.where(is_positive, 0.0, weights), starts), starts)
    targets = np.where(is_positive, (positive + 1) / (positive + 2), 1 / (negative + 2))
    weights = weights / (positive + negative)

    centres = ragged.sums(weights * values, starts)
    centred = values - ragged.repeated(centres, starts)
    spreads = ragged.maxima(np.abs(centred), starts)
    spreads[spreads == 0] = 1
    standardised = centred / ragged.repeated(spreads, starts)

    # The search starts from the best sigmoids without a slope.
    mean_targets = ragged.sums(weights * targets, starts)
    flat = np.column_stack([np.zeros(len(spreads)), np.log((1 - mean_targets) / mean_targets)])
    sigmoids = flat.copy()

    def minimise(span: slice) -> None:
        _minimise_cross_entropy(
            standardised, targets, weights, starts[span.start :], sigmoids[span]
        )

    spans = row_chunks(len(sigmoids), len(values) // len(sigmoids), _VALUES_PER_TASK)
    (pool or ThreadPool()).map(minimise, list(spans))
    # By chance the held-out values may point the wrong way. Such a list keeps its flat sigmoid.
    slopes, shifts = np.where(sigmoids[:, :1] > 0, flat, sigmoids).T
    return np.column_stack([slopes / spreads, shifts - slopes * centres / spreads])


@compiled
def _minimise_cross_entropy(
    values: Floats1D,
    targets: Floats1D,
    weights: Floats1D,
    starts: Ints1D,
    sigmoids: Writable[Floats2D],
) -> None:
    """Take Newton steps on each list's A and B, and halve a step that raises the loss.

    `values`, `targets` and `weights` are (n_entries,), and `starts` is (n_lists + 1,). `sigmoids`
    is (n_lists, 2). It holds the starting points, and is overwritten with the answers.
    """
    for k in range(len(sigmoids)):
        own = slice(starts[k], starts[k + 1])
        least_loss = np.inf
        step_a = 0.0
        step_b = 0.0
        for _ in range(_MOST_NEWTON_STEPS):
            a = sigmoids[k, 0] + step_a
            b = sigmoids[k, 1] + step_b
            loss, gradient, hessian = _cross_entropy(values[own], targets[own], weights[own], a, b)
            if loss > least_loss:
                step_a /= 2
                step_b /= 2
                continue
            sigmoids[k, 0] = a
            sigmoids[k, 1] = b
            least_loss = loss
            gradient_a, gradient_b = gradient
            hessian_aa, hessian_ab, hessian_bb = hessian
            determinant = hessian_aa * hessian_bb - hessian_ab**2
            step_a = (hessian_ab * gradient_b - hessian_bb * gradient_a) / determinant
            step_b = (hessian_ab * gradient_a - hessian_aa * gradient_b) / determinant
            decrease = -(gradient_a * step_a + gradient_b * step_b)
            if not decrease >= _LEAST_DECREASE:  # This also stops at NaN.
                break


@helper
def _cross_entropy(
    values: Floats, targets: Floats, weights: Floats, a: float, b: float
) -> tuple[float, tuple[float, float], tuple[float, float, float]]:
    """The loss of one list, its gradient in (A, B), and its Hessian's three distinct entries."""
    loss = 0.0
    gradient_a = 0.0
    gradient_b = 0.0
    hessian_aa = _RIDGE
    hessian_ab = 0.0
    hessian_bb = _RIDGE
    for i in range(len(values)):
        value = values[i]
        log_odds = a * value + b
        # Only the exponential of a negative number is taken, so that it cannot overflow.
        small_odds = math.exp(-abs(log_odds))
        probability = (small_odds if log_odds > 0 else 1.0) / (1 + small_odds)
        softplus = max(log_odds, 0.0) + math.log1p(small_odds)
        loss += weights[i] * (softplus - (1 - targets[i]) * log_odds)
        slope = weights[i] * (targets[i] - probability)
        gradient_a += slope * value
        gradient_b += slope
        curvature = weights[i] * probability * (1 - probability)
        hessian_aa += curvature * value * value
        hessian_ab += curvature * value
        hessian_bb += curvature
    return loss, (gradient_a, gradient_b), (hessian_aa, hessian_ab, hessian_bb)
