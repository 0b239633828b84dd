"""Ways to divide problems into batches. Each returns, for every batch, indices into `sizes`.

`sizes` has each problem's rows. `pairs` (n_problems, 2) names each problem's two classes, or their
groups. Problems of one pair are neighbours in a batch, since they read the same kernel values.
"""

import math

import numpy as np

from dualsvm._runtime.types import Ints

# A batch needs enough rows to hide Python's overhead, and few enough to stay in the CPU's cache.
FEWEST_ROWS = 2048
_MOST_ROWS = 1 << 15
# Problems that share kernel values stay together for longer. So many rows take about 25 MB.
MOST_SHARING_ROWS = 1 << 17


def one_by_one(sizes: Ints) -> list[Ints]:
    return list(np.arange(len(sizes))[:, None])


def by_pair(sizes: Ints, pairs: Ints) -> list[Ints]:
    """A batch for each pair, or several if it has very many problems."""
    order, codes = _sorted_by_pair(pairs)
    ends = sizes[order].cumsum()
    firsts = np.searchsorted(codes, codes)
    return _split(order, firsts + (ends - ends[firsts]) // MOST_SHARING_ROWS)


def evenly(sizes: Ints, pairs: Ints, n_threads: int, most_rows: int = _MOST_ROWS) -> list[Ints]:
    """Batches of about equal size, and as many for each thread."""
    order, _ = _sorted_by_pair(pairs)
    ends = sizes[order].cumsum()
    n_rows = int(ends[-1])
    n_threads = max(1, min(n_threads, n_rows // FEWEST_ROWS))
    n_batches = n_threads * math.ceil(n_rows / (n_threads * most_rows))
    middles = ends - sizes[order] // 2
    return _split(order, middles * n_batches // (n_rows + 1))


def _sorted_by_pair(pairs: Ints) -> tuple[Ints, Ints]:
    """The order that sorts the problems by pair, and one number for each pair in that order."""
    codes = pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]
    order = codes.argsort(kind="stable")
    return order, codes[order]


def _split(order: Ints, batch_of: Ints) -> list[Ints]:
    return np.split(order, np.flatnonzero(np.diff(batch_of)) + 1)
