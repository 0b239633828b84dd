"""Turning a guess at the multipliers into a point from which the loop can start."""

from dataclasses import replace

import numpy as np

from dualsvm._backends.problem import Problem
from dualsvm._runtime.types import Floats, Ints

_ROUNDING = 1e-13


def fill_in_order(room: Floats, amount: float) -> Floats:
    """Share `amount` out by filling each entry's `room` in turn."""
    room = np.minimum(room, amount)
    left = amount - (room.cumsum() - room)
    left[left <= _ROUNDING * amount] = 0
    return np.where(left >= room * (1 - _ROUNDING), room, left)


def started_near(problem: Problem, guess: Floats) -> Problem:
    """The same problem, starting close to `guess`: within the bounds, with the right sums."""
    beta = np.clip(guess, problem.lower, problem.upper)
    for bound in (problem.lower, problem.upper):  # a rescaled bound can miss by a rounding
        near = np.abs(beta - bound) <= _ROUNDING * np.abs(beta)
        beta[near] = bound[near]
    for group in range(problem.n_groups):
        members = np.flatnonzero(problem.group == group)
        shortfall = float(problem.start[members].sum() - beta[members].sum())
        if abs(shortfall) > np.finfo(np.float64).eps * np.abs(beta[members]).sum():
            _make_up(problem, beta, members, shortfall)
    return replace(problem, start=beta)


def _make_up(problem: Problem, beta: Floats, members: Ints, shortfall: float) -> None:
    """Spread the change over the free variables if they can take it, since that disturbs least."""
    bound = (problem.upper if shortfall > 0 else problem.lower)[members]
    now = beta[members]
    room = np.minimum(np.abs(bound - now), abs(shortfall))
    is_free = (now > problem.lower[members]) & (now < problem.upper[members])
    free_room = float(room[is_free].sum())
    if free_room > abs(shortfall):
        shares = room * is_free * (abs(shortfall) / free_room)
    else:
        order = np.lexsort((now == 0, ~is_free))  # new support vectors are the last resort
        shares = np.empty(len(members))
        shares[order] = fill_in_order(room[order], abs(shortfall))
    moved = now + np.copysign(shares, shortfall)
    beta[members] = np.where(shares >= np.abs(bound - now), bound, moved)
