"""Data as compiled code reads them: dense or compressed, by density alone.

The form in which the caller holds the data plays no part, so both forms give the same bits.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.columns import is_mostly_unused
from dualsvm._runtime.chunks import CHUNK_ENTRIES, row_chunks
from dualsvm._runtime.native import compiled
from dualsvm._runtime.ragged import entries_of
from dualsvm._runtime.sums import distance
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import (
    Floats,
    Floats1D,
    Floats2D,
    Int32s1D,
    Ints,
    Ints1D,
    Matrix,
    Writable,
)

# From this share of nonzeros, rows are dense. A compressed entry costs about twice a dense one.
DENSE_FROM = 0.4
_VOCABULARY = 8192  # From so many features, a panel does not stay in the CPU's cache.
_FEW_SHARED = 0.2  # If less of a row's features are in another row, an inverted index is quicker.


class Rows(NamedTuple):
    """Row i is `values[starts[i]:starts[i + 1]]`. Dense rows have no `indices`."""

    values: Floats1D
    indices: Int32s1D
    starts: Ints1D
    n_features: int
    is_dense: bool

    @property
    def n_rows(self) -> int:
        return len(self.starts) - 1

    def lengths(self, rows: Ints) -> Ints:
        """The stored entries of each of these rows."""
        return np.asarray(self.starts[rows + 1] - self.starts[rows])

    def longest(self) -> int:
        """The most entries that any row stores."""
        return self.n_features if self.is_dense else int(np.diff(self.starts).max(initial=0))

    def as_matrix(self) -> Matrix:
        shape = self.n_rows, self.n_features
        if self.is_dense:
            return self.values.reshape(shape)
        return sp.csr_array((self.values, self.indices, self.starts), shape=shape)


def as_rows(X: Matrix, pool: ThreadPool, dense: bool | None = None) -> Rows:
    """`X` is a C-ordered float64 array, or CSR with sorted indices and no duplicates.

    `dense` fixes the form, where it must match that of other rows.
    """
    n_rows, n_features = X.shape
    if sp.issparse(X):
        if dense is None:
            dense = np.count_nonzero(X.data) >= DENSE_FROM * n_rows * n_features
        if dense:
            return _dense_rows(X.toarray())
        return _frozen(X.data, X.indices, X.indptr, n_features, is_dense=False)
    if dense:
        return _dense_rows(X)

    X = read_only(X, np.float64)
    spans = list(row_chunks(n_rows, n_features))
    counts = np.zeros(n_rows + 1, np.int64)
    # Data without zeros show by their first half that they are dense.
    half = len(spans) // 2
    n_nonzeros = 0
    for some_spans in spans[: half + 1], spans[half + 1 :]:
        totals = pool.map(lambda span: _count_nonzeros(X[span], counts[1:][span]), some_spans)
        n_nonzeros += sum(totals)
        if dense is None and n_nonzeros >= DENSE_FROM * X.size:
            return _dense_rows(X)
    starts = counts.cumsum()
    values = np.empty(starts[-1])
    indices = np.empty(starts[-1], np.int32)
    pool.map(lambda span: _compress(X[span], starts[span.start :], values, indices), spans)
    return _frozen(values, indices, starts, n_features, is_dense=False)


def narrowed(left: Rows, right: Rows) -> tuple[Rows, Rows]:
    """Both sides without the columns that neither uses, if those are many. No value changes."""
    n_values = len(left.values) + len(right.values)
    if right.is_dense or not is_mostly_unused(right.n_features, n_values):
        return left, right
    columns = np.union1d(left.indices, right.indices)

    def renumbered(rows: Rows) -> Rows:
        indices = read_only(np.searchsorted(columns, rows.indices), np.int32)
        return rows._replace(indices=indices, n_features=max(1, len(columns)))

    narrow_right = renumbered(right)
    narrow_left = narrow_right if left is right else renumbered(left)
    return narrow_left, narrow_right


def share_few_features(rows: Rows) -> bool:
    """Whether the rows are so wide, and so unlike, that an inverted index beats a panel."""
    if rows.is_dense or rows.n_features < _VOCABULARY or rows.n_rows < 2:
        return False
    sample = np.arange(0, rows.n_rows, 1 + rows.n_rows // 128)
    features = rows.indices[entries_of(rows.starts, sample)]
    _, counts = np.unique(features, return_counts=True)
    n_meetings = counts @ (counts - 1)
    return bool(n_meetings < _FEW_SHARED * len(features) * (len(sample) - 1))


def norms_of(
    rows: Rows, centre: Floats, is_squared: bool, pool: ThreadPool | None = None
) -> Floats:
    """Each row's |x − centre|², or else |x − centre|₁. `centre` is empty for the origin."""
    norms = np.empty(rows.n_rows)
    if pool is None or len(rows.values) <= CHUNK_ENTRIES:
        _norms(rows, centre, is_squared, norms)
        return norms

    def measure(span: slice) -> None:
        _norms(rows._replace(starts=rows.starts[span.start :]), centre, is_squared, norms[span])

    pool.map(measure, list(row_chunks(rows.n_rows, len(rows.values) // rows.n_rows)))
    return norms


def read_only(array: Matrix, dtype: type) -> Matrix:
    """The array in the one layout that compiled code takes. It is copied only if it must be."""
    view: Matrix = np.ascontiguousarray(array, dtype).view()
    if not view.flags.aligned:
        view = view.copy()
    view.flags.writeable = False
    return view


def _dense_rows(X: Floats) -> Rows:
    n_rows, n_features = X.shape
    starts = np.arange(n_rows + 1) * n_features
    return _frozen(X.reshape(-1), np.empty(0, np.int32), starts, n_features, is_dense=True)


def _frozen(values: Floats, indices: Ints, starts: Ints, n_features: int, is_dense: bool) -> Rows:
    return Rows(
        read_only(values, np.float64),
        read_only(indices, np.int32),
        read_only(starts, np.int64),
        int(n_features),
        is_dense,
    )


@compiled
def _count_nonzeros(X: Floats2D, counts: Writable[Ints1D]) -> int:
    """Write `counts` (n_rows,), for X (n_rows, n_features), and return their sum."""
    total = 0
    for i in range(X.shape[0]):
        count = 0
        for k in range(X.shape[1]):
            if X[i, k] != 0:
                count += 1
        counts[i] = count
        total += count
    return total


@compiled
def _compress(
    X: Floats2D, starts: Ints1D, values: Writable[Floats1D], indices: Writable[Int32s1D]
) -> None:
    """Write the nonzeros of X[i] to `values` and `indices`, from starts[i] to starts[i + 1]."""
    for i in range(X.shape[0]):
        at = starts[i]
        k = 0
        while at < starts[i + 1]:
            # Every entry is written and only a nonzero is kept, since a branch would mispredict.
            values[at] = X[i, k]
            indices[at] = k
            at += np.int64(X[i, k] != 0)
            k += 1


@compiled
def _norms(rows: Rows, centre: Floats1D, is_squared: bool, norms: Writable[Floats1D]) -> None:
    """Write `norms` (n_rows,). `centre` is (n_features,) or empty."""
    for i in range(len(norms)):
        norms[i] = distance(rows.values[rows.starts[i] : rows.starts[i + 1]], centre, is_squared)
