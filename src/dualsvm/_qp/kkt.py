"""The KKT conditions, read off a gradient (Keerthi et al., Neural Computation 13, 2001)."""

from collections.abc import Sequence

import numpy as np

from dualsvm._qp.problems import Variables, gradient_of, one
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats, Floats2D, Floats3D, Ints, Ints1D, Writable

# Columns of a problem's *extremes*, which have a row for each group. HIGH is the largest gradient
# of a variable that can rise, and LOW the least of one that can fall. At the optimum HIGH ≤ LOW.
HIGH, LOW, FREE_SUM, FREE_COUNT = range(4)


@helper
def find_extremes(variables: Variables, among: Ints, extremes: Floats) -> None:
    for group in range(len(extremes)):
        high, low, free_sum, free_count = -np.inf, np.inf, 0.0, 0
        for v in among:
            gradient, u = gradient_of(variables, v), np.uint64(v)
            rises = (variables.group[u] == group) & (variables.beta[u] < variables.upper[u])
            falls = (variables.group[u] == group) & (variables.beta[u] > variables.lower[u])
            if (gradient > high) & rises:
                high = gradient
            if (gradient < low) & falls:
                low = gradient
            free_sum += gradient * (rises & falls)
            free_count += rises & falls
        extremes[group, HIGH], extremes[group, LOW] = high, low
        extremes[group, FREE_SUM], extremes[group, FREE_COUNT] = free_sum, free_count


@compiled
def violation_of(extremes: Floats2D) -> float:
    violation = 0.0
    for group in range(len(extremes)):
        violation = max(violation, extremes[group, HIGH] - extremes[group, LOW])
    return violation


@helper
def equality_multiplier(extremes: Floats) -> float:
    """A group's: its free variables' mean gradient, or the middle of what the others allow."""
    high, low = extremes[HIGH], extremes[LOW]
    if extremes[FREE_COUNT]:
        return extremes[FREE_SUM] / extremes[FREE_COUNT]
    if high == -np.inf or low == np.inf:
        return high if high > -np.inf else low if low < np.inf else 0.0
    return (high + low) / 2


def extremes_of(every: Variables, among: Ints | None = None) -> Floats:
    """Each problem's, among all its variables unless there is one problem."""
    extremes = np.empty((len(every.starts) - 1, every.n_groups, 4))
    _find_extremes(every, np.arange(len(every.beta)) if among is None else among, extremes)
    return extremes


def merged(parts: Sequence[Floats]) -> Floats:
    """The extremes of a problem, from those of its parts."""
    stacked = np.array(parts)
    whole = stacked.sum(axis=0, where=np.arange(4) >= FREE_SUM)
    whole[:, HIGH], whole[:, LOW] = stacked[..., HIGH].max(axis=0), stacked[..., LOW].min(axis=0)
    return np.asarray(whole)


@compiled
def _find_extremes(every: Variables, among: Ints1D, extremes: Writable[Floats3D]) -> None:
    for p in range(len(extremes)):
        variables = one(every, p)
        find_extremes(variables, among[: len(variables.beta)], extremes[p])
