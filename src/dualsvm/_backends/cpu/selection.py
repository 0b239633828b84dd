"""Choosing variables: those for the next block, and those to set aside."""

import numpy as np

from dualsvm._backends.survey import HIGH, LOW, Variables, gradient_of
from dualsvm._runtime.jit import helper, leaf
from dualsvm._runtime.types import Bools, Floats, Ints


def most_violating(
    variables: Variables, among: Ints, n_groups: int, each_way: int, taken: Bools
) -> Ints:
    """For each group, up to `each_way` variables that most want to rise, and as many to fall.

    Those marked in `taken` are passed over, and the chosen ones are marked.
    """
    chosen = np.empty(2 * n_groups * each_way, np.int64)
    count = _choose(variables, among, n_groups, taken, np.empty(each_way), chosen)
    return chosen[:count]


def unsettled(variables: Variables, among: Ints, found: Floats, patience: float) -> Ints:
    """Drop the variables on a bound that lie `patience` × the violation clear of its middle."""
    kept = np.empty(len(among), np.int64)
    return kept[: _keep_unsettled(variables, among, found, patience, kept)]


@leaf
def _choose(
    variables: Variables, among: Ints, n_groups: int, taken: Bools, keys: Floats, chosen: Ints
) -> int:
    count = 0
    for side in range(2 * n_groups):
        sign, bounds = (1.0, variables.upper) if side % 2 else (-1.0, variables.lower)
        heap = chosen[count : count + len(keys)]
        for k in range(len(keys)):
            keys[k], heap[k] = -np.inf, -1
        for v in among:
            key = sign * gradient_of(variables, v)
            eligible = (variables.beta[v] != bounds[v]) & (variables.group[v] == side // 2)
            if (key > keys[0]) & eligible & (not taken[v]):
                _replace_least(keys, heap, key, v)
        for v in heap:
            if v >= 0:
                chosen[count], taken[v] = v, True
                count += 1
    return count


@helper
def _replace_least(keys: Floats, heap: Ints, key: float, v: int) -> None:
    at, child = 0, 1
    while child < len(keys):
        child += keys[min(child + 1, len(keys) - 1)] < keys[child]
        if not keys[child] < key:
            break
        keys[at], heap[at] = keys[child], heap[child]
        at, child = child, 2 * child + 1
    keys[at], heap[at] = key, v


@leaf
def _keep_unsettled(
    variables: Variables, among: Ints, found: Floats, patience: float, kept: Ints
) -> int:
    count = 0
    for v in among:
        high, low = found[variables.group[v], HIGH], found[variables.group[v], LOW]
        excess = gradient_of(variables, v) - (high + low) / 2
        clearance = patience * abs(high - low)
        stays_down = (variables.beta[v] == variables.lower[v]) & (excess < -clearance)
        stays_up = (variables.beta[v] == variables.upper[v]) & (excess > clearance)
        kept[count] = v
        count += not (stays_down | stays_up)
    return count
