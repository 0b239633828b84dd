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
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Ints, Ints1D, Writable

_WIDTH = PANEL_BYTES // 8
_CLASSES_AT_ONCE = 16  # on each side of a tile of pairs, which share their kernel values


def pair_sums(values: Floats, count: int, dual_coef: Floats, n_support: Ints, team: Team) -> Floats:
    """`values` has a padded row for each support vector. The result has `count` rows."""
    n_classes, starts = len(n_support), starts_of(n_support)
    out, dual_coef = (
        np.empty((count, n_classes * (n_classes - 1) // 2)),
        read_only(dual_coef, np.float64),
    )
    tile_size = _CLASSES_AT_ONCE * _WIDTH
    team = team.limited(1 + int(dual_coef.size * max(count, _WIDTH) / SMALLEST_TASK))
    team.map(
        lambda first: _sum_pairs(values, dual_coef, starts, first, np.empty(tile_size), out),
        range(0, n_classes - 1, _CLASSES_AT_ONCE),
    )
    return out


@compiled
def _sum_pairs(
    values: Floats2D,
    dual_coef: Floats2D,
    starts: Ints1D,
    lowest: int,
    tile: Writable[Floats1D],
    out: Writable[Floats2D],
) -> None:
    """Neighbouring pairs wait in `tile`, so that `out` is written in runs."""
    n_classes = len(starts) - 1
    for row in range(0, len(out), _WIDTH):
        count = min(_WIDTH, len(out) - row)
        for band in range(lowest + 1, n_classes, _CLASSES_AT_ONCE):
            end = min(band + _CLASSES_AT_ONCE, n_classes)
            for first in range(lowest, min(end - 1, lowest + _CLASSES_AT_ONCE)):
                begin = max(band, first + 1)
                for second in range(begin, end):
                    own = tile[(second - begin) * _WIDTH :]
                    _sum_pair(values, dual_coef, starts, first, second, row, count, own)
                pair = first * (2 * n_classes - first - 1) // 2 + begin - first - 1
                for lane in range(count):
                    target = out[row + lane, pair:]
                    for k in range(end - begin):
                        target[np.uint64(k)] = tile[np.uint64(k * _WIDTH + lane)]


@helper
def _sum_pair(
    values: Floats,
    dual_coef: Floats,
    starts: Ints,
    first: int,
    second: int,
    row: int,
    count: int,
    out: Floats,
) -> None:
    sides, stride = ((first, dual_coef[second - 1]), (second, dual_coef[first])), values.shape[1]
    if count > VECTOR_BYTES // 8:
        sums = fill_panel(out, 0)
        for own, weights in sides:
            for v in range(starts[own], starts[own + 1]):
                sums = sums + load_panel(values, v * stride + row) * weights[np.uint64(v)]
        store(out, 0, sums)
    else:
        few = fill_vector(out, 0)
        for own, weights in sides:
            for v in range(starts[own], starts[own + 1]):
                few = few + load_vector(values, v * stride + row) * weights[np.uint64(v)]
        store(out, 0, few)
