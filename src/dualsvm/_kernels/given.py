"""Kernel matrices whose values come from elsewhere: a stored matrix, or the user's function."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dsymv

from dualsvm._kernels.costs import CALLING_COST
from dualsvm._kernels.matrix import Accuracy, KernelMatrix, Precision, Stored
from dualsvm._kernels.rows import read_only
from dualsvm._kernels.stored import StoredMatrix
from dualsvm._runtime.containers import take
from dualsvm._runtime.threads import ThreadPool, serial_blas
from dualsvm._runtime.types import Floats, Ints, Matrix

_VALUES_AT_ONCE = 1 << 20
_ASYMMETRY = 1e-5  # of the largest value: what a kernel computed in float32 can show
_TILE = 512


class GivenMatrix(StoredMatrix):
    """The user's whole matrix."""

    is_convex = False

    def __init__(self, K: Floats) -> None:
        (K, self._asymmetry), rows = symmetric(K), np.arange(len(K))
        self.held = Stored(read_only(K, np.float64), rows, rows)

    def diagonal(self) -> Floats:
        return self.held.values.diagonal().copy()

    def gram_matvec(self, rows: Ints, weights: Floats, pool: ThreadPool) -> Floats:
        """For most of the rows, BLAS is quicker: it reads only one triangle."""
        K = self.held.values
        if 2 * len(rows) < len(K):
            return super().gram_matvec(rows, weights, pool)
        with serial_blas():
            return np.asarray(dsymv(1.0, K.T, np.bincount(rows, weights, len(K)))[rows])

    def norm_bounds(self) -> Floats:
        return norm_bounds_of(self.held.values)

    def accuracy(self) -> Accuracy:
        return Accuracy(asymmetry=self._asymmetry)


class CalledMatrix(KernelMatrix):
    """The user's function, called on pieces of the data, and on the caller's thread."""

    cost = value_cost = CALLING_COST
    is_convex = False
    _asymmetry = 0.0

    def __init__(self, function: Callable[..., Matrix], left: Matrix, right: Matrix) -> None:
        self.function, self.left, self.right = function, left, right

    def matvec(
        self, rows: Ints, columns: Ints, weights: Matrix, precision: Precision, pool: ThreadPool
    ) -> Floats:
        out = np.zeros((*weights.shape[1:], len(rows)))
        for span, values in self._pieces(rows, columns, pool):
            out[..., span] = (values @ weights).T
        return out

    def matmat(self, rows: Ints, columns: Ints, weights: Matrix, pool: ThreadPool) -> Floats:
        return self.matvec(rows, columns, weights, np.float64, pool)

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        for span, values in self._pieces(rows, columns, pool):
            out[slots, span] = values.T

    def diagonal(self) -> Floats:
        return np.concatenate([block.diagonal() for block in self._diagonal_blocks(64)])

    def norm_bounds(self) -> Floats:
        """From the blocks along the diagonal, which also show whether the kernel is symmetric."""
        sizes = []
        for block, asymmetry in map(symmetric, self._diagonal_blocks(_TILE)):
            sizes.append(norm_bounds_of(block))
            self._asymmetry = max(self._asymmetry, asymmetry)
        return np.concatenate(sizes)

    def accuracy(self) -> Accuracy:
        return Accuracy(asymmetry=self._asymmetry)

    def _pieces(
        self, rows: Ints, columns: Ints, pool: ThreadPool
    ) -> Iterator[tuple[slice, Floats]]:
        if not len(columns):
            return
        right = take_rows(self.right, columns)
        for span in _spans(len(rows), len(columns)):
            pool.stop_if_cancelled()
            yield span, call_kernel(self.function, take_rows(self.left, rows[span]), right)

    def _diagonal_blocks(self, size: int) -> Iterator[Floats]:
        for first in range(0, count_rows(self.left), size):
            piece = self.left[first : first + size]
            yield call_kernel(self.function, piece, piece)


def count_rows(X: Matrix) -> int:
    """A callable kernel may take a list of any objects, such as strings."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Matrix, rows: Ints, pool: ThreadPool | None = None) -> Matrix:
    if type(X) is not np.ndarray:
        return take(X, rows)
    step = 1 + _VALUES_AT_ONCE * len(X) // max(1, X.size)
    if pool is None or len(rows) <= step:
        return X.take(rows, axis=0)
    taken = np.empty((len(rows), *X.shape[1:]), X.dtype)
    pool.map(
        lambda at: X.take(rows[at : at + step], 0, taken[at : at + step], "clip"),
        range(0, len(rows), step),
    )
    return taken


def call_kernel(function: Callable[..., Matrix], left: Matrix, right: Matrix) -> Floats:
    values = function(left, right)
    values = np.asarray(values.toarray() if sp.issparse(values) else values, np.float64)
    shape = count_rows(left), count_rows(right)
    if values.shape != shape:
        raise ValueError(
            f"The kernel function returned shape {values.shape} for {shape[0]} and {shape[1]} "
            f"rows. It must return one value for each pair of rows: shape {shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity. Its values must be finite.")
    return np.asarray(values)


def norm_bounds_of(K: Matrix, xp: Any = np) -> Matrix:
    """√k(x, x) if K is positive semidefinite, and otherwise raised as far as its rows need."""
    lengths = xp.sqrt(xp.abs(K.diagonal()))
    lengths = xp.where(lengths > 0, lengths, 1e-8 * float(lengths.max()) or 1.0)
    largest = [(xp.abs(K[span]) / lengths).max(axis=1) for span in _spans(len(K), len(K))]
    return xp.sqrt(lengths * xp.concatenate(largest))


def symmetric(K: Floats) -> tuple[Floats, float]:
    """`K` without the asymmetry of rounding, and how large that was. More is refused."""
    starts = range(0, len(K), _TILE)
    asymmetry = max(
        np.abs(K[i : i + _TILE, j : j + _TILE] - K[j : j + _TILE, i : i + _TILE].T).max()
        for i in starts
        for j in starts
        if j >= i
    )
    largest = max(K.max(), -K.min())
    require_symmetric(asymmetry, largest)
    if asymmetry <= 8 * np.finfo(np.float64).eps * largest:
        return K, float(asymmetry)
    mean = K + K.T
    mean /= 2
    return mean, float(asymmetry)


def require_symmetric(asymmetry: float, largest: float) -> None:
    if asymmetry > _ASYMMETRY * largest:
        raise ValueError(
            f"The kernel matrix is not symmetric: K[i, j] and K[j, i] differ by {asymmetry:.3g}. "
            "An SVM needs a symmetric kernel. Check that rows and columns are in the same order, "
            "or use (K + K.T) / 2."
        )


def _spans(count: int, width: int) -> Iterator[slice]:
    step = max(1, _VALUES_AT_ONCE // max(1, width))
    return (slice(first, min(first + step, count)) for first in range(0, count, step))
