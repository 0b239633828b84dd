"""Data as the leaves read them: dense or compressed, by density alone.

The form in which the caller holds the data plays no part, so both forms give the same bits.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.columns import is_mostly_unused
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

# A stored entry of a compressed row costs about twice a dense one.
DENSE_FROM = 0.4
_ENTRIES_PER_TASK = 1 << 20
_VOCABULARY = 8192  # From so many features, a panel does not stay in the CPU's cache.
_FEW_SHARED = 0.2  # Below this share of a row's features in another row, an index is quicker.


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

    def as_matrix(self) -> Matrix:
        shape = self.n_rows, self.n_features
        if self.is_dense:
            return self.values.reshape(shape)
        return sp.csr_array((self.values, self.indices, self.starts), shape=shape)


def as_rows(X: Matrix, pool: ThreadPool, dense: bool | None = None) -> Rows:
    """`X` is a C-ordered float64 array, or CSR with sorted indices and no duplicates."""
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
    step = max(1, _ENTRIES_PER_TASK // max(1, n_features))
    spans = [slice(first, first + step) for first in range(0, n_rows, step)]
    starts = np.zeros(n_rows + 1, np.int64)
    pool.map(lambda span: _count_nonzeros(X[span], starts[1:][span]), spans)
    starts = starts.cumsum()
    if dense is None and starts[-1] >= DENSE_FROM * X.size:
        return _dense_rows(X)
    values, indices = np.empty(starts[-1]), np.empty(starts[-1], np.int32)
    pool.map(lambda span: _compress(X[span], starts[span.start :], values, indices), spans)
    return _frozen(values, indices, starts, n_features, is_dense=False)


def narrowed(left: Rows, right: Rows) -> tuple[Rows, Rows]:
    """Both sides without the columns that neither uses, if those are many. No value changes."""
    if right.is_dense or not is_mostly_unused(
        right.n_features, len(left.values) + len(right.values)
    ):
        return left, right
    columns = np.union1d(left.indices, right.indices)

    def renumbered(rows: Rows) -> Rows:
        indices = read_only(np.searchsorted(columns, rows.indices), np.int32)
        return rows._replace(indices=indices, n_features=max(1, len(columns)))

    narrow_right = renumbered(right)
    return narrow_right if left is right else renumbered(left), narrow_right


def share_few_features(rows: Rows) -> bool:
    """Whether compressed rows are so wide, and so unlike, that an inverted index beats a panel."""
    if rows.n_features < _VOCABULARY or rows.n_rows < 2:
        return False
    sample = np.arange(0, rows.n_rows, 1 + rows.n_rows // 128)
    features = rows.indices[entries_of(rows.starts, sample)]
    _, counts = np.unique(features, return_counts=True)
    return bool(counts @ (counts - 1) < _FEW_SHARED * len(features) * (len(sample) - 1))


def norms_of(rows: Rows, centre: Floats, is_squared: bool) -> Floats:
    """Each row's |x − centre|², or else |x − centre|₁. `centre` is empty for the origin."""
    norms = np.empty(rows.n_rows)
    _norms(rows, centre, is_squared, norms)
    return norms


def _dense_rows(X: Floats) -> Rows:
    starts = np.arange(X.shape[0] + 1) * X.shape[1]
    return _frozen(X.reshape(-1), np.empty(0, np.int32), starts, X.shape[1], is_dense=True)


def _frozen(values: Floats, indices: Ints, starts: Ints, n_features: int, is_dense: bool) -> Rows:
    return Rows(
        read_only(values, np.float64),
        read_only(indices, np.int32),
        read_only(starts, np.int64),
        int(n_features),
        is_dense,
    )


def read_only(array: Matrix, dtype: type) -> Matrix:
    """The array in the one layout that compiled code takes. It is copied only if it must be."""
    view: Matrix = np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"]).view()
    view.flags.writeable = False
    return view


@compiled
def _count_nonzeros(X: Floats2D, counts: Writable[Ints1D]) -> None:
    for i in range(X.shape[0]):
        count = 0
        for k in range(X.shape[1]):
            count += X[i, k] != 0
        counts[i] = count


@compiled
def _compress(
    X: Floats2D, starts: Ints1D, values: Writable[Floats1D], indices: Writable[Int32s1D]
) -> None:
    for i in range(X.shape[0]):
        at, k = starts[i], 0
        while at < starts[i + 1]:  # write every entry and keep the nonzeros: no branch to miss
            values[at], indices[at] = X[i, k], k
            at += X[i, k] != 0
            k += 1


@compiled
def _norms(rows: Rows, centre: Floats1D, is_squared: bool, norms: Writable[Floats1D]) -> None:
    for i in range(len(norms)):
        norms[i] = distance(rows.values[rows.starts[i] : rows.starts[i + 1]], centre, is_squared)
