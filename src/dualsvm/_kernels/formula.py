"""Kernel matrices that are computed from the rows: linear, polynomial, RBF and sigmoid."""

import copy
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dualsvm._kernels import tiles
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import KernelMatrix, Precision
from dualsvm._kernels.rows import Rows, squared_norms
from dualsvm._kernels.tiles import Sweep
from dualsvm._runtime.buffers import PADDING, Buffers, padded
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

_KINDS = {"rbf": tiles.RBF, "sigmoid": tiles.SIGMOID}
_FORMULA_COST = 12  # an exponential and a weighted sum, in dense features
_SMALLEST_TASK, _LARGEST_TASK = 5e6, 1e9  # in values × cost: worth a thread; heeds Ctrl-C
_ENTRIES_AT_ONCE = 1 << 21
_TERMS_AT_ONCE = 4096
_NONE = np.empty(0, np.int64)


class FormulaMatrix(KernelMatrix):
    """Both sides must be dense, or both compressed."""

    gains_from_float32 = True
    _fewest_rows_per_task = 1

    def __init__(self, kernel: Kernel, left: Rows, right: Rows, centre: Floats | None = None):
        self.kernel, self.left, self.right = kernel, left, right
        self.formula = _formula(kernel, right, centre)
        self.is_convex = kernel.is_convex
        entries = len(right.values) / max(1, right.n_rows)
        self.cost = self.value_cost = _FORMULA_COST + entries * (1 if right.is_dense else 2)
        self._longest_left = _longest(left)
        self._longest_right = self._longest_left if right is left else _longest(right)
        self._buffers = Buffers()

    def with_left(self, left: Rows) -> "FormulaMatrix":
        """The same right side against other rows, without preparing it again."""
        other = copy.copy(self)
        other.left, other._longest_left = left, _longest(left)
        vars(other).pop("_left_norms", None)
        return other

    def times(
        self, rows: Ints, terms: Ints, weights: Matrix, precision: Precision, team: Team
    ) -> Floats:
        out = np.zeros((weights.shape[1] if weights.ndim == 2 else 1, len(rows)))
        if weights.ndim == 2:
            starts, outputs = weights.indptr.astype(np.int64), weights.indices.astype(np.int64)
            values = weights.data.astype(precision)
        for span in self._spans(len(terms)):
            if weights.ndim == 2:
                sums = tiles.Sums(values, starts[span.start : span.stop + 1], outputs, out)
            else:
                sums = tiles.Sums(weights[span].astype(precision), _NONE, _NONE, out)
            self._sweep(
                self._job(rows, terms[span], sums, np.empty((0, 0), precision), _NONE), team
            )
        return out if weights.ndim == 2 else out[0]

    def fill(self, rows: Ints, terms: Ints, out: Floats, slots: Ints, team: Team) -> None:
        no_sums = tiles.Sums(np.empty(0, out.dtype), _NONE, _NONE, np.empty((0, 0)))
        for span in self._spans(len(terms)):
            self._sweep(self._job(rows, terms[span], no_sums, out, slots[span]), team)

    def diagonal(self) -> Floats:
        return self.kernel.diagonal(self._left_norms)

    def amplitudes(self) -> Floats:
        return self.kernel.amplitudes(self._left_norms)

    @cached_property
    def suits_float32(self) -> bool:
        norms = self._right_norms[:: 1 + self.right.n_rows // 1024]
        if self.formula.kind == tiles.RBF:  # otherwise too many values would need mending
            return bool((norms * self.formula.scale**2 > 1e5).sum() <= len(norms) // 100)
        largest = max(self._right_norms.max(), self._left_norms.max())
        return bool(1e-12 < largest < 1e12 and 1e-20 < self.formula.gamma < 1e20)

    def float32_error(self, rows: Ints, terms: Ints, weights: Floats) -> Floats:
        """The worst case: every rounding of a sum falls the same way."""
        rounding = float(np.finfo(np.float32).eps) / 2
        products = rounding * (max(self._longest_left, self._longest_right) + 8)
        summing = rounding * (tiles.TILE_TERMS + 8)
        left, right, sizes = self._left_norms[rows], self._right_norms[terms], np.abs(weights)
        if self.formula.kind == tiles.RBF:
            # The exponent's parts add up to |x|² + |z|² at most, unless it is mended.
            left, right = (
                np.minimum(norms * self.formula.scale**2, 2 * tiles.LARGEST_EXPANSION)
                for norms in (left, right)
            )
            growth = math.log(2) * math.exp(products * 4 * tiles.LARGEST_EXPANSION)
            spread = left * sizes.sum() + (right * sizes).sum()
            return growth * products * spread + summing * sizes.sum()
        left, right = self._argument_sizes(left), self._argument_sizes(right)
        if self.formula.kind == tiles.SIGMOID:
            return products * left * (right * sizes).sum() + summing * sizes.sum()
        degree = self.formula.degree
        relative = math.expm1(degree * products) + summing
        return relative * left**degree * (right**degree * sizes).sum()

    @cached_property
    def _left_norms(self) -> Floats:
        return squared_norms(self.left, self.formula.centre)

    @cached_property
    def _right_norms(self) -> Floats:
        if self.right is self.left:
            return self._left_norms
        return squared_norms(self.right, self.formula.centre)

    def _argument_sizes(self, norms: Floats) -> Floats:
        return np.sqrt(self.formula.gamma * norms + abs(self.formula.coef0))

    def _spans(self, n_terms: int) -> Iterator[slice]:
        step = min(_TERMS_AT_ONCE, max(PADDING, int(_ENTRIES_AT_ONCE / self.cost)))
        return (slice(first, first + step) for first in range(0, n_terms, step))

    def _job(self, rows: Ints, terms: Ints, sums: tiles.Sums, kept: Floats, slots: Ints) -> Sweep:
        gathered = self.gather(self.right, terms, kept.dtype.type)
        return Sweep(self.left, rows, self.right, gathered, sums, kept, slots)

    def _sweep(self, job: Sweep, team: Team) -> None:
        count, per_row = len(job.rows), len(job.terms.rows) * self.cost
        share = per_row * count / (1 if team.size == 1 else 4 * team.size)
        step = math.ceil(min(max(share, _SMALLEST_TASK), _LARGEST_TASK) / per_row)
        step = padded(max(step, self._fewest_rows_per_task))
        team.map(lambda at: self._sweep_rows(job, at, min(at + step, count)), range(0, count, step))

    def _sweep_rows(self, job: Sweep, first: int, last: int) -> None:
        scratch = self._scratch(job.kept.dtype.type, len(job.sums.out), with_panel=True)
        tiles.sweep(job, self.formula, first, last, scratch)

    def gather(self, source: Rows, rows: Ints, precision: Precision) -> tiles.Terms:
        if source.is_dense:
            entries = len(rows) * source.n_features
        else:
            entries = int((source.starts[1:][rows] - source.starts[rows]).sum())
        gathered = tiles.Terms(
            rows,
            np.empty(entries, precision),
            np.empty(0 if source.is_dense else entries, np.int32),
            np.empty(len(rows) + 1, np.int64),
            np.empty(len(rows), precision),
        )
        tiles.gather(source, self.formula, gathered)
        return gathered

    def _scratch(self, precision: Precision, n_outputs: int, with_panel: bool) -> tiles.Scratch:
        lines = with_panel * (1 + min(self.left.n_features, PADDING * self._longest_left))
        values = self._buffers.take("tiles", (tiles.TILE_TERMS + 1 + lines) * PADDING, precision)
        tile_end = (tiles.TILE_TERMS + 1) * PADDING
        return tiles.Scratch(
            panel=values[tile_end:],
            half_norms=values[:PADDING],
            tile=values[PADDING:tile_end],
            totals=self._buffers.take("totals", n_outputs * PADDING, np.float64),
            slot_of=self._buffers.take("slots", self.left.n_features, np.int32),
        )


def _formula(kernel: Kernel, right: Rows, centre: Floats | None) -> tiles.Formula:
    kind = _KINDS.get(kernel.name, tiles.POLYNOMIAL)
    if not right.is_dense:
        centre = np.empty(0)
    elif kind != tiles.RBF or not right.n_rows:
        centre = np.zeros(right.n_features)
    elif centre is None:  # any point among the data will do
        sample = right.as_matrix()[:: 1 + right.n_rows // 1024]
        centre = sample.sum(axis=0) / len(sample)
    if kernel.name == "linear":
        return tiles.Formula(kind, 1.0, 0.0, 1, 1.0, centre)
    scale = math.sqrt(2 * kernel.gamma / math.log(2)) if kind == tiles.RBF else 1.0
    gamma, coef0 = float(kernel.gamma), float(kernel.coef0)
    return tiles.Formula(kind, gamma, coef0, int(kernel.degree), scale, centre)


def _longest(rows: Rows) -> int:
    if rows.is_dense:
        return rows.n_features
    return int((rows.starts[1:] - rows.starts[:-1]).max(initial=0))
