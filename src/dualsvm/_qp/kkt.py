"""The KKT conditions, read off a gradient (Keerthi et al., Neural Computation 13, 2001)."""

from collections.abc import Sequence

import numpy as np

from dualsvm._qp.problems import Variables, gradient_of, variables_of
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats, Floats2D, Floats3D, Ints, Ints1D, Writable

# A problem's *extremes* have a row for each group, and these columns. At the optimum HIGH ≤ LOW.
HIGH = 0  # The largest gradient of a variable that can rise.
LOW = 1  # The least gradient of a variable that can fall.
FREE_SUM = 2  # The sum of the free variables' gradients.
FREE_COUNT = 3
EXTREMES_COLUMNS = 4


@helper
def find_extremes(variables: Variables, among: Ints, extremes: Floats) -> None:
    """Write one problem's `extremes`, over the variables that `among` lists."""
    for group in range(len(extremes)):
        high = -np.inf
        low = np.inf
        free_sum = 0.0
        free_count = 0
        for v in among:
            gradient = gradient_of(variables, v)
            u = np.uint64(v)
            # `&` makes no branch, unlike `and`. The processor could not predict these tests.
            is_member = variables.group[u] == group
            can_rise = is_member & (variables.beta[u] < variables.upper[u])
            can_fall = is_member & (variables.beta[u] > variables.lower[u])
            if (gradient > high) & can_rise:
                high = gradient
            if (gradient < low) & can_fall:
                low = gradient
            is_free = can_rise & can_fall
            free_sum += gradient if is_free else 0.0
            free_count += 1 if is_free else 0
        extremes[group, HIGH] = high
        extremes[group, LOW] = low
        extremes[group, FREE_SUM] = free_sum
        extremes[group, FREE_COUNT] = free_count


@compiled
def violation_of(extremes: Floats2D) -> float:
    """One problem's violation, from its (n_groups, EXTREMES_COLUMNS) extremes."""
    violation = 0.0
    for group in range(len(extremes)):
        violation = max(violation, extremes[group, HIGH] - extremes[group, LOW])
    return violation


@helper
def equality_multiplier(extremes: Floats) -> float:
    """A group's Lagrange multiplier, from its row of the extremes.

    It is the mean gradient of the free variables. Without any, it is the middle of the interval
    that the other variables allow, or that interval's finite end.
    """
    if extremes[FREE_COUNT]:
        return extremes[FREE_SUM] / extremes[FREE_COUNT]
    high = extremes[HIGH]
    low = extremes[LOW]
    if high == -np.inf:
        return low if low < np.inf else 0.0
    if low == np.inf:
        return high
    return (high + low) / 2


def extremes_of(all_variables: Variables, among: Ints | None = None) -> Floats:
    """Each problem's extremes. If there is one problem, `among` may list some of its variables."""
    if among is None:
        among = np.arange(len(all_variables.beta))
    n_problems = len(all_variables.starts) - 1
    extremes = np.empty((n_problems, all_variables.n_groups, EXTREMES_COLUMNS))
    _find_all_extremes(all_variables, among, extremes)
    return extremes


def merged(parts: Sequence[Floats]) -> Floats:
    """The extremes of a problem, from those of its parts."""
    stacked = np.array(parts)
    extremes = np.empty(stacked.shape[1:])
    extremes[:, HIGH] = stacked[..., HIGH].max(axis=0)
    extremes[:, LOW] = stacked[..., LOW].min(axis=0)
    extremes[:, FREE_SUM] = stacked[..., FREE_SUM].sum(axis=0)
    extremes[:, FREE_COUNT] = stacked[..., FREE_COUNT].sum(axis=0)
    return extremes


@compiled
def _find_all_extremes(
    all_variables: Variables, among: Ints1D, extremes: Writable[Floats3D]
) -> None:
    """Write `extremes`, (n_problems, n_groups, EXTREMES_COLUMNS).

    Each problem reads the start of `among`, as far as it has variables.
    """
    for p in range(len(extremes)):
        variables = variables_of(all_variables, p)
        find_extremes(variables, among[: len(variables.beta)], extremes[p])
