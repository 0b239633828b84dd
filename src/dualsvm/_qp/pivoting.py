"""Block principal pivoting (Júdice and Pires, 1994), for many tiny problems, one to a SIMD lane.

A step solves the KKT equations of the free variables by Cholesky's method. It then fixes those
that left their box, and frees those whose gradient pulls them off their bound. As a rule a few
steps land on the exact answer. Where they do not, the problem keeps the start that it had.

Lanes cannot branch apart, so each choice is made by `where_below(a, b, x, y)`, which is x in the
lanes with a < b and y in the others. A flag is 1 or 0 in each lane.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualsvm._kernels.matrix import Stored
from dualsvm._qp.problems import ConstantsRecords, Variables, variables_of
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.lanes import fill_vector, load_vector, maximum, minimum, store, where_below
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats, Floats1D, Ints, Ints1D, Writable

LARGEST = 48  # The most variables in a problem. A step's cost grows with their cube.
MOST_STEPS = 12
LANES = 8
_PATIENCE = 2  # So many steps in a row may fail to lower the number of misplaced variables.
_FINISHED = -1  # In place of a lane's patience, once it is solved or given up.
# A pivot below this share of its diagonal entry shows that the free rows are nearly dependent.
_LEAST_PIVOT = 1e-7
_LEAST_PULL = 1e-12  # A gradient frees a variable from this share of the largest target.

# The rows of `_Work.table`, which has a column for each variable.
_TARGET = 0
_LOWER = 1
_UPPER = 2
_BETA = 3
_IS_FREE = 4
_GRADIENT = 5
_INVERSE_PIVOT = 6
_FACTOR_ROW = 7  # The row of L that the factorisation is at.
_MOVE = 8
_TABLE_ROWS = 9
_ROW_LENGTH = (LARGEST + 1) * LANES


class _Work(NamedTuple):
    """Work space for LANES problems. The matrices are read by `_get` and written by `_put`."""

    gram: Writable[Floats1D]  # LARGEST rows, of which only the lower triangle is used.
    factor: Writable[Floats1D]  # L D of LDLᵀ, and below it two rows for the right-hand sides.
    table: Writable[Floats1D]
    # The rest are (LANES,).
    totals: Writable[Floats1D]  # What Σβ should be.
    is_regular: Writable[Floats1D]  # Whether every pivot of the last step was large enough.
    n_misplaced: Writable[Floats1D]  # How many variables the last step fixed or freed.
    fewest_misplaced: Writable[Ints1D]
    patience: Writable[Ints1D]


def start_by_pivoting(
    all_variables: Variables, constants: NDArray[Any], stored: Stored, steps: Ints, buffers: Buffers
) -> None:
    """Solve the tiny ones among convex problems that have one group, and one variable to a row.

    It writes β and `steps`, (n_problems,), for the problems that it solves.
    """
    sizes = np.diff(all_variables.starts)
    indices = np.flatnonzero(sizes <= LARGEST)
    indices = indices[sizes[indices].argsort(kind="stable")]
    work = _Work(
        gram=buffers.take("lane gram", LARGEST * _ROW_LENGTH, np.float64, 0),
        factor=buffers.take("lane factor", (LARGEST + 2) * _ROW_LENGTH, np.float64, 0),
        table=buffers.take("lane table", _TABLE_ROWS * _ROW_LENGTH, np.float64, 0),
        totals=np.empty(LANES),
        is_regular=np.empty(LANES),
        n_misplaced=np.empty(LANES),
        fewest_misplaced=np.empty(LANES, np.int64),
        patience=np.empty(LANES, np.int64),
    )
    _pivot(all_variables, indices, constants, stored, work, steps)


@compiled
def _pivot(
    all_variables: Variables,
    indices: Ints1D,
    constants: ConstantsRecords,
    stored: Stored,
    work: _Work,
    steps: Writable[Ints1D],
) -> None:
    """Solve the problems at `indices`, which ascend by size. It writes β, `steps` and `work`."""
    for first in range(0, len(indices), LANES):
        in_lanes = indices[first : first + LANES]
        size = len(variables_of(all_variables, in_lanes[-1]).beta)
        for lane in range(LANES):
            p = in_lanes[min(lane, len(in_lanes) - 1)]  # Spare lanes repeat the last problem.
            _load(variables_of(all_variables, p), stored, size, lane, work)
            work.totals[lane] = constants[p].totals[0]
            work.fewest_misplaced[lane] = size + 2
            work.patience[lane] = _PATIENCE
        for step in range(MOST_STEPS):
            shortfall = _solve_for_free(work, size)
            _exchange(work, size, shortfall)
            are_finished = True
            for lane, p in enumerate(in_lanes):
                if _has_just_been_solved(work, lane):
                    _unload(variables_of(all_variables, p), lane, work)
                    steps[p] = step + 1
                are_finished &= work.patience[lane] == _FINISHED
            if are_finished:
                break


@helper
def _offset(row: int, column: int) -> int:
    """Where the lanes of one entry of a matrix begin."""
    return row * _ROW_LENGTH + column * LANES


@helper
def _get(matrix: Floats, row: int, column: int) -> Any:
    return load_vector(matrix, _offset(row, column))


@helper
def _put(matrix: Floats, row: int, column: int, lanes: Any) -> None:
    store(matrix, _offset(row, column), lanes)


@helper
def _load(variables: Variables, stored: Stored, size: int, lane: int, work: _Work) -> None:
    """Copy one problem into a lane, padded to `size` with variables that are fixed at 0.

    Without a start, all its variables begin free.
    """
    count = len(variables.beta)
    table = work.table[lane:]
    has_start = False
    for v in range(count):
        has_start |= variables.beta[v] != 0
    for i in range(size):
        v = min(i, count - 1)
        lower = variables.lower[v] if i < count else 0.0
        upper = variables.upper[v] if i < count else 0.0
        beta = min(max(variables.beta[v], lower), upper)
        is_free = lower < beta < upper if has_start else lower < upper
        table[_offset(_TARGET, i)] = variables.target[v]
        table[_offset(_LOWER, i)] = lower
        table[_offset(_UPPER, i)] = upper
        table[_offset(_BETA, i)] = beta
        table[_offset(_IS_FREE, i)] = 1.0 if is_free else 0.0
        kernel_row = stored.values[stored.slot_of[variables.rows[v]]]
        gram_row = work.gram[_offset(i, 0) + lane :]
        for k in range(i + 1):
            position = stored.position_of[np.uint64(variables.rows[min(k, count - 1)])]
            gram_row[np.uint64(k * LANES)] = kernel_row[np.uint64(position)]


@helper
def _unload(variables: Variables, lane: int, work: _Work) -> None:
    for v in range(len(variables.beta)):
        variables.beta[v] = work.table[_offset(_BETA, v) + lane]


@helper
def _find_gradient(work: _Work, size: int) -> None:
    """Write t − Kβ, using each value of the lower triangle for both its row and its column."""
    table = work.table
    for i in range(size):
        beta = _get(table, _BETA, i)
        gradient = _get(table, _TARGET, i) - _get(work.gram, i, i) * beta
        for k in range(i):
            value = _get(work.gram, i, k)
            gradient = gradient - value * _get(table, _BETA, k)
            _put(table, _GRADIENT, k, _get(table, _GRADIENT, k) - value * beta)
        _put(table, _GRADIENT, i, gradient)


@helper
def _solve_for_free(work: _Work, size: int) -> Any:
    """Move the free variables to their optimum, ignoring their bounds.

    The move is K⁻¹ (gradient − multiplier × 1) over the free variables, with the multiplier that
    restores Σβ. In a lane where nothing is free Σβ stays wrong, and the result is its shortfall.
    """
    table = work.table
    factor = work.factor
    zeros = fill_vector(table, 0)
    gradient_row = size
    ones_row = size + 1
    _find_gradient(work, size)

    # A fixed variable gets a row and a column of zeros, so that it does not move.
    shortfall = load_vector(work.totals, 0)
    for i in range(size):
        is_free = _get(table, _IS_FREE, i)
        shortfall = shortfall - _get(table, _BETA, i)
        for k in range(i):
            _put(factor, i, k, _get(work.gram, i, k) * (is_free * _get(table, _IS_FREE, k)))
        _put(factor, gradient_row, i, _get(table, _GRADIENT, i) * is_free)
        _put(factor, ones_row, i, is_free)

    _factorise(work, size)

    gradient_sum = zeros  # 1ᵀ K⁻¹ gradient
    ones_sum = zeros  # 1ᵀ K⁻¹ 1
    for j in range(size):
        scaled = _get(factor, ones_row, j) * _get(table, _INVERSE_PIVOT, j)
        gradient_sum = gradient_sum + scaled * _get(factor, gradient_row, j)
        ones_sum = ones_sum + scaled * _get(factor, ones_row, j)
    multiplier = where_below(zeros, ones_sum, (gradient_sum - shortfall) / ones_sum, 0)

    for i in range(size - 1, -1, -1):  # Back substitution.
        move = _get(factor, gradient_row, i) - multiplier * _get(factor, ones_row, i)
        for k in range(size - 1, i, -1):
            move = move - _get(factor, k, i) * _get(table, _MOVE, k)
        move = move * _get(table, _INVERSE_PIVOT, i)
        _put(table, _MOVE, i, move)
        _put(table, _BETA, i, _get(table, _BETA, i) + move)
    return where_below(zeros, ones_sum, 0, shortfall)


@helper
def _factorise(work: _Work, size: int) -> None:
    """Turn `factor` into L D, column by column, and apply L⁻¹ to the two rows below it."""
    table = work.table
    factor = work.factor
    is_regular = fill_vector(table, 1)
    for j in range(size):
        diagonal = where_below(_get(table, _IS_FREE, j), 0.5, 1, _get(work.gram, j, j))
        pivot = diagonal
        for k in range(j):
            entry = _get(factor, j, k)
            scaled = entry * _get(table, _INVERSE_PIVOT, k)
            _put(table, _FACTOR_ROW, k, scaled)
            pivot = pivot - entry * scaled
        least_pivot = diagonal * _LEAST_PIVOT
        is_regular = where_below(least_pivot, pivot, is_regular, 0)
        _put(table, _INVERSE_PIVOT, j, 1 / where_below(least_pivot, pivot, pivot, 1))
        # Two rows at a time hide the latency of each sum. An odd row out is done twice.
        for row in range(size + 1, j, -2):
            other_row = max(row - 1, j + 1)
            entry = _get(factor, row, j)
            other_entry = _get(factor, other_row, j)
            for k in range(j):
                scaled = _get(table, _FACTOR_ROW, k)
                entry = entry - _get(factor, row, k) * scaled
                other_entry = other_entry - _get(factor, other_row, k) * scaled
            _put(factor, row, j, entry)
            _put(factor, other_row, j, other_entry)
    store(work.is_regular, 0, is_regular)


@helper
def _exchange(work: _Work, size: int, shortfall: Any) -> None:
    """Fix the free variables that left their box, free those that should move, and count both."""
    table = work.table
    zeros = fill_vector(table, 0)
    _find_gradient(work, size)
    high = zeros - np.inf
    low = zeros + np.inf
    free_sum = zeros
    n_free = zeros
    largest_target = zeros
    for i in range(size):
        beta = _get(table, _BETA, i)
        gradient = _get(table, _GRADIENT, i)
        is_free = _get(table, _IS_FREE, i)
        target = _get(table, _TARGET, i)
        high = maximum(high, where_below(beta, _get(table, _UPPER, i), gradient, high))
        low = minimum(low, where_below(_get(table, _LOWER, i), beta, gradient, low))
        free_sum = free_sum + gradient * is_free
        n_free = n_free + is_free
        largest_target = maximum(largest_target, maximum(target, 0 - target))
    least_pull = largest_target * _LEAST_PULL

    # With nothing free, the multiplier is the middle of the extremes. If Σβ is wrong, it is moved
    # so as to free the variable that is best placed to correct the sum.
    middle = (high + low) / 2
    middle = where_below(zeros, shortfall, minimum(middle, high - 2 * least_pull), middle)
    middle = where_below(shortfall, 0, maximum(middle, low + 2 * least_pull), middle)
    multiplier = where_below(zeros, n_free, free_sum / n_free, middle)

    n_misplaced = where_below(zeros, maximum(shortfall, 0 - shortfall), 1, 0)
    for i in range(size):
        beta = _get(table, _BETA, i)
        lower = _get(table, _LOWER, i)
        upper = _get(table, _UPPER, i)
        was_free = _get(table, _IS_FREE, i)
        pull = _get(table, _GRADIENT, i) - multiplier
        is_in_box = where_below(beta, lower, 0, where_below(upper, beta, 0, 1))
        rises = where_below(least_pull, pull, where_below(beta, upper, 1, 0), 0)
        falls = where_below(pull, 0 - least_pull, where_below(lower, beta, 1, 0), 0)
        is_free = where_below(was_free, 0.5, rises + falls, is_in_box)
        n_misplaced = n_misplaced + (is_free - was_free) * (is_free - was_free)
        _put(table, _IS_FREE, i, is_free)
        _put(table, _BETA, i, minimum(maximum(beta, lower), upper))
    store(work.n_misplaced, 0, n_misplaced)


@helper
def _has_just_been_solved(work: _Work, lane: int) -> bool:
    """Update a lane's patience after a step, and return whether that step solved its problem."""
    if work.patience[lane] == _FINISHED or not work.is_regular[lane] > 0:
        work.patience[lane] = _FINISHED
        return False
    n_misplaced = int(work.n_misplaced[lane])
    if n_misplaced == 0:
        work.patience[lane] = _FINISHED
        return True
    if n_misplaced < work.fewest_misplaced[lane]:
        work.fewest_misplaced[lane] = n_misplaced
        work.patience[lane] = _PATIENCE
    else:
        work.patience[lane] -= 1  # From 0 this reaches _FINISHED.
    return False
