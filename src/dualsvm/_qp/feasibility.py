"""Making multipliers feasible, and keeping round-off from leaving one just off its bound.

Such a multiplier would pass for a free one, and could set the intercept by itself.
"""

import numpy as np

from dualsvm._qp.problems import (
    ConstantsRecords,
    Problems,
    Variables,
    is_free,
    norm_bound_of,
    variables_of,
)
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats, Floats1D, Ints1D

EPSILON = float(np.finfo(np.float64).eps)
# These two are shares of Σ|β|. The first is the round-off of our own steps. The second also covers
# that of the caller's weights, which a plain sum of a hundred thousand equal numbers reaches.
_OUR_ROUND_OFF = 16 * EPSILON
_ANY_ROUND_OFF = 4096 * EPSILON


def feasible(problems: Problems, guess: Floats, norm_bounds: Floats) -> Floats:
    """A feasible β close to `guess`. `norm_bounds` has an entry for each row of the data."""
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
    all_variables: Variables, indices: Ints1D, constants: ConstantsRecords, norm_bounds: Floats1D
) -> None:
    """Move β of the problems at `indices` into its bounds, and give each group its sum.

    `constants` is (n_problems,), and `norm_bounds` has an entry for each row of the data.
    It writes `all_variables.beta`.
    """
    for p in indices:
        variables = variables_of(all_variables, p)
        for v in range(len(variables.beta)):
            variables.beta[v] = _clipped(variables, v, variables.beta[v])
        for group in range(variables.n_groups):
            total = constants[p].totals[group]
            # Each attempt disturbs β more than the last. New support vectors are the last resort.
            for attempt in range(4):
                shortfall, size = shortfall_of(variables, group, total)
                if not abs(shortfall) > _ANY_ROUND_OFF * size:
                    break
                if attempt < 2:
                    _spread(variables, group, shortfall)
                else:
                    _fill(variables, group, shortfall, attempt == 3)
            if size:
                _snap_and_balance(variables, group, total, size, norm_bounds)


@helper
def shortfall_of(variables: Variables, group: int, total: float) -> tuple[float, float]:
    """total − Σβ in one group, by compensated summation (Knuth's two-sum), and its Σ|β|."""
    shortfall = total
    rounding_errors = 0.0
    size = 0.0
    for v in range(len(variables.beta)):
        beta = variables.beta[v] if variables.group[v] == group else 0.0
        rounded = shortfall - beta
        added = rounded - shortfall
        rounding_errors += (shortfall - (rounded - added)) - (beta + added)
        shortfall = rounded
        size += abs(beta)
    return shortfall + rounding_errors, size


@helper
def _clipped(variables: Variables, v: int, value: float) -> float:
    return min(max(value, variables.lower[v]), variables.upper[v])


@helper
def _is_free_in(variables: Variables, group: int, v: int) -> bool:
    return variables.group[v] == group and is_free(variables, v)


@helper
def _spread(variables: Variables, group: int, shortfall: float) -> None:
    """Move the free variables in proportion to their room, which disturbs β least."""
    beta = variables.beta
    bounds = variables.upper if shortfall > 0 else variables.lower
    total_room = 0.0
    for v in range(len(beta)):
        if _is_free_in(variables, group, v):
            total_room += min(abs(bounds[v] - beta[v]), abs(shortfall))
    if not total_room:
        return
    needs_all_room = total_room <= abs(shortfall) * (1 - EPSILON)
    for v in range(len(beta)):
        if _is_free_in(variables, group, v):
            share = min(abs(bounds[v] - beta[v]), abs(shortfall)) * (shortfall / total_room)
            beta[v] = bounds[v] if needs_all_room else _clipped(variables, v, beta[v] + share)


@helper
def _fill(variables: Variables, group: int, shortfall: float, moves_zeros: bool) -> None:
    """Move variables to their bounds in turn: either those that are 0, or all the others."""
    beta = variables.beta
    for v in range(len(beta)):
        if variables.group[v] == group and (beta[v] == 0) == moves_zeros:
            wanted = beta[v] + shortfall
            moved = _clipped(variables, v, wanted)
            shortfall -= moved - beta[v]
            beta[v] = moved
            if moved == wanted:
                return


@helper
def _snap_and_balance(
    variables: Variables, group: int, total: float, size: float, norm_bounds: Floats
) -> None:
    """Snap nearly bounded variables to their bounds, and let one free variable restore the sum.

    A variable's distance from its bound is scaled up if its row has a large norm. Otherwise a
    distant row would lose its small multiplier. `size` is the group's Σ|β|.
    """
    beta = variables.beta
    mass = 0.0
    for v in range(len(beta)):
        if variables.group[v] == group:
            mass += abs(beta[v]) * norm_bound_of(variables, norm_bounds, v)
    inverse_mean_norm = size / mass if mass else 0.0

    farthest = 0.0
    for v in range(len(beta)):
        if _is_free_in(variables, group, v):
            scale = max(1.0, inverse_mean_norm * norm_bound_of(variables, norm_bounds, v))
            distance = min(beta[v] - variables.lower[v], variables.upper[v] - beta[v])
            farthest = max(farthest, scale * distance)
    # Where no variable is clearly free, a falsely free one would set the intercept alone, so
    # variables are snapped from further away.
    has_clearly_free = farthest > _ANY_ROUND_OFF * size
    snapping_distance = size * (_OUR_ROUND_OFF if has_clearly_free else _ANY_ROUND_OFF)

    balancer = -1
    least_rank = np.inf
    for v in range(len(beta)):
        if not _is_free_in(variables, group, v):
            continue
        scale = max(1.0, inverse_mean_norm * norm_bound_of(variables, norm_bounds, v))
        below = beta[v] - variables.lower[v]
        above = variables.upper[v] - beta[v]
        distance = min(below, above)
        if scale * distance <= snapping_distance:
            beta[v] = variables.lower[v] if below < above else variables.upper[v]
            continue
        # The best balancer is safely free and small: the smallest number has the finest digits,
        # so as a rule the sum becomes exact. Unsafe variables rank behind all the safe ones.
        is_safe = scale <= 4 and distance > 2 * _ANY_ROUND_OFF * size
        rank = abs(beta[v]) if is_safe else size * (1 + scale) - distance
        if rank < least_rank:
            balancer = v
            least_rank = rank
    if balancer >= 0:
        shortfall, _ = shortfall_of(variables, group, total)
        beta[balancer] = _clipped(variables, balancer, beta[balancer] + shortfall)
