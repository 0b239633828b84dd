"""From each pair's sigmoid to the probabilities of the classes. This file needs NumPy alone.

It is the second method of Wu, Lin and Weng (JMLR 5, 2004). Let r_ij be the probability that class
i beats class j. The classes' probabilities p minimise pᵀQp = Σ (r_ji p_i − r_ij p_j)² with Σ p = 1.
"""

from collections.abc import Callable

import numpy as np

from dualsvm._problems.pairs import class_pairs
from dualsvm._runtime.types import Floats

LEAST_PROBABILITY = 1e-7
_LARGEST_EXPONENT = 700  # The exponential of a larger number may overflow.
# The matrices Q that are held at once have between these numbers of entries.
_FEWEST_ENTRIES = 1 << 15
_MOST_ENTRIES = 1 << 21


def _minimise_exactly(quadratic: Floats) -> Floats:
    n_rows, n_classes, _ = quadratic.shape
    # Adding a constant changes nothing where Σ p = 1, and makes the matrix definite.
    solutions = np.linalg.solve(quadratic + 1, np.ones((n_rows, n_classes, 1)))
    probabilities = np.maximum(solutions[:, :, 0], 0)
    return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))


def class_probabilities(
    values: Floats,
    slopes: Floats,
    shifts: Floats,
    n_classes: int,
    minimise: Callable[[Floats], Floats] = _minimise_exactly,
) -> Floats:
    """The probabilities, of shape (n_rows, n_classes).

    `values` has the shape (n_rows, n_pairs), and is positive for each pair's first class.
    `minimise` takes a stack of matrices Q, and gives each its p.
    """
    if n_classes == 2:
        first_wins = _first_class_probabilities(values, slopes, shifts)
        return np.column_stack([first_wins, 1 - first_wins])

    # The matrices take several times the memory of their rows' values, so few are held at once.
    n_entries = min(_MOST_ENTRIES, max(values.size // 4, _FEWEST_ENTRIES))
    step = max(1, n_entries // n_classes**2)
    pieces = []
    for start in range(0, len(values), step):
        first_wins = _first_class_probabilities(values[start : start + step], slopes, shifts)
        pieces.append(minimise(_coupling_matrices(first_wins, n_classes)))
    return np.concatenate(pieces)


def _first_class_probabilities(values: Floats, slopes: Floats, shifts: Floats) -> Floats:
    odds_against = np.exp(np.minimum(values * slopes + shifts, _LARGEST_EXPONENT))
    return np.clip(1 / (1 + odds_against), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)


def _coupling_matrices(first_wins: Floats, n_classes: int) -> Floats:
    """Each row's Q, in an array of shape (n_rows, n_classes, n_classes)."""
    first, second = class_pairs(n_classes)
    wins = np.zeros((len(first_wins), n_classes, n_classes))
    wins[:, first, second] = first_wins
    wins[:, second, first] = 1 - first_wins
    quadratic = -wins * wins.transpose(0, 2, 1)
    diagonal = np.arange(n_classes)
    quadratic[:, diagonal, diagonal] = (wins**2).sum(axis=1)
    return quadratic
