"""Kernel matrices that are computed from the rows, by a formula in the table of kernels."""

import copy
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dualsvm._kernels import costs, tiles
from dualsvm._kernels.kernel import EXPONENTIAL, POWER, PRODUCT, RATIO, Kernel
from dualsvm._kernels.matrix import Accuracy, KernelMatrix, Precision
from dualsvm._kernels.rows import Rows, narrowed, norms_of, share_few_features
from dualsvm._kernels.tiles import LARGEST_EXPANSION, NOT_SYMMETRIC, Sweep
from dualsvm._runtime.buffers import PADDING, Buffers, padded
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

_ENTRIES_AT_ONCE = 1 << 21
_FEWEST_COLUMNS, _COLUMNS_AT_ONCE = 256, 2048  # enough to pay for packing each panel
_NONE, _NO_VALUES = np.empty(0, np.int64), np.empty((0, 0))
# What an entry costs under each overlap, beside a multiplication.
_OVERLAP_COSTS = 1, 4, 16


class FormulaMatrix(KernelMatrix):
    """Both sides must be dense, or both compressed."""

    gains_from_float32 = True
    _fewest_rows_per_task = 1

    def __init__(self, kernel: Kernel, left: Rows, right: Rows) -> None:
        self.kernel, self.left, self.right = kernel, left, right
        self.formula = _formula(kernel, right)
        self.is_convex = kernel.is_convex
        self.n_features = right.n_features
        is_sparse_product = kernel.family.inner_sum == PRODUCT and not right.is_dense
        self.shares_few_features = is_sparse_product and share_few_features(right)
        entries = len(right.values) / max(1, right.n_rows)
        entry_cost = _OVERLAP_COSTS[kernel.family.inner_sum]
        entry_cost += 0 if right.is_dense else costs.SPARSE_ENTRY_COST - 1
        self.cost = self.value_cost = costs.LINK_COST + entries * entry_cost
        self._longest_left = _longest(left)
        self._longest_right = self._longest_left if right is left else _longest(right)
        self._buffers = Buffers()

    def with_left(self, left: Rows) -> "FormulaMatrix":
        """The same right side against other rows, without preparing it again."""
        other = copy.copy(self)
        other.left, other.right = narrowed(left, self.right)
        other._longest_left = _longest(left)
        vars(other).pop("left_norms", None)
        return other

    def matvec(
        self, rows: Ints, columns: Ints, weights: Floats, precision: Precision, pool: ThreadPool
    ) -> Floats:
        out, nothing = np.zeros((1, len(rows))), np.empty((0, 0), precision)
        for span in self._spans(len(columns)):
            sums = _sums(weights[span].astype(precision), out)
            self._sweep(self._job(rows, columns[span], sums, nothing, _NONE), pool)
        return out[0]

    def gram_matvec(self, rows: Ints, weights: Floats, pool: ThreadPool) -> Floats:
        out, row_weights = np.zeros((1, len(rows))), np.zeros(padded(len(rows)))
        row_weights[: len(rows)] = weights
        for span in self._spans(len(rows)):
            mirrored = np.zeros((len(rows) // tiles.MIRRORED_ROWS + 1, len(rows[span])))
            sums = _sums(weights[span], out)._replace(row_weights=row_weights, mirrored=mirrored)
            self._sweep(self._job(rows, rows[span], sums, _NO_VALUES, _NONE, span.start), pool)
            out[0, span] += mirrored.sum(axis=0)
        return out[0]

    def matmat(self, rows: Ints, columns: Ints, weights: Matrix, pool: ThreadPool) -> Floats:
        if weights.shape[1] == 1:
            return super().matmat(rows, columns, weights, pool)
        out, weights = np.zeros((weights.shape[1], len(rows))), weights.tocsr()
        starts, outputs = weights.indptr.astype(np.int64), weights.indices.astype(np.int64)
        for span in self._spans(len(columns)):
            own = starts[span.start : span.stop + 1]
            sums = _sums(weights.data, out)._replace(starts=own, outputs=outputs)
            self._sweep(self._job(rows, columns[span], sums, _NO_VALUES, _NONE), pool)
        return out

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        self._fill(rows, columns, out, slots, pool, None)

    def fill_gram(self, rows: Ints, out: Floats, pool: ThreadPool) -> None:
        self._fill(rows, rows, out, np.arange(len(rows)), pool, 0)

    def fill_mirrored(
        self, rows: Ints, columns: Ints, out: Floats, first: int, pool: ThreadPool
    ) -> None:
        self._fill(rows, columns, out, first + np.arange(len(columns)), pool, -padded(len(columns)))

    def diagonal(self) -> Floats:
        return self.kernel.diagonal(self.left_norms)

    def norm_bounds(self) -> Floats:
        return self.kernel.norm_bounds(self.left_norms)

    def accuracy(self) -> Accuracy:
        return accuracy_of(self.kernel, self.right_norms, self._longest_right)

    def float32_error(self, rows: Ints, columns: Ints, weights: Floats) -> Floats:
        """The worst case: every rounding of a sum falls the same way."""
        rounding, link = float(np.finfo(np.float32).eps) / 2, self.formula.link
        summing = rounding * (tiles.TILE_COLUMNS + 8)
        left, right, sizes = self.left_norms[rows], self.right_norms[columns], np.abs(weights)
        roundings = self._chain_lengths(columns) + min(self._longest_left, tiles.NORM_BLOCK) + 16
        products = rounding * int(roundings.max(initial=0))
        if link == EXPONENTIAL:
            # An overlap is at most (s(x, x) + s(z, z)) / 2. Larger exponents are recomputed.
            left, right = (
                np.minimum(self._scaled(n) / 2, LARGEST_EXPANSION) for n in (left, right)
            )
            growth = math.log(2) * math.exp(products * 2 * LARGEST_EXPANSION)
            errors = rounding * roundings * sizes
            return growth * (left * errors.sum() + (right * errors).sum()) + summing * sizes.sum()
        if link == RATIO:  # the denominator is at least a third of the size of its parts
            return np.full(len(rows), (5 * products + summing) * sizes.sum())
        gamma, coef0, degree = self.kernel.shape
        left, right = (np.sqrt(gamma * norms + abs(coef0)) for norms in (left, right))
        if link == POWER:
            relative = math.expm1(degree * products) + summing
            return relative * left**degree * (right**degree * sizes).sum()
        return products * left * (right * sizes).sum() + summing * sizes.sum()

    @cached_property
    def left_norms(self) -> Floats:
        """s(x, x), as seen from the centre."""
        return norms_of(self.left, self.formula.centre, self.kernel.family.inner_sum == PRODUCT)

    @cached_property
    def right_norms(self) -> Floats:
        if self.right is self.left:
            return self.left_norms
        return norms_of(self.right, self.formula.centre, self.kernel.family.inner_sum == PRODUCT)

    def _scaled(self, norms: Floats) -> Floats:
        """In units of twice the exponent."""
        return norms * (2 * self.formula.gamma / math.log(2))

    def _chain_lengths(self, columns: Ints) -> Ints:
        """For each column, the most additions that a term of an overlap goes through."""
        count, block = self.right.n_features, tiles.OVERLAP_BLOCK
        if self.right.is_dense:
            return np.full(len(columns), min(count, block) + count // block)
        return np.asarray(self.right.starts[1:][columns] - self.right.starts[columns])

    def _spans(self, n_columns: int) -> Iterator[slice]:
        step = padded(
            min(_COLUMNS_AT_ONCE, max(_FEWEST_COLUMNS, int(_ENTRIES_AT_ONCE / self.cost)))
        )
        return (slice(first, first + step) for first in range(0, n_columns, step))

    def _fill(
        self,
        rows: Ints,
        columns: Ints,
        out: Floats,
        slots: Ints,
        pool: ThreadPool,
        diagonal: int | None,
    ) -> None:
        no_sums = _sums(np.empty(0, out.dtype), _NO_VALUES)
        for span in self._spans(len(columns)):
            own = NOT_SYMMETRIC if diagonal is None else diagonal + span.start
            self._sweep(self._job(rows, columns[span], no_sums, out, slots[span], own), pool)

    def _job(
        self,
        rows: Ints,
        columns: Ints,
        sums: tiles.Sums,
        kept: Floats,
        slots: Ints,
        diagonal: int = NOT_SYMMETRIC,
    ) -> Sweep:
        gathered = self.gather(self.right, columns, kept.dtype.type)
        return Sweep(self.left, rows, self.right, gathered, sums, kept, slots, diagonal)

    def _sweep(self, job: Sweep, pool: ThreadPool) -> None:
        count, per_row = len(job.rows), len(job.columns.rows) * self.cost
        unit = tiles.MIRRORED_ROWS if len(job.sums.mirrored) else PADDING
        top = 0 if job.diagonal == NOT_SYMMETRIC else max(0, job.diagonal)
        least = max(costs.SMALLEST_TASK / per_row, self._fewest_rows_per_task * (pool.size > 1))
        cuts = [count]
        while cuts[-1] > top:  # ever smaller tasks, so that the threads end together
            share = (cuts[-1] - top) / (1 if pool.size == 1 else 2 * pool.size)
            step = math.ceil(min(max(share, least), costs.LARGEST_TASK / per_row))
            cuts.append(max(top, (cuts[-1] - step) // unit * unit))
        pool.map(lambda k: self._sweep_rows(job, cuts[k + 1], cuts[k]), range(len(cuts) - 1))

    def _sweep_rows(self, job: Sweep, first: int, last: int) -> None:
        scratch = self._scratch(job.kept.dtype.type, len(job.sums.out), with_panel=True)
        tiles.sweep(job, self.formula, first, last, scratch)

    def gather(self, source: Rows, rows: Ints, precision: Precision) -> tiles.Gathered:
        if source.is_dense:
            entries = len(rows) * source.n_features
        else:
            entries = int((source.starts[1:][rows] - source.starts[rows]).sum())
        gathered = tiles.Gathered(
            rows,
            np.empty(entries, precision),
            np.empty(0 if source.is_dense else entries, np.int32),
            np.empty(len(rows) + 1, np.int64),
            np.empty(len(rows), precision),
        )
        tiles.gather(source, self.formula, gathered)
        return gathered

    def _scratch(self, precision: Precision, n_outputs: int, with_panel: bool) -> tiles.Scratch:
        vectors = with_panel * (1 + min(self.left.n_features, PADDING * self._longest_left))
        values = self._buffers.take(
            "tiles", (tiles.TILE_COLUMNS + 1 + vectors) * PADDING, precision
        )
        tile_end = (tiles.TILE_COLUMNS + 1) * PADDING
        return tiles.Scratch(
            panel=values[tile_end:],
            half_norms=values[:PADDING],
            norms=self._buffers.take("norms", PADDING, np.float64),
            tile=values[PADDING:tile_end],
            totals=self._buffers.take("totals", n_outputs * PADDING, np.float64),
            slot_of=self._buffers.take("slots", self.left.n_features, np.int32),
        )


def _sums(weights: Floats, out: Floats) -> tiles.Sums:
    return tiles.Sums(weights, _NONE, _NONE, out, weights[:0], _NO_VALUES)


def accuracy_of(kernel: Kernel, norms: Floats, n_entries: int) -> Accuracy:
    """For rows of at most `n_entries` entries, with these s(x, x)."""
    link, (gamma, coef0, degree) = kernel.family.outer_function, kernel.shape
    summing = 1 + math.sqrt(n_entries) / 2  # roundings in an overlap, as a rule
    if link == EXPONENTIAL:
        sizes = norms * (2 * gamma / math.log(2))
        largest = sizes.max(initial=0, where=sizes < 2 * LARGEST_EXPANSION)
        # Otherwise too many values would have to be summed again from the differences.
        suits_float32 = np.count_nonzero(sizes > 1e5) <= len(sizes) // 100
        return Accuracy(2 + summing * min(largest, LARGEST_EXPANSION), 0.0, bool(suits_float32))
    largest = float(norms.max(initial=0))
    if link == RATIO:
        return Accuracy(3 * summing, 0.0, not ((norms > 0) & (norms < 1e-20 * largest)).any())
    argument = min(gamma * largest + abs(coef0), LARGEST_EXPANSION)
    error = summing * degree if link == POWER else 4 + summing * argument
    return Accuracy(error, 0.0, 1e-12 < largest < 1e12 and 1e-20 < gamma < 1e20)


def _formula(kernel: Kernel, right: Rows) -> tiles.Formula:
    family, (gamma, coef0, degree) = kernel.family, kernel.shape
    assert family.outer_function is not None
    centre, scale = np.zeros(right.n_features * right.is_dense), 1.0
    if kernel.is_stationary and right.is_dense and right.n_rows:  # any point among the data will do
        sample = right.as_matrix()[:: 1 + right.n_rows // 1024]
        centre = sample.sum(axis=0) / len(sample)
    if family.outer_function == EXPONENTIAL:
        scale = (2 * gamma / math.log(2)) ** (0.5 if family.inner_sum == PRODUCT else 1)
    if (
        family.outer_function == RATIO
    ):  # it has no scale of its own, and a power of two rounds nothing
        scale = 2.0 ** -math.frexp(right.values.max(initial=0) or 1.0)[1]
    return tiles.Formula(
        family.outer_function, (0,) * (1 + family.inner_sum), gamma, coef0, degree, scale, centre
    )


def _longest(rows: Rows) -> int:
    if rows.is_dense:
        return rows.n_features
    return int((rows.starts[1:] - rows.starts[:-1]).max(initial=0))
