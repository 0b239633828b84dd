"""An active-set method, which ends SMO's zigzagging and lands on the exact answer.

A step either makes the basis optimal, or moves one *entering* variable while keeping the basis so
(Scheinberg, JMLR 7, 2006). Its length comes from the true slope and curvature, so an inaccurate
factor can cost extra steps, but never makes the objective worse.
"""

from typing import NamedTuple

import numpy as np

from dualsvm._qp.basis import (
    INDEPENDENT,
    NONE,
    Basis,
    admit,
    choose_members,
    curvature_between,
    dismiss,
    factorise,
    solve_lower,
    solve_upper,
)
from dualsvm._qp.requests import Round
from dualsvm._qp.smo import NEWTON_REACH, PRECISE_STEPS, step_allowance
from dualsvm._qp.subproblem import (
    CLEARLY_NEGATIVE,
    LONGEST_STEP,
    GramSource,
    Subproblem,
    gather_if_missing,
    move,
    open_gram,
    record_step,
    subproblem_of,
)
from dualsvm._qp.working_set import WorkingSets
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Bools1D, Floats, Floats1D, Floats2D, Ints, Ints1D, Writable

_STEPS = 10  # A round may take so many Newton steps for each variable.
# Steps read so many values in some tens of milliseconds. Then Python looks at the clock and Ctrl-C.
VALUES_PER_CALL = 1 << 26
MOST_IN_CACHE = 512  # The factor of more members outgrows the cache, and LAPACK is then quicker.


class NewtonWork(NamedTuple):
    """Work space for working sets of up to some `size`. Each array is (size,)."""

    basis: Basis
    is_member: Writable[Bools1D]
    column: Writable[Floats1D]  # The entering variable's column of the factor.
    movers: Writable[Ints1D]  # The variables that the direction moves.
    rates: Writable[Floats1D]  # How fast it moves each.
    change: Writable[Floats1D]  # K × the direction.

    @classmethod
    def blank(cls, size: int, buffers: Buffers) -> "NewtonWork":
        return cls(
            basis=Basis.blank(buffers.matrix("factor", size, size, np.float64, 0)),
            is_member=np.empty(size, bool),
            column=np.empty(size),
            movers=np.empty(size + 2, np.int64),
            rates=np.empty(size + 2),
            change=np.empty(size),
        )


@compiled
def begin_newton(
    sets: WorkingSets,
    p: int,
    gram: Writable[Floats2D],
    source: GramSource,
    work: NewtonWork,
    has_gram: bool,
    most_members: int,
) -> bool:
    """Start the basis from problem p's free variables. It writes `work` and rows of `gram`.

    `gram` is (size, padded size), and `has_gram` says that it holds what SMO gathered for this
    problem. With more than `most_members` members it returns False, and leaves the factor to
    `factorise_by_lapack`.
    """
    sub = subproblem_of(sets, p, gram, source)
    if not has_gram:
        open_gram(sub)
    choose_members(work.basis, sub)
    if work.basis.n_members[0] > most_members:
        return False
    factorise(work.basis, sub, work.column)
    return True


@compiled
def take_newton_steps(
    sets: WorkingSets,
    p: int,
    round_: Round,
    gram: Writable[Floats2D],
    source: GramSource,
    work: NewtonWork,
) -> bool:
    """Go on with problem p after `begin_newton`. Returns whether it paused before it was done.

    It writes β and the gradient in `sets`, the progress in `round_`, and missing rows of `gram`.
    """
    most_steps = 1 + VALUES_PER_CALL // sets.sizes[p] ** 2
    request = round_.requests[p]
    # The factor has been paid for, so it is worth going further than SMO was asked to.
    goal = max(request.goal, min(sets.goals[p], NEWTON_REACH * sets.violations[p]))
    allowance = min(step_allowance(PRECISE_STEPS + _STEPS, sets.sizes[p]), request.max_steps)
    steps_left = allowance - round_.progress[p].steps
    sub = subproblem_of(sets, p, gram, source)
    for _ in range(min(steps_left, most_steps)):
        if not _step(sub, goal, work, round_):
            return False
    return most_steps < steps_left


@compiled
def solve_by_newton(
    sets: WorkingSets,
    indices: Ints1D,
    round_: Round,
    gram: Writable[Floats2D],
    source: GramSource,
    work: NewtonWork,
) -> None:
    """The two functions above in turn, for each of the tiny working sets at `indices`."""
    for p in indices:
        begin_newton(sets, p, gram, source, work, False, len(gram))
        while take_newton_steps(sets, p, round_, gram, source, work):
            pass


@helper
def _step(sub: Subproblem, goal: float, work: NewtonWork, round_: Round) -> bool:
    """Take one step. Returns False if the goal is met, or if round-off hides the way to it."""
    basis = work.basis
    entering, outside_violation, basis_violation = _choose_entering(sub, work)
    violation = max(outside_violation, basis_violation)
    if violation <= goal / 2:  # These are measured from the pivots, so a pair's is twice as much.
        return False
    if basis_violation > max(outside_violation, goal) / 4:
        entering = NONE  # The basis must be made optimal first.
    if entering != NONE:
        gather_if_missing(sub, entering)

    movers = work.movers[: _find_direction(sub, entering, work)]
    change = work.change[: len(sub.beta)]
    slope, curvature, term_size = _measure_direction(sub, basis, work.rates, movers, change)
    if not slope > 0:
        return False
    if curvature < CLEARLY_NEGATIVE * term_size:
        round_.progress[sub.p].curved_down = True
    is_flat = not curvature > INDEPENDENT * term_size
    ideal_step = slope / max(curvature, INDEPENDENT * term_size, slope / LONGEST_STEP)
    step, blocker = move(sub, work.rates, movers, ideal_step)
    for v in range(len(change)):
        sub.gradient[v] -= step * change[v]
    record_step(sub, round_, step * (slope - step * curvature / 2), violation)

    basis.entering[0] = NONE
    if blocker == NONE:
        if is_flat:
            return False
        if entering != NONE:
            admit(basis, entering, work.column, curvature)
    elif blocker != entering:
        dismiss(basis, blocker, sub.group)
        basis.entering[0] = entering
    return True


@helper
def _choose_entering(sub: Subproblem, work: NewtonWork) -> tuple[int, float, float]:
    """The variable to move next, and the largest violations outside the basis and within it.

    A violation here is the distance of a variable's gradient from that of its pivot.
    """
    basis = work.basis
    gradient = sub.gradient
    for group in range(sub.n_groups):
        if basis.pivots[group] == NONE:
            basis.pivots[group] = _choose_pivot(sub, group)

    work.is_member[: len(gradient)] = False
    basis_violation = 0.0
    for v in basis.members[: basis.n_members[0]]:
        work.is_member[v] = True
        pivot = basis.pivots[sub.group[v]]
        basis_violation = max(basis_violation, abs(gradient[v] - gradient[pivot]))

    interrupted = basis.entering[0]
    resumes = False
    worst = NONE
    outside_violation = 0.0
    for v in range(len(gradient)):
        pivot = basis.pivots[sub.group[v]]
        excess = gradient[v] - gradient[pivot]
        can_move = sub.beta[v] < sub.upper[v] if excess > 0 else sub.beta[v] > sub.lower[v]
        if pivot != NONE and can_move and not work.is_member[v]:
            if v == interrupted and abs(excess) > 4 * basis_violation:
                resumes = True
            if abs(excess) > outside_violation:
                worst = v
                outside_violation = abs(excess)
    return interrupted if resumes else worst, outside_violation, basis_violation


@helper
def _choose_pivot(sub: Subproblem, group: int) -> int:
    """A free variable of the group, or else the one with the largest gradient that can rise."""
    pivot = NONE
    for v in range(len(sub.beta)):
        if sub.group[v] == group and sub.beta[v] < sub.upper[v]:
            if sub.beta[v] > sub.lower[v]:
                pivot = v
                break
            if pivot == NONE or sub.gradient[v] > sub.gradient[pivot]:
                pivot = v
    if pivot != NONE:
        gather_if_missing(sub, pivot)
    return pivot


@helper
def _find_direction(sub: Subproblem, entering: int, work: NewtonWork) -> int:
    """Write the movers and their rates: the members, any entering variable, and the pivots.

    Without an entering variable it is the Newton direction of the members. It returns the count.
    """
    basis = work.basis
    gradient = sub.gradient
    movers = work.movers
    rates = work.rates
    column = work.column
    n_movers = basis.n_members[0]
    entering_pivot = basis.pivots[sub.group[entering]]
    for k in range(n_movers):
        v = basis.members[k]
        pivot = basis.pivots[sub.group[v]]
        movers[k] = v
        if entering == NONE:
            column[k] = gradient[v] - gradient[pivot]
        else:
            column[k] = curvature_between(sub.gram, entering, entering_pivot, v, pivot)
    solve_lower(basis, column)
    solve_upper(basis, column, rates)

    if entering != NONE:
        sign = 1.0 if gradient[entering] > gradient[entering_pivot] else -1.0
        for k in range(n_movers):
            rates[k] *= -sign
        movers[n_movers] = entering
        rates[n_movers] = sign
        n_movers += 1

    for group in range(sub.n_groups):
        if basis.pivots[group] != NONE:
            balance = 0.0
            for k in range(n_movers):
                balance -= rates[k] if sub.group[movers[k]] == group else 0.0
            movers[n_movers] = basis.pivots[group]
            rates[n_movers] = balance
            n_movers += 1
    return n_movers


@helper
def _measure_direction(
    sub: Subproblem, basis: Basis, rates: Floats, movers: Ints, change: Floats
) -> tuple[float, float, float]:
    """Put K × direction in `change`. Returns the slope, the curvature and the size of its terms."""
    change[:] = 0.0
    for k in range(len(movers)):
        row = sub.gram[movers[k]]
        rate = rates[k]
        for v in range(len(change)):
            change[v] += rate * row[v]
    slope = 0.0
    curvature = 0.0
    term_size = 0.0
    for k in range(len(movers)):
        v = movers[k]
        pivot = basis.pivots[sub.group[v]]
        slope += rates[k] * (sub.gradient[v] - sub.gradient[pivot])
        curvature += rates[k] * (change[v] - change[pivot])
        term_size += rates[k] ** 2 * max(abs(sub.gram[v, v]), abs(sub.gram[v, pivot]))
    return slope, curvature, term_size
