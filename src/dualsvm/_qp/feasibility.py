"""Making multipliers feasible, and keeping round-off from leaving one just off its bound.

Such a multiplier would pass for a free one, and could set the intercept by itself.
"""

import numpy as np

from dualsvm._qp.problems import ConstantsRecords, Problems, Variables, one, row_of
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats, Floats1D, Ints1D

EPSILON = float(np.finfo(np.float64).eps)
# As shares of Σ|β|: the round-off of our own steps, and that of the caller's weights, which a
# plain sum of a hundred thousand equal numbers reaches.
_OUR_ROUND_OFF, _ANY_ROUND_OFF = 16 * EPSILON, 4096 * EPSILON


def feasible(problems: Problems, guess: Floats, norm_bounds: Floats) -> Floats:
    """A β close to `guess`. `norm_bounds` are by row of the data."""
    variables = Variables.at_start(problems.starting_at(guess))
    restore_feasibility(variables, np.arange(len(problems)), problems.constants, norm_bounds)
    return variables.beta


def fill_in_order(room: Floats, amount: float) -> Floats:
    """Share `amount` out by filling each entry's `room` in turn."""
    room = np.minimum(room, amount)
    left = amount - (room.cumsum() - room)
    left[left <= 1e-13 * amount] = 0
    return np.where(left >= room * (1 - 1e-13), room, left)


@compiled
def restore_feasibility(
    every: Variables, numbers: Ints1D, constants: ConstantsRecords, norm_bounds: Floats1D
) -> None:
    for p in numbers:
        variables = one(every, p)
        for v in range(len(variables.beta)):
            variables.beta[v] = min(max(variables.beta[v], variables.lower[v]), variables.upper[v])
        for group in range(every.n_groups):
            total = constants[p].totals[group]
            for stage in range(4):  # new support vectors are the last resort
                shortfall, size = shortfall_of(variables, group, total)
                if not abs(shortfall) > _ANY_ROUND_OFF * size:
                    break
                if stage < 2:
                    _spread(variables, group, shortfall)
                else:
                    _fill(variables, group, shortfall, stage == 3)
            if size:
                _snap_and_balance(variables, group, total, size, norm_bounds)


@helper
def shortfall_of(variables: Variables, group: int, total: float) -> tuple[float, float]:
    """total − Σβ by compensated summation, and Σ|β|."""
    shortfall, lost, size = total, 0.0, 0.0
    for v in range(len(variables.beta)):
        beta = variables.beta[v] if variables.group[v] == group else 0.0
        following = shortfall - beta
        back = following - shortfall
        lost += (shortfall - (following - back)) - (beta + back)
        shortfall, size = following, size + abs(beta)
    return shortfall + lost, size


@helper
def _spread(variables: Variables, group: int, shortfall: float) -> None:
    """Move the free variables in proportion to their room, which disturbs least."""
    beta, lower, upper = variables.beta, variables.lower, variables.upper
    bounds, room = upper if shortfall > 0 else lower, 0.0
    for v in range(len(beta)):
        if variables.group[v] == group and lower[v] < beta[v] < upper[v]:
            room += min(abs(bounds[v] - beta[v]), abs(shortfall))
    for v in range(len(beta) if room else 0):
        if variables.group[v] == group and lower[v] < beta[v] < upper[v]:
            share = min(abs(bounds[v] - beta[v]), abs(shortfall)) * (shortfall / room)
            beta[v] = bounds[v] if room <= abs(shortfall) * (1 - EPSILON) else beta[v] + share
            beta[v] = min(max(beta[v], lower[v]), upper[v])


@helper
def _fill(variables: Variables, group: int, shortfall: float, takes_zeros: bool) -> None:
    beta = variables.beta
    for v in range(len(beta)):
        if variables.group[v] == group and (beta[v] == 0) == takes_zeros:
            wanted = beta[v] + shortfall
            moved = min(max(wanted, variables.lower[v]), variables.upper[v])
            beta[v], shortfall = moved, shortfall - (moved - beta[v])
            if moved == wanted:
                return


@helper
def _snap_and_balance(
    variables: Variables, group: int, total: float, size: float, norm_bounds: Floats
) -> None:
    """Snap to the bounds, and leave what the sum then lacks to one free variable.

    A distance counts in proportion to its row's norm, or a distant row would lose its small α.
    """
    beta, lower, upper = variables.beta, variables.lower, variables.upper
    mass = 0.0
    for v in range(len(beta)):
        if variables.group[v] == group:
            mass += abs(beta[v]) * norm_bounds[variables.rows[row_of(variables, v)]]
    per_norm, farthest = size / mass if mass else 0.0, 0.0
    for v in range(len(beta)):
        if variables.group[v] == group and lower[v] < beta[v] < upper[v]:
            scale = max(1.0, per_norm * norm_bounds[variables.rows[row_of(variables, v)]])
            farthest = max(farthest, scale * min(beta[v] - lower[v], upper[v] - beta[v]))
    # Where no variable is clearly free, the intercept hangs on the difference.
    reach = size * (_OUR_ROUND_OFF if farthest > _ANY_ROUND_OFF * size else _ANY_ROUND_OFF)
    chosen, least = -1, np.inf
    for v in range(len(beta)):
        if variables.group[v] == group and lower[v] < beta[v] < upper[v]:
            scale = max(1.0, per_norm * norm_bounds[variables.rows[row_of(variables, v)]])
            below, above = beta[v] - lower[v], upper[v] - beta[v]
            if scale * min(below, above) <= reach:
                beta[v] = lower[v] if below < above else upper[v]
                continue
            # The smallest number has the finest digits, so that as a rule the sum becomes exact.
            is_safe = scale <= 4 and min(below, above) > 2 * _ANY_ROUND_OFF * size
            rank = abs(beta[v]) if is_safe else size * (1 + scale) - min(below, above)
            chosen, least = (v, rank) if rank < least else (chosen, least)
    if chosen >= 0:
        moved = beta[chosen] + shortfall_of(variables, group, total)[0]
        beta[chosen] = min(max(moved, lower[chosen]), upper[chosen])
