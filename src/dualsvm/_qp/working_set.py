"""The working-set policy: its size, its members, and how far it is solved.

This is decomposition (Osuna et al., 1997) with large sets of maximal violators (Joachims, 1999).
"""

from typing import NamedTuple

import numpy as np

from dualsvm._kernels.costs import SMALL
from dualsvm._qp.kkt import FREE_COUNT, violation_of
from dualsvm._qp.problems import Variables, gradient_of, is_free, row_of, variables_of
from dualsvm._qp.requests import Round
from dualsvm._qp.shrinking import Active, active_span
from dualsvm._qp.violators import most_violating
from dualsvm._runtime.buffers import PADDING
from dualsvm._runtime.lanes import INDEX_BITS
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import (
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

LARGEST = 1 << INDEX_BITS  # SMO's searches can tell so many variables apart.
KEPT_SHARE = 0.6  # This share of a working set may be free variables from the last one.
# A working set is solved until the violation falls to this share. Going further would be wasted,
# since the variables outside it have yet to move.
REDUCTION = 0.1
_WHOLE = 2.5  # If the active variables would fill fewer working sets, they are solved all at once.
_SHRINKABLE = 1.5  # With so many variables for each free one, a whole set stops early to shrink.
_LEAST_SHARE = 1 / 160  # Every round reads all the active variables, so it takes this share.
_LARGEST_IN_FLOAT32 = 2048


class Sizing(NamedTuple):
    least: int  # The plan's `working_set`.
    memory: int  # In bytes.
    follows_steps: bool = False  # The plan's `working_set_follows_steps`.


class WorkingSets(NamedTuple):
    """Each problem's subproblem. The newest members come first."""

    starts: Ints1D  # (n_problems + 1,) Where each problem's entries begin.
    sizes: Writable[Ints1D]  # (n_problems,)
    n_groups: int
    violations: Writable[Floats1D]  # (n_problems,) Those of the whole problems.
    goals: Writable[Floats1D]  # (n_problems,) The violation at which SMO stops.
    members: Writable[Ints1D]  # (n_variables,) like the rest. Indices within the problem.
    ids: Writable[Ints1D]  # The members' rows in the data.
    gradient: Writable[Floats1D]
    beta: Writable[Floats1D]
    lower: Writable[Floats1D]
    upper: Writable[Floats1D]
    group: Writable[Int8s1D]

    @classmethod
    def blank(cls, starts: Ints, n_groups: int) -> "WorkingSets":
        """There is room for every variable, since memory is used only once it is written."""
        n_problems = len(starts) - 1
        n_variables = int(starts[-1])
        return cls(
            starts=starts,
            sizes=np.zeros(n_problems, np.int64),
            n_groups=n_groups,
            violations=np.empty(n_problems),
            goals=np.empty(n_problems),
            members=np.empty(n_variables, np.int64),
            ids=np.empty(n_variables, np.int64),
            gradient=np.empty(n_variables),
            beta=np.empty(n_variables),
            lower=np.empty(n_variables),
            upper=np.empty(n_variables),
            group=np.empty(n_variables, np.int8),
        )

    def only(self, p: int) -> "WorkingSets":
        """A view in which problem p is the only one."""
        own = slice(p, p + 1)
        return self._replace(
            starts=self.starts[p : p + 2],
            sizes=self.sizes[own],
            violations=self.violations[own],
            goals=self.goals[own],
        )


@compiled
def size_for(sizing: Sizing, extremes: Floats2D, n_active: int, precise: bool) -> int:
    """The size of one problem's next working set. It is `n_active` if it should take them all."""
    # Half the memory is for the Gram submatrix, and in float64 also for its Cholesky factor.
    bytes_per_entry = 16 if precise else 4
    size_in_memory = int((sizing.memory / 2 / bytes_per_entry) ** 0.5)
    largest = min(LARGEST, max(SMALL, size_in_memory // PADDING * PADDING))

    share_of_active = min(_LARGEST_IN_FLOAT32, n_active * _LEAST_SHARE)
    wanted = max(sizing.least, share_of_active, 2 * _count_free(extremes))
    if not precise:  # Only Newton steps need every free variable in the set.
        wanted = min(wanted, _LARGEST_IN_FLOAT32)
    size = min(int(wanted) // PADDING * PADDING, largest)
    takes_all = n_active <= min(max(_WHOLE * size, SMALL), largest)
    return n_active if takes_all else size


@helper
def _count_free(extremes: Floats) -> float:
    count = 0.0
    for group in range(len(extremes)):
        count += extremes[group, FREE_COUNT]
    return count


@compiled
def goal_for(violation: float, is_whole: bool, goal: float) -> float:
    """How far to solve a working set, given the problem's violation and the loop's goal."""
    return goal if is_whole else max(goal, REDUCTION * violation)


@compiled
def select(
    all_variables: Variables,
    indices: Ints1D,
    active: Active,
    extremes: Floats3D,
    round_: Round,
    sizing: Sizing,
    sets: WorkingSets,
    taken: Writable[Bools1D],
    keys: Writable[Ints2D],
) -> None:
    """Choose the next working set of each problem at `indices`, and write it to `sets`.

    `extremes` is (n_problems, n_groups, EXTREMES_COLUMNS). `taken` is work space as long as the
    largest problem, and is all False between calls. `keys` is work space from `key_space`.
    """
    for p in indices:
        variables = variables_of(all_variables, p)
        request = round_.requests[p]
        among = active.variables[active_span(active, variables, p)]
        members = sets.members[sets.starts[p] :]
        size = size_for(sizing, extremes[p], len(among), request.precise)
        if sizing.follows_steps and size < len(among) and not request.precise:
            size = min(size, max(sizing.least, round_.progress[p].steps // PADDING * PADDING))
        if size == len(among):
            for k in range(size):
                members[k] = among[k]
        else:
            n_kept = keep_free(variables, members[: sets.sizes[p]], size, keys[-1])
            kept = keys[-1, :n_kept]
            for v in kept:
                taken[v] = True
            each_way = (size - n_kept) // (2 * variables.n_groups)
            size = most_violating(
                variables, among, extremes[p], each_way, taken, request.rounds, keys, members
            )
            for v in kept:
                taken[v] = False
                members[size] = v
                size += 1
        sets.sizes[p] = size
        sets.violations[p] = violation_of(extremes[p])

        # A large whole set with many variables on bounds is cut short too, so that it can shrink.
        may_shrink = (
            not request.precise
            and request.rounds > 0
            and size > max(SMALL, _SHRINKABLE * _count_free(extremes[p]))
        )
        is_final = size == len(among) and not may_shrink
        sets.goals[p] = goal_for(sets.violations[p], is_final, request.goal)
        _copy_members(variables, sets, p)


@helper
def _copy_members(variables: Variables, sets: WorkingSets, p: int) -> None:
    for at in range(sets.starts[p], sets.starts[p] + sets.sizes[p]):
        v = sets.members[at]
        sets.ids[at] = variables.rows[row_of(variables, v)]
        sets.gradient[at] = gradient_of(variables, v)
        sets.beta[at] = variables.beta[v]
        sets.lower[at] = variables.lower[v]
        sets.upper[at] = variables.upper[v]
        sets.group[at] = variables.group[v]


@compiled
def keep_free(variables: Variables, recent: Ints1D, size: int, kept: Writable[Ints1D]) -> int:
    """List the newest free variables of the last working set, which stay for the next.

    `recent` is that last set, and `size` is the size of the next. It writes `kept`, which must be
    as long as the shorter of the two, and returns the count.
    """
    count = 0
    for v in recent:
        if is_free(variables, v) and count < size * KEPT_SHARE:
            kept[count] = v
            count += 1
    return count
