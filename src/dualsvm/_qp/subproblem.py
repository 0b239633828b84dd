"""The QP on one working set, as SMO and Newton steps see it, and their orders and reports."""

from typing import NamedTuple

import numpy as np

from dualsvm._kernels.matrix import Stored
from dualsvm._qp.orders import ProgressRecords, RequestRecords
from dualsvm._qp.working_set import WorkingSets
from dualsvm._runtime.native import helper
from dualsvm._runtime.types import Floats, Floats2D, Ints, Ints1D, Writable

# Curvature this far below zero, relative to the kernel's values, is more than round-off.
CLEARLY_NEGATIVE = -1e-4
TRACED = 64  # variables: the history of so few can show every step


class Round(NamedTuple):
    """The loop's orders for each problem, and what came of them by the working gradient."""

    requests: RequestRecords
    progress: Writable[ProgressRecords]
    # A row for each traced step: its problem, then the steps, gain and violation before it.
    trace: Writable[Floats2D]
    n_traced: Writable[Ints1D]  # one entry


class Subproblem(NamedTuple):
    """The solvers update `gradient` and `beta` in place. All but `gram` is float64."""

    number: int
    gram: Floats  # square, with padded rows
    gradient: Floats
    beta: Floats
    lower: Floats
    upper: Floats
    group: Ints
    n_groups: int


@helper
def subproblem_of(sets: WorkingSets, p: int, gram: Floats) -> Subproblem:
    own = slice(sets.starts[p], sets.starts[p] + sets.sizes[p])
    bounds = sets.lower[own], sets.upper[own]
    return Subproblem(
        p,
        gram,
        sets.gradient[own],
        sets.beta[own],
        bounds[0],
        bounds[1],
        sets.group[own],
        sets.n_groups,
    )


@helper
def gather_gram_row(held: Stored, ids: Ints, positions: Ints, v: int, gram: Floats) -> None:
    source, target = held.values[held.slot_of[ids[v]]], gram[v]
    for i in range(len(positions)):
        target[i] = source[np.uint64(positions[i])]


@helper
def move(sub: Subproblem, direction: Floats, movers: Ints, step: float) -> tuple[float, int]:
    """Go `step` or to the first bound. Returns how far, and the variable stopped there or -1."""
    beta, blocker = sub.beta, -1
    for k in range(len(movers)):
        v = np.uint64(movers[k])
        room = max(sub.upper[v] - beta[v] if direction[k] > 0 else beta[v] - sub.lower[v], 0.0)
        if direction[k] != 0 and room / abs(direction[k]) <= step:
            step, blocker = room / abs(direction[k]), movers[k]
    for k in range(len(movers)):
        v = np.uint64(movers[k])
        bound = sub.upper[v] if direction[k] > 0 else sub.lower[v]
        moved = min(max(beta[v] + step * direction[k], sub.lower[v]), sub.upper[v])
        beta[v] = bound if blocker >= 0 and (bound - beta[v]) / direction[k] == step else moved
    return step, blocker


@helper
def record_step(sub: Subproblem, current: Round, gain: float, violation: float) -> None:
    progress, at = current.progress[sub.number], current.n_traced[0]
    if at < len(current.trace) and len(sub.beta) <= TRACED and progress.steps:
        row = current.trace[at]
        row[0], row[1], row[2], row[3] = sub.number, progress.steps, progress.gain, violation
        current.n_traced[0] = at + 1
    progress.steps += 1
    progress.gain += gain
