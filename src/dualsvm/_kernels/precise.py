"""Weighted sums of rows in double-double arithmetic, for terms that mostly cancel.

Each running sum is a pair of float64 numbers, which hold about 32 digits between them (Ogita, Rump
and Oishi, SIAM Journal on Scientific Computing 26, 2005). Unlike `np.longdouble`, that is the same
on every platform.
"""

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.rows import Rows, as_rows
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats1D, Ints, Ints1D, Matrix, Writable

_SPLITTER = 2.0**27 + 1
_ENTRIES_PER_CALL = 1 << 24  # They take about a twentieth of a second, and then Ctrl-C is heard.


def precise_sum(data: Rows, rows: Ints, weights: Floats) -> Floats:
    """Σ weights × rows, rounded to float64 only at the end."""
    rows = np.ascontiguousarray(rows, np.int64)
    weights = np.ascontiguousarray(weights, np.float64)
    high = np.zeros(data.n_features)
    low = np.zeros(data.n_features)
    entries_per_row = len(data.values) // max(1, data.n_rows)
    for span in row_chunks(len(rows), entries_per_row, _ENTRIES_PER_CALL):
        _add_rows(data, rows[span], weights[span], high, low)
    return high + low


def precise_product(weights: Matrix, X: Matrix) -> Matrix:
    """`weights @ X`, which is sparse if X is. `weights` may be dense or sparse."""
    is_sparse = sp.issparse(X)
    data = as_rows(X, ThreadPool(), dense=not is_sparse)
    weights = sp.csr_array(weights)
    sums = []
    for first, last in zip(weights.indptr[:-1], weights.indptr[1:], strict=True):
        total = precise_sum(data, weights.indices[first:last], weights.data[first:last])
        sums.append(sp.csr_array(total[None]) if is_sparse else total)
    return sp.vstack(sums, format="csr") if is_sparse else np.array(sums)


@compiled
def _add_rows(
    data: Rows, rows: Ints1D, weights: Floats1D, high: Writable[Floats1D], low: Writable[Floats1D]
) -> None:
    """Add Σ weights[j] × data[rows[j]] to the sums `high + low`, which are both (n_features,)."""
    for j in range(len(rows)):
        weight = weights[j]
        if weight == 0:
            continue
        first = data.starts[rows[j]]
        values = data.values[first : data.starts[rows[j] + 1]]
        if data.is_dense:
            for k in range(len(values)):
                high[k], error = _add_product(high[k], weight, values[k])
                low[k] += error
        else:
            for k in range(len(values)):
                column = data.indices[first + k]
                high[column], error = _add_product(high[column], weight, values[k])
                low[column] += error


@helper
def _add_product(total: float, a: float, b: float) -> tuple[float, float]:
    """`total + a * b` as float64 rounds it, and what the two roundings lost."""
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    rounded = total + product
    added = rounded - total
    sum_error = (total - (rounded - added)) + (product - added)
    return rounded, product_error + sum_error


@helper
def _halves(value: float) -> tuple[float, float]:
    """Two numbers of 26 bits that add up to `value`. Products of such halves are exact."""
    scaled = _SPLITTER * value
    high = scaled - (scaled - value)
    return high, value - high
