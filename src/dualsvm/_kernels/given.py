"""Kernel matrices whose values come from elsewhere: a stored matrix, or the user's function."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dsymv

from dualsvm._kernels.costs import CALLING_COST
from dualsvm._kernels.matrix import Accuracy, KernelMatrix, Precision, Stored
from dualsvm._kernels.stored import StoredMatrix
from dualsvm._kernels.symmetry import symmetric
from dualsvm._runtime.chunks import row_chunks, slices
from dualsvm._runtime.containers import take
from dualsvm._runtime.threads import ThreadPool, serial_blas
from dualsvm._runtime.types import Floats, Ints, Matrix

_BLOCK = 512  # The rows of a square block that is compared with its mirror image.
_DIAGONAL_BLOCK = 64  # The diagonal alone is wanted of these blocks, so they are small.


class GivenMatrix(StoredMatrix):
    """The user's whole matrix."""

    is_convex = False

    def __init__(self, K: Floats, pool: ThreadPool) -> None:
        self._checked = symmetric(K, pool)
        rows = np.arange(len(K))
        self.held = Stored(self._checked.values, rows, rows)

    def diagonal(self) -> Floats:
        return self.held.values.diagonal().copy()

    def gram_matvec(self, rows: Ints, weights: Floats, pool: ThreadPool) -> Floats:
        """For most of the rows BLAS is quicker, since it reads only one triangle."""
        K = self.held.values
        if 2 * len(rows) < len(K):
            return super().gram_matvec(rows, weights, pool)
        all_weights = np.bincount(rows, weights, minlength=len(K))
        with serial_blas():
            return np.asarray(dsymv(1.0, K.T, all_weights)[rows])

    def norm_bounds(self) -> Floats:
        return self._checked.norm_bounds

    def accuracy(self) -> Accuracy:
        return Accuracy(asymmetry=self._checked.asymmetry)


class CalledMatrix(KernelMatrix):
    """The user's function, called on pieces of the data, and on the caller's thread."""

    cost = value_cost = CALLING_COST
    is_convex = False

    def __init__(self, function: Callable[..., Matrix], left: Matrix, right: Matrix) -> None:
        self.function = function
        self.left = left
        self.right = right
        self._asymmetry = 0.0

    def matvec(
        self, rows: Ints, columns: Ints, weights: Matrix, precision: Precision, pool: ThreadPool
    ) -> Floats:
        """For `matmat`, it also takes a matrix of weights."""
        shape = len(rows) if weights.ndim == 1 else (weights.shape[1], len(rows))
        out = np.zeros(shape)
        for span, values in self._pieces(rows, columns, pool):
            out[..., span] = (values @ weights).T
        return out

    def matmat(self, rows: Ints, columns: Ints, weights: Matrix, pool: ThreadPool) -> Floats:
        return self.matvec(rows, columns, weights, np.float64, pool)

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        for span, values in self._pieces(rows, columns, pool):
            out[slots, span] = values.T

    def diagonal(self) -> Floats:
        blocks = self._diagonal_blocks(_DIAGONAL_BLOCK)
        return np.concatenate([block.diagonal() for block in blocks])

    def norm_bounds(self) -> Floats:
        """They come from the blocks along the diagonal, which also show any asymmetry."""
        bounds = []
        for given in self._diagonal_blocks(_BLOCK):
            block = symmetric(given, ThreadPool())
            bounds.append(block.norm_bounds)
            self._asymmetry = max(self._asymmetry, block.asymmetry)
        return np.concatenate(bounds)

    def accuracy(self) -> Accuracy:
        return Accuracy(asymmetry=self._asymmetry)

    def _pieces(
        self, rows: Ints, columns: Ints, pool: ThreadPool
    ) -> Iterator[tuple[slice, Floats]]:
        """Spans of `rows`, each with its values against all of `columns`."""
        if not len(columns):
            return
        right = take_rows(self.right, columns)
        for span in row_chunks(len(rows), len(columns)):
            pool.stop_if_cancelled()
            yield span, call_kernel(self.function, take_rows(self.left, rows[span]), right)

    def _diagonal_blocks(self, size: int) -> Iterator[Floats]:
        for span in slices(count_rows(self.left), size):
            piece = self.left[span]
            yield call_kernel(self.function, piece, piece)


def count_rows(X: Matrix) -> int:
    """A callable kernel may take a list of any objects, such as strings."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Matrix, rows: Ints, pool: ThreadPool | None = None) -> Matrix:
    """X[rows], in whatever container X is. A `pool` shares the copying of a large array."""
    if type(X) is not np.ndarray:
        return take(X, rows)
    spans = list(row_chunks(len(rows), X.size // max(1, len(X))))
    if pool is None or len(spans) <= 1:
        return X.take(rows, axis=0)
    taken = np.empty((len(rows), *X.shape[1:]), X.dtype)
    # With any other mode, NumPy would copy through a buffer.
    pool.map(lambda span: X.take(rows[span], axis=0, out=taken[span], mode="clip"), spans)
    return taken


def call_kernel(function: Callable[..., Matrix], left: Matrix, right: Matrix) -> Floats:
    """The user's values as a float64 array, once their shape and finiteness are checked."""
    returned = function(left, right)
    values = np.asarray(returned.toarray() if sp.issparse(returned) else returned, np.float64)
    shape = count_rows(left), count_rows(right)
    if values.shape != shape:
        raise ValueError(
            f"The kernel function returned shape {values.shape} for {shape[0]} and {shape[1]} "
            f"rows. It must return one value for each pair of rows: shape {shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity. Its values must be finite.")
    return values
