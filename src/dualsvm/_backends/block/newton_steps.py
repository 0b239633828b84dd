"""An active-set method, which ends the zigzagging of pair steps and lands on the exact answer.

A step either makes the basis optimal, or moves one more variable while keeping it so. Its length
comes from the true slope and curvature, so an inaccurate factor costs steps but never descent.
"""

import numpy as np

from dualsvm._backends.block.basis import (
    COUNT,
    ENTERING,
    INDEPENDENT,
    Basis,
    admit,
    dismiss,
    solve_lower,
    solve_upper,
)
from dualsvm._backends.block.block import (
    CLEARLY_NEGATIVE,
    CURVED_DOWN,
    LOST_IN_ROUNDING,
    OUT_OF_STEPS,
    SOLVED,
    Block,
    record_step,
)
from dualsvm._runtime.jit import helper, summing_leaf
from dualsvm._runtime.types import Floats, Ints

_EPSILON = float(np.finfo(np.float64).eps)


@summing_leaf
def take_newton_steps(
    block: Block,
    basis: Basis,
    goal: float,
    max_steps: int,
    work: Floats,
    movers: Ints,
    tally: Floats,
    trace: Floats,
) -> int:
    """`work` has three rows; it and `movers` are as long as the block."""
    column, direction, change = work[0], work[1], work[2]
    for _ in range(max_steps):
        entering, pull, unrest = _price(block, basis, change)
        if max(pull, unrest) <= goal / 2:
            return SOLVED
        if unrest > max(pull, goal) / 4:
            entering = -1
        count = _direction(block, basis, entering, column, direction, movers)
        slope, curvature, size = _along(block, basis, direction, movers[:count], change)
        if not slope > 0:
            return LOST_IN_ROUNDING
        if curvature < CLEARLY_NEGATIVE * size:
            tally[CURVED_DOWN] = 1
        is_flat = not curvature > INDEPENDENT * size
        ideal = slope / max(curvature, INDEPENDENT * size, 1e-100 * slope)
        step, blocker = _move(block, direction, movers[:count], change, ideal)
        record_step(tally, trace, step * (slope - step * curvature / 2), max(pull, unrest))

        basis.state[ENTERING] = entering if 0 <= blocker != entering else -1
        if 0 <= blocker != entering:
            dismiss(basis, blocker, block.group)
        elif blocker < 0 and is_flat:
            return LOST_IN_ROUNDING
        elif blocker < 0 <= entering:
            admit(basis, entering, column, curvature)
    return OUT_OF_STEPS


@helper
def _price(block: Block, basis: Basis, is_member: Floats) -> tuple[int, float, float]:
    """The variable to move next, how far it is from its pivot, and how far the basis is."""
    gradient, beta, state = block.gradient, block.beta, basis.state
    for group in range(block.n_groups):
        if state[group] < 0:
            state[group] = _choose_pivot(block, group)
    for v in range(len(beta)):
        is_member[v] = 0
    unrest = 0.0
    for v in basis.members[: state[COUNT]]:
        is_member[v] = 1
        unrest = max(unrest, abs(gradient[v] - gradient[state[block.group[v]]]))
    entering, pull, resumes = -1, 0.0, False
    for v in range(len(beta)):
        pivot = state[block.group[v]]
        excess = gradient[v] - gradient[pivot]
        can_move = beta[v] < block.upper[v] if excess > 0 else beta[v] > block.lower[v]
        if pivot >= 0 and can_move and not is_member[v]:
            resumes |= v == state[ENTERING] and abs(excess) > 4 * unrest
            if abs(excess) > pull:
                entering, pull = v, abs(excess)
    return state[ENTERING] if resumes else entering, pull, unrest


@helper
def _choose_pivot(block: Block, group: int) -> int:
    """A free variable, or else the one that most wants to rise."""
    pivot = -1
    for v in range(len(block.beta)):
        if block.group[v] == group and block.beta[v] < block.upper[v]:
            if block.beta[v] > block.lower[v]:
                return v
            if pivot < 0 or block.gradient[v] > block.gradient[pivot]:
                pivot = v
    return pivot


@helper
def _direction(
    block: Block, basis: Basis, entering: int, column: Floats, direction: Floats, movers: Ints
) -> int:
    """List the variables that move, members first, and how fast. Returns their number."""
    kernel, gradient, group, state = block.kernel, block.gradient, block.group, basis.state
    count = state[COUNT]
    own_pivot = state[group[entering]]
    for k in range(count):
        v = movers[k] = basis.members[k]
        pivot = state[group[v]]
        if entering < 0:
            column[k] = gradient[v] - gradient[pivot]
        else:
            column[k] = kernel[entering, v] - kernel[own_pivot, v]
            column[k] -= kernel[entering, pivot] - kernel[own_pivot, pivot]
    solve_lower(basis, column)
    solve_upper(basis, column, direction)
    if entering >= 0:
        sign = 1.0 if gradient[entering] > gradient[own_pivot] else -1.0
        for k in range(count):
            direction[k] *= -sign
        movers[count], direction[count] = entering, sign
        count += 1
    for each in range(block.n_groups):
        if state[each] >= 0:
            balance = 0.0
            for k in range(count):
                balance -= direction[k] if group[movers[k]] == each else 0.0
            movers[count], direction[count] = state[each], balance
            count += 1
    return count


@helper
def _along(
    block: Block, basis: Basis, direction: Floats, movers: Ints, change: Floats
) -> tuple[float, float, float]:
    """Put K × direction in `change`. Returns the slope, the curvature and the size of its terms."""
    for v in range(len(change)):
        change[v] = 0.0
    for k in range(len(movers)):
        row, rate = block.kernel[movers[k]], direction[k]
        for v in range(len(change)):
            change[v] += rate * row[v]
    slope = curvature = size = 0.0
    for k in range(len(movers)):
        v = movers[k]
        pivot = basis.state[block.group[v]]
        slope += direction[k] * (block.gradient[v] - block.gradient[pivot])
        curvature += direction[k] * (change[v] - change[pivot])
        size += direction[k] ** 2 * max(abs(block.kernel[v, v]), abs(block.kernel[v, pivot]))
    return slope, curvature, size


@helper
def _move(
    block: Block, direction: Floats, movers: Ints, change: Floats, step: float
) -> tuple[float, int]:
    """Go `step` or to the first bound. Returns how far, and the variable stopped there or -1."""
    beta, blocker, stop = block.beta, -1, 0.0
    for k in range(len(movers)):
        v = movers[k]
        bound = block.upper[v] if direction[k] > 0 else block.lower[v]
        if direction[k] != 0 and (bound - beta[v]) / direction[k] <= step:
            step, blocker, stop = (bound - beta[v]) / direction[k], v, bound
    for k in range(len(movers)):
        v = movers[k]
        moved = stop if v == blocker else beta[v] + step * direction[k]
        beta[v] = min(max(moved, block.lower[v]), block.upper[v])
    for v in range(len(change)):
        block.gradient[v] -= step * change[v]
    return step, blocker


@summing_leaf
def snap_to_bounds(block: Block, before: Floats) -> None:
    """Put on its bound each variable that only rounding holds off it.

    A row can sit exactly on the margin with a multiplier of 0 or C. Whether it counts as free
    decides the intercept, and whether it is a support vector. The rounding is that of the
    larger of β and its value `before` the steps.
    """
    beta, kernel = block.beta, block.kernel
    biggest = weight = 0.0
    for v in range(len(beta)):
        size = max(abs(beta[v]), abs(before[v]))
        biggest = max(biggest, size)
        weight += size * abs(kernel[v, v]) ** 0.5
    for v in range(len(beta)):
        is_low = beta[v] - block.lower[v] < block.upper[v] - beta[v]
        bound = block.lower[v] if is_low else block.upper[v]
        distance = abs(beta[v] - bound)
        keeps_gradient = distance * abs(kernel[v, v]) ** 0.5 <= 16 * _EPSILON * weight
        if distance <= 256 * _EPSILON * biggest and keeps_gradient:
            beta[v] = bound
