"""The whole kernel matrix of very wide dense rows, from matrix products that BLAS makes.

A panel of such rows outgrows the CPU's caches, and gathering the columns would copy all the data.
BLAS blocks the features too, and reads the rows where they lie.
"""

import math

import numpy as np

from dualsvm._kernels import sweep
from dualsvm._kernels.costs import LARGEST_TASK, SMALLEST_TASK
from dualsvm._kernels.formula import FormulaMatrix, plain_sums
from dualsvm._kernels.tiles import Gathered, InnerProducts, Sweep
from dualsvm._runtime.buffers import padded, stride
from dualsvm._runtime.chunks import rows_per_chunk, slices
from dualsvm._runtime.threads import ThreadPool, serial_blas
from dualsvm._runtime.types import Floats

_BLOCK_ROWS = 512  # BLAS is near its best from this size.
_MOST_PARTS = 8
_FINISHED_ROWS = 256  # One task applies the outer function to so many rows.
# Rows are not centred if the centre's squared norm is below this share of a typical row's.
_NEGLIGIBLE_CENTRE = 1 / 16


def wide_gram(matrix: FormulaMatrix, pool: ThreadPool) -> Floats:
    """All of K, with padded rows. `matrix` has the same dense rows on both sides."""
    X = matrix.left.as_matrix()
    n_rows = len(X)
    centre: Floats | None = matrix.formula.centre
    offset = float(np.square(matrix.formula.centre).sum())
    if offset == 0 or offset <= _NEGLIGIBLE_CENTRE * np.median(matrix.left_norms):
        centre = None

    # Neither the blocks nor the parts depend on the threads, so the rounding does not.
    values = np.zeros((n_rows, stride(n_rows)))
    with serial_blas():
        if n_rows <= 2 * _BLOCK_ROWS:
            _add_by_features(X, centre, values, pool)
        else:
            _add_by_blocks(X, centre, values, pool)
    _apply_outer_function(matrix, values, pool)
    return values


def _add_by_features(X: Floats, centre: Floats | None, out: Floats, pool: ThreadPool) -> None:
    """With few rows, blocks would be too small for BLAS, so each task takes some features."""
    n_rows, n_features = X.shape
    rows = slice(n_rows)
    n_parts = 1
    if n_rows * X.size > 2 * SMALLEST_TASK:
        # Each part has a matrix of its own to add, so it needs many features for each row.
        n_parts = min(_MOST_PARTS, 2 * max(1, n_features // (32 * n_rows)))

    def products_of(features: slice) -> Floats:
        own_centre = None if centre is None else centre[features]
        return _products(X[:, features], own_centre, rows, rows, pool)

    for part in pool.map(products_of, list(slices(n_features, math.ceil(n_features / n_parts)))):
        out[:, rows] += part


def _add_by_blocks(X: Floats, centre: Floats | None, out: Floats, pool: ThreadPool) -> None:
    """Write the blocks of inner products on and above the diagonal."""
    n_rows = len(X)
    n_blocks = math.ceil(n_rows / _BLOCK_ROWS)
    spans = list(slices(n_rows, padded(math.ceil(n_rows / n_blocks))))
    above_diagonal = [(top, left) for at, top in enumerate(spans) for left in spans[at + 1 :]]
    on_diagonal = [(span, span) for span in spans]  # They cost half as much, so they go last.

    def fill(block: tuple[slice, slice]) -> None:
        rows, columns = block
        out[rows, columns] = _products(X, centre, rows, columns, pool)

    pool.map(fill, above_diagonal + on_diagonal)


def _products(
    X: Floats, centre: Floats | None, rows: slice, columns: slice, pool: ThreadPool
) -> Floats:
    """The inner products of X[rows] and X[columns]."""
    n_rows = len(X[rows])
    step = rows_per_chunk(n_rows * len(X[columns]), int(LARGEST_TASK))
    if centre is not None:  # The centred copies must stay small.
        step = min(step, rows_per_chunk(n_rows))

    def products_in(features: slice) -> Floats:
        pool.stop_if_cancelled()
        left = _centred(X, centre, rows, features)
        # NumPy sees that both sides are one array, and then computes only a triangle.
        right = left if rows == columns else _centred(X, centre, columns, features)
        return left @ right.T

    first, *later = slices(X.shape[1], step)
    block = products_in(first)
    for features in later:
        block += products_in(features)
    return block


def _centred(X: Floats, centre: Floats | None, rows: slice, features: slice) -> Floats:
    return X[rows, features] if centre is None else X[rows, features] - centre[features]


def _apply_outer_function(matrix: FormulaMatrix, values: Floats, pool: ThreadPool) -> None:
    """Turn the upper triangle's inner products into kernel values, in place, and mirror them."""
    data = matrix.left
    rows = np.arange(data.n_rows)
    factor = matrix.formula.scale**2
    half_norms = values.diagonal() * (factor / 2)
    # The sweep needs no values of the columns, since their products are given.
    columns = Gathered(rows, np.empty(0), np.empty(0, np.int32), data.starts.copy(), half_norms)
    no_sums = plain_sums(np.empty(0), np.empty((0, 0)))
    job = Sweep(data, rows, data, columns, no_sums, kept=values, slots=rows, diagonal=0)

    def finish(span: slice) -> None:
        products = InnerProducts(values, rows, 0, span.start, factor, half_norms[span])
        scratch = matrix.scratch(np.float64, n_outputs=0, with_panel=False)
        sweep.finish(job, matrix.formula, span.start, products, scratch)

    pool.map(finish, list(slices(data.n_rows, _FINISHED_ROWS)))
