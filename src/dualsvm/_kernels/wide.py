"""The whole kernel matrix of very wide dense rows, from matrix products that BLAS makes.

A panel of such rows outgrows the CPU's caches, and gathering the columns would copy all the data.
BLAS blocks the features too, and reads the rows where they lie.
"""

import math

import numpy as np

from dualsvm._kernels import sweep
from dualsvm._kernels.costs import LARGEST_TASK
from dualsvm._kernels.formula import FormulaMatrix, plain_sums
from dualsvm._kernels.tiles import Gathered, InnerProducts, Sweep
from dualsvm._runtime.buffers import padded, stride
from dualsvm._runtime.chunks import rows_per_chunk, slices
from dualsvm._runtime.threads import ThreadPool, serial_blas
from dualsvm._runtime.types import Floats

_BLOCK_ROWS = 512  # BLAS is near its best from this size.
_FINISHED_ROWS = 256  # One task applies the outer function to so many rows.
# Rows are not centred if the centre's squared norm is below this share of a typical row's.
_NEGLIGIBLE_CENTRE = 1 / 16


def wide_gram(matrix: FormulaMatrix, pool: ThreadPool) -> Floats:
    """All of K, with padded rows. `matrix` has the same dense rows on both sides."""
    X = matrix.left.as_matrix()
    n_rows = len(X)
    centre: Floats | None = matrix.formula.centre
    offset = float(np.square(matrix.formula.centre).sum())
    if offset <= _NEGLIGIBLE_CENTRE * np.median(matrix.left_norms):
        centre = None

    # The blocks do not depend on the threads, so neither does the rounding.
    n_blocks = max(2, math.ceil(n_rows / _BLOCK_ROWS))
    blocks = list(slices(n_rows, padded(math.ceil(n_rows / n_blocks))))
    above_diagonal = [(top, left) for at, top in enumerate(blocks) for left in blocks[at + 1 :]]
    on_diagonal = [(block, block) for block in blocks]  # They cost half as much, so they go last.
    values = np.zeros((n_rows, stride(n_rows)))
    with serial_blas():
        pool.map(
            lambda block: _add_products(X, centre, block[0], block[1], values, pool),
            above_diagonal + on_diagonal,
        )
    _apply_outer_function(matrix, values, pool)
    return values


def _add_products(
    X: Floats, centre: Floats | None, rows: slice, columns: slice, out: Floats, pool: ThreadPool
) -> None:
    """Add the inner products of X[rows] and X[columns] to that block of `out`."""
    block = out[rows, columns]
    step = rows_per_chunk(block.size, int(LARGEST_TASK))
    if centre is not None:  # The centred copies must stay small.
        step = min(step, rows_per_chunk(len(block)))
    for features in slices(X.shape[1], step):
        pool.stop_if_cancelled()
        left = _centred(X, centre, rows, features)
        # NumPy sees that both sides are one array, and then computes only a triangle.
        right = left if rows == columns else _centred(X, centre, columns, features)
        block += left @ right.T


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
