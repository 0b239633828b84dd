"""The QP on one working set, as SMO and Newton steps see it."""

from typing import NamedTuple

import numpy as np

from dualsvm._kernels.matrix import Stored
from dualsvm._qp.requests import (
    TRACED_GAIN,
    TRACED_PROBLEM,
    TRACED_STEPS,
    TRACED_VIOLATION,
    Round,
)
from dualsvm._qp.working_set import WorkingSets
from dualsvm._runtime.native import helper
from dualsvm._runtime.types import Floats, Ints

# Curvature this far below zero, relative to the kernel's values, is more than round-off.
CLEARLY_NEGATIVE = -1e-4
_MOST_TRACED_VARIABLES = 64  # The history of a working set up to this size shows every step.


class Subproblem(NamedTuple):
    """Views of one problem's working set. The solvers update `gradient` and `beta` in place."""

    p: int  # The problem's index in its batch.
    gram: Floats  # (size, padded size), in float32 or float64.
    ids: Ints  # (size,) like the next five. The members' rows in the data.
    gradient: Floats
    beta: Floats
    lower: Floats
    upper: Floats
    group: Ints
    n_groups: int


@helper
def subproblem_of(sets: WorkingSets, p: int, gram: Floats) -> Subproblem:
    own = slice(sets.starts[p], sets.starts[p] + sets.sizes[p])
    return Subproblem(
        p,
        gram,
        sets.ids[own],
        sets.gradient[own],
        sets.beta[own],
        sets.lower[own],
        sets.upper[own],
        sets.group[own],
        sets.n_groups,
    )


@helper
def find_positions(sub: Subproblem, stored: Stored, positions: Ints) -> None:
    """Write where each member's value lies in a stored kernel row."""
    for v in range(len(sub.ids)):
        positions[v] = stored.position_of[sub.ids[v]]


@helper
def gather_gram_row(sub: Subproblem, stored: Stored, positions: Ints, v: int) -> None:
    """Copy row v of the Gram submatrix out of the stored values."""
    source = stored.values[stored.slot_of[sub.ids[v]]]
    target = sub.gram[v]
    for i in range(len(positions)):
        target[i] = source[np.uint64(positions[i])]


@helper
def move(sub: Subproblem, direction: Floats, movers: Ints, step: float) -> tuple[float, int]:
    """Move β by `step` × direction, or less if a bound is in the way.

    `direction[k]` is the rate of variable `movers[k]`. It returns the step that was taken, and the
    variable whose bound blocked it, or -1.
    """
    beta = sub.beta
    blocker = -1
    for k in range(len(movers)):
        v = np.uint64(movers[k])
        room = sub.upper[v] - beta[v] if direction[k] > 0 else beta[v] - sub.lower[v]
        longest_step = max(room, 0.0) / abs(direction[k])
        if direction[k] != 0 and longest_step <= step:
            step = longest_step
            blocker = movers[k]
    for k in range(len(movers)):
        v = np.uint64(movers[k])
        bound = sub.upper[v] if direction[k] > 0 else sub.lower[v]
        if blocker >= 0 and (bound - beta[v]) / direction[k] == step:
            beta[v] = bound  # Round-off must not leave it just short of its bound.
        else:
            beta[v] = min(max(beta[v] + step * direction[k], sub.lower[v]), sub.upper[v])
    return step, blocker


@helper
def record_step(sub: Subproblem, round_: Round, gain: float, violation: float) -> None:
    """Count a step and its gain. `violation` is the one that the step started from."""
    progress = round_.progress[sub.p]
    n_traced = round_.n_traced[0]
    is_traced = n_traced < len(round_.trace) and len(sub.beta) <= _MOST_TRACED_VARIABLES
    if is_traced and progress.steps > 0:  # The history already has the start of the round.
        line = round_.trace[n_traced]
        line[TRACED_PROBLEM] = sub.p
        line[TRACED_STEPS] = progress.steps
        line[TRACED_GAIN] = progress.gain
        line[TRACED_VIOLATION] = violation
        round_.n_traced[0] = n_traced + 1
    progress.steps += 1
    progress.gain += gain
