"""One-against-one: the order of the pairs, LIBSVM's layout of coefficients, and the vote.

`load_predictor` uses this file, so it imports only NumPy at the top.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualsvm._runtime.types import Floats, Ints, Matrix

_FEW_ROWS = 2  # For so few rows, a loop over the classes would spend its time in Python.


@cache
def class_pairs(n_classes: int) -> tuple[Ints, Ints]:
    """The first and the second class of each pair, in the order (0, 1), (0, 2), …, (1, 2), …."""
    first, second = np.triu_indices(n_classes, 1)
    return first, second


def pair_number(first: Ints, second: Ints, n_classes: int) -> Ints:
    """The index of the pair of two classes, which may come in either order."""
    low = np.minimum(first, second)
    high = np.maximum(first, second)
    return np.asarray(low * (2 * n_classes - low - 1) // 2 + high - low - 1)


def coefficients_by_function(dual_coef: Floats, n_support: Ints) -> Matrix:
    """The coefficients as CSR of shape (n_vectors, n_functions)."""
    import scipy.sparse as sp  # `load_predictor` imports this file where SciPy is not installed.

    n_lines, n_vectors = dual_coef.shape
    n_classes = len(n_support)
    vectors, lines = np.nonzero(dual_coef.T)
    functions: Ints = lines
    n_functions = n_lines
    if n_classes > 2:
        own_classes = np.arange(n_classes).repeat(n_support)[vectors]
        # A class has no line against itself, so the later rivals have moved up by one.
        rivals = np.where(lines < own_classes, lines, lines + 1)
        functions = pair_number(own_classes, rivals, n_classes)
        n_functions = n_classes * (n_classes - 1) // 2
    starts = np.searchsorted(vectors, np.arange(n_vectors + 1))
    entries = dual_coef[lines, vectors]
    return sp.csr_array((entries, functions, starts), shape=(n_vectors, n_functions))


def votes(values: Floats, n_classes: int) -> Ints:
    """Each class's wins. A positive value is a win for the pair's first class."""
    if len(values) == 1:  # This takes half the time of the sums below.
        first, second = class_pairs(n_classes)
        winning = second + (values[0] > 0) * (first - second)  # `np.where` would mispredict.
        return np.bincount(winning, minlength=n_classes)[None]
    # Class c is second in c pairs, and wins each of those that the first class does not.
    times_second = np.arange(n_classes, dtype=np.int32)
    return _net_sums(values > 0, n_classes, np.int32) + times_second


def class_scores(values: Floats, n_classes: int) -> Floats:
    """The votes, plus each class's summed values squeezed into a third of a vote to break ties."""
    sums = _net_sums(values, n_classes, np.float64)
    return np.asarray(votes(values, n_classes) + sums / (3 * (np.abs(sums) + 1)), order="C")


def _net_sums(values: NDArray[Any], n_classes: int, dtype: type) -> NDArray[Any]:
    """For each class, the sum over the pairs where it is first, minus that where it is second."""
    sums: NDArray[Any] = np.zeros_like(values, dtype, shape=(len(values), n_classes))
    if len(values) <= _FEW_ROWS:
        first_classes, second_classes = class_pairs(n_classes)
        for row, row_values in enumerate(values):
            as_first = np.bincount(first_classes, row_values, n_classes)
            as_second = np.bincount(second_classes, row_values, n_classes)
            sums[row] = as_first - as_second
        return sums

    start = 0
    for first in range(n_classes - 1):
        n_later = n_classes - 1 - first
        against_later = values[:, start : start + n_later]
        sums[:, first] += against_later.sum(axis=1, dtype=dtype)
        sums[:, first + 1 :] -= against_later
        start += n_later
    return sums


def winners(values: Floats, n_classes: int, break_ties: bool, order: Ints | None = None) -> Ints:
    """The index of each row's class. With two classes a positive value, or 0, means the second.

    A tied vote goes to the class that comes first, in `order` if there is one.
    """
    if n_classes == 2:
        return (values[:, 0] >= 0).astype(np.intp)
    scores = class_scores(values, n_classes) if break_ties else votes(values, n_classes)
    if order is None:
        return scores.argmax(axis=1)
    return order[scores[:, order].argmax(axis=1)]
