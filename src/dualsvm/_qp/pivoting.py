"""Block principal pivoting (Júdice and Pires, 1994), for many tiny problems, one to a vector lane.

A step solves the KKT equations of the free variables by Cholesky's method. It then fixes those
that left their box, and frees those that are pulled off their bound. A few steps land on the exact
answer as a rule. Where they do not, the problem keeps the start that it had.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualsvm._kernels.matrix import Stored
from dualsvm._qp.problems import ConstantsRecords, Variables
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.lanes import fill_vector, load_vector, maximum, minimum, store, where_below
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats1D, Ints, Ints1D, Ints2D, Writable

LARGEST = 48  # variables; the cost of a step grows with their cube
MOST_STEPS = 12
LANES = 8
_PATIENCE = 2  # steps that may fail to lower the number of wrong variables
_LEAST_PIVOT = 1e-7  # of its diagonal entry; below that the free rows are nearly dependent
_PULL = 1e-12  # of the largest target, which frees a variable
# Lists of `_Work.lists`, each with a vector for each variable.
_TARGET, _LOWER, _UPPER, _BETA, _FREE, _GRADIENT, _RECIPROCAL, _SCALED, _LISTS = range(9)
_WIDTH = (LARGEST + 1) * LANES


class _Work(NamedTuple):
    """Entry k of row i has its lanes at i × _WIDTH + k × LANES."""

    gram: Writable[Floats1D]
    factor: Writable[Floats1D]  # L of LDLᵀ, and below it the two right-hand sides
    lists: Writable[Floats1D]
    by_lane: Writable[Floats1D]  # the total; the number of wrong variables; the least pivot
    # The fewest wrong variables so far; the patience left, or -1 once it is over.
    counts: Writable[Ints2D]


def start_by_pivoting(
    every: Variables, constants: NDArray[Any], held: Stored, steps: Ints, buffers: Buffers
) -> None:
    """For convex problems with one group and a variable to a row. It writes β and `steps`."""
    sizes = np.diff(every.starts)
    numbers = np.flatnonzero(sizes <= LARGEST)
    shapes = ("lane gram", LARGEST), ("lane factor", LARGEST + 2), ("lane lists", _LISTS)
    arrays = [buffers.take(name, rows * _WIDTH, np.float64, 0) for name, rows in shapes]
    work = _Work(*arrays, np.empty(3 * LANES), np.empty((2, LANES), np.int64))  # type: ignore[call-arg]
    _pivot(every, numbers[sizes[numbers].argsort(kind="stable")], constants, held, work, steps)


@compiled
def _pivot(
    every: Variables,
    numbers: Ints1D,
    constants: ConstantsRecords,
    held: Stored,
    work: _Work,
    steps: Writable[Ints1D],
) -> None:
    for first in range(0, len(numbers), LANES):
        own = numbers[first : first + LANES]
        size = every.starts[own[-1] + 1] - every.starts[own[-1]]
        for lane in range(LANES):
            p = own[min(lane, len(own) - 1)]
            _load(every, p, held, size, lane, work)
            work.by_lane[lane] = constants[p].totals[0]
            work.counts[0, lane], work.counts[1, lane] = size + 2, _PATIENCE
        for step in range(MOST_STEPS):
            _exchange(work, size, _solve(work, size))
            n_open = 0
            for lane in range(len(own)):
                n_open += _take_stock(every, own[lane], lane, step, work, steps)
            if not n_open:
                break


@helper
def _load(every: Variables, p: int, held: Stored, size: int, lane: int, work: _Work) -> None:
    """Without a start all variables begin free. A shorter problem is padded with fixed zeros."""
    first, count = every.starts[p], every.starts[p + 1] - every.starts[p]
    ids, lists, is_cold = every.rows[first : first + count], work.lists[lane:], True
    for i in range(count):
        is_cold &= every.beta[first + i] == 0
    for i in range(size):
        v, at, is_real = first + min(i, count - 1), i * LANES, i < count
        lower, upper = (every.lower[v], every.upper[v]) if is_real else (0.0, 0.0)
        beta = min(max(every.beta[v], lower), upper)
        lists[_TARGET * _WIDTH + at], lists[_BETA * _WIDTH + at] = every.target[v], beta
        lists[_LOWER * _WIDTH + at], lists[_UPPER * _WIDTH + at] = lower, upper
        lists[_FREE * _WIDTH + at] = lower < upper if is_cold else lower < beta < upper
        source, target = held.values[held.slot_of[every.rows[v]]], work.gram[i * _WIDTH + lane :]
        for k in range(i + 1):
            position = held.position_of[np.uint64(ids[min(k, count - 1)])]
            target[np.uint64(k * LANES)] = source[np.uint64(position)]


@helper
def _get(work: _Work, which: int, i: int) -> Any:
    return load_vector(work.lists, which * _WIDTH + i * LANES)


@helper
def _put(work: _Work, which: int, i: int, lanes: Any) -> None:
    store(work.lists, which * _WIDTH + i * LANES, lanes)


@helper
def _find_gradient(work: _Work, size: int) -> None:
    """t − Kβ, from the lower triangle."""
    for i in range(size):
        beta, row = _get(work, _BETA, i), i * _WIDTH
        gradient = _get(work, _TARGET, i) - load_vector(work.gram, row + i * LANES) * beta
        for k in range(i):
            value = load_vector(work.gram, row + k * LANES)
            gradient = gradient - value * _get(work, _BETA, k)
            _put(work, _GRADIENT, k, _get(work, _GRADIENT, k) - value * beta)
        _put(work, _GRADIENT, i, gradient)


@helper
def _solve(work: _Work, size: int) -> Any:
    """Move the free variables to their optimum. Returns Σβ's shortfall, where none is free."""
    gram, factor, zeros = work.gram, work.factor, fill_vector(work.gram, 0)
    pulls, ones = size * _WIDTH, (size + 1) * _WIDTH
    _find_gradient(work, size)
    shortfall, least_pivot, pull_sum, ones_sum = (
        load_vector(work.by_lane, 0),
        zeros + 1,
        zeros,
        zeros,
    )
    for i in range(size):
        free, shortfall = _get(work, _FREE, i), shortfall - _get(work, _BETA, i)
        for k in range(i):
            value = load_vector(gram, i * _WIDTH + k * LANES)
            store(factor, i * _WIDTH + k * LANES, value * (free * _get(work, _FREE, k)))
        store(factor, pulls + i * LANES, _get(work, _GRADIENT, i) * free)
        store(factor, ones + i * LANES, free)
    for j in range(size):
        own, at = j * _WIDTH, j * LANES
        pivot = diagonal = where_below(_get(work, _FREE, j), 0.5, 1, load_vector(gram, own + at))
        for k in range(j):  # `factor` holds L D, column by column
            entry = load_vector(factor, own + k * LANES)
            scaled = entry * _get(work, _RECIPROCAL, k)
            _put(work, _SCALED, k, scaled)
            pivot = pivot - entry * scaled
        least_pivot = where_below(diagonal * _LEAST_PIVOT, pivot, least_pivot, 0)
        reciprocal = 1 / where_below(diagonal * _LEAST_PIVOT, pivot, pivot, 1)
        _put(work, _RECIPROCAL, j, reciprocal)
        for i in range(size + 1, j, -2):  # two rows at a time, to hide each sum's latency
            lower, upper = i * _WIDTH, max(i - 1, j + 1) * _WIDTH
            a, b = load_vector(factor, lower + at), load_vector(factor, upper + at)
            for k in range(j):
                scaled = _get(work, _SCALED, k)
                a = a - load_vector(factor, lower + k * LANES) * scaled
                b = b - load_vector(factor, upper + k * LANES) * scaled
            store(factor, lower + at, a)
            store(factor, upper + at, b)
        scaled = load_vector(factor, ones + at) * reciprocal
        pull_sum = pull_sum + scaled * load_vector(factor, pulls + at)
        ones_sum = ones_sum + scaled * load_vector(factor, ones + at)
    multiplier = where_below(zeros, ones_sum, (pull_sum - shortfall) / ones_sum, 0)
    for i in range(size - 1, -1, -1):
        at = i * LANES
        move = load_vector(factor, pulls + at) - multiplier * load_vector(factor, ones + at)
        for k in range(size - 1, i, -1):
            move = move - load_vector(factor, k * _WIDTH + at) * _get(work, _SCALED, k)
        _put(work, _SCALED, i, move * _get(work, _RECIPROCAL, i))
        _put(work, _BETA, i, _get(work, _BETA, i) + _get(work, _SCALED, i))
    store(work.by_lane, 2 * LANES, least_pivot)
    return where_below(zeros, ones_sum, 0, shortfall)


@helper
def _exchange(work: _Work, size: int, shortfall: Any) -> None:
    """Fix and free variables, and count them."""
    _find_gradient(work, size)
    zeros = fill_vector(work.gram, 0)
    high, low, free_sum, n_free, scale = zeros - np.inf, zeros + np.inf, zeros, zeros, zeros
    for i in range(size):
        beta, gradient, free = _get(work, _BETA, i), _get(work, _GRADIENT, i), _get(work, _FREE, i)
        high = maximum(high, where_below(beta, _get(work, _UPPER, i), gradient, high))
        low = minimum(low, where_below(_get(work, _LOWER, i), beta, gradient, low))
        free_sum, n_free = free_sum + gradient * free, n_free + free
        scale = maximum(scale, maximum(_get(work, _TARGET, i), 0 - _get(work, _TARGET, i)))
    slack, middle = scale * _PULL, (high + low) / 2
    # With none free, a shortfall frees the variable that most wants to make it up.
    middle = where_below(zeros, shortfall, minimum(middle, high - 2 * slack), middle)
    middle = where_below(shortfall, 0, maximum(middle, low + 2 * slack), middle)
    multiplier = where_below(zeros, n_free, free_sum / n_free, middle)
    n_wrong = where_below(zeros, maximum(shortfall, 0 - shortfall), 1, 0)
    for i in range(size):
        beta, lower, upper = _get(work, _BETA, i), _get(work, _LOWER, i), _get(work, _UPPER, i)
        pull, free = _get(work, _GRADIENT, i) - multiplier, _get(work, _FREE, i)
        stays = where_below(beta, lower, 0, where_below(upper, beta, 0, 1))
        rises = where_below(slack, pull, where_below(beta, upper, 1, 0), 0)
        falls = where_below(pull, 0 - slack, where_below(lower, beta, 1, 0), 0)
        following = where_below(free, 0.5, rises + falls, stays)
        n_wrong = n_wrong + (following - free) * (following - free)
        _put(work, _FREE, i, following)
        _put(work, _BETA, i, minimum(maximum(beta, lower), upper))
    store(work.by_lane, LANES, n_wrong)


@helper
def _take_stock(every: Variables, p: int, lane: int, step: int, work: _Work, steps: Ints) -> bool:
    """Hand a solved problem back. Returns whether this one needs another step."""
    n_wrong, patience = int(work.by_lane[LANES + lane]), work.counts[1, lane]
    if patience < 0 or not work.by_lane[2 * LANES + lane] > 0:
        work.counts[1, lane] = -1
        return False
    patience = _PATIENCE if n_wrong < work.counts[0, lane] else patience - 1
    work.counts[0, lane] = min(n_wrong, work.counts[0, lane])
    work.counts[1, lane] = patience if n_wrong else -1
    if not n_wrong:
        beta, found = every.beta[every.starts[p] :], work.lists[_BETA * _WIDTH + lane :]
        for i in range(every.starts[p + 1] - every.starts[p]):
            beta[i] = found[i * LANES]
        steps[p] = step + 1
    return work.counts[1, lane] >= 0
