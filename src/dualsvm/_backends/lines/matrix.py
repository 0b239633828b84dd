"""Kernel values that are computed once and then serve every fold, pair and value of C."""

import math
import threading

import numpy as np

from dualsvm._kernels import tiles
from dualsvm._kernels.matrix import KernelMatrix, Precision
from dualsvm._runtime.buffers import Buffers, stride
from dualsvm._runtime.jit import helper, leaf
from dualsvm._runtime.lanes import LINE_BYTES, exp2, fill_line, load_line, store
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

_DEAR = 48  # a value's cost, above which each pass over the rows should yield many lines
_LINES_PER_PASS = 192
_STRETCH = 768  # places: four lines of them stay in the first-level cache
_GAP = 32  # places: reading through a shorter gap is quicker than skipping it
_VALUES_PER_TASK = 1 << 19
_BAND = 16  # lines
_LANES = LINE_BYTES // 8


def line_bytes(n_rows: int) -> int:
    """The most that one `LineMatrix` can come to hold."""
    return 8 * n_rows * stride(n_rows)


class LineMatrix(KernelMatrix):
    """Keeps, in float64, the line of each row that has ever carried weight.

    A line holds one row's values against all rows, laid out in `order`. Rows that are used
    together should be neighbours there. Memory counts as used only once it is written.
    """

    cost = value_cost = 4.0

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
        return np.asarray(self.combine(self.place[rows], terms, weights[None], team)[0])

    def combine(self, places: Ints, terms: Ints, weights: Floats, team: Team) -> Floats:
        """weights @ K[terms, order[places]]. Each line is read once for all rows of `weights`."""
        out = np.empty((len(weights), len(places)))
        operands = self.lines, self.slots(terms), np.ascontiguousarray(weights), places
        n_tasks = 1 + min(len(terms) * len(places) // _VALUES_PER_TASK, 2 * team.size - 2)
        step = math.ceil(len(places) / n_tasks)

        def add_up(first: int) -> None:
            scratch = self._buffers.matrix("sums", len(out), _STRETCH, np.float64)
            _add_lines(*operands, first, min(first + step, len(places)), scratch, out)

        team.map(add_up, range(0, len(places), step))
        return out

    def fill(self, rows: Ints, terms: Ints, out: Floats, slots: Ints, team: Team) -> None:
        self.source.fill(rows, terms, out, slots, team)

    def fill_square(self, rows: Ints, out: Floats, team: Team) -> None:
        """Put K[rows, rows] in `out`. With few features, computing beats fetching."""
        is_cheap = not (is_dear(self.source) or isinstance(self.source, RbfOfProducts))
        if is_cheap and self.source.suits_float32:
            self.source.fill(rows, rows, out, np.arange(len(rows)), team)
            return
        operands = self.lines, self.slots(rows), self.place[rows], out
        ways = min(team.size, 1 + len(rows) ** 2 // _VALUES_PER_TASK)
        team.map(lambda way: _copy_square(*operands, way, ways), range(ways))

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

    cost = value_cost = 12.0
    is_convex = True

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
    return matrix.value_cost > _DEAR


@leaf
def _add_lines(
    lines: Floats,
    slots: Ints,
    weights: Floats,
    places: Ints,
    first: int,
    end: int,
    scratch: Floats,
    out: Floats,
) -> None:
    """Fill out[:, first:end], a stretch of neighbouring places at a time."""
    while first < end:
        start, last = places[first] // _LANES * _LANES, first + 1
        while last < end and 0 <= places[last] - places[last - 1] <= _GAP:
            if places[last] >= start + _STRETCH:
                break
            last += 1
        width = places[last - 1] + 1 - start
        for sums in scratch:
            for at in range(0, width, _LANES):
                store(sums, at, fill_line(sums, 0))
        for j in range(0, len(slots), 4):
            _add_four(lines, slots[j : j + 4], weights[:, j : j + 4], start, width, scratch)
        for output in range(len(out)):
            for i in range(first, last):
                out[output, i] = scratch[output, np.uint64(places[i] - start)]
        first = last


@helper
def _add_four(
    lines: Floats, slots: Ints, weights: Floats, start: int, width: int, scratch: Floats
) -> None:
    """Up to four lines at a time, so that each load and store of the sums serves four."""
    count = len(slots)
    a, b = lines[slots[0], start:], lines[slots[min(1, count - 1)], start:]
    c, d = lines[slots[min(2, count - 1)], start:], lines[slots[count - 1], start:]
    for output in range(len(scratch)):
        own, sums = weights[output], scratch[output]
        wa, wb = own[0], own[1] if count > 1 else 0.0
        wc, wd = own[2] if count > 2 else 0.0, own[3] if count > 3 else 0.0
        for at in range(0, width if wa or wb or wc or wd else 0, _LANES):
            total = load_line(sums, at) + load_line(a, at) * wa + load_line(b, at) * wb
            store(sums, at, total + load_line(c, at) * wc + load_line(d, at) * wd)


@leaf
def _copy_square(
    lines: Floats, slots: Ints, places: Ints, out: Floats, way: int, ways: int
) -> None:
    """Memory is the bottleneck, so read one triangle, and mirror it a band at a time."""
    for band in range(way * _BAND, len(slots), ways * _BAND):
        end = min(band + _BAND, len(slots))
        for j in range(band, end):
            line, target, later = lines[slots[j]], out[j, band:], places[band:]
            for i in range(len(later)):
                target[i] = line[np.uint64(later[i])]
        for i in range(np.uint64(end), np.uint64(len(slots))):
            for j in range(np.uint64(band), np.uint64(end)):
                out[i, j] = out[j, i]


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
        for at in range(0, len(halves), _LANES):
            exponent = load_line(line, at) - (load_line(halves, at) + own_halves[j])
            store(target, at, exp2(exponent * scale))
