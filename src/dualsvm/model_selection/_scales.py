"""How large the targets and the kernel's values are, which sets the units of a default grid."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_regressor

from dualsvm._backends.protocol import Workload
from dualsvm._estimators.inputs import checked_targets
from dualsvm._estimators.labels import encode_labels
from dualsvm._kernels.given import call_kernel, count_rows
from dualsvm._runtime.types import Floats, Ints, Matrix

_TAIL = 0.025  # the share of the weight, at each end of y, that may be outliers
_SAMPLED_ROWS = 500
_ROUNDING = 1e-12  # A spread below this share of the values themselves is round-off.


class Data(NamedTuple):
    """The checked data of a search. A row that no fit uses has a weight of 0."""

    estimator: Any
    X: Matrix
    y: Any
    weights: Floats

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> "Data":
        X, weights, _ = estimator._check_input(X, sample_weight)
        n_rows = count_rows(X)
        y = checked_targets(estimator, y, n_rows, np.float64 if is_regressor(estimator) else None)
        if not is_regressor(estimator):
            weights = encode_labels(y, weights, estimator.class_weight).sample_weight
        return cls(estimator, X, y, np.ones(n_rows) if weights is None else weights)


class KernelScale(NamedTuple):
    """The variance of the rows in the kernel's feature space, which divides a good C.

    `typical` is what it would be if every column had the median variance. It is far below `total`
    where a few columns dwarf the others, and only a C in its units can make use of those others.
    """

    total: float
    typical: float


def target_scale(data: Data) -> float:
    """The standard deviation of y, but at most twice that of y with its tails clipped.

    Without that cap, one wild target would widen the tube until it held all the others.
    """
    order = np.argsort(data.y)
    cumulative = data.weights[order].cumsum()
    ends = np.searchsorted(cumulative, cumulative[-1] * np.array([_TAIL, 1 - _TAIL]))
    lowest, highest = data.y[order[ends]]
    deviation = _deviation(data.y, data.weights)
    clipped_deviation = _deviation(data.y.clip(lowest, highest), data.weights)
    return min(deviation, 2 * clipped_deviation) or deviation or 1.0


def linear_scale(data: Data) -> KernelScale:
    rows, X = _sample(data)
    variances = _column_variances(X, data.weights[rows] / data.weights[rows].sum())
    variances = variances[variances > 0]
    if not len(variances):
        return KernelScale(1.0, 1.0)
    total = float(variances.sum())
    return KernelScale(total, min(total, len(variances) * float(np.median(variances))))


def given_scale(data: Data) -> float:
    """The mean of k(x, x) less the mean of k(x, z), for a precomputed or callable kernel."""
    rows, X = _sample(data)
    kernel = data.estimator.kernel
    gram: Matrix = call_kernel(kernel, X, X) if callable(kernel) else X[:, rows]
    gram = gram.toarray() if sp.issparse(gram) else gram
    shares = data.weights[rows] / data.weights[rows].sum()
    variance = float(shares @ gram.diagonal() - shares @ gram @ shares)
    return variance if variance > _ROUNDING * np.abs(gram).max() else 1.0


def _sample(data: Data) -> tuple[Ints, Matrix]:
    """Some of the rows that have weight, by number and on the host."""
    rows = np.flatnonzero(data.weights)
    if len(rows) > _SAMPLED_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _SAMPLED_ROWS, replace=False))
    return rows, data.estimator._backend(data.X, Workload()).take(rows)


def _deviation(values: Floats, weights: Floats) -> float:
    mean = np.average(values, weights=weights)
    deviation = float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
    return deviation if deviation > _ROUNDING * abs(mean) else 0.0


def _column_variances(X: Matrix, shares: Floats) -> Floats:
    """`shares` sum to 1. A sparse matrix's empty columns are left out, however many they are."""
    if sp.issparse(X):
        columns = np.unique(X.indices, return_inverse=True)[1]
        entry_shares = shares.repeat(np.diff(X.indptr))
        means = np.bincount(columns, entry_shares * X.data)
        variances = np.bincount(columns, entry_shares * (X.data - means[columns]) ** 2)
        is_full = np.bincount(columns) == X.shape[0]
        share_of_zeros = np.where(is_full, 0.0, 1 - np.bincount(columns, entry_shares))
        variances += share_of_zeros * means**2
    else:
        means = shares @ X
        offsets = X - means
        variances = np.einsum("i,ij,ij->j", shares, offsets, offsets)
    return np.where(variances > (_ROUNDING * means) ** 2, variances, 0.0)
