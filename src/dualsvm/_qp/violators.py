"""Finding the variables that break the KKT conditions most, in one pass over a problem."""

import numpy as np

from dualsvm._qp.kkt import HIGH, LOW
from dualsvm._qp.problems import Variables, gradient_of
from dualsvm._runtime.lanes import INDEX_BITS
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Bools, Bools1D, Floats, Floats2D, Ints, Ints1D, Ints2D, Writable

LEAST_WEIGHT = 0.05  # Each violation is multiplied by a random weight from this to 1.

# A *key* packs a variable's score above its index in one integer, so that the least key is that of
# the best variable. Scores lie between these two, and are kept to this many parts of 1.
_BEST_SCORE = 2
_WORST_SCORE = -256.0
_SCORE_RESOLUTION = 1 << 16
_INDEX_RANGE = 1 << 38

# The rows of `key_space`. The last row is left for the caller.
_RISING = 0
_FALLING = 1
_COPY = 2


def key_space() -> Ints:
    """Work space for `most_violating`, enough for the largest working set."""
    return np.empty((4, 2 << INDEX_BITS), np.int64)


def candidates(
    variables: Variables, among: Ints, extremes: Floats, each_way: int, taken: Bools, seed: int
) -> Ints:
    """`most_violating`, for callers in Python."""
    chosen = np.empty(2 * each_way * len(extremes), np.int64)
    count = most_violating(variables, among, extremes, each_way, taken, seed, key_space(), chosen)
    return chosen[:count]


@compiled
def most_violating(
    variables: Variables,
    among: Ints1D,
    extremes: Floats2D,
    each_way: int,
    taken: Bools1D,
    seed: int,
    keys: Writable[Ints2D],
    chosen: Writable[Ints1D],
) -> int:
    """List for each group up to `each_way` variables that should rise, and as many to fall.

    The worst violators tend to be alike, so that moving a few cures the rest. Each violation
    therefore gets a random weight, but the very worst violator is always chosen.

    `variables` and `extremes` are one problem's. The choice is from the list `among`, without the
    variables that `taken`, (n_variables,), marks. It writes the work space `keys` and the list
    `chosen`, (2 × each_way × n_groups,), and returns the count.
    """
    count = 0
    capacity = 4 * each_way
    for group in range(len(extremes)):
        high = extremes[group, HIGH]
        low = extremes[group, LOW]
        if not 0 < high - low < np.inf:
            continue
        middle = (high + low) / 2
        scale = 2 / (high - low)
        n_rising = 0
        n_falling = 0
        # Once a list has been full, only a score above its floor can still be chosen.
        rising_floor = -np.inf
        falling_floor = -np.inf
        for v in among:
            u = np.uint64(v)
            beta = variables.beta[u]
            excess = (gradient_of(variables, v) - middle) * scale
            # `&` and `|` make no branches. The processor could not predict these tests.
            rises = (beta < variables.upper[u]) & ((excess > 0) | (beta == variables.lower[u]))
            violation = excess if rises else -excess  # It is 1 for the worst violators.
            score = min(violation, violation * _random_weight(v, seed))
            if violation > 1 - 1e-9:  # Those that tie for the worst are drawn at random too.
                score += 1
            floor = rising_floor if rises else falling_floor
            if not (score > floor) & (variables.group[u] == group) & (not taken[u]):
                continue
            side = _RISING if rises else _FALLING
            n_listed = n_rising if rises else n_falling
            keys[side, n_listed] = _key_of(score, v)
            n_listed += 1
            if n_listed == capacity:
                floor = _score_of(_keep_least(keys[side, :n_listed], each_way, keys[_COPY]))
                n_listed = each_way
            if rises:
                n_rising = n_listed
                rising_floor = floor
            else:
                n_falling = n_listed
                falling_floor = floor
        count += _list_best(keys[_RISING, :n_rising], each_way, keys[_COPY], chosen[count:])
        count += _list_best(keys[_FALLING, :n_falling], each_way, keys[_COPY], chosen[count:])
    return count


@helper
def _key_of(score: float, v: int) -> int:
    return int((_BEST_SCORE - max(score, _WORST_SCORE)) * _SCORE_RESOLUTION) * _INDEX_RANGE + v


@helper
def _score_of(key: int) -> float:
    return _BEST_SCORE - (key // _INDEX_RANGE) / _SCORE_RESOLUTION


@helper
def _random_weight(v: int, seed: int) -> float:
    """A hash of the arguments, from LEAST_WEIGHT to 1. The GPU's selection.cu has the same one."""
    scrambled = (((v + 1) * 2654435761 + seed * 40503) & 0xFFFFFF) ** 2
    return LEAST_WEIGHT + ((scrambled >> 12) & 0xFFFF) * ((1 - LEAST_WEIGHT) / 0x10000)


@helper
def _list_best(keys: Ints, most: int, copy: Ints, chosen: Ints) -> int:
    """Write the variables of the `most` least keys to `chosen`, and return their count."""
    if len(keys) > most:
        _keep_least(keys, most, copy)
    count = min(len(keys), most)
    for k in range(count):
        chosen[k] = keys[k] & (_INDEX_RANGE - 1)
    return count


@helper(inline=False)
def _keep_least(keys: Ints, count: int, copy: Ints) -> int:
    """Move the `count` least keys to the front in their present order, and return the largest."""
    for k in range(len(keys)):
        copy[k] = keys[k]
    cutoff = _quickselect(copy[: len(keys)], count - 1)
    n_kept = 0
    for key in keys:
        keys[n_kept] = key
        if key <= cutoff:
            n_kept += 1
    return cutoff


@helper
def _quickselect(keys: Ints, rank: int) -> int:
    """The key that sorting would put at index `rank`. It reorders the keys, which all differ."""
    first = 0
    end = len(keys)
    while end - first > 1:
        middle = (first + end) // 2
        pivot = keys[middle]
        keys[middle] = keys[end - 1]
        split = first
        for k in range(first, end - 1):
            # Swapping every key, whether it is below the pivot or not, needs no branch.
            key = keys[k]
            keys[k] = keys[split]
            keys[split] = key
            if key < pivot:
                split += 1
        keys[end - 1] = keys[split]
        keys[split] = pivot
        if split == rank:
            break
        if split > rank:
            end = split
        else:
            first = split + 1
    return keys[rank]
