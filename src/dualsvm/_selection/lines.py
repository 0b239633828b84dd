"""Kernel values that are computed once and then serve every fold, pair and value of C."""

import math
import threading

import numpy as np

from dualsvm._kernels import tiles
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.matrix import KernelMatrix, Precision
from dualsvm._runtime.buffers import padded
from dualsvm._runtime.jit import helper, leaf, summing_leaf
from dualsvm._runtime.lanes import LINE_BYTES, exp2, load_line, store
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

_DEAR = 48  # a value's cost, above which each pass over the rows should yield many lines
_LINES_PER_PASS = 192
_STRETCH = 1024  # places: four lines of them stay in the first-level cache
_WORTH_THREADS = 1 << 19  # values


def line_bytes(n_rows: int) -> int:
    """The most that one `LineMatrix` can come to hold."""
    return 8 * n_rows * padded(n_rows)


class LineMatrix(KernelMatrix):
    """Keeps, in float64, the line of each row that has ever carried weight.

    A line holds one row's values against all rows, laid out in `order`. Rows that are used
    together should be neighbours there. Memory counts as used only once it is written.
    """

    cost = 4.0

    def __init__(self, source: KernelMatrix, order: Ints, memory: Floats, team: Team) -> None:
        self.source, self.order, self.place = source, order, np.argsort(order)
        self.lines, self.slot_of = memory, np.full(len(order), -1)
        self.is_convex, self._team = source.is_convex, team
        self._used, self._lock = 0, threading.Lock()
        # With few features, computing scattered values beats fetching them.
        self._fills_faster = not (is_dear(source) or isinstance(source, RbfOfProducts))
        self._fills_faster &= source.suits_float32

    def slots(self, terms: Ints) -> Ints:
        """Where these rows' lines are, computing those that are missing."""
        slots = self.slot_of[terms]
        if len(slots) and slots.min() < 0:
            with self._lock:
                self._add(np.unique(terms[self.slot_of[terms] < 0]))
            return self.slot_of[terms]
        return slots

    def times(
        self, rows: Ints, terms: Ints, weights: Matrix, precision: Precision, team: Team
    ) -> Floats:
        return np.asarray(self.combine(self.place[rows], terms, weights[None], team)[0])

    def combine(self, places: Ints, terms: Ints, weights: Floats, team: Team) -> Floats:
        """weights @ K[terms, order[places]]. Each line is read once for all rows of `weights`."""
        out = np.zeros((len(weights), len(places)))
        operands = self.lines, self.slots(terms), np.ascontiguousarray(weights), places
        if team.size == 1 or len(terms) * len(places) < _WORTH_THREADS:
            _add_lines(*operands, 0, len(places), out)
        else:
            firsts = range(0, len(places), _STRETCH)
            team.map(lambda first: _add_lines(*operands, first, first + _STRETCH, out), firsts)
        return out

    def fill(self, rows: Ints, terms: Ints, out: Floats, slots: Ints, team: Team) -> None:
        if self._fills_faster:
            self.source.fill(rows, terms, out, slots, team)
        else:
            _copy_lines(self.lines, self.slots(terms), self.place[rows], out, slots)

    def amplitudes(self) -> Floats:
        return self.source.amplitudes()

    def diagonal(self) -> Floats:
        return self.source.diagonal()

    def _add(self, terms: Ints) -> None:
        if not len(terms):
            return
        if is_dear(self.source) and len(terms) < _LINES_PER_PASS:
            spare = np.setdiff1d(np.flatnonzero(self.slot_of < 0), terms, assume_unique=True)
            terms = np.concatenate([terms, spare[: _LINES_PER_PASS - len(terms)]])
        slots = np.arange(self._used, self._used + len(terms))
        self.source.fill(self.order, terms, self.lines, slots, self._team)
        self._used += len(terms)
        self.slot_of[terms] = slots


class RbfOfProducts(KernelMatrix):
    """A source of RBF lines for any gamma, made from one store of inner products.

    It only fills whole lines, in the order of `products`.
    """

    cost, is_convex = 12.0, True

    def __init__(self, products: LineMatrix, squared_norms: Floats, gamma: float) -> None:
        self._products, self._scale = products, 2 * gamma / math.log(2)
        self._halves = squared_norms / 2
        self._ordered = np.resize(self._halves[products.order], products.lines.shape[1])

    @property
    def is_accurate(self) -> bool:
        """|x|² + |z|² − 2x·z cancels where the rows are long, as seen by the kernel."""
        return bool(2 * self._halves.max() * self._scale < tiles.LARGEST_EXPANSION)

    def times(
        self, rows: Ints, terms: Ints, weights: Matrix, precision: Precision, team: Team
    ) -> Floats:
        raise TypeError("RbfOfProducts is read through a LineMatrix")

    def fill(self, rows: Ints, terms: Ints, out: Floats, slots: Ints, team: Team) -> None:
        held = self._products.lines, self._products.slots(terms)
        _exponentiate(*held, self._halves[terms], self._ordered, self._scale, out, slots)
        out[slots, self._products.place[terms]] = 1.0

    def amplitudes(self) -> Floats:
        return np.ones(len(self._halves))

    diagonal = amplitudes


def is_dear(matrix: KernelMatrix) -> bool:
    return (matrix._value_cost if isinstance(matrix, FormulaMatrix) else matrix.cost) > _DEAR


@summing_leaf
def _add_lines(
    lines: Floats, slots: Ints, weights: Floats, places: Ints, first: int, end: int, out: Floats
) -> None:
    """Take places[first:end] in unbroken stretches, which do not depend on the threads."""
    while first < min(end, len(places)):
        last = first + 1
        while last < len(places) and last % _STRETCH and places[last] == places[last - 1] + 1:
            last += 1
        for j in range(0, len(slots), 4):
            _add_four(
                lines, slots[j : j + 4], weights[:, j : j + 4], places[first], first, last, out
            )
        first = last


@helper
def _add_four(
    lines: Floats, slots: Ints, weights: Floats, start: int, first: int, last: int, out: Floats
) -> None:
    """Up to four lines at a time, so that each load and store of the sums serves four."""
    count = len(slots)
    a, b = lines[slots[0], start:], lines[slots[min(1, count - 1)], start:]
    c, d = lines[slots[min(2, count - 1)], start:], lines[slots[count - 1], start:]
    for output in range(len(out)):
        own, sums = weights[output], out[output, first:last]
        wa, wb = own[0], own[1] if count > 1 else 0.0
        wc, wd = own[2] if count > 2 else 0.0, own[3] if count > 3 else 0.0
        if wa != 0 or wb != 0 or wc != 0 or wd != 0:
            for i in range(len(sums)):
                sums[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]


@leaf
def _copy_lines(lines: Floats, held: Ints, places: Ints, out: Floats, slots: Ints) -> None:
    for j in range(len(held)):
        line, target = lines[held[j]], out[slots[j]]
        for i in range(len(places)):
            target[i] = line[np.uint64(places[i])]


@leaf
def _exponentiate(
    products: Floats,
    held: Ints,
    own_halves: Floats,
    halves: Floats,
    scale: float,
    out: Floats,
    slots: Ints,
) -> None:
    for j in range(len(held)):
        line, target = products[held[j]], out[slots[j]]
        for at in range(0, len(halves), LINE_BYTES // 8):
            exponent = load_line(line, at) - (load_line(halves, at) + own_halves[j])
            store(target, at, exp2(exponent * scale))
