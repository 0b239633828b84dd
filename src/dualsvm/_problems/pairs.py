"""One-against-one: the order of the pairs, LIBSVM's layout of coefficients, and the vote."""

from functools import cache

import numpy as np
import scipy.sparse as sp

from dualsvm._runtime.types import Floats, Ints, Matrix


@cache
def class_pairs(n_classes: int) -> tuple[Ints, Ints]:
    """The first and the second class of each pair."""
    first, second = np.triu_indices(n_classes, 1)
    return first, second


def pair_number(first: Ints, second: Ints, n_classes: int) -> Ints:
    """For classes in either order."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    return np.asarray(low * (2 * n_classes - low - 1) // 2 + high - low - 1)


def coefficients_by_pair(dual_coef: Floats, n_support: Ints) -> Matrix:
    """CSR with a row for each support vector and a column for each decision function."""
    n_classes = len(n_support)
    vectors, lines = np.nonzero(dual_coef.T)
    owners = np.arange(n_classes).repeat(n_support)[vectors]
    pairs = pair_number(owners, lines + (lines >= owners), n_classes) if n_classes > 2 else lines
    shape = dual_coef.shape[1], max(1, n_classes * (n_classes - 1) // 2)
    starts = np.searchsorted(vectors, np.arange(shape[0] + 1))
    return sp.csr_array((dual_coef[lines, vectors], pairs, starts), shape=shape)


def votes(values: Floats, n_classes: int) -> Ints:
    """Each class's wins. A positive value is a win for the pair's first class."""
    counts = np.zeros((n_classes, len(values)), np.int32)
    wins, at = values.T > 0, 0
    for first in range(n_classes - 1):
        against_later = wins[at : at + n_classes - 1 - first]
        counts[first] += against_later.sum(axis=0, dtype=np.int32)
        counts[first + 1 :] += ~against_later
        at += len(against_later)
    return counts.T


def class_scores(values: Floats, n_classes: int) -> Floats:
    """Votes, with the summed values squeezed into less than a vote to break ties."""
    (first, second), pairs = class_pairs(n_classes), np.arange(values.shape[1])
    entries = np.repeat([1.0, -1.0], len(pairs)), (np.r_[first, second], np.r_[pairs, pairs])
    favour = (sp.csr_array(entries) @ values.T).T
    return np.asarray(votes(values, n_classes) + favour / (3 * (np.abs(favour) + 1)))


def winners(values: Floats, n_classes: int, break_ties: bool, order: Ints | None = None) -> Ints:
    """Each row's class. With two classes a positive value, or 0, means the second.

    A tied vote goes to the class that comes first, in `order` if there is one.
    """
    if n_classes == 2:
        return (values[:, 0] >= 0).astype(np.intp)
    scores = (class_scores if break_ties else votes)(values, n_classes)
    return scores.argmax(axis=1) if order is None else order[scores[:, order].argmax(axis=1)]
