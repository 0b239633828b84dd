"""Proximal Newton steps for the L1 penalty (Yuan, Ho and Lin, JMLR 13, 2012).

Each step solves a lasso by coordinate descent. Its matrix has only the rows with slack and a
working set of columns, so the data are never transposed as a whole.
"""

from typing import NamedTuple

import numpy as np

from dualsvm._linear import dense_lasso
from dualsvm._linear.design import Design
from dualsvm._linear.gap import Bounds, bounds_from
from dualsvm._linear.problem import LinearProblem
from dualsvm._qp.coordinate_descent import shrunk
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import ThreadPool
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

_FEWEST_NEW = 100  # So many columns may join the working set, which otherwise at most doubles.
_FORCING = 0.1  # A step's lasso is solved until its violation has fallen to this share.
_PASSES = 5  # The iterates are extrapolated after each round of so many passes.
_MOST_ROUNDS = 40
_PASSES_TO_SAVE = 40  # A lasso gets a Gram matrix if that costs less than so many passes.
_ARMIJO = 0.01  # A step must gain this share of what its slope promises.
_BACKTRACK = 0.6
_MOST_BACKTRACKS = 40
_CALL_COST = 1e5  # The nanoseconds that a step spends in Python.


class _Columns(NamedTuple):
    """The lasso's matrix. Column j has the entries from `starts[j]` up to `ends[j]`."""

    starts: Ints1D
    ends: Ints1D
    rows: UInt32s1D
    values: Floats1D


class ProximalNewton:
    """A call of `check` must come before each call of `step`."""

    def __init__(self, design: Design, problem: LinearProblem, w: Floats, pool: ThreadPool) -> None:
        self._design = design
        self._problem = problem
        self._pool = pool
        self._values = design.values(w)
        self._column_counts = np.full(design.width, design.rows.n_rows)
        if not design.rows.is_dense:
            self._column_counts[:-1] = 0
            _count(design.rows.indices, self._column_counts)
        self.w = w.copy()
        self.cost = 0.0  # The nanoseconds spent, by the cost model.

    def check(self, afresh: bool) -> tuple[Floats, Bounds]:
        """β and the bounds at w. They are only estimates unless X w is computed `afresh`."""
        design = self._design
        _, target, cost = self._problem
        if afresh:
            self._values = design.values(self.w)
        beta = 2 * cost * target * np.maximum(1 - target * self._values, 0)
        self._beta = beta
        self._combined = design.combined(beta)
        return beta, bounds_from(design, self._problem, self.w, beta, self._values, self._combined)

    def step(self, violation: float) -> bool:
        """Take a step, and return whether it made any progress."""
        w = self.w
        columns = self._working_set()
        direction = np.zeros(len(w))
        direction[columns] = self._solve_lasso(columns, _FORCING * violation) - w[columns]
        change = self._design.values(direction)
        length = _step_length(self._problem, self._values, change, w[columns], direction[columns])
        self.w = w + length * direction
        self._values = self._values + length * change
        self.cost += _CALL_COST + 3 * len(self._design.rows.values) + 10 * len(w)
        return bool(length > 0)

    def _working_set(self) -> Ints:
        """The columns with a weight, and the worst violators among the others."""
        correlations = np.abs(self._combined)
        used = np.flatnonzero(self.w)
        new = np.flatnonzero((correlations > 1) & (self.w == 0))
        most_new = max(_FEWEST_NEW, len(used))
        if len(new) > most_new:
            scores = (correlations[new] - 1) / self._design.column_norms[new]
            new = new[np.argpartition(-scores, most_new)[:most_new]]
        return np.sort(np.concatenate([used, new]))

    def _solve_lasso(self, columns: Ints, tolerance: float) -> Floats:
        """These columns' weights that minimise the penalty plus the loss's quadratic model."""
        rows = np.flatnonzero(self._beta)
        roots = np.sqrt(2 * self._problem.cost[rows])
        w: Floats = self.w[columns]
        if (gram := self._gram_if_it_pays(rows, roots, columns)) is not None:
            return self._solve_by_gram(gram, self._combined[columns], w, tolerance)

        matrix = self._transposed(rows, roots, columns)
        n_entries = (matrix.ends - matrix.starts).sum()
        residual: Floats = self._beta[rows] / roots
        iterates = np.empty((_PASSES + 1, len(w) + len(rows)))
        for _ in range(_MOST_ROUNDS):
            self._pool.stop_if_cancelled()
            self.cost += _CALL_COST / 3 + 1.5 * _PASSES * n_entries
            if _make_passes(matrix, w, residual, tolerance, iterates):
                break
            w, residual = _extrapolated(iterates, len(w))
        return w

    def _gram_if_it_pays(self, rows: Ints, factors: Floats, columns: Ints) -> Floats | None:
        """The Gram matrix of these columns, on these rows times their factors."""
        order = len(columns)
        n_entries = self._column_counts[columns].sum() * len(rows) / self._design.rows.n_rows
        cost = len(rows) * order * (3 + order / 50) + order**3 / 80
        if not (0 < order**2 < n_entries and cost < _PASSES_TO_SAVE * n_entries):
            return None
        self.cost += cost
        gram = np.zeros((order, order))
        for span in row_chunks(len(rows), int(self._design.row_entries) + order):
            self._pool.stop_if_cancelled()
            block = self._design.dense_columns(columns, rows[span])
            block *= factors[span, None]
            gram += block.T @ block
        return gram

    def _solve_by_gram(self, gram: Floats, slopes: Floats, w: Floats, tolerance: float) -> Floats:
        """`slopes` is the loss's negative gradient at w. Both are overwritten."""
        order = len(w)
        for _ in range(_MOST_ROUNDS):
            self._pool.stop_if_cancelled()
            self.cost += _CALL_COST + _PASSES * order**2 + order**3 / 80
            if dense_lasso.make_passes(gram, slopes, w, tolerance, _PASSES):
                break
            dense_lasso.solve_on_support(gram, slopes, w)
        return w

    def _transposed(self, rows: Ints, factors: Floats, columns: Ints) -> _Columns:
        """These rows and columns, with each row times its factor."""
        room = np.minimum(self._column_counts[columns], len(rows))
        starts = 1 + room.cumsum() - room
        cursors = np.zeros(self._design.width, np.int64)
        cursors[columns] = starts
        row_numbers = np.empty(1 + room.sum(), np.uint32)
        values = np.empty(1 + room.sum())
        _transpose(self._design, rows, factors, cursors, row_numbers, values)
        return _Columns(starts, cursors[columns], row_numbers, values)


def _extrapolated(iterates: Floats, n_weights: int) -> tuple[Floats, Floats]:
    """Anderson's extrapolation if it is better than the last iterate, as w and the residuals.

    See Bertrand and Massias, AISTATS 2021.
    """

    def objective(iterate: Floats) -> float:
        residual = iterate[n_weights:]
        return float(np.abs(iterate[:n_weights]).sum() + residual @ residual / 2)

    moves = np.diff(iterates[:, n_weights:], axis=0)
    gram = moves @ moves.T
    damping = 1e-12 * gram.trace() + 1e-300
    shares = np.linalg.solve(gram + damping * np.eye(_PASSES), np.ones(_PASSES))
    guess = shares / shares.sum() @ iterates[1:]
    best = guess if objective(guess) < objective(iterates[-1]) else iterates[-1].copy()
    return best[:n_weights], best[n_weights:]


@compiled(reorder_sums=True)
def _count(indices: Int32s1D, counts: Writable[Ints1D]) -> None:
    """Add to `counts` (width,) the number of entries in each column."""
    for j in indices:
        counts[j] += 1


@compiled(reorder_sums=True)
def _transpose(
    design: Design,
    chosen: Ints1D,
    factors: Floats1D,
    cursors: Writable[Ints1D],
    row_numbers: Writable[UInt32s1D],
    values: Writable[Floats1D],
) -> None:
    """Write each entry of the `chosen` rows to `row_numbers` and `values`, at its column's cursor.

    `cursors` (width,) are moved on. An unwanted column's cursor stays at 0, where its entries
    overwrite each other, since a branch on the column would be mispredicted all the time.
    """
    rows = design.rows
    for number in range(len(chosen)):
        first = rows.starts[chosen[number]]
        last = rows.starts[chosen[number] + 1]
        row_values = rows.values[first:last]
        row_columns = rows.indices[first:last]
        factor = factors[number]
        for k in range(len(row_values)):
            j = np.uint32(k if rows.is_dense else row_columns[k])
            cursor = cursors[j]
            row_numbers[np.uint64(cursor)] = number
            values[np.uint64(cursor)] = factor * row_values[k]
            cursors[j] = cursor + min(cursor, 1)
        cursor = cursors[-1]
        row_numbers[cursor] = number
        values[cursor] = factor * design.constant
        cursors[-1] = cursor + min(cursor, 1)


@compiled(reorder_sums=True)
def _make_passes(
    matrix: _Columns,
    w: Writable[Floats1D],
    residual: Writable[Floats1D],
    tolerance: float,
    iterates: Writable[Floats2D],
) -> bool:
    """Pass over the lasso's weights, and return whether a pass met the tolerance.

    It updates `w` (n_columns,) and `residual` (n_rows,). `iterates` (n_passes + 1, n_columns +
    n_rows) gets both, end to end, before each pass and after the last.
    """
    for turn in range(len(iterates)):
        for j in range(len(w)):
            iterates[turn, j] = w[j]
        for i in range(len(residual)):
            iterates[turn, len(w) + i] = residual[i]
        if turn == len(iterates) - 1:
            break
        violation = 0.0
        for j in range(len(w)):
            values = matrix.values[matrix.starts[j] : matrix.ends[j]]
            rows = matrix.rows[matrix.starts[j] : matrix.ends[j]]
            slope = 0.0
            curvature = 1e-200
            for k in range(len(values)):
                slope += values[k] * residual[rows[k]]
                curvature += values[k] * values[k]
            new = shrunk(w[j] + slope / curvature, 1 / curvature)
            step = new - w[j]
            if step != 0:
                for k in range(len(values)):
                    residual[rows[k]] -= step * values[k]
                w[j] = new
                violation = max(violation, abs(step) * curvature)
        if violation <= tolerance:
            return True
    return False


@compiled(reorder_sums=True)
def _step_length(
    problem: LinearProblem, values: Floats1D, change: Floats1D, w: Floats1D, direction: Floats1D
) -> float:
    """Backtrack until the objective falls enough, or return 0.

    `values` is X w and `change` is X times the direction, both (n_rows,). `w` and `direction` are
    those of the working set. It sums differences, which the objective's own round-off would hide.
    """
    length = 1.0
    for _ in range(_MOST_BACKTRACKS):
        first_order = remainder = 0.0
        for j in range(len(w)):
            step = length * direction[j]
            keeps_sign = w[j] * (w[j] + step) > 0
            first_order += np.sign(w[j]) * step if keeps_sign else abs(w[j] + step) - abs(w[j])
        for i in range(len(values)):
            excess = 1 - problem.target[i] * values[i]
            excess_change = -length * problem.target[i] * change[i]
            slack = max(excess, 0.0)
            slack_change = max(excess_change + min(excess, 0.0), -slack)
            first_order += 2 * problem.cost[i] * slack * excess_change
            beyond_first_order = slack_change**2 + 2 * slack * (slack_change - excess_change)
            remainder += problem.cost[i] * beyond_first_order
        if first_order < 0 and remainder <= (_ARMIJO - 1) * first_order:
            return length
        length *= _BACKTRACK
    return 0.0
