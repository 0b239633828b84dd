"""Kernel values in plain NumPy, for `load_predictor`, `compress` and the tests."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dualsvm._kernels.kernel import CHI_SQUARED, EXPONENTIAL, MANHATTAN, PRODUCT, Kernel
from dualsvm._runtime.compressed import is_compressed
from dualsvm._runtime.types import Floats, Ints, Matrix

_ENTRIES_AT_ONCE = 1 << 19
_DENSE_ENTRIES = 1 << 21  # so few are held dense, however sparse they are
# s(x, x) + s(z, z) − 2 s(x, z) cancels. Beyond this size an exponent comes from the differences.
LARGEST_EXPANSION = 100.0


def pieces(n_rows: int, width: int) -> Iterator[slice]:
    """Spans of rows that take a few megabytes at this width."""
    step = max(1, _ENTRIES_AT_ONCE // max(1, width))
    return (slice(first, first + step) for first in range(0, n_rows, step))


class Vectors:
    """The right side of a kernel matrix: a dense array, CSR or `Compressed`.

    Sparse vectors are held on the `columns` that they use, so a large index costs no memory.
    """

    def __init__(self, kernel: Kernel, vectors: Matrix) -> None:
        self._kernel, self._overlap, self._count = kernel, kernel.family.inner_sum, vectors.shape[0]
        self._dense: Floats | None = None
        if is_compressed(vectors):
            self.columns, self._places = np.unique(vectors.indices, return_inverse=True)
            self._data, self._starts = vectors.data.astype(float), vectors.indptr
            if self._count * len(self.columns) <= max(_DENSE_ENTRIES, 2 * len(self._data)):
                self._dense = self.rows(np.arange(self._count))
        else:
            self.columns, self._dense = np.arange(vectors.shape[1]), np.asarray(vectors, float)
        self.centre = np.zeros(len(self.columns))
        if self._dense is None:
            self.norms = _row_sums(self._size(self._data), self._starts)
            return
        if kernel.is_stationary and self._count:
            mean = self._dense.mean(axis=0)
            if kernel.gamma * self._size(mean).sum() > LARGEST_EXPANSION / 100:  # it costs a copy
                self.centre = mean
        self._centred = self._dense - self.centre if self.centre.any() else self._dense
        spans = pieces(self._count, len(self.columns))
        norms = (self._size(self._centred[span]).sum(axis=1) for span in spans)
        self.norms = np.concatenate([np.zeros(0), *norms])

    def rows(self, numbers: Ints) -> Floats:
        """These vectors, dense on `columns`."""
        if self._dense is not None:
            return self._dense[numbers]
        sizes = self._starts[numbers + 1] - self._starts[numbers]
        owners = np.arange(len(numbers)).repeat(sizes)
        entries = np.arange(len(owners)) + (self._starts[numbers + 1] - sizes.cumsum())[owners]
        rows = np.zeros((len(numbers), len(self.columns)))
        np.add.at(rows, (owners, self._places[entries]), self._data[entries])
        return rows

    @property
    def width(self) -> int:
        """How many numbers the values of one row take to compute."""
        return max(self._count, len(self.columns) if self._dense is not None else len(self._data))

    def values(self, X: Matrix) -> Floats:
        """k(x, z), with a row for each row of X. A column that either side lacks is 0 there."""
        inside, outside = self._split(X)
        with np.errstate(all="ignore"):
            centred = inside - self.centre
            own = (self._size(centred).sum(axis=1) + outside)[:, None]
            values = self._kernel.from_inner_sums(self._overlaps(centred), own, self.norms)
            if self._kernel.family.outer_function == EXPONENTIAL:
                self._repair(values, own, inside, outside)
        return values

    def diagonal(self, X: Matrix) -> Floats:
        """k(x, x)."""
        inside, outside = self._split(X)
        return self._kernel.diagonal(self._size(inside).sum(axis=1) + outside)

    def distances(self, X: Matrix, numbers: Ints) -> Floats:
        """From each row to its own vector, as the kernel measures it."""
        inside, outside = self._split(X)
        return self._distances(inside, numbers) + outside

    def _size(self, entries: Floats) -> Floats:
        """Each entry's share of s(x, x)."""
        return entries * entries if self._overlap == PRODUCT else np.abs(entries)

    def _split(self, X: Matrix) -> tuple[Floats, Floats]:
        """X dense on `columns`, and s(x, x) of the rest."""
        inside = np.zeros((X.shape[0], len(self.columns)))
        if is_compressed(X):
            owners = np.arange(X.shape[0]).repeat(np.diff(X.indptr))
            places = np.searchsorted(self.columns, X.indices)
            is_in = np.append(self.columns, -1)[places] == X.indices
            inside[owners[is_in], places[is_in]] = X.data[is_in]
            return inside, _row_sums(self._size(X.data) * ~is_in, X.indptr)
        shared = self.columns[: np.searchsorted(self.columns, X.shape[1])]
        inside[:, : len(shared)] = X[:, shared]
        return inside, self._size(np.delete(X, shared, axis=1)).sum(axis=1)

    def _overlaps(self, X: Floats) -> Floats:
        if self._dense is None:
            return _row_sums(_share(self._overlap, X[:, self._places], self._data), self._starts)
        if self._overlap == PRODUCT:
            return X @ self._centred.T
        overlaps = np.zeros((len(X), self._count))
        for x, z in zip(X.T, self._centred.T, strict=True):
            overlaps += _share(self._overlap, x[:, None], z)
        return overlaps

    def _repair(self, values: Floats, own: Floats, inside: Floats, outside: Floats) -> None:
        gamma = self._kernel.gamma
        if gamma * (own.max() + self.norms.max(initial=0)) < LARGEST_EXPANSION:
            return
        sizes = gamma * (own + self.norms)
        is_sound = (sizes < LARGEST_EXPANSION) | ((values < 1e-30) & (sizes < 1e12))
        rows, vectors = np.nonzero(~is_sound)
        for span in pieces(len(rows), len(self.columns)):
            i, j = rows[span], vectors[span]
            values[i, j] = np.exp(-gamma * (self._distances(inside[i], j) + outside[i]))

    def _distances(self, x: Floats, numbers: Ints) -> Floats:
        z = self.rows(numbers)
        terms = self._size(x - z)
        if self._overlap == CHI_SQUARED:
            terms *= np.divide(terms, x + z, out=np.zeros(x.shape), where=terms > 0)
        return np.asarray(terms.sum(axis=1))


def _share(overlap: int, x: Floats, z: Floats) -> Any:
    """One feature's share of s(x, z)."""
    if overlap == PRODUCT:
        return x * z
    if overlap == MANHATTAN:
        return np.minimum(x * np.sign(z), np.abs(z)).clip(0)
    return 2 * x * z / np.maximum(x + z, np.finfo(float).tiny)


def _row_sums(entries: Floats, starts: Ints) -> Floats:
    """Along the last axis, for each row of a CSR matrix."""
    sums, is_filled = np.zeros((*entries.shape[:-1], len(starts) - 1)), np.diff(starts) > 0
    if is_filled.any():
        sums[..., is_filled] = np.add.reduceat(entries, starts[:-1][is_filled], axis=-1)
    return sums
