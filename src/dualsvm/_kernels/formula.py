"""Kernel matrices that are computed from the rows, by a formula in the table of kernels."""

import copy
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dualsvm._kernels import costs, panels, sweep, tiles
from dualsvm._kernels.kernel import EXPONENTIAL, PRODUCT, RATIO, Kernel
from dualsvm._kernels.matrix import Accuracy, KernelMatrix, Precision, Product, Products
from dualsvm._kernels.rounding import accuracy_of, float32_error_bound
from dualsvm._kernels.rows import Rows, narrowed, norms_of, share_few_features
from dualsvm._kernels.tiles import NOT_SYMMETRIC, Sums, Sweep
from dualsvm._runtime.buffers import PADDING, Buffers, padded, stride
from dualsvm._runtime.chunks import rows_per_chunk, slices
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

# A sweep has enough columns to pay for packing each panel, and few enough to stay in cache.
_FEWEST_COLUMNS = 256
_MOST_COLUMNS = 2048
_MOST_GATHERED_COST = 1 << 22
_CENTRE_ENTRIES = 1 << 18  # The centre is the mean of a sample of about so many entries.
_FEW_NEIGHBOURS = 2.0  # A row is isolated if its values against all the others add up to less.
_NO_INDICES = np.empty(0, np.int64)
_NO_VECTORS: Ints = np.empty(0, np.int32)
_NO_VALUES = np.empty((0, 0))


class FormulaMatrix(KernelMatrix):
    """Both sides must be dense, or both compressed."""

    gains_from_float32 = True
    _fewest_rows_per_task = 1

    def __init__(self, kernel: Kernel, left: Rows, right: Rows) -> None:
        self.kernel = kernel
        self.left = left
        self.right = right
        self.formula = _formula(kernel, right)
        self.is_convex = kernel.is_convex
        self.n_features = right.n_features
        entry_cost = costs.ENTRY_COSTS[kernel.family.inner_sum]
        if not right.is_dense:
            entry_cost += costs.COMPRESSION_COST
        entries_per_row = len(right.values) / max(1, right.n_rows)
        self.cost = self.value_cost = costs.OUTER_FUNCTION_COST + entries_per_row * entry_cost
        self._longest_left = left.longest()
        self._buffers = Buffers()

    def with_left(self, left: Rows) -> "FormulaMatrix":
        """The same right side against other rows, without preparing it again."""
        other = copy.copy(self)
        other.left, other.right = narrowed(left, self.right)
        other._longest_left = left.longest()
        vars(other).pop("left_norms", None)
        return other

    @property
    def shares_few_features(self) -> bool:
        return self.kernel.family.inner_sum == PRODUCT and share_few_features(self.right)

    @property
    def suits_blas(self) -> bool:
        is_product = self.right.is_dense and self.kernel.family.inner_sum == PRODUCT
        return is_product and 1e-50 < self.formula.scale < 1e50 and self.right_norms.max() < 1e200

    @cached_property
    def left_norms(self) -> Floats:
        """s(x, x), measured from the centre."""
        return norms_of(self.left, self.formula.centre, self.kernel.family.inner_sum == PRODUCT)

    def measure_left(self, pool: ThreadPool) -> None:
        """Compute `left_norms` now, on threads."""
        is_squared = self.kernel.family.inner_sum == PRODUCT
        self.left_norms = norms_of(self.left, self.formula.centre, is_squared, pool)

    @cached_property
    def right_norms(self) -> Floats:
        if self.right is self.left:
            return self.left_norms
        return norms_of(self.right, self.formula.centre, self.kernel.family.inner_sum == PRODUCT)

    def diagonal(self) -> Floats:
        return self.kernel.diagonal(self.left_norms)

    def norm_bounds(self) -> Floats:
        return self.kernel.norm_bounds(self.left_norms)

    def accuracy(self) -> Accuracy:
        return accuracy_of(self.kernel, self.right_norms, self.right.longest())

    def float32_error(self, rows: Ints, columns: Ints, weights: Floats) -> Floats:
        roundings = self._roundings(columns)
        return float32_error_bound(
            self.kernel, self.left_norms[rows], self.right_norms[columns], weights, roundings
        )

    def rounded_matvec(
        self, rows: Ints, columns: Ints, weights: Floats, pool: ThreadPool
    ) -> tuple[Floats, Floats]:
        """`matvec` in float32, and a bound on its error. The kernel must be exponential.

        `float32_error` takes every value to be 1. Here the positive and the negative terms are
        summed apart, which costs no more values and gives the terms' true size.
        """
        is_positive = weights > 0
        gains = self.matvec(rows, columns[is_positive], weights[is_positive], np.float32, pool)
        losses = self.matvec(rows, columns[~is_positive], weights[~is_positive], np.float32, pool)
        relative_errors = float32_error_bound(
            self.kernel,
            self.left_norms[rows],
            column_norms=self.right_norms[columns].max(initial=0, keepdims=True),
            weights=np.ones(1),
            roundings=self._roundings(columns).max(initial=0, keepdims=True),
        )
        # The true size may exceed the computed one by that same share.
        sizes = (gains - losses) / np.maximum(1 - relative_errors, 1e-300)
        errors = relative_errors * sizes + 4 * tiles.NEGLIGIBLE * np.abs(weights).sum()
        return gains + losses, errors

    def matvec(
        self, rows: Ints, columns: Ints, weights: Floats, precision: Precision, pool: ThreadPool
    ) -> Floats:
        out = np.zeros((1, len(rows)))
        nothing_kept = np.empty((0, 0), precision)
        for span in self._column_spans(len(columns)):
            sums = plain_sums(weights[span].astype(precision), out)
            self._sweep(self._job(rows, columns[span], sums, nothing_kept), pool)
        return out[0]

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        """Problems on the same rows, such as folds, have most of their columns in common.

        At a check they share one sweep, so that each of those values is computed once.
        """
        if precision is not np.float64 or len(products.spans) == 1:
            super().add_products(products, precision, pool)
            return
        for group in _runs_with_same_rows(products.each()):
            self._add_together(group, pool)

    def gram_matvec(self, rows: Ints, weights: Floats, pool: ThreadPool) -> Floats:
        out = np.zeros((1, len(rows)))
        row_weights = np.zeros(padded(len(rows)))
        row_weights[: len(rows)] = weights
        for span in self._column_spans(len(rows)):
            mirrored = np.zeros((len(rows) // tiles.MIRRORED_ROWS + 1, len(rows[span])))
            sums = Sums(weights[span], _NO_INDICES, _NO_INDICES, out, row_weights, mirrored)
            self._sweep(self._job(rows, rows[span], sums, _NO_VALUES, diagonal=span.start), pool)
            out[0, span] += mirrored.sum(axis=0)
        return out[0]

    def matmat(self, rows: Ints, columns: Ints, weights: Matrix, pool: ThreadPool) -> Floats:
        if weights.shape[1] == 1:
            return super().matmat(rows, columns, weights, pool)
        weights = weights.tocsr()
        out = np.zeros((weights.shape[1], len(rows)))
        starts = weights.indptr.astype(np.int64)
        outputs = weights.indices.astype(np.int64)
        self._add_to_outputs(rows, columns, weights.data, starts, outputs, out, pool)
        return out

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        self._fill(rows, columns, out, slots, pool, diagonal=None)

    def fill_gram(self, rows: Ints, out: Floats, pool: ThreadPool) -> None:
        self._fill(rows, rows, out, np.arange(len(rows)), pool, diagonal=0)

    def fill_mirrored(
        self, rows: Ints, columns: Ints, out: Floats, first: int, pool: ThreadPool
    ) -> None:
        # With the diagonal before the first row, every tile is below it, and so is mirrored.
        slots = first + np.arange(len(columns))
        self._fill(rows, columns, out, slots, pool, diagonal=-padded(len(columns)))

    def isolated_share(self, pool: ThreadPool) -> float:
        """An estimate of the share of rows that have next to no neighbours.

        A model can fit such a row only by making it a support vector. The kernel must be
        normalised, and both sides the same.
        """
        n_rows = self.left.n_rows
        generator = np.random.default_rng(0)
        n_sampled = min(n_rows, max(_FEWEST_COLUMNS, rows_per_chunk(int(self.cost), 1 << 17)))
        sample = generator.permutation(n_rows)[:n_sampled]
        probes = sample[: tiles.TILE_COLUMNS]
        values = np.empty((len(probes), stride(n_sampled)), np.float32)
        self.fill(sample, probes, values, np.arange(len(probes)), pool)
        # Each probe is in the sample, where its value against itself is 1.
        neighbours = (values[:, :n_sampled].sum(axis=1) - 1) * (n_rows / n_sampled)
        return float(np.mean(neighbours < _FEW_NEIGHBOURS))

    def gather(self, source: Rows, rows: Ints, precision: Precision) -> tiles.Gathered:
        if source.is_dense:
            n_entries = len(rows) * source.n_features
        else:
            n_entries = int(source.lengths(rows).sum())
        gathered = tiles.Gathered(
            rows=rows,
            values=np.empty(n_entries, precision),
            indices=np.empty(0 if source.is_dense else n_entries, np.int32),
            starts=np.empty(len(rows) + 1, np.int64),
            half_norms=np.empty(len(rows), precision),
        )
        panels.gather(source, self.formula, gathered)
        return gathered

    def scratch(self, precision: Precision, n_outputs: int, with_panel: bool) -> tiles.Scratch:
        """This thread's work space."""
        n_vectors = 0
        if with_panel:
            n_vectors = 1 + min(self.left.n_features, PADDING * self._longest_left)
        tile_end = (1 + tiles.TILE_COLUMNS) * PADDING
        values = self._buffers.take("tiles", tile_end + n_vectors * PADDING, precision)
        vector_of = _NO_VECTORS
        if not self.left.is_dense:
            vector_of = self._buffers.take("vectors", self.left.n_features, np.int32)
        return tiles.Scratch(
            panel=values[tile_end:],
            half_norms=values[:PADDING],
            norms=np.zeros(PADDING),
            tile=values[PADDING:tile_end],
            totals=np.zeros(n_outputs * PADDING),
            vector_of=vector_of,
        )

    def _roundings(self, columns: Ints) -> Ints:
        """For each column, the most roundings that a term of its inner sum meets in float32."""
        if self.right.is_dense:
            n_blocks = self.right.n_features // tiles.INNER_SUM_BLOCK
            longest_chain = min(self.right.n_features, tiles.INNER_SUM_BLOCK) + n_blocks
            additions = np.full(len(columns), longest_chain)
        else:
            additions = self.right.lengths(columns)
        # The left norms are summed in float32 too. The 16 covers scaling and the outer function.
        return additions + min(self._longest_left, tiles.NORM_BLOCK) + 16

    def _add_together(self, group: list[Product], pool: ThreadPool) -> None:
        """Add products that have the same rows, in float64."""
        rows = group[0].rows
        if len(group) == 1:
            _, columns, weights, out = group[0]
            out += self.matvec(rows, columns, weights, np.float64, pool)
            return
        all_columns = np.concatenate([product.columns for product in group])
        all_weights = np.concatenate([product.weights for product in group])
        outputs = np.arange(len(group)).repeat([len(product.columns) for product in group])
        order = all_columns.argsort(kind="stable")
        columns, firsts = np.unique(all_columns[order], return_index=True)
        starts = np.append(firsts, len(order))
        sums = np.zeros((len(group), len(rows)))
        self._add_to_outputs(rows, columns, all_weights[order], starts, outputs[order], sums, pool)
        for product, own_sums in zip(group, sums, strict=True):
            product.out[:] += own_sums

    def _add_to_outputs(
        self,
        rows: Ints,
        columns: Ints,
        weights: Floats,
        starts: Ints,
        outputs: Ints,
        out: Floats,
        pool: ThreadPool,
    ) -> None:
        """`weights`, `starts` and `outputs` are a CSR matrix of columns × outputs."""
        for span in self._column_spans(len(columns)):
            own_starts = starts[span.start : span.stop + 1]
            sums = Sums(weights, own_starts, outputs, out, weights[:0], _NO_VALUES)
            self._sweep(self._job(rows, columns[span], sums, _NO_VALUES), pool)

    def _column_spans(self, n_columns: int) -> Iterator[slice]:
        affordable = int(_MOST_GATHERED_COST / self.cost)
        return slices(n_columns, padded(min(_MOST_COLUMNS, max(_FEWEST_COLUMNS, affordable))))

    def _fill(
        self,
        rows: Ints,
        columns: Ints,
        out: Floats,
        slots: Ints,
        pool: ThreadPool,
        diagonal: int | None,
    ) -> None:
        no_sums = plain_sums(np.empty(0, out.dtype), _NO_VALUES)
        for span in self._column_spans(len(columns)):
            own_diagonal = NOT_SYMMETRIC if diagonal is None else diagonal + span.start
            job = self._job(rows, columns[span], no_sums, out, slots[span], own_diagonal)
            self._sweep(job, pool)

    def _job(
        self,
        rows: Ints,
        columns: Ints,
        sums: Sums,
        kept: Floats,
        slots: Ints = _NO_INDICES,
        diagonal: int = NOT_SYMMETRIC,
    ) -> Sweep:
        """The precision of `kept` is that of the job, even if nothing is kept."""
        gathered = self.gather(self.right, columns, kept.dtype.type)
        return Sweep(self.left, rows, self.right, gathered, sums, kept, slots, diagonal)

    def _sweep(self, job: Sweep, pool: ThreadPool) -> None:
        """Share out the rows, from the last. Tasks get smaller, so that threads end together."""
        row_cost = len(job.columns.rows) * self.cost
        unit = tiles.MIRRORED_ROWS if len(job.sums.mirrored) else PADDING
        first_row = 0 if job.diagonal == NOT_SYMMETRIC else max(0, job.diagonal)
        fewest = max(costs.SMALLEST_TASK / row_cost, self._fewest_rows_per_task)
        most = costs.LARGEST_TASK / row_cost
        n_shares = 1 if pool.size == 1 else 2 * pool.size
        tasks = []
        stop = len(job.rows)
        while stop > first_row:
            size = math.ceil(min(max((stop - first_row) / n_shares, fewest), most))
            start = max(first_row, (stop - size) // unit * unit)
            tasks.append(range(start, stop))
            stop = start
        pool.map(lambda task: self.sweep_rows(job, task.start, task.stop), tasks, brief=True)

    def sweep_rows(self, job: Sweep, first: int, last: int) -> None:
        """Do the job for job.rows[first:last], on this thread."""
        scratch = self.scratch(job.kept.dtype.type, len(job.sums.out), with_panel=True)
        sweep.sweep(job, self.formula, first, last, scratch)


def plain_sums(weights: Floats, out: Floats) -> Sums:
    """The sums of a sweep that has one output or none, and is not mirrored."""
    return Sums(weights, _NO_INDICES, _NO_INDICES, out, weights[:0], _NO_VALUES)


def _runs_with_same_rows(products: list[Product]) -> Iterator[list[Product]]:
    run: list[Product] = []
    for product in products:
        if run and not np.array_equal(run[0].rows, product.rows):
            yield run
            run = []
        run.append(product)
    if run:
        yield run


def _formula(kernel: Kernel, right: Rows) -> tiles.Formula:
    family = kernel.family
    gamma, coef0, degree = kernel.shape
    assert family.outer_function is not None
    centre: Floats = np.zeros(right.n_features if right.is_dense else 0)
    if kernel.is_stationary and right.is_dense and right.n_rows:
        centre = _centre_of(right.as_matrix())
    scale = 1.0
    if family.outer_function == EXPONENTIAL:
        scale = 2 * gamma / math.log(2)
        if family.inner_sum == PRODUCT:
            scale = math.sqrt(scale)
    elif family.outer_function == RATIO:
        # This kernel has no scale of its own, and a power of two rounds nothing.
        _, exponent = math.frexp(right.values.max(initial=0) or 1.0)
        scale = 2.0**-exponent
    return tiles.Formula(
        family.outer_function, family.inner_sum, gamma, coef0, degree, scale, centre
    )


def _centre_of(X: Floats) -> Floats:
    """A point among the rows, from which their norms are small and so cancel little."""
    n_sampled = min(1024, max(32, rows_per_chunk(X.shape[1], _CENTRE_ENTRIES)))
    sample = X[:: 1 + len(X) // n_sampled]
    return np.asarray(sample.sum(axis=0) / len(sample))
