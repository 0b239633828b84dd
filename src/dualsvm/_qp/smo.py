"""SMO (Platt, 1998) with second-order selection (Fan, Chen and Lin, JMLR 6, 2005).

A step raises the variable that wants it most, and lowers the best partner. Enough of the last
step's direction is added to keep that one optimal (Torres-Barrán, Alaíz and Dorronsoro, Pattern
Recognition, 2021), which halves the steps where many variables are free.

The two searches run in the Gram submatrix's precision, without branches: a variable that cannot
move one way carries a huge penalty there, and a lane carries its own index.
"""

import math

import numpy as np

from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.matrix import Stored
from dualsvm._qp.subproblem import (
    CLEARLY_NEGATIVE,
    Round,
    Subproblem,
    gather_gram_row,
    move,
    record_step,
    subproblem_of,
)
from dualsvm._qp.working_set import WorkingSets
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
    Ints2D,
    Reals1D,
    Reals2D,
    Writable,
)

# Steps for each variable, beyond which SMO is zigzagging. In float64 Newton steps can take over.
STEPS, PRECISE_STEPS = 40, 4
NEWTON_REACH = 1e-4  # on a small working set, Newton steps are the quicker way past this reduction
# Rows of the work array. The last two kinds have a row for each group.
_GRADIENT, _DIAGONAL, _CHANGE, _CANNOT_RISE, _CANNOT_FALL = 0, 1, 2, 3, 5
WORK_ROWS = 7
MOST_MOVERS = 16  # variables in a direction: longer ones save few steps
_TRUSTED = 64  # roundings of a curvature, below which the next direction cannot build on it
_PENALTY = 1e30


@compiled
def solve_by_smo(
    sets: WorkingSets,
    numbers: Ints1D,
    current: Round,
    held: Stored,
    gram: Writable[Reals2D],
    work: Writable[Reals1D],
    lists: Writable[Ints2D],
    direction: Writable[Floats1D],
    unsolved: Writable[Ints1D],
) -> int:
    """Count and list the problems that need Newton steps next.

    Rows of `gram` are gathered from `held` as they are needed, unless that is empty.
    """
    count, lanes = 0, VECTOR_BYTES // gram.itemsize
    for p in numbers:
        sub, size, request = subproblem_of(sets, p, gram), sets.sizes[p], current.requests[p]
        progress, goal, width = current.progress[p], sets.goals[p], -(-size // lanes) * lanes
        progress.steps, progress.gain, progress.zigzagged = 0, 0.0, False
        if size < 2:
            continue
        ids, positions, is_missing = sets.ids[sets.starts[p] :], lists[0, :size], lists[1]
        rows = as_matrix(work, WORK_ROWS, width)
        for v in range(size):
            is_missing[v] = len(held.values)
            positions[v] = held.position_of[ids[v]] if is_missing[v] else 0
            own = held.values[held.slot_of[ids[v]], positions[v]] if is_missing[v] else gram[v, v]
            rows[_DIAGONAL, v] = own
            for padding in range(size, size if is_missing[v] else width):
                gram[v, padding] = 0
        if request.precise and size <= SMALL:
            goal = max(goal, NEWTON_REACH * sets.violations[p])
        most = min(allowance(PRECISE_STEPS if request.precise else STEPS, size), request.max_steps)
        source = held, ids, positions, is_missing
        progress.zigzagged = not _take_steps(
            sub, source, goal, most, rows, (lists[2], direction), current
        )
        if request.precise and (progress.zigzagged or goal > sets.goals[p]):
            unsolved[count], count = p, count + 1
    return count


@helper
def allowance(steps_per_variable: int, size: int) -> int:
    return steps_per_variable * max(size, 32)


@helper
def _take_steps(
    sub: Subproblem,
    source: tuple[Stored, Ints, Ints, Ints],
    goal: float,
    max_steps: int,
    work: Floats,
    path: tuple[Ints, Floats],
    current: Round,
) -> bool:
    """Step until the violation is at most `goal`, and say whether it is. Groups take turns."""
    gram, beta = sub.gram, sub.beta
    gradient, diagonal, change = work[_GRADIENT], work[_DIAGONAL], work[_CHANGE]
    centre_0, centre_1, scale = _prepare(sub, work)
    rounding = np.finfo(gram.dtype).eps
    group = settled = steps = count = len(beta) * 0  # not a literal, or helpers would compile twice
    reach = size = 0.0  # the last direction's 1 / √curvature, and the size of its terms
    rising = _update_and_search(work, diagonal, diagonal, 0.0, 0.0, group, 0.0)
    while settled < sub.n_groups and steps < max_steps:
        i = min(tag_of(rising), len(beta) - 1)  # the tag means nothing if no variable can rise
        _gather_if_missing(gram, source, i, len(gradient))
        row_i = row_j = gram[i]
        j, violation = _best_partner(work, row_i, i, group, reach)
        step = kept = 0.0
        if rising < -_PENALTY / 2 or not violation * scale > goal or not gradient[i] > gradient[j]:
            settled, reach = settled + 1, 0.0
        else:
            _gather_if_missing(gram, source, j, len(gradient))
            row_j = gram[j]
            own_size = abs(np.float64(diagonal[i])) + abs(diagonal[j]) + abs(row_i[j])
            curvature = np.float64(diagonal[i]) + diagonal[j] - 2.0 * row_i[j]
            if curvature < CLEARLY_NEGATIVE * own_size:
                current.progress[sub.number].curved_down = True
            overlap = (np.float64(change[i]) - change[j]) * reach
            kept, curvature = -overlap * reach, curvature - overlap * overlap
            size, count = (
                own_size + kept * kept * size,
                _extend(path, count if kept else 0, kept, i, j),
            )
            movers, rates = path[0][:count], path[1]
            slope = max(_slope(gradient, movers, rates) * scale, 0.0)
            ideal = slope / max(curvature, rounding * size, 1e-100 * slope, 1e-300)
            step = _move(sub, work, movers, rates, ideal)
            record_step(sub, current, step * (slope - step * curvature / 2), violation * scale)
            goes_on = 0 < step == ideal and curvature > max(_TRUSTED * rounding * size, 1e-30)
            reach = 1 / math.sqrt(curvature) if goes_on and count < MOST_MOVERS - 1 else 0.0
            settled, steps = 0, steps + 1
        following = group + 1 if group + 1 < sub.n_groups else 0
        # A tag blurs the last bits, so search relative to a level near the answer.
        level = np.float64(gradient[i]) if following == group else _level(work, following)
        rising = _update_and_search(work, row_i, row_j, kept, step / scale, following, level)
        group = following
    for v in range(len(beta)):
        sub.gradient[v] = gradient[v] * scale + (centre_1 if sub.group[v] else centre_0)
    return settled == sub.n_groups


@helper
def _extend(path: tuple[Ints, Floats], count: int, kept: float, i: int, j: int) -> int:
    """Make the direction `kept` × itself, plus i up and j down. Returns how many variables move."""
    movers, rates = path
    has_i = has_j = False
    for k in range(count):
        is_i, is_j = movers[k] == i, movers[k] == j
        rates[k], has_i, has_j = kept * rates[k] + is_i - is_j, has_i | is_i, has_j | is_j
    movers[count], rates[count] = i, 1.0
    count += not has_i
    movers[count], rates[count] = j, -1.0
    return count + (not has_j)


@helper
def _slope(gradient: Floats, movers: Ints, rates: Floats) -> float:
    slope = 0.0
    for k in range(len(movers)):
        slope += rates[k] * gradient[np.uint64(movers[k])]
    return slope


@helper
def _move(sub: Subproblem, work: Floats, movers: Ints, rates: Floats, step: float) -> float:
    step = move(sub, rates, movers, step)[0]
    for v in movers:
        _mark(sub, work, v)
    return step


@helper
def _gather_if_missing(
    gram: Floats, source: tuple[Stored, Ints, Ints, Ints], v: int, width: int
) -> None:
    held, ids, positions, is_missing = source
    if is_missing[v]:
        gather_gram_row(held, ids, positions, v, gram)
        for padding in range(len(positions), width):  # the searches read whole vectors
            gram[v, padding] = 0
        is_missing[v] = 0


@helper
def _prepare(sub: Subproblem, work: Floats) -> tuple[float, float, float]:
    """Copy the gradient, centred on each group's violation and scaled to it."""
    centre_0 = centre_1 = scale = 0.0
    for group in range(sub.n_groups):
        high, low = -np.inf, np.inf
        for v in range(len(sub.beta)):
            if sub.group[v] == group:
                high = max(high, sub.gradient[v]) if sub.beta[v] < sub.upper[v] else high
                low = min(low, sub.gradient[v]) if sub.beta[v] > sub.lower[v] else low
        centre = (high + low) / 2 if abs(high - low) < np.inf else 0.0
        centre_0, centre_1 = (centre_0, centre) if group else (centre, centre_1)
        scale = max(scale, high - low)
    for v in range(len(sub.beta)):  # no entry may come near the penalty
        scale = max(scale, 1e-20 * abs(sub.gradient[v]))
    scale = scale if scale > 0 else 1.0
    for v in range(work.shape[1]):
        work[_CHANGE, v] = 0.0
        for row in range(_CANNOT_RISE, WORK_ROWS):
            work[row, v] = _PENALTY
        if v < len(sub.beta):
            centred = (sub.gradient[v] - (centre_1 if sub.group[v] else centre_0)) / scale
            work[_GRADIENT, v] = centred
            _mark(sub, work, np.int64(v))
        else:
            work[_GRADIENT, v] = work[_DIAGONAL, v] = 0.0
    return centre_0, centre_1, scale


@helper
def _mark(sub: Subproblem, work: Floats, v: int) -> None:
    work[_CANNOT_RISE + sub.group[v], v] = 0.0 if sub.beta[v] < sub.upper[v] else _PENALTY
    work[_CANNOT_FALL + sub.group[v], v] = 0.0 if sub.beta[v] > sub.lower[v] else _PENALTY


@helper
def _level(work: Floats, group: int) -> float:
    gradient, penalty = work[_GRADIENT], work[_CANNOT_RISE + group]
    best = fill_vector(work, -_PENALTY / 2)
    for at in range(0, len(gradient), VECTOR_BYTES // work.itemsize):
        best = maximum(best, load_vector(gradient, at) - load_vector(penalty, at))
    return np.float64(largest(best)) if largest(best) > -_PENALTY / 4 else 0.0


@helper
def _update_and_search(
    work: Floats, row_i: Floats, row_j: Floats, kept: float, step: float, group: int, level: float
) -> float:
    """Apply a step to the gradient, and find the group's variable that most wants to rise."""
    gradient, change, penalty = work[_GRADIENT], work[_CHANGE], work[_CANNOT_RISE + group]
    best = fill_vector(work, -2 * _PENALTY)
    for at in range(0, len(gradient), VECTOR_BYTES // work.itemsize):
        rate = load_vector(row_i, at) - load_vector(row_j, at) + load_vector(change, at) * kept
        updated = load_vector(gradient, at) - rate * step
        store(change, at, rate)  # K × the direction
        store(gradient, at, updated)
        best = maximum(best, tagged(updated - level - load_vector(penalty, at), at))
    return largest(best)


@helper
def _best_partner(
    work: Floats, row_i: Floats, i: int, group: int, reach: float
) -> tuple[int, float]:
    """The variable to lower for the largest gain, and the steepest slope against any."""
    gradient, diagonal, penalty = work[_GRADIENT], work[_DIAGONAL], work[_CANNOT_FALL + group]
    own, own_diagonal, change, own_change = (
        gradient[i],
        diagonal[i],
        work[_CHANGE],
        work[_CHANGE, i],
    )
    least_curvature = np.finfo(work.dtype).eps * abs(own_diagonal) + 1e-25
    best = steepest = fill_vector(work, 0)
    for at in range(0, len(gradient), VECTOR_BYTES // work.itemsize):
        slope = maximum(own - load_vector(gradient, at) - load_vector(penalty, at), 0)
        overlap = (own_change - load_vector(change, at)) * reach
        curvature = load_vector(diagonal, at) + own_diagonal - load_vector(row_i, at) * 2
        gain = slope * slope / maximum(curvature - overlap * overlap, least_curvature)
        best, steepest = maximum(best, tagged(gain, at)), maximum(steepest, slope)
    j = tag_of(largest(best))
    return (j, np.float64(largest(steepest))) if penalty[j] == 0 else (i, 0.0)  # j may be padding
