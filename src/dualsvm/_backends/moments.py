"""The means and variances that choose gamma and the origin."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.columns import is_wide, scatter_columns, select_columns
from dualsvm._kernels.rows import read_only
from dualsvm._runtime.chunks import row_chunks, rows_per_chunk
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Bools1D, Floats, Floats1D, Floats2D, Ints, Matrix, Writable

_ROUNDING = 1e-14
_FAR = 4.0  # A column is far from 0 if its mean is so many standard deviations away.
_MOST_SAMPLED_ROWS = 512
_FEWEST_SAMPLED_ROWS = 32


class Moments(NamedTuple):
    """The moments of all the entries of some rows."""

    weight: float
    mean: float
    squares: float  # The sum of squared distances from the mean.

    @property
    def variance(self) -> float:
        """It is exactly 0 for equal entries, although their mean can miss them by a rounding."""
        variance = self.squares / self.weight
        return 0.0 if variance**0.5 < _ROUNDING * abs(self.mean) else variance


def moments(X: Matrix, weights: Floats | None, pool: ThreadPool | None = None) -> Moments:
    n_rows, n_features = X.shape
    row_weights = np.ones(n_rows) if weights is None else read_only(weights, np.float64)
    if sp.issparse(X):
        return _sparse_moments(X, row_weights)

    def of_chunk(span: slice) -> Moments:
        weight, mean, squares = _dense_moments(read_only(X[span], np.float64), row_weights[span])
        return Moments(weight, mean, squares)

    return merge_moments((pool or ThreadPool()).map(of_chunk, list(row_chunks(n_rows, n_features))))


def merge_moments(parts: list[Moments]) -> Moments:
    if len(parts) == 1:
        return parts[0]
    weight = sum(part.weight for part in parts)
    mean = sum(part.weight * part.mean for part in parts) / weight if weight else 0.0
    squares = 0.0
    for part in parts:
        offset = part.mean - mean  # It is squared by hand, since ** would raise on overflow.
        squares += part.squares + part.weight * offset * offset
    return Moments(weight, mean, squares)


def distant_origin(X: Matrix) -> Matrix | None:
    """A point among the rows, in the columns that lie far from 0; None if none does.

    Inner products of such columns would lose the digits that tell the rows apart. The point is a
    vector, or a CSR row if X is too wide for one.
    """
    n_rows, n_features = X.shape
    if sp.issparse(X):
        sample = X[:: 1 + n_rows // _MOST_SAMPLED_ROWS]
        columns = _mostly_stored_columns(sample)
        sample = select_columns(sample, columns).toarray()
    else:
        n_sampled = min(_MOST_SAMPLED_ROWS, max(_FEWEST_SAMPLED_ROWS, rows_per_chunk(n_features)))
        sample = X[:: 1 + n_rows // n_sampled]
        columns = np.arange(n_features)
    is_far = np.empty(len(columns), bool)
    sums = np.zeros((2, len(columns)))
    if _mark_far_columns(read_only(sample, np.float64), sums, is_far) == 0:
        return None
    medians = np.median(sample[:, is_far], axis=0)
    if is_wide(X):
        return scatter_columns(medians[None], columns[is_far], n_features)
    origin = np.zeros(n_features)
    origin[columns[is_far]] = medians
    return origin


def entries_of_origin(origin: Matrix) -> tuple[Ints, Floats]:
    """The columns in which the origin is not 0, and its values there."""
    if sp.issparse(origin):
        return origin.indices, origin.data
    columns = np.flatnonzero(origin)
    return columns, origin[columns]


def moved_to(X: Matrix, origin: Matrix | None) -> Matrix:
    """The rows as seen from `origin`, in their own form."""
    if origin is None:
        return X
    if not sp.issparse(X):
        return X - (origin.toarray() if sp.issparse(origin) else origin)
    columns, values = entries_of_origin(origin)
    repeated = scatter_columns(np.tile(values, (X.shape[0], 1)), columns, X.shape[1])
    return type(X)(X - repeated)


def _mostly_stored_columns(X: Matrix) -> Ints:
    columns, counts = np.unique(X.indices, return_counts=True)
    return np.asarray(columns[2 * counts > X.shape[0]])


def _sparse_moments(X: Matrix, row_weights: Floats) -> Moments:
    n_features = X.shape[1]
    n_stored = np.diff(X.indptr)
    entry_weights = row_weights.repeat(n_stored)
    weight = float(row_weights.sum()) * n_features
    mean = float((entry_weights * X.data).sum()) / weight if weight else 0.0
    weight_of_zeros = float((row_weights * (n_features - n_stored)).sum())
    squares = float((entry_weights * (X.data - mean) ** 2).sum()) + weight_of_zeros * mean * mean
    return Moments(weight, mean, squares)


@compiled
def _mark_far_columns(X: Floats2D, sums: Writable[Floats2D], is_far: Writable[Bools1D]) -> int:
    """Write `is_far` (n_features,) for X (n_rows, n_features), and count the far columns.

    `sums` is (2, n_features) zeros. Entries are measured from the first row, so that one pass gives
    the variance without cancellation.
    """
    offset_sums = sums[0]
    square_sums = sums[1]
    first_row = X[0]
    for i in range(len(X)):
        row = X[i]
        for k in range(len(row)):
            offset = row[k] - first_row[k]
            offset_sums[k] += offset
            square_sums[k] += offset * offset
    n_far = 0
    for k in range(len(is_far)):
        mean_offset = offset_sums[k] / len(X)
        variance = max(0.0, square_sums[k] / len(X) - mean_offset * mean_offset)
        is_far[k] = abs(first_row[k] + mean_offset) > _FAR * math.sqrt(variance)
        if is_far[k]:
            n_far += 1
    return n_far


@compiled(reorder_sums=True)
def _dense_moments(X: Floats2D, row_weights: Floats1D) -> tuple[float, float, float]:
    """The fields of `Moments` for X (n_rows, n_features). It writes nothing.

    Each row is read twice while it is in the CPU's cache, and is then merged with those before it
    (Chan, Golub and LeVeque, The American Statistician 37, 1983).
    """
    n_features = X.shape[1]
    weight = mean = squares = 0.0
    for i in range(len(X)):
        if row_weights[i] == 0:
            continue
        row = X[i]
        # Measured from an entry, equal entries have exactly that mean.
        row_sum = 0.0
        for k in range(n_features):
            row_sum += row[k] - row[0]
        row_mean = row[0] + row_sum / n_features
        row_squares = 0.0
        for k in range(n_features):
            row_squares += (row[k] - row_mean) * (row[k] - row_mean)
        share = row_weights[i] * n_features / (weight + row_weights[i] * n_features)
        offset = row_mean - mean
        squares += row_weights[i] * row_squares + weight * share * offset * offset
        mean += share * offset
        weight += row_weights[i] * n_features
    return weight, mean, squares
