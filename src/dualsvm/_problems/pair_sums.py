"""Each pair's sum of kernel values, read straight from LIBSVM's layout of the coefficients."""

import numpy as np

from dualsvm._kernels.costs import SMALLEST_TASK
from dualsvm._kernels.rows import read_only
from dualsvm._runtime.lanes import (
    PANEL_BYTES,
    VECTOR_BYTES,
    fill_panel,
    fill_vector,
    load_panel,
    load_vector,
    store,
)
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.ragged import starts_of
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Ints, Ints1D, Writable

_PANEL_ROWS = PANEL_BYTES // 8
_VECTOR_ROWS = VECTOR_BYTES // 8
# The pairs are taken in square tiles with this many classes on each side, because the pairs of a
# tile read the same kernel values.
_TILE_CLASSES = 16


def pair_sums(
    kernel_values: Floats, n_rows: int, dual_coef: Floats, n_support: Ints, pool: ThreadPool
) -> Floats:
    """The sums, of shape (n_rows, n_pairs). `kernel_values` has a padded line for each vector."""
    n_classes = len(n_support)
    class_starts = starts_of(n_support)
    dual_coef = read_only(dual_coef, np.float64)
    sums = np.empty((n_rows, n_classes * (n_classes - 1) // 2))
    if n_rows == 1 and dual_coef.size < SMALLEST_TASK:
        _sum_pairs_at_one_row(kernel_values[:, 0].copy(), dual_coef, class_starts, sums[0])
        return sums

    def sum_band(lowest_class: int) -> None:
        tile = np.empty(_TILE_CLASSES * _PANEL_ROWS)
        _sum_pairs(kernel_values, dual_coef, class_starts, lowest_class, tile, sums)

    n_tasks = 1 + int(dual_coef.size * max(n_rows, _PANEL_ROWS) / SMALLEST_TASK)
    pool.limited(n_tasks).map(sum_band, range(0, n_classes - 1, _TILE_CLASSES))
    return sums


@compiled
def _sum_pairs_at_one_row(
    kernel_values: Floats1D, dual_coef: Floats2D, class_starts: Ints1D, out: Writable[Floats1D]
) -> None:
    """Write `out` (n_pairs,), given the row's `kernel_values` (n_vectors,).

    Unsigned indices spare the test for a negative one.
    """
    n_classes = len(class_starts) - 1
    pair = 0
    for first in range(n_classes):
        first_vectors = range(np.uint64(class_starts[first]), np.uint64(class_starts[first + 1]))
        for second in range(first + 1, n_classes):
            total = 0.0
            for v in first_vectors:
                total += kernel_values[v] * dual_coef[np.uint64(second - 1), v]
            for v in range(np.uint64(class_starts[second]), np.uint64(class_starts[second + 1])):
                total += kernel_values[v] * dual_coef[np.uint64(first), v]
            out[np.uint64(pair)] = total
            pair += 1


@compiled
def _sum_pairs(
    kernel_values: Floats2D,
    dual_coef: Floats2D,
    class_starts: Ints1D,
    lowest_class: int,
    tile: Writable[Floats1D],
    out: Writable[Floats2D],
) -> None:
    """Write the sums of the pairs whose first class is in the band that starts at `lowest_class`.

    `kernel_values` is (n_vectors, n_rows with padding), `dual_coef` is (n_classes − 1, n_vectors),
    `class_starts` is (n_classes + 1,) and `out` is (n_rows, n_pairs). `tile` is work space, in
    which the sums of neighbouring pairs wait, so that `out` is written in unbroken runs.
    """
    n_classes = len(class_starts) - 1
    for row in range(0, len(out), _PANEL_ROWS):
        n_rows = min(_PANEL_ROWS, len(out) - row)
        for tile_start in range(lowest_class + 1, n_classes, _TILE_CLASSES):
            end = min(tile_start + _TILE_CLASSES, n_classes)
            for first in range(lowest_class, min(end - 1, lowest_class + _TILE_CLASSES)):
                begin = max(tile_start, first + 1)
                for second in range(begin, end):
                    own = tile[(second - begin) * _PANEL_ROWS :]
                    _sum_pair(
                        kernel_values, dual_coef, class_starts, first, second, row, n_rows, own
                    )
                pair = first * (2 * n_classes - first - 1) // 2 + begin - first - 1
                for lane in range(n_rows):
                    target = out[row + lane, pair:]
                    for k in range(end - begin):
                        # An unsigned index spares the test for a negative one.
                        target[np.uint64(k)] = tile[np.uint64(k * _PANEL_ROWS + lane)]


@helper
def _sum_pair(
    kernel_values: Floats,
    dual_coef: Floats,
    class_starts: Ints,
    first: int,
    second: int,
    row: int,
    n_rows: int,
    out: Floats,
) -> None:
    """Write one pair's sums at the `n_rows` rows from `row` on to `out`, which holds a panel."""
    sides = ((first, dual_coef[second - 1]), (second, dual_coef[first]))
    stride = kernel_values.shape[1]
    if n_rows > _VECTOR_ROWS:
        panel = fill_panel(out, 0)
        for own, weights in sides:
            for v in range(class_starts[own], class_starts[own + 1]):
                panel = panel + load_panel(kernel_values, v * stride + row) * weights[np.uint64(v)]
        store(out, 0, panel)
    else:
        few = fill_vector(out, 0)
        for own, weights in sides:
            for v in range(class_starts[own], class_starts[own + 1]):
                few = few + load_vector(kernel_values, v * stride + row) * weights[np.uint64(v)]
        store(out, 0, few)
