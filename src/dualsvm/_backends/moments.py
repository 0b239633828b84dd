"""The means and variances that choose gamma and the origin."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.columns import is_wide, scatter_columns, select_columns
from dualsvm._runtime.types import Floats, Ints, Matrix

_ENTRIES_AT_ONCE = 1 << 17
_ROUNDING = 1e-14
_FAR = 4.0  # standard deviations


class Moments(NamedTuple):
    """Of all entries of some rows."""

    weight: float
    mean: float
    squares: float  # the sum of squared distances from the mean

    @property
    def variance(self) -> float:
        """0 for equal entries, whose mean can miss them by a rounding."""
        variance = self.squares / self.weight
        return 0.0 if variance**0.5 < _ROUNDING * abs(self.mean) else variance


def moments(X: Matrix, weights: Floats | None) -> Moments:
    n_rows, n_features = X.shape
    weights = np.ones(n_rows) if weights is None else weights
    if not sp.issparse(X):
        step = max(1, _ENTRIES_AT_ONCE // n_features)
        starts = range(0, n_rows, step)
        return merge_moments([_dense(X[at : at + step], weights[at : at + step]) for at in starts])
    stored = np.diff(X.indptr)
    each, count = weights.repeat(stored), float(weights.sum()) * n_features
    mean = float((each * X.data).sum()) / count if count else 0.0
    zeros = float((weights * (n_features - stored)).sum())
    return Moments(count, mean, float((each * (X.data - mean) ** 2).sum()) + zeros * mean**2)


def merge_moments(parts: list[Moments]) -> Moments:
    if len(parts) == 1:
        return parts[0]
    count = sum(part.weight for part in parts)
    mean = sum(part.weight * part.mean for part in parts) / count if count else 0.0
    squares = sum(part.squares + part.weight * (part.mean - mean) ** 2 for part in parts)
    return Moments(count, mean, squares)


def distant_origin(X: Matrix) -> Matrix | None:
    """A point among the rows, in the columns that lie far from 0; None if none does.

    Inner products of such columns would lose the digits that tell the rows apart. The point is a
    vector, or a CSR row if X is too wide for one.
    """
    sample = X[:: 1 + X.shape[0] // 512]
    columns = np.arange(X.shape[1]) if not sp.issparse(X) else _mostly_stored(sample)
    sample = select_columns(sample, columns).toarray() if sp.issparse(X) else sample
    is_far = np.abs(sample.mean(axis=0)) > _FAR * sample.std(axis=0)
    if not is_far.any():
        return None
    medians = np.median(sample[:, is_far], axis=0)
    if is_wide(X):
        return scatter_columns(medians[None], columns[is_far], X.shape[1])
    origin = np.zeros(X.shape[1])
    origin[columns[is_far]] = medians
    return origin


def entries_of_origin(origin: Matrix) -> tuple[Ints, Floats]:
    """The columns in which it is not 0, and its values there."""
    if sp.issparse(origin):
        return origin.indices, origin.data
    columns = np.flatnonzero(origin)
    return columns, origin[columns]


def moved_to(X: Matrix, origin: Matrix | None) -> Matrix:
    if origin is None:
        return X
    if not sp.issparse(X):
        return X - (origin.toarray() if sp.issparse(origin) else origin)
    columns, values = entries_of_origin(origin)
    repeated = scatter_columns(np.tile(values, (X.shape[0], 1)), columns, X.shape[1])
    return type(X)(X - repeated)


def _mostly_stored(X: Matrix) -> Matrix:
    columns, counts = np.unique(X.indices, return_counts=True)
    return columns[2 * counts > X.shape[0]]


def _dense(X: Floats, weights: Floats) -> Moments:
    count = float(weights.sum()) * X.shape[1]
    mean = float(np.einsum("ij,i->", X, weights)) / count if count else 0.0
    offsets = X - mean
    return Moments(count, mean, float((np.einsum("ij,ij->i", offsets, offsets) * weights).sum()))
