"""The power that makes coupled probabilities as sure as they are right.

Pairwise coupling spreads probability over all the classes, so with many of them it is far too
unsure. One power, fitted to held-out rows by maximum likelihood, corrects that and keeps the order
of the classes. It is temperature scaling (Guo et al., ICML 2017) of the coupled probabilities.
"""

import math

import numpy as np

from dualsvm._problems.coupling import LEAST_PROBABILITY
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Ints, Writable

_LOG_POWER_RANGE = (-4.0, 6.0)
_GREATEST_LOG_ODDS = math.log(1 / LEAST_PROBABILITY - 1)
_COUPLING_TOLERANCE = 1e-3  # It limits the relative change of each probability in one sweep.
_MOST_SWEEPS = 100


def likeliest_power(probabilities: Floats, codes: Ints, weights: Floats) -> float:
    """The most probable power, under a unit normal prior on its logarithm.

    The prior keeps the power near 1 where rows are few, and finite where every row is right.
    """
    from scipy.optimize import brentq  # It is slow to load.

    logs = np.log(probabilities / probabilities.max(axis=1, keepdims=True))
    own_logs = logs[np.arange(len(codes)), codes]

    def slope(log_power: float) -> float:
        """The derivative of the negative log posterior."""
        power = math.exp(log_power)
        odds = np.exp(power * logs)
        expected_logs = np.einsum("ij,ij->i", odds, logs) / odds.sum(axis=1)
        return float(power * (weights @ (expected_logs - own_logs)) + log_power)

    lowest, highest = _LOG_POWER_RANGE
    if slope(lowest) >= 0:
        return math.exp(lowest)
    if slope(highest) <= 0:
        return math.exp(highest)
    return math.exp(brentq(slope, lowest, highest, xtol=1e-9))


def couple_by_sweeps(log_odds: Floats, n_classes: int) -> Floats:
    """The coupled probabilities to about three digits. It overwrites `log_odds`.

    `class_probabilities` solves the same problem exactly, in a time that is cubic in the number of
    classes. This takes a quadratic time, which is what lets a fit couple hundreds of rows.
    """
    np.clip(log_odds, -_GREATEST_LOG_ODDS, _GREATEST_LOG_ODDS, out=log_odds)
    odds_against = np.exp(log_odds, out=log_odds)
    probabilities = np.empty((len(log_odds), n_classes))
    diagonal = np.empty(n_classes)
    from_earlier = np.empty(n_classes)
    _sweep(odds_against, diagonal, from_earlier, probabilities)
    return probabilities


@compiled(reorder_sums=True)
def _sweep(
    odds_against: Writable[Floats2D],
    diagonal: Writable[Floats1D],
    from_earlier: Writable[Floats1D],
    out: Writable[Floats2D],
) -> None:
    """Gauss-Seidel sweeps on Q p = (pᵀQp) 1, with Σ p = 1 (Wu, Lin and Weng, 2004).

    `odds_against` is (n_rows, n_pairs), and is overwritten. `diagonal` and `from_earlier` are work
    space of shape (n_classes,). Each row's p is written to `out`, which is (n_rows, n_classes).

    Off its diagonal Q is −r (1 − r), where r is a pair's probability. Those products replace the
    odds, so the matrix is never laid out in full.
    """
    n_classes = len(diagonal)
    for row in range(len(out)):
        p = out[row]
        diagonal[:] = 0.0
        pair = 0
        for first in range(n_classes):
            products = odds_against[row, pair:]
            later_diagonal = diagonal[first + 1 :]
            total = 0.0
            for k in range(len(later_diagonal)):
                win = 1.0 / (1.0 + products[k])
                loss = products[k] * win
                total += loss * loss
                later_diagonal[k] += win * win
                products[k] = win * loss
            diagonal[first] += total
            pair += len(later_diagonal)

        p[:] = 1.0 / n_classes
        objective = 0.0
        for _ in range(_MOST_SWEEPS):
            from_earlier[:] = 0.0
            new_objective = 0.0
            p_sum = 0.0
            change = 0.0
            pair = 0
            for first in range(n_classes):
                products = odds_against[row, pair:]
                later_p = p[first + 1 :]
                later_sums = from_earlier[first + 1 :]
                total = objective + from_earlier[first]
                for k in range(len(later_p)):
                    total += products[k] * later_p[k]
                updated = total / diagonal[first]
                for k in range(len(later_p)):
                    later_sums[k] += products[k] * updated
                change = max(change, abs(updated - p[first]) / updated)
                p[first] = updated
                p_sum += updated
                new_objective += updated * (diagonal[first] * updated - 2 * from_earlier[first])
                pair += len(later_p)
            for k in range(n_classes):
                p[k] /= p_sum
            objective = max(new_objective, 0.0) / (p_sum * p_sum)
            if change < _COUPLING_TOLERANCE:
                break
