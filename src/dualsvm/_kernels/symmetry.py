"""Checking a kernel matrix that the user gives: its symmetry, and how large its values get."""

from typing import Any, NamedTuple

import numpy as np

from dualsvm._kernels.rows import read_only
from dualsvm._runtime.chunks import row_chunks, slices
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Matrix, Writable

# A kernel that was computed in float32 can be asymmetric by this share of its largest value.
_ASYMMETRY = 1e-5
_BLOCK = 256  # A square block of this side, and its mirror image, stay in the CPU's cache.


class Symmetric(NamedTuple):
    values: Floats  # Read-only, and without the asymmetry of rounding.
    asymmetry: float  # How large that was.
    norm_bounds: Floats  # As `norm_bounds_of` gives them.


def symmetric(K: Floats, pool: ThreadPool) -> Symmetric:
    """Check all of `K` in one pass, which matters since a fit reads little of it."""
    K = read_only(K, np.float64)
    lengths = _lengths(K, np)
    inverse_lengths = 1 / lengths

    def compare(band: slice) -> tuple[Floats, Floats]:
        extremes = np.zeros(2)
        ratios = np.zeros(len(K))
        _compare_with_mirror(K, inverse_lengths, band.start, band.stop, extremes, ratios)
        return extremes, ratios

    extremes, ratios = zip(*pool.map(compare, list(slices(len(K), _BLOCK))), strict=True)
    asymmetry, largest = np.max(extremes, axis=0).tolist()
    require_symmetric(asymmetry, largest)
    if asymmetry > 8 * np.finfo(np.float64).eps * largest:
        mean = K + K.T
        mean /= 2
        K = read_only(mean, np.float64)
    return Symmetric(K, asymmetry, np.sqrt(lengths * np.max(ratios, axis=0)))


def require_symmetric(asymmetry: float, largest: float) -> None:
    if asymmetry > _ASYMMETRY * largest:
        raise ValueError(
            f"The kernel matrix is not symmetric: K[i, j] and K[j, i] differ by {asymmetry:.3g}. "
            "An SVM needs a symmetric kernel. Check that rows and columns are in the same order, "
            "or use (K + K.T) / 2."
        )


def norm_bounds_of(K: Matrix, xp: Any = np) -> Matrix:
    """√k(x, x) if K is positive semidefinite, and otherwise raised as far as its rows need.

    `xp` is the array library that holds K.
    """
    lengths = _lengths(K, xp)
    largest = [(xp.abs(K[span]) / lengths).max(axis=1) for span in row_chunks(len(K), len(K))]
    return xp.sqrt(lengths * xp.concatenate(largest))


def _lengths(K: Matrix, xp: Any) -> Matrix:
    """√|k(x, x)|, with a small positive number in place of 0, since values are divided by it."""
    lengths = xp.sqrt(xp.abs(K.diagonal()))
    stand_in_for_zero = 1e-8 * float(lengths.max()) or 1.0
    return xp.where(lengths > 0, lengths, stand_in_for_zero)


@compiled
def _compare_with_mirror(
    K: Floats2D,
    inverse_lengths: Floats1D,
    first: int,
    last: int,
    extremes: Writable[Floats1D],
    ratios: Writable[Floats1D],
) -> None:
    """Compare K[first:last, first:] with its mirror image, where K has shape (n, n).

    It writes the largest difference and the largest size of a value to `extremes` (2,), and raises
    each ratios[i] (n,) to the largest |K[i, j]| × inverse_lengths[j] (n,) in either part.
    """
    asymmetry = 0.0
    largest = 0.0
    for left in range(first, len(K), _BLOCK):
        right = min(left + _BLOCK, len(K))
        for i in range(first, last):
            own_ratio = ratios[i]
            own_inverse = inverse_lengths[i]
            # An unsigned index spares the test for a negative one.
            row = np.uint64(i)
            for j in range(left, right):
                column = np.uint64(j)
                value = K[row, column]
                mirrored = K[column, row]
                size = max(abs(value), abs(mirrored))
                asymmetry = max(asymmetry, abs(value - mirrored))
                largest = max(largest, size)
                own_ratio = max(own_ratio, size * inverse_lengths[column])
                ratios[column] = max(ratios[column], size * own_inverse)
            ratios[i] = max(ratios[i], own_ratio)
    extremes[0] = asymmetry
    extremes[1] = largest
