"""Kernel matrices whose values come from elsewhere: a stored matrix, or the user's function."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing

from dualsvm._kernels.matrix import KernelMatrix, Precision
from dualsvm._kernels.rows import read_only
from dualsvm._runtime.jit import helper, leaf
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

_VALUES_AT_ONCE = 1 << 20
_ASYMMETRY = 1e-5  # of the largest value: what a kernel computed in float32 can show
_TILE = 512


class StoredMatrix(KernelMatrix):
    """A symmetric matrix in memory. Its rows may be padded."""

    cost = value_cost = 16.0

    def __init__(self, values: Floats, is_convex: bool = False) -> None:
        self.values, self.is_convex = read_only(values, np.float64), is_convex

    def times(
        self, rows: Ints, terms: Ints, weights: Matrix, precision: Precision, team: Team
    ) -> Floats:
        out = np.zeros(len(rows))
        spans = list(_spans(len(rows), len(terms)))
        team.map(lambda span: _add_up(self.values, rows[span], terms, weights, out[span]), spans)
        return out

    def fill(self, rows: Ints, terms: Ints, out: Floats, slots: Ints, team: Team) -> None:
        spans = list(_spans(len(terms), len(rows)))
        team.map(lambda span: _copy(self.values, rows, terms[span], out, slots[span]), spans)

    def diagonal(self) -> Floats:
        return self.values.diagonal().copy()

    def amplitudes(self) -> Floats:
        if self.is_convex:
            return np.sqrt(np.abs(self.diagonal()))
        return np.sqrt(np.maximum(self.values.max(axis=1), -self.values.min(axis=1)))


class CalledMatrix(KernelMatrix):
    """The user's function, called on pieces of the data, and on the caller's thread."""

    cost = value_cost = 1000.0
    is_convex = False

    def __init__(self, function: Callable[..., Matrix], left: Matrix, right: Matrix) -> None:
        self.function, self.left, self.right = function, left, right

    def times(
        self, rows: Ints, terms: Ints, weights: Matrix, precision: Precision, team: Team
    ) -> Floats:
        out = np.zeros((*weights.shape[1:], len(rows)))
        for span, values in self._pieces(rows, terms, team):
            out[..., span] = (values @ weights).T
        return out

    def fill(self, rows: Ints, terms: Ints, out: Floats, slots: Ints, team: Team) -> None:
        for span, values in self._pieces(rows, terms, team):
            out[slots, span] = values.T

    def diagonal(self) -> Floats:
        return np.concatenate([square.diagonal() for square in self._diagonal_squares(64)])

    def amplitudes(self) -> Floats:
        """From the squares along the diagonal, which also show whether the kernel is symmetric."""
        sizes = [np.abs(symmetric(square)).max(axis=1) for square in self._diagonal_squares(_TILE)]
        return np.sqrt(np.concatenate(sizes))

    def _pieces(self, rows: Ints, terms: Ints, team: Team) -> Iterator[tuple[slice, Floats]]:
        if not len(terms):
            return
        right = take_rows(self.right, terms)
        for span in _spans(len(rows), len(terms)):
            team.stop_if_cancelled()
            yield span, call_kernel(self.function, take_rows(self.left, rows[span]), right)

    def _diagonal_squares(self, size: int) -> Iterator[Floats]:
        for first in range(0, count_rows(self.left), size):
            piece = self.left[first : first + size]
            yield call_kernel(self.function, piece, piece)


def count_rows(X: Matrix) -> int:
    """A callable kernel may take a list of any objects, such as strings."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Matrix, rows: Ints) -> Matrix:
    return _safe_indexing(X, rows)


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


def symmetric(K: Floats) -> Floats:
    """`K` without the asymmetry of rounding. More than that is refused."""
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
        return K
    mean = K + K.T
    mean /= 2
    return mean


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


@leaf
def _add_up(values: Floats, rows: Ints, terms: Ints, weights: Floats, out: Floats) -> None:
    first = _start_of_run(rows)
    for j in range(len(terms)):
        line, weight = values[terms[j], max(first, 0) :], weights[j]
        for i in range(len(rows) if first >= 0 else 0):
            out[i] += weight * line[i]
        for i in range(len(rows) if first < 0 else 0):
            out[i] += weight * line[np.uint64(rows[i])]


@leaf
def _copy(values: Floats, rows: Ints, terms: Ints, out: Floats, slots: Ints) -> None:
    first = _start_of_run(rows)
    for j in range(len(terms)):
        line, target = values[terms[j], max(first, 0) :], out[slots[j]]
        for i in range(len(rows) if first >= 0 else 0):
            target[i] = line[i]
        for i in range(len(rows) if first < 0 else 0):
            target[i] = line[np.uint64(rows[i])]


@helper
def _start_of_run(rows: Ints) -> int:
    """The first row if they are consecutive, which lets a loop over them vectorise; else -1."""
    for i in range(1, len(rows)):
        if rows[i] != rows[0] + i:
            return -1
    return rows[0] if len(rows) else -1
