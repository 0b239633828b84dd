"""SMO (Platt, 1998) with second-order selection (Fan, Chen and Lin, JMLR 6, 2005).

A step raises the variable i with the largest gradient, and lowers the partner j that gains most.
It is made conjugate to the step before: enough of that step's direction is added to keep it optimal
(Torres-Barrán, Alaíz and Dorronsoro, Pattern Recognition, 2021). This halves the steps where many
variables are free.

The searches for i and j run in the Gram submatrix's precision, without branches. A variable that
cannot move one way has a huge penalty there, and each value is *tagged* with its variable's index
in its last bits, so that the largest value also tells where it came from.
"""

import math
from typing import NamedTuple

import numpy as np

from dualsvm._kernels.costs import SMALL
from dualsvm._qp.requests import Round
from dualsvm._qp.subproblem import (
    CLEARLY_NEGATIVE,
    LONGEST_STEP,
    GramSource,
    Subproblem,
    diagonal_of,
    gather_if_missing,
    move,
    open_gram,
    record_step,
    subproblem_of,
    vector_width,
)
from dualsvm._qp.working_set import WorkingSets
from dualsvm._runtime.buffers import Buffers, stride
from dualsvm._runtime.lanes import (
    VECTOR_BYTES,
    fill_vector,
    largest,
    load_vector,
    maximum,
    store,
    tag_of,
    tagged,
)
from dualsvm._runtime.memory_access import as_matrix
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import (
    Floats,
    Floats1D,
    Ints,
    Ints1D,
    Reals1D,
    Reals2D,
    Writable,
)

# SMO is zigzagging if it needs more steps than this for each variable. The limit is lower in
# float64, where Newton steps can take over.
STEPS = 40
PRECISE_STEPS = 4
# On a small working set, Newton steps are quicker once the violation has fallen to this share.
NEWTON_REACH = 1e-4
MOST_MOVERS = 16  # A direction moves at most so many variables. Longer ones save few steps.
# The next direction builds on the last only if its curvature is so many times its round-off.
_TRUSTED_CURVATURE = 64
_PENALTY = 1e30

# The rows of the search table, which has a column for each variable.
_GRADIENT = 0  # Centred and scaled; see `_prepare`.
_DIAGONAL = 1
_CHANGE = 2  # K × the last direction.
_CANNOT_RISE = 3  # 0 or _PENALTY. There is a row for each of the two groups.
_CANNOT_FALL = 5  # Likewise.
_TABLE_ROWS = 7


class Direction(NamedTuple):
    """Work space for the direction of a step. Both arrays are (MOST_MOVERS,)."""

    movers: Writable[Ints1D]  # The variables that it moves.
    rates: Writable[Floats1D]  # How fast it moves each.

    @classmethod
    def blank(cls) -> "Direction":
        return cls(np.empty(MOST_MOVERS, np.int64), np.empty(MOST_MOVERS))


def table_space(size: int, precision: type, buffers: Buffers) -> Floats:
    """Room for the search table of a working set of up to this size."""
    return buffers.take("search table", _TABLE_ROWS * stride(size), precision, room=0)


@compiled
def solve_by_smo(
    sets: WorkingSets,
    indices: Ints1D,
    round_: Round,
    gram: Writable[Reals2D],
    source: GramSource,
    table_memory: Writable[Reals1D],
    direction: Direction,
    unsolved: Writable[Ints1D],
) -> int:
    """Take SMO steps on the working sets of the problems at `indices`.

    `gram` is (size, padded size), for the largest of the sets. It is left with the rows that
    the last problem gathered. `table_memory` is from `table_space`.

    It writes β and the gradient in `sets`, and the progress in `round_`. It lists the problems that
    need Newton steps next in `unsolved`, (len(indices),), and returns their count.
    """
    n_unsolved = 0
    opened_ids = sets.ids[:0]
    for p in indices:
        request = round_.requests[p]
        progress = round_.progress[p]
        progress.steps = 0
        progress.gain = 0.0
        progress.zigzagged = False
        size = sets.sizes[p]
        if size < 2:
            continue
        sub = subproblem_of(sets, p, gram, source)
        # Permutations of the labels have the same rows, so the gathered values serve again.
        if not _are_equal(sub.ids, opened_ids):
            open_gram(sub)
            opened_ids = sub.ids
        table = as_matrix(table_memory, _TABLE_ROWS, vector_width(sub))

        goal = sets.goals[p]
        if request.precise and size <= 2 * SMALL:  # A regression has two variables to a row.
            goal = max(goal, NEWTON_REACH * sets.violations[p])
        steps_per_variable = PRECISE_STEPS if request.precise else STEPS
        max_steps = min(step_allowance(steps_per_variable, size), request.max_steps)
        progress.zigzagged = not _take_steps(sub, goal, max_steps, table, direction, round_)
        if request.precise and (progress.zigzagged or goal > sets.goals[p]):
            unsolved[n_unsolved] = p
            n_unsolved += 1
    return n_unsolved


@helper
def _are_equal(first: Ints, second: Ints) -> bool:
    if len(first) != len(second):
        return False
    k = 0
    while k < len(first) and first[k] == second[k]:
        k += 1
    return k == len(first)


@helper
def step_allowance(steps_per_variable: int, size: int) -> int:
    return steps_per_variable * max(size, 32)


@helper
def _take_steps(
    sub: Subproblem,
    goal: float,
    max_steps: int,
    table: Floats,
    direction: Direction,
    round_: Round,
) -> bool:
    """Step until the violation is at most `goal`, and return whether it is. Groups take turns."""
    gradient = table[_GRADIENT]
    diagonal = table[_DIAGONAL]
    change = table[_CHANGE]
    centres, scale = _prepare(sub, table)
    rounding = np.finfo(table.dtype).eps
    group = 0
    n_settled_groups = 0
    n_steps = 0
    # These describe the last direction. An inverse length of 0 means that the next starts afresh.
    n_movers = 0
    inverse_length = 0.0  # 1 / √curvature
    term_size = 0.0  # The size of the terms in its curvature, which sets that sum's round-off.

    highest = _update_and_search(table, diagonal, diagonal, 0.0, 0.0, group, 0.0)
    while n_settled_groups < sub.n_groups and n_steps < max_steps:
        i = min(tag_of(highest), len(sub.beta) - 1)  # The tag is arbitrary if nothing can rise.
        gather_if_missing(sub, i)
        row_i = sub.gram[i]
        row_j = row_i
        j, violation = _best_partner(table, row_i, i, group, inverse_length)
        step = 0.0
        carried = 0.0  # The multiple of the last direction that is part of this one.
        can_rise = not highest < -_PENALTY / 2
        if not (can_rise and violation * scale > goal and gradient[i] > gradient[j]):
            n_settled_groups += 1
            inverse_length = 0.0
        else:
            gather_if_missing(sub, j)
            row_j = sub.gram[j]
            pair_size = abs(np.float64(diagonal[i])) + abs(diagonal[j]) + abs(row_i[j])
            curvature = np.float64(diagonal[i]) + diagonal[j] - 2.0 * row_i[j]
            if curvature < CLEARLY_NEGATIVE * pair_size:
                round_.progress[sub.p].curved_down = True

            # Remove the pair's projection on the last direction, so that the two are conjugate.
            projection = (np.float64(change[i]) - change[j]) * inverse_length
            carried = -projection * inverse_length
            curvature -= projection * projection
            term_size = pair_size + carried * carried * term_size
            n_movers = _extend_direction(direction, n_movers if carried else 0, carried, i, j)
            movers = direction.movers[:n_movers]

            slope = max(_slope(gradient, movers, direction.rates) * scale, 0.0)
            ideal_step = slope / max(curvature, rounding * term_size, slope / LONGEST_STEP, 1e-300)
            step, _ = move(sub, direction.rates, movers, ideal_step)
            for v in movers:
                _set_penalties(sub, table, v)
            record_step(sub, round_, step * (slope - step * curvature / 2), violation * scale)

            is_trusted = curvature > max(_TRUSTED_CURVATURE * rounding * term_size, 1e-30)
            if 0 < step == ideal_step and is_trusted and n_movers < MOST_MOVERS - 1:
                inverse_length = 1 / math.sqrt(curvature)
            else:
                inverse_length = 0.0
            n_settled_groups = 0
            n_steps += 1

        next_group = group + 1 if group + 1 < sub.n_groups else 0
        # A tag blurs a value's last bits, so the search measures from a level near its answer.
        level = np.float64(gradient[i]) if next_group == group else _level(table, next_group)
        highest = _update_and_search(table, row_i, row_j, carried, step / scale, next_group, level)
        group = next_group

    for v in range(len(sub.beta)):
        sub.gradient[v] = gradient[v] * scale + centres[sub.group[v]]
    return n_settled_groups == sub.n_groups


@helper
def _extend_direction(direction: Direction, n_movers: int, carried: float, i: int, j: int) -> int:
    """Make the direction `carried` × itself, plus i up and j down. Returns the new `n_movers`."""
    movers = direction.movers
    rates = direction.rates
    has_i = False
    has_j = False
    for k in range(n_movers):
        rate = carried * rates[k]
        if movers[k] == i:
            rate += 1.0
            has_i = True
        if movers[k] == j:
            rate -= 1.0
            has_j = True
        rates[k] = rate
    if not has_i:
        movers[n_movers] = i
        rates[n_movers] = 1.0
        n_movers += 1
    if not has_j:
        movers[n_movers] = j
        rates[n_movers] = -1.0
        n_movers += 1
    return n_movers


@helper
def _slope(gradient: Floats, movers: Ints, rates: Floats) -> float:
    slope = 0.0
    for k in range(len(movers)):
        slope += rates[k] * gradient[np.uint64(movers[k])]
    return slope


@helper
def _prepare(sub: Subproblem, table: Floats) -> tuple[tuple[float, float], float]:
    """Fill the search table. Returns the groups' centres and the scale.

    The table holds (gradient − its group's centre) / scale, which is of the order of 1 among the
    violators. So float32 loses no digits to an offset, and neither overflows nor underflows.
    """
    size = len(sub.beta)
    first_centre, first_violation = _centre_and_violation(sub, 0)
    second_centre, second_violation = _centre_and_violation(sub, 1)
    centres = (first_centre, second_centre)
    scale = max(0.0, first_violation, second_violation)
    for v in range(size):  # No entry may come near the penalty.
        scale = max(scale, 1e-20 * abs(sub.gradient[v]))
    if not scale > 0:
        scale = 1.0

    table[_CHANGE, :] = 0.0
    table[_CANNOT_RISE:, :] = _PENALTY
    table[_GRADIENT, size:] = 0.0
    table[_DIAGONAL, size:] = 0.0
    for v in range(size):
        table[_GRADIENT, v] = (sub.gradient[v] - centres[sub.group[v]]) / scale
        table[_DIAGONAL, v] = diagonal_of(sub, v)
        _set_penalties(sub, table, v)
    return centres, scale


@helper
def _centre_and_violation(sub: Subproblem, group: int) -> tuple[float, float]:
    """The middle of a group's extreme gradients, and their difference."""
    high = -np.inf
    low = np.inf
    if group < sub.n_groups:
        for v in range(len(sub.beta)):
            if sub.group[v] == group:
                high = max(high, sub.gradient[v]) if sub.beta[v] < sub.upper[v] else high
                low = min(low, sub.gradient[v]) if sub.beta[v] > sub.lower[v] else low
    centre = (high + low) / 2 if abs(high - low) < np.inf else 0.0
    return centre, high - low


@helper
def _set_penalties(sub: Subproblem, table: Floats, v: int) -> None:
    table[_CANNOT_RISE + sub.group[v], v] = 0.0 if sub.beta[v] < sub.upper[v] else _PENALTY
    table[_CANNOT_FALL + sub.group[v], v] = 0.0 if sub.beta[v] > sub.lower[v] else _PENALTY


@helper
def _level(table: Floats, group: int) -> float:
    """The largest gradient of a variable in the group that can rise, or 0 if none can."""
    gradient = table[_GRADIENT]
    penalty = table[_CANNOT_RISE + group]
    best = fill_vector(table, -_PENALTY / 2)
    for at in range(0, len(gradient), VECTOR_BYTES // table.itemsize):
        best = maximum(best, load_vector(gradient, at) - load_vector(penalty, at))
    level = largest(best)
    return np.float64(level) if level > -_PENALTY / 4 else 0.0


@helper
def _update_and_search(
    table: Floats,
    row_i: Floats,
    row_j: Floats,
    carried: float,
    step: float,
    group: int,
    level: float,
) -> float:
    """Apply a step to the gradient, and search for the next i in the same pass.

    It returns the tagged largest gradient − level, among the group's variables that can rise.
    """
    gradient = table[_GRADIENT]
    change = table[_CHANGE]
    penalty = table[_CANNOT_RISE + group]
    best = fill_vector(table, -2 * _PENALTY)
    for at in range(0, len(gradient), VECTOR_BYTES // table.itemsize):
        rate = load_vector(row_i, at) - load_vector(row_j, at) + load_vector(change, at) * carried
        updated = load_vector(gradient, at) - rate * step
        store(change, at, rate)
        store(gradient, at, updated)
        best = maximum(best, tagged(updated - level - load_vector(penalty, at), at))
    return largest(best)


@helper
def _best_partner(
    table: Floats, row_i: Floats, i: int, group: int, inverse_length: float
) -> tuple[int, float]:
    """The variable j to lower for the largest gain, and i's largest violation with any partner."""
    gradient = table[_GRADIENT]
    diagonal = table[_DIAGONAL]
    change = table[_CHANGE]
    penalty = table[_CANNOT_FALL + group]
    gradient_i = gradient[i]
    diagonal_i = diagonal[i]
    change_i = change[i]
    least_curvature = np.finfo(table.dtype).eps * abs(diagonal_i) + 1e-25
    best = fill_vector(table, 0)
    steepest = fill_vector(table, 0)
    for at in range(0, len(gradient), VECTOR_BYTES // table.itemsize):
        slope = maximum(gradient_i - load_vector(gradient, at) - load_vector(penalty, at), 0)
        projection = (change_i - load_vector(change, at)) * inverse_length
        curvature = load_vector(diagonal, at) + diagonal_i - load_vector(row_i, at) * 2
        gain = slope * slope / maximum(curvature - projection * projection, least_curvature)
        best = maximum(best, tagged(gain, at))
        steepest = maximum(steepest, slope)
    j = tag_of(largest(best))
    if penalty[j] != 0:  # No partner gains anything, and the tag may even be that of the padding.
        return i, 0.0
    return j, np.float64(largest(steepest))
