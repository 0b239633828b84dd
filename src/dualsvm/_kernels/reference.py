"""Kernel values in plain NumPy, for `load_predictor`, `compress` and the tests."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dualsvm._kernels.kernel import CHI_SQUARED, EXPONENTIAL, MANHATTAN, PRODUCT, Kernel
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.compressed import is_compressed
from dualsvm._runtime.types import Floats, Ints, Matrix

_DENSE_ENTRIES = 1 << 21  # So few entries are held dense, however sparse they are.
# s(x, x) + s(z, z) − 2 s(x, z) cancels. Beyond this size an exponent comes from the differences.
LARGEST_EXPANSION = 100.0


def pieces(n_rows: int, width: int) -> Iterator[slice]:
    """Spans of rows for `Vectors.values`, which holds several arrays of this width at once."""
    return row_chunks(n_rows, 2 * width)


class Vectors:
    """The right side of a kernel matrix: a dense array, CSR or `Compressed`.

    Sparse vectors are held on the `columns` that they use, so a large index costs no memory.
    Users' pickles of predictors hold this class, so its attributes must keep their names.
    """

    def __init__(self, kernel: Kernel, vectors: Matrix) -> None:
        self._kernel = kernel
        self._count = vectors.shape[0]
        self._dense: Floats | None = None
        if is_compressed(vectors):
            # `_places` has each stored value's index in `columns`.
            self.columns, self._places = np.unique(vectors.indices, return_inverse=True)
            self._data = vectors.data.astype(float)
            self._starts = vectors.indptr
            if self._count * len(self.columns) <= max(_DENSE_ENTRIES, 2 * len(self._data)):
                self._dense = self.rows(np.arange(self._count))
        else:
            self.columns = np.arange(vectors.shape[1])
            self._dense = np.asarray(vectors, float)

        self.centre = np.zeros(len(self.columns))
        if self._dense is None:
            self.norms = _row_sums(self._norm_terms(self._data), self._starts)
            return
        if kernel.is_stationary and self._count:
            # Centring costs a copy, so it is done only where the mean is far from 0.
            mean = self._dense.mean(axis=0)
            if kernel.gamma * self._norm_terms(mean).sum() > LARGEST_EXPANSION / 100:
                self.centre = mean
        self._centred = self._dense - self.centre if self.centre.any() else self._dense
        self.norms = np.empty(self._count)
        for span in pieces(self._count, len(self.columns)):
            self.norms[span] = self._norm_terms(self._centred[span]).sum(axis=1)

    def rows(self, indices: Ints) -> Floats:
        """These vectors, dense on `columns`."""
        if self._dense is not None:
            return self._dense[indices]
        sizes = self._starts[indices + 1] - self._starts[indices]
        owners = np.arange(len(indices)).repeat(sizes)
        entries = np.arange(len(owners)) + (self._starts[indices + 1] - sizes.cumsum())[owners]
        rows = np.zeros((len(indices), len(self.columns)))
        np.add.at(rows, (owners, self._places[entries]), self._data[entries])
        return rows

    @property
    def width(self) -> int:
        """How many numbers it takes to compute the values of one row."""
        return max(self._count, len(self._data) if self._dense is None else len(self.columns))

    def values(self, X: Matrix) -> Floats:
        """k(x, z), with a row for each row of X. A column that either side lacks is 0 there."""
        inside, outside_norms = self._split(X)
        with np.errstate(all="ignore"):
            centred = inside - self.centre
            row_norms = (self._norm_terms(centred).sum(axis=1) + outside_norms)[:, None]
            values = self._kernel.from_inner_sums(self._inner_sums(centred), row_norms, self.norms)
            if self._kernel.family.outer_function == EXPONENTIAL:
                self._mend_cancellation(values, row_norms, inside, outside_norms)
        return values

    def diagonal(self, X: Matrix) -> Floats:
        """k(x, x) for each row of X."""
        inside, outside_norms = self._split(X)
        return self._kernel.diagonal(self._norm_terms(inside).sum(axis=1) + outside_norms)

    def distances(self, X: Matrix, indices: Ints) -> Floats:
        """The kernel's distance from each X[i] to vector indices[i]."""
        inside, outside_norms = self._split(X)
        return self._distances(inside, indices) + outside_norms

    def _norm_terms(self, entries: Floats) -> Floats:
        """Each entry's term of s(x, x)."""
        return entries * entries if self._kernel.family.inner_sum == PRODUCT else np.abs(entries)

    def _split(self, X: Matrix) -> tuple[Floats, Floats]:
        """X dense on `columns`, and each row's s(x, x) in the other columns."""
        inside = np.zeros((X.shape[0], len(self.columns)))
        if is_compressed(X):
            owners = np.arange(X.shape[0]).repeat(np.diff(X.indptr))
            positions = np.searchsorted(self.columns, X.indices)
            is_inside = np.concatenate([self.columns, [-1]])[positions] == X.indices
            inside[owners[is_inside], positions[is_inside]] = X.data[is_inside]
            return inside, _row_sums(np.where(is_inside, 0.0, self._norm_terms(X.data)), X.indptr)
        shared = self.columns[: np.searchsorted(self.columns, X.shape[1])]
        inside[:, : len(shared)] = X[:, shared]
        return inside, self._norm_terms(np.delete(X, shared, axis=1)).sum(axis=1)

    def _inner_sums(self, X: Floats) -> Floats:
        if self._dense is None:
            return _row_sums(
                _term(self._kernel.family.inner_sum, X[:, self._places], self._data), self._starts
            )
        if self._kernel.family.inner_sum == PRODUCT:
            return X @ self._centred.T
        sums = np.zeros((len(X), self._count))
        for x, z in zip(X.T, self._centred.T, strict=True):
            sums += _term(self._kernel.family.inner_sum, x[:, None], z)
        return sums

    def _mend_cancellation(
        self, values: Floats, row_norms: Floats, inside: Floats, outside_norms: Floats
    ) -> None:
        """Compute again, from the differences, the values that cancellation may have spoilt."""
        gamma = self._kernel.gamma
        if gamma * (row_norms.max() + self.norms.max(initial=0)) < LARGEST_EXPANSION:
            return
        sizes = gamma * (row_norms + self.norms)
        is_surely_negligible = (values < 1e-30) & (sizes < 1e12)
        rows, vectors = np.nonzero(~((sizes < LARGEST_EXPANSION) | is_surely_negligible))
        for span in pieces(len(rows), len(self.columns)):
            i = rows[span]
            j = vectors[span]
            values[i, j] = np.exp(-gamma * (self._distances(inside[i], j) + outside_norms[i]))

    def _distances(self, x: Floats, indices: Ints) -> Floats:
        z = self.rows(indices)
        terms = self._norm_terms(x - z)
        if self._kernel.family.inner_sum == CHI_SQUARED:
            terms *= np.divide(terms, x + z, out=np.zeros(x.shape), where=terms > 0)
        return np.asarray(terms.sum(axis=1))


def _term(inner_sum: int, x: Floats, z: Floats) -> Any:
    """One feature's term of s(x, z)."""
    if inner_sum == PRODUCT:
        return x * z
    if inner_sum == MANHATTAN:
        return np.minimum(x * np.sign(z), np.abs(z)).clip(0)
    return 2 * x * z / np.maximum(x + z, np.finfo(float).tiny)


def _row_sums(entries: Floats, starts: Ints) -> Floats:
    """Sum along the last axis, for each row of a CSR matrix."""
    sums = np.zeros((*entries.shape[:-1], len(starts) - 1))
    is_filled = np.diff(starts) > 0
    if is_filled.any():
        sums[..., is_filled] = np.add.reduceat(entries, starts[:-1][is_filled], axis=-1)
    return sums
