"""From each pair's sigmoid to the probabilities of the classes."""

from collections.abc import Callable

import numpy as np

from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_pairs
from dualsvm._runtime.types import Floats

LEAST_PROBABILITY = 1e-7
_ENTRIES_AT_ONCE = 1 << 21
SMALLEST_POWERED = float(np.finfo(np.float64).tiny)  # It keeps `predict_log_proba` finite.


def model_probabilities(model: Model, values: Floats) -> Floats:
    """What `predict_proba` returns. `values` have a column for each of the model's functions."""
    assert model.prob_a is not None and model.prob_b is not None
    n_classes = len(model.n_support)
    if n_classes == 2:  # A single function is positive for the second class.
        values = -values
    coupled = class_probabilities(values, model.prob_a, model.prob_b, n_classes)
    if model.prob_power is None:
        return coupled
    odds = (coupled / coupled.max(axis=1, keepdims=True)) ** model.prob_power
    return np.asarray(np.maximum(odds / odds.sum(axis=1, keepdims=True), SMALLEST_POWERED))


def class_probabilities(
    values: Floats,
    slopes: Floats,
    shifts: Floats,
    n_classes: int,
    minimise: Callable[[Floats], Floats] | None = None,
) -> Floats:
    """`values` are positive for each pair's first class.

    `minimise` gives each matrix Q its p with Σ p = 1 and the least pᵀQp; by default, exactly.
    """
    if n_classes == 2:
        wins = _wins(values, slopes, shifts)
        return np.column_stack([wins, 1 - wins])
    # The matrices take several times the memory of their rows' values.
    entries = min(_ENTRIES_AT_ONCE, max(values.size // 4, _ENTRIES_AT_ONCE // 64))
    step, minimise = max(1, entries // n_classes**2), minimise or _minimise_exactly
    pieces = (_wins(values[at : at + step], slopes, shifts) for at in range(0, len(values), step))
    return np.concatenate([minimise(_coupling(wins, n_classes)) for wins in pieces])


def _wins(values: Floats, slopes: Floats, shifts: Floats) -> Floats:
    odds_against = np.exp(np.minimum(values * slopes + shifts, 700))
    return np.clip(1 / (1 + odds_against), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)


def _coupling(wins: Floats, n_classes: int) -> Floats:
    """Q with pᵀQp = Σ (r_ji p_i − r_ij p_j)²: Wu, Lin and Weng's second method."""
    (first, second), each = class_pairs(n_classes), np.arange(n_classes)
    r = np.zeros((len(wins), n_classes, n_classes))
    r[:, first, second], r[:, second, first] = wins, 1 - wins
    quadratic = -r * r.transpose(0, 2, 1)
    quadratic[:, each, each] = (r**2).sum(axis=1)
    return quadratic


def _minimise_exactly(quadratic: Floats) -> Floats:
    # Adding a constant changes nothing where Σ p = 1, and makes the matrix definite.
    p = np.linalg.solve(quadratic + 1, np.ones((*quadratic.shape[:2], 1)))[..., 0].clip(0)
    return np.asarray(p / p.sum(axis=1, keepdims=True))
