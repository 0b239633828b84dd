"""The matrix Σ weight × x xᵀ, which Newton and interior-point steps on a linear model factorise."""

from typing import Any

import numpy as np

from dualsvm._kernels.linear import add_row
from dualsvm._kernels.rows import Rows
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats1D, Ints, Ints1D, Reals2D, Writable

_ENTRIES_PER_BLOCK = 1 << 16
# The number of partial sums does not depend on the threads, so neither does the rounding.
_MOST_PARTIAL_SUMS = 4


def weighted_gram(
    data: Rows, rows: Ints, weights: Floats, pool: ThreadPool, dtype: Any = np.float64
) -> Floats:
    """Σ weight × x xᵀ over these rows. BLAS multiplies blocks of rows in the precision `dtype`."""
    n_features = data.n_features
    roots = np.sqrt(weights)
    block_size = max(min(2 * n_features, 1024), _ENTRIES_PER_BLOCK // n_features)
    block_size = min(block_size, len(rows))
    n_sums = min(_MOST_PARTIAL_SUMS, 1 + len(rows) // (4 * block_size))

    def partial_sum(first_block: int) -> Floats:
        gram = np.zeros((n_features, n_features))
        buffer = np.empty((block_size, n_features), dtype)
        for start in range(first_block * block_size, len(rows), n_sums * block_size):
            pool.stop_if_cancelled()
            block: Floats = buffer[: len(rows) - start]
            _fill_block(data, rows[start:], roots[start:], block)
            gram += block.T @ block
        return gram

    return np.asarray(sum(pool.map(partial_sum, range(n_sums))))


@compiled(reorder_sums=True)
def _fill_block(data: Rows, rows: Ints1D, factors: Floats1D, block: Writable[Reals2D]) -> None:
    """Write `block` (size, n_features), whose row i is `factors[i]` × row `rows[i]` of the data."""
    for i in range(len(block)):
        line = block[i]
        for j in range(len(line)):
            line[j] = 0
        add_row(data, rows[i], factors[i], line)
