"""Kernel values that are computed once and then serve every fold, pair and value of C."""

import math
import threading

import numpy as np

from dualsvm._kernels import tiles
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.matrix import KernelMatrix, Precision
from dualsvm._runtime.buffers import Buffers, padded
from dualsvm._runtime.jit import helper, leaf, summing_leaf
from dualsvm._runtime.lanes import LINE_BYTES, exp2, load_line, store
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

_DEAR = 48  # a value's cost, above which each pass over the rows should yield many lines
_LINES_PER_PASS = 192
_GAP = 32  # positions: reading through a shorter gap is quicker than skipping it
_VALUES_PER_TASK = 1 << 22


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
        self._used, self._lock, self._buffers = 0, threading.Lock(), Buffers()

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
        operands, out = (self.lines, self.slots(terms), weights), np.empty(len(rows))
        places, step = self.place[rows], padded(_VALUES_PER_TASK // max(1, len(terms)))

        def add_up(first: int) -> None:
            scratch = self._buffers.take("sums", len(self.order), np.float64)
            add_lines(*operands, places[first : first + step], scratch, out[first : first + step])

        team.map(add_up, range(0, len(rows), step))
        return out

    def fill(self, rows: Ints, terms: Ints, out: Floats, slots: Ints, team: Team) -> None:
        _copy_lines(self.lines, self.slots(terms), self.place[rows], out, slots)

    def amplitudes(self) -> Floats:
        return self.source.amplitudes()

    def diagonal(self) -> Floats:
        return self.source.diagonal()

    def _add(self, terms: Ints) -> None:
        if not len(terms):
            return
        if self.source.cost > _DEAR and len(terms) < _LINES_PER_PASS:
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
    """Whether most of a value's cost lies in the inner product."""
    return isinstance(matrix, FormulaMatrix) and matrix.cost > _DEAR


@summing_leaf
def add_lines(
    lines: Floats, slots: Ints, weights: Floats, places: Ints, scratch: Floats, out: Floats
) -> None:
    """out = weights @ lines[slots][:, places], a stretch of neighbouring places at a time."""
    first = 0
    while first < len(places):
        last = first + 1
        while last < len(places) and 0 <= places[last] - places[last - 1] <= _GAP:
            last += 1
        _add_stretch(
            lines, slots, weights, places[first], scratch[places[first] : places[last - 1] + 1]
        )
        for i in range(first, last):
            out[i] = scratch[np.uint64(places[i])]
        first = last


@helper
def _add_stretch(lines: Floats, slots: Ints, weights: Floats, start: int, sums: Floats) -> None:
    """Four lines at a time, so that each load and store of the sums serves four."""
    for i in range(len(sums)):
        sums[i] = 0.0
    whole = len(slots) // 4 * 4
    for j in range(0, whole, 4):
        a, b = lines[slots[j], start:], lines[slots[j + 1], start:]
        c, d = lines[slots[j + 2], start:], lines[slots[j + 3], start:]
        wa, wb, wc, wd = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(len(sums)):
            sums[i] += (wa * a[i] + wb * b[i]) + (wc * c[i] + wd * d[i])
    for j in range(whole, len(slots)):
        line, weight = lines[slots[j], start:], weights[j]
        for i in range(len(sums)):
            sums[i] += weight * line[i]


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
