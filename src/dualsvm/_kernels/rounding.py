"""How far the kernel sweep's values can be from the true ones, in float64 and in float32."""

import math

import numpy as np

from dualsvm._kernels.kernel import EXPONENTIAL, POWER, RATIO, Kernel
from dualsvm._kernels.matrix import Accuracy
from dualsvm._kernels.tiles import LARGEST_EXPANSION, TILE_COLUMNS
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Floats, Floats1D, Ints

_ROUNDING = float(np.finfo(np.float32).eps) / 2


def accuracy_of(kernel: Kernel, norms: Floats, n_entries: int) -> Accuracy:
    """The float64 accuracy for rows of at most `n_entries` entries, whose s(x, x) are `norms`."""
    outer_function = kernel.family.outer_function
    gamma, coef0, degree = kernel.shape
    roundings = 1 + math.sqrt(n_entries) / 2  # An inner sum is off by about so many.
    if outer_function == EXPONENTIAL:
        largest_size, n_huge = _survey_sizes(_half_norms(2 * gamma, norms))
        # With more huge rows, too many values would have to be summed again from the differences.
        suits_float32 = n_huge <= len(norms) // 100
        error = 2 + roundings * min(largest_size, LARGEST_EXPANSION)
        return Accuracy(error, suits_float32=bool(suits_float32))
    largest = float(norms.max(initial=0))
    if outer_function == RATIO:
        would_underflow = (norms > 0) & (norms < 1e-20 * largest)
        return Accuracy(3 * roundings, suits_float32=not would_underflow.any())
    if outer_function == POWER:
        error = roundings * degree
    else:
        error = 4 + roundings * min(gamma * largest + abs(coef0), LARGEST_EXPANSION)
    return Accuracy(error, suits_float32=1e-12 < largest < 1e12 and 1e-20 < gamma < 1e20)


@compiled
def _survey_sizes(sizes: Floats1D) -> tuple[float, int]:
    """The largest size of a row whose values come from the expansion, and how many are huge."""
    largest = 0.0
    n_huge = 0
    for size in sizes:
        if size < 2 * LARGEST_EXPANSION:
            largest = max(largest, size)
        if size > 1e5:
            n_huge += 1
    return largest, n_huge


def float32_error_bound(
    kernel: Kernel, row_norms: Floats, column_norms: Floats, weights: Floats, roundings: Ints
) -> Floats:
    """For each row, the worst case of a float32 sweep: every rounding falls the same way.

    `roundings` has, for each column, the most roundings that a term of its inner sum meets.
    """
    outer_function = kernel.family.outer_function
    gamma, coef0, degree = kernel.shape
    sizes = np.abs(weights)
    # These are relative errors: of a tile's weighted sum, and of an inner sum.
    summing = _ROUNDING * (TILE_COLUMNS + 8)
    inner = _ROUNDING * int(roundings.max(initial=0))
    if outer_function == EXPONENTIAL:
        # An inner sum is at most (s(x, x) + s(z, z)) / 2. Larger exponents are summed again.
        left = np.minimum(_half_norms(gamma, row_norms), LARGEST_EXPANSION)
        right = np.minimum(_half_norms(gamma, column_norms), LARGEST_EXPANSION)
        slope = math.log(2) * math.exp(inner * 2 * LARGEST_EXPANSION)
        errors = _ROUNDING * roundings * sizes
        return slope * (left * errors.sum() + (right * errors).sum()) + summing * sizes.sum()
    if outer_function == RATIO:  # The denominator is at least a third of the size of its parts.
        return np.full(len(row_norms), (5 * inner + summing) * sizes.sum())
    left = np.sqrt(gamma * row_norms + abs(coef0))
    right = np.sqrt(gamma * column_norms + abs(coef0))
    if outer_function == POWER:
        relative = math.expm1(degree * inner) + summing
        return relative * left**degree * (right**degree * sizes).sum()
    return inner * left * (right * sizes).sum() + summing * sizes.sum()


def _half_norms(gamma: float, norms: Floats) -> Floats:
    """s(x, x) / 2 as the sweep sees it, which is in powers of 2."""
    return norms * (gamma / math.log(2))
