"""Turning a guess at the multipliers into a point from which the loop can start."""

from dataclasses import replace

import numpy as np

from dualsvm._backends.problem import Problem
from dualsvm._runtime.jit import helper, leaf
from dualsvm._runtime.types import Bools, Floats

_ROUNDING = 1e-13


def fill_in_order(room: Floats, amount: float) -> Floats:
    """Share `amount` out by filling each entry's `room` in turn."""
    room = np.minimum(room, amount)
    left = amount - (room.cumsum() - room)
    left[left <= _ROUNDING * amount] = 0
    return np.where(left >= room * (1 - _ROUNDING), room, left)


def started_near(problem: Problem, guess: Floats) -> Problem:
    """The same problem, starting close to `guess`: within the bounds, with the right sums."""
    beta = np.array(guess, np.float64)
    for group in range(problem.n_groups):
        _repair(beta, problem.lower, problem.upper, problem.group == group, problem.start)
    return replace(problem, start=beta)


@leaf
def _repair(beta: Floats, lower: Floats, upper: Floats, members: Bools, start: Floats) -> None:
    shortfall = largest = 0.0
    for v in range(len(beta)):
        if members[v]:
            beta[v] = _placed(beta[v], lower[v], upper[v], abs(beta[v]))
            shortfall += start[v] - beta[v]
            largest = max(largest, abs(beta[v]), abs(start[v]))
    # Spreading the change over the free variables disturbs least. New support vectors come last.
    if abs(shortfall) > _ROUNDING * largest:
        shortfall = _spread(beta, lower, upper, members, shortfall)
    for is_last_resort in (False, True):
        for v in range(len(beta) if abs(shortfall) > _ROUNDING * largest else 0):
            if members[v] and (beta[v] == 0) == is_last_resort:
                moved = _placed(beta[v] + shortfall, lower[v], upper[v], largest)
                beta[v], shortfall = moved, shortfall - (moved - beta[v])
                if not abs(shortfall) > _ROUNDING * largest:
                    break


@helper
def _spread(beta: Floats, lower: Floats, upper: Floats, members: Bools, shortfall: float) -> float:
    """Move the free variables in proportion to their room. Returns what is still short."""
    bounds, wanted, room = upper if shortfall > 0 else lower, shortfall, 0.0
    for v in range(len(beta)):
        if members[v] and lower[v] < beta[v] < upper[v]:
            room += min(abs(bounds[v] - beta[v]), abs(wanted))
    for v in range(len(beta)):
        if members[v] and lower[v] < beta[v] < upper[v]:
            share = min(abs(bounds[v] - beta[v]), abs(wanted)) * wanted / max(room, abs(wanted))
            moved = _placed(beta[v] + share, lower[v], upper[v], max(abs(beta[v]), abs(share)))
            beta[v], shortfall = moved, shortfall - (moved - beta[v])
    return shortfall


@helper
def _placed(value: float, lower: float, upper: float, size: float) -> float:
    """Within the bounds, and on one if only rounding holds it off: a free variable decides b."""
    if value - lower <= _ROUNDING * size and value - lower <= upper - value:
        return lower
    return upper if upper - value <= _ROUNDING * size else value
