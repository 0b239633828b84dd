"""Proximal Newton steps for the L1 penalty (Yuan, Ho and Lin, JMLR 13, 2012).

Each step solves a lasso by coordinate descent. Its matrix has only the rows with slack and a
working set of columns, so the data are never transposed as a whole.
"""

import numpy as np

from dualsvm._linear.design import Design
from dualsvm._linear.gap import Bounds, bounds_from
from dualsvm._linear.problem import LinearProblem
from dualsvm._qp.coordinate_descent import shrunk
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import (
    Floats,
    Floats1D,
    Floats2D,
    Int32s1D,
    Ints,
    Ints1D,
    UInt32s1D,
    Writable,
)

_FEWEST_NEW = 100  # columns that may join the working set, which otherwise at most doubles
_FORCING = 0.1  # by which a step's passes reduce the violation
_PASSES, _MOST_ROUNDS = 5, 40  # to a round, after which the iterates are extrapolated
_ARMIJO = 0.01
_CALL = 1e5


class ProximalNewton:
    def __init__(self, design: Design, problem: LinearProblem, w: Floats, team: Team) -> None:
        self._design, self._problem, self._team, self.w = design, problem, team, w.copy()
        self._values, self.cost = design.values(w), 0.0  # in nanoseconds, roughly
        self._counts = np.full(design.width, design.rows.n_rows)
        if not design.rows.is_dense:
            self._counts[:-1] = 0
            _count(design.rows.indices, self._counts)

    def check(self, afresh: bool) -> tuple[Floats, Bounds]:
        """β and the bounds at w. It precedes each step."""
        design, (_, target, cost) = self._design, self._problem
        if afresh:
            self._values = design.values(self.w)
        self._beta = beta = 2 * cost * target * np.maximum(1 - target * self._values, 0)
        self._combined = design.combined(beta)
        return beta, bounds_from(design, self._problem, self.w, beta, self._values, self._combined)

    def step(self, violation: float) -> bool:
        """Whether it made any progress."""
        w, pull = self.w, np.abs(self._combined)
        used, new = np.flatnonzero(w), np.flatnonzero((pull > 1) & (w == 0))
        if len(new) > (most := max(_FEWEST_NEW, len(used))):
            promise = (pull[new] - 1) / self._design.column_norms[new]
            new = new[np.argpartition(-promise, most)[:most]]
        columns, direction = np.sort(np.concatenate([used, new])), np.zeros(len(w))
        direction[columns] = self._lasso(columns, _FORCING * violation) - w[columns]
        change = self._design.values(direction)
        length = _step_length(self._problem, self._values, change, w[columns], direction[columns])
        self.w, self._values = w + length * direction, self._values + length * change
        self.cost += _CALL + 3 * len(self._design.rows.values) + 10 * len(w)
        return bool(length > 0)

    def _lasso(self, columns: Ints, enough: float) -> Floats:
        design, rows = self._design, np.flatnonzero(self._beta)
        roots = np.sqrt(2 * self._problem.cost[rows])
        room, cursors = np.minimum(self._counts[columns], len(rows)), np.zeros(design.width, int)
        cursors[columns] = starts = 1 + room.cumsum() - room
        indices, values = np.empty(1 + room.sum(), np.uint32), np.empty(1 + room.sum())
        _transpose(design, rows, roots, cursors, indices, values)
        ends = cursors[columns]
        n_entries = (ends - starts).sum()
        w: Floats = self.w[columns]
        residual: Floats = self._beta[rows] / roots
        past = np.empty((_PASSES + 1, len(w) + len(rows)))
        for _ in range(_MOST_ROUNDS):
            self._team.stop_if_cancelled()
            self.cost += _CALL / 3 + 1.5 * _PASSES * n_entries
            if _passes(starts, ends, indices, values, w, residual, enough, past):
                break
            w, residual = _extrapolated(past, len(w))
        return w


def _extrapolated(past: Floats, width: int) -> tuple[Floats, Floats]:
    """Anderson's extrapolation, if it is better (Bertrand and Massias, AISTATS 2021)."""
    moves = np.diff(past[:, width:], axis=0)
    gram = moves @ moves.T
    shares = np.linalg.solve(
        gram + (1e-12 * gram.trace() + 1e-300) * np.eye(_PASSES), [1] * _PASSES
    )
    guess, last = shares / shares.sum() @ past[1:], past[-1].copy()
    sizes = [np.abs(each[:width]).sum() + each[width:] @ each[width:] / 2 for each in (guess, last)]
    best = guess if sizes[0] < sizes[1] else last
    return best[:width], best[width:]


@compiled(reorder_sums=True)
def _count(indices: Int32s1D, counts: Writable[Ints1D]) -> None:
    for j in indices:
        counts[j] += 1


@compiled(reorder_sums=True)
def _transpose(
    design: Design,
    chosen: Ints1D,
    factors: Floats1D,
    cursors: Writable[Ints1D],
    indices: Writable[UInt32s1D],
    values: Writable[Floats1D],
) -> None:
    """Write each entry at its column's cursor. Unwanted ones go to place 0, to save a branch."""
    rows = design.rows
    for number in range(len(chosen)):
        first, last = rows.starts[chosen[number]], rows.starts[chosen[number] + 1]
        own, columns, factor = rows.values[first:last], rows.indices[first:last], factors[number]
        for k in range(len(own)):
            j = np.uint32(k if rows.is_dense else columns[k])
            at = cursors[j]
            indices[np.uint64(at)], values[np.uint64(at)] = number, factor * own[k]
            cursors[j] = at + (at > 0)
        at = cursors[-1]
        indices[at], values[at], cursors[-1] = number, factor * design.constant, at + (at > 0)


@compiled(reorder_sums=True)
def _passes(
    starts: Ints1D,
    ends: Ints1D,
    indices: UInt32s1D,
    values: Floats1D,
    w: Writable[Floats1D],
    residual: Writable[Floats1D],
    enough: float,
    past: Writable[Floats2D],
) -> bool:
    """Whether no slope was above `enough`. `past` gets w and the residuals before each pass."""
    for turn in range(len(past)):
        for j in range(len(w)):
            past[turn, j] = w[j]
        for i in range(len(residual)):
            past[turn, len(w) + i] = residual[i]
        if turn == len(past) - 1:
            break
        steepest = 0.0
        for j in range(len(w)):
            own, rows = values[starts[j] : ends[j]], indices[starts[j] : ends[j]]
            slope, curvature = 0.0, 1e-200
            for k in range(len(own)):
                slope += own[k] * residual[rows[k]]
                curvature += own[k] * own[k]
            new = shrunk(w[j] + slope / curvature, 1 / curvature)
            step = new - w[j]
            if step != 0:
                for k in range(len(own)):
                    residual[rows[k]] -= step * own[k]
                w[j], steepest = new, max(steepest, abs(step) * curvature)
        if steepest <= enough:
            return True
    return False


@compiled(reorder_sums=True)
def _step_length(
    problem: LinearProblem, values: Floats1D, change: Floats1D, w: Floats1D, direction: Floats1D
) -> float:
    """By backtracking. It sums differences, which the objective's own rounding would hide."""
    length = 1.0
    for _ in range(40):
        linear = rest = 0.0
        for j in range(len(w)):
            step = length * direction[j]
            keeps_sign = w[j] * (w[j] + step) > 0
            linear += np.sign(w[j]) * step if keeps_sign else abs(w[j] + step) - abs(w[j])
        for i in range(len(values)):
            excess, rise = (
                1 - problem.target[i] * values[i],
                -length * problem.target[i] * change[i],
            )
            slack = max(excess, 0.0)
            linear += 2 * problem.cost[i] * slack * rise
            moved = max(rise + min(excess, 0.0), -slack)
            rest += problem.cost[i] * (moved * moved + 2 * slack * (moved - rise))
        if linear < 0 and rest <= (_ARMIJO - 1) * linear:
            return length
        length *= 0.6
    return 0.0
