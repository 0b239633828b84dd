"""The QP on one working set, as SMO and Newton steps see it."""

from typing import NamedTuple

import numpy as np

from dualsvm._kernels.matrix import Stored
from dualsvm._qp.requests import (
    MOST_TRACED_VARIABLES,
    TRACED_GAIN,
    TRACED_PROBLEM,
    TRACED_STEPS,
    TRACED_VIOLATION,
    Round,
)
from dualsvm._qp.working_set import WorkingSets
from dualsvm._runtime.lanes import VECTOR_BYTES
from dualsvm._runtime.native import helper
from dualsvm._runtime.types import Bools1D, Floats, Ints, Ints1D, Writable

# Curvature this far below zero, relative to the kernel's values, is more than round-off.
CLEARLY_NEGATIVE = -1e-4
# A step along a direction without curvature or bounds goes this far. Its square is still finite.
LONGEST_STEP = 1e150


class GramSource(NamedTuple):
    """Where the rows of a Gram submatrix come from, for working sets of up to some `size`.

    Steps read only the rows of the variables that move, so each is gathered when first needed.
    If `stored` is empty, the submatrix is complete from the start.
    """

    stored: Stored
    positions: Writable[Ints1D]  # (size,) Where each member's value lies in a stored kernel row.
    is_missing: Writable[Bools1D]  # (size,) Whether its row has yet to be gathered.

    @classmethod
    def blank(cls, stored: Stored, size: int) -> "GramSource":
        return cls(stored, np.empty(size, np.int64), np.empty(size, bool))


class Subproblem(NamedTuple):
    """Views of one problem's working set. The solvers update `gradient` and `beta` in place."""

    p: int  # The problem's index in its batch.
    gram: Floats  # (size, padded size), in float32 or float64.
    source: GramSource
    ids: Ints  # (size,) like the next five. The members' rows in the data.
    gradient: Floats
    beta: Floats
    lower: Floats
    upper: Floats
    group: Ints
    n_groups: int


@helper
def subproblem_of(sets: WorkingSets, p: int, gram: Floats, source: GramSource) -> Subproblem:
    own = slice(sets.starts[p], sets.starts[p] + sets.sizes[p])
    return Subproblem(
        p,
        gram,
        source,
        sets.ids[own],
        sets.gradient[own],
        sets.beta[own],
        sets.lower[own],
        sets.upper[own],
        sets.group[own],
        sets.n_groups,
    )


@helper
def vector_width(sub: Subproblem) -> int:
    """The working set's size, rounded up to whole SIMD vectors."""
    lanes = VECTOR_BYTES // sub.gram.itemsize
    return (len(sub.ids) + lanes - 1) // lanes * lanes


@helper
def open_gram(sub: Subproblem) -> None:
    """Let `gram` stand for this subproblem from now on."""
    source = sub.source
    size = len(sub.ids)
    is_stored = len(source.stored.values) > 0
    for v in range(size):
        source.is_missing[v] = is_stored
        if is_stored:
            source.positions[v] = source.stored.position_of[sub.ids[v]]
        else:
            sub.gram[v, size : vector_width(sub)] = 0


@helper
def diagonal_of(sub: Subproblem, v: int) -> float:
    source = sub.source
    if source.is_missing[v]:
        return source.stored.values[source.stored.slot_of[sub.ids[v]], source.positions[v]]
    return sub.gram[v, v]


@helper
def gather_if_missing(sub: Subproblem, v: int) -> None:
    """Make sure of row v of the Gram submatrix, padded with zeros to `vector_width`."""
    source = sub.source
    if source.is_missing[v]:
        kernel_row = source.stored.values[source.stored.slot_of[sub.ids[v]]]
        gram_row = sub.gram[v]
        size = len(sub.ids)
        for i in range(size):
            gram_row[i] = kernel_row[np.uint64(source.positions[i])]
        gram_row[size : vector_width(sub)] = 0
        source.is_missing[v] = False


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
    is_traced = n_traced < len(round_.trace) and len(sub.beta) <= MOST_TRACED_VARIABLES
    if is_traced and progress.steps > 0:  # The history already has the start of the round.
        line = round_.trace[n_traced]
        line[TRACED_PROBLEM] = sub.p
        line[TRACED_STEPS] = progress.steps
        line[TRACED_GAIN] = progress.gain
        line[TRACED_VIOLATION] = violation
        round_.n_traced[0] = n_traced + 1
    progress.steps += 1
    progress.gain += gain
