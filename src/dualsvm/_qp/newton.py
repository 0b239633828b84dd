"""An active-set method, which ends SMO's zigzagging and lands on the exact answer.

A step either makes the basis optimal, or moves one more variable while keeping it so (Scheinberg,
JMLR 7, 2006). Its length comes from the true slope and curvature, so an inaccurate factor costs
steps but never descent.
"""

from dualsvm._kernels.matrix import Stored
from dualsvm._qp.basis import (
    COUNT,
    ENTERING,
    INDEPENDENT,
    Basis,
    admit,
    dismiss,
    solve_lower,
    solve_upper,
)
from dualsvm._qp.smo import NEWTON_REACH, PRECISE_STEPS, allowance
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
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats, Floats2D, Ints, Ints1D, Ints2D, Writable

_STEPS = 10  # for each variable, in one round


@compiled
def solve_by_newton(
    sets: WorkingSets,
    numbers: Ints1D,
    current: Round,
    held: Stored,
    gram: Writable[Floats2D],
    basis: Basis,
    is_fresh: bool,
    most_steps: int,
    work: Writable[Floats2D],
    lists: Writable[Ints2D],
) -> bool:
    """Whether `most_steps` cut the last problem short. `held` is empty if `gram` is full."""
    is_cut_short = False
    for p in numbers:
        sub, size, request = subproblem_of(sets, p, gram), sets.sizes[p], current.requests[p]
        ids, positions = sets.ids[sets.starts[p] :], lists[0, :size]
        for v in range(size if len(held.values) else 0):
            positions[v] = held.position_of[ids[v]]
        for v in range(size if len(held.values) else 0):
            gather_gram_row(held, ids, positions, v, gram)
        if is_fresh:
            basis.state[0], basis.state[1], basis.state[COUNT], basis.state[ENTERING] = (
                -1,
                -1,
                0,
                -1,
            )
        # The factor is paid for, so use it to go further than SMO was asked to.
        goal = max(request.goal, min(sets.goals[p], NEWTON_REACH * sets.violations[p]))
        left = (
            min(allowance(PRECISE_STEPS + _STEPS, size), request.max_steps)
            - current.progress[p].steps
        )
        is_done = _take_steps(sub, basis, goal, min(left, most_steps), work, lists[1], current)
        is_cut_short = not is_done and most_steps < left
    return is_cut_short


@helper
def _take_steps(
    sub: Subproblem,
    basis: Basis,
    goal: float,
    most: int,
    work: Floats,
    movers: Ints,
    current: Round,
) -> bool:
    """Returns whether the goal is met, or round-off hides the way to it."""
    column, direction, change = work[0], work[1], work[2, : len(sub.beta)]
    for _ in range(most):
        entering, pull, unrest = _price(sub, basis, change)
        if max(pull, unrest) <= goal / 2:
            return True
        if unrest > max(pull, goal) / 4:
            entering = -1
        count = _direction(sub, basis, entering, column, direction, movers)
        slope, curvature, size = _along(sub, basis, direction, movers[:count], change)
        if not slope > 0:
            return True
        if curvature < CLEARLY_NEGATIVE * size:
            current.progress[sub.number].curved_down = True
        is_flat = not curvature > INDEPENDENT * size
        ideal = slope / max(curvature, INDEPENDENT * size, 1e-100 * slope)
        step, blocker = move(sub, direction, movers[:count], ideal)
        for v in range(len(change)):
            sub.gradient[v] -= step * change[v]
        record_step(sub, current, step * (slope - step * curvature / 2), max(pull, unrest))

        basis.state[ENTERING] = entering if 0 <= blocker != entering else -1
        if 0 <= blocker != entering:
            dismiss(basis, blocker, sub.group)
        elif blocker < 0 and is_flat:
            return True
        elif blocker < 0 <= entering:
            admit(basis, entering, column, curvature)
    return False


@helper
def _price(sub: Subproblem, basis: Basis, is_member: Floats) -> tuple[int, float, float]:
    """The variable to move next, how far it is from its pivot, and how far the basis is."""
    gradient, beta, state = sub.gradient, sub.beta, basis.state
    for group in range(sub.n_groups):
        if state[group] < 0:
            state[group] = _choose_pivot(sub, group)
    for v in range(len(beta)):
        is_member[v] = 0
    unrest = 0.0
    for v in basis.members[: state[COUNT]]:
        is_member[v] = 1
        unrest = max(unrest, abs(gradient[v] - gradient[state[sub.group[v]]]))
    entering, pull, resumes = -1, 0.0, False
    for v in range(len(beta)):
        pivot = state[sub.group[v]]
        excess = gradient[v] - gradient[pivot]
        can_move = beta[v] < sub.upper[v] if excess > 0 else beta[v] > sub.lower[v]
        if pivot >= 0 and can_move and not is_member[v]:
            resumes |= v == state[ENTERING] and abs(excess) > 4 * unrest
            if abs(excess) > pull:
                entering, pull = v, abs(excess)
    return state[ENTERING] if resumes else entering, pull, unrest


@helper
def _choose_pivot(sub: Subproblem, group: int) -> int:
    """A free variable, or else the one that most wants to rise."""
    pivot = -1
    for v in range(len(sub.beta)):
        if sub.group[v] == group and sub.beta[v] < sub.upper[v]:
            if sub.beta[v] > sub.lower[v]:
                return v
            if pivot < 0 or sub.gradient[v] > sub.gradient[pivot]:
                pivot = v
    return pivot


@helper
def _direction(
    sub: Subproblem, basis: Basis, entering: int, column: Floats, direction: Floats, movers: Ints
) -> int:
    """List the variables that move, members first, and how fast. Returns their number."""
    gram, gradient, group, state = sub.gram, sub.gradient, sub.group, basis.state
    count = state[COUNT]
    own_pivot = state[group[entering]]
    for k in range(count):
        v = movers[k] = basis.members[k]
        pivot = state[group[v]]
        if entering < 0:
            column[k] = gradient[v] - gradient[pivot]
        else:
            column[k] = gram[entering, v] - gram[own_pivot, v]
            column[k] -= gram[entering, pivot] - gram[own_pivot, pivot]
    solve_lower(basis, column)
    solve_upper(basis, column, direction)
    if entering >= 0:
        sign = 1.0 if gradient[entering] > gradient[own_pivot] else -1.0
        for k in range(count):
            direction[k] *= -sign
        movers[count], direction[count] = entering, sign
        count += 1
    for each in range(sub.n_groups):
        if state[each] >= 0:
            balance = 0.0
            for k in range(count):
                balance -= direction[k] if group[movers[k]] == each else 0.0
            movers[count], direction[count] = state[each], balance
            count += 1
    return count


@helper
def _along(
    sub: Subproblem, basis: Basis, direction: Floats, movers: Ints, change: Floats
) -> tuple[float, float, float]:
    """Put K × direction in `change`. Returns the slope, the curvature and the size of its terms."""
    for v in range(len(change)):
        change[v] = 0.0
    for k in range(len(movers)):
        row, rate = sub.gram[movers[k]], direction[k]
        for v in range(len(change)):
            change[v] += rate * row[v]
    slope = curvature = size = 0.0
    for k in range(len(movers)):
        v = movers[k]
        pivot = basis.state[sub.group[v]]
        slope += direction[k] * (sub.gradient[v] - sub.gradient[pivot])
        curvature += direction[k] * (change[v] - change[pivot])
        size += direction[k] ** 2 * max(abs(sub.gram[v, v]), abs(sub.gram[v, pivot]))
    return slope, curvature, size
