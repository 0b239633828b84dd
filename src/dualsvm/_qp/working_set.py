"""The working-set policy: its size, its members, and how far it is solved.

This is decomposition (Osuna et al., 1997) with large sets of maximal violators (Joachims, 1999).
"""

from typing import NamedTuple

import numpy as np

from dualsvm._kernels.costs import SMALL
from dualsvm._qp.kkt import FREE_COUNT, HIGH, LOW, violation_of
from dualsvm._qp.orders import RequestRecords
from dualsvm._qp.problems import Variables, gradient_of, one, row_of
from dualsvm._qp.shrinking import Active, active_span
from dualsvm._runtime.buffers import PADDING
from dualsvm._runtime.lanes import INDEX_BITS
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import (
    Bools,
    Bools1D,
    Floats,
    Floats1D,
    Floats2D,
    Floats3D,
    Int8s1D,
    Ints,
    Ints1D,
    Ints2D,
    Writable,
)

LARGEST = 1 << INDEX_BITS  # variables
KEPT_SHARE = 0.6  # of a working set may be free variables from the last one
REDUCTION = 0.1  # of the violation: solving a working set further is wasted on the rest
LEAST_WEIGHT = 0.05  # of the random weights on violations
_WHOLE = 2.5  # working sets: fewer active variables than that are solved all at once
_SHRINKABLE = 1.5  # variables for each free one, from which a whole set stops early to shrink
_LEAST_SHARE = 1 / 160  # of the active variables, since every round has to read them all
_LARGEST_ROUNDED = 2048  # variables in float32
# A key is a grade and a variable in one integer. The least is the best.
_VARIABLES, _GRADES, _LEAST_MERIT = 1 << 38, 1 << 16, 256.0


class Sizing(NamedTuple):
    least: int  # variables; a backend whose rounds cost more to start asks for more
    memory: int


class WorkingSets(NamedTuple):
    """Each problem's subproblem, which begins at its entry of `starts`. Newest members first."""

    starts: Ints1D
    sizes: Writable[Ints1D]
    n_groups: int
    violations: Writable[Floats1D]  # of each whole problem
    goals: Writable[Floats1D]
    members: Writable[Ints1D]
    ids: Writable[Ints1D]  # the members' rows in the data
    gradient: Writable[Floats1D]
    beta: Writable[Floats1D]
    lower: Writable[Floats1D]
    upper: Writable[Floats1D]
    group: Writable[Int8s1D]

    @classmethod
    def blank(cls, starts: Ints, n_groups: int) -> "WorkingSets":
        """Pages count as used only once they are written, so there is room for every variable."""
        count, n_variables = len(starts) - 1, int(starts[-1])
        lists = [*np.empty((2, count)), *np.empty((2, n_variables), np.int64)]
        lists += [*np.empty((4, n_variables)), np.empty(n_variables, np.int8)]
        return cls(starts, np.zeros(count, np.int64), n_groups, *lists)


@compiled
def size_for(sizing: Sizing, extremes: Floats2D, n_active: int, precise: bool) -> int:
    """The next working set's size, which is `n_active` if it should take them all."""
    # Half the memory is for the Gram submatrix, and for its factor where there are Newton steps.
    fitting = int((sizing.memory / 2 / (16 if precise else 4)) ** 0.5)
    largest = min(LARGEST, max(SMALL, fitting // PADDING * PADDING))
    n_free = _count_free(extremes)
    wanted = max(sizing.least, min(_LARGEST_ROUNDED, n_active * _LEAST_SHARE), 2 * n_free)
    if not precise:  # Newton steps, though, do best with every free variable in the set
        wanted = min(wanted, _LARGEST_ROUNDED)
    size = min(int(wanted) // PADDING * PADDING, largest)
    return n_active if n_active <= min(max(_WHOLE * size, SMALL), largest) else size


@helper
def _count_free(extremes: Floats) -> float:
    return extremes[0, FREE_COUNT] + (extremes[-1, FREE_COUNT] if len(extremes) > 1 else 0.0)


@compiled
def goal_for(violation: float, is_whole: bool, goal: float) -> float:
    return goal if is_whole else max(goal, REDUCTION * violation)


@compiled
def select(
    every: Variables,
    numbers: Ints1D,
    active: Active,
    extremes: Floats3D,
    requests: RequestRecords,
    sizing: Sizing,
    sets: WorkingSets,
    taken: Writable[Bools1D],
    keys: Writable[Ints2D],
) -> None:
    """`taken` is all False, and as long as a problem. `keys` is from `key_space`."""
    for p in numbers:
        variables, first = one(every, p), sets.starts[p]
        among, members = active.variables[active_span(active, variables, p)], sets.members[first:]
        size = size_for(sizing, extremes[p], len(among), requests[p].precise)
        if size == len(among):
            for k in range(size):
                members[k] = among[k]
        else:
            kept = keys[-1, : keep_free(variables, members[: sets.sizes[p]], size, keys[-1])]
            for v in kept:
                taken[v] = True
            each_way = (size - len(kept)) // (2 * every.n_groups)
            draw = requests[p].rounds
            size = most_violating(
                variables, among, extremes[p], each_way, taken, draw, keys, members
            )
            for v in kept:
                members[size], taken[v], size = v, False, size + 1
        sets.sizes[p], sets.violations[p] = size, violation_of(extremes[p])
        # Even a whole set is cut short if it is large and many are on bounds, so it can shrink.
        may_shrink = (
            size > max(SMALL, _SHRINKABLE * _count_free(extremes[p])) and requests[p].rounds > 0
        )
        is_final = size == len(among) and (requests[p].precise or not may_shrink)
        sets.goals[p] = goal_for(sets.violations[p], is_final, requests[p].goal)
        for k in range(size):
            v, at = members[k], first + k
            sets.ids[at], sets.gradient[at] = (
                variables.rows[row_of(variables, v)],
                gradient_of(variables, v),
            )
            sets.beta[at], sets.group[at] = variables.beta[v], variables.group[v]
            sets.lower[at], sets.upper[at] = variables.lower[v], variables.upper[v]


def key_space() -> Ints:
    """Rows for the risers, the fallers, a copy to partition, and the kept variables."""
    return np.empty((4, 2 * LARGEST), np.int64)


def candidates(
    variables: Variables, among: Ints, extremes: Floats, each_way: int, taken: Bools, draw: int
) -> Ints:
    """`most_violating`, for Python."""
    chosen = np.empty(2 * each_way * len(extremes), np.int64)
    return chosen[
        : most_violating(variables, among, extremes, each_way, taken, draw, key_space(), chosen)
    ]


@compiled
def keep_free(variables: Variables, recent: Ints1D, size: int, kept: Writable[Ints1D]) -> int:
    """List the newest free variables of the last working set, which stay for the next."""
    count = 0
    for v in recent:
        if (
            variables.lower[v] < variables.beta[v] < variables.upper[v]
            and count < size * KEPT_SHARE
        ):
            kept[count], count = v, count + 1
    return count


@compiled
def most_violating(
    variables: Variables,
    among: Ints1D,
    extremes: Floats2D,
    each_way: int,
    taken: Bools1D,
    draw: int,
    keys: Writable[Ints2D],
    chosen: Writable[Ints1D],
) -> int:
    """List for each group up to `each_way` variables that want to rise, and as many to fall.

    The worst violators tend to be alike, so that moving a few cures the rest. Each violation
    therefore gets a random weight, seeded by `draw`; the very worst always takes part.
    """
    count, room = 0, 4 * each_way
    for group in range(len(extremes)):
        high, low = extremes[group, HIGH], extremes[group, LOW]
        if not 0 < high - low < np.inf:
            continue
        middle, scale = (high + low) / 2, 2 / (high - low)
        n_rising = n_falling = len(among) * 0  # not a literal, or helpers would compile twice
        rising_floor = falling_floor = -np.inf  # the least merit that can still be chosen
        for v in among:
            u, excess = np.uint64(v), (gradient_of(variables, v) - middle) * scale
            beta = variables.beta[u]
            rises = (beta < variables.upper[u]) & ((excess > 0) | (beta == variables.lower[u]))
            urge = excess * (2 * rises - 1)
            is_worst = urge > 1 - 1e-9  # ties for it are drawn too
            merit = min(urge, urge * _random_weight(v, draw)) + is_worst
            floor = rising_floor if rises else falling_floor
            if (merit > floor) & (variables.group[u] == group) & (not taken[u]):
                key = int((2 - max(merit, -_LEAST_MERIT)) * _GRADES) * _VARIABLES + v
                side, held = (0, n_rising) if rises else (1, n_falling)
                keys[side, held], held = key, held + 1
                if held == room:
                    last = _keep_least(keys[side, :held], each_way, keys[2])
                    held, floor = each_way, 2 - (last // _VARIABLES) / _GRADES
                if rises:
                    n_rising, rising_floor = held, floor
                else:
                    n_falling, falling_floor = held, floor
        for side in range(2):
            listed = keys[side, : n_falling if side else n_rising]
            if len(listed) > each_way:
                _keep_least(listed, each_way, keys[2])
            for key in listed[:each_way]:
                chosen[count], count = key & (_VARIABLES - 1), count + 1
    return count


@helper
def _random_weight(v: int, draw: int) -> float:
    """It looks random, but depends on its arguments alone. selection.cu has the same."""
    scrambled = (((v + 1) * 2654435761 + draw * 40503) & 0xFFFFFF) ** 2
    return LEAST_WEIGHT + ((scrambled >> 12) & 0xFFFF) * ((1 - LEAST_WEIGHT) / 0x10000)


@helper(inline=False)
def _keep_least(keys: Ints, count: int, copy: Ints) -> int:
    """Move the `count` least keys to the front, in their order, and return the last by size."""
    for k in range(len(keys)):
        copy[k] = keys[k]
    first, last = 0, len(keys)
    while last - first > 1:  # quickselect, with a partition that does not branch
        middle = (first + last) // 2
        pivot, copy[middle], below = copy[middle], copy[last - 1], first
        for k in range(first, last - 1):
            key = copy[k]
            copy[k], copy[below] = copy[below], key
            below += key < pivot
        copy[last - 1], copy[below] = copy[below], pivot
        first, last = (first, below) if below >= count else (below + (below < count - 1), last)
        last = first + 1 if below == count - 1 else last
    kept = 0
    for key in keys:
        keys[kept] = key
        kept += key <= copy[count - 1]
    return copy[count - 1]
